//! The contents of a guest's disk, which outlive the guest.

use std::fs::File;
use std::io;
use std::mem::take;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::Image;
use crate::sys::{self, check};

/// A sparse file in memory.
#[derive(Debug)]
pub struct Disk {
    file: File,
    written: Mutex<Vec<Range<u64>>>,
}

impl Disk {
    pub fn blank(size: u64) -> io::Result<Self> {
        let file = sys::memfd(c"netlapse-disk", libc::MFD_ALLOW_SEALING)?;
        file.set_len(size)?;
        let seals = libc::F_SEAL_SHRINK | libc::F_SEAL_GROW | libc::F_SEAL_SEAL;
        // SAFETY: this command takes an integer and touches no memory.
        check(unsafe { libc::fcntl(file.as_raw_fd(), libc::F_ADD_SEALS, seals) })?;
        let written = Mutex::default();
        Ok(Self { file, written })
    }

    pub fn from_image(image: &Image) -> io::Result<Self> {
        let disk = Self::blank(image.size())?;
        image.write_into(&disk.file)?;
        Ok(disk)
    }

    pub fn image(&self) -> io::Result<Image> {
        Image::read(&self.file, Vec::new())
    }

    pub fn file(&self) -> &File {
        &self.file
    }

    /// Notes what a watched guest says that it has written.
    pub fn note_written(&self, ranges: impl Iterator<Item = Range<u64>>) {
        self.written().extend(ranges);
    }

    /// What has been noted since the last call, in order and within the disk.
    pub fn take_written(&self) -> io::Result<Vec<Range<u64>>> {
        let (mut all, size) = (take(&mut *self.written()), self.file.metadata()?.len());
        all.sort_unstable_by_key(|it| it.start);
        all.dedup_by(|next, last| {
            let joins = next.start <= last.end;
            last.end = last.end.max(if joins { next.end } else { 0 });
            joins
        });
        all.iter_mut().for_each(|it| it.end = it.end.min(size));
        Ok(all)
    }

    fn written(&self) -> MutexGuard<'_, Vec<Range<u64>>> {
        self.written.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
