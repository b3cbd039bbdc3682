//! Checks that every acknowledged `add` is in the last `read`.

use std::collections::HashSet;

use crate::entry::Malformed;
use crate::history::{Call, History, Type};
use crate::verdict::{Operation, Verdict};

const SHOWN: usize = 20;

/// The calls are those of one key.
pub(crate) fn check(history: &History, calls: &[Call]) -> Result<Verdict, Malformed> {
    let (mut adds, mut last_read) = (Vec::new(), None);
    for &call in calls {
        let completed = call.completed.filter(|_| call.kind == Type::Ok);
        match (&*history.invocation(call).f, completed) {
            ("add", Some(completed)) => adds.push((completed, call)),
            ("read", Some(completed)) => last_read = Some((completed, call)),
            ("add" | "read", None) => {}
            (other, _) => {
                let why = format!("a set has `add` and `read`, but no `{other}`");
                return Err(history.refuse(call.invoked, why));
            }
        }
    }
    let Some((completed, read)) = last_read else {
        return Ok(match adds.len() {
            0 => Verdict::Allowed,
            count => Verdict::Broken {
                kind: "the set was never read",
                why: format!("{count} adds were acknowledged, but no `read` succeeded"),
                operations: Vec::new(),
            },
        });
    };
    let held = history.result(read).as_array();
    let held = held.ok_or_else(|| history.refuse(completed, "a set's `read` gives a list"))?;
    let held = HashSet::<_>::from_iter(held.iter().map(ToString::to_string));
    adds.retain(|&(completed, _)| completed < read.invoked);
    let is_lost = |it: &Call| !held.contains(&history.invocation(*it).value.to_string());
    let lost = Vec::from_iter(adds.iter().map(|it| it.1).filter(is_lost));
    let shown = lost.iter().take(SHOWN);
    let mut operations = Vec::from_iter(shown.map(|&it| Operation::new(history, it, true)));
    let Some(first) = operations.first().map(Operation::describe) else {
        return Ok(Verdict::Allowed);
    };
    operations.push(Operation::new(history, read, false));
    Ok(Verdict::Broken {
        kind: "an acknowledged add is lost",
        why: format!(
            "the last read lacks {} of {}; the first is {first}",
            lost.len(),
            adds.len()
        ),
        operations,
    })
}
