//! Finds what a pack would hold that others may not read.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use netlapse_inputs::{Facts, Manifest, Name};
use netlapse_scenario::Scenario;

use crate::privacy::{is_guarded, is_private, lacks, may_guard};

pub fn real(inputs: &Manifest, path: &Name) -> PathBuf {
    let known = inputs.origin.view.real(path.path());
    known.unwrap_or(path.clone().into())
}

/// Their names, for the user.
pub fn private_files(inputs: &Manifest, scenario: &Scenario, sources: &[Name]) -> BTreeSet<String> {
    let read = BTreeSet::from_iter(inputs.read_files().map(|it| real(inputs, it.0)));
    let mut paths = closed_to_guests(inputs);
    paths.extend(sources.iter().map(|it| it.path().to_owned()));
    if inputs.origin.pack.is_none() {
        let cache = netlapse_cache::folder().and_then(|it| it.canonicalize().ok());
        let is_cached = |path: &Path| cache.as_ref().is_some_and(|it| path.starts_with(it));
        // Guests do not see the folders above what they copy or mount.
        let own = &inputs.origin.view.folder;
        paths.extend(
            read.iter()
                .filter(|it| !is_cached(it) && is_guarded(it, own))
                .cloned(),
        );
        paths.extend(scenario.file().filter(|it| is_private(it, own)));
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

fn closed_to_guests(inputs: &Manifest) -> Vec<PathBuf> {
    // Guests see the user's own group as root's.
    let is_closed = |facts: &Facts, right: u32| lacks(facts.mode, facts.owner[1] == 0, right);
    let is_guard = |folder: &Path| {
        let folder = Name::new(folder);
        inputs.facts(&folder).is_some_and(|it| is_closed(it, 0o1))
            && may_guard(&real(inputs, &folder), &inputs.origin.view.folder)
    };
    let is_private = |path: &Name| {
        let is_guarded = || path.path().ancestors().skip(1).any(is_guard);
        (inputs.facts(path)).is_some_and(|it| is_closed(it, 0o4) || is_guarded())
    };
    let files = inputs.read_files().filter(|it| is_private(it.0));
    files.map(|(path, _)| real(inputs, path)).collect()
}
