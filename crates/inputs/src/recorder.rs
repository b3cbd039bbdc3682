//! Follows a run's catalog, hashes what guests open, and watches that it stays as it was.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::catalog::{self, Catalog, EACCES, ENODATA, Entry, Lacking};
use crate::difference::{Difference, list};
use crate::hashes::{Hash, Stamp, hash_and_stamp};
use crate::machine::Machine;
use crate::manifest::{Kind, Manifest};
use crate::name::Name;
use crate::pack::contents_path;
use crate::view::WAY;

#[derive(Debug)]
pub struct Recorder {
    catalog: Catalog,
    machine: Machine,
    state: Mutex<State>,
}

#[derive(Debug)]
struct State {
    manifest: Manifest,
    /// In the catalog's log.
    newest: u32,
    /// By the guests' path.
    watched: BTreeMap<Name, Watched>,
}

#[derive(Debug)]
struct Watched {
    real: Name,
    stamp: Stamp,
    hash: Option<Hash>,
}

impl Manifest {
    /// Where the contents of a file that was read are to be found.
    pub fn place_of(&self, path: &Name, hash: Hash) -> Name {
        match &self.origin.pack {
            Some(pack) => Name::new(pack.path().join(contents_path(hash))),
            None => self
                .origin
                .view
                .real(path.path())
                .map_or(path.clone(), Name::new),
        }
    }

    /// Fails unless every file that was read still has its contents. The error reads well after
    /// "files have changed:".
    pub fn check_files(&self) -> Result<(), String> {
        self.contents().map(drop)
    }

    fn contents(&self) -> Result<Vec<Entry>, String> {
        let (mut entries, mut changes) = (Vec::new(), Vec::new());
        for (path, hash) in &self.files {
            let Some(hash) = *hash else {
                entries.push(Entry::of_contents(path, None));
                continue;
            };
            let (real, size) = (
                self.place_of(path, hash),
                self.facts(path).map(|it| it.size),
            );
            let how = match (hash_and_stamp(real.path(), &|| false), size) {
                (Ok((found, stamp)), _) if found == hash => {
                    entries.push(Entry::of_contents(path, Some((real, stamp))));
                    continue;
                }
                (Ok((_, now)), Some(size)) if now.size != size => {
                    format!("had {size} bytes, and now has {}", now.size)
                }
                (Ok(_), _) => "has other contents".to_owned(),
                (Err(error), _) if error.kind() == ErrorKind::NotFound => "cannot be found".into(),
                (Err(error), _) => format!("cannot be read: {error}"),
            };
            changes.push(format!("{} {how}", real.path().display()));
        }
        match changes.is_empty() {
            true => Ok(entries),
            false => Err(format!("\n  {}", list(changes, "\n  "))),
        }
    }

    fn answers(&self) -> io::Result<Vec<Entry>> {
        let changed = |how| io::Error::other(format!("files that guests use have changed:{how}"));
        let mut answers = self.contents().map_err(changed)?;
        let (names, folders) = (self.names.iter(), self.folders.iter());
        answers.extend(names.map(|(path, facts)| Entry::of_name(path, facts.as_ref())));
        answers.extend(folders.map(|(path, listing)| Entry::of_listing(path, listing)));
        Ok(answers)
    }
}

impl Recorder {
    /// Readies the catalog of a run that goes on from `manifest`. Its guests get the answers of
    /// `given` about files, and if that comes from a pack no others. They get those of `cpuid` too.
    pub fn new(
        catalog: Catalog,
        mut machine: Machine,
        manifest: Manifest,
        given: Option<&Manifest>,
        cpuid: &BTreeMap<String, [u32; 4]>,
        lacking: &[Lacking],
    ) -> io::Result<Self> {
        let mut answers = given.map_or(Ok(Vec::new()), Manifest::answers)?;
        answers.extend(
            cpuid
                .iter()
                .filter_map(|(leaf, registers)| Entry::of_cpuid(leaf, registers)),
        );
        let is_sealed = given.is_some_and(|it| it.origin.pack.is_some());
        // A folder that was never listed shows what the pack knows of it.
        for (path, facts) in given.iter().filter(|_| is_sealed).flat_map(|it| &it.names) {
            if !machine.made_up.contains_key(path) && !path.path().starts_with(WAY) {
                machine.amend(path.path(), facts.as_ref().map(|it| it.kind));
            }
        }
        catalog.fill(answers, is_sealed, &machine, lacking)?;
        let state = Mutex::new(State {
            manifest,
            newest: 0,
            watched: BTreeMap::new(),
        });
        Ok(Self {
            catalog,
            machine,
            state,
        })
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Catches up with the guests, which may be running. Fails if a file has changed under them.
    /// If it `gives_up`, a large file may be left for the next call.
    pub fn audit(&self, gives_up: &dyn Fn() -> bool) -> io::Result<()> {
        let state = &mut *self.state();
        for entry in self.catalog.news(&mut state.newest)? {
            state.enter(&entry);
        }
        let (files, changed) = (
            &mut state.manifest.files,
            &mut state.manifest.origin.changed,
        );
        for (path, file) in &mut state.watched {
            let was_hashed = file.hash.is_some();
            if !file.is_unchanged(gives_up) {
                changed.insert(file.real.clone());
            } else if !was_hashed && file.hash.is_some() {
                files.insert(path.clone(), file.hash);
            }
        }
        let names = list(changed.iter().map(|it| it.path().display()), ", ");
        match changed.len() {
            0 => Ok(()),
            1 => Err(io::Error::other(format!(
                "{names} has changed during the run"
            ))),
            _ => Err(io::Error::other(format!(
                "{names} have changed during the run"
            ))),
        }
    }

    /// As of the last audit.
    pub fn manifest(&self) -> Manifest {
        self.state().manifest.clone()
    }

    /// Adds what the guests on another machine have learned. Returns where they would have learned
    /// something else here.
    pub fn absorb(&self, other: Manifest) -> Vec<Difference> {
        let own = &mut self.state().manifest;
        let mut conflicts = other.conflicts(own);
        // A folder may have gained a file since they listed it.
        let mut new = other.clone();
        new.folders.clear();
        new.forget(own);
        conflicts.extend(self.machine.changes(&new));
        conflicts.dedup();
        own.absorb(other);
        conflicts
    }
}

impl State {
    fn enter(&mut self, entry: &Entry) {
        let (manifest, path) = (&mut self.manifest, Name::of_bytes(&entry.key));
        if entry.subject == catalog::ON_CPUID {
            return manifest.cpu.cpuid.extend(entry.cpuid());
        }
        // The way tells where the folder lies, which matters only to a guest that gets to its end.
        if path.path().starts_with(WAY) && entry.facts().is_none_or(|it| it.kind != Kind::Link) {
            return;
        }
        if entry.error == ENODATA {
            manifest.origin.missed.insert(path.clone());
        }
        match (entry.subject, entry.error) {
            (catalog::ON_NAME, _) => drop(manifest.names.insert(path, entry.facts())),
            (catalog::ON_LISTING, 0 | ENODATA) => {
                drop(manifest.folders.insert(path, entry.listing()))
            }
            (catalog::ON_CONTENTS, EACCES) => drop(manifest.files.insert(path, None)),
            (catalog::ON_CONTENTS, 0) => {
                let (real, stamp, hash) = (Name::of_bytes(&entry.body), entry.stamp, None);
                self.watched.insert(path, Watched { real, stamp, hash });
            }
            (catalog::ON_CHANGE, _) => {
                let real = manifest.origin.view.real(path.path());
                manifest.origin.changed.insert(real.map_or(path, Name::new));
            }
            _ => {}
        }
    }
}

impl Watched {
    fn is_unchanged(&mut self, gives_up: &dyn Fn() -> bool) -> bool {
        let (path, known) = (self.real.path(), self.stamp);
        if self.hash.is_some() && path.metadata().is_ok_and(|it| Stamp::of(&it) == known) {
            return true;
        }
        let (hash, stamp) = match hash_and_stamp(path, gives_up) {
            Ok(found) => found,
            Err(error) => return error.kind() == ErrorKind::Interrupted,
        };
        // Another hard link, as package managers make, moves the change time and nothing else.
        let is_alike = self.hash == Some(hash) && stamp.modified == known.modified;
        if is_alike || self.hash.is_none() && stamp == known {
            (self.hash, self.stamp) = (Some(hash), stamp);
            return true;
        }
        false
    }
}
