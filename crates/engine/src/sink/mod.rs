//! Where a simulation's output, captures and samples go, and where its guests' own files lie.

pub mod bursts;
mod captures;
mod contract;
mod folder;
mod home;
pub mod layout;
mod memory;
mod samples;
mod spool;
pub mod tree;

pub use contract::{HostFile, HostFolders, Progress, Sampled, Sink};
pub use folder::Folder;
pub use home::Home;
pub use memory::{Memory, Nowhere, Written};
