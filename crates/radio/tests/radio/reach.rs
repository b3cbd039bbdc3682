//! Propagation and movement.

use netlapse_radio::{Access, Decibels, Motion, Propagation, Settings, Waypoint, trace};
use netlapse_units::{Span, Time};

use crate::{EVERYONE, arrivals, at, frame, is, line, medium, medium_of, run_before};

const fn db(whole: i64) -> Decibels {
    Decibels::from_whole(whole)
}

/// The signal is -20 dBm at a metre, and is heard down to -80 dBm.
fn fading(exponent: u32, places: &[f64]) -> Settings {
    let propagation = Propagation::LogDistance {
        power: db(20),
        cutoff: db(-80),
        first_metre: db(40),
        exponent: exponent * 1_000_000,
    };
    Settings {
        propagation,
        ..line(Access::Ideal, places)
    }
}

#[test]
fn the_cutoff_falls_where_the_formula_puts_it() {
    for (exponent, edge) in [(2, 1000.0), (3, 100.0), (6, 10.0)] {
        let mut medium = medium(fading(exponent, &[0.0, 0.0, -edge, edge * 1.001]));
        assert_eq!(medium.survey(0, Time::ZERO).1, [1, 2]);
    }
}

#[test]
fn the_rate_follows_the_signal_and_broadcasts_take_the_lowest() {
    let mut settings = fading(2, &[0.0, 100.0, 101.0]);
    settings.rates = vec![(db(-80), is("1Mbit")), (db(-60), is("8Mbit"))];
    let mut medium = medium(settings);
    for (second, to) in [(0, 1), (1, 2), (2, EVERYONE)] {
        medium.send(0, Time::from_secs(second), &frame(0, to, 986));
    }
    run_before(&mut medium, Time::MAX);
    assert_eq!(arrivals(&mut medium, 1), [is("1.01ms"), is("2008.01ms")]);
    assert_eq!(arrivals(&mut medium, 2), [is("1008.01ms"), is("2008.01ms")]);
}

#[test]
fn loss_follows_its_curve() {
    let mut settings = fading(2, &[0.0, 5.0, 100.0, 900.0]);
    settings.losses = vec![(db(-65), is("100%")), (db(-45), is("0%"))];
    let mut medium = medium(settings);
    for index in 0..4000 {
        medium.send(0, Time::from_millis(index), &frame(0, EVERYONE, 10));
    }
    run_before(&mut medium, Time::MAX);
    let [near, middle, far] = [1, 2, 3].map(|id| medium.counters(id).received);
    assert_eq!((near, far), (4000, 0));
    assert!((900..1100).contains(&middle), "{middle}");
}

#[test]
fn a_table_changes_each_direction_at_its_time() {
    let text = "0 nem:7 pathloss nem:3,94,94.1\n5 nem:3 pathloss nem:7,60,200 nem:9,0";
    let (stations, changes) = trace::path_losses(text, 1e9).unwrap();
    let mut settings = line(Access::Ideal, &[]);
    settings.propagation = Propagation::Table {
        power: db(0),
        cutoff: db(-94),
        changes,
    };
    let mut medium = medium_of(settings, stations, 1);
    let mut hearers = |time| [0, 1, 2].map(|id| medium.survey(id, is(time)).1);
    assert_eq!(hearers("4.999999999s"), [vec![], vec![0], vec![]]);
    assert_eq!(hearers("5s"), [vec![1, 2], vec![], vec![0]]);
}

#[test]
fn a_path_waits_moves_jumps_and_may_repeat() {
    let points = [(10, 0.0), (20, 100.0), (20, 5000.0), (30, 4000.0)];
    let waypoint = |(second, x)| Waypoint {
        at: Time::from_secs(second),
        point: at(x, 0.0),
    };
    for (repeat, later) in [(false, 4000.0), (true, 20.0)] {
        let mut settings = line(Access::Ideal, &[0.0]);
        let waypoints = points.map(waypoint).to_vec();
        settings.motions.push(Motion::Path { waypoints, repeat });
        let mut medium = medium(settings);
        for (second, x) in [
            (5, 0.0),
            (15, 50.0),
            (20, 5000.0),
            (29, 4100.0),
            (72, later),
        ] {
            let now = Time::ZERO + Span::from_secs(second);
            assert_eq!(medium.survey(1, now).0, Some(at(x, 0.0)));
            assert_eq!(medium.survey(0, now).1.len(), usize::from(x <= 100.0));
        }
    }
}

#[test]
fn random_places_follow_the_seed_and_not_the_other_members() {
    let place = |stations, seed| {
        let mut settings = line(Access::Ideal, &[]);
        settings.motions = vec![Motion::Scattered(at(500.0, 20.0)); stations];
        let mut medium = medium_of(settings, stations, seed);
        medium.survey(1, Time::ZERO).0.unwrap()
    };
    assert_eq!(place(2, 1), place(9, 1));
    assert_ne!(place(2, 1), place(2, 2));
    assert!((0..50).all(|seed| place(2, seed).0[1] <= at(0.0, 20.0).0[1]));
}
