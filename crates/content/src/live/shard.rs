//! The part of the index whose home is one rank.

use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::{Hash, HostId};

#[derive(Debug, Default)]
pub struct Shard {
    pub contents: FxHashMap<Hash, Content>,
}

#[derive(Debug)]
pub struct Content {
    /// In order of rank and host.
    pub holders: SmallVec<[Holder; 1]>,
    /// See [`Page::lot`](super::Page::lot).
    pub lot: u8,
}

#[derive(Debug, Clone, Copy)]
pub struct Holder {
    rank: u32,
    host: HostId,
    pub copies: i32,
}

impl Holder {
    /// Its rank, and its number there.
    pub fn key(&self) -> (usize, HostId) {
        (self.rank as usize, self.host)
    }
}

/// What one rank tells one home. A hash is sent once, however many hosts it concerns.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Updates {
    /// Each with its lot, and the number of its `gains`.
    pub hashes: Vec<(Hash, u8, usize)>,
    pub gains: Vec<(HostId, i32)>,
}

impl Shard {
    pub fn apply(&mut self, rank: usize, updates: Updates) {
        let rank = u32::try_from(rank).expect("MPI counts ranks in an int");
        let mut gains = updates.gains.into_iter();
        for (hash, lot, count) in updates.hashes {
            let mut entry = match self.contents.entry(hash) {
                Entry::Occupied(known) => known,
                new => new.insert_entry(Content {
                    holders: SmallVec::new(),
                    lot,
                }),
            };
            let holders = &mut entry.get_mut().holders;
            let holder = |(host, copies)| Holder { rank, host, copies };
            holders.extend(gains.by_ref().take(count).map(holder));
            // Two runs that are in order, which this sort merges in one pass.
            holders.sort_by_key(Holder::key);
            holders.dedup_by(|later, first| {
                let is_same = later.key() == first.key();
                first.copies += if is_same { later.copies } else { 0 };
                is_same
            });
            holders.retain(|it| it.copies != 0);
            if holders.is_empty() {
                entry.remove();
            }
        }
    }
}
