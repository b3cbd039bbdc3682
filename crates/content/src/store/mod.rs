//! The checkpoint store. `docs/checkpoint-format.md` describes its files.

mod checkpoint;
mod draft;
mod format;
mod gathered;
mod listing;
mod manifest;
pub mod parts;
mod reader;
mod restore;
mod spread;
mod stored_memory;
mod writer;

pub use checkpoint::Checkpoint;
pub use format::{FOLDER, FORMAT_VERSION};
pub use manifest::{Group, Image};
pub use reader::Store;
pub use spread::SpreadWriter;
pub use stored_memory::StoredMemory;
pub use writer::{Saved, Snapshot, Writer};

/// Distinct pages are numbered from zero, in the order that they lie in the store's files.
type PageNumber = u64;
