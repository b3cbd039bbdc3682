//! One client's locks. The server's kernel keeps them, so all its rules apply among hosts too.

use std::collections::btree_map::{BTreeMap, Entry};
use std::fs::File;
use std::os::fd::{AsRawFd, OwnedFd};

use rustix::fs::{FlockOperation, OFlags};
use rustix::io::{Errno, Result};

use super::tree::reopen;
use super::wire::{self, Answer, Arguments};

const FOR_FLOCK: u32 = 1;
const END: u64 = i64::MAX as u64;

/// `fuse_lk_in`, with the request's node.
#[derive(Clone, Copy)]
pub struct Wish {
    pub node: u64,
    owner: u64,
    start: u64,
    /// The last byte.
    end: u64,
    kind: u32,
    is_flock: bool,
}

#[derive(Default)]
pub struct Locks {
    /// A lock belongs to an open file, so each owner has its own for each node.
    files: BTreeMap<(u64, u64), File>,
    /// With their requests' numbers, in the order of asking.
    waiting: Vec<(u64, Wish)>,
}

impl Wish {
    pub fn parse(node: u64, arguments: &mut Arguments) -> Result<Self> {
        let [_, owner, start, end] = arguments.longs()?;
        let [kind, _, flags] = arguments.words()?;
        let is_flock = flags & FOR_FLOCK != 0;
        Ok(Self {
            node,
            owner,
            start,
            end,
            kind,
            is_flock,
        })
    }

    /// Returns the range as the kernel leaves it.
    fn apply(self, file: &File, command: libc::c_int) -> Result<libc::flock> {
        let length = if self.end >= END {
            0
        } else {
            self.end - self.start + 1
        };
        let mut range = libc::flock {
            l_type: self.kind.try_into().map_err(|_| Errno::INVAL)?,
            l_whence: 0,
            l_start: self.start.cast_signed(),
            l_len: length.cast_signed(),
            l_pid: 0,
        };
        // SAFETY: both commands take a `flock`, which lives through the call.
        match unsafe { libc::fcntl(file.as_raw_fd(), command, &raw mut range) } {
            0 => Ok(range),
            _ => Err(crate::spawn::last_errno()),
        }
    }
}

impl Locks {
    /// Makes ready for a wish about this node.
    pub fn prepare(&mut self, wish: Wish, node: &OwnedFd) -> Result<()> {
        if let Entry::Vacant(place) = self.files.entry((wish.node, wish.owner)) {
            place.insert(reopen(node, OFlags::RDWR)?);
        }
        Ok(())
    }

    pub fn test(&self, wish: Wish) -> Result<Answer> {
        let range = wish.apply(self.file(wish)?, libc::F_OFD_GETLK)?;
        let (start, length) = (range.l_start.cast_unsigned(), range.l_len.cast_unsigned());
        let end = if length == 0 { END } else { start + length - 1 };
        Ok(Answer::default()
            .longs(&[start, end])
            .words(&[wire::narrow(range.l_type), 0]))
    }

    pub fn set(&self, wish: Wish) -> Result<Answer> {
        let file = self.file(wish)?;
        let operation = match wish.kind.cast_signed() {
            _ if !wish.is_flock => {
                return wish
                    .apply(file, libc::F_OFD_SETLK)
                    .map(|_| Answer::default());
            }
            libc::F_RDLCK => FlockOperation::NonBlockingLockShared,
            libc::F_WRLCK => FlockOperation::NonBlockingLockExclusive,
            _ => FlockOperation::Unlock,
        };
        rustix::fs::flock(file, operation).map(|()| Answer::default())
    }

    /// The answer comes from [`Self::retry`].
    pub fn wait(&mut self, unique: u64, wish: Wish) {
        self.waiting.push((unique, wish));
    }

    pub fn retry(&mut self, out: &mut Vec<u8>) {
        for (unique, wish) in std::mem::take(&mut self.waiting) {
            match self.set(wish) {
                Err(Errno::AGAIN) => self.wait(unique, wish),
                outcome => wire::answer(unique, outcome, out),
            }
        }
    }

    /// A signal has come for whoever made this request.
    pub fn interrupt(&mut self, unique: u64, out: &mut Vec<u8>) {
        if let Some(index) = self.waiting.iter().position(|it| it.0 == unique) {
            self.waiting.remove(index);
            wire::answer(unique, Err(Errno::INTR), out);
        }
    }

    /// The owner has closed the file.
    pub fn release(&mut self, node: u64, owner: u64) {
        let is_its = |it: &&(u64, Wish)| (it.1.node, it.1.owner) == (node, owner);
        match self.waiting.iter().find(is_its) {
            // Another of its threads still waits.
            Some(&(_, wish)) => {
                let kind = libc::F_UNLCK.cast_unsigned();
                let _ = self.set(Wish {
                    start: 0,
                    end: END,
                    kind,
                    ..wish
                });
            }
            None => drop(self.files.remove(&(node, owner))),
        }
    }

    fn file(&self, wish: Wish) -> Result<&File> {
        self.files.get(&(wish.node, wish.owner)).ok_or(Errno::BADF)
    }
}
