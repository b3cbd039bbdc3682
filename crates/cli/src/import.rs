//! `netlapse import`.

use std::fs;
use std::io::Write;
use std::num::NonZeroU16;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use clap::Args;
use netlapse_import::{HEADING, Imported, Options};
use netlapse_scenario::Overrides;
use netlapse_session::plan;
use netlapse_units::Rate;

use crate::args::from_one;
use crate::exit::{Failure, Status};
use crate::terminal::{print, tell};

#[derive(Debug, Args)]
pub struct Arguments {
    /// The other tool's file; its content tells the format
    file: PathBuf,
    /// For Compose: files that override the first [default: compose.override.yaml, beside it]
    overrides: Vec<PathBuf>,
    /// Write the scenario here [default: standard output]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// For a topology: attach N hosts to each router [default: two hosts in all, far apart]
    #[arg(long, value_name = "N", value_parser = from_one::<NonZeroU16>)]
    hosts: Option<NonZeroU16>,
    /// For a topology: attach hosts to these routers only
    #[arg(long, value_name = "ROUTER,...", value_delimiter = ',')]
    at: Vec<String>,
    /// For a topology: the rate of links that state none [default: 1Gbit]
    #[arg(long, value_name = "RATE")]
    rate: Option<Rate>,
    /// For Compose and containerlab: the folder of saved images [default: images, beside the file]
    #[arg(long, value_name = "DIR")]
    images: Option<PathBuf>,
    /// For containerlab: take the images that are not saved from their registries
    #[arg(long)]
    pull: bool,
    /// For Compose: also take the services of this profile; may be repeated
    #[arg(long, value_name = "NAME")]
    profile: Vec<String>,
    /// For Compose: the project's variables; may be repeated [default: .env, beside the file]
    #[arg(long, value_name = "FILE")]
    env_file: Vec<PathBuf>,
}

pub fn import(arguments: &Arguments) -> Result<Status, Failure> {
    let out = arguments.out.as_deref();
    let destination = out.unwrap_or(Path::new("imported.yaml"));
    let options = Options {
        hosts: arguments.hosts,
        at: arguments.at.clone(),
        rate: arguments.rate,
        images: arguments.images.clone(),
        pull: arguments.pull,
        overrides: arguments.overrides.clone(),
        profiles: arguments.profile.clone(),
        env_files: arguments.env_file.clone(),
    };
    let imported = netlapse_import::import(&arguments.file, destination, &options)?;
    match out {
        Some(out) => write(out, &imported)?,
        None => print(&imported.yaml)?,
    }
    for note in &imported.notes {
        tell(&format!("note: {note}\n"));
    }
    if out.is_none() && imported.has_paths {
        tell("note: the scenario's paths start at the current folder: save it here\n");
    }
    // It is written first, so that what the other tool allows and we do not can be mended there.
    validate(&imported, destination).map_err(|Failure { message, .. }| {
        Status::Usage.because(format!("the imported scenario needs mending: {message}"))
    })?;
    Ok(Status::Success)
}

/// Asks no registry.
fn validate(imported: &Imported, path: &Path) -> Result<(), Failure> {
    let overrides = Overrides {
        sets: imported.stand_ins.clone(),
        ..Overrides::default()
    };
    let scenario = netlapse_scenario::parse(&imported.yaml, path, &overrides)?;
    plan(scenario).map(drop)
}

/// Replaces an earlier import, but no other file.
fn write(out: &Path, imported: &Imported) -> Result<(), Failure> {
    let name = out.display();
    let is_ours = |old: Vec<u8>| old.is_empty() || old.starts_with(HEADING.as_bytes());
    if out.is_file() && !fs::read(out).is_ok_and(is_ours) {
        let message = format!("{name} is no earlier import: remove it, or give another --out");
        return Err(Status::Usage.because(message));
    }
    let save = || {
        let mut file = fs::File::create(out)?;
        if imported.is_private && out.is_file() {
            file.set_permissions(fs::Permissions::from_mode(0o600))?;
        }
        file.write_all(imported.yaml.as_bytes())
    };
    save().map_err(|it| Status::Usage.because(format!("cannot write {name}: {it}")))
}
