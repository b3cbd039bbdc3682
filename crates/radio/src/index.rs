//! A grid of square cells that finds the stations near one without looking at the rest.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};

use netlapse_netkit::{Each, saved};
use netlapse_units::{Stream, Time};

use crate::mobility::{Mover, SavedMover};
use crate::{Length, Motion, Point, StationId};

/// Covers the rounding of two positions to millimetres.
const ROUNDING: i64 = 4;

type Cell = (i64, i64);

/// A moving station stays filed in its cell until it may have gone `slack` further. Cells are
/// wider than the reach by as much, so the nine around a sender hold everyone who hears it.
#[derive(Debug, Clone)]
pub(crate) struct Index {
    reach: Length,
    slack: Length,
    pub movers: Vec<Mover>,
    /// By station.
    cells: Vec<Cell>,
    filed: BTreeSet<(Cell, StationId)>,
    /// When each station must be filed again.
    expiries: BinaryHeap<Reverse<(Time, StationId)>>,
}

impl Index {
    pub fn new(reach: Length, motions: &[Motion], stream: impl Fn(StationId) -> Stream) -> Self {
        let stations = 0..motions.len();
        let mover = |id: StationId| Mover::new(&motions[id], stream(id));
        Self {
            reach,
            slack: Length(reach.0 / 4 + 1),
            movers: stations.clone().map(mover).collect(),
            cells: vec![(0, 0); motions.len()],
            filed: BTreeSet::new(),
            expiries: stations.map(|id| Reverse((Time::ZERO, id))).collect(),
        }
    }

    /// Must come before any question about the time `now`.
    pub fn catch_up(&mut self, motions: &[Motion], now: Time) {
        while let Some(&Reverse((expiry, id))) = self.expiries.peek()
            && expiry <= now
        {
            self.expiries.pop();
            self.movers[id].catch_up(&motions[id], now);
            self.filed.remove(&(self.cells[id], id));
            self.cells[id] = self.cell(self.position(id, now));
            self.filed.insert((self.cells[id], id));
            let expiry = self.movers[id].near_until(now, self.slack);
            if expiry != Time::MAX {
                self.expiries.push(Reverse((expiry, id)));
            }
        }
    }

    pub fn position(&self, station: StationId, now: Time) -> Point {
        self.movers[station].position(now)
    }

    /// The other stations within reach, each with the square of its distance.
    pub fn around(&self, station: StationId, now: Time) -> impl Iterator<Item = (StationId, u128)> {
        let centre = self.position(station, now);
        let others = self.candidates(centre).filter(move |&id| id != station);
        let measured = others.map(move |id| (id, centre.squared_distance(self.position(id, now))));
        measured.filter(|&(_, squared)| squared <= self.reach.squared())
    }

    fn candidates(&self, centre: Point) -> impl Iterator<Item = StationId> {
        let (x, y) = self.cell(centre);
        let column = move |x| self.filed.range(((x, y - 1), 0)..((x, y + 2), 0));
        (x - 1..=x + 1).flat_map(column).map(|&(_, id)| id)
    }

    fn cell(&self, Point([x, y, _]): Point) -> Cell {
        let side = self.reach.0 + self.slack.0 + ROUNDING;
        (x.0.div_euclid(side), y.0.div_euclid(side))
    }
}

saved! {
    /// A new index files every station at its first use.
    pub(crate) struct SavedIndex for Index { movers: Each<SavedMover> }
}

#[cfg(test)]
mod tests {
    use netlapse_units::Span;

    use super::*;
    use crate::{Roaming, Speed};

    const REACH: Length = Length(100_000);

    /// Stations that roam a square, with a hectare for each.
    fn crowd(side: i64) -> (Index, Vec<Motion>) {
        let roaming = Roaming {
            corner: Point([side * REACH.0, side * REACH.0, 0].map(Length)),
            speed: [Speed(1_000_000), Speed(60_000_000)],
            pause: Span::from_secs(1),
        };
        let motions = vec![Motion::Roaming(None, roaming); (side * side).try_into().unwrap()];
        let index = Index::new(REACH, &motions, |id| Stream::new(1, &id.to_string()));
        (index, motions)
    }

    #[test]
    fn it_finds_what_a_search_of_everyone_finds() {
        let (mut index, motions) = crowd(8);
        for now in (0..300).map(|step| Time::from_millis(step * step)) {
            index.catch_up(&motions, now);
            let places: Vec<_> = (0..64).map(|id| index.position(id, now)).collect();
            for (id, place) in places.iter().enumerate() {
                let is_near = |&other: &usize| {
                    other != id && place.squared_distance(places[other]) <= REACH.squared()
                };
                let found: BTreeSet<_> = index.around(id, now).map(|(other, _)| other).collect();
                assert_eq!(found, (0..64).filter(is_near).collect());
            }
        }
    }

    #[test]
    fn a_search_among_ten_thousand_looks_at_a_few() {
        let (mut index, motions) = crowd(100);
        let now = Time::from_secs(10);
        index.catch_up(&motions, now);
        let looked_at = |id| index.candidates(index.position(id, now)).count();
        assert!((0..motions.len()).map(looked_at).max() < Some(50));
    }
}
