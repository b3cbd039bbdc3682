//! Folders that cover a host's own, and the volumes that hosts share.

use std::path::PathBuf;

use netlapse_units::Size;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Mount {
    /// An absolute path in the guest, other than `/`.
    pub path: String,
    pub backing: Backing,
    /// A new folder or an empty volume takes what the host's image has at `path`.
    pub is_filled: bool,
    pub is_read_only: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Backing {
    /// The absolute path of a folder on this machine, which existed at loading.
    Folder(PathBuf),
    Memory(Size),
    /// The name of a folder on the host's disk.
    Disk(String),
    /// An index into [`crate::Scenario::volumes`].
    Volume(usize),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Volume {
    pub name: String,
    pub size: Size,
    /// The absolute path of a folder on this machine, with its first contents.
    pub from: Option<PathBuf>,
}
