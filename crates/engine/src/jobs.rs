//! What runs on a host, and how it is numbered: its jobs, which are the setup commands and then the
//! processes, and the commands of a driver.

use netlapse_agent::ProcessId;
use netlapse_scenario::{self as scenario, Command, Host, NodeId};
use netlapse_units::Time;

pub const SIGKILL: u8 = 9;
pub const SIGTERM: u8 = 15;

/// SIGINT, SIGQUIT, SIGKILL and SIGTERM.
pub const ENDING_SIGNALS: [u8; 4] = [2, 3, 9, 15];

/// A job has two output streams, and their numbers have 16 bits.
pub const MOST_JOBS: usize = 1 << 15;

/// What the scenario says of one of a host's jobs.
#[derive(Debug, Clone, Copy)]
pub enum Work<'a> {
    /// With its position, from 1.
    Setup(usize, &'a Command),
    Process(&'a scenario::Process),
}

impl<'a> Work<'a> {
    /// By number.
    pub fn all(host: &'a Host) -> impl Iterator<Item = Self> {
        (0..Self::count(host)).map(|number| Self::of(host, number))
    }

    pub fn count(host: &Host) -> usize {
        host.setup.len() + host.processes.len()
    }

    pub fn of(host: &'a Host, number: usize) -> Self {
        match number.checked_sub(host.setup.len()) {
            Some(index) => Self::Process(&host.processes[index]),
            None => Self::Setup(number + 1, &host.setup[number]),
        }
    }

    pub fn process(self) -> Option<&'a scenario::Process> {
        match self {
            Self::Setup(..) => None,
            Self::Process(process) => Some(process),
        }
    }

    /// Names its output files. A process's name cannot hold a dot.
    pub fn name(self) -> String {
        match self {
            Self::Setup(position, _) => format!("setup.{position}"),
            Self::Process(process) => process.name.clone(),
        }
    }
}

/// A setup command, a process or a command.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Process {
    pub host: NodeId,
    /// What its agent knows it as.
    pub(crate) number: u32,
}

impl Process {
    pub(crate) fn new(host: NodeId, number: usize) -> Self {
        let number = number.try_into().expect("commands would fill memory first");
        Self { host, number }
    }
}

/// The index of the command that the agent knows as `id`. Their ids follow those of all jobs.
pub fn command_index(id: ProcessId) -> Option<usize> {
    (id as usize).checked_sub(MOST_JOBS)
}

/// Names a command's output files, as `setup.1` does a setup command's.
pub fn command_name(index: usize) -> String {
    format!("command.{}", index + 1)
}

/// What has become of a process or a command.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Progression {
    pub started: Option<Time>,
    pub ready: Option<Time>,
    pub ended: Option<(Time, End)>,
}

impl Progression {
    pub fn was_crashed(&self) -> bool {
        matches!(self.ended, Some((_, End::Crashed)))
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum End {
    Exit(u8),
    Signal(u8),
    /// With the reason.
    NotStarted(String),
    /// Its host lost power.
    Crashed,
}

impl From<netlapse_agent::Status> for End {
    fn from(status: netlapse_agent::Status) -> Self {
        match status {
            netlapse_agent::Status::Exit(code) => Self::Exit(code),
            netlapse_agent::Status::Signal(signal) => Self::Signal(signal),
        }
    }
}
