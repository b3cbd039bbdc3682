//! The service that saves memories which lie on several ranks.
//!
//! Each page's home remembers whether it is stored, and otherwise picks the ranks to store it: the
//! first alone for an ordinary store, or for a store in parts those that have a copy anyway.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::path::Path;

use rustc_hash::FxHashSet;

use super::draft::Draft;
use super::listing::Listing;
use super::parts::{self, Label};
use super::writer::Named;
use crate::cluster::blanks;
use crate::live::{Command, Live, Look, Page, Service};
use crate::{Cluster, Error, Hash, HostId, Result, Saved, Snapshot, Table, Writer};

/// Blobs are in the index only while they are saved, with numbers from here on.
const FIRST_BLOB: HostId = 1 << 27;

/// One rank's end of a store. After a failure it is of no more use.
#[derive(Debug)]
pub struct SpreadWriter {
    writer: Option<Writer>,
    /// That of a store in parts.
    label: Option<Label>,
    /// The stored pages whose home this is.
    stored: FxHashSet<Hash>,
}

impl SpreadWriter {
    /// An ordinary store in the first rank's `folder`.
    pub fn create(folder: &Path, rank: usize) -> Result<Self> {
        Ok(Self {
            writer: (rank == 0).then(|| Writer::create(folder)).transpose()?,
            label: None,
            stored: FxHashSet::default(),
        })
    }

    /// A store in parts, each under `store` on its rank's machine, which has every page in `copies`
    /// of them. The first rank leaves a pointer to it in `folder`. All ranks call this.
    pub fn in_parts<C: Cluster>(
        cluster: &C,
        folder: &Path,
        store: &Path,
        copies: NonZeroUsize,
    ) -> Result<Self, C::Error> {
        assert!(copies.get() <= cluster.size(), "a rank has one copy");
        let own = (store, std::process::id(), std::time::SystemTime::now());
        let own = Hash::of(format!("{own:?}").as_bytes());
        let label = Label {
            run: cluster.share(own)?[0],
            ranks: cluster.size(),
            copies: copies.get(),
        };
        if cluster.rank() == 0 {
            parts::leave_pointer(folder, store, label.run)?;
        }
        Ok(Self {
            writer: Some(Writer::create_part(store, cluster.rank())?),
            label: Some(label),
            stored: FxHashSet::default(),
        })
    }

    /// Saves all ranks' snapshots as one checkpoint. `live` must have scanned their hosts, each with
    /// the number that `position` gives, and is left current. The first rank learns what was saved.
    pub fn save<C: Cluster>(
        &mut self,
        cluster: &C,
        live: &mut Live,
        snapshot: &Snapshot,
        position: impl Fn(&str) -> HostId,
        threads: NonZeroUsize,
    ) -> Result<Saved, C::Error> {
        let draft = self.writer.as_ref().map(Writer::draft).transpose()?;
        let mut keeping = Keeping {
            draft: draft.as_ref(),
            label: self.label,
            stored: &mut self.stored,
            names: BTreeMap::new(),
            listing: Listing::default(),
            saved: Saved::default(),
        };
        let hosts = snapshot.hosts.iter().map(|it| (position(&it.0), it));
        let hosts = BTreeMap::from_iter(hosts);
        let blobs = (FIRST_BLOB..).zip(&snapshot.blobs).collect();
        // Apart, so that reading a blob does not unpack the hosts' chunks.
        for named in [&hosts, &blobs] {
            live.retain(|it| hosts.contains_key(&it));
            keeping.store(cluster, live, named, threads)?;
        }
        live.retain(|it| it < FIRST_BLOB);
        let (mut listing, mut saved) = (keeping.listing, keeping.saved);
        (listing.groups, saved.pages) = (snapshot.groups.clone(), listing.pages());

        let done = match (draft, self.label) {
            (Some(draft), Some(label)) => {
                let listings = replicate(cluster, listing, label)?;
                let sealed = draft.seal(snapshot.time, &listings, &label)?;
                // Whoever finds one finished part can then rely on all others' drafts.
                draft.keep()?;
                cluster.share(())?;
                draft.publish()?;
                Some(sealed)
            }
            (draft, _) => {
                let listings = cluster.gather(listing)?;
                let commit = |draft: Draft| {
                    let manifest = Listing::join(listings, |hash| draft.number_of(hash));
                    draft.commit(snapshot.time, &manifest.expect("every page was delivered"))
                };
                draft.map(commit).transpose()?
            }
        };
        if let (Some((header, appended)), Some(writer)) = (done, &mut self.writer) {
            saved.bytes = writer.note(header, appended);
        }
        let all = cluster.gather(saved)?.into_iter();
        Ok(all.fold(Saved::default(), |sum, it| Saved {
            pages: sum.pages + it.pages,
            new_pages: sum.new_pages + it.new_pages,
            pages_sent: sum.pages_sent + it.pages_sent,
            bytes: sum.bytes + it.bytes,
        }))
    }
}

/// The listings that this rank keeps, each with its rank: its own, and those of the ranks before it.
fn replicate<C: Cluster>(
    cluster: &C,
    own: Listing,
    label: Label,
) -> Result<Vec<(usize, Listing)>, C::Error> {
    let mut copies: Vec<Option<Listing>> = blanks(cluster);
    for rank in (cluster.rank()..).take(label.copies) {
        copies[rank % label.ranks] = Some(own.clone());
    }
    let all = cluster.trade(copies)?.into_iter().enumerate();
    Ok(all.filter_map(|(rank, it)| Some((rank, it?))).collect())
}

struct Keeping<'a> {
    draft: Option<&'a Draft<'a>>,
    label: Option<Label>,
    stored: &'a mut FxHashSet<Hash>,
    names: BTreeMap<HostId, String>,
    listing: Listing,
    saved: Saved,
}

impl Keeping<'_> {
    fn store<C: Cluster>(
        &mut self,
        cluster: &C,
        live: &mut Live,
        named: &BTreeMap<HostId, &Named<'_>>,
        threads: NonZeroUsize,
    ) -> Result<(), C::Error> {
        let looks = named.iter().map(|(&host, (_, memory))| Look {
            host,
            name: None,
            memory: &**memory,
            written: None,
        });
        let blobs = Vec::from_iter(looks.clone().filter(|it| it.host >= FIRST_BLOB));
        live.refresh(cluster, &blobs, threads)?;
        self.names = named.iter().map(|(&id, it)| (id, it.0.clone())).collect();
        let command = Command {
            memories: looks.map(|it| (it.host, it.memory)).collect(),
            serviced: named.keys().copied().collect(),
            is_current: true,
            threads,
        };
        let done = command.run(cluster, live, self)?;
        self.saved.new_pages += done.delivered.len() as u64;
        self.saved.pages_sent += done.pages_sent;
        self.stored.extend(done.delivered.into_keys());
        Ok(())
    }
}

impl Service for Keeping<'_> {
    const IS_PACKED: bool = true;

    fn takers(&self, page: &Page<'_>) -> Vec<usize> {
        let Label { ranks, copies, .. } = match self.label {
            _ if self.stored.contains(&page.hash) => return Vec::new(),
            None => return vec![0],
            Some(label) => label,
        };
        let (before, after) = page.holders.split_at(page.lot % page.holders.len());
        let others = (1..ranks).map(|step| (after[0] + step) % ranks);
        let mut takers = Vec::with_capacity(copies);
        for rank in [page.reached, after, before]
            .concat()
            .into_iter()
            .chain(others)
        {
            if takers.len() == copies {
                break;
            }
            takers.extend((!takers.contains(&rank)).then_some(rank));
        }
        takers
    }

    fn collective(&self, hashes: &[Hash], packed: &[u8]) -> Result<(), Error> {
        let draft = self.draft.expect("a taker has a draft");
        draft.put(hashes, packed).map(drop)
    }

    fn local(&mut self, host: HostId, size: u64, table: &Table) {
        let image = self.listing.image(&self.names[&host], size, table);
        match host < FIRST_BLOB {
            true => self.listing.hosts.push((host, image)),
            false => self.listing.blobs.push(image),
        }
    }
}
