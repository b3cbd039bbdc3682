//! What faults and assertions ask of a guest.

use serde::{Deserialize, Serialize};

use crate::{Manner, Process};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Harm {
    /// Signals a process's group, if it is running. Once it has ended, it starts again after
    /// `restart` nanoseconds.
    Kill {
        process: Box<Process>,
        manner: Manner,
        signal: u8,
        restart: Option<u64>,
    },
    Disk(DiskState),
    /// Flips bits, drawn from the guest's generator, in the files that a glob matches.
    Corrupt {
        files: String,
        bits: u32,
    },
    Schedule {
        is_random: bool,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct DiskState {
    /// Nanoseconds.
    pub latency: u64,
    /// Bits a second.
    pub rate: u64,
    pub is_volatile: bool,
    /// Reads, writes and flushes.
    pub failing: [bool; 3],
}

/// The output streams that belong to no process.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Journal {
    History,
    Assertions,
    /// Eight bytes for each edge, and no lines.
    Coverage,
}

impl Journal {
    pub const ALL: [Self; 3] = [Self::History, Self::Assertions, Self::Coverage];

    pub fn stream(self) -> u16 {
        u16::MAX - self as u16
    }
}
