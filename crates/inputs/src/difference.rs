//! Where two manifests answer one question differently.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use crate::manifest::{Facts, Kind, Listing, Manifest};
use crate::name::Name;

/// How many items a message names.
const SHOWN: usize = 5;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Difference {
    /// The guests'.
    pub path: Name,
    /// The second machine's.
    pub real: PathBuf,
    /// From the first to the second.
    pub how: String,
    /// The file was read, and only its time differs.
    pub is_slight: bool,
}

impl std::fmt::Display for Difference {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}: {}", self.real.display(), self.how)
    }
}

/// The first few, with `gap` between them.
pub fn list(items: impl IntoIterator<Item = impl ToString>, gap: &str) -> String {
    let mut items = items.into_iter();
    let mut shown = Vec::from_iter(items.by_ref().take(SHOWN).map(|it| it.to_string()));
    shown.extend(
        Some(items.count())
            .filter(|&it| it > 0)
            .map(|it| format!("and {it} more")),
    );
    shown.join(gap)
}

/// The keys that both have, with other values.
fn unlike<'a, K: Ord, V: PartialEq>(
    first: &'a BTreeMap<K, V>,
    second: &'a BTreeMap<K, V>,
) -> impl Iterator<Item = (&'a K, &'a V, &'a V)> {
    let both = first
        .iter()
        .filter_map(|(key, it)| Some((key, it, second.get(key)?)));
    both.filter(|(_, first, second)| first != second)
}

impl Manifest {
    /// The files, names and folders that both have asked about, and that differ.
    pub fn differences(&self, other: &Self) -> Vec<Difference> {
        let mut all = BTreeMap::new();
        for (path, first, second) in unlike(&self.folders, &other.folders) {
            all.insert(path, (of_listings(first, second), false));
        }
        for (path, first, second) in unlike(&self.files, &other.files) {
            let how = match (first, second) {
                (None, _) => "unreadable, then readable",
                (_, None) => "readable, then unreadable",
                _ => "other contents",
            };
            all.insert(path, (how.to_owned(), false));
        }
        for (path, first, second) in unlike(&self.names, &other.names) {
            match of_names(first.as_ref(), second.as_ref()) {
                Some(how) => drop(all.insert(path, (how, false))),
                None => {
                    let was_read = [self, other].iter().all(|it| it.files.contains_key(path));
                    let how = "another modification time".to_owned();
                    all.entry(path).or_insert((how, was_read));
                }
            }
        }
        let describe = |(path, (how, is_slight)): (&Name, _)| Difference {
            real: other
                .origin
                .view
                .real(path.path())
                .unwrap_or(path.clone().into()),
            path: path.clone(),
            how,
            is_slight,
        };
        all.into_iter().map(describe).collect()
    }

    /// Those that keep two runs from counting as runs on the same files.
    pub fn conflicts(&self, other: &Self) -> Vec<Difference> {
        let all = self.differences(other).into_iter();
        all.filter(|it| !it.is_slight).collect()
    }

    /// How the kernels, agents, disks and processors differ, each as a line.
    pub fn other_differences(&self, other: &Self) -> Vec<String> {
        let mut lines = Vec::new();
        if self.kernel != other.kernel {
            let [first, second] = [self, other].map(|it| &it.kernel);
            lines.push(format!("the guest kernel: {first:.24}, then {second:.24}"));
        }
        if self.own_kernels != other.own_kernels {
            lines.push("the scenario's own kernels: other builds".to_owned());
        }
        if self.agent != other.agent {
            lines.push("the agent: another build of netlapse".to_owned());
        }
        if unlike(&self.disks, &other.disks).next().is_some() {
            lines.push("the empty disks: another mke2fs, or another date".to_owned());
        }
        let (first, second) = (&self.cpu, &other.cpu);
        let features: BTreeSet<_> = first
            .features
            .symmetric_difference(&second.features)
            .collect();
        let leaves = Vec::from_iter(unlike(&first.cpuid, &second.cpuid).map(|it| it.0));
        if !features.is_empty() {
            lines.push(format!("the CPU: only one has {}", list(features, ", ")));
        } else if !leaves.is_empty() {
            lines.push(format!(
                "the CPU: another model (cpuid {})",
                list(leaves, ", ")
            ));
        }
        lines
    }
}

/// `None` if only their times differ.
fn of_names(first: Option<&Facts>, second: Option<&Facts>) -> Option<String> {
    type Aspect = fn(&Facts) -> String;
    let aspects: [Aspect; 4] = [
        |it| format!("{} bytes", it.size),
        |it| format!("a link to {}", it.target.path().display()),
        |it| format!("mode {:o}", it.mode),
        |it| format!("owner {}:{}", it.owner[0], it.owner[1]),
    ];
    let kinds = [first, second].map(|it| match it.map(|facts| facts.kind) {
        Some(Kind::File) => "a file".to_owned(),
        Some(Kind::Folder) => "a folder".to_owned(),
        Some(Kind::Link) => "a link".to_owned(),
        None => "missing".to_owned(),
    });
    let aspects = aspects
        .iter()
        .filter_map(|it| Some([it(first?), it(second?)]));
    let [first, second] = [kinds].into_iter().chain(aspects).find(|[a, b]| a != b)?;
    Some(format!("{first}, then {second}"))
}

fn of_listings(first: &Listing, second: &Listing) -> String {
    let only = |word, own: &Listing, other: &Listing| {
        let names = own
            .iter()
            .filter(|(name, kind)| other.get(name) != Some(kind));
        let names = list(names.map(|it| it.0.path().display()), ", ");
        (!names.is_empty()).then(|| format!("{word} {names}"))
    };
    let parts = [only("gains", second, first), only("loses", first, second)];
    let parts = Vec::from_iter(parts.into_iter().flatten());
    format!("its listing {}", parts.join(", and "))
}
