//! The supervisor as it is stored: what has changed since the scenario set it up.

use std::collections::BTreeMap;

use netlapse_agent::Status;
use netlapse_scenario::{Expect, NodeId, Scenario};
use netlapse_units::Time;
use serde::{Deserialize, Serialize};

use super::mirror::mirror;
use crate::supervisor::{Errand, Exit, Fate, Job, Step, Supervisor};

/// Jobs are numbered through all hosts, in the scenario's order.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct SavedSupervisor {
    jobs: Vec<SavedJob>,
    agenda: Vec<(Time, SavedStep)>,
    undecided: usize,
    unfinished: usize,
    last_finish: Time,
    stop: Option<Time>,
    halt: Option<Time>,
    boots_ahead: BTreeMap<NodeId, usize>,
    failed_earlier: BTreeMap<usize, SavedJob>,
    #[serde(default)]
    errands: BTreeMap<(NodeId, usize), SavedErrand>,
    #[serde(default)]
    errands_ahead: usize,
    /// By trigger: the line that has set it off, and whether its event has happened.
    #[serde(default)]
    fuses: Vec<(Option<(Time, usize)>, bool)>,
}

impl SavedSupervisor {
    pub fn of(live: &Supervisor) -> Self {
        let Supervisor {
            ref jobs,
            ref agenda,
            undecided,
            unfinished,
            last_finish,
            stop,
            halt,
            ref boots_ahead,
            ref failed_earlier,
            ref errands,
            errands_ahead,
            ref fuses,
            last_event: _,
            first_jobs: _,
            has_tasks: _,
            until: _,
            held: _,
        } = *live;
        let failed = failed_earlier.iter();
        Self {
            jobs: jobs.iter().map(SavedJob::of).collect(),
            agenda: agenda.iter().map(|&(at, it)| (at, it.into())).collect(),
            undecided,
            unfinished,
            last_finish,
            stop,
            halt,
            errands: errands
                .iter()
                .map(|(&key, it)| (key, it.clone().into()))
                .collect(),
            errands_ahead,
            fuses: fuses.iter().map(|it| (it.lit, it.is_spent)).collect(),
            boots_ahead: boots_ahead.clone(),
            failed_earlier: failed.map(|(&id, job)| (id, SavedJob::of(job))).collect(),
        }
    }

    /// `None` if the scenario has other jobs.
    pub fn restore(self, scenario: &Scenario) -> Option<Supervisor> {
        let mut new = Supervisor::new(scenario);
        for (fuse, saved) in new.fuses.iter_mut().zip(self.fuses) {
            (fuse.lit, fuse.is_spent) = saved;
        }
        if new.jobs.len() != self.jobs.len() {
            return None;
        }
        let (jobs, agenda) = (
            self.jobs.into_iter().zip(&new.jobs),
            self.agenda.into_iter(),
        );
        let failed = self.failed_earlier.into_iter();
        let failed = failed.map(|(id, job)| Some((id, job.restore(new.jobs.get(id)?))));
        Some(Supervisor {
            failed_earlier: failed.collect::<Option<_>>()?,
            jobs: jobs.map(|(job, new)| job.restore(new)).collect(),
            agenda: agenda.map(|(at, step)| (at, step.into())).collect(),
            undecided: self.undecided,
            unfinished: self.unfinished,
            last_finish: self.last_finish,
            stop: self.stop,
            halt: self.halt,
            boots_ahead: self.boots_ahead,
            errands: self
                .errands
                .into_iter()
                .map(|(key, it)| (key, it.into()))
                .collect(),
            errands_ahead: self.errands_ahead,
            ..new
        })
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct SavedJob {
    at: Time,
    stop_at: Option<Time>,
    expect: SavedExpect,
    dependants: Vec<usize>,
    waits: usize,
    ordered: bool,
    stopped: bool,
    started: Option<(Time, u32)>,
    ready: Option<Time>,
    fate: Option<(Time, SavedFate)>,
    #[serde(default)]
    restarts: u32,
    #[serde(default)]
    resting: Option<SavedExit>,
    #[serde(default)]
    is_killed: bool,
    #[serde(default)]
    is_spent: bool,
}

impl SavedJob {
    fn of(live: &Job) -> Self {
        let Job {
            at,
            stop_at,
            expect,
            dependants,
            waits,
            ordered,
            stopped,
            started,
            ready,
            fate,
            restarts,
            resting,
            is_killed,
            is_spent,
            is_once: _,
            host: _,
            number: _,
            role: _,
            delay: _,
            probed: _,
            is_ready_once_ended: _,
            stop_signals: _,
        } = live.clone();
        Self {
            at,
            stop_at,
            expect: expect.into(),
            dependants,
            waits,
            ordered,
            stopped,
            started,
            ready,
            fate: fate.map(|(time, fate)| (time, fate.into())),
            restarts,
            resting: resting.map(Into::into),
            is_killed,
            is_spent,
        }
    }

    fn restore(self, new: &Job) -> Job {
        Job {
            at: self.at,
            stop_at: self.stop_at,
            expect: self.expect.into(),
            dependants: self.dependants,
            waits: self.waits,
            ordered: self.ordered,
            stopped: self.stopped,
            started: self.started,
            ready: self.ready,
            fate: self.fate.map(|(time, fate)| (time, fate.into())),
            restarts: self.restarts,
            resting: self.resting.map(Into::into),
            is_killed: self.is_killed,
            is_spent: self.is_spent,
            ..*new
        }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct SavedErrand {
    started: Option<Time>,
    fate: Option<(Time, SavedFate)>,
    is_cancelled: bool,
}

mirror!(struct Errand = SavedErrand {
    started, is_cancelled, fate = fate.map(|(time, fate)| (time, fate.into())),
});

#[derive(Debug, Clone, Serialize, Deserialize)]
enum SavedStep {
    Settle(usize),
    Start(usize),
    Stop(usize),
}

mirror!(enum Step = SavedStep { Settle(job), Start(job), Stop(job) });

#[derive(Debug, Clone, Serialize, Deserialize)]
enum SavedExpect {
    Exit(u8),
    Signal(u8),
    Any,
}

mirror!(enum Expect = SavedExpect { Exit(code), Signal(number), Any });

#[derive(Debug, Clone, Serialize, Deserialize)]
enum SavedFate {
    Ended(SavedExit),
    NotStarted(String),
    Abandoned { cause: usize },
    Overtaken,
    Crashed { returns: bool },
}

mirror!(enum Fate = SavedFate {
    Ended(exit), NotStarted(why), Abandoned { cause }, Overtaken, Crashed { returns },
});

#[derive(Debug, Clone, Serialize, Deserialize)]
struct SavedExit {
    status: SavedStatus,
    out_of_memory: bool,
}

mirror!(struct Exit = SavedExit { status, out_of_memory });

#[derive(Debug, Clone, Serialize, Deserialize)]
enum SavedStatus {
    Exit(u8),
    Signal(u8),
}

mirror!(enum Status = SavedStatus { Exit(code), Signal(number) });
