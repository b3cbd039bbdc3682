use netlapse_net::Mac;

use crate::frames::{is_at, raw, sender, who_has};
use crate::world::{World, ip};

/// Four hosts on a ring of switches whose slowest link is the third.
fn ring(ip: &str) -> World {
    World::new(&format!(
        "ip: {ip}\nhosts: {{a: {{}}, b: {{}}, c: {{}}, d: {{}}}}\nswitches: [s, t, u]\nlinks:
  - {{between: [s, t]}}
  - {{between: [t, u]}}
  - {{between: [u, s], delay: 2ms}}
  - {{between: [s, t], name: spare}}
  - {{between: [a, s]}}
  - {{between: [b, s]}}
  - {{between: [c, t]}}
  - {{between: [d, u]}}"
    ))
}

/// Sends a frame and names the host of each delivery, but for answers.
fn hearers(world: &mut World, from: &str, frame: Vec<u8>) -> String {
    let source = sender(&frame);
    world.send(from, frame);
    world.run("1s");
    assert_eq!(world.wired().frames_inside(), 0);
    ["a", "b", "c", "d"]
        .map(|name| {
            name.repeat(
                world
                    .received(name)
                    .iter()
                    .filter(|it| sender(&it.2) == source)
                    .count(),
            )
        })
        .concat()
}

#[test]
fn a_broadcast_reaches_everyone_once_despite_loops() {
    let mut world = ring("v4");
    let blocked: Vec<_> = (0..8).filter(|&link| world.plan.is_blocked(link)).collect();
    assert_eq!(blocked, [2, 3]);
    let frame = raw(world.mac("a"), Mac::BROADCAST, 60);
    assert_eq!(hearers(&mut world, "a", frame.clone()), "bcd");

    world.send("a", frame);
    world.run("1.5ms");
    assert_eq!(
        world.wired().frames_inside(),
        1,
        "the copies share a buffer"
    );
}

#[test]
fn a_switch_learns_follows_a_move_and_forgets() {
    let mut world = ring("v4");
    let (a, b, d) = (world.mac("a"), world.mac("b"), world.mac("d"));
    assert_eq!(hearers(&mut world, "d", raw(d, a, 60)), "abc");
    assert_eq!(hearers(&mut world, "a", raw(a, d, 60)), "d");
    assert_eq!(hearers(&mut world, "a", raw(a, a, 60)), "");
    assert_eq!(hearers(&mut world, "c", raw(d, Mac::BROADCAST, 60)), "abd");
    assert_eq!(hearers(&mut world, "b", raw(b, d, 60)), "c");
    world.run("300s");
    assert_eq!(hearers(&mut world, "b", raw(b, d, 60)), "acd");
}

#[test]
fn a_question_for_a_planned_address_goes_to_its_owner_alone() {
    for (version, unplanned) in [("v4", "10.0.1.99"), ("v6", "fd00:0:0:1::99")] {
        let mut world = ring(version);
        for from in ["a", "b", "c", "d"] {
            let (mac, own) = (world.mac(from), world.address(from));
            for to in ["a", "b", "c", "d"].into_iter().filter(|&to| to != from) {
                let question = who_has(mac, own, world.address(to));
                assert_eq!(hearers(&mut world, from, question), to);
            }
            let flooded = hearers(&mut world, from, who_has(mac, own, ip(unplanned)));
            assert_eq!(flooded, "abcd".replace(from, ""));
        }
    }
}

#[test]
fn link_local_addresses_are_planned_too() {
    let mut world = ring("v4");
    let [own, target] = ["a", "c"].map(|name| world.mac(name).link_local().into());
    let question = who_has(world.mac("a"), own, target);
    world.send("a", question);
    world.run("10ms");
    let heard = ["b", "c", "d"].map(|name| world.received(name).len());
    assert_eq!(heard, [0, 1, 0]);
}

#[test]
fn a_question_that_its_owner_leaves_unanswered_reaches_everyone_once() {
    for version in ["v4", "v6"] {
        for (from, owner) in [("a", "b"), ("a", "c"), ("a", "d"), ("d", "a"), ("c", "d")] {
            let mut world = ring(version);
            let silent = world.node(owner);
            world.hosts[silent].is_deaf = true;
            let question = who_has(world.mac(from), world.address(from), world.address(owner));
            assert_eq!(
                hearers(&mut world, from, question),
                "abcd".replace(from, "")
            );
        }
    }
}

#[test]
fn an_announcement_floods_and_ends_the_steering_of_an_address_that_moved() {
    for version in ["v4", "v6"] {
        let mut world = ring(version);
        let moving = world.address("d");
        let announcement = |mac| match version {
            "v4" => who_has(mac, moving, moving),
            _ => is_at(
                [mac, Mac([0x33, 0x33, 0, 0, 0, 1])],
                [moving, ip("ff02::1")],
            ),
        };
        let question = who_has(world.mac("a"), world.address("a"), moving);
        let (c, d) = (world.mac("c"), world.mac("d"));
        assert_eq!(hearers(&mut world, "d", announcement(d)), "abc");
        assert_eq!(hearers(&mut world, "a", question.clone()), "d");
        assert_eq!(hearers(&mut world, "c", announcement(c)), "abd");
        assert_eq!(hearers(&mut world, "a", question), "bcd");
    }
}
