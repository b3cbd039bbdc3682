//! Refuses a checkpoint that could not go on here as it would have gone on where it was taken.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;

use netlapse_guest::cpu;
use netlapse_guest::layout::CHANNEL_VERSION;
use netlapse_inputs::{Manifest, list};
use netlapse_net::Plan;
use netlapse_scenario::Scenario;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3;

use super::path::RawPath;
use crate::inputs::{check_features, features};

/// What must hold wherever the run goes on.
#[derive(Debug, Serialize, Deserialize)]
pub struct Needs {
    pub channel_version: u32,
    pub agent_version: u8,
    /// From [`fingerprint`].
    pub plan: u64,
    pub cpu_features: Vec<String>,
    /// Where the saved registers of AVX-512 start, if guests may use those.
    #[serde(default)]
    pub vectors_at: Option<u32>,
    /// Of guests that keep no catalog, which leaves the run without `inputs`.
    pub files: BTreeSet<UsedFile>,
    #[serde(default)]
    pub inputs: Option<Manifest>,
}

/// A file of this machine, as a guest found it.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct UsedFile {
    pub path: RawPath,
    pub size: u64,
    /// Nanoseconds since 1970.
    pub modified: i64,
}

/// The plan is worked out again on resuming, and must give the addresses that the guests hold.
fn fingerprint(scenario: &Scenario, plan: &Plan) -> u64 {
    let mut hasher = Xxh3::new();
    for interface in (0..scenario.nodes.len()).flat_map(|node| plan.interfaces(node)) {
        hasher.update(&interface.mac.0);
        for address in &interface.addresses {
            hasher.update(address.to_string().as_bytes());
        }
    }
    hasher.digest()
}

impl Needs {
    /// Those of a run of this release, on this machine.
    pub fn new(
        scenario: &Scenario,
        plan: &Plan,
        files: BTreeSet<UsedFile>,
        inputs: Option<Manifest>,
    ) -> Self {
        let shown = inputs
            .as_ref()
            .map_or(features(&[]), |it| it.cpu.features.clone());
        Self {
            channel_version: CHANNEL_VERSION,
            agent_version: netlapse_agent::VERSION,
            plan: fingerprint(scenario, plan),
            vectors_at: shown.contains("avx512f").then(|| cpu::vector_area().1),
            cpu_features: shown.into_iter().collect(),
            files,
            inputs,
        }
    }

    /// Whether this release can run the guests that the checkpoint holds.
    pub fn check_release(&self, scenario: &Scenario, plan: &Plan) -> Result<(), String> {
        let agent = netlapse_agent::VERSION;
        for (protocol, theirs, ours) in [
            ("channel", self.channel_version, CHANNEL_VERSION),
            ("agent", self.agent_version.into(), agent.into()),
        ] {
            if theirs != ours {
                return Err(format!(
                    "its guests speak version {theirs} of the {protocol} protocol, and this \
                     netlapse speaks version {ours}"
                ));
            }
        }
        if self.plan != fingerprint(scenario, plan) {
            return Err("this netlapse would give its hosts other addresses".to_owned());
        }
        Ok(())
    }

    /// It acts as if the CPU had none of the features in `lacking`.
    pub fn check_machine(&self, scenario: &Scenario, lacking: &[String]) -> Result<(), String> {
        check_features(&self.cpu_features, lacking)?;
        if self.vectors_at.is_some_and(|it| it != cpu::vector_area().1) {
            return Err("this CPU saves the registers of avx512f in another layout".to_owned());
        }
        let is_packed = self
            .inputs
            .as_ref()
            .is_some_and(|it| it.origin.pack.is_some());
        if !is_packed && !scenario.folder.is_dir() {
            let folder = scenario.folder.display();
            return Err(format!("the scenario's folder, {folder}, is gone"));
        }
        let mut changes: Vec<_> = self.files.iter().filter_map(UsedFile::change).collect();
        changes.dedup();
        let checked = match &self.inputs {
            Some(inputs) => inputs.check_files(),
            None if changes.is_empty() => Ok(()),
            None => Err(format!("\n  {}", list(changes, "\n  "))),
        };
        checked.map_err(|how| format!("files that its guests use have changed:{how}"))
    }
}

impl UsedFile {
    fn change(&self) -> Option<String> {
        let path = self.path.path();
        let how = match path.symlink_metadata() {
            Err(error) => format!("cannot be found: {error}"),
            Ok(facts) if !facts.is_file() => "is no longer a regular file".to_owned(),
            Ok(facts) if facts.len() != self.size => {
                format!("had {} bytes, and now has {}", self.size, facts.len())
            }
            Ok(facts) => {
                let whole = facts.mtime().saturating_mul(1_000_000_000);
                if whole.saturating_add(facts.mtime_nsec()) == self.modified {
                    return None;
                }
                "has another modification time".to_owned()
            }
        };
        Some(format!("{} {how}", path.display()))
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use netlapse_scenario::{Overrides, parse};

    use super::*;

    fn planned(ip: &str) -> (Scenario, Plan) {
        let text =
            format!("{{ip: {ip}, hosts: {{a: {{}}, b: {{}}}}, links: [{{between: [a, b]}}]}}");
        let scenario = parse(&text, Path::new("/pair.yaml"), &Overrides::default()).unwrap();
        let plan = Plan::new(&scenario).unwrap();
        (scenario, plan)
    }

    #[test]
    fn a_release_must_speak_the_protocols_and_give_the_same_addresses() {
        let (scenario, plan) = planned("v4");
        let refusal = |change: &dyn Fn(&mut Needs)| {
            let mut needs = Needs::new(&scenario, &plan, BTreeSet::new(), None);
            change(&mut needs);
            needs
                .check_release(&scenario, &plan)
                .err()
                .unwrap_or_default()
        };
        assert_eq!(refusal(&|_| {}), "");
        assert!(refusal(&|it| it.channel_version = 99).contains("99 of the channel protocol"));
        assert!(refusal(&|it| it.agent_version = 99).contains("99 of the agent protocol"));
        let (other, other_plan) = planned("v6");
        assert!(refusal(&|it| it.plan = fingerprint(&other, &other_plan)).contains("addresses"));
    }
}
