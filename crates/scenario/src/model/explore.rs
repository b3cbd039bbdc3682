//! What `netlapse explore` may do to a scenario, and what must hold.

use netlapse_units::{Span, Time};

use crate::{Command, NodeId};

/// What is `None` has a default that depends on the run.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Exploring {
    pub targets: Option<Vec<NodeId>>,
    pub faults: Option<Vec<Harm>>,
    pub start: Option<Time>,
    pub span: Option<Span>,
    pub at_once: Option<usize>,
    pub settle: Option<Span>,
    pub checks: Vec<(NodeId, Command)>,
}

/// A kind of fault.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Harm {
    Partition,
    Crash,
    Kill,
    Pause,
    Link,
    Clock,
    Disk,
    Threads,
    DiskErrors,
    Corrupt,
}

impl Harm {
    pub const NAMES: [(&str, Self); 10] = [
        ("partition", Self::Partition),
        ("crash", Self::Crash),
        ("kill", Self::Kill),
        ("pause", Self::Pause),
        ("link", Self::Link),
        ("clock", Self::Clock),
        ("disk", Self::Disk),
        ("threads", Self::Threads),
        ("disk-errors", Self::DiskErrors),
        ("corrupt", Self::Corrupt),
    ];

    /// A correct program may refuse to go on after the others.
    pub fn is_default(self) -> bool {
        !matches!(self, Self::DiskErrors | Self::Corrupt)
    }
}

/// What a history is checked against.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Model {
    Register,
    Set,
}
