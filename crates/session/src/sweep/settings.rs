//! What to sweep, and how.

use std::num::NonZeroUsize;
use std::ops::RangeInclusive;
use std::path::PathBuf;

use netlapse_units::Time;

/// The fields are the flags of `netlapse sweep`. There must be a `file`, or a `from`.
#[derive(Debug, Clone)]
pub struct Settings {
    /// The `netlapse` that does each run.
    pub program: PathBuf,
    pub file: Option<PathBuf>,
    pub seeds: Option<RangeInclusive<u64>>,
    pub set: Vec<String>,
    pub from: Option<PathBuf>,
    pub at: Option<Time>,
    pub out: Option<PathBuf>,
    pub fresh: bool,
    pub replace: bool,
    pub fail_fast: bool,
    pub jobs: Option<NonZeroUsize>,
    pub workers: Option<NonZeroUsize>,
}
