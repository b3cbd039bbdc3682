//! `report.html`: one file that holds a run's or a sweep's figures, and the code that draws them.
//!
//! These modules gather the figures and bound their size. The scripts in `assets/` draw them.

mod events;
mod exploration;
mod page;
mod processes;
mod radios;
mod run;
mod samples;
mod series;
mod sharing;
mod sources;
mod sweep;
mod topology;

use std::io;
use std::path::PathBuf;

pub use exploration::write_exploration;
pub use run::write_run;
pub use sweep::write_sweep;

/// The report's name in its folder.
pub const FILE: &str = "report.html";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read {0}: {1}")]
    Read(PathBuf, String),
    #[error("cannot write to {0}: {1}")]
    Write(PathBuf, io::Error),
}
