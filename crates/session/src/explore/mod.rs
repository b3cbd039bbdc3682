//! `netlapse explore`: runs the timelines that `netlapse_search` plans, and keeps what they find.
//!
//! `conduct` hands jobs to a `pool` of threads. Each has a `world`, which it rewinds for every
//! timeline. A `course` is one timeline in progress, and its `witness` hears all that guests say.

mod conduct;
mod course;
mod findings;
mod harness;
mod job;
mod judge;
mod memory;
mod pool;
mod processes;
mod queue;
mod ranks;
mod setting;
mod witness;
mod world;

pub use conduct::{Explored, Settings, explore};
pub use ranks::explore as explore_on_ranks;
