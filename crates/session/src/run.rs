//! Claim, run, conclude. Every kind of run goes through here.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use netlapse_engine::{self as engine, Driver, Ending, OnStart, Options, Outcome, Pace, Schedule};
use netlapse_inputs::Name;
use netlapse_report::{KernelIdentity, Summary, boot_log, closing_table, failures, html};
use netlapse_scenario::Scenario;
use netlapse_units::{Span, Time};

use crate::context::Context;
use crate::folder::{
    CONTROL_LOG, Claim, FolderError, OutputFolder, RECIPE, SUMMARY, TRAILS, Written, default_path,
    is_of_sweep,
};
use crate::inputs::Inputs;
use crate::packed::{Packed, note_on_missed};
use crate::properties;
use crate::recipe::{self, Fork, Recipe};
use crate::start::{Origin, Start};
use crate::status::{Failure, Status};

/// How to run. Those that the engine's [`Options`] have too mean the same here.
#[derive(Debug, Clone, Default)]
pub struct Settings {
    /// The output folder; by default it is called after the scenario.
    pub out: Option<PathBuf>,
    /// Deletes an earlier run in it even if that holds checkpoints.
    pub replace: bool,
    /// A sweep has started it, so its folder may be one of a sweep's.
    pub is_of_sweep: bool,
    pub replay: Option<PathBuf>,
    pub pcap: bool,
    pub workers: Option<NonZeroUsize>,
    pub pace: Option<Pace>,
    pub checkpoints: Schedule,
    pub watch_memory: Option<Span>,
    pub split_windows: Option<u64>,
    pub lacking: Vec<String>,
}

/// A run that has ended, one way or another.
#[derive(Debug)]
pub struct Conclusion {
    pub summary: Summary,
    /// The output folder as the user named it. `None` if the run never reached time zero, and an
    /// earlier one has kept the folder.
    pub out: Option<PathBuf>,
    /// Why there is no `summary.json`, where there should be.
    unwritten: Option<Failure>,
    /// The group of each node that is in one.
    groups: BTreeMap<String, String>,
}

impl Settings {
    pub(crate) fn check(&self, start: &Start) -> Result<(), Failure> {
        self.checkpoints
            .check(start.time(), start.scenario().until)?;
        Ok(engine::check_pace(start.scenario(), self.pace)?)
    }

    pub(crate) fn options(&self, out: PathBuf) -> Options {
        Options {
            out,
            pcap: self.pcap,
            workers: self.workers,
            pace: self.pace,
            checkpoints: self.checkpoints.clone(),
            watch_memory: self.watch_memory,
            split_windows: self.split_windows,
            lacking: self.lacking.clone(),
            ..Options::default()
        }
    }
}

/// A run that has claimed its folder.
pub(crate) struct Run<'a> {
    pub options: Options,
    pub folder: Arc<OutputFolder>,
    summary: Summary,
    sources: Vec<Name>,
    pub context: &'a Context<'a>,
    pub driven_from: Option<Time>,
    /// The pack whose run this is to repeat.
    pub repeats: Option<&'a Packed>,
}

impl<'a> Run<'a> {
    /// By default, the folder is called after `name`.
    pub fn claim(
        start: &Start,
        name: &str,
        settings: &Settings,
        context: &'a Context<'a>,
    ) -> Result<Self, Failure> {
        let path = settings.out.clone().unwrap_or_else(|| default_path(name));
        if !settings.is_of_sweep && is_of_sweep(&path) {
            return Err(FolderError::OtherKind(path, "within a sweep's").into());
        }
        let mut inputs = Inputs::default();
        start.add_inputs(&mut inputs);
        let recording = start.packed.as_ref().and_then(Packed::recording);
        let folder = Arc::new(OutputFolder::claim(&Claim {
            path: &path,
            is_sweep: false,
            replace: settings.replace,
            replay: settings.replay.as_deref().or(recording.as_deref()),
            inputs: &inputs,
            observer: &context.observer,
        })?);
        let (taken, streams) = (folder.clone(), Written::streams(start.scenario()));
        let take = move || Ok(taken.take_for_run(&streams).map_err(Failure::from)?);
        Ok(Self {
            options: Options {
                hidden: vec![folder.path().to_owned()],
                on_start: Some(OnStart(Arc::new(take))),
                also_saved: vec![CONTROL_LOG.into()],
                pack: start.packed.as_ref().map(|it| it.pack.clone()),
                replay: folder.recording(),
                ..settings.options(folder.staging())
            },
            summary: start.summary.clone(),
            sources: start.sources(),
            folder,
            context,
            driven_from: None,
            repeats: None,
        })
    }

    pub fn see_through(mut self, origin: &Origin, driver: Option<Driver<'_>>) -> Conclusion {
        match origin.add_kernel(&mut self.options, self.context) {
            Ok(()) => self.execute(origin, driver),
            Err(failure) => self.give_up(failure.into(), Some(origin.scenario())),
        }
    }

    /// The options must have their kernel.
    pub fn execute(mut self, origin: &Origin, driver: Option<Driver<'_>>) -> Conclusion {
        let (scenario, observer) = (origin.scenario(), &self.context.observer);
        self.summary.kernel = KernelIdentity::parse(&self.options.kernel_identity);
        let own = scenario.hosts().filter_map(|(_, node, host)| {
            let identity = self.options.own_kernel_identities.get(host.kernel?)?;
            Some((node.name.clone(), KernelIdentity::parse(identity)?))
        });
        self.summary.own_kernels = own.collect();
        let (folder, draft) = (Arc::downgrade(&self.folder), self.summary.clone());
        observer.guard(Box::new(move |why| {
            let mut summary = draft.clone();
            summary.end(Ending::Failed(why));
            let _ = folder.upgrade().map(|it| leave_summary(&it, &summary));
        }));

        let (listener, standstills) = (Arc::clone(observer), self.context.control.standstills());
        standstills.listen(move |standstill| listener.note(&standstill.to_string()));

        let watched = driver
            .is_none()
            .then(|| observer.watch(scenario.host_count()));
        let began = Instant::now();
        let result = origin.execute(&self.options, self.context.control, driver);
        let wall = began.elapsed();
        drop(watched);
        let outcome = match result {
            Ok(outcome) => outcome,
            Err(error) => return self.give_up(error.into(), Some(scenario)),
        };
        self.note_missed_checkpoints(&outcome);
        if let Some(Err(error)) = self
            .folder
            .is_taken()
            .then(|| self.leave_records(origin, &outcome))
        {
            observer.note(&error.to_string());
        }
        let missed = outcome.inputs.as_ref().and_then(note_on_missed);
        self.summary.record(outcome, wall);
        let unlike = self.repeats.and_then(|it| it.note_on(&self.summary));
        missed
            .iter()
            .chain(&unlike)
            .for_each(|it| observer.note(it));
        match self.folder.is_taken() {
            true => self.summary.measure(scenario, self.folder.path()),
            false => self.summary.measure(scenario, &self.folder.staging()),
        }
        if self.folder.is_taken() {
            match properties::judge(scenario, &self.folder) {
                Ok(properties) => self.summary.judge(properties),
                Err(failure) if self.summary.ending.is_natural() => {
                    self.summary.end(failure.into())
                }
                Err(_) => {}
            }
        }
        self.conclude(Some(scenario))
    }

    /// Ends a run that the engine never began.
    pub fn give_up(mut self, ending: Ending, scenario: Option<&Scenario>) -> Conclusion {
        self.summary.end(ending);
        self.conclude(scenario)
    }

    fn conclude(mut self, scenario: Option<&Scenario>) -> Conclusion {
        let (folder, observer) = (&self.folder, &self.context.observer);
        let left = leave_summary(folder, &self.summary);
        if !folder.is_taken() {
            keep_boot_log(&mut self.summary, &folder.staging());
        }
        match (&left, scenario) {
            (Ok(false), _) => observer.note(&format!(
                "the run did not reach time zero, so {} still holds the earlier one",
                folder.given().display()
            )),
            (Ok(true), Some(scenario)) => {
                if let Err(error) = html::write_run(folder.path(), &self.summary, scenario) {
                    observer.note(&error.to_string());
                }
            }
            _ => {}
        }
        Conclusion {
            summary: self.summary,
            out: folder.is_taken().then(|| folder.given().to_owned()),
            unwritten: left.err().map(Failure::from),
            groups: scenario.map(groups).unwrap_or_default(),
        }
    }

    /// What `pack` and `diff` go by.
    fn leave_records(&self, origin: &Origin, outcome: &Outcome) -> Result<(), FolderError> {
        if let Some(inputs) = &outcome.inputs {
            self.folder.write_json(netlapse_inputs::FILE, inputs)?;
        }
        let fork = origin.checkpoint().map(|from| Fork {
            folder: Name::new(&from.folder),
            time: from.time,
            identity: from.identity,
            reseeded: from.reseeded,
            branched: from.branched,
        });
        self.folder
            .write(TRAILS, |file| recipe::write(&outcome.trails, file))?;
        self.folder.write(RECIPE, |file| {
            recipe::write(
                &Recipe::new(
                    origin.scenario(),
                    fork,
                    self.driven_from,
                    self.sources.clone(),
                )?,
                file,
            )
        })
    }

    fn note_missed_checkpoints(&self, outcome: &Outcome) {
        let (end, schedule) = (outcome.virtual_time, &self.options.checkpoints);
        let first_periodic = schedule.every.map(|every| Time::ZERO + every);
        let asked = schedule.at.iter().copied().chain(first_periodic);
        if let (Ending::Finished | Ending::Until, Some(missed)) =
            (&outcome.ending, asked.filter(|&at| at > end).min())
        {
            let note = format!("the run ended at {end}, before the checkpoint at {missed}");
            self.context.observer.note(&note);
        }
        if let (Ending::Finished | Ending::Until, Some((missed, ..))) = (
            &outcome.ending,
            (self.options.duties.moves.iter()).find(|it| it.0 >= end),
        ) {
            let note = format!("the run ended at {end}, before the migration at {missed}");
            self.context.observer.note(&note);
        }
    }
}

/// Returns false if the folder stays an earlier run's. With none, even a refused run may have it.
fn leave_summary(folder: &OutputFolder, summary: &Summary) -> Result<bool, FolderError> {
    if !folder.is_taken() {
        if folder.has_earlier() {
            return Ok(false);
        }
        folder.take_for_remains()?;
    }
    // Without it, the next run goes by times alone.
    let _ = folder.note_left();
    folder.write_json(SUMMARY, summary).map(|()| true)
}

/// Adds to the error what only the `staging` folder knows, before that goes.
pub(crate) fn keep_boot_log(summary: &mut Summary, staging: &Path) {
    let log = boot_log(summary, staging);
    summary.error.iter_mut().for_each(|error| *error += &log);
}

fn groups(scenario: &Scenario) -> BTreeMap<String, String> {
    let mut groups = BTreeMap::new();
    for group in &scenario.groups {
        for &member in &group.members {
            groups.insert(scenario.nodes[member].name.clone(), group.name.clone());
        }
    }
    groups
}

impl Conclusion {
    pub fn status(&self) -> Result<Status, Failure> {
        let of_run = Status::of(self.summary.ending, self.summary.ok);
        self.unwritten.clone().map_or(Ok(of_run), Err)
    }

    /// The closing table, if there are results to show.
    pub fn table(&self) -> Option<String> {
        let out = self
            .out
            .as_ref()
            .filter(|_| self.summary.digest.is_some())?;
        let groups = self.groups.iter().map(|(node, group)| (&**node, &**group));
        Some(closing_table(&self.summary, &groups.collect(), out))
    }

    /// What went wrong, for standard error. It is empty if all went well.
    pub fn failures(&self) -> String {
        match (&self.out, &self.summary.error) {
            (Some(out), _) => failures(&self.summary, out),
            (None, Some(error)) => format!("error: {error}\n"),
            (None, None) => String::new(),
        }
    }
}
