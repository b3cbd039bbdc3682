//! Sorts hosts by the machines that they need.

use std::collections::BTreeMap;

use netlapse_agent::Root;
use netlapse_guest::Machine;
use netlapse_scenario::{Cpu, Host, NodeId, Scenario};

/// Hosts of one kind are cloned from one template.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Kind {
    pub machine: Machine,
    pub kernel: Option<usize>,
    pub root: Root,
}

pub fn kind(host: &Host) -> Kind {
    Kind {
        machine: Machine::new(host.memory.bytes(), host.cores),
        kernel: host.kernel,
        root: root_of(host),
    }
}

/// Each kind of machine, with its first host.
pub fn machines(scenario: &Scenario) -> BTreeMap<Kind, NodeId> {
    let mut machines = BTreeMap::new();
    for (id, _, host) in scenario.hosts() {
        machines.entry(kind(host)).or_insert(id);
    }
    machines
}

fn root_of(host: &Host) -> Root {
    match &host.image {
        None => Root::Machine,
        Some(image) if image.unpacked.is_some() => Root::Unpacked(image.root().to_owned()),
        Some(image) => Root::Folder(image.root().to_owned()),
    }
}

pub fn is_measured(host: &Host) -> bool {
    host.cpu != Cpu::Ideal
}

pub fn any_measured(scenario: &Scenario) -> bool {
    scenario.hosts().any(|(_, _, host)| is_measured(host))
}

pub fn settings(scenario: &Scenario, host: NodeId) -> &Host {
    scenario.nodes[host].host().expect("it is a host")
}
