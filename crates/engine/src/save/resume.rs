//! Goes on from a checkpoint.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use netlapse_content::{FOLDER, Memory, Store, parts};
use netlapse_guest::Programs;
use netlapse_inputs::pack::Pack;
use netlapse_inputs::{Hash, Manifest, Name};
use netlapse_net::{Network, Plan};
use netlapse_scenario::Scenario;
use netlapse_units::Time;

use super::blobs::{self, AGENT, KERNEL, SCENARIO, STATE};
use super::encoding::{decode_scenario, decode_state};
use super::files::SavedEntry;
use super::run::Settings;
use crate::error::Error;
use crate::kinds::is_measured;
use crate::options::Options;
use crate::share::Share;
use crate::sim::Snapshot;
use crate::sink::bursts;

/// The folder in a resumed run's output that holds its kernel and its recording while it lasts.
pub const UNPACKED: &str = ".unpacked";

/// A checkpoint that is whole, and can go on on this machine.
#[derive(Debug)]
pub struct Resumption {
    pub scenario: Scenario,
    pub(crate) plan: Plan,
    /// The output folder that holds it, without symbolic links.
    pub folder: PathBuf,
    pub time: Time,
    /// Tells it from any other checkpoint.
    pub identity: Hash,
    /// `None` if its guests do not tell.
    pub inputs: Option<Manifest>,
    /// That which stands in for this machine.
    pub pack: Option<Arc<Pack>>,
    pub(crate) store: Store,
    settings: Settings,
    pub(super) snapshot: Snapshot,
    pub(crate) output: Vec<SavedEntry>,
    pub reseeded: bool,
    /// Whether it will part from the run that took the checkpoint.
    pub branched: bool,
}

impl Resumption {
    /// Opens the checkpoint at `at`, or else the latest, in a run's output folder. It acts as if
    /// the CPU had none of the features in `lacking`.
    pub fn open(given: &Path, at: Option<Time>, lacking: &[String]) -> Result<Self, Error> {
        Self::read(given, at, lacking, true, None)
    }

    /// The same for a folder that a pack holds.
    pub fn open_packed(
        pack: &Arc<Pack>,
        given: &Path,
        at: Option<Time>,
        lacking: &[String],
    ) -> Result<Self, Error> {
        Self::read(given, at, lacking, true, Some(pack.clone()))
    }

    /// The same for a `copy` of the folder that the user has `given`.
    pub(crate) fn open_as(
        copy: &Path,
        given: &Path,
        at: Option<Time>,
        lacking: &[String],
    ) -> Result<Self, Error> {
        Self::read_as(copy, given, at, lacking, true, None)
    }

    /// The files of its store, up to its own.
    pub fn files(&self) -> Vec<&Path> {
        self.store.excerpt(&[]).into_iter().map(|it| it.0).collect()
    }

    /// A store that `is_whole` is checked to its last page.
    pub(crate) fn read(
        given: &Path,
        at: Option<Time>,
        lacking: &[String],
        is_whole: bool,
        pack: Option<Arc<Pack>>,
    ) -> Result<Self, Error> {
        Self::read_as(given, given, at, lacking, is_whole, pack)
    }

    fn read_as(
        given: &Path,
        shown: &Path,
        at: Option<Time>,
        lacking: &[String],
        is_whole: bool,
        mut pack: Option<Arc<Pack>>,
    ) -> Result<Self, Error> {
        let refusal = |why| format!("cannot resume {}: {why}", shown.display());
        let (usage, machine) = (
            |why| Error::Usage(refusal(why)),
            |why| Error::Machine(refusal(why)),
        );
        let folder = given.canonicalize().ok().filter(|it| it.is_dir());
        let mut folder = folder.ok_or_else(|| usage("there is no such folder".to_owned()))?;
        let mut store = given.join(FOLDER);
        if folder.ends_with(FOLDER) && !store.exists() {
            store = given.to_owned();
            folder.pop();
        } else if !store.exists() && !parts::find(given)?.is_empty() {
            store = given.to_owned();
        }
        let (store, threads) = (Store::open(&store, at)?, Options::default().threads());
        // Now, before an earlier output folder is replaced for nothing.
        if is_whole {
            store.verify(threads)?;
        }

        let checkpoint = store.last()?;
        let blobs = [checkpoint.blob(STATE)?, checkpoint.blob(SCENARIO)?];
        let blobs = checkpoint.read(&blobs, threads)?;
        let unreadable = |why| usage(format!("its state {why}"));
        let mut state = decode_state(&blobs[0]).map_err(unreadable)?;
        let scenario = decode_scenario(&blobs[1]).map_err(unreadable)?;
        let plan = Plan::new(&scenario).map_err(|error| usage(error.message))?;
        state.needs.check_release(&scenario, &plan).map_err(usage)?;
        if let Some(origin) = state.needs.inputs.as_mut().map(|it| &mut it.origin) {
            if let (None, Some(earlier)) = (&pack, &origin.pack) {
                let unpacked = Pack::unpacked(earlier.path());
                pack = Some(Arc::new(unpacked.map_err(|why| machine(why.to_string()))?));
            }
            origin.pack = pack.as_ref().map(|it| Name::new(&it.folder));
        }
        if pack.is_none() && state.needs.inputs.is_some() {
            // The cache may have been cleared since.
            crate::roots::unpack(&scenario, &|| false)?;
        }
        let checked = state.needs.check_machine(&scenario, lacking);
        checked.map_err(machine)?;
        let snapshot = state.sim.restore(&scenario, checkpoint.time());
        let snapshot =
            snapshot.ok_or_else(|| unreadable("does not fit its scenario".to_owned()))?;
        if is_whole {
            let plan = plan.capturing_all(state.settings.pcap);
            let network = Network::restore(&scenario, &plan, &snapshot.network);
            network.map_err(|why| unreadable(format!("does not fit its network: {why}")))?;
        }
        Ok(Self {
            time: checkpoint.time(),
            identity: Hash::of(&blobs.concat()),
            inputs: state.needs.inputs,
            pack,
            reseeded: false,
            branched: false,
            scenario,
            plan,
            folder,
            store,
            settings: state.settings,
            snapshot,
            output: state.output,
        })
    }

    /// The [`Options::kernel_identity`] of the run that took the checkpoint.
    pub fn kernel_identity(&self) -> &str {
        &self.settings.kernel_identity
    }

    pub fn own_kernel_identities(&self) -> &[String] {
        &self.settings.own_kernel_identities
    }

    pub(crate) fn agent_capabilities(&self) -> u64 {
        self.settings.agent_capabilities
    }

    /// Makes this a branch, in which the network and the guests' kernels draw from `seed`.
    pub fn reseed(&mut self, seed: u64) {
        self.scenario.seed = seed;
        (self.reseeded, self.branched) = (true, true);
    }

    /// Makes this a branch, with the events in a file added to the scenario's own.
    pub fn add_events(&mut self, file: &Path) -> Result<(), netlapse_scenario::Error> {
        self.scenario = netlapse_scenario::load_events(file, &self.scenario, self.time)?;
        self.branched = true;
        Ok(())
    }

    /// The options with the kernel, captures and replay of the run that took the checkpoint.
    pub(crate) fn inherit(&self, options: &Options) -> Options {
        let settings = &self.settings;
        let kernel = Some(settings.kernel_path.path()).filter(|it| File::open(it).is_ok());
        Options {
            kernel: kernel.unwrap_or(&self.folder).to_owned(),
            kernel_identity: settings.kernel_identity.clone(),
            own_kernels: (settings.own_kernel_paths.iter().map(|it| it.path().into())).collect(),
            own_kernel_identities: settings.own_kernel_identities.clone(),
            pcap: settings.pcap,
            pack: self.pack.clone(),
            // A branch would part from the recording, so it measures again.
            replay: (settings.replaying && !self.branched).then(|| UNPACKED.into()),
            ..options.clone()
        }
    }

    /// How much memory the hosts' pages take.
    pub(crate) fn memory(&self, share: &Share) -> Result<u64, Error> {
        let checkpoint = self.store.last()?;
        let filled = |host| -> u64 {
            let memory = checkpoint.memory(host);
            memory.extents().iter().map(|it| it.end - it.start).sum()
        };
        let own = share.of(0..checkpoint.hosts().len()).into_iter();
        Ok(own.map(|id| filled(&checkpoint.hosts()[id])).sum())
    }

    /// The output folders that guests must not see, besides the new one.
    pub(crate) fn hidden(&self) -> Vec<PathBuf> {
        let earlier = self.settings.hidden.iter().map(|it| it.path());
        let earlier = earlier.filter(|it| *it != self.folder && it.exists());
        let all = [self.folder.as_path()].into_iter().chain(earlier);
        all.map(Path::to_owned).collect()
    }

    /// Unpacks the kernel, the agent and any recording into `out`.
    pub(crate) fn programs(&self, options: &Options, out: &Path) -> Result<Programs, Error> {
        let (checkpoint, threads) = (self.store.last()?, options.threads());
        let (unpacked, share) = (out.join(UNPACKED), options.share());
        let unpack = |name: &str, path: &Path| -> Result<(), Error> {
            let file = create(path).map_err(|cause| {
                netlapse_content::Error::io(format!("write {}", path.display()), cause)
            })?;
            Ok(checkpoint.restore_into(&[(checkpoint.blob(name)?, &file)], threads)?)
        };
        for (id, node, host) in self.scenario.hosts() {
            if options.replay.is_some() && share.holds(id) && is_measured(host) {
                let log = bursts::log_path(&unpacked, &node.name);
                unpack(&blobs::recording(&node.name), &log)?;
            }
        }
        // A file, since not every machine lets a memfd be executed.
        let kernel = unpacked.join("vmlinux");
        unpack(KERNEL, &kernel)?;
        let agent = checkpoint.read_blob(AGENT, threads)?;
        let mut own = Vec::new();
        for index in 0..self.scenario.kernels.len() {
            own.push(unpacked.join(format!("vmlinux{index}")));
            unpack(&blobs::own_kernel(index), &own[index])?;
        }
        Ok(Programs::load(&kernel, &agent)?.with_own_kernels(&own)?)
    }
}

fn create(path: &Path) -> io::Result<File> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    let mut options = File::options();
    options.write(true).create_new(true).mode(0o700).open(path)
}
