//! A checkpoint's file while it is written, and the service that fills it.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use netlapse_units::Time;
use rustc_hash::FxHashMap;
use serde::Serialize;

use super::PageNumber;
use super::format::{Entry, HEADER_LENGTH, Header, Section, encode};
use super::manifest::{Manifest, Runs};
use crate::packing::{ZSTD_LEVEL, pack};
use crate::parallel::lock;
use crate::service::{Service, State, Step};
use crate::{Error, Hash, Result};

pub type Numbers = FxHashMap<Hash, PageNumber>;

/// The store's committed files.
#[derive(Debug, Default)]
pub struct Committed {
    pub numbers: Numbers,
    pub pages: u64,
    pub last: Option<Header>,
}

impl Committed {
    pub fn next_number(&self) -> u32 {
        self.last.map_or(1, |last| last.number + 1)
    }
}

/// Readers ignore a draft, and it is removed when dropped.
pub struct Draft<'a> {
    committed: &'a Committed,
    /// The name that readers look for.
    target: PathBuf,
    path: PathBuf,
    file: File,
    appended: Mutex<Appended>,
    is_kept: AtomicBool,
}

#[derive(Debug, Default)]
pub struct Appended {
    pub numbers: Numbers,
    pub pages: u64,
    bytes: u64,
    catalogue: Vec<Entry>,
}

impl<'a> Draft<'a> {
    pub fn create(target: PathBuf, committed: &'a Committed) -> Result<Self> {
        let path = target.with_extension("draft");
        let file = File::create(&path).map_err(|cause| Error::file("create", &path, cause))?;
        Ok(Self {
            committed,
            target,
            path,
            file,
            appended: Mutex::default(),
            is_kept: AtomicBool::new(false),
        })
    }

    /// Finishes the file, and only once it is on the disk gives it the name that readers look for.
    pub fn commit(self, time: Time, manifest: &Manifest) -> Result<(Header, Appended)> {
        let sealed = self.seal(time, manifest, &())?;
        self.publish().map(|()| sealed)
    }

    /// Finishes the file, with a `label` after its catalogue, and waits until it is on the disk.
    pub fn seal(
        &self,
        time: Time,
        manifest: &impl Serialize,
        label: &impl Serialize,
    ) -> Result<(Header, Appended)> {
        let appended = std::mem::take(&mut *lock(&self.appended));
        let seal = || {
            let chunks_end = HEADER_LENGTH + appended.bytes;
            let catalogue = encode(&(&appended.catalogue, label));
            let catalogue = self.write_section(chunks_end, &catalogue)?;
            let manifest = zstd::bulk::compress(&encode(manifest), ZSTD_LEVEL)?;
            let previous = self.committed.last.map(|last| last.checksum());
            let header = Header {
                number: self.committed.next_number(),
                nanos: time.as_nanos(),
                previous: previous.unwrap_or_default(),
                chunks_end,
                catalogue,
                manifest: self.write_section(catalogue.end, &manifest)?,
            };
            self.file.write_all_at(&header.to_bytes(), 0)?;
            self.file.sync_all().map(|()| header)
        };
        Ok((seal().map_err(|cause| self.failed(cause))?, appended))
    }

    /// Makes a sealed draft outlast any failure.
    pub fn keep(&self) -> Result<()> {
        self.is_kept.store(true, Relaxed);
        sync_folder(self.folder()).map_err(|cause| self.failed(cause))
    }

    pub fn publish(self) -> Result<()> {
        let renamed = fs::rename(&self.path, &self.target);
        (renamed.and_then(|()| sync_folder(self.folder()))).map_err(|cause| self.failed(cause))
    }

    fn folder(&self) -> &Path {
        self.path.parent().expect("a file is in a folder")
    }

    /// That of a page which this draft or an earlier file has.
    pub fn number_of(&self, hash: &Hash) -> Option<PageNumber> {
        let committed = self.committed.numbers.get(hash).copied();
        committed.or_else(|| lock(&self.appended).numbers.get(hash).copied())
    }

    fn write_section(&self, start: u64, bytes: &[u8]) -> io::Result<Section> {
        self.file.write_all_at(bytes, start)?;
        Ok(Section {
            end: start + bytes.len() as u64,
            checksum: Hash::of(bytes),
        })
    }

    /// Stores packed pages as one chunk, and gives the first one's number.
    pub fn put(&self, hashes: &[Hash], stored: &[u8]) -> Result<PageNumber> {
        let entry = Entry {
            length: stored.len() as u64,
            checksum: Hash::of(stored),
            pages: hashes.to_vec(),
        };
        let (offset, first) = self.reserve(entry);
        let written = self.file.write_all_at(stored, offset);
        written.map(|()| first).map_err(|it| self.failed(it))
    }

    /// Gives a chunk its offset and its first page number.
    fn reserve(&self, entry: Entry) -> (u64, PageNumber) {
        let mut appended = lock(&self.appended);
        let offset = HEADER_LENGTH + appended.bytes;
        let first = self.committed.pages + appended.pages;
        appended.pages += entry.pages.len() as u64;
        appended.bytes += entry.length;
        (appended.numbers).extend(entry.pages.iter().copied().zip(first..));
        appended.catalogue.push(entry);
        (offset, first)
    }

    fn failed(&self, cause: io::Error) -> Error {
        Error::file("write", &self.target, cause)
    }
}

/// The collective phase stores the pages that the store lacks; the local one makes page tables.
impl Service for Draft<'_> {
    type Receipt = PageNumber;
    type Local = Runs;

    fn recall(&self, hash: Hash) -> Option<PageNumber> {
        self.number_of(&hash)
    }

    fn collective(&self, steps: &[Step], bytes: &[u8]) -> Result<Vec<PageNumber>> {
        let hashes = Vec::from_iter(steps.iter().map(|step| step.hash));
        let first = self.put(&hashes, &pack(bytes)?)?;
        Ok((first..).take(steps.len()).collect())
    }

    fn local(&self, runs: &mut Runs, page: Step, state: State<PageNumber>) -> Result<()> {
        let number = match state {
            State::Done(number) => number,
            State::Missed(bytes) => self.collective(&[page], bytes)?[0],
        };
        runs.push(page.place.address, number);
        Ok(())
    }
}

impl Drop for Draft<'_> {
    fn drop(&mut self) {
        // After a commit there is nothing by this name. After a failure it frees the disk.
        if !*self.is_kept.get_mut() {
            let _ = fs::remove_file(&self.path);
        }
    }
}

pub fn sync_folder(folder: &Path) -> io::Result<()> {
    File::open(folder)?.sync_all()
}
