//! What a driver needs of the supervisor.

use netlapse_outcome::Ending;
use netlapse_scenario::{Expect, NodeId, Scenario};
use netlapse_units::Time;

use super::agenda::Supervisor;
use super::job::{Fate, Role};
use crate::jobs::{End, Progression};

impl Supervisor {
    /// From now on, only `until` or a failed setup command ends the run.
    pub fn hold(&mut self) {
        self.held = true;
    }

    /// When the run would end if it were not held, as far as is known.
    pub fn natural_end(&self) -> Time {
        self.stop.map_or(self.until, |stop| stop.min(self.until))
    }

    /// Lets a job that is running end in any way.
    pub fn excuse(&mut self, host: NodeId, number: usize) {
        let job = &mut self.jobs[self.first_jobs[host] + number];
        if job.ordered && job.fate.is_none() {
            job.expect = Expect::Any;
        }
    }

    /// In the host's latest boot.
    pub fn progression(&self, scenario: &Scenario, host: NodeId, number: usize) -> Progression {
        let id = self.first_jobs[host] + number;
        let job = &self.jobs[id];
        let end = |fate: &Fate| match fate {
            Fate::Ended(exit) => exit.status.into(),
            Fate::Crashed { .. } => End::Crashed,
            Fate::NotStarted(cause) => End::NotStarted(cause.clone()),
            Fate::Abandoned { .. } | Fate::Overtaken => {
                let problem = self.problem(scenario, id, &Ending::Finished);
                End::NotStarted(format!("it {}", problem.unwrap_or_default()))
            }
        };
        Progression {
            started: job.started.map(|(time, _)| time),
            ready: match job.role {
                Role::Daemon => job.ready,
                Role::Setup | Role::Task => job.started.map(|(time, _)| time),
            },
            ended: job.fate.as_ref().map(|(time, fate)| (*time, end(fate))),
        }
    }
}
