//! All radios, as one medium.

use netlapse_netkit::{Damaged, Each, Inbox, Persist};
use netlapse_radio::{Medium as Radio, Member, SavedMedium as SavedRadio};
use netlapse_scenario::{Action, Event, NodeId, Scenario};
use netlapse_units::{Span, Time};

use crate::medium::earliest;
use crate::report::PartTrail;
use crate::{Capture, Card, Changes, Common, Content, Delivery, Limit, LinkOutcome, Medium, Owns};
use crate::{Plan, RadioOutcome, Report, Seat, Segment, Tap, Wakes};

#[derive(Debug)]
pub struct Radios {
    radios: Vec<Radio>,
    /// By radio, then by station.
    hosts: Vec<Vec<NodeId>>,
    /// By host, then by port.
    seats: Vec<Vec<Seat>>,
    wakes: Wakes,
}

impl Radios {
    /// One radio at time zero, on its own.
    pub fn radio(scenario: &Scenario, plan: &Plan, id: usize) -> Radio {
        let radio = &scenario.radios[id];
        let member = |&host: &NodeId| {
            let mut interfaces = plan.unwired_on::<Self>(host).iter();
            let interface = interfaces.find(|it| it.segment == id);
            Member {
                name: format!("{}/{}", radio.name, scenario.nodes[host].name),
                address: interface.expect("a member has its interface").mac.0,
            }
        };
        let members: Vec<_> = radio.members.iter().map(member).collect();
        let is_captured = radio.pcap || plan.captures_all();
        Radio::new(radio.settings.clone(), &members, scenario.seed, is_captured)
    }

    fn inbox(&mut self, seat: Seat) -> &mut Inbox {
        self.radios[seat.segment].inbox_mut(seat.station)
    }
}

impl Medium for Radios {
    type Saved = Each<SavedRadio>;

    fn name() -> &'static str {
        "radios"
    }

    fn is_in(scenario: &Scenario) -> bool {
        !scenario.radios.is_empty()
    }

    /// The guest sends at the top rate, and what the air cannot carry waits in the radio's queue.
    fn segments(scenario: &Scenario) -> Vec<Segment<'_>> {
        let radios = scenario.radios.iter().enumerate();
        let segments = radios.map(|(number, radio)| {
            let settings = &radio.settings;
            let card = Card::plain(settings.top_rate(), settings.mtu, settings.queue);
            Segment {
                name: &radio.name,
                place: radio.place,
                number,
                prefix: "radio",
                members: radio.members.iter().map(|&host| (host, card)).collect(),
                relays: true,
            }
        });
        segments.collect()
    }

    fn taps<'a>(scenario: &'a Scenario, plan: &Plan) -> Vec<Tap<'a>> {
        let taps = scenario.radios.iter().map(|radio| Tap {
            name: &radio.name,
            is_on: radio.pcap || plan.captures_all(),
            content: Content::Frames,
        });
        taps.collect()
    }

    fn new(scenario: &Scenario, plan: &Plan) -> Self {
        let radio = |id| Self::radio(scenario, plan, id).with_trail(scenario.new_trail());
        Self {
            radios: (0..scenario.radios.len()).map(radio).collect(),
            hosts: (scenario.radios.iter().map(|it| it.members.clone())).collect(),
            seats: plan.seats_on::<Self>(),
            wakes: Wakes::default(),
        }
    }

    fn send(&mut self, host: NodeId, port: u16, time: Time, frame: &[u8]) {
        let seat = Seat::at(&self.seats[host], port);
        self.radios[seat.segment].send(seat.station, time, frame);
    }

    fn next_event(&self) -> Time {
        earliest(self.radios.iter().map(Radio::next_event))
    }

    fn step(&mut self, common: &mut Common, quiet_until: Time, limit: Time) -> u32 {
        let due = self.radios.iter().enumerate().filter_map(|(id, radio)| {
            let time = radio.next_event();
            (time < limit.min(quiet_until + radio.inward())).then_some((time, id))
        });
        let Some((_, id)) = due.min() else {
            return 0;
        };
        let hosts = &self.hosts[id];
        let stop = |from: usize, to: usize, frame: &[u8]| {
            common.barriers.stop_on_air(hosts[from], frame, hosts[to])
        };
        self.radios[id].step(stop, |station, time| self.wakes.note(hosts[station], time));
        1
    }

    fn wakes(&mut self) -> &mut Wakes {
        &mut self.wakes
    }

    fn first_delivery(&self, host: NodeId) -> Option<Delivery<'_>> {
        let inbox = |seat: Seat| self.radios[seat.segment].inbox(seat.station);
        Seat::first_delivery(&self.seats[host], inbox)
    }

    fn remove_delivery(&mut self, host: NodeId, port: u16) {
        self.inbox(Seat::at(&self.seats[host], port)).pop();
    }

    fn lookahead(&self) -> Span {
        (self.radios.iter().map(Radio::lookahead)).fold(Span::MAX, Span::min)
    }

    fn earliest_arrival(&self) -> Time {
        earliest(self.radios.iter().map(Radio::earliest_arrival))
    }

    fn horizon(&self, host: NodeId, now: Time) -> Time {
        let radios = self.seats[host].iter().map(|it| &self.radios[it.segment]);
        earliest(radios.map(|it| it.earliest_arrival().min(now + it.lookahead())))
    }

    fn apply(&mut self, _: &mut Common, event: &Event, changes: &mut Changes) {
        let Action::Crash(hosts) = &event.action else {
            return;
        };
        for &host in hosts {
            for seat in &self.seats[host] {
                self.radios[seat.segment].clear(seat.station);
                changes.inboxes.push(host);
            }
        }
    }

    fn reseed(&mut self, seed: u64, now: Time) {
        self.radios.iter_mut().for_each(|it| it.reseed(seed, now));
    }

    fn take_captures(&mut self, now: Time, visit: &mut dyn FnMut(Capture<'_>)) {
        for (tap, radio) in self.radios.iter_mut().enumerate() {
            while let Some((time, frame)) = radio.captures().and_then(|it| it.pop_before(now)) {
                let (end, frame) = (0, &*frame);
                visit(Capture {
                    tap,
                    end,
                    time,
                    frame,
                });
            }
        }
    }

    fn report(&self, scenario: &Scenario, report: &mut Report) {
        for (written, radio) in scenario.radios.iter().zip(&self.radios) {
            let name = || written.name.clone();
            report.digests.push(("radio", name(), [radio.digest(), 0]));
            (report.trails).push(PartTrail::new("radio", &written.name, None, radio.trail()));
            for (station, &host) in written.members.iter().enumerate() {
                let (host, counters) = (&scenario.nodes[host].name, radio.counters(station));
                report.links.push(LinkOutcome {
                    name: name(),
                    from: host.clone(),
                    to: name(),
                    packets: counters.packets,
                    bytes: counters.bytes,
                    dropped: counters.dropped(),
                    ..LinkOutcome::default()
                });
                report.radios.push(RadioOutcome {
                    name: name(),
                    host: host.clone(),
                    received: counters.received,
                    retries: counters.retries,
                    collisions: counters.collisions,
                    refused: counters.refused,
                    undelivered: counters.undelivered,
                });
            }
        }
    }

    fn save(&self) -> Self::Saved {
        self.radios.save()
    }

    fn load(&mut self, _: &mut Common, saved: Self::Saved) -> Result<(), Damaged> {
        self.radios.load(saved)
    }

    fn absorb(&mut self, mut other: Self, owns: Owns<'_>) {
        for seat in Seat::owned(&self.seats, owns) {
            std::mem::swap(self.inbox(seat), other.inbox(seat));
        }
    }

    fn limit<'a>(&self, scenario: &'a Scenario) -> Option<Limit<'a>> {
        let limits = (self.radios.iter().zip(&scenario.radios)).map(|(radio, written)| Limit {
            latency: radio.lookahead(),
            kind: "radio",
            name: &written.name,
        });
        limits.min()
    }
}
