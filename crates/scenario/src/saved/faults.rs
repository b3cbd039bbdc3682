//! The saved form of faults, triggers and `explore`.

use netlapse_units::{Rate, Span, Time};

use super::persist::{Persist, Saved, saved};
use crate::Place;
use crate::model::*;

saved! {
    struct SavedBlock for Block { from: Vec<NodeId>, to: Vec<NodeId>, holds: bool }

    struct SavedDiskChange for DiskChange {
        latency: Option<Span>,
        rate: Option<Rate>,
        failing: Option<Failing>,
    }

    struct SavedFailing for Failing { reads: bool, writes: bool, flushes: bool }

    struct SavedTrigger for Trigger {
        place: Place,
        armed: Time,
        pattern: String,
        delay: Span,
        watches: Vec<Watch>,
    }

    struct SavedWatch for Watch { process: ProcessId, actions: Vec<(Span, Action)> }

    enum SavedModel for Model { Register, Set }

    #[derive(Default)]
    struct SavedExploring for Exploring {
        targets: Option<Vec<NodeId>>,
        faults: Option<Vec<Harm>>,
        start: Option<Time>,
        span: Option<Span>,
        at_once: Option<usize>,
        settle: Option<Span>,
        checks: Vec<(NodeId, Command)>,
    }

    enum SavedHarm for Harm {
        Partition, Crash, Kill, Pause, Link, Clock, Disk, Threads, DiskErrors, Corrupt,
    }
}
