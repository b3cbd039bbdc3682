//! Faults in the agent's terms.

use netlapse_agent::{DiskState, Harm};
use netlapse_scenario::{Action, Host, NodeId};

/// A host's disk after these actions.
pub fn disk_state<'a>(
    host: &Host,
    id: NodeId,
    actions: impl Iterator<Item = &'a Action>,
) -> Option<DiskState> {
    let own = host.disk.as_ref().map(|disk| DiskState {
        latency: disk.latency.as_nanos(),
        rate: disk.rate.bits_per_second(),
        is_volatile: disk.is_volatile,
        failing: [false; 3],
    })?;
    Some(actions.fold(own, |old, action| match action {
        Action::Disk { hosts, change } if hosts.contains(&id) => {
            change.map_or(own, |new| DiskState {
                latency: new.latency.map_or(old.latency, |it| it.as_nanos()),
                rate: new.rate.map_or(old.rate, |it| it.bits_per_second()),
                failing: (new.failing).map_or(old.failing, |it| [it.reads, it.writes, it.flushes]),
                ..old
            })
        }
        _ => old,
    }))
}

pub fn corruption(action: &Action, id: NodeId) -> Option<Harm> {
    match action {
        Action::Corrupt { hosts, files, bits } if hosts.contains(&id) => Some(Harm::Corrupt {
            files: files.clone(),
            bits: *bits,
        }),
        _ => None,
    }
}
