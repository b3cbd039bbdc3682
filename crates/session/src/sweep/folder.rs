//! A sweep's output folder, which remembers enough for the sweep to go on.
//!
//! A run's own `summary.json` is the only record that it has finished, so no kill can leave two
//! records that disagree.

use std::fs;
use std::path::Path;

use netlapse_report::ResumedFrom;
use serde::{Deserialize, Serialize};

use super::grid::Point;
use super::origin::{FILE, FOLDER, Fingerprints, Origin, START, describe_start, file_print};
use crate::folder::{FolderError, OutputFolder, SUMMARY, SWEEP_MEMORY, Written};
use crate::status::{Failure, Status};

#[derive(Debug, Default, Serialize, Deserialize)]
struct Memory {
    inputs: Fingerprints,
    /// The flags of every point that the folder has seen. A point's position here names its runs.
    points: Vec<Vec<String>>,
}

pub struct Folder {
    pub output: OutputFolder,
    /// By point.
    numbers: Vec<usize>,
}

pub fn refuse(why: String) -> Failure {
    let mend = "start again with --fresh, or choose another folder with --out";
    Status::Usage.because(format!("{why}; {mend}"))
}

impl Memory {
    fn read(folder: &Path) -> Result<Self, Failure> {
        let path = folder.join(SWEEP_MEMORY);
        let file = path.display();
        let bytes = fs::read(&path).map_err(|why| refuse(format!("cannot read {file}: {why}")))?;
        let memory = serde_json::from_slice(&bytes);
        let mut memory: Self = memory.map_err(|why| refuse(format!("{file} is damaged: {why}")))?;
        // The first release kept a hash that only it can work out. Its runs say where they began.
        let start = match memory.inputs.remove("the checkpoint") {
            Some(hash) if !hash.is_empty() => start_of_runs(folder),
            none_or_empty => none_or_empty,
        };
        memory.inputs.extend(start.map(|it| (START.to_owned(), it)));
        Ok(memory)
    }
}

fn start_of_runs(folder: &Path) -> Option<String> {
    #[derive(Deserialize)]
    struct Summary {
        resumed_from: ResumedFrom,
        kernel: Kernel,
    }
    #[derive(Deserialize)]
    struct Kernel {
        release: String,
        hash: String,
    }
    folder.join("runs").read_dir().ok()?.find_map(|run| {
        let bytes = fs::read(run.ok()?.path().join(SUMMARY)).ok()?;
        let Summary {
            resumed_from: from,
            kernel,
        } = serde_json::from_slice(&bytes).ok()?;
        let kernel = format!("{} {}", kernel.release, kernel.hash);
        Some(describe_start(from.virtual_seconds, from.seed, &kernel))
    })
}

impl Folder {
    /// Unless the sweep `goes_on`, it takes the place of what netlapse has written there.
    pub fn open(
        output: OutputFolder,
        goes_on: bool,
        origin: &Origin,
        points: &[Point],
        prints: Fingerprints,
    ) -> Result<Self, Failure> {
        let mut memory = match goes_on {
            true => Memory::read(output.given())?,
            false => Memory::default(),
        };
        // The first release's runs have no inputs of their own, and these stand for them.
        let folder = prints[FOLDER].clone();
        let files = memory.inputs.keys().filter_map(|it| it.strip_prefix(FILE));
        let files = Vec::from_iter(files.map(|it| file_print(folder.as_ref(), it.as_ref())));
        for (name, value) in prints.into_iter().chain(files) {
            if *memory.inputs.entry(name.clone()).or_insert(value.clone()) != value {
                let path = output.given().display();
                return Err(refuse(format!(
                    "{name} has changed since the runs in {path}"
                )));
            }
        }
        let numbers = points.iter().map(|point| {
            let known = memory.points.iter().position(|sets| *sets == point.sets);
            1 + known.unwrap_or_else(|| {
                memory.points.push(point.sets.clone());
                memory.points.len() - 1
            })
        });
        let numbers = numbers.collect();
        let memory = serde_json::to_vec(&memory).expect("plain data always encodes");
        if goes_on {
            output.settle()?;
            output.write(SWEEP_MEMORY, |file| file.write_all(&memory))?;
        } else {
            let staged = output.staging().join(SWEEP_MEMORY);
            fs::write(&staged, memory).map_err(FolderError::at(&staged))?;
            output.take(&Written::Sweep)?;
        }
        let runs = output.given().join("runs");
        fs::create_dir_all(&runs).map_err(FolderError::at(&runs))?;
        let folder = Self { output, numbers };
        for (index, point) in points.iter().enumerate() {
            if let Some(text) = origin.events(point)? {
                let name = folder.events(index);
                folder
                    .output
                    .write(&name, |file| file.write_all(text.as_bytes()))?;
            }
        }
        Ok(folder)
    }

    /// A run's output folder, from this one.
    pub fn run(&self, point: usize, seed: Option<u64>) -> String {
        let seed = seed.map(|seed| format!("-seed{seed}")).unwrap_or_default();
        format!("runs/point{}{seed}", self.numbers[point])
    }

    /// The file of a point's events, from this folder.
    pub fn events(&self, point: usize) -> String {
        format!("runs/point{}.yaml", self.numbers[point])
    }
}
