//! A simulated IP router.

mod forwarding;
mod neighbours;

use std::net::{IpAddr, Ipv6Addr};

use ipnet::IpNet;
use netlapse_netkit::saved;
use netlapse_scenario::NodeId;
use netlapse_units::Time;

use crate::packet::{self, Discovery, ETHERNET_HEADER, Envelope, Packet, Problem, Stamp};
use crate::plan::{InterfaceId, is_link_local, is_unicast};
use crate::pool::{Frame, Pool, Visit};
use crate::samples::Flows;
use crate::wires::Wires;
use crate::{Interface, Mac, Plan};
pub(crate) use forwarding::Forwarding;
use forwarding::{Neighbour, Verdict};
use neighbours::{Neighbours, SavedNeighbours};

const HOP_LIMIT: u8 = 64;
/// All nodes, and all routers.
const GROUPS: [IpAddr; 2] = [
    IpAddr::V6(Ipv6Addr::new(0xff02, 0, 0, 0, 0, 0, 0, 1)),
    IpAddr::V6(Ipv6Addr::new(0xff02, 0, 0, 0, 0, 0, 0, 2)),
];

/// What a router works with during one event.
pub(crate) struct Surroundings<'a> {
    pub plan: &'a Plan,
    pub forwarding: &'a mut Forwarding,
    pub wires: &'a mut Wires,
    pub flows: Option<&'a mut Flows>,
    pub node: NodeId,
    pub now: Time,
}

/// A packet that lacks only its Ethernet addresses.
#[derive(Debug, Clone, Copy, Default)]
struct Outgoing {
    frame: Frame,
    /// Absent for the router's own.
    ingress: Option<InterfaceId>,
}

/// A packet that came in.
#[derive(Debug, Clone, Copy)]
struct Incoming {
    frame: Frame,
    ingress: InterfaceId,
    header: Packet,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Router {
    neighbours: Neighbours,
    identification: u16,
    /// Its own, or routers in a row would all split the flows in the same way.
    salt: u64,
}

impl Router {
    pub fn new(salt: u64) -> Self {
        Self {
            salt,
            ..Self::default()
        }
    }

    pub fn each_frame(&mut self, visit: Visit<'_>) {
        self.neighbours.each_frame(visit);
    }

    pub fn ports_in_use(&self) -> impl Iterator<Item = InterfaceId> {
        self.neighbours.ports_in_use()
    }

    /// Sends a packet of background traffic.
    pub fn emit(&mut self, around: &mut Surroundings<'_>, addresses: [IpAddr; 2], stamp: Stamp) {
        let counters = &mut around.wires.sinks.counters[stamp.stream];
        counters.sent += 1;
        counters.sent_bytes += stamp.size as u64;
        self.originate(around, addresses, None, |_, envelope, out| {
            stamp.write(out, envelope);
        });
    }

    pub fn receive(&mut self, around: &mut Surroundings<'_>, ingress: InterfaceId, frame: Frame) {
        let bytes = around.wires.pool.bytes(frame);
        let (to, _) = packet::macs(bytes);
        let is_ours = to == around.interface(ingress).mac;
        let header = Packet::parse(bytes);
        let discovery = match &header {
            Some(header) => Discovery::in_packet(header, bytes),
            None => Discovery::parse(bytes),
        };
        match (discovery, header) {
            (Some(message), _) if is_ours || to.is_group() => {
                self.discover(around, ingress, &message);
            }
            (None, Some(header)) if is_ours && !header.destination.is_multicast() => {
                let mut packet = Incoming {
                    frame,
                    ingress,
                    header,
                };
                if let Some(next) = self.route(around, &packet) {
                    packet::decrement_hop_limit(around.wires.pool.head_mut(&mut packet.frame));
                    let (frame, ingress) = (packet.frame, Some(ingress));
                    return self
                        .neighbours
                        .send(around, next, Outgoing { frame, ingress });
                }
            }
            (None, Some(header)) if GROUPS.contains(&header.destination) => {
                let own = around.address_toward((ingress, header.source));
                if let Some(own) = own.filter(|_| is_unicast(header.source)) {
                    let request = Incoming {
                        frame,
                        ingress,
                        header,
                    };
                    self.answer_echo(around, &request, own);
                }
            }
            _ => {}
        }
        around.wires.pool.release(frame);
    }

    /// Handles an [`crate::wires::Event::Timer`].
    pub fn retry(&mut self, around: &mut Surroundings<'_>) {
        let Some(((egress, _), abandoned)) = self.neighbours.retry(around) else {
            return;
        };
        for Outgoing { frame, ingress } in abandoned {
            let header = Packet::parse(around.wires.pool.bytes(frame));
            if let Some((ingress, header)) = ingress.zip(header) {
                let packet = Incoming {
                    frame,
                    ingress,
                    header,
                };
                self.report(around, &packet, Problem::NoNeighbour);
            }
            around.wires.drop_frame(egress, frame);
        }
    }

    fn discover(&mut self, around: &mut Surroundings<'_>, port: InterfaceId, message: &Discovery) {
        let is_own = |ip: &IpAddr| around.plan.owner(port, *ip) == Some(port);
        let asked = message.asks.filter(is_own);
        if let Some(own) = asked {
            let mac = around.interface(port).mac;
            let answer = (around.wires.pool).build(|_, out| message.write_answer(out, mac, own));
            around.wires.send(port, around.now, answer);
        }
        if is_unicast(message.claims) && !message.mac.is_group() {
            let who = (port, message.claims);
            self.neighbours
                .learn(around, who, message.mac, asked.is_some());
        }
    }

    /// The neighbour to pass a packet to. If there is none, sends whatever answer is due.
    fn route(&mut self, around: &mut Surroundings<'_>, packet: &Incoming) -> Option<Neighbour> {
        let header = &packet.header;
        let (source, destination) = (header.source, header.destination);
        if !(is_unicast(source) && is_unicast(destination)) {
            return None;
        }
        let verdict = match is_link_local(destination) {
            true if around.plan.owner(packet.ingress, destination) == Some(packet.ingress) => {
                Verdict::Local
            }
            true => Verdict::Ignore,
            false => around.verdict(destination, packet.frame, self.salt),
        };
        if let (Verdict::Local, Some(flows)) = (&verdict, &mut around.flows) {
            flows.reach_router(
                around.node,
                around.now,
                around.wires.pool.bytes(packet.frame),
            );
        }
        let problem = match verdict {
            Verdict::Ignore => return None,
            Verdict::Local if header.is_icmp() => {
                self.answer_echo(around, packet, destination);
                return None;
            }
            Verdict::Local => {
                let Wires { sinks, pool, .. } = around.wires;
                if let Some(stamp) = sinks.claim(around.node, pool.bytes(packet.frame)) {
                    sinks.count(stamp, around.now);
                    return None;
                }
                if !header.is_intact(pool.bytes(packet.frame)) {
                    return None;
                }
                Problem::NoListener
            }
            _ if is_link_local(source) => return None,
            Verdict::NoRoute => Problem::NoRoute,
            Verdict::Forward(_) if header.hop_limit <= 1 => Problem::HopLimit,
            Verdict::Forward(next @ (egress, _)) => {
                let mtu = around.mtu(egress);
                if header.may_fragment || header.length <= mtu as usize {
                    return Some(next);
                }
                around.wires.count_drop(egress, around.now);
                Problem::TooBig { mtu }
            }
        };
        self.report(around, packet, problem);
        None
    }

    fn answer_echo(&mut self, around: &mut Surroundings<'_>, request: &Incoming, own: IpAddr) {
        let Incoming { frame, header, .. } = request;
        let bytes = around.wires.pool.bytes(*frame);
        if packet::is_echo_request(header, bytes) && header.is_intact(bytes) {
            self.reply(around, request, own, |pool, envelope, out| {
                packet::write_echo_reply(out, envelope, header, pool.bytes(*frame));
            });
        }
    }

    fn report(&mut self, around: &mut Surroundings<'_>, cause: &Incoming, problem: Problem) {
        let Incoming { frame, header, .. } = cause;
        let source = match problem {
            Problem::NoListener => Some(header.destination),
            _ => around.address_toward((cause.ingress, header.source)),
        };
        if let Some(source) = source
            && packet::may_report(header, around.wires.pool.bytes(*frame))
        {
            self.reply(around, cause, source, |pool, envelope, out| {
                packet::write_error(out, envelope, problem, header, pool.bytes(*frame));
            });
        }
    }

    /// Sends what `write` makes to the sender of `cause`, if there is a way back.
    fn reply(
        &mut self,
        around: &mut Surroundings<'_>,
        cause: &Incoming,
        source: IpAddr,
        write: impl FnOnce(&Pool, &Envelope, &mut Vec<u8>),
    ) {
        let destination = cause.header.source;
        let on_link = is_link_local(destination) || is_link_local(source);
        let next = on_link.then_some((cause.ingress, destination));
        self.originate(around, [source, destination], next, write);
    }

    /// Sends what `write` makes to `next`, or else along its route if it has one.
    fn originate(
        &mut self,
        around: &mut Surroundings<'_>,
        [source, destination]: [IpAddr; 2],
        next: Option<Neighbour>,
        write: impl FnOnce(&Pool, &Envelope, &mut Vec<u8>),
    ) {
        let envelope = Envelope {
            source,
            destination,
            hop_limit: HOP_LIMIT,
            traffic_class: 0,
            identification: self.identification.wrapping_add(1),
        };
        let frame = (around.wires.pool).build(|pool, out| write(pool, &envelope, out));
        let routed = || around.verdict(destination, frame, self.salt);
        let Verdict::Forward(next) = next.map_or_else(routed, Verdict::Forward) else {
            return around.wires.pool.release(frame);
        };
        self.identification = envelope.identification;
        let ingress = None;
        self.neighbours
            .send(around, next, Outgoing { frame, ingress });
    }
}

impl<'a> Surroundings<'a> {
    fn interface(&self, id: InterfaceId) -> &'a Interface {
        &self.plan.topology().interfaces[id]
    }

    fn mtu(&self, egress: InterfaceId) -> u32 {
        self.wires.channels[egress].settings.mtu
    }

    fn verdict(&mut self, destination: IpAddr, frame: Frame, salt: u64) -> Verdict {
        let flow = || packet::flow_hash(self.wires.pool.bytes(frame), salt);
        (self.forwarding).verdict(self.plan, self.node, destination, flow)
    }

    /// The router's best address for talking to `peer` through an interface.
    fn address_toward(&self, (port, peer): Neighbour) -> Option<IpAddr> {
        let interface = self.interface(port);
        if is_link_local(peer) {
            return Some(interface.mac.link_local().into());
        }
        let on_port = interface.addresses.iter();
        let in_subnet = on_port.clone().filter(|net| net.contains(&peer));
        let near = in_subnet.chain(on_port).map(IpNet::addr);
        let mut all = near.chain(self.plan.addresses(self.node));
        all.find(|&ip| ip.is_ipv4() == peer.is_ipv4() && !is_link_local(ip))
    }

    fn ask_for(&mut self, who @ (port, target): Neighbour) {
        if let Some(own) = self.address_toward(who) {
            let mac = self.interface(port).mac;
            let write = |_: &Pool, out: &mut _| Discovery::write_question(out, mac, own, target);
            let question = self.wires.pool.build(write);
            self.wires.send(port, self.now, question);
        }
    }

    /// Addresses a packet and sends it, in fragments if it needs and allows that.
    fn emit(&mut self, egress: InterfaceId, to: Mac, mut frame: Frame) {
        let (from, mtu) = (self.interface(egress).mac, self.mtu(egress) as usize);
        packet::set_macs(self.wires.pool.head_mut(&mut frame), to, from);
        let bytes = self.wires.pool.bytes(frame);
        let too_big = (bytes.len() > ETHERNET_HEADER + mtu).then(|| Packet::parse(bytes));
        let Some(header) = too_big.flatten().filter(|header| header.may_fragment) else {
            return self.wires.send(egress, self.now, frame);
        };
        for part in packet::fragment_ranges(&header, mtu) {
            let fragment = self.wires.pool.build(|pool, out| {
                packet::write_fragment(out, &header, pool.bytes(frame), part);
            });
            self.wires.send(egress, self.now, fragment);
        }
        self.wires.pool.release(frame);
    }
}

saved! {
    pub(crate) struct SavedRouter for Router {
        neighbours: SavedNeighbours,
        identification: u16,
        salt: u64,
    }
}

saved! {
    struct SavedOutgoing for Outgoing { frame: usize, ingress: Option<InterfaceId> }
}
