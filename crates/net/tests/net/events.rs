//! Links that fail and change, partitions, and hosts that are off.

use netlapse_net::{Changes, Mac, Route};
use netlapse_scenario::Queue;

use crate::frames::{Meaning, raw};
use crate::world::{World, time};

fn broadcast(world: &mut World, from: &str) {
    world.send(from, raw(world.mac(from), Mac::BROADCAST, 125));
}

fn texts(routes: &[Route]) -> Vec<String> {
    routes.iter().map(Route::to_string).collect()
}

/// The hop limit with which a datagram from `a`, by way of `r`, reaches `b`.
fn hop_limit_at_b(world: &mut World) -> Option<u8> {
    let heading = world.heading("a", "r", world.address("b"));
    world.send("a", heading.udp(b"hello"));
    world.run("1s");
    world.heard("b").iter().find_map(|heard| match heard {
        Meaning::Udp { hop_limit, .. } => Some(*hop_limit),
        _ => None,
    })
}

fn triangle(events: &str) -> World {
    World::new(&format!(
        "hosts: [a, b]\nrouters: [r, s, t]\nevents: {events}\nlinks:
  - {{between: [a, r]}}
  - {{between: [r, s], name: direct}}
  - {{between: [r, t], name: detour}}
  - {{between: [t, s]}}
  - {{between: [s, b]}}"
    ))
}

#[test]
fn a_downed_link_loses_what_is_on_it_and_reports_both_ports() {
    let mut world = World::new(
        "hosts: [a, b]\nlinks: [{between: [a, b], delay: 10ms, rate: 1Mbit}]
events: [{at: 11.5ms, down: a-b}, {at: 20ms, up: a-b}]",
    );
    (0..20).for_each(|_| broadcast(&mut world, "a"));
    world.run("15ms");
    assert!(!world.network.card(0, 0).carrier);
    broadcast(&mut world, "a");
    world.run("15ms");
    broadcast(&mut world, "a");
    world.run("1s");
    assert_eq!(world.arrivals("b"), [11_000_000, 41_000_000]);
    assert_eq!(world.wired().counters(0, 0).dropped, 20);
    assert_eq!(world.changes[0].ports, [(0, 0), (1, 0)]);
    assert_eq!(world.changes[0].inboxes, [1]);
    assert_eq!(world.changes[1].ports, [(0, 0), (1, 0)]);
    assert_eq!(world.wired().frames_inside(), 0);
}

#[test]
fn routers_follow_failures_and_delays_also_after_a_checkpoint() {
    let mut world = triangle(
        "[{at: 0.9s, down: direct}, {at: 1.9s, down: detour}, {at: 2.9s, up: [direct, detour]},
          {at: 3.9s, link: direct, set: {delay: 5ms}}]",
    );
    let mut seen = Vec::new();
    for _ in 0..5 {
        seen.push(hop_limit_at_b(&mut world));
        world.restore(&world.network.save());
    }
    assert_eq!(seen, [Some(62), Some(61), None, Some(62), Some(61)]);
    assert!(world.changes.iter().all(|it| *it == Changes::default()));
}

#[test]
fn hosts_are_told_of_routes_round_a_failure_even_to_its_own_addresses() {
    let mut world = World::new(
        "hosts: [a, b, c]\nlinks: [{between: [a, b]}, {between: [b, c]}, {between: [a, c]}]
events: [{at: 1s, down: a-b}, {at: 2s, up: a-b}]",
    );
    world.run("3s");
    let [down, up] = [0, 1].map(|event| &world.changes[event].routes[0]);
    assert_eq!(texts(&down.removed), ["10.0.2.0/24 via 10.0.1.2 dev eth0"]);
    let detours = [
        "10.0.2.0/24 via 10.0.3.2 dev eth1",
        "10.0.1.2/32 via 10.0.3.2 dev eth1",
    ];
    assert_eq!(texts(&down.added), detours);
    assert_eq!((&up.removed, &up.added), (&down.added, &down.removed));
}

#[test]
fn a_host_cut_from_a_switch_reaches_that_subnet_by_another_gateway() {
    let mut world = World::new(
        "hosts: [a, b, c]\nswitches: [s]\nevents: [{at: 1s, down: a-s}]
links: [{between: [a, s]}, {between: [b, s]}, {between: [c, s]}, {between: [a, b]}]",
    );
    world.run("2s");
    let halves = [
        "10.0.1.0/25 via 10.0.2.2 dev eth1",
        "10.0.1.128/25 via 10.0.2.2 dev eth1",
    ];
    assert_eq!(texts(&world.network.plan().routes(0)), halves);
    let of_c = texts(&world.network.plan().routes(2));
    assert!(of_c.contains(&"10.0.1.1/32 via 10.0.1.2 dev eth0".to_owned()));
}

#[test]
fn routes_go_round_a_host_that_is_off() {
    let mut world = World::new(
        "hosts: [a, b, c, d]\nevents: [{at: 1s, crash: b}, {at: 2s, boot: b}]\nlinks:
  [{between: [a, b]}, {between: [b, d]}, {between: [a, c], delay: 2ms}, {between: [c, d]}]",
    );
    let mut ports = Vec::new();
    for _ in 0..3 {
        world.run("0.9s");
        ports.push(world.network.plan().routes(0)[0].port);
    }
    assert_eq!(ports, [0, 1, 0]);
    let mut told = world.changes.iter().flat_map(|it| &it.routes);
    assert!(told.all(|change| change.host != 1));
}

#[test]
fn the_spanning_tree_takes_up_its_spare_link() {
    let mut world = World::new(
        "hosts: [a, b]\nswitches: [s, t]\nevents: [{at: 0.5s, down: near}, {at: 1.5s, up: near}]
links: [{between: [a, s]}, {between: [b, t]}, {between: [s, t], name: near},
        {between: [s, t], name: far, delay: 5ms}]",
    );
    broadcast(&mut world, "b");
    for _ in 0..3 {
        world.send("a", raw(world.mac("a"), world.mac("b"), 125));
        world.run("1s");
    }
    let expected = [3_003_000, 1_007_003_000, 2_003_003_000];
    assert_eq!(world.arrivals("b"), expected);
}

#[test]
fn a_shorter_delay_shortens_the_lookahead_and_overtakes_nothing() {
    let mut world = World::new(
        "hosts: [a, b]\nlinks: [{between: [a, b], delay: 10ms}]
events: [{at: 1ms, link: a-b, set: {delay: 1ms, forward: {rate: 1Mbit, queue: 5}}}]",
    );
    for span in ["2ms", "18ms", "1s"] {
        broadcast(&mut world, "a");
        world.run(span);
    }
    assert_eq!(world.arrivals("b"), [10_001_000, 10_001_000, 22_000_000]);
    assert_eq!(world.network.lookahead(), time("1.000112ms").since_zero());
    assert_eq!(world.changes[0].ports, [(0, 0)]);
    assert_eq!(world.network.card(0, 0).queue, Queue::Packets(5));
}

#[test]
fn a_partition_parts_its_sides_and_no_other_host() {
    let mut world = World::new(
        "hosts: {h: {count: 4}}\nswitches: [s]\nlinks: [{between: [h, s]}]
events: [{at: 1.5ms, partition: [[h1, h2], h3]}, {at: 2.5s, heal: all}]",
    );
    let mut reached = |from| {
        broadcast(&mut world, from);
        world.run("1s");
        ["h1", "h2", "h3", "h4"].map(|host| world.received(host).len())
    };
    assert_eq!(reached("h1"), [0, 1, 0, 1], "it was on the last link");
    assert_eq!(reached("h3"), [0, 0, 0, 1]);
    assert_eq!(reached("h4"), [1, 1, 1, 0]);
    assert_eq!(reached("h3"), [1, 1, 0, 1]);
}

#[test]
fn a_partition_is_silent_and_holds_through_a_forwarding_host() {
    let mut world = triangle("[{at: 0s, partition: [a, b]}]");
    assert_eq!(hop_limit_at_b(&mut world), None);
    world.run("10s");
    assert_eq!(world.heard("a"), []);

    let mut world = World::new(
        "hosts: [a, b, g]\nlinks: [{between: [g, b]}, {between: [a, g]}]
events: [{at: 0s, partition: [a, b]}]",
    );
    let own = world.heading("g", "b", world.address("b"));
    let mut forwarded = own;
    forwarded.ips[0] = world.address("a");
    world.send("g", forwarded.udp(b"from a"));
    world.send("g", own.udp(b"from g"));
    world.run("1s");
    let heard = world.heard("b");
    assert!(matches!(&heard[..], [Meaning::Udp { payload, .. }] if payload == b"from g"));
}

#[test]
fn a_host_that_is_off_neither_hears_nor_empties_its_card() {
    let mut world = World::new(
        "hosts: [a, b]\nlinks: [{between: [a, b], delay: 10ms, rate: 1Mbit}]
events: [{at: 1.5ms, crash: a}, {at: 1.5s, boot: a}]",
    );
    (0..5).for_each(|_| broadcast(&mut world, "a"));
    for is_off in [true, false, false] {
        broadcast(&mut world, "b");
        world.run("1s");
        assert_eq!(world.network.is_off(0), is_off);
    }
    assert_eq!(world.arrivals("b"), [11_000_000, 12_000_000]);
    assert_eq!(world.arrivals("a"), [2_011_000_000]);
    assert!(world.changes.iter().all(|it| it.ports.is_empty()));
}
