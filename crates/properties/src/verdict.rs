//! Whether a model allows a history.

use netlapse_scenario::Model;
use netlapse_units::Time;
use serde::{Deserialize, Serialize};

use crate::entry::Malformed;
use crate::history::{Call, History, Type};
use crate::{register, set};

const SHOWN_CHARACTERS: usize = 120;

#[derive(Debug, Clone, PartialEq)]
pub enum Verdict {
    Allowed,
    /// There are too many orders to try.
    Undecided(String),
    Broken {
        /// The same words for every fault of this kind.
        kind: &'static str,
        why: String,
        /// Those that show it.
        operations: Vec<Operation>,
    },
}

/// An operation, for a reader.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Operation {
    pub host: String,
    pub process: String,
    pub text: String,
    pub invoked: Time,
    /// `None` if nobody knows whether it took effect.
    pub completed: Option<Time>,
    pub is_culprit: bool,
}

pub fn check(history: &History, model: Model) -> Result<Verdict, Malformed> {
    if history.is_empty() {
        return Ok(Verdict::Broken {
            kind: "the history is empty",
            why: "no process wrote to /run/netlapse/history".to_owned(),
            operations: Vec::new(),
        });
    }
    let mut verdict = Verdict::Allowed;
    for calls in history.by_key().values() {
        let of_key = match model {
            Model::Register => register::check(history, calls),
            Model::Set => set::check(history, calls),
        };
        match of_key? {
            Verdict::Allowed => {}
            undecided @ Verdict::Undecided(_) => verdict = undecided,
            broken => return Ok(broken),
        }
    }
    Ok(verdict)
}

impl Operation {
    pub(crate) fn new(history: &History, call: Call, is_culprit: bool) -> Self {
        let (first, time) = (&history.records[call.invoked], |it: usize| {
            history.records[it].entry.time
        });
        let fields = &first.fields;
        let value = match &*fields.f {
            "read" => history.result(call),
            _ => &fields.value,
        };
        let mut text = match fields.key.is_null() {
            true => format!("{} {value}", fields.f),
            false => format!("{} {} = {value}", fields.f, fields.key),
        };
        if let Some((end, _)) = text.char_indices().nth(SHOWN_CHARACTERS) {
            text.replace_range(end.., "...");
        }
        Self {
            host: first.entry.host.to_string(),
            process: fields.process.to_string(),
            text,
            invoked: time(call.invoked),
            completed: call.completed.filter(|_| call.kind == Type::Ok).map(time),
            is_culprit,
        }
    }

    /// As in "`read 3` by process 1 on db2, at 5s".
    pub(crate) fn describe(&self) -> String {
        let Self { text, process, .. } = self;
        let (host, at) = (&self.host, self.completed.unwrap_or(self.invoked));
        format!("`{text}` by process {process} on {host}, at {at}")
    }
}
