//! Random networks give one result however they are cut into steps, and lose no cell unnoticed.

use netlapse_atm::*;
use netlapse_netkit::Persist;
use netlapse_units::{Probability, Rate, Ratio, Span, Stream, Time};

const SWITCHES: usize = 3;
const ENDS: usize = 5;
const STOP: Time = Time::from_millis(150);
const END: Time = Time::from_secs(20);

struct Dice(Stream);

impl Dice {
    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }

    fn below(&mut self, bound: usize) -> usize {
        self.0.below(bound as u64).try_into().unwrap()
    }

    fn link(&mut self, ends: [usize; 2]) -> Link {
        let often = [0, 0, Probability::SCALE / 200].map(|it| Probability::from_parts(it).unwrap());
        let line = Line {
            rate: cps(self.pick(&[9_000, 20_000, 31_000])),
            delay: Span::from_micros(self.pick(&[0, 150, 3_000])),
            loss: self.pick(&often),
            corrupt: self.pick(&often),
        };
        let erica = Feedback::Erica {
            target: Ratio::from_millionths(900_000),
            delta: Ratio::from_millionths(100_000),
            interval: None,
        };
        let eprca = Feedback::Eprca { low: 5, high: 10 };
        let output = Output {
            queueing: self.pick(&[Queueing::Shared, Queueing::PerCircuit, Queueing::PerClass]),
            room: [self.pick(&[8, 200]); 4],
            weights: [4, 2, 1, 0],
            feedback: self.pick(&[erica, eprca, Feedback::Efci { threshold: 5 }]),
        };
        Link {
            name: format!("{ends:?}"),
            group: None,
            ends,
            lines: [line; 2],
            outputs: ends.map(|node| (node >= ENDS).then_some(output)),
            pcap: false,
        }
    }

    fn source(&mut self) -> Vec<Source> {
        let phases = Pattern::Phases {
            first: cps(7_000),
            second: self.pick(&[None, Some(cps(900))]),
            spans: [Span::from_millis(3); 2],
            exponential: true,
        };
        vec![Source {
            pattern: self.pick(&[Pattern::Greedy, phases]),
            start: Time::from_micros(self.0.below(50_000)),
            stop: STOP,
            cells: u64::MAX,
            size: self.pick(&[None, Some(500)]),
        }]
    }

    fn network(&mut self) -> Settings {
        let node = |id| Node {
            name: format!("n{id}"),
            group: None,
            kind: if id < ENDS {
                Kind::Host(id)
            } else {
                Kind::Switch
            },
        };
        let nodes: Vec<_> = (0..ENDS + SWITCHES).map(node).collect();
        let mut ends: Vec<_> = (0..ENDS)
            .map(|it| [it, ENDS + self.below(SWITCHES)])
            .collect();
        ends.extend((ENDS + 1..ENDS + SWITCHES).map(|it| [it - 1, it]));
        let links: Vec<_> = ends.into_iter().map(|it| self.link(it)).collect();
        let router = Router::new(&nodes, &links);
        let circuits = (0..8).map(|vci| {
            let from = self.below(ENDS);
            let ends = [from, (from + 1 + self.below(ENDS - 1)) % ENDS];
            let class = self.pick(&Class::ALL);
            let abr = Abr {
                accept: self.pick(&[None, Some(cps(2_000))]),
                ..Abr::new(cps(3_000))
            };
            let contract = Contract {
                pcr: cps(8_000),
                bucket: (class == Class::Vbr).then_some((cps(4_000), 20)),
                abr: (class == Class::Abr).then_some(abr),
            };
            let path = router.path(ends[0], ends[1]).unwrap().into_iter();
            let ip = (vci < 2).then_some(Ip {
                mtu: 1_500,
                queue: 4,
            });
            Circuit {
                name: format!("c{vci}"),
                ends,
                class,
                path: path.map(|port| (port, Label { vpi: 0, vci })).collect(),
                contracts: [contract; 2],
                sources: ip.map_or_else(|| [self.source(), self.source()], |_| Default::default()),
                ip,
                pcap: false,
            }
        });
        let circuits = circuits.collect();
        Settings {
            nodes,
            links,
            circuits,
        }
    }
}

fn cps(cells: u64) -> Rate {
    Rate::from_bits_per_second(cells * CELL_BITS)
}

#[derive(Debug, Default, PartialEq)]
struct Outcome {
    flows: Vec<(u64, Counters, Span)>,
    frames: Vec<(usize, Time, Vec<u8>)>,
    samples: Vec<Sample>,
}

/// With `cuts`, the steps end at random, frames are sent just in time, and the state is saved.
fn run(seed: u64, mut cuts: Option<Stream>) -> Outcome {
    let mut dice = Dice(Stream::new(seed, "network"));
    let settings = dice.network();
    let fresh = || Medium::new(&settings, seed, Some(Span::from_millis(7)), |_| [2; 6]);
    let mut medium = fresh();
    let frame = |it: u64| {
        (
            Time::from_micros(1_500 * it),
            dice.below(4),
            vec![9; 20 + dice.below(900)],
        )
    };
    let mut frames = Vec::from_iter((0..100).map(frame)).into_iter().peekable();
    let (mut now, mut outcome) = (Time::ZERO, Outcome::default());
    let changes = [(40, Change::Down), (45, Change::Up)];
    let changes = changes.map(|(millis, it)| (Time::from_millis(millis), Some(it)));
    for (until, change) in changes.into_iter().chain([(END, None)]) {
        while now < until {
            let longest = if now < STOP { 2_000_000 } else { 500_000_000 };
            let step = cuts
                .as_mut()
                .map(|it| Span::from_nanos(1 + it.below(longest)));
            now = until.min(now + step.unwrap_or(Span::MAX));
            while let Some((time, flow, frame)) = frames.next_if(|it| it.0 < now) {
                medium.send(flow, time, &frame);
            }
            while let promise = medium.next_event() + medium.lookahead()
                && medium.step(now, &|_, _| false, |_, time| assert!(time >= promise))
            {}
            while medium.first_sample(now, false) < now {
                outcome.samples.extend(medium.take_sample());
            }
            if cuts.as_mut().is_some_and(|it| it.below(50) == 0) {
                let bytes = postcard::to_stdvec::<SavedMedium>(&medium.save()).unwrap();
                let saved: SavedMedium = postcard::from_bytes(&bytes).unwrap();
                medium = fresh();
                medium.load(saved).unwrap();
            }
        }
        change.inspect(|it| drop(medium.change(&[0, ENDS], it, now)));
    }
    assert_eq!(medium.payloads_inside(), 0);
    for flow in 0..2 * settings.circuits.len() {
        let (digest, wait) = (medium.digest(flow), medium.mean_queue_time(flow));
        outcome.flows.push((digest, medium.counters(flow), wait));
        while let Some((time, frame)) = medium.inbox_mut(flow).pop() {
            outcome.frames.push((flow, time, frame.to_vec()));
        }
    }
    outcome
}

#[test]
fn steps_and_saves_change_nothing_and_every_cell_is_counted() {
    let (mut dropped, mut damaged, mut frames) = (0, 0, 0);
    for seed in 0..30 {
        let whole = run(seed, None);
        assert!(
            whole == run(seed, Some(Stream::new(seed, "cuts"))),
            "seed {seed}"
        );
        for (number, (_, it, _)) in whole.flows.iter().enumerate() {
            assert_eq!(it.cells_sent, it.cells_delivered + it.cells_dropped);
            let rows = whole.samples.iter().flat_map(|it| &it.flows);
            let sampled: u64 = rows.filter(|it| it.flow == number).map(|it| it.sent).sum();
            assert_eq!(sampled, it.cells_sent);
            (dropped, damaged) = (dropped + it.cells_dropped, damaged + it.packets_damaged);
        }
        assert!(
            whole
                .frames
                .iter()
                .all(|it| it.2[12..].iter().all(|&byte| byte == 9))
        );
        frames += whole.frames.len();
    }
    assert!(
        dropped > 1_000 && damaged > 100 && frames > 300,
        "the networks are too tame"
    );
}
