//! Opening a store, and reading its chunks.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::fs::File;
use std::io::ErrorKind;
use std::num::NonZeroUsize;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use netlapse_units::Time;
use serde::de::DeserializeOwned;

use super::draft::Numbers;
use super::format::{Entry, HEADER_LENGTH, Header, file_path, last_number};
use super::gathered::{self, Gathered};
use super::manifest::{Manifest, Run};
use super::parts::{Kind, Name};
use super::{Checkpoint, Image, PageNumber};
use crate::{Error, Hash, PAGE, Result, packing, parallel, to_usize};

/// The checkpoints in a folder. It never writes there, and holds no descriptor between calls.
#[derive(Debug)]
pub struct Store {
    pub(super) files: Vec<StoreFile>,
    /// By checkpoint: its files, of which a store in parts has several.
    checkpoints: Vec<Range<usize>>,
    chunks: Vec<Chunk>,
    /// By page number.
    pub(super) hashes: Vec<Hash>,
    /// In a store in parts, where a page may have several: the one that images use.
    pub(super) numbers: Option<Numbers>,
    /// The chunks that a `StoredMemory` unpacked last.
    pub(super) recent: Mutex<VecDeque<(usize, Arc<Vec<u8>>)>>,
}

#[derive(Debug)]
pub(super) struct StoreFile {
    path: PathBuf,
    header: Header,
    /// In this file and those before it.
    pages: u64,
}

#[derive(Debug)]
struct Chunk {
    file: usize,
    bytes: Range<u64>,
    checksum: Hash,
    numbers: Range<PageNumber>,
}

/// Part of an unpacked chunk, and its address in an image.
#[derive(Debug, Clone)]
pub(super) struct Piece {
    pub chunk: usize,
    pub bytes: Range<usize>,
    pub address: u64,
}

/// Where a store's checkpoints are found. They are numbered from 1.
pub(super) trait Shelf {
    fn last_number(&self) -> u32;
    fn time(&self, number: u32) -> Result<Time>;
    /// Adds the files of the next one.
    fn admit(&mut self, store: &mut Store, number: u32) -> Result<()>;
}

/// A folder with a file for each, and their number.
struct Ordinary<'a>(&'a Path, u32);

impl Shelf for Ordinary<'_> {
    fn last_number(&self) -> u32 {
        self.1
    }

    fn time(&self, number: u32) -> Result<Time> {
        Header::read(&file_path(self.0, number)).map(|it| it.time())
    }

    fn admit(&mut self, store: &mut Store, number: u32) -> Result<()> {
        let (path, previous) = (file_path(self.0, number), store.files.len().checked_sub(1));
        let header = Header::read(&path)?;
        let (catalogue, ()) = store.catalogue(&path, header, previous)?;
        store.admit(path, header, catalogue);
        Ok(())
    }
}

impl Store {
    /// Opens the checkpoints up to the one at exactly `until`, or all of them. The folder may hold
    /// an ordinary store, the [parts](super::parts) of one, or a pointer to those.
    ///
    /// It checks those files' lengths, headers and catalogues; damage to a later file does not
    /// matter. Pages are checked when they are read, or by [`Store::verify`].
    pub fn open(folder: &Path, until: Option<Time>) -> Result<Self> {
        match last_number(folder)? {
            0 => Self::take_from(Gathered::find(folder)?, folder, until),
            last => Self::take_from(Ordinary(folder, last), folder, until),
        }
    }

    /// Whether `folder` holds files of an ordinary store.
    pub fn is_ordinary(folder: &Path) -> bool {
        last_number(folder).is_ok_and(|it| it > 0)
    }

    fn take_from(mut shelf: impl Shelf, folder: &Path, until: Option<Time>) -> Result<Self> {
        let mut store = Self {
            files: Vec::new(),
            checkpoints: Vec::new(),
            chunks: Vec::new(),
            hashes: Vec::new(),
            numbers: None,
            recent: Mutex::default(),
        };
        let mut after = None;
        for number in 1..=shelf.last_number() {
            let (time, first) = (shelf.time(number)?, store.files.len());
            if until.is_some_and(|until| until < time) {
                after = Some(time);
                break;
            }
            shelf.admit(&mut store, number)?;
            store.checkpoints.push(first..store.files.len());
            if until == Some(time) {
                return Ok(store);
            }
        }
        let before = store.times().next_back();
        match until {
            _ if before.or(after).is_none() => Err(Error::NoCheckpoints(folder.to_owned())),
            None => Ok(store),
            Some(wanted) => Err(Error::NoCheckpointAt {
                wanted,
                before,
                after,
            }),
        }
    }

    /// The times of the opened checkpoints, in order. There is at least one.
    pub fn times(&self) -> impl DoubleEndedIterator<Item = Time> {
        (self.checkpoints.iter()).map(|files| self.files[files.start].header.time())
    }

    /// The latest of the opened checkpoints: the one at `until`, if that was given.
    pub fn last(&self) -> Result<Checkpoint<'_>> {
        self.checkpoint(self.checkpoints.last().expect("an open store has a file"))
    }

    /// The opened checkpoints, in order.
    pub fn checkpoints(&self) -> impl Iterator<Item = Result<Checkpoint<'_>>> {
        self.checkpoints.iter().map(|files| self.checkpoint(files))
    }

    /// The checkpoint at this position among [`Store::times`], without reading the others.
    pub fn nth(&self, position: usize) -> Option<Result<Checkpoint<'_>>> {
        (self.checkpoints.get(position)).map(|files| self.checkpoint(files))
    }

    /// The length of the opened files.
    pub fn bytes(&self) -> u64 {
        self.files.iter().map(|it| it.header.manifest.end).sum()
    }

    /// The opened files, each with the bytes that a copy needs to be opened and to give `images`.
    pub fn excerpt(&self, images: &[&Image]) -> Vec<(&Path, Vec<Range<u64>>)> {
        let mut files = self.chunks_of(images);
        for ((_, ranges), file) in files.iter_mut().zip(&self.files) {
            ranges.extend(file.header.outline());
        }
        files
    }

    /// The opened files, each with the chunks that hold any page of `images`.
    pub fn chunks_of(&self, images: &[&Image]) -> Vec<(&Path, Vec<Range<u64>>)> {
        let mut needed = vec![false; self.chunks.len()];
        for run in images.iter().flat_map(|image| &image.runs.0) {
            let pieces = self.pieces(*run, run.addresses());
            pieces.for_each(|piece| needed[piece.chunk] = true);
        }
        let mut files = Vec::from_iter(self.files.iter().map(|it| (&*it.path, Vec::new())));
        for (chunk, _) in self.chunks.iter().zip(needed).filter(|it| it.1) {
            files[chunk.file].1.push(chunk.bytes.clone());
        }
        files
    }

    /// Checks every byte of the opened files against its checksum, without unpacking pages.
    pub fn verify(&self, threads: NonZeroUsize) -> Result<()> {
        let is_whole =
            |it: &StoreFile| Name::of(&it.path).is_none_or(|it| it.kind != Kind::Excerpt);
        let chunks = (self.chunks.iter()).filter(|it| is_whole(&self.files[it.file]));
        parallel::map(threads, chunks.collect(), |chunk, buffer| {
            self.read_chunk(chunk, buffer)
        })?;
        self.checkpoints().try_for_each(|it| it.map(drop))
    }

    /// Reads the catalogue and the label of a file that is to follow the one at `previous`.
    pub(super) fn catalogue<Label: DeserializeOwned>(
        &self,
        path: &Path,
        header: Header,
        previous: Option<usize>,
    ) -> Result<(Vec<Entry>, Label)> {
        let previous = previous.map(|it| &self.files[it]);
        if header.previous != previous.map_or(Hash::default(), |it| it.header.checksum()) {
            let problem = match previous {
                Some(previous) => format!("it was not written after {}", previous.path.display()),
                None => "it is not the first checkpoint of its run".to_owned(),
            };
            return Err(Error::damaged(path, problem));
        }
        let mut bytes = Vec::new();
        let (range, checksum) = (
            header.chunks_end..header.catalogue.end,
            header.catalogue.checksum,
        );
        read_checked(path, "catalogue", range, checksum, &mut bytes)?;
        let fits = |(catalogue, _): &(Vec<Entry>, Label)| {
            let lengths = catalogue.iter().map(|it| it.length);
            lengths.fold(HEADER_LENGTH, u64::saturating_add) == header.chunks_end
        };
        let read = postcard::from_bytes(&bytes).ok().filter(fits);
        read.ok_or_else(|| Error::damaged(path, "its catalogue is malformed"))
    }

    pub(super) fn admit(&mut self, path: PathBuf, header: Header, catalogue: Vec<Entry>) {
        let mut end = HEADER_LENGTH;
        for entry in catalogue {
            let (start, first) = (end, self.hashes.len() as u64);
            end += entry.length;
            self.hashes.extend(entry.pages);
            self.chunks.push(Chunk {
                file: self.files.len(),
                bytes: start..end,
                checksum: entry.checksum,
                numbers: first..self.hashes.len() as u64,
            });
        }
        self.files.push(StoreFile {
            path,
            header,
            pages: self.hashes.len() as u64,
        });
    }

    fn checkpoint(&self, files: &Range<usize>) -> Result<Checkpoint<'_>> {
        let last = &self.files[files.end - 1];
        let manifest: Option<Manifest> = match &self.numbers {
            Some(numbers) => gathered::manifest(&self.files[files.clone()], numbers)?,
            None => Some(last.manifest()?),
        };
        let manifest = manifest.filter(|it| it.fits(last.pages));
        Ok(Checkpoint {
            store: self,
            path: &last.path,
            time: last.header.time(),
            manifest: manifest.ok_or_else(|| last.malformed())?,
        })
    }

    fn read_chunk(&self, chunk: &Chunk, buffer: &mut Vec<u8>) -> Result<()> {
        let (path, range) = (&self.files[chunk.file].path, chunk.bytes.clone());
        read_checked(path, "chunk", range, chunk.checksum, buffer)
    }

    /// A chunk's pages. `buffer` is scratch space.
    pub(super) fn unpack(&self, chunk: usize, buffer: &mut Vec<u8>) -> Result<Vec<u8>> {
        let chunk = &self.chunks[chunk];
        let length = to_usize((chunk.numbers.end - chunk.numbers.start) * PAGE);
        self.read_chunk(chunk, buffer)?;
        let pages = match packing::unpack(buffer, length) {
            Some(Cow::Borrowed(_)) => Some(std::mem::take(buffer)),
            other => other.map(Cow::into_owned),
        };
        pages.ok_or_else(|| {
            let problem = format!("its chunk at byte {} is malformed", chunk.bytes.start);
            Error::damaged(&self.files[chunk.file].path, problem)
        })
    }

    /// Where the bytes of a run are that lie at the addresses `within`.
    pub(super) fn pieces(&self, run: Run, within: Range<u64>) -> impl Iterator<Item = Piece> {
        // Positions count bytes through the store's unpacked pages.
        let position = move |address: u64| {
            let inside = address.clamp(run.address, run.addresses().end);
            run.first * PAGE + (inside - run.address)
        };
        let (start, end) = (position(within.start), position(within.end));
        let first = (self.chunks).partition_point(|it| it.numbers.end * PAGE <= start);
        let chunks = (first..).zip(&self.chunks[first..]);
        chunks.map_while(move |(chunk, Chunk { numbers, .. })| {
            let base = numbers.start * PAGE;
            let (from, to) = (start.max(base), end.min(numbers.end * PAGE));
            (base < end).then(|| Piece {
                chunk,
                bytes: to_usize(from - base)..to_usize(to - base),
                address: run.address + (from - run.first * PAGE),
            })
        })
    }
}

impl StoreFile {
    pub fn manifest<T: DeserializeOwned>(&self) -> Result<T> {
        let (header, mut bytes) = (&self.header, Vec::new());
        let range = header.catalogue.end..header.manifest.end;
        let checksum = header.manifest.checksum;
        read_checked(&self.path, "manifest", range, checksum, &mut bytes)?;
        let bytes = zstd::decode_all(bytes.as_slice()).ok();
        let manifest = bytes.and_then(|bytes| postcard::from_bytes(&bytes).ok());
        manifest.ok_or_else(|| self.malformed())
    }

    fn malformed(&self) -> Error {
        Error::damaged(&self.path, "its manifest is malformed")
    }
}

fn read_checked(
    path: &Path,
    what: &str,
    range: Range<u64>,
    checksum: Hash,
    buffer: &mut Vec<u8>,
) -> Result<()> {
    buffer.resize(to_usize(range.end - range.start), 0);
    let problem = match File::open(path).and_then(|it| it.read_exact_at(buffer, range.start)) {
        Ok(()) if Hash::of(buffer) == checksum => return Ok(()),
        Ok(()) => "fails its checksum",
        Err(cause) if cause.kind() == ErrorKind::UnexpectedEof => "is cut short",
        Err(cause) => return Err(Error::file("read", path, cause)),
    };
    let problem = format!("its {what} at byte {} {problem}", range.start);
    Err(Error::damaged(path, problem))
}
