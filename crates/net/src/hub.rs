//! A half-duplex Ethernet segment, with CSMA/CD as in IEEE 802.3.
//!
//! Each port stands for one station's transceiver, and any two are equally far apart.

use netlapse_netkit::{Each, ensure, saved};
use netlapse_scenario::{NodeId, Scenario, SharedMedium};
use netlapse_units::{Span, Stream, Time};

use crate::plan::{InterfaceId, Topology};
use crate::pool::{Frame, Visit};
use crate::queue::{Fifo, SavedFifo};
use crate::samples::Holder;
use crate::wires::{Event, Wires};

// Times on the medium, in bytes.
const PREAMBLE: u64 = 8;
const CHECKSUM: u64 = 4;
const SLOT: u64 = 64;
const GAP: u64 = 12;
const JAM: u64 = 4;

const MOST_ATTEMPTS: u32 = 16;
const MOST_DOUBLINGS: u32 = 10;

#[derive(Debug, Clone)]
struct Station {
    port: InterfaceId,
    /// The direction into the port, which gives the queue its size and has its counters.
    feed: InterfaceId,
    queue: Fifo,
    collisions: u32,
    backoff_ends: Time,
    random: Stream,
}

impl Station {
    /// When it starts to send, unless it hears another first.
    fn start(&self, free_at: Time) -> Option<Time> {
        Some(self.queue.since()?.max(self.backoff_ends).max(free_at))
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Hub {
    node: NodeId,
    medium: SharedMedium,
    /// By port.
    stations: Vec<Station>,
    /// When the medium will have been silent for the gap between frames.
    free_at: Time,
    /// The station that has the medium to itself.
    sender: Option<usize>,
    /// The time of the one [`Event::Timer`] that counts, or [`Time::MAX`].
    due: Time,
}

impl Hub {
    pub fn new(
        scenario: &Scenario,
        topology: &Topology,
        node: NodeId,
        medium: SharedMedium,
    ) -> Self {
        let station = |port: InterfaceId| {
            let link = &scenario.links[topology.interfaces[port].link].name;
            let name = format!("hub/{}/{link}", scenario.nodes[node].name);
            Station {
                port,
                feed: topology.peer(port),
                queue: Fifo::default(),
                collisions: 0,
                backoff_ends: Time::ZERO,
                random: Stream::new(scenario.seed, &name),
            }
        };
        Self {
            node,
            medium,
            stations: topology.ports(node).map(station).collect(),
            free_at: Time::ZERO,
            sender: None,
            due: Time::MAX,
        }
    }

    pub fn reseed(&mut self, seed: u64) {
        (self.stations.iter_mut()).for_each(|station| station.random.reseed(seed));
    }

    /// It releases none, so the pool must be made afresh.
    pub fn forget_frames(&mut self) {
        self.sender = None;
        for station in &mut self.stations {
            station.queue = Fifo::default();
        }
    }

    pub fn each_frame(&mut self, visit: Visit<'_>) {
        for station in &mut self.stations {
            station.queue.each_frame(visit);
        }
    }

    pub fn receive(&mut self, wires: &mut Wires, ingress: InterfaceId, now: Time, frame: Frame) {
        let index = ingress - self.stations[0].port;
        let station = &mut self.stations[index];
        let limit = wires.channels[station.feed].settings.queue;
        if !(station.queue).has_room(limit, wires.pool.bytes(frame).len()) {
            return wires.drop_frame(station.feed, frame);
        }
        station.queue.push(now, frame, &wires.pool);
        wires.sample_level(station.feed, Holder::Hub, station.queue.level());
        if self.sender.is_none() {
            self.await_start(wires);
        }
    }

    /// Handles an [`Event::Timer`].
    pub fn wake(&mut self, topology: &Topology, wires: &mut Wires, now: Time) {
        if now != self.due {
            return;
        }
        self.due = Time::MAX;
        match self.sender.take() {
            Some(sender) => self.finish(topology, wires, sender, now),
            None => self.contend(wires, now),
        }
        if self.sender.is_none() {
            self.await_start(wires);
        }
    }

    /// Wakes when the next station to start is heard: by then it is known who else has started.
    fn await_start(&mut self, wires: &mut Wires) {
        let starts = self.stations.iter().filter_map(|it| it.start(self.free_at));
        if let Some(first) = starts.min() {
            self.wake_at(wires, first + self.medium.propagation);
        }
    }

    fn wake_at(&mut self, wires: &mut Wires, time: Time) {
        if time < self.due {
            self.due = time;
            wires.events.add(time, Event::Timer(self.node));
        }
    }

    fn contend(&mut self, wires: &mut Wires, now: Time) {
        let start = |(index, it): (usize, &Station)| Some((it.start(self.free_at)?, index));
        let starts = self.stations.iter().enumerate().filter_map(start);
        let mut started: Vec<_> = starts.filter(|&(start, _)| start <= now).collect();
        started.sort_unstable();
        let propagation = self.medium.propagation;
        if let [(start, index)] = started[..] {
            let frame = self.stations[index].queue.first().expect("it has started");
            let size = (wires.pool.bytes(frame).len() as u64 + CHECKSUM).max(SLOT);
            self.sender = Some(index);
            return self.wake_at(wires, start + self.time_for(PREAMBLE + size) + propagation);
        }
        for (position, &(start, index)) in started.iter().enumerate() {
            let (other, _) = started[usize::from(position == 0)];
            let noticed = (other + propagation).max(start + self.time_for(PREAMBLE));
            let silent = noticed + self.time_for(JAM);
            self.free_at = self.free_at.max(silent + propagation + self.time_for(GAP));
            self.back_off(wires, index, silent);
        }
    }

    fn back_off(&mut self, wires: &mut Wires, index: usize, from: Time) {
        let slot = self.time_for(SLOT);
        let station = &mut self.stations[index];
        wires.channels[station.feed].counters.collisions += 1;
        station.collisions += 1;
        if station.collisions < MOST_ATTEMPTS {
            let slots = (station.random).below(1 << station.collisions.min(MOST_DOUBLINGS));
            station.backoff_ends = from + slot * slots;
        } else if let Some((_, frame)) = station.queue.pop(&wires.pool) {
            station.collisions = 0;
            wires.drop_frame(station.feed, frame);
            wires.sample_level(station.feed, Holder::Hub, station.queue.level());
        }
    }

    /// Every other station has heard the whole frame.
    fn finish(&mut self, topology: &Topology, wires: &mut Wires, sender: usize, now: Time) {
        self.free_at = now + self.time_for(GAP);
        let station = &mut self.stations[sender];
        station.collisions = 0;
        let (_, frame) = station.queue.pop(&wires.pool).expect("it was sending");
        wires.sample_level(station.feed, Holder::Hub, station.queue.level());
        wires.flood(topology, [station.port; 2], now, frame);
    }

    fn time_for(&self, bytes: u64) -> Span {
        self.medium.rate.time_for(bytes)
    }
}

saved! {
    pub(crate) struct SavedHub for Hub {
        stations: Each<SavedStation>,
        free_at: Time,
        sender: Option<usize>,
        due: Time,
    }
    then |hub| {
        let has_frame = |it| hub.stations.get(it).is_some_and(|it: &Station| !it.queue.is_empty());
        ensure(hub.sender.is_none_or(has_frame), "its sender has no frame")
    }
}

saved! {
    struct SavedStation for Station {
        queue: SavedFifo,
        collisions: u32,
        backoff_ends: Time,
        random: Stream,
    }
}
