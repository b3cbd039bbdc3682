//! A scenario in the making.

use std::collections::HashMap;

use netlapse_scenario::Place;
use netlapse_scenario::foreign::{HOSTNAME_BYTES, check_alias, check_host_name};

use crate::notes::Notes;
use crate::subnet::Subnet;
use crate::yaml::{Map, Yaml, scalar};

/// Leaves room for endings such as `-2` and `-host10`.
const NAME_BYTES: usize = 48;

#[derive(Default)]
pub struct Draft {
    /// The top-level keys, besides those below.
    pub settings: Map,
    pub hosts: Vec<(String, Map)>,
    pub routers: Vec<String>,
    /// Routers with no routes. A scenario has these or the others.
    dead_ends: Vec<String>,
    pub switches: Vec<String>,
    links: Vec<Map>,
    link_names: Names,
    pub volumes: Map,
    pub gateways: Map,
    pub sites: Map,
    /// Of hosts, routers and switches.
    pub names: Names,
    pub stand_ins: Vec<String>,
}

impl Draft {
    /// Adds a link, with a name if its ends do not give it a unique one.
    pub fn link(&mut self, a: &str, b: &str, keys: Map) {
        let mut link = Map::default();
        link.put("between", vec![a.to_owned(), b.to_owned()]);
        let usual = format!("{a}-{b}");
        let name = self.link_names.unique(&usual);
        // A second link between the same ends needs a name, whichever way round it is written.
        let turned = self.link_names.is_taken(&format!("{b}-{a}"));
        if name != usual {
            link.set("name", name);
        } else if turned {
            link.set("name", self.link_names.unique(&usual));
        }
        link.extend(keys);
        self.links.push(link);
    }

    /// Links a node that has these addresses to a switch.
    pub fn plug(&mut self, node: &str, switch: &str, addresses: Vec<String>, mut keys: Map) {
        let mut ends = Map::default();
        match &addresses[..] {
            [only] => ends.set(node, only),
            _ => ends.put(node, addresses),
        }
        keys.put("addresses", ends);
        self.link(node, switch, keys);
    }

    /// Adds a router in the place of Docker's machine. It answers, and leads nowhere.
    pub fn gateway(&mut self, switch: &str, subnets: &[Subnet], keys: Map) {
        let name = self.names.for_node(&format!("{switch}-gateway"));
        let addresses = subnets.iter().map(|it| it.with_length(it.gateway));
        self.plug(&name, switch, addresses.collect(), keys);
        self.dead_ends.push(name);
    }

    /// Adds a switch named like `wish`, and returns its name.
    pub fn switch(&mut self, wish: &str) -> String {
        let name = self.names.for_node(wish);
        self.switches.push(name.clone());
        name
    }

    /// Lets the scenario be checked without a host's image, which gives this process its command.
    pub fn stand_in_for_image(&mut self, host: &str, process: &str) {
        self.stand_ins.push(format!("hosts.{host}.image=null"));
        for change in ["args=null", "entrypoint=null", "ready=null", "cmd=true"] {
            (self.stand_ins).push(format!("hosts.{host}.run.{process}.{change}"));
        }
    }

    pub fn into_yaml(self) -> String {
        let mut out = Yaml::from(self.settings).block(0);
        write_hosts(&self.hosts, &mut out);
        let mut dead_ends = Map::default();
        for name in &self.dead_ends {
            dead_ends.put(name, Map::default().with("routing", "manual"));
        }
        let sections = [
            ("routers:", Yaml::from(self.routers)),
            ("routers:", dead_ends.into()),
            ("switches:", self.switches.into()),
            ("links:", self.links.into()),
            ("sites:", self.sites.into()),
            ("volumes:", self.volumes.into()),
            ("gateways:", self.gateways.into()),
        ];
        for (key, section) in sections {
            if !section.is_empty_collection() {
                out.push('\n');
                section.write(key, 0, &mut out);
            }
        }
        out
    }
}

/// The keys by which a host calls itself by the first of `names`, and is found by them all.
pub fn known_as(host: &str, names: &[&str], notes: &mut Notes) -> Map {
    let (mut keys, mut aliases) = (Map::default(), Vec::new());
    for (index, &name) in names.iter().enumerate() {
        if name == host || names[..index].contains(&name) {
            continue;
        } else if check_alias(name, Place::default()).is_err() {
            notes.about("these names do not resolve", name);
        } else if index == 0 && name.len() <= HOSTNAME_BYTES {
            keys.set("hostname", name);
        } else {
            aliases.push(name.to_owned());
        }
    }
    keys.put("aliases", aliases);
    keys
}

/// A veth pair has no delay or rate of its own, and a link must have both.
pub fn veth() -> Map {
    Map::default().with("delay", "10us").with("rate", "10Gbit")
}

/// A host that equals an earlier one is written as its alias.
fn write_hosts(hosts: &[(String, Map)], out: &mut String) {
    if !hosts.is_empty() {
        out.push_str("\nhosts:\n");
    }
    let mut alike: HashMap<&Map, Vec<&str>> = HashMap::new();
    for (name, host) in hosts {
        alike.entry(host).or_default().push(name);
    }
    for (name, host) in hosts {
        let (key, body) = (scalar(name, false), Yaml::from(host.clone()));
        match alike[host][..] {
            [first, _, ..] if !body.is_empty_collection() => match first == name {
                true => body.write(&format!("{key}: &{name}"), 2, out),
                false => out.push_str(&format!("  {key}: *{first}\n")),
            },
            _ => body.write(&format!("{key}:"), 2, out),
        }
    }
}

/// Hands out names that differ in more than letter case. Each keeps the last number put after it.
#[derive(Default)]
pub struct Names(HashMap<String, usize>);

impl Names {
    pub fn is_taken(&self, name: &str) -> bool {
        self.0.contains_key(&name.to_lowercase())
    }

    /// `wish`, or else the first of `wish-2`, `wish-3`, ... that is free.
    pub fn unique(&mut self, wish: &str) -> String {
        let mut number = self.0.get(&wish.to_lowercase()).copied().unwrap_or(1);
        let mut name = wish.to_owned();
        while self.is_taken(&name) {
            number += 1;
            name = format!("{wish}-{number}");
        }
        self.0.insert(name.to_lowercase(), 1);
        self.0.insert(wish.to_lowercase(), number);
        name
    }

    /// A unique name that is fit for a host, router or switch, and as like `label` as can be.
    pub fn for_node(&mut self, label: &str) -> String {
        if is_fit(label) && label.len() <= NAME_BYTES {
            return self.unique(label);
        }
        let parts = label.split(|c: char| !c.is_ascii_alphanumeric());
        let mut name = parts
            .filter(|it| !it.is_empty())
            .collect::<Vec<_>>()
            .join("-");
        name.truncate(NAME_BYTES);
        match name.trim_end_matches('-') {
            name if is_fit(name) => self.unique(name),
            name => self.unique(format!("node-{name}").trim_end_matches('-')),
        }
    }

    /// Names for nodes that programs may look up. Those that are fit stay as they are.
    pub fn keep(&mut self, names: &[&str], notes: &mut Notes) -> Vec<String> {
        let mut claim = |it: &&str| (is_fit(it) && !self.is_taken(it)).then(|| self.unique(it));
        let kept: Vec<_> = names.iter().map(&mut claim).collect();
        let mut rename = |old: &str| {
            let new = self.for_node(old);
            notes.about(
                "renamed these, though programs keep the old names",
                format!("`{old}` to {new}"),
            );
            new
        };
        let both = kept.into_iter().zip(names);
        both.map(|(kept, old)| kept.unwrap_or_else(|| rename(old)))
            .collect()
    }
}

fn is_fit(name: &str) -> bool {
    check_host_name(name, Place::default()).is_ok()
}
