//! What changes during a run.

use netlapse_units::{Span, Time};

use crate::{NodeId, Place, Setting};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Event {
    pub at: Time,
    pub place: Place,
    pub action: Action,
}

/// Links are indices into [`crate::Scenario::links`]. A list is never empty, and holds only those
/// that the action fits: `Boot` has hosts that are off, `Crash`, `Pause` and `Clock` hosts that are on.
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
    /// Ends every partition.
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
}
