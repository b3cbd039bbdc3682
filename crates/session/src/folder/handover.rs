//! Puts a new run in the place of an earlier one, so that a kill at any instant leaves one of them.
//!
//! The new run starts in a work folder within the output folder. Moving the old entries out and the
//! new ones in takes many renames. To make them look like one, the output folder first changes
//! places with a stand-in, whose links lead to the new run's entries and the user's. It changes back
//! afterwards, so that a shell in it, or a mount of it, keeps its place.
//!
//! The plan is on disk, and each step can be repeated, so the next claim finishes what a kill cut
//! short. That is all the protection where there can be no stand-in: at a mount point, in a parent
//! that is not writable, or on a file system that cannot exchange names.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, RenameFlags, renameat_with};
use serde::{Deserialize, Serialize};

use super::marker::{self, MARKER};
use super::tree::{self, names};
use super::written::{RECORDING, SUMMARY};

pub const WORK: &str = ".handover";

// In the work folder.
const NEW: &str = "new";
const OLD: &str = "old";
const PLAN: &str = "plan";
const STAND_IN: &str = "stand-in";
/// From when this exists, there is no way back.
const BEGUN: &str = "begun";

/// In a stand-in, the link to the folder that it stands for.
const POINTER: &str = ".stands-for";

/// What becomes of the earlier run.
#[derive(Debug, Serialize, Deserialize)]
pub enum Fate {
    Deleted,
    Recording,
    /// With the reason, which reads well after "it".
    MovedAside(String),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Plan {
    /// The stand-in's name beside the folder, and then the folder's own.
    alias: String,
    replaced: Vec<OsString>,
    kept: Vec<OsString>,
    fate: Fate,
}

/// Where the new run starts.
pub fn staging(folder: &Path) -> PathBuf {
    folder.join(WORK).join(NEW)
}

impl Plan {
    pub fn new(
        folder: &Path,
        mut replaced: Vec<OsString>,
        kept: Vec<PathBuf>,
        fate: Fate,
    ) -> io::Result<Self> {
        // The summary goes first, so that it never describes half a run.
        replaced.sort_by_key(|name| name != SUMMARY);
        Ok(Self {
            // Guests of other runs do not see a marked folder whose name ends like this.
            alias: format!(".netlapse-{}.out", folder.metadata()?.ino()),
            kept: kept.into_iter().map(Into::into).collect(),
            replaced,
            fate,
        })
    }

    /// Returns what to tell the user. [`settle`] must follow, also after an error.
    pub fn carry_out(&self, folder: &Path) -> io::Result<Option<String>> {
        let (work, alias) = (folder.join(WORK), folder.with_file_name(&self.alias));
        fs::write(work.join(".plan"), serde_json::to_vec(self)?)?;
        fs::rename(work.join(".plan"), work.join(PLAN))?;
        for path in &self.kept {
            let link = staging(folder).join(path);
            link.parent().map_or(Ok(()), fs::create_dir_all)?;
            symlink(alias.join(path), link)?;
        }
        match (!self.replaced.is_empty()).then(|| self.hide(folder)) {
            Some(Ok(_lock)) => self.finish_hidden(folder),
            _ => self.finish(folder, folder),
        }
    }

    /// Returns the stand-in's lock.
    fn hide(&self, folder: &Path) -> io::Result<File> {
        let alias = folder.with_file_name(&self.alias);
        let stand_in = folder.join(WORK).join(STAND_IN);
        make_like(&stand_in, folder)?;
        let lock = marker::lock(&stand_in)?;
        symlink(&alias, stand_in.join(POINTER))?;
        for name in names(&staging(folder))? {
            symlink(staging(&alias).join(&name), stand_in.join(&name))?;
        }
        for name in names(folder)? {
            if name != MARKER && name != WORK && !self.replaced.contains(&name) {
                symlink(alias.join(&name), stand_in.join(&name))?;
            }
        }
        fs::rename(&stand_in, &alias)?;
        exchange(&alias, folder).map(|()| lock)
    }

    fn finish_hidden(&self, folder: &Path) -> io::Result<Option<String>> {
        let alias = folder.with_file_name(&self.alias);
        let finished = self.finish(&alias, folder);
        exchange(&alias, folder).and(finished)
    }

    /// Does the steps that are left, in the folder that belongs at `folder` and is now at `root`.
    fn finish(&self, root: &Path, folder: &Path) -> io::Result<Option<String>> {
        let (work, new) = (root.join(WORK), staging(root));
        let old = work.join(OLD);
        let step = |name: &str, work_to_do: &mut dyn FnMut() -> io::Result<()>| {
            if !exists(&work.join(name)) {
                work_to_do()?;
                File::create(work.join(name))?;
            }
            io::Result::Ok(())
        };
        step(BEGUN, &mut || Ok(()))?;
        step("kept", &mut || {
            self.kept.iter().try_for_each(|path| {
                let from = root.join(path);
                self.relocate(&from, &new.join(path))?;
                self.remove_link(&from)
            })
        })?;
        step("cleared", &mut || {
            make_like(&old, root)?;
            File::create(old.join(MARKER))?;
            (self.replaced.iter()).try_for_each(|it| self.relocate(&root.join(it), &old.join(it)))
        })?;
        step("filled", &mut || {
            names(&new)?.iter().try_for_each(|name| {
                let to = root.join(name);
                if root != folder && !exists(&to) {
                    // Once they have changed places, the stand-in's link leads on through this.
                    symlink(&to, &to)?;
                }
                self.relocate(&new.join(name), &to)
            })
        })?;
        match &self.fate {
            Fate::Recording if exists(&old) => fs::rename(old, root.join(RECORDING))?,
            Fate::MovedAside(why) if exists(&old) => {
                let place = move_aside(&old, root, folder)?;
                let place = place.display();
                return Ok(Some(format!("moved the earlier run to {place}: it {why}")));
            }
            _ => {}
        }
        Ok(None)
    }

    /// Whether this is one of the links that keep an entry within reach while it moves.
    fn is_link(&self, path: &Path) -> bool {
        let alias = OsStr::new(&self.alias);
        (path.read_link()).is_ok_and(|target| target.iter().any(|it| it == alias))
    }

    fn remove_link(&self, path: &Path) -> io::Result<()> {
        match self.is_link(path) {
            true => fs::remove_file(path),
            false => Ok(()),
        }
    }

    /// Moves an entry, unless that has been done. It changes places with any link of ours at `to`.
    fn relocate(&self, from: &Path, to: &Path) -> io::Result<()> {
        if self.is_link(to) && exchange(from, to).is_err() {
            fs::remove_file(to)?;
        }
        match exists(to) || !exists(from) {
            true => Ok(()),
            false => fs::rename(from, to),
        }
    }

    /// Takes the stand-in from beside the folder, and keeps what was put in it meanwhile.
    fn withdraw_stand_in(&self, folder: &Path) -> io::Result<()> {
        let alias = folder.with_file_name(&self.alias);
        if !exists(&alias.join(POINTER)) {
            return Ok(());
        }
        for name in names(&alias)? {
            if name != MARKER && !self.is_link(&alias.join(&name)) {
                fs::rename(alias.join(&name), folder.join(&name))?;
            }
        }
        fs::rename(alias, folder.join(WORK).join(STAND_IN))
    }

    fn read(folder: &Path) -> io::Result<Option<Self>> {
        match fs::read(folder.join(WORK).join(PLAN)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            bytes => Ok(Some(serde_json::from_slice(&bytes?)?)),
        }
    }
}

/// Locks a folder, and brings it back if a kill has left its stand-in. [`settle`] must follow.
pub fn lock(folder: &Path) -> io::Result<(File, Option<String>)> {
    let lock = marker::lock(folder)?;
    let Ok(target) = folder.join(POINTER).read_link() else {
        return Ok((lock, None));
    };
    let alias = folder.with_file_name(target.file_name().unwrap_or_default());
    let Some(plan) = Plan::read(&alias)? else {
        let alias = alias.display();
        return Err(io::Error::other(format!(
            "a killed run left it holding only links into {alias}, which has gone; delete it"
        )));
    };
    let real = marker::lock(&alias)?;
    Ok((real, plan.finish_hidden(folder)?))
}

/// Finishes a handover that has begun, and then removes the work folder with any run that is in it.
pub fn settle(folder: &Path) -> io::Result<Option<String>> {
    let (work, mut notice) = (folder.join(WORK), None);
    if let Some(plan) = Plan::read(folder)? {
        if exists(&work.join(BEGUN)) {
            notice = plan.finish(folder, folder)?;
        }
        plan.withdraw_stand_in(folder)?;
        // First, as the plan must not outlast the record of its steps.
        fs::remove_file(work.join(PLAN))?;
    }
    tree::remove(&work).map(|()| notice)
}

/// `web.out` gives `web-old1.out`, beside it or else within it. Returns where that will be.
fn move_aside(old: &Path, root: &Path, folder: &Path) -> io::Result<PathBuf> {
    let stem = match folder.extension().is_some_and(|it| it == "out") {
        true => folder.file_stem(),
        false => folder.file_name(),
    };
    let free = |parent: &Path| {
        let named = |number: u64| {
            let mut name = stem.unwrap_or_default().to_owned();
            name.push(format!("-old{number}.out"));
            name
        };
        let free = (1..).map(named).find(|it| !exists(&parent.join(it)));
        free.unwrap_or_default()
    };
    let beside = folder.with_file_name(free(folder.parent().unwrap_or(folder)));
    if fs::rename(old, &beside).is_ok() {
        return Ok(beside);
    }
    let name = free(root);
    fs::rename(old, root.join(&name)).map(|()| folder.join(name))
}

/// Makes a folder that is no more open to others than `model`.
fn make_like(folder: &Path, model: &Path) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    // Not every file system has modes.
    let _ = fs::set_permissions(folder, model.metadata()?.permissions());
    Ok(())
}

fn exists(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}

fn exchange(one: &Path, other: &Path) -> io::Result<()> {
    Ok(renameat_with(CWD, one, CWD, other, RenameFlags::EXCHANGE)?)
}
