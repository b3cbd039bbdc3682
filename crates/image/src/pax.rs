//! An entry's pax header, read here because the `tar` crate ends a record at its first newline,
//! though a value may hold any byte. That crate also wants the padding after the last file.

use std::cell::{Cell, RefCell};
use std::io::{self, Read};

use crate::{Result, refused};

const BLOCK: usize = 512;

/// Keeps what the tar reader takes between two entries' contents.
#[derive(Default)]
pub struct Headers {
    /// How far the stream is into its current block.
    offset: Cell<usize>,
    /// How many of the `kept` bytes pad the entry before.
    padding: Cell<usize>,
    kept: RefCell<Option<Vec<u8>>>,
}

pub struct Tap<'a, R> {
    input: R,
    headers: &'a Headers,
}

/// Keys and values.
#[derive(Default)]
pub struct Pax(Vec<(Vec<u8>, Vec<u8>)>);

impl Headers {
    pub fn tap<R>(&self, input: R) -> Tap<'_, R> {
        let headers = self;
        Tap { input, headers }
    }

    /// The entry before must have been read to its end.
    pub fn begin(&self) {
        self.padding.set((BLOCK - self.offset.get()) % BLOCK);
        self.kept.replace(Some(Vec::new()));
    }

    pub fn end(&self) -> Result<Pax> {
        let kept = self.kept.take().unwrap_or_default();
        let mut rest = kept.get(self.padding.get()..).unwrap_or_default();
        // Long names come before the entry's own header too, and its contents are not here.
        while let Some((block, after)) = rest.split_at_checked(BLOCK) {
            let header = tar::Header::from_byte_slice(block);
            let size = header.entry_size().ok().and_then(|it| it.try_into().ok());
            let Some(body) = size.and_then(|size: usize| after.get(..size)) else {
                break;
            };
            if header.entry_type().is_pax_local_extensions() {
                return Pax::parse(body).ok_or_else(|| refused("a pax header is malformed"));
            }
            rest = (after.get(body.len().next_multiple_of(BLOCK)..)).unwrap_or_default();
        }
        Ok(Pax::default())
    }
}

impl<R: Read> Read for Tap<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (headers, mut count) = (self.headers, self.input.read(buffer)?);
        if let Some(kept) = &mut *headers.kept.borrow_mut() {
            if count == 0 {
                count = (headers.padding.get().saturating_sub(kept.len())).min(buffer.len());
                buffer[..count].fill(0);
            }
            kept.extend(&buffer[..count]);
        }
        headers.offset.set((headers.offset.get() + count) % BLOCK);
        Ok(count)
    }
}

impl Pax {
    /// A record is `LENGTH KEY=VALUE` and a newline, and its length counts all of that.
    fn parse(mut rest: &[u8]) -> Option<Self> {
        let mut records = Vec::new();
        while rest.first().is_some_and(|&byte| byte != 0) {
            let space = rest.iter().position(|&byte| byte == b' ')?;
            let length = str::from_utf8(&rest[..space]).ok()?.parse().ok()?;
            let pair = rest.get(space + 1..length)?.strip_suffix(b"\n")?;
            let equals = pair.iter().position(|&byte| byte == b'=')?;
            records.push((pair[..equals].to_vec(), pair[equals + 1..].to_vec()));
            rest = &rest[length..];
        }
        Some(Self(records))
    }

    pub fn records(&self) -> impl DoubleEndedIterator<Item = (&[u8], &[u8])> {
        self.0.iter().map(|(key, value)| (&key[..], &value[..]))
    }

    /// An empty value leaves the plain header's in force.
    pub fn get(&self, key: &[u8]) -> Option<&[u8]> {
        let (_, value) = self.records().rfind(|it| it.0 == key)?;
        Some(value).filter(|it| !it.is_empty())
    }

    pub fn number(&self, key: &[u8]) -> Option<u64> {
        str::from_utf8(self.get(key)?).ok()?.parse().ok()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use crate::DEFAULT_LIMIT;
    use crate::budget::Budget;

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn any_value_reads_back_and_only_padding_may_be_missing(
            files in prop::collection::vec(("[\n\0 =0-9a]{0,700}", 1..1100usize), 1..4),
            cut in 0..600usize,
        ) {
            let mut builder = tar::Builder::new(Vec::new());
            for (value, size) in &files {
                builder.append_pax_extensions([("k", value.as_bytes())]).unwrap();
                let mut header = tar::Header::new_gnu();
                header.set_size(*size as u64);
                builder.append_data(&mut header, "n".repeat(*size), &vec![7; *size][..]).unwrap();
            }
            let (whole, last) = (builder.get_ref(), files[files.len() - 1].1);
            let padding = last.next_multiple_of(512) - last;
            let cut = cut.min(padding + 1);
            let (mut seen, mut present) = (Vec::new(), 0);
            let budget = Budget::new(DEFAULT_LIMIT, &|| false);
            let walked = budget.walk(&whole[..whole.len() - cut], |entry, pax| {
                let value = String::from_utf8(pax.get(b"k").unwrap_or_default().to_vec());
                seen.push((value.unwrap(), entry.path_bytes().len()));
                present = std::io::copy(entry, &mut std::io::sink()).unwrap();
                Ok(())
            });
            prop_assert_eq!(seen, files);
            prop_assert_eq!(walked.is_ok() && present == last as u64, cut <= padding);
        }
    }
}
