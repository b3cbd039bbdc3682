//! Guests that have been marked keep their processes and their RAM file through rewinds and crashes.
//! The file is then given the next machine, for which only its pages that differ are written.

use std::io;
use std::ops::Range;

use netlapse_guest::layout::CAN_RELOAD;
use netlapse_guest::{Launch, Mapped, Pages, Ram, Reader};

use super::fleet::Fleet;

impl Fleet {
    /// As [`Mapped::capture`], for the RAM of a guest that has just been surveyed.
    pub fn mark(&mut self, guest: usize, free: Vec<Range<u64>>, base: &Pages) -> io::Result<Pages> {
        let (mut ram, written) = match self.lasting.remove(&guest) {
            Some(ram) => (ram, self.written(guest, Reader::Rewinding)?),
            None => {
                self.written(guest, Reader::Rewinding)?;
                (Mapped::new(self.ram(guest).try_clone()?)?, None)
            }
        };
        let pages = ram.capture(written, free, base)?;
        if self.channels[guest].capabilities() & CAN_RELOAD != 0 {
            self.lasting.insert(guest, ram);
        }
        Ok(pages)
    }

    /// Ends a parked guest's machine. It has no more turns until it is launched again.
    pub fn switch_off(&mut self, guest: usize) {
        if !self.lasting.contains_key(&guest) {
            self.kill_one(guest);
        }
    }

    /// Returns false if it takes new processes.
    pub(super) fn reload(&mut self, launch: &Launch) -> io::Result<bool> {
        let Some(ram) = self.lasting.get_mut(&launch.index) else {
            return Ok(false);
        };
        let pages = match &launch.ram {
            Ram::CopyOf(image) => image.pages()?,
            Ram::Marked(pages) => pages,
            Ram::Ready(_) => unreachable!("a run with marks neither resumes nor takes hosts"),
        };
        ram.restore(self.written[launch.index].undo()?, pages)?;
        self.channels[launch.index].reload();
        Ok(true)
    }
}
