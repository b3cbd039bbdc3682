//! The output folder of a run that has ended.

use std::fs;
use std::path::{Path, PathBuf};

use netlapse_inputs::Manifest;
use netlapse_report::Ending;
use serde::Deserialize;

use crate::folder::{RECIPE, SUMMARY};
use crate::recipe::{self, Recipe};
use crate::status::{Failure, Status};

/// What is needed of `summary.json`.
#[derive(Deserialize)]
pub struct Summary {
    pub ending: Ending,
    pub digest: Option<String>,
    pub seed: u64,
    pub unrepeatable_because: Vec<String>,
}

/// The first release left neither inputs nor a recipe.
pub struct Finished {
    /// As the user named it.
    pub folder: PathBuf,
    pub summary: Summary,
    pub inputs: Option<Manifest>,
    pub recipe: Option<Recipe>,
}

impl Finished {
    pub fn open(folder: &Path) -> Result<Self, Failure> {
        let refuse = |why: String| {
            let folder = folder.display();
            Status::Usage.because(format!(
                "{folder} is not the output folder of a finished run: {why}"
            ))
        };
        let bytes =
            fs::read(folder.join(SUMMARY)).map_err(|why| refuse(format!("{SUMMARY}: {why}")))?;
        let summary = serde_json::from_slice(&bytes);
        let summary: Summary = summary.map_err(|why| refuse(format!("{SUMMARY}: {why}")))?;
        if summary.digest.is_none() {
            return Err(refuse("that never began".to_owned()));
        }
        Ok(Self {
            folder: folder.to_owned(),
            summary,
            inputs: Manifest::read(folder).map_err(|why| Status::Usage.because(why))?,
            recipe: recipe::read(&folder.join(RECIPE))?,
        })
    }
}
