//! Guests that have been marked keep their processes and their RAM file through rewinds and crashes.
//! The file is then given the next machine, for which only its pages that differ are written.

use std::io;
use std::ops::Range;

use netlapse_guest::layout::CAN_RELOAD;
use netlapse_guest::{Mapped, Pages, Reader};
use netlapse_outcome::Ending;

use super::fault::Fault;
use super::fleet::Fleet;

impl Fleet {
    /// As [`Mapped::capture`], for the RAM of a guest that has just been surveyed.
    pub fn mark(
        &mut self,
        guest: usize,
        free: Vec<Range<u64>>,
        base: &Pages,
    ) -> Result<Pages, Ending> {
        if self.channels[guest].capabilities() & CAN_RELOAD == 0 {
            let why = "its kernel is from an earlier netlapse, and cannot be rewound";
            return Err(self.blame(guest, Fault::new(why).blaming_scenario(true)));
        }
        let written = self.written(guest, Reader::Rewinding)?;
        let mut ram = match self.marked.remove(&guest) {
            Some(known) => known,
            None => Mapped::new(self.ram(guest).try_clone()?)?,
        };
        let pages = ram.capture(written, free, base)?;
        self.marked.insert(guest, ram);
        Ok(pages)
    }

    /// Ends a parked guest's machine. It has no more turns until it is launched or reloaded.
    pub fn switch_off(&mut self, guest: usize) {
        if !self.marked.contains_key(&guest) {
            self.kill_one(guest);
        }
    }

    /// A guest that has been marked goes on from these pages at its next turn.
    pub fn reload(&mut self, guest: usize, pages: &Pages) -> io::Result<()> {
        let ram = self.marked.get_mut(&guest).expect("it has been marked");
        ram.restore(self.written[guest].undo()?, pages)?;
        self.channels[guest].reload();
        Ok(())
    }
}
