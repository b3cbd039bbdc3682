//! Runs until something has happened.
//!
//! Hosts run ahead of each other, so a run cannot stop at the very instant of a fact. It stops
//! [`REACTION`] later, and meanwhile no horizon is further ahead than that. So where it stops
//! depends on neither workers nor window edges.

use netlapse_units::{Span, Time};
use regex::bytes::Regex;

use super::lines::{Line, Lookout};
use super::session::{Denial, Session};
use crate::jobs::Process;
use crate::sim::{Brake, News, Topic};
use crate::supervisor::{GRACE, REACTION};

#[derive(Debug, Clone, Copy)]
pub enum Goal<'g> {
    /// Only the deadline.
    Time,
    /// Where the run would end if it were not driven.
    End,
    /// All have ended.
    Exit(&'g [Process]),
    /// All are ready, or have ended.
    Ready(&'g [Process]),
    /// A command has ended, or waits for nothing but its terminal.
    Prompt(Process),
    /// One of them writes a line that matches. With `earlier`, a line written before counts too.
    Output {
        processes: &'g [Process],
        pattern: &'g str,
        earlier: bool,
    },
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Reached {
    Deadline,
    Goal,
    Line(Line),
}

impl Session<'_, '_> {
    /// Runs until the goal is met, or to `deadline` if that is sooner.
    pub fn run(&mut self, goal: Goal<'_>, deadline: Time) -> Result<Reached, Denial> {
        let mut lookout = self.lookout_for(goal)?;
        if let Some(line) = lookout.as_mut().and_then(|it| it.found.take()) {
            return Ok(Reached::Line(line));
        }
        (self.run.sim).listen(lookout.as_ref().map(|_| Topic::Output));
        let ran = self.run_windows(goal, deadline, &mut lookout);
        self.run.sim.listen(None);
        ran?;
        self.run.sim.sink.flush()?;
        let is_met = match (goal, self.stop_for(goal, &lookout)) {
            (Goal::End, stop) => stop <= Some(self.now()),
            (_, stop) => stop.is_some(),
        };
        match lookout.and_then(|lookout| lookout.found) {
            Some(line) => Ok(Reached::Line(line)),
            None if is_met => Ok(Reached::Goal),
            None if self.now() >= deadline => Ok(Reached::Deadline),
            None => self.refuse_if_over().map(|()| Reached::Deadline),
        }
    }

    fn lookout_for(&self, goal: Goal<'_>) -> Result<Option<Lookout>, Denial> {
        let Goal::Output {
            processes,
            pattern,
            earlier,
        } = goal
        else {
            return Ok(None);
        };
        let pattern = Regex::new(pattern).map_err(|it| Denial::Refused(it.to_string()))?;
        let mut lookout = Lookout::new(pattern, processes);
        for &process in processes.iter().filter(|_| earlier) {
            for is_error in [false, true] {
                let written = self.output(process, is_error, 0)?;
                lookout.read(process, is_error, self.now(), &written);
            }
        }
        Ok(Some(lookout))
    }

    fn run_windows(
        &mut self,
        goal: Goal<'_>,
        deadline: Time,
        lookout: &mut Option<Lookout>,
    ) -> Result<(), Denial> {
        let lead = match goal {
            Goal::Time => Span::MAX,
            Goal::End => GRACE,
            _ => REACTION,
        };
        self.run.sim.fleet.crew.end_pause();
        let mut brake = |this: &mut Self| {
            this.read_output(lookout);
            let stop = this.stop_for(goal, lookout).unwrap_or(Time::MAX);
            Brake { at: stop, lead }.no_later_than(deadline)
        };
        let mut next = brake(self);
        let mut goes_on = self.now() < self.run.sim.state.supervisor.end();
        while goes_on && self.now() < next.at {
            self.run.window(next)?;
            next = brake(self);
            goes_on = self.run.arrive(next)?;
            (self.input_queued, self.changed) = (0, false);
        }
        self.read_output(lookout);
        Ok(())
    }

    fn read_output(&mut self, lookout: &mut Option<Lookout>) {
        for news in self.run.sim.take_news() {
            if let (Some(lookout), News::Output(it)) = (&mut *lookout, news) {
                lookout.read(it.process, it.is_error, it.time, &it.bytes);
            }
        }
    }

    /// When the run is to stop for a goal, once that is known.
    fn stop_for(&self, goal: Goal<'_>, lookout: &Option<Lookout>) -> Option<Time> {
        let ended = |process| self.progression(process).ended.map(|(time, _)| time);
        let last = |processes: &[Process], time_of: &dyn Fn(Process) -> Option<Time>| {
            let mut times = processes.iter().map(|&process| time_of(process));
            times.try_fold(Time::ZERO, |last, time| Some(last.max(time?)))
        };
        let fact = match goal {
            Goal::Time => None,
            Goal::End => return Some(self.run.sim.state.supervisor.natural_end()),
            Goal::Exit(processes) => last(processes, &ended),
            Goal::Ready(processes) => last(processes, &|process| {
                self.progression(process).ready.or_else(|| ended(process))
            }),
            Goal::Prompt(process) => self.command(process)?.prompting.or_else(|| ended(process)),
            Goal::Output { .. } => Some(lookout.as_ref()?.found.as_ref()?.time),
        };
        fact.map(|time| time + REACTION)
    }
}
