//! Appends to thousands of files without holding one open.

use std::fs::OpenOptions;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::home::Home;
use super::layout::cannot_write;

/// How much may wait in memory, over all files.
const MOST_PENDING: usize = 8 << 20;

pub type FileId = usize;

#[derive(Debug)]
pub struct Spool {
    home: Arc<Home>,
    files: Vec<Spooled>,
    dirty: Vec<FileId>,
    pending: usize,
}

#[derive(Debug)]
struct Spooled {
    /// From the output folder.
    name: PathBuf,
    pending: Vec<u8>,
    /// It has yet to be made, even if it stays empty.
    is_owed: bool,
}

impl Spool {
    pub fn new(home: Arc<Home>) -> Self {
        Self {
            home,
            files: Vec::new(),
            dirty: Vec::new(),
            pending: 0,
        }
    }

    /// Files are numbered in the order added.
    pub fn add(&mut self, name: PathBuf) -> FileId {
        self.files.push(Spooled {
            name,
            pending: Vec::new(),
            is_owed: true,
        });
        self.files.len() - 1
    }

    /// A file that is not made if it stays empty.
    pub fn add_optional(&mut self, name: PathBuf) -> FileId {
        let id = self.add(name);
        self.files[id].is_owed = false;
        id
    }

    pub fn names(&self) -> impl Iterator<Item = &Path> {
        self.files.iter().map(|it| it.name.as_path())
    }

    /// An error may be another file's.
    pub fn append(&mut self, id: FileId, bytes: &[u8]) -> io::Result<()> {
        let file = &mut self.files[id];
        if file.pending.is_empty() {
            self.dirty.push(id);
        }
        file.pending.extend_from_slice(bytes);
        self.pending += bytes.len();
        if self.pending >= MOST_PENDING {
            return self.flush();
        }
        Ok(())
    }

    /// Tries every file, and returns the first error.
    pub fn flush(&mut self) -> io::Result<()> {
        self.pending = 0;
        let out = self.home.path();
        let results = self.dirty.drain(..).map(|id| self.files[id].write(&out));
        results.fold(Ok(()), Result::and)
    }

    /// Drops what has not been flushed.
    pub fn discard(&mut self) {
        self.pending = 0;
        for id in self.dirty.drain(..) {
            self.files[id].pending.clear();
        }
    }

    /// Flushes, and makes the files that stayed empty.
    pub fn close(&mut self) -> io::Result<()> {
        let (flushed, out) = (self.flush(), self.home.path());
        let missing = self.files.iter_mut().filter(|file| file.is_owed);
        missing.map(|it| it.write(&out)).fold(flushed, Result::and)
    }
}

impl Spooled {
    fn write(&mut self, out: &Path) -> io::Result<()> {
        let (bytes, path) = (std::mem::take(&mut self.pending), out.join(&self.name));
        self.is_owed = false;
        let file = OpenOptions::new().append(true).create(true).open(&path);
        let written = file.and_then(|mut file| file.write_all(&bytes));
        written.map_err(cannot_write(&path))
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    fn spool_in(out: &Path) -> Spool {
        Spool::new(Arc::new(Home::new(out.to_owned(), None)))
    }

    #[test]
    fn bytes_arrive_in_order_and_empty_files_exist() {
        let folder = tempfile::tempdir().unwrap();
        let (mut spool, path) = (spool_in(folder.path()), |name| folder.path().join(name));
        let [used, _] = ["used", "empty"].map(|name| spool.add(name.into()));
        spool.append(used, &vec![b'a'; MOST_PENDING]).unwrap();
        assert_eq!(fs::read(path("used")).unwrap().len(), MOST_PENDING);
        spool.append(used, b"b").unwrap();
        spool.close().unwrap();
        assert!(fs::read(path("used")).unwrap().ends_with(b"ab"));
        assert_eq!(fs::read(path("empty")).unwrap(), b"");
    }

    #[test]
    fn one_file_failing_is_named_and_loses_no_other() {
        let folder = tempfile::tempdir().unwrap();
        let mut spool = spool_in(folder.path());
        for name in ["missing/bad", "good"] {
            let file = spool.add(name.into());
            spool.append(file, b"kept").unwrap();
        }
        assert!(
            spool
                .close()
                .unwrap_err()
                .to_string()
                .contains("missing/bad")
        );
        assert_eq!(fs::read(folder.path().join("good")).unwrap(), b"kept");
    }
}
