//! What a run starts from: a scenario, or a checkpoint.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use netlapse_content::{self as content, FOLDER, Store};
use netlapse_engine::{self as engine, Control, Driver, Options, Outcome, Resumption};
use netlapse_inputs::Name;
use netlapse_inputs::pack::is_pack;
use netlapse_net::Plan;
use netlapse_report::{KernelIdentity, ResumedFrom, Summary};
use netlapse_scenario::{Overrides, Scenario, noting_files};
use netlapse_units::Time;

use crate::context::Context;
use crate::folder::RECIPE;
use crate::inputs::Inputs;
use crate::packed::{ORIGIN, Packed};
use crate::privacy::is_private;
use crate::recipe::{self, Recipe};
use crate::status::{Failure, Status};

/// How a run is to part from the one that took its checkpoint.
#[derive(Debug, Clone, Default)]
pub struct Branch {
    pub seed: Option<u64>,
    /// A file of further events.
    pub events: Option<PathBuf>,
}

pub(crate) enum Origin {
    Scenario(Box<(Scenario, Plan)>),
    Checkpoint(Box<Resumption>),
}

/// It has been read and checked, and has changed nothing.
pub struct Start {
    pub(crate) origin: Origin,
    /// The first draft of the run's.
    pub(crate) summary: Summary,
    /// What the output folder is called after, by default.
    pub(crate) name: String,
    /// The scenario's file, or that of the added events.
    file: Option<PathBuf>,
    /// The data files that it names.
    data: BTreeSet<PathBuf>,
    pub(crate) packed: Option<Packed>,
}

/// Works out a scenario's addresses.
pub fn plan(scenario: Scenario) -> Result<(Scenario, Plan), Failure> {
    let plan = Plan::new(&scenario).map_err(|it| scenario.error_at(it.place, it.message))?;
    Ok((scenario, plan))
}

impl Start {
    /// Reads a pack or a scenario, if there is a `folder` as if it lay in that.
    pub fn load(
        file: &Path,
        folder: Option<&Path>,
        overrides: &Overrides,
    ) -> Result<Self, Failure> {
        if is_pack(file) {
            if folder.is_some() || !overrides.sets.is_empty() {
                return Err(
                    Status::Usage.because("--set and --folder go with a scenario, not with a pack")
                );
            }
            return Self::unpack(file, overrides.seed);
        }
        let (scenario, data) = noting_files(|| match folder {
            Some(folder) => netlapse_scenario::load_into(file, folder, overrides),
            None => netlapse_scenario::load(file, overrides),
        });
        let file = Some(file.to_owned());
        Ok(Self {
            file,
            data,
            ..Self::new(scenario?)?
        })
    }

    /// Starts as the packed run did.
    fn unpack(file: &Path, seed: Option<u64>) -> Result<Self, Failure> {
        let mut packed = Packed::open(file, true)?;
        let mut scenario = packed.recipe.scenario()?;
        packed.is_original = seed.is_none_or(|it| it == scenario.seed);
        let name = scenario.name.clone();
        let start = match &packed.recipe.from {
            Some(fork) => {
                let (pack, at) = (&packed.pack, Some(fork.time));
                let mut from = Resumption::open_packed(pack, &pack.folder.join(ORIGIN), at, &[])?;
                let seed = seed.or(fork.reseeded.then_some(scenario.seed));
                scenario.seed = from.scenario.seed;
                (from.scenario, from.branched) = (scenario, fork.branched);
                Self::resume(from, &Branch { seed, events: None })?
            }
            None => {
                scenario.seed = seed.unwrap_or(scenario.seed);
                Self::new(scenario)?
            }
        };
        let (file, packed) = (Some(file.to_owned()), Some(packed));
        // A pack must not choose where the output goes.
        let name = Path::new(&name).file_name().unwrap_or("pack".as_ref());
        let name = name.to_string_lossy().into_owned();
        Ok(Self {
            name,
            file,
            packed,
            ..start
        })
    }

    /// Goes on from a checkpoint in an output folder or a pack. It acts as if the CPU had none of
    /// the features in `lacking`.
    pub fn reopen(
        source: &Path,
        at: Option<Time>,
        lacking: &[String],
        branch: &Branch,
    ) -> Result<Self, Failure> {
        if !is_pack(source) {
            return Self::resume(Resumption::open(source, at, lacking)?, branch);
        }
        let mut packed = Packed::open(source, branch.seed.is_none() && branch.events.is_none())?;
        packed.is_repeated = false;
        let pack = &packed.pack;
        if !pack.folder.join(FOLDER).exists() {
            let why = format!(
                "{} holds no checkpoint; `pack --at` adds one",
                source.display()
            );
            return Err(Status::Usage.because(why));
        }
        let from = Resumption::open_packed(pack, &pack.folder, at, lacking)?;
        Ok(Self {
            name: branch.name(&source.with_extension("")),
            packed: Some(packed),
            ..Self::resume(from, branch)?
        })
    }

    pub fn new(scenario: Scenario) -> Result<Self, Failure> {
        Ok(Self {
            summary: Summary::new(&scenario.name, scenario.seed),
            name: scenario.name.clone(),
            origin: Origin::Scenario(Box::new(plan(scenario)?)),
            file: None,
            data: BTreeSet::new(),
            packed: None,
        })
    }

    /// Goes on from a checkpoint.
    pub fn resume(mut from: Resumption, branch: &Branch) -> Result<Self, Failure> {
        let own_seed = from.scenario.seed;
        let mut summary = Summary::new(&from.scenario.name, branch.seed.unwrap_or(own_seed));
        summary.kernel = KernelIdentity::parse(from.kernel_identity());
        summary.resumed_from = Some(ResumedFrom {
            folder: from.folder.to_string_lossy().into_owned(),
            virtual_seconds: from.time.as_secs_f64(),
            seed: own_seed,
            reseeded: branch.seed.is_some(),
            events: (branch.events.as_ref()).map(|it| it.to_string_lossy().into_owned()),
        });
        if let Some(seed) = branch.seed {
            from.reseed(seed);
        }
        let (added, data) =
            noting_files(|| branch.events.iter().try_for_each(|it| from.add_events(it)));
        added?;
        Ok(Self {
            name: branch.name(&from.folder),
            origin: Origin::Checkpoint(Box::new(from)),
            file: branch.events.clone(),
            data,
            packed: None,
            summary,
        })
    }

    /// Goes on from the last checkpoint in `folder` that is not after `time`.
    pub fn resume_before(
        folder: &Path,
        time: Option<Time>,
        branch: &Branch,
    ) -> Result<Self, Failure> {
        Self::reopen(folder, last_before(folder, time).or(time), &[], branch)
    }

    /// The same for a pack, which starts as its run did if it has no checkpoint before `time`.
    pub fn unpack_before(
        file: &Path,
        time: Option<Time>,
        seed: Option<u64>,
    ) -> Result<Self, Failure> {
        let start = Self::unpack(file, seed)?;
        let folder = start
            .packed
            .as_ref()
            .filter(|_| seed.is_none() && time.is_some());
        match folder.and_then(|it| last_before(&it.pack.folder, time)) {
            Some(at) => Self::reopen(file, Some(at), &[], &Branch::default()),
            None => Ok(start),
        }
    }

    pub fn scenario(&self) -> &Scenario {
        self.origin.scenario()
    }

    pub fn time(&self) -> Time {
        self.origin
            .checkpoint()
            .map_or(Time::ZERO, |from| from.time)
    }

    /// The private files whose contents a pack of the run would hold in its scenario.
    pub(crate) fn sources(&self) -> Vec<Name> {
        // A scenario's own folder guards nothing, also where it names another for its guests.
        let file = self.file.iter().flat_map(|it| it.canonicalize());
        let file = file.filter(|it| is_private(it, it));
        let data = self.data.iter().flat_map(|it| it.canonicalize());
        let own = file.chain(data.filter(|it| is_private(it, &self.scenario().folder)));
        let earlier = self.origin.checkpoint().map(|it| it.folder.join(RECIPE));
        let earlier = earlier.and_then(|it| recipe::read::<Recipe>(&it).ok().flatten());
        let earlier = earlier.into_iter().flat_map(|it| it.sources);
        own.map(Name::new).chain(earlier).collect()
    }

    pub(crate) fn add_inputs(&self, inputs: &mut Inputs) {
        if self.packed.is_none() {
            inputs.add_scenario(self.scenario());
        }
        self.file
            .iter()
            .chain(&self.data)
            .for_each(|file| inputs.add_file(file));
        inputs.resumed = self.origin.checkpoint().map(|from| from.folder.clone());
    }
}

/// The time of the last checkpoint in `folder` that is not after `time`.
fn last_before(folder: &Path, time: Option<Time>) -> Option<Time> {
    match Store::open(&folder.join(FOLDER), time) {
        Ok(_) => time,
        Err(content::Error::NoCheckpointAt { before, .. }) => before,
        Err(_) => None,
    }
}

impl Origin {
    pub fn scenario(&self) -> &Scenario {
        match self {
            Self::Scenario(loaded) => &loaded.0,
            Self::Checkpoint(from) => &from.scenario,
        }
    }

    pub fn checkpoint(&self) -> Option<&Resumption> {
        match self {
            Self::Scenario(_) => None,
            Self::Checkpoint(from) => Some(from),
        }
    }

    /// Adds the guest kernel to the options. A checkpoint or a pack brings its own.
    pub fn add_kernel(&self, options: &mut Options, context: &Context<'_>) -> Result<(), Failure> {
        if let Some(from) = self.checkpoint() {
            options.kernel_identity = from.kernel_identity().to_owned();
            options.own_kernel_identities = from.own_kernel_identities().to_vec();
            return Ok(());
        }
        if let Some(pack) = &options.pack {
            options.kernel_identity.clone_from(&pack.manifest.kernel);
            (options.own_kernel_identities).clone_from(&pack.manifest.own_kernels);
            (options.kernel, options.own_kernels) = engine::packed_kernels(pack);
            return Ok(());
        }
        let named = |kernel: netlapse_kernel::Kernel| {
            let (release, hash) = (kernel.release, kernel.hash);
            (kernel.path, KernelIdentity { release, hash }.to_string())
        };
        (options.kernel, options.kernel_identity) = named(context.kernel()?);
        let own = context.own_kernels(self.scenario())?.into_iter();
        (options.own_kernels, options.own_kernel_identities) = own.map(named).unzip();
        Ok(())
    }

    pub fn execute(
        &self,
        options: &Options,
        control: &Control,
        driver: Option<Driver<'_>>,
    ) -> Result<Outcome, engine::Error> {
        match (self, driver) {
            (Self::Scenario(it), None) => engine::run(&it.0, &it.1, options, control),
            (Self::Scenario(it), Some(by)) => engine::drive(&it.0, &it.1, options, control, by),
            (Self::Checkpoint(from), None) => from.run(options, control),
            (Self::Checkpoint(from), Some(by)) => from.drive(options, control, by),
        }
    }
}

impl Branch {
    /// `web.out` gives `web-resumed`, or `web-outage-seed7` for a branch.
    fn name(&self, original: &Path) -> String {
        let name = original.file_name().unwrap_or_default().to_string_lossy();
        let name = name.strip_suffix(".out").unwrap_or(&name);
        let events = self.events.as_ref().and_then(|it| it.file_stem());
        let events = events.map(|stem| stem.to_string_lossy().into_owned());
        let seed = self.seed.map(|seed| format!("seed{seed}"));
        let changes: Vec<_> = events.into_iter().chain(seed).collect();
        match changes.is_empty() {
            true => format!("{name}-resumed"),
            false => format!("{name}-{}", changes.join("-")),
        }
    }
}
