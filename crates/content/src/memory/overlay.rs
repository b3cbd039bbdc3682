//! A memory of which some parts lie elsewhere.

use std::io;
use std::ops::Range;

use super::{Memory, Part, divide, push_joined, subtract};
use crate::{Error, Result};

pub struct Overlay<M, F> {
    under: M,
    spans: Vec<Range<u64>>,
    read: F,
    extents: Vec<Range<u64>>,
}

impl<M: Memory, F: Fn(&mut [Part<'_>]) -> io::Result<()> + Sync> Overlay<M, F> {
    /// `read` gives the `spans`, which are in order. What is `free` is left out of both.
    pub fn new(under: M, spans: Vec<Range<u64>>, read: F, free: Vec<Range<u64>>) -> Self {
        let (mut both, mut all) = ([under.extents(), &spans].concat(), Vec::new());
        both.sort_by_key(|it| it.start);
        both.into_iter().for_each(|it| push_joined(&mut all, it));
        Self {
            under,
            spans,
            read,
            extents: subtract(all, free),
        }
    }
}

impl<M: Memory, F: Fn(&mut [Part<'_>]) -> io::Result<()> + Sync> Memory for Overlay<M, F> {
    fn size(&self) -> u64 {
        self.under.size()
    }

    fn extents(&self) -> &[Range<u64>] {
        &self.extents
    }

    fn read(&self, address: u64, buffer: &mut [u8]) -> Result<()> {
        self.read_padded(address, buffer)
    }

    fn read_parts(&self, parts: Vec<Part<'_>>) -> Result<()> {
        let (inside, outside) = divide(parts, &self.extents);
        outside.into_iter().for_each(|it| it.1.fill(0));
        let (mut over, under) = divide(inside, &self.spans);
        (self.read)(&mut over).map_err(|cause| Error::io("read memory", cause))?;
        self.under.read_parts(under)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Bytes, to_usize};

    #[test]
    fn the_spans_cover_what_is_under_them() {
        let over = |parts: &mut [Part<'_>]| {
            for (at, buffer) in parts {
                buffer.copy_from_slice(&b"ABCDEFGHIJ"[to_usize(*at)..][..buffer.len()]);
            }
            Ok(())
        };
        let (spans, free) = (vec![1..3, 4..8, 9..10], vec![2..5, 0..0]);
        let overlay = Overlay::new(Bytes::new(b"abcdef".as_slice()), spans, over, free);
        let mut all = [1; 10];
        overlay.read_padded(0, &mut all).unwrap();
        assert_eq!(&all, b"aB\0\0\0FGH\0J");
    }
}
