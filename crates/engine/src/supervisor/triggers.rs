//! When the events happen that lines of output set off.
//!
//! While one is awaited, no horizon is further ahead than its delay. So the earliest line is known
//! by the time that the event is due, whichever host reported first.

use netlapse_scenario::Scenario;
use netlapse_units::{Span, Time};

use super::agenda::{Fuse, Supervisor};

impl Supervisor {
    pub(super) fn expect_triggers(&mut self, scenario: &Scenario) {
        let new = scenario.triggers.iter().skip(self.fuses.len());
        self.fuses.extend(new.map(|trigger| Fuse {
            delay: trigger.delay,
            lit: None,
            is_spent: false,
        }));
    }

    pub(super) fn light(&mut self, trigger: usize, watch: usize, time: Time) {
        let lit = &mut self.fuses[trigger].lit;
        *lit = lit.iter().copied().chain([(time, watch)]).min();
    }

    /// The least time from a line to an event that it sets off.
    pub fn shortest_fuse(&self) -> Span {
        let awaited = self.fuses.iter().filter(|it| !it.is_spent);
        awaited.map(|it| it.delay).min().unwrap_or(Span::MAX)
    }

    /// The next that is known: its time, its trigger and its watch.
    pub fn next_firing(&self) -> Option<(Time, usize, usize)> {
        let fuses = self.fuses.iter().enumerate().filter(|it| !it.1.is_spent);
        let due = |(trigger, fuse): (usize, &Fuse)| {
            (fuse.lit).map(|(time, watch)| (time + fuse.delay, trigger, watch))
        };
        fuses.filter_map(due).min()
    }
}
