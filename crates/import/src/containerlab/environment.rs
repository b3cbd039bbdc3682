//! A node's variables: its own, and those that containerlab adds.

use super::host::{Lab, merge};
use super::node::Node;
use crate::Result;
use crate::dotenv::{self, Values};
use crate::input::{Text, scalar};
use crate::yaml::Map;

impl Lab<'_> {
    pub fn environment(&self, node: &Node) -> Result<Map> {
        let mut values = Values::new();
        for file in node.items("env-files") {
            let path = self.input.resolve(&self.expand(node, file.text("a path")?));
            let text = Text::read(&path)
                .map_err(|it| file.error(format!("cannot read {}: {it}", path.display())))?;
            dotenv::read(&text, &mut Values::new(), &mut values)?;
        }
        let mut variables = Map::default();
        values
            .iter()
            .for_each(|(name, value)| variables.set(name, value));
        merge(node, "env", &mut variables)?;

        let mut label = |name: &str, value: &str| {
            let name = name.replace(['-', '+', '.', '/'], "_").to_ascii_uppercase();
            let name = name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '_', "");
            variables.set(&format!("CLAB_LABEL_{name}"), value);
        };
        for labels in node.all("labels") {
            for entry in labels.entries("a map of labels")? {
                label(&entry.key, scalar(&entry.value)?);
            }
        }
        // Those of paths, the owner and Git are left out, as they would tie a run to this machine.
        label("containerlab", self.name);
        label("clab-node-name", node.old_name);
        label("clab-node-longname", &self.long_name(node));
        label("clab-node-kind", &node.kind);
        label("clab-node-type", node.get("type").map_or(Ok(""), scalar)?);
        label("clab-node-group", node.group);

        let ports: usize = node.bridges.iter().map(|it| it.1.len()).sum();
        Ok(variables.with("CLAB_INTFS", node.links().len() - ports))
    }
}
