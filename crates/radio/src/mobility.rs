//! Where a station is. Time may only move forward.

use netlapse_netkit::{ensure, saved};
use netlapse_units::{Span, Stream, Time};

use crate::medium::station_stream;
use crate::{Length, Motion, Point, Roaming, Speed, Waypoint};

/// Keeps a walk in a tiny area from taking steps without end.
const SHORTEST_WALK: Span = Span::from_millis(1);

/// Follows a [`Motion`], one straight leg at a time.
#[derive(Debug, Clone)]
pub(crate) struct Mover {
    from: Waypoint,
    to: Waypoint,
    /// How many legs have ended.
    legs: usize,
    pub random: Stream,
}

impl Mover {
    pub fn new(motion: &Motion, mut random: Stream) -> Self {
        let (point, until) = match motion {
            Motion::Fixed(point) => (*point, Time::MAX),
            Motion::Scattered(corner) => (anywhere(*corner, &mut random), Time::MAX),
            Motion::Path { waypoints, .. } => (waypoints[0].point, waypoints[0].at),
            Motion::Roaming(Some(start), _) => (*start, Time::ZERO),
            Motion::Roaming(None, roaming) => (anywhere(roaming.corner, &mut random), Time::ZERO),
        };
        let [from, to] = [Time::ZERO, until].map(|at| Waypoint { at, point });
        Self {
            from,
            to,
            legs: 0,
            random,
        }
    }

    /// Moves on to the leg that holds `now`.
    pub fn catch_up(&mut self, motion: &Motion, now: Time) {
        while self.to.at <= now && self.to.at != Time::MAX {
            self.from = self.to;
            let (takes, point) = match motion {
                Motion::Path { waypoints, repeat } => self.along(waypoints, *repeat),
                Motion::Roaming(_, roaming) => self.roam(roaming),
                Motion::Fixed(_) | Motion::Scattered(_) => unreachable!("its leg never ends"),
            };
            let at = self.from.at + takes;
            self.to = Waypoint { at, point };
            self.legs += 1;
        }
    }

    fn along(&self, waypoints: &[Waypoint], repeat: bool) -> (Span, Point) {
        match &waypoints[self.legs % waypoints.len()..] {
            [here, next, ..] => (next.at - here.at, next.point),
            _ if repeat => (Span::ZERO, waypoints[0].point),
            _ => (Span::MAX, self.from.point),
        }
    }

    fn roam(&mut self, roaming: &Roaming) -> (Span, Point) {
        if self.legs % 2 == 1 {
            return (roaming.pause, self.from.point);
        }
        let goal = anywhere(roaming.corner, &mut self.random);
        let [Speed(least), Speed(most)] = roaming.speed;
        let speed = Speed(least + self.random.below(most - least + 1));
        let takes = speed.time_for(self.from.point, goal);
        (takes.max(SHORTEST_WALK), goal)
    }

    /// `now` must be in the current leg.
    pub fn position(&self, now: Time) -> Point {
        let Self { from, to, .. } = self;
        from.point.toward(to.point, now - from.at, to.at - from.at)
    }

    /// Until then the station stays on its leg, and within `slack` of where it is `now`.
    pub fn near_until(&self, now: Time, slack: Length) -> Time {
        let Self { from, to, .. } = self;
        if from.point == to.point {
            return to.at;
        }
        let length = from.point.squared_distance(to.point).isqrt() + 1;
        let nanos = u128::from((to.at - from.at).as_nanos());
        let nanos = nanos * u128::from(slack.0.unsigned_abs()) / length;
        let span = Span::from_nanos(nanos.try_into().unwrap_or(u64::MAX).max(1));
        to.at.min(now + span)
    }
}

/// The way that a station takes in a run, apart from any medium.
#[derive(Debug)]
pub struct Track<'a> {
    motion: &'a Motion,
    mover: Mover,
}

impl<'a> Track<'a> {
    /// `member` is the station's [`Member::name`](crate::Member::name).
    pub fn new(motion: &'a Motion, member: &str, seed: u64) -> Self {
        let mover = Mover::new(motion, station_stream(seed, member, "motion"));
        Self { motion, mover }
    }

    pub fn position(&mut self, now: Time) -> Point {
        self.mover.catch_up(self.motion, now);
        self.mover.position(now)
    }

    /// As [`Medium::reseed`](crate::Medium::reseed) does.
    pub fn reseed(&mut self, seed: u64, now: Time) {
        self.mover.catch_up(self.motion, now);
        self.mover.random.reseed(seed);
    }
}

fn anywhere(corner: Point, random: &mut Stream) -> Point {
    let along = |side: Length| random.below(side.0.unsigned_abs() + 1).cast_signed();
    Point(corner.0.map(along).map(Length))
}

saved! {
    struct SavedWaypoint for Waypoint {
        at: Time,
        point: Point,
    }
}

saved! {
    pub(crate) struct SavedMover for Mover {
        from: SavedWaypoint,
        to: SavedWaypoint,
        legs: usize,
        random: Stream,
    }
    then |mover| ensure(mover.from.at <= mover.to.at, "a leg ends before it starts")
}
