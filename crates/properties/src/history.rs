//! Operations, each from its invocation to its completion.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, Write};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::entry::{Entry, Malformed};

const JOURNAL: &str = "history";

/// netlapse's own fields in `history.jsonl`.
const STAMPS: [&str; 3] = ["index", "time", "host"];

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Type {
    Invoke,
    Ok,
    Fail,
    Info,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(expecting = "an object with `process`, `type` and `f`")]
pub(crate) struct Fields {
    pub process: Value,
    #[serde(rename = "type")]
    pub kind: Type,
    pub f: String,
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub key: Value,
    #[serde(default)]
    pub value: Value,
    #[serde(flatten)]
    others: Map<String, Value>,
}

#[derive(Debug)]
pub(crate) struct Record {
    pub entry: Entry,
    pub fields: Fields,
    /// Numbers the processes of all hosts. One whose operation was left open takes a new number.
    pub client: usize,
}

/// Its ends are indices of records.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Call {
    pub invoked: usize,
    pub completed: Option<usize>,
    /// `Info` if it never completed.
    pub kind: Type,
}

/// All hosts' records, in the order of true time.
#[derive(Debug, Default)]
pub struct History {
    pub(crate) records: Vec<Record>,
    calls: Vec<Call>,
}

impl Entry {
    /// The `type` and the `f` of a line of a history.
    pub fn outline(&self) -> Result<Option<(u8, String)>, Malformed> {
        let fields = (!self.text.is_empty()).then(|| self.parse::<Fields>(JOURNAL));
        Ok(fields.transpose()?.map(|it| (it.kind as u8, it.f)))
    }
}

impl History {
    pub fn new(mut entries: Vec<Entry>) -> Result<Self, Malformed> {
        entries.retain(|it| !it.text.is_empty());
        entries.sort_by(|a, b| (a.time, &a.host, a.number).cmp(&(b.time, &b.host, b.number)));
        let (mut history, mut processes, mut clients) = (Self::default(), HashMap::new(), 0);
        for (index, entry) in entries.into_iter().enumerate() {
            let mut fields: Fields = entry.parse(JOURNAL)?;
            fields.others.retain(|key, _| !STAMPS.contains(&&**key));
            let name = (entry.host.clone(), fields.process.to_string());
            let known = processes.remove(&name);
            let (client, open) = match (fields.kind, known) {
                (Type::Invoke, Some((client, None))) => (client, Some(history.open(index))),
                (Type::Invoke, _) => {
                    clients += 1;
                    (clients - 1, Some(history.open(index)))
                }
                (_, Some((client, Some(call)))) => {
                    history.close(call, &entry, &fields)?;
                    (client, None)
                }
                _ => return Err(entry.refuse(JOURNAL, "its process has invoked nothing")),
            };
            if fields.kind != Type::Info {
                processes.insert(name, (client, open));
            }
            history.records.push(Record {
                entry,
                fields,
                client,
            });
        }
        Ok(history)
    }

    fn open(&mut self, invoked: usize) -> usize {
        self.calls.push(Call {
            invoked,
            completed: None,
            kind: Type::Info,
        });
        self.calls.len() - 1
    }

    fn close(&mut self, call: usize, entry: &Entry, fields: &Fields) -> Result<(), Malformed> {
        let call = &mut self.calls[call];
        let first = &self.records[call.invoked];
        if first.fields.f != fields.f {
            let why = format!("its process had invoked `{}`", first.fields.f);
            return Err(entry.refuse(JOURNAL, why));
        } else if first.entry.time == entry.time {
            let why = "it came in one write with its `invoke`, so the times of both are wrong; \
                       flush after each line";
            return Err(entry.refuse(JOURNAL, why));
        }
        (call.completed, call.kind) = (Some(self.records.len()), fields.kind);
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.records.is_empty()
    }

    /// The calls that may have taken effect, by key, each list in the order of invocation.
    pub(crate) fn by_key(&self) -> BTreeMap<String, Vec<Call>> {
        let mut lists = BTreeMap::<_, Vec<_>>::new();
        for &call in self.calls.iter().filter(|it| it.kind != Type::Fail) {
            let key = self.invocation(call).key.to_string();
            lists.entry(key).or_default().push(call);
        }
        lists
    }

    pub(crate) fn invocation(&self, call: Call) -> &Fields {
        &self.records[call.invoked].fields
    }

    /// The value of its completion, or else of its invocation.
    pub(crate) fn result(&self, call: Call) -> &Value {
        &self.records[call.completed.unwrap_or(call.invoked)]
            .fields
            .value
    }

    pub(crate) fn refuse(&self, record: usize, why: impl std::fmt::Display) -> Malformed {
        self.records[record].entry.refuse(JOURNAL, why)
    }

    /// Writes `history.jsonl`.
    pub fn write_json(&self, out: &mut dyn Write) -> io::Result<()> {
        #[derive(Serialize)]
        struct Line<'a> {
            index: usize,
            time: u64,
            host: &'a str,
            #[serde(flatten)]
            fields: &'a Fields,
        }
        for (index, Record { entry, fields, .. }) in self.records.iter().enumerate() {
            let line = Line {
                index,
                time: entry.time.as_nanos(),
                host: &entry.host,
                fields,
            };
            serde_json::to_writer(&mut *out, &line)?;
            writeln!(out)?;
        }
        Ok(())
    }
}
