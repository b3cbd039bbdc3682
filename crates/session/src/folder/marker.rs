//! The file that marks a folder as ours. Whoever writes to the folder holds a lock on it.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{FlockOperation, flock};
use rustix::io::Errno;

/// Made before any output, so that even a killed run's folder is known as ours.
pub const MARKER: &str = ".netlapse";

pub fn is_marked(folder: &Path) -> bool {
    let marker = folder.join(MARKER).symlink_metadata();
    marker.is_ok_and(|marker| marker.is_file())
}

/// Marks a folder and locks it, or fails with [`ErrorKind::WouldBlock`].
pub fn lock(folder: &Path) -> io::Result<File> {
    let path = folder.join(MARKER);
    let marker = File::options().create(true).append(true).open(&path)?;
    flock(&marker, FlockOperation::NonBlockingLockExclusive)?;
    // Otherwise it was a stand-in's, which a run has just taken away.
    match path.metadata()?.ino() == marker.metadata()?.ino() {
        true => Ok(marker),
        false => Err(ErrorKind::WouldBlock.into()),
    }
}

pub fn is_locked(marker: impl AsFd) -> bool {
    flock(marker, FlockOperation::NonBlockingLockShared) == Err(Errno::WOULDBLOCK)
}

/// Returns once no run is writing to `folder`.
pub fn wait_until_free(folder: &Path) {
    if let Ok(marker) = File::open(folder.join(MARKER)) {
        // If this fails, so will the claim, which says why.
        let _ = flock(&marker, FlockOperation::LockShared);
    }
}

/// Makes a new folder in `parent`, which no guest sees. Returns its path without links.
pub fn make_scratch(parent: &Path) -> io::Result<PathBuf> {
    let mut builder = tempfile::Builder::new();
    let builder = builder.prefix("netlapse-rank-").suffix(".out");
    let scratch = builder.tempdir_in(parent.canonicalize()?)?;
    File::create(scratch.path().join(MARKER))?;
    Ok(scratch.keep())
}
