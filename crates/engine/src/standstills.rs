//! The processes that have kept virtual time from moving. They follow from real time, so they are
//! no part of a run's state.

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use netlapse_outcome::Standstill;
use netlapse_units::Time;

/// So that the user has been told by the tenth second.
const SHORTEST: Duration = Duration::from_secs(9);
/// Virtual time that is this much slower than real time stands still.
const RATIO: u32 = 100;
/// Guests report a standstill every half second, so one that is silent for this long is over.
const LONGEST_SILENCE: Duration = Duration::from_secs(3);
/// A group's hosts all stand still for one reason, so the listener hears only of the first few.
const MOST_TOLD: usize = 5;

type Listener = Box<dyn Fn(&Standstill) + Send>;

/// Shared with whoever watches the run.
#[derive(Clone, Default)]
pub struct Standstills(Arc<Mutex<Known>>);

#[derive(Default)]
struct Known {
    /// One for each process, at its longest.
    all: Vec<Standstill>,
    latest: Option<(Standstill, Instant)>,
    listener: Option<Listener>,
    stretch: Option<Stretch>,
}

/// Hosts may take turns at holding up the run, so their reports are added up.
struct Stretch {
    time: Time,
    began: Instant,
    reported: Duration,
}

impl Stretch {
    /// Hosts that run side by side report the same real time, and none reports a pause of the run.
    fn length(&self, now: Instant) -> Duration {
        self.reported.min(now - self.began)
    }

    /// Takes in a report of `length` at `time`. Gives how long the run has stood still.
    fn extend(stretch: &mut Option<Self>, time: Time, length: Duration, now: Instant) -> Duration {
        stretch.take_if(|it| {
            let moved = Duration::from_nanos(time.as_nanos().abs_diff(it.time.as_nanos()));
            moved > it.length(now).max(SHORTEST) / RATIO
        });
        let stretch = stretch.get_or_insert(Self {
            time,
            began: now.checked_sub(length).unwrap_or(now),
            reported: Duration::ZERO,
        });
        stretch.reported += length;
        stretch.length(now)
    }
}

impl Standstills {
    /// `listener` hears of a process once, on the engine's thread.
    pub fn listen(&self, listener: impl Fn(&Standstill) + Send + 'static) {
        self.known().listener = Some(Box::new(listener));
    }

    /// The one that is going on.
    pub fn current(&self) -> Option<Standstill> {
        let (standstill, heard) = self.known().latest.clone()?;
        (heard.elapsed() < LONGEST_SILENCE).then_some(standstill)
    }

    /// A guest has stood still at `time` for `length` more.
    pub(crate) fn note(
        &self,
        time: Time,
        length: Duration,
        describe: impl FnOnce(Duration) -> Standstill,
    ) {
        let known = &mut *self.known();
        let wall = Stretch::extend(&mut known.stretch, time, length, Instant::now());
        if wall < SHORTEST {
            return;
        }
        let new = describe(wall);
        known.latest = Some((new.clone(), Instant::now()));
        let is_same = |it: &&mut Standstill| it.process == new.process && it.command == new.command;
        if let Some(old) = known.all.iter_mut().find(is_same) {
            old.wall_seconds = old.wall_seconds.max(new.wall_seconds);
            return;
        }
        if let Some(listener) = &known.listener
            && known.all.len() < MOST_TOLD
        {
            listener(&new);
        }
        known.all.push(new);
    }

    pub(crate) fn take(&self) -> Vec<Standstill> {
        std::mem::take(&mut self.known().all)
    }

    fn known(&self) -> MutexGuard<'_, Known> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Why time stands still, for a process that does or does not make `calls` meanwhile.
pub(crate) fn reason(is_measured: bool, calls: bool) -> &'static str {
    match (is_measured, calls) {
        (false, true) => {
            "computes in or between its system calls, which takes no virtual time; \
             if it waits for time to pass, set `cpu: measured`"
        }
        (false, false) => {
            "computes or spins with no system call, which takes no virtual time; \
             a spin is cut at `spin_limit`, and `cpu: measured` gives computing its time"
        }
        (true, true) => "computes, and at its host's `speed` that takes next to no virtual time",
        (true, false) => {
            "computes or spins with no system call, \
             and time moves only when it makes one or is cut at `spin_limit`"
        }
    }
}

impl fmt::Debug for Standstills {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.known().all.fmt(out)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The last length, after a report of one second at each virtual millisecond and real second.
    fn length_after(reports: &[(u64, u64)]) -> u64 {
        let (start, mut stretch) = (Instant::now(), None);
        let lengths = reports.iter().map(|&(time, real)| {
            let (time, now) = (
                Time::from_nanos(time * 1_000_000),
                Duration::from_secs(real),
            );
            Stretch::extend(&mut stretch, time, Duration::from_secs(1), start + now)
        });
        lengths.fold(0, |_, length| length.as_secs())
    }

    #[test]
    fn reports_add_up_until_time_moves() {
        assert_eq!(length_after(&[(0, 1), (50, 2), (10, 3)]), 3);
        assert_eq!(length_after(&[(0, 1), (0, 2), (100, 3), (100, 4)]), 2);
    }

    #[test]
    fn neither_a_second_worker_nor_a_pause_counts() {
        assert_eq!(length_after(&[(0, 1), (0, 1), (0, 2), (0, 2)]), 2);
        assert_eq!(length_after(&[(0, 1), (0, 60)]), 2);
    }
}
