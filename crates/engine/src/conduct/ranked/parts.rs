//! Resumes from a store in parts, which lie on the ranks' machines.
//!
//! Each rank makes a store of its own in scratch space: links to the parts that it can see, and
//! excerpts of the others. It then fetches the chunks that its hosts need from whoever has them.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{self, Path, PathBuf};

use netlapse_content::parts::{self, Kind, Name};
use netlapse_content::{Cluster, FOLDER, Hash, Image, Store};
use netlapse_outcome::Ending;
use netlapse_units::Time;

use super::freight::{self, Parcel};
use crate::error::Error;
use crate::save::files::cannot;
use crate::save::{RawPath, Resumption, blobs};
use crate::sink::layout::make_folder;
use crate::team::Team;

/// The folders to search, and the run whose parts they must be, if that is known.
type Whereabouts = (Vec<RawPath>, Option<Hash>);

pub struct Parts {
    /// It stands for the output folder.
    pub(super) folder: PathBuf,
    /// The files on this machine, by their excerpts' names.
    own: BTreeMap<Name, PathBuf>,
    /// The rank to ask for each.
    keepers: BTreeMap<Name, usize>,
}

fn excerpt_of(name: Name) -> Name {
    let kind = Kind::Excerpt;
    Name { kind, ..name }
}

impl Parts {
    /// `None` unless rank 0's `given` leads to parts on some rank. Only then does it call `scratch`
    /// for an empty folder. All ranks call this.
    pub fn find(
        team: &Team,
        given: &Path,
        scratch: impl FnOnce() -> Result<PathBuf, Ending>,
    ) -> Result<Option<Self>, Ending> {
        let known = (team.rank() == 0).then(|| whereabouts(given)).transpose()?;
        let (places, run) = team.follow(known.unwrap_or_default())?;
        let mut found = BTreeMap::new();
        for place in &places {
            found.extend(parts::find(place.path())?);
        }
        let all = team.share(Vec::from_iter(found.keys().copied()))?;
        let finished = all.iter().flatten().filter(|it| it.kind == Kind::Finished);
        let Some(last) = finished.map(|it| it.number).max() else {
            return Ok(None);
        };
        // Of several, the rank that wrote a file spreads the work best.
        let mut offers = Vec::new();
        for (rank, names) in all.iter().enumerate() {
            let names = names.iter().filter(|it| it.number <= last);
            offers.extend(names.map(|&name| (name, name.rank != rank, rank)));
        }
        offers.sort_unstable();
        let (folder, mut own, mut keepers) = (scratch()?, BTreeMap::new(), BTreeMap::new());
        let (store, mut cargo) = (folder.join(FOLDER), freight::no_cargo(team));
        make_folder(&store)?;
        for offers in offers.chunk_by(|a, b| excerpt_of(a.0) == excerpt_of(b.0)) {
            let (name, _, keeper) = offers[0];
            let has = |rank| offers.iter().any(|it| (it.0, it.2) == (name, rank));
            keepers.insert(excerpt_of(name), keeper);
            let Some(path) = found.remove(&name) else {
                continue;
            };
            let kind = Kind::Finished;
            let link = store.join(Name { kind, ..name }.file());
            symlink(&path, &link).map_err(cannot("write", &link))?;
            // All then leave out a file whose header is damaged, and the keeper says why if it matters.
            if let (true, Ok(outline)) = (keeper == team.rank(), parts::outline(&path)) {
                for rank in (0..team.size()).filter(|&rank| !has(rank)) {
                    let (target, outline) = (excerpt_of(name).file(), Some(outline.clone()));
                    cargo[rank].push(Parcel::file(path.clone(), &target, outline)?);
                }
            }
            own.insert(excerpt_of(name), path);
        }
        freight::carry(team, cargo, &store)?;
        run.map_or(Ok(()), |run| parts::leave_pointer(&store, &store, run))?;
        Ok(Some(Self {
            folder,
            own,
            keepers,
        }))
    }

    /// Like [`Resumption::open`], which only rank 0 gets. All ranks call this.
    pub fn open(
        &self,
        team: &Team,
        given: &Path,
        at: Option<Time>,
        lacking: &[String],
    ) -> Result<Option<Resumption>, Ending> {
        let at = team.follow(at)?;
        let store = Store::open(&self.folder.join(FOLDER), at).map_err(Error::from)?;
        let checkpoint = store.last()?;
        let blobs = [blobs::STATE, blobs::SCENARIO].map(|it| checkpoint.blob(it));
        self.fetch(
            team,
            &store,
            &blobs.into_iter().collect::<Result<Vec<_>, _>>()?,
        )?;
        if team.rank() > 0 {
            return Ok(None);
        }
        let mut from = Resumption::open_as(&self.folder, given, at, lacking)?;
        from.folder = fs::canonicalize(given).or_else(|_| path::absolute(given))?;
        Ok(Some(from))
    }

    /// Makes these images of this rank's `store` readable. All ranks call this.
    pub(super) fn fetch(
        &self,
        team: &Team,
        store: &Store,
        images: &[&Image],
    ) -> Result<(), Ending> {
        let mut wishes = vec![Vec::new(); team.size()];
        for (path, ranges) in store.chunks_of(images) {
            if let Some(name) = Name::of(path).filter(|it| it.kind == Kind::Excerpt) {
                wishes[self.keepers[&name]].push((name, ranges));
            }
        }
        let parcel = |(name, ranges): (Name, _)| {
            Parcel::file(self.own[&name].clone(), &name.file(), Some(ranges))
                .map(Parcel::into_patch)
        };
        let cargo = team.trade(wishes)?.into_iter();
        let cargo = cargo.map(|wishes| wishes.into_iter().map(parcel).collect());
        let cargo = cargo.collect::<Result<_, _>>()?;
        freight::carry(team, cargo, &self.folder.join(FOLDER))
    }
}

fn whereabouts(given: &Path) -> Result<Whereabouts, Ending> {
    let inner = Some(given.join(FOLDER)).filter(|it| it.exists());
    let folder = path::absolute(inner.as_deref().unwrap_or(given))?;
    if Store::is_ordinary(&folder) {
        return Ok(Whereabouts::default());
    }
    let (run, store) = parts::pointer(&folder)?.unzip();
    let places = store.into_iter().chain([folder]);
    Ok((places.map(RawPath::new).collect(), run))
}
