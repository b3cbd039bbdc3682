//! CoDel, as in RFC 8289.

use netlapse_netkit::{ensure, saved};
use netlapse_scenario::Codel;
use netlapse_units::{Span, Time};

use super::{Context, Fifo, Waiting};

#[derive(Debug, Clone)]
pub(crate) struct Controller {
    settings: Codel,
    /// While frames wait longer than the target: when they will have done so for an interval.
    patience_ends: Option<Time>,
    is_dropping: bool,
    next_signal: Time,
    /// Signals in this spell of dropping, and what that number started at.
    count: u64,
    first_count: u64,
}

impl Controller {
    pub fn new(settings: Codel) -> Self {
        Self {
            settings,
            patience_ends: None,
            is_dropping: false,
            next_signal: Time::ZERO,
            count: 0,
            first_count: 0,
        }
    }

    pub fn reset(&mut self) {
        *self = Self::new(self.settings);
    }

    pub fn dequeue(&mut self, context: &mut Context<'_>, fifo: &mut Fifo) -> Option<Waiting> {
        let now = context.now;
        while let Some((since, frame)) = fifo.pop(context.pool) {
            let is_backlogged = fifo.bytes > context.settings.full_frame();
            let is_late = is_backlogged && now - since >= self.settings.target;
            if !self.is_due_a_signal(now, is_late) {
                return Some((since, frame));
            }
            if let Some(marked) = context.signal(frame) {
                return Some((since, marked));
            }
        }
        (self.patience_ends, self.is_dropping) = (None, false);
        None
    }

    fn is_due_a_signal(&mut self, now: Time, is_late: bool) -> bool {
        let interval = self.settings.interval;
        if !is_late {
            (self.patience_ends, self.is_dropping) = (None, false);
            return false;
        }
        if self.is_dropping {
            if now < self.next_signal {
                return false;
            }
            self.count += 1;
        } else {
            if now < *self.patience_ends.get_or_insert(now + interval) {
                return false;
            }
            // Soon after a spell, the rate that ended it is the best guess for the next.
            let is_recent = now < self.next_signal + interval * 16;
            let added = self.count - self.first_count;
            self.count = if is_recent { added.max(1) } else { 1 };
            (self.first_count, self.is_dropping, self.next_signal) = (self.count, true, now);
        }
        self.next_signal += over_square_root(interval, self.count);
        true
    }
}

fn over_square_root(span: Span, count: u64) -> Span {
    const FRACTION_BITS: u32 = 12;
    span * (1 << FRACTION_BITS) / count.saturating_mul(1 << (2 * FRACTION_BITS)).isqrt()
}

saved! {
    pub(crate) struct SavedController for Controller {
        patience_ends: Option<Time>,
        is_dropping: bool,
        next_signal: Time,
        count: u64,
        first_count: u64,
    }
    then |it| ensure(it.first_count <= it.count, "its count has fallen")
}
