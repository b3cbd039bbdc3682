//! Lists what a guest has made under `/out`, to any depth and without following a link.

use std::collections::BTreeMap;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use netlapse_agent::deep::reach;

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
