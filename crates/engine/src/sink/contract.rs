//! All that a simulation asks of the world outside it.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::path::PathBuf;

use netlapse_agent::Journal;
use netlapse_net::Network;
use netlapse_scenario::NodeId;
use netlapse_units::Time;
use serde::{Deserialize, Serialize};

/// By [`Table::budget`](netlapse_net::Table::budget).
pub type Sampled = BTreeMap<String, Progress>;

/// How far the sample files of one budget have got.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Progress {
    pub written: u64,
    /// The start of the first interval that did not fit.
    pub stopped: Option<Time>,
}

/// One of a host's files.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub enum HostFile {
    Log,
    Bursts,
    /// Job N writes to streams 2N and 2N + 1.
    Stream(u16),
    Command {
        index: usize,
        is_error: bool,
    },
    Journal(Journal),
}

pub trait Sink: Send {
    fn append(&mut self, host: NodeId, file: HostFile, bytes: &[u8]) -> io::Result<()>;

    /// Takes the captures and the intervals that are over, and with `is_end` the last one too.
    fn take_from(&mut self, _: &mut Network, _: &mut Sampled, _is_end: bool) -> io::Result<()> {
        Ok(())
    }

    /// Lets others see what it has been given.
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }

    /// Nothing more will come.
    fn close(&mut self) -> io::Result<()> {
        Ok(())
    }

    /// The files that it may have written, from the output folder.
    fn files(&self) -> Vec<PathBuf> {
        Vec::new()
    }
}

/// What guests read and write themselves, by their hosts' names.
pub trait HostFolders: Send + Sync {
    /// The folder behind `/out`.
    fn out(&self, host: &str) -> PathBuf;

    /// What that holds, with nothing that this machine chose, such as an order or a time.
    fn list(&self, host: &str) -> io::Result<Vec<(OsString, netlapse_agent::Entry)>>;

    /// A hash of that, with the contents of files; `None` if it holds nothing.
    fn digest(&self, host: &str) -> io::Result<Option<u128>>;

    /// Clears it of files that a guest which is gone had deleted, but still had open.
    fn tidy(&self, host: &str);

    /// The bursts to replay.
    fn recording(&self, host: &str) -> Option<PathBuf>;
}
