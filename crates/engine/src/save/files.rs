//! The output so far, as a list of entries and a blob for each file.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File, Permissions};
use std::io;
use std::iter::once;
use std::num::NonZeroUsize;
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use netlapse_agent::deep::{self, reach};
use netlapse_content::{Checkpoint, Error, Image, Result, Snapshot, SparseFile};
use serde::{Deserialize, Serialize};

use super::blobs;
use super::path::RawPath;
use crate::sink::tree;

/// A folder comes before what it holds.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SavedEntry {
    /// From the output folder.
    path: RawPath,
    kind: Kind,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
enum Kind {
    Folder {
        mode: u32,
    },
    File {
        mode: u32,
    },
    Symlink {
        target: RawPath,
    },
    /// Another name for the file of an earlier entry.
    HardLink {
        first: RawPath,
    },
}

impl From<tree::Entry> for SavedEntry {
    fn from(entry: tree::Entry) -> Self {
        let kind = match entry.kind {
            tree::Kind::Folder { mode } => Kind::Folder { mode },
            tree::Kind::File { mode, .. } => Kind::File { mode },
            tree::Kind::Symlink { target } => Kind::Symlink {
                target: RawPath::new(target),
            },
            tree::Kind::HardLink { first } => Kind::HardLink {
                first: RawPath::new(first),
            },
        };
        let path = RawPath::new(entry.path);
        Self { path, kind }
    }
}

impl SavedEntry {
    pub fn file(path: &Path) -> Self {
        let (path, kind) = (RawPath::new(path), Kind::File { mode: 0o600 });
        Self { path, kind }
    }

    pub fn path(&self) -> &Path {
        self.path.path()
    }

    pub fn is_file(&self) -> bool {
        matches!(self.kind, Kind::File { .. })
    }

    pub fn is_folder(&self) -> bool {
        matches!(self.kind, Kind::Folder { .. })
    }

    /// Makes it under `out`. A file gets `size` bytes of zeros.
    pub fn make(&self, out: &Path, size: u64) -> io::Result<()> {
        let path = &*reach(&out.join(self.path()))?;
        // Only for the eyes of the folder's owner, and not every file system has modes.
        let set_mode = |mode| drop(fs::set_permissions(path, Permissions::from_mode(mode)));
        match &self.kind {
            Kind::Folder { mode } => fs::create_dir_all(path).map(|()| set_mode(*mode)),
            Kind::File { mode } => File::create(path)?.set_len(size).map(|()| set_mode(*mode)),
            Kind::Symlink { target } => symlink(target.path(), path),
            Kind::HardLink { first } => fs::hard_link(&*reach(&out.join(first.path()))?, path),
        }
    }
}

pub fn open_to_write(path: &Path) -> io::Result<File> {
    File::options().write(true).open(&*reach(path)?)
}

pub fn cannot(verb: &str, path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |cause| Error::io(format!("{verb} {}", path.display()), cause)
}

/// `top` and all that it holds, with paths from `root`.
pub fn list(root: &Path, top: &Path) -> Result<Vec<SavedEntry>> {
    let folder = root.join(top);
    let read = || Ok((folder.metadata()?.mode() & 0o7777, tree::list(root, top)?));
    let (mode, held) = read().map_err(|cause: io::Error| cannot("read", &folder)(cause))?;
    let (path, kind) = (RawPath::new(top), Kind::Folder { mode });
    let held = held.into_iter().map(SavedEntry::from);
    Ok(once(SavedEntry { path, kind }).chain(held).collect())
}

/// A file's contents, however deep it lies.
pub fn contents(path: PathBuf) -> Result<SparseFile<'static>> {
    SparseFile::opened_by(path, deep::open)
}

/// Adds to the snapshot those of the `files` that exist, and all in the `folders`. Whatever else lies
/// in the output folder is the user's, and stays out.
pub fn save(
    out: &Path,
    files: BTreeSet<PathBuf>,
    folders: impl Iterator<Item = PathBuf>,
    snapshot: &mut Snapshot<'_>,
) -> Result<Vec<SavedEntry>> {
    let mut entries = Vec::new();
    for folder in folders {
        entries.extend(list(out, &folder)?);
    }
    for path in files {
        let full = out.join(&path);
        let mode = match full.metadata() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
            facts => facts.map_err(cannot("read", &full))?.mode() & 0o7777,
        };
        let (path, kind) = (RawPath::new(path), Kind::File { mode });
        entries.push(SavedEntry { path, kind });
    }
    for (number, entry) in entries.iter().enumerate().filter(|it| it.1.is_file()) {
        snapshot.blob(blobs::output(number), contents(out.join(entry.path()))?);
    }
    Ok(entries)
}

/// Makes the entries again under `out`. Some of its folders and files may be there already.
pub fn restore(
    out: &Path,
    entries: &[SavedEntry],
    is_wanted: impl Fn(&SavedEntry) -> bool,
    checkpoint: &Checkpoint<'_>,
    threads: NonZeroUsize,
) -> Result<()> {
    let stored = checkpoint.blobs().iter();
    let stored: BTreeMap<_, _> = stored.map(|blob| (blob.name.as_str(), blob)).collect();
    let (mut images, mut paths): (Vec<&Image>, Vec<_>) = Default::default();
    for (number, entry) in entries.iter().enumerate().filter(|it| is_wanted(it.1)) {
        let (path, mut size) = (out.join(entry.path()), 0);
        if entry.is_file() {
            let name = blobs::output(number);
            let found = stored.get(name.as_str());
            let image = found.map_or_else(|| checkpoint.blob(&name), |&it| Ok(it))?;
            images.push(image);
            paths.push(path.clone());
            size = image.size;
        }
        entry.make(out, size).map_err(cannot("write", &path))?;
    }
    // No descriptor is kept, as there may be any number of files.
    checkpoint.unpack(&images, threads, |target, address, bytes| {
        let written =
            open_to_write(&paths[target]).and_then(|file| file.write_all_at(bytes, address));
        written.map_err(cannot("write", &paths[target]))
    })
}
