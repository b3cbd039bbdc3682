//! The loader, through its public interface. One binary keeps the build short.

mod errors;
mod events;
mod files;
mod groups;
mod keys;
mod limits;
mod manual;
mod models;
mod properties;
mod radios;
mod saved;
mod schema;
mod sets;
mod traces;

use std::path::{Path, PathBuf};

use netlapse_scenario::{Error, Host, Link, Overrides, Scenario};

const FULL: &str = include_str!("full.yaml");

fn folder() -> PathBuf {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/loader");
    folder.canonicalize().unwrap()
}

fn try_with(text: &str, sets: &[&str]) -> Result<Scenario, Error> {
    let sets = sets.iter().map(|set| set.to_string()).collect();
    netlapse_scenario::parse(
        text,
        &folder().join("full.yaml"),
        &Overrides { seed: None, sets },
    )
}

fn good(text: &str) -> Scenario {
    try_with(text, &[]).unwrap()
}

fn host<'a>(scenario: &'a Scenario, name: &str) -> &'a Host {
    scenario
        .hosts()
        .find(|(_, node, _)| node.name == name)
        .unwrap()
        .2
}

fn link<'a>(scenario: &'a Scenario, name: &str) -> &'a Link {
    scenario
        .links
        .iter()
        .find(|link| link.name == name)
        .unwrap()
}

fn link_names(scenario: &Scenario) -> Vec<&str> {
    scenario
        .links
        .iter()
        .map(|link| link.name.as_str())
        .collect()
}

/// A quantity or an address, by its text.
fn is<T: std::str::FromStr<Err: std::fmt::Debug>>(text: &str) -> T {
    text.parse().unwrap()
}

/// Checks an error's words, and that it points where `marked` has its `»`.
#[track_caller]
fn check_error(error: &Error, marked: &str, words: &str) {
    assert!(
        error.to_string().contains(words),
        "{marked}\nlacks {words:?}:\n{error}"
    );
    let (before, _) = marked.split_once('»').unwrap();
    let line = before.matches('\n').count() + 1;
    let column = before.rsplit('\n').next().unwrap().chars().count() + 1;
    let place = error.place().unwrap();
    assert_eq!(
        (place.line as usize, place.column as usize),
        (line, column),
        "{marked}\n{error}"
    );
}
