//! containerlab's topology files.

mod environment;
mod host;
mod interfaces;
mod links;
mod management;
mod node;
mod variables;

use std::env;

use netlapse_scenario::foreign::{Value, parse_yaml};

use crate::draft::Draft;
use crate::images::Images;
use crate::input::{Input, has_key, required};
use crate::notes::Notes;
use crate::yaml::Map;
use crate::{Options, Result};
use node::{Node, Role};

pub fn recognises(text: &str) -> bool {
    has_key(text, "topology") && has_key(text, "nodes")
}

pub fn convert(input: &Input, options: &Options, notes: &mut Notes) -> Result<Draft> {
    let root = parse(input, notes)?;
    notes.drop_other_keys(&root, "the file", &["name", "prefix", "topology", "mgmt"])?;
    let topology = required(&root, "topology")?;
    notes.drop_other_keys(
        topology,
        "`topology`",
        &["defaults", "kinds", "groups", "nodes", "links"],
    )?;
    let mut draft = Draft::default();
    draft.settings = Map::default()
        .with("until", "5min")
        .with("routing", "manual");

    let all = required(topology, "nodes")?;
    let entries = all.entries("a map of nodes")?;
    // A bridge inside a node is a device of that node, and none of the scenario's.
    let (mut nodes, mut inner) = (Vec::new(), Vec::new());
    for entry in entries {
        let node = Node::read(topology, entry, notes)?;
        match node.container() {
            Some(container) => inner.push((node.old_name, container)),
            None => nodes.push(node),
        }
    }
    let old_names = Vec::from_iter(nodes.iter().map(|it| it.old_name));
    for (node, name) in nodes.iter_mut().zip(draft.names.keep(&old_names, notes)) {
        node.name = name;
    }
    for (bridge, (name, place)) in inner {
        let is_it = |it: &&mut Node| it.old_name == name && it.role != Role::Bridge;
        let owner = nodes.iter_mut().find(is_it);
        let owner = owner.ok_or_else(|| place.error(format!("there is no container `{name}`")))?;
        owner.bridges.push((bridge, Vec::new()));
    }
    if nodes.iter().all(|it| it.role == Role::Bridge) {
        return Err(all.error("there is no node that could be a host"));
    }
    let bridges = nodes.iter().filter(|it| it.role == Role::Bridge);
    draft.switches.extend(bridges.map(|it| it.name.clone()));

    let management = management::build(root.get("mgmt"), &mut nodes, &mut draft, notes)?;
    let links = topology.get("links").map(Value::items).unwrap_or_default();
    links::build(links, &management, &mut nodes, &mut draft, notes)?;

    let text = |key| root.get(key).and_then(Value::as_text);
    let lab = host::Lab {
        input,
        name: text("name").unwrap_or_default(),
        prefix: text("prefix").unwrap_or("clab"),
        images: Images::new(input, options)?,
        pull: options.pull,
    };
    for node in nodes.iter().filter(|it| it.role != Role::Bridge) {
        let host = lab.host(node, &mut draft, notes)?;
        draft.hosts.push((node.name.clone(), host.literal()));
    }
    notes.say(
        "a lab has no end, so the run stops after `exec`, or at 5min: add your checks under `run`",
    );
    Ok(draft)
}

fn parse(input: &Input, notes: &mut Notes) -> Result<Value> {
    let file = &input.file;
    // containerlab expands a template before all else, so braces count in comments and quotes too.
    if let Some(offset) = file.text.find("{{") {
        let message = "this is a Go template: \
                       import the file that `containerlab deploy --export-rendered FILE` writes";
        return Err(file.error(offset, message));
    }
    let look_up = &|name: &str| env::var(name).ok();
    parse_yaml(&variables::Expander { look_up, notes }.file(&file.text))
}
