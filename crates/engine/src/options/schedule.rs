//! When checkpoints are taken.

use netlapse_units::{Span, Time};

use crate::error::Error;

#[derive(Debug, Clone, Default)]
pub struct Schedule {
    /// In any order.
    pub at: Vec<Time>,
    /// Above zero. Its multiples count from time zero, in a resumed run too.
    pub every: Option<Span>,
    /// A driver may ask for one at any time.
    pub on_demand: bool,
}

impl Schedule {
    pub fn is_empty(&self) -> bool {
        self.at.is_empty() && self.every.is_none() && !self.on_demand
    }

    /// Refuses a time that a run from `start` to `until` cannot reach.
    pub fn check(&self, start: Time, until: Time) -> Result<(), Error> {
        let why = match (self.at.iter().min(), self.at.iter().max()) {
            (Some(&at), _) if at < start => format!("{at} is before the run resumes, at {start}"),
            (_, Some(&at)) if at > until => {
                format!("{at} is after the scenario's `until`, {until}")
            }
            _ => return Ok(()),
        };
        Err(Error::Usage(format!("--checkpoint-at {why}")))
    }

    /// The first of a run that starts at `start`, or [`Time::MAX`].
    pub(crate) fn first(&self, start: Time) -> Time {
        if self.at.contains(&start) {
            return start;
        }
        self.after(start)
    }

    pub(crate) fn after(&self, time: Time) -> Time {
        let multiple = self.every.map(|every| {
            let passed = time.as_nanos() % every.as_nanos();
            time + (every - Span::from_nanos(passed))
        });
        let later = self.at.iter().copied().filter(|&at| at > time);
        later.chain(multiple).min().unwrap_or(Time::MAX)
    }
}

#[cfg(test)]
mod tests {
    use std::iter::successors;

    use super::*;

    #[test]
    fn single_times_and_multiples_merge() {
        let schedule = Schedule {
            at: [25, 0, 10, 3, 3].map(Time::from_secs).into(),
            every: Some(Span::from_secs(10)),
            on_demand: false,
        };
        let from = |start| {
            let first = schedule.first(Time::from_secs(start));
            Vec::from_iter(successors(Some(first), |&it| Some(schedule.after(it))).take(5))
        };
        assert_eq!(from(0), [0, 3, 10, 20, 25].map(Time::from_secs));
        assert_eq!(from(20), [25, 30, 40, 50, 60].map(Time::from_secs));
        assert_eq!(Schedule::default().first(Time::ZERO), Time::MAX);
    }
}
