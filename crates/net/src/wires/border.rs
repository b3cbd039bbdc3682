//! The wires of one part of a network: frames that cross to other parts, and who keeps what.

use std::mem::swap;

use netlapse_scenario::NodeId;
use netlapse_units::Time;

use super::{Agenda, Event, Wires};
use crate::plan::{InterfaceId, Topology};
use crate::pool::{Frame, Visit};
use crate::{Counters, Crossing, Cut, Owns, Parcel};

#[derive(Debug, Clone)]
pub(super) struct Border {
    own: usize,
    /// By the interface that sends: the part that its frames go to.
    receivers: Vec<usize>,
    /// By part.
    outbox: Vec<Parcel>,
}

impl Wires {
    pub fn open_border(&mut self, owners: &[usize], topology: &Topology, own: usize, parts: usize) {
        let receiver = |from| owners[topology.node(topology.peer(from))];
        self.border = Some(Box::new(Border {
            own,
            receivers: (0..self.channels.len()).map(receiver).collect(),
            outbox: vec![Parcel::default(); parts],
        }));
    }

    fn border(&mut self) -> &mut Border {
        self.border.as_mut().expect("it is a part")
    }

    /// The directions that lead from one part to another, each with its link.
    pub fn cuts(&self, topology: &Topology) -> Vec<(usize, Cut)> {
        let receivers = self.border.as_ref().map_or(&[][..], |it| &it.receivers);
        let all = receivers.iter().enumerate().map(|(sender, &to)| {
            let (from, channel) = (receivers[topology.peer(sender)], &self.channels[sender]);
            let latency = channel.latency();
            (topology.interfaces[sender].link, Cut { from, to, latency })
        });
        all.filter(|(_, cut)| cut.from != cut.to).collect()
    }

    /// The other part that a direction leads to, if any.
    #[inline]
    pub(super) fn abroad(&self, from: InterfaceId) -> Option<usize> {
        let border = self.border.as_ref()?;
        Some(border.receivers[from]).filter(|&part| part != border.own)
    }

    #[inline(never)]
    pub(super) fn export(&mut self, part: usize, from: InterfaceId, received: Time, frame: Frame) {
        let crossing = self.pack(from, received, frame);
        self.border().outbox[part].frames.push(crossing);
    }

    /// The first part keeps all captures, since a file holds both directions of its link.
    pub fn outbox(&mut self) -> &mut [Parcel] {
        while self.border().own > 0
            && let Some((time, (from, number, frame))) = self.captures.take_before(Time::MAX)
        {
            let capture = (self.pack(from, time, frame), number);
            self.border().outbox[0].captures.push(capture);
        }
        &mut self.border().outbox
    }

    pub fn import(&mut self, parcel: &Parcel) {
        for crossing in &parcel.frames {
            let frame = self.unpack(crossing);
            self.put_in_flight(crossing.from, crossing.time, frame);
        }
        for (crossing, number) in &parcel.captures {
            let entry = (crossing.from, *number, self.unpack(crossing));
            self.captures.add(crossing.time, entry);
        }
    }

    fn pack(&mut self, from: InterfaceId, time: Time, frame: Frame) -> Crossing {
        let (origin, bytes) = (self.pool.origin(frame), self.pool.bytes(frame).to_vec());
        self.pool.release(frame);
        Crossing {
            from,
            time,
            origin,
            bytes,
        }
    }

    fn unpack(&mut self, crossing: &Crossing) -> Frame {
        let frame = self.pool.store(&crossing.bytes);
        if let Some(host) = crossing.origin {
            self.pool.set_origin(frame, host);
        }
        frame
    }

    /// It releases no frame, so the pool must be made afresh. `source` gives a stream's router.
    pub fn keep_only(
        &mut self,
        topology: &Topology,
        owns: Owns<'_>,
        source: &dyn Fn(usize) -> NodeId,
        is_first: bool,
    ) {
        let sends = |from| owns(topology.node(from));
        let receives = |from| sends(topology.peer(from));
        for (from, channel) in self.channels.iter_mut().enumerate() {
            if !sends(from) {
                channel.drain();
                channel.counters = Counters::default();
            }
            if !receives(from) {
                channel.in_flight.clear();
            }
        }
        self.events.retain(|_, event| match event {
            Event::Transmit(from) => sends(from),
            Event::Arrive(from) => receives(from),
            Event::Emit(stream) => owns(source(stream)),
            Event::Timer(node) => owns(node),
            Event::Renew(buffer) => owns(self.buffers[buffer].node),
        });
        self.host_queues.retain(
            |_, event| matches!(event, Event::Transmit(from) | Event::Arrive(from) if sends(from)),
        );
        self.cards.retain(|_, from| sends(from));
        self.sinks.in_flight.retain(|_, (from, _)| sends(from));
        for (_, firsts) in (0..).zip(&mut self.firsts).filter(|it| !owns(it.0)) {
            *firsts = Agenda::new();
        }
        self.wakes.hosts.retain(|&(host, _)| owns(host));
        if !is_first {
            self.captures = Agenda::new();
            self.sinks.counters.fill(Default::default());
        }
        if let Some(gauges) = &mut self.gauges {
            gauges.keep_only(topology, owns);
        }
    }

    /// The other's frames must be in this pool already.
    pub fn absorb(&mut self, mut other: Self, topology: &Topology, owns: Owns<'_>) {
        let pairs = self.channels.iter_mut().zip(&mut other.channels);
        for (from, (own, other)) in pairs.enumerate() {
            let [sends, receives] = [from, topology.peer(from)].map(|it| owns(topology.node(it)));
            if sends {
                swap(own, other);
            }
            if sends != receives {
                swap(&mut own.in_flight, &mut other.in_flight);
            }
            // The receiver counts what events take off the wire, and what happens in a hub.
            own.counters.dropped += other.counters.dropped;
            own.counters.collisions += other.counters.collisions;
        }
        for (own, other) in self.buffers.iter_mut().zip(other.buffers) {
            if owns(other.node) {
                *own = other;
            }
        }
        self.events.append(&mut other.events);
        self.cards.append(&mut other.cards);
        self.host_queues.append(&mut other.host_queues);
        self.captures.append(&mut other.captures);
        self.sinks.in_flight.append(&mut other.sinks.in_flight);
        for (own, other) in self.sinks.counters.iter_mut().zip(other.sinks.counters) {
            own.add(other);
        }
        for (host, firsts) in (0..).zip(other.firsts).filter(|it| owns(it.0)) {
            self.firsts[host] = firsts;
        }
        if let (Some(own), Some(other)) = (&mut self.gauges, other.gauges) {
            own.absorb(other, topology, owns);
        }
    }

    pub fn each_frame(&mut self, visit: Visit<'_>) {
        for channel in &mut self.channels {
            for frame in channel.in_flight.frames_mut() {
                visit(frame);
            }
            channel.waiting.each_frame(visit);
            if let Some(managed) = &mut channel.managed {
                managed.queue.each_frame(visit);
            }
        }
        let mut captures = self.captures.in_order();
        for (_, (.., frame)) in &mut captures {
            visit(frame);
        }
        self.captures = captures.into();
    }
}
