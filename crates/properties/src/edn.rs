//! A history as Jepsen keeps it, for Elle and Knossos.

use std::io::{self, Write};

use serde_json::Value;

use crate::history::{History, Record};

impl History {
    /// Writes `history.edn`. A value with a key becomes the pair of both.
    pub fn write_edn(&self, out: &mut dyn Write) -> io::Result<()> {
        for (index, record) in self.records.iter().enumerate() {
            let Record { fields, client, .. } = record;
            let mut value = match (&*fields.f, &fields.value) {
                ("txn", Value::Array(steps)) => list(steps.iter().map(step)),
                (_, value) => edn(value),
            };
            if !fields.key.is_null() {
                value = list([edn(&fields.key), value].into_iter());
            }
            let kind = format!("{:?}", fields.kind).to_lowercase();
            let (time, f) = (record.entry.time.as_nanos(), keyword(&fields.f));
            writeln!(
                out,
                "{{:index {index}, :time {time}, :process {client}, :type :{kind}, :f {f}, \
                 :value {value}}}"
            )?;
        }
        Ok(())
    }
}

/// One of a transaction, as in `[:append 3 1]`.
fn step(step: &Value) -> String {
    match step.as_array().map(Vec::as_slice) {
        Some([Value::String(verb), rest @ ..]) => {
            list([keyword(verb)].into_iter().chain(rest.iter().map(edn)))
        }
        _ => edn(step),
    }
}

fn keyword(name: &str) -> String {
    let is_plain = |it: char| it.is_ascii_alphanumeric() || "-_".contains(it);
    match name.starts_with(|it: char| it.is_ascii_alphabetic()) && name.chars().all(is_plain) {
        true => format!(":{name}"),
        false => Value::from(name).to_string(),
    }
}

fn list(items: impl Iterator<Item = String>) -> String {
    format!("[{}]", Vec::from_iter(items).join(" "))
}

fn edn(value: &Value) -> String {
    match value {
        Value::Null => "nil".to_owned(),
        Value::Array(items) => list(items.iter().map(edn)),
        Value::Object(map) => {
            let pair = |(key, value): (&String, _)| format!("{} {}", keyword(key), edn(value));
            format!("{{{}}}", Vec::from_iter(map.iter().map(pair)).join(", "))
        }
        scalar => scalar.to_string(),
    }
}
