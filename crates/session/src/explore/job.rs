//! What a world is asked to do, and what it answers.

use std::collections::BTreeMap;
use std::time::Duration;

use netlapse_engine::Ending;
use netlapse_properties::Property;
use netlapse_report::exploration::Story;
use netlapse_search::{Plan, Seen};
use netlapse_units::{Span, Time};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Job {
    pub goal: Goal,
    pub plan: Plan,
    /// `None` for the timeline with no fault, which sets it.
    pub norm: Option<Norm>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Goal {
    /// `branch` is when it parts from one that has been run.
    Run {
        timeline: u64,
        branch: Time,
    },
    Shrink {
        finding: usize,
        digest: String,
    },
}

/// How the timeline with no fault went.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Norm {
    pub start: Time,
    pub end: Time,
    /// The digest at `start`, if it repeats.
    pub opening: Option<String>,
    /// The tasks and drivers that had not ended by then, each with its host.
    pub endless: Vec<(String, String)>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Timeline {
    /// The faults that took effect.
    pub plan: Plan,
    /// With them, all else that a scenario needs in order to run the same.
    pub events: Vec<String>,
    pub norm: Norm,
    /// Empty if a guest was lost.
    pub digest: String,
    pub unrepeatable_because: Vec<String>,
    pub signs: BTreeMap<u64, Seen>,
    pub properties: Vec<Property>,
    pub failing: Option<Failing>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Failing {
    /// The same words for all timelines that fail alike.
    pub cause: String,
    pub detail: String,
    pub story: Story,
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Effort {
    pub simulated: Span,
    pub rewinds: u64,
    pub rewinding: Duration,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Done {
    pub goal: Goal,
    pub effort: Effort,
    /// An error ends the exploration.
    pub result: Result<Timeline, Ending>,
}
