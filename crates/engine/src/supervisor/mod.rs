//! Decides when processes start and stop, and when the run ends. It does no I/O.
//!
//! Hosts report facts in no fixed order, and ahead of each other. So a fact changes only its own
//! job, and acts on others through the agenda, [`REACTION`] later. Since no horizon passes a step of
//! the agenda, each step sees exactly the facts before it, however the run is cut into windows.

mod agenda;
mod errands;
mod held;
mod job;
mod power;
#[cfg(test)]
mod tests;
mod triggers;
mod verdict;

pub use agenda::{Action, GRACE, REACTION, Step, Supervisor};
pub use job::{Errand, Exit, Fact, Fate, Job};
