//! Keeps the runs of one table on the same inputs.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use netlapse_inputs::{Difference, Hash, Machine, Manifest, hash_file, list};

use super::job::Job;

/// An error names what has changed.
#[derive(Default)]
pub struct Witness {
    /// The files that each run loads for itself, as they were at the start.
    loaded: BTreeMap<PathBuf, Option<Hash>>,
    /// What the runs so far have learned, together.
    inputs: Option<Manifest>,
    /// The empty disks, by the date that they bear.
    disks: BTreeMap<(i64, u64), Hash>,
    /// The scenario's own kernels, by the point that asks for them.
    kernels: BTreeMap<Vec<String>, Vec<String>>,
    /// The runs' points with the `inputs` of their summaries, as most runs of one have the same.
    heard: BTreeSet<(Vec<String>, String)>,
}

fn name(conflicts: &[Difference]) -> Result<(), String> {
    let each = conflicts
        .iter()
        .map(|it| format!("{} ({})", it.real.display(), it.how));
    Some(list(each, ", "))
        .filter(|it| !it.is_empty())
        .map_or(Ok(()), Err)
}

impl Witness {
    pub fn watch(&mut self, file: &Path) {
        let entry = self.loaded.entry(file.to_owned());
        entry.or_insert_with(|| hash_file(file).ok());
    }

    pub fn check_loaded(&self) -> Result<(), String> {
        let changed = self
            .loaded
            .iter()
            .find(|&(path, hash)| hash_file(path).ok() != *hash);
        changed.map_or(Ok(()), |(path, _)| Err(path.display().to_string()))
    }

    /// Takes in a finished run, unless one with the same `summary` of its inputs came before.
    pub fn hear(&mut self, job: &Job, summary: Option<String>) -> Result<(), String> {
        let (run, point) = (&job.out, &job.blank.values);
        if summary.is_some_and(|it| !self.heard.insert((point.clone(), it))) {
            return Ok(());
        }
        let unread = |_| run.join(netlapse_inputs::FILE).display().to_string();
        let Some(mut inputs) = Manifest::read(run).map_err(unread)? else {
            return Ok(());
        };
        if !inputs.origin.changed.is_empty() {
            return Err(list(
                inputs.origin.changed.iter().map(|it| it.path().display()),
                ", ",
            ));
        }
        for (size, hash) in std::mem::take(&mut inputs.disks) {
            if *self.disks.entry((inputs.origin.date, size)).or_insert(hash) != hash {
                return Err("mke2fs".to_owned());
            }
        }
        let kernels = std::mem::take(&mut inputs.own_kernels);
        if *self.kernels.entry(point.clone()).or_insert(kernels.clone()) != kernels {
            return Err("a kernel of the scenario's own".to_owned());
        }
        // One processor may have two kinds of core, with the same features.
        inputs.cpu.cpuid.clear();
        let Some(earlier) = &mut self.inputs else {
            self.inputs = Some(inputs);
            return Ok(());
        };
        inputs.align(earlier);
        name(&earlier.conflicts(&inputs))?;
        if let Some(other) = earlier.other_differences(&inputs).first() {
            let (what, how) = other.split_once(": ").unwrap_or((other, ""));
            return Err(format!("{what} ({how})"));
        }
        earlier.absorb(inputs);
        Ok(())
    }

    /// Whether a run would now learn the same. It does not ask what its checkpoint has `answered`.
    pub fn check_machine(&self, answered: Option<&Manifest>) -> Result<(), String> {
        let Some(mut inputs) = self.inputs.clone().filter(|it| it.origin.pack.is_none()) else {
            return Ok(());
        };
        answered.inspect(|it| inputs.forget(it));
        name(&Machine::new(&inputs.origin.view, &[]).changes(&inputs))
    }
}
