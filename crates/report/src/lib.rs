//! What a run leaves for its user: `summary.json`, the closing table and `report.html`.

mod closing;
mod excerpt;
pub mod exploration;
mod failures;
pub mod html;
mod metrics;
mod pace;
mod ranks;
mod summary;
pub mod sweep;
pub mod text;

pub use closing::closing_table;
pub use failures::{boot_log, failures};
pub use summary::{
    CheckpointSummary, Ending, HostSummary, KernelIdentity, ProcessSummary, ResumedFrom, Summary,
};
