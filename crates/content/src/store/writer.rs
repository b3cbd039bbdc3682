//! Saving checkpoints.

use std::collections::BTreeSet;
use std::fs;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use netlapse_units::Time;
use serde::{Deserialize, Serialize};

use super::draft::{Appended, Committed, Draft, sync_folder};
use super::format::{Header, file_path, last_number};
use super::manifest::{Group, Image, Manifest};
use super::parts::{self, Kind, Name};
use crate::service::{Command, Participant, Role};
use crate::{BlockSize, Error, Memory, Result, Table, scan};

pub(super) type Named<'a> = (String, Box<dyn Memory + 'a>);

/// Everything that goes into one checkpoint. None of it may change until the save returns.
pub struct Snapshot<'a> {
    pub(super) time: Time,
    pub(super) hosts: Vec<Named<'a>>,
    pub(super) blobs: Vec<Named<'a>>,
    pub(super) groups: Vec<Group>,
}

impl<'a> Snapshot<'a> {
    /// The time names the checkpoint, and must be later than the last one's.
    pub fn new(time: Time) -> Self {
        Self {
            time,
            hosts: Vec::new(),
            blobs: Vec::new(),
            groups: Vec::new(),
        }
    }

    /// Adds a host's memory. Only hosts count in sharing queries.
    pub fn host(&mut self, name: impl Into<String>, memory: impl Memory + 'a) {
        self.hosts.push((name.into(), Box::new(memory)));
    }

    /// Adds anything else, such as [`Bytes`](crate::Bytes) or a [`SparseFile`](crate::SparseFile).
    ///
    /// Blobs are stored by the page too. So give each in full every time: one that is unchanged,
    /// or has only grown, costs just its new pages.
    pub fn blob(&mut self, name: impl Into<String>, content: impl Memory + 'a) {
        self.blobs.push((name.into(), Box::new(content)));
    }

    /// Records a group for `netlapse memory`. A member that is not in the snapshot, such as a
    /// host that is down, counts as having no pages.
    pub fn group(
        &mut self,
        name: impl Into<String>,
        members: impl IntoIterator<Item: Into<String>>,
    ) {
        self.groups.push(Group {
            name: name.into(),
            members: members.into_iter().map(Into::into).collect(),
        });
    }

    fn problem(&self, last: Option<Time>) -> Option<String> {
        if let Some(last) = last.filter(|last| *last >= self.time) {
            return Some(format!("there is already one at {last}"));
        }
        let hosts = self.hosts.iter().map(|(name, _)| ("hosts", name));
        let blobs = self.blobs.iter().map(|(name, _)| ("blobs", name));
        let groups = self.groups.iter().map(|group| ("groups", &group.name));
        let mut seen = BTreeSet::new();
        let twice = hosts
            .chain(blobs)
            .chain(groups)
            .find(|it| !seen.insert(*it));
        twice.map(|(kind, name)| format!("two {kind} are named `{name}`"))
    }
}

/// What one save did.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Saved {
    /// The pages of hosts and blobs that are not all zeros.
    pub pages: u64,
    /// How many distinct ones the store lacked.
    pub new_pages: u64,
    /// How many went from one rank to another.
    pub pages_sent: u64,
    /// How much the store grew.
    pub bytes: u64,
}

/// Adds checkpoints to a new store, which depends on no other.
#[derive(Debug)]
pub struct Writer {
    folder: PathBuf,
    /// The rank whose part of a store this is.
    part: Option<usize>,
    committed: Committed,
}

impl Writer {
    /// Makes `folder` if need be, and refuses one that holds checkpoints.
    pub fn create(folder: &Path) -> Result<Self> {
        if last_number(folder)? > 0 {
            return Err(Error::Occupied(folder.to_owned()));
        }
        Self::make(folder, None)
    }

    pub(super) fn create_part(store: &Path, rank: usize) -> Result<Self> {
        let folder = parts::folder_of(store, rank);
        parts::check_vacant(&folder)?;
        Self::make(&folder, Some(rank))
    }

    fn make(folder: &Path, part: Option<usize>) -> Result<Self> {
        fs::create_dir_all(folder)
            .and_then(|()| sync_folder(&folder.join("..")))
            .map_err(|cause| Error::file("create", folder, cause))?;
        Ok(Self {
            folder: folder.to_owned(),
            part,
            committed: Committed::default(),
        })
    }

    /// Returns once the checkpoint is on the disk. A failure leaves the earlier checkpoints as
    /// they were, and the writer fit for another try.
    pub fn save(&mut self, snapshot: &Snapshot, threads: NonZeroUsize) -> Result<Saved> {
        let tables = tables(&snapshot.hosts, threads)?;
        self.save_scanned(snapshot, &Vec::from_iter(&tables), threads)
    }

    /// The same, given a current table for each host. Of those it reads only the pages that are new.
    pub fn save_scanned(
        &mut self,
        snapshot: &Snapshot,
        hosts: &[&Table],
        threads: NonZeroUsize,
    ) -> Result<Saved> {
        assert_eq!(hosts.len(), snapshot.hosts.len(), "one table a host");
        let time = snapshot.time;
        if let Some(problem) = snapshot.problem(self.committed.last.map(|last| last.time())) {
            return Err(Error::BadSnapshot { time, problem });
        }
        let (mut draft, blobs) = (self.draft()?, tables(&snapshot.blobs, threads)?);
        // Apart, so that reading a blob does not unpack the hosts' chunks.
        let manifest = Manifest {
            hosts: store(&mut draft, &snapshot.hosts, hosts, threads)?,
            blobs: store(
                &mut draft,
                &snapshot.blobs,
                &Vec::from_iter(&blobs),
                threads,
            )?,
            groups: snapshot.groups.clone(),
        };
        let (header, appended) = draft.commit(time, &manifest)?;
        let images = manifest.hosts.iter().chain(&manifest.blobs);
        Ok(Saved {
            pages: images.flat_map(|it| &it.runs.0).map(|run| run.count).sum(),
            new_pages: appended.pages,
            pages_sent: 0,
            bytes: self.note(header, appended),
        })
    }

    pub(super) fn draft(&self) -> Result<Draft<'_>> {
        let (number, kind) = (self.committed.next_number(), Kind::Finished);
        let target = match self.part {
            Some(rank) => self.folder.join(Name { number, rank, kind }.file()),
            None => file_path(&self.folder, number),
        };
        Draft::create(target, &self.committed)
    }

    /// Takes note of a draft that has been committed, and gives its length.
    pub(super) fn note(&mut self, header: Header, appended: Appended) -> u64 {
        self.committed.pages += appended.pages;
        self.committed.last = Some(header);
        self.committed.numbers.extend(appended.numbers);
        header.manifest.end
    }
}

fn tables(named: &[Named], threads: NonZeroUsize) -> Result<Vec<Table>> {
    let memories: Vec<_> = named.iter().map(|(_, memory)| &**memory).collect();
    scan(&memories, BlockSize::PAGE, threads)
}

fn store(
    draft: &mut Draft,
    named: &[Named],
    tables: &[&Table],
    threads: NonZeroUsize,
) -> Result<Vec<Image>> {
    let hosts = named.iter().zip(tables).map(|(it, table)| Participant {
        role: Role::Serviced,
        memory: &*it.1,
        table,
    });
    let command = Command {
        hosts: hosts.collect(),
        block: BlockSize::PAGE,
        tables_are_current: true,
        threads,
    };
    let parts = named.iter().zip(tables).zip(command.run(draft)?);
    let images = parts.map(|(((name, memory), table), runs)| Image {
        name: name.clone(),
        size: memory.size(),
        zero_pages: table.zero_pages,
        runs,
    });
    Ok(images.collect())
}
