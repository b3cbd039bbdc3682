//! Resumes over several ranks from an ordinary store, which is on rank 0.

use std::collections::BTreeSet;
use std::path::Path;

use netlapse_content::{FOLDER, Image};
use netlapse_outcome::Ending;
use serde_bytes::ByteBuf;

use super::freight::{self, Parcel};
use crate::save::{Resumption, blobs, decode_scenario, encode_scenario};
use crate::sink::layout::host_folder;
use crate::team::Team;

/// The folder in a rank's scratch space that holds what it needs of the store.
const EXCERPT: &str = ".excerpt";

impl Resumption {
    /// Gives each other rank the checkpoint that rank 0 has opened, with only the pages that its
    /// own hosts need. They keep it in their `scratch` folders. All ranks call this.
    pub fn hand_out(
        team: &Team,
        opened: Option<Self>,
        owners: &[usize],
        scratch: &Path,
    ) -> Result<Self, Ending> {
        let mut cargo = freight::no_cargo(team);
        let mut branch = None;
        if let Some(from) = &opened {
            for (rank, parcels) in cargo.iter_mut().enumerate().skip(1) {
                *parcels = from.excerpt(|host| owners[host] == rank)?;
            }
            let changed = ByteBuf::from(encode_scenario(&from.scenario).map_err(Ending::Failed)?);
            branch = Some((from.time, changed, from.reseeded, from.branched));
        }
        let folder = scratch.join(EXCERPT);
        freight::carry(team, cargo, &folder)?;
        let (time, changed, reseeded, branched) = team.follow(branch)?.expect("rank 0 has it");
        if let Some(from) = opened {
            return Ok(from);
        }
        let mut from = Self::read(&folder, Some(time), &[], false, None)?;
        from.scenario = decode_scenario(&changed).map_err(Ending::Failed)?;
        (from.reseeded, from.branched) = (reseeded, branched);
        Ok(from)
    }

    fn excerpt(&self, owns: impl Fn(usize) -> bool) -> Result<Vec<Parcel>, Ending> {
        let checkpoint = self.store.last()?;
        let others = self.scenario.hosts().filter(|it| !owns(it.0));
        let (mut spare, mut folders) = (BTreeSet::new(), BTreeSet::new());
        for (_, node, _) in others {
            spare.extend([blobs::disk(&node.name), blobs::recording(&node.name)]);
            folders.insert(host_folder("".as_ref(), &node.name));
        }
        for (number, entry) in self.output.iter().enumerate() {
            let path = entry.path();
            if !path.starts_with("hosts") || path.ancestors().any(|it| folders.contains(it)) {
                spare.insert(blobs::output(number));
            }
        }
        let hosts = checkpoint.hosts().iter().enumerate();
        let mut images: Vec<&Image> = hosts.filter(|it| owns(it.0)).map(|it| it.1).collect();
        images.extend(
            checkpoint
                .blobs()
                .iter()
                .filter(|it| !spare.contains(&it.name)),
        );
        let parcel = |(path, ranges): (&Path, _)| {
            let name = Path::new(FOLDER).join(path.file_name().unwrap_or_default());
            Parcel::file(path.to_owned(), &name, Some(ranges))
        };
        self.store
            .excerpt(&images)
            .into_iter()
            .map(parcel)
            .collect()
    }
}
