//! Which nodes a simulation holds, where several share one run.

use std::sync::Arc;

use netlapse_net::Network;
use netlapse_scenario::NodeId;

/// By default, all of them.
#[derive(Debug, Clone, Default)]
pub struct Share {
    /// A part for each node.
    owners: Option<Arc<[usize]>>,
    own: usize,
    parts: usize,
}

impl Share {
    pub fn part(owners: &[usize], own: usize, parts: usize) -> Self {
        let owners = Some(owners.into());
        Self { owners, own, parts }
    }

    pub fn is_whole(&self) -> bool {
        self.parts < 2
    }

    /// The first part also holds what belongs to no node, such as the output.
    pub fn is_first(&self) -> bool {
        self.own == 0
    }

    #[inline]
    pub fn holds(&self, node: NodeId) -> bool {
        self.owners.as_ref().is_none_or(|it| it[node] == self.own)
    }

    /// The part of each node. It is empty in a share of all.
    pub fn owners(&self) -> &[usize] {
        self.owners.as_deref().unwrap_or_default()
    }

    pub fn of(&self, nodes: impl IntoIterator<Item = NodeId>) -> Vec<NodeId> {
        nodes.into_iter().filter(|&it| self.holds(it)).collect()
    }

    /// Leaves only this share of a whole network.
    pub fn narrow(&self, mut network: Network) -> Network {
        if let Some(owners) = &self.owners {
            network.divide(owners, self.own, self.parts);
        }
        network
    }
}
