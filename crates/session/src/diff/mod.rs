//! Says why two runs differ, and where they part.

mod compare;
mod parting;
mod settings;

pub use compare::{Comparison, diff};
