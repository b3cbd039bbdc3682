//! The interfaces on media other than links, with their addresses. The plan finds no route across them.

use std::net::{IpAddr, Ipv4Addr};

use ipnet::IpNet;
use netlapse_scenario::{self as scenario, IpVersion, NodeId, Place, Routing, Scenario};

use super::addresses::Addressing;
use super::allocator::{Allocator, usable};
use super::{Card, Family, PlanError, Route, Topology, is_link_local, refuse};
use crate::{Kind, Mac};

/// Hosts that a medium joins in one subnet, such as the members of a radio.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Segment<'a> {
    pub name: &'a str,
    pub place: Place,
    /// The medium's own number for it.
    pub number: usize,
    /// Starts the names of the members' interfaces.
    pub prefix: &'static str,
    pub members: Vec<(NodeId, Card)>,
    /// Whether a member passes packets on even if it has no other interface.
    pub relays: bool,
}

/// A host's place on a [`Segment`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Unwired {
    /// Such as `radio0` or `atm1`.
    pub name: String,
    /// These come after a host's links, in the order of the media.
    pub port: u16,
    /// Its [`Medium::name`](crate::Medium::name).
    pub medium: &'static str,
    /// Its [`Segment::number`].
    pub segment: usize,
    /// The host's position among the members.
    pub station: usize,
    pub mac: Mac,
    pub card: Card,
    pub addresses: Vec<IpNet>,
    /// Those given by hand that leave by this interface; [`super::Plan::routes`] leaves them out.
    pub routes: Vec<Route>,
    pub(super) relays: bool,
}

/// Each with the name of its medium.
type Segments<'a> = [(&'static str, Segment<'a>)];

/// By node.
#[derive(Debug, Clone)]
pub(super) struct UnwiredInterfaces(pub Vec<Vec<Unwired>>);

impl UnwiredInterfaces {
    pub fn new(
        scenario: &Scenario,
        media: &[Kind],
        topology: &Topology,
        addressing: &Addressing,
    ) -> Result<Self, PlanError> {
        let mut all = Self(vec![Vec::new(); scenario.nodes.len()]);
        let named = |kind: &Kind| {
            let name = (kind.name)();
            (kind.segments)(scenario)
                .into_iter()
                .map(move |it| (name, it))
        };
        let segments: Vec<_> = media.iter().flat_map(named).collect();
        all.make_interfaces(scenario, &segments, topology)?;
        let families: &[_] = match scenario.ip {
            IpVersion::V4 => &[Family::V4],
            IpVersion::V6 => &[Family::V6],
            IpVersion::Dual => &Family::BOTH,
        };
        for &family in families.iter().filter(|_| !segments.is_empty()) {
            let subnets = addressing.subnets.iter().map(|subnet| subnet.prefix);
            let loopbacks = addressing.loopbacks.iter().flatten().map(|&ip| ip.into());
            let allocator = Allocator::new(family, 0, subnets.chain(loopbacks));
            all.give_addresses(&segments, allocator)?;
        }
        for (node, interfaces) in all.0.iter_mut().enumerate() {
            add_routes(&scenario.nodes[node], interfaces)?;
        }
        Ok(all)
    }

    /// Whether a route given by hand has its next hop on one of these.
    pub fn carry(&self, node: NodeId, route: &scenario::Route) -> bool {
        interface_toward(&self.0[node], route.via).is_some()
    }

    fn make_interfaces(
        &mut self,
        scenario: &Scenario,
        segments: &Segments<'_>,
        links: &Topology,
    ) -> Result<(), PlanError> {
        for (medium, segment) in segments {
            for (station, &(host, card)) in segment.members.iter().enumerate() {
                let own = &mut self.0[host];
                let Ok(port) = u16::try_from(links.ports(host).len() + own.len()) else {
                    let name = &scenario.nodes[host].name;
                    return refuse(segment.place, format!("`{name}` has no port left"));
                };
                let number = own.len() - own.partition_point(|it| it.medium != *medium);
                own.push(Unwired {
                    name: format!("{}{number}", segment.prefix),
                    port,
                    medium,
                    segment: segment.number,
                    station,
                    mac: Mac::of_port(host, port),
                    card,
                    addresses: Vec::new(),
                    routes: Vec::new(),
                    relays: segment.relays,
                });
            }
        }
        Ok(())
    }

    fn give_addresses(
        &mut self,
        segments: &Segments<'_>,
        mut from: Allocator,
    ) -> Result<(), PlanError> {
        for (medium, segment) in segments {
            let Some(subnet) = from.subnet(segment.members.len()) else {
                let message = format!("no subnet is left for `{}`", segment.name);
                return refuse(segment.place, message);
            };
            for (&(host, _), ip) in segment.members.iter().zip(usable(subnet)) {
                let mut own = self.0[host].iter_mut();
                let interface = own.find(|it| (it.medium, it.segment) == (medium, segment.number));
                let addresses = &mut interface.expect("a member has its interface").addresses;
                addresses.push(IpNet::new_assert(ip, subnet.prefix_len()));
            }
        }
        Ok(())
    }
}

fn interface_toward(interfaces: &[Unwired], via: IpAddr) -> Option<usize> {
    match interfaces {
        [only] if only.port == 0 && is_link_local(via) => Some(0),
        _ => (interfaces.iter()).position(|it| it.addresses.iter().any(|net| net.contains(&via))),
    }
}

fn add_routes(node: &scenario::Node, interfaces: &mut [Unwired]) -> Result<(), PlanError> {
    for route in &node.routes {
        let (name, via) = (&node.name, route.via);
        let Some(index) = interface_toward(interfaces, via) else {
            continue;
        };
        let (to, interface) = (
            IpNet::new_assert(route.to, route.prefix_len),
            &interfaces[index],
        );
        let is_same =
            |other: &&scenario::Route| (other.to, other.prefix_len) == (route.to, route.prefix_len);
        let problem = if interface.addresses.iter().any(|net| net.addr() == via) {
            format!("{via} is the address of `{name}` itself: `via` takes a neighbour's")
        } else if interface.addresses.iter().any(|net| net.trunc() == to) {
            format!("`{name}` is in the subnet {to}: route to single members, or to a part of it")
        } else if node.routes.iter().filter(is_same).count() > 1 {
            format!("`{name}` has two routes to {to}")
        } else {
            let port = interface.port;
            interfaces[index].routes.push(Route { to, via, port });
            continue;
        };
        return refuse(route.place, problem);
    }
    if let [first, ..] = interfaces
        && (first.port, node.routing) == (0, Routing::Auto)
        && first.addresses.iter().any(|net| net.addr().is_ipv4())
    {
        let is_new = |group: &Route| node.routes.iter().all(|it| it.to != group.to.addr());
        first.routes.extend(to_groups().into_iter().filter(is_new));
    }
    Ok(())
}

/// With no default route, Linux needs these to send IPv4 multicasts and broadcasts from port zero.
pub(super) fn to_groups() -> [Route; 2] {
    let multicast = IpNet::new_assert(Ipv4Addr::new(224, 0, 0, 0).into(), 4);
    let (via, port) = (Ipv4Addr::UNSPECIFIED.into(), 0);
    [multicast, IpAddr::from(Ipv4Addr::BROADCAST).into()].map(|to| Route { to, via, port })
}
