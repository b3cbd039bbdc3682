//! Takes checkpoints.

use std::collections::BTreeSet;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use netlapse_content::live::Live;
use netlapse_content::{self as content, Alone, Bytes, FOLDER, Saved, SparseFile, Writer};
use netlapse_guest::cpu;
use netlapse_inputs::Recorder;
use netlapse_outcome::{CheckpointTaken, Ending};
use netlapse_units::Time;

use super::encoding::{encode_scenario, encode_state};
use super::needs::{Needs, UsedFile};
use super::path::RawPath;
use super::run::{SavedRun, SavedSim, Settings};
use super::{blobs, files};
use crate::jobs::command_name;
use crate::kinds::is_measured;
use crate::options::Options;
use crate::sim::{Sim, Snapshot, Used};
use crate::sink::layout::{files_folder, host_folder, stream_name};
use crate::sink::{Home, HostFolders};
use crate::tracking::{self, Rams, Tracker};

/// Where a run's checkpoints go.
pub trait Archive: Send {
    /// Brings the output folder up to date. Returns the whole run, and all files that it uses, if this
    /// process is the one to store those.
    fn gather(&mut self, sim: &mut Sim<'_>, used: Used)
    -> Result<Option<(Snapshot, Used)>, Ending>;

    /// `live` has just scanned the hosts among the `images`.
    fn write(
        &mut self,
        store: &Path,
        images: &content::Snapshot<'_>,
        live: &mut Live,
        threads: NonZeroUsize,
    ) -> Result<Saved, Ending>;
}

/// That of a run in one process.
#[derive(Default)]
pub struct Local(Option<Writer>);

impl Archive for Local {
    fn gather(
        &mut self,
        sim: &mut Sim<'_>,
        used: Used,
    ) -> Result<Option<(Snapshot, Used)>, Ending> {
        sim.report(false)?;
        sim.sink.flush()?;
        Ok(Some((sim.snapshot(), used)))
    }

    fn write(
        &mut self,
        store: &Path,
        images: &content::Snapshot<'_>,
        live: &mut Live,
        threads: NonZeroUsize,
    ) -> Result<Saved, Ending> {
        let writer = match &mut self.0 {
            Some(writer) => writer,
            none => none.insert(Writer::create(store)?),
        };
        live.publish(&Alone)?;
        let tables = Vec::from_iter((0..).map_while(|host| live.table(host)));
        Ok(writer.save_scanned(images, &tables, threads)?)
    }
}

/// Lasts from one checkpoint of a run to the next.
pub struct Saver<'a> {
    /// When the next is due. No horizon may pass it.
    pub due: Time,
    pub taken: Vec<CheckpointTaken>,
    options: &'a Options,
    home: Arc<Home>,
    recorder: Arc<Recorder>,
    /// The output folders that guests do not see.
    hidden: Vec<PathBuf>,
    tracker: Arc<Tracker>,
}

impl<'a> Saver<'a> {
    pub fn new(
        options: &'a Options,
        home: Arc<Home>,
        recorder: Arc<Recorder>,
        tracker: Arc<Tracker>,
        hidden: Vec<PathBuf>,
        start: Time,
    ) -> Self {
        Self {
            due: options.checkpoints.first(start),
            taken: Vec::new(),
            options,
            home,
            recorder,
            hidden,
            tracker,
        }
    }

    /// Everything before the simulation's time must have been done, and nothing else.
    #[inline]
    pub fn save_if_due(&mut self, sim: &mut Sim<'_>, to: &mut dyn Archive) -> Result<(), Ending> {
        if sim.now < self.due {
            return Ok(());
        }
        assert!(sim.now == self.due, "a checkpoint was passed over");
        let began = cpu::clock();
        let saved = self.save(sim, to)?;
        self.taken.push(CheckpointTaken {
            time: sim.now,
            pages: saved.pages,
            new_pages: saved.new_pages,
            pages_sent: saved.pages_sent,
            bytes: saved.bytes,
            wall: sim.fleet.crew.end_pause() - began,
        });
        self.due = self.options.checkpoints.after(sim.now);
        Ok(())
    }

    fn save(&self, sim: &mut Sim<'_>, archive: &mut dyn Archive) -> Result<Saved, Ending> {
        let mut survey = sim.survey()?;
        self.recorder.audit(&|| false)?;
        let whole = archive.gather(sim, std::mem::take(&mut survey.used))?;
        let (rams, tracker, schedule) = (Rams::of(sim), &self.tracker, &self.options.checkpoints);
        let (memories, mut pages) = (rams.memories(survey)?, tracker.pages());
        pages.is_tracking |= schedule.on_demand || schedule.after(sim.now) <= sim.scenario.until;
        tracker.scan_all(&mut pages, sim, &memories)?;
        let (fleet, mut images) = (&sim.fleet, content::Snapshot::new(sim.now));
        for (id, node, host) in sim.scenario.hosts().filter(|it| sim.share.holds(it.0)) {
            images.host(&node.name, &*memories[&id]);
            if let Some(disk) = fleet.disks.get(&id) {
                images.blob(blobs::disk(&node.name), SparseFile::new(disk.file(), [])?);
            }
            if let Some(log) = (self.home.recording(&node.name)).filter(|_| is_measured(host)) {
                images.blob(blobs::recording(&node.name), SparseFile::at(log)?);
            }
        }
        if let Some((snapshot, used)) = whole {
            add_constants(sim, &mut images)?;
            let run = self.describe(sim, snapshot, used, &mut images)?;
            let state = encode_state(&run).map_err(Ending::Failed)?;
            images.blob(blobs::STATE, Bytes::new(state));
        }
        let store = self.home.path().join(FOLDER);
        let live = &mut pages.live;
        tracker.unpinned(|| archive.write(&store, &images, live, tracker.threads))
    }

    /// Also adds the output so far to the `images`.
    fn describe(
        &self,
        sim: &Sim<'_>,
        snapshot: Snapshot,
        used: Used,
        images: &mut content::Snapshot<'_>,
    ) -> Result<SavedRun, Ending> {
        let (top, options) = (Path::new(""), self.options);
        let hosts = || sim.scenario.hosts().map(|(_, node, _)| &node.name);
        let mut written = BTreeSet::from_iter(sim.sink.files());
        written.extend(options.also_saved.iter().cloned());
        // The sink of a resumed run has not heard of earlier commands.
        for (name, host) in hosts().zip(&snapshot.state.hosts) {
            for command in (0..host.commands.len()).map(command_name) {
                let streams = [false, true].map(|is_error| stream_name(&command, is_error));
                written.extend(streams.map(|it| host_folder(top, name).join(it)));
            }
        }
        let folders = hosts().map(|name| files_folder(top, name));
        let used = used.into_iter().map(|(path, size, modified)| UsedFile {
            path: RawPath::new(path),
            size,
            modified,
        });
        let inputs = sim.has_catalog().then(|| self.recorder.manifest());
        Ok(SavedRun {
            needs: Needs::new(sim.scenario, sim.plan, used.collect(), inputs),
            settings: Settings {
                kernel_identity: options.kernel_identity.clone(),
                own_kernel_identities: options.own_kernel_identities.clone(),
                kernel_path: RawPath::new(&options.kernel),
                own_kernel_paths: options.own_kernels.iter().map(RawPath::new).collect(),
                pcap: options.pcap,
                replaying: options.replay.is_some(),
                agent_capabilities: sim.fleet.agent_capabilities,
                hidden: self.hidden.iter().map(RawPath::new).collect(),
            },
            sim: SavedSim::of(snapshot),
            output: files::save(&self.home.path(), written, folders, images)?,
        })
    }
}

/// What stays the same through a run, and so is stored once.
fn add_constants<'s>(sim: &'s Sim<'_>, images: &mut content::Snapshot<'s>) -> Result<(), Ending> {
    let programs = &sim.fleet.programs;
    images.blob(blobs::KERNEL, SparseFile::new(&programs.kernel, [])?);
    for (index, kernel) in programs.own_kernels.iter().enumerate() {
        images.blob(blobs::own_kernel(index), SparseFile::new(kernel, [])?);
    }
    images.blob(blobs::AGENT, SparseFile::new(&programs.agent, [])?);
    let scenario = encode_scenario(sim.amended()).map_err(Ending::Failed)?;
    images.blob(blobs::SCENARIO, Bytes::new(scenario));
    for group in tracking::groups(sim.scenario) {
        images.group(group.name, group.members);
    }
    Ok(())
}
