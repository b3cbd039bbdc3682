//! Takes a run from its output folder to its summary: claim, run, conclude. Sweeps, the control
//! server and ranks are built on that.
//!
//! Nothing here prints, catches a signal or reads a command line. A [`Context`] stands for all that.

pub mod advise;
mod context;
pub mod control;
pub mod diff;
mod driven;
pub mod explore;
mod finished;
mod folder;
mod inputs;
pub mod pack;
mod packed;
mod privacy;
mod properties;
pub mod ranks;
mod recipe;
mod repeat;
mod run;
mod start;
mod status;
pub mod sweep;
mod words;

pub use context::{Context, Observer, Rescue};
pub use driven::{CHECK_INTERVAL, Driven, host_named};
pub use repeat::run;
pub use run::{Conclusion, Settings};
pub use start::{Branch, Start, plan};
pub use status::{Failure, Status};
