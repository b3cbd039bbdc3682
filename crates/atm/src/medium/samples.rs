//! Rates and queues over time. Windows end where intervals do, so a cell costs nothing more.

use std::collections::VecDeque;

use netlapse_netkit::{Each, List, ensure, saved};
use netlapse_units::{Span, Time};

use super::Medium;
use crate::flow::SavedCounters;
use crate::pace::NEVER;
use crate::port::SavedPortCounters;
use crate::{CELL_BITS, Counters, PortCounters, Settings};

/// One interval, with the flows and ports that did anything in it.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Sample {
    pub start: Time,
    pub length: Span,
    pub flows: Vec<FlowSample>,
    pub ports: Vec<PortSample>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct FlowSample {
    pub flow: usize,
    pub sent: u64,
    pub delivered: u64,
    pub dropped: u64,
    /// ABR's allowed cells a second at the end of the interval; zero for other classes.
    pub allowed: u64,
    /// In a part of a network: the flow starts in another, which alone knows `allowed`.
    pub is_foreign: bool,
    /// In a part: the flow did nothing here, and only `allowed` is new.
    pub is_quiet: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct PortSample {
    pub port: usize,
    /// The queue's length times nanoseconds.
    pub waited: u64,
    pub peak: u32,
    /// At the end of the interval.
    pub abr_waiting: u32,
    pub sent: u64,
    pub dropped: u64,
}

/// Reads the counters at the end of each interval.
#[derive(Debug, Clone)]
pub struct Meter {
    interval: u64,
    start: u64,
    /// As they were at `start`.
    flows: Vec<Counters>,
    ports: Vec<PortCounters>,
    done: VecDeque<Sample>,
}

impl Meter {
    pub fn new(settings: &Settings, interval: Span) -> Self {
        Self {
            interval: interval.as_nanos(),
            start: 0,
            flows: vec![Counters::default(); 2 * settings.circuits.len()],
            ports: vec![PortCounters::default(); 2 * settings.links.len()],
            done: VecDeque::new(),
        }
    }

    /// `ends` says whether a flow starts and ends in this part, and `sends` whether a port is its own.
    pub fn keep_only(
        &mut self,
        ends: impl Fn(usize) -> [bool; 2],
        sends: impl Fn(usize) -> bool,
        is_first: bool,
    ) {
        for (flow, counters) in self.flows.iter_mut().enumerate() {
            let [starts, ends] = ends(flow);
            *counters = counters.at(starts, ends);
        }
        for (_, counters) in self.ports.iter_mut().enumerate().filter(|it| !sends(it.0)) {
            *counters = PortCounters::default();
        }
        self.done.retain(|_| is_first);
    }

    /// Both have handed over the intervals that are over.
    pub fn absorb(&mut self, other: Self) {
        self.start = self.start.max(other.start);
        for (own, other) in self.flows.iter_mut().zip(other.flows) {
            *own = own.plus(other);
        }
        for (own, other) in self.ports.iter_mut().zip(other.ports) {
            own.sent += other.sent;
            own.dropped += other.dropped;
        }
    }
}

impl Medium {
    /// The start of the first interval that is over by `now`, before which everything must be done,
    /// or [`Time::MAX`]. At the end of a run, `is_end` also closes the interval that has begun.
    pub fn first_sample(&mut self, now: Time, is_end: bool) -> Time {
        self.sample_until(now.as_nanos());
        if is_end {
            self.close_interval(now.as_nanos());
        }
        let first = self.meter.as_ref().and_then(|it| it.done.front());
        first.map_or(Time::MAX, |it| it.start)
    }

    /// The interval that [`Medium::first_sample`] has found.
    pub fn take_sample(&mut self) -> Option<Sample> {
        self.meter.as_mut()?.done.pop_front()
    }

    /// For good.
    pub fn stop_sampling(&mut self) {
        self.meter = None;
    }

    /// Closes the intervals that are over by `now`, and returns the end of the one that is not.
    pub(super) fn sample_until(&mut self, now: u64) -> u64 {
        while let Some(meter) = &self.meter {
            let end = meter.start + meter.interval;
            if end > now {
                return end;
            }
            self.close_interval(end);
            if let Some(meter) = &mut self.meter
                && self.ports.iter().all(|port| port.queue.cells == 0)
            {
                meter.start = now - now % meter.interval;
            }
        }
        NEVER
    }

    fn close_interval(&mut self, end: u64) {
        let Some(meter) = self.meter.as_mut().filter(|it| it.start < end) else {
            return;
        };
        let flows = self.flows.iter().zip(&mut meter.flows).enumerate();
        let flows = flows.filter_map(|(number, (flow, before))| {
            let (now, before) = (flow.counters, std::mem::replace(before, flow.counters));
            let allowed = flow.abr.as_ref().map_or(0, |it| it.acr / CELL_BITS);
            let (is_foreign, is_new) = match &mut self.border {
                Some(border) if !border.holds_ends(number)[0] => (true, false),
                Some(border) => (false, border.told[number].replace(allowed) != Some(allowed)),
                None => (false, false),
            };
            (now != before || is_new).then(|| FlowSample {
                flow: number,
                sent: now.cells_sent - before.cells_sent,
                delivered: now.cells_delivered - before.cells_delivered,
                dropped: now.cells_dropped - before.cells_dropped,
                allowed,
                is_foreign,
                is_quiet: now == before,
            })
        });
        let ports = self.ports.iter_mut().zip(&mut meter.ports).enumerate();
        let ports = ports.filter_map(|(number, (port, before))| {
            let (now, before) = (port.counters, std::mem::replace(before, port.counters));
            let standing = end.wrapping_mul(port.queue.cells.into());
            let area = std::mem::replace(&mut port.area, standing.wrapping_neg());
            let peak = std::mem::replace(&mut port.peak, port.queue.cells);
            (now != before || peak > 0).then(|| PortSample {
                port: number,
                waited: area.wrapping_add(standing),
                peak,
                abr_waiting: port.abr_waiting,
                // A cut takes back the cells that were on the line.
                sent: now.sent.saturating_sub(before.sent),
                dropped: now.dropped - before.dropped,
            })
        });
        let sample = Sample {
            start: Time::from_nanos(meter.start),
            length: Span::from_nanos(end - meter.start),
            flows: flows.collect(),
            ports: ports.collect(),
        };
        meter.start = end;
        if sample.flows.len() + sample.ports.len() > 0 {
            meter.done.push_back(sample);
        }
    }
}

saved! {
    pub struct SavedMeter for Meter {
        start: u64,
        flows: Each<SavedCounters>,
        ports: Each<SavedPortCounters>,
        done: List<SavedSample>,
    }
    then |meter| {
        let fits = |it: &Sample| {
            it.flows.iter().all(|it| it.flow < meter.flows.len())
                && it.ports.iter().all(|it| it.port < meter.ports.len())
        };
        ensure(meter.done.iter().all(fits), "a sample is of no flow or port")
    }
}

saved! {
    struct SavedSample for Sample {
        start: Time,
        length: Span,
        flows: List<SavedFlowSample>,
        ports: List<SavedPortSample>,
    }
}

saved! {
    struct SavedFlowSample for FlowSample {
        flow: usize,
        sent: u64,
        delivered: u64,
        dropped: u64,
        allowed: u64,
    }
}

saved! {
    struct SavedPortSample for PortSample {
        port: usize,
        waited: u64,
        peak: u32,
        abr_waiting: u32,
        sent: u64,
        dropped: u64,
    }
}
