//! What follows from a scenario's text alone: interfaces, addresses, names and routes.

mod addresses;
mod allocator;
mod card;
mod graph;
mod routes;
mod topology;
mod trees;
mod unwired;

use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;

use ipnet::IpNet;
use netlapse_scenario::{NodeId, Place, Scenario, Traffic};

use crate::samples::Flows;
use crate::{Kind, MEDIA, Mac, Medium, Table, Tap};
use addresses::Addressing;
pub use card::Card;
pub(crate) use routes::Routes;
pub(crate) use topology::{Conditions, InterfaceId, Role, Topology};
pub(crate) use trees::TreeCache;
use unwired::UnwiredInterfaces;
pub use unwired::{Segment, Unwired};

/// Why a scenario's addresses or routes cannot work. Show it with [`Scenario::error_at`].
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct PlanError {
    pub place: Place,
    pub message: String,
}

fn refuse<T>(place: Place, message: String) -> Result<T, PlanError> {
    Err(PlanError { place, message })
}

/// One end of a link.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Interface {
    pub node: NodeId,
    /// Its position among its node's interfaces.
    pub port: u16,
    /// An index into [`Scenario::links`].
    pub link: usize,
    /// Which end of the link: it sends on `directions[end]`, which has its rate, queue and MTU.
    pub end: usize,
    pub mac: Mac,
    /// Each with the length of its subnet's prefix. [`Mac::link_local`] is left out.
    pub addresses: Vec<IpNet>,
}

impl Interface {
    /// `eth0`, `eth1`, ...
    pub fn name(&self) -> String {
        format!("eth{}", self.port)
    }
}

/// A route beyond a node's own subnets. It prints as `ip route` would show it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Route {
    pub to: IpNet,
    /// The unspecified address means straight onto the link.
    pub via: IpAddr,
    pub port: u16,
}

impl Route {
    /// As `ip route` would show it, on the interface of this name.
    pub fn on(&self, interface: &str) -> String {
        let to = match self.to.prefix_len() {
            0 => "default".to_owned(),
            _ => self.to.to_string(),
        };
        match self.via.is_unspecified() {
            true => format!("{to} dev {interface}"),
            false => format!("{to} via {} dev {interface}", self.via),
        }
    }
}

impl fmt::Display for Route {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.on(&format!("eth{}", self.port)))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Family {
    V4,
    V6,
}

impl Family {
    pub const BOTH: [Self; 2] = [Self::V4, Self::V6];

    pub fn of(ip: IpAddr) -> Self {
        if ip.is_ipv4() { Self::V4 } else { Self::V6 }
    }
}

/// Whether an address means something on one link only, and so is never routed.
pub(crate) fn is_link_local(ip: IpAddr) -> bool {
    matches!(ip, IpAddr::V6(ip) if ip.is_unicast_link_local())
}

/// Whether an address can stand for one machine on a network.
pub(crate) fn is_unicast(ip: IpAddr) -> bool {
    let broadcast = matches!(ip, IpAddr::V4(ip) if ip.is_broadcast());
    !(broadcast || ip.is_multicast() || ip.is_unspecified() || ip.is_loopback())
}

/// Whether the subnet's first and last addresses are set aside.
pub(crate) fn has_broadcast(subnet: IpNet) -> bool {
    subnet.addr().is_ipv4() && subnet.prefix_len() < 31
}

/// The interfaces, addresses, names and routes of a scenario. Cloning is cheap.
#[derive(Debug, Clone)]
pub struct Plan {
    parts: Arc<Parts>,
    captures_all: bool,
}

#[derive(Debug)]
struct Parts {
    topology: Topology,
    addressing: Arc<Addressing>,
    routes: Routes,
    /// Those that the scenario uses.
    media: Vec<Kind>,
    unwired: UnwiredInterfaces,
    corrupts: bool,
}

impl Plan {
    pub fn new(scenario: &Scenario) -> Result<Self, PlanError> {
        Self::with_media(scenario, MEDIA)
    }

    /// The same with another list than [`MEDIA`], which must also start with the links.
    pub fn with_media(scenario: &Scenario, media: &[Kind]) -> Result<Self, PlanError> {
        let media = Vec::from_iter(media.iter().copied().filter(|it| (it.is_in)(scenario)));
        let mut topology = Topology::new(scenario)?;
        let addressing = Addressing::assign(scenario, &mut topology)?;
        let unwired = UnwiredInterfaces::new(scenario, &media, &topology, &addressing)?;
        let routes = Routes::new(scenario, &topology, &addressing, &unwired)?;
        let plan = Self {
            parts: Arc::new(Parts {
                topology,
                addressing: Arc::new(addressing),
                routes,
                media,
                unwired,
                corrupts: card::corrupts(scenario),
            }),
            captures_all: false,
        };
        let mut trees = TreeCache::default();
        for traffic in &scenario.traffic {
            let addresses = plan.addresses_of_traffic(traffic);
            let way =
                addresses.and_then(|[_, to]| plan.routing().look_up(traffic.from, to, &mut trees));
            if way.is_none() {
                let [from, to] = [traffic.from, traffic.to].map(|it| &scenario.nodes[it].name);
                return refuse(traffic.place, format!("`{from}` has no route to `{to}`"));
            }
        }
        Ok(plan)
    }

    /// The plan for other conditions; `None` if they are those of this one.
    pub(crate) fn under(&self, conditions: Conditions) -> Option<Self> {
        let Parts {
            topology,
            addressing,
            routes,
            media,
            unwired,
            corrupts,
        } = &*self.parts;
        let topology = (conditions != topology.conditions).then(|| topology.under(conditions))?;
        let parts = Arc::new(Parts {
            routes: routes.under(&topology, addressing),
            topology,
            addressing: addressing.clone(),
            media: media.clone(),
            unwired: unwired.clone(),
            corrupts: *corrupts,
        });
        Some(Self { parts, ..*self })
    }

    /// The plan of a run that captures every frame, whatever its scenario says, or that does not.
    pub fn capturing_all(&self, captures_all: bool) -> Self {
        Self {
            parts: self.parts.clone(),
            captures_all,
        }
    }

    pub fn captures_all(&self) -> bool {
        self.captures_all
    }

    pub(crate) fn media(&self) -> &[Kind] {
        &self.parts.media
    }

    /// Where the media can be captured.
    pub fn taps<'a>(&self, scenario: &'a Scenario) -> Vec<Tap<'a>> {
        (self.media().iter().flat_map(|it| (it.taps)(scenario, self))).collect()
    }

    /// The files of samples: that of the flows and then the media's, or none without `sample`.
    pub fn tables(&self, scenario: &Scenario) -> Vec<Table> {
        if scenario.sample.is_none() {
            return Vec::new();
        }
        let of_media = self.media().iter().flat_map(|it| (it.tables)(scenario));
        (std::iter::once(Flows::table(scenario)).chain(of_media)).collect()
    }

    /// How a host's interface is set at time zero.
    pub fn card(&self, scenario: &Scenario, interface: &Interface) -> Card {
        let sending = &scenario.links[interface.link].directions[interface.end];
        Card::new(sending, true, self.corrupts())
    }

    pub(crate) fn corrupts(&self) -> bool {
        self.parts.corrupts
    }

    /// The source and the destination, if the two nodes have addresses of one family.
    pub(crate) fn addresses_of_traffic(&self, traffic: &Traffic) -> Option<[IpAddr; 2]> {
        let pair = |to: IpAddr| {
            let mut own = self.addresses(traffic.from);
            Some([own.find(|&ip| Family::of(ip) == Family::of(to))?, to])
        };
        self.addresses_of_name(traffic.to)
            .into_iter()
            .find_map(pair)
    }

    /// A node's interfaces, by port.
    pub fn interfaces(&self, node: NodeId) -> &[Interface] {
        &self.parts.topology.interfaces[self.parts.topology.ports(node)]
    }

    /// A node's interfaces on the other media, by port.
    pub fn unwired(&self, node: NodeId) -> &[Unwired] {
        &self.parts.unwired.0[node]
    }

    /// Those on one medium.
    pub fn unwired_on<M: Medium>(&self, node: NodeId) -> &[Unwired] {
        let mut by_medium = self.unwired(node).chunk_by(|a, b| a.medium == b.medium);
        (by_medium.find(|it| it[0].medium == M::name())).unwrap_or_default()
    }

    pub(crate) fn unwired_at(&self, node: NodeId, port: u16) -> &Unwired {
        &self.unwired(node)[usize::from(port) - self.interfaces(node).len()]
    }

    /// The automatic routes that leave by those.
    pub fn unwired_routes(&self, scenario: &Scenario, host: NodeId) -> Vec<Route> {
        let media = self.media().iter();
        (media.flat_map(|it| (it.routes)(scenario, self, host))).collect()
    }

    /// Whether the node passes on IP packets: a router, or a host that relays or has several interfaces.
    pub fn forwards(&self, node: NodeId) -> bool {
        let mut unwired = self.unwired(node).iter();
        self.topology().forwards(node) || unwired.any(|it| it.relays || it.port > 0)
    }

    /// What the node's name resolves to: at most one address of each family, IPv4 first.
    pub fn addresses_of_name(&self, node: NodeId) -> Vec<IpAddr> {
        let first = |family| self.addresses(node).find(|&ip| Family::of(ip) == family);
        Family::BOTH.into_iter().filter_map(first).collect()
    }

    /// The node's manual and automatic routes, worked out on each call.
    pub fn routes(&self, node: NodeId) -> Vec<Route> {
        let own: Vec<_> = self.unique_addresses(node).collect();
        self.parts.routes.table(self.topology(), node, &own)
    }

    /// Whether the spanning tree keeps this link between switches out of use.
    pub fn is_blocked(&self, link: usize) -> bool {
        self.parts.topology.blocked[link]
    }

    /// The node's routable addresses: those on `lo`, then those of each interface.
    pub(crate) fn addresses(&self, node: NodeId) -> impl Iterator<Item = IpAddr> {
        let on_links = self.interfaces(node).iter().flat_map(|i| &i.addresses);
        let loopbacks = self.parts.addressing.loopbacks[node].iter().copied();
        let elsewhere = self.unwired(node).iter().flat_map(|i| &i.addresses);
        let all = loopbacks.chain(on_links.chain(elsewhere).map(IpNet::addr));
        all.filter(|&ip| !is_link_local(ip))
    }

    /// Those of [`Plan::addresses`] that no other node can have, as they are on no private segment.
    pub(crate) fn unique_addresses(&self, node: NodeId) -> impl Iterator<Item = IpAddr> {
        let topology = self.topology();
        let is_public = |port: &InterfaceId| !topology.segments[topology.segment(*port)].private;
        let public = topology.ports(node).filter(is_public);
        let on_links = public.flat_map(|port| &topology.interfaces[port].addresses);
        let loopbacks = self.parts.addressing.loopbacks[node].iter().copied();
        let elsewhere = self.unwired(node).iter().flat_map(|i| &i.addresses);
        let all = loopbacks.chain(on_links.chain(elsewhere).map(IpNet::addr));
        all.filter(|&ip| !is_link_local(ip))
    }

    /// The interface that was given `ip` on the segment of `seen_from`.
    pub(crate) fn owner(&self, seen_from: InterfaceId, ip: IpAddr) -> Option<InterfaceId> {
        self.parts.addressing.owner(self.topology(), seen_from, ip)
    }

    pub(crate) fn topology(&self) -> &Topology {
        &self.parts.topology
    }

    pub(crate) fn routing(&self) -> &Routes {
        &self.parts.routes
    }
}
