//! What the names in events stand for.

use std::collections::{HashMap, HashSet};

use crate::value::Value;
use crate::{NodeId, Place, ProcessId, Result, Scenario, names};

/// In an event with `when`, the process that printed the line, or its host.
const THAT: &str = "that";

type Members<'a> = HashMap<&'a str, Vec<usize>>;

pub struct Directory<'a> {
    pub scenario: &'a Scenario,
    hosts: Members<'a>,
    links: Members<'a>,
    atm_links: Members<'a>,
    that: Option<ProcessId>,
}

pub fn hosts_named(scenario: &Scenario, name: &str) -> Result<Vec<NodeId>> {
    let name = Value::scalar(Place::default(), name, false);
    members("host", &Directory::new(scenario).hosts, &name)
}

impl<'a> Directory<'a> {
    pub fn new(scenario: &'a Scenario) -> Self {
        let (mut hosts, mut links) = (Members::new(), Members::new());
        for (id, node, _) in (scenario.hosts()).filter(|it| Some(it.0) != scenario.volume_host) {
            hosts.insert(&node.name, vec![id]);
        }
        for group in &scenario.groups {
            if scenario.nodes[group.members[0]].host().is_some() {
                hosts.insert(&group.name, group.members.clone());
            }
        }
        for (id, link) in (scenario.links.iter().enumerate()).filter(|it| !scenario.is_hidden(it.1))
        {
            for name in link.group.iter().chain([&link.name]) {
                links.entry(name).or_default().push(id);
            }
        }
        let mut atm_links = Members::new();
        for (id, link) in scenario.atm.links.iter().enumerate() {
            for name in link.group.iter().chain([&link.name]) {
                atm_links.entry(name).or_default().push(id);
            }
        }
        Self {
            scenario,
            hosts,
            links,
            atm_links,
            that: None,
        }
    }

    pub fn bind_that(&mut self, process: ProcessId) {
        self.that = Some(process);
        self.hosts.insert(THAT, vec![process.host]);
    }

    /// `None` if the value names ordinary links.
    pub fn atm_links(&self, value: &Value) -> Result<Option<Vec<usize>>> {
        let mut named = value.items().iter().filter_map(Value::as_text);
        let is_atm = named.any(|name| self.atm_links.contains_key(name))
            || (self.links.is_empty() && !self.atm_links.is_empty());
        (is_atm.then(|| members("ATM link", &self.atm_links, value))).transpose()
    }

    pub fn links(&self, value: &Value) -> Result<Vec<usize>> {
        members("link", &self.links, value).map_err(|error| {
            let is_radio = |name: &str| self.scenario.radios.iter().any(|it| it.name == name);
            let mut names = value.items().iter().filter_map(Value::as_text);
            match names.any(is_radio) {
                true => error.help("a radio is no link: `partition` its members, or move them"),
                false => error,
            }
        })
    }

    pub fn hosts(&self, value: &Value) -> Result<Vec<NodeId>> {
        let others = &self.scenario.nodes[self.scenario.host_count()..];
        members("host", &self.hosts, value).map_err(|error| {
            let is_other = |name: &str| others.iter().any(|node| node.name == name);
            match value
                .items()
                .iter()
                .filter_map(Value::as_text)
                .any(is_other)
            {
                true => error.help("routers and switches do not fail: take their links `down`"),
                false => error,
            }
        })
    }

    pub fn sides(&self, value: &Value) -> Result<Vec<Vec<NodeId>>> {
        if value.items().len() < 2 {
            return Err(value.error("a partition needs two sides or more, as in `[[a, b], [c]]`"));
        }
        let mut seen = HashSet::new();
        let side = |side: &Value| {
            let hosts = self.hosts(side)?;
            match hosts.iter().find(|&&host| !seen.insert(host)) {
                Some(&host) => {
                    let name = &self.scenario.nodes[host].name;
                    Err(side.error(format!("`{name}` is on two sides of this partition")))
                }
                None => Ok(hosts),
            }
        };
        value.items().iter().map(side).collect()
    }

    /// Each is `host.process` or `group.process`.
    pub fn processes(&self, value: &Value) -> Result<Vec<ProcessId>> {
        const FORM: &str = "`host.process` or `group.process`";
        let mut all = Vec::new();
        for item in value.items() {
            let text = item.text(FORM)?;
            if let Some(that) = self.that.filter(|_| text == THAT) {
                all.push(that);
                continue;
            }
            let (owner, name) = text.rsplit_once('.').ok_or_else(|| item.expected(FORM))?;
            for host in self.hosts(&Value::scalar(item.place, owner, false))? {
                let own = self.scenario.nodes[host].host().into_iter();
                let own = Vec::from_iter(own.flat_map(|it| &it.processes).map(|it| &*it.name));
                let unknown = || names::unknown("process", name, item.place, own.iter().copied());
                let process = own.iter().position(|it| *it == name).ok_or_else(unknown)?;
                all.push(ProcessId { host, process });
            }
        }
        all.sort_unstable();
        all.dedup();
        match all.is_empty() {
            true => Err(value.expected(FORM)),
            false => Ok(all),
        }
    }
}

/// All that a name, or a list of names, stands for; sorted and without repeats.
fn members(what: &str, known: &Members, value: &Value) -> Result<Vec<usize>> {
    let mut all = Vec::new();
    for item in value.items() {
        let name = item.text("a name")?;
        let unknown = || names::unknown(what, name, item.place, known.keys().copied());
        all.extend(known.get(name).ok_or_else(unknown)?);
    }
    if all.is_empty() {
        return Err(value.error(format!("this needs the name of a {what}")));
    }
    all.sort_unstable();
    all.dedup();
    Ok(all)
}
