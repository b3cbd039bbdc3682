//! The simulation: guests, a network and what is known of both, moved on window by window.
//!
//! It opens no file, and knows nothing of how it is being run. What it produces goes to a
//! [`Sink`](crate::sink::Sink), and its caller says how far it may go.

mod commands;
mod dues;
mod events;
mod fault;
mod fleet;
mod harm;
mod journals;
mod ledger;
mod moving;
mod news;
mod parts;
mod power;
mod ready;
mod reloading;
mod snapshot;
mod splitter;
mod startup;
mod state;
mod summary;
mod windows;

pub use commands::Command;
pub use fleet::Disks;
pub use moving::Arrival;
pub use news::{News, Output, Step, Topic};
pub use parts::{Setup, Sim};
pub use snapshot::{Memories, Snapshot, Survey, Used};
pub use state::{HostState, Life, Pending, State};
pub use windows::Brake;
