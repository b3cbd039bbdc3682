//! The lines that guests write, as netlapse has stamped them.

use std::sync::Arc;

use netlapse_units::Time;
use serde::de::DeserializeOwned;

const SHOWN_CHARACTERS: usize = 200;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Entry {
    pub time: Time,
    pub host: Arc<str>,
    /// From 1, among the host's.
    pub number: usize,
    pub text: Arc<[u8]>,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Malformed(String);

impl Entry {
    /// Reads a host's journal, in which each line starts with its nanoseconds and a space.
    pub fn read_all(host: &str, journal: &[u8]) -> Result<Vec<Self>, Malformed> {
        let host = Arc::<str>::from(host);
        let read = |(number, line): (usize, &[u8])| {
            let space = line.iter().position(|&byte| byte == b' ');
            let (stamp, text) = line.split_at(space.unwrap_or_default());
            let damaged = || Malformed(format!("host {host}: line {number} has lost its time"));
            let nanos = String::from_utf8_lossy(stamp).parse();
            Ok(Self {
                time: Time::from_nanos(nanos.map_err(|_| damaged())?),
                host: host.clone(),
                number,
                text: text.trim_ascii().into(),
            })
        };
        let lines = (1..).zip(journal.split_inclusive(|&byte| byte == b'\n'));
        lines.map(read).collect()
    }

    pub(crate) fn parse<T: DeserializeOwned>(&self, journal: &str) -> Result<T, Malformed> {
        serde_json::from_slice(&self.text).map_err(|cause| {
            let cause = cause.to_string().replace(" line 1 column", " column");
            self.refuse(journal, cause)
        })
    }

    pub(crate) fn refuse(&self, journal: &str, why: impl std::fmt::Display) -> Malformed {
        let text = String::from_utf8_lossy(&self.text);
        let printable = text.chars().filter(|it| !it.is_control());
        let text = String::from_iter(printable.take(SHOWN_CHARACTERS));
        let Self { host, number, .. } = self;
        Malformed(format!(
            "host {host}, line {number} of its {journal}: {why}\n  | {text}"
        ))
    }
}
