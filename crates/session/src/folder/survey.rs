//! Tells what an earlier run or sweep left in a folder from what its user has put there.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use netlapse_content::FOLDER as CHECKPOINTS;
use rustix::fs::{Access, FileType, Mode, OFlags, Stat, access, lstat, openat};

use super::handover::WORK;
use super::left::{Left, outline};
use super::marker::{MARKER, is_locked, is_marked};
use super::tree::{self, Entry, names};
use super::written::{Part, RECORDING, SUMMARY, Written};

/// Paths are from the folder.
#[derive(Debug, Default)]
pub struct Survey {
    /// The names at the top that make way.
    pub replaced: Vec<OsString>,
    /// What the user has within those.
    pub kept: Vec<PathBuf>,
    /// The folders of a sweep's runs that will hold only what is kept.
    pub emptied: Vec<PathBuf>,
    /// Something of the user's that cannot stay where it is, so the earlier run must not be deleted.
    pub entangled: Option<PathBuf>,
    /// A host's files in a run that was killed, among which the user's cannot be told.
    pub doubtful: Option<PathBuf>,
    pub has_run: bool,
    pub has_checkpoints: bool,
}

/// The run or sweep whose folder, `base`, the survey is in.
struct Owner<'a> {
    base: &'a Path,
    old: &'a Written,
    /// `None` within an inner run, whose names only matter once another run goes there.
    new: Option<&'a Written>,
    summary: Option<Stat>,
    left: Option<Left>,
}

impl Survey {
    /// For a folder into which `new` is to be written.
    pub fn of(folder: &Path, new: &Written, keeps_recording: bool) -> io::Result<Self> {
        let (mut survey, old) = (Self::default(), Written::read(folder));
        let owner = Owner::new(folder, "".as_ref(), &old, Some(new));
        for name in names(folder)? {
            let is_spared = name == MARKER || name == WORK || keeps_recording && name == RECORDING;
            if !is_spared && !survey.sort(folder, &owner, name.as_ref()) {
                survey.replaced.push(name);
            }
        }
        Ok(survey)
    }

    /// Whether a run's folder holds nothing of its user's.
    pub fn is_all_ours(folder: &Path) -> io::Result<bool> {
        let survey = Self::of(folder, &Written::any_run(), false)?;
        let is_ours = |it: &OsString| it == MARKER || survey.replaced.contains(it);
        Ok(survey.kept.is_empty()
            && survey.entangled.is_none()
            && names(folder)?.iter().all(is_ours))
    }

    /// Whether what is at `path` will no longer be there.
    pub fn removes(&self, path: &Path) -> bool {
        self.replaced.iter().any(|it| path.starts_with(it))
            && !self.kept.iter().any(|it| path.starts_with(it))
    }

    /// Returns whether `inner`, a path from the owner's folder, is the user's and may stay.
    fn sort(&mut self, folder: &Path, owner: &Owner<'_>, inner: &Path) -> bool {
        let path = owner.base.join(inner);
        let full = folder.join(&path);
        let is_folder = full.symlink_metadata().is_ok_and(|it| it.is_dir());
        let is_run = is_folder && is_marked(&full);
        let new = owner.new.and_then(|it| it.part(inner));
        let is_later = owner.left.as_ref().is_some_and(|it| it.lacks(inner));
        let old = owner
            .old
            .part(inner)
            .filter(|&it| it != Part::File || !is_later);
        match (old, new) {
            (Some(Part::File), _) if !is_folder => {
                self.has_run = true;
                let is_whole = inner.extension().is_some_and(|it| it == "checkpoint")
                    || inner.ends_with(netlapse_content::parts::POINTER);
                self.has_checkpoints |= inner.starts_with(CHECKPOINTS) && is_whole;
            }
            (Some(Part::Tree), _) => {
                self.has_run = true;
                if owner
                    .left
                    .as_ref()
                    .is_some_and(|it| it.differs(inner, &full))
                    || owner.summary.is_some_and(|it| has_changed(&full, &it))
                {
                    self.entangled.get_or_insert(path);
                } else if owner.summary.is_none()
                    && path.starts_with("hosts")
                    && !matches!(outline(&full), Ok(0))
                {
                    self.doubtful.get_or_insert(path);
                }
            }
            (Some(Part::Run), _) if is_run => {
                self.has_run = true;
                let (old, kept) = (Written::read(&full), self.kept.len());
                self.descend(folder, &Owner::new(folder, &path, &old, None), "".as_ref());
                if self.kept.len() > kept && matches!(owner.new, Some(Written::Sweep)) {
                    self.emptied.push(path);
                }
            }
            (Some(Part::Shared), _) | (_, Some(Part::Shared)) if is_folder && !is_run => {
                self.descend(folder, owner, inner);
            }
            (_, Some(_)) => drop(self.entangled.get_or_insert(path)),
            (_, None) => return true,
        }
        false
    }

    fn descend(&mut self, folder: &Path, owner: &Owner<'_>, inner: &Path) {
        let here = owner.base.join(inner);
        let Ok(names) = names(&folder.join(&here)) else {
            self.entangled.get_or_insert(here);
            return;
        };
        for name in names.iter().filter(|it| *it != MARKER) {
            if self.sort(folder, owner, &inner.join(name)) {
                match can_move(&folder.join(&here), name.as_ref()) {
                    true => self.kept.push(here.join(name)),
                    false => drop(self.entangled.get_or_insert(here.join(name))),
                }
            }
        }
    }
}

impl<'a> Owner<'a> {
    fn new(folder: &Path, base: &'a Path, old: &'a Written, new: Option<&'a Written>) -> Self {
        Self {
            summary: lstat(folder.join(base).join(SUMMARY)).ok(),
            left: Left::read(&folder.join(base)),
            base,
            old,
            new,
        }
    }
}

fn can_move(parent: &Path, name: &Path) -> bool {
    let (path, is_open) = (parent.join(name), |it| access(it, Access::WRITE_OK).is_ok());
    // A folder's `..` changes with it.
    is_open(parent) && (is_open(&path) || !path.symlink_metadata().is_ok_and(|it| it.is_dir()))
}

/// Whether anyone has written in a tree since its run ended. A copy that keeps times changes only
/// the one time, and a guest can set only the other.
fn has_changed(tree: &Path, summary: &Stat) -> bool {
    let is_newer = |it: &Stat| {
        (it.st_mtime, it.st_mtime_nsec) > (summary.st_mtime, summary.st_mtime_nsec)
            && (it.st_ctime, it.st_ctime_nsec) > (summary.st_ctime, summary.st_ctime_nsec)
    };
    let mut found = lstat(tree).is_ok_and(|it| is_newer(&it));
    let look = |entry: &Entry<'_>| {
        found |= is_newer(entry.facts);
        Ok(())
    };
    tree::walk(tree, look, |_, _| Ok(())).is_err() || found
}

/// The folder of a run in progress within `folder`, from there.
pub fn run_in_progress(folder: &Path) -> io::Result<Option<PathBuf>> {
    let mut found = None;
    let look = |entry: &Entry<'_>| {
        if entry.name == MARKER
            && entry.kind() == FileType::RegularFile
            && let Some(Ok(inner)) = entry.path.parent().map(|it| it.strip_prefix(folder))
            && inner != Path::new("")
            && openat(entry.parent, MARKER, OFlags::CLOEXEC, Mode::empty()).is_ok_and(is_locked)
        {
            found = Some(inner.to_owned());
        }
        Ok(())
    };
    tree::walk(folder, look, |_, _| Ok(()))?;
    Ok(found)
}
