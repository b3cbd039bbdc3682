//! The tree of the cache's last build, from which the next redoes only what differs.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::error::{Doing, Result};
use crate::overlay;
use crate::workshop::fresh_folder;

/// Each names what the tree was unpacked from: the first between builds, the second during one.
const IDLE: &str = "source";
const BUSY: &str = "building";
/// Kbuild tells from these files' times what a changed option affects. It writes them whole.
const OPTION_STAMPS: &str = "include/config";

pub(crate) struct LastTree {
    folder: PathBuf,
    origin: String,
}

impl LastTree {
    /// `origin` tells one source from another.
    pub fn new(cache: &Path, origin: String) -> Self {
        let folder = cache.join("build-tree");
        Self { folder, origin }
    }

    pub fn path(&self) -> PathBuf {
        self.folder.join("linux")
    }

    /// Readies the tree for a build. `unpack` makes it, if there is none from this origin.
    pub fn begin(&self, unpack: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
        let [idle, busy] = [IDLE, BUSY].map(|it| self.folder.join(it));
        let is_ours = |mark| fs::read_to_string(mark).is_ok_and(|it| it == self.origin);
        let tree = self.path();
        if is_ours(&idle) {
            fs::remove_file(&idle).doing("remove", &idle)?;
        } else if let Some(start) = written_at(&busy).filter(|_| is_ours(&busy)) {
            remove_newer(&tree, Path::new(""), start).doing("tidy", &tree)?;
        } else {
            fresh_folder(&self.folder).doing("create", &self.folder)?;
            unpack(&tree)?;
        }
        fs::write(&busy, &self.origin).doing("write", &busy)
    }

    /// For a build whose steps have all come to their end, even if one has failed.
    pub fn end(&self) -> Result<()> {
        let idle = self.folder.join(IDLE);
        fs::rename(self.folder.join(BUSY), &idle).doing("write", &idle)
    }
}

/// Unlike the time of modification, a tarball cannot set this.
fn changed(file: &fs::Metadata) -> (i64, i64) {
    (file.ctime(), file.ctime_nsec())
}

/// None for a file that has since been copied or given away, as the tree's files then have too.
fn written_at(mark: &Path) -> Option<(i64, i64)> {
    let file = mark.metadata().ok()?;
    Some(changed(&file)).filter(|it| *it == (file.mtime(), file.mtime_nsec()))
}

/// Any file that a stopped build wrote may be cut short, and would pass for up to date.
fn remove_newer(tree: &Path, folder: &Path, start: (i64, i64)) -> io::Result<()> {
    if [overlay::RECORDS, OPTION_STAMPS]
        .map(Path::new)
        .contains(&folder)
    {
        return Ok(());
    }
    for entry in tree.join(folder).read_dir()? {
        let entry = entry?;
        let file = entry.metadata()?;
        if file.is_dir() {
            remove_newer(tree, &folder.join(entry.file_name()), start)?;
        } else if changed(&file) > start {
            fs::remove_file(entry.path())?;
        }
    }
    Ok(())
}
