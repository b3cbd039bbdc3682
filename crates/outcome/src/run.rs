//! How a run ended, and what happened in it. Times are the scenario's.

use std::io;
use std::time::Duration;

use netlapse_inputs::Manifest;
use netlapse_net::PartTrail;
use netlapse_net::{CircuitOutcome, Damaged, LinkOutcome, RadioOutcome, TrafficOutcome};
use netlapse_scenario::Expect;
use netlapse_units::{Span, Time};
use serde::{Deserialize, Serialize};

use crate::{Costs, Pacing, Work};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Outcome {
    pub ending: Ending,
    /// Everything before this time has been run.
    pub virtual_time: Time,
    /// A hash of every frame, output byte and exit, each with its time, and of what is left in
    /// `/out`, in hexadecimal.
    pub digest: String,
    pub trails: Vec<PartTrail>,
    /// `None` with a guest kernel that does not tell, as the first release's.
    pub inputs: Option<Manifest>,
    /// Why the same seed may not give this digest again; empty if it will.
    pub unrepeatable_because: Vec<String>,
    /// In the scenario's order. Setup commands are not listed.
    pub processes: Vec<ProcessOutcome>,
    /// One entry a direction, in the scenario's order.
    pub links: Vec<LinkOutcome>,
    /// One for each member of each radio, as there is among `links`.
    pub radios: Vec<RadioOutcome>,
    /// One for each direction that sends.
    pub circuits: Vec<CircuitOutcome>,
    /// By name.
    pub traffic: Vec<TrafficOutcome>,
    pub hosts: Vec<HostOutcome>,
    pub gateways: Vec<GatewayOutcome>,
    /// Where `flows.csv` and `queues.csv` end, if they reached their limit.
    pub samples_stopped: Option<Time>,
    pub effort: Effort,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ending {
    /// Every process that is no daemon has ended or can never start, or a `setup` command failed.
    Finished,
    /// The scenario's `until` came first.
    Until,
    Interrupted,
    /// The scenario asks for what cannot be done, such as an unknown sysctl, or no longer fits the
    /// run that is being replayed.
    Refused(String),
    /// netlapse or the machine failed. The message names the host, if one is to blame.
    Failed(String),
}

impl From<io::Error> for Ending {
    fn from(error: io::Error) -> Self {
        Self::Failed(error.to_string())
    }
}

impl From<Damaged> for Ending {
    fn from(error: Damaged) -> Self {
        Self::Failed(format!("the network's saved state is damaged: {error}"))
    }
}

impl From<netlapse_content::Error> for Ending {
    fn from(error: netlapse_content::Error) -> Self {
        Self::Failed(error.to_string())
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProcessOutcome {
    pub host: String,
    pub name: String,
    pub daemon: bool,
    /// An event ran it.
    pub is_command: bool,
    /// It has yet to end for good.
    pub is_pending: bool,
    pub expect: Expect,
    pub started: Option<Time>,
    /// When a daemon counted as up.
    pub ready: Option<Time>,
    /// With neither `exit` nor `signal`, this is when its host crashed.
    pub ended: Option<Time>,
    pub exit: Option<u8>,
    pub signal: Option<u8>,
    /// How often it started again by its `restart`, in its host's last boot.
    pub restarts: u32,
    /// How it missed its expectation, as words that follow its name; `None` if it met it.
    pub problem: Option<String>,
}

/// What has passed through one gateway. Bytes are those of frames, or of a port's payload.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct GatewayOutcome {
    pub name: String,
    pub kind: String,
    /// The address that it listens on, or its device.
    pub at: String,
    /// TCP connections, or UDP clients.
    pub flows: u64,
    pub bytes_in: u64,
    pub bytes_out: u64,
    /// Frames and datagrams that were foreign, or that the real machine would not take.
    pub dropped: u64,
}

impl GatewayOutcome {
    pub fn count_out(&mut self, bytes: usize, written: io::Result<usize>) {
        match written {
            Ok(_) => self.bytes_out += bytes as u64,
            Err(_) => self.dropped += 1,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct HostOutcome {
    pub name: String,
    /// For each core, how long it was not idle since time zero.
    pub busy: Vec<Span>,
    /// How many bursts were cut short at `spin_limit`.
    pub cut_bursts: u64,
    /// Which `setup` command failed, and how.
    pub setup_problem: Option<String>,
}

/// What the run cost. None of it is repeatable.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Effort {
    /// The most workers that ran guests at once.
    pub workers: usize,
    /// Wall time up to time zero, or until a resumed run goes on.
    pub startup: Duration,
    /// Wall time from time zero to the ending.
    pub running: Duration,
    pub work: Work,
    pub pacing: Option<Pacing>,
    pub windows: u64,
    /// How often a guest was woken.
    pub turns: u64,
    pub checkpoints: Vec<CheckpointTaken>,
    pub watched: Option<crate::Watched>,
    pub migrations: Vec<crate::Migration>,
    pub ranks: Option<Costs>,
    pub standstills: Vec<Standstill>,
}

/// A process has kept virtual time from moving, or nearly so.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Standstill {
    pub host: String,
    /// As `host.process`, or in words if the scenario did not start it.
    pub process: String,
    pub command: String,
    /// The longest that it has gone on for, in real time.
    pub wall_seconds: u64,
    pub reason: String,
}

impl std::fmt::Display for Standstill {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            out,
            "virtual time stood still for {} s, on host {}: {} (`{}`) {}",
            self.wall_seconds, self.host, self.process, self.command, self.reason
        )
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct CheckpointTaken {
    pub time: Time,
    /// Those of memory and files that are not all zeros.
    pub pages: u64,
    /// How many distinct ones the store lacked.
    pub new_pages: u64,
    /// How many went from one rank to another.
    pub pages_sent: u64,
    /// How much the store grew.
    pub bytes: u64,
    pub wall: Duration,
}

impl Outcome {
    /// Whether every setup command succeeded and every process met its expectation.
    pub fn expectations_met(&self) -> bool {
        self.hosts.iter().all(|host| host.setup_problem.is_none())
            && self.processes.iter().all(|it| it.problem.is_none())
    }
}
