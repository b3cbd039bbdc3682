//! How long a direction's queue was, and what the direction sent and dropped.

use std::collections::VecDeque;
use std::iter::Sum;
use std::ops::Add;

use netlapse_netkit::{List, Maybe, ensure, saved};
use netlapse_scenario::Scenario;
use netlapse_units::{Span, Time};

use super::card::{Backlog, SavedBacklog};
use super::{SavedVolume, Volume};
use crate::channel::Sender;
use crate::plan::{InterfaceId, Topology};

/// What a queue holds.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Level {
    pub packets: u64,
    pub bytes: u64,
}

impl Level {
    fn raise_to(&mut self, other: Self) {
        self.packets = self.packets.max(other.packets);
        self.bytes = self.bytes.max(other.bytes);
    }
}

impl Add for Level {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let (packets, bytes) = (self.packets + other.packets, self.bytes + other.bytes);
        Self { packets, bytes }
    }
}

impl Sum for Level {
    fn sum<I: Iterator<Item = Self>>(levels: I) -> Self {
        levels.fold(Self::default(), Add::add)
    }
}

/// Where a direction's frames pile up.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Holder {
    /// The sending guest's qdisc and card.
    Guest,
    Link,
    /// The transceiver of the hub that it leads to.
    Hub,
}

impl Holder {
    pub fn of(scenario: &Scenario, topology: &Topology, from: InterfaceId) -> Self {
        let interface = &topology.interfaces[from];
        let settings = &scenario.links[interface.link].directions[interface.end];
        let receiver = &scenario.nodes[topology.node(topology.peer(from))];
        if receiver.shared.is_some() {
            Self::Hub
        } else if Sender::of(scenario, interface.node) == Sender::Guest && settings.trace.is_none()
        {
            Self::Guest
        } else {
            Self::Link
        }
    }
}

/// A step in the level of a queue.
pub(super) struct Change {
    time: Time,
    before: Level,
    after: Level,
    /// Whether `before` held for any time. A frame that comes and goes at once did not wait.
    lasted: bool,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Bin {
    pub(super) start: Time,
    pub sent: Volume,
    pub dropped: u64,
    pub marked: u64,
    /// The packets that came, and those that went, each times what was left of the interval.
    came: u128,
    went: u128,
    /// Of the levels that ended here.
    peak: Level,
    last: Option<Level>,
}

impl Bin {
    pub(super) fn new(start: Time) -> Self {
        Self {
            start,
            ..Self::default()
        }
    }

    /// At most one of the two has followed the level.
    pub(super) fn add(&mut self, other: &Self) {
        self.sent.add(other.sent);
        self.dropped += other.dropped;
        self.marked += other.marked;
        self.came += other.came;
        self.went += other.went;
        self.peak.raise_to(other.peak);
        self.last = self.last.or(other.last);
    }

    #[inline]
    pub(super) fn book(&mut self, change: Change, interval: Span) {
        let time = change.time.max(self.start);
        let left = u128::from((self.start + interval - time).as_nanos());
        let (before, after) = (change.before.packets, change.after.packets);
        self.came += u128::from(after.saturating_sub(before)) * left;
        self.went += u128::from(before.saturating_sub(after)) * left;
        if change.lasted && time > self.start {
            self.peak.raise_to(change.before);
        }
        self.last = Some(change.after);
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Gauge {
    pub holder: Holder,
    /// The latest level, and its time.
    level: Level,
    since: Time,
    /// Whether the guest told of it, which it does only some time after its qdisc has reached it.
    pub(super) is_told: bool,
    /// The part of it that is not in the qdisc.
    pub(super) card: Backlog,
    /// The level at the end of the last interval that was closed.
    carried: Level,
    /// In order of time.
    pub bins: VecDeque<Bin>,
}

impl Gauge {
    pub fn new(holder: Holder) -> Self {
        Self {
            holder,
            level: Level::default(),
            since: Time::ZERO,
            is_told: false,
            card: Backlog::default(),
            carried: Level::default(),
            bins: VecDeque::new(),
        }
    }

    #[inline]
    pub(super) fn change(&mut self, holder: Holder, time: Time, after: Level) -> Option<Change> {
        (holder == self.holder && after != self.level).then(|| Change {
            time,
            before: std::mem::replace(&mut self.level, after),
            after,
            lasted: std::mem::take(&mut self.is_told)
                | (std::mem::replace(&mut self.since, time) < time),
        })
    }

    /// The part of the level that is in the guest's qdisc.
    #[inline]
    pub(super) fn qdisc(&self) -> Level {
        let card = self.card.level();
        Level {
            packets: self.level.packets.saturating_sub(card.packets),
            bytes: self.level.bytes.saturating_sub(card.bytes),
        }
    }

    pub fn is_standing(&self) -> bool {
        self.carried != Level::default()
    }

    /// Closes the earliest interval, of which `length` has passed, and gives the numbers of its row.
    pub fn close(&mut self, start: Time, interval: Span, length: Span) -> [u128; 7] {
        let has_bin = self.bins.front().is_some_and(|bin| bin.start == start);
        let bin = has_bin.then(|| self.bins.pop_front()).flatten();
        let mut bin = bin.unwrap_or_default();
        let held =
            |level: Level, span: Span| u128::from(level.packets) * u128::from(span.as_nanos());
        let most = held(self.carried, interval) + bin.came;
        self.carried = bin.last.unwrap_or(self.carried);
        bin.peak.raise_to(self.carried);
        [
            most.saturating_sub(bin.went + held(self.carried, interval - length)),
            bin.peak.packets.into(),
            bin.peak.bytes.into(),
            bin.sent.packets.into(),
            bin.sent.bytes.into(),
            bin.dropped.into(),
            bin.marked.into(),
        ]
    }
}

saved! {
    pub(crate) struct SavedGauge for Gauge {
        level: SavedLevel,
        since: Time,
        #[serde(default)]
        card: SavedBacklog,
        carried: SavedLevel,
        bins: List<SavedBin>,
    }
    then |gauge| ensure(gauge.bins.iter().is_sorted_by_key(|it| it.start), "its bins are out of order")
}

saved! {
    struct SavedBin for Bin {
        start: Time,
        sent: SavedVolume,
        dropped: u64,
        marked: u64,
        came: u128,
        went: u128,
        peak: SavedLevel,
        last: Maybe<SavedLevel>,
    }
}

saved! {
    struct SavedLevel for Level { packets: u64, bytes: u64 }
}
