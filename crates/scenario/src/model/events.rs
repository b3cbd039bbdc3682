//! What changes during a run.

use netlapse_units::{Span, Time};

use crate::{Block, Command, DiskChange, NodeId, Place, ProcessId, Schedule, Setting};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Event {
    pub at: Time,
    pub place: Place,
    pub action: Action,
}

/// Links are indices into [`crate::Scenario::links`]. A list holds only those that the action fits:
/// `Boot` has hosts that are off, `Crash`, `Pause`, `Clock` and `Exec` hosts that are on. In a
/// scenario with triggers, that is known only once it has happened.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Action {
    Set {
        links: Vec<usize>,
        /// For each direction, to apply in order.
        settings: [Vec<Setting>; 2],
    },
    Down(Vec<usize>),
    Up(Vec<usize>),
    /// These links are those of [`crate::Scenario::atm`].
    Atm(Vec<usize>, netlapse_atm::Change),
    /// Two or more sides, with no host on two of them. It adds to the partitions in force.
    Partition(Vec<Vec<NodeId>>),
    /// Ends a partition with these sides, if there is one.
    Rejoin(Vec<Vec<NodeId>>),
    Block(Block),
    Unblock(Block),
    /// Ends every partition and block.
    Heal,
    /// It also ends a pause.
    Crash(Vec<NodeId>),
    Boot(Vec<NodeId>),
    /// Pauses of one host never overlap.
    Pause {
        hosts: Vec<NodeId>,
        span: Span,
    },
    Clock {
        hosts: Vec<NodeId>,
        /// Nanoseconds to add to the calendar.
        step: i64,
        /// How much too fast the clock runs from now on, in parts per billion; `None` leaves that.
        drift: Option<i64>,
    },
    /// It passes over those that are not running.
    Kill {
        processes: Vec<ProcessId>,
        signal: u8,
        /// From their end to their next start.
        restart: Option<Span>,
    },
    /// This and the next two reach a host that is off when it boots.
    Disk {
        hosts: Vec<NodeId>,
        /// `None` goes back to the host's own settings.
        change: Option<DiskChange>,
    },
    Corrupt {
        hosts: Vec<NodeId>,
        /// A glob.
        files: String,
        bits: u32,
    },
    Schedule {
        hosts: Vec<NodeId>,
        /// `None` goes back to the host's own.
        schedule: Option<Schedule>,
    },
    Reseed(u64),
    Exec {
        hosts: Vec<NodeId>,
        command: Command,
    },
    /// Kills the commands of `Exec`, which then count as having succeeded.
    Cancel(Vec<NodeId>),
    End {
        /// What is still running has failed, as at `until`.
        is_deadline: bool,
    },
}

impl Action {
    pub fn is_end(&self) -> bool {
        matches!(self, Self::End { .. })
    }
}
