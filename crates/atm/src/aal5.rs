//! ATM adaptation layer 5: a packet, padded and with a trailer, fills whole cells.

use crc::{CRC_32_BZIP2, Crc, Table};
use netlapse_netkit::{Damaged, Persist};
use serde_bytes::ByteBuf;

use crate::wire::{PAYLOAD, Payload};

const TRAILER: usize = 8;
const LONGEST: usize = cells_for(u16::MAX as usize) * PAYLOAD;

static CRC: Crc<u32, Table<16>> = Crc::<u32, Table<16>>::new(&CRC_32_BZIP2);

pub const fn cells_for(bytes: usize) -> usize {
    (bytes + TRAILER).div_ceil(PAYLOAD)
}

/// The payloads of the packet that is made of `parts`. `None` if it is empty or too long.
pub fn segment(parts: &[&[u8]]) -> Option<Vec<u8>> {
    let length: usize = parts.iter().map(|it| it.len()).sum();
    let field = u16::try_from(length).ok().filter(|&it| it > 0)?;
    let size = cells_for(length) * PAYLOAD;
    let mut payloads = Vec::with_capacity(size);
    parts.iter().for_each(|it| payloads.extend_from_slice(it));
    payloads.resize(size - 6, 0);
    payloads.extend(field.to_be_bytes());
    payloads.extend(CRC.checksum(&payloads).to_be_bytes());
    Some(payloads)
}

#[derive(Debug, Clone, Default)]
pub struct Reassembly(Vec<u8>);

impl Reassembly {
    pub fn push(&mut self, payload: &Payload) {
        // Only the loss of last cells makes it so long, and then its length cannot be right.
        if self.0.len() <= LONGEST {
            self.0.extend_from_slice(payload);
        }
    }

    /// After a last cell: shows the packet to `take`, unless its length or its CRC is wrong.
    pub fn finish<T>(&mut self, take: impl FnOnce(&[u8]) -> T) -> Option<T> {
        let taken = self.packet().map(take);
        self.clear();
        taken
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }

    fn packet(&self) -> Option<&[u8]> {
        let (covered, &crc) = self.0.split_last_chunk()?;
        let length = usize::from(u16::from_be_bytes(*covered.last_chunk()?));
        let fits = length > 0 && cells_for(length) * PAYLOAD == self.0.len();
        (fits && CRC.checksum(covered) == u32::from_be_bytes(crc)).then(|| &covered[..length])
    }
}

impl Persist<ByteBuf> for Reassembly {
    fn save(&self) -> ByteBuf {
        self.0.save()
    }

    fn load(&mut self, saved: ByteBuf) -> Result<(), Damaged> {
        self.0.load(saved)
    }
}
