//! Reused, shared buffers for frames.

use netlapse_netkit::{Damaged, List, Persist, saved};
use netlapse_scenario::NodeId;
use rustc_hash::FxHashMap;
use serde_bytes::ByteBuf;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

/// Forwarding changes only this many leading bytes, so the rest is hashed once for all hops.
const HEAD: usize = 32;

/// One reference to a buffer. Whoever holds it must pass it on or release it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Frame(usize);

/// Is shown each frame that something holds, in a fixed order, and may move it to another pool.
/// It gives the frame's size, from which a queue counts its bytes afresh.
pub(crate) type Visit<'a> = &'a mut dyn FnMut(&mut Frame) -> usize;

#[derive(Debug, Clone, Default)]
struct Buffer {
    bytes: Vec<u8>,
    references: u32,
    tail_hash: u64,
    /// The host that sent it.
    origin: Option<NodeId>,
    /// While it waits in a switch that must not drop it: the account that it counts against.
    account: Option<usize>,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Pool {
    buffers: Vec<Buffer>,
    /// Used as a stack, so that the next buffer is likely to be in the processor's cache.
    free: Vec<usize>,
}

impl Pool {
    pub fn store(&mut self, bytes: &[u8]) -> Frame {
        self.build(|_, out| out.extend_from_slice(bytes))
    }

    /// Makes a frame of what `write` appends, which may read other frames.
    pub fn build(&mut self, write: impl FnOnce(&Self, &mut Vec<u8>)) -> Frame {
        let index = self.free.pop().unwrap_or_else(|| {
            self.buffers.push(Buffer::default());
            self.buffers.len() - 1
        });
        let mut bytes = std::mem::take(&mut self.buffers[index].bytes);
        write(self, &mut bytes);
        self.buffers[index] = Buffer {
            tail_hash: xxh3_64(bytes.get(HEAD..).unwrap_or_default()),
            references: 1,
            origin: None,
            account: None,
            bytes,
        };
        Frame(index)
    }

    /// A changed copy, from the same origin.
    pub fn copy(&mut self, frame: Frame, change: impl FnOnce(&mut [u8])) -> Frame {
        let copy = self.build(|pool, out| {
            out.extend_from_slice(pool.bytes(frame));
            change(out);
        });
        self.buffers[copy.0].origin = self.origin(frame);
        copy
    }

    pub fn origin(&self, frame: Frame) -> Option<NodeId> {
        self.buffers[frame.0].origin
    }

    pub fn set_origin(&mut self, frame: Frame, host: NodeId) {
        self.buffers[frame.0].origin = Some(host);
    }

    /// A shared frame is first replaced by a copy.
    pub fn set_account(&mut self, frame: &mut Frame, account: usize) {
        self.head_mut(frame);
        self.buffers[frame.0].account = Some(account);
    }

    pub fn has_account(&self, frame: Frame) -> bool {
        self.buffers[frame.0].account.is_some()
    }

    pub fn take_account(&mut self, frame: Frame) -> Option<usize> {
        self.buffers[frame.0].account.take()
    }

    pub fn bytes(&self, frame: Frame) -> &[u8] {
        &self.buffers[frame.0].bytes
    }

    pub fn share(&mut self, frame: Frame) -> Frame {
        self.buffers[frame.0].references += 1;
        frame
    }

    pub fn release(&mut self, frame: Frame) {
        let buffer = &mut self.buffers[frame.0];
        buffer.references = (buffer.references.checked_sub(1)).expect("a frame was released twice");
        if buffer.references == 0 {
            buffer.bytes.clear();
            self.free.push(frame.0);
        }
    }

    /// The leading bytes, to change. A shared frame is first replaced by a copy.
    pub fn head_mut(&mut self, frame: &mut Frame) -> &mut [u8] {
        if self.buffers[frame.0].references > 1 {
            let shared = *frame;
            *frame = self.copy(shared, |_| {});
            self.release(shared);
        }
        let bytes = &mut self.buffers[frame.0].bytes;
        let length = bytes.len().min(HEAD);
        &mut bytes[..length]
    }

    /// A hash of all the frame's bytes and of `context`.
    pub fn hash(&self, frame: Frame, context: [u64; 3]) -> u64 {
        let Buffer {
            bytes, tail_hash, ..
        } = &self.buffers[frame.0];
        let mut block = [0; 32 + HEAD];
        let [a, b, c] = context;
        block[..32].copy_from_slice([a, b, c, *tail_hash].map(u64::to_le_bytes).as_flattened());
        match bytes.first_chunk::<HEAD>() {
            Some(head) => block[32..].copy_from_slice(head),
            None => block[32..][..bytes.len()].copy_from_slice(bytes),
        }
        xxh3_64_with_seed(&block, bytes.len() as u64)
    }

    /// A reference to another pool's frame, if it has it. Those that shared a buffer still do, by
    /// way of `moved`.
    pub fn adopt(
        &mut self,
        other: &Self,
        frame: Frame,
        moved: &mut FxHashMap<usize, Frame>,
    ) -> Option<Frame> {
        if let Some(&copy) = moved.get(&frame.0) {
            return Some(self.share(copy));
        }
        let copy = self.store(&other.buffers.get(frame.0)?.bytes);
        self.buffers[copy.0].origin = other.origin(frame);
        self.buffers[copy.0].account = other.buffers[frame.0].account;
        moved.insert(frame.0, copy);
        Some(copy)
    }

    pub fn references(&self) -> u64 {
        self.buffers.iter().map(|it| u64::from(it.references)).sum()
    }

    pub fn in_use(&self) -> usize {
        self.buffers.len() - self.free.len()
    }
}

saved! {
    /// Once loaded, it is fit only to have its frames adopted.
    pub(crate) struct SavedPool for Pool { buffers: List<SavedBuffer> }
}

saved! {
    struct SavedBuffer for Buffer {
        bytes: ByteBuf,
        origin: Option<NodeId>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        account: Option<usize>,
    }
}

impl Persist<usize> for Frame {
    fn save(&self) -> usize {
        self.0
    }

    fn load(&mut self, saved: usize) -> Result<(), Damaged> {
        self.0.load(saved)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn changing_a_shared_frame_leaves_the_other_holder_alone() {
        let mut pool = Pool::default();
        let first = pool.store(&[7; 100]);
        let mut second = pool.share(first);
        pool.head_mut(&mut second)[0] = 8;
        assert_eq!((pool.bytes(first)[0], pool.bytes(second)[0]), (7, 8));
        pool.release(first);
        assert_eq!(pool.store(&[1]), first, "the buffer is used again");
        assert_eq!(pool.in_use(), 2);
    }

    #[test]
    fn the_hash_covers_every_byte_and_the_length() {
        let mut pool = Pool::default();
        let mut hashes = std::collections::BTreeSet::new();
        for size in 1..=80 {
            let mut bytes = [0; 80];
            let zeros = pool.store(&bytes[..size]);
            bytes[size - 1] = 1;
            let marked = pool.store(&bytes);
            hashes.extend([zeros, marked].map(|frame| pool.hash(frame, [0; 3])));
        }
        assert_eq!(hashes.len(), 160);
    }
}
