//! Which hosts hold which content.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::{Hash, Page, Sharing, Table, Tally, to_usize};

/// Hosts are numbered from zero.
pub type HostId = usize;

/// Where a copy of a page is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub host: HostId,
    pub address: u64,
}

/// The hosts' latest tables, with running totals for all of them and for each named group.
#[derive(Debug, Default)]
pub struct Index {
    hosts: Vec<Host>,
    /// In order of host.
    holders: FxHashMap<Hash, SmallVec<[Holder; 1]>>,
    all: Tally,
    groups: Vec<Tally>,
    group_names: BTreeMap<String, usize>,
}

#[derive(Debug, Clone, Default)]
struct Host {
    table: Table,
    distinct: u64,
    groups: Vec<usize>,
}

#[derive(Debug, Clone, Copy)]
struct Holder {
    host: HostId,
    copies: u64,
}

impl Index {
    /// Adds a host with no pages.
    pub fn add_host(&mut self) -> HostId {
        self.hosts.push(Host::default());
        self.hosts.len() - 1
    }

    /// Replaces a host's table, and says how many of its pages are new or changed.
    ///
    /// Only the pages that differ touch the totals. An empty table takes a host out of them.
    pub fn update(&mut self, host: HostId, table: Table) -> u64 {
        let ordered = table.pages.is_sorted_by(|a, b| a.address < b.address);
        assert!(ordered, "a table is in order of address");
        let old = std::mem::take(&mut self.hosts[host].table);
        for page in absent_from(&table.pages, &old.pages) {
            self.remove(host, page.hash);
        }
        let mut changed = 0;
        for page in absent_from(&old.pages, &table.pages) {
            self.add(host, page.hash);
            changed += 1;
        }
        self.for_each_tally(host, |tally| {
            tally.zero_pages = tally.zero_pages - old.zero_pages + table.zero_pages;
        });
        self.hosts[host].table = table;
        changed
    }

    /// Keeps running totals for `members` from now on. It replaces a group of the same name.
    pub fn define_group(&mut self, name: &str, members: &[HostId]) {
        let tally = self.subset(members);
        let next = self.groups.len();
        let group = *self.group_names.entry(name.to_owned()).or_insert(next);
        if group == next {
            self.groups.push(tally);
        } else {
            self.groups[group] = tally;
            for host in &mut self.hosts {
                host.groups.retain(|it| *it != group);
            }
        }
        for host in BTreeSet::from_iter(members) {
            self.hosts[*host].groups.push(group);
        }
    }

    /// The running totals of all hosts.
    pub fn all(&self) -> &Tally {
        &self.all
    }

    /// The running totals of a named group.
    pub fn group(&self, name: &str) -> Option<&Tally> {
        Some(&self.groups[*self.group_names.get(name)?])
    }

    /// Every group, in order of name.
    pub fn groups(&self) -> impl Iterator<Item = (&str, &Tally)> {
        let names = self.group_names.iter();
        names.map(|(name, group)| (name.as_str(), &self.groups[*group]))
    }

    /// Works out the totals of any hosts, in time linear in their pages.
    pub fn subset(&self, hosts: &[HostId]) -> Tally {
        let mut tally = Tally::default();
        let mut last_holder = FxHashMap::default();
        for host in BTreeSet::from_iter(hosts) {
            let table = self.table(*host);
            tally.zero_pages += table.zero_pages;
            for page in &table.pages {
                tally.add(page.hash, last_holder.insert(page.hash, host) != Some(host));
            }
        }
        tally
    }

    /// One host's sharing with itself.
    pub fn host(&self, host: HostId) -> Sharing {
        let Host {
            table, distinct, ..
        } = &self.hosts[host];
        Sharing {
            pages: table.pages.len() as u64,
            distinct_within_hosts: *distinct,
            distinct: *distinct,
            zero_pages: table.zero_pages,
        }
    }

    pub fn table(&self, host: HostId) -> &Table {
        &self.hosts[host].table
    }

    /// The hosts that have a page, in order, each with its number of copies.
    pub fn holders(&self, hash: Hash) -> impl Iterator<Item = (HostId, u64)> {
        let holders = self.holders.get(&hash).into_iter().flatten();
        holders.map(|holder| (holder.host, holder.copies))
    }

    /// Every copy of a page, in order. It searches the tables of the page's holders.
    pub fn places(&self, hash: Hash) -> impl Iterator<Item = Place> {
        self.holders(hash).flat_map(move |(host, copies)| {
            let pages = self.table(host).pages.iter();
            let found = pages.filter(move |page| page.hash == hash);
            let addresses = found.take(to_usize(copies)).map(|page| page.address);
            addresses.map(move |address| Place { host, address })
        })
    }

    fn add(&mut self, host: HostId, hash: Hash) {
        let holders = self.holders.entry(hash).or_default();
        let found = holders.binary_search_by_key(&host, |holder| holder.host);
        match found {
            Ok(at) => holders[at].copies += 1,
            Err(at) => holders.insert(at, Holder { host, copies: 1 }),
        }
        self.hosts[host].distinct += u64::from(found.is_err());
        self.for_each_tally(host, |tally| tally.add(hash, found.is_err()));
    }

    fn remove(&mut self, host: HostId, hash: Hash) {
        let holders = self.holders.get_mut(&hash).expect("the page was added");
        let at = holders.partition_point(|holder| holder.host < host);
        holders[at].copies -= 1;
        let last = holders[at].copies == 0;
        if last {
            holders.remove(at);
            self.hosts[host].distinct -= 1;
        }
        if holders.is_empty() {
            self.holders.remove(&hash);
        }
        self.for_each_tally(host, |tally| tally.remove(hash, last));
    }

    fn for_each_tally(&mut self, host: HostId, change: impl Fn(&mut Tally)) {
        change(&mut self.all);
        for group in &self.hosts[host].groups {
            change(&mut self.groups[*group]);
        }
    }
}

/// Those of `pages` that `other` does not have at the same address.
pub(crate) fn absent_from<'a>(
    other: &'a [Page],
    pages: &'a [Page],
) -> impl Iterator<Item = &'a Page> {
    let mut other = other.iter().peekable();
    pages.iter().filter(move |page| {
        while other.next_if(|it| it.address < page.address).is_some() {}
        other.peek() != Some(page)
    })
}
