//! The checkers against a search of every order, and what they say of bad lines.

use netlapse_properties::{Entry, History, Verdict, check};
use netlapse_scenario::Model;
use netlapse_units::Stream;
use serde_json::{Value, json};

fn history(lines: &[String]) -> Result<History, String> {
    let stamped = (1..).zip(lines).map(|(at, it)| format!("{at} {it}\n"));
    let entries = Entry::read_all("a", String::from_iter(stamped).as_bytes());
    History::new(entries.unwrap()).map_err(|it| it.to_string())
}

fn line(process: u64, kind: &str, f: &str, value: Value) -> String {
    json!({"process": process, "type": kind, "f": f, "value": value}).to_string()
}

#[derive(Debug, Clone)]
struct Operation {
    span: (usize, Option<usize>),
    expects: Option<Value>,
    writes: Option<Value>,
}

fn has_an_order(held: &Value, left: &[Operation]) -> bool {
    let Some(first_end) = left.iter().filter_map(|it| it.span.1).min() else {
        return true;
    };
    (0..left.len()).any(|index| {
        let mut rest = left.to_vec();
        let next = rest.remove(index);
        next.span.0 < first_end
            && next.expects.is_none_or(|it| it == *held)
            && has_an_order(next.writes.as_ref().unwrap_or(held), &rest)
    })
}

fn random_history(random: &mut Stream) -> (Vec<String>, Vec<Operation>) {
    let (mut lines, mut operations) = (Vec::new(), Vec::new());
    let mut open: [Option<(&str, Operation)>; 3] = Default::default();
    let (values, processes) = (2 + random.below(5), 1 + random.below(3));
    for _ in 0..14 {
        let process = random.below(processes);
        let [old, new] = [(); 2].map(|()| json!(Some(random.below(values)).filter(|&it| it > 0)));
        let slot = &mut open[usize::try_from(process).unwrap()];
        if let Some((f, mut operation)) = slot.take() {
            let kind =
                ["ok", "ok", "ok", "fail", "info"][usize::try_from(random.below(5)).unwrap()];
            operation.span.1 = (kind == "ok").then_some(lines.len());
            lines.push(line(process, kind, f, json!(operation.expects)));
            operations.extend((kind != "fail").then_some(operation));
            continue;
        }
        let (f, value, expects, writes) = match random.below(4) {
            0 => ("read", Value::Null, Some(old), None),
            1 => ("cas", json!([old, new]), Some(old), Some(new)),
            _ => ("write", new.clone(), None, Some(new)),
        };
        let span = (lines.len(), None);
        lines.push(line(process, "invoke", f, value));
        let operation = Operation {
            span,
            expects,
            writes,
        };
        *slot = Some((f, operation));
    }
    operations.extend(open.into_iter().flatten().map(|it| it.1));
    (lines, operations)
}

#[test]
fn a_register_allows_what_some_order_explains() {
    let (mut random, mut allowed) = (Stream::new(1, "histories"), 0);
    for _ in 0..3000 {
        let (lines, operations) = random_history(&mut random);
        let verdict = check(&history(&lines).unwrap(), Model::Register).unwrap();
        let expected = has_an_order(&Value::Null, &operations);
        assert_eq!(verdict == Verdict::Allowed, expected, "{lines:#?}");
        allowed += u32::from(expected);
    }
    assert!((500..2500).contains(&allowed), "{allowed}");
}

#[test]
fn the_stale_read_is_blamed() {
    let steps = [("write", 1), ("write", 2), ("read", 1), ("read", 2)];
    let both = |(f, value)| ["invoke", "ok"].map(|kind| line(1, kind, f, json!(value)));
    let verdict = check(
        &history(&steps.map(both).concat()).unwrap(),
        Model::Register,
    );
    let Ok(Verdict::Broken { operations, .. }) = verdict else {
        panic!("{verdict:?}");
    };
    let shown = Vec::from_iter(operations.iter().map(|it| (&*it.text, it.is_culprit)));
    assert_eq!(
        shown,
        [("write 1", false), ("write 2", false), ("read 1", true)]
    );
}

#[test]
fn a_set_must_hold_what_was_acknowledged_before_its_last_read() {
    let verdict = |held: Value| {
        let mut lines = Vec::new();
        for (value, kind) in [(1, "ok"), (2, "info"), (3, "fail"), (4, "ok")] {
            lines.extend(["invoke", kind].map(|it| line(1, it, "add", json!(value))));
        }
        lines.push(line(2, "invoke", "read", Value::Null));
        lines.extend(["invoke", "ok"].map(|it| line(1, it, "add", json!(5))));
        lines.push(line(2, "ok", "read", held));
        check(&history(&lines).unwrap(), Model::Set)
    };
    assert_eq!(verdict(json!([4, 1])), Ok(Verdict::Allowed));
    let lost = verdict(json!([1, 2, 3, 5]));
    assert!(format!("{lost:?}").contains("lacks 1 of 2; the first is `add 4`"));
    let error = verdict(json!(7)).unwrap_err().to_string();
    assert!(error.starts_with("host a, line 12 of its history: a set's `read` gives a list"));
}

#[test]
fn a_bad_line_is_named() {
    let invoke = line(1, "invoke", "read", Value::Null);
    for (second, why) in [
        ("{\"process\": 1".to_owned(), "EOF while parsing"),
        ("7".to_owned(), "an object with `process`"),
        (line(1, "done", "read", json!(1)), "unknown variant `done`"),
        (line(2, "ok", "read", json!(1)), "has invoked nothing"),
        (line(1, "ok", "write", json!(1)), "had invoked `read`"),
    ] {
        let error = history(&[invoke.clone(), String::new(), second]).unwrap_err();
        assert!(
            error.starts_with("host a, line 3 of its history: "),
            "{error}"
        );
        assert!(error.contains(why), "{error}");
    }
}

#[test]
fn elle_gets_keywords_and_a_new_process_after_a_doubt() {
    let steps = json!([["append", "x", 1], ["r", 2, null]]);
    let lines = ["invoke", "info", "invoke"].map(|it| line(7, it, "txn", steps.clone()));
    let mut edn = Vec::new();
    history(&lines).unwrap().write_edn(&mut edn).unwrap();
    assert_eq!(
        String::from_utf8(edn).unwrap().lines().last().unwrap(),
        "{:index 2, :time 3, :process 1, :type :invoke, :f :txn, \
         :value [[:append \"x\" 1] [:r 2 nil]]}"
    );
}
