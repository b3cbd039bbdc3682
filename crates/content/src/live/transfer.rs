//! The service that rebuilds memories on other ranks, for a migration.

use std::collections::BTreeMap;
use std::ops::Range;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::{Live, Page, Service};
use crate::cluster::blanks;
use crate::memory::push_joined;
use crate::{Cluster, Hash, HostId, PAGE, Result, to_usize};

/// The memories that come to this rank. Their numbers must be the same on all ranks, and the index
/// must be current for them.
#[derive(Debug)]
pub struct Layout {
    /// By host: its size, and the addresses that will be written.
    pub arrivals: BTreeMap<HostId, (u64, Vec<Range<u64>>)>,
    /// For each host of any rank that moves, where to.
    destinations: BTreeMap<HostId, usize>,
    places: FxHashMap<Hash, Vec<(HostId, u64)>>,
}

/// Tables as they are sent: each hash once, and a page by its distance from the last.
#[derive(Default, Serialize, Deserialize)]
struct Tables {
    hashes: Vec<Hash>,
    /// Each with its size.
    hosts: Vec<(HostId, u64, Pages)>,
}

type Pages = Vec<(u64, usize)>;

impl Layout {
    /// `leaving` has this rank's hosts that move, each with where to. All ranks call this.
    pub fn exchange<C: Cluster>(
        cluster: &C,
        live: &Live,
        leaving: &[(HostId, usize)],
    ) -> Result<Self, C::Error> {
        let mut tables: Vec<Tables> = blanks(cluster);
        let mut numbers: Vec<FxHashMap<Hash, usize>> = blanks(cluster);
        for &(host, rank) in leaving {
            let (member, Tables { hashes, hosts }) = (&live.members[&host], &mut tables[rank]);
            let mut last = 0;
            let pages = member.table.pages.iter().map(|page| {
                let number = numbers[rank].entry(page.hash).or_insert_with(|| {
                    hashes.push(page.hash);
                    hashes.len() - 1
                });
                let gap = page.address - std::mem::replace(&mut last, page.address);
                (gap / PAGE, *number)
            });
            hosts.push((host, member.size, pages.collect()));
        }
        let mut layout = Self {
            arrivals: BTreeMap::new(),
            destinations: cluster
                .share(leaving.to_vec())?
                .concat()
                .into_iter()
                .collect(),
            places: FxHashMap::default(),
        };
        for Tables { hashes, hosts } in cluster.trade(tables)? {
            for (host, size, pages) in hosts {
                let (mut address, mut extents) = (0, Vec::new());
                for (gap, number) in pages {
                    address += gap * PAGE;
                    push_joined(&mut extents, address..size.min(address + PAGE));
                    let places = layout.places.entry(hashes[number]).or_default();
                    places.push((host, address));
                }
                layout.arrivals.insert(host, (size, extents));
            }
        }
        Ok(layout)
    }
}

/// Each page goes to the ranks that hosts with it move to, which call `write(host, address, bytes)`.
pub struct Transfer<'a, W> {
    pub layout: &'a Layout,
    pub write: W,
}

impl<W: Fn(HostId, u64, &[u8]) -> Result<()> + Sync> Service for Transfer<'_, W> {
    fn takers(&self, page: &Page<'_>) -> Vec<usize> {
        let hosts = page.hosts.iter();
        hosts.map(|it| self.layout.destinations[&it.1]).collect()
    }

    fn collective(&self, hashes: &[Hash], bytes: &[u8]) -> Result<()> {
        let mut copies = Vec::new();
        for (start, hash) in (0..).step_by(to_usize(PAGE)).zip(hashes) {
            let places = self.layout.places[hash].iter();
            copies.extend(places.map(|&(host, address)| (host, address, start)));
        }
        copies.sort_unstable();
        let follows = |a: &(HostId, u64, u64), b: &_| (a.0, a.1 + PAGE, a.2 + PAGE) == *b;
        copies.chunk_by(follows).try_for_each(|run| {
            let (host, address, start) = run[0];
            let length = (run.len() as u64 * PAGE).min(self.layout.arrivals[&host].0 - address);
            (self.write)(host, address, &bytes[to_usize(start)..][..to_usize(length)])
        })
    }
}
