//! Resumes over several ranks from the checkpoint that rank 0 has opened.

use std::collections::BTreeSet;
use std::path::Path;

use netlapse_content::{Checkpoint, Cluster, FOLDER, Image};
use netlapse_outcome::Ending;
use serde_bytes::ByteBuf;

use super::freight::{self, Parcel};
use super::parts::Parts;
use crate::save::{Resumption, blobs, decode_scenario, encode_scenario};
use crate::sink::layout::host_folder;
use crate::team::Team;

/// The folder in a rank's scratch space that holds what it needs of the store.
const EXCERPT: &str = ".excerpt";

impl Resumption {
    /// Gives each other rank the checkpoint that rank 0 has opened, with only the pages that its
    /// own hosts need. They keep it in their `scratch` folders. All ranks call this.
    /// From a store in `parts`, each fetches those pages itself.
    pub fn hand_out(
        team: &Team,
        opened: Option<Self>,
        parts: Option<&Parts>,
        owners: &[usize],
        scratch: &Path,
    ) -> Result<Self, Ending> {
        let mut cargo = freight::no_cargo(team);
        let mut branch = None;
        if let Some(from) = &opened {
            for rank in (1..team.size()).filter(|_| parts.is_none()) {
                cargo[rank] = from.excerpt(owners, rank)?;
            }
            let changed = ByteBuf::from(encode_scenario(&from.scenario).map_err(Ending::Failed)?);
            branch = Some((from.time, changed, from.reseeded, from.branched));
        }
        let folder = parts.map_or_else(|| scratch.join(EXCERPT), |it| it.folder.clone());
        freight::carry(team, cargo, &folder)?;
        let (time, changed, reseeded, branched) = team.follow(branch)?.expect("rank 0 has it");
        let read = || -> Result<_, Ending> {
            let mut from = Self::read(&folder, Some(time), &[], false, None)?;
            from.scenario = decode_scenario(&changed).map_err(Ending::Failed)?;
            (from.reseeded, from.branched) = (reseeded, branched);
            Ok(from)
        };
        let from = opened.map_or_else(read, Ok)?;
        if let Some(parts) = parts {
            let checkpoint = from.store.last()?;
            let images = from.needed(&checkpoint, owners, team.rank());
            parts.fetch(team, &from.store, &images)?;
        }
        Ok(from)
    }

    /// What a rank reads when it resumes.
    fn needed<'c>(
        &self,
        checkpoint: &'c Checkpoint<'_>,
        owners: &[usize],
        rank: usize,
    ) -> Vec<&'c Image> {
        let others = self.scenario.hosts().filter(|it| owners[it.0] != rank);
        let (mut spare, mut folders) = (BTreeSet::new(), BTreeSet::new());
        for (_, node, _) in others {
            spare.extend([blobs::disk(&node.name), blobs::recording(&node.name)]);
            folders.insert(host_folder("".as_ref(), &node.name));
        }
        for (number, entry) in self.output.iter().enumerate().filter(|_| rank > 0) {
            let path = entry.path();
            if !path.starts_with("hosts") || path.ancestors().any(|it| folders.contains(it)) {
                spare.insert(blobs::output(number));
            }
        }
        let hosts = checkpoint.hosts().iter().zip(owners);
        let hosts = hosts.filter(|it| *it.1 == rank).map(|it| it.0);
        let blobs = checkpoint.blobs().iter();
        (hosts.chain(blobs.filter(|it| !spare.contains(&it.name)))).collect()
    }

    fn excerpt(&self, owners: &[usize], rank: usize) -> Result<Vec<Parcel>, Ending> {
        let checkpoint = self.store.last()?;
        let parcel = |(path, ranges): (&Path, _)| {
            let name = Path::new(FOLDER).join(path.file_name().unwrap_or_default());
            Parcel::file(path.to_owned(), &name, Some(ranges))
        };
        let files = self.store.excerpt(&self.needed(&checkpoint, owners, rank));
        files.into_iter().map(parcel).collect()
    }
}
