//! A file's contents at one instant, and the way back to them.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::slice;
use std::sync::Arc;

use crate::image::extents;
use crate::sys::{Mapping, PAGE};

type Page = [u8; PAGE];

const ZEROS: Page = [0; PAGE];

/// The pages that are not zeros, by offset.
#[derive(Debug, Default)]
pub struct Pages {
    pages: Vec<(usize, Arc<Page>)>,
    pub size: u64,
    /// Of those that it does not share with its base.
    pub own_bytes: usize,
}

/// A file that nobody else touches during a call. Keeping it mapped spares the faults.
#[derive(Debug)]
pub struct Mapped {
    file: File,
    size: u64,
    mapping: Mapping,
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
        })
    }

    pub fn file(&self) -> &File {
        &self.file
    }

    /// Leaves out what is `free`, and shares the pages that `base` has at the same place.
    pub fn capture(&mut self, mut free: Vec<Range<u64>>, base: &Pages) -> io::Result<Pages> {
        free.sort_unstable_by_key(|it| it.start);
        let (mut free, mut known) = (free.iter().peekable(), base.pages.iter().peekable());
        let (mut pages, mut own_bytes) = (Vec::new(), 0);
        for offset in self.offsets()? {
            while free.next_if(|it| it.end <= offset as u64).is_some() {}
            while known.next_if(|it| it.0 < offset).is_some() {}
            if free.peek().is_some_and(|it| it.start <= offset as u64) {
                continue;
            }
            let page = &*self.page(offset);
            match known.peek().filter(|it| it.0 == offset && *it.1 == *page) {
                Some(&same) => pages.push(same.clone()),
                None if *page == ZEROS => {}
                None => {
                    pages.push((offset, Arc::new(*page)));
                    own_bytes += PAGE;
                }
            }
        }
        Ok(Pages {
            pages,
            size: self.size,
            own_bytes,
        })
    }

    /// Writes only the pages that differ.
    pub fn restore(&mut self, wanted: &Pages) -> io::Result<()> {
        assert!(wanted.size == self.size, "they are another file's pages");
        let mut known = wanted.pages.iter().map(|it| it.0).peekable();
        let others = self.offsets()?.filter(|&offset| {
            while known.next_if(|&it| it < offset).is_some() {}
            known.peek() != Some(&offset)
        });
        let pages = wanted.pages.iter().map(|(offset, page)| (*offset, &**page));
        for (offset, wanted) in others.map(|offset| (offset, &ZEROS)).chain(pages) {
            let page = self.page(offset);
            if page != wanted {
                *page = *wanted;
            }
        }
        Ok(())
    }

    /// Those of the pages that are no holes.
    fn offsets(&self) -> io::Result<impl Iterator<Item = usize> + use<>> {
        let at = |offset| usize::try_from(offset).expect("it is mapped");
        let pages = move |it: Range<u64>| at(it.start) / PAGE..at(it.end).div_ceil(PAGE);
        let all = extents(&self.file)?.into_iter().flat_map(pages);
        Ok(all.map(|number| number * PAGE))
    }

    fn page(&mut self, offset: usize) -> &mut Page {
        // SAFETY: the page is mapped and within the file, and any guest that has it too is parked.
        let bytes = unsafe { slice::from_raw_parts_mut(self.mapping.at(offset, PAGE), PAGE) };
        bytes.try_into().expect("it is a page")
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::FileExt;

    use super::*;

    #[test]
    fn a_file_goes_back_to_what_was_not_free() {
        let file = tempfile::tempfile().unwrap();
        file.set_len(9 * PAGE as u64 + 5).unwrap();
        let write = |page: u64, text: &[u8]| file.write_all_at(text, page * PAGE as u64).unwrap();
        let mut mapped = Mapped::new(file.try_clone().unwrap()).unwrap();
        for (page, text) in [(0, b"same"), (2, b"free"), (9, b"last")] {
            write(page, text);
        }
        let free = Vec::from([2 * PAGE as u64..3 * PAGE as u64; 1]);
        let first = mapped.capture(free, &Pages::default()).unwrap();
        for (page, text) in [(5, b"more"), (9, b"else")] {
            write(page, text);
        }
        let second = mapped.capture(Vec::new(), &first).unwrap();
        assert_eq!((first.own_bytes, second.own_bytes), (2 * PAGE, 3 * PAGE));

        let zeros = [0; 4];
        for (pages, expected) in [
            (first, [b"same", &zeros, &zeros, b"last"]),
            (second, [b"same", b"free", b"more", b"else"]),
        ] {
            mapped.restore(&pages).unwrap();
            let read = |page: usize| *mapped.page(page * PAGE).first_chunk::<4>().unwrap();
            assert_eq!([0, 2, 5, 9].map(read), expected.map(|it| *it));
        }
    }
}
