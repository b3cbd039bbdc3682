//! The media and the readers, through their public interface. One binary keeps the build short.

mod contention;
mod reach;
mod repeatable;
mod traces;

use netlapse_radio::{
    Access, Decibels, Length, Medium, Member, Motion, Point, Propagation, Settings, StationId,
};
use netlapse_units::{Probability, Span, Time};

const EVERYONE: StationId = 0xff;

fn is<T: std::str::FromStr<Err: std::fmt::Debug>>(text: &str) -> T {
    text.parse().unwrap()
}

fn metres(length: f64) -> Length {
    Length::from_metres(length).unwrap()
}

fn at(x: f64, y: f64) -> Point {
    Point([x, y, 0.0].map(metres))
}

/// Stations on a line, at 11 Mbit/s with a range of 100 m.
fn line(access: Access, places: &[f64]) -> Settings {
    Settings {
        access,
        propagation: Propagation::Range(metres(100.0)),
        rates: vec![(Decibels::ZERO, is("11Mbit"))],
        losses: vec![(Decibels::ZERO, Probability::ZERO)],
        delay: Span::from_micros(10),
        queue: 100,
        mtu: 1500,
        motions: places.iter().map(|&x| Motion::Fixed(at(x, 0.0))).collect(),
    }
}

fn address(station: StationId) -> [u8; 6] {
    match station {
        EVERYONE => [0xff; 6],
        _ => [2, 0, 0, 0, 0, station.try_into().unwrap()],
    }
}

fn medium_of(settings: Settings, stations: usize, seed: u64) -> Medium {
    let member = |id: StationId| Member {
        name: id.to_string(),
        address: address(id),
    };
    let members: Vec<_> = (0..stations).map(member).collect();
    Medium::new(settings, &members, seed, false)
}

fn medium(settings: Settings) -> Medium {
    let stations = settings.motions.len();
    medium_of(settings, stations, 1)
}

fn frame(from: StationId, to: StationId, payload: usize) -> Vec<u8> {
    let mut frame = [address(to), address(from)].concat();
    frame.resize(14 + payload, 0);
    frame
}

fn run_before(medium: &mut Medium, time: Time) {
    while medium.next_event() < time {
        medium.step(|_, _, _| false, |_, _| {});
    }
}

/// Empties a station's inbox.
fn arrivals(medium: &mut Medium, station: StationId) -> Vec<Time> {
    let (inbox, mut times) = (medium.inbox_mut(station), Vec::new());
    while let Some((time, _)) = inbox.pop() {
        times.push(time);
    }
    times
}
