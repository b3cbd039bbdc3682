//! A run that stands still, in its driver's hands.

use std::collections::BTreeMap;
use std::path::Path;

use netlapse_guest::Mapped;
use netlapse_net::Plan;
use netlapse_outcome::Ending;
use netlapse_scenario::{NodeId, Scenario};
use netlapse_units::Time;

use crate::conduct::run::{Conductor, Run};
use crate::sim::Brake;

/// Is called once, at time zero or the checkpoint's time. The run ends when it returns.
///
/// It runs on the engine's coordinating thread, which is pinned to a CPU.
pub type Driver<'d> = &'d mut (dyn FnMut(&mut Session<'_, '_>) -> Result<(), Ending> + Send);

/// Why a driver did not get what it asked for.
#[derive(Debug)]
pub enum Denial {
    /// The request does not fit the run, which is as it was.
    Refused(String),
    /// Time can move no further, but results can still be read.
    Over(String),
    /// The guests are gone. The driver must return this.
    Ended(Ending),
}

impl<T: Into<Ending>> From<T> for Denial {
    fn from(ending: T) -> Self {
        Self::Ended(ending.into())
    }
}

/// A run that stands still.
pub struct Session<'r, 'a> {
    pub(super) run: &'r mut Run<'a>,
    /// How many bytes of input have been sent at this instant.
    pub(super) input_queued: usize,
    /// Whether the run has been acted on since its last checkpoint.
    pub(super) changed: bool,
    /// Those that rewinding writes to.
    pub(super) disks: BTreeMap<NodeId, Mapped>,
}

pub struct Driven<'d>(pub Driver<'d>);

impl Conductor for Driven<'_> {
    fn conduct(&mut self, run: &mut Run<'_>) -> Result<(), Ending> {
        run.sim.state.supervisor.hold();
        run.arrive(Brake::at(run.sim.now))?;
        self.0(&mut Session {
            run,
            input_queued: 0,
            changed: false,
            disks: BTreeMap::new(),
        })?;
        run.last_window()
    }
}

impl Session<'_, '_> {
    pub fn now(&self) -> Time {
        self.run.sim.now
    }

    pub fn scenario(&self) -> &Scenario {
        self.run.sim.scenario
    }

    pub fn plan(&self) -> &Plan {
        self.run.sim.plan
    }

    /// Notices an interrupt, a lost guest or a lack of memory. Call it often while waiting.
    pub fn check(&mut self) -> Result<(), Ending> {
        self.run.sim.check()
    }

    /// Adds an event, written as in a scenario, and carries it out if it is due now.
    pub fn event(&mut self, text: &str) -> Result<(), Denial> {
        self.refuse_if_over()?;
        let (sim, list) = (&mut self.run.sim, format!("[{text}]"));
        let now = sim.now;
        let amended =
            netlapse_scenario::parse_events(&list, Path::new("event"), sim.amended(), now);
        sim.amend(amended.map_err(|error| Denial::Refused(error.message().to_owned()))?)?;
        sim.fleet.crew.end_pause();
        self.changed = true;
        self.run.arrive(Brake::at(now))?;
        Ok(())
    }

    /// Saves the run as it is now.
    pub fn checkpoint(&mut self) -> Result<(), Denial> {
        let (now, saver) = (self.now(), &mut self.run.saver);
        if saver.taken.last().map(|it| it.time) != Some(now) {
            saver.due = now;
            self.run.save_if_due()?;
            self.changed = false;
        } else if self.changed {
            return Err(Denial::Refused(format!(
                "there is a checkpoint at {now} already; let some time pass first"
            )));
        }
        Ok(())
    }

    pub(super) fn refuse_if_over(&self) -> Result<(), Denial> {
        let (sim, now) = (&self.run.sim, self.now());
        let supervisor = &sim.state.supervisor;
        if now < supervisor.end() {
            return Ok(());
        }
        let failed_setup = sim.scenario.hosts().find_map(|(id, node, _)| {
            let problem = supervisor.setup_problem(sim.scenario, id, &Ending::Finished)?;
            Some(format!(
                "the run ended at {now}: on {}, {problem}",
                node.name
            ))
        });
        let until = || format!("the run has reached the scenario's `until`, {now}");
        Err(Denial::Over(failed_setup.unwrap_or_else(until)))
    }
}
