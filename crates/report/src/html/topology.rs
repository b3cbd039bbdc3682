//! Nodes, groups and links, for the page to lay out.

use std::borrow::Cow;

use netlapse_atm::{self as atm, Cells};
use netlapse_scenario::{Aqm, Direction, NodeId, NodeKind, Queue, Scenario};
use netlapse_units::Probability;
use rustc_hash::FxHashMap;
use serde::Serialize;

/// The group of each node that is in one.
pub type Groups<'a> = FxHashMap<&'a str, &'a str>;

#[derive(Serialize)]
pub struct Topology<'a> {
    /// Each one's name and kind.
    nodes: Vec<(&'a str, &'static str)>,
    groups: Vec<(&'a str, Cow<'a, [NodeId]>)>,
    /// Each one's name and ends, and for each direction a position in `settings`.
    links: Vec<(&'a str, [NodeId; 2], [usize; 2])>,
    /// Few differ, even among many links.
    settings: Vec<String>,
}

pub fn groups(scenario: &Scenario) -> Groups<'_> {
    let members = scenario.groups.iter().flat_map(|group| {
        let name = |&id: &NodeId| (scenario.nodes[id].name.as_str(), group.name.as_str());
        group.members.iter().map(name)
    });
    let atm = scenario.atm.nodes.iter();
    let atm = atm.filter_map(|node| Some((node.name.as_str(), node.group.as_deref()?)));
    members.chain(atm).collect()
}

impl<'a> Topology<'a> {
    pub fn new(scenario: &'a Scenario) -> Self {
        let nodes = scenario.nodes.iter().map(|node| {
            let kind = match node.kind {
                NodeKind::Host(_) => "host",
                NodeKind::Router => "router",
                NodeKind::Switch => "switch",
            };
            (node.name.as_str(), kind)
        });
        let (mut numbers, mut settings) = (FxHashMap::default(), Vec::new());
        let mut number = |text: String| {
            *numbers.entry(text).or_insert_with_key(|it| {
                settings.push(it.clone());
                settings.len() - 1
            })
        };
        let links = scenario.links.iter().map(|link| {
            let directions = link.directions.each_ref().map(describe);
            (link.name.as_str(), link.ends, directions)
        });
        let mut nodes: Vec<_> = nodes.collect();
        let groups = scenario.groups.iter();
        let mut groups: Vec<_> = groups
            .map(|it| (&*it.name, Cow::from(&it.members)))
            .collect();
        let mut add = |node: &'a atm::Node, kind| {
            match (node.group.as_deref(), groups.last_mut()) {
                (Some(group), Some(last)) if last.0 == group => last.1.to_mut().push(nodes.len()),
                (Some(group), _) => groups.push((group, vec![nodes.len()].into())),
                (None, _) => {}
            }
            nodes.push((&node.name, kind));
            nodes.len() - 1
        };
        let ids = Vec::from_iter(scenario.atm.nodes.iter().map(|node| match node.kind {
            atm::Kind::Host(id) => id,
            atm::Kind::Endpoint => add(node, "endpoint"),
            atm::Kind::Switch => add(node, "ATM switch"),
        }));
        let atm_links = scenario.atm.links.iter().map(|link| {
            let ends = link.ends.map(|node| ids[node]);
            (link.name.as_str(), ends, link.lines.map(describe_line))
        });
        let links = links.chain(atm_links);
        let links = links.map(|(name, ends, texts)| (name, ends, texts.map(&mut number)));
        Self {
            nodes,
            groups,
            links: links.collect(),
            settings,
        }
    }
}

/// The rate and the delay come first: the page writes those two on the link.
fn describe(direction: &Direction) -> String {
    let Direction { delay, loss, .. } = direction;
    let mut text = match direction.trace {
        Some(_) => format!("a trace, {delay}"),
        None => format!("{}, {delay}", direction.rate),
    };
    if *loss != Probability::ZERO {
        text += &format!(", loss {loss}");
    }
    text += &format!(", {}", queue(direction.queue));
    text + match direction.aqm {
        None => "",
        Some(Aqm::Codel(_)) => ", codel",
        Some(Aqm::FqCodel { .. }) => ", fq_codel",
        Some(Aqm::Red(_)) => ", red",
        Some(Aqm::Step(_)) => ", step",
        Some(Aqm::DualPi2(_)) => ", dualpi2",
    }
}

fn describe_line(line: atm::Line) -> String {
    let text = format!("{}, {}", Cells::from(line.rate), line.delay);
    match line.loss {
        Probability::ZERO => text,
        loss => format!("{text}, loss {loss}"),
    }
}

pub fn queue(queue: Queue) -> String {
    match queue {
        Queue::Packets(packets) => format!("queue {packets}"),
        Queue::Bytes(size) => format!("queue {size}"),
    }
}
