//! The requests of the control protocol.

use std::collections::BTreeMap;
use std::str::FromStr;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use netlapse_engine::{self as engine, Denial};
use netlapse_units::{Span, Time};
use serde::{Deserialize, Deserializer, de};
use serde_json::{Map, Value};

#[derive(Debug, Deserialize)]
#[serde(tag = "op", rename_all = "snake_case", deny_unknown_fields)]
pub enum Request {
    Run {
        until: Option<Written<Time>>,
        #[serde(rename = "for")]
        span: Option<Written<Span>>,
    },
    Wait(Wait),
    Exec(Exec),
    Input {
        host: String,
        process: String,
        stdin: Option<String>,
        stdin_base64: Option<String>,
        #[serde(default)]
        close: bool,
    },
    Signal {
        host: String,
        process: String,
        signal: String,
    },
    Resize {
        host: String,
        process: String,
        terminal: Window,
    },
    Read {
        host: String,
        process: String,
        #[serde(default)]
        stdout_from: u64,
        #[serde(default)]
        stderr_from: u64,
    },
    Status {
        host: Option<String>,
        process: Option<String>,
    },
    Event {
        event: Map<String, Value>,
    },
    Checkpoint {},
    Close {},
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Wait {
    #[serde(rename = "for")]
    pub awaited: Awaited,
    pub host: Option<String>,
    pub process: Option<String>,
    pub pattern: Option<String>,
    #[serde(default)]
    pub earlier: bool,
    pub timeout: Option<Written<Span>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Awaited {
    End,
    Exit,
    Ready,
    Output,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Exec {
    pub host: String,
    pub cmd: Command,
    pub stdin: Option<String>,
    pub stdin_base64: Option<String>,
    #[serde(default)]
    pub keep_stdin: bool,
    #[serde(default)]
    pub env: BTreeMap<String, String>,
    pub cwd: Option<String>,
    pub user: Option<String>,
    pub terminal: Option<Window>,
    pub timeout: Option<Written<Span>>,
    #[serde(default)]
    pub background: bool,
}

#[derive(Debug, Deserialize)]
#[serde(untagged, expecting = "`cmd` must be a string or a list of strings")]
pub enum Command {
    Shell(String),
    Argv(Vec<String>),
}

#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Window {
    rows: u16,
    columns: u16,
}

impl From<Window> for engine::Window {
    fn from(Window { rows, columns }: Window) -> Self {
        Self { rows, columns }
    }
}

/// A quantity with its unit, as in a scenario.
#[derive(Debug, Clone, Copy)]
pub struct Written<T>(pub T);

impl<'de, T: FromStr<Err: ToString>> Deserialize<'de> for Written<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = match Value::deserialize(deserializer)? {
            Value::String(text) => text,
            // The parser shows the mend.
            other => other.to_string(),
        };
        let parsed = text.parse().map(Self);
        parsed.map_err(|error: T::Err| de::Error::custom(error.to_string()))
    }
}

pub fn refuse<T>(why: impl Into<String>) -> Result<T, Denial> {
    Err(Denial::Refused(why.into()))
}

/// The bytes of whichever of `stdin` and `stdin_base64` is given.
pub fn input(text: Option<String>, coded: Option<String>) -> Result<Vec<u8>, Denial> {
    match (text, coded) {
        (text, None) => Ok(text.unwrap_or_default().into_bytes()),
        (None, Some(coded)) => (STANDARD.decode(coded))
            .or_else(|error| refuse(format!("`stdin_base64` is not Base64: {error}"))),
        (Some(_), Some(_)) => refuse("give `stdin` or `stdin_base64`, not both"),
    }
}
