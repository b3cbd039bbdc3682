//! Events and disks.

use netlapse_scenario::{Action, Disk, Setting, load_events};

use crate::errors::refused;
use crate::{good, host, is, try_with};

const WORLD: &str = "hosts: {db: {count: 3}}\nrouters: [r]
links: [{between: [db, r], name: access}]\nevents:\n";

fn actions(events: &str, sets: &[&str]) -> Vec<Action> {
    let scenario = try_with(&format!("{WORLD}{events}"), sets).unwrap();
    scenario.events.into_iter().map(|it| it.action).collect()
}

#[test]
fn every_kind_is_read_and_sorted_by_time() {
    let events = "
- {at: 9s, clock: db3, step: -2s, drift: -0.5ppm}
- {at: 1s, link: access, set: {delay: 5ms, reverse: {loss: 1%}}}
- {at: 2s, down: access2}
- {at: 2s, up: access}
- {at: 3s, partition: [[db2, db1], db3]}
- {at: 4s, heal: all}
- {at: 5s, crash: [db1, db3]}
- {at: 6s, pause: db, for: 3s}
- {at: 7s, boot: db}";
    let delay = Setting::Delay(is("5ms"));
    let expected = [
        Action::Set {
            links: vec![0, 1, 2],
            settings: [vec![delay.clone()], vec![delay, Setting::Loss(is("1%"))]],
        },
        Action::Down(vec![1]),
        Action::Up(vec![1]),
        Action::Partition(vec![vec![0, 1], vec![2]]),
        Action::Heal,
        Action::Crash(vec![0, 2]),
        Action::Pause {
            hosts: vec![1],
            span: is("3s"),
        },
        Action::Boot(vec![0, 2]),
        Action::Clock {
            hosts: vec![2],
            step: -2_000_000_000,
            drift: Some(-500),
        },
    ];
    assert_eq!(actions(events, &[]), expected);
}

#[test]
fn a_flag_changes_an_event_by_its_written_position() {
    let events = "- {at: 5s, crash: db1}\n- {at: 2s, down: access1}";
    assert_eq!(
        actions(events, &["events.1.at=1s", "events.1.crash=db2"]),
        [Action::Crash(vec![1]), Action::Down(vec![0])]
    );
    assert_eq!(actions(events, &["events=[]"]), []);
}

#[test]
fn bad_events() {
    refused(
        &format!("{WORLD}@"),
        r"
        - {at: 1s, down: »acess} => unknown link `acess`; did you mean `access`?
        - {at: 1s, crash: [db1, »db4]} => unknown host `db4`
        - {at: 1s, crash: »r} => take their links `down`
        - »{crash: db1} => needs `at`
        - »{at: 1s, crash: db1, boot: db2} => exactly one of
        - »{at: 1s, boot: db1} => `db1` is already up
        - {at: 1s, crash: db}\n- »{at: 2s, crash: db2} => at 2s, `db2` is already off
        - {at: 1s, crash: db1}\n- »{at: 2s, clock: db1, step: 1s} => `db1` is off
        - {at: 1s, pause: db, for: 2s}\n- »{at: 2s, pause: db3, for: 1s} => `db3` is still paused
        - »{at: 1s, up: access} => `access1` is already up
        - »{at: 1s, heal: all} => no partition to heal
        - {at: 1s, partition: [db, »db2]} => `db2` is on two sides
        - {at: 1s, partition: »[[db1, db2]]} => two sides or more
        - {at: 1s, crash: db1, for: »1s} => or `threads`, not `crash`
        - »{at: 1s, pause: db1} => needs `for`
        - {at: 1s, clock: »db1} => needs `step` or `drift`
        - {at: 1s, clock: db1, drift: »50} => `100000ppm`
        - {at: 1s, clock: db1, step: »-2} => needs a unit
        - {at: 1s, link: access, set: {mtu: »9000}} => cannot change during a run
        - {at: 1s, link: access, set: »{}} => something to change
        - »{at: 1s, link: access, set: {jitter: 1ms}} => on `access1`, a jitter of 1ms
        ",
    );
}

#[test]
fn a_file_of_events_joins_those_of_the_scenario() {
    let scenario = good(&format!(
        "{WORLD} [{{at: 1s, crash: db1}}, {{at: 9s, crash: db2}}]"
    ));
    let folder = tempfile::tempdir().unwrap();
    let load = |text| {
        let path = folder.path().join("more.yaml");
        std::fs::write(&path, text).unwrap();
        load_events(&path, &scenario, is("2s"))
    };
    for text in ["- {at: 2s, boot: db}", "events: [{at: 2s, boot: db}]"] {
        let events = load(text).unwrap().events;
        assert_eq!(
            (events.len(), &events[1].action),
            (3, &Action::Boot(vec![0]))
        );
    }
    let early = load("\n- {at: 1s, boot: db}").unwrap_err().to_string();
    assert!(early.contains("goes on from 2s") && early.contains("more.yaml:2:8"));
    let clash = load("- {at: 3s, crash: db2}").unwrap_err().to_string();
    assert!(clash.contains("already off") && clash.contains("full.yaml:5"));
}

#[test]
fn disks() {
    let scenario =
        good("hosts: {a: {disk: 100MB}, b: {disk: {mount: /var/db/, latency: 5ms, rate: 1Gbit}}}");
    let disk = |size, mount: &str, latency, rate| {
        Some(Disk {
            size: is(size),
            mount: mount.to_owned(),
            latency: is(latency),
            rate: is(rate),
            is_volatile: false,
        })
    };
    assert_eq!(
        host(&scenario, "a").disk,
        disk("96MiB", "/data", "100us", "4Gbit")
    );
    assert_eq!(
        host(&scenario, "b").disk,
        disk("1GiB", "/var/db", "5ms", "1Gbit")
    );
    refused(
        "hosts: {a: {disk: @}}",
        "
        {mount: »data} => an absolute path
        {mount: »/} => below `/`
        {size: »1MiB} => from 16MiB
        ",
    );
}

#[test]
fn a_radio_is_no_link() {
    refused(
        "hosts: [a, b]\nradios: {air: {members: [a, b], range: 9m, placement: {grid: 1m}}}\n@",
        "events: [{at: 1s, down: »air}] => a radio is no link",
    );
}
