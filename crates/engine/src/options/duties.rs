//! What the ranks of a run are to do with their hosts' pages. It is the same on all.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use netlapse_scenario::NodeId;
use netlapse_units::Time;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Duties {
    /// When which node goes to which rank, in order of time. Of two at one time, the later wins.
    pub moves: Vec<(Time, NodeId, usize)>,
    /// Whether hosts also move by their load.
    pub rebalances: bool,
    /// Those that must stay where they are.
    pub fixed: Vec<NodeId>,
    /// Where each rank keeps its part of the checkpoints, and on how many ranks every page is.
    pub store: Option<(PathBuf, NonZeroUsize)>,
}

impl Duties {
    pub fn has_moves(&self) -> bool {
        self.rebalances || !self.moves.is_empty()
    }
}
