//! A node, with what it inherits from its group, its kind and the defaults.

use std::collections::HashSet;
use std::net::IpAddr;
use std::ops::Range;

use netlapse_scenario::foreign::{Entry, Value};

use crate::Result;
use crate::input::scalar;
use crate::notes::Notes;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Linux,
    Bridge,
    /// A vendor's system, or something else that only containerlab can start.
    Foreign,
}

pub struct Node<'a> {
    /// In the scenario.
    pub name: String,
    /// In the lab.
    pub old_name: &'a str,
    pub role: Role,
    /// In lower case.
    pub kind: String,
    pub group: &'a str,
    /// The defaults first and the node's own keys last.
    pub layers: Vec<&'a Value>,
    /// The lab's names for what the guest calls `eth0`, `eth1`, ...
    pub interfaces: Vec<String>,
    /// The interfaces whose MTU is too small for it.
    pub without_ipv6: Vec<usize>,
    /// The bridges inside it, as the lab's nodes, each with the interfaces that are its ports.
    pub bridges: Vec<(&'a str, Vec<usize>)>,
    /// Those of the management network, if it is on it.
    pub gateways: Vec<IpAddr>,
}

impl<'a> Node<'a> {
    pub fn read(topology: &'a Value, entry: &'a Entry, notes: &mut Notes) -> Result<Self> {
        let (own, defaults) = (Some(&entry.value), topology.get("defaults"));
        let first = |layers: &[Option<&'a Value>], key| {
            layers
                .iter()
                .find_map(|it| (*it)?.get(key))
                .map(scalar)
                .transpose()
        };
        let section = |section, name: Option<&str>| topology.get(section)?.get(name?);
        let group_of = |layer| first(&[layer], "group").map(|name| section("groups", name));
        let kind = first(
            &[own, group_of(own)?, group_of(defaults)?, defaults],
            "kind",
        )?;
        let group_name = first(&[own, section("kinds", kind), defaults], "group")?;
        let group = section("groups", group_name);
        let (name, lower) = (&entry.key, kind.map(str::to_lowercase));
        let role = match lower.as_deref() {
            Some("linux") => Role::Linux,
            Some("bridge" | "ovs-bridge") => Role::Bridge,
            Some(kind) => {
                let message = format!(
                    "kind `{kind}` cannot run here, so these are plain Linux hosts with only their links"
                );
                notes.about(message, name);
                Role::Foreign
            }
            None => {
                notes.about("took the kind `linux` for nodes with none", name);
                Role::Linux
            }
        };
        let layers: Vec<_> = [defaults, section("kinds", kind), group, own]
            .into_iter()
            .flatten()
            .collect();
        for layer in &layers {
            layer.entries("a map of a node's keys")?;
        }
        Ok(Self {
            name: name.to_string(),
            old_name: name,
            role,
            kind: lower.unwrap_or_else(|| "linux".to_owned()),
            group: group_name.unwrap_or_default(),
            layers,
            interfaces: Vec::new(),
            without_ipv6: Vec::new(),
            bridges: Vec::new(),
            gateways: Vec::new(),
        })
    }

    /// For a bridge inside another node, that node's name and where it is written.
    pub fn container(&self) -> Option<(&'a str, &'a Value)> {
        let mode = self
            .get("network-mode")
            .filter(|_| self.role == Role::Bridge)?;
        Some((mode.as_text()?.strip_prefix("container:")?, mode))
    }

    /// The interfaces besides that of the management network.
    pub fn links(&self) -> Range<usize> {
        usize::from(!self.gateways.is_empty())..self.interfaces.len()
    }

    /// The items of every layer's list. containerlab keeps only the first of those that are alike.
    pub fn items(&self, key: &str) -> impl Iterator<Item = &'a Value> {
        let mut seen = HashSet::new();
        let all = self.all(key).flat_map(Value::items);
        all.filter(move |it| it.as_text().is_none_or(|text| seen.insert(text)))
    }

    /// The nearest layer's value.
    pub fn get(&self, key: &str) -> Option<&'a Value> {
        self.layers
            .iter()
            .rev()
            .find_map(|it| it.get(key))
            .filter(|it| !it.is_blank())
    }

    /// Every layer's value, for the keys whose lists and maps add up.
    pub fn all(&self, key: &str) -> impl Iterator<Item = &'a Value> {
        self.layers.iter().filter_map(move |it| it.get(key))
    }
}
