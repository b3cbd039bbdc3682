//! What a scenario's events and disks ask of a guest.

use std::ffi::OsString;

use serde::{Deserialize, Serialize};

use crate::{Interface, Queue, Route};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Change {
    /// Takes over the carrier, rate, queue and `verify_checksums`.
    Interface(u16, Box<Interface>),
    /// One that the guest's own programs have made impossible is only logged.
    Routes {
        removed: Vec<Route>,
        added: Vec<Route>,
    },
    Clock {
        /// Nanoseconds to add to the calendar.
        step: i64,
        /// How much too fast all clocks run from now on, in parts per billion.
        drift: Option<i64>,
    },
}

/// A block device that holds ext4.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Disk {
    pub size: u64,
    /// Absolute. Missing folders are made.
    pub mount: String,
    /// Nanoseconds.
    pub latency: u64,
    /// Bits a second.
    pub rate: u64,
}

/// What a host that boots after a crash must know.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Past {
    /// The kernel's entropy for this boot. The machine id still follows from the identity's seed.
    pub seed: [u8; 32],
    /// How many bursts of a replay log belong to earlier boots.
    pub bursts: u64,
    /// What `/out` holds, by path within it. A folder comes before its contents.
    pub out: Vec<(OsString, Entry)>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Entry {
    Folder,
    File {
        size: u64,
        executable: bool,
    },
    SymbolicLink(OsString),
    /// Another name of the entry at this path.
    HardLink(OsString),
}

/// A qdisc that manages its queue.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Aqm {
    Codel(Codel),
    FqCodel {
        codel: Codel,
        /// Zero leaves it as it is.
        flows: u32,
        quantum: u32,
    },
    Red(Red),
    /// In bytes. It marks while the queue holds more than the threshold.
    Step {
        limit: u32,
        threshold: u32,
    },
    DualPi2(DualPi2),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct DualPi2 {
    pub packets: u32,
    pub target_micros: u32,
    pub update_micros: u32,
    /// Alpha and beta, in 256ths of a hertz.
    pub gains: [u32; 2],
    pub threshold_micros: u32,
}

/// Queues that DSCPs choose among.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Classes {
    /// For each: a bit for each of its DSCPs, and its bytes in a round. A strict class has none of
    /// those, and comes first. One that is not in use has no DSCP, and comes last.
    pub classes: [(u64, u32); 8],
    pub each: Leaf,
}

/// A [`Queue`] without classes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Leaf {
    Packets(u32),
    Bytes(u64),
    Managed(Aqm),
}

impl From<Leaf> for Queue {
    fn from(leaf: Leaf) -> Self {
        match leaf {
            Leaf::Packets(packets) => Self::Packets(packets),
            Leaf::Bytes(bytes) => Self::Bytes(bytes),
            Leaf::Managed(aqm) => Self::Managed(aqm),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Codel {
    pub packets: u32,
    pub target_micros: u32,
    pub interval_micros: u32,
    pub ecn: bool,
}

/// Sizes are in bytes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Red {
    pub limit: u32,
    pub min: u32,
    pub max: u32,
    /// The chance of a drop at `max`, over 2^32.
    pub probability: u32,
    pub weight_log: u8,
    /// Nanoseconds to send a full frame, which sets how fast the average falls in an idle queue.
    pub frame_time: u64,
    pub ecn: bool,
}
