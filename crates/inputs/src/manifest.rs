//! The contents of `inputs.json`, which checkpoints and packs hold too. It is a stored format.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::{self, ErrorKind};
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::hashes::Hash;
use crate::name::Name;
use crate::view::View;

/// Its name in an output folder.
pub const FILE: &str = "inputs.json";

const FORMAT: u32 = 1;

/// All that a run's guests have learned from a machine. Paths are the guests'.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Manifest {
    format: u32,
    pub origin: Origin,
    /// Its release and its hash.
    pub kernel: String,
    /// The same for each kernel that the scenario asks for.
    #[serde(default)]
    pub own_kernels: Vec<String>,
    pub agent: Hash,
    pub cpu: Cpu,
    /// The empty file system on a disk of each size.
    pub disks: BTreeMap<u64, Hash>,
    /// The files that were opened. `None` if the machine forbade it.
    pub files: BTreeMap<Name, Option<Hash>>,
    /// The names that were looked up. `None` if there was no such thing.
    pub names: BTreeMap<Name, Option<Facts>>,
    pub folders: BTreeMap<Name, Listing>,
}

pub type Listing = BTreeMap<Name, Kind>;

/// Where the answers came from. No guest learns this.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Origin {
    #[serde(flatten)]
    pub view: View,
    pub kernel: Name,
    #[serde(default)]
    pub own_kernels: Vec<Name>,
    /// The scenario's, which the empty disks bear.
    pub date: i64,
    /// The unpacked pack that stood in for the machine.
    pub pack: Option<Name>,
    /// What guests asked for, and that pack does not hold.
    pub missed: BTreeSet<Name>,
    /// The machine's files that changed under the run.
    pub changed: BTreeSet<Name>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cpu {
    /// Those that guests may use, by their names in `/proc/cpuinfo`.
    pub features: BTreeSet<String>,
    /// The registers for each `LEAF.SUBLEAF`, in hexadecimal, that was asked for.
    pub cpuid: BTreeMap<String, [u32; 4]>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    File,
    Folder,
    Link,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Facts {
    pub kind: Kind,
    pub mode: u32,
    pub owner: [u32; 2],
    /// Of a file.
    #[serde(default, skip_serializing_if = "is_default")]
    pub size: u64,
    /// Of a file, in nanoseconds since 1970.
    #[serde(default, skip_serializing_if = "is_default")]
    pub modified: i64,
    /// Of a link.
    #[serde(default, skip_serializing_if = "is_default")]
    pub target: Name,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl Facts {
    /// Of something that belongs to root.
    pub(crate) fn new(kind: Kind, mode: u32) -> Self {
        Self {
            kind,
            mode,
            owner: [0; 2],
            size: 0,
            modified: 0,
            target: Name::default(),
        }
    }

    pub(crate) fn link(target: impl AsRef<Path>) -> Self {
        let target = Name::new(target);
        Self {
            target,
            ..Self::new(Kind::Link, 0o777)
        }
    }
}

impl Manifest {
    /// That of a run whose guests have not started.
    pub fn new(origin: Origin, kernel: String, agent: Hash, features: BTreeSet<String>) -> Self {
        Self {
            format: FORMAT,
            origin,
            kernel,
            own_kernels: Vec::new(),
            agent,
            cpu: Cpu {
                features,
                ..Cpu::default()
            },
            disks: BTreeMap::new(),
            files: BTreeMap::new(),
            names: BTreeMap::new(),
            folders: BTreeMap::new(),
        }
    }

    /// Reads that of an output folder. `None` if it has none, as after the first release's runs.
    pub fn read(folder: &Path) -> io::Result<Option<Self>> {
        let path = folder.join(FILE);
        let read = match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            read => read.map_err(|it| it.to_string()),
        };
        let failed = |why| io::Error::other(format!("cannot read {}: {why}", path.display()));
        let decoded = read.and_then(|bytes| Self::decode(&bytes));
        decoded.map(Some).map_err(failed)
    }

    pub fn decode(json: &[u8]) -> Result<Self, String> {
        let manifest: Self = serde_json::from_slice(json).map_err(|it| it.to_string())?;
        match manifest.format {
            FORMAT => Ok(manifest),
            other => Err(format!(
                "it has format {other}, and this netlapse reads format {FORMAT}"
            )),
        }
    }

    pub fn encode(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("plain data always encodes")
    }

    /// Of all but the origin.
    pub fn hash(&self) -> Hash {
        let kernels = (&self.kernel, &self.own_kernels);
        let programs = (kernels, &self.agent, &self.cpu, &self.disks);
        let all = (programs, &self.files, &self.names, &self.folders);
        Hash::of(&serde_json::to_vec(&all).expect("plain data always encodes"))
    }

    /// Adds the answers that only `other` has.
    pub fn absorb(&mut self, other: Self) {
        fn add<K: Ord, V>(own: &mut BTreeMap<K, V>, other: BTreeMap<K, V>) {
            for (key, value) in other {
                own.entry(key).or_insert(value);
            }
        }
        add(&mut self.cpu.cpuid, other.cpu.cpuid);
        add(&mut self.disks, other.disks);
        add(&mut self.files, other.files);
        add(&mut self.names, other.names);
        add(&mut self.folders, other.folders);
    }

    /// Gives its paths the meaning that they have in `other`, whose hosts may copy other files or
    /// have other images.
    pub fn align(&mut self, other: &mut Self) {
        fn rename<V>(map: &mut BTreeMap<Name, V>, from: &View, to: &mut View) {
            let renamed = |(path, it): (Name, V)| (Name::new(to.adopt(from, path.path())), it);
            *map = std::mem::take(map).into_iter().map(renamed).collect();
        }
        let (from, to) = (&mut self.origin.view, &mut other.origin.view);
        if from != to {
            rename(&mut self.files, from, to);
            rename(&mut self.names, from, to);
            rename(&mut self.folders, from, to);
            from.clone_from(to);
        }
    }

    /// Drops the files, names and folders that `other` has too.
    pub fn forget(&mut self, other: &Self) {
        self.files.retain(|path, _| !other.files.contains_key(path));
        self.names
            .retain(|path, _| !other.names.contains_key(path) || self.files.contains_key(path));
        self.folders
            .retain(|path, _| !other.folders.contains_key(path));
    }

    pub fn facts(&self, path: &Name) -> Option<&Facts> {
        self.names.get(path)?.as_ref()
    }

    /// The files whose contents guests have read.
    pub fn read_files(&self) -> impl Iterator<Item = (&Name, Hash)> {
        let files = self.files.iter();
        files.filter_map(|(path, hash)| Some((path, (*hash)?)))
    }
}
