//! What events do to links, and to the routes across them.

use netlapse_scenario::{Action, Event, NodeId, Setting};
use netlapse_units::Probability;
use rustc_hash::FxHashSet;

use super::{Device, Wired};
use crate::plan::{InterfaceId, Role};
use crate::{Card, Changes, Common, Route, RouteChange};

impl Wired {
    pub(super) fn carry_out(&mut self, common: &mut Common, event: &Event, changes: &mut Changes) {
        let reached = self.state.inner_time;
        assert!(reached <= event.at, "the network has passed an event");
        self.state.wires.clock = event.at;
        self.state.wires.barriers.clone_from(&common.barriers);
        let mut booted = &[][..];
        match &event.action {
            Action::Set { links, settings } => self.set(links, settings, changes),
            Action::Down(links) => self.set_carrier(links, false, changes),
            Action::Up(links) => self.set_carrier(links, true, changes),
            Action::Partition(sides) => self.sift(&sides.concat(), changes),
            Action::Block(block) => self.sift(&block.to, changes),
            Action::Crash(hosts) => self.switch_off(hosts, changes),
            Action::Boot(hosts) => booted = hosts,
            _ => return,
        }
        changes.routes.extend(self.reroute(common, booted));
        self.measure();
    }

    pub(super) fn card_at(&self, interface: InterfaceId) -> Card {
        let channel = &self.state.wires.channels[interface];
        Card::new(&channel.settings, channel.is_up, self.state.corrupts)
    }

    fn note_port(&self, interface: InterfaceId, changes: &mut Changes) {
        let topology = self.plan.topology();
        if topology.role(interface) == Role::Host {
            let port = topology.interfaces[interface].port;
            changes.ports.push((topology.node(interface), port));
        }
    }

    fn set(&mut self, links: &[usize], settings: &[Vec<Setting>; 2], changes: &mut Changes) {
        for &link in links {
            for (from, settings) in self.plan.topology().ends[link].into_iter().zip(settings) {
                let before = self.card_at(from);
                self.state.wires.change(from, settings);
                if self.card_at(from) != before {
                    self.note_port(from, changes);
                }
                let corrupt = self.state.wires.channels[from].settings.corrupt;
                if corrupt != Probability::ZERO && !self.state.corrupts {
                    self.state.corrupts = true;
                    let all = 0..self.plan.topology().interfaces.len();
                    all.for_each(|interface| self.note_port(interface, changes));
                }
            }
        }
    }

    fn set_carrier(&mut self, links: &[usize], is_up: bool, changes: &mut Changes) {
        let topology = self.plan.topology();
        for from in links.iter().flat_map(|&link| topology.ends[link]) {
            let wires = &mut self.state.wires;
            wires.channels[from].is_up = is_up;
            if !is_up {
                wires.empty_queue(from);
                changes.inboxes.extend(wires.cut(from, wires.clock));
            }
            self.note_port(from, changes);
        }
    }

    fn switch_off(&mut self, hosts: &[NodeId], changes: &mut Changes) {
        for &host in hosts {
            for port in self.plan.topology().ports(host) {
                self.state.wires.empty_queue(port);
            }
        }
        self.sift(hosts, changes);
    }

    /// Drops the frames on their way to these hosts that a barrier now stops.
    fn sift(&mut self, hosts: &[NodeId], changes: &mut Changes) {
        let topology = self.plan.topology();
        for port in hosts.iter().flat_map(|&host| topology.ports(host)) {
            let wires = &mut self.state.wires;
            let robbed = wires.sift(topology.peer(port), wires.clock);
            changes.inboxes.extend(robbed);
        }
    }

    /// Makes the spanning tree and all routes follow the links and hosts as they now are.
    fn reroute(&mut self, common: &mut Common, booted: &[NodeId]) -> Vec<RouteChange> {
        let Some(old) = self.replan(common) else {
            return Vec::new();
        };
        if old.topology().tree_differs(self.plan.topology()) {
            for device in &mut self.state.devices {
                if let Device::Switch(switch) = device {
                    switch.forget_stations();
                }
            }
        }
        let hosts = 0..self.plan.topology().host_count();
        let running = hosts.filter(|host| !common.barriers.is_off(*host) && !booted.contains(host));
        let change = |host| {
            let (before, after) = (old.routes(host), self.plan.routes(host));
            let (removed, added) = (lacking(&before, &after), lacking(&after, &before));
            (removed.len() + added.len() > 0).then_some(RouteChange {
                host,
                removed,
                added,
            })
        };
        running.filter_map(change).collect()
    }
}

/// The routes that `others` lacks.
fn lacking(routes: &[Route], others: &[Route]) -> Vec<Route> {
    let others: FxHashSet<_> = others.iter().collect();
    let lacking = routes.iter().filter(|route| !others.contains(route));
    lacking.copied().collect()
}
