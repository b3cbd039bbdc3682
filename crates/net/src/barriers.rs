//! Partitions, blocks and hosts that are off. All drop frames on the last link, so nothing answers.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use netlapse_netkit::{Damaged, ensure};
use netlapse_scenario::{Block, NodeId};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use crate::Plan;
use crate::packet::{Discovery, Packet};
use crate::pool::{Frame, Pool};

/// A block is a partition whose side 0 cannot reach its side 1.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
enum Way {
    #[default]
    Both,
    Dropping,
    /// The engine holds its frames back as they arrive.
    Holding,
}

#[derive(Debug, Clone, Default, PartialEq)]
struct Partition {
    way: Way,
    side_of_host: FxHashMap<NodeId, usize>,
    /// A frame that another host has forwarded shows its sender only by its address.
    side_of_address: FxHashMap<IpAddr, usize>,
}

#[derive(Debug, Clone, Default)]
pub struct Barriers {
    partitions: Vec<Partition>,
    off: FxHashSet<NodeId>,
}

impl Barriers {
    /// Begins or ends a partition.
    pub(crate) fn set_partition(&mut self, plan: &Plan, sides: &[Vec<NodeId>], is_on: bool) {
        self.set(Partition::new(plan, sides, Way::Both), is_on);
    }

    pub(crate) fn set_block(&mut self, plan: &Plan, block: &Block, is_on: bool) {
        let way = if block.holds {
            Way::Holding
        } else {
            Way::Dropping
        };
        let sides = [block.from.clone(), block.to.clone()];
        self.set(Partition::new(plan, &sides, way), is_on);
    }

    fn set(&mut self, partition: Partition, is_on: bool) {
        if is_on {
            self.partitions.push(partition);
        } else if let Some(index) = self.partitions.iter().position(|it| *it == partition) {
            self.partitions.remove(index);
        }
    }

    /// Those that hold frames back from a host.
    pub fn holding(&self, host: NodeId) -> Self {
        let holds =
            |it: &&Partition| it.way == Way::Holding && it.side_of_host.get(&host) == Some(&1);
        let dropping = |it: &Partition| Partition {
            way: Way::Dropping,
            ..it.clone()
        };
        Self {
            partitions: self.partitions.iter().filter(holds).map(dropping).collect(),
            off: FxHashSet::default(),
        }
    }

    /// Whether a frame may not reach a host, by its addresses alone.
    #[inline]
    pub fn stop_by_address(&self, frame: &[u8], host: NodeId) -> bool {
        self.partitions.iter().any(|it| it.parts(None, frame, host))
    }

    pub(crate) fn heal(&mut self) {
        self.partitions.clear();
    }

    pub(crate) fn set_off(&mut self, hosts: &[NodeId], is_off: bool) {
        for host in hosts {
            match is_off {
                true => self.off.insert(*host),
                false => self.off.remove(host),
            };
        }
    }

    pub fn is_off(&self, host: NodeId) -> bool {
        self.off.contains(&host)
    }

    /// Whether a frame may not reach a host.
    #[inline]
    pub(crate) fn stop(&self, pool: &Pool, frame: Frame, host: NodeId) -> bool {
        let parts =
            |partition: &Partition| partition.parts(pool.origin(frame), pool.bytes(frame), host);
        self.is_off(host) || self.partitions.iter().any(parts)
    }

    /// Whether a frame that one host sends by radio may not reach another.
    pub fn stop_on_air(&self, sender: NodeId, frame: &[u8], host: NodeId) -> bool {
        self.is_off(sender) || self.stop_from(sender, frame, host)
    }

    /// Whether a frame that has left one host may not reach another.
    pub fn stop_from(&self, sender: NodeId, frame: &[u8], host: NodeId) -> bool {
        let parts = |partition: &Partition| partition.parts(Some(sender), frame, host);
        self.is_off(host) || self.partitions.iter().any(parts)
    }
}

impl Partition {
    fn new(plan: &Plan, sides: &[Vec<NodeId>], way: Way) -> Self {
        let mut partition = Self {
            way,
            ..Self::default()
        };
        for (side, hosts) in sides.iter().enumerate() {
            for &host in hosts {
                partition.side_of_host.insert(host, side);
                let addresses = plan.unique_addresses(host).map(|ip| (ip, side));
                partition.side_of_address.extend(addresses);
            }
        }
        partition
    }

    fn parts(&self, origin: Option<NodeId>, frame: &[u8], host: NodeId) -> bool {
        let Some(own) = self.side_of_host.get(&host) else {
            return false;
        };
        let by_origin = origin.and_then(|it| self.side_of_host.get(&it));
        let header = Packet::parse(frame);
        // Without neighbour discovery, the other way would soon stop too.
        let is_spared = |it| Discovery::in_packet(&it, frame).is_some();
        match self.way {
            Way::Both => {}
            Way::Dropping if *own == 1 && !header.is_none_or(is_spared) => {}
            Way::Dropping | Way::Holding => return false,
        }
        let by_address = header.and_then(|it| self.side_of_address.get(&it.source));
        by_origin
            .into_iter()
            .chain(by_address)
            .any(|side| side != own)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct SavedBarriers {
    partitions: Vec<SavedPartition>,
    off: BTreeSet<NodeId>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct SavedPartition {
    #[serde(default)]
    way: Way,
    side_of_host: BTreeMap<NodeId, usize>,
}

impl Barriers {
    pub(crate) fn save(&self) -> SavedBarriers {
        let partitions = self.partitions.iter().map(|it| SavedPartition {
            way: it.way,
            side_of_host: it.side_of_host.clone().into_iter().collect(),
        });
        SavedBarriers {
            partitions: partitions.collect(),
            off: self.off.iter().copied().collect(),
        }
    }

    pub(crate) fn load(&mut self, plan: &Plan, saved: &SavedBarriers) -> Result<(), Damaged> {
        for partition in &saved.partitions {
            let mut sides = BTreeMap::<_, Vec<_>>::new();
            for (&host, &side) in &partition.side_of_host {
                ensure(
                    host < plan.topology().roles.len(),
                    "a side has no such host",
                )?;
                sides.entry(side).or_default().push(host);
            }
            let sides = Vec::from_iter(sides.into_values());
            self.set(Partition::new(plan, &sides, partition.way), true);
        }
        self.off.extend(&saved.off);
        Ok(())
    }
}
