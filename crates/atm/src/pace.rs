//! Times finer than a nanosecond, so that a rate holds exactly over many cells.

use netlapse_netkit::{Damaged, Persist, ensure, saved};
use netlapse_units::Rate;

use crate::CELL_BITS;

/// Inside this crate, a time is plain nanoseconds.
pub const NEVER: u64 = u64::MAX;
pub const SECOND: u64 = 1_000_000_000;

const FRACTION_BITS: u32 = 16;

/// From one cell to the next, in 65,536ths of a nanosecond.
#[derive(Debug, Clone, Copy)]
pub struct Gap(pub u64);

impl Gap {
    pub fn of(rate: Rate) -> Self {
        Self(((CELL_BITS * SECOND) << FRACTION_BITS).div_ceil(rate.bits_per_second()))
    }

    /// Rounded down.
    pub fn nanos(self) -> u64 {
        self.0 >> FRACTION_BITS
    }

    pub fn times(self, count: u32) -> u64 {
        scale(self.0, count.into(), 1 << FRACTION_BITS)
    }
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Pace {
    pub nanos: u64,
    fraction: u64,
}

impl Pace {
    pub fn at(nanos: u64) -> Self {
        Self { nanos, fraction: 0 }
    }

    #[inline]
    pub fn after(self, gap: Gap) -> Self {
        let sum = self.fraction + gap.0;
        Self {
            nanos: self.nanos.saturating_add(sum >> FRACTION_BITS),
            fraction: sum & ((1 << FRACTION_BITS) - 1),
        }
    }

    #[inline]
    pub fn at_least(self, nanos: u64) -> Self {
        Self {
            nanos: self.nanos.max(nanos),
            fraction: if nanos > self.nanos { 0 } else { self.fraction },
        }
    }

    /// How far this is past a time that is less than a gap earlier.
    pub fn past(self, nanos: u64) -> Gap {
        Gap((self.nanos - nanos) << FRACTION_BITS | self.fraction)
    }
}

/// `value * numerator / denominator`, rounded down, and at most `u64::MAX`.
pub fn scale(value: u64, numerator: u64, denominator: u64) -> u64 {
    match value.checked_mul(numerator) {
        Some(product) => product / denominator,
        None => (u128::from(value) * u128::from(numerator) / u128::from(denominator))
            .try_into()
            .unwrap_or(u64::MAX),
    }
}

pub fn part(value: u64, ratio: netlapse_units::Ratio) -> u64 {
    scale(value, ratio.millionths(), 1_000_000)
}

saved! {
    pub struct SavedPace for Pace { nanos: u64, fraction: u64 }
    then |pace| ensure(pace.fraction < 1 << FRACTION_BITS, "a fraction is too large")
}

impl Persist<u64> for Gap {
    fn save(&self) -> u64 {
        self.0
    }

    fn load(&mut self, saved: u64) -> Result<(), Damaged> {
        self.0.load(saved)
    }
}
