//! The commands that a driver has run on a host.

use netlapse_agent::ActivityKind;
use netlapse_units::Time;

use crate::jobs::{End, Progression};
use crate::supervisor::Fact;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Command {
    pub progression: Progression,
    /// The bytes of input that it has been sent, and how many of them are in its pipe or read.
    pub sent: u64,
    pub fed: u64,
    pub input_ended: bool,
    /// Since when it has waited for nothing but its terminal.
    pub prompting: Option<Time>,
}

impl Command {
    pub fn observe(&mut self, time: Time, fact: Fact) {
        let own = &mut self.progression;
        match fact {
            Fact::Started { .. } | Fact::Ready => {
                (own.started, own.ready) = (Some(time), Some(time))
            }
            Fact::Resting(_) => {}
            Fact::Sighted { .. } => {}
            Fact::NotStarted(cause) => own.ended = Some((time, End::NotStarted(cause))),
            Fact::Ended(exit) => own.ended = Some((time, exit.status.into())),
        }
    }

    pub fn note(&mut self, time: Time, activity: &ActivityKind) {
        match *activity {
            ActivityKind::Output { .. } => {}
            ActivityKind::Fed(count) => self.fed = count,
            // One that crossed later input is stale.
            ActivityKind::Prompting(count) if count < self.sent => {}
            ActivityKind::Prompting(_) => drop(self.prompting.get_or_insert(time)),
        }
    }

    pub fn crash(&mut self, time: Time) {
        self.progression.ended.get_or_insert((time, End::Crashed));
    }
}
