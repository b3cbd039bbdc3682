//! Hashing memory.

use std::num::NonZeroUsize;
use std::ops::Range;
use std::str::FromStr;

use netlapse_units::Size;

use crate::memory::{cut, push_joined};
use crate::{Hash, Memory, Result, parallel, to_usize};

pub const PAGE: u64 = 4096;

/// Small enough that what was read is still in the core's cache when it is hashed.
const READ_STEP: u64 = 256 << 10;

/// The unit of comparison: a power of two. This crate calls a block of any size a page.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct BlockSize(u64);

impl BlockSize {
    pub const PAGE: Self = Self(PAGE);

    /// `None` unless `bytes` is a power of two from 64 B to 16 MiB.
    pub fn new(bytes: u64) -> Option<Self> {
        (bytes.is_power_of_two() && (64..=16 << 20).contains(&bytes)).then_some(Self(bytes))
    }

    pub const fn bytes(self) -> u64 {
        self.0
    }
}

impl FromStr for BlockSize {
    type Err = String;

    fn from_str(text: &str) -> std::result::Result<Self, String> {
        // The scenario's hint for a bare number would be in MiB.
        if text.parse::<u64>().is_ok() {
            return Err(format!("a size needs a unit, as in {text}B"));
        }
        let size = text.parse::<Size>().map_err(|error| error.to_string())?;
        Self::new(size.bytes())
            .ok_or_else(|| "expected a power of two from 64B to 16MiB, such as 4KiB".to_owned())
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Page {
    pub address: u64,
    pub hash: Hash,
}

/// What one host held when it was scanned.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Table {
    /// In order of address, without the pages of zeros.
    pub pages: Vec<Page>,
    pub zero_pages: u64,
}

/// Hashes every block that overlaps an extent, and gives a table for each memory.
pub fn scan<M: Memory>(
    memories: &[M],
    block: BlockSize,
    threads: NonZeroUsize,
) -> Result<Vec<Table>> {
    let mut jobs: Vec<(usize, Vec<Range<u64>>)> = Vec::new();
    for (host, memory) in memories.iter().enumerate() {
        let mut room = 0;
        for range in reads(memory, block) {
            let length = range.end - range.start;
            match jobs.last_mut() {
                Some((_, ranges)) if length <= room => ranges.push(range),
                _ => {
                    jobs.push((host, vec![range]));
                    room = READ_STEP;
                }
            }
            room = room.saturating_sub(length);
        }
    }
    // A store keeps the same addresses of different hosts in one chunk.
    jobs.sort_by_key(|(_, ranges)| ranges[0].start);
    let parts = parallel::map(threads, jobs, |(host, ranges), buffer| {
        let mut part = Table::default();
        for (address, bytes) in blocks(&memories[host], &ranges, block, buffer)? {
            match Hash::of_block(bytes) {
                Some(hash) => part.pages.push(Page { address, hash }),
                None => part.zero_pages += 1,
            }
        }
        Ok((host, part))
    })?;
    let mut tables = vec![Table::default(); memories.len()];
    for (host, part) in parts {
        tables[host].pages.extend(part.pages);
        tables[host].zero_pages += part.zero_pages;
    }
    Ok(tables)
}

/// Ranges of whole blocks that cover the extents, each short enough to read at once.
pub(crate) fn reads(memory: &dyn Memory, block: BlockSize) -> impl Iterator<Item = Range<u64>> {
    let (covered, step) = (
        whole_blocks(memory.extents(), block),
        READ_STEP.max(block.0),
    );
    covered.into_iter().flat_map(move |range| cut(range, step))
}

/// Widens ranges, which are in order.
pub(crate) fn whole_blocks(ranges: &[Range<u64>], BlockSize(block): BlockSize) -> Vec<Range<u64>> {
    let mut covered = Vec::new();
    for range in ranges {
        let whole = range.start / block * block..range.end.next_multiple_of(block);
        push_joined(&mut covered, whole);
    }
    covered
}

/// Reads ranges, and gives each of their blocks with its address.
pub(crate) fn blocks<'a>(
    memory: &dyn Memory,
    ranges: &'a [Range<u64>],
    BlockSize(block): BlockSize,
    buffer: &'a mut Vec<u8>,
) -> Result<impl Iterator<Item = (u64, &'a [u8])> + use<'a>> {
    let (length, block) = (
        |it: &Range<u64>| to_usize(it.end - it.start),
        to_usize(block),
    );
    buffer.resize(buffer.len().max(ranges.iter().map(length).sum()), 0);
    let mut rest = buffer.as_mut_slice();
    let part = |it: &Range<u64>| (it.start, rest.split_off_mut(..length(it)).expect("it fits"));
    memory.read_parts(ranges.iter().map(part).collect())?;
    let addresses = ranges.iter().flat_map(move |it| it.clone().step_by(block));
    Ok(addresses.zip(buffer.chunks(block)))
}
