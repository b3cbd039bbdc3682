//! Copies of a parked guest's RAM file.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::sync::OnceLock;

use crate::Pages;
use crate::huge::{self, HUGE_PAGE};
use crate::sys::{self, PAGE, check};

/// The pages of a RAM file that hold anything.
#[derive(Debug, Default)]
pub struct Image {
    size: u64,
    /// Each run of pages, with its offset.
    runs: Vec<(u64, Vec<u8>)>,
    /// In place of the runs: the file that all its clones borrow them from.
    lent: Option<File>,
    pages: OnceLock<Pages>,
}

/// A shorter gap is lent with the pages around it, since each span costs a clone a mapping.
const LEAST_GAP: u64 = 32 * PAGE as u64;

impl Image {
    /// The image that makes a kernel boot.
    pub fn blank(size: u64) -> Self {
        Self {
            size,
            ..Self::default()
        }
    }

    /// For a kernel with `CAN_SHARE`, whose clones then share the pages until they write them.
    pub fn lend(self) -> io::Result<Self> {
        let (file, mut end) = (sys::memfd(c"netlapse-template", 0)?, 0);
        file.set_len(self.size)?;
        for (at, run) in &self.runs {
            if let Ok(gap) = usize::try_from(at - end)
                && at - end < LEAST_GAP
            {
                file.write_all_at(&vec![0; gap], end)?;
            }
            file.write_all_at(run, *at)?;
            end = at + run.len() as u64;
        }
        let lent = Some(file);
        Ok(Self {
            lent,
            ..Self::blank(self.size)
        })
    }

    /// What a clone's RAM file holds, once that is the whole machine.
    pub fn pages(&self) -> io::Result<&Pages> {
        let pages = match (self.pages.get(), &self.lent) {
            (Some(known), _) => return Ok(known),
            (None, Some(file)) => Pages::of(file)?,
            (None, None) => Pages::of(&self.to_ram_file()?)?,
        };
        Ok(self.pages.get_or_init(|| pages))
    }

    pub(crate) fn lent(&self) -> Option<&File> {
        self.lent.as_ref()
    }

    /// Leaves out `free` pages and pages of zeros: a hole costs a clone neither time nor memory.
    pub(crate) fn read(ram: &File, mut free: Vec<Range<u64>>) -> io::Result<Self> {
        free.sort_by_key(|range| range.start);
        let is_free = |page: u64| {
            let before = &free[..free.partition_point(|range| range.start <= page)];
            before
                .last()
                .is_some_and(|range| page + PAGE as u64 <= range.end)
        };
        let mut image = Self::blank(ram.metadata()?.len());
        let mut extent = Vec::new();
        for Range { start, end } in extents(ram)? {
            extent.resize(usize::try_from(end - start).map_err(io::Error::other)?, 0);
            ram.read_exact_at(&mut extent, start)?;
            let pages = (start..).step_by(PAGE).zip(extent.chunks(PAGE));
            for (offset, page) in pages.filter(|&(at, page)| !is_free(at) && page != [0; PAGE]) {
                match image.runs.last_mut() {
                    Some((at, run)) if *at + run.len() as u64 == offset => run.extend(page),
                    _ => image.runs.push((offset, page.to_vec())),
                }
            }
        }
        Ok(image)
    }

    /// Each run's offset and length, as 64-bit little-endian numbers, and its bytes.
    pub fn encode(&self) -> Vec<u8> {
        let run = |(at, run): &(u64, Vec<u8>)| {
            [
                &at.to_le_bytes(),
                &(run.len() as u64).to_le_bytes(),
                &run[..],
            ]
            .concat()
        };
        self.runs.iter().flat_map(run).collect()
    }

    pub fn decode(size: u64, mut bytes: &[u8]) -> Option<Self> {
        let mut image = Self::blank(size);
        while let Some((at, rest)) = bytes.split_first_chunk() {
            let (length, rest) = rest.split_first_chunk()?;
            let (run, rest) = rest.split_at_checked(usize::from_le_bytes(*length))?;
            image.runs.push((u64::from_le_bytes(*at), run.to_vec()));
            bytes = rest;
        }
        bytes.is_empty().then_some(image)
    }

    pub(crate) fn to_ram_file(&self) -> io::Result<File> {
        let filled = self.runs.iter().map(|(at, run)| *at..at + run.len() as u64);
        let ram = empty_ram(self.size, &Vec::from_iter(filled))?;
        self.write_into(&ram)?;
        Ok(ram)
    }

    pub(crate) fn size(&self) -> u64 {
        self.size
    }

    pub(crate) fn write_into(&self, file: &File) -> io::Result<()> {
        let mut runs = self.runs.iter();
        runs.try_for_each(|(offset, run)| file.write_all_at(run, *offset))
    }
}

/// A RAM file of zeros, laid out for the ranges that are to be `filled`, which are in order.
pub fn empty_ram(size: u64, filled: &[Range<u64>]) -> io::Result<File> {
    let ram = sys::memfd(c"netlapse-ram", 0)?;
    ram.set_len(size)?;
    lay_out(&ram, size, filled)?;
    Ok(ram)
}

/// Gives the dense start of a RAM file huge pages. It changes no byte, so others may write meanwhile.
pub fn lay_out(ram: &File, size: u64, filled: &[Range<u64>]) -> io::Result<()> {
    let dense = dense_start(size, filled);
    for offset in (0..).step_by(HUGE_PAGE).take(dense / HUGE_PAGE) {
        // SAFETY: the call touches no memory of ours.
        sys::check(unsafe { libc::fallocate(ram.as_raw_fd(), 0, offset, 1) })?;
    }
    huge::prefer(ram, dense);
    Ok(())
}

/// The length of the leading huge pages that are each at least a third full.
fn dense_start(size: u64, filled: &[Range<u64>]) -> usize {
    let is_dense = |&start: &u64| {
        let end = start + HUGE_PAGE as u64;
        let later = &filled[filled.partition_point(|it| it.end <= start)..];
        let inside = later.iter().take_while(|it| it.start < end);
        let overlaps = inside.map(|it| it.end.min(end) - it.start.max(start));
        overlaps.sum::<u64>() >= HUGE_PAGE as u64 / 3
    };
    (0..size).step_by(HUGE_PAGE).take_while(is_dense).count() * HUGE_PAGE
}

/// The ranges of a file that are no holes.
pub(crate) fn extents(file: &File) -> io::Result<Vec<Range<u64>>> {
    let (mut all, mut end) = (Vec::new(), 0);
    while let Some(start) = seek(file, end, libc::SEEK_DATA)?
        && let Some(hole) = seek(file, start, libc::SEEK_HOLE)?
    {
        all.push(start..hole);
        end = hole;
    }
    Ok(all)
}

/// `None` past the last data.
fn seek(file: &File, from: u64, whence: i32) -> io::Result<Option<u64>> {
    // SAFETY: lseek touches no memory.
    match check(unsafe { libc::lseek(file.as_raw_fd(), from.cast_signed(), whence) }) {
        Ok(offset) => Ok(Some(offset.cast_unsigned())),
        Err(error) if error.raw_os_error() == Some(libc::ENXIO) => Ok(None),
        Err(error) => Err(error),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_has_the_same_bytes_and_only_the_pages_that_matter() {
        let ram = Image::blank(1 << 30).to_ram_file().unwrap();
        ram.write_all_at(b"freed", 1 << 20).unwrap();
        ram.write_all_at(&[0; 3 * PAGE], 0).unwrap();
        let writes = [(2 * PAGE as u64 - 2, b"edge"), ((1 << 30) - 4, b"last")];
        for (offset, bytes) in writes {
            ram.write_all_at(bytes, offset).unwrap();
        }

        let image = Image::read(&ram, vec![1 << 20..2 << 20, 0..5000]).unwrap();
        let lengths: Vec<_> = image.runs.iter().map(|(_, run)| run.len()).collect();
        assert_eq!(lengths, [2 * PAGE, PAGE]);
        let copy = image.to_ram_file().unwrap();
        assert_eq!(copy.metadata().unwrap().len(), 1 << 30);
        for (offset, bytes) in writes {
            let mut found = [0; 4];
            copy.read_exact_at(&mut found, offset).unwrap();
            assert_eq!(&found, bytes);
        }
    }
}
