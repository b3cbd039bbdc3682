//! Impairments, traces, multipath and hubs.

use std::collections::BTreeSet;

use netlapse_net::Mac;
use netlapse_scenario::{Aqm, Queue};

use crate::frames::raw;
use crate::world::World;

fn pair(settings: &str, more: &str) -> World {
    let mut world = World::new(&format!(
        "hosts: {{a: {{}}, b: {{moderation: off}}}}\nlinks: [{{between: [a, b], {settings}}}]\n{more}"
    ));
    world.hosts[1].is_deaf = true;
    world
}

/// Sends numbered frames, and returns each that arrives: its number and its time on the way.
fn survivors(world: &mut World, frames: u64, gap: &str) -> Vec<(u64, u64)> {
    let mut sent = Vec::new();
    for number in 1..=frames {
        let mut frame = raw(world.mac("a"), Mac::BROADCAST, 125);
        frame[14..22].copy_from_slice(&number.to_be_bytes());
        sent.push(world.network.now());
        world.send("a", frame);
        world.run(gap);
    }
    world.run("1s");
    let arrived = world.received("b").into_iter().map(|(_, time, frame)| {
        let number = u64::from_be_bytes(frame[14..22].try_into().unwrap());
        let start = sent[usize::try_from(number).unwrap() - 1];
        (number, (time - start).as_nanos())
    });
    arrived.collect()
}

fn numbers(survivors: &[(u64, u64)]) -> Vec<u64> {
    survivors.iter().map(|&(number, _)| number).collect()
}

#[test]
fn jitter_is_uniform_and_reorders_only_if_allowed() {
    let settings = "delay: 10ms, jitter: 4ms";
    let kept = survivors(&mut pair(settings, ""), 2000, "1ms");
    assert_eq!(numbers(&kept), (1..=2000).collect::<Vec<_>>());

    let mixed = survivors(
        &mut pair(&format!("{settings}, reorder: true"), ""),
        2000,
        "1ms",
    );
    assert!(!numbers(&mixed).is_sorted());
    let mut quarters = [0; 4];
    for (_, nanos) in mixed {
        quarters[usize::try_from((nanos - 6_001_000) / 2_000_001).unwrap()] += 1;
    }
    assert!(quarters.iter().all(|count| (430..570).contains(count)));
}

#[test]
fn burst_loss_has_the_rate_and_the_length_of_its_markov_chain() {
    let mut world = pair("burst_loss: {enter: 5%, leave: 20%}", "");
    let arrived = numbers(&survivors(&mut world, 20_000, "1ms"));
    let bursts = arrived.windows(2).filter(|it| it[1] > it[0] + 1).count();
    let lost = 20_000 - arrived.len();
    assert!((3600..4400).contains(&lost), "a fifth, not {lost}");
    assert!((45..55).contains(&(10 * lost / bursts)), "five a burst");
}

#[test]
fn listed_frames_are_lost_and_an_event_numbers_them_afresh() {
    let mut world = pair(
        "drop: [4, 2]",
        "events: [{at: 4.5ms, link: a-b, set: {drop: 2}}]",
    );
    assert_eq!(numbers(&survivors(&mut world, 8, "1ms")), [1, 3, 5, 6, 8]);
}

#[test]
fn a_share_of_frames_comes_twice() {
    let mut world = pair("duplicate: 25%", "");
    let arrived = numbers(&survivors(&mut world, 2000, "1ms"));
    assert!((2430..2570).contains(&arrived.len()));
    assert_eq!(BTreeSet::from_iter(arrived).len(), 2000);
    assert_eq!(world.wired().frames_inside(), 0);
}

#[test]
fn corruption_flips_one_bit_of_an_ip_packet_and_loses_other_frames() {
    let mut world = pair("corrupt: 100%", "");
    let sent = world.heading("a", "b", world.address("b")).udp(&[7; 99]);
    (0..50).for_each(|_| world.send("a", sent.clone()));
    world.send("a", raw(world.mac("a"), Mac::BROADCAST, 125));
    world.run("1s");
    let received = world.received("b");
    assert_eq!(received.len(), 50);
    for (_, _, frame) in received {
        let flips = frame.iter().zip(&sent).map(|(a, b)| (a ^ b).count_ones());
        assert_eq!((flips.sum::<u32>(), &frame[..14]), (1, &sent[..14]));
    }
    assert!(world.network.card(1, 0).verify_checksums);
    assert!(!pair("loss: 1%", "").network.card(1, 0).verify_checksums);
}

#[test]
fn a_trace_gives_1504_bytes_a_line_and_loops() {
    // The chances are at 2, 2, 5 and 10 ms of every 10.
    let mut world = pair("trace: steps.trace, queue: 7", "");
    let mut send = |sizes: &[usize], span| {
        for &size in sizes {
            world.send("a", raw(world.mac("a"), Mac::BROADCAST, size));
        }
        world.run(span);
        let arrivals = world.arrivals("b").into_iter();
        arrivals
            .map(|nanos| nanos / 1_000_000 - 1)
            .collect::<Vec<_>>()
    };
    assert_eq!(send(&[1514; 9], "30ms"), [2, 2, 5, 10, 12, 12, 15]);
    assert_eq!(send(&[762, 762, 762, 1514], "1s"), [30, 30, 32, 32]);
    assert_eq!(world.wired().counters(0, 0).dropped, 2);
}

#[test]
fn a_hosts_card_has_the_discipline_unless_a_trace_needs_the_queue() {
    let card = |settings| pair(settings, "").network.card(0, 0);
    let own = card("aqm: codel, ecn: true, queue: 50");
    assert!(matches!(own.aqm, Some(Aqm::Codel(_))) && own.ecn);
    let traced = card("aqm: codel, queue: 50, trace: steps.trace");
    assert_eq!((traced.aqm, traced.queue), (None, Queue::Packets(1000)));
}

#[test]
fn multipath_spreads_flows_over_equal_paths_and_keeps_each_on_one() {
    let loads = |multipath: bool| {
        let mut world = World::new(&format!(
            "multipath: {multipath}\nhosts: [a, b]\nrouters: {{r: {{}}, s: {{}}, m: {{count: 4}}}}
links: [{{between: [r, m], delay: {{each: [1ms, 1ms, 1ms, 2ms]}}}}, {{between: [m, s]}},
        {{between: [a, r]}}, {{between: [s, b]}}]"
        ));
        let frame = world.heading("a", "r", world.address("b")).udp(b"flow");
        let mut loads = [0; 4];
        for port in 0..300u16 {
            let mut frame = frame.clone();
            frame[..6].copy_from_slice(&world.plan.interfaces(world.node("r"))[4].mac.0);
            frame[34..36].copy_from_slice(&port.to_be_bytes());
            let before = world.counters();
            (0..3).for_each(|_| world.send("a", frame.clone()));
            world.run("20ms");
            let carried =
                |link: &usize| world.counters()[*link][0].packets - before[*link][0].packets;
            let path = (0..4).find(|link| carried(link) >= 3);
            loads[path.expect("one path has the whole flow")] += 1;
        }
        loads
    };
    assert_eq!(loads(false), [300, 0, 0, 0]);
    let [equal @ .., slower] = loads(true);
    assert!(equal.iter().all(|flows| (70..130).contains(flows)) && slower == 0);
}

/// Saturates a 10 Mbit hub for a second, and returns the frames that crossed and the collisions.
fn saturate_hub(senders: usize, size: usize) -> (usize, u64) {
    let mut world = World::new(&format!(
        "hosts: {{h: {{count: {senders}}}, ear: {{}}}}\nswitches: {{hub: {{shared: 10Mbit}}}}
links: [{{between: [h, hub], queue: 99999, delay: 1us}}, {{between: [ear, hub], delay: 1us}}]"
    ));
    for host in 1..=senders {
        let name = format!("h{host}");
        let frame = raw(world.mac(&name), world.mac("ear"), size);
        (0..1_250_000 / size.max(84)).for_each(|_| world.send(&name, frame.clone()));
    }
    world.run("1s");
    let collisions = world.counters().into_iter().map(|it| it[0].collisions);
    (world.received("ear").len(), collisions.sum())
}

#[test]
fn a_lone_station_gets_the_frame_rate_of_ethernet() {
    // With preamble, checksum and gap a frame takes 1,538 bytes; the propagation is 8 more.
    assert_eq!(saturate_hub(1, 1514), (1_250_000 / 1546, 0));
    // The last frame needs no gap.
    assert_eq!(saturate_hub(1, 20), ((1_250_000 + 12) / (84 + 8), 0));
}

#[test]
fn stations_on_a_hub_collide_and_share_one_capacity() {
    let (crossed, collisions) = saturate_hub(8, 1514);
    assert!((680..808).contains(&crossed), "{crossed}");
    assert!(collisions > 50, "{collisions}");
}
