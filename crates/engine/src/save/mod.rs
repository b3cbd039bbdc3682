//! Saves a whole run between two windows, and goes on from there. See `docs/checkpoints.md`.
//!
//! Every later release has to read what this one stores. So a checkpoint holds only `Saved*` types,
//! which say what a run is and not how it is kept in memory. They are CBOR with named fields: a new
//! field needs only `#[serde(default)]`, and any other change needs a new version and a migration.

pub mod blobs;
mod encoding;
pub mod files;
mod format1;
mod hosts;
mod jobs;
mod mirror;
mod needs;
mod path;
mod restore;
mod resume;
mod run;
mod saver;

pub use encoding::{decode_scenario, encode_scenario};
pub use hosts::SavedHost;
#[cfg(test)]
pub use jobs::SavedSupervisor;
pub use path::RawPath;
pub use resume::{Resumption, UNPACKED};
pub use saver::{Archive, Local, Saver};
