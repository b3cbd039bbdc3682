//! What all hosts have in `/out` at one instant, and the way back to it.
//!
//! A file that is kept gets a modification time of its own, long past. Guests neither see nor set
//! that, so a file that still has it has not been written since.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, SystemTime};

use netlapse_agent::deep::reach;
use netlapse_guest::{Mapped, Pages};
use netlapse_outcome::Ending;
use netlapse_scenario::Scenario;

use crate::save::files::{self, SavedEntry};
use crate::sink::layout::files_folder;

#[derive(Debug, Default)]
pub struct KeptOut {
    entries: Vec<SavedEntry>,
    files: BTreeMap<PathBuf, (SystemTime, Pages)>,
    /// The memory that it takes beyond its base.
    pub own_bytes: usize,
}

impl KeptOut {
    pub fn capture(home: &Path, scenario: &Scenario, base: Option<&Self>) -> Result<Self, Ending> {
        let (mut kept, none) = (Self::default(), Pages::default());
        kept.entries = list(home, scenario)?;
        for entry in kept.entries.iter().filter(|it| it.is_file()) {
            let (path, known) = (
                home.join(entry.path()),
                base.and_then(|it| it.files.get(entry.path())),
            );
            let file = match known {
                Some(same) if same.0 == modified(&path)? => same.clone(),
                _ => {
                    let (mut file, stamp) = (open(&path)?, new_stamp());
                    let pages = file.capture(None, Vec::new(), known.map_or(&none, |it| &it.1))?;
                    file.file().set_modified(stamp)?;
                    kept.own_bytes += pages.own_bytes;
                    (stamp, pages)
                }
            };
            kept.files.insert(entry.path().to_owned(), file);
        }
        Ok(kept)
    }

    pub fn restore(&self, home: &Path, scenario: &Scenario) -> Result<(), Ending> {
        let wanted = BTreeMap::from_iter(self.entries.iter().map(|it| (it.path(), it)));
        let mut intact = BTreeSet::new();
        for entry in list(home, scenario)?.iter().rev() {
            let (path, wanted) = (home.join(entry.path()), wanted.get_key_value(entry.path()));
            match (wanted, self.files.get(entry.path())) {
                (Some((_, it)), _) if it.is_folder() && entry.is_folder() => {}
                (Some((&name, &it)), Some(file)) if it == entry && file.0 == modified(&path)? => {
                    intact.insert(name);
                }
                _ if entry.is_folder() => fs::remove_dir_all(&*reach(&path)?)?,
                _ => fs::remove_file(&*reach(&path)?)?,
            }
        }
        for entry in self.entries.iter().filter(|it| !intact.contains(it.path())) {
            let kept = self.files.get(entry.path());
            entry.make(home, kept.map_or(0, |it| it.1.size))?;
            if let Some((stamp, pages)) = kept {
                let mut file = open(&home.join(entry.path()))?;
                file.restore(None, pages)?;
                file.file().set_modified(*stamp)?;
            }
        }
        Ok(())
    }
}

/// Some file systems count in steps of two seconds, from 1980.
fn new_stamp() -> SystemTime {
    static SECONDS: AtomicU64 = AtomicU64::new(400_000_000);
    SystemTime::UNIX_EPOCH + Duration::from_secs(SECONDS.fetch_add(2, Relaxed))
}

fn list(home: &Path, scenario: &Scenario) -> Result<Vec<SavedEntry>, Ending> {
    let mut all = Vec::new();
    for (_, node, _) in scenario.hosts() {
        all.extend(files::list(home, &files_folder("".as_ref(), &node.name))?);
    }
    Ok(all)
}

fn modified(path: &Path) -> io::Result<SystemTime> {
    reach(path)?.metadata()?.modified()
}

fn open(path: &Path) -> io::Result<Mapped> {
    let path = reach(path)?;
    Mapped::new(File::options().read(true).write(true).open(&*path)?)
}
