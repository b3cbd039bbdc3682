//! What spreading a run over ranks cost. None of it is repeatable.

use std::time::Duration;

use netlapse_content::Sharing;
use netlapse_units::{Span, Time};
use serde::{Deserialize, Serialize};

/// All times are from time zero, or from where a resumed run goes on, and leave checkpoints out.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Costs {
    pub ranks: Vec<RankCost>,
    pub nodes: Vec<NodeCost>,
    pub rounds: u64,
    /// The shortest that there was during the run.
    pub limit: Option<Limit>,
    /// The sum over the rounds of the longest work in each: if each two ranks had been one, as it
    /// was, and if each had been two.
    pub longest: [Duration; 3],
    /// By checkpoint, from the partitioned index.
    pub sharing: Vec<(Time, Sharing)>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RankCost {
    pub machine: String,
    pub workers: usize,
    pub busy: Duration,
    pub waiting: Duration,
    pub bytes_sent: u64,
    /// Its deadlines, in a paced run.
    pub missed: Option<u64>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct NodeCost {
    pub name: String,
    pub rank: usize,
    /// For a host, its share of the time of the windows that it was due in.
    pub load: Option<Duration>,
}

/// What lets one rank affect another soonest.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Limit {
    pub latency: Span,
    /// `link`, or that of a medium.
    pub kind: String,
    pub name: String,
}
