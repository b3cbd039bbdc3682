//! One part of a divided network. A port belongs to the part of the node that sends on it, except for
//! the cells on its line, which are with the receiver's. A flow is shaped where it starts, put
//! together where it enters its last link, and counted where it ends.

use std::collections::VecDeque;
use std::mem::{swap, take};

use netlapse_units::{Span, Time};

use super::Medium;
use crate::PortCounters;
use crate::cell::Cell;
use crate::source::Supply;
use crate::wire::PAYLOAD;

/// A cell's time, word, hop and flags. Its payload follows, if it is stored.
const PACKED: usize = 21;

/// What one part has for another.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cargo {
    /// Those on the line of this port.
    Cells(usize),
    /// For the guest at the end of this flow.
    Frame(usize),
}

#[derive(Debug, Clone)]
pub(super) struct Border {
    own: usize,
    /// By unit.
    owners: Vec<usize>,
    /// The ports that lead to other parts, in order, each with the cells that it has handed over and
    /// that may still be on the line. An event may yet take those back.
    exits: Vec<(usize, VecDeque<Cell>)>,
    /// By flow: the parts at its start and at its end.
    ends: Vec<[usize; 2]>,
    /// For other parts, as in [`Medium::finished`].
    pub frames: Vec<(usize, u64, Vec<u8>)>,
    /// By flow: the allowed cell rate in its last sample.
    pub told: Vec<Option<u64>>,
}

impl Border {
    pub fn holds(&self, unit: usize) -> bool {
        self.owners[unit] == self.own
    }

    /// Whether the flow starts in this part, and whether it ends in it.
    pub fn holds_ends(&self, flow: usize) -> [bool; 2] {
        self.ends[flow].map(|it| it == self.own)
    }

    /// Takes the cells that a port has handed over, and that have not arrived before `now`.
    pub fn recall(&mut self, port: usize, now: u64) -> impl Iterator<Item = Cell> + use<> {
        let exit = self.exits.binary_search_by_key(&port, |it| it.0).ok();
        let cells = exit.map(|it| take(&mut self.exits[it].1));
        (cells.into_iter().flatten()).filter(move |cell| cell.time >= now)
    }
}

impl Medium {
    /// Gives up what belongs to other parts. `owner` gives the part of one of the settings' nodes.
    pub fn divide(&mut self, owner: impl Fn(usize) -> usize, own: usize) {
        let owners: Vec<_> = self.units.iter().map(|it| owner(it.node)).collect();
        let ends = |flow| [flow, flow ^ 1].map(|it| owners[self.source(it)]);
        let mut border = Border {
            own,
            exits: Vec::new(),
            ends: (0..self.flows.len()).map(ends).collect(),
            frames: Vec::new(),
            told: vec![None; self.flows.len()],
            owners,
        };
        for (number, port) in self.ports.iter_mut().enumerate() {
            let [sends, receives] = port.units.map(|it| border.holds(it));
            if !receives {
                let mut cells = take(&mut port.wire);
                cells.iter_mut().for_each(|it| self.store.release(it));
                border.exits.extend(sends.then_some((number, cells)));
            }
            if !sends {
                while let Some(mut cell) = port.queue.pop() {
                    self.store.release(&mut cell);
                }
                (port.counters, port.area, port.peak) = (PortCounters::default(), 0, 0);
            }
        }
        for (number, flow) in self.flows.iter_mut().enumerate() {
            let [starts, ends] = border.holds_ends(number);
            flow.counters = flow.counters.at(starts, ends);
            if let (false, Supply::Guest(packets)) = (starts, &mut flow.supply) {
                packets.clear();
            }
            if !ends {
                flow.inbox.clear();
            }
        }
        if let Some(meter) = &mut self.meter {
            let sends = |port: usize| border.holds(self.ports[port].units[0]);
            meter.keep_only(|flow| border.holds_ends(flow), sends, own == 0);
        }
        if own > 0 {
            self.take_captures(Time::MAX, |_, _, _, _| {});
        }
        self.active.retain(|&unit| border.holds(unit));
        self.border = Some(Box::new(border));
        self.measure();
    }

    /// Takes over another part's state. `owns` says whether one of the settings' nodes is that part's.
    pub fn absorb(&mut self, mut other: Self, owns: impl Fn(usize) -> bool) {
        let holds: Vec<_> = self.units.iter().map(|it| owns(it.node)).collect();
        for (own, theirs) in self.ports.iter_mut().zip(&mut other.ports) {
            for cell in theirs.wire.iter_mut().chain(theirs.queue.cells_mut()) {
                let adopted = self.store.adopt(&other.store, cell);
                adopted.expect("a live cell has its payload");
            }
            let [sends, receives] = own.units.map(|it| holds[it]);
            if sends {
                swap(own, theirs);
            }
            if sends != receives {
                swap(&mut own.wire, &mut theirs.wire);
            }
        }
        let sends = |port: usize| holds[self.ports[port].units[0]];
        let mut reassembles = vec![false; self.flows.len()];
        for (own, theirs) in self.hops.iter_mut().zip(other.hops) {
            if sends(own.port) {
                reassembles[own.flow] |= own.is_last;
                *own = theirs;
            }
        }
        for (number, theirs) in other.flows.into_iter().enumerate() {
            let [starts, ends] = [number, number ^ 1].map(|it| holds[self.source(it)]);
            self.flows[number].absorb(theirs, [starts, reassembles[number], ends]);
        }
        match (&mut self.meter, other.meter) {
            (Some(own), Some(theirs)) => own.absorb(theirs),
            _ => self.meter = None,
        }
        for (unit, theirs) in other.units.into_iter().enumerate().filter(|it| holds[it.0]) {
            self.units[unit] = theirs;
        }
        self.reached = self.reached.max(other.reached);
        self.measure();
    }

    /// The card at which a flow starts.
    fn source(&self, flow: usize) -> usize {
        self.ports[self.hops[self.flows[flow].first_hop as usize].port].units[0]
    }

    /// The ports by which circuits lead from one part to another, with both parts and the latency.
    pub fn cuts(&self) -> Vec<(usize, [usize; 2], Span)> {
        let Some(border) = &self.border else {
            return Vec::new();
        };
        let mut used: Vec<_> = self.hops.iter().map(|hop| hop.port).collect();
        used.sort_unstable();
        used.dedup();
        let all = used.into_iter().map(|number| {
            let port = &self.ports[number];
            let parts = port.units.map(|it| border.owners[it]);
            (number, parts, Span::from_nanos(port.latency()))
        });
        all.filter(|(_, [from, to], _)| from != to).collect()
    }

    /// Hands over what is bound for other parts, each with its part and when the first of it arrives.
    pub fn export(&mut self, mut visit: impl FnMut(usize, Cargo, Time, Vec<u8>)) {
        let border = self.border.as_mut().expect("it is a part");
        for (number, gone) in &mut border.exits {
            gone.drain(..gone.partition_point(|cell| cell.time < self.reached));
            let port = &mut self.ports[*number];
            let Some(first) = port.wire.front().map(|it| Time::from_nanos(it.time)) else {
                continue;
            };
            let payloads = port.wire.iter().filter(|it| it.has(Cell::STORED)).count();
            let mut bytes = Vec::with_capacity(PACKED * port.wire.len() + PAYLOAD * payloads);
            for cell in &mut port.wire {
                bytes.extend_from_slice(&pack(*cell));
                if cell.has(Cell::STORED) {
                    bytes.extend_from_slice(self.store.get(cell.word));
                    self.store.release(cell);
                }
            }
            gone.append(&mut port.wire);
            let part = border.owners[port.units[1]];
            visit(part, Cargo::Cells(*number), first, bytes);
        }
        for (flow, time, frame) in border.frames.drain(..) {
            let (part, time) = (border.ends[flow][1], Time::from_nanos(time));
            visit(part, Cargo::Frame(flow), time, frame);
        }
    }

    /// Takes what another part has exported.
    pub fn import(&mut self, cargo: Cargo, time: Time, mut bytes: &[u8]) {
        let port = match cargo {
            Cargo::Cells(port) => &mut self.ports[port],
            Cargo::Frame(flow) => {
                self.flows[flow].inbox.put(time, bytes.into());
                return;
            }
        };
        assert!(time.as_nanos() >= self.reached, "a cell came too late");
        while let Some((packed, rest)) = bytes.split_first_chunk() {
            let mut cell = unpack(packed);
            bytes = rest;
            if cell.has(Cell::STORED) {
                let payload;
                (payload, bytes) = rest.split_at(PAYLOAD);
                cell.word = self.store.add(payload);
            }
            port.wire.push_back(cell);
        }
        let due = &mut self.dues[port.units[1]];
        *due = port.next_arrival().min(*due);
        self.next_event = self.next_event.min(*due);
    }
}

/// Tens of millions cross in a second, which is too many for a general encoding.
#[inline]
fn pack(cell: Cell) -> [u8; PACKED] {
    let mut bytes = [cell.flags; PACKED];
    bytes[..8].copy_from_slice(&cell.time.to_le_bytes());
    bytes[8..16].copy_from_slice(&cell.word.to_le_bytes());
    bytes[16..20].copy_from_slice(&cell.hop.to_le_bytes());
    bytes
}

#[inline]
fn unpack(bytes: &[u8; PACKED]) -> Cell {
    let word = |at: usize| u64::from_le_bytes(std::array::from_fn(|it| bytes[at + it]));
    let hop = u32::from_le_bytes(std::array::from_fn(|it| bytes[16 + it]));
    (word(0), word(8), hop, bytes[20]).into()
}
