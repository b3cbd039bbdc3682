//! Lists and hashes what a guest has made under `/out`, to any depth and without following a link.

use std::collections::BTreeMap;
use std::io;
use std::num::NonZeroUsize;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use netlapse_agent::deep::{self, reach};
use netlapse_content::{BlockSize, SparseFile, scan};
use xxhash_rust::xxh3::Xxh3;

#[derive(Debug, Clone)]
pub struct Entry {
    pub path: PathBuf,
    pub kind: Kind,
}

#[derive(Debug, Clone)]
pub enum Kind {
    Folder {
        mode: u32,
    },
    File {
        mode: u32,
        size: u64,
    },
    Symlink {
        target: PathBuf,
    },
    /// Another name for the file of an earlier entry.
    HardLink {
        first: PathBuf,
    },
}

/// All that lies below `top`, with paths from `root`. The order follows from the names alone, and a
/// folder comes before what it holds.
pub fn list(root: &Path, top: &Path) -> io::Result<Vec<Entry>> {
    let (mut entries, mut first_names) = (Vec::new(), BTreeMap::new());
    let mut folders = vec![top.to_owned()];
    while let Some(folder) = folders.pop() {
        let near = reach(&root.join(&folder))?;
        let mut found = near.read_dir()?.collect::<io::Result<Vec<_>>>()?;
        found.sort_by_cached_key(|it| it.file_name());
        for item in found {
            let (path, facts) = (folder.join(item.file_name()), item.metadata()?);
            let (mode, size) = (facts.mode() & 0o7777, facts.len());
            let kind = if facts.is_dir() {
                folders.push(path.clone());
                Kind::Folder { mode }
            } else if let Some(first) = first_names.get(&facts.ino()).cloned() {
                Kind::HardLink { first }
            } else if facts.is_symlink() {
                let target = item.path().read_link()?;
                Kind::Symlink { target }
            } else if facts.is_file() {
                Kind::File { mode, size }
            } else {
                // Not from a guest: its sockets and FIFOs exist only in its memory.
                continue;
            };
            if facts.nlink() > 1 && !facts.is_dir() {
                (first_names.entry(facts.ino())).or_insert_with(|| path.clone());
            }
            entries.push(Entry { path, kind });
        }
    }
    Ok(entries)
}

/// A hash of every name, link and byte below `top`, unless it is empty. Holes count as zeros, and
/// of a mode only whether it is executable, since the rest is this machine's choice.
pub fn digest(top: &Path) -> io::Result<Option<u128>> {
    let (entries, mut hasher) = (list(top, Path::new(""))?, Xxh3::new());
    let mut add = |bytes: &[u8]| {
        hasher.update(&bytes.len().to_le_bytes());
        hasher.update(bytes);
    };
    let mut files = Vec::new();
    for Entry { path, kind } in &entries {
        add(path.as_os_str().as_encoded_bytes());
        add(&match kind {
            Kind::Folder { .. } => b"d".to_vec(),
            Kind::File { mode, size } => {
                files.push(SparseFile::opened_by(top.join(path), deep::open));
                format!("f {} {size}", mode & 0o100).into_bytes()
            }
            Kind::Symlink { target } => [b"s", target.as_os_str().as_encoded_bytes()].concat(),
            Kind::HardLink { first } => [b"h", first.as_os_str().as_encoded_bytes()].concat(),
        });
    }
    let files: Result<Vec<_>, _> = files.into_iter().collect();
    let tables = files.and_then(|files| scan(&files, BlockSize::PAGE, NonZeroUsize::MIN));
    for table in tables.map_err(io::Error::other)? {
        add(&table.pages.len().to_le_bytes());
        for page in table.pages {
            add(&page.address.to_le_bytes());
            add(&page.hash.0);
        }
    }
    Ok((!entries.is_empty()).then(|| hasher.digest128()))
}
