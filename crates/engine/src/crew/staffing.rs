//! Chooses how to staff a run from what its windows cost. Times are nanoseconds of wall time.

const MICRO: u64 = 1_000;

/// The least time between reviews, and what each busy guest adds, since a change may move them all.
const PERIOD: u64 = 10_000 * MICRO;
const PERIOD_PER_GUEST: u64 = 200 * MICRO;

/// The least work in a window that pays for one more worker.
const WORK_PER_LANE: u64 = 20 * MICRO;

/// In longer windows, idle workers cost nothing worth saving.
const LONG_WINDOW: u64 = 1_000 * MICRO;

/// Guests run apart only if there are this few, in windows this short.
const APART_GUESTS: usize = 3;
const APART_WINDOW: u64 = 100 * MICRO;

/// A staffing is given up after this many bad periods in a row.
const STRIKES: u32 = 2;

/// It is then not tried for some periods, twice as many each time that it fails this soon.
const SHORT_STAY: u32 = 8;
const SHORTEST_BAN: u32 = 2;
const LONGEST_BAN: u32 = 256;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Staffing {
    /// The coordinator and all guests on one CPU.
    Alone,
    /// Guests on this many CPUs, where they wait by yielding. The coordinator spins on another.
    Apart(usize),
    /// This many workers, the coordinator among them, each on a CPU with its guests.
    Shared(usize),
}

impl Staffing {
    pub fn shared(workers: usize) -> Self {
        if workers > 1 {
            Self::Shared(workers)
        } else {
            Self::Alone
        }
    }

    /// How many CPUs run guests.
    pub fn lanes(self) -> usize {
        match self {
            Self::Alone => 1,
            Self::Apart(lanes) | Self::Shared(lanes) => lanes,
        }
    }

    pub fn cpus(self) -> usize {
        self.lanes() + usize::from(matches!(self, Self::Apart(_)))
    }
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Window {
    /// From the end of the window before.
    pub wall: u64,
    /// If workers shared the turns: how long those took, and the sum of each worker's time.
    pub side_by_side: u64,
    pub one_by_one: u64,
}

/// The sums of one period.
#[derive(Debug, Default)]
struct Tally {
    windows: u64,
    turns: u64,
    guests: usize,
    wall: u64,
    /// What it would have taken on one CPU.
    work: u64,
    /// What more CPUs could save of that, were all turns equal.
    divisible: u64,
    /// Each window's work times its guests.
    work_by_width: u64,
}

impl Tally {
    /// Wall time for a thousand turns.
    fn pace(&self) -> u64 {
        self.wall * 1000 / self.turns
    }

    /// How many workers the windows could keep busy.
    fn width(&self, cpus: usize) -> usize {
        let by_guests = self.work_by_width.div_ceil(self.work.max(1));
        let by_work = self.work / self.windows / WORK_PER_LANE;
        usize::try_from(by_guests.min(by_work)).map_or(cpus, |width| width.min(cpus))
    }
}

#[derive(Debug, Default)]
struct Ban {
    length: u32,
    until: u64,
}

/// A rule proposes a staffing, and measurement keeps or ends it. So a rule that the machine's other
/// load has made wrong costs only ever rarer trials.
#[derive(Debug)]
pub struct Manager {
    staffing: Staffing,
    cpus: usize,
    period: u64,
    tally: Tally,
    /// The last period in which each guest had a turn.
    seen: Vec<u64>,
    /// Periods since the staffing changed.
    stay: u32,
    strikes: u32,
    pace_alone: u64,
    apart: Ban,
    shared: Ban,
}

impl Manager {
    pub fn new(staffing: Staffing, guests: usize, cpus: usize) -> Self {
        Self {
            staffing,
            cpus,
            period: 1,
            tally: Tally::default(),
            seen: vec![0; guests],
            stay: 1,
            strikes: 0,
            pace_alone: 0,
            apart: Ban::default(),
            shared: Ban::default(),
        }
    }

    pub fn never_run_apart(&mut self) {
        self.apart.until = u64::MAX;
    }

    /// Returns whether a review is due.
    pub fn count(&mut self, guests: &[usize], window: Window) -> bool {
        for &guest in guests {
            let last = std::mem::replace(&mut self.seen[guest], self.period);
            self.tally.guests += usize::from(last != self.period);
        }
        let work = (window.wall + window.one_by_one).saturating_sub(window.side_by_side);
        let (tally, turns) = (&mut self.tally, guests.len() as u64);
        tally.windows += 1;
        tally.turns += turns;
        tally.wall += window.wall;
        tally.work += work;
        if turns > 1 {
            tally.divisible += work - work / turns.min(self.cpus as u64);
        }
        tally.work_by_width = tally
            .work_by_width
            .saturating_add(work.saturating_mul(turns));
        tally.wall >= self.period_length()
    }

    fn period_length(&self) -> u64 {
        PERIOD + PERIOD_PER_GUEST * self.tally.guests as u64
    }

    /// Returns the staffing for the next period, on at most `cpus`.
    pub fn review(&mut self, cpus: usize) -> Staffing {
        // The first period pays for moving guests, which says nothing about the staffing.
        let settling = self.stay == 0 && self.tally.wall < 4 * self.period_length();
        let tally = std::mem::take(&mut self.tally);
        self.cpus = cpus;
        self.period += 1;
        self.stay = self.stay.saturating_add(1);
        let next = match self.staffing {
            Staffing::Shared(lanes) if lanes > cpus => Staffing::shared(cpus),
            current if current.cpus() > cpus => Staffing::Alone,
            current if settling => current,
            Staffing::Alone => self.review_alone(&tally),
            Staffing::Apart(_) => self.review_apart(&tally),
            Staffing::Shared(lanes) => self.review_shared(&tally, lanes),
        };
        if next != self.staffing {
            (self.staffing, self.stay, self.strikes) = (next, 0, 0);
        }
        next
    }

    fn review_alone(&mut self, tally: &Tally) -> Staffing {
        self.pace_alone = tally.pace();
        let ping_pong = tally.guests <= APART_GUESTS && tally.wall / tally.windows < APART_WINDOW;
        match self.worth_sharing(tally) {
            Some(shared) => shared,
            None if ping_pong && self.cpus > 1 && self.period >= self.apart.until => {
                Staffing::Apart(tally.guests.min(self.cpus - 1))
            }
            None => Staffing::Alone,
        }
    }

    fn review_apart(&mut self, tally: &Tally) -> Staffing {
        // With a CPU each, the guests are side by side already.
        let queueing = tally.guests > self.staffing.lanes();
        match self.worth_sharing(tally) {
            Some(shared) if queueing => shared,
            _ => self.judge(tally.pace() <= self.pace_alone),
        }
    }

    fn review_shared(&mut self, tally: &Tally, lanes: usize) -> Staffing {
        let long = tally.wall / tally.windows >= LONG_WINDOW;
        let gains = tally.work >= tally.wall + tally.wall / 10;
        let width = tally.width(self.cpus).max(2);
        let grow = width >= (2 * lanes).min(self.cpus) && gains;
        let shrink = 2 * width <= lanes && !long;
        if width != lanes && (grow || shrink) {
            return Staffing::Shared(width);
        }
        self.judge(gains || long)
    }

    fn worth_sharing(&self, tally: &Tally) -> Option<Staffing> {
        let width = tally.width(self.cpus);
        let allowed = self.period >= self.shared.until;
        (allowed && width > 1 && tally.divisible >= tally.work / 5)
            .then_some(Staffing::Shared(width))
    }

    /// Keeps the staffing, or gives it up and bans it for a while.
    fn judge(&mut self, good: bool) -> Staffing {
        self.strikes = if good { 0 } else { self.strikes + 1 };
        if self.strikes < STRIKES {
            return self.staffing;
        }
        let ban = match self.staffing {
            Staffing::Apart(_) => &mut self.apart,
            _ => &mut self.shared,
        };
        let doubled = if self.stay <= SHORT_STAY {
            2 * ban.length
        } else {
            0
        };
        ban.length = doubled.clamp(SHORTEST_BAN, LONGEST_BAN);
        ban.until = self.period + u64::from(ban.length);
        Staffing::Alone
    }
}

#[cfg(test)]
mod tests {
    use super::Staffing::{Alone, Apart, Shared};
    use super::*;

    /// The staffing of each of 1,000 periods, where `due` of `guests` take turns in each window,
    /// and `cost` gives a window's microseconds.
    fn history(
        (due, guests, cpus): (usize, usize, usize),
        cost: impl Fn(Staffing) -> u64,
    ) -> Vec<Staffing> {
        let mut manager = Manager::new(Alone, guests, cpus);
        let mut history = vec![Alone];
        let order: Vec<_> = (0..guests).collect();
        for turns in order.chunks(due).cycle() {
            let staffing = history[history.len() - 1];
            let wall = cost(staffing) * MICRO;
            let (side_by_side, one_by_one) = match staffing {
                Shared(_) => (wall, cost(Alone) * MICRO),
                _ => (0, 0),
            };
            let window = Window {
                wall,
                side_by_side,
                one_by_one,
            };
            if manager.count(turns, window) {
                history.push(manager.review(cpus));
            }
            if history.len() == 1000 {
                break;
            }
        }
        history
    }

    fn share(history: &[Staffing], staffing: Staffing) -> usize {
        history.iter().filter(|&&it| it == staffing).count()
    }

    #[test]
    fn two_guests_that_alternate_run_apart() {
        let cost = |staffing| if staffing == Alone { 30 } else { 20 };
        assert!(share(&history((1, 2, 2), cost), Apart(1)) > 990);
        assert!(share(&history((1, 2, 8), cost), Apart(2)) > 990);
        assert_eq!(share(&history((1, 2, 1), cost), Alone), 1000);
    }

    #[test]
    fn wide_windows_are_shared_by_as_many_workers_as_they_can_feed() {
        let cost = |staffing: Staffing| 4000 / staffing.lanes() as u64;
        assert!(share(&history((200, 1000, 8), cost), Shared(8)) > 990);
        assert!(share(&history((4, 4, 8), cost), Shared(4)) > 990);
    }

    #[test]
    fn many_guests_that_are_due_one_at_a_time_stay_on_one_cpu() {
        assert_eq!(share(&history((1, 1000, 8), |_| 20), Alone), 1000);
    }

    #[test]
    fn what_load_makes_slower_is_tried_ever_more_rarely() {
        let cost = |staffing| if staffing == Alone { 90 } else { 200 };
        assert!(share(&history((1, 2, 2), cost), Alone) > 950);
        assert!(share(&history((4, 8, 2), cost), Alone) > 950);
    }

    #[test]
    fn cpus_that_another_run_takes_are_given_up_at_once() {
        for (before, cpus, after) in [
            (Shared(4), 3, Shared(3)),
            (Shared(2), 1, Alone),
            (Apart(1), 1, Alone),
        ] {
            assert_eq!(Manager::new(before, 4, 4).review(cpus), after);
        }
    }
}
