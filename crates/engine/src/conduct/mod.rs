//! The ways of running a simulation. Each owns what only it needs: a brake, gateways or peers.

pub mod driven;
mod free;
mod launch;
pub mod paced;
mod preflight;
pub mod ranked;
mod run;

pub use launch::{drive, run};
pub use preflight::MOST_HOSTS;
