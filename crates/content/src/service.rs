//! Content-aware services: work that needs doing once for each distinct page.
//!
//! The collective phase visits each distinct page that the tables list for the serviced hosts,
//! reading it from any host that has a copy. The local phase then visits every page of each
//! serviced host, and says whether its content was dealt with. So a stale table costs only time:
//! a copy that has gone is sought on another host, and new content comes up in the local phase.
//! Neither phase visits pages of zeros.

use std::num::NonZeroUsize;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::table::{blocks, reads};
use crate::{BlockSize, Hash, HostId, Memory, Page, Place, Result, Table, parallel, to_usize};

/// The most bytes in a batch, unless one block is larger.
pub const BATCH: u64 = 1 << 20;

/// Steps go by stripes of addresses, and within a stripe by host. Clones of one guest differ
/// little at the same address, so a batch then holds pages that compress well together.
pub(crate) const STRIPE: u64 = 64 << 10;

/// The operations of a service. Those that take `&self` run on several threads at once.
pub trait Service: Sync {
    /// What the collective phase tells the local phase about a page, such as where it went.
    type Receipt: Copy + Send + Sync;
    /// What the local phase builds for one host.
    type Local: Default + Send;

    /// A receipt from earlier work, which spares the page the collective phase.
    fn recall(&self, _hash: Hash) -> Option<Self::Receipt> {
        None
    }

    /// Which of the `candidates` to read a page from: one copy a host, serviced hosts first.
    /// If that copy has gone, the service is asked again without it.
    fn choose(&self, _hash: Hash, _candidates: &[Place]) -> usize {
        0
    }

    /// Deals with a batch of distinct pages, and gives a receipt for each. `bytes` has them end
    /// to end, each checked against its hash.
    fn collective(&self, steps: &[Step], bytes: &[u8]) -> Result<Vec<Self::Receipt>>;

    /// Runs once, between the phases.
    fn finish_collective(&mut self) -> Result<()> {
        Ok(())
    }

    /// Visits one page of a serviced host. A host's pages come in order, on one thread.
    fn local(&self, local: &mut Self::Local, page: Step, state: State<Self::Receipt>)
    -> Result<()>;
}

/// A page and where it is read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Step {
    pub hash: Hash,
    pub place: Place,
}

/// What has become of a page's content by the local phase.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum State<'a, Receipt> {
    Done(Receipt),
    /// Nothing yet, so here are its bytes.
    Missed(&'a [u8]),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// The service applies to this host.
    Serviced,
    /// It only supplies pages that a serviced host has too. If it fails, others step in.
    Helping,
}

#[derive(Clone, Copy)]
pub struct Participant<'a> {
    pub role: Role,
    pub memory: &'a dyn Memory,
    /// What it is thought to hold, from [`scan`](crate::scan) or an [`Index`](crate::Index).
    pub table: &'a Table,
}

/// The parameters of a service.
pub struct Command<'a> {
    /// A host's position here is its [`HostId`] in every [`Place`].
    pub hosts: Vec<Participant<'a>>,
    /// The one that the tables were made with.
    pub block: BlockSize,
    /// A promise that the serviced hosts have not changed since their tables were made. The
    /// local phase then goes by the tables, instead of hashing their memory again.
    pub tables_are_current: bool,
    pub threads: NonZeroUsize,
}

/// The copies of one content that are yet to be tried.
type Candidates = SmallVec<[Place; 1]>;
type Pending = FxHashMap<Hash, Candidates>;
type Receipts<S> = FxHashMap<Hash, <S as Service>::Receipt>;

impl Command<'_> {
    /// Plan-only mode: the steps of the collective phase, if no table is stale. It reads no
    /// memory, and calls only [`Service::recall`] and [`Service::choose`].
    pub fn plan(&self, service: &impl Service) -> Vec<Step> {
        next_round(service, &mut self.pending(service))
    }

    /// Runs both phases, and gives what the local phase built for each serviced host, in order.
    pub fn run<S: Service>(&self, service: &mut S) -> Result<Vec<S::Local>> {
        let receipts = self.collective_phase(service)?;
        service.finish_collective()?;
        let serviced = self.with_role(Role::Serviced).collect();
        parallel::map(self.threads, serviced, |host, buffer| {
            self.local_phase(service, &receipts, host, buffer)
        })
    }

    fn with_role(&self, role: Role) -> impl Iterator<Item = HostId> {
        (0..self.hosts.len()).filter(move |host| self.hosts[*host].role == role)
    }

    fn pending(&self, service: &impl Service) -> Pending {
        let mut pending = Pending::default();
        let offer = |candidates: &mut Candidates, host, address| {
            if candidates.last().is_none_or(|last| last.host != host) {
                candidates.push(Place { host, address });
            }
        };
        for host in self.with_role(Role::Serviced) {
            for page in &self.hosts[host].table.pages {
                if service.recall(page.hash).is_none() {
                    offer(pending.entry(page.hash).or_default(), host, page.address);
                }
            }
        }
        for host in self.with_role(Role::Helping) {
            for page in &self.hosts[host].table.pages {
                if let Some(candidates) = pending.get_mut(&page.hash) {
                    offer(candidates, host, page.address);
                }
            }
        }
        pending
    }

    fn collective_phase<S: Service>(&self, service: &S) -> Result<Receipts<S>> {
        let mut pending = self.pending(service);
        let mut receipts = Receipts::<S>::default();
        receipts.reserve(pending.len());
        while !pending.is_empty() {
            let steps = next_round(service, &mut pending);
            let batches = steps.chunks(to_usize(BATCH.div_ceil(self.block.bytes())));
            let done = parallel::map(self.threads, batches.collect(), |batch, buffer| {
                let found = gather(batch, self.block, buffer, |at, space| self.read(at, space))?;
                if found.is_empty() {
                    return Ok((found, Vec::new()));
                }
                let receipts = service.collective(&found, buffer)?;
                assert_eq!(receipts.len(), found.len(), "one receipt a page");
                Ok((found, receipts))
            })?;
            for (found, issued) in done {
                receipts.extend(found.iter().map(|step| step.hash).zip(issued));
            }
            pending.retain(|hash, left| !left.is_empty() && !receipts.contains_key(hash));
        }
        Ok(receipts)
    }

    fn read(&self, Place { host, address }: Place, space: &mut [u8]) -> Result<bool> {
        match self.hosts[host].memory.read_padded(address, space) {
            Err(_) if self.hosts[host].role == Role::Helping => Ok(false),
            result => result.map(|()| true),
        }
    }

    fn local_phase<S: Service>(
        &self,
        service: &S,
        receipts: &Receipts<S>,
        host: HostId,
        buffer: &mut Vec<u8>,
    ) -> Result<S::Local> {
        let Participant { memory, table, .. } = self.hosts[host];
        let receipt = |hash| (receipts.get(&hash).copied()).or_else(|| service.recall(hash));
        let visit = |local: &mut S::Local, Page { address, hash }, state: State<S::Receipt>| {
            let place = Place { host, address };
            service.local(local, Step { hash, place }, state)
        };
        let mut read_and_visit = |local: &mut S::Local, range| -> Result<()> {
            for (address, bytes) in blocks(memory, &[range], self.block, buffer)? {
                if let Some(hash) = Hash::of_block(bytes) {
                    let state = receipt(hash).map_or(State::Missed(bytes), State::Done);
                    visit(local, Page { address, hash }, state)?;
                }
            }
            Ok(())
        };

        let mut local = S::Local::default();
        if !self.tables_are_current {
            reads(memory, self.block).try_for_each(|range| read_and_visit(&mut local, range))?;
            return Ok(local);
        }
        for page in &table.pages {
            match receipt(page.hash) {
                Some(receipt) => visit(&mut local, *page, State::Done(receipt))?,
                None => {
                    read_and_visit(&mut local, page.address..page.address + self.block.bytes())?
                }
            }
        }
        Ok(local)
    }
}

/// Leaves in `buffer` those of a batch's pages that are still there, and gives their steps. `read`
/// says whether it could.
pub(crate) fn gather(
    batch: &[Step],
    block: BlockSize,
    buffer: &mut Vec<u8>,
    read: impl Fn(Place, &mut [u8]) -> Result<bool>,
) -> Result<Vec<Step>> {
    let adjacent = |a: &Step, b: &Step| {
        a.place.host == b.place.host && a.place.address + block.bytes() == b.place.address
    };
    let (block, mut found) = (to_usize(block.bytes()), Vec::with_capacity(batch.len()));
    buffer.resize(batch.len() * block, 0);
    for run in batch.chunk_by(adjacent) {
        let start = found.len() * block;
        if !read(run[0].place, &mut buffer[start..][..run.len() * block])? {
            continue;
        }
        for (step, at) in run.iter().zip((start..).step_by(block)) {
            if Hash::of(&buffer[at..at + block]) == step.hash {
                if at != found.len() * block {
                    buffer.copy_within(at..at + block, found.len() * block);
                }
                found.push(*step);
            }
        }
    }
    buffer.truncate(found.len() * block);
    Ok(found)
}

/// Takes one candidate for each pending page.
fn next_round(service: &impl Service, pending: &mut Pending) -> Vec<Step> {
    // The service may keep count of its choices, so ask in an order that repeats.
    let order = |place: &Place| (place.address / STRIPE, place.host, place.address);
    let mut pages: Vec<_> = pending.iter_mut().collect();
    pages.sort_by_cached_key(|(_, candidates)| order(&candidates[0]));
    let choose = |(&hash, candidates): (&Hash, &mut Candidates)| {
        let place = candidates.remove(service.choose(hash, candidates));
        Step { hash, place }
    };
    let mut steps: Vec<_> = pages.into_iter().map(choose).collect();
    steps.sort_unstable_by_key(|step| order(&step.place));
    steps
}
