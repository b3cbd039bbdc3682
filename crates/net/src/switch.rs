//! A learning Ethernet switch that steers ARP requests and neighbour solicitations.

use std::collections::BTreeSet;
use std::net::IpAddr;

use netlapse_netkit::{Keyed, saved};
use netlapse_units::{Span, Time};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::packet::{self, Discovery};
use crate::plan::InterfaceId;
use crate::pool::Frame;
use crate::wires::Wires;
use crate::{Mac, Plan};

const AGEING: Span = Span::from_secs(300);
const MOST_STATIONS: usize = 1 << 18;
/// How often a full table is searched for aged entries.
const SWEEP_INTERVAL: Span = Span::from_secs(1);

#[derive(Debug, Clone, Default)]
pub(crate) struct Switch {
    /// Each station's port, and when that is forgotten.
    stations: FxHashMap<Mac, (InterfaceId, Time)>,
    next_sweep: Time,
    /// Planned addresses that another station has announced, as in a failover.
    moved: FxHashSet<IpAddr>,
}

impl Switch {
    pub fn receive(
        &mut self,
        plan: &Plan,
        wires: &mut Wires,
        ingress: InterfaceId,
        now: Time,
        frame: Frame,
    ) {
        let bytes = wires.pool.bytes(frame);
        let (destination, source) = packet::macs(bytes);
        self.learn(source, ingress, now);
        let egress = if destination.is_group() {
            Discovery::parse(bytes).and_then(|message| self.steer(plan, ingress, &message))
        } else {
            let known = self.stations.get(&destination);
            known.and_then(|&(port, until)| (now < until).then_some(port))
        };
        match egress {
            Some(port) if port != ingress => wires.send(port, now, frame),
            Some(_) => wires.pool.release(frame),
            None => wires.flood(plan.topology(), ingress, now, frame),
        }
    }

    /// For when the spanning tree has changed, and stations may lie behind other ports.
    pub fn forget_stations(&mut self) {
        self.stations.clear();
    }

    pub fn ports_in_use(&self) -> impl Iterator<Item = InterfaceId> {
        self.stations.values().map(|&(port, _)| port)
    }

    fn learn(&mut self, source: Mac, port: InterfaceId, now: Time) {
        let entry = (port, now + AGEING);
        if let Some(known) = self.stations.get_mut(&source) {
            *known = entry;
            return;
        }
        if self.stations.len() >= MOST_STATIONS && now >= self.next_sweep {
            self.stations.retain(|_, (_, until)| now < *until);
            self.next_sweep = now + SWEEP_INTERVAL;
        }
        if self.stations.len() < MOST_STATIONS && !source.is_group() {
            self.stations.insert(source, entry);
        }
    }

    /// The one port that a question needs to go to, where the plan says who will answer it.
    fn steer(
        &mut self,
        plan: &Plan,
        ingress: InterfaceId,
        message: &Discovery,
    ) -> Option<InterfaceId> {
        let topology = plan.topology();
        let planned = plan.owner(ingress, message.claims);
        if planned.is_some_and(|owner| topology.interfaces[owner].mac != message.mac) {
            self.moved.insert(message.claims);
        }
        let target = message.asks.filter(|target| !self.moved.contains(target))?;
        topology.port_toward(topology.node(ingress), plan.owner(ingress, target)?)
    }
}

saved! {
    pub(crate) struct SavedSwitch for Switch {
        stations: Keyed<Mac, (InterfaceId, Time)>,
        next_sweep: Time,
        moved: BTreeSet<IpAddr>,
    }
}
