//! How one file overrides another, and a service the one that it extends.

use netlapse_scenario::foreign::{Entry, Kind, Value};

use crate::Result;

const RESET: &str = "!reset";
const OVERRIDE: &str = "!override";
/// The parser makes a value with one of these a map that holds it under the tag.
pub const TAGS: [&str; 2] = [RESET, OVERRIDE];

/// A value's tag, and what it marks.
fn tagged(value: &Value) -> Option<&Entry> {
    match value.entries("a map") {
        Ok([only]) if TAGS.contains(&&*only.key) => Some(only),
        _ => None,
    }
}

/// Applies `change` to a value, or to what its tag marks.
pub fn within_tag(value: &Value, change: impl FnOnce(&Value) -> Result<Value>) -> Result<Value> {
    match tagged(value) {
        Some(tag) if &*tag.key == RESET => Ok(value.clone()),
        Some(tag) => Ok(overriding(change(&tag.value)?)),
        None if value.is_null() || value.is_blank() => Ok(value.clone()),
        None => change(value),
    }
}

/// The map with a new value for each key.
pub fn change(map: &Value, new: &mut dyn FnMut(&Entry) -> Result<Value>) -> Result<Value> {
    within_tag(map, |map| {
        let entries = map.entries("a map")?.iter().map(|entry| {
            let value = new(entry)?;
            Ok(Entry {
                value,
                ..entry.clone()
            })
        });
        Ok(Value::of_entries(
            map.place,
            entries.collect::<Result<_>>()?,
        ))
    })
}

fn overriding(value: Value) -> Value {
    let (key, place) = (OVERRIDE.into(), value.place);
    Value::of_entries(place, vec![Entry { key, place, value }])
}

/// Both are in their long forms, at `path`. Tags stay, since the result may override in its turn.
pub fn merge(base: &Value, over: &Value, path: &[&str]) -> Value {
    let is_whole = matches!(
        path,
        ["services", _, "command" | "entrypoint"]
            | ["services", _, "healthcheck", "test"]
            | [
                "services",
                _,
                "volumes" | "secrets" | "configs" | "environment",
                _
            ]
            | ["networks", _, "ipam", "config"]
    );
    match (&base.kind, &over.kind) {
        _ if is_whole || tagged(over).is_some() => over.clone(),
        _ if over.is_null() || over.is_blank() => base.clone(),
        _ if tagged(base).is_some() => overriding(merge(&without_tags(base), over, path)),
        (Kind::List(first), Kind::List(second)) => {
            Value::of_items(over.place, [&first[..], second].concat())
        }
        (Kind::Map(first), Kind::Map(second)) => {
            let mut entries = first.to_vec();
            for entry in second.iter() {
                match entries.iter_mut().find(|it| it.key == entry.key) {
                    Some(old) => {
                        old.value = merge(&old.value, &entry.value, &[path, &[&entry.key]].concat())
                    }
                    None => entries.push(entry.clone()),
                }
            }
            Value::of_entries(base.place, entries)
        }
        _ => over.clone(),
    }
}

/// What is left once there is nothing more to override.
pub fn without_tags(value: &Value) -> Value {
    let is_kept = |it: &Value| tagged(it).is_none_or(|tag| &*tag.key != RESET);
    match (tagged(value), &value.kind) {
        _ if !is_kept(value) => Value::blank(value.place),
        (Some(tag), _) => without_tags(&tag.value),
        (None, Kind::Scalar { .. }) => value.clone(),
        (None, Kind::List(items)) => {
            let kept = items.iter().filter(|it| is_kept(it));
            Value::of_items(value.place, kept.map(without_tags).collect())
        }
        (None, Kind::Map(entries)) => {
            let kept = entries.iter().filter(|it| is_kept(&it.value));
            let kept = kept.map(|it| Entry {
                value: without_tags(&it.value),
                ..it.clone()
            });
            Value::of_entries(value.place, kept.collect())
        }
    }
}
