//! One direction of a link, with the queues before it.

use std::collections::VecDeque;

use netlapse_netkit::{List, ensure, saved};
use netlapse_units::{Probability, Rate, Span, Stream};

use crate::cell::{Cell, SavedCell};
use crate::feedback::{Advisor, SavedAdvisor, SavedShare, Share};
use crate::pace::{Gap, NEVER, Pace, SavedPace};
use crate::queue::{Priority, Queue, SavedQueue};
use crate::{Class, Label, Line, Output, Queueing};

/// In cells of every kind.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct PortCounters {
    /// Those that set out and were not lost.
    pub sent: u64,
    pub dropped: u64,
}

/// One flow on one link. A flow's hops have consecutive numbers.
#[derive(Debug, Clone)]
pub struct Hop {
    pub port: usize,
    pub flow: usize,
    /// The hop of the opposite flow on the same link.
    pub opposite: usize,
    pub is_last: bool,
    pub class: Class,
    pub label: Label,
    /// For data cells and for RM cells.
    pub lanes: [usize; 2],
    pub room: usize,
    /// The data cells that have left by it, and the nanoseconds that they waited.
    pub passed: u64,
    pub waited: u64,
    pub share: Share,
}

#[derive(Debug, Clone)]
pub struct Port {
    pub line: Line,
    pub is_up: bool,
    pub is_tapped: bool,
    /// Whether every cell crosses unharmed and unseen.
    pub is_plain: bool,
    pub gap: Gap,
    /// When the next cell can start.
    pub free: Pace,
    /// The cells on the line, in order of arrival.
    pub wire: VecDeque<Cell>,
    /// No cell overtakes another when the delay falls.
    pub last_arrival: u64,
    pub queue: Queue,
    pub abr_waiting: u32,
    pub advisor: Advisor,
    /// The units that send and receive on it.
    pub units: [usize; 2],
    pub is_shared: bool,
    pub counters: PortCounters,
    /// Departure times less arrival times: with the cells still waiting, the queue's integral.
    pub area: u64,
    pub peak: u32,
    pub random: Stream,
}

impl Port {
    pub fn new(line: Line, output: Option<Output>, is_tapped: bool, random: Stream) -> Self {
        let mut queue = Queue::default();
        match output {
            Some(output) if output.queueing == Queueing::PerClass => {
                for weight in output.weights {
                    let is_spare = weight == 0;
                    let priority = [Priority::Normal, Priority::Spare][usize::from(is_spare)];
                    queue.add_lane(priority, weight);
                }
                queue.add_lane(Priority::Urgent, u32::MAX);
            }
            _ => drop(queue.add_lane(Priority::Normal, u32::MAX)),
        }
        let mut port = Self {
            line,
            is_up: true,
            is_tapped,
            is_plain: false,
            gap: Gap(0),
            free: Pace::default(),
            wire: VecDeque::new(),
            last_arrival: 0,
            queue,
            abr_waiting: 0,
            advisor: Advisor::new(output.map(|it| it.feedback), line.rate),
            units: [0; 2],
            is_shared: output.is_some_and(|it| it.queueing == Queueing::Shared),
            counters: PortCounters::default(),
            area: 0,
            peak: 0,
            random,
        };
        port.set(line, true);
        port
    }

    pub fn set(&mut self, line: Line, is_up: bool) {
        (self.line, self.is_up, self.gap) = (line, is_up, Gap::of(line.rate));
        let is_clean = line.loss == Probability::ZERO && line.corrupt == Probability::ZERO;
        self.is_plain = is_up && is_clean && !self.is_tapped;
    }

    /// The lanes of a new flow's data cells and RM cells.
    pub fn admit(&mut self, output: Option<Output>, class: Class) -> [usize; 2] {
        match output.map(|it| it.queueing) {
            Some(Queueing::PerClass) => [class as usize, Class::ALL.len()],
            Some(Queueing::PerCircuit) => [self.queue.add_lane(Priority::Normal, 1); 2],
            Some(Queueing::Shared) | None => [0; 2],
        }
    }

    /// The least time from the start of a cell to its arrival. It is above zero.
    pub fn latency(&self) -> u64 {
        self.gap.nanos() + self.line.delay.as_nanos()
    }

    #[inline]
    pub fn next_arrival(&self) -> u64 {
        self.wire.front().map_or(NEVER, |cell| cell.time)
    }

    #[inline]
    pub fn next_departure(&self) -> u64 {
        match self.queue.cells {
            0 => NEVER,
            _ => self.free.nanos,
        }
    }
}

saved! {
    struct SavedLine for Line {
        rate: Rate,
        delay: Span,
        loss: Probability,
        corrupt: Probability,
    }
}

saved! {
    pub struct SavedPort for Port {
        line: SavedLine,
        is_up: bool,
        free: SavedPace,
        wire: List<SavedCell>,
        last_arrival: u64,
        queue: SavedQueue,
        abr_waiting: u32,
        advisor: SavedAdvisor,
        counters: SavedPortCounters,
        area: u64,
        peak: u32,
        random: Stream,
    }
    then |port| {
        ensure(port.line.rate.bits_per_second() > 0, "a line has no rate")?;
        port.set(port.line, port.is_up);
        ensure(port.wire.iter().is_sorted_by_key(|it| it.time), "its cells are out of order")
    }
}

saved! {
    pub struct SavedPortCounters for PortCounters { sent: u64, dropped: u64 }
}

saved! {
    pub struct SavedHop for Hop { passed: u64, waited: u64, share: SavedShare }
}
