//! The whole network, and what the rest of a run sees of it.
//!
//! No cell crosses a link in less than the shortest latency. So within a window of that length each
//! switch and each card works alone, on the cells that are already on their way to it. There is no
//! list of events: a link is a FIFO of cells in order of arrival.

mod border;
mod build;
mod changes;
mod line;
mod samples;
mod saved;
mod station;
mod switch;
mod taps;

use std::collections::VecDeque;

use netlapse_netkit::Inbox;
use netlapse_units::{Span, Time, Trail};

use crate::cell::{Cell, Store};
use crate::flow::Flow;
use crate::pace::NEVER;
use crate::port::{Hop, Port};
use crate::source::Supply;
use crate::{Counters, PortCounters, llc};
use border::Border;
pub use border::Cargo;
use samples::Meter;
pub use samples::{FlowSample, PortSample, Sample};
pub use saved::SavedMedium;
pub use taps::Tapped;
use taps::Taps;

/// A longer window's cells would not stay in the processor's cache.
const LONGEST_WINDOW: u64 = 1_000_000;

/// A switch, or the card at one end of a link.
#[derive(Debug, Clone, Default)]
struct Unit {
    /// Among the settings' nodes.
    node: usize,
    is_switch: bool,
    /// Those that it sends on.
    ports: Vec<usize>,
    /// The cells in a switch's shared room.
    shared: usize,
    /// The flows that start at a card, and the backward RM cells that it has yet to send.
    flows: Vec<usize>,
    answers: VecDeque<Cell>,
}

/// Whether a frame at the end of a flow must not reach its guest.
type Stop<'a> = &'a dyn Fn(usize, &[u8]) -> bool;

#[derive(Debug, Clone)]
pub struct Medium {
    units: Vec<Unit>,
    /// Those that it runs: all, unless it is a part.
    active: Vec<usize>,
    /// By unit: the time of its next work.
    dues: Vec<u64>,
    ports: Vec<Port>,
    hops: Vec<Hop>,
    flows: Vec<Flow>,
    store: Store,
    /// Everything before this is done.
    reached: u64,
    next_event: u64,
    window: u64,
    /// The least latency of the links that bring frames to guests.
    outward: u64,
    meter: Option<Meter>,
    taps: Taps,
    /// Flows with a packet that is whole but not yet in their inbox, its time, and its frame.
    finished: Vec<(usize, u64, Vec<u8>)>,
    batch: switch::Batch,
    border: Option<Box<Border>>,
}

impl Medium {
    /// Takes a frame that a guest sends at `time`. A flow's frames come in order.
    pub fn send(&mut self, number: usize, time: Time, frame: &[u8]) {
        let time = time.as_nanos();
        assert!(time >= self.reached, "the cells have passed a frame");
        self.taps.frame(number, time, frame);
        let flow = &mut self.flows[number];
        match (&mut flow.supply, llc::segment(frame)) {
            (Supply::Guest(packets), Some(payloads)) => packets.push(time, payloads),
            _ => flow.counters.packets_refused += 1,
        }
        flow.plan();
        let port = &self.ports[self.hops[flow.first_hop as usize].port];
        let (unit, due) = (port.units[0], flow.due.max(port.free.nanos));
        self.dues[unit] = self.dues[unit].min(due);
        self.next_event = self.next_event.min(due);
    }

    #[inline]
    pub fn next_event(&self) -> Time {
        Time::from_nanos(self.next_event)
    }

    /// Where the next step ends at the latest. No delivery that it finds is earlier.
    #[inline]
    pub fn window_end(&self) -> Time {
        Time::from_nanos(self.next_event.saturating_add(self.window))
    }

    /// Nothing that happens inside, and no frame, causes a delivery sooner than this after it.
    #[inline]
    pub fn lookahead(&self) -> Span {
        Span::from_nanos(self.outward)
    }

    /// Runs one window of what is before `limit`, and returns false if there is nothing. No frame
    /// may be sent before `limit`, unless a delivery causes it.
    ///
    /// `woken` gets the flow and the time of each new delivery that `stop` lets pass.
    pub fn step(&mut self, limit: Time, stop: Stop, mut woken: impl FnMut(usize, Time)) -> bool {
        let (start, mut end) = (self.next_event, limit.min(self.window_end()).as_nanos());
        if start >= end {
            return false;
        }
        end = end.min(self.sample_until(start));
        for position in 0..self.active.len() {
            let unit = self.active[position];
            if self.dues[unit] < end {
                self.run(unit, start, end);
            }
        }
        self.reached = end;
        self.next_event = self.first_due();
        for (flow, time, frame) in self.finished.drain(..) {
            match &mut self.border {
                _ if stop(flow, &frame) => {}
                Some(border) if !border.holds_ends(flow)[1] => {
                    border.frames.push((flow, time, frame));
                }
                _ => {
                    let time = Time::from_nanos(time);
                    self.flows[flow].inbox.put(time, frame.into());
                    woken(flow, time);
                }
            }
        }
        true
    }

    fn first_due(&self) -> u64 {
        let dues = self.active.iter().map(|&unit| self.dues[unit]);
        dues.min().unwrap_or(NEVER)
    }

    fn run(&mut self, unit: usize, start: u64, end: u64) {
        let mut due = match self.units[unit].is_switch {
            true => self.run_switch(unit, start, end),
            false => self.run_station(unit, end),
        };
        for &port in &self.units[unit].ports {
            let (own, opposite) = (&self.ports[port], &self.ports[port ^ 1]);
            due = due.min(opposite.next_arrival());
            let peer = &mut self.dues[own.units[1]];
            *peer = own.next_arrival().min(*peer);
        }
        self.dues[unit] = due;
    }

    /// The frames that a flow has for its guest.
    #[inline]
    pub fn inbox(&self, flow: usize) -> &Inbox {
        &self.flows[flow].inbox
    }

    pub fn inbox_mut(&mut self, flow: usize) -> &mut Inbox {
        &mut self.flows[flow].inbox
    }

    pub fn counters(&self, flow: usize) -> Counters {
        self.flows[flow].counters
    }

    pub fn port_counters(&self, port: usize) -> PortCounters {
        self.ports[port].counters
    }

    /// The sum, over a flow's switches, of the mean time that its data cells waited there.
    pub fn mean_queue_time(&self, flow: usize) -> Span {
        let hops = self.hops[self.flows[flow].first_hop as usize..].iter();
        let own = hops.take_while(|hop| hop.flow == flow);
        Span::from_nanos(own.map(|hop| hop.waited / hop.passed.max(1)).sum())
    }

    /// Keeps a trail of each flow's digest.
    #[must_use]
    pub fn with_trails(mut self, trail: &Trail) -> Self {
        self.flows
            .iter_mut()
            .for_each(|it| it.trail.clone_from(trail));
        self
    }

    pub fn trail(&self, flow: usize) -> &Trail {
        &self.flows[flow].trail
    }

    /// A hash of every cell that reached the end of a flow, with its time.
    pub fn digest(&self, flow: usize) -> u64 {
        let flow = &self.flows[flow];
        flow.digest ^ flow.counters.cells_sent.rotate_left(32) ^ flow.counters.cells_dropped
    }

    /// How many payloads of packets are on their way.
    pub fn payloads_inside(&self) -> usize {
        self.store.in_use()
    }
}
