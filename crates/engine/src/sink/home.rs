//! Where a run's folder lies. It may move once the run has started.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{fs, io};

use netlapse_agent::Entry;

use super::bursts;
use super::contract::HostFolders;
use super::layout::files_folder;
use super::tree::{self, Kind};
use crate::options::Places;

/// Starts the name that a guest gives a file under `/out` that is unlinked but still open.
const UNLINKED: &[u8] = b".netlapse-unlinked-";

#[derive(Debug)]
pub struct Home(Mutex<Places>);

impl Home {
    pub fn new(out: PathBuf, replay: Option<PathBuf>) -> Self {
        Self(Mutex::new(Places { out, replay }))
    }

    /// The output folder, without symbolic links.
    pub fn path(&self) -> PathBuf {
        self.places().out.clone()
    }

    /// The folder of the recording that the run replays.
    pub fn replay(&self) -> Option<PathBuf> {
        self.places().replay.clone()
    }

    /// A recording in the folder has moved with it.
    pub fn move_to(&self, Places { out, replay }: Places) {
        let mut places = self.places();
        let carried = |old: &PathBuf| match old.strip_prefix(&places.out) {
            Ok(within) => out.join(within),
            Err(_) => old.clone(),
        };
        let replay = replay.or_else(|| places.replay.as_ref().map(carried));
        *places = Places { out, replay };
    }

    fn places(&self) -> MutexGuard<'_, Places> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl HostFolders for Home {
    fn out(&self, host: &str) -> PathBuf {
        files_folder(&self.places().out, host)
    }

    fn list(&self, host: &str) -> io::Result<Vec<(OsString, Entry)>> {
        let entries = tree::list(&self.out(host), Path::new(""))?.into_iter();
        let entry = |kind| match kind {
            Kind::Folder { .. } => Entry::Folder,
            Kind::File { mode, size } => Entry::File {
                size,
                executable: mode & 0o100 != 0,
            },
            Kind::Symlink { target } => Entry::SymbolicLink(target.into()),
            Kind::HardLink { first } => Entry::HardLink(first.into()),
        };
        Ok(entries.map(|it| (it.path.into(), entry(it.kind))).collect())
    }

    fn digest(&self, host: &str) -> io::Result<Option<u128>> {
        tree::digest(&self.out(host))
    }

    /// What cannot be removed is only clutter, and no reason to fail a run.
    fn tidy(&self, host: &str) {
        for entry in fs::read_dir(self.out(host)).into_iter().flatten().flatten() {
            if entry.file_name().as_encoded_bytes().starts_with(UNLINKED) {
                let path = entry.path();
                let _ = fs::remove_file(&path).or_else(|_| fs::remove_dir(&path));
            }
        }
    }

    fn recording(&self, host: &str) -> Option<PathBuf> {
        Some(bursts::log_path(self.places().replay.as_ref()?, host))
    }
}
