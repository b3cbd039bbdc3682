//! Which rank runs what.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use netlapse_engine::ranks::{Wishes, place};
use netlapse_scenario::{Gateway, NodeId, Scenario, text};
use serde::Deserialize;

use crate::folder::SUMMARY;
use crate::run::Settings;
use crate::status::{Failure, Status};

#[derive(Debug, Clone)]
pub struct Spread {
    /// Each as `NAME=RANK`.
    pub place: Vec<String>,
    /// The output folder of a run that measured the hosts' loads.
    pub balance: Option<PathBuf>,
    /// Where ranks other than 0 keep their hosts' `/out` meanwhile.
    pub scratch: PathBuf,
}

impl Spread {
    /// A rank for each node.
    pub(super) fn owners(
        &self,
        scenario: &Scenario,
        ranks: usize,
        settings: &Settings,
    ) -> Result<Vec<usize>, Failure> {
        let mut wishes = Wishes::default();
        for text in &self.place {
            let pinned = pin(scenario, text, ranks);
            let refusal = |why| Status::Usage.because(format!("--place {text}: {why}"));
            let (nodes, rank) = pinned.map_err(refusal)?;
            wishes.pins.extend(nodes.into_iter().map(|it| (it, rank)));
        }
        for gateway in scenario.gateways.iter().filter(|_| settings.pace.is_some()) {
            let pinned = pin_gateway(scenario, gateway, ranks, &mut wishes);
            let name = &gateway.name;
            pinned.map_err(|why| Status::Usage.because(format!("the gateway `{name}` {why}")))?;
        }
        if let Some(file) = self.balance.as_ref().map(|it| it.join(SUMMARY)) {
            let refusal = |why| format!("cannot balance by {}: {why}", file.display());
            let loads = loads(scenario, &file).map_err(refusal);
            wishes.loads = loads.map_err(|why| Status::Usage.because(why))?;
        }
        Ok(place(scenario, ranks, &wishes))
    }
}

pub(super) fn pin(
    scenario: &Scenario,
    text: &str,
    ranks: usize,
) -> Result<(Vec<NodeId>, usize), String> {
    let (name, rank) = text.split_once('=').ok_or("expected NAME=RANK")?;
    let rank = rank.parse().ok().filter(|&rank| rank < ranks);
    let rank = rank.ok_or_else(|| format!("expected a rank from 0 to {}", ranks - 1))?;
    let mut nodes = Vec::from_iter(scenario.all_names().position(|it| it == name));
    let groups = scenario.groups.iter().filter(|group| group.name == name);
    nodes.extend(groups.flat_map(|group| &group.members));
    let of_atm = scenario.atm.nodes.iter().zip(scenario.atm_ids());
    nodes.extend(of_atm.filter_map(|(it, id)| (it.group.as_deref() == Some(name)).then_some(id)));
    match nodes.is_empty() {
        true => Err(format!(
            "no host, router, switch or group is called `{name}`"
        )),
        false => Ok((nodes, rank)),
    }
}

/// A gateway opens where its host runs. An error follows the gateway's name.
fn pin_gateway(
    scenario: &Scenario,
    gateway: &Gateway,
    ranks: usize,
    wishes: &mut Wishes,
) -> Result<(), String> {
    let rank = gateway.rank.unwrap_or(0);
    if rank >= ranks {
        let last = ranks - 1;
        return Err(format!(
            "opens on rank {rank}, and this run's last rank is {last}"
        ));
    }
    match wishes.pins.insert(gateway.host, rank) {
        Some(other) if other != rank => {
            let host = &scenario.nodes[gateway.host].name;
            Err(format!(
                "opens on rank {rank}, so --place cannot put its host `{host}` on rank {other}; set the gateway's `rank`"
            ))
        }
        _ => Ok(()),
    }
}

/// In microseconds.
fn loads(scenario: &Scenario, file: &Path) -> Result<BTreeMap<NodeId, u64>, String> {
    #[derive(Deserialize)]
    struct Summary {
        ranks: Option<Ranks>,
    }
    #[derive(Deserialize)]
    struct Ranks {
        load_seconds: BTreeMap<String, f64>,
    }
    let bytes = fs::read(file).map_err(|error| error.to_string())?;
    let summary = serde_json::from_str(&text::decode(&bytes).text);
    let Summary { ranks } = summary.map_err(|error| error.to_string())?;
    let ranks = ranks.ok_or("it has no loads; only netlapse-mpi measures them")?;
    let mut loads = BTreeMap::new();
    for (id, node, _) in scenario.hosts() {
        if let Some(&seconds) = ranks.load_seconds.get(&node.name) {
            let time = Duration::try_from_secs_f64(seconds).ok();
            let micros = time.and_then(|it| it.as_micros().try_into().ok());
            let micros = micros.filter(|&it| it < 1 << 44);
            let senseless = || format!("the load of {} cannot be {seconds} s", node.name);
            loads.insert(id, micros.ok_or_else(senseless)?);
        }
    }
    match loads.is_empty() {
        true => Err("it names none of this scenario's hosts".to_owned()),
        false => Ok(loads),
    }
}
