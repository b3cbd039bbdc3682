//! Running totals for one set of hosts.

use std::cmp::Reverse;
use std::num::NonZeroU64;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::{Hash, to_usize};

/// How much a set of hosts shares. Each ratio is the part that would remain after keeping one
/// copy, so it is 1 when nothing is shared.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sharing {
    /// Every page that is not all zeros.
    pub pages: u64,
    /// The sum of each host's distinct pages.
    pub distinct_within_hosts: u64,
    pub distinct: u64,
    pub zero_pages: u64,
}

impl Sharing {
    /// The product of the other two ratios.
    pub fn overall(&self) -> f64 {
        ratio(self.distinct, self.pages)
    }

    pub fn within_hosts(&self) -> f64 {
        ratio(self.distinct_within_hosts, self.pages)
    }

    pub fn across_hosts(&self) -> f64 {
        ratio(self.distinct, self.distinct_within_hosts)
    }
}

fn ratio(part: u64, whole: u64) -> f64 {
    if whole == 0 {
        1.0
    } else {
        part as f64 / whole as f64
    }
}

/// How often one content occurs.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Copies {
    pub copies: u64,
    /// How many hosts have at least one.
    pub hosts: u64,
}

/// What counts as a copy.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Counting {
    EveryCopy,
    OneAHost,
}

/// The answers for one set of hosts. All but the list take constant time.
#[derive(Debug, Clone, Default)]
pub struct Tally {
    pub(crate) zero_pages: u64,
    contents: FxHashMap<Hash, Copies>,
    by_copies: Ladder,
    by_hosts: Ladder,
}

impl Tally {
    pub fn sharing(&self) -> Sharing {
        Sharing {
            pages: self.by_copies.total,
            distinct_within_hosts: self.by_hosts.total,
            distinct: self.contents.len() as u64,
            zero_pages: self.zero_pages,
        }
    }

    pub fn copies(&self, hash: Hash) -> Copies {
        self.contents.get(&hash).copied().unwrap_or_default()
    }

    /// How many distinct pages have at least `k` copies.
    pub fn count_with_at_least(&self, k: NonZeroU64, counting: Counting) -> u64 {
        let ladder = match counting {
            Counting::EveryCopy => &self.by_copies,
            Counting::OneAHost => &self.by_hosts,
        };
        *ladder.rungs.get(to_usize(k.get() - 1)).unwrap_or(&0)
    }

    /// The distinct pages with at least `k` copies: the most copied first, then by hash.
    pub fn list_with_at_least(&self, k: NonZeroU64, counting: Counting) -> Vec<(Hash, Copies)> {
        let count = |it: &Copies| match counting {
            Counting::EveryCopy => it.copies,
            Counting::OneAHost => it.hosts,
        };
        let all = self.contents.iter().map(|(hash, it)| (*hash, *it));
        let mut list: Vec<_> = all.filter(|(_, it)| count(it) >= k.get()).collect();
        list.sort_unstable_by_key(|(hash, it)| (Reverse(count(it)), *hash));
        list
    }

    pub(crate) fn add(&mut self, hash: Hash, first_on_its_host: bool) {
        let content = self.contents.entry(hash).or_default();
        self.by_copies.raise(&mut content.copies);
        if first_on_its_host {
            self.by_hosts.raise(&mut content.hosts);
        }
    }

    pub(crate) fn remove(&mut self, hash: Hash, last_on_its_host: bool) {
        let content = self.contents.get_mut(&hash).expect("the page was added");
        self.by_copies.lower(&mut content.copies);
        if last_on_its_host {
            self.by_hosts.lower(&mut content.hosts);
        }
        if content.copies == 0 {
            self.contents.remove(&hash);
        }
    }
}

/// Follows many counters that move by one. Rung `n` says how many of them are above `n`.
#[derive(Debug, Clone, Default)]
struct Ladder {
    rungs: Vec<u64>,
    total: u64,
}

impl Ladder {
    fn raise(&mut self, counter: &mut u64) {
        match self.rungs.get_mut(to_usize(*counter)) {
            Some(rung) => *rung += 1,
            None => self.rungs.push(1),
        }
        *counter += 1;
        self.total += 1;
    }

    fn lower(&mut self, counter: &mut u64) {
        *counter -= 1;
        self.total -= 1;
        self.rungs[to_usize(*counter)] -= 1;
    }
}
