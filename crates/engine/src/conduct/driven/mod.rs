//! Lets a caller step a run, and act on it between steps. See `docs/control.md`.
//!
//! A stop is like an event: everything before its time has run, and nothing else has.

mod kept_out;
mod lines;
mod marks;
mod processes;
mod session;
mod stepping;
mod watching;

pub use lines::Line;
pub use marks::Mark;
pub use session::{Denial, Driven, Driver, Session};
pub use stepping::{Goal, Reached};
