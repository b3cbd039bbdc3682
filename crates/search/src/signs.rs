//! What a timeline has shown, as hashes that other timelines may share.

use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};
use std::ops::RangeInclusive;

use netlapse_scenario::NodeId;
use netlapse_units::{Span, Time};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3;

use crate::fault::Fault;

/// The most that one timeline, or the frontier, keeps of a class.
pub(crate) const MOST_OF_A_CLASS: usize = 1 << 16;

/// The top bits of a sign. The search picks a class first, so that none drowns the others.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Class {
    /// A line of output, an assertion or an exit.
    Remark,
    /// One of those after another, or under a fault.
    Circumstance,
    /// A few sends and file operations of one host in a row.
    Pattern,
    Edge,
}

impl Class {
    pub const ALL: [Self; 4] = [Self::Remark, Self::Circumstance, Self::Pattern, Self::Edge];

    pub fn signs(self) -> RangeInclusive<u64> {
        let first = (self as u64) << 62;
        first..=first | u64::MAX >> 2
    }

    pub fn sign(self, what: impl Hash) -> u64 {
        self.signs().start() | hash(what) >> 2
    }
}

/// When a sign showed, and on which host.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Seen {
    pub(crate) first: (Time, NodeId),
    /// Any of its showings, each as likely.
    pub(crate) any: (Time, NodeId),
    pub(crate) last: Time,
    count: u64,
}

impl Seen {
    /// The mean time from one showing to the next.
    pub(crate) fn gap(&self) -> Span {
        (self.last - self.first.0) / (self.count - 1).max(1)
    }
}

/// It must be told of things in the order of time.
#[derive(Debug, Clone, Default)]
pub struct Signs {
    pub seen: BTreeMap<u64, Seen>,
    counts: [usize; 4],
    last_remarks: BTreeMap<NodeId, u64>,
}

pub(crate) fn hash(value: impl Hash) -> u64 {
    let mut hasher = Xxh3::new();
    value.hash(&mut hasher);
    hasher.finish()
}

impl Signs {
    /// `faults` are those that have begun.
    pub fn remark(&mut self, at: (Time, NodeId), what: impl Hash, faults: &[Fault]) {
        let ((time, host), what) = (at, hash(what));
        self.note(Class::Remark.sign(what), at);
        let before = self.last_remarks.insert(host, what);
        self.note(Class::Circumstance.sign((before, what)), at);
        let begun = faults.iter().filter(|it| it.at <= time && !it.is_reseed());
        if let Some(last) = begun.clone().next_back() {
            let own = begun.filter(|it| it.hosts.contains(&host)).count();
            let state = (last.verb(), last.hosts.contains(&host), time < last.end());
            self.note(Class::Circumstance.sign((what, state, own.min(2))), at);
        }
    }

    /// Takes a sign from a [`Trail`](crate::Trail).
    pub fn pattern(&mut self, at: (Time, NodeId), sign: u64) {
        self.note(sign, at);
    }

    pub fn edge(&mut self, at: (Time, NodeId), edge: u64) {
        self.note(Class::Edge.sign(edge), at);
    }

    fn note(&mut self, sign: u64, at: (Time, NodeId)) {
        let known = &mut self.counts[(sign >> 62) as usize];
        if let Some(seen) = self.seen.get_mut(&sign) {
            (seen.last, seen.count) = (seen.last.max(at.0), seen.count + 1);
            let lot =
                |at: (Time, NodeId)| (at.0.as_nanos() ^ sign).wrapping_mul(0x9e37_79b9_7f4a_7c15);
            if lot(at) < lot(seen.any) {
                seen.any = at;
            }
        } else if *known < MOST_OF_A_CLASS {
            *known += 1;
            let seen = Seen {
                first: at,
                any: at,
                last: at.0,
                count: 1,
            };
            self.seen.insert(sign, seen);
        }
    }
}
