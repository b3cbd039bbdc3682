//! A run's inputs: where its guests see the machine's folders, and whose answers they get.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::iter::once;
use std::path::{Path, PathBuf};

use netlapse_agent_image::PROGRAM as AGENT;
use netlapse_guest::layout::CHANNEL_VERSION;
use netlapse_guest::{Board, Programs, cpu};
use netlapse_inputs::pack::{Contents, Draft, Pack};
use netlapse_inputs::{
    Catalog, Cpu, Hash, Machine, Manifest, Name, Origin, Recorder, View, hash_file,
};
use netlapse_scenario::{Content, Scenario};

use crate::disks;
use crate::error::Error;
use crate::options::Options;

/// Members of a pack.
const KERNEL: &str = "kernel";
const AGENT_PROGRAM: &str = "agent";
const PROTOCOLS: &str = "protocols";

pub fn view(scenario: &Scenario) -> View {
    let (mut view, mut seen) = (View::default(), BTreeSet::new());
    view.folder.clone_from(&scenario.folder);
    for (_, _, host) in scenario.hosts() {
        let root = host.image.as_ref().map(|it| it.root());
        view.images
            .extend(root.filter(|&it| seen.insert((true, it))).map(Into::into));
        for file in &host.files {
            if let Content::From(path) = &file.content {
                let folder = path.parent().filter(|&it| seen.insert((false, it)));
                view.sources.extend(folder.map(Into::into));
            }
        }
    }
    let mounted = scenario.mounted_folders();
    view.images
        .extend(mounted.filter(|it| seen.insert((true, it))).cloned());
    view
}

/// The features of this CPU, less those in `lacking` and those that build on them.
pub fn features(lacking: &[String]) -> BTreeSet<String> {
    let all = cpu::features().into_iter().map(String::from);
    all.filter(|it| !lacking.iter().any(|base| cpu::implies(it, base)))
        .collect()
}

pub fn check_features<'a>(
    needed: impl IntoIterator<Item = &'a String>,
    lacking: &[String],
) -> Result<(), String> {
    let own = features(lacking);
    let missing = needed.into_iter().filter(|it| !own.contains(*it));
    match Vec::from_iter(missing.map(String::as_str)).join(", ") {
        names if names.is_empty() => Ok(()),
        names => Err(format!(
            "this CPU lacks {names}, which its guests may be using"
        )),
    }
}

/// The CPU that guests are to see: the `recorded` one, as far as this one can pass for it.
fn shown_cpu(recorded: Option<&Cpu>, lacking: &[String], has_booted: bool) -> Result<Cpu, Error> {
    let own = Cpu {
        features: features(lacking),
        ..Cpu::default()
    };
    let mut shown = recorded.unwrap_or(&own).clone();
    check_features(&shown.features, lacking).map_err(Error::Machine)?;
    if !has_booted && !cpu::can_trap_cpuid() {
        let why = "this CPU cannot trap cpuid, and so cannot hide a feature from guests";
        return lacking
            .is_empty()
            .then_some(own)
            .ok_or_else(|| Error::Machine(why.to_owned()));
    }
    // Without xsavec, the C library saves all of the real CPU's registers in that much room.
    if let Some([_, room, ..]) = shown.cpuid.get_mut("d.0")
        && !shown.features.contains("xsavec")
    {
        *room = cpu::vector_area().0.max(*room);
    }
    Ok(shown)
}

/// What a run knows of its inputs before any guest starts.
pub struct Start<'a> {
    pub view: View,
    pub hidden: &'a [PathBuf],
    /// Those of its checkpoint.
    pub inherited: Option<&'a Manifest>,
    pub disks: BTreeMap<u64, Hash>,
    pub date: i64,
}

impl Start<'_> {
    /// Readies the guests' catalog with the answers of a pack, a checkpoint or a recording.
    pub fn record(self, options: &Options, board: &Board) -> Result<Recorder, Error> {
        let pack = options.pack.as_deref();
        let origin = Origin {
            view: self.view,
            kernel: Name::new(&options.kernel),
            own_kernels: options.own_kernels.iter().map(Name::new).collect(),
            date: self.date,
            pack: pack.map(|it| Name::new(&it.folder)),
            ..Origin::default()
        };
        let mut recorded = None;
        let given = match (pack, self.inherited, &options.replay) {
            (Some(pack), ..) => Some(&pack.manifest),
            (None, None, Some(folder)) => recorded.insert(recording(folder, &origin)?).as_ref(),
            (None, inherited, _) => inherited,
        };
        let recorded = given.map(|it| &it.cpu);
        let Cpu { features, cpuid } =
            shown_cpu(recorded, &options.lacking, self.inherited.is_some())?;

        let machine = Machine::new(&origin.view, self.hidden);
        let agent = pack.map_or_else(|| Hash::of(AGENT), |it| it.manifest.agent);
        let mut fresh = Manifest::new(origin, options.kernel_identity.clone(), agent, features);
        fresh.own_kernels.clone_from(&options.own_kernel_identities);
        let mut manifest = self.inherited.unwrap_or(&fresh).clone();
        manifest.origin = fresh.origin;
        manifest.disks.extend(self.disks);
        let (file, at) = board.catalog()?;
        let lacking = cpu::bits_beyond(&|name| manifest.cpu.features.contains(name));
        Ok(Recorder::new(
            Catalog { file, at },
            machine,
            manifest,
            given,
            &cpuid,
            &lacking,
        )?)
    }
}

/// The inputs of a run to replay, if it has left them.
fn recording(folder: &Path, origin: &Origin) -> Result<Option<Manifest>, Error> {
    let Some(mut recorded) = Manifest::read(folder)? else {
        return Ok(None);
    };
    recorded.origin = origin.clone();
    recorded.check_files().map_err(|how| {
        let folder = folder.display();
        Error::Usage(format!(
            "cannot replay {folder}: files that its guests read have changed:{how}"
        ))
    })?;
    Ok(Some(recorded))
}

/// Adds what guests need from time zero on, besides files: their kernel, agent and empty disks.
pub fn pack_programs(draft: &mut Draft, of: &Manifest, scenario: &Scenario) -> Result<(), Error> {
    let disks = of.disks.keys().map(|&size| disks::member(size));
    if let Some(pack) = &of.origin.pack {
        for name in [AGENT_PROGRAM, PROTOCOLS]
            .map(PathBuf::from)
            .into_iter()
            .chain(kernel_members(of))
            .chain(disks)
        {
            draft.add(&name, Contents::File(pack.path().join(&name)));
        }
        return Ok(());
    }
    let paths = once(&of.origin.kernel).chain(&of.origin.own_kernels);
    let identities = once(&of.kernel).chain(&of.own_kernels);
    for ((kernel, identity), member) in paths
        .map(Name::path)
        .zip(identities)
        .zip(kernel_members(of))
    {
        if !hash_file(kernel).is_ok_and(|it| identity.ends_with(&it.to_string())) {
            let why = format!(
                "its guest kernel, {}, has changed or is gone",
                kernel.display()
            );
            return Err(Error::Machine(why));
        }
        draft.add(member, Contents::File(kernel.into()));
    }
    if of.agent != Hash::of(AGENT) {
        let why = "another build of netlapse ran it; pack it with that one, or run it again";
        return Err(Error::Usage(why.to_owned()));
    }
    let agent = (netlapse_agent::VERSION, netlapse_agent::CAPABILITIES);
    let protocols = format!("{CHANNEL_VERSION} {} {}\n", agent.0, agent.1);
    draft.add(AGENT_PROGRAM, Contents::Bytes(AGENT.into()));
    draft.add(PROTOCOLS, Contents::Bytes(protocols.into()));
    for (&size, &hash) in &of.disks {
        let bytes = disks::empty(size, scenario.date, None)?.encode();
        if Hash::of(&bytes) != hash {
            return Err(Error::Machine(
                "mke2fs has changed since the run".to_owned(),
            ));
        }
        draft.add(disks::member(size), Contents::Bytes(bytes));
    }
    Ok(())
}

/// The stock kernel, then the scenario's own.
fn kernel_members(of: &Manifest) -> impl Iterator<Item = PathBuf> {
    let own = (0..of.own_kernels.len()).map(|index| format!("{KERNEL}{index}").into());
    once(KERNEL.into()).chain(own)
}

/// The stock kernel, and the scenario's own.
pub fn packed_kernels(pack: &Pack) -> (PathBuf, Vec<PathBuf>) {
    let own = kernel_members(&pack.manifest).skip(1);
    (
        pack.folder.join(KERNEL),
        own.map(|it| pack.folder.join(it)).collect(),
    )
}

/// With the capabilities of the agent.
pub fn packed_programs(pack: &Pack) -> Result<(Programs, u64), Error> {
    let read = |name| {
        let lacks = |why| Error::Usage(format!("cannot read the pack's {name}: {why}"));
        fs::read(pack.folder.join(name)).map_err(lacks)
    };
    let versions = format!("{CHANNEL_VERSION} {} ", netlapse_agent::VERSION);
    let protocols = String::from_utf8(read(PROTOCOLS)?).unwrap_or_default();
    let capabilities = protocols
        .strip_prefix(&versions)
        .and_then(|it| it.trim().parse().ok());
    let unknown = "the pack's guests speak protocols that this netlapse does not";
    let capabilities = capabilities.ok_or_else(|| Error::Usage(unknown.to_owned()))?;
    let (kernel, own) = packed_kernels(pack);
    let programs = Programs::load(&kernel, &read(AGENT_PROGRAM)?)?;
    Ok((programs.with_own_kernels(&own)?, capabilities))
}
