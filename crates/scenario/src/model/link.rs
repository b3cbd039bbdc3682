//! How a link treats the frames in one direction, and the shared medium of a hub.

use netlapse_units::{Probability, Rate, Size, Span};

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
        }
    }
}

impl Direction {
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
