//! Puts a scenario into the agent's terms.

mod cards;
mod containers;
mod faults;
mod qdisc;

use std::collections::BTreeMap;
use std::fmt::Write;

use netlapse_agent::{self as agent, Order};
use netlapse_inputs::View;
use netlapse_net::{Plan, Route};
use netlapse_scenario::{Command, Content, Cpu, Disk, File, Host, Node, NodeId, Ready, Scenario};
use netlapse_units::derive_seed;

use crate::epoch::{EPOCH, channel_time};
use crate::jobs::{SIGTERM, Work};
use cards::{address, unwired};

pub use cards::interface;
pub use containers::provide;
pub use faults::{corruption, disk_state};

pub fn prepare(scenario: &Scenario, plan: &Plan, view: &View, root: &agent::Root) -> Order {
    let mut hosts = String::new();
    for (id, node) in scenario.nodes.iter().enumerate() {
        // The first is what `hostname -f` gives.
        let own = node.host().and_then(|it| it.hostname.as_deref());
        let mut names = Vec::from_iter(own.filter(|it| *it != node.name));
        names.push(&node.name);
        for alias in node.host().iter().flat_map(|it| &it.aliases) {
            names.extend(Some(alias.as_str()).filter(|it| !names.contains(it)));
        }
        for address in plan.addresses_of_name(id) {
            writeln!(hosts, "{address} {}", names.join(" ")).expect("a string takes anything");
        }
    }
    let groups = scenario.groups.iter().map(|group| {
        let names = group
            .members
            .iter()
            .map(|&id| scenario.nodes[id].name.clone());
        (group.name.clone(), names.collect())
    });
    Order::Prepare(agent::Common {
        root: containers::shown_root(view, root),
        folder: view.shown(&scenario.folder),
        hosts,
        groups: groups.collect(),
    })
}

pub fn host_seed(seed: u64, node: &Node) -> [u8; 32] {
    derive_seed(seed, &format!("host/{}", node.name))
}

pub fn configure(scenario: &Scenario, plan: &Plan, view: &View, id: NodeId, host: &Host) -> Order {
    let node = &scenario.nodes[id];
    let identity = agent::Identity {
        seed: host_seed(scenario.seed, node),
        epoch: EPOCH,
        calendar: scenario.date,
        spin_limit: host.spin_limit.as_nanos(),
        speed: match host.cpu {
            Cpu::Ideal => 0,
            Cpu::Measured { speed_millionths } => speed_millionths,
        },
        until: channel_time(scenario.until),
    };
    let loopback = node.loopback.iter().map(|address| agent::Address {
        ip: address.ip,
        prefix_len: address.prefix_len,
    });
    let interfaces = plan.interfaces(id).iter();
    let by_hand = plan.unwired(id).iter().flat_map(|it| it.routes.clone());
    let mut routes = plan.routes(id);
    routes.extend(by_hand.chain(plan.unwired_routes(scenario, id)));
    // The link to the volumes makes no host a router.
    let is_end =
        host.mounts_volumes() && plan.interfaces(id).len() == 2 && plan.unwired(id).is_empty();
    Order::Configure(Box::new(agent::Host {
        name: host.hostname.as_ref().unwrap_or(&node.name).clone(),
        identity,
        env: pairs(&host.env),
        interfaces: interfaces
            .map(|it| interface(it, &plan.card(scenario, it)))
            .chain(plan.unwired(id).iter().map(unwired))
            .collect(),
        loopback: loopback.collect(),
        routes: routes.iter().map(route).collect(),
        forwarding: plan.forwards(id) && !is_end,
        sysctl: host.sysctl.clone(),
        files: host.files.iter().map(|it| file(view, it)).collect(),
        out_limit: scenario.output_limit.bytes(),
        disk: host.disk.as_ref().map(disk),
        past: None,
    }))
}

pub fn start(view: &View, host: &Host, number: usize) -> Order {
    match process(view, host, number) {
        (process, Some(manner)) => Order::Run(process, manner),
        (process, None) => Order::Start(process),
    }
}

pub fn process(
    view: &View,
    host: &Host,
    number: usize,
) -> (Box<agent::Process>, Option<agent::Manner>) {
    let stdout = u16::try_from(2 * number).expect("there are at most MOST_JOBS");
    let plain = |cmd| agent::Process {
        id: job_id(number),
        command: command(cmd),
        env: Vec::new(),
        cwd: None,
        user: None,
        stdout,
        stderr: stdout + 1,
        probe: None,
        stoppable: false,
    };
    let process = Box::new(match Work::of(host, number) {
        Work::Setup(_, cmd) => plain(cmd),
        Work::Process(process) => agent::Process {
            env: pairs(&process.env),
            cwd: process.cwd.as_deref().map(|it| shown(view, it)),
            user: process.user.clone(),
            probe: process.ready.as_ref().and_then(probe),
            stoppable: process.daemon || process.stop_at.is_some(),
            ..plain(&process.cmd)
        },
    });
    let manner = Work::of(host, number)
        .process()
        .and_then(containers::manner);
    (process, manner)
}

/// One that `was_killed` may be waiting to start again.
pub fn stop(host: &Host, number: usize, was_killed: bool) -> Order {
    let (id, process) = (job_id(number), Work::of(host, number).process());
    let signal = process.and_then(|it| it.stop_signal).unwrap_or(SIGTERM);
    match was_killed || process.and_then(containers::manner).is_some() {
        true => Order::Stop { id, signal },
        false => Order::Signal { id, signal },
    }
}

fn job_id(number: usize) -> agent::ProcessId {
    number.try_into().expect("there are at most MOST_JOBS")
}

fn probe(ready: &Ready) -> Option<agent::Probe> {
    match ready {
        Ready::Port(port) => Some(agent::Probe::Port(*port)),
        Ready::Cmd(cmd) => Some(agent::Probe::Command(command(cmd))),
        // The engine sees these itself.
        Ready::Output(_) | Ready::Ended => None,
    }
}

pub fn exec(cmd: &Command) -> agent::Exec {
    agent::Exec {
        command: command(cmd),
        env: Vec::new(),
        cwd: None,
        user: None,
        terminal: None,
    }
}

fn command(command: &Command) -> agent::Command {
    match command {
        Command::Shell(script) => agent::Command::Shell(script.clone()),
        Command::Argv(argv) => agent::Command::Argv(argv.clone()),
    }
}

pub fn route(route: &Route) -> agent::Route {
    agent::Route {
        to: address(&route.to),
        via: route.via,
        interface: Some(route.port),
    }
}

fn disk(disk: &Disk) -> agent::Disk {
    agent::Disk {
        size: disk.size.bytes(),
        mount: disk.mount.clone(),
        latency: disk.latency.as_nanos(),
        rate: disk.rate.bits_per_second(),
    }
}

fn file(view: &View, file: &File) -> agent::File {
    agent::File {
        path: shown(view, &file.path),
        content: match &file.content {
            Content::From(path) => agent::Content::From(view.source(path)),
            Content::Text(text) => agent::Content::Text(text.clone()),
        },
        owner: file.owner.clone(),
        mode: file.mode,
    }
}

fn shown(view: &View, path: &str) -> String {
    view.shown(path.as_ref()).to_string_lossy().into_owned()
}

fn pairs(map: &BTreeMap<String, String>) -> Vec<(String, String)> {
    map.clone().into_iter().collect()
}
