//! The ATM network, as a medium. To a guest, a circuit is a segment with two members.

mod border;
mod routes;
mod tables;

use netlapse_atm::{Medium as Cells, SavedMedium as SavedCells, Tapped};
use netlapse_netkit::{Damaged, Persist};
use netlapse_scenario::{Action, Event, NodeId, Scenario};
use netlapse_units::{Rate, Span, Time};

use crate::report::PartTrail;
use crate::{Barriers, Capture, Card, Changes, CircuitOutcome, Common, Content, Delivery, Limit};
use crate::{Cut, Parcel, Tap, Wakes};
use crate::{LinkOutcome, Medium, Owns, Plan, Report, Route, Row, Seat, Segment, Table};
use border::Border;

/// What a window of cells counts for.
const WINDOW_WORK: u32 = 1 << 9;

#[derive(Debug)]
pub struct Atm {
    cells: Cells,
    /// By host, then by port.
    seats: Vec<Vec<Seat>>,
    /// By flow: the host that sends it, if it carries IP.
    senders: Vec<NodeId>,
    /// By node of the settings: its position among [`Scenario::all_names`].
    ids: Vec<NodeId>,
    wakes: Wakes,
    /// Present in a part of a divided network.
    border: Option<Border>,
}

/// The flow that a seat sends. It receives `flow ^ 1`.
fn flow(seat: Seat) -> usize {
    2 * seat.segment + seat.station
}

fn stop(senders: &[NodeId], barriers: &Barriers) -> impl Fn(usize, &[u8]) -> bool {
    |flow, frame| barriers.stop_from(senders[flow], frame, senders[flow ^ 1])
}

impl Atm {
    fn border(&mut self) -> &mut Border {
        self.border.as_mut().expect("it is a part")
    }
}

impl Medium for Atm {
    type Saved = SavedCells;

    fn name() -> &'static str {
        "atm"
    }

    fn is_in(scenario: &Scenario) -> bool {
        !scenario.atm.links.is_empty()
    }

    /// The guest sends at the peak rate's payload, and what the shaper holds back waits before it.
    fn segments(scenario: &Scenario) -> Vec<Segment<'_>> {
        let segments = scenario.atm.ip_circuits().map(|(number, hosts)| {
            let circuit = &scenario.atm.circuits[number];
            let ip = circuit.ip.expect("it carries IP");
            let cards = circuit.contracts.map(|it| {
                let payload = (it.pcr.bits_per_second() * 48).div_ceil(53);
                Card::plain(Rate::from_bits_per_second(payload), ip.mtu, ip.queue)
            });
            Segment {
                name: &circuit.name,
                place: scenario.nodes[hosts[0]].place,
                number,
                prefix: "atm",
                members: hosts.into_iter().zip(cards).collect(),
                relays: false,
            }
        });
        segments.collect()
    }

    fn routes(scenario: &Scenario, plan: &Plan, host: NodeId) -> Vec<Route> {
        routes::of(scenario, plan, host)
    }

    /// The circuits, and then the links.
    fn taps<'a>(scenario: &'a Scenario, plan: &Plan) -> Vec<Tap<'a>> {
        let circuits = scenario.atm.circuits.iter().map(|circuit| Tap {
            name: &circuit.name,
            is_on: match plan.captures_all() {
                true => circuit.ip.is_some(),
                false => circuit.pcap,
            },
            content: Content::Frames,
        });
        let links = scenario.atm.links.iter().map(|link| Tap {
            name: &link.name,
            is_on: link.pcap,
            content: Content::Cells,
        });
        circuits.chain(links).collect()
    }

    fn tables(scenario: &Scenario) -> Vec<Table> {
        tables::of(&scenario.atm).into()
    }

    fn new(scenario: &Scenario, plan: &Plan) -> Self {
        let mut settings = scenario.atm.clone();
        for (circuit, tap) in settings.circuits.iter_mut().zip(Self::taps(scenario, plan)) {
            circuit.pcap = tap.is_on;
        }
        let (seats, flows) = (plan.seats_on::<Self>(), 2 * settings.circuits.len());
        let (mut senders, mut cards) = (vec![0; flows], vec![[0; 6]; flows]);
        for (host, seats) in seats.iter().enumerate() {
            for &seat in seats {
                senders[flow(seat)] = host;
                cards[flow(seat)] = plan.unwired_at(host, seat.port).mac.0;
            }
        }
        Self {
            cells: Cells::new(&settings, scenario.seed, scenario.sample, |it| cards[it])
                .with_trails(&scenario.new_trail()),
            seats,
            senders,
            ids: scenario.atm_ids(),
            wakes: Wakes::default(),
            border: None,
        }
    }

    fn send(&mut self, host: NodeId, port: u16, time: Time, frame: &[u8]) {
        (self.cells).send(flow(Seat::at(&self.seats[host], port)), time, frame);
    }

    fn next_event(&self) -> Time {
        self.cells.next_event()
    }

    fn step(&mut self, common: &mut Common, quiet_until: Time, limit: Time) -> u32 {
        let stop = stop(&self.senders, &common.barriers);
        let woken = |flow: usize, time| self.wakes.note(self.senders[flow ^ 1], time);
        WINDOW_WORK * u32::from(self.cells.step(quiet_until.min(limit), &stop, woken))
    }

    fn wakes(&mut self) -> &mut Wakes {
        &mut self.wakes
    }

    fn first_delivery(&self, host: NodeId) -> Option<Delivery<'_>> {
        Seat::first_delivery(&self.seats[host], |seat| self.cells.inbox(flow(seat) ^ 1))
    }

    fn remove_delivery(&mut self, host: NodeId, port: u16) {
        let seat = Seat::at(&self.seats[host], port);
        self.cells.inbox_mut(flow(seat) ^ 1).pop();
    }

    fn lookahead(&self) -> Span {
        self.cells.lookahead()
    }

    fn earliest_arrival(&self) -> Time {
        self.cells.next_event() + self.cells.lookahead()
    }

    fn apply(&mut self, common: &mut Common, event: &Event, changes: &mut Changes) {
        if let Action::Crash(hosts) = &event.action {
            let seats = hosts.iter().flat_map(|&host| &self.seats[host]);
            self.cells.switch_off(seats.copied().map(flow));
        }
        let robbed = match &event.action {
            Action::Atm(links, change) => self.cells.change(links, change, event.at),
            Action::Partition(_) | Action::Block(_) | Action::Crash(_) => {
                (self.cells).sift(event.at, &stop(&self.senders, &common.barriers))
            }
            _ => return,
        };
        (changes.inboxes).extend(robbed.iter().map(|flow| self.senders[flow ^ 1]));
    }

    fn reseed(&mut self, seed: u64, _: Time) {
        self.cells.reseed(seed);
    }

    fn take_captures(&mut self, now: Time, visit: &mut dyn FnMut(Capture<'_>)) {
        let circuits = self.senders.len() / 2;
        self.cells.take_captures(now, |tapped, end, time, frame| {
            let tap = match tapped {
                Tapped::Circuit(circuit) => circuit,
                Tapped::Link(link) => circuits + link,
            };
            visit(Capture {
                tap,
                end,
                time,
                frame,
            });
        });
    }

    fn first_interval(&mut self, now: Time, is_end: bool) -> Time {
        self.cells.first_sample(now, is_end)
    }

    fn close_interval(&mut self, _: Time, _: Span, tables: &mut [Vec<Row>]) {
        let sample = self.cells.take_sample().expect("it has an interval");
        [tables[0], tables[1]] = tables::rows(&sample, self.border.is_some());
    }

    fn complete_rows(&mut self, tables: &mut [Vec<Row>]) {
        self.border().rates.complete(&mut tables[0]);
    }

    fn stop_sampling(&mut self) {
        self.cells.stop_sampling();
    }

    fn report(&self, scenario: &Scenario, report: &mut Report) {
        let (settings, cells) = (&scenario.atm, &self.cells);
        for (id, circuit) in settings.circuits.iter().enumerate() {
            let (name, flows) = (|| circuit.name.clone(), [2 * id, 2 * id + 1]);
            let digests = flows.map(|flow| cells.digest(flow));
            report.digests.push(("circuit", name(), digests));
            for flow in flows.into_iter().filter(|flow| circuit.sends(flow % 2)) {
                let [from, to] = settings.ends_of_flow(flow).map(|it| it.name.clone());
                let trail =
                    PartTrail::new("circuit", &circuit.name, Some(&from), cells.trail(flow));
                report.trails.push(trail);
                report.circuits.push(CircuitOutcome {
                    name: name(),
                    from,
                    to,
                    class: circuit.class,
                    counters: cells.counters(flow),
                    mean_queue_seconds: cells.mean_queue_time(flow).as_secs_f64(),
                });
            }
        }
        // A cell counts as a packet.
        for port in 0..2 * settings.links.len() {
            let [from, to] = settings.ends_of_port(port).map(str::to_owned);
            let counters = cells.port_counters(port);
            report.links.push(LinkOutcome {
                name: settings.links[port / 2].name.clone(),
                from,
                to,
                packets: counters.sent,
                bytes: 53 * counters.sent,
                dropped: counters.dropped,
                ..LinkOutcome::default()
            });
        }
    }

    fn save(&self) -> SavedCells {
        self.cells.save()
    }

    fn load(&mut self, _: &mut Common, saved: SavedCells) -> Result<(), Damaged> {
        self.cells.load(saved)
    }

    fn divide(&mut self, owners: &[usize], own: usize, parts: usize) -> bool {
        self.cells.divide(|node| owners[self.ids[node]], own);
        self.wakes.hosts.retain(|&(host, _)| owners[host] == own);
        self.border = Some(Border {
            is_first: own == 0,
            outbox: vec![Parcel::default(); parts],
            rates: tables::Rates(vec![0; self.senders.len()]),
        });
        true
    }

    fn absorb(&mut self, other: Self, owns: Owns<'_>) {
        self.cells.absorb(other.cells, |node| owns(self.ids[node]));
    }

    fn limit<'a>(&self, scenario: &'a Scenario) -> Option<Limit<'a>> {
        let cuts = self.cells.cuts().into_iter();
        let limits = cuts.map(|(port, _, latency)| Limit {
            latency,
            kind: "ATM link",
            name: &scenario.atm.links[port / 2].name,
        });
        limits.min()
    }

    fn cuts(&self) -> Vec<Cut> {
        let cuts = self.cells.cuts().into_iter();
        (cuts.map(|(_, [from, to], latency)| Cut { from, to, latency })).collect()
    }

    fn outbox(&mut self) -> &mut [Parcel] {
        let border = self.border.as_mut().expect("it is a part");
        border.fill(&mut self.cells);
        &mut border.outbox
    }

    fn receive(&mut self, parcel: Parcel) {
        let woken = |flow: usize, time| self.wakes.note(self.senders[flow ^ 1], time);
        border::import(&mut self.cells, &parcel, woken);
    }
}
