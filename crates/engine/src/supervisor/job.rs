//! A setup command or a process, and what has become of it.

use netlapse_agent::Status;
use netlapse_scenario::{Expect, NodeId, Ready, Scenario};
use netlapse_units::{Span, Time};
use serde::{Deserialize, Serialize};

use crate::jobs::{SIGKILL, SIGTERM, Work};

/// An index into the supervisor's jobs.
pub type JobId = usize;

const SIGINT: u8 = 2;

/// Ranks send these to each other. No checkpoint holds one.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Fact {
    Started {
        session: u32,
    },
    NotStarted(String),
    Ready,
    /// It has ended, and is to start again.
    Resting(Exit),
    Ended(Exit),
    /// It has printed a trigger's line.
    Sighted {
        trigger: usize,
        watch: usize,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Exit {
    pub status: Status,
    pub out_of_memory: bool,
}

impl Exit {
    pub const SUCCESS: Self = Self {
        status: Status::Exit(0),
        out_of_memory: false,
    };
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Setup,
    /// A process that is no daemon.
    Task,
    Daemon,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Fate {
    Ended(Exit),
    NotStarted(String),
    /// A job that it waited for did not come through.
    Abandoned {
        cause: JobId,
    },
    /// Its `stop_at` came while it waited.
    Overtaken,
    /// Its host lost power, and may be known to boot again.
    Crashed {
        returns: bool,
    },
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Job {
    pub host: NodeId,
    pub number: usize,
    pub role: Role,
    pub at: Time,
    /// From the end of its last wait to its start.
    pub delay: Span,
    pub stop_at: Option<Time>,
    pub expect: Expect,
    /// It has a test of readiness.
    pub probed: bool,
    /// That test is that it ends as expected.
    pub is_ready_once_ended: bool,
    /// The signals that its `stop_at` may end it with.
    pub stop_signals: [u8; 3],
    /// Those that have yet to hear how it did.
    pub dependants: Vec<JobId>,
    /// How many jobs it still waits for.
    pub waits: usize,
    /// The agent has been told to start it.
    pub ordered: bool,
    /// The agent has been told to stop it.
    pub stopped: bool,
    /// With its session.
    pub started: Option<(Time, u32)>,
    pub ready: Option<Time>,
    pub fate: Option<(Time, Fate)>,
    pub restarts: u32,
    /// How it last ended, while it waits to start again.
    pub resting: Option<Exit>,
    /// An event has told it to end, since it last started.
    pub is_killed: bool,
    /// A later boot skips it once it has succeeded.
    pub is_once: bool,
    /// It has, in an earlier boot.
    pub is_spent: bool,
}

impl Job {
    pub fn new(host: NodeId, number: usize, work: Work<'_>) -> Self {
        let setup = Self {
            host,
            number,
            role: Role::Setup,
            at: Time::ZERO,
            delay: Span::ZERO,
            stop_at: None,
            expect: Expect::Exit(0),
            probed: false,
            is_ready_once_ended: false,
            stop_signals: [SIGTERM; 3],
            dependants: Vec::new(),
            waits: 0,
            ordered: false,
            stopped: false,
            started: None,
            ready: None,
            fate: None,
            restarts: 0,
            resting: None,
            is_killed: false,
            is_once: false,
            is_spent: false,
        };
        match work {
            Work::Setup(..) => setup,
            Work::Process(process) => Self {
                role: if process.daemon {
                    Role::Daemon
                } else {
                    Role::Task
                },
                at: process.at,
                delay: process.delay,
                stop_at: process.stop_at,
                expect: process.expect,
                probed: process.ready.is_some(),
                is_ready_once_ended: process.ready == Some(Ready::Ended),
                stop_signals: match (process.stop_signal.unwrap_or(SIGTERM), process.is_pid1) {
                    // Linux tells of an init that has halted as if SIGINT had ended it.
                    (signal, true) => [signal, SIGINT, SIGKILL],
                    (signal, false) => [signal; 3],
                },
                ..setup
            },
        }
    }

    pub fn met_expectation(&self) -> bool {
        let Some((_, Fate::Ended(exit))) = self.fate else {
            return self.crashed();
        };
        self.allows(exit)
    }

    pub fn allows(&self, exit: Exit) -> bool {
        let expected = match self.expect {
            Expect::Any => true,
            Expect::Exit(code) => exit.status == Status::Exit(code),
            Expect::Signal(signal) => exit.status == Status::Signal(signal),
        };
        // A program that catches SIGTERM picks its own status, and many pick 1 or 143.
        let obeyed = match exit.status {
            Status::Exit(_) => true,
            Status::Signal(signal) => self.stop_signals.contains(&signal),
        };
        expected || self.is_killed || (self.stopped && obeyed && !exit.out_of_memory)
    }

    pub fn crashed(&self) -> bool {
        matches!(self.fate, Some((_, Fate::Crashed { .. })))
    }

    /// Whether those that wait for it may start.
    pub fn came_through(&self) -> bool {
        match self.role {
            Role::Daemon => self.ready.is_some(),
            Role::Setup | Role::Task => self.met_expectation() && !self.crashed(),
        }
    }
}

/// All jobs with their dependencies, and the first of each host followed by their count.
pub fn list(scenario: &Scenario) -> (Vec<Job>, Vec<JobId>) {
    let (mut jobs, mut first_jobs) = (Vec::new(), vec![0]);
    for (id, _, host) in scenario.hosts() {
        let all = Work::all(host).enumerate();
        jobs.extend(all.map(|(number, work)| Job {
            is_once: host.setup_once.contains(&number),
            ..Job::new(id, number, work)
        }));
        first_jobs.push(jobs.len());
    }
    for id in 0..jobs.len() {
        for cause in causes(scenario, &first_jobs, jobs[id].host, jobs[id].number) {
            jobs[cause].dependants.push(id);
            jobs[id].waits += 1;
        }
    }
    (jobs, first_jobs)
}

/// The jobs that one waits for.
pub fn causes(scenario: &Scenario, first_jobs: &[JobId], id: NodeId, number: usize) -> Vec<JobId> {
    let host = |id: NodeId| scenario.nodes[id].host().expect("a job is a host's");
    let setup_before = number.min(host(id).setup.len()).checked_sub(1);
    let setup_before = setup_before.map(|before| first_jobs[id] + before);
    let after = match Work::of(host(id), number) {
        Work::Setup(..) => &[][..],
        Work::Process(process) => &process.after,
    };
    let first_process = |id: NodeId| first_jobs[id] + host(id).setup.len();
    let after = after.iter().map(|it| first_process(it.host) + it.process);
    after.chain(setup_before).collect()
}

/// A command that an event runs.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Errand {
    pub started: Option<Time>,
    pub fate: Option<(Time, Fate)>,
    pub is_cancelled: bool,
}

impl Errand {
    pub fn met_expectation(&self) -> bool {
        match &self.fate {
            _ if self.is_cancelled => true,
            Some((_, Fate::Ended(exit))) => exit.status == Status::Exit(0),
            Some((_, Fate::Crashed { .. })) => true,
            _ => false,
        }
    }
}
