//! The commands that events run. The run waits for each, and each must exit with 0.

use netlapse_scenario::NodeId;
use netlapse_units::Time;

use super::agenda::Supervisor;
use super::job::{Errand, Fact, Fate};

impl Supervisor {
    /// `index` counts the host's commands, a driver's among them.
    pub fn begin_errand(&mut self, host: NodeId, index: usize) {
        self.errands.insert((host, index), Errand::default());
        self.unfinished += 1;
    }

    pub fn is_errand(&self, host: NodeId, index: usize) -> bool {
        self.errands.contains_key(&(host, index))
    }

    /// Returns those that were running.
    pub fn cancel_errands(&mut self, host: NodeId) -> Vec<usize> {
        let running = self.running_errands(host);
        for &index in &running {
            (self.errands.entry((host, index))).and_modify(|it| it.is_cancelled = true);
        }
        running
    }

    pub(super) fn running_errands(&self, host: NodeId) -> Vec<usize> {
        let own = self.errands.range((host, 0)..(host + 1, 0));
        (own.filter(|it| it.1.fate.is_none()).map(|it| it.0.1)).collect()
    }

    pub(super) fn observe_errand(&mut self, key: (NodeId, usize), time: Time, fact: Fact) -> bool {
        let Some(errand) = self.errands.get_mut(&key).filter(|it| it.fate.is_none()) else {
            return false;
        };
        match fact {
            Fact::NotStarted(cause) => self.finish_errand(key, time, Fate::NotStarted(cause)),
            Fact::Ended(exit) => self.finish_errand(key, time, Fate::Ended(exit)),
            _ => errand.started = Some(time),
        }
        true
    }

    pub(super) fn finish_errand(&mut self, key: (NodeId, usize), time: Time, fate: Fate) {
        (self.errands.entry(key)).and_modify(|it| it.fate = Some((time, fate)));
        self.count_down(time);
    }
}
