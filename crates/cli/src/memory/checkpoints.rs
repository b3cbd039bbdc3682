//! Samples from a run's checkpoints.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::num::NonZeroUsize;
use std::path::Path;

use netlapse_content::{BlockSize, Checkpoint, FOLDER, Image, Store, scan};

use super::args::Arguments;
use super::tracker::Tracker;
use crate::exit::{Failure, Status};

/// How many names an error suggests.
const NAMES_SHOWN: usize = 10;

pub fn follow(
    dir: &Path,
    arguments: &Arguments,
    threads: NonZeroUsize,
    tracker: &mut Tracker,
) -> Result<(), Failure> {
    if !dir.is_dir() {
        return Err(Status::Usage.because(format!("{} is not a folder", dir.display())));
    }
    if arguments.every.is_some() {
        let why = "--every follows a run with --watch-memory, and none is going on in";
        return Err(Status::Usage.because(format!("{why} {}", dir.display())));
    }
    let inner = dir.join(FOLDER);
    let store = Store::open(if inner.is_dir() { &inner } else { dir }, arguments.at)?;
    let selection = selection(&store, arguments)?;
    store.verify(threads)?;
    tracker.store_bytes = Some(store.bytes());

    for checkpoint in store.checkpoints() {
        let checkpoint = checkpoint?;
        if arguments.at.is_some_and(|at| at != checkpoint.time()) {
            continue;
        }
        let mut hosts: Vec<_> = checkpoint.hosts().iter().collect();
        match &selection {
            Some(names) => hosts.retain(|host| names.contains(&host.name)),
            None => tracker.define(checkpoint.groups()),
        }
        let tables = if arguments.block_size == BlockSize::PAGE {
            hosts.iter().map(|host| checkpoint.table(host)).collect()
        } else {
            let memories: Vec<_> = hosts.iter().map(|host| checkpoint.memory(host)).collect();
            scan(&memories, arguments.block_size, threads)?
        };
        let names = hosts.iter().map(|host| host.name.clone());
        tracker.observe(checkpoint.time().since_zero(), names.zip(tables))?;
    }
    if let Some(folder) = &arguments.dump {
        dump(&store.last()?, selection.as_ref(), folder, threads)?;
    }
    Ok(())
}

/// Replaces no file.
fn dump(
    checkpoint: &Checkpoint<'_>,
    selection: Option<&BTreeSet<String>>,
    folder: &Path,
    threads: NonZeroUsize,
) -> Result<(), Failure> {
    let is_selected = |host: &&Image| selection.is_none_or(|names| names.contains(&host.name));
    for host in checkpoint.hosts().iter().filter(is_selected) {
        let path = folder.join(format!("{}.ram", host.name));
        let file = fs::create_dir_all(folder).and_then(|()| File::create_new(&path));
        let cannot =
            |why| Status::Usage.because(format!("cannot create {}: {why}", path.display()));
        checkpoint.restore_into(&[(host, &file.map_err(cannot)?)], threads)?;
    }
    Ok(())
}

/// The hosts that the flags name, or `None` for all.
fn selection(store: &Store, arguments: &Arguments) -> Result<Option<BTreeSet<String>>, Failure> {
    if arguments.group.is_none() && arguments.hosts.is_empty() {
        return Ok(None);
    }
    let (mut hosts, mut groups) = (BTreeSet::new(), BTreeSet::new());
    let mut selected = BTreeSet::from_iter(arguments.hosts.iter().cloned());
    for checkpoint in store.checkpoints() {
        let checkpoint = checkpoint?;
        hosts.extend(checkpoint.hosts().iter().map(|host| host.name.clone()));
        for group in checkpoint.groups() {
            groups.insert(group.name.clone());
            if arguments.group.as_ref() == Some(&group.name) {
                selected.extend(group.members.iter().cloned());
            }
        }
    }
    check_names(arguments, &hosts, &groups).map(|()| Some(selected))
}

/// Refuses a selection that names what the run does not have.
pub fn check_names(
    arguments: &Arguments,
    hosts: &BTreeSet<String>,
    groups: &BTreeSet<String>,
) -> Result<(), Failure> {
    for host in &arguments.hosts {
        if !hosts.contains(host) && groups.contains(host) {
            let mend = format!("`{host}` is a group; select it with --group {host}");
            return Err(Status::Usage.because(mend));
        }
        require("host", host, hosts)?;
    }
    if let Some(group) = &arguments.group {
        require("group", group, groups)?;
    }
    Ok(())
}

fn require(kind: &str, name: &str, known: &BTreeSet<String>) -> Result<(), Failure> {
    if known.contains(name) {
        return Ok(());
    }
    let mut names: Vec<_> = known.iter().take(NAMES_SHOWN).map(String::as_str).collect();
    names.extend((known.len() > NAMES_SHOWN).then_some("..."));
    names.extend(known.is_empty().then_some("none"));
    Err(Status::Usage.because(format!(
        "the run has no {kind} named `{name}`; it has {}",
        names.join(", ")
    )))
}
