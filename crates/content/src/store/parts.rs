//! The files of a store in parts, and where they are looked for.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::draft::sync_folder;
use super::format::{Header, names};
use crate::{Error, Hash, Result};

/// In a run's `checkpoints`: the run's identity, a line feed, and the path of its store.
pub const POINTER: &str = "parts";

/// Follows the catalogue in each file of a part.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Label {
    pub run: Hash,
    pub ranks: usize,
    pub copies: usize,
}

/// One rank's file of one checkpoint.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Name {
    pub number: u32,
    pub rank: usize,
    pub kind: Kind,
}

/// The best to read from comes first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Kind {
    Finished,
    /// It is whole if any rank has finished its own.
    Draft,
    /// A copy with holes in place of the chunks that nobody has asked for.
    Excerpt,
}

const KINDS: [(Kind, &str); 3] = [
    (Kind::Finished, "part"),
    (Kind::Draft, "draft"),
    (Kind::Excerpt, "excerpt"),
];

impl Name {
    pub fn of(path: &Path) -> Option<Self> {
        let (number, rest) = path.file_name()?.to_str()?.split_once(".rank")?;
        let (rank, suffix) = rest.split_once('.')?;
        Some(Self {
            number: number.parse().ok()?,
            rank: rank.parse().ok()?,
            kind: KINDS.iter().find(|it| it.1 == suffix)?.0,
        })
    }

    pub fn file(self) -> PathBuf {
        let (number, rank, suffix) = (self.number, self.rank, KINDS[self.kind as usize].1);
        format!("{number:06}.rank{rank}.{suffix}").into()
    }
}

/// Where a rank writes.
pub fn folder_of(store: &Path, rank: usize) -> PathBuf {
    store.join(format!("rank{rank}"))
}

/// The files in `folder`, and in its ranks' folders.
pub fn find(folder: &Path) -> Result<BTreeMap<Name, PathBuf>> {
    let mut paths = Vec::new();
    for name in names(folder)? {
        let path = folder.join(&name);
        if name.as_bytes().starts_with(b"rank") {
            paths.extend(names(&path)?.iter().map(|it| path.join(it)));
        }
        paths.push(path);
    }
    let named = paths
        .into_iter()
        .filter_map(|it| Some((Name::of(&it)?, it)));
    Ok(named.collect())
}

/// Refuses a store that holds a checkpoint.
pub fn check_vacant(store: &Path) -> Result<()> {
    match find(store)?.keys().any(|it| it.kind == Kind::Finished) {
        true => Err(Error::Occupied(store.to_owned())),
        false => Ok(()),
    }
}

/// The bytes of a file that an excerpt needs to be opened.
pub fn outline(path: &Path) -> Result<Vec<Range<u64>>> {
    Header::read(path).map(|it| it.outline())
}

/// The run and the store that `folder` points to, if any.
pub fn pointer(folder: &Path) -> Result<Option<(Hash, PathBuf)>> {
    let path = folder.join(POINTER);
    let bytes = match fs::read(&path) {
        Ok(bytes) => bytes,
        Err(error) if error.kind() == ErrorKind::PermissionDenied => {
            return Err(Error::file("read", &path, error));
        }
        Err(_) => return Ok(None),
    };
    let parse = || {
        let (run, store) = bytes.split_at_checked(32)?;
        let store = OsStr::from_bytes(store.strip_prefix(b"\n")?.strip_suffix(b"\n")?);
        Some((str::from_utf8(run).ok()?.parse().ok()?, store.into()))
    };
    let malformed = || Error::damaged(&path, "it should name a run and its store");
    parse().map(Some).ok_or_else(malformed)
}

pub fn leave_pointer(folder: &Path, store: &Path, run: Hash) -> Result<()> {
    let (path, run) = (folder.join(POINTER), format!("{run}\n"));
    let write = || {
        fs::create_dir_all(folder)?;
        let mut file = File::create(&path)?;
        file.write_all(&[run.as_bytes(), store.as_os_str().as_bytes(), b"\n"].concat())?;
        file.sync_all()?;
        sync_folder(folder)
    };
    write().map_err(|cause| Error::file("write", &path, cause))
}
