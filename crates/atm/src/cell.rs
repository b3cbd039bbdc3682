//! A cell on its way. It keeps what its 53 bytes say in 24, and has them made when they matter.

use netlapse_netkit::{Damaged, Persist, saved};
use serde_bytes::ByteBuf;

use crate::Label;
use crate::wire::{self, Bytes, Header, PAYLOAD, Payload, Rm};

#[derive(Debug, Clone, Copy, Default)]
pub struct Cell {
    /// When it arrives, or has arrived in its queue.
    pub time: u64,
    /// The start of its payload, or with [`Cell::STORED`] its slot.
    pub word: u64,
    /// Which flow on which link, and so its label.
    pub hop: u32,
    pub flags: u8,
}

impl Cell {
    /// These three are bits of the payload type: the end of an AAL5 packet, congestion on the
    /// way, and resource management.
    pub const LAST: u8 = 1;
    pub const EFCI: u8 = 2;
    pub const RM: u8 = 4;
    pub const CLP: u8 = 8;
    /// Its payload is in the [`Store`].
    pub const STORED: u8 = 16;
    /// It ends a packet that has passed its checks.
    pub const WHOLE: u8 = 32;

    #[inline]
    pub fn has(self, flag: u8) -> bool {
        self.flags & flag != 0
    }

    #[inline]
    pub fn rm(self) -> Option<Rm> {
        self.has(Self::RM).then(|| Rm::from_word(self.word))
    }

    pub fn bytes(self, label: Label, store: &Store) -> Bytes {
        let (pti, payload) = match self.rm() {
            Some(rm) => (6, rm.write()),
            None if self.has(Self::STORED) => (self.flags & 3, *store.get(self.word)),
            None => (self.flags & 3, wire::payload_of(self.word)),
        };
        let clp = self.has(Self::CLP);
        Header { label, pti, clp }.write(&payload)
    }

    /// Flips one of its 424 bits. Returns false if the receiver then discards it.
    pub fn flip(&mut self, bit: usize, label: Label, store: &mut Store) -> bool {
        let mut bytes = self.bytes(label, store);
        bytes[bit / 8] ^= 0x80 >> (bit % 8);
        match Header::read(&bytes) {
            None => return false,
            Some((_, payload)) if self.has(Self::RM) => return Rm::read(payload).is_some(),
            Some((_, payload)) if self.has(Self::STORED) => store.set(self.word, payload),
            Some((_, payload)) => self.word = wire::word_of(payload),
        }
        true
    }
}

impl From<(u64, u64, u32, u8)> for Cell {
    fn from((time, word, hop, flags): (u64, u64, u32, u8)) -> Self {
        Self {
            time,
            word,
            hop,
            flags,
        }
    }
}

/// The payloads of the AAL5 cells on their way.
#[derive(Debug, Clone, Default)]
pub struct Store {
    bytes: Vec<u8>,
    free: Vec<u64>,
}

impl Store {
    pub fn add(&mut self, payload: &[u8]) -> u64 {
        let Some(slot) = self.free.pop() else {
            self.bytes.extend_from_slice(payload);
            return (self.bytes.len() - PAYLOAD) as u64;
        };
        self.set(slot, payload);
        slot
    }

    pub fn get(&self, slot: u64) -> &Payload {
        let payload = self.bytes[index(slot)..].first_chunk();
        payload.expect("a slot holds a payload")
    }

    fn set(&mut self, slot: u64, payload: &[u8]) {
        self.bytes[index(slot)..][..PAYLOAD].copy_from_slice(payload);
    }

    /// Frees the cell's slot, if it has one.
    pub fn release(&mut self, cell: &mut Cell) {
        if cell.has(Cell::STORED) {
            self.free.push(std::mem::take(&mut cell.word));
            cell.flags &= !Cell::STORED;
        }
    }

    /// Gives a cell a slot here for the payload that it has in `other`.
    pub fn adopt(&mut self, other: &Self, cell: &mut Cell) -> Result<(), Damaged> {
        if cell.has(Cell::STORED) {
            let rest = usize::try_from(cell.word).ok();
            let payload = rest.and_then(|slot| other.bytes.get(slot..)?.get(..PAYLOAD));
            cell.word = self.add(payload.ok_or_else(|| Damaged::new("a cell has no payload"))?);
        }
        Ok(())
    }

    pub fn in_use(&self) -> usize {
        self.bytes.len() / PAYLOAD - self.free.len()
    }
}

pub fn index(number: u64) -> usize {
    number.try_into().expect("it counts what is in memory")
}

pub fn narrow(index: usize) -> u32 {
    index.try_into().expect("the loader bounds a network")
}

/// Its time, word, hop and flags. A checkpoint would otherwise name the four fields of each cell.
pub type SavedCell = (u64, u64, u32, u8);

impl Persist<SavedCell> for Cell {
    fn save(&self) -> SavedCell {
        (self.time, self.word, self.hop, self.flags)
    }

    fn load(&mut self, saved: SavedCell) -> Result<(), Damaged> {
        *self = saved.into();
        Ok(())
    }
}

saved! {
    pub struct SavedStore for Store { bytes: ByteBuf }
}
