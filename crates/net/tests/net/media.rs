//! A medium that the crate knows nothing of: one `impl`, and one line that registers it.

use netlapse_net::*;
use netlapse_netkit::{Each, Inbox, Persist, SavedFrames};
use netlapse_scenario::{Action, Event, NodeId, Scenario};
use netlapse_units::{Rate, Span, Time};

use crate::frames::raw;
use crate::parts::run_in_parts;
use crate::random::Dice;
use crate::repeatable::{Outcome, run_in_windows};
use crate::world::{World, scenario, time};

const TRIP: Span = Span::from_micros(40);
const INTERVAL: Span = Span::from_millis(1);

/// A pneumatic tube between the first two hosts.
#[derive(Debug)]
struct Tube {
    ports: [u16; 2],
    /// By sender: what has not set out, and what has and is yet to be captured and counted.
    queues: [[Inbox; 3]; 2],
    inboxes: [Inbox; 2],
    wakes: Wakes,
    is_sampled: bool,
}

impl Tube {
    fn first_in(&self, queue: usize) -> (Time, NodeId) {
        let [a, b] = [0, 1].map(|host| (self.queues[host][queue].next_time(), host));
        a.min(b)
    }
}

impl Medium for Tube {
    type Saved = (Each<Each<SavedFrames>>, Each<SavedFrames>);

    fn name() -> &'static str {
        "tube"
    }

    fn is_in(scenario: &Scenario) -> bool {
        scenario.host_count() >= 2
    }

    fn segments(scenario: &Scenario) -> Vec<Segment<'_>> {
        let card = Card::plain(Rate::from_bits_per_second(9_600), 576, 4);
        vec![Segment {
            name: "post",
            place: scenario.nodes[0].place,
            number: 0,
            prefix: "tube",
            members: vec![(0, card), (1, card)],
            relays: false,
        }]
    }

    fn taps<'a>(_: &'a Scenario, _: &Plan) -> Vec<Tap<'a>> {
        let (name, is_on, content) = ("post", true, Content::Frames);
        vec![Tap {
            name,
            is_on,
            content,
        }]
    }

    fn tables(_: &Scenario) -> Vec<Table> {
        let names = [["post", "a", "b"], ["post", "b", "a"]];
        vec![Table {
            file: "tubes.csv",
            budget: "tubes",
            keys: Keys::directions("tube", names.into_iter()),
            columns: &[Column::Sum("capsules")],
        }]
    }

    fn new(_: &Scenario, plan: &Plan) -> Self {
        Self {
            ports: [0, 1].map(|host| plan.unwired_on::<Self>(host)[0].port),
            queues: Default::default(),
            inboxes: Default::default(),
            wakes: Wakes::default(),
            is_sampled: true,
        }
    }

    fn send(&mut self, host: NodeId, _: u16, time: Time, frame: &[u8]) {
        self.queues[host][0].put(time, frame.into());
    }

    fn next_event(&self) -> Time {
        self.first_in(0).0
    }

    fn step(&mut self, common: &mut Common, quiet_until: Time, limit: Time) -> u32 {
        let (_, from) = self.first_in(0);
        let [waiting, logs @ ..] = &mut self.queues[from];
        let Some((time, frame)) = waiting.pop_before(quiet_until.min(limit)) else {
            return 0;
        };
        for log in &mut logs[..1 + usize::from(self.is_sampled)] {
            log.put(time, frame.clone());
        }
        if !common.barriers.stop_from(from, &frame, 1 - from) {
            self.inboxes[1 - from].put(time + TRIP, frame);
            self.wakes.note(1 - from, time + TRIP);
        }
        1
    }

    fn wakes(&mut self) -> &mut Wakes {
        &mut self.wakes
    }

    fn first_delivery(&self, host: NodeId) -> Option<Delivery<'_>> {
        let ((time, frame), port) = (self.inboxes.get(host)?.first()?, self.ports[host]);
        Some(Delivery { port, time, frame })
    }

    fn remove_delivery(&mut self, host: NodeId, _: u16) {
        self.inboxes[host].pop();
    }

    fn lookahead(&self) -> Span {
        TRIP
    }

    fn earliest_arrival(&self) -> Time {
        self.next_event() + TRIP
    }

    fn apply(&mut self, _: &mut Common, event: &Event, changes: &mut Changes) {
        if let Action::Crash(hosts) = &event.action {
            for &host in hosts.iter().filter(|&&host| host < 2) {
                self.inboxes[host].clear();
                changes.inboxes.push(host);
            }
        }
    }

    fn take_captures(&mut self, now: Time, visit: &mut dyn FnMut(Capture<'_>)) {
        while let (_, end) = self.first_in(1)
            && let Some((time, frame)) = self.queues[end][1].pop_before(now)
        {
            let (tap, frame) = (0, &*frame);
            visit(Capture {
                tap,
                end,
                time,
                frame,
            });
        }
    }

    fn first_interval(&mut self, _: Time, _: bool) -> Time {
        let nanos = self.first_in(2).0.as_nanos();
        Time::from_nanos(nanos - nanos % INTERVAL.as_nanos())
    }

    fn close_interval(&mut self, start: Time, length: Span, tables: &mut [Vec<Row>]) {
        for (from, [.., log]) in self.queues.iter_mut().enumerate() {
            let capsules = log.extract(|time, _| time < start + length).len() as u64;
            tables[0].push(Row::of(from, [capsules]));
        }
    }

    fn stop_sampling(&mut self) {
        self.is_sampled = false;
        self.queues.iter_mut().for_each(|[.., log]| log.clear());
    }

    fn report(&self, _: &Scenario, report: &mut Report) {
        report.digests.push(("tube", "post".to_owned(), [0; 2]));
    }

    fn save(&self) -> Self::Saved {
        (self.queues.save(), self.inboxes.save())
    }

    fn load(&mut self, _: &mut Common, (queues, inboxes): Self::Saved) -> Result<(), Damaged> {
        self.queues.load(queues).and(self.inboxes.load(inboxes))
    }

    fn absorb(&mut self, mut other: Self, owns: Owns<'_>) {
        for host in (0..2).filter(|&host| owns(host)) {
            std::mem::swap(&mut self.inboxes[host], &mut other.inboxes[host]);
        }
    }

    fn limit<'a>(&self, _: &'a Scenario) -> Option<Limit<'a>> {
        let (latency, kind, name) = (TRIP, "tube", "post");
        Some(Limit {
            latency,
            kind,
            name,
        })
    }
}

/// `a` and `b` each have a link, a radio, a circuit and the tube, in that order.
fn world() -> World {
    let scenario = scenario(
        "sample: 1ms
hosts: [a, b, c]
switches: [lan]
links: [{between: [a, lan], delay: 30us}, {between: [b, lan], delay: 30us}, {between: [c, lan]}]
radios: {air: {members: [a, b], rate: 54Mbit, range: 100m, placement: {grid: 1m}, loss: 10%}}
atm:
  switches: [west]
  links: [{between: [a, west], delay: 50us}, {between: [west, b], delay: 50us}]
  circuits: {data: {from: a, to: b}}
events: [{at: 7ms, partition: [[a], [b]]}, {at: 9ms, heal: all}]",
    );
    let media = [MEDIA, &[Kind::of::<Tube>()]].concat();
    let mut world = World::of(Plan::with_media(&scenario, &media).unwrap(), scenario);
    world.hosts.iter_mut().for_each(|host| host.is_deaf = true);
    world
}

fn frame(size: usize) -> Vec<u8> {
    raw(Mac([2, 0, 0, 9, 9, 9]), Mac::BROADCAST, size)
}

#[test]
fn its_hosts_get_cards_and_addresses() {
    let world = world();
    let tube = &world.plan.unwired(1)[2];
    let described = format!("{} {} {}", tube.port, tube.name, tube.addresses[0]);
    assert_eq!(described, "3 tube0 10.0.4.2/24");
    assert_eq!((tube.card.mtu, world.network.card(1, 3).mtu), (576, 576));
    assert!(world.plan.unwired(2).is_empty());
}

#[test]
fn it_carries_captures_and_samples_frames() {
    let mut world = world();
    for at in ["1ms", "1.5ms", "8ms"] {
        world.hosts[0].script.push_back((3, time(at), frame(60)));
    }
    world.run("10ms");
    let expected = ["1.04ms", "1.54ms"].map(|at| (3, time(at), frame(60)));
    assert_eq!(world.received("b"), expected);

    let (taps, mut captured) = (world.plan.taps(&world.scenario), Vec::new());
    (world.network).take_captures(|it| captured.push((taps[it.tap].name, it.time)));
    assert_eq!(
        captured,
        ["1ms", "1.5ms", "8ms"].map(|at| ("post", time(at)))
    );

    let table = world.plan.tables(&world.scenario).pop().unwrap();
    let mut text = table.header();
    while let Some(sample) = world.network.take_sample(true) {
        table.write(&sample, sample.tables.last().unwrap(), &mut text);
    }
    let rows = "0.001,post,a,b,2\n0.001,post,b,a,0\n0.008,post,a,b,1\n0.008,post,b,a,0\n";
    let text = String::from_utf8(text).unwrap();
    assert_eq!(text, format!("seconds,tube,from,to,capsules\n{rows}"));

    let report = world.network.report(&world.scenario);
    assert_eq!(report.digests.last().unwrap().0, "tube");
    let limit = world.network.limit(&world.scenario).unwrap();
    assert_eq!((limit.kind, limit.latency), ("tube", TRIP));
}

#[test]
fn windows_checkpoints_and_ranks_change_nothing_on_any_of_the_four() {
    for seed in 0..12 {
        let busy = || {
            let (mut world, mut dice) = (world(), Dice::new(seed, "frames"));
            for host in 0..2 {
                let mut at = Time::ZERO;
                for _ in 0..80 {
                    at += Span::from_micros(dice.pick(&[0, 10, 50, 700]));
                    let passage = (dice.pick(&[0, 1, 2, 3]), at, frame(dice.pick(&[60, 500])));
                    world.hosts[host].script.push_back(passage);
                }
            }
            world
        };
        let mut whole = busy();
        whole.run("14ms");
        for port in 0..4 {
            assert!(whole.hosts[0].received.iter().any(|it| it.0 == port));
        }
        let (whole, mut dice) = (Outcome::of(whole, Vec::new()), Dice::new(seed, "windows"));
        let split = run_in_windows(busy(), time("14ms"), &mut dice);
        assert!(split == whole, "seed {seed} in windows");
        let divided = run_in_parts(busy, time("14ms"), &mut dice);
        assert!(divided == whole, "seed {seed} in parts");
    }
}
