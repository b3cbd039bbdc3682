//! Service commands across ranks.
//!
//! In the collective phase each home goes through its distinct pages of the serviced hosts, asks the
//! service which ranks are to take each, and orders it from a rank that is thought to have a copy. A
//! taker that has one supplies itself. A copy that has gone is sought on another host, and then on
//! another rank. The serviced hosts are then scanned again, what was missed gets a second such
//! phase, and the local phase visits their tables. So a stale index costs only time.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::supply::{Order, Supplier};
use super::{Live, Look, home};
use crate::cluster::blanks;
use crate::{Cluster, Error, Hash, HostId, Memory, Result, Table};

/// In order.
type Ranks = SmallVec<[usize; 2]>;

/// The operations of a service. Each rank has one, and those that take `&self` run on many threads.
pub trait Service: Sync {
    /// Whether [`Service::collective`] wants pages compressed, as a store keeps them.
    const IS_PACKED: bool = false;

    /// On a page's home: the ranks that are to take it, if any. Those that have are passed over.
    fn takers(&self, page: &Page<'_>) -> Vec<usize>;

    /// On a taker: deals with distinct pages, which `bytes` has end to end.
    fn collective(&self, hashes: &[Hash], bytes: &[u8]) -> Result<()>;

    /// On its own rank: visits a serviced host, once all its pages have been dealt with.
    fn local(&mut self, _host: HostId, _size: u64, _table: &Table) {}
}

/// A distinct page, as its home knows it.
#[derive(Debug)]
pub struct Page<'a> {
    pub hash: Hash,
    /// The serviced hosts that have it, each with its rank.
    pub hosts: &'a [(usize, HostId)],
    /// The ranks that are thought to have a copy, in any host.
    pub holders: &'a [usize],
    /// The ranks that have taken it in this command.
    pub reached: &'a [usize],
    /// A number to choose ranks by. Pages that lie side by side mostly have the same, so they stay
    /// together, which makes them quicker to pack and to restore.
    pub lot: usize,
}

/// One rank's parameters of a service.
pub struct Command<'a> {
    /// The hosts that can supply pages. None may change until the command ends.
    pub memories: BTreeMap<HostId, &'a dyn Memory>,
    /// Those of them that the service applies to.
    pub serviced: Vec<HostId>,
    /// A promise, the same on all ranks, that the serviced hosts are as the index has them.
    pub is_current: bool,
    pub threads: NonZeroUsize,
}

/// What one rank did in a command.
#[derive(Debug, Default)]
pub struct Done {
    /// The pages whose home it is, each with the ranks that took it.
    pub delivered: FxHashMap<Hash, Ranks>,
    /// To other ranks.
    pub pages_sent: u64,
}

/// A page that some rank still lacks.
struct Errand {
    takers: Ranks,
    holders: Ranks,
    lot: usize,
}

impl Errand {
    /// Each supplier with its takers.
    fn orders(&self) -> Vec<(usize, Ranks)> {
        let (own, others): (Ranks, Ranks) =
            (self.takers.iter().copied()).partition(|it| self.holders.contains(it));
        let mut orders = Vec::from_iter(own.iter().map(|&it| (it, Ranks::from_slice(&[it]))));
        match orders.first_mut() {
            // It reads and packs the page anyway.
            Some((_, takers)) => takers.extend(others),
            None => orders.push((self.holders[self.lot % self.holders.len()], others)),
        }
        orders
    }
}

impl Command<'_> {
    /// All ranks call this.
    pub fn run<C: Cluster, S: Service>(
        &self,
        cluster: &C,
        live: &mut Live,
        service: &mut S,
    ) -> Result<Done, C::Error> {
        let all = cluster.share(self.serviced.clone())?.into_iter();
        let keys = |(rank, hosts): (_, Vec<_>)| hosts.into_iter().map(move |host| (rank, host));
        let serviced: FxHashSet<_> = all.enumerate().flat_map(keys).collect();
        let mut done = Done::default();
        if !self.is_current {
            self.collective_phase(cluster, live, service, &serviced, &mut done)?;
            let name = |host| live.members.get(host)?.name.clone();
            let names = Vec::from_iter(self.serviced.iter().map(name));
            let looks = self.serviced.iter().zip(&names).map(|(&host, name)| Look {
                host,
                name: name.as_deref(),
                memory: self.memories[&host],
                written: None,
            });
            live.refresh(cluster, &Vec::from_iter(looks), self.threads)?;
        }
        if !self.collective_phase(cluster, live, service, &serviced, &mut done)? {
            let cause = std::io::Error::other("one has changed meanwhile");
            return Err(Error::io("read pages", cause).into());
        }
        for host in &self.serviced {
            let member = &live.members[host];
            service.local(*host, member.size, &member.table);
        }
        Ok(done)
    }

    /// Returns whether all pages of this home were found.
    fn collective_phase<C: Cluster, S: Service>(
        &self,
        cluster: &C,
        live: &Live,
        service: &S,
        serviced: &FxHashSet<(usize, HostId)>,
        done: &mut Done,
    ) -> Result<bool, C::Error> {
        let mut errands = errands(live, service, serviced, done);
        let supplier = Supplier {
            live,
            memories: &self.memories,
            service,
            threads: self.threads,
        };
        let mut is_whole = true;
        loop {
            let mut orders: Vec<Vec<Order>> = blanks(cluster);
            for (&hash, errand) in &errands {
                for (rank, takers) in errand.orders() {
                    orders[rank].push((hash, takers.to_vec()));
                }
            }
            let has_any = !errands.is_empty();
            let orders = cluster.trade(orders.into_iter().map(|it| (it, has_any)).collect())?;
            if !orders.iter().any(|&(_, has_any)| has_any) {
                return Ok(is_whole);
            }
            let orders = orders.into_iter().flat_map(|it| it.0);
            let mut gone: Vec<Vec<Hash>> = blanks(cluster);
            for hash in supplier.supply(cluster, orders, &mut done.pages_sent)? {
                gone[home(hash, cluster.size())].push(hash);
            }
            let gone = cluster.trade(gone)?.into_iter();
            let gone = Vec::from_iter(gone.map(FxHashSet::from_iter));
            errands.retain(|hash, errand| {
                for (rank, takers) in errand.orders() {
                    if gone[rank].contains(hash) {
                        errand.holders.retain(|it| *it != rank);
                    } else {
                        errand.takers.retain(|it| !takers.contains(it));
                        done.delivered.entry(*hash).or_default().extend(takers);
                    }
                }
                is_whole &= errand.takers.is_empty() || !errand.holders.is_empty();
                !errand.takers.is_empty() && !errand.holders.is_empty()
            });
        }
    }
}

fn errands(
    live: &Live,
    service: &impl Service,
    serviced: &FxHashSet<(usize, HostId)>,
    done: &Done,
) -> FxHashMap<Hash, Errand> {
    let (mut errands, mut hosts) = (FxHashMap::default(), Vec::new());
    for (&hash, content) in &live.shard.contents {
        let keys = content.holders.iter().map(|it| it.key());
        hosts.clear();
        hosts.extend(keys.clone().filter(|it| serviced.contains(it)));
        if hosts.is_empty() {
            continue;
        }
        let mut holders = Ranks::from_iter(keys.map(|(rank, _)| rank));
        holders.dedup();
        let page = Page {
            hash,
            hosts: &hosts,
            holders: &holders,
            reached: done.delivered.get(&hash).map_or(&[], |it| it),
            lot: content.lot.into(),
        };
        let mut takers = Ranks::from_vec(service.takers(&page));
        takers.retain(|it| !page.reached.contains(it));
        takers.sort_unstable();
        takers.dedup();
        if !takers.is_empty() {
            let lot = page.lot;
            let errand = Errand {
                takers,
                holders,
                lot,
            };
            errands.insert(hash, errand);
        }
    }
    errands
}
