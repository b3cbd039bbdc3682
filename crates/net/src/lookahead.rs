//! Lower bounds on how soon a frame can have an effect.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use netlapse_scenario::NodeId;
use netlapse_units::Span;
use rustc_hash::FxHashSet;

use crate::plan::{InterfaceId, Role, Topology};

/// How soon anything can reach one host. [`Span::MAX`] means never; neither is ever zero.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Lookahead {
    /// No frame that another host sends has an effect here sooner than this.
    pub from_others: Span,
    /// No frame that this host sends has an effect here sooner than this, whoever answers.
    pub round_trip: Span,
}

/// The least time to a delivery, from either place where its cause can be.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Distances {
    pub from_hosts: Span,
    /// From a switch or a router.
    pub from_inside: Span,
}

#[derive(Debug)]
pub(crate) struct Bounds {
    /// By host.
    pub hosts: Vec<(Lookahead, Distances)>,
    /// To any host.
    pub overall: Distances,
    /// The least time from a host to a switch or a router.
    pub inward: Span,
}

impl Bounds {
    /// `latency` is the least time across a link from one of its interfaces. The `pausing`
    /// switches answer frames too.
    pub fn new(
        topology: &Topology,
        latency: impl Fn(InterfaceId) -> Span,
        pausing: &FxHashSet<NodeId>,
    ) -> Self {
        let backward = |port| latency(topology.peer(port));
        let answers = |node| topology.roles[node] != Role::Switch || pausing.contains(&node);
        let is_host = |node| topology.roles[node] == Role::Host;
        let from_others = nearest_other(topology, is_host, &latency);
        let from_answerer = nearest_other(topology, answers, &latency);
        let to_answerer = nearest_other(topology, answers, backward);
        let inner_ports = |host| {
            let ports = topology.ports(host);
            ports.filter(|&port| topology.role(topology.peer(port)) != Role::Host)
        };
        let inward = |host| least(inner_ports(host).map(&latency));
        let of_host = |host: NodeId| {
            let from_inside = least(inner_ports(host).map(backward));
            let mut round_trip = to_answerer[host] + from_answerer[host];
            if hears_itself(topology, host) {
                round_trip = round_trip.min(inward(host) + from_inside);
            }
            let lookahead = Lookahead {
                from_others: from_others[host],
                round_trip,
            };
            let distances = Distances {
                from_hosts: from_others[host].min(round_trip),
                from_inside,
            };
            (lookahead, distances)
        };
        let hosts: Vec<_> = (0..topology.host_count()).map(of_host).collect();
        Self {
            overall: Distances {
                from_hosts: least(hosts.iter().map(|(_, to)| to.from_hosts)),
                from_inside: least(hosts.iter().map(|(_, to)| to.from_inside)),
            },
            inward: least((0..hosts.len()).map(inward)),
            hosts,
        }
    }
}

fn least(spans: impl Iterator<Item = Span>) -> Span {
    spans.min().unwrap_or(Span::MAX)
}

/// Whether switches join two of the host's own ports.
fn hears_itself(topology: &Topology, host: NodeId) -> bool {
    let mut segments = FxHashSet::default();
    let mut ports = topology.ports(host);
    ports.any(|port| !segments.insert(topology.segment(port)))
}

/// For each source, the distance from the nearest other one. It is one search from all sources at
/// once, in which each node accepts its two nearest: a source's first is itself.
fn nearest_other(
    topology: &Topology,
    is_source: impl Fn(NodeId) -> bool,
    latency: impl Fn(InterfaceId) -> Span,
) -> Vec<Span> {
    let nodes = topology.roles.len();
    let mut nearest = vec![None; nodes];
    let mut second = vec![Span::MAX; nodes];
    let sources = (0..nodes).filter(|&node| is_source(node));
    let mut frontier: BinaryHeap<_> = sources.map(|n| Reverse((Span::ZERO, n, n))).collect();
    while let Some(Reverse((distance, node, source))) = frontier.pop() {
        match nearest[node] {
            None => nearest[node] = Some(source),
            Some(first) if first != source && distance < second[node] => second[node] = distance,
            Some(_) => continue,
        }
        for port in topology.open_ports(node) {
            let next = topology.node(topology.peer(port));
            if second[next] == Span::MAX && nearest[next] != Some(source) {
                frontier.push(Reverse((distance + latency(port), next, source)));
            }
        }
    }
    second
}
