//! What a run starts from: a scenario, or a checkpoint.

use std::path::{Path, PathBuf};

use netlapse_content::{self as content, FOLDER, Store};
use netlapse_engine::{self as engine, Control, Driver, Options, Outcome, Resumption};
use netlapse_net::Plan;
use netlapse_report::{KernelIdentity, ResumedFrom, Summary};
use netlapse_scenario::{Overrides, Scenario};
use netlapse_units::Time;

use crate::context::Context;
use crate::inputs::Inputs;
use crate::status::Failure;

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
}

/// Works out a scenario's addresses.
pub fn plan(scenario: Scenario) -> Result<(Scenario, Plan), Failure> {
    let plan = Plan::new(&scenario).map_err(|it| scenario.error_at(it.place, it.message))?;
    Ok((scenario, plan))
}

impl Start {
    /// Reads a scenario, if there is a `folder` as if it lay in that.
    pub fn load(
        file: &Path,
        folder: Option<&Path>,
        overrides: &Overrides,
    ) -> Result<Self, Failure> {
        let mut start = Self::new(match folder {
            Some(folder) => netlapse_scenario::load_into(file, folder, overrides)?,
            None => netlapse_scenario::load(file, overrides)?,
        })?;
        start.file = Some(file.to_owned());
        Ok(start)
    }

    pub fn new(scenario: Scenario) -> Result<Self, Failure> {
        Ok(Self {
            summary: Summary::new(&scenario.name, scenario.seed),
            name: scenario.name.clone(),
            origin: Origin::Scenario(Box::new(plan(scenario)?)),
            file: None,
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
        if let Some(file) = &branch.events {
            from.add_events(file)?;
        }
        Ok(Self {
            name: branch.name(&from.folder),
            origin: Origin::Checkpoint(Box::new(from)),
            file: branch.events.clone(),
            summary,
        })
    }

    /// Goes on from the last checkpoint in `folder` that is not after `time`.
    pub fn resume_before(
        folder: &Path,
        time: Option<Time>,
        branch: &Branch,
    ) -> Result<Self, Failure> {
        let at = match Store::open(&folder.join(FOLDER), time) {
            Err(content::Error::NoCheckpointAt { before, .. }) => before.or(time),
            _ => time,
        };
        Self::resume(Resumption::open(folder, at, &[])?, branch)
    }

    pub fn scenario(&self) -> &Scenario {
        self.origin.scenario()
    }

    pub fn time(&self) -> Time {
        self.origin
            .checkpoint()
            .map_or(Time::ZERO, |from| from.time)
    }

    pub(crate) fn add_inputs(&self, inputs: &mut Inputs) {
        inputs.add_scenario(self.scenario());
        self.file.iter().for_each(|file| inputs.add_file(file));
        inputs.resumed = self.origin.checkpoint().map(|from| from.folder.clone());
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

    /// Adds the guest kernel to the options. A checkpoint brings its own.
    pub fn add_kernel(&self, options: &mut Options, context: &Context<'_>) -> Result<(), Failure> {
        if let Some(from) = self.checkpoint() {
            options.kernel_identity = from.kernel_identity().to_owned();
            return Ok(());
        }
        let kernel = context.kernel()?;
        let (release, hash) = (kernel.release, kernel.hash);
        options.kernel_identity = KernelIdentity { release, hash }.to_string();
        options.kernel = kernel.path;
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
