//! A host's memory, wherever it lives.

mod file;
mod overlay;
mod process;

use std::borrow::Cow;
use std::ops::Range;

pub use file::SparseFile;
pub use overlay::Overlay;
pub use process::{Mappings, Process};

use crate::{Result, to_usize};

/// A buffer, and the address that it is to be filled from.
pub type Part<'a> = (u64, &'a mut [u8]);

/// A sparse run of bytes. Whatever lies outside its extents counts as zeros, and is never read.
pub trait Memory: Sync {
    /// No extent goes past this address.
    fn size(&self) -> u64;

    /// The addresses that hold anything: in order, and none overlapping.
    fn extents(&self) -> &[Range<u64>];

    /// Fills `buffer` from `address` on. The whole range lies within one extent.
    fn read(&self, address: u64, buffer: &mut [u8]) -> Result<()>;

    /// Like [`Memory::read`], for any range.
    fn read_padded(&self, address: u64, buffer: &mut [u8]) -> Result<()> {
        self.read_parts(vec![(address, buffer)])
    }

    /// The same for many, which some memories read with one call.
    fn read_parts(&self, parts: Vec<Part<'_>>) -> Result<()> {
        let (inside, outside) = divide(parts, self.extents());
        outside.into_iter().for_each(|it| it.1.fill(0));
        inside.into_iter().try_for_each(|it| self.read(it.0, it.1))
    }
}

/// Gives the pieces that lie inside the `ranges`, which are in order, and those outside.
fn divide<'a>(parts: Vec<Part<'a>>, ranges: &[Range<u64>]) -> (Vec<Part<'a>>, Vec<Part<'a>>) {
    let (mut inside, mut outside) = (Vec::with_capacity(parts.len()), Vec::new());
    for (mut address, mut buffer) in parts {
        while !buffer.is_empty() {
            let next = ranges.get(ranges.partition_point(|it| it.end <= address));
            let (end, side) = match next {
                Some(next) if next.start <= address => (next.end, &mut inside),
                _ => (next.map_or(u64::MAX, |it| it.start), &mut outside),
            };
            let length = buffer.len().min(to_usize(end - address));
            let (piece, rest) = buffer.split_at_mut(length);
            side.push((address, piece));
            (address, buffer) = (address + length as u64, rest);
        }
    }
    (inside, outside)
}

impl<M: Memory + ?Sized> Memory for &M {
    fn size(&self) -> u64 {
        (**self).size()
    }

    fn extents(&self) -> &[Range<u64>] {
        (**self).extents()
    }

    fn read(&self, address: u64, buffer: &mut [u8]) -> Result<()> {
        (**self).read(address, buffer)
    }

    fn read_parts(&self, parts: Vec<Part<'_>>) -> Result<()> {
        (**self).read_parts(parts)
    }
}

/// Bytes in this process, owned or borrowed, from address zero.
#[derive(Debug, Clone)]
pub struct Bytes<'a> {
    bytes: Cow<'a, [u8]>,
    extent: Range<u64>,
}

impl<'a> Bytes<'a> {
    pub fn new(bytes: impl Into<Cow<'a, [u8]>>) -> Self {
        let bytes = bytes.into();
        let extent = 0..bytes.len() as u64;
        Self { bytes, extent }
    }
}

impl Memory for Bytes<'_> {
    fn size(&self) -> u64 {
        self.extent.end
    }

    fn extents(&self) -> &[Range<u64>] {
        std::slice::from_ref(&self.extent)
    }

    fn read(&self, address: u64, buffer: &mut [u8]) -> Result<()> {
        buffer.copy_from_slice(&self.bytes[to_usize(address)..][..buffer.len()]);
        Ok(())
    }
}

/// Appends a range that starts no earlier than the last, and joins the two if they touch.
pub(crate) fn push_joined(ranges: &mut Vec<Range<u64>>, range: Range<u64>) {
    match ranges.last_mut() {
        _ if range.is_empty() => {}
        Some(last) if range.start <= last.end => last.end = last.end.max(range.end),
        _ => ranges.push(range),
    }
}

/// Cuts a range at every multiple of `step`.
pub(crate) fn cut(range: Range<u64>, step: u64) -> impl Iterator<Item = Range<u64>> {
    (range.start / step..range.end.div_ceil(step))
        .map(move |nth| range.start.max(nth * step)..range.end.min((nth + 1) * step))
}

/// `data` is in order. The `free` ranges may come in any order, and overlap.
pub(crate) fn subtract(data: Vec<Range<u64>>, mut free: Vec<Range<u64>>) -> Vec<Range<u64>> {
    free.sort_unstable_by_key(|span| span.start);
    let mut free = free.into_iter().filter(|span| !span.is_empty()).peekable();
    let (mut kept, mut free_until) = (Vec::new(), 0);
    for extent in data {
        while let Some(span) = free.next_if(|span| span.start < extent.end) {
            push_joined(&mut kept, extent.start.max(free_until)..span.start);
            free_until = free_until.max(span.end);
        }
        push_joined(&mut kept, extent.start.max(free_until)..extent.end);
    }
    kept
}
