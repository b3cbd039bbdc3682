//! What flows and queues did in each interval of time.
//!
//! The network works ahead of its clock, and hosts report in no fixed order. So everything is
//! booked to the interval of its own time, and an interval is handed out only once the clock has
//! left it. An interval in which nothing happens is never made.

mod card;
mod directory;
mod flows;
mod gauges;
mod queues;
mod table;
mod text;

use netlapse_units::{Span, Time};

pub use directory::{Flow, Party};
pub(crate) use flows::{Flows, SavedFlow, SavedFlows, SavedTrain, SavedVolume, Volume};
pub(crate) use gauges::{Gauges, SavedGauges};
pub use queues::Level;
pub(crate) use queues::{Holder, SavedGauge};
pub use table::{Column, Key, Keys, Row, Sample, Table};

/// What `flows.csv` and `queues.csv` count against.
const BUDGET: &str = "frames";

/// The intervals, and how many of them are closed.
#[derive(Debug, Clone)]
pub(crate) struct Grid {
    pub interval: Span,
    /// Everything before this has been handed out.
    pub taken: Time,
}

impl Grid {
    pub fn new(interval: Span) -> Self {
        let taken = Time::ZERO;
        Self { interval, taken }
    }

    /// The interval to which a time is booked.
    fn start_of(&self, time: Time) -> Time {
        let nanos = time.as_nanos();
        Time::from_nanos(nanos - nanos % self.interval.as_nanos()).max(self.taken)
    }

    #[inline]
    fn holds(&self, start: Time, time: Time) -> bool {
        (start..start + self.interval).contains(&time)
    }

    /// Whether an interval is over by `now`. With `is_end`, one that has begun will do.
    #[inline]
    pub fn is_due(&self, start: Time, now: Time, is_end: bool) -> bool {
        start < now && (is_end || start + self.interval <= now)
    }

    /// Gives back the first interval with anything in it, if that is due. Otherwise it passes over
    /// the empty ones before `now`.
    pub fn first_due(&mut self, first: Time, now: Time, is_end: bool) -> Option<Time> {
        if self.is_due(first, now, is_end) {
            return Some(first);
        }
        self.taken = self.start_of(now);
        None
    }

    fn close(&mut self, start: Time) {
        self.taken = start + self.interval;
    }
}

netlapse_netkit::saved! {
    pub(crate) struct SavedGrid for Grid { pub taken: Time }
}
