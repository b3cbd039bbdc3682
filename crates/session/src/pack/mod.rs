//! Packs a finished run.

mod make;
mod privacy;
mod probe;

pub use make::{Receipt, Settings, pack};
