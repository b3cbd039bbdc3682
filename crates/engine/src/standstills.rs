//! The processes that have kept virtual time from moving. They follow from real time, so they are
//! no part of a run's state.

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use netlapse_outcome::Standstill;

/// A guest reports a standstill again each second, so one that is silent for this long is over.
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

    pub(crate) fn note(&self, new: Standstill) {
        let known = &mut *self.known();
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
