//! Turns a scenario file into one validated, fully expanded [`Scenario`].
//!
//! `yaml` parses the text into a tree of `value`s that know their places. `read` walks that tree
//! and builds the model; for each node and link it first applies the `--set` flags (`set`) and
//! makes one copy for each member of a group (`member`).

mod data;
mod error;
pub mod foreign;
mod keys;
mod limits;
mod member;
mod model;
mod names;
mod read;
mod restate;
mod saved;
mod schema;
mod set;
mod signal;
mod source;
pub mod text;
mod value;
mod yaml;

use std::path::Path;

use netlapse_units::Time;

pub use data::{MachineType, load_machines, noting_files};
pub use error::{Error, Place, Source};
pub use model::*;
pub use restate::{quote, restate};
pub use saved::SavedScenario;
pub use schema::json_schema;
pub use signal::{number as signal_number, of_container as signal_of_container, signal_name};

type Result<T, E = Error> = std::result::Result<T, E>;

/// What the command line changes in a scenario.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Overrides {
    pub seed: Option<u64>,
    /// Each is `path=value`, as given to `--set`.
    pub sets: Vec<String>,
}

/// Reads and checks the scenario in a file.
pub fn load(path: &Path, overrides: &Overrides) -> Result<Scenario> {
    parse(&source::read(path)?, path, overrides)
}

/// Checks a scenario given as text, as if it had been read from `path`, whose folder must exist.
pub fn parse(text: &str, path: &Path, overrides: &Overrides) -> Result<Scenario> {
    let mut sources = vec![source::of_file(text, path)?];
    sources.extend(overrides.sets.iter().map(|flag| source::of_flag(flag)));
    let mut scenario = build(&sources, path).map_err(|error| error.quoting(&sources))?;
    scenario.seed = overrides.seed.unwrap_or(scenario.seed);
    scenario.sources = sources;
    Ok(scenario)
}

/// The scenario with the events in a file added to its own, for a run that goes on from `now`.
/// The events before `now` keep their positions in [`Scenario::events`].
pub fn load_events(path: &Path, scenario: &Scenario, now: Time) -> Result<Scenario> {
    parse_events(&source::read(path)?, path, scenario, now)
}

/// The same for events given as text, as if it had been read from `path`.
pub fn parse_events(text: &str, path: &Path, scenario: &Scenario, now: Time) -> Result<Scenario> {
    let mut scenario = scenario.clone();
    let origin = Place::after(error::narrow(scenario.sources.len()), "", "");
    let source = source::of_file(text, path)?;
    let root = yaml::parse(&source.text, origin);
    scenario.sources.push(source);
    root.and_then(|root| read::events::items_of_file(&root))
        .and_then(|items| read::events::add(&mut scenario, &items, now))
        .map_err(|error| error.quoting(&scenario.sources))?;
    Ok(scenario)
}

/// The host that a name stands for, or the members of the group.
pub fn hosts_named(scenario: &Scenario, name: &str) -> Result<Vec<NodeId>> {
    read::events::hosts_named(scenario, name)
}

/// Like [`load`], but as if the file lay in `folder`.
pub fn load_into(path: &Path, folder: &Path, overrides: &Overrides) -> Result<Scenario> {
    let name = path.file_name().unwrap_or_default();
    parse(&source::read(path)?, &folder.join(name), overrides)
}

fn build(sources: &[Source], path: &Path) -> Result<Scenario> {
    let root = yaml::parse(&sources[0].text, Place::after(0, "", ""))?;
    let flags = (1..).zip(&sources[1..]);
    let sets = flags.map(|(source, flag)| set::Set::parse(source, &flag.text));
    read::scenario(root, path, &sets.collect::<Result<Vec<_>>>()?)
}
