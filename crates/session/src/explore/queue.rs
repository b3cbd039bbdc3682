//! The faults of a plan that have yet to begin, some of which wait for a cue.

use netlapse_engine::{News, Step};
use netlapse_search::{Fault, Moment, Plan};
use netlapse_units::{Span, Time};

/// Of two at one time, the first is due first.
#[derive(Debug, Default)]
pub struct Queue(pub Plan);

impl Queue {
    /// How far the run may go from `now`, and the least time from a cue to its fault meanwhile.
    pub fn horizon(&self, now: Time) -> (Time, Span) {
        let next = |it: &Fault| match it.awaited() {
            Some(cue) if it.at <= now => (it.at + cue.wait, cue.delay),
            _ => (it.at, Span::MAX),
        };
        let all = self.0.iter().map(next);
        all.fold((Time::MAX, Span::MAX), |a, b| (a.0.min(b.0), a.1.min(b.1)))
    }

    /// Gives the faults that this is the cue of their time, and returns the first.
    pub fn hear(&mut self, news: &News, pattern: Option<u64>) -> Option<Time> {
        let &News::Step(host, time, step) = news else {
            return None;
        };
        let moment = match step {
            Step::Send { .. } => Moment::Sent,
            Step::File(call) if call >> 15 == 0 => Moment::FileCallBegins,
            Step::File(_) => Moment::FileCallEnds,
        };
        let moments = [
            Some(moment),
            pattern.map(Moment::Pattern),
            Some(Moment::After(0)),
        ];
        let cue = |fault: &mut Fault| {
            let cue = (fault.awaited()).filter(|_| fault.at <= time && fault.hosts[0] == host)?;
            if let Moment::After(count @ 1..) = cue.moment {
                fault.cue.as_mut()?.moment = Moment::After(count - 1);
            }
            moments.contains(&Some(cue.moment)).then(|| {
                *fault = fault.cued(time);
                fault.at
            })
        };
        self.0.iter_mut().filter_map(cue).min()
    }

    /// One whose time is `now`.
    pub fn take_due(&mut self, now: Time) -> Option<Fault> {
        let index = self.0.iter().position(|it| it.cued(now).at <= now)?;
        Some(self.0.remove(index).cued(now))
    }
}
