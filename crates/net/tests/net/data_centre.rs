//! Step marking, DualPI2, classes, shared buffers, pauses, and traces of delay and loss.

use netlapse_net::Mac;

use crate::frames::{raw, traffic_class, with_traffic_class};
use crate::world::{Passage, World};

const ECT1: u8 = 1;
const ECT0: u8 = 2;
const CE: u8 = 3;
const EF: u8 = 46 << 2;
const CS1: u8 = 8 << 2;
const FULL: usize = 1514;

/// `a` and `b` send at 10 Gbit/s through `s`, whose ports to `c` and `d` have 1 Gbit/s.
fn star(switch: &str, port: &str) -> World {
    let mut world = World::new(&format!(
        "hosts: {{a: {{}}, b: {{}}, c: {{moderation: off}}, d: {{moderation: off}}}}
switches: {{s: {{{switch}}}}}\nlinks:
  - {{between: [a, s], delay: 5us, rate: 10Gbit}}
  - {{between: [b, s], delay: 5us, rate: 10Gbit}}
  - {{between: [s, c], delay: 5us, {port}}}
  - {{between: [s, d], delay: 5us}}"
    ));
    learn(&mut world, &["c", "d"]);
    world
}

fn learn(world: &mut World, hosts: &[&str]) {
    world.hosts.iter_mut().for_each(|host| host.is_deaf = true);
    for host in hosts {
        world.send(host, raw(world.mac(host), Mac::BROADCAST, 60));
    }
    world.run("1ms");
    (world.hosts.iter_mut()).for_each(|host| host.received.clear());
}

fn burst(world: &mut World, [from, to]: [&str; 2], class: u8, count: usize) {
    let frame = (world.heading(from, to, world.address(to))).udp(&[0; FULL - 42]);
    (0..count).for_each(|_| world.send(from, with_traffic_class(frame.clone(), class)));
}

fn count(frames: &[Passage], class: u8) -> usize {
    frames
        .iter()
        .filter(|it| traffic_class(&it.2) == class)
        .count()
}

fn dropped(world: &World) -> u64 {
    world.counters().iter().flatten().map(|it| it.dropped).sum()
}

#[test]
fn a_step_marks_beyond_its_threshold_and_drops_nothing() {
    // Frame 24 is the first to find more than 20 waiting, and frame 23 the first to wait that long.
    for (threshold, marked) in [("20", 126), ("30280B", 126), ("242.24us", 127)] {
        for (class, marked) in [(ECT0, marked), (0, 0)] {
            let mut world = star("", &format!("aqm: {{kind: step, threshold: {threshold}}}"));
            burst(&mut world, ["a", "c"], class, 150);
            world.run("1s");
            let frames = world.received("c");
            assert_eq!(
                (frames.len(), count(&frames, CE)),
                (150, marked),
                "{threshold}"
            );
        }
    }
}

#[test]
fn dualpi2_lets_l4s_pass_a_classic_queue_and_marks_it_at_twice_the_root_of_the_drops() {
    let mut world = star("", "aqm: dualpi2, rate: 12.112Mbit");
    // A frame takes 1 ms, and 21 come in the time of 20. So the queue settles where 1 in 19 of the
    // classic ones is dropped.
    let step = |world: &mut World| {
        for turn in 0..20 {
            burst(world, ["a", "c"], 0, usize::from(turn > 0));
            burst(world, ["b", "c"], ECT1, usize::from(turn % 10 == 0));
            world.run("1ms");
        }
    };
    (0..500).for_each(|_| step(&mut world));
    let (_, before) = (world.received("c"), dropped(&world));
    (0..200).for_each(|_| step(&mut world));
    let frames = world.received("c");
    assert!((195..=205).contains(&(dropped(&world) - before)));
    assert_eq!(count(&frames, ECT1) + count(&frames, CE), 400);
    // 2 * sqrt(1 / 19) is 46%.
    assert!(
        (175..=195).contains(&count(&frames, CE)),
        "{}",
        count(&frames, CE)
    );

    let start = world.network.now();
    burst(&mut world, ["b", "c"], EF | ECT1, 1);
    burst(&mut world, ["b", "c"], EF, 1);
    world.run("1s");
    let probes = world
        .received("c")
        .into_iter()
        .filter(|it| traffic_class(&it.2) >= EF);
    let waits: Vec<_> = probes
        .map(|it| (it.1 - start).as_nanos() / 1_000_000)
        .collect();
    assert!(matches!(waits[..], [0..=3, 13..=19]), "{waits:?}");
}

#[test]
fn a_strict_class_goes_first_and_the_others_share_by_weight() {
    let mut world = star(
        "",
        "classes: [{dscp: EF}, {dscp: CS1, weight: 3}, {weight: 1}]",
    );
    burst(&mut world, ["a", "c"], 0, 400);
    burst(&mut world, ["b", "c"], CS1, 400);
    burst(&mut world, ["b", "c"], EF, 50);
    world.run("1s");
    let frames = world.received("c");
    let first = frames
        .iter()
        .position(|it| traffic_class(&it.2) == EF)
        .unwrap();
    assert_eq!(count(&frames[first..first + 50], EF), 50);
    let shared = &frames[first + 50..][..400];
    assert_eq!((count(shared, CS1), count(shared, 0)), (300, 100));
    assert_eq!(frames.len(), 850);
}

#[test]
fn a_queue_gets_its_dynamic_share_of_the_buffer() {
    // With `alpha` a and n full queues, each holds a / (1 + a * n) of the buffer.
    for (alpha, ports, share) in [(1, 1, 150), (1, 2, 100), (4, 1, 240), (4, 2, 133)] {
        let mut world = star(
            &format!("buffer: {{size: {}B, alpha: {alpha}}}", 300 * FULL),
            "",
        );
        burst(&mut world, ["a", "c"], 0, 2000);
        burst(&mut world, ["b", "d"], 0, 2000 * (ports - 1));
        world.run("2425us");
        world.received("c");
        world.run("1s");
        let left = world.received("c").len();
        assert!(left.abs_diff(share) <= 2, "{alpha} {ports}: {left}");
    }
}

#[test]
fn pauses_lose_nothing_and_keep_the_link_full() {
    for (pfc, is_lossless) in [("true", true), ("{dscp: EF}", true), ("{dscp: CS1}", false)] {
        let mut world = star(&format!("buffer: 50kB, pfc: {pfc}"), "");
        burst(&mut world, ["a", "c"], EF, 2000);
        burst(&mut world, ["b", "c"], EF, 2000);
        world.run("1s");
        assert_eq!(dropped(&world) == 0, is_lossless);
        assert_eq!(world.received("a").is_empty(), !is_lossless);
        let times = world.arrivals("c");
        assert!(times.windows(2).all(|it| it[1] - it[0] == 12_112));
        assert_eq!(world.wired().frames_inside(), 0);
    }
}

#[test]
fn a_written_queue_limits_only_frames_that_may_be_lost() {
    for (class, aqm, least_heard) in [
        (EF, "none", 500),
        (EF, "{kind: fq_codel, target: 1s}", 500),
        (EF, "dualpi2", 500),
        (CS1, "none", 0),
    ] {
        let port = format!("queue: 5, aqm: {aqm}");
        let mut world = star("buffer: 50kB, pfc: {dscp: EF}", &port);
        burst(&mut world, ["a", "c"], class, 500);
        world.run("1s");
        // A tenth leaves while the burst lasts, and then what the queue holds.
        assert_eq!(world.received("c").len(), least_heard.max(55), "{aqm}");
    }
}

#[test]
fn a_pause_spreads_upstream_and_holds_only_its_class() {
    let victim_done = |classes: &str| {
        let mut world = World::new(&format!(
            "hosts: [a, b, c, d]\nswitches: {{s: &s {{buffer: 100kB, pfc: true}}, t: *s}}\nlinks:
  - {{between: [a, s], delay: 5us}}
  - {{between: [b, s], delay: 5us}}
  - {{between: [s, t], delay: 5us, rate: 10Gbit, classes: {classes}}}
  - {{between: [t, c], delay: 5us, rate: 10Mbit}}
  - {{between: [t, d], delay: 5us}}"
        ));
        learn(&mut world, &["c", "d"]);
        burst(&mut world, ["a", "c"], CS1, 300);
        world.run("5ms");
        burst(&mut world, ["b", "d"], 0, 200);
        world.run("1s");
        assert_eq!((dropped(&world), world.received("c").len()), (0, 300));
        world.arrivals("d").last().unwrap() / 1_000_000
    };
    assert!(victim_done("none") > 50);
    assert_eq!(victim_done("[{dscp: CS1, weight: 1}]"), 8);
}

#[test]
fn delay_and_loss_follow_their_trace_and_frames_stay_in_order() {
    let mut world = World::new(
        "hosts: [a, b]\nlinks: [{between: [a, b], trace: {delay: delays.csv, loss: delays.csv}}]",
    );
    for gap in ["95ms", "10ms", "45ms", "100ms", "100ms", "10s", "1s"] {
        world.send("a", raw(world.mac("a"), Mac::BROADCAST, 125));
        world.run(gap);
    }
    let micros = world.arrivals("b").into_iter().map(|it| it / 1000 - 1);
    let expected = [30_000, 125_000, 125_000, 160_000, 370_500, 10_370_500];
    assert_eq!(Vec::from_iter(micros), expected);
}
