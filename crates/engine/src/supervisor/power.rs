//! What a crash and a boot do to jobs. Both come when every earlier fact is known, and no later one.

use std::ops::Range;

use netlapse_scenario::{Action, NodeId, Scenario};
use netlapse_units::{Span, Time};

use super::agenda::{Step, Supervisor};
use super::job::{self, Fate, Job, JobId, Role};
use crate::jobs::{ENDING_SIGNALS, Work};

impl Supervisor {
    /// Takes note of the scenario's events from the `first` on. The run waits for the commands among
    /// them, and for the boots that will start a process which is no daemon. It is called again
    /// whenever they change.
    pub fn expect_events(&mut self, scenario: &Scenario, first: usize, now: Time) {
        let before = self.awaited_boots() + self.errands_ahead;
        (self.boots_ahead, self.errands_ahead) = Default::default();
        for event in scenario.events[first..]
            .iter()
            .filter(|it| it.at < self.until)
        {
            match &event.action {
                Action::Boot(hosts) => {
                    (hosts.iter()).for_each(|&host| *self.boots_ahead.entry(host).or_default() += 1)
                }
                Action::Exec { .. } => self.errands_ahead += 1,
                _ => {}
            }
        }
        self.last_event = scenario.events[first..]
            .iter()
            .find_map(|it| match it.action {
                Action::End { is_deadline } if it.at <= self.until => Some((it.at, is_deadline)),
                _ => None,
            });
        self.expect_triggers(scenario);
        let awaited = self.awaited_boots() + self.errands_ahead;
        self.unfinished = self.unfinished - before + awaited;
        self.has_tasks |= self.errands_ahead > 0;
        if awaited > 0 && !self.jobs.iter().any(Job::is_failed_setup) {
            self.stop = None;
        } else if awaited < before {
            // An event has turned out to start nothing.
            self.last_finish = self.last_finish.max(now);
            self.stop_if_done();
        }
    }

    /// Takes note of a signal. If the process is running, returns whether it has been ready.
    pub fn kill(
        &mut self,
        host: NodeId,
        number: usize,
        signal: u8,
        restart: Option<Span>,
    ) -> Option<bool> {
        let job = &mut self.jobs[self.first_jobs[host] + number];
        (job.ordered && job.fate.is_none() && job.resting.is_none()).then(|| {
            job.is_killed |= restart.is_some() || ENDING_SIGNALS.contains(&signal);
            job.ready.is_some()
        })
    }

    fn awaited_boots(&self) -> usize {
        let ahead = self.boots_ahead.iter();
        let awaited = ahead.filter(|(host, _)| self.has_tasks_on(**host));
        awaited.map(|(_, boots)| boots).sum()
    }

    fn has_tasks_on(&self, host: NodeId) -> bool {
        self.jobs_of(host)
            .any(|id| self.jobs[id].role == Role::Task)
    }

    fn jobs_of(&self, host: NodeId) -> Range<JobId> {
        self.first_jobs[host]..self.first_jobs[host + 1]
    }

    fn all_jobs_of(&self, hosts: &[NodeId]) -> Vec<JobId> {
        let mut ids: Vec<_> = hosts.iter().flat_map(|&host| self.jobs_of(host)).collect();
        ids.sort_unstable();
        ids
    }

    /// Those that wait for a job which a later boot will start again go on waiting.
    pub fn crash(&mut self, hosts: &[NodeId], now: Time) {
        let ids = self.all_jobs_of(hosts);
        let is_spared = |id: &JobId| ids.binary_search(id).is_err();
        self.agenda
            .retain(|(_, Step::Settle(id) | Step::Start(id) | Step::Stop(id))| is_spared(id));
        for job in &mut self.jobs {
            job.dependants.retain(is_spared);
        }
        for &id in &ids {
            let job = &mut self.jobs[id];
            if job.fate.is_none() {
                let returns = self.boots_ahead.contains_key(&job.host);
                job.fate = Some((now, Fate::Crashed { returns }));
                self.count_finish(id, now);
            }
        }
        for &host in hosts {
            for index in self.running_errands(host) {
                self.finish_errand((host, index), now, Fate::Crashed { returns: false });
            }
        }
        self.settle_decided(&ids, now);
    }

    /// The hosts' jobs begin afresh, with their times counted from `now`.
    pub fn boot(&mut self, scenario: &Scenario, hosts: &[NodeId], now: Time) {
        for &host in hosts {
            self.unfinished -= usize::from(self.has_tasks_on(host));
            match self.boots_ahead.get_mut(&host) {
                Some(boots @ 2..) => *boots -= 1,
                _ => drop(self.boots_ahead.remove(&host)),
            }
        }
        let (ids, mut causes) = (self.all_jobs_of(hosts), Vec::new());
        for &id in &ids {
            self.renew(scenario, id, now);
        }
        for &id in &ids {
            let (host, number) = (self.jobs[id].host, self.jobs[id].number);
            for cause in job::causes(scenario, &self.first_jobs, host, number) {
                let dependants = &mut self.jobs[cause].dependants;
                dependants.insert(dependants.partition_point(|&other| other < id), id);
                self.jobs[id].waits += 1;
                causes.push(cause);
            }
            self.schedule(id);
        }
        self.settle_decided(&causes, now);
    }

    fn renew(&mut self, scenario: &Scenario, id: JobId, now: Time) {
        let (host, number) = (self.jobs[id].host, self.jobs[id].number);
        let settings = scenario.nodes[host].host().expect("a job is a host's");
        let mut new = Job::new(host, number, Work::of(settings, number));
        new.at = now + new.at.since_zero();
        new.stop_at = new.stop_at.map(|time| now + time.since_zero());
        let old = &self.jobs[id];
        new.is_once = old.is_once;
        new.is_spent = old.is_spent || old.is_once && old.came_through();
        new.dependants = std::mem::take(&mut self.jobs[id].dependants);
        self.unfinished += usize::from(new.role != Role::Daemon);
        let old = std::mem::replace(&mut self.jobs[id], new);
        if !old.met_expectation() {
            self.failed_earlier.entry(id).or_insert(old);
        }
    }

    /// Counts the open waits afresh, and ends those for any of `ids` that has been decided.
    fn settle_decided(&mut self, ids: &[JobId], now: Time) {
        let is_open = |job: &&Job| !job.dependants.is_empty() && !job.is_decided();
        self.undecided = self.jobs.iter().filter(is_open).count();
        let decided = ids.iter().copied().filter(|&id| self.jobs[id].is_decided());
        for id in decided.collect::<Vec<_>>() {
            self.settle(id, now);
        }
    }

    /// The job as it is reported: from the first boot in which it failed, or else from the last.
    pub(super) fn reported(&self, id: JobId) -> &Job {
        self.failed_earlier.get(&id).unwrap_or(&self.jobs[id])
    }
}

impl Job {
    fn is_decided(&self) -> bool {
        match self.fate {
            Some((_, Fate::Crashed { returns })) => !returns,
            Some(_) => true,
            None => self.ready.is_some(),
        }
    }

    fn is_failed_setup(&self) -> bool {
        self.role == Role::Setup && self.fate.is_some() && !self.met_expectation()
    }
}
