//! What the media have done, for a run's outcome.

use netlapse_atm::Class;
use serde::{Deserialize, Serialize};

use crate::TrafficCounters;

/// Each list goes by medium, and then in the scenario's order.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Report {
    /// The parts of the run's digest: a kind, a name, and hashes of all that it has carried.
    pub digests: Vec<(&'static str, String, [u64; 2])>,
    pub links: Vec<LinkOutcome>,
    pub radios: Vec<RadioOutcome>,
    pub circuits: Vec<CircuitOutcome>,
    pub traffic: Vec<TrafficOutcome>,
}

/// What one sender put on any medium.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LinkOutcome {
    pub name: String,
    pub from: String,
    pub to: String,
    pub packets: u64,
    pub bytes: u64,
    pub dropped: u64,
    pub marked: u64,
    pub collisions: u64,
}

/// What one member did on a radio, beyond its [`LinkOutcome`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct RadioOutcome {
    pub name: String,
    pub host: String,
    pub received: u64,
    pub retries: u64,
    pub collisions: u64,
    /// With `undelivered`, this makes up what was dropped.
    pub refused: u64,
    pub undelivered: u64,
}

/// What one sending direction of a circuit did.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CircuitOutcome {
    pub name: String,
    pub from: String,
    pub to: String,
    pub class: Class,
    #[serde(flatten)]
    pub counters: netlapse_atm::Counters,
    /// In all of its switches together.
    pub mean_queue_seconds: f64,
}

/// Its seconds come from whole nanoseconds, so they are never NaN.
impl Eq for CircuitOutcome {}

/// One stream of background traffic.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct TrafficOutcome {
    pub name: String,
    pub from: String,
    pub to: String,
    pub counters: TrafficCounters,
}
