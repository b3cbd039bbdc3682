//! Radios: who hears whom as stations move, and how they share the air. A [`Medium`] is a pure
//! state machine, and decides everything with integers.
//!
//! The caller hands frames to [`Medium::send`], runs [`Medium::step`] for as long as no earlier
//! frame can still come, and takes what arrives from each station's [`Medium::inbox`].

mod air;
mod dcf;
mod geometry;
mod ideal;
mod index;
mod medium;
mod mobility;
mod propagation;
mod settings;
mod signal;
pub mod trace;

pub use air::Counters;
pub use geometry::{Length, Point, Speed};
pub use medium::{Medium, Member, SavedMedium};
pub use mobility::Track;
pub use propagation::reach;
pub use settings::{Access, LossChange, Motion, Propagation, Roaming, Settings, Waypoint};
pub use signal::Decibels;

/// A member's position in the list of a medium's members.
pub type StationId = usize;
