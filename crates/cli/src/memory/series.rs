//! The real times at which `--every` takes its samples.

use std::num::NonZeroU64;
use std::thread::sleep;
use std::time::{Duration, Instant};

use netlapse_units::Span;

use super::args::Arguments;
use crate::exit::Status;
use crate::signals::{CONTROL, catch_interruptions};

/// How soon a wait notices Ctrl-C.
const NAP: Duration = Duration::from_millis(50);

pub struct Series {
    start: Instant,
    every: Duration,
    due: Duration,
    /// How many more samples there may be.
    left: u64,
}

impl Series {
    /// Just before the first sample.
    pub fn start(arguments: &Arguments) -> Self {
        let count = arguments.count.map_or(u64::MAX, NonZeroU64::get);
        let every = arguments.every.inspect(|_| catch_interruptions());
        Self {
            start: Instant::now(),
            every: Duration::from_nanos(every.map_or(0, Span::as_nanos)),
            due: Duration::ZERO,
            left: every.map_or(0, |_| count - 1),
        }
    }

    /// Waits for the next sample, and gives the time since the first. `None` at the end.
    pub fn wait(&mut self) -> Option<Span> {
        self.left = self.left.checked_sub(1)?;
        self.due = self.start.elapsed().max(self.due + self.every);
        while self.start.elapsed() < self.due && !CONTROL.is_interrupted() {
            sleep(self.due.saturating_sub(self.start.elapsed()).min(NAP));
        }
        let millis = self.start.elapsed().as_millis().try_into();
        (!CONTROL.is_interrupted()).then(|| Span::from_millis(millis.unwrap_or(u64::MAX)))
    }
}

pub fn status() -> Status {
    match CONTROL.is_interrupted() {
        true => Status::Interrupted,
        false => Status::Success,
    }
}
