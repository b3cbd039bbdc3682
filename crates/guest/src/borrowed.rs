//! The frames of a parked clone that are in its process, and not in its RAM file.

use std::io;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use crate::layout::Head;
use crate::sys::check;

/// Linux's `IOV_MAX`.
const MOST_VECTORS: usize = 1024;

#[derive(Debug)]
pub struct Borrowed {
    pid: i32,
    ram_at: u64,
    /// In order.
    pub spans: Vec<Range<u64>>,
}

impl Borrowed {
    /// Fails with `PermissionDenied` or `Unsupported` on a machine where no process may look into another.
    pub(crate) fn open(head: &Head, mut spans: Vec<Range<u64>>) -> io::Result<Self> {
        let memory = head.memory.load(Relaxed);
        spans.retain(|it| !it.is_empty() && it.end <= memory);
        spans.sort_unstable_by_key(|it| it.start);
        let borrowed = Self {
            pid: head.waiter.load(Relaxed),
            ram_at: head.ram_at.load(Relaxed),
            spans,
        };
        borrowed.read(&mut [(0, &mut [0])])?;
        Ok(borrowed)
    }

    /// Fills each buffer from its offset on.
    pub fn read(&self, parts: &mut [(u64, &mut [u8])]) -> io::Result<()> {
        let vector = |start: *mut u8, iov_len| libc::iovec {
            iov_base: start.cast(),
            iov_len,
        };
        for parts in parts.chunks_mut(MOST_VECTORS) {
            let (ours, theirs): (Vec<_>, Vec<_>) = (parts.iter_mut())
                .map(|(offset, buffer)| {
                    let address = (self.ram_at + *offset) as *mut u8;
                    let length = buffer.len();
                    (vector(buffer.as_mut_ptr(), length), vector(address, length))
                })
                .unzip();
            let (count, length) = (ours.len() as u64, ours.iter().map(|it| it.iov_len).sum());
            // SAFETY: it writes only to the buffers, and the other addresses are not of this process.
            let done = unsafe {
                libc::process_vm_readv(self.pid, ours.as_ptr(), count, theirs.as_ptr(), count, 0)
            };
            if check(done)?.cast_unsigned() != length {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
        Ok(())
    }
}
