//! Radios beside links: their plan, their place in the windows, and events.

use netlapse_net::{Mac, Plan};
use netlapse_units::{Span, Time};

use crate::frames::raw;
use crate::random::Dice;
use crate::repeatable::{Outcome, run_in_windows};
use crate::world::{World, ip, scenario, time};

/// Each `n` has a link and two radios; `far` has only the second radio.
const MIXED: &str = "
hosts: {n: {count: 4}, far: }
switches: [lan]
links: [{between: [n, lan], delay: 30us}]
radios:
  air: {members: n, rate: 54Mbit, range: 100m, placement: {grid: 80m}, loss: 10%}
  calm: {members: [far, n], mac: ideal, delay: 70us, range: 1km, placement: {grid: 1m}}
";

fn broadcast(world: &mut World, host: usize, port: u16, at: Time, size: usize) {
    let from = Mac([
        2,
        0,
        0,
        9,
        host.try_into().unwrap(),
        port.try_into().unwrap(),
    ]);
    let passage = (port, at, raw(from, Mac::BROADCAST, size));
    world.hosts[host].script.push_back(passage);
}

fn deaf_world(text: &str) -> World {
    let mut world = World::new(text);
    world.hosts.iter_mut().for_each(|host| host.is_deaf = true);
    world
}

#[test]
fn each_radio_has_a_subnet_and_comes_after_the_links() {
    let world = World::new(MIXED);
    let described = |host: &str| -> Vec<_> {
        let radios = world.plan.unwired(world.node(host)).iter();
        (radios.map(|it| format!("{} {} {}", it.port, it.name, it.addresses[0]))).collect()
    };
    assert_eq!(
        described("n2"),
        ["1 radio0 10.0.2.2/24", "2 radio1 10.0.3.3/24"]
    );
    assert_eq!(described("far"), ["0 radio0 10.0.3.1/24"]);
    assert_eq!(
        [world.address("n2"), world.address("far")],
        ["10.0.1.2", "10.0.3.1"].map(ip)
    );
    assert!(world.plan.forwards(world.node("far")));
}

#[test]
fn a_route_by_hand_may_lead_over_a_radio() {
    let plan = |via: &str| {
        Plan::new(&scenario(&format!(
            "hosts: {{a: {{routes: [{{to: 10.0.1.3/32, via: {via}}}]}}, b: , c: }}\n\
             radios: {{air: {{members: [a, b, c], range: 1m, placement: {{grid: 1m}}}}}}"
        )))
    };
    let route = plan("10.0.1.2").unwrap().unwired(0)[0].routes[0];
    assert_eq!(route.on("radio0"), "10.0.1.3/32 via 10.0.1.2 dev radio0");
    assert!(plan("10.0.1.1").unwrap_err().message.contains("itself"));
    assert!(plan("10.0.2.2").unwrap_err().message.contains("no subnet"));
}

#[test]
fn windows_and_checkpoints_change_nothing() {
    for seed in 0..20 {
        let busy = || {
            let (mut world, mut dice) = (deaf_world(MIXED), Dice::new(seed, "frames"));
            for host in 0..4 {
                let mut at = Time::ZERO;
                for _ in 0..40 {
                    at += Span::from_micros(dice.pick(&[0, 10, 50, 700]));
                    let (port, size) = (dice.pick(&[0, 1, 2]), dice.pick(&[14, 900]));
                    broadcast(&mut world, host, port, at, size);
                }
            }
            world
        };
        let mut whole = busy();
        whole.run("20ms");
        for port in 0..3 {
            assert!(whole.hosts[0].received.iter().any(|it| it.0 == port));
        }
        let split = run_in_windows(busy(), time("20ms"), &mut Dice::new(seed, "windows"));
        assert!(split == Outcome::of(whole, Vec::new()), "seed {seed}");
    }
}

#[test]
fn partitions_and_crashes_stop_frames() {
    for mac in ["dcf", "ideal"] {
        let mut world = deaf_world(&format!(
            "hosts: [a, b, c]\n\
             radios: {{air: {{members: [a, b, c], mac: {mac}, range: 9m, placement: {{grid: 1m}}}}}}\n\
             events: [{{at: 1s, partition: [[a], [b]]}}, {{at: 2s, heal: all}},\n\
                      {{at: 3s, crash: c}}, {{at: 4s, boot: c}}]"
        ));
        let mut heard = Vec::new();
        for event in world.scenario.events.clone() {
            world.network.apply(&event);
            broadcast(&mut world, 0, 0, event.at, 100);
            world.run("500ms");
            heard.push([1, 2].map(|id| std::mem::take(&mut world.hosts[id].received).len()));
        }
        assert_eq!(heard, [[0, 1], [1, 1], [1, 0], [1, 1]]);
    }
}
