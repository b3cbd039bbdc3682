//! The memory that a run shares with all its guests.

use std::fs::File;
use std::io;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use crate::layout::{
    BELL_SIZE, CATALOG_SIZE, CHANNEL_SIZE, CHANNELS_AT, Head, MAX_BELLS, WRITTEN_SIZE,
};
use crate::sys::{self, Mapping, during};
use crate::{Bell, cpu};

/// Channels and bells, numbered from 0. Bell N belongs to guest N; those after are the engine's.
#[derive(Debug)]
pub struct Board {
    pub(crate) file: File,
    /// The catalog follows the channels, and the guests' bitmaps of written frames follow that.
    pub(crate) catalog_at: u64,
    mapping: Mapping,
    /// If it has room for only some guests: each one's slot. The others all share the last.
    slots: Option<Box<[u16]>>,
    /// The number of slots.
    room: usize,
}

/// Where a guest takes its turn, and how it waits for the next.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Seat {
    pub cpu: usize,
    /// How often it yields the CPU before it sleeps.
    pub patience: u32,
}

impl Board {
    /// Half of the bells are for guests, which leaves enough for any crew.
    pub const MOST_GUESTS: usize = MAX_BELLS / 2;

    /// With room for only those guests that it `holds`, which must be fewer than the most. No
    /// other may be started.
    pub fn for_some(guests: usize, holds: impl Fn(usize) -> bool) -> io::Result<Self> {
        let held = Vec::from_iter((0..guests).filter(|&it| holds(it)));
        let spare = u16::try_from(held.len()).map_err(io::Error::other)?;
        let mut slots = vec![spare; guests];
        (0..spare)
            .zip(held)
            .for_each(|(slot, guest)| slots[guest] = slot);
        let slots = Some(slots.into());
        Ok(Self {
            slots,
            ..Self::new(usize::from(spare) + 1)?
        })
    }

    /// Whether the guest has a channel of its own.
    pub fn has_room_for(&self, guest: usize) -> bool {
        self.slots.is_none() || self.slot(guest) + 1 < self.room
    }

    /// The number by which a kernel knows a guest, or a bell.
    #[inline]
    pub(crate) fn slot(&self, index: usize) -> usize {
        let Some(slots) = &self.slots else {
            return index;
        };
        (slots.get(index)).map_or_else(|| index - slots.len() + self.room, |&it| it.into())
    }

    /// The size of its mapping, of which little is ever touched.
    pub fn size(guests: usize) -> usize {
        CHANNELS_AT + guests * CHANNEL_SIZE
    }

    pub fn file_size(guests: usize) -> u64 {
        (Self::size(guests) + CATALOG_SIZE + guests * WRITTEN_SIZE) as u64
    }

    pub fn new(guests: usize) -> io::Result<Self> {
        let size = Self::size(guests);
        let make = || {
            let file = sys::memfd(c"netlapse-board", 0)?;
            file.set_len(Self::file_size(guests))?;
            let mapping = Mapping::shared(&file, size)?;
            // Where shared memory gets huge pages unasked, each box would cost 2 MiB.
            // SAFETY: the advice changes no content.
            unsafe { libc::madvise(mapping.at(0, size).cast(), size, libc::MADV_NOHUGEPAGE) };
            let catalog_at = size as u64;
            Ok(Self {
                file,
                catalog_at,
                mapping,
                slots: None,
                room: guests,
            })
        };
        make().map_err(during("make the memory shared with the guests"))
    }

    /// The file that holds the catalog of inputs, and where.
    pub fn catalog(&self) -> io::Result<(File, u64)> {
        Ok((self.file.try_clone()?, self.catalog_at))
    }

    pub fn bell(&self, index: usize) -> Bell<'_> {
        let index = self.slot(index);
        assert!(index < MAX_BELLS);
        let word = self.mapping.at(index * BELL_SIZE, BELL_SIZE);
        // SAFETY: the word is aligned, lives as long as `self`, and is only used atomically.
        Bell::new(unsafe { AtomicU32::from_ptr(word.cast()) })
    }

    /// Starts the turns of guests whose channels are open. Each hands straight to the next, and the
    /// last rings `last_bell`.
    pub fn start_chain(&self, guests: &[usize], seat: Seat, last_bell: usize) {
        let mut next = last_bell;
        for &guest in guests.iter().rev() {
            let head = self.head(guest);
            let bell = self
                .slot(next)
                .try_into()
                .expect("a bell's number is small");
            head.next_bell.store(bell, Relaxed);
            head.cpu.store(seat.cpu.try_into().unwrap_or(-1), Relaxed);
            head.patience.store(seat.patience, Relaxed);
            next = guest;
        }
        self.bell(next).ring();
    }

    /// Moves a sleeping guest. Left to itself it would first wake on its old CPU, and wait there.
    pub fn reseat(&self, guest: usize, cpu: usize) {
        cpu::pin_process(self.head(guest).waiter.load(Relaxed), cpu);
    }

    pub(crate) fn written_at(&self, guest: usize) -> u64 {
        self.catalog_at + (CATALOG_SIZE + self.slot(guest) * WRITTEN_SIZE) as u64
    }

    pub(crate) fn head(&self, guest: usize) -> &Head {
        // SAFETY: it is aligned, lives as long as `self`, and is made of atomic integers.
        unsafe { &*self.channel_bytes(guest, 0, size_of::<Head>()).cast() }
    }

    pub(crate) fn channel_bytes(&self, guest: usize, offset: usize, length: usize) -> *mut u8 {
        self.mapping
            .at(Self::size(self.slot(guest)) + offset, length)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_share_of_very_many_guests_has_channels_and_bells_of_its_own() {
        const GUESTS: usize = 3 * MAX_BELLS;
        let board = Board::for_some(GUESTS, |it| it % 100_000 == 7).unwrap();
        let slots = [7, 300_007, 0, GUESTS - 1, GUESTS, GUESTS + 1].map(|it| board.slot(it));
        assert_eq!(slots, [0, 3, 4, 4, 5, 6]);
        assert!(board.has_room_for(300_007) && !board.has_room_for(8));
        let seat = Seat {
            cpu: 0,
            patience: 0,
        };
        board.start_chain(&[200_007, 100_007], seat, GUESTS + 1);
        let next = [200_007, 100_007].map(|it| board.head(it).next_bell.load(Relaxed));
        assert_eq!(next, [1, 6]);
    }
}
