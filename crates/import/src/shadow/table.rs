//! A graph with `use_shortest_path: false` as a table of sites, since no packet passes through a node.

use std::collections::BTreeMap;

use netlapse_units::{Probability, Span};

use super::graph::{Way, Ways};
use super::units;
use crate::Result;
use crate::graph::Graph;
use crate::yaml::{Map, Yaml};

pub fn site_name(graph: &Graph, node: usize) -> String {
    format!("node{}", graph.nodes[node].id())
}

/// Adds the nodes that hosts are at to `sites`, and returns one direction of every host's link.
/// Links take what they can of the delay, as a run is the faster the longer they are.
pub fn build(graph: &Graph, ways: &Ways, homes: &[usize], sites: &mut Map) -> Result<Way> {
    let mut hosts = BTreeMap::<_, usize>::new();
    homes
        .iter()
        .for_each(|it| *hosts.entry(*it).or_default() += 1);
    let cell = |from: usize, to: usize| match ways.get(&[from, to]) {
        _ if from == to && hosts[&from] == 1 => Ok(None),
        Some(way) => Ok(Some(*way)),
        None => {
            let [a, b] = [from, to].map(|it| graph.nodes[it].id());
            Err(graph.error(
                &graph.nodes[from],
                format!("no edge leads from node {a} to node {b}"),
            ))
        }
    };
    let row = |&from: &usize| hosts.keys().map(|&to| cell(from, to)).collect();
    let rows: Vec<Vec<_>> = hosts.keys().map(row).collect::<Result<_>>()?;
    let least = rows.iter().flatten().flatten().map(|it| it.delay).min();
    let half = (least.unwrap_or(Span::ZERO) / 2).max(Span::from_nanos(1));
    let is_symmetric = (0..rows.len()).all(|a| (0..a).all(|b| rows[a][b] == rows[b][a]));
    let loss = |way: &Option<Way>| way.map_or(Probability::ZERO, |it| units::loss(1.0 - it.passes));
    let has_loss = rows
        .iter()
        .flatten()
        .any(|it| loss(it) != Probability::ZERO);

    for (index, (&node, row)) in hosts.keys().zip(&rows).enumerate() {
        let row = if is_symmetric { &row[..=index] } else { row };
        let words =
            |word: &dyn Fn(&Option<Way>) -> String| Vec::from_iter(row.iter().map(word)).join(" ");
        let rest = |way: &Option<Way>| way.and_then(|it| it.delay.checked_sub(half * 2));
        let delays = words(&|it| rest(it).unwrap_or(Span::ZERO).to_string());
        let site = match has_loss {
            true => (Map::default().with("delay", delays))
                .with("loss", words(&|it| loss(it).to_string()))
                .into(),
            false => Yaml::Text(delays),
        };
        sites.put(&site_name(graph, node), site);
    }
    Ok(Way {
        delay: half,
        passes: 1.0,
    })
}
