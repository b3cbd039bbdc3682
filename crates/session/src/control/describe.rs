//! Finds processes by name, and puts a run's state into the protocol's terms.

use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use netlapse_engine::{Denial, End, Process, Session};
use netlapse_scenario::{NodeId, signal_name};
use netlapse_units::Time;
use serde_json::{Map, Value, json};

use super::request::refuse;
use crate::driven::host_named;

/// Raised when a request or a reply changes its meaning. New ones and new fields do not count.
pub const PROTOCOL: u32 = 1;

pub fn greeting(session: &Session<'_, '_>, out: &Path) -> Value {
    let scenario = session.scenario();
    let hosts = scenario.hosts().map(|(id, node, _)| {
        let addresses = session.plan().addresses_of_name(id).into_iter();
        let addresses = Vec::from_iter(addresses.map(|it| it.to_string()));
        json!({"name": node.name, "addresses": addresses})
    });
    let groups = scenario.groups.iter();
    let groups = groups.filter(|group| group.members[0] < scenario.host_count());
    let groups = groups.map(|group| {
        let members = group.members.iter().map(|&id| &*scenario.nodes[id].name);
        (group.name.clone(), members.collect())
    });
    json!({
        "protocol": PROTOCOL,
        "netlapse": env!("CARGO_PKG_VERSION"),
        "scenario": scenario.name,
        "seed": scenario.seed,
        "out": out.to_string_lossy(),
        "hosts": Value::from_iter(hosts),
        "groups": Map::from_iter(groups),
    })
}

pub fn one_host(session: &Session<'_, '_>, name: &str) -> Result<NodeId, Denial> {
    host_named(session.scenario(), name).map_err(Denial::Refused)
}

pub fn one_process(session: &Session<'_, '_>, host: &str, name: &str) -> Result<Process, Denial> {
    one_host(session, host)?;
    Ok(select(session, Some(host), Some(name))?[0])
}

/// The processes of this name, or all, on a host, in a group or anywhere.
pub fn select(
    session: &Session<'_, '_>,
    host: Option<&str>,
    name: Option<&str>,
) -> Result<Vec<Process>, Denial> {
    let hosts = match host {
        Some(host) => session.hosts(host)?,
        None => (0..session.scenario().host_count()).collect(),
    };
    let all = hosts.iter().flat_map(|&host| session.processes(host));
    let Some(name) = name else {
        return Ok(all.collect());
    };
    let (named, others): (Vec<_>, Vec<_>) = all.partition(|&it| session.name(it) == name);
    if !named.is_empty() {
        return Ok(named);
    }
    let mut names = Vec::from_iter(others.iter().map(|&it| format!("`{}`", session.name(it))));
    names.sort_unstable();
    names.dedup();
    let known = match &names[..names.len().min(20)] {
        [] => "there is none at all".to_owned(),
        names => format!("there are {}", names.join(", ")),
    };
    let place = host.map_or("any host".to_owned(), |host| format!("`{host}`"));
    refuse(format!("no process on {place} is called `{name}`; {known}"))
}

pub fn state(session: &Session<'_, '_>, process: Process) -> Value {
    let own = session.progression(process);
    let end = own.ended.as_ref().map(|(_, end)| end);
    let mut state = json!({
        "host": session.scenario().nodes[process.host].name,
        "process": session.name(process),
        "state": match end {
            None if own.started.is_none() => "waiting",
            None => "running",
            Some(End::Exit(_) | End::Signal(_)) => "ended",
            Some(End::NotStarted(_)) => "not_started",
            Some(End::Crashed) => "crashed",
        },
        "started_ns": own.started.map(Time::as_nanos),
        "ready_ns": own.ready.map(Time::as_nanos),
        "ended_ns": own.ended.as_ref().map(|(time, _)| time.as_nanos()),
        "exit": null,
        "signal": null,
    });
    match end {
        Some(End::Exit(code)) => state["exit"] = json!(code),
        Some(End::Signal(signal)) => state["signal"] = json!(signal_name(*signal)),
        Some(End::NotStarted(cause)) => state["cause"] = json!(cause),
        Some(End::Crashed) | None => {}
    }
    state
}

pub fn states(session: &Session<'_, '_>, processes: &[Process]) -> Value {
    processes.iter().map(|&it| state(session, it)).collect()
}

/// Its state, and its standard output and error from these offsets on.
pub fn with_output(
    session: &Session<'_, '_>,
    process: Process,
    offsets: [u64; 2],
) -> Result<Value, Denial> {
    let mut reply = state(session, process);
    for (key, is_error) in [("stdout", false), ("stderr", true)] {
        let bytes = session.output(process, is_error, offsets[usize::from(is_error)])?;
        reply[key] = json!(String::from_utf8_lossy(&bytes));
        if str::from_utf8(&bytes).is_err() {
            reply[format!("{key}_base64")] = json!(STANDARD.encode(bytes));
        }
    }
    Ok(reply)
}
