//! Walks trees of any depth, as guests can make under `/out`, and never follows a link.
//!
//! `walkdir` goes by paths, which have a greatest length, and `std::fs::remove_dir_all` holds a
//! descriptor and a stack frame for each level. This holds one descriptor, and climbs by `..`.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{
    AtFlags, CWD, Dir, FileType, Mode, OFlags, Stat, chmodat, fstat, openat, statat, unlinkat,
};
use rustix::io::Errno;

pub struct Entry<'a> {
    pub parent: BorrowedFd<'a>,
    pub name: &'a OsStr,
    /// For messages: it may be too long to open.
    pub path: &'a Path,
    pub facts: &'a Stat,
}

impl Entry<'_> {
    pub fn kind(&self) -> FileType {
        FileType::from_raw_mode(self.facts.st_mode)
    }
}

/// A folder that the walk is in.
struct Level {
    facts: Stat,
    pending: Vec<OsString>,
}

/// The names in a folder, in order.
pub fn names(folder: &Path) -> io::Result<Vec<OsString>> {
    let names = folder.read_dir()?.map(|entry| Ok(entry?.file_name()));
    let mut names = names.collect::<io::Result<Vec<_>>>()?;
    names.sort_unstable();
    Ok(names)
}

/// Calls `arrive` for all that `root` holds, and `leave` for each folder after what it holds. What
/// cannot be read or has gone is passed over.
pub fn walk(
    root: &Path,
    mut arrive: impl FnMut(&Entry<'_>) -> io::Result<()>,
    mut leave: impl FnMut(BorrowedFd<'_>, &OsStr) -> io::Result<()>,
) -> io::Result<()> {
    let Ok((mut here, first)) = enter(CWD, root.as_os_str()) else {
        return Ok(());
    };
    let (mut levels, mut path) = (vec![first], PathBuf::from(root));
    while let Some(level) = levels.last_mut() {
        let Some(name) = level.pending.pop() else {
            levels.pop();
            if let Some(Level { facts, .. }) = levels.last() {
                here = open(here.as_fd(), "..".as_ref())?;
                let found = fstat(&here)?;
                if (found.st_dev, found.st_ino) != (facts.st_dev, facts.st_ino) {
                    return Err(io::Error::other(format!("{} has moved", path.display())));
                }
                leave(here.as_fd(), path.file_name().unwrap_or_default())?;
                path.pop();
            }
            continue;
        };
        let Ok(facts) = statat(&here, &name, AtFlags::SYMLINK_NOFOLLOW) else {
            continue;
        };
        path.push(&name);
        let entry = Entry {
            parent: here.as_fd(),
            name: &name,
            path: &path,
            facts: &facts,
        };
        arrive(&entry)?;
        match (entry.kind() == FileType::Directory).then(|| enter(here.as_fd(), &name)) {
            Some(Ok((inner, level))) => {
                here = inner;
                levels.push(level);
            }
            _ => drop(path.pop()),
        }
    }
    Ok(())
}

fn open(parent: BorrowedFd<'_>, name: &OsStr) -> Result<OwnedFd, Errno> {
    let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    openat(parent, name, flags, Mode::empty())
}

fn enter(parent: BorrowedFd<'_>, name: &OsStr) -> Result<(OwnedFd, Level), Errno> {
    let folder = open(parent, name)?;
    // By name, which takes the same right as climbing out again.
    let facts = statat(&folder, ".", AtFlags::empty())?;
    let mut pending = Vec::new();
    for entry in Dir::read_from(&folder)? {
        match entry?.file_name().to_bytes() {
            b"." | b".." => {}
            name => pending.push(OsStr::from_bytes(name).to_owned()),
        }
    }
    Ok((folder, Level { facts, pending }))
}

/// Removes a folder with all that it holds, if it exists.
pub fn remove(root: &Path) -> io::Result<()> {
    let arrive = |entry: &Entry<'_>| {
        let Entry { parent, name, .. } = *entry;
        if entry.kind() != FileType::Directory {
            unlinkat(parent, name, AtFlags::empty())?;
        } else if !Mode::from_raw_mode(entry.facts.st_mode).contains(Mode::RWXU) {
            chmodat(parent, name, Mode::RWXU, AtFlags::empty())?;
        }
        Ok(())
    };
    walk(root, arrive, |parent, name| {
        Ok(unlinkat(parent, name, AtFlags::REMOVEDIR)?)
    })?;
    match unlinkat(CWD, root, AtFlags::REMOVEDIR) {
        Err(Errno::NOENT) => Ok(()),
        removed => Ok(removed?),
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use rustix::fs::{fchmod, mkdirat, symlinkat};

    use super::*;

    #[test]
    fn a_deep_locked_tree_goes_and_what_it_links_to_stays() {
        let place = tempfile::tempdir().unwrap();
        let (root, outside) = (place.path().join("root"), place.path().join("outside"));
        fs::create_dir_all(outside.join("precious")).unwrap();
        fs::create_dir(&root).unwrap();
        let mut here = open(CWD, root.as_os_str()).unwrap();
        for depth in 0..3_000 {
            mkdirat(&here, "level", Mode::RWXU).unwrap();
            symlinkat(&outside, &here, "link").unwrap();
            let inner = open(here.as_fd(), "level".as_ref()).unwrap();
            if depth > 0 {
                fchmod(&here, Mode::from_raw_mode(depth % 8 * 0o100)).unwrap();
            }
            here = inner;
        }
        remove(&root).unwrap();
        assert_eq!(names(place.path()).unwrap(), ["outside"]);
        assert_eq!(names(&outside).unwrap(), ["precious"]);
    }
}
