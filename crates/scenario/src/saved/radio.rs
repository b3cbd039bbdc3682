//! The saved form of a radio's settings.

use netlapse_radio::*;
use netlapse_units::{Probability, Rate, Span, Time};

use super::persist::{Persist, Saved, saved};

saved! {
    struct SavedSettings for Settings {
        access: Access,
        propagation: Propagation,
        rates: Vec<(Decibels, Rate)>,
        losses: Vec<(Decibels, Probability)>,
        delay: Span,
        queue: u32,
        mtu: u32,
        motions: Vec<Motion>,
    }

    enum SavedAccess for Access { Dcf, Ideal }

    enum SavedPropagation for Propagation {
        Range(it: Length),
        LogDistance { power: Decibels, cutoff: Decibels, first_metre: Decibels, exponent: u32 },
        Table { power: Decibels, cutoff: Decibels, changes: Vec<LossChange> },
    }

    struct SavedLossChange for LossChange {
        at: Time,
        from: StationId,
        to: StationId,
        loss: Decibels,
    }

    enum SavedMotion for Motion {
        Fixed(it: Point),
        Scattered(it: Point),
        Path { waypoints: Vec<Waypoint>, repeat: bool },
        Roaming(start: Option<Point>, roaming: Roaming),
    }

    struct SavedWaypoint for Waypoint { at: Time, point: Point }

    struct SavedRoaming for Roaming { corner: Point, speed: [Speed; 2], pause: Span }
}
