//! DualPI2, as in appendix A of RFC 9332.

use netlapse_netkit::saved;
use netlapse_scenario::DualPi2;
use netlapse_units::{Span, Time};

use super::{Context, Fifo, SavedFifo, Waiting, is_within};
use crate::pool::{Frame, Visit};
use crate::{Level, packet};

/// A probability of one. It is a gain's millionths times a delay's nanoseconds.
const ONE: u64 = 1_000_000_000_000_000;

#[derive(Debug, Clone)]
pub(crate) struct DualQueue {
    settings: DualPi2,
    l4s: Fifo,
    classic: Fifo,
    /// The RFC's p', and the delay and the time that it was last worked out at.
    base: u64,
    last_delay: Span,
    updated: Time,
    /// Each queue adds up its frames' probabilities, and signals whenever that passes one.
    l4s_sum: u64,
    classic_sum: u64,
    /// Above zero it is the classic queue's turn.
    credit: i64,
}

impl DualQueue {
    pub fn new(settings: DualPi2) -> Self {
        Self {
            settings,
            l4s: Fifo::default(),
            classic: Fifo::default(),
            base: 0,
            last_delay: Span::ZERO,
            updated: Time::ZERO,
            l4s_sum: 0,
            classic_sum: 0,
            credit: 0,
        }
    }

    pub fn level(&self) -> Level {
        self.l4s.level() + self.classic.level()
    }

    pub fn each_frame(&mut self, visit: Visit<'_>) {
        self.l4s.each_frame(visit);
        self.classic.each_frame(visit);
    }

    pub fn drain(&mut self) -> Vec<Waiting> {
        let mut old = std::mem::replace(self, Self::new(self.settings));
        [old.l4s.drain(), old.classic.drain()].concat()
    }

    pub fn enqueue(&mut self, context: &mut Context<'_>, frame: Frame) {
        self.catch_up(context.now);
        let frames = self.l4s.len() + self.classic.len() + 1;
        let bytes = self.level().bytes + context.size(frame) as u64;
        if !is_within(context.room_for(frame), frames, bytes) {
            context.drop_frame(frame);
        } else if packet::is_l4s(context.pool.bytes(frame)) {
            self.l4s.push(context.now, frame, context.pool);
        } else {
            self.classic.push(context.now, frame, context.pool);
        }
    }

    pub fn dequeue(&mut self, context: &mut Context<'_>) -> Option<Waiting> {
        self.catch_up(context.now);
        let coupled = self.base.saturating_mul(DualPi2::COUPLING);
        let squared = part(self.base, self.base, ONE);
        let is_overloaded = coupled >= ONE;
        loop {
            let (is_l4s, (since, mut frame)) = self.take_next(context)?;
            let (drops, marks) = match (is_l4s, is_overloaded) {
                (true, false) => {
                    let chance = coupled.max(self.ramp(context.now - since));
                    (false, is_due(&mut self.l4s_sum, chance))
                }
                (true, true) => (is_due(&mut self.l4s_sum, squared), true),
                (false, _) => {
                    let signals = is_due(&mut self.classic_sum, squared);
                    (signals && is_overloaded, signals)
                }
            };
            if drops || (marks && !context.mark(&mut frame)) {
                context.drop_frame(frame);
            } else {
                return Some((since, frame));
            }
        }
    }

    /// Also says whether it is from the L4S queue.
    fn take_next(&mut self, context: &Context<'_>) -> Option<(bool, Waiting)> {
        let is_contested = !self.l4s.is_empty() && !self.classic.is_empty();
        let is_l4s = self.classic.is_empty() || (is_contested && self.credit <= 0);
        let share = i64::from(DualPi2::CLASSIC_SHARE);
        let (queue, gain) = match is_l4s {
            true => (&mut self.l4s, share),
            false => (&mut self.classic, share - 100),
        };
        let (since, frame) = queue.pop(context.pool)?;
        if is_contested {
            self.credit += gain * (context.size(frame) as u64).cast_signed();
        }
        Some((is_l4s, (since, frame)))
    }

    /// Rises from 0.8 to 1.2 times the threshold. A slow link may hold one frame for any time.
    fn ramp(&self, waited: Span) -> u64 {
        let fifth = (self.settings.threshold / 5).as_nanos();
        let above = waited.as_nanos().saturating_sub(4 * fifth).min(2 * fifth);
        match self.l4s.len() > 1 {
            true => part(ONE, above, 2 * fifth),
            false => 0,
        }
    }

    /// Makes the updates that have fallen due. No frame has come or gone since the first of them.
    fn catch_up(&mut self, now: Time) {
        let period = self.settings.update();
        let oldest = self
            .l4s
            .since()
            .into_iter()
            .chain(self.classic.since())
            .min();
        while self.updated + period <= now {
            // Those of an idle queue are all alike.
            let times = match oldest.is_none() && self.last_delay == Span::ZERO {
                true => (now - self.updated).as_nanos() / period.as_nanos(),
                false => 1,
            };
            self.updated += period * times;
            let delay = oldest.map_or(Span::ZERO, |since| self.updated - since);
            let [alpha, beta] = self.settings.gains();
            let nanos = |span: Span| u128::from(span.as_nanos());
            let up = (alpha + beta) * nanos(delay);
            let down = alpha * nanos(self.settings.target * times) + beta * nanos(self.last_delay);
            let base = (u128::from(self.base) + up).saturating_sub(down);
            self.base = base.try_into().unwrap_or(ONE).min(ONE);
            self.last_delay = delay;
        }
    }
}

fn part(whole: u64, above: u64, below: u64) -> u64 {
    let exact = u128::from(whole) * u128::from(above) / u128::from(below);
    exact.try_into().unwrap_or(ONE)
}

fn is_due(sum: &mut u64, chance: u64) -> bool {
    *sum += chance;
    let is_due = *sum > ONE;
    *sum -= if is_due { ONE } else { 0 };
    is_due
}

saved! {
    pub(crate) struct SavedDualQueue for DualQueue {
        l4s: SavedFifo,
        classic: SavedFifo,
        base: u64,
        last_delay: Span,
        updated: Time,
        l4s_sum: u64,
        classic_sum: u64,
        credit: i64,
    }
}
