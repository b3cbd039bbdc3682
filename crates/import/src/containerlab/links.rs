//! A lab's links, in their brief and typed forms.

use std::collections::{HashMap, HashSet};

use netlapse_scenario::foreign::{Value, nearest};

use super::node::{Node, Role};
use crate::Result;
use crate::draft::{Draft, veth};
use crate::input::{required, scalar};
use crate::notes::Notes;
use crate::yaml::Map;

const KEYS: &[&str] = &["type", "endpoints", "endpoint", "mtu", "ipv4", "ipv6"];
const END_KEYS: &[&str] = &["node", "interface", "ipv4", "ipv6"];
const DEFAULT_MTU: u16 = 9500;
const LEAST_IPV6_MTU: u16 = 1280;

struct End<'a> {
    node: usize,
    /// Which of that node's bridges it is a port of.
    bridge: Option<usize>,
    interface: &'a str,
    addresses: Vec<String>,
}

struct Link<'a> {
    /// Those that are nodes.
    ends: Vec<End<'a>>,
    to_management: bool,
    mtu: u16,
}

pub fn build(
    values: &[Value],
    management: &str,
    nodes: &mut [Node],
    draft: &mut Draft,
    notes: &mut Notes,
) -> Result<()> {
    notes.say("guessed 10us and 10Gbit for every link");
    let mut by_name = HashMap::new();
    for (index, node) in nodes.iter().enumerate() {
        by_name.insert(node.old_name, (index, None));
        let bridges = node.bridges.iter().enumerate();
        by_name.extend(bridges.map(|(bridge, it)| (it.0, (index, Some(bridge)))));
    }
    let (mut pending, mut seen) = (Vec::new(), HashSet::new());
    for value in values {
        let link = read(value, &by_name, notes)?;
        if let Some(end) = link
            .ends
            .iter()
            .find(|it| !seen.insert((it.node, it.interface)))
        {
            let (node, interface) = (nodes[end.node].old_name, end.interface);
            return Err(value.error(format!("`{node}:{interface}` is on two links")));
        }
        pending.push(link);
    }
    // Guests number their interfaces in the order of the links, so the right order saves renaming.
    while !pending.is_empty() {
        let is_next = |end: &End| {
            let node = &nodes[end.node];
            node.role != Role::Linux || end.interface == format!("eth{}", node.interfaces.len())
        };
        let next = pending.iter().position(|it| it.ends.iter().all(is_next));
        add(
            pending.remove(next.unwrap_or(0)),
            management,
            nodes,
            draft,
            notes,
        );
    }
    Ok(())
}

fn add(link: Link, management: &str, nodes: &mut [Node], draft: &mut Draft, notes: &mut Notes) {
    for end in &link.ends {
        let node = &mut nodes[end.node];
        if let Some(bridge) = end.bridge {
            node.bridges[bridge].1.push(node.interfaces.len());
        }
        if link.mtu < LEAST_IPV6_MTU {
            node.without_ipv6.push(node.interfaces.len());
        }
        node.interfaces.push(end.interface.to_owned());
    }
    let keys = |ends: &[End]| {
        let mut keys = veth().with("mtu", link.mtu).with("addresses", "none");
        let mut addresses = Map::default();
        for end in ends.iter().filter(|it| !it.addresses.is_empty()) {
            addresses.put(&nodes[end.node].name, end.addresses.clone());
        }
        if addresses != Map::default() {
            keys.put("addresses", addresses);
            // A lab may use one subnet on several links.
            keys.set("private", true);
        }
        keys
    };
    let name = |end: &End| &nodes[end.node].name;
    match &link.ends[..] {
        [] => {}
        [a, b] if a.node != b.node => {
            let is_bare =
                |end: &&End| end.addresses.is_empty() && nodes[end.node].role != Role::Bridge;
            if let Some(bare) = [a, b]
                .into_iter()
                .find(is_bare)
                .filter(|_| a.addresses.len() + b.addresses.len() > 0)
            {
                notes.about(
                    "these ends get a free address of their peer's subnet",
                    format!("{}:{}", name(bare), bare.interface),
                );
            }
            draft.link(name(a), name(b), keys(&link.ends));
        }
        [only] if link.to_management => draft.link(name(only), management, keys(&link.ends)),
        // A switch of its own gives a lone interface its carrier, and joins two of one node.
        ends @ [first, ..] => {
            let switch = draft.switch(&format!("{}-{}", name(first), first.interface));
            for end in ends.chunks(1) {
                draft.link(name(first), &switch, keys(end));
            }
        }
    }
}

fn read<'a>(
    value: &'a Value,
    nodes: &HashMap<&str, (usize, Option<usize>)>,
    notes: &mut Notes,
) -> Result<Link<'a>> {
    notes.drop_other_keys(value, "links", KEYS)?;
    let kind = value.get("type").map_or(Ok("veth"), scalar)?;
    let is_pair = kind.starts_with("veth");
    let ends = required(value, if is_pair { "endpoints" } else { "endpoint" })?;
    if ends.items().len() != 1 + usize::from(is_pair) {
        return Err(ends.expected(if is_pair {
            "two endpoints"
        } else {
            "one endpoint"
        }));
    }
    let mtu = value
        .get("mtu")
        .map_or(Ok(DEFAULT_MTU), |it| it.integer(68..=u16::MAX))?;
    let mut link = Link {
        ends: Vec::new(),
        to_management: kind == "mgmt-net",
        mtu,
    };
    let mut leaves = !is_pair && kind != "dummy" && !link.to_management;
    let mut inside = String::new();
    for (index, end) in ends.items().iter().enumerate() {
        let (name, interface) = match end.as_text() {
            Some(text) => text
                .split_once(':')
                .ok_or_else(|| end.expected("`node:interface`"))?,
            None => {
                notes.drop_other_keys(end, "endpoints", END_KEYS)?;
                (
                    scalar(required(end, "node")?)?,
                    scalar(required(end, "interface")?)?,
                )
            }
        };
        let stated = |key| end.get(key).or_else(|| value.get(key)?.items().get(index));
        let texts = ["ipv4", "ipv6"]
            .into_iter()
            .filter_map(|key| stated(key)?.as_text());
        let addresses = texts
            .filter(|it| !it.is_empty())
            .map(str::to_owned)
            .collect();
        match (nodes.get(name), name) {
            (Some(&(node, bridge)), _) => {
                inside = format!("{name}:{interface}");
                link.ends.push(End {
                    node,
                    bridge,
                    interface,
                    addresses,
                });
            }
            (None, "mgmt-net") => link.to_management = true,
            (None, "host" | "macvlan") => leaves = true,
            (None, _) => {
                let mend = nearest(name, nodes.keys().copied()).unwrap_or_default();
                return Err(end.error(format!("unknown node `{name}`; did you mean `{mend}`?")));
            }
        }
    }
    if leaves {
        notes.about(
            "guests cannot reach a real network, so these lead nowhere",
            inside,
        );
    }
    Ok(link)
}
