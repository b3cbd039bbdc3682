//! What was done with the hosts' pages, as the summary has it. None of it is repeatable.

use serde::{Deserialize, Serialize};

/// What keeping the page index current cost, over all ranks.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Watched {
    pub interval_seconds: f64,
    pub scans: u64,
    /// These two count the scans for checkpoints and migrations too.
    pub pages_hashed: u64,
    pub update_bytes: u64,
    pub wall_seconds: f64,
}

/// All that moved to other ranks at one instant.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Migration {
    pub virtual_seconds: f64,
    pub hosts: Vec<String>,
    /// The new rank of each.
    pub to: Vec<usize>,
    /// Those of their memory and disks that are not all zeros.
    pub pages: u64,
    pub pages_sent: u64,
    /// Everything that ranks sent each other.
    pub bytes_sent: u64,
    /// The ranks that sent pages.
    pub sources: Vec<usize>,
    pub wall_seconds: f64,
}
