//! Holds virtual time to the real clock. See `docs/real-time.md`.
//!
//! The run moves in steps, each to the time that the real clock allows, and stops there as it does
//! for a driver. So pacing only moves the edges of windows, no guest is ever ahead of the outside,
//! and what comes from there can enter at the time at which it was read.

mod clock;
mod gateways;

use std::time::Duration;

use netlapse_guest::cpu;
use netlapse_outcome::{Ending, Pace};
use netlapse_units::{Span, Time};

use super::run::{Conductor, Run};
use crate::control::WATCH_INTERVAL;
use crate::sim::Brake;

pub use clock::{Clock, Reading};
pub use gateways::{Outside, check_pace};

/// Unless the outside speaks, steps are at least this far apart, so that each is worth its cost.
pub const TICK: Duration = Duration::from_micros(100);

/// The most real time that one step makes up for.
pub const LONGEST_STEP: Duration = Duration::from_millis(50);

pub const INSTANT: Span = Span::from_nanos(1);

pub struct Paced {
    pace: Pace,
    outside: Outside,
}

impl Conductor for Paced {
    fn conduct(&mut self, run: &mut Run<'_>) -> Result<(), Ending> {
        self.outside.start(&mut run.sim);
        Outside::announce(&self.outside.tallies(), &run.home.path())?;
        let mut goes_on = run.arrive(Brake::at(run.sim.now))?;
        let mut began = cpu::clock();
        let (mut clock, mut ended) = (Clock::new(self.pace, run.sim.now, began), began);
        while goes_on {
            let first = next_work(run);
            let due = clock.due(first + INSTANT).max(began + TICK);
            (self.outside).wait(&run.sim, due.saturating_sub(ended).min(WATCH_INTERVAL));
            let woke = cpu::clock();
            run.sim.check()?;
            self.outside.read(&run.sim)?;
            began = run.sim.fleet.crew.end_pause();
            let allowed = clock.allows(began).max(run.sim.now);
            let stop = allowed.min(first + self.pace.span(LONGEST_STEP));
            if stop < allowed && !run.sim.scenario.gateways.is_empty() {
                // Racing to catch up would show real peers a network that is too fast.
                clock.slip(stop, began);
            }
            goes_on = self.step_to(stop, run)?;
            ended = cpu::clock();
            clock.note([first, run.sim.now], ended - woke, ended);
            run.effort.pacing = Some(clock.account.clone());
        }
        run.last_window()
    }

    fn wind_up(&mut self, run: &mut Run<'_>, ran: Result<(), Ending>) -> Result<(), Ending> {
        run.gateways = Vec::from_iter(self.outside.finish().into_iter().map(|it| it.1));
        ran
    }
}

impl Paced {
    pub fn new(pace: Pace, outside: Outside) -> Self {
        Self { pace, outside }
    }

    /// Returns false at the end of the run.
    fn step_to(&mut self, stop: Time, run: &mut Run<'_>) -> Result<bool, Ending> {
        let (brake, mut goes_on) = (Brake::at(stop), true);
        while goes_on && run.sim.now < stop {
            let limit = stop.min(run.next_planned());
            self.outside.pass_frames_out(&mut run.sim, limit);
            run.window(brake)?;
            self.outside.pass_pieces_out(&mut run.sim);
            goes_on = run.arrive(brake)?;
        }
        self.outside.flush();
        if goes_on {
            self.outside.pass_in(&mut run.sim)?;
        }
        Ok(goes_on)
    }
}

/// Nothing happens before this time, unless it comes from the outside.
fn next_work(run: &mut Run<'_>) -> Time {
    let inside = run.sim.next_work().min(run.next_planned());
    let supervisor = &run.sim.state.supervisor;
    let supervised = supervisor.next_step().min(supervisor.end());
    inside.min(supervised).max(run.sim.now)
}
