//! A network with simple hosts around it.

use std::collections::VecDeque;
use std::net::IpAddr;
use std::path::Path;

use netlapse_net::{Changes, Counters, Delivery, Mac, Network, Plan, Saved, Wired};
use netlapse_scenario::{NodeId, Overrides, Scenario};
use netlapse_units::{Span, Time};

use crate::frames::{self, Heading, Meaning};

pub fn scenario(text: &str) -> Scenario {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/net/test.yaml");
    netlapse_scenario::parse(text, &path, &Overrides::default())
        .unwrap_or_else(|error| panic!("{error}\n{text}"))
}

pub fn ip(text: &str) -> IpAddr {
    text.parse().unwrap()
}

pub fn time(text: &str) -> Time {
    text.parse().unwrap()
}

/// As between ranks.
pub fn through_postcard<T: serde::Serialize + serde::de::DeserializeOwned>(value: &T) -> T {
    postcard::from_bytes(&postcard::to_stdvec(value).unwrap()).unwrap()
}

/// The port, the time and the frame.
pub type Passage = (u16, Time, Vec<u8>);

/// Sends what it was told to, answers for its addresses, and returns `bounce` datagrams.
#[derive(Debug, Clone, Default)]
pub struct Host {
    pub script: VecDeque<Passage>,
    pub received: Vec<Passage>,
    pub is_deaf: bool,
}

pub struct World {
    pub scenario: Scenario,
    pub plan: Plan,
    pub network: Network,
    pub hosts: Vec<Host>,
    /// One for each event so far.
    pub changes: Vec<Changes>,
    pub samples: Vec<netlapse_net::Sample>,
}

impl World {
    pub fn new(text: &str) -> Self {
        let scenario = scenario(text);
        Self::of(Plan::new(&scenario).unwrap(), scenario)
    }

    pub fn of(plan: Plan, scenario: Scenario) -> Self {
        Self {
            network: Network::new(&scenario, &plan),
            hosts: vec![Host::default(); scenario.host_count()],
            changes: Vec::new(),
            samples: Vec::new(),
            scenario,
            plan,
        }
    }

    pub fn wired(&self) -> &Wired {
        self.network.medium().unwrap()
    }

    pub fn restore(&mut self, saved: &Saved) {
        let saved = through_postcard(saved);
        self.network = Network::restore(&self.scenario, &self.plan, &saved).unwrap();
    }

    pub fn node(&self, name: &str) -> NodeId {
        let mut nodes = self.scenario.nodes.iter();
        nodes.position(|node| node.name == name).unwrap()
    }

    pub fn mac(&self, name: &str) -> Mac {
        self.plan.interfaces(self.node(name))[0].mac
    }

    /// What a name resolves to first.
    pub fn address(&self, name: &str) -> IpAddr {
        self.plan.addresses_of_name(self.node(name))[0]
    }

    /// From a host to an address, by way of the first interface of `gateway`.
    pub fn heading(&self, from: &str, gateway: &str, to: IpAddr) -> Heading {
        Heading {
            macs: [self.mac(from), self.mac(gateway)],
            ips: [self.address(from), to],
            hop_limit: 64,
        }
    }

    /// Has a host send a frame now, on its first port.
    pub fn send(&mut self, from: &str, frame: Vec<u8>) {
        let host = self.node(from);
        self.hosts[host]
            .script
            .push_back((0, self.network.now(), frame));
    }

    /// Takes what a host has received.
    pub fn received(&mut self, name: &str) -> Vec<Passage> {
        let host = self.node(name);
        std::mem::take(&mut self.hosts[host].received)
    }

    pub fn arrivals(&mut self, name: &str) -> Vec<u64> {
        let received = self.received(name).into_iter();
        received.map(|(_, time, _)| time.as_nanos()).collect()
    }

    /// Takes what a host has received, less the questions for its Ethernet address.
    pub fn heard(&mut self, name: &str) -> Vec<Meaning> {
        let received = self.received(name).into_iter();
        let meanings = received.map(|(_, _, frame)| frames::read(&frame));
        meanings
            .filter(|m| !matches!(m, Meaning::WhoHas { .. }))
            .collect()
    }

    pub fn counters(&self) -> Vec<[Counters; 2]> {
        let links = 0..self.scenario.links.len();
        links
            .map(|link| [0, 1].map(|end| self.wired().counters(link, end)))
            .collect()
    }

    pub fn next_due(&self, host: NodeId) -> Time {
        let scripted = self.hosts[host].script.front();
        let scripted = scripted.map_or(Time::MAX, |(_, time, _)| *time);
        scripted.min(self.network.next_delivery(host))
    }

    pub fn first_due(&self) -> Time {
        let hosts = 0..self.hosts.len();
        hosts.map(|host| self.next_due(host)).min().unwrap()
    }

    pub fn next_scenario_event(&self) -> Time {
        let next = self.scenario.events.get(self.changes.len());
        next.map_or(Time::MAX, |event| event.at)
    }

    pub fn apply_event(&mut self) {
        let event = &self.scenario.events[self.changes.len()];
        self.changes.push(self.network.apply(event));
    }

    /// Runs from one instant to the next, without relying on any horizon.
    pub fn run(&mut self, span: &str) {
        let stop = self.network.now() + span.parse().unwrap();
        loop {
            let next = self.first_due().min(self.network.next_event());
            if self.next_scenario_event() <= next && self.next_scenario_event() < stop {
                self.apply_event();
                continue;
            }
            if next >= stop {
                return self.network.advance_to(stop);
            }
            let just_after = next + Span::from_nanos(1);
            (0..self.hosts.len()).for_each(|host| self.turn(host, just_after));
            self.network.advance_to(just_after);
        }
    }

    /// Runs a host up to a horizon. It answers in no time at all, the hardest case for lookahead.
    pub fn turn(&mut self, host: NodeId, horizon: Time) {
        let mut inbox = Vec::new();
        self.network
            .deliver(host, horizon, |Delivery { port, time, frame }| {
                inbox.push((port, time, frame.to_vec()));
                true
            });
        let script = &mut self.hosts[host].script;
        let due = script.partition_point(|(_, time, _)| *time < horizon);
        let mut outbox: Vec<_> = script.drain(..due).collect();
        for (port, time, frame) in &inbox {
            let answer = self.answer(host, *port, frame);
            outbox.extend(answer.map(|frame| (*port, *time, frame)));
        }
        outbox.sort_by_key(|(_, time, _)| *time);
        for (port, time, frame) in outbox {
            self.network.send(host, port, time, &frame).unwrap();
        }
        self.hosts[host].received.extend(inbox);
    }

    fn answer(&self, host: NodeId, port: u16, frame: &[u8]) -> Option<Vec<u8>> {
        let verifies = || self.network.card(host, port).verify_checksums;
        if self.hosts[host].is_deaf || (verifies() && !frames::is_sound(frame)) {
            return None;
        }
        let interface = &self.plan.interfaces(host)[usize::from(port)];
        let is_own = |ip| interface.addresses.iter().any(|net| net.addr() == ip);
        let macs = [interface.mac, frames::sender(frame)];
        match frames::read(frame) {
            Meaning::WhoHas { asker, target } if is_own(target) => {
                Some(frames::is_at(macs, [target, asker]))
            }
            Meaning::Udp {
                ips: [from, to],
                payload,
                ..
            } if is_own(to) => {
                let heading = Heading {
                    macs,
                    ips: [to, from],
                    hop_limit: 64,
                };
                Some(heading.udp(payload.strip_prefix(b"bounce")?))
            }
            _ => None,
        }
    }
}
