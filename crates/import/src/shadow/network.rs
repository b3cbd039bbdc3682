//! Links that give the hosts Shadow's bandwidths, delays and losses.
//!
//! Hosts on one node are its self-loop apart, so each host's link takes half of that. Shadow
//! leaves the self-loops out of a path between nodes, so the edges are shortened by those halves.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::net::Ipv4Addr;

use netlapse_scenario::foreign::Value;
use netlapse_units::{Rate, Span};

use super::graph::{Way, Ways, edges_in_use};
use super::{Host, addresses, bandwidth, table, units};
use crate::draft::Draft;
use crate::graph::Graph;
use crate::input::{Input, required};
use crate::notes::Notes;
use crate::yaml::Map;
use crate::{Result, gml};

/// Shadow's edges have no limit.
const EDGE_RATE: &str = "10Tbit";
const LEAST_DELAY: Span = Span::from_nanos(1);
/// For a host that has its node to itself.
const ALONE: Way = Way {
    delay: Span::from_micros(1),
    passes: 1.0,
};

/// Where a host is, beyond its link.
pub struct Placement {
    /// Shadow's address, if that cannot be on the link.
    pub loopback: Option<Ipv4Addr>,
    pub site: Option<String>,
}

pub fn build(
    input: &Input,
    network: &Value,
    hosts: &[Host],
    draft: &mut Draft,
    notes: &mut Notes,
) -> Result<Vec<Placement>> {
    notes.drop_other_keys(network, "`network`", &["graph", "use_shortest_path"])?;
    let text = super::graph::text(input, required(network, "graph")?)?;
    let graph = gml::parse(&text)?;
    let ways = super::graph::ways(&graph, notes)?;
    let homes = homes(&graph, hosts)?;
    let addresses = addresses::assign(hosts)?;
    let shortest = network
        .get("use_shortest_path")
        .map_or(Ok(true), Value::bool)?;
    // Between two nodes there is no other way to take.
    let is_table = !shortest && BTreeSet::from_iter(&homes).len() > 2;
    let is_one = is_table || homes.iter().all(|it| *it == homes[0]);
    let subnet = addresses::common_subnet(&addresses).filter(|_| is_one);
    if subnet.is_none() {
        notes.say("each host has Shadow's address on `lo` and sends from it; `eth0` has another");
    }
    let placement = |(address, &home): (&Ipv4Addr, _)| Placement {
        loopback: subnet.is_none().then_some(*address),
        site: is_table.then(|| table::site_name(&graph, home)),
    };
    let placements = addresses.iter().zip(&homes).map(placement).collect();
    let has_loss = ways.values().any(|it| it.passes < 1.0);
    let attach = |draft: &mut Draft, index: usize, node: &str, way: Way| {
        let host = &hosts[index];
        let mut keys = host_link(&graph, host, homes[index], way)?;
        if has_loss {
            keys.set("loss_of", "payload");
        }
        if let Some(length) = subnet {
            let address = format!("{}/{length}", addresses[index]);
            keys.put("addresses", Map::default().with(&host.name, address));
        }
        draft.link(&host.name, node, keys);
        Ok(())
    };
    if is_table {
        let (hub, way) = (
            draft.names.for_node("internet"),
            table::build(&graph, &ways, &homes, &mut draft.sites)?,
        );
        if subnet.is_some() {
            &mut draft.switches
        } else {
            &mut draft.routers
        }
        .push(hub.clone());
        return (0..hosts.len())
            .try_for_each(|it| attach(draft, it, &hub, way))
            .map(|()| placements);
    }

    let access = access(&graph, &ways, &homes)?;
    let edges = edges_in_use(
        &graph,
        &ways,
        &Vec::from_iter(access.keys().copied()),
        shortest,
    )?;
    let nodes: BTreeSet<_> = access
        .keys()
        .chain(edges.iter().flatten())
        .copied()
        .collect();
    let name = |node: usize| {
        (
            node,
            draft
                .names
                .for_node(&format!("node{}", graph.nodes[node].id())),
        )
    };
    let names: BTreeMap<_, _> = nodes.into_iter().map(name).collect();
    if subnet.is_some() {
        draft.switches.extend(names.values().cloned());
    } else {
        draft.routers.extend(names.values().cloned());
    }

    for (index, home) in homes.iter().enumerate() {
        attach(draft, index, &names[home], access[home])?;
    }
    for &[a, b] in &edges {
        let halves = [a, b].into_iter().filter_map(|it| access.get(&it).copied());
        let name = format!("{}-{}", names[&a], names[&b]);
        let mut keys = edge_link(&ways, [a, b], &Vec::from_iter(halves), &name, notes);
        if has_loss {
            keys.set("loss_of", "payload");
        }
        draft.link(&names[&a], &names[&b], keys);
    }

    for (node, half) in access.iter().filter(|(_, half)| **half != ALONE) {
        if edges.iter().filter(|it| it.contains(node)).nth(1).is_some() {
            let message = "a path that passes through one of these nodes is shorter than in Shadow";
            notes.about(message, format!("{} by {}", names[node], half.delay * 2));
        }
    }
    if ways.keys().any(|&[a, b]| a < b && !edges.contains(&[a, b])) {
        notes.say("dropped the nodes and edges that lie on no path between hosts");
    }
    Ok(placements)
}

/// Each host's node.
fn homes(graph: &Graph, hosts: &[Host]) -> Result<Vec<usize>> {
    let by_id: HashMap<_, _> = graph.nodes.iter().map(|it| it.id()).zip(0..).collect();
    let home = |host: &Host| {
        let value = required(host.config, "network_node_id")?;
        let id = value.integer(0..=u32::MAX)?.to_string();
        by_id
            .get(&*id)
            .copied()
            .ok_or_else(|| value.error(format!("the graph has no node {id}")))
    };
    hosts.iter().map(home).collect()
}

/// For each node with hosts, one direction of their links.
fn access(graph: &Graph, ways: &Ways, homes: &[usize]) -> Result<BTreeMap<usize, Way>> {
    let mut access = BTreeMap::new();
    for &node in homes {
        if access.insert(node, ALONE).is_some() {
            let missing = || {
                graph.error(
                    &graph.nodes[node],
                    "this node has several hosts, but no edge to itself",
                )
            };
            let whole = ways.get(&[node, node]).ok_or_else(missing)?;
            access.insert(
                node,
                Way {
                    delay: (whole.delay / 2).max(LEAST_DELAY),
                    passes: whole.passes.sqrt(),
                },
            );
        }
    }
    Ok(access)
}

fn host_link(graph: &Graph, host: &Host, node: usize, way: Way) -> Result<Map> {
    let rate = |key: &str| -> Result<Rate> {
        let inherited = format!("host_{key}");
        let of_node = graph.read(
            &graph.nodes[node],
            &inherited,
            "a bandwidth",
            units::bandwidth,
        )?;
        let rate = host.config.get(key).map(bandwidth).transpose()?.or(of_node);
        rate.ok_or_else(|| {
            host.config.error(format!(
                "this host has no `{key}`, and its node no `{inherited}`"
            ))
        })
    };
    let (up, down) = (rate("bandwidth_up")?, rate("bandwidth_down")?);
    let mut keys = way.keys().with("rate", up);
    let mut reverse = Map::default();
    if down != up {
        reverse.set("rate", down);
    }
    // As in Shadow, whose hosts have this queue before them.
    keys.put("reverse", reverse.with("aqm", "codel"));
    if host.pcap {
        keys.set("pcap", true);
    }
    Ok(keys)
}

/// `halves` are the hosts' links at its ends.
fn edge_link(
    ways: &Ways,
    [a, b]: [usize; 2],
    halves: &[Way],
    name: &str,
    notes: &mut Notes,
) -> Map {
    let stated = [[a, b], [b, a]].map(|it| ways.get(&it).copied());
    if stated.contains(&None) {
        notes.about("these one-way edges carry both ways", name);
    }
    let [forward, reverse] = [stated[0].or(stated[1]), stated[1].or(stated[0])].map(|way| {
        let mut way = way.unwrap_or(ALONE);
        for half in halves {
            let left = way.delay.checked_sub(half.delay);
            if left.is_none() {
                notes.about(
                    "these edges are slower than in Shadow, as their self-loops are slower still",
                    name,
                );
            }
            if way.passes > half.passes + 1e-9 {
                notes.about(
                    "these edges lose more than in Shadow, as their self-loops lose more still",
                    name,
                );
            }
            way.delay = left.unwrap_or(Span::ZERO).max(LEAST_DELAY);
            way.passes = (way.passes / half.passes).min(1.0);
        }
        way
    });
    let mut keys = Map::default();
    if forward == reverse {
        keys = forward.keys();
    } else {
        keys.put("forward", forward.keys());
        keys.put("reverse", reverse.keys());
    }
    keys.with("rate", EDGE_RATE)
}

impl Way {
    fn keys(self) -> Map {
        let keys = Map::default().with("delay", self.delay);
        match units::loss(1.0 - self.passes) {
            loss if loss.parts() > 0 => keys.with("loss", loss),
            _ => keys,
        }
    }
}
