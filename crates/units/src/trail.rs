//! A chained hash as it stood at the end of each interval in which it changed.

use serde::{Deserialize, Serialize};

use crate::{Span, Time};

/// A mark is an interval's number, above this many bits of the hash.
const HASH_BITS: u32 = 24;
const HASH: u64 = (1 << HASH_BITS) - 1;

/// An interval is 2 to the power of its shift, in nanoseconds.
const FINEST: u32 = 14;

/// While its intervals are finer than was asked for, a trail has no more marks than this.
const FEW: usize = 256;

/// How many marks all trails of a run may have together, and each at least.
const ALL: usize = 16 << 20;
const LEAST: usize = 4096;

/// Its intervals double whenever it has too many. The default keeps no marks.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "SavedTrail", into = "SavedTrail")]
pub struct Trail {
    shift: u32,
    wanted_shift: u32,
    most: usize,
    marks: Vec<u64>,
}

/// As checkpoints and output folders store it: the same four, in that order.
type SavedTrail = (u32, u32, usize, Vec<u64>);

impl From<Trail> for SavedTrail {
    fn from(trail: Trail) -> Self {
        (trail.shift, trail.wanted_shift, trail.most, trail.marks)
    }
}

impl From<SavedTrail> for Trail {
    fn from((shift, wanted_shift, most, marks): SavedTrail) -> Self {
        Self {
            shift,
            wanted_shift,
            most,
            marks,
        }
    }
}

impl Trail {
    /// One of `count`, with intervals no longer than `interval` for as long as memory allows.
    pub fn new(interval: Span, count: usize) -> Self {
        let wanted_shift = interval.as_nanos().max(1).ilog2();
        Self {
            shift: wanted_shift.min(FINEST),
            wanted_shift,
            most: (ALL / count.max(16)).max(LEAST),
            marks: Vec::new(),
        }
    }

    /// Times must not go backwards.
    #[inline]
    pub fn mark(&mut self, time: Time, hash: u64) {
        let interval = time.as_nanos().unbounded_shr(self.shift);
        match self.marks.last_mut() {
            Some(last) if interval <= *last >> HASH_BITS => *last = *last & !HASH | hash & HASH,
            _ if self.most > 0 => self.add(interval, hash),
            _ => {}
        }
    }

    fn add(&mut self, mut interval: u64, hash: u64) {
        while interval.leading_zeros() < HASH_BITS {
            self.coarsen();
            interval /= 2;
        }
        self.marks.push(interval << HASH_BITS | hash & HASH);
        while self.marks.len()
            > if self.shift < self.wanted_shift {
                FEW
            } else {
                self.most
            }
        {
            self.coarsen();
        }
    }

    fn coarsen(&mut self) {
        self.shift += 1;
        for mark in &mut self.marks {
            *mark = *mark >> (HASH_BITS + 1) << HASH_BITS | *mark & HASH;
        }
        self.marks.dedup_by(|later, kept| {
            let is_same = *later >> HASH_BITS == *kept >> HASH_BITS;
            *kept = if is_same { *later } else { *kept };
            is_same
        });
    }

    pub fn is_kept(&self) -> bool {
        self.most > 0
    }

    /// The start and the end of the first interval after which the two differ.
    pub fn parting(&self, other: &Self) -> Option<(Time, Time)> {
        let shift = self.shift.max(other.shift).min(u64::BITS);
        let [first, second] = [self, other].map(|trail| {
            let mut trail = trail.clone();
            (trail.shift..shift).for_each(|_| trail.coarsen());
            trail.marks
        });
        let alike = first
            .iter()
            .zip(&second)
            .take_while(|(a, b)| a == b)
            .count();
        let interval = first
            .get(alike)
            .into_iter()
            .chain(second.get(alike))
            .min()?
            >> HASH_BITS;
        let edge =
            |number: u64| Time::from_nanos(number.saturating_mul(2u64.saturating_pow(shift)));
        Some((edge(interval), edge(interval + 1)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Stream;

    #[test]
    fn two_trails_part_within_an_interval_of_their_first_difference() {
        let (mut random, interval) = (Stream::new(1, "trails"), Span::from_millis(100));
        for gap in [1_000, 3_000_000, 90_000_000_000] {
            let mut trails = [(); 2].map(|()| Trail::new(interval, 1));
            let (mut time, mut parted, step) = (Time::ZERO, Time::ZERO, random.below(3000));
            for number in 0..3000 {
                assert!(number > step || trails[0].parting(&trails[1]).is_none());
                time += Span::from_nanos(random.below(gap));
                parted = if number == step { time } else { parted };
                trails[0].mark(time, number);
                trails[1].mark(time, number + 5000 * u64::from(number >= step));
            }
            let (start, end) = trails[0].parting(&trails[1]).unwrap();
            assert!((start..end).contains(&parted) && end <= start + interval);
        }
    }
}
