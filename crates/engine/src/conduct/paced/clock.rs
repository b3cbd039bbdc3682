//! Maps real time to virtual time, and keeps account of how well a run follows it. The caller
//! passes the real time in.

use std::time::Duration;

use netlapse_outcome::{Pace, Pacing};
use netlapse_units::Time;
use serde::{Deserialize, Serialize};

const MILLION: u128 = 1_000_000;

/// The stretch over which the peak use of the budget is taken.
const STRETCH: Duration = Duration::from_millis(100);

/// What one rank's clock shows, for the others to follow.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Reading {
    /// Since the start, with what has slipped.
    elapsed: Duration,
    slipped: Duration,
}

pub struct Clock {
    /// The virtual time at the start, and the real time that stands for it.
    start: Time,
    origin: Duration,
    /// The budget and the busy time when this stretch began.
    stretch: (Duration, Duration),
    pub account: Pacing,
}

impl Clock {
    pub fn new(pace: Pace, start: Time, origin: Duration) -> Self {
        Self {
            start,
            origin,
            stretch: Default::default(),
            account: Pacing {
                pace,
                budget: Duration::ZERO,
                busy: Duration::ZERO,
                peak: 0,
                missed: 0,
                worst_lag: Duration::ZERO,
                slipped: Duration::ZERO,
            },
        }
    }

    /// The virtual time that a real time allows.
    pub fn allows(&self, real: Duration) -> Time {
        self.start + self.account.pace.span(real.saturating_sub(self.origin))
    }

    /// The first real time that allows `time`.
    pub fn due(&self, time: Time) -> Duration {
        self.origin + self.account.pace.real(time - self.start)
    }

    /// Gives up the real time by which `time` is overdue.
    pub fn slip(&mut self, time: Time, real: Duration) {
        let lag = real.saturating_sub(self.due(time));
        self.origin += lag;
        self.account.slipped += lag;
    }

    pub fn reading(&self, real: Duration) -> Reading {
        let slipped = self.account.slipped;
        let elapsed = (real + slipped).saturating_sub(self.origin);
        Reading { elapsed, slipped }
    }

    /// Slips as far as another clock has, and catches up with it if that was ahead when it was
    /// read. So machines whose clocks drift apart all follow the fastest.
    pub fn follow(&mut self, other: Reading, real: Duration) {
        let own = self.reading(real);
        self.account.slipped = own.slipped.max(other.slipped);
        self.origin += self.account.slipped - own.slipped;
        self.origin = (self.origin).saturating_sub(other.elapsed.saturating_sub(own.elapsed));
    }

    /// Notes a step that had nothing to do before `first`, and reached `last` at `ended`.
    pub fn note(&mut self, [first, last]: [Time; 2], busy: Duration, ended: Duration) {
        let [idle, budget] = [first.min(last), last].map(|it| self.due(it) - self.origin);
        let (account, ended) = (&mut self.account, ended.saturating_sub(self.origin));
        let overdue = Pacing::epochs_in(budget.min(ended.saturating_sub(Pacing::EPOCH)));
        account.missed += overdue.saturating_sub(Pacing::epochs_in(idle));
        account.worst_lag = account.worst_lag.max(ended.saturating_sub(idle));
        account.budget = budget;
        account.busy += busy;
        let (allowed, used) = (budget - self.stretch.0, account.busy - self.stretch.1);
        let share = used.as_nanos() * MILLION / allowed.max(STRETCH).as_nanos();
        account.peak = account.peak.max(share.try_into().unwrap_or(u64::MAX));
        if allowed >= STRETCH {
            self.stretch = (budget, account.busy);
        }
    }
}

#[cfg(test)]
mod tests {
    use netlapse_units::{Span, Stream};

    use super::*;

    const fn ms(count: u64) -> Duration {
        Duration::from_millis(count)
    }

    fn at(millis: u64) -> Time {
        Time::from_nanos(millis * 1_000_000)
    }

    #[test]
    fn a_time_is_allowed_exactly_from_when_it_is_due() {
        let mut random = Stream::new(1, "pace");
        for _ in 0..2_000 {
            let bits = random.below(40);
            let pace = format!("{}e-6", 1 + random.below(1 << bits));
            let clock = Clock::new(pace.parse().unwrap(), at(7), ms(500));
            let time = at(7) + Span::from_nanos(1 + random.below(1 << 40));
            assert!(clock.allows(clock.due(time)) >= time);
            assert!(clock.allows(clock.due(time) - Duration::from_nanos(1)) < time);
        }
    }

    #[test]
    fn only_epochs_that_end_late_are_missed() {
        let mut clock = Clock::new("2".parse().unwrap(), at(0), ms(0));
        clock.note([at(200), at(200)], ms(0), ms(100));
        assert_eq!((clock.account.missed, clock.account.epochs()), (0, 100));
        // Work that is due at 150 ms takes 30 ms, and the next step makes up for it.
        clock.note([at(300), at(300)], ms(30), ms(180));
        clock.note([at(300), at(360)], ms(0), ms(180));
        let account = &clock.account;
        assert_eq!((account.missed, account.worst_lag), (29, ms(30)));
        assert_eq!((account.budget, account.peak), (ms(180), 300_000));
    }

    #[test]
    fn clocks_follow_the_fastest_and_share_what_slips() {
        let [mut slow, mut fast] =
            [7_000, 0].map(|it| Clock::new("1".parse().unwrap(), at(0), ms(it)));
        fast.slip(at(10), ms(110));
        slow.follow(fast.reading(ms(1_003)), ms(8_000));
        fast.follow(slow.reading(ms(8_000)), ms(1_004));
        assert_eq!(
            [slow.allows(ms(8_001)), fast.allows(ms(1_004))],
            [at(904); 2]
        );
        assert_eq!(slow.account.slipped, ms(100));
    }

    #[test]
    fn slipping_moves_every_later_time() {
        let mut clock = Clock::new("1".parse().unwrap(), at(0), ms(0));
        clock.slip(at(10), ms(250));
        assert_eq!(
            (clock.allows(ms(260)), clock.account.slipped),
            (at(20), ms(240))
        );
    }
}
