//! The files of this machine that a run is known to need.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use netlapse_scenario::{Content, Scenario};

/// All paths are absolute, and without links.
#[derive(Debug, Default)]
pub struct Inputs {
    /// What netlapse itself reads.
    pub read: BTreeSet<PathBuf>,
    /// What guests read.
    pub seen: BTreeSet<PathBuf>,
    /// The output folder that holds the checkpoint.
    pub resumed: Option<PathBuf>,
}

impl Inputs {
    pub fn add_file(&mut self, path: &Path) {
        self.read.extend(path.canonicalize());
    }

    pub fn add_scenario(&mut self, scenario: &Scenario) {
        self.seen.insert(scenario.folder.clone());
        self.seen.extend(scenario.mounted_folders().cloned());
        for (_, _, host) in scenario.hosts() {
            for file in &host.files {
                if let Content::From(path) = &file.content {
                    self.seen.insert(path.clone());
                }
            }
            match &host.image {
                Some(image) if image.unpacked.is_some() => {
                    self.read.insert(image.source.path.clone())
                }
                Some(image) => self.seen.insert(image.source.path.clone()),
                None => false,
            };
        }
    }
}
