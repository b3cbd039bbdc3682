//! Nothing depends on how time is split, on the order of hosts, or on checkpoints.

use std::ops::Range;

use netlapse_net::{Changes, Counters, Interface, Key, Mac, Report, Sample};
use netlapse_units::{Span, Time};

use crate::frames::{Heading, fragmentable, raw, who_has, with_traffic_class};
use crate::parts::run_in_parts;
use crate::random::Dice;
use crate::world::{Passage, World};

pub type Captured = (usize, usize, Time, Vec<u8>);

#[derive(Debug, PartialEq)]
pub struct Outcome {
    received: Vec<Vec<Passage>>,
    counters: Vec<[Counters; 2]>,
    captures: Vec<Captured>,
    report: Report,
    changes: Vec<Changes>,
    samples: Vec<Sample>,
}

impl Outcome {
    pub fn of(mut world: World, mut captures: Vec<Captured>) -> Self {
        take_captures(&mut world, &mut captures);
        // Only each tap's own are in order.
        captures.sort_by_key(|(tap, ..)| *tap);
        assert!(captures.is_sorted_by_key(|(tap, _, time, _)| (*tap, *time)));
        take_samples(&mut world, true);
        Self {
            counters: world.counters(),
            report: world.network.report(&world.scenario),
            changes: world.changes,
            samples: world.samples,
            received: world.hosts.into_iter().map(|host| host.received).collect(),
            captures,
        }
    }
}

pub fn take_captures(world: &mut World, captures: &mut Vec<Captured>) {
    (world.network).take_captures(|c| captures.push((c.tap, c.end, c.time, c.frame.to_vec())));
}

pub fn take_samples(world: &mut World, is_end: bool) {
    let samples = std::iter::from_fn(|| world.network.take_sample(is_end));
    world.samples.extend(samples);
}

/// With `is_wild`, it has every link model, background traffic and events.
fn busy_world(seed: u64, is_wild: bool) -> World {
    let mut dice = Dice::new(seed, "world");
    let text = dice.scenario(|dice| {
        let models = if is_wild {
            dice.link_models()
        } else {
            String::new()
        };
        format!(
            "{models}rate: {}, loss: {}, queue: {}, mtu: {}, pcap: {}",
            dice.pick(&["97Mbit", "1Gbit", "1Gbit", "400Gbit"]),
            dice.pick(&["0%", "0%", "5%"]),
            dice.pick(&["2", "4KiB", "1000"]),
            dice.pick(&[1280, 1500, 1500]),
            dice.pick(&[true, false]),
        )
    });
    let text = if is_wild { dice.enliven(&text) } else { text };
    let mut world = World::new(&format!("{text}\nsample: 130us"));
    let nodes = 0..world.scenario.nodes.len();
    let interfaces = nodes.flat_map(|node| world.plan.interfaces(node));
    let addressed: Vec<_> = interfaces
        .filter(|i| !i.addresses.is_empty())
        .cloned()
        .collect();
    for host in 0..world.hosts.len() {
        let mut time = Time::ZERO;
        for _ in 0..20 {
            time += Span::from_micros(dice.pick(&[0, 10, 50, 300]));
            let from = dice.pick(world.plan.interfaces(host));
            let frame = any_frame(&mut dice, &from, &addressed, is_wild);
            let copies = vec![(from.port, time, frame); dice.pick(&[1, 1, 1, 20])];
            world.hosts[host].script.extend(copies);
        }
    }
    world
}

fn any_frame(dice: &mut Dice, from: &Interface, all: &[Interface], is_wild: bool) -> Vec<u8> {
    let family = dice.below(from.addresses.len());
    let own = from.addresses[family];
    let near = all
        .iter()
        .filter(|i| own.contains(&i.addresses[family].addr()));
    let gateway = dice.pick(&near.collect::<Vec<_>>());
    let heading = Heading {
        macs: [from.mac, gateway.mac],
        ips: [own.addr(), dice.pick(all).addresses[family].addr()],
        hop_limit: dice.pick(&[1, 2, 64, 64]),
    };
    // These hosts have no qdisc to bound a rally that multiplies where links duplicate.
    let rally = |length: usize| {
        let mut payload = b"bounce".repeat(if is_wild { length.min(4) } else { length });
        payload.resize(6 * length, 0);
        heading.udp(&payload)
    };
    match dice.below(6) {
        0 => raw(from.mac, Mac::BROADCAST, dice.pick(&[14, 1250])),
        1 => who_has(from.mac, own.addr(), gateway.addresses[family].addr()),
        2 => heading.ping(b"ping"),
        3 if own.addr().is_ipv4() => fragmentable(heading.udp(&[1; 1400])),
        4 => with_traffic_class(rally(100), dice.pick(&[2, 1, 0xba, 0x22])),
        _ => rally(dice.pick(&[3, 200])),
    }
}

/// Runs as an engine would, but cuts limits and horizons short at random.
pub fn run_in_windows(mut world: World, stop: Time, dice: &mut Dice) -> Outcome {
    let count = world.hosts.len();
    let mut captures = Vec::new();
    let mut known_until = vec![Time::ZERO; count];
    // Kept up from `take_woken` alone, as an engine with many hosts must.
    let mut due: Vec<_> = (0..count).map(|host| world.next_due(host)).collect();
    while world.network.now() < stop {
        let pause = stop.min(world.next_scenario_event());
        if world.network.now() == pause {
            world.apply_event();
            for &host in &world.changes[world.changes.len() - 1].inboxes {
                due[host] = world.next_due(host);
            }
            known_until.fill(pause);
            continue;
        }
        let cut = |dice: &mut Dice, from: Time| match dice.below(3) {
            0 => pause.min(from + Span::from_nanos(1 + dice.below(40_000) as u64)),
            _ => pause,
        };
        let limit = cut(dice, world.network.now());
        let until = cut(dice, world.network.now()).min(*due.iter().min().unwrap());
        let earliest = world.network.earliest_arrival();
        let now = world.network.advance(until, limit);
        world.network.take_woken(|host, time| {
            // An event that drops a host's first frames names the next, which was known before.
            let is_known = time == due[host];
            assert!(
                time >= known_until[host] && (time >= earliest || is_known),
                "a delivery came late: {time}, after {} and {earliest}",
                known_until[host]
            );
            due[host] = due[host].min(time);
        });
        let common = world.network.common_horizon();
        for host in dice.shuffled(count) {
            assert_eq!(due[host], world.next_due(host));
            let own = world.network.horizon(host);
            assert!(now < common && common <= own);
            known_until[host] = known_until[host].max(own);
            let horizon = dice.pick(&[common, own, known_until[host]]);
            world.turn(host, horizon.min(cut(dice, now)));
            due[host] = world.next_due(host);
        }
        match dice.below(60) {
            0 => world.restore(&world.network.save()),
            1..20 => take_captures(&mut world, &mut captures),
            20..40 => take_samples(&mut world, false),
            _ => {}
        }
    }
    world.network.advance_to(stop);
    Outcome::of(world, captures)
}

fn check_samples_add_up(outcome: &Outcome) {
    let mut left = outcome.counters.clone();
    for row in outcome.samples.iter().flat_map(|it| &it.tables[1]) {
        let Key::Direction(direction) = row.key else {
            panic!("{row:?} is of no queue");
        };
        let values = row.values.map(|it| u64::try_from(it).unwrap());
        let [waited, peak, _, packets, bytes, dropped, _] = values;
        let counters = &mut left[direction / 2][direction % 2];
        counters.packets -= packets;
        counters.bytes -= bytes;
        counters.dropped -= dropped;
        assert!(waited <= peak * 130_000);
    }
    let mut left = left.iter().flatten();
    assert!(left.all(|it| (it.packets, it.bytes, it.dropped) == (0, 0, 0)));
}

/// Runs each seed instant by instant, and `repeats` times in random windows.
fn compare(seeds: Range<u64>, is_wild: bool, repeats: usize) -> Vec<Outcome> {
    let compare = |seed| {
        let mut dice = Dice::new(seed, "windows");
        // The short runs stop with frames in queues and on wires. The long one outlasts the waits
        // for neighbours, which take up to 3 s at each hop of a rally, and again for an error.
        let span = dice.pick(&["700us", "2ms", "10min"]);
        let mut reference = busy_world(seed, is_wild);
        reference.run(span);
        let mut captures = Vec::new();
        take_captures(&mut reference, &mut captures);
        let is_long = span == "10min";
        if is_long {
            let network = &reference.network;
            assert_eq!(network.next_event(), Time::MAX, "seed {seed} never rests");
            assert_eq!(
                reference.wired().frames_inside(),
                0,
                "seed {seed} leaks frames"
            );
        }
        let expected = Outcome::of(reference, captures);
        if is_long {
            check_samples_add_up(&expected);
        }
        for _ in 0..repeats {
            let world = busy_world(seed, is_wild);
            let outcome = run_in_windows(world, span.parse().unwrap(), &mut dice);
            assert!(outcome == expected, "seed {seed} differs");
        }
        expected
    };
    seeds.map(compare).collect()
}

fn total(outcomes: &[Outcome], of: fn(&Counters) -> u64) -> u64 {
    let links = outcomes.iter().flat_map(|outcome| &outcome.counters);
    links.flatten().map(of).sum()
}

#[test]
fn windows_host_order_and_checkpoints_change_nothing() {
    let outcomes = compare(0..60, false, 2);
    let delivered: usize = outcomes
        .iter()
        .flat_map(|it| &it.received)
        .map(Vec::len)
        .sum();
    assert!(delivered > 5000 && total(&outcomes, |it| it.dropped) > 500);
}

/// In parts, which can run side by side.
mod nor_do_they_with_events_link_models_and_background_traffic {
    macro_rules! parts {
        ($($name:ident: $seeds:expr),*) => {$(
            #[test]
            fn $name() {
                super::compare($seeds, true, 2);
            }
        )*};
    }
    parts!(a: 0..20, b: 20..40, c: 40..60, d: 60..80, e: 80..100, f: 100..120);
}

#[test]
fn nor_does_dividing_the_network_over_ranks() {
    for seed in 0..12 {
        let (world, stop) = (|| busy_world(seed, true), Time::from_millis(1));
        let mut whole = world();
        whole.run("1ms");
        let divided = run_in_parts(world, stop, &mut Dice::new(seed, "parts"));
        assert!(divided == Outcome::of(whole, Vec::new()), "seed {seed}");
    }
}

#[test]
fn those_seeds_meet_every_kind_of_trouble() {
    let outcomes = compare(0..120, true, 0);
    let traffic = outcomes.iter().flat_map(|it| &it.report.traffic);
    assert!(traffic.map(|it| it.counters.received).sum::<u64>() > 1000);
    assert!(total(&outcomes, |it| it.marked) > 10 && total(&outcomes, |it| it.collisions) > 100);
    let changes = || outcomes.iter().flat_map(|it| &it.changes);
    assert!(changes().filter(|it| !it.routes.is_empty()).count() > 20);
    assert!(changes().filter(|it| !it.inboxes.is_empty()).count() > 20);
}
