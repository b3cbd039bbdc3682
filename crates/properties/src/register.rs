//! Checks `read`, `write` and `cas` for linearizability. Porcupine does the search; this keeps it
//! small, bounds it by steps so that its answer repeats, and finds the operation to blame.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;

use porcupine_rs::{Model, check_operations};
use serde_json::Value;

use crate::entry::Malformed;
use crate::history::{Call, History, Type};
use crate::verdict::{Operation, Verdict};

/// Each step of the search may keep a bit for every operation.
const MOST_BITS: usize = 1 << 32;
const MOST_STEPS: usize = 1 << 23;

/// How many operations are shown before the one to blame.
const SHOWN: usize = 12;

/// A value, by its number. A register starts as null, which is 0.
type Content = usize;

/// Its ends are indices of records, which are in the order of time.
#[derive(Debug, Clone, Copy)]
struct Access {
    call: Call,
    expects: Option<Content>,
    writes: Option<Content>,
    /// `None` if it may take effect at any later time, or never.
    end: Option<usize>,
}

#[derive(Debug, Clone)]
struct Register;

impl Model for Register {
    /// `None` until the first step, which says what it held before.
    type State = Option<Content>;
    /// With what it held at first, and the steps that are left.
    type Op = (Access, Content, Arc<AtomicI64>);
    type Metadata = ();

    fn init() -> Self::State {
        None
    }

    fn step(state: &Self::State, (access, first, steps): &Self::Op) -> (bool, Self::State) {
        let held = state.unwrap_or(*first);
        let fits = access.expects.is_none_or(|it| it == held);
        let is_allowed = (fits || access.end.is_none()) && steps.fetch_sub(1, Relaxed) > 0;
        (is_allowed, access.writes.filter(|_| fits).or(Some(held)))
    }
}

/// The calls are those of one key.
pub(crate) fn check(history: &History, calls: &[Call]) -> Result<Verdict, Malformed> {
    let accesses = settle_doubts(accesses(history, calls)?);
    let (mut verdict, mut held, mut done) = (Verdict::Allowed, 0, 0);
    for stretch in stretches(&accesses) {
        match is_linearizable(stretch, held) {
            Some(true) => {}
            Some(false) => return Ok(blame(history, &accesses, done, stretch, held)),
            None => {
                let first = Operation::new(history, stretch[0].call, false).describe();
                verdict = Verdict::Undecided(format!(
                    "{} operations from {first} have too many orders to try; spread them over \
                     more keys, or write each value only once",
                    stretch.len()
                ));
            }
        }
        let last = stretch[stretch.len() - 1];
        (held, done) = (
            last.writes.or(last.expects).unwrap_or(0),
            done + stretch.len(),
        );
    }
    Ok(verdict)
}

fn accesses(history: &History, calls: &[Call]) -> Result<Vec<Access>, Malformed> {
    let mut numbers = HashMap::from([(Value::Null.to_string(), 0)]);
    let mut number = |value: &Value| {
        let next = numbers.len();
        Some(*numbers.entry(value.to_string()).or_insert(next))
    };
    let mut accesses = Vec::new();
    for &call in calls {
        let (fields, end) = (
            history.invocation(call),
            call.completed.filter(|_| call.kind == Type::Ok),
        );
        let (expects, writes) = match (&*fields.f, fields.value.as_array().map(Vec::as_slice)) {
            ("read", _) if end.is_none() => continue,
            ("read", _) => (number(history.result(call)), None),
            ("write", _) => (None, number(&fields.value)),
            ("cas", Some([old, new])) => (number(old), number(new)),
            ("cas", _) => return Err(history.refuse(call.invoked, "a `cas` has `[old, new]`")),
            (other, _) => {
                let why = format!("a register has `read`, `write` and `cas`, but no `{other}`");
                return Err(history.refuse(call.invoked, why));
            }
        };
        accesses.push(Access {
            call,
            expects,
            writes,
            end,
        });
    }
    Ok(accesses)
}

/// Each write of unknown outcome doubles the search. One whose value nobody expects may as well not
/// have happened, and the only writer of a value that was seen had happened by then.
fn settle_doubts(mut accesses: Vec<Access>) -> Vec<Access> {
    let (mut writers, mut first_seen) = (HashMap::from([(0, 1)]), HashMap::new());
    for access in &accesses {
        if let Some(value) = access.writes {
            *writers.entry(value).or_default() += 1;
        }
        if let Some(value) = access.expects {
            let first = first_seen.entry(value).or_insert(None);
            *first = access.end.into_iter().chain(*first).min();
        }
    }
    accesses.retain_mut(|access| {
        let (None, Some(value)) = (access.end, access.writes) else {
            return true;
        };
        let seen = first_seen.get(&value).copied();
        let is_own = |&end: &usize| writers[&value] == 1 && end > access.call.invoked;
        access.end = seen.flatten().filter(is_own);
        seen.is_some()
    });
    accesses
}

/// Cuts after each access that overlaps no other, since the content is known there.
fn stretches(accesses: &[Access]) -> Vec<&[Access]> {
    let (mut stretches, mut start, mut busy_until) = (Vec::new(), 0, None);
    for (index, access) in accesses.iter().enumerate() {
        let end = access.end.unwrap_or(usize::MAX);
        let is_alone =
            |next: &Access| busy_until < Some(access.call.invoked) && end < next.call.invoked;
        if accesses.get(index + 1).is_none_or(is_alone) {
            stretches.push(&accesses[start..=index]);
            start = index + 1;
        }
        busy_until = busy_until.max(Some(end));
    }
    stretches
}

/// `None` if the search ran out of steps.
fn is_linearizable(accesses: &[Access], held: Content) -> Option<bool> {
    let steps = MOST_STEPS.min(MOST_BITS / accesses.len().max(1));
    let steps = Arc::new(AtomicI64::new(steps as i64));
    let operations = accesses.iter().map(|&access| porcupine_rs::Operation {
        client_id: None,
        call_time: access.call.invoked as i64,
        return_time: access.end.map_or(i64::MAX, |end| end as i64),
        op: (access, held, steps.clone()),
        metadata: None,
    });
    let is_allowed = check_operations::<Register>(&Vec::from_iter(operations));
    (is_allowed || steps.load(Relaxed) >= 0).then_some(is_allowed)
}

/// Blames the first completion that no order explains. `stretch` starts at `start` in `all`.
fn blame(
    history: &History,
    all: &[Access],
    start: usize,
    stretch: &[Access],
    held: Content,
) -> Verdict {
    let mut ends = Vec::from_iter(stretch.iter().filter_map(|it| it.end));
    ends.sort_unstable();
    let holds_until = |&now: &usize| {
        let begun = stretch.iter().filter(|it| it.call.invoked <= now);
        let so_far = begun.map(|&it| Access {
            end: it.end.filter(|&end| end <= now),
            ..it
        });
        let so_far = so_far.filter(|it| it.end.is_some() || it.writes.is_some());
        is_linearizable(&Vec::from_iter(so_far), held) != Some(false)
    };
    let end = ends[ends.partition_point(holds_until).min(ends.len() - 1)];
    let is_culprit = |it: &Access| it.call.completed == Some(end);
    let begun = start + stretch.partition_point(|it| it.call.invoked <= end);
    let culprit = all[..begun].iter().rposition(is_culprit).unwrap_or(start);
    let shown = &all[culprit.saturating_sub(SHOWN)..begun.min(culprit + SHOWN)];
    let culprit = Operation::new(history, all[culprit].call, true).describe();
    let operation = |it: &Access| Operation::new(history, it.call, is_culprit(it));
    Verdict::Broken {
        kind: "the history is not linearizable",
        why: format!("no order of the operations explains {culprit}"),
        operations: shown.iter().map(operation).collect(),
    }
}
