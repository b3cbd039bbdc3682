//! Which names in an output folder netlapse writes. All others are its user's.

use std::collections::BTreeSet;
use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use netlapse_content::FOLDER as CHECKPOINTS;
use netlapse_content::parts::POINTER;
use netlapse_report::html::FILE as REPORT;
use netlapse_scenario::Scenario;
use serde::Deserialize;

use super::marker::{MARKER, is_marked};
use super::tree::names;

pub const SUMMARY: &str = "summary.json";
/// Holds the requests that were carried out. Given as input, they repeat the run.
pub const CONTROL_LOG: &str = "control.jsonl";
/// How the run was started, and how its digest came about.
pub const RECIPE: &str = ".recipe";
pub const TRAILS: &str = ".trails";
pub const HISTORY_JSON: &str = "history.jsonl";
pub const HISTORY_EDN: &str = "history.edn";
pub const EXPLORATION: &str = "exploration.json";
pub const SEARCH_MEMORY: &str = ".search";
pub const FINDINGS: &str = "findings";
pub const SWEEP_MEMORY: &str = ".sweep";
/// Where a replay into the recording's own folder keeps the recorded run.
pub const RECORDING: &str = "recording";
/// A file on its way to its name.
pub const DRAFT: &str = ".draft";
/// What the folder held when its run ended.
pub const LEFT: &str = ".left";
/// The paths of [`Written::Run`], as JSON.
const LIST: &str = ".written";

/// What any run may write at the top of its folder after time zero. All that it makes earlier is
/// on its list without being named here.
const LATE: [&str; 14] = [
    LEFT,
    HISTORY_JSON,
    HISTORY_EDN,
    netlapse_inputs::FILE,
    RECIPE,
    TRAILS,
    SUMMARY,
    REPORT,
    CONTROL_LOG,
    "gateways.txt",
    LIST,
    DRAFT,
    ".report",
    ".gateways",
];
const OF_SWEEPS: [&str; 7] = [
    SWEEP_MEMORY,
    "sweep.json",
    "runs.csv",
    "means.csv",
    REPORT,
    DRAFT,
    ".report",
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Part {
    File,
    /// A folder in which a user's files may lie among ours.
    Shared,
    /// A folder that is ours with all that it holds, such as a host's `/out`.
    Tree,
    /// The output folder of a run within this one.
    Run,
}

#[derive(Debug)]
pub enum Written {
    /// The paths that depend on its scenario.
    Run(BTreeSet<PathBuf>),
    Sweep,
}

impl Written {
    /// What every run may write.
    pub fn any_run() -> Self {
        Self::Run(BTreeSet::new())
    }

    /// What was written in a folder that is marked as ours.
    pub fn read(folder: &Path) -> Self {
        if folder.join(SWEEP_MEMORY).exists() {
            return Self::Sweep;
        }
        let list = fs::read(folder.join(LIST)).ok();
        let list = list.and_then(|bytes| serde_json::from_slice(&bytes).ok());
        Self::Run(list.unwrap_or_else(|| work_out(folder)))
    }

    /// Leaves the list in the `folder` of a run at time zero, which holds nothing of anyone else's.
    pub fn record(folder: &Path, streams: &[PathBuf], has_recording: bool) -> io::Result<Self> {
        let mut paths = BTreeSet::from_iter(streams.iter().cloned());
        paths.extend(has_recording.then(|| RECORDING.into()));
        let mut pending = vec![PathBuf::new()];
        while let Some(inner) = pending.pop() {
            for entry in folder.join(&inner).read_dir()? {
                let entry = entry?;
                let path = inner.join(entry.file_name());
                let parts = components(&path);
                if parts.is_empty() || known_by_name(&parts, |_| true).is_some() {
                    continue;
                }
                if entry.file_type()?.is_dir() && !matches!(parts[..], ["hosts", _, "files"]) {
                    pending.push(path.clone());
                }
                paths.insert(path);
            }
        }
        fs::write(folder.join(LIST), serde_json::to_vec(&paths)?)?;
        Ok(Self::Run(paths))
    }

    /// Makes a folder that the next run in it knows as ours, though all that it holds is the user's.
    pub fn record_nothing(folder: &Path) -> io::Result<()> {
        fs::create_dir_all(folder)?;
        fs::write(folder.join(MARKER), "")?;
        fs::write(folder.join(LIST), "[]")
    }

    /// The files that the processes of a scenario write to, sooner or later.
    pub fn streams(scenario: &Scenario) -> Vec<PathBuf> {
        let hosts = scenario.hosts();
        let each = hosts.flat_map(|(_, node, host)| {
            (host.processes.iter()).flat_map(|process| streams(&node.name, &process.name))
        });
        each.collect()
    }

    /// What netlapse has at this path from the folder, if anything.
    pub fn part(&self, path: &Path) -> Option<Part> {
        let parts = components(path);
        let Self::Run(paths) = self else {
            return of_sweep(&parts);
        };
        let has_host = |host: &str| paths.contains(&host_folder(host).join("files"));
        known_by_name(&parts, has_host).or_else(|| {
            let mut from_here = paths.range(path.to_owned()..);
            from_here.next().filter(|it| *it == path)?;
            Some(match parts[..] {
                ["hosts", _, "files"] => Part::Tree,
                [RECORDING] => Part::Run,
                _ if from_here.next().is_some_and(|it| it.starts_with(path)) => Part::Shared,
                ["hosts"] | ["hosts", _] | ["pcap"] => Part::Shared,
                _ => Part::File,
            })
        })
    }
}

/// Empty unless it is all UTF-8, as our names are.
fn components(path: &Path) -> Vec<&str> {
    path.to_str()
        .map_or(Vec::new(), |it| it.split('/').collect())
}

fn host_folder(host: &str) -> PathBuf {
    Path::new("hosts").join(host)
}

fn streams(host: &str, process: &str) -> [PathBuf; 2] {
    ["stdout", "stderr"].map(|it| host_folder(host).join(format!("{process}.{it}")))
}

fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|it| it.is_ascii_digit())
}

fn known_by_name(parts: &[&str], has_host: impl Fn(&str) -> bool) -> Option<Part> {
    let pieces = Vec::from_iter(parts.last()?.split('.'));
    match (parts, &pieces[..]) {
        ([name], _) if LATE.contains(name) => Some(Part::File),
        ([netlapse_engine::SOCKET] | [CHECKPOINTS, POINTER], _) => Some(Part::File),
        ([".unpacked"], _) => Some(Part::Tree),
        ([CHECKPOINTS], _) => Some(Part::Shared),
        ([CHECKPOINTS, _], [number, "checkpoint" | "draft"]) if is_number(number) => {
            Some(Part::File)
        }
        (
            [
                "hosts",
                host,
                "kernel.log" | "bursts" | "history.txt" | "assertions.txt",
            ],
            _,
        ) if has_host(host) => Some(Part::File),
        (["hosts", host, _], ["setup" | "command", number, "stdout" | "stderr"])
            if is_number(number) && has_host(host) =>
        {
            Some(Part::File)
        }
        _ => None,
    }
}

/// Whether a sweep keeps one of its runs at this path.
pub fn is_of_sweep(path: &Path) -> bool {
    let real = || Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?));
    let Some(path) = path.canonicalize().ok().or_else(real) else {
        return false;
    };
    let sweep = path
        .ancestors()
        .nth(2)
        .filter(|it| it.join(SWEEP_MEMORY).exists());
    let inner = sweep.and_then(|it| path.strip_prefix(it).ok());
    inner.is_some_and(|it| Written::Sweep.part(it) == Some(Part::Run))
}

fn of_sweep(parts: &[&str]) -> Option<Part> {
    match parts {
        [name] if OF_SWEEPS.contains(name) => Some(Part::File),
        ["runs"] => Some(Part::Shared),
        ["runs", name] => {
            let rest = name.strip_prefix("point")?;
            if let Some(point) = rest.strip_suffix(".yaml") {
                return is_number(point).then_some(Part::File);
            }
            let (point, seed) = rest.split_once("-seed").unwrap_or((rest, "0"));
            (is_number(point) && is_number(seed)).then_some(Part::Run)
        }
        _ => None,
    }
}

/// The names in a summary that files are called after.
#[derive(Deserialize)]
struct Names {
    digest: Option<String>,
    hosts: Vec<Named>,
    processes: Vec<Process>,
    links: Vec<Named>,
    radios: Vec<Named>,
    circuits: Vec<Named>,
}

#[derive(Deserialize)]
struct Named {
    name: String,
}

#[derive(Deserialize)]
struct Process {
    host: String,
    name: String,
}

/// The list of a run that left none, as those of the first release do.
fn work_out(folder: &Path) -> BTreeSet<PathBuf> {
    let summary = folder.join(SUMMARY);
    let changed = |it: Metadata| (it.ctime(), it.ctime_nsec());
    let ended = summary.metadata().map(changed).ok();
    // Where the summary does not tell, a file counts if it looks the part and is not newer.
    let alike = |inner: &Path, fits: &dyn Fn(&Path) -> bool| {
        let all = names(&folder.join(inner)).unwrap_or_default().into_iter();
        let is_older = |path: &Path| {
            let own = folder.join(path).symlink_metadata().map(changed);
            own.is_ok_and(|own| ended.is_none_or(|ended| own <= ended))
        };
        let all = all.map(|name| inner.join(name));
        Vec::from_iter(all.filter(|path| fits(path) && is_older(path)))
    };
    let ends_in = |path: &Path, end: &str| path.extension().is_some_and(|it| it == end);
    let captures = || alike("pcap".as_ref(), &|it| ends_in(it, "pcapng"));

    let tables = ["flows.csv", "queues.csv", "circuits.csv", "ports.csv"];
    let tops = tables.into_iter().chain(["bursts.txt", "hosts", "pcap"]);
    let mut paths = BTreeSet::from_iter(tops.map(PathBuf::from));
    let recording = folder.join(RECORDING);
    if is_marked(&recording) && recording.join("bursts.txt").exists() {
        paths.insert(RECORDING.into());
    }
    let named = fs::read(&summary).ok();
    let named = named.and_then(|bytes| serde_json::from_slice::<Names>(&bytes).ok());
    let Some(named) = named.filter(|it| it.digest.is_some()) else {
        for name in names(&folder.join("hosts")).unwrap_or_default() {
            let host = Path::new("hosts").join(name);
            if folder.join(&host).join("files").is_dir() {
                let is_stream = |it: &Path| ends_in(it, "stdout") || ends_in(it, "stderr");
                paths.extend(alike(&host, &is_stream));
                paths.extend([host.join("files"), host]);
            }
        }
        paths.extend(captures());
        return paths;
    };
    for host in named.hosts.iter().map(|it| host_folder(&it.name)) {
        paths.extend([host.join("files"), host]);
    }
    paths.extend((named.processes.iter()).flat_map(|it| streams(&it.host, &it.name)));
    let media = [&named.links, &named.radios, &named.circuits];
    let media = media.into_iter().flatten();
    paths.extend(media.map(|it| format!("pcap/{}.pcapng", it.name).into()));
    // It does not name ATM links.
    if folder.join("ports.csv").exists() || !named.circuits.is_empty() {
        paths.extend(captures());
    }
    paths
}
