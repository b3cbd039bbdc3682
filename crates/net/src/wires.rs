//! All links, the frames on them, and the order in which things happen.

mod border;
mod buffers;
mod changes;
mod managed;
mod sampling;
mod saved;

use std::sync::Arc;

use netlapse_scenario::{Course, NodeId, Scenario, Trace};
use netlapse_units::{Probability, Span, Time};
use rustc_hash::FxHashSet;

use crate::agenda::Agenda;
use crate::buffer::SharedBuffer;
use crate::channel::Channel;
use crate::plan::{InterfaceId, Topology};
use crate::pool::{Frame, Pool};
use crate::samples::{Gauges, Holder};
use crate::sites::Atlas;
use crate::traffic::Sinks;
use crate::{Barriers, Capture, Delivery, Mac, Tap, Wakes};
use border::Border;
pub(crate) use saved::{SavedCapture, SavedEvent, SavedWires};

/// Work for a switch or a router. At one time, events run in the order of this type, and the
/// frames of one direction in the order they were sent.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Event {
    /// The interface starts on its next frame, which makes room for those that arrive just then.
    Transmit(InterfaceId),
    /// The first frame in flight from this interface arrives.
    Arrive(InterfaceId),
    /// A source of background traffic sends.
    Emit(usize),
    /// A router's or a switch's question has had its time, or a hub has something to do.
    Timer(NodeId),
    /// The pauses of one of the shared buffers must be sent again.
    Renew(usize),
}

impl Default for Event {
    fn default() -> Self {
        Self::Timer(0)
    }
}

/// Where a direction's frames go, besides the wire.
#[derive(Debug, Clone, Copy)]
struct Outlet {
    host: Option<(NodeId, u16)>,
    is_from_host: bool,
    sender: NodeId,
    /// Whether background traffic ends at `host`.
    is_sink: bool,
    captured: bool,
    /// Which of the buffers its queue is in, and whether their switch sends pauses.
    buffer: Option<usize>,
    pauses: bool,
    /// The sender's address, and the direction back.
    mac: Mac,
    peer: InterfaceId,
}

/// An agenda holds only the first frame of each queue and each wire, so it stays small.
#[derive(Debug, Clone)]
pub(crate) struct Wires {
    pub pool: Pool,
    /// By the interface that sends.
    pub channels: Vec<Channel>,
    outlets: Vec<Outlet>,
    pub events: Agenda<Event>,
    /// The hosts' interfaces that have a frame to start.
    pub cards: Agenda<InterfaceId>,
    /// The steps of the managed queues that hosts feed. Each must wait until no host can send
    /// before it, as a later frame may change what becomes of an earlier one.
    pub host_queues: Agenda<Event>,
    /// A copy of the network's, which only events change.
    pub barriers: Barriers,
    pub sinks: Sinks,
    /// In the order of their switches.
    buffers: Vec<SharedBuffer>,
    traces: Vec<Trace>,
    pub atlas: Option<Arc<Atlas>>,
    courses: Vec<Course>,
    seed: u64,
    pub wakes: Wakes,
    /// By host: the first frame in flight to each port, as the port and its peer.
    firsts: Vec<Agenda<(u16, InterfaceId)>>,
    /// The sender, its count of packets, and the frame.
    captures: Agenda<(InterfaceId, u64, Frame)>,
    pub gauges: Option<Gauges>,
    /// The time of the step or the scenario's event in progress. Hosts' cards do not follow it.
    pub clock: Time,
    /// Present in a part of a divided network.
    border: Option<Box<Border>>,
}

impl Wires {
    pub fn new(scenario: &Scenario, topology: &Topology, taps: &[Tap<'_>]) -> Self {
        let hosts = topology.host_count();
        let sinks: FxHashSet<_> = scenario.traffic.iter().map(|it| it.to).collect();
        let nodes = scenario.nodes.iter().enumerate();
        let buffers = nodes
            .filter_map(|(id, node)| Some(SharedBuffer::new(id, topology.ports(id), node.buffer?)));
        let buffers: Vec<_> = buffers.collect();
        let (mut channels, mut outlets) = (Vec::new(), Vec::new());
        for (id, interface) in topology.interfaces.iter().enumerate() {
            let link = &scenario.links[interface.link];
            channels.push(Channel::new(scenario, link, interface.end));
            let buffer = buffers
                .binary_search_by_key(&interface.node, |it| it.node)
                .ok();
            let peer = &topology.interfaces[topology.peer(id)];
            outlets.push(Outlet {
                host: (peer.node < hosts).then_some((peer.node, peer.port)),
                is_from_host: interface.node < hosts,
                sender: interface.node,
                is_sink: sinks.contains(&peer.node),
                captured: taps[interface.link].is_on,
                buffer,
                pauses: buffer.is_some_and(|it| buffers[it].pauses()),
                mac: interface.mac,
                peer: topology.peer(id),
            });
        }
        Self {
            pool: Pool::default(),
            channels,
            outlets,
            events: Agenda::new(),
            cards: Agenda::new(),
            host_queues: Agenda::new(),
            barriers: Barriers::default(),
            sinks: Sinks::new(&scenario.traffic),
            buffers,
            traces: scenario.traces.clone(),
            atlas: None,
            courses: scenario.courses.clone(),
            seed: scenario.seed,
            wakes: Wakes::default(),
            firsts: vec![Agenda::new(); hosts],
            captures: Agenda::new(),
            gauges: (scenario.sample).map(|interval| Gauges::new(scenario, topology, interval)),
            clock: Time::ZERO,
            border: None,
        }
    }

    /// Takes a frame from a host. The guest's qdisc is the queue, so there is always room.
    pub fn send_from_host(&mut self, host: NodeId, from: InterfaceId, time: Time, bytes: &[u8]) {
        let frame = self.pool.store(bytes);
        self.pool.set_origin(frame, host);
        self.sample_card(from, time, bytes.len());
        let channel = &mut self.channels[from];
        match channel.enqueue(time, frame, &self.pool) {
            Some(_) if channel.managed.is_some() => self.host_queues.add(time, Event::Arrive(from)),
            Some(start) => self.cards.add(start, from),
            None => {}
        }
    }

    /// Transmits the hosts' frames that start before `limit`. Nothing but its own host affects a
    /// card, so the cards need no order among themselves.
    pub fn run_cards(&mut self, limit: Time) {
        while let Some((_, from)) = self.cards.take_before(limit) {
            while let Some(start) = self.transmit_next(from) {
                if start >= limit {
                    self.cards.add(start, from);
                    break;
                }
            }
        }
    }

    /// Takes a frame from a switch or a router.
    pub fn send(&mut self, from: InterfaceId, now: Time, frame: Frame) {
        let (channel, bytes) = (&mut self.channels[from], self.pool.bytes(frame));
        if channel.managed.is_some() {
            self.offer(from, now, frame);
        } else if channel.is_idle(now) {
            self.transmit(from, now, frame);
        } else if !(channel.fits(bytes) && channel.has_room(bytes.len())) {
            self.drop_frame(from, frame);
        } else {
            if let Some(start) = channel.enqueue(now, frame, &self.pool) {
                self.events.add(start, Event::Transmit(from));
            }
            self.sample_level(from, Holder::Link, self.channels[from].waiting.level());
        }
    }

    /// Sends a frame from every open port of a switch or a hub but two, of which it came in by the
    /// first.
    pub fn flood(&mut self, topology: &Topology, but: [InterfaceId; 2], now: Time, frame: Frame) {
        let ports = topology.open_ports(topology.node(but[0]));
        for port in ports.filter(|port| !but.contains(port)) {
            let shared = self.pool.share(frame);
            self.forward(but[0], port, now, shared);
        }
        self.pool.release(frame);
    }

    /// Handles an [`Event::Transmit`].
    pub fn start_next(&mut self, from: InterfaceId, now: Time) {
        if self.channels[from].managed.is_some() {
            return self.serve(from, now);
        }
        if let Some(next) = self.transmit_next(from) {
            self.events.add(next, Event::Transmit(from));
        }
        self.sample_level(from, Holder::Link, self.channels[from].waiting.level());
    }

    /// Transmits the first waiting frame, and returns when the one after it starts.
    fn transmit_next(&mut self, from: InterfaceId) -> Option<Time> {
        let (ready, frame) = self.channels[from].waiting.pop(&self.pool)?;
        self.transmit(from, ready, frame);
        self.channels[from].next_start()
    }

    fn transmit(&mut self, from: InterfaceId, ready: Time, frame: Frame) {
        let channel = &mut self.channels[from];
        let turn = match channel.managed {
            Some(_) => self.clock,
            None => channel.start_for(ready),
        };
        match channel.transmit(ready, self.pool.bytes(frame), &self.traces) {
            None => self.drop_frame_at(from, turn, frame),
            Some((start, end)) if channel.impairments.is_none() => {
                let arrival = end + channel.settings.delay;
                self.launch(from, start, arrival, frame);
            }
            Some((start, end)) => self.impair(from, start, end, frame),
        }
    }

    /// Launches each copy of a frame with a delay and damage of its own.
    #[inline(never)]
    fn impair(&mut self, from: InterfaceId, start: Time, end: Time, frame: Frame) {
        let channel = &mut self.channels[from];
        let added = |course: Option<usize>| course.map(|it| self.courses[it].at(start));
        let later = Span::from_nanos(added(channel.settings.added_delay).unwrap_or(0));
        let loss = added(channel.settings.added_loss).and_then(Probability::from_parts);
        if loss.is_some_and(|it| channel.loses(it, self.pool.bytes(frame))) {
            return self.drop_frame_at(from, start, frame);
        }
        let (impairments, settings) = channel.impaired();
        for _ in 0..impairments.copies(settings) {
            let (impairments, settings) = self.channels[from].impaired();
            let arrival = end + impairments.delay(settings) + later;
            match impairments.carry(settings, &mut self.pool, frame) {
                Some(copy) => self.launch(from, start, arrival, copy),
                None => self.count_drop(from, start),
            }
        }
        self.pool.release(frame);
    }

    #[inline(always)]
    fn launch(&mut self, from: InterfaceId, start: Time, arrival: Time, frame: Frame) {
        let (outlet, bytes) = (self.outlets[from], self.pool.bytes(frame));
        let stamp = match outlet.host {
            Some((host, _)) if self.barriers.stop(&self.pool, frame, host) => {
                return self.drop_frame_at(from, start, frame);
            }
            Some((host, _)) if outlet.is_sink => self.sinks.claim(host, bytes),
            _ => None,
        };
        let further = match (self.atlas.as_ref()).and_then(|it| it.way(outlet.sender, bytes)) {
            Some((_, loss)) if self.channels[from].loses(loss, bytes) => {
                return self.drop_frame_at(from, start, frame);
            }
            way => way.map_or(Span::ZERO, |it| it.0),
        };
        let (size, is_pause) = (bytes.len(), self.is_pause(from, frame));
        self.sample_sent(from, start, frame);
        let channel = &mut self.channels[from];
        let mut received = channel.in_order(arrival);
        if stamp.is_none() && !is_pause {
            received = channel.moderate(start, received, size);
        }
        // A packet for a near site overtakes one for a far site.
        received += further;
        channel.count(start, received, frame, &self.pool);
        if outlet.captured {
            let entry = (from, channel.counters.packets, self.pool.share(frame));
            self.captures.add(start, entry);
        }
        if let Some(stamp) = stamp {
            // The card takes it, so that background traffic never wakes a kernel.
            self.sinks.in_flight.add(received, (from, stamp));
            self.pool.release(frame);
        } else if let Some(part) = self.abroad(from) {
            self.export(part, from, received, frame);
        } else {
            self.put_in_flight(from, received, frame);
        }
    }

    #[inline(always)]
    fn put_in_flight(&mut self, from: InterfaceId, received: Time, frame: Frame) {
        if self.is_pause(from, frame) {
            self.expect_pause(self.outlets[from].peer, received, frame);
        }
        let in_flight = &mut self.channels[from].in_flight;
        let was_empty = in_flight.is_empty();
        if in_flight.put(received, frame) {
            // The events are too many to search, so `arrive` passes over one that is spare.
            if !was_empty && self.outlets[from].host.is_some() {
                self.withdraw_first(from);
            }
            self.announce_first(from, received);
        }
    }

    /// Makes the arrival of the first frame in flight known.
    fn announce_first(&mut self, from: InterfaceId, time: Time) {
        match self.outlets[from].host {
            Some((host, port)) => self.announce(host, port, from, time),
            None => self.events.add(time, Event::Arrive(from)),
        }
    }

    fn withdraw_first(&mut self, from: InterfaceId) {
        match self.outlets[from].host {
            Some((host, _)) => self.firsts[host].retain(|_, (_, peer)| peer != from),
            None => self.events.retain(|_, event| event != Event::Arrive(from)),
        }
    }

    fn announce(&mut self, host: NodeId, port: u16, from: InterfaceId, time: Time) {
        self.wakes.first = self.wakes.first.min(time);
        if time < self.firsts[host].next_time() {
            self.wakes.hosts.push((host, time));
        }
        self.firsts[host].add(time, (port, from));
    }

    pub fn drop_frame(&mut self, from: InterfaceId, frame: Frame) {
        self.drop_frame_at(from, self.clock, frame);
    }

    fn drop_frame_at(&mut self, from: InterfaceId, time: Time, frame: Frame) {
        self.count_drop(from, time);
        self.pool.release(frame);
    }

    /// Takes the frame of an [`Event::Arrive`] off the wire. One that was overtaken has two events.
    pub fn arrive(&mut self, from: InterfaceId, now: Time) -> Option<Frame> {
        let in_flight = &mut self.channels[from].in_flight;
        in_flight.first().filter(|it| it.0 == now)?;
        let (_, frame) = in_flight.pop()?;
        if let Some((next, _)) = in_flight.first() {
            self.events.add(next, Event::Arrive(from));
        }
        Some(frame)
    }

    pub fn next_delivery(&self, host: NodeId) -> Time {
        self.firsts[host].next_time()
    }

    #[inline]
    pub fn first_delivery(&self, host: NodeId) -> Option<Delivery<'_>> {
        let (time, (port, from)) = self.firsts[host].first()?;
        let frame = self.pool.bytes(*self.channels[from].in_flight.first()?.1);
        Some(Delivery { port, time, frame })
    }

    #[inline]
    pub fn remove_delivery(&mut self, host: NodeId) {
        let firsts = &mut self.firsts[host];
        let (_, (port, from)) = firsts.take_before(Time::MAX).expect("it has a delivery");
        let in_flight = &mut self.channels[from].in_flight;
        let (_, frame) = in_flight.pop().expect("a delivery has its frame");
        self.pool.release(frame);
        if let Some((next, _)) = in_flight.first() {
            firsts.add(next, (port, from));
        }
    }

    pub fn take_captures(
        &mut self,
        topology: &Topology,
        before: Time,
        visit: &mut dyn FnMut(Capture<'_>),
    ) {
        while let Some((time, (from, _, frame))) = self.captures.take_before(before) {
            visit(Capture {
                tap: topology.interfaces[from].link,
                end: topology.interfaces[from].end,
                time,
                frame: self.pool.bytes(frame),
            });
            self.pool.release(frame);
        }
    }
}
