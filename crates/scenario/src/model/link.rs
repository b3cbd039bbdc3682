//! How a link treats the frames in one direction, and the shared medium of a hub.

use netlapse_units::{Probability, Rate, Ratio, Size, Span, Time};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Direction {
    /// Above zero.
    pub delay: Span,
    pub rate: Rate,
    pub loss: Probability,
    /// `loss`, and that between sites, passes over frames with no payload.
    pub spares_empty: bool,
    pub queue: Queue,
    /// The largest Ethernet payload, from 68 to 65,535.
    pub mtu: u32,
    /// How far a frame's delay may lie from `delay`, either way; less than `delay`.
    pub jitter: Span,
    /// Whether a frame may overtake another.
    pub reorder: bool,
    pub burst_loss: Option<BurstLoss>,
    /// The numbers of the frames to lose, from 1 and ascending.
    pub drop: Vec<u64>,
    pub duplicate: Probability,
    pub corrupt: Probability,
    pub aqm: Option<Aqm>,
    /// Whether `aqm` marks the packets that allow it, in place of dropping them.
    pub ecn: bool,
    /// An index into [`crate::Scenario::traces`].
    pub trace: Option<usize>,
    /// An index into [`crate::Scenario::courses`]: the nanoseconds that add to `delay`.
    pub added_delay: Option<usize>,
    /// Another: the parts of a chance of loss, on top of `loss`.
    pub added_loss: Option<usize>,
    /// None, or from two to [`Class::MOST`] that share out all code points. Each has a queue of its
    /// own, with `queue` and `aqm`.
    pub classes: Vec<Class>,
}

impl Default for Direction {
    fn default() -> Self {
        Self {
            delay: Span::from_millis(1),
            rate: Rate::from_bits_per_second(1_000_000_000),
            loss: Probability::ZERO,
            spares_empty: false,
            queue: Queue::Packets(1_000),
            mtu: 1_500,
            jitter: Span::ZERO,
            reorder: false,
            burst_loss: None,
            drop: Vec::new(),
            duplicate: Probability::ZERO,
            corrupt: Probability::ZERO,
            aqm: None,
            ecn: false,
            trace: None,
            added_delay: None,
            added_loss: None,
            classes: Vec::new(),
        }
    }
}

impl Direction {
    /// Its own value of the same setting.
    pub fn setting_like(&self, other: &Setting) -> Setting {
        match other {
            Setting::Delay(_) => Setting::Delay(self.delay),
            Setting::Rate(_) => Setting::Rate(self.rate),
            Setting::Loss(_) => Setting::Loss(self.loss),
            Setting::Queue(_) => Setting::Queue(self.queue),
            Setting::Jitter(_) => Setting::Jitter(self.jitter),
            Setting::Reorder(_) => Setting::Reorder(self.reorder),
            Setting::BurstLoss(_) => Setting::BurstLoss(self.burst_loss),
            Setting::Drop(_) => Setting::Drop(self.drop.clone()),
            Setting::Duplicate(_) => Setting::Duplicate(self.duplicate),
            Setting::Corrupt(_) => Setting::Corrupt(self.corrupt),
        }
    }

    pub fn apply(&mut self, setting: &Setting) {
        match *setting {
            Setting::Delay(delay) => self.delay = delay,
            Setting::Rate(rate) => self.rate = rate,
            Setting::Loss(loss) => self.loss = loss,
            Setting::Queue(queue) => self.queue = queue,
            Setting::Jitter(jitter) => self.jitter = jitter,
            Setting::Reorder(reorder) => self.reorder = reorder,
            Setting::BurstLoss(burst_loss) => self.burst_loss = burst_loss,
            Setting::Drop(ref numbers) => self.drop.clone_from(numbers),
            Setting::Duplicate(duplicate) => self.duplicate = duplicate,
            Setting::Corrupt(corrupt) => self.corrupt = corrupt,
        }
    }

    /// The bytes of a frame that fills the MTU, with its Ethernet header.
    pub fn full_frame(&self) -> u64 {
        u64::from(self.mtu) + 14
    }
}

/// A value of a [`Direction`] that an event can change.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Setting {
    Delay(Span),
    Rate(Rate),
    Loss(Probability),
    Queue(Queue),
    Jitter(Span),
    Reorder(bool),
    BurstLoss(Option<BurstLoss>),
    /// The frames are numbered afresh.
    Drop(Vec<u64>),
    Duplicate(Probability),
    Corrupt(Probability),
}

/// The room in a queue; above zero.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Queue {
    Packets(u32),
    Bytes(Size),
}

impl Queue {
    /// The room in bytes, if each packet is of `frame` bytes.
    pub fn bytes(self, frame: u64) -> u64 {
        match self {
            Self::Packets(packets) => u64::from(packets) * frame,
            Self::Bytes(size) => size.bytes(),
        }
    }
}

/// The bad state of the Gilbert-Elliott model. Each chance is for one frame.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct BurstLoss {
    pub enter: Probability,
    pub leave: Probability,
    pub loss: Probability,
}

/// Active queue management.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Aqm {
    Codel(Codel),
    /// Its quantum is [`Direction::full_frame`].
    FqCodel {
        codel: Codel,
        flows: u32,
    },
    Red(Red),
    /// Marks what it can beyond the threshold, and drops nothing for it.
    Step(Threshold),
    DualPi2(DualPi2),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Threshold {
    Length(Queue),
    Wait(Span),
}

/// The settings of RFC 9332, from which the others follow.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct DualPi2 {
    /// The delay that the classic queue aims for.
    pub target: Span,
    /// The delay at which the L4S queue marks.
    pub threshold: Span,
    /// The longest round trip for which it is stable.
    pub max_rtt: Span,
}

impl DualPi2 {
    /// How many times the base probability the L4S queue marks with.
    pub const COUPLING: u64 = 2;
    /// The share of the link that the classic queue has when both are busy, in percent.
    pub const CLASSIC_SHARE: u8 = 10;

    /// How often the base probability is worked out.
    pub fn update(&self) -> Span {
        self.target.min(self.max_rtt / 3)
    }

    /// The integral and the proportional gain, in millionths of a hertz.
    pub fn gains(&self) -> [u128; 2] {
        let [update, rtt] = [self.update(), self.max_rtt].map(|it| u128::from(it.as_nanos()));
        let tenth = 10_u128.pow(14);
        [tenth * update / (rtt * rtt), 3 * tenth / rtt]
    }
}

/// One of the queues of a direction.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Class {
    /// A bit for each DSCP that it takes.
    pub code_points: u64,
    /// Its share of what the strict classes leave. Those have none, and come first.
    pub weight: Option<u16>,
}

impl Class {
    pub const MOST: usize = 8;
}

/// A value that changes in steps. The times rise from zero, and the last value stays.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Course {
    pub steps: Vec<(Time, u64)>,
}

impl Course {
    pub fn at(&self, time: Time) -> u64 {
        let begun = &self.steps[..self.steps.partition_point(|step| step.0 <= time)];
        begun.last().map_or(0, |step| step.1)
    }
}

/// The memory that the ports of a switch share.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Buffer {
    pub size: Size,
    /// A queue may hold this many times what is free.
    pub alpha: Ratio,
    /// A bit for each DSCP whose senders are paused before a frame would be dropped.
    pub lossless: u64,
}

impl Buffer {
    pub const MOST_BYTES: u64 = 2 << 30;

    /// How much a queue may hold while the buffer holds `used` bytes.
    pub fn threshold(&self, used: u64) -> u64 {
        self.size.bytes().saturating_sub(used) * self.alpha.millionths() / Ratio::ONE.millionths()
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Codel {
    pub target: Span,
    pub interval: Span,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Red {
    /// Less than `max`.
    pub min: Size,
    pub max: Size,
    /// The chance of a drop as the average queue reaches `max`.
    pub probability: Probability,
}

impl Red {
    /// Each arrival moves the average by two to the minus this of its distance to the queue.
    pub const WEIGHT_LOG: u32 = 9;
}

/// A Mahimahi trace: the milliseconds at which 1,504 bytes may leave. They never fall, and the
/// last, which is above zero, is the period.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Trace(pub Vec<u32>);

/// The half-duplex Ethernet that the ports of a hub share.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct SharedMedium {
    pub rate: Rate,
    /// Between any two stations; at most half a slot.
    pub propagation: Span,
}
