//! The whole comparison, and its part on inputs.

use std::path::Path;

use netlapse_inputs::{Difference, Manifest, list};

use super::{parting, settings};
use crate::finished::Finished;
use crate::status::Failure;

/// How many lines a section has.
const LINES: usize = 20;

#[derive(Debug)]
pub struct Comparison {
    pub text: String,
    pub digests_agree: bool,
}

pub fn diff(first: &Path, second: &Path) -> Result<Comparison, Failure> {
    let runs = [Finished::open(first)?, Finished::open(second)?];
    let scenario = |run: &Finished| run.recipe.as_ref().map(|it| it.scenario()).transpose();
    let scenarios = [scenario(&runs[0])?, scenario(&runs[1])?];
    let mut text = String::new();
    let mut section = |title: &str, lines: Vec<String>| {
        text += &format!(
            "{title}:{}\n",
            if lines.is_empty() { " the same" } else { "" }
        );
        lines
            .iter()
            .take(LINES)
            .for_each(|line| text += &format!("  {}\n", printable(line)));
        if lines.len() > LINES {
            text += &format!("  and {} more\n", lines.len() - LINES);
        }
    };
    let unknown = || vec!["unknown: an earlier netlapse ran one of them".to_owned()];
    let both = runs[0].inputs.as_ref().zip(runs[1].inputs.as_ref());
    section(
        "inputs",
        both.map_or_else(unknown, |(a, b)| inputs([a, b], &runs)),
    );
    let seeds = runs.each_ref().map(|it| it.summary.seed);
    let mut lines = Vec::from_iter(
        (seeds[0] != seeds[1]).then(|| format!("seed: {}, then {}", seeds[0], seeds[1])),
    );
    let both = scenarios[0].as_ref().zip(scenarios[1].as_ref());
    lines.extend(both.map_or_else(unknown, |(a, b)| settings::differences([a, b], &runs)));
    section("settings", lines);

    let digests_agree = runs[0].summary.digest == runs[1].summary.digest;
    for run in runs.iter().filter(|_| !digests_agree) {
        let reasons = &run.summary.unrepeatable_because;
        if !reasons.is_empty() {
            section(
                &format!("{} is not repeatable", run.folder.display()),
                reasons.clone(),
            );
        }
    }
    text += &match both {
        _ if digests_agree => "the digests agree\n".to_owned(),
        Some((a, b)) => parting::describe(&runs, [a, b])?,
        None => "the digests differ\n".to_owned(),
    };
    Ok(Comparison {
        text,
        digests_agree,
    })
}

/// A file's name may hold what would steer a terminal.
fn printable(line: &str) -> String {
    line.replace(char::is_control, "?")
}

fn inputs(manifests @ [first, second]: [&Manifest; 2], runs: &[Finished; 2]) -> Vec<String> {
    let (mut lines, mut differences) = (first.other_differences(second), first.differences(second));
    differences.sort_by_key(|it| it.is_slight);
    let view = &second.origin.view;
    let line = |it: &Difference| format!("{}: {}", view.relative(it.path.path()).display(), it.how);
    lines.extend(differences.iter().map(line));

    // These mostly follow from another difference, so they come last.
    for (side, run) in runs.iter().enumerate() {
        let (own, folder) = (manifests[side], run.folder.display());
        let mut only = own.clone();
        only.forget(manifests[1 - side]);
        only.names.retain(|path, _| !only.files.contains_key(path));
        for (verb, paths) in [
            ("read", Vec::from_iter(only.files.keys())),
            ("listed", Vec::from_iter(only.folders.keys())),
            ("looked up", Vec::from_iter(only.names.keys())),
        ] {
            let paths = paths
                .iter()
                .map(|it| own.origin.view.relative(it.path()).display().to_string());
            let paths = list(paths, ", ");
            lines.extend((!paths.is_empty()).then(|| format!("only {folder} {verb} {paths}")));
        }
    }
    lines
}
