//! An ATM network that is divided at random, with every kind of circuit, queue and event.

use netlapse_net::Mac;
use netlapse_units::{Span, Time};

use crate::frames::raw;
use crate::parts::run_in_parts;
use crate::random::Dice;
use crate::repeatable::Outcome;
use crate::world::{World, time};

fn world(seed: u64) -> World {
    let mut dice = Dice::new(seed, "cells");
    let ends = ["a, west", "b, east", "tv, west", "far, east", "west, east"];
    let links = (0..).zip(ends).map(|(number, ends)| {
        format!(
            "{{between: [{ends}], name: l{number}, delay: {}, loss: {}, corrupt: {}, pcap: {}}}",
            dice.pick(&["0s", "150us", "3ms"]),
            dice.pick(&["0%", "0%", "1%"]),
            dice.pick(&["0%", "0%", "1%"]),
            dice.pick(&[false, true]),
        )
    });
    let links = Vec::from_iter(links).join(", ");
    let [down, slowed] = [(); 2].map(|()| dice.below(ends.len()));
    let mut world = World::new(&format!(
        "sample: 700us
until: 1s
hosts: [a, b]
atm:
  rate: 20000cps
  queueing: {}
  queue: {}
  feedback: {}
  endpoints: [tv, far]
  switches: [west, east]
  links: [{links}]
  circuits:
    data: {{from: a, to: b, class: {}, queue: 4, pcap: true}}
    film: {{from: tv, to: far, class: abr, nrm: 3, source: {{size: 200B, stop: 22ms}},
           reverse: {{source: {{cells: 40}}}}}}
    news: {{from: tv, to: b, class: cbr, pcr: 3000cps, source: {{start: 5ms, stop: 9ms}}}}
events:
  - {{at: 8ms, down: l{down}}}
  - {{at: 9ms, up: l{down}}}
  - {{at: 12ms, link: l{slowed}, set: {{delay: 40us}}}}
  - {{at: 15ms, partition: [[a], [b]]}}
  - {{at: 17ms, heal: all}}
  - {{at: 26ms, crash: b}}",
        dice.pick(&["shared", "per-circuit", "per-class"]),
        dice.pick(&[8, 200]),
        dice.pick(&["erica", "{kind: eprca, high: 6}", "{kind: efci, high: 4}"]),
        dice.pick(&["abr", "ubr"]),
    ));
    for host in &mut world.hosts {
        let mut at = Time::ZERO;
        host.is_deaf = true;
        for _ in 0..25 {
            at += Span::from_micros(dice.pick(&[0, 300, 1_000]));
            let frame = raw(
                Mac([2, 0, 0, 9, 9, 9]),
                Mac::BROADCAST,
                dice.pick(&[60, 400]),
            );
            host.script.push_back((0, at, frame));
        }
    }
    world
}

#[test]
fn parts_give_the_whole_networks_cells_samples_and_captures() {
    for seed in 0..24 {
        let mut dice = Dice::new(seed, "parts");
        // The short runs stop with cells in queues and on lines.
        let stop = dice.pick(&["19ms", "50ms"]);
        let mut whole = world(seed);
        whole.run(stop);
        assert!(whole.hosts.iter().any(|it| !it.received.is_empty()));
        let divided = run_in_parts(|| world(seed), time(stop), &mut dice);
        assert!(divided == Outcome::of(whole, Vec::new()), "seed {seed}");
    }
}
