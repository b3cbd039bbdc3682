//! Whatever the search draws is a scenario's events, within its terms.

use std::collections::BTreeSet;
use std::path::Path;

use netlapse_scenario::{Overrides, Scenario, parse, restate};
use netlapse_search::{Dice, Frontier, Kind, Plan, Signs, Terms, blind, shrink};
use netlapse_units::{Span, Time};

const SCENARIO: &str = "
x-db: &db {disk: 1GiB, run: [{name: server, cmd: 'serve \"a, b\" #1', daemon: true}]}
hosts: {db: {<<: *db, count: 3}, client: }
switches: [lan]
links: [{between: [db, lan]}, {between: [client, lan], delay: 3ms}]
explore:
  at_once: 2
  faults: [partition, crash, kill, pause, link, clock, disk, threads, disk-errors, corrupt]
";

fn load(text: &str) -> Scenario {
    let loaded = parse(text, Path::new("s.yaml"), &Overrides::default());
    loaded.unwrap_or_else(|error| panic!("{error}\n{text}"))
}

fn terms(scenario: &Scenario) -> Terms {
    Terms::new(scenario, Time::from_secs(2)).unwrap()
}

#[test]
fn every_plan_loads_and_keeps_to_its_terms() {
    let scenario = load(SCENARIO);
    let (terms, mut frontier) = (terms(&scenario), Frontier::default());
    let (mut dice, mut verbs) = (Dice::new(1, "test"), BTreeSet::new());
    for timeline in 0..400 {
        let ((plan, branch), mut signs) = (frontier.next(&terms, &mut dice), Signs::default());
        let mut plan = Vec::from_iter(
            plan.iter()
                .map(|it| it.cued(it.at + Span::from_millis(timeline * 3))),
        );
        plan.sort_by_key(|it| it.at);
        let events = Vec::from_iter(plan.iter().flat_map(|it| it.events(&scenario)));
        let restated = load(&restate(&scenario, &[("explore", None)], &events));
        let commands = |it: &Scenario| Vec::from_iter(it.hosts().map(|it| it.2.processes.len()));
        assert_eq!(commands(&restated), commands(&scenario));
        for event in &restated.events {
            assert!(
                (terms.start..=terms.calm).contains(&event.at),
                "{events:#?}"
            );
        }
        for fault in &plan {
            let in_force = plan
                .iter()
                .filter(|it| (it.at..it.end()).contains(&fault.at));
            assert!(BTreeSet::from_iter(in_force.flat_map(|it| &it.hosts)).len() <= 2);
            assert!(!fault.hosts.contains(&3), "the client is no target");
            signs.remark((fault.end(), 1), fault.verb(), &plan);
            verbs.insert(fault.verb());
        }
        frontier.learn(&terms, &mut dice, (timeline, branch), plan, &signs.seen);
    }
    assert_eq!(verbs.len(), 11, "{verbs:?}");
}

#[test]
fn default_times_fit_the_scenario_and_given_ones_must() {
    let short = terms(&load(&format!("until: 12s\n{SCENARIO}")));
    assert_eq!([short.calm, short.verdict], [8, 11].map(Time::from_secs));
    let scenario = load(&format!("until: 12s\n{SCENARIO}  for: 10s"));
    let error = Terms::new(&scenario, Time::from_secs(2)).unwrap_err();
    assert!(error.contains("leave no time before the scenario's `until`, 12s"));
}

#[test]
fn shrinking_leaves_the_fault_that_matters() {
    let (terms, mut shrunk) = (terms(&load(SCENARIO)), 0);
    let least = Span::from_millis(100);
    let fails = |plan: &Plan| {
        plan.iter()
            .any(|it| it.kind == Kind::Crash && it.span >= least)
    };
    for plan in (0..200).map(|seed| blind(&terms, &mut Dice::new(seed, "test"))) {
        if fails(&plan) {
            let run = |_: &Plan, plan: &Plan| Ok::<_, ()>(fails(plan).then(|| plan.clone()));
            let [fault] = &shrink(&terms, plan, run).unwrap()[..] else {
                panic!("more than one is left");
            };
            assert!(
                fault.hosts.len() == 1 && fault.span < least * 3,
                "{fault:?}"
            );
            shrunk += 1;
        }
    }
    assert!(shrunk > 20);
}

#[test]
fn a_named_fault_that_fits_no_target_is_refused() {
    let scenario = load("hosts: {a: {run: [sleep 1]}}\nexplore: {faults: [crash, disk]}");
    let error = Terms::new(&scenario, Time::ZERO).unwrap_err();
    assert!(error.starts_with("`faults` names `disk`"), "{error}");
}
