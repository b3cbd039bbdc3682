//! A learning Ethernet switch that steers ARP requests and neighbour solicitations.

mod questions;

use std::collections::BTreeSet;
use std::net::IpAddr;

use netlapse_netkit::{Keyed, saved};
use netlapse_scenario::NodeId;
use netlapse_units::{Span, Time};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::packet::{self, Discovery};
use crate::plan::{InterfaceId, Topology};
use crate::pool::Frame;
use crate::wires::Wires;
use crate::{Mac, Plan};
use questions::{Questions, SavedQuestions};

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
    steered: Questions,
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
        let message = Discovery::parse(bytes);
        if let Some(message) = &message {
            self.overhear(plan, ingress, message, destination);
        }
        let egress = if destination.is_group() {
            message.and_then(|it| self.steer(plan, wires, ingress, &it, frame))
        } else {
            let known = self.stations.get(&destination);
            known.and_then(|&(port, until)| (now < until).then_some(port))
        };
        match egress {
            Some(port) if port != ingress => wires.forward(ingress, port, now, frame),
            Some(_) => wires.pool.release(frame),
            None => wires.flood(plan.topology(), [ingress; 2], now, frame),
        }
    }

    /// Handles an [`crate::wires::Event::Timer`].
    pub fn wake(&mut self, topology: &Topology, wires: &mut Wires, node: NodeId, now: Time) {
        self.steered.flood_unanswered(topology, wires, node, now);
    }

    /// For when the spanning tree has changed, and stations may lie behind other ports.
    pub fn forget_stations(&mut self) {
        self.stations.clear();
    }

    pub fn ports_in_use(&self) -> impl Iterator<Item = InterfaceId> {
        (self.stations.values().map(|&(port, _)| port)).chain(self.steered.ports_in_use())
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

    fn overhear(&mut self, plan: &Plan, ingress: InterfaceId, message: &Discovery, to: Mac) {
        let planned = plan.owner(ingress, message.claims);
        if planned.is_some_and(|owner| plan.topology().interfaces[owner].mac != message.mac) {
            self.moved.insert(message.claims);
        }
        if message.asks.is_none() {
            self.steered.settle(message.claims, to);
        }
    }

    /// The one port that a question goes to at first, where the plan says who will answer it.
    fn steer(
        &mut self,
        plan: &Plan,
        wires: &mut Wires,
        ingress: InterfaceId,
        message: &Discovery,
        frame: Frame,
    ) -> Option<InterfaceId> {
        let topology = plan.topology();
        let target = message.asks.filter(|target| !self.moved.contains(target))?;
        let owner = plan.owner(ingress, target)?;
        // From the owner's own side it comes only when the owner has not answered, or asks itself.
        let port = topology.port_toward(topology.node(ingress), owner);
        let ports = [ingress, port.filter(|&port| port != ingress)?];
        let about = (target, message.mac);
        let is_kept = (self.steered).keep(topology, wires, about, ports, owner, frame);
        is_kept.then_some(ports[1])
    }
}

saved! {
    pub(crate) struct SavedSwitch for Switch {
        stations: Keyed<Mac, (InterfaceId, Time)>,
        next_sweep: Time,
        moved: BTreeSet<IpAddr>,
        #[serde(default)]
        steered: SavedQuestions,
    }
}
