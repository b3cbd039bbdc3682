//! When the classes of a direction may not send, as the switch at its far end has asked.

use std::collections::VecDeque;

use netlapse_netkit::{ensure, saved};
use netlapse_scenario::Class;
use netlapse_units::Time;

#[derive(Debug, Clone, Default)]
pub(crate) struct Pauses {
    /// By class.
    until: [Time; Class::MOST],
    /// Those on their way, in order: when each arrives, its class, and when it ends.
    coming: VecDeque<(Time, usize, Time)>,
    /// The time of the next try, while all that waits is paused.
    pub stalled_until: Option<Time>,
}

impl Pauses {
    pub fn expect(&mut self, arrival: Time, class: usize, until: Time) {
        let place = self.coming.partition_point(|it| it.0 <= arrival);
        self.coming.insert(place, (arrival, class, until));
    }

    /// A bit for each class that is paused at `now`, which never falls.
    pub fn at(&mut self, now: Time) -> u8 {
        while let Some(&(_, class, until)) = self.coming.front().filter(|it| it.0 <= now) {
            self.until[class] = until;
            self.coming.pop_front();
        }
        let bits = (0..)
            .zip(self.until)
            .map(|(class, end)| u8::from(now < end) << class);
        bits.sum()
    }

    /// The first time after `now` at which a pause may end.
    pub fn next_change(&self, now: Time) -> Time {
        let coming = self.coming.front().map(|it| it.0);
        let ends = self.until.into_iter().filter(|&end| end > now);
        ends.chain(coming).min().unwrap_or(now)
    }
}

saved! {
    pub(crate) struct SavedPauses for Pauses {
        until: [Time; Class::MOST],
        coming: VecDeque<(Time, usize, Time)>,
        stalled_until: Option<Time>,
    }
    then |it| ensure(it.coming.iter().all(|it| it.1 < Class::MOST), "a pause has no class")
}
