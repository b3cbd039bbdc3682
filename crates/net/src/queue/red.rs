//! RED, from Floyd and Jacobson, "Random Early Detection Gateways for Congestion Avoidance".

use netlapse_netkit::saved;
use netlapse_scenario::Red;
use netlapse_units::{Probability, Stream, Time};

use super::{Context, Fifo, Waiting};
use crate::pool::Frame;

/// One, in the fixed point of the average and of its decay.
const ONE: u64 = 1 << 24;

#[derive(Debug, Clone)]
pub(crate) struct EarlyDetector {
    settings: Red,
    pub random: Stream,
    /// In bytes, times [`ONE`].
    average: u64,
    /// The frames let through since the last signal, while the average was above the minimum.
    spared: u64,
    /// The last time that a frame came or went.
    last_active: Time,
}

impl EarlyDetector {
    pub fn new(settings: Red, random: Stream) -> Self {
        Self {
            settings,
            random,
            average: 0,
            spared: 0,
            last_active: Time::ZERO,
        }
    }

    pub fn reset(&mut self) {
        (self.average, self.spared) = (0, 0);
    }

    pub fn admit(&mut self, context: &mut Context<'_>, fifo: &Fifo, frame: Frame) -> Option<Frame> {
        if fifo.is_empty() {
            // As if full frames had kept finding the queue empty.
            let frame_time = (context.settings.rate).time_for(context.settings.full_frame());
            let frames = (context.now - self.last_active).as_nanos() / frame_time.as_nanos();
            self.average = times(self.average, decay(frames));
        }
        self.last_active = context.now;
        self.average -= self.average >> Red::WEIGHT_LOG;
        self.average += (fifo.bytes * ONE) >> Red::WEIGHT_LOG;
        match self.is_due_a_signal() {
            true => context.signal(frame),
            false => Some(frame),
        }
    }

    pub fn dequeue(&mut self, context: &Context<'_>, fifo: &mut Fifo) -> Option<Waiting> {
        self.last_active = context.now;
        fifo.pop(context.pool)
    }

    fn is_due_a_signal(&mut self) -> bool {
        let [min, max] = [self.settings.min, self.settings.max].map(|size| size.bytes() * ONE);
        if !(min..max).contains(&self.average) {
            self.spared = 0;
            return self.average >= max;
        }
        let most = self.settings.probability.parts();
        let chance = scaled(most, self.average - min, max - min);
        // The chance grows with each frame spared, which spaces the signals evenly.
        let left = Probability::SCALE.saturating_sub(self.spared.saturating_mul(chance));
        let is_due = self.random.below(left.max(1)) < chance;
        self.spared = if is_due { 0 } else { self.spared + 1 };
        is_due
    }
}

/// `value` times a fraction of at most one.
fn scaled(value: u64, above: u64, below: u64) -> u64 {
    let exact = u128::from(value) * u128::from(above) / u128::from(below);
    exact.try_into().expect("the fraction is at most one")
}

fn times(value: u64, factor: u64) -> u64 {
    scaled(value, factor, ONE)
}

/// What is left of the average after so many frames have found the queue empty.
fn decay(mut frames: u64) -> u64 {
    let (mut left, mut factor) = (ONE, ONE - (ONE >> Red::WEIGHT_LOG));
    while frames > 0 {
        if frames & 1 == 1 {
            left = times(left, factor);
        }
        (factor, frames) = (times(factor, factor), frames >> 1);
    }
    left
}

saved! {
    pub(crate) struct SavedDetector for EarlyDetector {
        random: Stream,
        average: u64,
        spared: u64,
        last_active: Time,
    }
}
