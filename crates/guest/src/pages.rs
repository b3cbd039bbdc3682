//! A file's contents at one instant, and the way back to them.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::slice;
use std::sync::Arc;

use crate::image::extents;
use crate::sys::{Mapping, PAGE};

type Page = [u8; PAGE];

const ZEROS: Page = [0; PAGE];

/// Instants share whole chunks of so many pages, so that comparing two follows what differs.
const CHUNK: usize = 256;

type Chunk = [Slot; CHUNK];

static BLANK: Chunk = [const { Slot::Zeros }; CHUNK];

#[derive(Debug, Clone)]
enum Slot {
    Zeros,
    /// Not kept, and of no matter.
    Unknown,
    Kept(Arc<Page>),
}

impl Slot {
    fn is(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Kept(one), Self::Kept(other)) => Arc::ptr_eq(one, other),
            _ => matches!((self, other), (Self::Zeros, Self::Zeros)),
        }
    }
}

#[derive(Debug, Clone, Default)]
pub struct Pages {
    chunks: BTreeMap<usize, Arc<Chunk>>,
    pub size: u64,
    /// Of those that it does not share with its base.
    pub own_bytes: usize,
}

impl Pages {
    pub(crate) fn of(file: &File) -> io::Result<Self> {
        Mapped::new(file.try_clone()?)?.capture(None, Vec::new(), &Self::default())
    }

    fn chunk(&self, index: usize) -> &Chunk {
        self.chunks.get(&index).map_or(&BLANK, |it| it)
    }

    fn get(&self, number: usize) -> &Slot {
        &self.chunk(number / CHUNK)[number % CHUNK]
    }

    fn set(&mut self, number: usize, slot: Slot) {
        let chunk = self.chunks.entry(number / CHUNK);
        Arc::make_mut(chunk.or_insert_with(|| Arc::new(BLANK.clone())))[number % CHUNK] = slot;
    }

    /// Our slots that are not those of `other`, by page number.
    fn unlike<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = (usize, &'a Slot)> {
        let only_theirs = other
            .chunks
            .keys()
            .filter(|it| !self.chunks.contains_key(it));
        let pairs = self.chunks.keys().chain(only_theirs);
        let pairs = pairs.map(|&index| (index, self.chunk(index), other.chunk(index)));
        let pairs = pairs.filter(|(_, ours, theirs)| !std::ptr::eq(*ours, *theirs));
        pairs.flat_map(|(index, ours, theirs)| {
            let slots = (index * CHUNK..).zip(ours).zip(theirs);
            slots.filter_map(|(ours, theirs)| (!ours.1.is(theirs)).then_some(ours))
        })
    }
}

/// A file that nobody else touches during a call. Keeping it mapped spares the faults.
#[derive(Debug)]
pub struct Mapped {
    file: File,
    size: u64,
    mapping: Mapping,
    /// As of the last call.
    held: Pages,
}

impl Mapped {
    /// The file must be open for reading and writing.
    pub fn new(file: File) -> io::Result<Self> {
        let size = file.metadata()?.len();
        let length = usize::try_from(size).map_err(io::Error::other)?;
        let mapping = Mapping::shared(&file, length.max(1).next_multiple_of(PAGE))?;
        Ok(Self {
            file,
            size,
            mapping,
            held: Pages::default(),
        })
    }

    pub fn file(&self) -> &File {
        &self.file
    }

    /// Leaves out what is `free`, and shares the pages that `base` has at the same place. Reads only
    /// what has been `written` since the last call, if that is known.
    pub fn capture(
        &mut self,
        written: Option<Vec<Range<u64>>>,
        mut free: Vec<Range<u64>>,
        base: &Pages,
    ) -> io::Result<Pages> {
        free.sort_unstable_by_key(|it| it.start);
        let mut free = free.iter().peekable();
        let (mut pages, mut reader) = (self.held_unless_unknown(&written), Reader::default());
        for number in self.numbers(written)? {
            let offset = (number * PAGE) as u64;
            while free.next_if(|it| it.end <= offset).is_some() {}
            let page = reader.read(self, number)?;
            let known = [base.get(number), pages.get(number)];
            let slot = match known
                .into_iter()
                .find(|it| matches!(it, Slot::Kept(it) if **it == *page))
            {
                Some(same) => same.clone(),
                None if *page == ZEROS => Slot::Zeros,
                None if free.peek().is_some_and(|it| it.start <= offset) => Slot::Unknown,
                None => Slot::Kept(Arc::new(page.try_into().expect("it is a page"))),
            };
            if !slot.is(pages.get(number)) {
                pages.set(number, slot);
            }
        }
        let own = pages
            .unlike(base)
            .filter(|it| matches!(it.1, Slot::Kept(_)));
        (pages.own_bytes, pages.size) = (own.count() * PAGE, self.size);
        self.held = pages.clone();
        Ok(pages)
    }

    /// Writes only the pages that differ. `written` is as for [`capture`](Self::capture).
    pub fn restore(&mut self, written: Option<Vec<Range<u64>>>, wanted: &Pages) -> io::Result<()> {
        assert!(wanted.size == self.size, "they are another file's pages");
        let (mut held, mut reader) = (self.held_unless_unknown(&written), Reader::default());
        for number in self.numbers(written)? {
            held.set(number, Slot::Unknown);
        }
        for (number, slot) in wanted.unlike(&held) {
            match slot {
                Slot::Kept(page) if self.page(number) != &**page => *self.page(number) = **page,
                Slot::Zeros if *reader.read(self, number)? != ZEROS => self.page(number).fill(0),
                _ => {}
            }
        }
        self.held = wanted.clone();
        Ok(())
    }

    fn held_unless_unknown(&mut self, written: &Option<Vec<Range<u64>>>) -> Pages {
        let held = std::mem::take(&mut self.held);
        written.as_ref().map_or_else(Pages::default, |_| held)
    }

    /// Those of the pages that are `written`, or else of all that are no holes.
    fn numbers(
        &self,
        written: Option<Vec<Range<u64>>>,
    ) -> io::Result<impl Iterator<Item = usize> + use<>> {
        let at = |offset| usize::try_from(offset).expect("it is mapped");
        let pages = move |it: Range<u64>| at(it.start) / PAGE..at(it.end).div_ceil(PAGE);
        let ranges = written.map_or_else(|| extents(&self.file), Ok)?;
        Ok(ranges.into_iter().flat_map(pages))
    }

    fn page(&mut self, number: usize) -> &mut Page {
        let offset = number * PAGE;
        // SAFETY: the page is mapped and within the file, and any guest that has it too is parked.
        let bytes = unsafe { slice::from_raw_parts_mut(self.mapping.at(offset, PAGE), PAGE) };
        bytes.try_into().expect("it is a page")
    }
}

/// Looks through the mapping only at pages that are in memory, since that would fill a hole.
#[derive(Default)]
struct Reader {
    /// Those of the last chunk.
    residents: Option<(usize, [bool; CHUNK])>,
    buffer: Vec<u8>,
}

impl Reader {
    fn read<'a>(&'a mut self, from: &'a mut Mapped, number: usize) -> io::Result<&'a [u8]> {
        let first = number - number % CHUNK;
        let (_, residents) = match &mut self.residents {
            Some(known) if known.0 == first => known,
            other => other.insert((first, from.mapping.residents(first * PAGE)?)),
        };
        if residents[number % CHUNK] {
            return Ok(from.page(number));
        }
        let offset = (number * PAGE) as u64;
        let length = usize::try_from(from.size - offset).map_or(PAGE, |it| it.min(PAGE));
        self.buffer.resize(length, 0);
        from.file.read_exact_at(&mut self.buffer, offset)?;
        self.buffer.resize(PAGE, 0);
        Ok(&self.buffer)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const NUMBERS: [usize; 5] = [0, 1, CHUNK - 1, CHUNK, 3 * CHUNK];

    fn span(number: usize) -> Range<u64> {
        (number * PAGE) as u64..((number + 1) * PAGE) as u64
    }

    #[test]
    fn an_instant_takes_memory_only_for_what_is_new_and_not_free() {
        let file = tempfile::tempfile().unwrap();
        file.set_len(9 * PAGE as u64 + 5).unwrap();
        let write = |page, text: &[u8]| file.write_all_at(text, span(page).start).unwrap();
        let mut mapped = Mapped::new(file.try_clone().unwrap()).unwrap();
        for (page, text) in [(0, b"same"), (2, b"free"), (9, b"last")] {
            write(page, text);
        }
        let first = mapped
            .capture(None, vec![span(2)], &Pages::default())
            .unwrap();
        for (page, text) in [(5, b"more"), (9, b"else")] {
            write(page, text);
        }
        let second = mapped.capture(None, Vec::new(), &first).unwrap();
        assert_eq!((first.own_bytes, second.own_bytes), (2 * PAGE, 3 * PAGE));
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            cases: 64,
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        /// Each step writes a page, may free it, and then captures or goes back.
        #[test]
        fn a_file_goes_back_to_any_instant(
            steps in prop::collection::vec((0..5_usize, 0..3_u8, any::<[bool; 3]>(), 0..99_usize), 0..30),
        ) {
            let file = tempfile::tempfile().unwrap();
            file.set_len(span(3 * CHUNK).end).unwrap();
            let mut mapped = Mapped::new(file.try_clone().unwrap()).unwrap();
            let blank = mapped.capture(None, Vec::new(), &Pages::default()).unwrap();
            let mut now = [Some(0); 5];
            let mut instants = vec![(blank, now)];
            for (place, byte, [is_free, is_known, goes_back], which) in steps {
                let page = span(NUMBERS[place]);
                file.write_all_at(&[byte], page.start).unwrap();
                // A free page of zeros may be a hole that the guest relies on.
                now[place] = (!is_free || byte == 0).then_some(byte);
                let written = is_known.then(|| vec![page]);
                let (other, then) = &instants[which % instants.len()];
                if goes_back {
                    mapped.restore(written, other).unwrap();
                    now = *then;
                } else {
                    let free = NUMBERS.iter().zip(now).filter(|it| it.1.is_none());
                    let free = free.map(|it| span(*it.0)).collect();
                    let pages = mapped.capture(written, free, other).unwrap();
                    instants.push((pages, now));
                }
                for (number, byte) in NUMBERS.into_iter().zip(now) {
                    prop_assert!(byte.is_none_or(|it| mapped.page(number)[0] == it));
                }
            }
        }
    }
}
