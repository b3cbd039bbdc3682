//! Turns short forms into long ones and paths into absolute ones, so that files can be merged.
//!
//! Lists whose items override each other become maps: `volumes`, `secrets` and `configs` by target.

use std::path::Path;

use netlapse_scenario::foreign::{Entry, Kind, Value};

use super::merge::{change, within_tag};
use crate::Result;
use crate::input::{required, resolve, scalar};

pub fn lengthen(root: &Value, folder: &Path) -> Result<Value> {
    change(root, &mut |section| match &*section.key {
        "services" => change(&section.value, &mut |service| {
            change(&service.value, &mut |it| {
                within_tag(&it.value, |value| of_service(&it.key, value, folder))
            })
        }),
        "secrets" | "configs" => change(&section.value, &mut |it| {
            with_path(&it.value, "file", folder)
        }),
        _ => Ok(section.value.clone()),
    })
}

fn of_service(key: &str, value: &Value, folder: &Path) -> Result<Value> {
    let list = |new: &dyn Fn(&Value) -> Result<Value>| {
        let items = value.items().iter().map(new);
        Ok(Value::of_items(value.place, items.collect::<Result<_>>()?))
    };
    match (key, &value.kind) {
        ("environment" | "sysctls" | "depends_on" | "networks", Kind::List(_)) => {
            keyed(value, |item| {
                Ok(match scalar(item)?.split_once('=') {
                    Some((name, rest)) => (name.to_owned(), text(item, rest)),
                    None => (item.text("a name")?.to_owned(), Value::blank(item.place)),
                })
            })
        }
        ("volumes", _) => keyed(value, |item| mount(item, folder)),
        ("secrets", _) => keyed(value, |item| grant(item, "/run/secrets")),
        ("configs", _) => keyed(value, |item| grant(item, "/")),
        ("build", _) => with_path(&value.or_map_of("context"), "context", folder),
        ("env_file", _) => list(&|item| with_path(&item.or_map_of("path"), "path", folder)),
        ("tmpfs", _) => list(&|item| Ok(item.clone())),
        ("extra_hosts", Kind::Map(entries)) => {
            let pairs = entries
                .iter()
                .flat_map(|it| it.value.items().iter().map(move |item| (it, item)));
            let items =
                pairs.map(|(it, item)| Ok(text(item, &format!("{}={}", it.key, scalar(item)?))));
            Ok(Value::of_items(value.place, items.collect::<Result<_>>()?))
        }
        _ => Ok(value.clone()),
    }
}

pub fn text(like: &Value, text: &str) -> Value {
    Value::scalar(like.place, text, true)
}

/// A map of texts, in the place of another value.
pub fn map_of<'a>(like: &Value, pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> Value {
    let place = like.place;
    let entry = |(key, value): (&str, &str)| Entry {
        key: key.into(),
        place,
        value: text(like, value),
    };
    Value::of_entries(place, pairs.into_iter().map(entry).collect())
}

/// Of items with one key, the last counts.
fn keyed(list: &Value, read: impl Fn(&Value) -> Result<(String, Value)>) -> Result<Value> {
    let mut entries: Vec<Entry> = Vec::new();
    for item in list.items() {
        let ((key, value), place) = (read(item)?, item.place);
        entries.retain(|it| *it.key != key);
        entries.push(Entry {
            key: key.into(),
            place,
            value,
        });
    }
    Ok(Value::of_entries(list.place, entries))
}

fn with_path(map: &Value, key: &str, folder: &Path) -> Result<Value> {
    change(map, &mut |entry| match entry.value.as_text() {
        // A build's context may be a repository's address.
        Some(path) if *entry.key == *key && !path.contains("://") && !path.starts_with("git@") => {
            Ok(text(&entry.value, &resolve(folder, path).to_string_lossy()))
        }
        _ => Ok(entry.value.clone()),
    })
}

/// A path in a container.
pub fn inside(folder: &str, path: &str) -> String {
    resolve(Path::new(folder), &path.replacen("~/", "./~/", 1))
        .to_string_lossy()
        .into_owned()
}

fn mount(item: &Value, folder: &Path) -> Result<(String, Value)> {
    let long = match item
        .as_text()
        .map(|it| Vec::from_iter(it.split(':')))
        .as_deref()
    {
        None => item.clone(),
        Some(&[target]) => map_of(item, [("type", "volume"), ("target", target)]),
        Some(&[source, target, ref options @ ..]) if options.len() < 2 && !source.is_empty() => {
            let has = |option| {
                options
                    .iter()
                    .any(|it| it.split(',').any(|it| it == option))
            };
            let is_path = source.starts_with(['.', '/', '~']);
            let kind = if is_path { "bind" } else { "volume" };
            let flags = [("read_only", has("ro")), ("nocopy", has("nocopy"))];
            let flags = flags.into_iter().filter(|it| it.1).map(|it| (it.0, "true"));
            map_of(
                item,
                [("type", kind), ("source", source), ("target", target)]
                    .into_iter()
                    .chain(flags),
            )
        }
        Some(_) => return Err(item.expected("`[SOURCE:]TARGET[:OPTIONS]`")),
    };
    let target = required(&long, "target")?;
    let path = inside("/", target.text("a path")?);
    if path == "/" {
        return Err(target.error("nothing can be mounted on `/`"));
    }
    match long.get("type").is_some_and(|it| it.is_word("bind")) {
        true => Ok((path, with_path(&long, "source", folder)?)),
        false => Ok((path, long)),
    }
}

/// A secret or a config that a service gets, by default in `folder`.
fn grant(item: &Value, folder: &str) -> Result<(String, Value)> {
    let long = item.or_map_of("source");
    let target = long.get("target").unwrap_or(required(&long, "source")?);
    Ok((inside(folder, target.text("a name")?), long))
}
