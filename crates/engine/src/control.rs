//! How a caller watches and interrupts a run.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::time::Duration;

use netlapse_units::Time;

use crate::standstills::Standstills;

/// How long a run may take to notice an interrupt or a lack of memory.
pub const WATCH_INTERVAL: Duration = Duration::from_millis(25);

/// Shared between a run and other threads. A `static` one can serve a signal handler.
#[derive(Debug, Default)]
pub struct Control {
    interrupted: AtomicBool,
    phase: AtomicUsize,
    hosts_started: AtomicUsize,
    now: AtomicU64,
    /// The most that the run has been seen to take.
    pub(crate) memory: AtomicU64,
    standstills: OnceLock<Standstills>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Progress {
    pub phase: Phase,
    /// How many hosts have been cloned and set up.
    pub hosts_started: usize,
    pub virtual_time: Time,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    Booting,
    Starting,
    Running,
    Stopping,
}

impl Control {
    pub const fn new() -> Self {
        Self {
            interrupted: AtomicBool::new(false),
            phase: AtomicUsize::new(Phase::Booting as usize),
            hosts_started: AtomicUsize::new(0),
            now: AtomicU64::new(0),
            memory: AtomicU64::new(0),
            standstills: OnceLock::new(),
        }
    }

    /// Ends the run at once, whatever its guests are doing. Safe in a signal handler.
    pub fn interrupt(&self) {
        self.interrupted.store(true, Relaxed);
    }

    pub fn is_interrupted(&self) -> bool {
        self.interrupted.load(Relaxed)
    }

    pub fn progress(&self) -> Progress {
        use Phase::{Booting, Running, Starting, Stopping};
        Progress {
            phase: [Booting, Starting, Running, Stopping][self.phase.load(Relaxed)],
            hosts_started: self.hosts_started.load(Relaxed),
            virtual_time: Time::from_nanos(self.now.load(Relaxed)),
        }
    }

    pub fn standstills(&self) -> &Standstills {
        self.standstills.get_or_init(Standstills::default)
    }

    pub(crate) fn enter(&self, phase: Phase) {
        self.phase.store(phase as usize, Relaxed);
    }

    pub(crate) fn count_started(&self, hosts: usize) {
        self.hosts_started.fetch_add(hosts, Relaxed);
    }

    pub(crate) fn reach(&self, now: Time) {
        self.now.store(now.as_nanos(), Relaxed);
    }
}
