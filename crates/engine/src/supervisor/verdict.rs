//! Says in words how each job did.

use netlapse_agent::Status;
use netlapse_outcome::{Ending, ProcessOutcome};
use netlapse_scenario::{Command, Expect, Host, NodeId, Scenario, signal_name};
use netlapse_units::Time;

use super::agenda::Supervisor;
use super::job::{Errand, Exit, Fate, Job, JobId, Role};
use crate::jobs::{Work, command_name};
use crate::kinds::settings;

impl Supervisor {
    pub fn outcomes(&self, scenario: &Scenario, ending: &Ending) -> Vec<ProcessOutcome> {
        let processes = (0..self.jobs.len()).map(|id| (id, self.reported(id)));
        let processes = processes.filter(|(_, job)| job.role != Role::Setup);
        let outcome = |(id, job): (JobId, &Job)| ProcessOutcome {
            host: scenario.nodes[job.host].name.clone(),
            name: work(scenario, job).name(),
            daemon: job.role == Role::Daemon,
            expect: job.expect,
            ready: job.ready,
            restarts: job.restarts,
            problem: self.problem(scenario, id, ending),
            ..bare_outcome(job.started.map(|it| it.0), &job.fate)
        };
        let of_errand = |(&(host, index), errand): (&(NodeId, usize), &Errand)| ProcessOutcome {
            host: scenario.nodes[host].name.clone(),
            name: command_name(index),
            is_command: true,
            problem: match &errand.fate {
                _ if errand.met_expectation() => None,
                Some((_, Fate::Ended(exit))) => {
                    Some(unexpected(*exit, Expect::Exit(0), settings(scenario, host)))
                }
                Some((_, Fate::NotStarted(cause))) => Some(format!("could not start: {cause}")),
                _ if self.may_go_on(ending) => None,
                _ => Some(format!("was still running {}", self.when(ending))),
            },
            ..bare_outcome(errand.started, &errand.fate)
        };
        let errands = self.errands.iter().map(of_errand);
        processes.map(outcome).chain(errands).collect()
    }

    /// Whether a driver or an event has seen enough, so that nothing needed to end.
    fn may_go_on(&self, ending: &Ending) -> bool {
        (self.held || self.last_event.is_some())
            && self.halt.is_none()
            && *ending == Ending::Finished
    }

    fn when(&self, ending: &Ending) -> String {
        match ending {
            Ending::Until if self.last_event.is_some() => "at the run's deadline".to_owned(),
            Ending::Until => format!("when the run reached `until` ({})", self.until),
            Ending::Finished => "when a failed setup command stopped the run".to_owned(),
            _ => "when the run was stopped".to_owned(),
        }
    }

    /// Names the setup command that failed, or that `until` cut short.
    pub fn setup_problem(
        &self,
        scenario: &Scenario,
        host: NodeId,
        ending: &Ending,
    ) -> Option<String> {
        let mut own = self.first_jobs[host]..self.first_jobs[host + 1];
        let id = own.find(|&id| !self.reported(id).met_expectation())?;
        let work @ Work::Setup(position, command) = work(scenario, &self.jobs[id]) else {
            return None;
        };
        if self.reported(id).fate.is_none() && *ending != Ending::Until {
            return None;
        }
        let text = match command {
            Command::Shell(script) => script.trim().to_owned(),
            Command::Argv(argv) => argv.join(" "),
        };
        let problem = self.problem(scenario, id, ending)?;
        let errors = format!("hosts/{}/{}.stderr", scenario.nodes[host].name, work.name());
        Some(format!(
            "setup command {position}, `{text}`, {problem}; see {errors}"
        ))
    }

    /// The job that leads a session of a host's, as `host.process`, or else words for it.
    pub fn name_of_session(&self, scenario: &Scenario, host: NodeId, session: u32) -> String {
        let own = &self.jobs[self.first_jobs[host]..self.first_jobs[host + 1]];
        let leads = |job: &&Job| job.started.is_some_and(|(_, own)| own == session);
        let stranger = || format!("a process on {}", scenario.nodes[host].name);
        // A new process may keep the core, so that the agent has yet to report it.
        let is_starting = |job: &&Job| job.ordered && job.started.is_none() && job.fate.is_none();
        let job = (own.iter().rfind(leads)).or_else(|| own.iter().find(is_starting));
        job.map_or_else(stranger, |job| full_name(scenario, job))
    }

    pub(super) fn problem(
        &self,
        scenario: &Scenario,
        id: JobId,
        ending: &Ending,
    ) -> Option<String> {
        let job = self.reported(id);
        Some(match &job.fate {
            _ if job.met_expectation() => return None,
            Some((_, Fate::Ended(exit))) => unexpected(*exit, job.expect, host(scenario, job)),
            Some((_, Fate::NotStarted(cause))) => format!("could not start: {cause}"),
            Some((_, Fate::Abandoned { cause })) => {
                format!(
                    "never started, because {}",
                    failure(scenario, self.reported(*cause))
                )
            }
            Some((_, Fate::Crashed { .. })) => return None,
            Some((_, Fate::Overtaken)) => "was still waiting to start at its `stop_at`".to_owned(),
            None if job.role == Role::Daemon => return self.ailment(scenario, id, ending),
            None if self.may_go_on(ending) => return None,
            None => self.unfinished(scenario, id, ending),
        })
    }

    /// A daemon need not end, but one that never gets to work is no success.
    fn ailment(&self, scenario: &Scenario, id: JobId, ending: &Ending) -> Option<String> {
        let job = &self.jobs[id];
        if let Some(exit) = job
            .resting
            .filter(|it| job.restarts > 1 && !job.allows(*it))
        {
            let what = unexpected(exit, job.expect, host(scenario, job));
            return Some(format!("{what}, again after {} restarts", job.restarts));
        }
        let holds_it_up = |cause: &Job| {
            let is_checked = work(scenario, cause)
                .process()
                .is_some_and(|it| it.health.is_some());
            (is_checked || cause.is_ready_once_ended)
                && cause.ordered
                && cause.fate.is_none()
                && cause.dependants.binary_search(&id).is_ok()
        };
        let is_stuck =
            *ending == Ending::Until && job.waits > 0 && self.jobs.iter().any(holds_it_up);
        is_stuck.then(|| self.unfinished(scenario, id, ending))
    }

    fn unfinished(&self, scenario: &Scenario, id: JobId, ending: &Ending) -> String {
        let when = self.when(ending);
        if self.jobs[id].ordered {
            return format!("was still running {when}");
        }
        match self
            .jobs
            .iter()
            .find(|job| job.dependants.binary_search(&id).is_ok())
        {
            Some(cause) => format!(
                "was still waiting for {} {when}",
                full_name(scenario, cause)
            ),
            None => format!("had not started {when}"),
        }
    }
}

/// That of a nameless process which was to exit with 0.
fn bare_outcome(started: Option<Time>, fate: &Option<(Time, Fate)>) -> ProcessOutcome {
    let (ended, status) = match *fate {
        Some((time, Fate::Ended(exit))) => (Some(time), Some(exit.status)),
        Some((time, Fate::Crashed { .. })) => (started.map(|_| time), None),
        _ => (None, None),
    };
    let (exit, signal) = match status {
        Some(Status::Exit(code)) => (Some(code), None),
        Some(Status::Signal(signal)) => (None, Some(signal)),
        None => (None, None),
    };
    ProcessOutcome {
        host: String::new(),
        name: String::new(),
        daemon: false,
        is_command: false,
        is_pending: matches!(fate, None | Some((_, Fate::Crashed { returns: true }))),
        expect: Expect::Exit(0),
        started,
        ready: None,
        ended,
        exit,
        signal,
        restarts: 0,
        problem: None,
    }
}

fn host<'a>(scenario: &'a Scenario, job: &Job) -> &'a Host {
    scenario.nodes[job.host].host().expect("a job is a host's")
}

fn work<'a>(scenario: &'a Scenario, job: &Job) -> Work<'a> {
    Work::of(host(scenario, job), job.number)
}

fn full_name(scenario: &Scenario, job: &Job) -> String {
    let (host, name) = (&scenario.nodes[job.host].name, work(scenario, job).name());
    format!("{host}.{name}")
}

/// Why a job held back those that waited for it.
fn failure(scenario: &Scenario, job: &Job) -> String {
    let name = full_name(scenario, job);
    match job.role {
        _ if job.crashed() => format!("{} crashed", scenario.nodes[job.host].name),
        Role::Setup => format!("the setup of {} failed", scenario.nodes[job.host].name),
        _ if job.started.is_none() => format!("{name} never started"),
        Role::Daemon => format!("{name} ended before it was ready"),
        Role::Task => format!("{name} failed"),
    }
}

fn unexpected(exit: Exit, expect: Expect, host: &Host) -> String {
    let what = match exit.status {
        _ if exit.out_of_memory => {
            format!(
                "was killed when its host ran out of memory (`memory: {}`)",
                host.memory
            )
        }
        Status::Exit(code) => format!("exited with status {code}"),
        Status::Signal(signal) => format!("was killed by {}", signal_name(signal)),
    };
    match expect {
        Expect::Exit(0) | Expect::Any => what,
        Expect::Exit(code) => format!("{what}, where status {code} was expected"),
        Expect::Signal(signal) => format!("{what}, where {} was expected", signal_name(signal)),
    }
}
