//! The `radios` section, its files, and its page.

use std::io::Write;

use flate2::{Compression, write::GzEncoder};
use netlapse_radio::{Access, Decibels, Length, Motion, Point, Propagation, Settings};
use netlapse_scenario::Error;

use crate::{check_error, good, is, try_with};

const PAGE: &str = include_str!("../../../../docs/radios.md");
const HOSTS: &str = "hosts: {n: {count: 2}, far: {position: [1km, -2.5, 3m]}}\nrouters: [r]\n";

fn scenario(radio: &str) -> String {
    format!("{HOSTS}radios: {{air: {{{radio}}}}}")
}

fn settings(radio: &str) -> Settings {
    good(&scenario(radio)).radios.remove(0).settings
}

fn point(metres: [f64; 3]) -> Point {
    Point(metres.map(|it| Length::from_metres(it).unwrap()))
}

/// Loads a scenario beside a file called `data`.
fn with_file(radio: &str, data: &[u8]) -> Result<Settings, Error> {
    let mut loaded = crate::traces::with_file(&scenario(radio), data)?;
    Ok(loaded.radios.remove(0).settings)
}

#[test]
fn a_grid_places_those_without_a_position() {
    let settings = settings("members: [far, n], range: 120m, placement: {grid: 80m}");
    let places = [[1000.0, -2.5, 3.0], [80.0, 0.0, 0.0], [0.0, 80.0, 0.0]];
    assert_eq!(settings.motions, places.map(point).map(Motion::Fixed));
    assert_eq!(
        (settings.access, settings.top_rate()),
        (Access::Dcf, is("11Mbit"))
    );
}

#[test]
fn a_flag_changes_a_radio() {
    let text = scenario("members: far, range: 1m");
    let changed = try_with(&text, &["radios.air.mac=ideal", "radios.air.delay=10ms"]).unwrap();
    let settings = &changed.radios[0].settings;
    assert_eq!(
        (settings.access, settings.delay),
        (Access::Ideal, is("10ms"))
    );
}

#[test]
fn a_cutoff_is_a_level_or_a_path_loss() {
    for written in ["-74dBm", "94dB", "-94 dB"] {
        let model = format!("{{model: free-space, power: 100mW, cutoff: {written}}}");
        let read = settings(&format!("members: far, propagation: {model}")).propagation;
        let expected = Decibels::from_whole(-74);
        assert!(matches!(read, Propagation::LogDistance { cutoff, .. } if cutoff == expected));
    }
}

#[test]
fn a_file_may_be_gzipped_and_come_from_windows() {
    let radio = "members: n, range: 9m, mobility: {file: data}";
    let plain = with_file(radio, b"0 1 2 5 3 4\n0 5 6\n").unwrap();
    let mut zipped = GzEncoder::new(Vec::new(), Compression::fast());
    (zipped.write_all("\u{feff}0\t1 2 5 3 4\r\n\r\n0 5 6".as_bytes())).unwrap();
    assert_eq!(with_file(radio, &zipped.finish().unwrap()).unwrap(), plain);
}

#[test]
fn a_member_that_a_log_names_but_does_not_place_keeps_its_place() {
    let log = b"0 nem:1 pathloss nem:2,60 nem:3,60 nem:4,60\n\
        0 nem:2 location gps 48.0,11.0,2.0\n0 nem:3 location gps 48.001,11.0,2.0";
    let motions = |members| {
        let radio = format!("members: {members}, range: 9m, mobility: {{file: data}}");
        with_file(&radio, log).unwrap().motions
    };
    let all = motions("[far, n]");
    assert_eq!(all[0], Motion::Fixed(point([1000.0, -2.5, 3.0])));
    assert!(matches!(all[1], Motion::Path { .. }));
    assert_eq!(all[1..], motions("n"));
}

#[test]
fn a_frequency_picks_a_logs_path_loss() {
    let log = b"0 nem:1 pathlossex nem:2,2400000000:85,5180000000:92";
    let loss = |more| {
        let radio = format!("members: n, propagation: {{file: data, {more}}}");
        with_file(&radio, log).map(|it| match it.propagation {
            Propagation::Table { changes, .. } => changes[0].loss,
            other => panic!("{other:?}"),
        })
    };
    assert_eq!(loss(""), Ok(Decibels::from_whole(85)));
    assert_eq!(loss("frequency: 5.18GHz"), Ok(Decibels::from_whole(92)));
    let error = loss("frequency: 900MHz").unwrap_err();
    assert!(error.message().contains("for 900000000 Hz"), "{error}");
}

#[test]
fn a_bad_file_is_refused_by_name_and_line() {
    let moving = "members: n, range: 9m, mobility: {file: data}";
    let table = "members: n, propagation: {file: data}";
    for (radio, data, words) in [
        (
            moving,
            "0 1 2\n\n5 1 2 4 1 2",
            "data:3: time goes backwards",
        ),
        (
            moving,
            "0 1 2",
            "its nodes is 1, but of the radio's members 2",
        ),
        (moving, "0 1 2\n0 1 2\n0 1 2", "its nodes is 3"),
        (table, "#\n0 nem:1 pathloss 2,90", "data:2: expected a node"),
        (table, "0 nem:1 pathloss nem:2,9 nem:3,9", "its nodes is 3"),
        (table, "", "no `pathloss` line"),
    ] {
        let error = with_file(radio, data.as_bytes()).unwrap_err();
        assert!(error.message().contains(words), "{error}");
    }
}

#[test]
fn mistakes_are_pointed_at() {
    let cases = "\
        members: [»nn], range: 1m => did you mean `n`?
        members: [»r], range: 1m => is no host
        members: [n, »n2], range: 1m => a member twice
        members: »n, range: 1m => `n1` has no place
        members: far, range: »120 => write `120m`
        members: far, range: »-1m => above zero
        members: far, range: 1m, mac: »csma => `dcf` or `ideal`
        members: far, range: 1m, mtu: »576 => from 1280
        members: far, range: 1m, loss: »{-90dBm: 1%} => no signal strength
        members: far, propagation: free-space, rate: »{-9dBm: 1Mbit, -80dBm: 2Mbit} => lower rate
        members: far, propagation: {model: free-space, cutoff: »94dBm} => nothing would be heard
        members: far, propagation: {model: free-space, exponent: »3} => for `log-distance`
        members: far, propagation: {file: »absent.eel} => cannot read absent.eel
        members: n, range: 1m, placement: {random: »[5m]} => `[x, y]`
        members: n, range: 1m, mobility: {waypoints: {»far: []}} => unknown member
        members: n, range: 1m, mobility: {random_waypoint: {area: [5, 5], speed: »0m/s}} => above zero
        members: far, range: 1m, mobility: {waypoints: {far: [{at: 2s, position: [0, 0]}, {at: »1s, position: [0, 0]}]}} => backwards";
    for case in cases.lines() {
        let (radio, words) = case.trim().split_once(" => ").unwrap();
        let marked = scenario(radio);
        let error = try_with(&marked.replace('»', ""), &[]).unwrap_err();
        check_error(&error, &marked, words);
    }
}

#[test]
fn the_page_has_examples_that_load_and_a_row_for_each_key() {
    for rest in PAGE.split("```yaml\n").skip(1) {
        assert!(!good(rest.split("```").next().unwrap()).radios.is_empty());
    }
    let error = try_with(&scenario("zzz: 1"), &[]).unwrap_err().to_string();
    for key in error.split_once("the keys are ").unwrap().1.split(", ") {
        assert!(PAGE.contains(&format!("| `{key}` |")), "`{key}` has no row");
    }
}
