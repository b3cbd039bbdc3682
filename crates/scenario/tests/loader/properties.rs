//! Seeded tests of what must hold for any input.

use netlapse_scenario::Scenario;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use crate::saved::{decode, encode};
use crate::{FULL, good, try_with};

/// Pieces of YAML and of the format, to splice into a good scenario.
fn fragment() -> impl Strategy<Value = &'static str> {
    let pieces = "|[|]|{|}|,|: |- |\n|\t|\r|\"|'|#|é|*slow|&slow |<<|!|~|0|-1|.|/|=|{{i}}|{each: [1, 2]}|\
        {from: 1, step: 9}|1e99|99999999999999999999|client|edge|null|---\n|? |>";
    select(pieces.split('|').collect::<Vec<_>>())
}

fn path_piece() -> impl Strategy<Value = &'static str> {
    let pieces = "web client client1 access access2 wan edge * run http fetch 1 2 0 cmd each count \
        between name env files text addresses forward routes é";
    select(pieces.split(' ').collect::<Vec<_>>())
}

/// A good scenario must survive a checkpoint, and an error must show a place.
fn check_outcome(text: &str, sets: &[&str]) {
    match try_with(text, sets) {
        Ok(scenario) => assert_eq!(decode(&encode(&scenario)).unwrap(), scenario),
        Err(error) => assert!(error.to_string().contains("--> "), "{error}"),
    }
}

#[test]
fn the_full_scenario_survives_a_checkpoint() {
    assert_eq!(good(FULL), good(FULL));
    check_outcome(FULL, &["seed=18446744073709551615"]);
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_damaged_file_loads_or_points_at_a_place(
        edits in vec((any::<Index>(), 0..6usize, fragment()), 1..3),
    ) {
        let mut chars: Vec<char> = FULL.chars().collect();
        for (at, removed, added) in edits {
            let at = at.index(chars.len() - removed);
            chars.splice(at..at + removed, added.chars());
        }
        check_outcome(&String::from_iter(chars), &[]);
    }

    #[test]
    fn any_flag_applies_or_points_at_a_place(
        start in select(vec!["hosts", "hosts.web", "hosts.client", "links.access", "routers"]),
        path in vec(path_piece(), 0..4),
        value in vec(fragment(), 0..3),
    ) {
        let path = [vec![start], path].concat().join(".");
        check_outcome(FULL, &[&format!("{path}={}", value.concat())]);
    }

    #[test]
    fn a_group_is_its_members_written_out(delays in vec(1..1_000_000u32, 1..8)) {
        let written: Vec<_> = delays.iter().map(|delay| format!("{delay}us")).collect();
        let grouped = good(&format!(
            "hosts: {{n: {{count: {}}}}}\nrouters: [r]\n\
             links: [{{between: [n, r], delay: {{each: [{}]}}}}]",
            delays.len(),
            written.join(", "),
        ));
        let (mut hosts, mut links) = (String::new(), String::new());
        for (delay, index) in written.iter().zip(1..) {
            hosts += &format!("n{index}, ");
            links += &format!("{{between: [n{index}, r], delay: {delay}}}, ");
        }
        let spelt = good(&format!("hosts: [{hosts}]\nrouters: [r]\nlinks: [{links}]"));
        let essence = |scenario: Scenario| -> Vec<_> {
            scenario.links.into_iter().map(|it| (it.name, it.ends, it.directions)).collect()
        };
        prop_assert_eq!(essence(grouped), essence(spelt));
    }

    #[test]
    fn after_is_refused_exactly_when_some_process_could_never_start(
        waits in vec(vec(0..6usize, 0..3), 6),
    ) {
        let mut started = [false; 6];
        for _ in 0..6 {
            for (process, waits) in waits.iter().enumerate() {
                started[process] = waits.iter().all(|other| started[*other]);
            }
        }
        let mut text = "hosts:\n".to_owned();
        for (host, waits) in waits.iter().enumerate() {
            let after: String = waits.iter().map(|other| format!("h{other}.1, ")).collect();
            text += &format!("  h{host}: {{run: {{cmd: x, after: [{after}]}}}}\n");
        }
        match try_with(&text, &[]) {
            Ok(_) => prop_assert_eq!(started, [true; 6]),
            Err(error) => prop_assert!(error.message().contains("cycle") && started != [true; 6]),
        }
    }
}
