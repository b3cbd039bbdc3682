//! What all the worlds of one exploration have in common.

use std::collections::HashMap;
use std::net::IpAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use netlapse_engine::Options;
use netlapse_scenario::{NodeId, Overrides, Scenario};

use crate::context::Context;
use crate::privacy::is_private;
use crate::start::{Origin, plan};
use crate::status::{Failure, Status};

pub struct Setting {
    pub origin: Origin,
    /// They lack an output folder.
    pub options: Options,
    pub is_blind: bool,
    /// Whether others may not read the scenario's file.
    pub is_private: bool,
    pub hang_after: Duration,
    /// By host.
    pub names: Vec<Arc<str>>,
    /// The same, but that of its group if it has one.
    pub roles: Vec<Arc<str>>,
    pub hosts_by_address: HashMap<IpAddr, NodeId>,
}

impl Setting {
    pub fn load(
        file: &Path,
        seed: Option<u64>,
        (is_blind, hang_after): (bool, Duration),
        context: &Context<'_>,
    ) -> Result<Self, Failure> {
        let sets = Vec::new();
        let mut scenario = netlapse_scenario::load(file, &Overrides { seed, sets })?;
        netlapse_engine::check_pace(&scenario, None)?;
        if scenario.events.iter().any(|it| it.action.is_end()) {
            let why = "`explore` ends each timeline itself: take out the event with `end`";
            return Err(Status::Usage.because(why));
        }
        scenario.hears_assertions = true;
        // Nobody would read these, and they change no result.
        scenario.sample = None;
        scenario.links.iter_mut().for_each(|it| it.pcap = false);
        scenario.radios.iter_mut().for_each(|it| it.pcap = false);

        let names = Vec::from_iter(scenario.nodes.iter().map(|it| Arc::from(&*it.name)));
        let mut roles = names.clone();
        for group in &scenario.groups {
            (group.members.iter()).for_each(|&id| roles[id] = Arc::from(&*group.name));
        }
        let is_private = (file.canonicalize()).is_ok_and(|it| is_private(&it, &scenario.folder));
        let (scenario, plan) = plan(scenario)?;
        let addresses = |id| {
            plan.addresses_of_name(id)
                .into_iter()
                .map(move |it| (it, id))
        };
        let hosts_by_address = (0..scenario.host_count()).flat_map(addresses).collect();
        let (origin, mut options) = (
            Origin::Scenario(Box::new((scenario, plan))),
            Options::for_watching(),
        );
        origin.add_kernel(&mut options, context)?;
        Ok(Self {
            hosts_by_address,
            origin,
            options,
            is_blind,
            is_private,
            hang_after,
            names,
            roles,
        })
    }

    pub fn scenario(&self) -> &Scenario {
        self.origin.scenario()
    }
}
