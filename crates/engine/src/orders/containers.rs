//! A host's mounts, and how its processes are kept, in the agent's terms.

use std::path::PathBuf;

use netlapse_agent::{self as agent, Order, Provision, Root};
use netlapse_inputs::View;
use netlapse_net::Plan;
use netlapse_scenario::{Backing, Host, Mount, NodeId, Process, Restart, Scenario};
use netlapse_units::Span;

use crate::kinds::kind;

/// What must come just before a host's `configure`, if anything.
pub fn provide(
    scenario: &Scenario,
    plan: &Plan,
    view: &View,
    id: NodeId,
    host: &Host,
) -> Option<Order> {
    let mounts = host.mounts.iter().map(|it| agent::Mount {
        path: it.path.clone(),
        backing: backing(scenario, plan, view, id, it),
        is_read_only: it.is_read_only,
    });
    let served = (scenario.volume_host == Some(id)).then(|| volumes(scenario, view));
    let provision = Provision {
        mounts: mounts.collect(),
        volumes: served.unwrap_or_default(),
        has_name_server: host.has_name_server,
    };
    (provision != Provision::default()).then_some(Order::Provide(provision))
}

fn backing(
    scenario: &Scenario,
    plan: &Plan,
    view: &View,
    id: NodeId,
    mount: &Mount,
) -> agent::Backing {
    match &mount.backing {
        Backing::Folder(path) => agent::Backing::Folder(view.image(path)),
        Backing::Memory(size) => agent::Backing::Memory(size.bytes()),
        Backing::Disk(name) => agent::Backing::Disk {
            name: name.clone(),
            is_filled: mount.is_filled,
        },
        &Backing::Volume(index) => {
            let server = scenario.volume_host.expect("a mounted volume has its host");
            let [port, peer] = [id, server].map(|node| {
                let mut all = plan.interfaces(node).iter();
                let found = all.find(|it| {
                    scenario
                        .links
                        .get(it.link)
                        .is_some_and(|it| it.ends == [id, server])
                });
                found.expect("the two have their link").port
            });
            let index = index.try_into().expect("the volumes are limited");
            agent::Backing::Volume { index, port, peer }
        }
    }
}

pub fn shown_root(view: &View, root: &Root) -> Root {
    match root {
        Root::Machine => Root::Machine,
        Root::Folder(path) => Root::Folder(view.image(path)),
        Root::Unpacked(path) => Root::Unpacked(view.image(path)),
    }
}

fn volumes(scenario: &Scenario, view: &View) -> Vec<agent::Volume> {
    let own = scenario.volumes.iter().map(|it| agent::Volume {
        size: it.size.bytes(),
        seeds: Vec::from_iter(
            it.from
                .iter()
                .map(|it| (Root::Folder(view.image(it)), PathBuf::from("/"))),
        ),
    });
    let mut all = Vec::from_iter(own);
    for (_, _, host) in scenario.hosts() {
        for mount in host.mounts.iter().filter(|it| it.is_filled) {
            let seed = (
                shown_root(view, &kind(host).root),
                PathBuf::from(&mount.path),
            );
            if let Backing::Volume(index) = mount.backing
                && scenario.volumes[index].from.is_none()
                && !all[index].seeds.contains(&seed)
            {
                all[index].seeds.push(seed);
            }
        }
    }
    all
}

/// `None` for a process that any agent can run.
pub fn manner(process: &Process) -> Option<agent::Manner> {
    let manner = agent::Manner {
        is_pid1: process.is_pid1,
        restart: process.restart.map(|it| match it {
            Restart::Always => agent::Restart::Always,
            Restart::OnFailure => agent::Restart::OnFailure,
        }),
        makes_cwd: process.makes_cwd,
        health: process.health.map(|it| agent::Health {
            every: it.every.map(Span::as_nanos),
            timeout: it.timeout.map(Span::as_nanos),
        }),
    };
    (manner != agent::Manner::default()).then_some(manner)
}
