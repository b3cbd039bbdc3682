//! Bounds far above real use, so that a mistake is refused before it costs time or memory.

use netlapse_units::{Size, Span};

use crate::{Error, Place, Result};

pub const FILE_SIZE: Size = Size::from_bytes(32 << 20);
/// A trace or another file of data, once unpacked.
pub const DATA_SIZE: Size = Size::from_bytes(256 << 20);
pub const NESTING: usize = 64;
/// Hosts, routers and switches together. The engine limits the hosts of each rank.
pub const NODES: usize = 1_000_000;
pub const LINKS: usize = 2_000_000;
/// Sources of background traffic: each has a UDP port of its own.
pub const TRAFFIC: usize = 60_000;
pub const METRICS: usize = 1_000;
pub const PROCESSES: usize = 2_000_000;
pub const PROCESSES_PER_HOST: usize = 10_000;
/// Pairs of a process and one that it waits for.
pub const WAITS: usize = 10_000_000;
/// With the latest `date`, this keeps the calendar within Linux's 64-bit nanoseconds.
pub const TIME: Span = Span::from_secs(36_500 * 86_400);
/// Linux's bound on one argument or environment variable, less its final zero.
pub const ARGUMENT_BYTES: usize = (128 << 10) - 1;

/// What a key or value counts for in a [`Budget`], besides its text.
pub const VALUE_BYTES: usize = 32;
const EXPANDED_SIZE: Size = Size::from_bytes(256 << 20);

/// Counts what aliases or groups expand to.
#[derive(Default)]
pub struct Budget {
    spent: usize,
}

impl Budget {
    pub fn spend(&mut self, bytes: usize, place: Place) -> Result<()> {
        self.check_room(bytes, place)?;
        self.spent += bytes;
        Ok(())
    }

    pub fn check_room(&self, bytes: usize, place: Place) -> Result<()> {
        if (self.spent + bytes) as u64 > EXPANDED_SIZE.bytes() {
            let message =
                format!("aliases and groups expand the scenario past the limit of {EXPANDED_SIZE}");
            return Err(Error::at(place, message));
        }
        Ok(())
    }
}

pub fn check_count(count: usize, limit: usize, what: &str, place: Place) -> Result<()> {
    if count > limit {
        let message = format!("this makes {count} {what}, and the limit is {limit}");
        return Err(Error::at(place, message));
    }
    Ok(())
}
