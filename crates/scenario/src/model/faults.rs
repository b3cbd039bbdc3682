//! The parts of events that harm a network, a disk or a process.

use netlapse_units::{Rate, Span, Time};

use crate::{Action, NodeId, Place, ProcessId};

/// Stops IP packets one way. No host is on both sides.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Block {
    pub from: Vec<NodeId>,
    pub to: Vec<NodeId>,
    /// They arrive when it ends.
    pub holds: bool,
}

/// `None` leaves a setting as it is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct DiskChange {
    pub latency: Option<Span>,
    pub rate: Option<Rate>,
    pub failing: Option<Failing>,
}

/// The requests that a disk answers with an error.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Failing {
    pub reads: bool,
    pub writes: bool,
    pub flushes: bool,
}

/// An event that the first matching line of output sets off.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Trigger {
    pub place: Place,
    /// Earlier lines do not count.
    pub armed: Time,
    pub pattern: String,
    pub delay: Span,
    pub watches: Vec<Watch>,
}

/// What follows if this process is the one that prints the line.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Watch {
    pub process: ProcessId,
    /// Each with its time from the end of the delay.
    pub actions: Vec<(Span, Action)>,
}
