//! Compares two scenarios as they were loaded, so that flags and data files count, and comments do not.

use std::collections::BTreeMap;
use std::fs;

use ciborium::Value;
use netlapse_scenario::{SavedScenario, Scenario};
use netlapse_units::{Rate, Span};

use crate::finished::Finished;
use crate::folder::CONTROL_LOG;

/// They tell where things were written, or are compared elsewhere.
const LEFT_OUT: [&str; 3] = ["place", "sources", "unpacked"];
const LEFT_OUT_AT_TOP: [&str; 3] = ["name", "folder", "seed"];

/// The keys whose bare numbers are nanoseconds.
const SPANS: [&str; 8] = [
    "at",
    "delay",
    "jitter",
    "latency",
    "sample",
    "spin_limit",
    "stop_at",
    "until",
];

const LONGEST_VALUE: usize = 80;

pub fn differences(scenarios: [&Scenario; 2], runs: &[Finished; 2]) -> Vec<String> {
    let tree = |it| Value::serialized(&SavedScenario::from(it)).expect("plain data always encodes");
    let folders = scenarios.map(|it| it.folder.to_string_lossy().into_owned());
    let mut walk = Walk {
        folders,
        lines: Vec::new(),
    };
    walk.compare("", scenarios.map(tree).each_ref().map(Some));

    let forks = runs.each_ref().map(|it| it.recipe.as_ref()?.from.as_ref());
    // A plain resume is the same run.
    let [first, second] =
        forks.map(|it| it.filter(|it| it.reseeded).map(|it| (it.time, it.identity)));
    if first != second {
        let [first, second] = [first, second].map(|it| match it {
            Some((time, identity)) => format!("at {time} in checkpoint {identity:.8}"),
            None => "never".to_owned(),
        });
        walk.lines.push(format!("reseeded: {first}, then {second}"));
    }
    let [first, second] = runs
        .each_ref()
        .map(|it| fs::read(it.folder.join(CONTROL_LOG)).ok());
    if first != second {
        walk.lines
            .push(format!("the client's requests, in {CONTROL_LOG}"));
    }
    walk.lines
}

struct Walk {
    folders: [String; 2],
    lines: Vec<String>,
}

/// Those of a map or a list. An item of a list goes by its name, or else by its position from 1.
fn items(value: &Value) -> Option<Vec<(String, &Value)>> {
    let text = |key: &Value| key.as_text().map_or_else(|| format!("{key:?}"), Into::into);
    if let Some(map) = value.as_map() {
        return Some(map.iter().map(|(key, value)| (text(key), value)).collect());
    }
    let name = |item: &Value| {
        let mut fields = item.as_map()?.iter();
        fields
            .find(|it| it.0.as_text() == Some("name"))
            .map(|it| text(&it.1))
    };
    let list = (1_usize..).zip(value.as_array()?);
    Some(
        list.map(|(number, it)| (name(it).unwrap_or_else(|| number.to_string()), it))
            .collect(),
    )
}

impl Walk {
    fn compare(&mut self, path: &str, values: [Option<&Value>; 2]) {
        if values[0] == values[1] {
            return;
        }
        let [Some(first), Some(second)] = values.map(|it| items(it?)) else {
            let [first, second] = [0, 1].map(|side| self.show(path, side, values[side]));
            if first != second {
                let [first, second] = [first, second].map(shorten);
                self.lines.push(format!("{path}: {first}, then {second}"));
            }
            return;
        };
        let maps = [&first, &second]
            .map(|it| BTreeMap::from_iter(it.iter().map(|(key, value)| (key, *value))));
        let new = second.iter().filter(|it| !maps[0].contains_key(&it.0));
        for (key, _) in first.iter().chain(new) {
            if LEFT_OUT.contains(&&**key) || path.is_empty() && LEFT_OUT_AT_TOP.contains(&&**key) {
                continue;
            }
            // The names of variants mean nothing to a user.
            let is_variant =
                key.starts_with(char::is_uppercase) && key.contains(char::is_lowercase);
            let inner = match path {
                "" => key.clone(),
                _ if is_variant || key == "kind" => path.to_owned(),
                _ => format!("{path}.{key}"),
            };
            let inner = inner
                .replace("directions.1", "forward")
                .replace("directions.2", "reverse");
            self.compare(&inner, maps.each_ref().map(|it| it.get(key).copied()));
        }
    }

    fn show(&self, path: &str, side: usize, value: Option<&Value>) -> String {
        let key = path.rsplit('.').next().unwrap_or_default();
        let number = value.and_then(|it| u64::try_from(it.as_integer()?).ok());
        match (value, number) {
            (None | Some(Value::Null), _) => "none".to_owned(),
            (_, Some(nanos)) if SPANS.contains(&key) => Span::from_nanos(nanos).to_string(),
            (_, Some(bits)) if key == "rate" => Rate::from_bits_per_second(bits).to_string(),
            (Some(Value::Text(text)), _) => match text.strip_prefix(&self.folders[side]) {
                Some(rest) => format!("`.{rest}`"),
                None => format!("`{text}`"),
            },
            (Some(Value::Map(_) | Value::Array(_)), _) => "given".to_owned(),
            (Some(other), _) => serde_json::to_string(other).unwrap_or_default(),
        }
    }
}

fn shorten(text: String) -> String {
    match text.char_indices().nth(LONGEST_VALUE) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text,
    }
}
