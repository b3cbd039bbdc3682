//! What the driver of a run that `is_watched` needs to follow it, and to judge it without ending it.

use netlapse_outcome::{Ending, Outcome, ProcessOutcome};
use netlapse_units::{Span, Time};

use super::session::Session;
use crate::sim::{Brake, News};

impl Session<'_, '_> {
    /// Runs to `time`, or to the end of the run, and adds what happened to `news`. Only one host's
    /// news are in the order of time. `stop` may answer one with an earlier time to run to, which
    /// must be at least `lead` after it.
    pub fn watch(
        &mut self,
        (time, lead): (Time, Span),
        news: &mut Vec<News>,
        mut stop: impl FnMut(&News) -> Option<Time>,
    ) -> Result<(), Ending> {
        self.run.sim.fleet.crew.end_pause();
        let (mut brake, mut goes_on) = (Brake { at: time, lead }, !self.is_over());
        while goes_on && self.now() < brake.at {
            self.run.window(brake)?;
            for new in self.run.sim.take_news() {
                brake = stop(&new).map_or(brake, |it| brake.no_later_than(it));
                news.push(new);
            }
            goes_on = self.run.arrive(brake)?;
        }
        for new in self.run.sim.take_news() {
            stop(&new);
            news.push(new);
        }
        Ok(())
    }

    pub fn is_over(&self) -> bool {
        self.now() >= self.run.sim.state.supervisor.end()
    }

    /// How the processes and the commands of events have done so far.
    pub fn outcomes(&self) -> Vec<ProcessOutcome> {
        let sim = &self.run.sim;
        (sim.state.supervisor).outcomes(sim.scenario, &Ending::Finished)
    }

    /// The outcome so far, without what is in `/out`.
    pub fn preview(&self) -> Outcome {
        let sim = &self.run.sim;
        sim.outcome(sim.ending(), Vec::new(), Default::default())
    }

    /// The outcome of a run that is over. Only [`Session::rewind`] may follow.
    pub fn conclude(&mut self) -> Result<Outcome, Ending> {
        self.run.last_window()?;
        self.run.tidy();
        self.run.sim.digest_out()?;
        Ok(self.preview())
    }
}
