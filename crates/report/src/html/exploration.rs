//! The page of an exploration.

use std::path::Path;

use serde::Serialize;

use super::Error;
use super::page::{EXPLORATION, as_text};
use crate::exploration::{Exploration, Story};

/// There is a story for each finding.
pub fn write_exploration(
    folder: &Path,
    exploration: &Exploration,
    stories: &[&Story],
) -> Result<(), Error> {
    #[derive(Serialize)]
    struct Figures<'a> {
        exploration: &'a Exploration,
        #[serde(serialize_with = "as_text")]
        seed: u64,
        stories: &'a [&'a Story],
    }
    let figures = Figures {
        exploration,
        seed: exploration.seed,
        stories,
    };
    EXPLORATION.write(folder, &figures)
}
