//! Sweeps: seeds times values, each a `run` or a `resume` in a process of its own.

mod conduct;
mod folder;
mod grid;
mod job;
mod origin;
mod settings;
mod witness;

pub use conduct::{Swept, Tally, sweep};
pub use settings::Settings;
