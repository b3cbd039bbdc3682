//! Refuses ranks on which a host would not do what it does on rank 0.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use netlapse_agent::DEFAULT_ENV;
use netlapse_guest::cpu;
use netlapse_outcome::Ending;
use netlapse_scenario::{Content, Host, Ready, Scenario};

use crate::options::Options;
use crate::save::encode_scenario;
use crate::team::Team;

/// What nearly every program loads.
const COMMON_FILES: [&str; 5] = [
    "/bin/sh",
    "/lib64/ld-linux-x86-64.so.2",
    "/lib64/libc.so.6",
    "/lib/x86_64-linux-gnu/libc.so.6",
    "/usr/lib/libc.so.6",
];

/// Of a larger file, only the size and the time are compared.
const LARGEST_HASHED: u64 = 256 << 20;

/// All ranks call this. `kernel` names the guest kernel's build. It acts as if the CPU had none of
/// the features in `lacking`.
pub fn check_likeness(
    team: &Team,
    scenario: &Scenario,
    options: &Options,
    kernel: &str,
    lacking: &[String],
) -> Result<(), Ending> {
    let encoded = encode_scenario(scenario).map_err(Ending::Failed)?;
    let agent = short(blake3::hash(netlapse_agent_image::PROGRAM));
    let release = format!("{} with agent {agent}", env!("CARGO_PKG_VERSION"));
    let folder = scenario.folder.display();
    let own = [
        ("netlapse", release),
        ("guest kernel", kernel.to_owned()),
        (
            "scenario",
            format!("{} in {folder}", short(blake3::hash(&encoded))),
        ),
        ("command line", shared_flags(options)),
    ];
    let first = team.follow(own.clone().map(|(_, value)| value))?;
    for ((what, own), first) in own.iter().zip(&first) {
        compare(what, Some(own), Some(first))?;
    }

    let own = cpu::features().into_iter().map(String::from);
    let own: BTreeSet<_> = own.filter(|it| !lacking.contains(it)).collect();
    let first = team.follow(own.clone())?;
    let unlike: Vec<_> = own.symmetric_difference(&first).cloned().collect();
    if !unlike.is_empty() {
        return Err(Ending::Refused(format!(
            "its CPU differs from rank 0's: only one of them has {}",
            unlike.join(", ")
        )));
    }

    let own = named_files(scenario).into_iter();
    let own = own.filter_map(|path| Some((path.display().to_string(), describe(&path)?)));
    let own: BTreeMap<_, _> = own.collect();
    let first = team.follow(own.clone())?;
    let mut paths = own.keys().chain(first.keys());
    paths.try_for_each(|path| compare(path, own.get(path), first.get(path)))
}

/// Those that all ranks must act on together.
fn shared_flags(options: &Options) -> String {
    let (at, every) = (&options.checkpoints.at, options.checkpoints.every);
    let mut flags = Vec::from_iter(options.pcap.then(|| "--pcap".to_owned()));
    flags.extend(at.iter().map(|time| format!("--checkpoint-at {time}")));
    flags.extend(every.map(|span| format!("--checkpoint-every {span}")));
    format!("`{}`", flags.join(" "))
}

fn compare(what: &str, own: Option<&String>, first: Option<&String>) -> Result<(), Ending> {
    if own == first {
        return Ok(());
    }
    let [own, first] = [own, first].map(|it| it.map_or("none", String::as_str));
    Err(Ending::Refused(format!(
        "its {what} differs from rank 0's: it has {own}, and rank 0 has {first}"
    )))
}

fn short(hash: blake3::Hash) -> String {
    hash.to_hex()[..12].to_owned()
}

/// Guests see a file's time, and a checkpoint goes by it.
fn describe(path: &Path) -> Option<String> {
    let facts = path.metadata().ok().filter(fs::Metadata::is_file)?;
    let (size, seconds, nanos) = (facts.len(), facts.mtime(), facts.mtime_nsec());
    let mut text = format!("{size} bytes modified at {seconds}.{nanos:09}");
    let mut hasher = blake3::Hasher::new();
    if size <= LARGEST_HASHED && hasher.update_reader(File::open(path).ok()?).is_ok() {
        text += &format!(" with hash {}", short(hasher.finalize()));
    }
    Some(text)
}

/// Where any word of a command may lead, and what hosts copy.
fn named_files(scenario: &Scenario) -> BTreeSet<PathBuf> {
    let mut paths = BTreeSet::from(COMMON_FILES.map(PathBuf::from));
    paths.extend(scenario.mounted_folders().cloned());
    let (_, default_path) = DEFAULT_ENV[0];
    let mut words = BTreeSet::new();
    for (_, _, host) in scenario.hosts() {
        let search = host.env.get("PATH").map_or(default_path, String::as_str);
        for argument in arguments(host) {
            let parts = argument.split(|c: char| c.is_whitespace() || "'\"`;&|()<>=".contains(c));
            words.extend(parts.map(|word| (search, word.to_owned())));
        }
        for file in &host.files {
            if let Content::From(path) = &file.content {
                paths.insert(path.clone());
            }
        }
    }
    for (search, word) in &words {
        paths.insert(scenario.folder.join(word));
        let folders = search.split(':').filter(|_| !word.contains('/'));
        paths.extend(folders.map(|folder| scenario.folder.join(folder).join(word)));
    }
    // Guests have their own of these.
    let is_own = |path: &Path| {
        let own = [
            "/proc",
            "/sys",
            "/dev",
            "/run",
            "/tmp",
            "/out",
            "/etc/hosts",
            "/etc/hostname",
        ];
        own.iter().any(|it| path.starts_with(it))
    };
    paths.retain(|path| path.starts_with(&scenario.folder) || !is_own(path));
    paths
}

fn arguments(host: &Host) -> impl Iterator<Item = String> {
    let probes = host.processes.iter().filter_map(|it| match &it.ready {
        Some(Ready::Cmd(command)) => Some(command),
        _ => None,
    });
    let commands = host.processes.iter().map(|it| &it.cmd).chain(probes);
    commands.chain(&host.setup).flat_map(|it| it.argv())
}
