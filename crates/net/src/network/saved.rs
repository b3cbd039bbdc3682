//! The saved form of a network.

use std::collections::BTreeMap;

use netlapse_netkit::{Damaged, Persist, UntilDropped, ensure};
use netlapse_scenario::Scenario;
use netlapse_units::Time;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::{Member, Network};
use crate::Plan;
use crate::barriers::SavedBarriers;
use crate::samples::SavedFlows;

/// What a run has made of a network. It is a stored format, as is every type in it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Saved {
    pub(crate) now: Time,
    pub(crate) barriers: SavedBarriers,
    pub(crate) flows: UntilDropped<SavedFlows>,
    /// By name: each medium's [`Medium::Saved`](crate::Medium::Saved), as CBOR.
    pub(crate) media: BTreeMap<String, ByteBuf>,
}

impl Network {
    pub fn save(&self) -> Saved {
        let medium = |Member { kind, medium, .. }: &Member| {
            ((kind.name)().to_owned(), (kind.save)(&**medium).into())
        };
        Saved {
            now: self.common.now,
            barriers: self.common.barriers.save(),
            flows: self.common.flows.save(),
            media: self.members.iter().map(medium).collect(),
        }
    }

    /// Goes on from a saved state of the same scenario. [`Network::take_woken`] does not name the
    /// hosts that already had deliveries.
    pub fn restore(scenario: &Scenario, plan: &Plan, saved: &Saved) -> Result<Self, Damaged> {
        let mut network = Self::new(scenario, plan);
        let common = &mut network.common;
        common.now = saved.now;
        let barriers = common.barriers.load(plan, &saved.barriers);
        barriers.map_err(|error| error.within("barriers"))?;
        let flows = common.flows.load(saved.flows.clone());
        flows.map_err(|error| error.within("flows"))?;
        for Member { kind, medium, .. } in &mut network.members {
            let name = (kind.name)();
            let loaded = match saved.media.get(name) {
                Some(bytes) => (kind.load)(&mut **medium, common, bytes),
                None => Err(Damaged::new("it is missing")),
            };
            loaded.map_err(|error| error.within(name))?;
        }
        let is_whole = saved.media.len() == network.members.len();
        ensure(is_whole, "it has a medium that the scenario lacks")?;
        Ok(network)
    }
}
