//! What a run's guests learn from this machine. See `docs/inputs.md`.
//!
//! A [`View`] says where guests see the machine's folders. Their kernels keep every answer in one
//! `catalog`, which a [`Recorder`] turns into a [`Manifest`]. A [`Machine`] answers the same
//! questions again, to tell what has changed, and a [`pack`] carries the answers elsewhere.

mod catalog;
mod difference;
mod hashes;
mod machine;
mod manifest;
mod name;
pub mod pack;
mod recorder;
mod view;

pub use catalog::{Catalog, Lacking};
pub use difference::{Difference, list};
pub use hashes::{Hash, hash_file};
pub use machine::{HIDDEN_VARIABLE, Machine, own_output};
pub use manifest::{Cpu, FILE, Facts, Kind, Manifest, Origin};
pub use name::Name;
pub use recorder::Recorder;
pub use view::View;
