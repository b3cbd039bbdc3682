//! Finds when and where two runs part, from the trails of their digests.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use netlapse_engine::features;
use netlapse_inputs::{hash_file, list};
use netlapse_net::PartTrail;
use netlapse_scenario::Scenario;
use netlapse_units::{Time, Trail};

use crate::finished::Finished;
use crate::folder::{SUMMARY, TRAILS};
use crate::recipe;
use crate::status::Failure;
use crate::words::{operand, shell_line};

/// A kind, a name, and any sender.
type Part = (String, String, Option<String>);

pub fn describe(runs: &[Finished; 2], scenarios: [&Scenario; 2]) -> Result<String, Failure> {
    let mut parts = BTreeMap::<Part, [Trail; 2]>::new();
    for (side, run) in runs.iter().enumerate() {
        let trails: Option<Vec<PartTrail>> = recipe::read(&run.folder.join(TRAILS))?;
        let Some(trails) = trails.filter(|all| all.iter().all(|it| it.trail.is_kept())) else {
            return Ok(format!(
                "the digests differ, and {} does not say since when\n",
                run.folder.display()
            ));
        };
        for it in trails {
            parts.entry((it.kind, it.name, it.from)).or_default()[side] = it.trail;
        }
    }
    let partings = parts
        .iter()
        .filter_map(|(part, [a, b])| Some((a.parting(b)?, part)));
    let mut partings = Vec::from_iter(partings);
    partings.sort_by_key(|&((start, end), _)| (end, start));
    let Some(&((start, end), first)) = partings.first() else {
        return Ok("the digests differ only in parts that carried nothing\n".to_owned());
    };
    let (from, to) = (
        micros(start.as_nanos() / 1000),
        micros(end.as_nanos().div_ceil(1000)),
    );
    let mut text = format!(
        "the runs part between {from} and {to} s, at {}\n",
        name(first)
    );
    let rivals = partings[1..].iter().filter(|((start, _), _)| *start < end);
    let rivals = list(rivals.map(|it| name(it.1)), "; ");
    if !rivals.is_empty() {
        text += &format!("  and perhaps as early at {rivals}\n");
    }
    let (what, commands) = match &*first.0 {
        "host" => ("lines", lines(runs, &first.1)),
        _ => (
            "frames",
            [0, 1]
                .map(|it| frames(&runs[it], scenarios[it], &first.1, [start, end]))
                .concat(),
        ),
    };
    Ok(format!(
        "{text}to see the {what}:\n  {}\n",
        commands.join("\n  ")
    ))
}

fn micros(micros: u64) -> String {
    format!("{}.{:06}", micros / 1_000_000, micros % 1_000_000)
}

fn name((kind, name, from): &Part) -> String {
    match from {
        Some(from) => format!("{kind} {name}, from {from}"),
        None => format!("{kind} {name}"),
    }
}

/// The commands that show how a host's output differs.
fn lines(runs: &[Finished; 2], host: &str) -> Vec<String> {
    let folders = runs.each_ref().map(|it| it.folder.join("hosts").join(host));
    let entries = folders
        .iter()
        .flat_map(|it| it.read_dir().into_iter().flatten().flatten());
    let mut names = Vec::from_iter(entries.map(|it| PathBuf::from(it.file_name())));
    names.retain(|it| {
        it.extension()
            .is_some_and(|it| it == "stdout" || it == "stderr")
    });
    names.sort();
    names.dedup();
    let pairs = names
        .iter()
        .map(|name| folders.each_ref().map(|it| it.join(name)));
    let unlike = pairs.filter(|[a, b]| hash_file(a).ok() != hash_file(b).ok());
    let command =
        |[a, b]: [PathBuf; 2]| shell_line("diff", &["-aN".into(), operand(&a), operand(&b)]);
    let commands = Vec::from_iter(unlike.map(command));
    if !commands.is_empty() {
        return commands;
    }
    let filter = format!(".processes[] | select(.host == {host:?})");
    let [a, b] = runs.each_ref().map(|it| operand(&it.folder.join(SUMMARY)));
    let why = "# they are alike, but for their times, the processes' exits or the files in /out";
    let [first, second] = folders.map(|it| operand(&it.join("files")));
    vec![
        why.to_owned(),
        shell_line("jq", &["-c".into(), filter.into(), a, b]),
        shell_line(
            "diff",
            &["-rN".into(), "--no-dereference".into(), first, second],
        ),
    ]
}

/// The commands that show what a medium carried in one run.
fn frames(run: &Finished, scenario: &Scenario, medium: &str, span: [Time; 2]) -> Vec<String> {
    let (capture, mut commands) = (format!("pcap/{medium}.pcapng"), Vec::new());
    let mut folder = run.folder.clone();
    if !folder.join(&capture).exists() {
        let mut name = PathBuf::from_iter(&run.folder).into_os_string();
        name.push("-pcap");
        folder = name.into();
        let (first, mut words) = repetition(run, scenario, &folder);
        words.extend(["--pcap".into(), "--out".into(), operand(&folder)]);
        commands.extend(first.into_iter().chain([shell_line("netlapse", &words)]));
    }
    let [start, end] = span.map(|time| {
        let nanos = time.as_nanos().saturating_add_signed(scenario.date);
        format!("{}.{:09}", nanos / 1_000_000_000, nanos % 1_000_000_000)
    });
    let filter = format!("frame.time_epoch >= {start} && frame.time_epoch < {end}");
    let words = [
        "-r".into(),
        operand(&folder.join(capture)),
        "-Y".into(),
        filter.into(),
    ];
    commands.push(shell_line("tshark", &words));
    commands
}

/// The arguments that repeat a run, after any command that must come first.
fn repetition(run: &Finished, scenario: &Scenario, name: &Path) -> (Option<String>, Vec<OsString>) {
    let is_plain = run
        .recipe
        .as_ref()
        .is_some_and(|it| it.from.is_none() && it.driven_from.is_none())
        && run
            .inputs
            .as_ref()
            .is_none_or(|it| it.origin.pack.is_none() && it.check_files().is_ok())
        && run.summary.unrepeatable_because.is_empty();
    // A file that has been edited since would give another run.
    let is_unedited = |file: &PathBuf| {
        std::fs::read_to_string(file).is_ok_and(|it| it == scenario.sources[0].text)
    };
    let Some(file) = scenario.file().filter(|it| is_plain && is_unedited(it)) else {
        let pack = operand(&name.with_extension("pack"));
        let words = [
            "pack".into(),
            operand(&run.folder),
            "--out".into(),
            pack.clone(),
        ];
        return (
            Some(shell_line("netlapse", &words)),
            vec!["run".into(), pack],
        );
    };
    let mut words = vec![
        "run".into(),
        file.into(),
        "--seed".into(),
        scenario.seed.to_string().into(),
    ];
    words.extend(
        scenario.sources[1..]
            .iter()
            .flat_map(|it| ["--set".into(), it.text.clone().into()]),
    );
    let shown = run.inputs.as_ref().map(|it| &it.cpu.features);
    let hidden = features(&[])
        .into_iter()
        .filter(|it| shown.is_some_and(|all| !all.contains(it)));
    words.extend(hidden.flat_map(|it| ["--without-cpu-feature".into(), it.into()]));
    (None, words)
}
