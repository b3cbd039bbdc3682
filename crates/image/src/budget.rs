//! Walks a tar stream within limits.

use std::cell::Cell;
use std::io::{self, Read};

use netlapse_units::Size;

use crate::pax::{Headers, Pax, Tap};
use crate::{Error, Result, refused};

/// The tar reader holds an entry's long names and attributes in memory.
const HEADER_BYTES: u64 = 4 << 20;

pub struct Budget<'a> {
    limit: Size,
    spent: Cell<u64>,
    /// Where the header that is being read must end.
    header_end: Cell<u64>,
    interrupted: &'a dyn Fn() -> bool,
}

pub struct Metered<'a, R> {
    input: R,
    budget: &'a Budget<'a>,
}

impl<'a> Budget<'a> {
    pub fn new(limit: Size, interrupted: &'a dyn Fn() -> bool) -> Self {
        Self {
            limit,
            spent: Cell::new(0),
            header_end: Cell::new(u64::MAX),
            interrupted,
        }
    }

    pub fn spent(&self) -> u64 {
        self.spent.get()
    }

    /// Whether there is room for so many more bytes.
    pub fn allow(&self, bytes: u64) -> Result<()> {
        let limit = self.limit;
        if self.spent().saturating_add(bytes) <= limit.bytes() {
            return Ok(());
        }
        Err(refused(format_args!(
            "it unpacks to more than the limit of {limit}; `image: {{path: ..., limit: ...}}` sets another"
        )))
    }

    pub fn spend(&self, bytes: u64) -> Result<()> {
        self.allow(bytes)?;
        self.spent.set(self.spent() + bytes);
        if self.spent() > self.header_end.get() {
            return Err(refused("an entry's header is larger than 4MiB"));
        }
        match (self.interrupted)() {
            true => Err(Error::Interrupted),
            false => Ok(()),
        }
    }

    pub fn meter<R>(&'a self, input: R) -> Metered<'a, R> {
        let budget = self;
        Metered { input, budget }
    }

    /// Visits the entries of a stream that this budget meters.
    pub fn walk<R: Read>(
        &self,
        input: R,
        mut visit: impl FnMut(&mut tar::Entry<'_, Tap<'_, R>>, &Pax) -> Result<()>,
    ) -> Result<()> {
        let headers = Headers::default();
        let mut archive = tar::Archive::new(headers.tap(input));
        let mut entries = archive.entries().map_err(unreadable)?;
        loop {
            self.header_end.set(self.spent() + HEADER_BYTES);
            headers.begin();
            let next = entries.next();
            self.header_end.set(u64::MAX);
            let Some(mut entry) = next.transpose().map_err(unreadable)? else {
                return Ok(());
            };
            let pax = headers.end()?;
            self.allow(entry.size())?;
            // The holes of a sparse file are not in the stream.
            if entry.header().entry_type().is_gnu_sparse() {
                self.spend(entry.size())?;
            }
            visit(&mut entry, &pax)?;
            io::copy(&mut entry, &mut io::sink()).map_err(unreadable)?;
        }
    }
}

impl<R: Read> Read for Metered<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.input.read(buffer)?;
        self.budget.spend(count as u64).map_err(io::Error::other)?;
        Ok(count)
    }
}

/// Gives back our own error if a reader carried it.
pub fn unreadable(error: io::Error) -> Error {
    error.downcast().unwrap_or_else(|error| {
        // The tar reader quotes the bytes that it could not make sense of.
        let cause = error.to_string();
        let cause = cause.split(':').next().unwrap_or_default().escape_debug();
        refused(format_args!("it cannot be read as a tar archive: {cause}"))
    })
}
