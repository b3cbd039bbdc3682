//! A page index that is partitioned among ranks by hash, and follows memory as it changes.
//!
//! Each rank's update monitor keeps the tables of its own hosts, and sends what has changed to each
//! hash's home rank. A [`Query`] and a [`Command`] run at all homes at once. The index is as stale
//! as its last [`Live::refresh`] of each host.

mod command;
mod monitor;
mod query;
mod shard;
mod supply;
mod transfer;

use std::collections::BTreeMap;
use std::num::NonZeroUsize;

use serde::{Deserialize, Serialize};

pub use command::{Command, Done, Page, Service};
pub use monitor::Look;
pub use query::{Answer, Query, Selection};
pub use transfer::{Layout, Transfer};

use crate::{BlockSize, Cluster, Group, Hash, HostId, Table};
use monitor::{Member, Unsent};
use shard::Shard;

/// One rank's monitor, and its part of the index. A host is known by its rank and its number there.
///
/// All ranks call the methods that take a cluster. After a failure of one it is of no more use.
#[derive(Debug)]
pub struct Live {
    pub effort: Effort,
    /// Those that queries know. The same on all ranks.
    pub groups: Vec<Group>,
    block: BlockSize,
    members: BTreeMap<HostId, Member>,
    unsent: Unsent,
    shard: Shard,
}

/// What one rank's monitor has done.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Effort {
    pub pages_hashed: u64,
    /// Also of those whose home is the rank itself.
    pub update_bytes: u64,
}

impl Live {
    pub fn new(block: BlockSize) -> Self {
        Self {
            effort: Effort::default(),
            groups: Vec::new(),
            block,
            members: BTreeMap::new(),
            unsent: Unsent::default(),
            shard: Shard::default(),
        }
    }

    /// One that only keeps its hosts' tables, for a caller that asks nothing else of it.
    pub fn without_index() -> Self {
        Self {
            unsent: Unsent::never(),
            ..Self::new(BlockSize::PAGE)
        }
    }

    /// Hashes what may have changed in some of this rank's hosts, and brings the homes up to date.
    pub fn refresh<C: Cluster>(
        &mut self,
        cluster: &C,
        looks: &[Look<'_>],
        threads: NonZeroUsize,
    ) -> Result<(), C::Error> {
        self.scan(looks, threads)?;
        self.publish(cluster)
    }

    /// Sends each home the changes since the last call.
    pub fn publish<C: Cluster>(&mut self, cluster: &C) -> Result<(), C::Error> {
        let updates = self.unsent.take(cluster.size());
        let size = |it| postcard::serialize_with_flavor(it, postcard::ser_flavors::Size::default());
        let sizes = updates.iter().filter_map(|it| size(it).ok());
        self.effort.update_bytes += sizes.sum::<usize>() as u64;
        for (rank, updates) in cluster.trade(updates)?.into_iter().enumerate() {
            self.shard.apply(rank, updates);
        }
        Ok(())
    }

    /// As of its last scan.
    pub fn table(&self, host: HostId) -> Option<&Table> {
        self.members.get(&host).map(|it| &it.table)
    }

    /// How many of its pages that scan found new, and how many it has.
    pub fn churn(&self, host: HostId) -> Option<(u64, u64)> {
        let member = self.members.get(&host)?;
        Some((member.changed, member.table.pages.len() as u64))
    }
}

fn home(Hash(bytes): Hash, ranks: usize) -> usize {
    let home = u128::from_le_bytes(bytes) % ranks as u128;
    usize::try_from(home).expect("it is a rank")
}
