//! Finds what a pack would hold that others may not read.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use netlapse_inputs::{Facts, Manifest, Name};
use netlapse_scenario::Scenario;

pub fn real(inputs: &Manifest, path: &Name) -> PathBuf {
    let known = inputs.origin.view.real(path.path());
    known.unwrap_or(path.clone().into())
}

/// Their names, for the user.
pub fn private_files(inputs: &Manifest, scenario: &Scenario, sources: &[Name]) -> BTreeSet<String> {
    let read = BTreeSet::from_iter(inputs.read_files().map(|it| real(inputs, it.0)));
    let mut paths = closed_to_guests(inputs);
    if inputs.origin.pack.is_none() {
        let cache = netlapse_cache::folder().and_then(|it| it.canonicalize().ok());
        let is_cached = |path: &Path| cache.as_ref().is_some_and(|it| path.starts_with(it));
        // Guests do not see the folders above what they copy or mount.
        let is_guard = |it: &Path| may_guard(inputs, it) && lacks(it, 0o011);
        let is_guarded = |it: &&PathBuf| !is_cached(it) && it.ancestors().skip(1).any(is_guard);
        let sources = sources.iter().map(|it| it.path().to_owned());
        let sources = Vec::from_iter(sources.chain(scenario.file()));
        paths.extend(read.iter().chain(&sources).filter(is_guarded).cloned());
        paths.extend(sources.into_iter().filter(|it| lacks(it, 0o044)));
    }
    let mut names = BTreeSet::from_iter(paths.iter().map(|it| it.display().to_string()));
    let images = BTreeSet::from_iter(scenario.hosts().filter_map(|it| it.2.image.as_ref()));
    for image in images {
        let taken = image
            .private_files()
            .into_iter()
            .filter(|it| read.contains(&it.0));
        let source = image.source.path.display();
        names.extend(taken.map(|it| format!("{} in {source}", it.1.display())));
    }
    names
}

fn lacks(path: &Path, rights: u32) -> bool {
    fs::metadata(path).is_ok_and(|it| it.mode() & rights == 0)
}

/// Many users close their home, and that says nothing about any one file in it.
fn may_guard(inputs: &Manifest, folder: &Path) -> bool {
    !inputs.origin.view.folder.starts_with(folder)
        && std::env::home_dir()
            .and_then(|it| it.canonicalize().ok())
            .as_deref()
            != Some(folder)
}

fn closed_to_guests(inputs: &Manifest) -> Vec<PathBuf> {
    // Guests see the user's own group as root's. Any other guards secrets, as `shadow` does.
    let is_closed = |facts: &Facts, right: u32| {
        facts.mode & right == 0 && (facts.mode & right << 3 == 0 || facts.owner[1] != 0)
    };
    let is_guard = |folder: &Path| {
        let folder = Name::new(folder);
        inputs.facts(&folder).is_some_and(|it| is_closed(it, 0o1))
            && may_guard(inputs, &real(inputs, &folder))
    };
    let is_private = |path: &Name| {
        let is_guarded = || path.path().ancestors().skip(1).any(is_guard);
        (inputs.facts(path)).is_some_and(|it| is_closed(it, 0o4) || is_guarded())
    };
    let files = inputs.read_files().filter(|it| is_private(it.0));
    files.map(|(path, _)| real(inputs, path)).collect()
}
