//! The control server: JSON lines in, JSON lines out. See `docs/control.md`.

mod converse;
mod describe;
mod request;
mod serve;

pub use converse::{Client, converse, last_reply};
