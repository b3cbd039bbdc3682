//! The steps to come, and how facts lead to them.

use std::collections::{BTreeMap, BTreeSet};

use netlapse_scenario::{NodeId, Scenario};
use netlapse_units::{Span, Time};

use super::job::{self, Errand, Exit, Fact, Fate, Job, JobId, Role};
use crate::jobs::MOST_JOBS;

/// From a cause to the start of what waited for it.
pub const REACTION: Span = Span::from_millis(1);

/// From the last exit to the end of the run.
pub const GRACE: Span = Span::from_millis(10);

/// At one time, steps are taken in this order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Step {
    /// Tells a job's dependants whether it came through.
    Settle(JobId),
    Start(JobId),
    Stop(JobId),
}

/// Something for a host's agent to do. A host numbers its setup commands, then its processes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Action {
    Start {
        host: NodeId,
        number: usize,
    },
    Stop {
        host: NodeId,
        number: usize,
        was_killed: bool,
    },
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Supervisor {
    pub jobs: Vec<Job>,
    /// Each host's first job, and then the number of jobs.
    pub first_jobs: Vec<JobId>,
    pub agenda: BTreeSet<(Time, Step)>,
    /// Jobs that others wait for, and that have neither come through nor failed.
    pub undecided: usize,
    /// Jobs and boots that the run waits for.
    pub unfinished: usize,
    pub last_finish: Time,
    /// With daemons alone, the run lasts to `until`.
    pub has_tasks: bool,
    pub until: Time,
    pub stop: Option<Time>,
    /// The same, for a failed setup command alone.
    pub halt: Option<Time>,
    /// A driver decides when the run ends.
    pub held: bool,
    /// How often each host has yet to boot, if at all.
    pub boots_ahead: BTreeMap<NodeId, usize>,
    /// Jobs as they were when they first missed their expectation, before a later boot.
    pub failed_earlier: BTreeMap<JobId, Job>,
    /// By host and command.
    pub errands: BTreeMap<(NodeId, usize), Errand>,
    /// How many more events will start.
    pub errands_ahead: usize,
    /// By trigger.
    pub fuses: Vec<Fuse>,
    /// The time of an `end` event, and whether it is a deadline.
    pub last_event: Option<(Time, bool)>,
}

/// The state of a trigger.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Fuse {
    pub delay: Span,
    /// The earliest line so far, and the watch that saw it.
    pub lit: Option<(Time, usize)>,
    pub is_spent: bool,
}

impl Supervisor {
    pub fn new(scenario: &Scenario) -> Self {
        let (jobs, first_jobs) = job::list(scenario);
        let mut supervisor = Self {
            undecided: jobs.iter().filter(|job| !job.dependants.is_empty()).count(),
            unfinished: jobs.iter().filter(|job| job.role != Role::Daemon).count(),
            last_finish: Time::ZERO,
            has_tasks: jobs.iter().any(|job| job.role == Role::Task),
            until: scenario.until,
            stop: None,
            halt: None,
            held: false,
            jobs,
            first_jobs,
            agenda: BTreeSet::new(),
            boots_ahead: BTreeMap::new(),
            failed_earlier: BTreeMap::new(),
            errands: BTreeMap::new(),
            errands_ahead: 0,
            fuses: Vec::new(),
            last_event: None,
        };
        (0..supervisor.jobs.len()).for_each(|id| supervisor.schedule(id));
        supervisor.expect_events(scenario, 0, Time::ZERO);
        supervisor
    }

    pub(super) fn schedule(&mut self, id: JobId) {
        let (job, agenda) = (&self.jobs[id], &mut self.agenda);
        agenda.extend((job.waits == 0).then_some((job.at, Step::Start(id))));
        agenda.extend(job.stop_at.map(|time| (time, Step::Stop(id))));
    }

    /// When the run ends, as far as is known.
    pub fn end(&self) -> Time {
        let stop = match self.last_event {
            Some((time, _)) => Some(self.halt.map_or(time, |halt| halt.min(time))),
            None if self.held => self.halt,
            None => self.stop,
        };
        stop.map_or(self.until, |stop| stop.min(self.until))
    }

    /// Whether the jobs or a driver ended the run at `now`, and not `until`.
    pub fn finished(&self, now: Time) -> bool {
        match self.last_event {
            Some((time, is_deadline)) if time == now => !is_deadline,
            _ => self.stop.is_some() || (self.held && now < self.until),
        }
    }

    /// The earliest that the run can end, if no fact comes before `now`.
    pub fn earliest_end(&self, now: Time) -> Time {
        match self.unfinished {
            0 => self.end(),
            _ => self.end().min(now + GRACE),
        }
    }

    pub fn next_step(&self) -> Time {
        self.agenda.first().map_or(Time::MAX, |&(time, _)| time)
    }

    /// How far hosts may run, if no fact comes before `now`.
    pub fn horizon(&self, now: Time) -> Time {
        self.next_step().min(self.end()).min(now + self.lead())
    }

    /// The least time from a fact to what it may cause.
    pub fn lead(&self) -> Span {
        let waits = [(self.undecided, REACTION), (self.unfinished, GRACE)];
        let waits = waits.into_iter().filter(|it| it.0 > 0);
        waits.fold(self.shortest_fuse(), |least, it| least.min(it.1))
    }

    /// The next action due at `now`. Every fact before then must have been observed.
    pub fn take_action(&mut self, now: Time) -> Option<Action> {
        while self.next_step() <= now {
            let (time, step) = self.agenda.pop_first()?;
            assert!(time == now, "a step was passed over");
            let action = match step {
                Step::Settle(id) => self.settle(id, now),
                Step::Start(id) => self.start(id, now),
                Step::Stop(id) => self.stop(id, now),
            };
            if action.is_some() {
                return action;
            }
        }
        None
    }

    pub(super) fn settle(&mut self, cause: JobId, now: Time) -> Option<Action> {
        let came_through = self.jobs[cause].came_through();
        for id in std::mem::take(&mut self.jobs[cause].dependants) {
            let job = &mut self.jobs[id];
            if job.fate.is_some() {
                continue;
            }
            if came_through {
                job.waits -= 1;
                let start = (job.at.max(now + job.delay), Step::Start(id));
                self.agenda.extend((job.waits == 0).then_some(start));
            } else {
                self.finish(id, now, Fate::Abandoned { cause });
            }
        }
        None
    }

    fn start(&mut self, id: JobId, now: Time) -> Option<Action> {
        let job = &mut self.jobs[id];
        if job.is_spent && job.fate.is_none() {
            self.finish(id, now, Fate::Ended(Exit::SUCCESS));
            return None;
        }
        job.ordered = job.fate.is_none();
        let (host, number) = (job.host, job.number);
        job.ordered.then_some(Action::Start { host, number })
    }

    fn stop(&mut self, id: JobId, now: Time) -> Option<Action> {
        let job = &mut self.jobs[id];
        if job.fate.is_some() {
            return None;
        }
        if !job.ordered {
            self.finish(id, now, Fate::Overtaken);
            return None;
        }
        job.stopped = true;
        let (host, number) = (job.host, job.number);
        let was_killed = job.is_killed || job.restarts > 0;
        Some(Action::Stop {
            host,
            number,
            was_killed,
        })
    }

    /// Returns false if the job is not running, and so the fact cannot be.
    pub fn observe(&mut self, host: NodeId, number: usize, time: Time, fact: Fact) -> bool {
        if let Fact::Sighted { trigger, watch } = fact {
            self.light(trigger, watch, time);
            return true;
        } else if let Some(index) = number.checked_sub(MOST_JOBS) {
            return self.observe_errand((host, index), time, fact);
        }
        let id = self.first_jobs[host] + number;
        let own = self.jobs[..self.first_jobs[host + 1]].get_mut(id);
        let Some(job) = own.filter(|job| job.ordered && job.fate.is_none()) else {
            return false;
        };
        match fact {
            Fact::Started { session } => {
                let is_again = job.resting.take().is_some();
                job.restarts += u32::from(is_again);
                job.is_killed &= !is_again;
                job.started = Some((job.started.map_or(time, |first| first.0), session));
                if !job.probed {
                    self.become_ready(id, time);
                }
            }
            Fact::Ready => self.become_ready(id, time),
            Fact::Sighted { .. } => {}
            Fact::Resting(exit) => job.resting = Some(exit),
            Fact::NotStarted(cause) => self.finish(id, time, Fate::NotStarted(cause)),
            Fact::Ended(exit) => {
                if job.is_ready_once_ended && job.allows(exit) {
                    self.become_ready(id, time);
                }
                self.finish(id, time, Fate::Ended(exit));
            }
        }
        true
    }

    fn become_ready(&mut self, id: JobId, time: Time) {
        let job = &mut self.jobs[id];
        if job.role == Role::Daemon && job.ready.is_none() {
            job.ready = Some(time);
            self.decide(id, time);
        }
    }

    fn decide(&mut self, id: JobId, time: Time) {
        if !self.jobs[id].dependants.is_empty() {
            self.undecided -= 1;
            self.agenda.insert((time + REACTION, Step::Settle(id)));
        }
    }

    fn finish(&mut self, id: JobId, time: Time, fate: Fate) {
        self.jobs[id].fate = Some((time, fate));
        if self.jobs[id].ready.is_none() {
            self.decide(id, time);
        }
        self.count_finish(id, time);
    }

    pub(super) fn count_finish(&mut self, id: JobId, time: Time) {
        let job = &self.jobs[id];
        if job.role == Role::Daemon {
            return;
        }
        if job.role == Role::Setup && !job.met_expectation() {
            self.stop_after(time);
            self.halt = Some(self.halt.unwrap_or(Time::MAX).min(time + GRACE));
        }
        self.count_down(time);
    }

    /// One more of the things that the run waits for is over.
    pub(super) fn count_down(&mut self, time: Time) {
        self.unfinished -= 1;
        self.last_finish = self.last_finish.max(time);
        self.stop_if_done();
    }

    pub(super) fn stop_if_done(&mut self) {
        if self.unfinished == 0 && self.has_tasks {
            self.stop_after(self.last_finish);
        }
    }

    fn stop_after(&mut self, time: Time) {
        self.stop = Some(self.stop.unwrap_or(Time::MAX).min(time + GRACE));
    }
}
