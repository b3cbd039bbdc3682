//! What a run's folder held when the run ended. Whatever has come since is its user's.

use std::collections::BTreeMap;
use std::fs;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use netlapse_report::html::FILE as REPORT;
use rustix::fs::FileType;
use serde::{Deserialize, Serialize};

use super::tree::{self, Entry, names};
use super::written::{LEFT, SUMMARY};

/// The names at the top and in each host's folder. A host's `files` has its [`outline`].
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Left(BTreeMap<String, u64>);

impl Left {
    pub fn of(folder: &Path) -> io::Result<Self> {
        let hosts = names(&folder.join("hosts")).unwrap_or_default();
        let hosts = hosts.into_iter().map(|it| Path::new("hosts").join(it));
        let mut left = Self::default();
        for parent in hosts.chain([PathBuf::new()]) {
            for name in names(&folder.join(&parent)).unwrap_or_default() {
                let path = parent.join(&name);
                let is_tree = name == "files" && parent.starts_with("hosts");
                let outline = is_tree.then(|| outline(&folder.join(&path))).transpose()?;
                let name = path.to_str().filter(|it| !it.starts_with('.'));
                (left.0).extend(name.map(|it| (it.to_owned(), outline.unwrap_or(0))));
            }
        }
        left.0.retain(|name, _| is_listed(name.as_ref()));
        Ok(left)
    }

    /// `None` for a run that was killed, or one of the first release.
    pub fn read(folder: &Path) -> Option<Self> {
        serde_json::from_slice(&fs::read(folder.join(LEFT)).ok()?).ok()
    }

    /// Whether a file has come since.
    pub fn lacks(&self, path: &Path) -> bool {
        is_listed(path) && path.to_str().is_none_or(|it| !self.0.contains_key(it))
    }

    /// Whether a host's `files` has other names or sizes than it had.
    pub fn differs(&self, path: &Path, now: &Path) -> bool {
        let then = path.to_str().and_then(|it| self.0.get(it));
        then.is_some_and(|&then| outline(now).is_ok_and(|now| now != then))
    }
}

/// The others are written after the list, or are ours by their names alone.
fn is_listed(path: &Path) -> bool {
    match path.components().count() {
        1 => {
            !path.as_os_str().as_bytes().starts_with(b".")
                && path != Path::new(SUMMARY)
                && path != Path::new(REPORT)
        }
        3 => path.starts_with("hosts"),
        _ => false,
    }
}

/// A hash of the names and sizes in a tree, which a copy keeps. It is zero for an empty one.
pub fn outline(root: &Path) -> io::Result<u64> {
    let mut sum = 0_u64;
    let add = |entry: &Entry<'_>| {
        let name = entry.path.strip_prefix(root).unwrap_or(entry.path);
        let size = (entry.kind() == FileType::RegularFile).then_some(entry.facts.st_size);
        let mut hasher = blake3::Hasher::new();
        hasher.update(name.as_os_str().as_bytes());
        hasher.update(&size.unwrap_or(-1).to_le_bytes());
        sum = sum.wrapping_add(u64::from_le_bytes(
            hasher.finalize().as_bytes().as_chunks().0[0],
        ));
        Ok(())
    };
    tree::walk(root, add, |_, _| Ok(()))?;
    Ok(sum)
}
