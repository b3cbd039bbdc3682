//! The readers of other tools' files.

use netlapse_radio::{Access, Decibels, Motion, Point, trace};
use netlapse_units::{Stream, Time};

use crate::{at, is, line, medium, metres};

const NS2: &str = r#"# two nodes
$ns_ at 12.0 "$node_(7) setdest 20.0 1e2 5.0"
$ns_ at 2.0 "$node_(7) setdest 100.0 0.0 2.0"
$god_ set-dist 7 10 1
$ns_ at 3.0 "$god_ set-dist 7 10 2"
$ns_ at 22 "$node_(7) setdest 0 0 0"
$ns_ at 5 "$node_(10) set X_ 9"
$node_(10) set X_ -1.5
$node_(10)	set Y_ 2 ;# far side
$node_(10) set Z_ 0.0
$node_(7) set X_ 0
$node_(7) set Y_ 0
"#;
const BONNMOTION: &str = "0.0 0 0 10.0 100 0 15.0 100 0 20.0 100 5.0E1\n\n0.0 7 8\n";
const DISASTER: &str =
    "0.0\n10.0\n10.0\n0.0\n10.0\n30.0\n10.0\n2.0\n0.0\n5\n6\n0.0\n9\n5\n6\n1.0\n";
const EMANE: &str = "-Inf nem:2 location gps 40.0,-74.0,0.0
0.0 nem:1 location gps 40.001,-74.0,0.0,msl
0.0 nem:1 pathloss nem:2,90,80
1.0 nem:1 pathlossex nem:2,0:80,1000000000:85:86
4.0 nem:1 velocity 20.0,0.0,10.0
5.0 nem:1 location gps 40.0,-73.999,0.0
";

fn places(text: &str, time: &str) -> Vec<Point> {
    let mut settings = line(Access::Ideal, &[]);
    let paths = trace::movements(text).unwrap().into_iter();
    let paths = paths.filter(|path| !path.is_empty());
    let repeat = false;
    settings.motions = (paths.map(|waypoints| Motion::Path { waypoints, repeat })).collect();
    let stations = 0..settings.motions.len();
    let (mut medium, time): (_, Time) = (medium(settings), is(time));
    (stations.map(|id| medium.survey(id, time).0.unwrap())).collect()
}

#[test]
fn ns2_commands_run_in_order_of_time_and_cut_each_other_short() {
    assert_eq!(places(NS2, "2s"), [at(0.0, 0.0), at(-1.5, 2.0)]);
    assert_eq!(places(NS2, "7s"), [at(10.0, 0.0), at(9.0, 2.0)]);
    assert_eq!(places(NS2, "14s")[0], at(20.0, 10.0));
    assert_eq!(places(NS2, "1h")[0], at(20.0, 50.0));
}

#[test]
fn bonnmotion_pauses_and_has_a_variant_with_height() {
    assert_eq!(places(BONNMOTION, "12s"), [at(100.0, 0.0), at(7.0, 8.0)]);
    assert_eq!(places(BONNMOTION, "16s")[0], at(100.0, 10.0));
    let climbing = places("#3D\r\n0 0 0 0 10 10 20 30 20 0 0 0\r\n", "5s");
    assert_eq!(climbing, [Point([5.0, 10.0, 15.0].map(metres))]);
}

#[test]
fn the_disaster_area_model_adds_a_status_to_each_place() {
    let by_line = "0 10 10 0 10 30 10 2\n0 5 6 0 4 5 6 2 9 5 6 1";
    let start =
        "$node_(0) set X_ 10\n$node_(0) set Y_ 10\n$node_(1) set X_ 5\n$node_(1) set Y_ 6\n";
    let moving = format!("{start}$ns_ at 0 \"$node_(0) setdest 30.0 10.0 2.0 0.0\"\n");
    let switching = format!(
        "{moving}$ns_ at 6 \"$node_(0) setdest 30.0 10.0 2.0 2.0\"\n\
         set RoutingAgent [$node_(0) agent 255]\n$ns_ at 6 \"$RoutingAgent deactivate\""
    );
    for text in [DISASTER, by_line, &moving, &switching] {
        assert_eq!(places(text, "5s"), [at(20.0, 10.0), at(5.0, 6.0)], "{text}");
    }
    let climbing = format!("{start}$node_(0) set Z_ 0\n$ns_ at 0 \"$node_(0) setdest 10 10 50 2\"");
    assert_eq!(places(&climbing, "5s")[0], Point([10.0; 3].map(metres)));
}

#[test]
fn an_emane_node_is_the_same_station_in_every_kind_of_line() {
    let log = "0 nem:0 tdmaschedule slots.xml\n0 nem:2 commeffect nem:1,0,0,0,0,0,0\n\
        0 nem:3 location gps 48,11\n0 nem:2 pathloss nem:4,60";
    let lengths = Vec::from_iter(trace::movements(log).unwrap().iter().map(Vec::len));
    assert_eq!(lengths, [0, 0, 1, 0]);
    let (stations, changes) = trace::path_losses(log, 1e9).unwrap();
    assert_eq!((stations, changes[0].from, changes[0].to), (4, 1, 3));
}

#[test]
fn a_loss_for_the_radios_frequency_counts_before_the_default() {
    let log = "0 nem:1 pathlossex nem:2,2400000000:85:86,0:80\n1 nem:2 pathlossex nem:1,0:70\n\
        2 nem:1 pathloss nem:2,60\n3 nem:1 pathlossex nem:2,0:50,900000000:40";
    let losses = |hertz| {
        let (_, changes) = trace::path_losses(log, hertz).unwrap();
        Vec::from_iter(changes.iter().map(|it| it.loss))
    };
    assert_eq!(
        losses(2.4e9),
        [85, 86, 60, 60, 50, 50].map(Decibels::from_whole)
    );
    assert_eq!(
        losses(5e9),
        [80, 80, 70, 70, 60, 60, 50, 50].map(Decibels::from_whole)
    );
}

#[test]
fn emane_locations_become_metres() {
    // At 40 degrees north, a degree is 111,035 m long and 85,394 m wide.
    let [north, east] = ["4.9s", "5s"].map(|time| places(EMANE, time));
    assert_eq!((north[0].0[1], north[1]), (metres(111.035), at(0.0, 0.0)));
    assert_eq!(east[0].0[0], metres(85.394));
}

#[test]
fn a_bad_line_is_named() {
    let movements = [
        ("$node_(0) set X_ 1\n$node_(0) set W_ 1", "expected `$node_"),
        ("#\n$node_(0) set X_ 1", "set Y_` is missing"),
        ("\n$ns_ at -1 \"$node_(0) setdest 1 1 1\"", "found `-1`"),
        ("\n$ns_ at 1 \"$node_(0) setdest 1 1 -1\"", "a speed"),
        ("\n$ns_ at 1 \"$node_(0) setdest 1 1\"", "expected `$node_"),
        ("\n$ns_ at 1 \"$node_(0) setdest 9 9 5 1\"", "may be `X Y Z"),
        ("0\n1", "groups of four lines"),
        ("0 1 1\n0 1 1 5 2", "5 numbers"),
        ("0 1 1\n5 1 1 4 2 2", "backwards, from 5s to 4s"),
        ("0 1 1\n0 NaN 1", "found `NaN`"),
        ("\n0 nem:1 location gps 91,0,0", "latitude"),
    ];
    let losses = [
        (
            "2 nem:1 pathloss nem:2,9\n1 nem:1 pathloss nem:2,9",
            "backwards",
        ),
        ("\n0 nem:1 pathloss nem:2", "found `nem:2`"),
        ("\n0 nem:1 pathloss nem:2,-90", "from zero up"),
        ("\n0 nem:1 pathlossex nem:2,90", "expected `nem:N,HZ:DB"),
        ("\n0 nem:1 pathlos nem:2,9", "unknown event"),
        ("\n0 node1 pathloss nem:2,9", "found `node1`"),
    ];
    let movements = movements.map(|(text, words)| (trace::movements(text).unwrap_err(), words));
    let losses = losses.map(|(text, words)| (trace::path_losses(text, 1e9).unwrap_err(), words));
    for (error, words) in movements.into_iter().chain(losses) {
        assert!(error.line == 2 && error.cause.contains(words), "{error}");
    }
}

#[test]
fn a_damaged_file_is_refused_at_one_of_its_lines_or_can_be_followed() {
    let scraps = [
        "", " ", "\n", "-", "9", "e9", "e-9", "#", ",", "\"", "é", "inf", "999999",
    ];
    let mut random = Stream::new(1, "damage");
    let mut below = |bound: usize| usize::try_from(random.below(bound as u64)).unwrap();
    let mut accepted = 0;
    for round in 0..6000 {
        let mut pieces: Vec<_> = [NS2, BONNMOTION, EMANE, DISASTER][round % 4]
            .split("")
            .collect();
        for _ in 0..=below(3) {
            let place = below(pieces.len());
            pieces[place] = scraps[below(scraps.len())];
        }
        let text = pieces.concat();
        let (paths, losses) = (trace::movements(&text), trace::path_losses(&text, 1e9));
        for error in [paths.as_ref().err(), losses.as_ref().err()]
            .into_iter()
            .flatten()
        {
            assert!((1..=text.lines().count()).contains(&error.line), "{text}");
        }
        if let Ok(paths) = paths {
            assert!(paths.iter().all(|path| path.is_sorted_by_key(|it| it.at)));
            let placed = paths.iter().filter(|path| !path.is_empty());
            assert_eq!(places(&text, "13s").len(), placed.count());
            accepted += 1;
        }
    }
    assert!((500..5500).contains(&accepted), "{accepted}");
}
