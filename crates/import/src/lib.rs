//! Turns other tools' files into scenarios.
//!
//! Each of the [`FORMATS`] knows its files by their content, and fills in a `Draft`, which prints
//! as YAML. What it drops or guesses goes into the `Notes`. A new format is a module and a row.

mod compose;
mod containerlab;
mod dotenv;
mod draft;
mod gml;
mod graph;
mod graphml;
mod images;
mod input;
mod interpolate;
mod netspec;
mod notes;
mod programs;
mod shadow;
mod subnet;
mod yaml;
mod zoo;

use std::num::NonZeroU16;
use std::path::{Path, PathBuf};

use netlapse_scenario::Error;
use netlapse_units::Rate;

use draft::Draft;
use input::Input;
pub use input::quoted;
use notes::Notes;

type Result<T> = std::result::Result<T, Error>;

/// How every imported scenario starts.
pub const HEADING: &str = "# Imported by netlapse from ";

#[derive(Debug, Clone, Default)]
pub struct Options {
    /// How many hosts each router of a topology gets.
    pub hosts: Option<NonZeroU16>,
    /// The routers that get hosts, if not all.
    pub at: Vec<String>,
    /// For the links of a topology that state none.
    pub rate: Option<Rate>,
    /// The folder of saved container images.
    pub images: Option<PathBuf>,
    /// A lab's images that are not saved come from their registries.
    pub pull: bool,
    /// Compose files that override the first, in order.
    pub overrides: Vec<PathBuf>,
    /// Compose's profiles to enable.
    pub profiles: Vec<String>,
    /// In place of a Compose project's `.env`.
    pub env_files: Vec<PathBuf>,
}

#[derive(Debug)]
pub struct Imported {
    pub yaml: String,
    /// What was dropped or guessed.
    pub notes: Vec<String>,
    /// Whether the scenario works only in its destination's folder.
    pub has_paths: bool,
    /// Whether it holds values from a file that only its owner may read.
    pub is_private: bool,
    /// Values for `--set` with which it can be checked though its images are not on this machine.
    pub stand_ins: Vec<String>,
}

struct Format {
    name: &'static str,
    recognises: fn(&str) -> bool,
    /// The flags that apply to it.
    flags: &'static [&'static str],
    convert: fn(&Input, &Options, &mut Notes) -> Result<Draft>,
}

const TOPOLOGY_FLAGS: &[&str] = &["--hosts", "--at", "--rate"];

/// The first that recognises a file reads it.
const FORMATS: &[Format] = &[
    Format {
        name: "a GraphML topology",
        recognises: graphml::recognises,
        flags: TOPOLOGY_FLAGS,
        convert: |input, options, notes| {
            zoo::convert(&graphml::parse(&input.file)?, options, notes)
        },
    },
    Format {
        name: "a Compose file",
        recognises: compose::recognises,
        flags: &["--images", "a second file", "--profile", "--env-file"],
        convert: compose::convert,
    },
    Format {
        name: "a containerlab file",
        recognises: containerlab::recognises,
        flags: &["--images", "--pull"],
        convert: containerlab::convert,
    },
    Format {
        name: "a Shadow configuration",
        recognises: shadow::recognises,
        flags: &[],
        convert: |input, _, notes| shadow::convert(input, notes),
    },
    Format {
        name: "a GML topology",
        recognises: gml::recognises,
        flags: TOPOLOGY_FLAGS,
        convert: |input, options, notes| zoo::convert(&gml::parse(&input.file)?, options, notes),
    },
    Format {
        name: "a NetSpec script",
        recognises: netspec::recognises,
        flags: &[],
        convert: |input, _, notes| netspec::convert(input, notes),
    },
];

/// The scenario for `file`, with paths that hold if it is saved as `destination`.
pub fn import(file: &Path, destination: &Path, options: &Options) -> Result<Imported> {
    let input = Input::read(file, destination)?;
    let format = recognise(&input)?;
    options.check(format)?;
    let mut notes = Notes::default();
    let mut draft =
        (format.convert)(&input, options, &mut notes).map_err(|error| input.quoted_in(error))?;
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    let stand_ins = std::mem::take(&mut draft.stand_ins);
    let body = draft.into_yaml();
    Ok(Imported {
        yaml: format!(
            "{HEADING}{}, {}.\n{body}",
            notes::visible(&name),
            format.name
        ),
        is_private: notes.has_private_values(),
        notes: notes.into_lines(),
        has_paths: input.gave_relative_paths(),
        stand_ins,
    })
}

fn recognise(input: &Input) -> Result<&'static Format> {
    let file = &input.file;
    let found = FORMATS.iter().find(|it| (it.recognises)(&file.text));
    found.ok_or_else(|| {
        let names: Vec<_> = FORMATS.iter().map(|it| it.name).collect();
        let (name, names) = (&file.name, names.join(", or "));
        Error::new(format!("cannot tell what {name} is: expected {names}"))
    })
}

impl Options {
    fn check(&self, format: &Format) -> Result<()> {
        let flags = [
            ("--hosts", self.hosts.is_some()),
            ("--at", !self.at.is_empty()),
            ("--rate", self.rate.is_some()),
            ("--images", self.images.is_some()),
            ("--pull", self.pull),
            ("a second file", !self.overrides.is_empty()),
            ("--profile", !self.profiles.is_empty()),
            ("--env-file", !self.env_files.is_empty()),
        ];
        let unfit = |(flag, given): &(&str, bool)| *given && !format.flags.contains(flag);
        match flags.into_iter().find(unfit) {
            Some((flag, _)) => Err(Error::new(format!(
                "{flag} does not apply to {}",
                format.name
            ))),
            None => Ok(()),
        }
    }
}
