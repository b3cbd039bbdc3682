//! Where a simulation's output, captures and samples go, and where its guests' own files lie.

pub mod bursts;
mod cells;
mod contract;
mod folder;
mod home;
pub mod layout;
mod memory;
mod pcapng;
mod samples;
mod spool;
pub mod tree;

pub use contract::{HostFile, HostFolders, Sampled, Sink};
pub use folder::Folder;
pub use home::Home;
pub use memory::{Memory, Written};
pub use samples::Progress;
