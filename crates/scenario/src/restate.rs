//! Writes a scenario's file again, with other settings and further events.

use crate::value::{Entry, Kind, Value};
use crate::{Place, Scenario, yaml};

/// The widest that a list or a map is written on one line.
const WIDTH: usize = 110;

/// `settings` replace the keys at the top, or with `None` remove them. They and the `events` must
/// be YAML. Anchors are written out, and comments are lost.
pub fn restate(
    scenario: &Scenario,
    settings: &[(&str, Option<&str>)],
    events: &[String],
) -> String {
    let parse = |text: &str| yaml::parse(text, Place::after(0, "", "")).expect("it is YAML");
    let root = parse(&scenario.sources[0].text);
    let own = root.get("events").map_or(&[][..], Value::items).iter();
    let events = Vec::from_iter(own.cloned().chain(events.iter().map(|it| parse(it))));
    let is_kept = |Entry { key, .. }: &&Entry| {
        !key.starts_with("x-") && **key != *"events" && settings.iter().all(|it| *it.0 != **key)
    };
    let mut text = String::new();
    for (key, value) in settings {
        text.extend(value.map(|it| format!("{key}: {it}\n")));
    }
    for Entry { key, value, .. } in root.entries("").unwrap_or_default().iter().filter(is_kept) {
        text += &format!("{key}:{}", block(value, 1));
    }
    text += "events:\n";
    for event in &events {
        text += &flow(event).map_or_else(
            || format!("  -{}", block(event, 2)),
            |line| format!("  - {line}\n"),
        );
    }
    text
}

/// A text as a YAML scalar, in any context.
pub fn quote(text: &str) -> String {
    let is_plain = |it: char| it.is_ascii_alphanumeric() || " ._/-+=%".contains(it);
    let is_bare = text.starts_with(|it: char| it.is_ascii_alphanumeric() || "./".contains(it))
        && text.chars().all(is_plain)
        && !text.ends_with(' ')
        && !text.eq_ignore_ascii_case("null");
    match is_bare {
        true => text.to_owned(),
        false => serde_json::Value::from(text).to_string(),
    }
}

/// What follows a key's colon or an item's dash, to the end of its last line.
fn block(value: &Value, depth: usize) -> String {
    let indent = "  ".repeat(depth);
    let fits = |line: &String| value.as_text().is_some() || line.len() + indent.len() <= WIDTH;
    if let Some(line) = flow(value).filter(fits) {
        return format!(" {line}\n");
    }
    let line = |lead: &str, value: &Value| format!("{indent}{lead}{}", block(value, depth + 1));
    let entry = |it: &Entry| line(&(quote(&it.key) + ":"), &it.value);
    "\n".to_owned()
        + &match &value.kind {
            Kind::Scalar { .. } => String::new(),
            Kind::List(items) => items.iter().map(|it| line("-", it)).collect(),
            Kind::Map(entries) => entries.iter().map(entry).collect(),
        }
}

/// `None` if it holds a blank, which only a block can.
fn flow(value: &Value) -> Option<String> {
    let join = |parts: Option<Vec<String>>| Some(parts?.join(", "));
    let entry = |it: &Entry| Some(format!("{}: {}", quote(&it.key), flow(&it.value)?));
    Some(match &value.kind {
        _ if value.is_blank() => return None,
        Kind::Scalar { text, .. } if value.is_null() => text.to_string(),
        Kind::Scalar { text, quoted: true } => serde_json::Value::from(&**text).to_string(),
        Kind::Scalar { text, .. } => quote(text),
        Kind::List(items) => format!("[{}]", join(items.iter().map(flow).collect())?),
        Kind::Map(entries) => format!("{{{}}}", join(entries.iter().map(entry).collect())?),
    })
}
