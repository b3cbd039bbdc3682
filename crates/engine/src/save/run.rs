//! What a checkpoint holds besides memory, programs and the contents of files.

use std::collections::BTreeMap;

use netlapse_scenario::Scenario;
use netlapse_units::Time;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::files::SavedEntry;
use super::hosts::SavedHost;
use super::jobs::SavedSupervisor;
use super::needs::Needs;
use super::path::RawPath;
use crate::sim::{Snapshot, State};
use crate::sink::Progress;

#[derive(Debug, Serialize, Deserialize)]
pub struct SavedRun {
    pub needs: Needs,
    pub settings: Settings,
    pub sim: SavedSim,
    pub output: Vec<SavedEntry>,
}

/// The options that a resumed run inherits.
#[derive(Debug, Serialize, Deserialize)]
pub struct Settings {
    pub kernel_identity: String,
    #[serde(default)]
    pub own_kernel_identities: Vec<String>,
    /// Runs mark their CPUs on this file. Nothing is read from it.
    pub kernel_path: RawPath,
    /// Where a pack of the resumed run looks for the scenario's kernels.
    #[serde(default)]
    pub own_kernel_paths: Vec<RawPath>,
    pub pcap: bool,
    pub replaying: bool,
    /// The agent's, which a host that boots later has too.
    #[serde(default)]
    pub agent_capabilities: u64,
    /// The output folders that the guests do not see.
    pub hidden: Vec<RawPath>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct SavedSim {
    pub supervisor: SavedSupervisor,
    pub hosts: Vec<SavedHost>,
    /// By host: the channel's records that it has been given, and has not got to.
    pub inboxes: Vec<ByteBuf>,
    pub events_done: usize,
    /// By the budget of the network's tables.
    pub sampled: BTreeMap<String, SavedProgress>,
    pub digests_out: bool,
    pub network: netlapse_net::Saved,
}

/// How far the sample files of one budget have got.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct SavedProgress {
    written: u64,
    stopped: Option<Time>,
}

impl SavedSim {
    pub fn of(snapshot: Snapshot) -> Self {
        let State {
            supervisor,
            hosts,
            events_done,
            sampled,
            digests_out,
        } = snapshot.state;
        let progress =
            |(budget, Progress { written, stopped })| (budget, SavedProgress { written, stopped });
        Self {
            supervisor: SavedSupervisor::of(&supervisor),
            hosts: hosts.into_iter().map(SavedHost::from).collect(),
            inboxes: snapshot.inboxes.into_iter().map(ByteBuf::from).collect(),
            events_done,
            sampled: sampled.into_iter().map(progress).collect(),
            digests_out,
            network: snapshot.network,
        }
    }

    /// `None` if it is not of this scenario.
    pub fn restore(self, scenario: &Scenario, now: Time) -> Option<Snapshot> {
        let fits = [self.hosts.len(), self.inboxes.len()] == [scenario.host_count(); 2]
            && self.events_done <= scenario.events.len();
        let progress =
            |(budget, SavedProgress { written, stopped })| (budget, Progress { written, stopped });
        let state = State {
            supervisor: self.supervisor.restore(scenario)?,
            hosts: self.hosts.into_iter().map(Into::into).collect(),
            events_done: self.events_done,
            sampled: self.sampled.into_iter().map(progress).collect(),
            digests_out: self.digests_out,
        };
        fits.then(|| Snapshot {
            now,
            state,
            network: self.network,
            inboxes: self.inboxes.into_iter().map(ByteBuf::into_vec).collect(),
        })
    }
}
