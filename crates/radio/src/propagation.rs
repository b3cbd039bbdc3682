//! Who hears a station, and how well.

use std::collections::BTreeMap;

use netlapse_netkit::saved;
use netlapse_units::{Stream, Time};

use crate::index::{Index, SavedIndex};
use crate::{Decibels, Length, Point, Propagation, Settings, StationId};

const SQUARE_METRE: u128 = 1_000_000;

#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Hearer {
    pub station: StationId,
    pub signal: Decibels,
}

/// The state of a [`Propagation`]. Time may only move forward.
#[derive(Debug, Clone)]
pub(crate) struct Field {
    /// Empty with a table.
    index: Index,
    /// With a table: for each sender, the signal at those who hear it.
    rows: Vec<BTreeMap<StationId, Decibels>>,
    /// How many of the table's changes are in `rows`.
    applied: usize,
}

impl Field {
    pub fn new(settings: &Settings, stations: usize, stream: impl Fn(StationId) -> Stream) -> Self {
        Self {
            index: Index::new(reach(&settings.propagation), &settings.motions, stream),
            rows: vec![BTreeMap::new(); stations],
            applied: 0,
        }
    }

    pub fn position(&mut self, settings: &Settings, id: StationId, now: Time) -> Option<Point> {
        self.index.catch_up(&settings.motions, now);
        (id < settings.motions.len()).then(|| self.index.position(id, now))
    }

    /// Where stations have gone until `now` stays as it was.
    pub fn reseed(&mut self, settings: &Settings, seed: u64, now: Time) {
        self.index.catch_up(&settings.motions, now);
        (self.index.movers.iter_mut()).for_each(|mover| mover.random.reseed(seed));
    }

    /// In the order of the stations.
    pub fn hearers(&mut self, settings: &Settings, sender: StationId, now: Time) -> Vec<Hearer> {
        let Propagation::Table {
            power,
            cutoff,
            changes,
        } = &settings.propagation
        else {
            return self.hearers_by_distance(settings, sender, now);
        };
        for change in changes[self.applied..].iter().take_while(|it| it.at <= now) {
            match *power - change.loss {
                signal if signal >= *cutoff => self.rows[change.from].insert(change.to, signal),
                _ => self.rows[change.from].remove(&change.to),
            };
            self.applied += 1;
        }
        let hearer = |(&station, &signal)| Hearer { station, signal };
        self.rows[sender].iter().map(hearer).collect()
    }

    fn hearers_by_distance(
        &mut self,
        settings: &Settings,
        id: StationId,
        now: Time,
    ) -> Vec<Hearer> {
        self.index.catch_up(&settings.motions, now);
        let hearer = |(station, squared)| {
            let signal = signal_at(&settings.propagation, squared)?;
            Some(Hearer { station, signal })
        };
        let mut hearers: Vec<_> = self.index.around(id, now).filter_map(hearer).collect();
        hearers.sort_unstable_by_key(|hearer| hearer.station);
        hearers
    }
}

/// The signal at a distance, given as its square, if it can be heard.
fn signal_at(propagation: &Propagation, squared: u128) -> Option<Decibels> {
    match *propagation {
        Propagation::Range(range) => (squared <= range.squared()).then_some(Decibels::ZERO),
        Propagation::LogDistance {
            power,
            cutoff,
            first_metre,
            exponent,
        } => {
            let of_square = Decibels::of_ratio(squared.max(SQUARE_METRE)) - Decibels(60_000);
            let beyond = Decibels(of_square.0 * i64::from(exponent) / 2_000_000);
            Some(power - first_metre - beyond).filter(|&signal| signal >= cutoff)
        }
        Propagation::Table { .. } => None,
    }
}

/// A distance beyond which nothing is heard, found by bisection.
pub fn reach(propagation: &Propagation) -> Length {
    let (mut near, mut far) = (0, 4 * Length::MAX.0);
    while near < far {
        let middle = near.midpoint(far);
        match signal_at(propagation, Length(middle).squared()) {
            Some(_) => near = middle + 1,
            None => far = middle,
        }
    }
    Length(far)
}

saved! {
    /// A new field catches up with its table at its first use.
    pub(crate) struct SavedField for Field { index: SavedIndex }
}

saved! {
    pub(crate) struct SavedHearer for Hearer { station: StationId, signal: Decibels }
}
