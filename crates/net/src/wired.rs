//! Links, switches, hubs and routers, as one medium.

mod events;
mod parts;
mod saved;

use std::ops::Range;

use netlapse_netkit::{Damaged, Persist};
use netlapse_scenario::{self as scenario, Node, NodeId, Scenario};
use netlapse_units::{Span, Stream, Time};

use crate::hub::Hub;
use crate::lookahead::{Bounds, Distances};
use crate::moderation::Moderator;
use crate::packet::Stamp;
use crate::plan::{Conditions, InterfaceId, Role, Topology};
use crate::report::PartTrail;
use crate::router::{Forwarding, Router, Surroundings};
use crate::samples::{Flows, Gauges};
use crate::sites::Atlas;
use crate::switch::Switch;
use crate::traffic::Source;
use crate::wires::{Event, Wires};
use crate::{Capture, Card, Changes, Common, Content, Counters, Cut, Delivery, Level, Limit};
use crate::{LinkOutcome, Lookahead, Medium, Owns, Parcel, Plan, Report, Row, Segment, Table};
use crate::{Tap, TrafficCounters, TrafficOutcome, Wakes};
pub(crate) use saved::{SavedDevice, SavedState, SavedWired};

/// Everything that changes.
#[derive(Debug, Clone)]
struct State {
    /// The time of the last event.
    inner_time: Time,
    wires: Wires,
    /// By node.
    devices: Vec<Device>,
    /// By stream of background traffic.
    sources: Vec<Source>,
    /// Whether any link may damage a frame.
    corrupts: bool,
}

#[derive(Debug, Clone)]
enum Device {
    Host,
    Router(Router),
    Switch(Switch),
    Hub(Hub),
}

#[derive(Debug)]
pub struct Wired {
    state: State,
    plan: Plan,
    bounds: Bounds,
    forwarding: Forwarding,
}

impl Wired {
    /// The counters of what `end` of a link sends.
    pub fn counters(&self, link: usize, end: usize) -> Counters {
        self.state.wires.channels[self.plan.topology().ends[link][end]].counters
    }

    /// The counters of one of [`Scenario::traffic`].
    pub fn traffic(&self, stream: usize) -> TrafficCounters {
        self.state.wires.sinks.counters[stream]
    }

    pub fn lookahead_of(&self, host: NodeId) -> Lookahead {
        self.bounds.hosts[host].0
    }

    /// How many buffers are in use. The copies of a flooded frame share one.
    pub fn frames_inside(&self) -> usize {
        self.state.wires.pool.in_use()
    }

    fn conditions(&self) -> Conditions {
        let (topology, wires) = (self.plan.topology(), &self.state.wires);
        let is_off = |node| topology.forwards(node) && wires.barriers.is_off(node);
        let down = (topology.ends.iter()).map(|&[it, _]| !wires.channels[it].is_up);
        Conditions {
            delays: wires.channels.iter().map(|it| it.settings.delay).collect(),
            down: down.collect(),
            off: (0..topology.roles.len()).map(is_off).collect(),
        }
    }

    /// Makes the plan follow the links and hosts as they now are. Returns the old one, if it differs.
    fn replan(&mut self, common: &mut Common) -> Option<Plan> {
        common.plan = self.plan.under(self.conditions())?;
        self.forwarding = Forwarding::new(&common.plan);
        Some(std::mem::replace(&mut self.plan, common.plan.clone()))
    }

    /// Works out the lookahead afresh, after links have changed.
    fn measure(&mut self) {
        let (topology, wires) = (self.plan.topology(), &mut self.state.wires);
        self.bounds = measure(topology, wires);
    }

    fn handle(&mut self, now: Time, event: Event, flows: Option<&mut Flows>) {
        let State {
            wires,
            devices,
            sources,
            ..
        } = &mut self.state;
        let (plan, topology) = (&self.plan, self.plan.topology());
        let node = match event {
            Event::Transmit(from) => return wires.start_next(from, now),
            Event::Renew(buffer) => return wires.renew_pauses(buffer, now),
            Event::Arrive(from) => topology.node(topology.peer(from)),
            Event::Emit(stream) => sources[stream].router,
            Event::Timer(node) => node,
        };
        let mut around = Surroundings {
            plan,
            forwarding: &mut self.forwarding,
            wires,
            flows,
            node,
            now,
        };
        match (&mut devices[node], event) {
            (device, Event::Arrive(from)) => {
                let Some(frame) = around.wires.arrive(from, now) else {
                    return;
                };
                let ingress = topology.peer(from);
                match device {
                    // The link has acted on it already.
                    _ if around.wires.is_pause(from, frame) => wires.pool.release(frame),
                    Device::Router(router) => router.receive(&mut around, ingress, frame),
                    // It set out before the spanning tree changed, and could now go round a loop.
                    _ if topology.blocked[topology.interfaces[from].link] => {
                        wires.drop_frame(from, frame);
                    }
                    Device::Switch(switch) => switch.receive(plan, wires, ingress, now, frame),
                    Device::Hub(hub) => hub.receive(wires, ingress, now, frame),
                    Device::Host => unreachable!("a host's frames wait in its inbox"),
                }
            }
            (Device::Router(router), Event::Emit(stream)) => {
                let source = &mut sources[stream];
                let (sent, size) = (now, source.size as usize);
                router.emit(&mut around, source.addresses, Stamp { stream, sent, size });
                if let Some(next) = source.draw() {
                    wires.events.add(next, event);
                }
            }
            (Device::Router(router), Event::Timer(_)) => router.retry(&mut around),
            (Device::Switch(switch), Event::Timer(_)) => switch.wake(topology, wires, node, now),
            (Device::Hub(hub), Event::Timer(_)) => hub.wake(topology, wires, now),
            _ => unreachable!("{event:?} does not fit node {node}"),
        }
    }

    fn next_card_step(&self) -> Time {
        let wires = &self.state.wires;
        wires.cards.next_time().min(wires.host_queues.next_time())
    }

    fn soonest_effect(&self, next_send: Time, distances: Distances) -> Time {
        let from_inside = self.state.wires.events.next_time() + distances.from_inside;
        from_inside.min(next_send + distances.from_hosts)
    }
}

/// Also fits the hosts' moderation to their links.
fn measure(topology: &Topology, wires: &mut Wires) -> Bounds {
    let latency = |from: InterfaceId| wires.channels[from].latency();
    let bounds = Bounds::new(topology, latency, &wires.pausing_switches());
    for (from, channel) in wires.channels.iter_mut().enumerate() {
        if let Some(moderator) = &mut channel.moderator {
            let (lookahead, _) = bounds.hosts[topology.node(topology.peer(from))];
            moderator.fit(channel.settings.rate, lookahead.round_trip);
        }
    }
    bounds
}

impl Medium for Wired {
    type Saved = SavedWired;

    fn name() -> &'static str {
        "wires"
    }

    /// A sampled run has `queues.csv` even without a link.
    fn is_in(_: &Scenario) -> bool {
        true
    }

    /// The plan routes across links, and so lays them out itself.
    fn segments(_: &Scenario) -> Vec<Segment<'_>> {
        Vec::new()
    }

    fn ports(plan: &Plan, host: NodeId) -> Range<usize> {
        0..plan.interfaces(host).len()
    }

    fn taps<'a>(scenario: &'a Scenario, plan: &Plan) -> Vec<Tap<'a>> {
        let taps = scenario.links.iter().map(|link| Tap {
            name: &link.name,
            is_on: link.pcap || plan.captures_all(),
            content: Content::Frames,
        });
        taps.collect()
    }

    fn tables(scenario: &Scenario) -> Vec<Table> {
        vec![Gauges::table(scenario)]
    }

    fn new(scenario: &Scenario, plan: &Plan) -> Self {
        let topology = plan.topology();
        let device = |(id, node): (NodeId, &Node)| match (topology.roles[id], node.shared) {
            (Role::Host, _) => Device::Host,
            (Role::Router, _) => {
                let mut random = Stream::new(scenario.seed, &format!("router/{}", node.name));
                Device::Router(Router::new(random.next_u64()))
            }
            (Role::Switch, None) => Device::Switch(Switch::default()),
            (Role::Switch, Some(medium)) => Device::Hub(Hub::new(scenario, topology, id, medium)),
        };
        let mut wires = Wires::new(scenario, topology, &Self::taps(scenario, plan));
        wires.atlas = Atlas::new(scenario, plan).map(Into::into);
        let mut sources = Vec::new();
        for (stream, traffic) in scenario.traffic.iter().enumerate() {
            let addresses = plan.addresses_of_traffic(traffic);
            let addresses = addresses.expect("the plan has checked them");
            let mut source = Source::new(traffic, addresses, scenario.seed);
            if let Some(time) = source.draw() {
                wires.events.add(time, Event::Emit(stream));
            }
            sources.push(source);
        }
        for (node, _, host) in scenario.hosts() {
            let moderator = Moderator::new(host.moderation);
            for port in topology.ports(node) {
                wires.channels[topology.peer(port)].moderator = Some(moderator.clone());
            }
        }
        let bounds = measure(topology, &mut wires);
        Self {
            state: State {
                inner_time: Time::ZERO,
                wires,
                devices: scenario.nodes.iter().enumerate().map(device).collect(),
                sources,
                corrupts: plan.corrupts(),
            },
            plan: plan.clone(),
            bounds,
            forwarding: Forwarding::new(plan),
        }
    }

    fn send(&mut self, host: NodeId, port: u16, time: Time, frame: &[u8]) {
        let from = self.plan.topology().interface_at(host, port);
        self.state.wires.send_from_host(host, from, time, frame);
    }

    fn next_event(&self) -> Time {
        (self.state.wires.events.next_time()).min(self.next_card_step())
    }

    #[inline]
    fn step(&mut self, common: &mut Common, quiet_until: Time, limit: Time) -> u32 {
        let wires = &mut self.state.wires;
        let next = wires.host_queues.next_time();
        // Whatever a host sends from then on still has its first link to cross.
        let inner_limit = limit.min(quiet_until + self.bounds.inward);
        if wires.cards.next_time() < limit {
            wires.run_cards(limit);
        } else if next < quiet_until && next <= wires.events.next_time() {
            wires.step_host_queue();
        } else if let Some((now, event)) = wires.events.take_before(inner_limit) {
            assert!(now >= self.state.inner_time, "the network's time reversed");
            (self.state.inner_time, wires.clock) = (now, now);
            self.handle(now, event, common.flows.as_mut());
        } else {
            return 0;
        }
        1
    }

    fn wakes(&mut self) -> &mut Wakes {
        &mut self.state.wires.wakes
    }

    #[inline]
    fn first_delivery(&self, host: NodeId) -> Option<Delivery<'_>> {
        self.state.wires.first_delivery(host)
    }

    #[inline]
    fn remove_delivery(&mut self, host: NodeId, _: u16) {
        self.state.wires.remove_delivery(host);
    }

    /// It need not look at the frame.
    fn next_delivery(&self, host: NodeId) -> Time {
        self.state.wires.next_delivery(host)
    }

    fn lookahead(&self) -> Span {
        self.bounds.overall.from_hosts
    }

    fn earliest_arrival(&self) -> Time {
        self.soonest_effect(self.next_card_step(), self.bounds.overall)
    }

    fn horizon(&self, host: NodeId, now: Time) -> Time {
        self.soonest_effect(now, self.bounds.hosts[host].1)
    }

    fn reach(&mut self, common: &mut Common) {
        (self.state.wires.sinks).settle(common.now, common.flows.as_mut());
    }

    fn apply(&mut self, common: &mut Common, event: &scenario::Event, changes: &mut Changes) {
        self.carry_out(common, event, changes);
    }

    fn card(&self, host: NodeId, port: u16) -> Option<Card> {
        Some(self.card_at(self.plan.topology().interface_at(host, port)))
    }

    fn reseed(&mut self, seed: u64, _: Time) {
        self.state.wires.reseed(seed);
        (self.state.sources.iter_mut()).for_each(|source| source.random.reseed(seed));
        for device in &mut self.state.devices {
            if let Device::Hub(hub) = device {
                hub.reseed(seed);
            }
        }
    }

    fn take_captures(&mut self, now: Time, visit: &mut dyn FnMut(Capture<'_>)) {
        (self.state.wires).take_captures(self.plan.topology(), now, visit);
    }

    fn note_qdisc(&mut self, host: NodeId, port: u16, time: Time, level: Level, dropped: u64) {
        let from = self.plan.topology().interface_at(host, port);
        self.state.wires.sample_qdisc(from, time, level, dropped);
    }

    fn first_interval(&mut self, now: Time, is_end: bool) -> Time {
        let gauges = self.state.wires.gauges.as_mut();
        gauges.map_or(Time::MAX, |it| it.first_interval(now, is_end))
    }

    fn close_interval(&mut self, start: Time, length: Span, tables: &mut [Vec<Row>]) {
        if let Some(gauges) = &mut self.state.wires.gauges {
            tables[0] = gauges.close_interval(self.plan.topology(), start, length);
        }
    }

    fn stop_sampling(&mut self) {
        self.state.wires.gauges = None;
    }

    fn report(&self, scenario: &Scenario, report: &mut Report) {
        let name = |node: NodeId| scenario.nodes[node].name.clone();
        for (id, link) in scenario.links.iter().enumerate() {
            let ends = [0, 1].map(|end| self.counters(id, end));
            (report.digests).push(("link", link.name.clone(), ends.map(|it| it.digest)));
            for (end, counters) in ends.into_iter().enumerate() {
                let channel = &self.state.wires.channels[self.plan.topology().ends[id][end]];
                let from = Some(&*scenario.nodes[link.ends[end]].name);
                (report.trails).push(PartTrail::new("link", &link.name, from, &channel.trail));
                report.links.push(LinkOutcome {
                    name: link.name.clone(),
                    from: name(link.ends[end]),
                    to: name(link.ends[1 - end]),
                    packets: counters.packets,
                    bytes: counters.bytes,
                    dropped: counters.dropped,
                    marked: counters.marked,
                    collisions: counters.collisions,
                });
            }
        }
        for (stream, traffic) in scenario.traffic.iter().enumerate() {
            report.traffic.push(TrafficOutcome {
                name: traffic.name.clone(),
                from: name(traffic.from),
                to: name(traffic.to),
                counters: self.traffic(stream),
            });
        }
    }

    fn save(&self) -> SavedWired {
        SavedWired(self.state.packed().save())
    }

    fn load(&mut self, common: &mut Common, saved: SavedWired) -> Result<(), Damaged> {
        self.state.load(saved.0)?;
        self.state.unpack(self.plan.topology())?;
        self.state.wires.barriers = common.barriers.clone();
        self.replan(common);
        self.measure();
        Ok(())
    }

    fn divide(&mut self, owners: &[usize], own: usize, parts: usize) -> bool {
        (self.state).divide(self.plan.topology(), owners, own, parts);
        true
    }

    fn absorb(&mut self, other: Self, owns: Owns<'_>) {
        self.state.absorb(other.state, self.plan.topology(), owns);
    }

    fn limit<'a>(&self, scenario: &'a Scenario) -> Option<Limit<'a>> {
        let cuts = self.state.wires.cuts(self.plan.topology()).into_iter();
        let limits = cuts.map(|(link, cut)| Limit {
            latency: cut.latency,
            kind: "link",
            name: &scenario.links[link].name,
        });
        limits.min()
    }

    fn cuts(&self) -> Vec<Cut> {
        let cuts = self.state.wires.cuts(self.plan.topology()).into_iter();
        cuts.map(|(_, cut)| cut).collect()
    }

    fn outbox(&mut self) -> &mut [Parcel] {
        self.state.wires.outbox()
    }

    fn receive(&mut self, parcel: Parcel) {
        self.state.wires.import(&parcel);
    }
}
