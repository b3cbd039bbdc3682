//! An ATM network, cell by cell, as a pure state machine: frames go in, and deliveries come out.
//!
//! A *port* is one direction of a link, and a *flow* one direction of a circuit. Either has the
//! number `2 * index + end`, where `end` sends, so that `number ^ 1` is the opposite direction.

pub mod aal5;
mod abr;
mod cell;
mod feedback;
mod flow;
mod llc;
mod medium;
mod pace;
mod port;
mod queue;
mod route;
mod settings;
mod source;
pub mod wire;

pub use flow::Counters;
pub use medium::{Cargo, FlowSample, Medium, PortSample, Sample, SavedMedium, Tapped};
pub use port::PortCounters;
pub use route::Router;
pub use settings::*;
