//! The hashes of the guests' pages, which checkpoints, the live index and migrations all use.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::mem::take;
use std::num::NonZeroUsize;
use std::panic::resume_unwind;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;

use netlapse_content::live::{Live, Look};
use netlapse_content::{BlockSize, Bytes, Group, Memory, Overlay, Part, SparseFile};
use netlapse_guest::{Reader, cpu};
use netlapse_outcome::Ending;
use netlapse_scenario::{NodeId, Scenario};
use netlapse_units::Time;

use crate::crew::no_thread;
use crate::options::Options;
use crate::sim::{Sim, Survey};

/// Of a guest's RAM. Whether it has huge pages there depends on what else has read it, and when.
const DENSE_START: u64 = 4 << 20;

/// The most bytes of a restless host, and that it changes one page in so many between scans.
const SMALL: u64 = 32 << 20;
const RESTLESS: u64 = 8;

/// By host.
pub type Memories<'a> = BTreeMap<NodeId, Box<dyn Memory + 'a>>;

/// The RAM files of a share's hosts. One that is off has none.
pub struct Rams(BTreeMap<NodeId, Option<Arc<File>>>);

impl Rams {
    /// The guests must just have been surveyed.
    pub fn of(sim: &Sim<'_>) -> Self {
        let mut rams = BTreeMap::from_iter(sim.hosts().into_iter().map(|host| (host, None)));
        let on = sim.hosts_on().into_iter();
        rams.extend(on.map(|host| (host, Some(sim.fleet.ram(host)))));
        Self(rams)
    }

    /// Less what is free.
    pub fn memories(&self, mut survey: Survey) -> Result<Memories<'_>, Ending> {
        let mut all = Memories::new();
        for (&host, ram) in &self.0 {
            let free = take(&mut survey.free[host]);
            let memory: Box<dyn Memory> = match (ram, survey.borrowers.remove(&host)) {
                (Some(ram), Some(mut clone)) => {
                    let file = SparseFile::dense_until(ram, DENSE_START, [])?;
                    let spans = take(&mut clone.spans);
                    let read = move |parts: &mut [Part<'_>]| clone.read(parts);
                    Box::new(Overlay::new(file, spans, read, free))
                }
                (Some(ram), None) => Box::new(SparseFile::dense_until(ram, DENSE_START, free)?),
                (None, _) => Box::new(Bytes::new(Vec::new())),
            };
            all.insert(host, memory);
        }
        Ok(all)
    }
}

pub struct Tracker {
    pub threads: NonZeroUsize,
    cpus: Vec<usize>,
    pages: Mutex<Pages>,
}

pub struct Pages {
    pub live: Live,
    /// The last instant at which all hosts were scanned.
    pub time: Time,
    /// Whether the guests note what they write. That costs them faults.
    pub is_tracking: bool,
    /// Hosts that do not, since hashing all that they hold costs less.
    restless: BTreeSet<NodeId>,
}

impl Pages {
    /// Following a host's writes costs it its huge pages too. So one that has such pages, which no
    /// clone that `borrows` does, is not followed while it is small and changes much.
    pub fn spare_restless(&mut self, memories: &Memories<'_>, borrows: impl Fn(&NodeId) -> bool) {
        for (host, memory) in memories {
            let is_restless = match self.live.churn(*host) {
                None => !borrows(host),
                Some((changed, all)) => self.restless.contains(host) && changed * RESTLESS >= all,
            };
            let bytes = memory.extents().iter().map(|it| it.end - it.start);
            match is_restless && bytes.sum::<u64>() <= SMALL {
                true => self.restless.insert(*host),
                false => self.restless.remove(host),
            };
        }
    }
}

impl Tracker {
    /// The calling thread must not be pinned.
    pub fn new(scenario: &Scenario, options: &Options) -> Self {
        let mut live = match options.ranks.is_some() || options.watch_memory.is_some() {
            true => Live::new(BlockSize::PAGE),
            false => Live::without_index(),
        };
        live.groups = groups(scenario);
        Self {
            threads: options.threads(),
            cpus: cpu::allowed(),
            pages: Mutex::new(Pages {
                live,
                time: Time::ZERO,
                is_tracking: options.watch_memory.is_some(),
                restless: BTreeSet::new(),
            }),
        }
    }

    pub fn pages(&self) -> MutexGuard<'_, Pages> {
        self.pages.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Brings the tables of all the share's hosts up to date, and forgets any others.
    pub fn scan_all(
        &self,
        pages: &mut Pages,
        sim: &mut Sim<'_>,
        memories: &Memories<'_>,
    ) -> Result<(), Ending> {
        pages.live.retain(|host| memories.contains_key(&host));
        pages.time = sim.now;
        self.scan(pages, sim, memories, |_| true)
    }

    /// The same for those that are `wanted`. It hashes only the pages that may have changed.
    pub fn scan(
        &self,
        pages: &mut Pages,
        sim: &mut Sim<'_>,
        memories: &Memories<'_>,
        wanted: impl Fn(NodeId) -> bool,
    ) -> Result<(), Ending> {
        let hosts = Vec::from_iter(memories.iter().filter(|it| wanted(*it.0)));
        let mut written = Vec::new();
        for (host, memory) in &hosts {
            let is_followed = pages.is_tracking && !pages.restless.contains(host);
            written.push(match is_followed && memory.size() > 0 {
                true => sim.fleet.written(**host, Reader::Hashing)?,
                false => None,
            });
        }
        let nodes = &sim.scenario.nodes;
        let looks = hosts.iter().zip(&written).map(|((host, memory), it)| Look {
            host: **host,
            name: Some(&nodes[**host].name),
            memory: &***memory,
            written: it.as_deref(),
        });
        let looks = Vec::from_iter(looks);
        self.unpinned(|| Ok(pages.live.scan(&looks, self.threads)?))
    }

    /// Threads that the coordinator started itself would inherit its one CPU.
    pub fn unpinned<T: Send>(
        &self,
        work: impl FnOnce() -> Result<T, Ending> + Send,
    ) -> Result<T, Ending> {
        thread::scope(|scope| {
            let working = thread::Builder::new().spawn_scoped(scope, || {
                self.unpin();
                work()
            });
            let joined = working.map_err(no_thread)?.join();
            joined.unwrap_or_else(|panic| resume_unwind(panic))
        })
    }

    pub fn unpin(&self) {
        cpu::allow(&self.cpus);
    }
}

/// Those with hosts.
pub fn groups(scenario: &Scenario) -> Vec<Group> {
    let (nodes, all) = (&scenario.nodes, scenario.groups.iter());
    let all = all.filter(|it| it.members.iter().any(|&id| nodes[id].host().is_some()));
    let all = all.map(|group| Group {
        name: group.name.clone(),
        members: (group.members.iter().map(|&id| nodes[id].name.clone())).collect(),
    });
    all.collect()
}
