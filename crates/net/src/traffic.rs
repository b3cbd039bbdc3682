//! Background traffic: when sources send, and what sinks have taken.

use std::net::IpAddr;

use netlapse_netkit::{Damaged, Each, List, Persist, Timed, ensure, saved};
use netlapse_scenario::{Load, NodeId, Pattern, Traffic};
use netlapse_units::{Span, Stream, Time};
use serde::{Deserialize, Serialize};

use crate::agenda::Agenda;
use crate::packet::Stamp;
use crate::plan::InterfaceId;
use crate::samples::Flows;

/// What has become of one stream of background traffic. A run's outcome shows these fields.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TrafficCounters {
    pub sent: u64,
    pub sent_bytes: u64,
    /// Duplicates count.
    pub received: u64,
    pub received_bytes: u64,
    /// The sum of the received packets' delays, in nanoseconds.
    pub total_delay: u128,
}

impl TrafficCounters {
    pub(crate) fn add(&mut self, other: Self) {
        self.sent += other.sent;
        self.sent_bytes += other.sent_bytes;
        self.received += other.received;
        self.received_bytes += other.received_bytes;
        self.total_delay += other.total_delay;
    }

    pub fn mean_delay(&self) -> Option<Span> {
        let nanos = self.total_delay.checked_div(self.received.into())?;
        Some(Span::from_nanos(nanos.try_into().ok()?))
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Source {
    pub router: NodeId,
    /// The source and the destination.
    pub addresses: [IpAddr; 2],
    pub random: Stream,
    pattern: Pattern,
    start: Time,
    stop: Time,
    /// How many frames have been drawn.
    count: u64,
    /// For Poisson, the last frame's time. For on-off, the end of the present `on` period.
    mark: Time,
    /// For on-off, the sum of the `off` periods so far.
    rested: Span,
    /// The size of the frame that is due.
    pub size: u32,
}

impl Source {
    pub fn new(traffic: &Traffic, addresses: [IpAddr; 2], seed: u64) -> Self {
        Self {
            router: traffic.from,
            addresses,
            random: Stream::new(seed, &format!("traffic/{}", traffic.name)),
            pattern: traffic.pattern.clone(),
            start: traffic.start,
            stop: traffic.stop,
            count: 0,
            mark: traffic.start,
            rested: Span::ZERO,
            size: 0,
        }
    }

    /// Moves on to the next frame, and returns its time.
    pub fn draw(&mut self) -> Option<Time> {
        let count = self.count;
        self.count += 1;
        let paced = |load: Load| load.rate.time_for(count * u64::from(load.size));
        let (time, size) = match self.pattern {
            Pattern::Constant(load) => (self.start + paced(load), load.size),
            Pattern::Poisson(load) => {
                self.mark += exponential(&mut self.random, load.rate.time_for(load.size.into()));
                (self.mark, load.size)
            }
            Pattern::OnOff {
                load,
                on,
                off,
                exponential: varies,
            } => {
                let mut period = |mean| match varies {
                    true => exponential(&mut self.random, mean),
                    false => mean,
                };
                if count == 0 {
                    self.mark += period(on);
                }
                // The pace stands still while off, so the mean rate is exact for any periods.
                let unrested = self.start + paced(load);
                while unrested + self.rested >= self.mark && self.mark < self.stop {
                    let rest = period(off);
                    self.rested += rest;
                    self.mark += rest + period(on);
                }
                (unrested + self.rested, load.size)
            }
            Pattern::Trace(ref frames) => {
                let &(offset, size) = frames.get(usize::try_from(count).ok()?)?;
                (self.start + offset, size)
            }
        };
        self.size = size;
        (time < self.stop).then_some(time)
    }
}

/// Von Neumann's method, which needs only comparisons: a fraction is kept if the falling run of
/// draws that it starts has an odd length, and each one rejected adds a whole mean.
fn exponential(random: &mut Stream, mean: Span) -> Span {
    let mut whole = Span::ZERO;
    loop {
        let fraction = random.next_u64();
        let (mut last, mut is_odd) = (fraction, true);
        while let Some(lower) = Some(random.next_u64()).filter(|&draw| draw < last) {
            (last, is_odd) = (lower, !is_odd);
        }
        if is_odd {
            let part = (u128::from(mean.as_nanos()) * u128::from(fraction) + (1 << 63)) >> 64;
            return whole + Span::from_nanos(part.try_into().expect("it is at most the mean"));
        }
        whole += mean;
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Sinks {
    /// By stream.
    nodes: Vec<NodeId>,
    pub counters: Vec<TrafficCounters>,
    /// The packets on their last link to a host, each with that link's sender.
    pub in_flight: Agenda<(InterfaceId, Stamp)>,
}

impl Sinks {
    pub fn new(traffic: &[Traffic]) -> Self {
        Self {
            nodes: traffic.iter().map(|it| it.to).collect(),
            counters: vec![TrafficCounters::default(); traffic.len()],
            in_flight: Agenda::new(),
        }
    }

    /// The frame's stamp, if it is background traffic that ends at this node.
    pub fn claim(&self, node: NodeId, frame: &[u8]) -> Option<Stamp> {
        Stamp::read(frame).filter(|stamp| self.nodes.get(stamp.stream) == Some(&node))
    }

    pub fn count(&mut self, stamp: Stamp, now: Time) {
        let delay = now.checked_since(stamp.sent).unwrap_or_default();
        let counters = &mut self.counters[stamp.stream];
        counters.received += 1;
        counters.received_bytes += stamp.size as u64;
        counters.total_delay += u128::from(delay.as_nanos());
    }

    /// Counts the packets that reached hosts before `now`.
    pub fn settle(&mut self, now: Time, mut flows: Option<&mut Flows>) {
        while let Some((time, (_, stamp))) = self.in_flight.take_before(now) {
            self.count(stamp, time);
            if let Some(flows) = &mut flows {
                flows.sink(time, stamp);
            }
        }
    }
}

saved! {
    pub(crate) struct SavedSource for Source {
        random: Stream,
        count: u64,
        mark: Time,
        rested: Span,
        size: u32,
    }
}

saved! {
    pub(crate) struct SavedSinks for Sinks {
        counters: Each<SavedTrafficCounters>,
        in_flight: List<Timed<SavedPacket>>,
    }
    then |sinks| {
        let mut packets = sinks.in_flight.in_order().into_iter();
        ensure(packets.all(|(_, (_, it))| it.stream < sinks.nodes.len()), "a packet has no stream")
    }
}

saved! {
    struct SavedTrafficCounters for TrafficCounters {
        sent: u64,
        sent_bytes: u64,
        received: u64,
        received_bytes: u64,
        total_delay: u128,
    }
}

saved! {
    struct SavedStamp for Stamp { stream: usize, sent: Time, size: usize }
}

/// With the sender of its last link.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct SavedPacket(usize, SavedStamp);

impl Persist<SavedPacket> for (InterfaceId, Stamp) {
    fn save(&self) -> SavedPacket {
        SavedPacket(self.0, self.1.save())
    }

    fn load(&mut self, SavedPacket(from, stamp): SavedPacket) -> Result<(), Damaged> {
        self.0 = from;
        self.1.load(stamp)
    }
}
