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
        let mut for_guests = BTreeSet::new();
        for (_, _, host) in scenario.hosts() {
            for file in &host.files {
                match &file.content {
                    Content::From(path) => self.seen.insert(path.clone()),
                    Content::Text(text) => for_guests.insert(text.clone()),
                };
            }
            match &host.image {
                Some(image) if image.unpacked.is_some() => {
                    self.read.insert(image.source.path.clone())
                }
                Some(image) => self.seen.insert(image.source.path.clone()),
                None => false,
            };
            let commands = host.processes.iter().map(|it| &it.cmd).chain(&host.setup);
            for_guests.extend(commands.flat_map(|it| it.argv()));
        }
        // A scenario holds the contents of its traces, tables and captures, and not their names.
        // A name in a command is no input: whatever it names, guests do not see an output folder.
        let values = lines(scenario).flat_map(|it| it.split([',', ':', '=', '{', '}', '"', '\'']));
        let values = values.filter_map(|it| Some(it.split(" #").next()?.trim()));
        for name in BTreeSet::from_iter(values) {
            let path = scenario.folder.join(name);
            if path.is_file() && !for_guests.iter().any(|it| it.contains(name)) {
                self.add_file(&path);
            }
        }
    }
}

/// The lines of a scenario's file and flags that are not comments.
pub fn lines(scenario: &Scenario) -> impl Iterator<Item = &str> {
    let lines = scenario
        .sources
        .iter()
        .flat_map(|source| source.text.lines());
    lines.filter(|line| !line.trim_start().starts_with('#'))
}
