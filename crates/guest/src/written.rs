//! The parts of a guest's RAM that have changed since a reader last asked.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use crate::Board;
use crate::layout::{CAN_SHARE, WRITTEN_SIZE};
use crate::sys::PAGE;

/// So few frames may be cheaper to read again than to fault on, so they stay open for some scans.
const FEW_FRAMES: u32 = 8192;

/// Hashing closes them once it has read this many frames for each run of them, which is about what
/// opening a run again costs in all of a guest's processes.
const RUN_PRICE: u32 = 256;

/// Rewinding closes them this often, and first at its second scan, for what start-up has written.
const OPEN_SCANS: u64 = 16;

/// The words that are not zero, by their first frame.
type Bitmap = BTreeMap<u64, u64>;

/// Each is told of every change.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reader {
    Hashing,
    Rewinding,
}

#[derive(Debug)]
pub struct Written {
    board: Arc<Board>,
    guest: usize,
    /// By reader: a bit for each frame that it has yet to be told of, if it has asked before.
    owed: [Option<Bitmap>; 2],
    scans: u64,
    /// The frames that have been told of for hashing since they were last closed.
    rehashed: u32,
}

impl Written {
    pub fn new(board: Arc<Board>, guest: usize) -> Self {
        Self {
            board,
            guest,
            owed: Default::default(),
            scans: 0,
            rehashed: 0,
        }
    }

    /// Ranges of the RAM file, in order, that take in every change. `None` stands for all of it: at a
    /// reader's first call, and for a kernel that cannot tell. From then on the guest takes a fault
    /// for its first write to a frame after each call, bar a few frames that are told of again.
    pub fn take(&mut self, reader: Reader) -> io::Result<Option<Vec<Range<u64>>>> {
        let head = self.board.head(self.guest);
        if head.capabilities.load(Relaxed) & CAN_SHARE == 0 {
            return Ok(None);
        }
        let frames = usize::try_from(head.memory.load(Relaxed)).map_err(io::Error::other)? / PAGE;
        let mut all = vec![[0; 8]; (frames / 64).min(WRITTEN_SIZE / 8)];
        let at = self.board.written_at(self.guest);
        self.board.file.read_exact_at(all.as_flattened_mut(), at)?;
        let words = (0..)
            .step_by(64)
            .zip(all.iter().map(|it| u64::from_le_bytes(*it)));
        let words = Vec::from_iter(words.filter(|it| it.1 != 0));
        let is_first = head.write_epoch.load(Relaxed) == 0;
        if !self.may_stay_open(reader, &words) || is_first {
            self.rehashed = 0;
            all.fill([0; 8]);
            self.board.file.write_all_at(all.as_flattened(), at)?;
            self.board
                .head(self.guest)
                .write_epoch
                .fetch_add(1, Relaxed);
        }
        for owed in self.owed.iter_mut().flatten() {
            (words.iter()).for_each(|&(first, new)| *owed.entry(first).or_default() |= new);
        }
        let owed = self.owed[reader as usize].replace(Bitmap::new());
        Ok(owed.as_ref().map(ranges))
    }

    fn may_stay_open(&mut self, reader: Reader, words: &[(u64, u64)]) -> bool {
        let count =
            |bits: fn(u64) -> u64| words.iter().map(move |it| bits(it.1).count_ones()).sum();
        let (frames, runs): (u32, u32) = (count(|it| it), count(|it| it & !(it << 1)));
        let is_cheaper = match reader {
            Reader::Hashing => {
                self.rehashed = self.rehashed.saturating_add(frames);
                self.rehashed < runs.saturating_mul(RUN_PRICE)
            }
            Reader::Rewinding => {
                self.scans += 1;
                self.scans % OPEN_SCANS != 2
            }
        };
        frames == 0 || frames <= FEW_FRAMES && is_cheaper
    }

    /// As [`take`](Self::take), for rewinding that will now write to the file itself.
    pub fn undo(&mut self) -> io::Result<Option<Vec<Range<u64>>>> {
        self.owed[Reader::Hashing as usize] = None;
        self.take(Reader::Rewinding)
    }

    /// For a guest that is about to start.
    pub fn launch(&mut self) {
        self.owed = Default::default();
        self.board.head(self.guest).write_epoch.store(0, Relaxed);
    }
}

fn ranges(bitmap: &Bitmap) -> Vec<Range<u64>> {
    let mut all: Vec<Range<u64>> = Vec::new();
    for (&first, word) in bitmap {
        for frame in (first..first + 64).filter(|it| word >> (it % 64) & 1 != 0) {
            let (start, end) = (frame * PAGE as u64, (frame + 1) * PAGE as u64);
            match all.last_mut() {
                Some(last) if last.end == start => last.end = end,
                _ => all.push(start..end),
            }
        }
    }
    all
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Channel, Machine};

    #[test]
    fn each_reader_is_told_of_each_change() {
        let board = Arc::new(Board::new(2).unwrap());
        Channel::new(board.clone(), 1, Machine::new(1 << 26, 1), &[], false);
        let mut written = Written::new(board.clone(), 1);
        let mut take = |reader| {
            let frames = |it: Range<u64>| (it.start / PAGE as u64, it.end / PAGE as u64);
            let ranges = written.take(reader).unwrap();
            ranges.map(|all| Vec::from_iter(all.into_iter().map(frames)))
        };
        let write = |bits: &[u8]| board.file.write_all_at(bits, board.written_at(1)).unwrap();
        assert_eq!([Reader::Hashing; 2].map(&mut take), [None, None]);

        board.head(1).capabilities.store(CAN_SHARE, Relaxed);
        assert_eq!(take(Reader::Hashing), None);
        write(&[0x81, 0x01]);
        assert_eq!(take(Reader::Rewinding), None);
        write(&[0, 0x02]);
        assert_eq!(take(Reader::Hashing), Some(vec![(0, 1), (7, 10)]));
        assert_eq!(take(Reader::Rewinding), Some(vec![(9, 10)]));
        assert_eq!(take(Reader::Hashing), Some(vec![(9, 10)]));
        let later = (0..RUN_PRICE).map(|_| take(Reader::Hashing));
        assert_eq!(later.last(), Some(Some(vec![])));
    }
}
