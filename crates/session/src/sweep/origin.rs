//! What every run of a sweep starts from: a scenario, or a checkpoint.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use netlapse_engine::{Ending, OnStart, Options, Resumption};
use netlapse_inputs::hash_file;
use netlapse_inputs::pack::is_pack;
use netlapse_report::Summary;
use netlapse_scenario::{Overrides, Scenario};

use super::grid::Point;
use super::settings::Settings;
use crate::context::Context;
use crate::folder::{self, FolderError, OutputFolder};
use crate::inputs::Inputs;
use crate::run::keep_boot_log;
use crate::start::{Start, plan};
use crate::status::{Failure, Status};
use crate::words::operand;

/// The things that results depend on, each with a value that changes when it does.
pub type Fingerprints = BTreeMap<String, String>;

/// The fingerprint of the checkpoint, which is empty if the runs start at time zero.
pub const START: &str = "the checkpoint to start from";

/// Leads the name of a file's fingerprint.
pub const FILE: &str = "the file ";
pub const FOLDER: &str = "the scenario's folder";

pub enum Origin {
    File {
        path: PathBuf,
    },
    /// The folder is as the user named it.
    Checkpoint(PathBuf, Box<Resumption>),
}

impl Origin {
    pub fn open(settings: &Settings) -> Result<Self, Failure> {
        let load = |file: &PathBuf| netlapse_scenario::load(file, &Default::default());
        let Some(folder) = &settings.from else {
            let path = settings.file.clone().expect("it is required");
            if path.exists() && !path.is_file() {
                let why = "is not a regular file, which each run must read again";
                return Err(Status::Usage.because(format!("{} {why}", path.display())));
            }
            if is_pack(&path) {
                let why = "is a pack; `run` takes it, with any --seed";
                return Err(Status::Usage.because(format!("{} {why}", path.display())));
            }
            return Ok(Self::File { path });
        };
        let from = Resumption::open(folder, settings.at, &[])?;
        if let Some(file) = &settings.file
            && load(file)?.sources[0].text != from.scenario.sources[0].text
        {
            return Err(Status::Usage.because(format!(
                "{} is not the scenario that {} ran; leave it out to go on with that one",
                file.display(),
                folder.display()
            )));
        }
        Ok(Self::Checkpoint(folder.clone(), Box::new(from)))
    }

    pub fn add_inputs(&self, scenario: &Scenario, inputs: &mut Inputs) {
        inputs.add_scenario(scenario);
        match self {
            Self::File { path, .. } => inputs.add_file(path),
            Self::Checkpoint(_, from) => inputs.resumed = Some(from.folder.clone()),
        }
    }

    /// Fails if a point's runs would not reach time zero, and so must not replace anything.
    pub fn reach_time_zero(
        &self,
        point: &Point,
        output: &OutputFolder,
        context: &Context<'_>,
    ) -> Result<(), Failure> {
        let out = output.staging().join("trial");
        fs::create_dir(&out).map_err(|cause| FolderError::Io(out.clone(), cause))?;
        let mut options = Options {
            out: out.clone(),
            hidden: vec![output.path().to_owned()],
            on_start: Some(OnStart(Arc::new(|| Err(Ending::Interrupted)))),
            ..Options::default()
        };
        let outcome = match self {
            Self::Checkpoint(_, from) => from.run(&options, context.control)?,
            Self::File { .. } => {
                let origin = Start::new(self.load(point)?)?.origin;
                origin.add_kernel(&mut options, context)?;
                origin.execute(&options, context.control, None)?
            }
        };
        if outcome.ending == Ending::Interrupted && !context.control.is_interrupted() {
            return Ok(folder::remove(&out).map_err(FolderError::at(&out))?);
        }
        let mut summary = Summary::default();
        summary.record(outcome, Duration::ZERO);
        keep_boot_log(&mut summary, &out);
        let (status, kept) = (Status::of(summary.ending, false), output.given().display());
        let note = format!("no run reached time zero, so {kept} is as it was");
        context.observer.note(&note);
        Err(status.because(summary.error.as_deref().unwrap_or("interrupted")))
    }

    /// Checks a point, and returns its scenario.
    pub fn load(&self, point: &Point) -> Result<Scenario, Failure> {
        let from = match self {
            Self::Checkpoint(_, from) => from,
            Self::File { path, .. } => {
                let (seed, sets) = (None, point.sets.clone());
                return Ok(plan(netlapse_scenario::load(path, &Overrides { seed, sets })?)?.0);
            }
        };
        let (events, name) = (self.events(point)?, Path::new("--set"));
        let events = events.as_deref().unwrap_or("[]");
        Ok(netlapse_scenario::parse_events(
            events,
            name,
            &from.scenario,
            from.time,
        )?)
    }

    /// The text of the events that give a checkpoint the point's values, if it needs any.
    pub fn events(&self, point: &Point) -> Result<Option<String>, Failure> {
        let (Self::Checkpoint(_, from), false) = (self, point.sets.is_empty()) else {
            return Ok(None);
        };
        let events = point.sets.iter().map(|flag| {
            event(flag, from).ok_or_else(|| {
                Status::Usage.because(format!(
                    "--set {flag}: from a checkpoint, only `links.NAME.KEY` and `events=[...]` can be set"
                ))
            })
        });
        let mut events = events.collect::<Result<Vec<_>, _>>()?;
        events.retain(|it| !it.is_empty());
        Ok(Some(format!("[\n{}\n]\n", events.join(",\n"))))
    }

    /// The arguments that make netlapse do one run. `events` holds [`Origin::events`].
    pub fn command(&self, point: &Point, seed: Option<u64>, events: &Path) -> Vec<OsString> {
        let mut words: Vec<OsString> = match self {
            Self::File { path, .. } => {
                let sets = point.sets.iter().flat_map(|it| ["--set".into(), it.into()]);
                ["run".into(), operand(path)]
                    .into_iter()
                    .chain(sets)
                    .collect()
            }
            Self::Checkpoint(folder, from) => {
                let at = from.time.to_string();
                let mut words = vec!["resume".into(), operand(folder), "--at".into(), at.into()];
                if !point.sets.is_empty() {
                    words.extend(["--events".into(), operand(events)]);
                }
                words
            }
        };
        words.extend(
            seed.iter()
                .flat_map(|it| ["--seed".into(), it.to_string().into()]),
        );
        words
    }

    /// Adds what a point's scenario was made of, but for its data files.
    pub fn add_fingerprints(&self, scenario: &Scenario, prints: &mut Fingerprints) {
        let hash = |text: &str| blake3::hash(text.as_bytes()).to_string();
        let mut add = |name: &str, value: &dyn Fn() -> String| {
            prints.entry(name.to_owned()).or_insert_with(value);
        };
        add("the scenario", &|| hash(&scenario.sources[0].text));
        add(FOLDER, &|| scenario.folder.display().to_string());
        add("the version of netlapse", &|| {
            env!("CARGO_PKG_VERSION").to_owned()
        });
        add(START, &|| match self {
            Self::File { .. } => String::new(),
            Self::Checkpoint(_, from) => {
                let kernel = from.kernel_identity();
                describe_start(from.time.as_secs_f64(), from.scenario.seed, kernel)
            }
        });
        if let Self::Checkpoint(_, from) = self {
            let texts = from.scenario.sources.iter().map(|source| &*source.text);
            let all = Vec::from_iter(texts).join("\0");
            add("the checkpoint's scenario", &|| hash(&all));
            add("the checkpoint's state", &|| from.identity.to_string());
        }
        for image in scenario.hosts().filter_map(|it| it.2.image.as_ref()) {
            let (path, name) = (image.source.path.display(), image.source.name.as_deref());
            let key = image.root().file_name().unwrap_or_default();
            let name = name.map(|it| format!("{it} in ")).unwrap_or_default();
            add(&format!("the image {name}{path}"), &|| {
                key.display().to_string()
            });
        }
    }
}

pub fn describe_start(seconds: f64, seed: u64, kernel: &str) -> String {
    format!("at {seconds} s with seed {seed} on {kernel}")
}

/// That of a file, by its path from the scenario's `folder`.
pub fn file_print(folder: &Path, file: &Path) -> (String, String) {
    let name = file.strip_prefix(folder).unwrap_or(file).display();
    let hash = hash_file(&folder.join(file)).map(|it| it.to_string());
    (format!("{FILE}{name}"), hash.unwrap_or_default())
}

/// A flag as the items of a YAML list in brackets.
fn event(flag: &str, from: &Resumption) -> Option<String> {
    let (path, value) = flag.split_once('=')?;
    if path == "events" {
        let items = value.strip_prefix('[')?.strip_suffix(']')?;
        return Some(items.trim().trim_end_matches(',').to_owned());
    }
    let quoted = |text: &str| serde_json::Value::from(text).to_string();
    let (link, key) = path.strip_prefix("links.")?.rsplit_once('.')?;
    let setting = match value.starts_with(['[', '{', '"', '\'']) {
        true => format!("{{{key}: {value}}}"),
        false => format!("{{{key}: {}}}", quoted(value)),
    };
    let (link, setting) = match link.rsplit_once('.') {
        Some((link, way @ ("forward" | "reverse"))) => (link, format!("{{{way}: {setting}}}")),
        _ => (link, setting),
    };
    let links: Vec<_> = match link {
        "*" => from
            .scenario
            .links
            .iter()
            .map(|it| quoted(&it.name))
            .collect(),
        _ => vec![quoted(link)],
    };
    let (at, links) = (from.time, links.join(", "));
    Some(format!("{{at: {at}, link: [{links}], set: {setting}}}"))
}
