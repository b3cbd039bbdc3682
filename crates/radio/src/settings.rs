//! What a scenario says about one medium.

use netlapse_units::{Probability, Rate, Span, Time};

use crate::{Decibels, Length, Point, Speed, StationId};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Settings {
    pub access: Access,
    pub propagation: Propagation,
    /// Each rate with the least signal for it. Not empty, and rising in both. The first also serves
    /// weaker signals and broadcasts.
    pub rates: Vec<(Decibels, Rate)>,
    /// Points of a curve of frame loss against signal. Not empty, and strictly rising in signal.
    pub losses: Vec<(Decibels, Probability)>,
    /// From a frame's last bit until the receiving host has it. Above zero.
    pub delay: Span,
    /// How many frames may wait at a station, besides the one being sent.
    pub queue: u32,
    /// The largest Ethernet payload.
    pub mtu: u32,
    /// By station. Empty with [`Propagation::Table`], where places play no part.
    pub motions: Vec<Motion>,
}

impl Settings {
    pub fn lowest_rate(&self) -> Rate {
        self.rates[0].1
    }

    pub fn top_rate(&self) -> Rate {
        self.rates[self.rates.len() - 1].1
    }

    pub(crate) fn rate_at(&self, signal: Decibels) -> Rate {
        let within = self.rates.partition_point(|&(least, _)| least <= signal);
        self.rates[within.saturating_sub(1)].1
    }

    /// The curve is straight between its points, and level beyond them.
    pub(crate) fn loss_at(&self, signal: Decibels) -> Probability {
        let passed = self.losses.partition_point(|&(at, _)| at <= signal);
        let (weak, before) = self.losses[passed.saturating_sub(1)];
        let Some(&(strong, after)) = self.losses.get(passed).filter(|_| passed > 0) else {
            return before;
        };
        let weight = |from: Decibels, to: Decibels| u128::from(from.0.abs_diff(to.0));
        let sum = u128::from(before.parts()) * weight(signal, strong)
            + u128::from(after.parts()) * weight(weak, signal);
        let parts = u64::try_from(sum / weight(weak, strong)).ok();
        (parts.and_then(Probability::from_parts)).expect("a mean of chances is a chance")
    }
}

/// How stations share the air.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Access {
    /// The distributed coordination function of IEEE 802.11.
    Dcf,
    /// Each station sends as if it were alone.
    Ideal,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Propagation {
    /// Everyone within this distance hears, all equally well.
    Range(Length),
    /// Free space is the case of an exponent of two.
    LogDistance {
        power: Decibels,
        cutoff: Decibels,
        first_metre: Decibels,
        /// In millionths, from one to ten.
        exponent: u32,
    },
    /// A pair is out of reach until its first entry.
    Table {
        power: Decibels,
        cutoff: Decibels,
        /// In order of time.
        changes: Vec<LossChange>,
    },
}

/// The path loss of one direction, from a time on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct LossChange {
    pub at: Time,
    pub from: StationId,
    pub to: StationId,
    pub loss: Decibels,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Motion {
    Fixed(Point),
    /// Fixed at a random place between the origin and this corner.
    Scattered(Point),
    /// Straight lines at even speed. The station waits at the first point until its time.
    Path {
        /// Not empty, and in order of time. Two at one time make a jump.
        waypoints: Vec<Waypoint>,
        /// Starts again at the last point's time, which must be later than the first's.
        repeat: bool,
    },
    /// The random waypoint model, from a given place or else a random one.
    Roaming(Option<Point>, Roaming),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Waypoint {
    pub at: Time,
    pub point: Point,
}

/// Go to a random place at a random speed, pause, and again.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Roaming {
    /// The area lies between the origin and this corner.
    pub corner: Point,
    /// The least, above zero, and the greatest.
    pub speed: [Speed; 2],
    pub pause: Span,
}
