//! Reads the parts that are at hand as one store.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use netlapse_units::Time;

use super::draft::Numbers;
use super::format::Header;
use super::listing::Listing;
use super::manifest::Manifest;
use super::parts::{self, Kind, Label, Name};
use super::reader::{Shelf, Store, StoreFile};
use crate::{Error, Hash, Result};

/// Adds the checkpoints of a store in parts, one by one.
pub(super) struct Gathered<'a> {
    folder: &'a Path,
    found: BTreeMap<Name, PathBuf>,
    /// That of the pointer, or of the first file.
    run: Option<Hash>,
    label: Option<Label>,
    /// By rank: the position of its last file in the store.
    last: BTreeMap<usize, usize>,
    /// Why a file was left out.
    problem: Option<Error>,
}

impl<'a> Gathered<'a> {
    pub fn find(folder: &'a Path) -> Result<Self> {
        let (pointer, mut found) = (parts::pointer(folder)?, parts::find(folder)?);
        if let Some((_, store)) = &pointer {
            let own = found;
            found = parts::find(store)?;
            found.extend(own);
            if found.is_empty() {
                return Err(Error::NoParts(folder.to_owned(), store.clone()));
            }
        }
        Ok(Self {
            folder,
            found,
            run: pointer.map(|it| it.0),
            label: None,
            last: BTreeMap::new(),
            problem: None,
        })
    }

    fn files(&self, number: u32) -> Vec<(Name, PathBuf)> {
        let first = Name {
            number,
            rank: 0,
            kind: Kind::Finished,
        };
        let all = self.found.range(first..);
        let all = all.take_while(|(name, _)| name.number == number);
        let mut files = Vec::from_iter(all.map(|(name, path)| (*name, path.clone())));
        files.sort_by_key(|(name, _)| name.kind);
        files
    }

    /// Returns false if the file is of no use.
    fn admit_file(&mut self, store: &mut Store, name: Name, path: PathBuf) -> Result<bool> {
        let previous = self.last.get(&name.rank).copied();
        let read = || {
            let header = Header::read(&path)?;
            let (catalogue, label) = store.catalogue::<Label>(&path, header, previous)?;
            Ok((header, catalogue, label))
        };
        let (header, catalogue, label) = match read() {
            Ok(read) => read,
            // It may be left from an earlier run.
            Err(_) if name.kind == Kind::Draft => return Ok(false),
            Err(error) => {
                self.problem.get_or_insert(error);
                return Ok(false);
            }
        };
        match *self.run.get_or_insert(label.run) == label.run {
            true => self.label = Some(label),
            false if name.kind == Kind::Draft => return Ok(false),
            false => return Err(Error::Foreign(path)),
        }
        self.last.insert(name.rank, store.files.len());
        store.admit(path, header, catalogue);
        Ok(true)
    }
}

impl Shelf for Gathered<'_> {
    fn last_number(&self) -> u32 {
        let finished = self.found.keys().rfind(|it| it.kind != Kind::Draft);
        finished.map_or(0, |it| it.number)
    }

    fn time(&self, number: u32) -> Result<Time> {
        let mut files = self.files(number).into_iter();
        let missing = || Error::damaged(self.folder, format!("it lacks checkpoint {number}"));
        let first = Header::read(&files.next().ok_or_else(missing)?.1);
        let header = files.fold(first, |it, (_, path)| it.or_else(|_| Header::read(&path)));
        Ok(header?.time())
    }

    fn admit(&mut self, store: &mut Store, number: u32) -> Result<()> {
        let (first_page, mut present) = (store.hashes.len(), Vec::new());
        for (name, path) in self.files(number) {
            if !present.contains(&name.rank) && self.admit_file(store, name, path)? {
                present.push(name.rank);
            }
        }
        let Some(label) = self.label else {
            let lacking = || Error::NoCheckpoints(self.folder.to_owned());
            return Err(self.problem.take().unwrap_or_else(lacking));
        };
        let missing = Vec::from_iter((0..label.ranks).filter(|it| !present.contains(it)));
        if missing.len() >= label.copies {
            return Err(Error::TooFewParts {
                time: self.time(number)?,
                ranks: label.ranks,
                copies: label.copies,
                missing,
                before: store.times().next_back(),
                problem: self.problem.take().map(Box::new),
            });
        }
        let numbers = store.numbers.get_or_insert_with(Numbers::default);
        for (number, &hash) in (first_page as u64..).zip(&store.hashes[first_page..]) {
            numbers.entry(hash).or_insert(number);
        }
        Ok(())
    }
}

/// From the listings in the files of one checkpoint.
pub(super) fn manifest(files: &[StoreFile], numbers: &Numbers) -> Result<Option<Manifest>> {
    let mut listings = BTreeMap::new();
    for file in files {
        for (rank, listing) in file.manifest::<Vec<(usize, Listing)>>()? {
            listings.entry(rank).or_insert(listing);
        }
    }
    let listings = listings.into_values().collect();
    Ok(Listing::join(listings, |hash| numbers.get(hash).copied()))
}
