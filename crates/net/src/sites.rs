//! What the table of sites adds to a packet on its first link.

use std::net::IpAddr;

use netlapse_scenario::{NodeId, Scenario, Sites};
use netlapse_units::{Probability, Span};
use rustc_hash::FxHashMap;

use crate::Plan;
use crate::packet::Packet;

#[derive(Debug)]
pub(crate) struct Atlas {
    table: Sites,
    /// By host.
    homes: Vec<Option<usize>>,
    /// The hosts that are at sites.
    by_address: FxHashMap<IpAddr, NodeId>,
}

impl Atlas {
    /// `None` if no host is at a site.
    pub fn new(scenario: &Scenario, plan: &Plan) -> Option<Self> {
        let homes = Vec::from_iter(scenario.hosts().map(|(.., host)| host.site));
        let placed = (0..homes.len()).filter(|&id| homes[id].is_some());
        let addresses = placed.flat_map(|id| plan.unique_addresses(id).map(move |it| (it, id)));
        let by_address: FxHashMap<_, _> = addresses.collect();
        (!by_address.is_empty()).then(|| Self {
            table: scenario.sites.clone(),
            homes,
            by_address,
        })
    }

    /// For a frame that `node` sends, if both it and the packet's destination are at sites.
    pub fn way(&self, node: NodeId, frame: &[u8]) -> Option<(Span, Probability)> {
        let from = (*self.homes.get(node)?)?;
        let packet = Packet::parse(frame)?;
        let to = self.homes[*self.by_address.get(&packet.destination)?]?;
        // One that it forwards for another site's host has paid on that host's link.
        if (self.by_address.get(&packet.source)).is_some_and(|&it| it != node) {
            return None;
        }
        Some(self.table.between(from, to))
    }
}
