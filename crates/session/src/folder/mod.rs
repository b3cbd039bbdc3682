//! The output folder: who may take it, and what becomes of what it held.

mod error;
mod handover;
mod left;
mod marker;
mod output;
mod survey;
mod tree;
mod written;

pub use error::FolderError;
pub use marker::{MARKER, make_scratch, wait_until_free};
pub use output::{Claim, OutputFolder, default_path};
pub use tree::remove;
pub use written::{
    CONTROL_LOG, EXPLORATION, FINDINGS, HISTORY_EDN, HISTORY_JSON, RECIPE, RECORDING,
    SEARCH_MEMORY, SUMMARY, SWEEP_MEMORY, TRAILS, Written, is_of_sweep,
};
