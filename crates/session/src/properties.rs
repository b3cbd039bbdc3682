//! Judges a finished run by the histories and the assertions that its hosts recorded.

use std::fs;
use std::io::ErrorKind;

use netlapse_engine::{Journal, journal_path};
use netlapse_properties::{Assertions, Entry, History, Message, Property, check};
use netlapse_scenario::Scenario;

use crate::folder::{HISTORY_EDN, HISTORY_JSON, OutputFolder};
use crate::status::{Failure, Status};

/// It also writes the history of all hosts.
pub fn judge(scenario: &Scenario, folder: &OutputFolder) -> Result<Vec<Property>, Failure> {
    let history = History::new(read(scenario, folder, Journal::History)?)?;
    if !history.is_empty() {
        folder.write(HISTORY_JSON, |file| history.write_json(file))?;
        folder.write(HISTORY_EDN, |file| history.write_edn(file))?;
    }
    let mut assertions = Assertions::default();
    let mut entries = read(scenario, folder, Journal::Assertions)?;
    entries.sort_by_key(|it| it.time);
    for entry in &entries {
        if let Some(Message::Assertion(assertion)) = Message::parse(entry)? {
            assertions.hear(entry, assertion);
        }
    }
    let mut properties = Vec::from_iter(assertions.properties());
    if let Some(model) = scenario.history {
        properties.push(Property::of_history(model, &check(&history, model)?));
    }
    Ok(properties)
}

fn read(
    scenario: &Scenario,
    folder: &OutputFolder,
    journal: Journal,
) -> Result<Vec<Entry>, Failure> {
    let mut entries = Vec::new();
    for (_, node, _) in scenario.hosts() {
        let path = journal_path(folder.path(), &node.name, journal);
        match fs::read(&path) {
            Ok(bytes) => entries.extend(Entry::read_all(&node.name, &bytes)?),
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) => {
                let why = format!("cannot read {}: {error}", path.display());
                return Err(Status::Machine.because(why));
            }
        }
    }
    Ok(entries)
}
