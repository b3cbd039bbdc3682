//! Gathers what a run needs.

use std::fs;
use std::path::{Path, PathBuf};

use netlapse_content::FOLDER;
use netlapse_engine::{Resumption, pack_programs};
use netlapse_inputs::pack::{Contents, Draft, RECIPE_MEMBER};
use netlapse_inputs::{Manifest, Name, list};
use netlapse_scenario::Scenario;
use netlapse_units::Time;

use super::privacy::{private_files, real};
use super::probe;
use crate::context::Context;
use crate::finished::Finished;
use crate::folder::{CONTROL_LOG, MARKER, RECORDING};
use crate::packed::ORIGIN;
use crate::recipe::{self, Fork};
use crate::status::{Failure, Status};

/// The fields are the flags of `netlapse pack`.
#[derive(Debug, Clone)]
pub struct Settings {
    pub run: PathBuf,
    pub out: PathBuf,
    pub at: Option<Time>,
    pub with: Vec<String>,
    pub private: bool,
}

/// What a pack has taken.
#[derive(Debug)]
pub struct Receipt {
    /// The machine's files, with their sizes.
    pub files: Vec<(PathBuf, u64)>,
    /// All else, in words.
    pub others: Vec<String>,
    pub size: u64,
}

pub fn pack(settings: &Settings, context: &Context<'_>) -> Result<Receipt, Failure> {
    let packed = gather(Finished::open(&settings.run)?, settings, context);
    let run = settings.run.display();
    packed.map_err(|it| {
        it.status
            .because(format!("cannot pack {run}: {}", it.message))
    })
}

fn gather(run: Finished, settings: &Settings, context: &Context<'_>) -> Result<Receipt, Failure> {
    let (Some(mut inputs), Some(mut recipe)) = (run.inputs, run.recipe) else {
        let why = "its guest kernel did not record its inputs; run it again with this netlapse";
        return Err(Status::Usage.because(why));
    };
    if !inputs.origin.changed.is_empty() {
        return Err(Status::Usage.because("its files changed while it ran"));
    }
    let changed =
        |how| Status::Machine.because(format!("files that its guests read have changed:{how}"));
    inputs.check_files().map_err(changed)?;
    let scenario = recipe.scenario()?;
    probe::add_tools(&mut inputs, &scenario, &settings.with, context)?;
    let private = private_files(&inputs, &scenario, &std::mem::take(&mut recipe.sources));
    if !(private.is_empty() || settings.private) {
        return Err(Status::Usage.because(format!(
            "only their owner may read these files; --private takes them too:\n  {}",
            list(private.iter(), "\n  ")
        )));
    }

    let (mut draft, mut others) = (Draft::new(&inputs), vec!["the scenario".to_owned()]);
    let mut is_repeatable = run.summary.unrepeatable_because.is_empty();
    match &mut recipe.from {
        Some(fork) => {
            add_origin(&mut draft, fork)?;
            others.push(format!(
                "the checkpoint at {} that it went on from",
                fork.time
            ));
        }
        None => {
            pack_programs(&mut draft, &inputs, &scenario)?;
            others.push("the guest kernel".to_owned());
            if add_bursts(&mut draft, &run.folder, &scenario) {
                others.push("its CPU times".to_owned());
                is_repeatable = true;
            }
        }
    }
    if settings.at.is_some() {
        let own = Resumption::open(&run.folder, settings.at, &[])?;
        add_store(&mut draft, "".as_ref(), &own);
        others.push(format!("its checkpoints up to {}", own.time));
    }
    let requests = run.folder.join(CONTROL_LOG);
    if recipe.driven_from.is_some() && requests.exists() {
        draft.add(CONTROL_LOG, Contents::File(requests));
        others.push("its client's requests".to_owned());
    } else if recipe.driven_from.is_some() {
        // Nothing has kept what was typed into its shell.
        is_repeatable = false;
    }
    others.push(format!("the names in {} folders", inputs.folders.len()));

    recipe.digest = run
        .summary
        .digest
        .filter(|_| is_repeatable && run.summary.ending.is_natural());
    let mut bytes = Vec::new();
    recipe::write(&recipe, &mut bytes).map_err(|why| Status::Machine.because(why))?;
    draft.add(RECIPE_MEMBER, Contents::Bytes(bytes));
    let mode = if private.is_empty() { 0o666 } else { 0o600 };
    Ok(Receipt {
        size: draft.write(&settings.out, mode)?,
        files: taken(&inputs),
        others,
    })
}

fn taken(inputs: &Manifest) -> Vec<(PathBuf, u64)> {
    let size =
        |path, hash| fs::metadata(inputs.place_of(path, hash).path()).map_or(0, |it| it.len());
    let files = inputs
        .read_files()
        .map(|(path, hash)| (real(inputs, path), size(path, hash)));
    let mut files = Vec::from_iter(files);
    files.sort();
    files.dedup();
    files
}

fn add_origin(draft: &mut Draft, fork: &mut Fork) -> Result<(), Failure> {
    let from = Resumption::open(fork.folder.path(), Some(fork.time), &[])?;
    if from.identity != fork.identity {
        let folder = from.folder.display();
        return Err(Status::Usage.because(format!("{folder} now holds another run's checkpoints")));
    }
    add_store(draft, ORIGIN.as_ref(), &from);
    fork.folder = Name::new(ORIGIN);
    Ok(())
}

fn add_store(draft: &mut Draft, folder: &Path, from: &Resumption) {
    for file in from.files() {
        let name = folder
            .join(FOLDER)
            .join(file.file_name().unwrap_or_default());
        draft.add(name, Contents::File(file.to_owned()));
    }
}

/// Returns false if the run measured nothing.
fn add_bursts(draft: &mut Draft, run: &Path, scenario: &Scenario) -> bool {
    let logs = scenario
        .hosts()
        .map(|(_, node, _)| format!("hosts/{}/bursts", node.name));
    let names = logs.chain(["bursts.txt".to_owned()]);
    let names = Vec::from_iter(names.filter(|it| run.join(it).exists()));
    let recording = Path::new(RECORDING);
    for name in &names {
        draft.add(recording.join(name), Contents::File(run.join(name)));
        draft.add(recording.join(MARKER), Contents::Bytes(Vec::new()));
    }
    !names.is_empty()
}
