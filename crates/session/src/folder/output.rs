//! A folder from its claim, through time zero, to its last file.

use std::fs::{self, File};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::{self, Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use netlapse_engine::Places;
use netlapse_scenario::Scenario;
use rustix::fs::{FallocateFlags, fallocate};
use serde::Serialize;

use super::error::FolderError;
use super::handover::{self, Fate, Plan};
use super::left::Left;
use super::marker::is_marked;
use super::survey::{Survey, run_in_progress};
use super::written::{
    DRAFT, EXPLORATION, FINDINGS, LEFT, Part, RECORDING, SUMMARY, SWEEP_MEMORY, Written,
    is_of_sweep,
};
use crate::context::Observer;
use crate::inputs::Inputs;

/// Disk space that the marker holds back, so that a run that fills the disk has its summary.
const RESERVE: u64 = 256 << 10;

/// Marks what a run left that did not reach time zero, which the next such run may replace.
const NEVER_BEGAN: &str = ".never-began";

/// How long the runs of a sweep that has just been killed may take to die.
const DYING: Duration = Duration::from_secs(2);

pub fn default_path(name: &str) -> PathBuf {
    format!("{name}.out").into()
}

pub struct Claim<'a> {
    pub path: &'a Path,
    pub is_sweep: bool,
    /// Deletes an earlier run even if it holds checkpoints.
    pub replace: bool,
    /// A run to replay. It survives, even if it is the earlier run.
    pub replay: Option<&'a Path>,
    pub inputs: &'a Inputs,
    pub observer: &'a Arc<dyn Observer>,
}

/// The run to replay.
#[derive(Debug, PartialEq, Eq)]
enum Recording {
    Elsewhere(PathBuf),
    /// The earlier run, which is to move into the new one.
    Earlier,
    /// The one that the earlier run replayed, and holds.
    Within,
}

/// A folder that nobody else writes to, until the value is dropped. Nothing in it changes until it
/// is taken.
pub struct OutputFolder {
    /// As the user named it.
    given: PathBuf,
    path: PathBuf,
    marker: File,
    recording: Option<Recording>,
    replace: bool,
    has_earlier: bool,
    is_taken: AtomicBool,
    observer: Arc<dyn Observer>,
}

impl OutputFolder {
    pub fn claim(claim: &Claim<'_>) -> Result<Self, FolderError> {
        let given = claim.path;
        if let Some(original) = &claim.inputs.resumed {
            keep_apart(given, original)?;
        }
        let replay = claim.replay.map(find_run).transpose()?;
        let mut folder = Self::lock(claim)?;
        folder.recording = replay.map(|it| folder.find_recording(it));

        let other_kind = |kind| Err(FolderError::OtherKind(given.to_owned(), kind));
        if folder.path.join(EXPLORATION).exists() {
            return other_kind("an exploration's");
        } else if !claim.is_sweep && folder.is_sweep() {
            return other_kind("a sweep's");
        }
        let survey = folder.survey(&match claim.is_sweep {
            true => Written::Sweep,
            false => Written::any_run(),
        })?;
        let never_began = folder.path.join(NEVER_BEGAN).exists();
        folder.has_earlier = survey.has_run && (!never_began || folder.replays_itself());
        folder.spare(claim.inputs, &survey)?;
        fs::create_dir_all(folder.staging()).map_err(FolderError::at(given))?;
        Ok(folder)
    }

    /// Takes one that is new, or an exploration's. Its worlds may use the staging folder.
    pub fn claim_for_exploration(
        given: &Path,
        scenario: &Scenario,
        observer: &Arc<dyn Observer>,
    ) -> Result<Self, FolderError> {
        let mut inputs = Inputs::default();
        inputs.add_scenario(scenario);
        let folder = Self::lock(&Claim {
            path: given,
            is_sweep: false,
            replace: false,
            replay: None,
            inputs: &inputs,
            observer,
        })?;
        if folder.is_sweep() {
            return Err(FolderError::OtherKind(given.to_owned(), "a sweep's"));
        }
        let survey = folder.survey(&Written::any_run())?;
        if survey.has_run && !folder.path.join(EXPLORATION).exists() {
            return Err(FolderError::OtherKind(given.to_owned(), "a run's"));
        }
        folder.spare(&inputs, &survey)?;
        Ok(folder)
    }

    /// Deletes the findings of an earlier exploration, and nothing that its user has put there.
    pub fn clear_exploration(&self) -> Result<(), FolderError> {
        let all = self.path.join(FINDINGS);
        for finding in all
            .read_dir()
            .into_iter()
            .flatten()
            .flatten()
            .map(|it| it.path())
        {
            let (run, failed) = (finding.join("run"), FolderError::at(&finding));
            if is_marked(&run) && Survey::is_all_ours(&run).map_err(failed)? {
                super::tree::remove(&run).map_err(failed)?;
            }
            // Each fails only if it is not there, or not empty.
            let _ = fs::remove_file(finding.join("scenario.yaml"));
            let _ = fs::remove_dir(&finding);
        }
        Ok(())
    }

    fn lock(claim: &Claim<'_>) -> Result<Self, FolderError> {
        let (given, failed) = (claim.path, FolderError::at(claim.path));
        if given.symlink_metadata().is_ok() && !given.is_dir() {
            return Err(FolderError::NotAFolder(given.to_owned()));
        }
        fs::create_dir_all(given).map_err(failed)?;
        let path = given.canonicalize().map_err(failed)?;
        // In this order, a run that marks the folder meanwhile is not taken for a stranger.
        if path.read_dir().map_err(failed)?.next().is_some() && !is_marked(&path) {
            return Err(FolderError::Foreign(given.to_owned()));
        }
        let (marker, notice) = handover::lock(&path).map_err(|error| match error.kind() {
            ErrorKind::WouldBlock => FolderError::Busy(given.to_owned()),
            _ => failed(error),
        })?;
        let folder = Self {
            given: given.to_owned(),
            path,
            marker,
            recording: None,
            replace: claim.replace,
            has_earlier: false,
            is_taken: AtomicBool::new(false),
            observer: claim.observer.clone(),
        };
        folder.tell(notice);
        folder.settle()?;
        Ok(folder)
    }

    fn find_recording(&self, run: PathBuf) -> Recording {
        let holds_one = |run: &Path| {
            Written::read(run).part(RECORDING.as_ref()) == Some(Part::Run)
                && is_marked(&run.join(RECORDING))
        };
        let run = if holds_one(&run) {
            run.join(RECORDING)
        } else {
            run
        };
        if run == self.path {
            Recording::Earlier
        } else if run == self.path.join(RECORDING) && holds_one(&self.path) {
            Recording::Within
        } else {
            Recording::Elsewhere(run)
        }
    }

    fn survey(&self, new: &Written) -> Result<Survey, FolderError> {
        let (failed, began) = (FolderError::at(&self.given), Instant::now());
        while let Some(inner) = run_in_progress(&self.path).map_err(failed)? {
            if !self.is_sweep() || began.elapsed() > DYING {
                return Err(FolderError::Busy(self.given.join(inner)));
            }
            thread::sleep(DYING / 100);
        }
        Survey::of(&self.path, new, self.recording == Some(Recording::Within)).map_err(failed)
    }

    /// Refuses to lose or to hide an input.
    fn spare(&self, inputs: &Inputs, survey: &Survey) -> Result<(), FolderError> {
        let mut read = Vec::from_iter(inputs.read.iter().chain(&inputs.seen));
        read.extend(&inputs.resumed);
        if let Some(Recording::Elsewhere(run)) = &self.recording {
            read.push(run);
        }
        let is_lost =
            |it: &&PathBuf| (it.strip_prefix(&self.path)).is_ok_and(|it| survey.removes(it));
        if let Some(input) = read.into_iter().find(is_lost) {
            return Err(FolderError::HoldsInput(self.given.clone(), input.clone()));
        }
        match inputs.seen.iter().find(|it| it.starts_with(&self.path)) {
            Some(input) => Err(FolderError::HidesInput(self.given.clone(), input.clone())),
            None => Ok(()),
        }
    }

    pub fn given(&self) -> &Path {
        &self.given
    }

    /// Absolute, and without links.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Where to write until the folder is taken.
    pub fn staging(&self) -> PathBuf {
        handover::staging(&self.path)
    }

    /// Where the run to replay is until the folder is taken.
    pub fn recording(&self) -> Option<PathBuf> {
        Some(match self.recording.as_ref()? {
            Recording::Elsewhere(run) => run.clone(),
            Recording::Earlier => self.path.clone(),
            Recording::Within => self.path.join(RECORDING),
        })
    }

    fn replays_itself(&self) -> bool {
        matches!(self.recording, Some(Recording::Earlier | Recording::Within))
    }

    pub fn is_sweep(&self) -> bool {
        self.path.join(SWEEP_MEMORY).exists()
    }

    /// Whether taking it would replace a sweep, or a run that reached time zero.
    pub fn has_earlier(&self) -> bool {
        self.has_earlier
    }

    pub fn is_taken(&self) -> bool {
        self.is_taken.load(Relaxed)
    }

    /// Puts the run that is staged in the place of any earlier one. It will also write `streams`.
    pub fn take_for_run(&self, streams: &[PathBuf]) -> Result<Places, FolderError> {
        let is_inside = self.replays_itself();
        let written = Written::record(&self.staging(), streams, is_inside);
        self.take(&written.map_err(FolderError::at(&self.given))?)?;
        // Only a precaution, which not every file system offers.
        let _ = fallocate(&self.marker, FallocateFlags::empty(), 0, RESERVE);
        Ok(Places {
            out: self.path.clone(),
            replay: is_inside.then(|| self.path.join(RECORDING)),
        })
    }

    /// Takes it for what is left of a run that did not reach time zero.
    pub fn take_for_remains(&self) -> Result<(), FolderError> {
        File::create(self.staging().join(NEVER_BEGAN)).map_err(FolderError::at(&self.given))?;
        self.take_for_run(&[]).map(drop)
    }

    /// Puts what is staged in the place of any earlier run or sweep.
    pub fn take(&self, new: &Written) -> Result<(), FolderError> {
        let survey = self.survey(new)?;
        // A sweep starts its own runs again.
        let doubtful = survey
            .doubtful
            .as_deref()
            .filter(|_| !is_of_sweep(&self.path));
        let fate = match &survey.entangled {
            _ if self.recording == Some(Recording::Earlier) => Fate::Recording,
            Some(path) => {
                let path = path.display();
                Fate::MovedAside(format!("has something of yours at {path}"))
            }
            None if doubtful.is_some() => {
                let path = doubtful.unwrap_or(Path::new("")).display();
                Fate::MovedAside(format!(
                    "was killed, and may have something of yours in {path}"
                ))
            }
            None if survey.has_checkpoints && !self.replace => {
                Fate::MovedAside("holds checkpoints, which only --replace deletes".to_owned())
            }
            None => Fate::Deleted,
        };
        for run in survey.emptied.iter().map(|it| self.staging().join(it)) {
            Written::record_nothing(&run).map_err(FolderError::at(&self.given))?;
        }
        let plan = Plan::new(&self.path, survey.replaced, survey.kept, fate);
        let notice = plan.and_then(|plan| plan.carry_out(&self.path));
        self.tell(notice.map_err(FolderError::at(&self.given))?);
        self.is_taken.store(true, Relaxed);
        // The new run is in place, and what is left of the old one is only clutter.
        self.tell(self.settle().err().map(|error| error.to_string()));
        Ok(())
    }

    /// Drops whatever is staged.
    pub fn settle(&self) -> Result<(), FolderError> {
        let work = self.given.join(handover::WORK);
        self.tell(handover::settle(&self.path).map_err(FolderError::at(&work))?);
        Ok(())
    }

    fn tell(&self, notice: Option<String>) {
        notice.inspect(|it| self.observer.note(it));
    }

    /// Notes what a run that has ended leaves.
    pub fn note_left(&self) -> Result<(), FolderError> {
        let left = Left::of(&self.path).map_err(FolderError::at(&self.given))?;
        self.write_json(LEFT, &left)
    }

    pub fn write_json(&self, name: &str, value: &impl Serialize) -> Result<(), FolderError> {
        // The reserve makes room for it.
        let _ = self.marker.set_len(0);
        self.write(name, |file| {
            serde_json::to_writer_pretty(&mut *file, value)?;
            writeln!(file)
        })
    }

    /// Writes a file that appears whole or not at all.
    pub fn write(
        &self,
        name: &str,
        fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<(), FolderError> {
        let (draft, path) = (self.path.join(DRAFT), self.path.join(name));
        let write = || {
            let mut file = BufWriter::new(File::create(&draft)?);
            fill(&mut file)?;
            file.flush()?;
            fs::rename(&draft, &path)
        };
        write().map_err(|cause| {
            let _ = fs::remove_file(&draft);
            FolderError::Io(path.clone(), cause)
        })
    }
}

impl Drop for OutputFolder {
    fn drop(&mut self) {
        // The next claim tries again, and says why it cannot.
        let _ = self.settle();
    }
}

fn find_run(given: &Path) -> Result<PathBuf, FolderError> {
    let folder = given.canonicalize().ok();
    // Copying with a wildcard leaves the marker behind.
    let folder = folder.filter(|it| is_marked(it) || it.join(SUMMARY).is_file());
    folder.ok_or_else(|| FolderError::NoRecording(given.to_owned()))
}

/// Refuses an output folder that is the original, or would be made in it.
fn keep_apart(out: &Path, original: &Path) -> Result<(), FolderError> {
    let absolute = path::absolute(out).unwrap_or_default();
    let existing = absolute.ancestors().find_map(|it| it.canonicalize().ok());
    match existing.is_some_and(|it| it.starts_with(original)) {
        true => Err(FolderError::InOriginal(out.to_owned())),
        false => Ok(()),
    }
}
