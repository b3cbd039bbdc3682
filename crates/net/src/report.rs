//! What the media have done, for a run's outcome.

use netlapse_atm::Class;
use netlapse_units::Trail;
use serde::{Deserialize, Serialize};

use crate::TrafficCounters;

/// Each list goes by medium, and then in the scenario's order.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Report {
    /// The parts of the run's digest: a kind, a name, and hashes of all that it has carried.
    pub digests: Vec<(&'static str, String, [u64; 2])>,
    pub trails: Vec<PartTrail>,
    pub links: Vec<LinkOutcome>,
    pub radios: Vec<RadioOutcome>,
    pub circuits: Vec<CircuitOutcome>,
    pub traffic: Vec<TrafficOutcome>,
}

/// How one part of the run's digest came about. It is stored in the output folder.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct PartTrail {
    pub kind: String,
    pub name: String,
    /// The sender, for one direction of something.
    pub from: Option<String>,
    pub trail: Trail,
}

impl PartTrail {
    pub fn new(kind: &str, name: &str, from: Option<&str>, trail: &Trail) -> Self {
        Self {
            kind: kind.to_owned(),
            name: name.to_owned(),
            from: from.map(Into::into),
            trail: trail.clone(),
        }
    }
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
