//! One direction of a link: a queue, a transmitter and the frames on the wire.

use netlapse_netkit::{Damaged, IfAny, Inbox, List, Maybe, Timed, ensure, saved};
use netlapse_scenario::{BurstLoss, Direction, Link, NodeId, Queue, Scenario, Setting, Trace};
use netlapse_units::{Probability, Rate, Size, Span, Stream, Time, Trail};

use crate::impairments::{Impairments, SavedImpairments};
use crate::moderation::{Moderator, SavedModerator};
use crate::packet::{self, ETHERNET_HEADER};
use crate::pauses::{Pauses, SavedPauses};
use crate::pool::{Frame, Pool};
use crate::queue::{Discipline, Fifo, SavedDiscipline, SavedFifo, Waiting, class_of};
use crate::trace::{Cursor, SavedCursor};

/// A byte's bits, times the nanoseconds in a second.
const BIT_NANOS: u64 = 8_000_000_000;

/// What one direction of a link has done.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Counters {
    /// Frames put on the wire and not lost as they were sent.
    pub packets: u64,
    /// Their Ethernet headers and payloads.
    pub bytes: u64,
    /// Frames that were lost, found no room, did not fit the MTU or had no neighbour to go to.
    pub dropped: u64,
    /// Packets that the queue marked for ECN.
    pub marked: u64,
    /// Attempts that collided in the hub that this direction leads to.
    pub collisions: u64,
    /// A chained hash of the frames counted in `packets`, with their times.
    pub digest: u64,
}

/// Times frames exactly: it carries the fraction of a nanosecond from one to the next.
#[derive(Debug, Clone, Default)]
pub(crate) struct Transmitter {
    /// The end of the last frame, rounded up.
    pub free_at: Time,
    /// What the rounding added, in nanoseconds times the rate.
    pub spare: u64,
}

impl Transmitter {
    /// Sends a frame that was ready at `ready`, and returns when its last bit is out.
    pub fn send(&mut self, ready: Time, size: usize, rate: Rate) -> Time {
        if ready >= self.free_at {
            (self.free_at, self.spare) = (ready, 0);
        }
        let (work, rate) = (size as u64 * BIT_NANOS, rate.bits_per_second());
        if let Some(left) = work.checked_sub(self.spare) {
            let (whole, rest) = (left / rate, left % rate);
            self.free_at += Span::from_nanos(whole + u64::from(rest > 0));
            self.spare = if rest > 0 { rate - rest } else { 0 };
        } else {
            self.spare -= work;
        }
        self.free_at
    }
}

/// What feeds a direction.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Sender {
    Guest,
    /// A switch or a router.
    Device,
    /// The real machine, in a host's place.
    Gateway,
}

impl Sender {
    pub fn of(scenario: &Scenario, node: NodeId) -> Self {
        if scenario.nodes[node].host().is_none() {
            Self::Device
        } else if scenario.replaced_hosts().any(|host| host == node) {
            Self::Gateway
        } else {
            Self::Guest
        }
    }
}

/// A queue with a discipline or a shared buffer, in front of a trace or of a switch that pauses, or
/// behind a gateway.
#[derive(Debug, Clone)]
pub(crate) struct Managed {
    pub queue: Discipline,
    /// Whether an agenda holds its next transmission.
    pub is_scheduled: bool,
    /// Present if the receiver may pause it.
    pub pauses: Option<Pauses>,
    cursor: Cursor,
}

#[derive(Debug, Clone)]
pub(crate) struct Channel {
    pub settings: Direction,
    pub counters: Counters,
    /// Of its digest.
    pub trail: Trail,
    pub is_up: bool,
    /// Present where the receiver is a host.
    pub moderator: Option<Moderator>,
    /// Frames on their way, each with the time that the receiver gets it.
    pub in_flight: Inbox<Frame>,
    /// Frames not yet sent; with `managed`, those that a host has handed in ahead of their time.
    pub waiting: Fifo,
    pub managed: Option<Box<Managed>>,
    /// Present from the first time that the settings ask for any.
    pub impairments: Option<Box<Impairments>>,
    /// What its random streams are named after.
    name: String,
    is_from_guest: bool,
    transmitter: Transmitter,
    loss: Stream,
    latency: Span,
    last_arrival: Time,
}

impl Channel {
    /// The direction of `link` that its `end` sends on.
    pub fn new(scenario: &Scenario, link: &Link, end: usize) -> Self {
        let (settings, seed) = (link.directions[end].clone(), scenario.seed);
        let name = format!("link/{}/{}", link.name, ["forward", "reverse"][end]);
        let [own, other] = [end, 1 - end].map(|it| scenario.nodes[link.ends[it]].buffer);
        let is_pausable = other.is_some_and(|it| it.lossless != 0);
        let is_plain = settings.aqm.is_none() && settings.classes.is_empty() && own.is_none();
        let sender = Sender::of(scenario, link.ends[end]);
        let queue = match sender {
            // Its qdisc does its own queue management.
            Sender::Guest if settings.trace.is_none() => {
                is_pausable.then(|| Discipline::Card(Fifo::default()))
            }
            Sender::Device if settings.trace.is_none() && is_plain && !is_pausable => None,
            // Nothing holds a gateway back, so even its drop-tail queue must be here.
            _ => Some(Discipline::new(&settings, seed, &name)),
        };
        let managed = queue.map(|queue| Managed {
            queue,
            is_scheduled: false,
            pauses: is_pausable.then(Pauses::default),
            cursor: Cursor::default(),
        });
        let mut channel = Self {
            settings,
            counters: Counters::default(),
            trail: scenario.new_trail(),
            is_up: true,
            moderator: None,
            in_flight: Inbox::default(),
            waiting: Fifo::default(),
            managed: managed.map(Box::new),
            impairments: None,
            transmitter: Transmitter::default(),
            loss: Stream::new(seed, &format!("{name}/loss")),
            name,
            is_from_guest: sender == Sender::Guest,
            latency: Span::ZERO,
            last_arrival: Time::ZERO,
        };
        channel.change(&[], seed);
        channel
    }

    pub fn change(&mut self, changes: &[Setting], seed: u64) {
        for setting in changes {
            self.settings.apply(setting);
            match (setting, &mut self.impairments) {
                (Setting::Rate(_), _) => self.transmitter.spare = 0,
                (Setting::Drop(_), Some(impairments)) => impairments.number_afresh(),
                _ => {}
            }
        }
        if self.impairments.is_none() && Impairments::are_in(&self.settings) {
            self.impairments = Some(Box::new(Impairments::new(seed, &self.name)));
        }
        self.measure();
    }

    fn measure(&mut self) {
        let settings = &self.settings;
        let least_frame = match settings.trace {
            Some(_) => 0,
            None => ETHERNET_HEADER as u64 * BIT_NANOS / settings.rate.bits_per_second(),
        };
        self.latency = settings.delay - settings.jitter + Span::from_nanos(least_frame);
    }

    pub fn reseed(&mut self, seed: u64) {
        self.loss.reseed(seed);
        if let Some(impairments) = &mut self.impairments {
            impairments.reseed(seed);
        }
        if let Some(managed) = &mut self.managed {
            managed.queue.reseed(seed);
        }
    }

    pub fn impaired(&mut self) -> (&mut Impairments, &Direction) {
        let impairments = self.impairments.as_deref_mut();
        (impairments.expect("it has impairments"), &self.settings)
    }

    /// Whether the sending guest's qdisc is its queue.
    pub fn is_card(&self) -> bool {
        let queue = self.managed.as_ref().map(|it| &it.queue);
        self.is_from_guest && matches!(queue, None | Some(Discipline::Card(_)))
    }

    /// The class that a frame is queued and paused in.
    pub fn class_of(&self, frame: &[u8]) -> usize {
        match self.is_card() {
            true => 0,
            false => class_of(&self.settings, frame),
        }
    }

    /// No frame crosses faster than this.
    pub fn latency(&self) -> Span {
        self.latency
    }

    pub fn is_idle(&self, now: Time) -> bool {
        self.waiting.is_empty() && self.transmitter.free_at <= now
    }

    pub fn fits(&self, frame: &[u8]) -> bool {
        packet::payload_size(frame).is_some_and(|size| size <= self.settings.mtu as usize)
    }

    /// Whether the drop-tail queue takes a frame. The one being sent has left it.
    pub fn has_room(&self, size: usize) -> bool {
        self.waiting.has_room(self.settings.queue, size)
    }

    /// Returns when the frame will start, if it is first in line.
    pub fn enqueue(&mut self, time: Time, frame: Frame, pool: &Pool) -> Option<Time> {
        self.waiting.push(time, frame, pool);
        self.next_start().filter(|_| self.waiting.len() == 1)
    }

    /// When the first waiting frame goes on the wire.
    pub fn next_start(&self) -> Option<Time> {
        Some(self.start_for(self.waiting.since()?))
    }

    /// When a frame that is first in line since `ready` goes on the wire.
    pub fn start_for(&self, ready: Time) -> Time {
        ready.max(self.transmitter.free_at)
    }

    /// When a managed queue can next send.
    pub fn next_chance(&mut self, now: Time, traces: &[Trace]) -> Time {
        match (self.settings.trace, &mut self.managed) {
            (Some(trace), Some(managed)) => managed.cursor.skip_to(&traces[trace], now),
            _ => now.max(self.transmitter.free_at),
        }
    }

    /// Takes out the frames that have not started.
    pub fn drain(&mut self) -> Vec<Waiting> {
        let mut frames = self.waiting.drain();
        if let Some(managed) = &mut self.managed {
            managed.is_scheduled = false;
            managed.pauses = managed.pauses.take().map(|_| Pauses::default());
            frames.extend(managed.queue.drain());
        }
        frames
    }

    /// Lets no frame that was on its way hold up a later one.
    pub fn fall_silent(&mut self, now: Time) {
        self.last_arrival = now;
        if let Some(moderator) = &mut self.moderator {
            moderator.reset();
        }
    }

    /// Sends a frame. Unless it is lost, returns when its first and its last bit leave.
    #[inline]
    pub fn transmit(
        &mut self,
        ready: Time,
        frame: &[u8],
        traces: &[Trace],
    ) -> Option<(Time, Time)> {
        if !(self.is_up && self.fits(frame)) {
            return None;
        }
        let times = match (self.settings.trace, &mut self.managed) {
            (Some(trace), Some(managed)) => managed.cursor.send(&traces[trace], frame.len()),
            _ => {
                let start = ready.max(self.transmitter.free_at);
                let rate = self.settings.rate;
                (start, self.transmitter.send(ready, frame.len(), rate))
            }
        };
        let impairments = self.impairments.as_mut();
        let is_impaired = impairments.is_some_and(|it| it.lose(&self.settings));
        let is_lost = self.loses(self.settings.loss, frame);
        (!is_lost && !is_impaired).then_some(times)
    }

    #[inline]
    pub fn loses(&mut self, chance: Probability, frame: &[u8]) -> bool {
        let is_empty = || {
            let packet = packet::Packet::parse(frame);
            packet.is_none_or(|it| !it.has_payload(frame))
                || packet::Discovery::parse(frame).is_some()
        };
        self.loss.chance(chance) && !(self.settings.spares_empty && is_empty())
    }

    /// When a frame arrives that would do so at `arrival` if it were alone on the wire.
    pub fn in_order(&mut self, arrival: Time) -> Time {
        self.last_arrival = self.last_arrival.max(arrival);
        match self.settings.reorder {
            true => arrival,
            false => self.last_arrival,
        }
    }

    /// When the receiver gets a frame. Moderation would put reordered frames back in order.
    pub fn moderate(&mut self, start: Time, arrival: Time, size: usize) -> Time {
        match &mut self.moderator {
            Some(moderator) if !self.settings.reorder => {
                moderator.delivery(start + self.latency, arrival, size)
            }
            _ => arrival,
        }
    }

    #[inline]
    pub fn count(&mut self, start: Time, received: Time, frame: Frame, pool: &Pool) {
        self.counters.packets += 1;
        self.counters.bytes += pool.bytes(frame).len() as u64;
        let context = [self.counters.digest, start.as_nanos(), received.as_nanos()];
        self.counters.digest = pool.hash(frame, context);
        self.trail.mark(start, self.counters.digest);
    }
}

saved! {
    pub(crate) struct SavedChannel for Channel {
        settings: SavedDirection,
        counters: SavedCounters,
        #[serde(default)]
        trail: Trail,
        is_up: bool,
        moderator: IfAny<SavedModerator>,
        in_flight: List<Timed<usize>>,
        waiting: SavedFifo,
        managed: IfAny<SavedManaged>,
        impairments: Maybe<SavedImpairments>,
        transmitter: SavedTransmitter,
        loss: Stream,
        last_arrival: Time,
    }
    then |channel| {
        if Impairments::are_in(&channel.settings) && channel.impairments.is_none() {
            return Err(Damaged::new("its impairments are missing"));
        }
        channel.measure();
        Ok(())
    }
}

saved! {
    /// The settings that events can change.
    struct SavedDirection for Direction {
        delay: Span,
        rate: Rate,
        loss: Probability,
        queue: SavedRoom,
        jitter: Span,
        reorder: bool,
        burst_loss: Maybe<SavedBurstLoss>,
        drop: Vec<u64>,
        duplicate: Probability,
        corrupt: Probability,
    }
    then |it| {
        let takes_time = it.jitter < it.delay && it.rate.bits_per_second() > 0;
        ensure(takes_time, "it has no rate, or no delay beyond its jitter")
    }
}

saved! {
    enum SavedRoom for Queue {
        Packets(packets: u32),
        Bytes(size: Size),
    }
}

saved! {
    struct SavedBurstLoss for BurstLoss {
        enter: Probability,
        leave: Probability,
        loss: Probability,
    }
}

saved! {
    struct SavedCounters for Counters {
        packets: u64,
        bytes: u64,
        dropped: u64,
        marked: u64,
        collisions: u64,
        digest: u64,
    }
}

saved! {
    struct SavedManaged for Managed {
        queue: SavedDiscipline,
        is_scheduled: bool,
        #[serde(default)]
        pauses: IfAny<SavedPauses>,
        cursor: SavedCursor,
    }
}

saved! {
    #[derive(Default)]
    pub(crate) struct SavedTransmitter for Transmitter { free_at: Time, spare: u64 }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn back_to_back_frames_end_at_the_exact_sum_rounded_up() {
        let mut random = Stream::new(1, "sizes");
        for bits in [1, 7_000_003, 1_000_000_000, 400_000_000_000, u64::MAX] {
            let rate = Rate::from_bits_per_second(bits);
            let mut transmitter = Transmitter::default();
            let mut total = 0;
            for _ in 0..10_000 {
                let size = 14 + random.below(1501);
                total += size;
                let end = transmitter.send(Time::ZERO, size.try_into().unwrap(), rate);
                assert_eq!(end.since_zero(), rate.time_for(total));
            }
        }
    }
}
