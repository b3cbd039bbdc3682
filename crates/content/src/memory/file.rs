//! Memory in a file: a guest's RAM, a disk, or an output file.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use rustix::fs::{SeekFrom, seek, tell};
use rustix::io::Errno;

use super::{Memory, push_joined, subtract};
use crate::{Error, Result};

/// The data of a file, without its holes. The size and extents are those at its creation.
///
/// It reads with `pread`. On a memfd that measured faster than mapping the extents, at every
/// length up to 1 MiB, and it cannot fill a hole.
#[derive(Debug)]
pub struct SparseFile<'a> {
    source: Source<'a>,
    size: u64,
    extents: Vec<Range<u64>>,
}

type Opener = fn(&Path) -> io::Result<File>;

#[derive(Debug)]
enum Source<'a> {
    Open(&'a File),
    Path(PathBuf, Opener),
}

impl<'a> SparseFile<'a> {
    /// Also leaves out the `free` bytes, which may come in any order and overlap.
    pub fn new(file: &'a File, free: impl IntoIterator<Item = Range<u64>>) -> Result<Self> {
        Self::dense_until(file, 0, free)
    }

    /// The same, but holes before `dense` count as zeros, since huge pages may or may not fill them.
    pub fn dense_until(
        file: &'a File,
        dense: u64,
        free: impl IntoIterator<Item = Range<u64>>,
    ) -> Result<Self> {
        Self::survey(Source::Open(file), dense, free.into_iter().collect())
    }

    /// Keeps no descriptor between reads, so a checkpoint can hold any number of files.
    pub fn at(path: impl Into<PathBuf>) -> Result<Self> {
        Self::opened_by(path.into(), |path| File::open(path))
    }

    /// The same, for a path that takes more than a plain `open`.
    pub fn opened_by(path: PathBuf, open: Opener) -> Result<Self> {
        Self::survey(Source::Path(path, open), 0, Vec::new())
    }

    fn survey(source: Source<'a>, dense: u64, free: Vec<Range<u64>>) -> Result<Self> {
        let (size, data) = source.with_file(|file| data_extents(file, dense))?;
        Ok(Self {
            source,
            size,
            extents: subtract(data, free),
        })
    }
}

impl Source<'_> {
    fn with_file<T>(&self, act: impl FnOnce(&File) -> io::Result<T>) -> Result<T> {
        match self {
            Self::Open(file) => act(file).map_err(|cause| Error::io("read a memory file", cause)),
            Self::Path(path, open) => open(path)
                .and_then(|file| act(&file))
                .map_err(|cause| Error::file("read", path, cause)),
        }
    }
}

impl Memory for SparseFile<'_> {
    fn size(&self) -> u64 {
        self.size
    }

    fn extents(&self) -> &[Range<u64>] {
        &self.extents
    }

    fn read(&self, address: u64, buffer: &mut [u8]) -> Result<()> {
        self.source
            .with_file(|file| file.read_exact_at(buffer, address))
    }
}

fn data_extents(file: &File, dense: u64) -> io::Result<(u64, Vec<Range<u64>>)> {
    let (size, position) = (file.metadata()?.len(), tell(file)?);
    let (mut extents, mut end) = (Vec::new(), dense.min(size));
    extents.extend((end > 0).then_some(0..end));
    while end < size {
        let start = match seek(file, SeekFrom::Data(end)) {
            Err(Errno::NXIO) => break,
            start => start?,
        };
        end = seek(file, SeekFrom::Hole(start))?;
        push_joined(&mut extents, start..end.min(size));
    }
    // The owner may be writing at the file's position.
    seek(file, SeekFrom::Start(position))?;
    Ok((size, extents))
}
