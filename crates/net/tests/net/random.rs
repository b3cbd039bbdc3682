//! Seeded random scenarios.

use netlapse_scenario::NodeKind;
use netlapse_units::Stream;

use crate::world::scenario;

pub struct Dice(Stream);

impl Dice {
    pub fn new(seed: u64, purpose: &str) -> Self {
        Self(Stream::new(seed, purpose))
    }

    pub fn below(&mut self, bound: usize) -> usize {
        usize::try_from(self.0.below(bound as u64)).unwrap()
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }

    pub fn shuffled(&mut self, count: usize) -> Vec<usize> {
        let mut order: Vec<_> = (0..count).collect();
        for last in 1..count {
            order.swap(last, self.below(last + 1));
        }
        order
    }

    /// Keys for a link, each followed by a comma.
    pub fn link_models(&mut self) -> String {
        let queue = self.pick(&[
            "",
            "aqm: {kind: codel, target: 5us, interval: 20us}, ecn: true, ",
            "aqm: {kind: fq_codel, target: 5us, interval: 20us, flows: 4}, ecn: true, ",
            "aqm: {kind: red, min: 2B, max: 200B}, ecn: true, ",
            "aqm: {kind: step, threshold: 1}, ",
            "aqm: {kind: dualpi2, target: 10us, threshold: 5us, max_rtt: 100us}, ",
            "classes: [{dscp: EF}, {dscp: 8, weight: 2}], aqm: {kind: step, threshold: 9us}, ",
        ]);
        let capacity = self.pick(&["", "", "", "", "trace: busy.trace, "]);
        let loss = self.pick(&[capacity, capacity, "trace: {loss: losses.csv}, "]);
        format!("{queue}{loss}{}, ", self.impairment())
    }

    fn impairment(&mut self) -> &'static str {
        self.pick(&[
            "jitter: 0s",
            "jitter: 4us",
            "jitter: 4us, reorder: true",
            "jitter: 4us, reorder: true, duplicate: 20%",
            "burst_loss: {enter: 5%, leave: 30%}",
            "drop: [3, 4, 9]",
            "corrupt: 10%",
        ])
    }

    /// Adds multipath, hubs, background traffic and events to what [`Dice::scenario`] gave.
    pub fn enliven(&mut self, text: &str) -> String {
        let plain = scenario(text);
        let hub = self.pick(&["\"s0\"", "{s0: {shared: 1Gbit}}", "{s0: {shared: 100Mbit}}"]);
        let mut text = text.replace("\"s0\"", hub);
        for name in ["s1", "s2", "s3"] {
            let keys = self.pick(&["", ", pfc: true", ", pfc: true", ", pfc: {dscp: [0, EF]}"]);
            let switch = format!("{{{name}: {{buffer: 5KiB{keys}}}}}");
            text = text.replace(&format!("\"{name}\""), &switch);
        }
        text += &format!("multipath: {}\ntraffic:\n", self.pick(&[true, false]));
        let routers = plain.nodes.iter().filter(|it| it.kind == NodeKind::Router);
        for (index, router) in routers.enumerate() {
            let to = self.pick(if index == 0 {
                &["h0", "h1"]
            } else {
                &["h0", "r0"]
            });
            let pattern = self.pick(&["constant", "poisson", "on-off, on: 50us, off: 90us"]);
            text += &format!(
                "  t{index}: {{from: {}, to: {to}, rate: 90Mbit, size: 500B, stop: 3ms, \
                 pattern: {pattern}}}\n",
                router.name
            );
        }
        text += "events:\n";
        let mut at = 0;
        for _ in 0..4 {
            let link = self.pick(&plain.links).name;
            let rate = self.pick(&["50Mbit", "10Gbit"]);
            let delay = self.pick(&[5, 20, 300]);
            let pair = match self.below(5) {
                0 => ["partition: [h0, h1]".into(), "heal: all".into()],
                1 => ["crash: h1".into(), "boot: h1".into()],
                2 => [
                    format!("link: {link}, set: {{delay: {delay}us, rate: {rate}, queue: 3}}"),
                    format!("link: {link}, set: {{{}}}", self.impairment()),
                ],
                _ => [format!("down: {link}"), format!("up: {link}")],
            };
            for event in pair {
                at += self.pick(&[0, 10, 100, 333]);
                text += &format!("  - {{at: {at}us, {event}}}\n");
            }
        }
        text
    }

    /// A connected network of hosts, routers and switches, with loops and parallel links. The few
    /// round delays make ties common. `more` gives each link further keys.
    pub fn scenario(&mut self, more: impl Fn(&mut Self) -> String) -> String {
        let mut names = |letter: char, least: usize| -> Vec<String> {
            let numbers = 0..least + self.below(5);
            numbers.map(|number| format!("{letter}{number}")).collect()
        };
        let (hosts, routers, switches) = (names('h', 2), names('r', 0), names('s', 0));
        let nodes = [&switches[..], &routers, &hosts].concat();
        let inner = (switches.len() + routers.len()).max(1);
        let mut pairs: Vec<_> = (1..nodes.len())
            .map(|n| (n, self.below(n.min(inner))))
            .collect();
        pairs
            .extend((0..self.below(6)).map(|_| (self.below(nodes.len()), self.below(nodes.len()))));
        let mut text = format!("ip: {}\nhosts:\n", self.pick(&["v4", "v6", "dual"]));
        for (index, host) in hosts.iter().enumerate() {
            let loopback = self.pick(&[String::new(), format!(", loopback: 10.9.0.{}", index + 1)]);
            let moderation = self.pick(&["0s", "30us", "auto"]);
            text += &format!("  {host}: {{moderation: {moderation}{loopback}}}\n");
        }
        text += &format!("routers: {routers:?}\nswitches: {switches:?}\nlinks:\n");
        for (index, (a, b)) in pairs.into_iter().filter(|(a, b)| a != b).enumerate() {
            let [there, back] = [(); 2].map(|()| self.pick(&[10, 10, 20, 30, 200]));
            text += &format!(
                "  - {{between: [{}, {}], name: l{index}, delay: {there}us, \
                 reverse: {{delay: {back}us}}, {}}}\n",
                nodes[a],
                nodes[b],
                more(self)
            );
        }
        text
    }
}
