//! Questions about sharing, which each home answers for its hashes.

use std::cmp::Reverse;
use std::num::NonZeroU64;

use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use super::Live;
use crate::{Cluster, Copies, Hash, HostId, Sharing};

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Query {
    pub selection: Selection,
    /// Counts and lists the pages with at least so many copies.
    pub copies: Option<NonZeroU64>,
    /// Counts and locates the copies of this one.
    pub page: Option<Hash>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Selection {
    /// With totals for each group too.
    #[default]
    All,
    Hosts(Vec<String>),
    Group(String),
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Answer {
    pub sharing: Sharing,
    /// The pages that each host's last scan found new at their address.
    pub changed: u64,
    /// In order of number.
    pub hosts: Vec<(String, Sharing)>,
    /// In order of name.
    pub groups: Vec<(String, Sharing)>,
    /// The pages with at least [`Query::copies`] copies: the most copied first, then by hash.
    pub copied: Vec<(Hash, Copies)>,
    /// Each copy of [`Query::page`], by its host's position in `hosts` and its address.
    pub places: Vec<(usize, u64)>,
}

/// What a host's own rank knows of it.
#[derive(Serialize, Deserialize)]
struct Own {
    name: String,
    pages: u64,
    zero_pages: u64,
    changed: u64,
    addresses: Vec<u64>,
}

/// What a home has counted.
#[derive(Serialize, Deserialize)]
struct Counts {
    distinct: u64,
    by_host: Vec<u64>,
    by_group: Vec<u64>,
    copied: Vec<(Hash, Copies)>,
}

/// A selected host: its number, and the groups that it is in.
type Chosen = (HostId, Vec<usize>);

impl Live {
    /// Only the first rank gets the answer. It takes time in proportion to a home's hashes.
    pub fn answer<C: Cluster>(
        &self,
        cluster: &C,
        query: &Query,
    ) -> Result<Option<Answer>, C::Error> {
        let (chosen, own) = self.select(query);
        let chosen = cluster.share(chosen)?;
        let counts = self.count(&chosen, query);
        let parts = cluster.gather((own, counts))?;
        let is_first = cluster.rank() == 0;
        Ok(is_first.then(|| self.add_up(chosen.concat(), parts, query)))
    }

    fn select(&self, query: &Query) -> (Vec<Chosen>, Vec<Own>) {
        let mut groups_of = FxHashMap::<&str, Vec<usize>>::default();
        for (number, group) in self.groups.iter().enumerate() {
            for name in &group.members {
                groups_of.entry(name).or_default().push(number);
            }
        }
        let names: Option<FxHashSet<_>> = match &query.selection {
            Selection::All => None,
            Selection::Hosts(names) => Some(names.iter().collect()),
            Selection::Group(name) => {
                let groups = self.groups.iter().filter(|it| it.name == *name);
                Some(groups.flat_map(|it| &it.members).collect())
            }
        };
        let each = self.members.iter().filter_map(|(&host, member)| {
            let name = member.name.as_ref();
            let name = name.filter(|it| names.as_ref().is_none_or(|names| names.contains(it)))?;
            let pages = &member.table.pages;
            let copies = |hash| pages.iter().filter(move |page| page.hash == hash);
            let copies = query.page.into_iter().flat_map(copies);
            let own = Own {
                name: name.clone(),
                pages: pages.len() as u64,
                zero_pages: member.table.zero_pages,
                changed: member.changed,
                addresses: copies.map(|page| page.address).collect(),
            };
            let groups = groups_of.get(name.as_str()).cloned();
            Some(((host, groups.unwrap_or_default()), own))
        });
        each.unzip()
    }

    fn count(&self, chosen: &[Vec<Chosen>], query: &Query) -> Counts {
        let all = chosen.iter().enumerate();
        let all = all.flat_map(|(rank, hosts)| hosts.iter().map(move |it| (rank, it)));
        let positions: FxHashMap<_, _> = (all.enumerate())
            .map(|(position, (rank, (host, groups)))| ((rank, *host), (position, groups)))
            .collect();
        let mut counts = Counts {
            distinct: 0,
            by_host: vec![0; positions.len()],
            by_group: vec![0; self.groups.len()],
            copied: Vec::new(),
        };
        let mut last_counted = vec![0_u64; self.groups.len()];
        for (number, (&hash, content)) in (1..).zip(&self.shard.contents) {
            let mut found = Copies::default();
            for holder in &content.holders {
                let Some(&(position, groups)) = positions.get(&holder.key()) else {
                    continue;
                };
                found.copies += u64::from(holder.copies.unsigned_abs());
                found.hosts += 1;
                counts.by_host[position] += 1;
                for &group in groups {
                    counts.by_group[group] += u64::from(last_counted[group] != number);
                    last_counted[group] = number;
                }
            }
            counts.distinct += u64::from(found.hosts > 0);
            if query.copies.is_some_and(|k| found.copies >= k.get()) {
                counts.copied.push((hash, found));
            }
        }
        counts
    }

    fn add_up(&self, chosen: Vec<Chosen>, parts: Vec<(Vec<Own>, Counts)>, query: &Query) -> Answer {
        let (own, counts): (Vec<_>, Vec<_>) = parts.into_iter().unzip();
        let mut hosts = Vec::from_iter(chosen.iter().zip(own.into_iter().flatten()).enumerate());
        hosts.sort_by_key(|(_, ((host, _), _))| *host);
        let sum = |part: &dyn Fn(&Counts) -> u64| counts.iter().map(part).sum();
        let blank = |distinct| Sharing {
            distinct,
            ..Sharing::default()
        };
        let groups = self.groups.iter().enumerate();
        let group =
            |(at, it): (usize, &crate::Group)| (it.name.clone(), blank(sum(&|it| it.by_group[at])));
        let mut answer = Answer {
            sharing: blank(sum(&|it| it.distinct)),
            groups: groups.map(group).collect(),
            ..Answer::default()
        };
        for (position, ((_, groups), own)) in hosts {
            let distinct = sum(&|it| it.by_host[position]);
            let add = |to: &mut Sharing| {
                to.pages += own.pages;
                to.distinct_within_hosts += distinct;
                to.zero_pages += own.zero_pages;
            };
            let mut sharing = blank(distinct);
            add(&mut sharing);
            add(&mut answer.sharing);
            groups.iter().for_each(|&it| add(&mut answer.groups[it].1));
            answer.changed += own.changed;
            let places = own.addresses.iter().map(|&it| (answer.hosts.len(), it));
            answer.places.extend(places);
            answer.hosts.push((own.name, sharing));
        }
        answer.groups.retain(|_| query.selection == Selection::All);
        answer.groups.sort_by(|a, b| a.0.cmp(&b.0));
        answer.copied = counts.into_iter().flat_map(|it| it.copied).collect();
        (answer.copied).sort_unstable_by_key(|(hash, it)| (Reverse(it.copies), *hash));
        answer
    }
}
