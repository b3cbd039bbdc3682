//! Packs a finished run.

mod make;
mod probe;

pub use make::{Receipt, Settings, pack};
