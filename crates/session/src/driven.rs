//! A run that is stepped, as by `control` and `shell`.

use std::path::Path;
use std::time::Duration;

use netlapse_engine::{Denial, Ending, Goal, Session};
use netlapse_scenario::{NodeId, Scenario, hosts_named};
use netlapse_units::Time;

use crate::context::Context;
use crate::run::{Conclusion, Run, Settings};
use crate::start::Start;
use crate::status::{Failure, Status};

/// How long a run that stands still may take to notice an interrupt or a lost guest.
pub const CHECK_INTERVAL: Duration = Duration::from_millis(25);

/// A run that has been checked, and has changed nothing yet.
pub struct Driven {
    start: Start,
    settings: Settings,
    /// The time that it runs to by itself.
    at: Time,
}

impl Driven {
    pub fn new(start: Start, settings: Settings, at: Option<Time>) -> Result<Self, Failure> {
        if settings.pace.is_some() {
            let why = "--pace is for `run` and `resume`; here you move time";
            return Err(Status::Usage.because(why));
        }
        settings.check(&start)?;
        let until = start.scenario().until;
        if let Some(at) = at.filter(|&at| at >= until) {
            let why = format!("--at {at} is not before the scenario's `until`, {until}");
            return Err(Status::Usage.because(why));
        }
        Ok(Self {
            at: at.unwrap_or_default(),
            start,
            settings,
        })
    }

    pub fn scenario(&self) -> &Scenario {
        self.start.scenario()
    }

    /// Runs to its time, then hands the run and its folder to `driver`. `role` names the folder.
    pub fn drive(
        &self,
        role: &str,
        context: &Context<'_>,
        driver: impl FnMut(&mut Session<'_, '_>, &Path) -> Result<(), Ending> + Send,
    ) -> Result<Conclusion, Failure> {
        let name = format!("{}-{role}", self.scenario().name);
        let run = Run::claim(&self.start, &name, &self.settings, context)?;
        Ok(Self::hand_over(run, &self.start, self.at, driver))
    }

    pub(crate) fn hand_over(
        mut run: Run<'_>,
        start: &Start,
        at: Time,
        mut driver: impl FnMut(&mut Session<'_, '_>, &Path) -> Result<(), Ending> + Send,
    ) -> Conclusion {
        let (out, hosts) = (run.folder.path().to_owned(), start.scenario().host_count());
        let context = run.context;
        run.driven_from = Some(at);
        let mut driver = |session: &mut Session<'_, '_>| {
            let watched = context.observer.watch(hosts);
            let reached = session.run(Goal::Time, at);
            drop(watched);
            match reached {
                Err(Denial::Ended(ending)) => Err(ending),
                _ => driver(session, &out),
            }
        };
        run.see_through(&start.origin, Some(&mut driver))
    }
}

/// The host of this name, or why there is not exactly one.
pub fn host_named(scenario: &Scenario, name: &str) -> Result<NodeId, String> {
    match hosts_named(scenario, name).map_err(|it| it.message().to_owned())?[..] {
        [host] => Ok(host),
        ref members => {
            let first = &scenario.nodes[members[0]].name;
            Err(format!(
                "`{name}` is a group: name one host, such as `{first}`"
            ))
        }
    }
}
