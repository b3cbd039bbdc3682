//! Carries out the homes' orders: reads pages, and passes them to the ranks that take them.

use std::borrow::Cow;
use std::collections::{BTreeMap, VecDeque};
use std::mem::take;
use std::num::NonZeroUsize;
use std::panic::resume_unwind;
use std::thread;

use rustc_hash::FxHashMap;
use serde_bytes::ByteBuf;
use smallvec::SmallVec;

use super::{Live, Service};
use crate::cluster::blanks;
use crate::service::{BATCH, STRIPE, Step, gather};
use crate::{Cluster, Error, Hash, HostId, Memory, Place, Result, packing, parallel, to_usize};

/// How many batches each thread of a rank reads between two exchanges.
const BATCHES_A_ROUND: usize = 4;

/// A page, and the ranks that are to take it.
pub type Order = (Hash, Vec<usize>);

/// Packed pages.
type Parcel = (Vec<Hash>, ByteBuf);

/// Pages that go to the same ranks.
struct Batch {
    takers: Vec<usize>,
    steps: Vec<Step>,
}

/// A page that has not been found yet.
struct Job {
    takers: Vec<usize>,
    /// The copies that are yet to be tried, one a host, from the end.
    places: SmallVec<[Place; 1]>,
}

pub struct Supplier<'a, S> {
    pub live: &'a Live,
    pub memories: &'a BTreeMap<HostId, &'a dyn Memory>,
    pub service: &'a S,
    pub threads: NonZeroUsize,
}

impl<S: Service> Supplier<'_, S> {
    /// Returns the pages that this rank no longer has. All ranks call this.
    ///
    /// While one round's pages are on the wire, the next are read and the last are dealt with.
    pub fn supply<C: Cluster>(
        &self,
        cluster: &C,
        orders: impl Iterator<Item = Order>,
        pages_sent: &mut u64,
    ) -> Result<Vec<Hash>, C::Error> {
        let (mut jobs, own) = (self.locate(orders), cluster.rank());
        let mut queue = VecDeque::new();
        let (mut outgoing, mut incoming): (Vec<Vec<Parcel>>, _) = (blanks(cluster), Vec::new());
        loop {
            if queue.is_empty() {
                queue = self.next_tries(&mut jobs);
            }
            let count = queue.len().min(BATCHES_A_ROUND * self.threads.get());
            let (batches, arrived) = (Vec::from_iter(queue.drain(..count)), take(&mut incoming));
            let messages = outgoing.iter_mut().map(|it| (take(it), count > 0));
            let (read, messages) = thread::scope(|scope| -> Result<_, C::Error> {
                let reading = spawn(scope, || self.read(batches, own))?;
                let taking = spawn(scope, || self.take_in(arrived))?;
                let messages = cluster.trade(messages.collect())?;
                taking()?;
                Ok((reading()?, messages))
            })?;
            for (takers, parcel) in read {
                parcel.0.iter().for_each(|hash| drop(jobs.remove(hash)));
                for rank in takers.into_iter().filter(|&it| it != own) {
                    *pages_sent += parcel.0.len() as u64;
                    outgoing[rank].push(parcel.clone());
                }
            }
            let has_more = messages.iter().any(|&(_, has_more)| has_more);
            incoming.extend(messages.into_iter().flat_map(|it| it.0));
            if !has_more {
                self.take_in(incoming)?;
                return Ok(jobs.into_keys().collect());
            }
        }
    }

    fn locate(&self, orders: impl Iterator<Item = Order>) -> FxHashMap<Hash, Job> {
        let places = SmallVec::new;
        let job = |takers| Job {
            takers,
            places: places(),
        };
        let mut jobs: FxHashMap<_, _> = orders.map(|(hash, takers)| (hash, job(takers))).collect();
        let hosts = self.memories.keys().rev().filter(|_| !jobs.is_empty());
        for host in Vec::from_iter(hosts.copied()) {
            for page in self.live.table(host).iter().flat_map(|it| &it.pages) {
                if let Some(Job { places, .. }) = jobs.get_mut(&page.hash)
                    && places.last().is_none_or(|last| last.host != host)
                {
                    let address = page.address;
                    places.push(Place { host, address });
                }
            }
        }
        jobs
    }

    /// Takes one copy of each page.
    fn next_tries(&self, jobs: &mut FxHashMap<Hash, Job>) -> VecDeque<Batch> {
        let mut by_takers = BTreeMap::<&[usize], Vec<Step>>::new();
        for (&hash, Job { takers, places }) in jobs {
            let step = places.pop().map(|place| Step { hash, place });
            by_takers.entry(takers).or_default().extend(step);
        }
        let length = to_usize(BATCH.div_ceil(self.live.block.bytes()));
        let mut batches = Vec::new();
        for (takers, mut steps) in by_takers {
            steps.sort_unstable_by_key(|Step { place, .. }| {
                (place.address / STRIPE, place.host, place.address)
            });
            batches.extend(steps.chunks(length).map(|steps| Batch {
                takers: takers.to_vec(),
                steps: steps.to_vec(),
            }));
        }
        // So that a round has work for this rank and for the wire alike.
        batches.sort_by_key(|batch| batch.steps[0].place.address);
        batches.into()
    }

    /// Deals with those that this rank takes itself. Gives the pages that were found.
    fn read(&self, batches: Vec<Batch>, own: usize) -> Result<Vec<(Vec<usize>, Parcel)>> {
        parallel::map(self.threads, batches, |Batch { takers, steps }, buffer| {
            let read = |Place { host, address }, space: &mut [u8]| {
                (self.memories[&host].read_padded(address, space)).map(|()| true)
            };
            let found = gather(&steps, self.live.block, buffer, read)?;
            let hashes = Vec::from_iter(found.iter().map(|step| step.hash));
            if hashes.is_empty() {
                return Ok(Default::default());
            }
            let packed = match S::IS_PACKED || takers != [own] {
                true => packing::pack(buffer)?.into_owned(),
                false => Vec::new(),
            };
            if takers.contains(&own) {
                let bytes = if S::IS_PACKED { &packed } else { &*buffer };
                self.service.collective(&hashes, bytes)?;
            }
            Ok((takers, (hashes, packed.into())))
        })
    }

    fn take_in(&self, parcels: Vec<Parcel>) -> Result<()> {
        let done = parallel::map(self.threads, parcels, |(hashes, packed), _| {
            let length = hashes.len() * to_usize(self.live.block.bytes());
            let bytes = match S::IS_PACKED {
                true => Some(Cow::from(&packed[..])),
                false => packing::unpack(&packed, length),
            };
            let cause = || std::io::Error::other("they are malformed");
            let bytes = bytes.ok_or_else(|| Error::io("unpack another rank's pages", cause()))?;
            self.service.collective(&hashes, &bytes)
        });
        done.map(drop)
    }
}

/// Gives what waits for the thread's result.
fn spawn<'scope, T: Send + 'scope>(
    scope: &'scope thread::Scope<'scope, '_>,
    work: impl FnOnce() -> Result<T> + Send + 'scope,
) -> Result<impl FnOnce() -> Result<T> + 'scope> {
    let thread = thread::Builder::new().spawn_scoped(scope, work);
    let thread = thread.map_err(|cause| Error::io("start a thread", cause))?;
    Ok(move || thread.join().unwrap_or_else(|panic| resume_unwind(panic)))
}
