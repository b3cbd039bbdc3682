//! What each flow brought to its destination, over whichever medium.

use std::collections::BTreeMap;
use std::net::IpAddr;

use netlapse_netkit::{Damaged, Keyed, Maybe, Persist, ensure, saved};
use netlapse_scenario::{NodeId, Scenario};
use netlapse_units::{Span, Time};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::directory::Directory;
use super::{BUDGET, Column, Flow, Grid, Key, Keys, Party, Row, SavedGrid, Table};
use crate::packet::{Conversation, Stamp};
use crate::{Mac, Plan};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Volume {
    pub packets: u64,
    /// With Ethernet headers.
    pub bytes: u64,
}

impl Volume {
    pub fn of(size: usize) -> Self {
        let (packets, bytes) = (1, size as u64);
        Self { packets, bytes }
    }

    pub fn add(&mut self, other: Self) {
        self.packets += other.packets;
        self.bytes += other.bytes;
    }
}

/// Frames of one conversation that came to one place in one interval, with no other between them.
#[derive(Debug, Default)]
struct Train {
    start: Time,
    /// `None` for a broadcast or multicast.
    at: Option<NodeId>,
    conversation: Conversation,
    volume: Volume,
}

#[derive(Debug, Default)]
struct Interval(FxHashMap<Flow, Volume>);

#[derive(Debug)]
pub(crate) struct Flows {
    grid: Grid,
    /// By start.
    open: BTreeMap<Time, Interval>,
    directory: Directory,
    /// Frames come in trains, of which only the first need be looked up.
    train: Option<Train>,
}

impl Flows {
    pub fn table(scenario: &Scenario) -> Table {
        Table {
            file: "flows.csv",
            budget: BUDGET,
            keys: Keys::Flows(scenario.nodes.iter().map(|it| it.name.clone()).collect()),
            columns: &[Column::Sum("packets"), Column::Sum("bytes")],
        }
    }

    pub fn new(scenario: &Scenario, plan: &Plan, interval: Span) -> Self {
        Self {
            grid: Grid::new(interval),
            open: BTreeMap::new(),
            directory: Directory::new(scenario, plan),
            train: None,
        }
    }

    /// A frame has reached a host's card.
    #[inline]
    pub fn reach_host(&mut self, host: NodeId, time: Time, frame: &[u8]) {
        if let Some(conversation) = Conversation::read(frame).filter(|it| !it.mac.is_group()) {
            self.arrive(Some(host), time, conversation, frame.len());
        }
    }

    /// A packet has reached the router that it is addressed to.
    pub fn reach_router(&mut self, router: NodeId, time: Time, frame: &[u8]) {
        if let Some(conversation) = Conversation::read(frame) {
            self.arrive(Some(router), time, conversation, frame.len());
        }
    }

    /// A broadcast or multicast has no one destination, so it counts where it sets out.
    pub fn broadcast(&mut self, time: Time, frame: &[u8]) {
        if let Some(conversation) = Conversation::read(frame) {
            self.arrive(None, time, conversation, frame.len());
        }
    }

    /// A host's card has taken a packet of background traffic.
    pub fn sink(&mut self, time: Time, stamp: Stamp) {
        let flow = self.directory.background(stamp);
        self.book(self.grid.start_of(time), flow, Volume::of(stamp.size));
    }

    #[inline]
    fn arrive(&mut self, at: Option<NodeId>, time: Time, conversation: Conversation, size: usize) {
        if let Some(train) = &mut self.train
            && self.grid.holds(train.start, time)
            && (train.at, train.conversation) == (at, conversation)
        {
            return train.volume.add(Volume::of(size));
        }
        self.end_train();
        self.train = Some(Train {
            start: self.grid.start_of(time),
            at,
            conversation,
            volume: Volume::of(size),
        });
    }

    fn end_train(&mut self) {
        if let Some(train) = self.train.take()
            && let Some(flow) = self.directory.flow(train.at, &train.conversation)
        {
            self.book(train.start, flow, train.volume);
        }
    }

    fn book(&mut self, start: Time, flow: Flow, volume: Volume) {
        let Interval(flows) = self.open.entry(start).or_default();
        flows.entry(flow).or_default().add(volume);
    }

    pub fn first_interval(&mut self, now: Time, is_end: bool) -> Time {
        self.end_train();
        let first = self.open.keys().next().copied().unwrap_or(Time::MAX);
        self.grid.first_due(first, now, is_end).unwrap_or(Time::MAX)
    }

    pub fn close_interval(&mut self, start: Time) -> Vec<Row> {
        self.grid.close(start);
        let mut flows = Vec::from_iter(self.open.remove(&start).unwrap_or_default().0);
        flows.sort_unstable_by_key(|&(flow, _)| flow);
        let row = |(flow, it): (Flow, Volume)| Row::new(Key::Flow(flow), [it.packets, it.bytes]);
        flows.into_iter().map(row).collect()
    }

    /// For a part that leaves what has been booked so far to the first.
    pub fn clear(&mut self) {
        self.train = None;
        self.open.clear();
    }

    pub fn absorb(&mut self, mut other: Self) {
        other.end_train();
        for (start, Interval(flows)) in other.open {
            for (flow, volume) in flows {
                self.book(start, flow, volume);
            }
        }
    }
}

saved! {
    pub(crate) struct SavedFlows for Flows {
        pub grid: SavedGrid,
        pub open: Keyed<Time, BTreeMap<SavedFlow, SavedVolume>>,
        pub train: Maybe<SavedTrain>,
    }
    then |flows| {
        let booked = flows.open.values().flat_map(|it| it.0.keys());
        let parties = booked.flat_map(|flow| [flow.from, flow.to]);
        let at = flows.train.iter().filter_map(|it| it.at.map(Party::Node));
        ensure(parties.chain(at).all(|it| flows.directory.has(it)), "a flow is of no node")
    }
}

saved! {
    pub(crate) struct SavedTrain for Train {
        start: Time,
        at: Option<NodeId>,
        conversation: SavedConversation,
        volume: SavedVolume,
    }
}

saved! {
    struct SavedConversation for Conversation {
        mac: Mac,
        addresses: [IpAddr; 2],
        protocol: u8,
        ports: Option<[u16; 2]>,
    }
}

saved! {
    pub(crate) struct SavedVolume for Volume { packets: u64, bytes: u64 }
}

saved! {
    enum SavedParty for Party { Node(node: usize), Address(address: IpAddr) }
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct SavedFlow {
    from: SavedParty,
    to: SavedParty,
    protocol: u8,
    ports: Option<[u16; 2]>,
}

impl Persist<BTreeMap<SavedFlow, SavedVolume>> for Interval {
    fn save(&self) -> BTreeMap<SavedFlow, SavedVolume> {
        let flow = |it: &Flow| SavedFlow {
            from: it.from.save(),
            to: it.to.save(),
            protocol: it.protocol,
            ports: it.ports,
        };
        (self.0.iter().map(|(it, volume)| (flow(it), volume.save()))).collect()
    }

    fn load(&mut self, saved: BTreeMap<SavedFlow, SavedVolume>) -> Result<(), Damaged> {
        saved.into_iter().try_for_each(|(it, volume)| {
            let flow = Flow {
                from: it.from.into(),
                to: it.to.into(),
                protocol: it.protocol,
                ports: it.ports,
            };
            self.0.entry(flow).or_default().load(volume)
        })
    }
}
