//! Routes: whole tables for hosts, and single look-ups for routers.

use std::cell::LazyCell;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use ipnet::IpNet;
use netlapse_scenario::{self as scenario, NodeId, Routing, Scenario};
use rustc_hash::{FxHashMap, FxHashSet};

use super::addresses::Addressing;
use super::graph::{Goal, Graph, NextHop};
use super::trees::TreeCache;
use super::unwired::{UnwiredInterfaces, to_groups};
use super::{Family, PlanError, Role, Route, Topology, is_link_local, refuse};

/// A subnet or a loopback address that automatic routes lead to.
#[derive(Debug)]
struct Destination {
    prefix: IpNet,
    /// Absent if it is private or has no gateway.
    goal: Option<Goal>,
    /// For the loopback of a host with one link: that link's subnet, and the host's address there.
    behind: Option<(usize, IpAddr)>,
}

#[derive(Debug, Default)]
struct NodeRoutes {
    automatic: bool,
    manual: Vec<Route>,
    /// The subnets that the node is in, each with the first port there.
    subnets: BTreeMap<usize, u16>,
}

/// What the members of a subnet can reach without a search.
#[derive(Debug, Default)]
struct Neighbourhood {
    gateways: Vec<IpAddr>,
    /// The destinations that lie behind a member.
    loopbacks: Vec<usize>,
}

#[derive(Debug)]
pub(crate) struct Routes {
    /// By [`Family`].
    graphs: [Graph; 2],
    nodes: Vec<NodeRoutes>,
    /// By subnet.
    neighbourhoods: Vec<(Family, Neighbourhood)>,
    destinations: Vec<Destination>,
    destination_of: FxHashMap<IpNet, usize>,
    /// The destinations inside a wider one. A default route cannot stand in for them.
    nested: Vec<usize>,
    /// Each node's own subnets, with no gateway, and its manual routes.
    fixed: FxHashMap<(NodeId, IpNet), (u16, Option<IpAddr>)>,
    /// Every prefix length in `destination_of` and `fixed`.
    lengths: BTreeSet<u8>,
    /// The ports whose links are down.
    down: FxHashSet<(NodeId, u16)>,
    multipath: bool,
}

impl Routes {
    pub(super) fn new(
        scenario: &Scenario,
        topology: &Topology,
        addressing: &Addressing,
        unwired: &UnwiredInterfaces,
    ) -> Result<Self, PlanError> {
        let automatic = scenario.nodes.iter().map(|it| it.routing == Routing::Auto);
        let mut routes = Self::automatic(topology, addressing, automatic, scenario.multipath);
        routes.check_subnets(scenario, topology, addressing)?;
        for (node, written) in scenario.nodes.iter().enumerate() {
            for route in written.routes.iter().filter(|it| !unwired.carry(node, it)) {
                let port = port_of_gateway(scenario, topology, addressing, node, route)?;
                routes.add_manual(&written.name, node, port, route)?;
            }
        }
        Ok(routes)
    }

    /// The routes of the same scenario, once its topology is under other conditions.
    pub(super) fn under(&self, topology: &Topology, addressing: &Addressing) -> Self {
        let automatic = self.nodes.iter().map(|node| node.automatic);
        let mut routes = Self::automatic(topology, addressing, automatic, self.multipath);
        for (node, NodeRoutes { manual, .. }) in self.nodes.iter().enumerate() {
            for &route in manual {
                routes.insert_manual(node, route);
            }
        }
        routes
    }

    /// `automatic` says of each node whether it uses them.
    fn automatic(
        topology: &Topology,
        addressing: &Addressing,
        automatic: impl Iterator<Item = bool>,
        multipath: bool,
    ) -> Self {
        let nodes = automatic.map(|automatic| NodeRoutes {
            automatic,
            ..NodeRoutes::default()
        });
        let interfaces = topology.interfaces.iter();
        let down = interfaces.filter(|it| topology.conditions.down[it.link]);
        let mut routes = Self {
            graphs: Family::BOTH.map(|_| Graph::new(topology)),
            nodes: nodes.collect(),
            neighbourhoods: Vec::new(),
            destinations: Vec::new(),
            destination_of: FxHashMap::default(),
            nested: Vec::new(),
            fixed: FxHashMap::default(),
            lengths: BTreeSet::new(),
            down: down.map(|it| (it.node, it.port)).collect(),
            multipath,
        };
        routes.add_loopbacks_of_forwarders(addressing);
        for subnet in 0..addressing.subnets.len() {
            routes.add_subnet(topology, addressing, subnet);
        }
        let is_nested = |&index: &usize| routes.is_nested(routes.destinations[index].prefix);
        routes.nested = (0..routes.destinations.len()).filter(is_nested).collect();
        routes.add_stranded(topology, addressing);
        routes
    }

    /// An address on a link that is down is reached by its node's other links, as a name may
    /// resolve to it and connections may be using it.
    fn add_stranded(&mut self, topology: &Topology, addressing: &Addressing) {
        let subnets = addressing.subnets.iter();
        let public = subnets.filter(|subnet| !topology.segments[subnet.segment].private);
        for &(interface, ip) in public.flat_map(|subnet| &subnet.members) {
            if topology.is_down(interface)
                && let Some(goal) = self.graph(ip).goal_at(topology.node(interface))
            {
                self.add_destination(ip.into(), Some(goal), None);
            }
        }
    }

    fn check_subnets(
        &self,
        scenario: &Scenario,
        topology: &Topology,
        addressing: &Addressing,
    ) -> Result<(), PlanError> {
        for subnet in &addressing.subnets {
            for &(interface, _) in &subnet.members {
                let (node, prefix) = (topology.node(interface), subnet.prefix);
                let first = || topology.interface_at(node, self.fixed[&(node, prefix)].0);
                if topology.roles[node] == Role::Router
                    && topology.segment(first()) != subnet.segment
                {
                    let name = &scenario.nodes[node].name;
                    let message = format!("router `{name}` cannot be in two subnets {prefix}");
                    let link = topology.interfaces[interface].link;
                    return refuse(scenario.links[link].place, message);
                }
            }
        }
        Ok(())
    }

    fn add_loopbacks_of_forwarders(&mut self, addressing: &Addressing) {
        for (node, loopbacks) in addressing.loopbacks.iter().enumerate() {
            for &ip in loopbacks {
                if let Some(goal) = self.graph(ip).goal_at(node) {
                    self.add_destination(ip.into(), Some(goal), None);
                }
            }
        }
    }

    fn add_subnet(&mut self, topology: &Topology, addressing: &Addressing, index: usize) {
        let subnet = &addressing.subnets[index];
        let (prefix, family) = (subnet.prefix, Family::of(subnet.prefix.addr()));
        let goal = self.graphs[family as usize].add_subnet(topology, subnet);
        let goal = goal.filter(|_| !topology.segments[subnet.segment].private);
        if goal.is_some() {
            self.add_destination(prefix, goal, None);
        }
        self.lengths.insert(prefix.prefix_len());
        let mut neighbourhood = Neighbourhood::default();
        for &(interface, ip) in &subnet.members {
            let (node, port) = (
                topology.node(interface),
                topology.interfaces[interface].port,
            );
            self.fixed.entry((node, prefix)).or_insert((port, None));
            self.nodes[node].subnets.entry(index).or_insert(port);
            if topology.forwards(node) {
                neighbourhood.gateways.push(ip);
                continue;
            }
            let loopbacks = addressing.loopbacks[node].iter();
            for &loopback in loopbacks.filter(|&&loopback| Family::of(loopback) == family) {
                let added = self.add_destination(loopback.into(), goal, Some((index, ip)));
                neighbourhood.loopbacks.extend(added);
            }
        }
        self.neighbourhoods.push((family, neighbourhood));
    }

    /// Returns its index, unless there already is one with this prefix.
    fn add_destination(
        &mut self,
        prefix: IpNet,
        goal: Option<Goal>,
        behind: Option<(usize, IpAddr)>,
    ) -> Option<usize> {
        let index = self.destinations.len();
        if *self.destination_of.entry(prefix).or_insert(index) != index {
            return None;
        }
        self.lengths.insert(prefix.prefix_len());
        self.destinations.push(Destination {
            prefix,
            goal,
            behind,
        });
        Some(index)
    }

    fn add_manual(
        &mut self,
        name: &str,
        node: NodeId,
        port: u16,
        route: &scenario::Route,
    ) -> Result<(), PlanError> {
        let (to, via) = (IpNet::new_assert(route.to, route.prefix_len), route.via);
        match self.fixed.get(&(node, to)) {
            None => {
                self.insert_manual(node, Route { to, via, port });
                Ok(())
            }
            Some((_, None)) => refuse(
                route.place,
                format!("`{name}` is in the subnet {to}, and needs no route to it"),
            ),
            Some(_) => refuse(route.place, format!("`{name}` already has a route to {to}")),
        }
    }

    fn insert_manual(&mut self, node: NodeId, route: Route) {
        (self.fixed).insert((node, route.to), (route.port, Some(route.via)));
        self.lengths.insert(route.to.prefix_len());
        self.nodes[node].manual.push(route);
    }

    fn is_up(&self, node: NodeId, port: u16) -> bool {
        !self.down.contains(&(node, port))
    }

    fn graph(&self, ip: IpAddr) -> &Graph {
        &self.graphs[Family::of(ip) as usize]
    }

    /// The prefixes that may have a route and that hold `ip`, longest first.
    fn prefixes(&self, ip: IpAddr) -> impl Iterator<Item = IpNet> {
        let lengths = self.lengths.iter().rev();
        lengths.filter_map(move |&length| Some(IpNet::new(ip, length).ok()?.trunc()))
    }

    fn is_nested(&self, prefix: IpNet) -> bool {
        self.prefixes(prefix.addr()).any(|wider| {
            wider.prefix_len() < prefix.prefix_len() && self.destination_of.contains_key(&wider)
        })
    }

    /// The way to a destination that lies behind a neighbour on a shared subnet.
    fn direct_hop(&self, node: NodeId, destination: &Destination) -> Option<NextHop> {
        let (subnet, via) = destination.behind?;
        let port = *self.nodes[node].subnets.get(&subnet)?;
        self.is_up(node, port).then_some((port, via))
    }

    /// The longest match for `ip` at a router, with its next hops: one, or more with `multipath`.
    pub fn look_up(
        &self,
        router: NodeId,
        ip: IpAddr,
        trees: &mut TreeCache,
    ) -> Option<(IpNet, Vec<NextHop>)> {
        let graph = self.graph(ip);
        self.prefixes(ip).find_map(|prefix| {
            if let Some(&(port, via)) = self.fixed.get(&(router, prefix))
                && self.is_up(router, port)
            {
                return Some((prefix, vec![(port, via.unwrap_or(ip))]));
            }
            let index = self.destination_of.get(&prefix);
            let destination =
                &self.destinations[*index.filter(|_| self.nodes[router].automatic)?];
            if let Some(hop) = self.direct_hop(router, destination) {
                return Some((prefix, vec![hop]));
            }
            let goal = destination.goal?;
            let tree =
                trees.get_or_make((Family::of(ip), goal), || graph.tree(goal, self.multipath));
            let hops = graph.hops_in_tree(tree, router);
            (!hops.is_empty()).then_some((prefix, hops))
        })
    }

    /// Manual routes, then automatic ones.
    pub(super) fn table(&self, topology: &Topology, node: NodeId, own: &[IpAddr]) -> Vec<Route> {
        let mut table = self.nodes[node].manual.clone();
        if !self.nodes[node].automatic {
            return table;
        }
        let own: FxHashSet<IpNet> = own.iter().map(|&ip| ip.into()).collect();
        for family in Family::BOTH {
            let routes = match topology.forwards(node) {
                true => self.routes_to(node, family, 0..self.destinations.len()),
                false => self.routes_of_stub(node, family),
            };
            let is_new = |to| !own.contains(&to) && !self.fixed.contains_key(&(node, to));
            table.extend(routes.into_iter().filter(|route| is_new(route.to)));
        }
        table
    }

    fn routes_to(
        &self,
        node: NodeId,
        family: Family,
        destinations: impl Iterator<Item = usize>,
    ) -> Vec<Route> {
        let graph = &self.graphs[family as usize];
        let reach = LazyCell::new(|| graph.reach(node));
        let mut routes = Vec::new();
        for destination in destinations.map(|index| &self.destinations[index]) {
            let to = destination.prefix;
            let fixed = self.fixed.get(&(node, to));
            let is_cut_off = matches!(fixed, Some(&(port, None)) if !self.is_up(node, port));
            if Family::of(to.addr()) != family || (fixed.is_some() && !is_cut_off) {
                continue;
            }
            let search = || graph.hop_to_goal(&reach, destination.goal?);
            let Some((port, via)) = self.direct_hop(node, destination).or_else(search) else {
                continue;
            };
            // Linux keeps its own route to a subnet without carrier. The two halves win over it.
            let parts = to.subnets(to.prefix_len() + u8::from(is_cut_off));
            routes.extend(
                parts
                    .into_iter()
                    .flatten()
                    .map(|to| Route { to, via, port }),
            );
        }
        routes
    }

    /// A default route, and routes to whatever it does not serve best.
    fn routes_of_stub(&self, node: NodeId, family: Family) -> Vec<Route> {
        let subnets = self.nodes[node].subnets.keys();
        let around = subnets.map(|&subnet| &self.neighbourhoods[subnet]);
        let around: Vec<_> = around.filter(|(of, _)| *of == family).collect();
        let mut gateways = around.iter().flat_map(|(_, near)| &near.gateways);
        let first_gateway = gateways.next().copied();
        let mut routes = if gateways.next().is_some() {
            self.routes_to(node, family, 0..self.destinations.len())
        } else {
            let loopbacks = around.iter().flat_map(|(_, near)| &near.loopbacks);
            let exceptions: BTreeSet<_> = loopbacks.chain(&self.nested).copied().collect();
            self.routes_to(node, family, exceptions.into_iter())
        };
        let on_port = |to, via| Route { to, via, port: 0 };
        if let Some(first) = first_gateway {
            let all = around.iter().flat_map(|(_, near)| &near.gateways);
            let via = busiest(all.copied(), &routes).unwrap_or(first);
            routes.retain(|route| route.via != via || self.is_nested(route.to));
            routes.insert(0, on_port(IpNet::new_assert(via, 0).trunc(), via));
        } else if family == Family::V4 && !around.is_empty() {
            routes.extend(to_groups());
        }
        routes
    }
}

/// The first of the gateways that the most routes use.
fn busiest(gateways: impl Iterator<Item = IpAddr>, routes: &[Route]) -> Option<IpAddr> {
    let mut uses = FxHashMap::<IpAddr, usize>::default();
    for route in routes {
        *uses.entry(route.via).or_default() += 1;
    }
    gateways.min_by_key(|gateway| Reverse(uses.get(gateway)))
}

/// The port on which a manual route's gateway is a neighbour.
fn port_of_gateway(
    scenario: &Scenario,
    topology: &Topology,
    addressing: &Addressing,
    node: NodeId,
    route: &scenario::Route,
) -> Result<u16, PlanError> {
    let (via, ports) = (route.via, topology.ports(node));
    let in_subnet = |&port: &usize| match is_link_local(via) {
        true => ports.len() == 1,
        false => (topology.interfaces[port].addresses.iter()).any(|net| net.contains(&via)),
    };
    let owned = |port: &usize| {
        let known = addressing.owner(topology, *port, via).is_some();
        known && (is_link_local(via) || in_subnet(port))
    };
    let name = &scenario.nodes[node].name;
    let Some(port) = (ports.clone().find(owned)).or_else(|| ports.clone().find(in_subnet)) else {
        let message = format!("{via} is in no subnet of `{name}`, so it cannot be a next hop");
        return refuse(route.place, message);
    };
    if addressing.owner(topology, port, via) == Some(port) {
        let message = format!("{via} is the address of `{name}` itself: `via` takes a neighbour's");
        return refuse(route.place, message);
    }
    Ok(topology.interfaces[port].port)
}
