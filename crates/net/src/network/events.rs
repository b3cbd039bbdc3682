//! Changes to a network while it runs.

use netlapse_scenario::{Action, Event, NodeId};

use super::Network;
use crate::{Barriers, Card, Route};

/// What an event asks of the engine. Each list is sorted.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Changes {
    /// The ports of running hosts whose [`Network::card`] has changed.
    pub ports: Vec<(NodeId, u16)>,
    /// For running hosts, other than those that the event boots.
    pub routes: Vec<RouteChange>,
    /// The hosts that lost frames on their way, so that their next delivery may now be later.
    pub inboxes: Vec<NodeId>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct RouteChange {
    pub host: NodeId,
    /// To be taken out before `added` go in.
    pub removed: Vec<Route>,
    pub added: Vec<Route>,
}

impl Network {
    /// Moves on to the event's time and carries it out, as far as it concerns the network.
    ///
    /// No host and no `limit` of [`Network::advance`] may have passed that time, and earlier
    /// horizons do not hold beyond it.
    pub fn apply(&mut self, event: &Event) -> Changes {
        assert!(self.now() <= event.at, "the network has passed an event");
        self.advance_to(event.at);
        let (barriers, plan) = (&mut self.common.barriers, &self.common.plan);
        match &event.action {
            Action::Partition(sides) => barriers.set_partition(plan, sides, true),
            Action::Rejoin(sides) => barriers.set_partition(plan, sides, false),
            Action::Block(block) => barriers.set_block(plan, block, true),
            Action::Unblock(block) => barriers.set_block(plan, block, false),
            Action::Heal => barriers.heal(),
            Action::Crash(hosts) => barriers.set_off(hosts, true),
            Action::Boot(hosts) => barriers.set_off(hosts, false),
            _ => {}
        }
        let mut changes = Changes::default();
        for member in &mut self.members {
            member.medium.apply(&mut self.common, event, &mut changes);
        }
        changes.ports.retain(|&(host, _)| !self.is_off(host));
        changes.ports.sort_unstable();
        changes.ports.dedup();
        changes.routes.sort_by_key(|it| it.host);
        changes.inboxes.sort_unstable();
        changes.inboxes.dedup();
        changes
    }

    /// How a host's interface is to be set now.
    pub fn card(&self, host: NodeId, port: u16) -> Card {
        let member = &self.members[self.member_at(host, port).expect("the host has the port")];
        let planned = || self.plan().unwired_at(host, port).card;
        member.medium.card(host, port).unwrap_or_else(planned)
    }

    /// What stops the frames that blocks hold back from a host. Whoever delivers them keeps them.
    pub fn holding(&self, host: NodeId) -> Barriers {
        self.common.barriers.holding(host)
    }

    /// Whether the host has crashed and not booted since.
    pub fn is_off(&self, host: NodeId) -> bool {
        self.common.barriers.is_off(host)
    }

    /// Makes the draws from now on those of another seed.
    pub fn reseed(&mut self, seed: u64) {
        for member in &mut self.members {
            member.medium.reseed(seed, self.common.now);
        }
    }
}
