//! Page hashes, sharing queries, services over pages, and the checkpoint store.
//!
//! This follows Lei Xia, *ConCORD: Tracking and Exploiting Cross-Node Memory Content Redundancy
//! in Large-Scale Parallel Systems*. [`scan`] hashes a [`Memory`] into a [`Table`]. An [`Index`]
//! of tables answers queries, and a [`service`] acts on each distinct page once. The checkpoint
//! [`Writer`] is such a service, and [`Store`] reads what it wrote. [`live`] has the index and the
//! services that span many machines.
//!
//! ```
//! use std::num::NonZeroUsize;
//! use netlapse_content::{Bytes, Snapshot, Store, Writer};
//! use netlapse_units::Time;
//!
//! # let run = tempfile::tempdir()?;
//! let (folder, threads) = (run.path().join("checkpoints"), NonZeroUsize::MIN);
//! let mut writer = Writer::create(&folder)?;
//! let mut snapshot = Snapshot::new(Time::from_secs(60));
//! // For a guest: SparseFile::new(&ram, free_spans)?
//! snapshot.host("web1", Bytes::new(vec![7; 8192]));
//! snapshot.host("web2", Bytes::new(vec![7; 4096]));
//! snapshot.group("web", ["web1", "web2"]);
//! snapshot.blob("engine", Bytes::new(b"any state".as_slice()));
//! assert_eq!(writer.save(&snapshot, threads)?.new_pages, 2);
//!
//! let store = Store::open(&folder, None)?;
//! let checkpoint = store.last()?;
//! assert_eq!(checkpoint.read_blob("engine", threads)?, b"any state");
//! let rams = checkpoint.restore_hosts(threads)?;
//! assert_eq!(rams[0].metadata()?.len(), 8192);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! A function that takes `threads` works on the calling thread and starts the others itself.
//! They inherit the caller's CPU affinity, so do not call it from a pinned thread.

#![forbid(unsafe_code)]

mod cluster;
mod error;
mod hash;
mod index;
pub mod live;
mod memory;
mod packing;
mod parallel;
pub mod service;
mod store;
mod table;
mod tally;

pub use cluster::{Alone, Cluster};
pub use error::{Error, Result};
pub use hash::Hash;
pub use index::{HostId, Index, Place};
pub use memory::{Bytes, Mappings, Memory, Overlay, Part, Process, SparseFile};
pub use store::{
    Checkpoint, FOLDER, FORMAT_VERSION, Group, Image, Saved, Snapshot, SpreadWriter, Store,
    StoredMemory, Writer, parts,
};
pub use table::{BlockSize, PAGE, Page, Table, scan};
pub use tally::{Copies, Counting, Sharing, Tally};

/// Netlapse runs on x86-64 alone, where this loses nothing.
fn to_usize(number: u64) -> usize {
    usize::try_from(number).expect("addresses have 64 bits")
}
