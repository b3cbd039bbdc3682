//! Numbers to be read from what processes print.

use super::ProcessId;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Metric {
    pub name: String,
    /// At least one.
    pub processes: Vec<ProcessId>,
    /// Whether it is in standard error, and not in standard output.
    pub in_stderr: bool,
    pub finder: Finder,
    /// Makes one number of those that one process printed.
    pub matches: Statistic,
    /// Makes one number of those of all the processes.
    pub members: Statistic,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Finder {
    /// Keys, positions and `*`, joined by dots.
    Json(String),
    /// It has one group.
    Regex(String),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Statistic {
    First,
    Last,
    Mean,
    Median,
    Min,
    Max,
    Sum,
    /// Jain's index.
    Fairness,
}
