//! A pack that a run starts from.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use netlapse_inputs::pack::{Pack, RECIPE_MEMBER};
use netlapse_inputs::{Manifest, list};
use netlapse_report::Summary;

use crate::folder::{CONTROL_LOG, RECORDING};
use crate::recipe::{self, Recipe};
use crate::status::{Failure, Status};

/// In a pack, the folder of the checkpoint that its run went on from.
pub const ORIGIN: &str = "origin";

#[derive(Clone)]
pub struct Packed {
    pub pack: Arc<Pack>,
    pub recipe: Recipe,
    /// Whether the run is the one that was packed, and not one with another seed.
    pub is_original: bool,
    /// Whether it starts where that did, and not at a later checkpoint.
    pub is_repeated: bool,
}

impl Packed {
    pub fn open(file: &Path, is_original: bool) -> Result<Self, Failure> {
        let pack = Arc::new(Pack::open(file, &vet)?);
        let none = || Status::Usage.because(format!("{} holds no run", file.display()));
        Ok(Self {
            recipe: recipe::read(&pack.folder.join(RECIPE_MEMBER))?.ok_or_else(none)?,
            pack,
            is_original,
            is_repeated: true,
        })
    }

    /// The bursts of a measured run.
    pub fn recording(&self) -> Option<PathBuf> {
        Some(self.pack.folder.join(RECORDING))
            .filter(|it| self.is_original && self.is_repeated && it.exists())
    }

    /// Those of the client that drove the run.
    pub fn requests(&self) -> Option<Vec<u8>> {
        fs::read(self.pack.folder.join(CONTROL_LOG)).ok()
    }

    /// For a run that was to repeat the packed one, and has not.
    pub fn note_on(&self, summary: &Summary) -> Option<String> {
        let (packed, own) = (self.recipe.digest.as_ref()?, summary.digest.as_ref()?);
        (self.is_original && summary.ending.is_natural() && packed != own)
            .then(|| format!("this is not the run that was packed, whose digest is {packed}"))
    }
}

/// Output files are named after what a scenario holds, so one that is unfit is not even unpacked.
fn vet(recipe: &[u8]) -> Result<(), String> {
    let scenario = recipe::decode::<Recipe>(recipe)?.scenario();
    scenario.map(drop).map_err(|it| it.message)
}

pub fn note_on_missed(inputs: &Manifest) -> Option<String> {
    let (view, missed) = (&inputs.origin.view, &inputs.origin.missed);
    let names = missed
        .iter()
        .map(|it| view.relative(it.path()).display().to_string());
    let what = "guests asked for what the pack does not hold, and found nothing";
    (!missed.is_empty()).then(|| format!("{what}: {}", list(names, ", ")))
}
