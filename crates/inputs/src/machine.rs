//! This machine as guests see it. The guest kernel follows the rules here, and the answers here
//! are the ones that it would give.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, FileType, Metadata};
use std::io::{ErrorKind, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{env, iter};

use crate::difference::Difference;
use crate::hashes::{Stamp, cache_path, hash_file, open_regular};
use crate::manifest::{Facts, Kind, Listing, Manifest};
use crate::name::Name;
use crate::view::{COVERED, HOME, View, WAY, below};

/// How a sweep tells its runs of its own output files.
pub const HIDDEN_VARIABLE: &str = "NETLAPSE_HIDDEN";

/// The file that marks a folder as netlapse's.
pub(crate) const MARKER: &str = ".netlapse";
pub(crate) const PACK_MAGIC: &[u8; 8] = b"NLAPSEPK";

/// What the agent makes afresh, so that the machine's own must not count.
const REPLACED: [&str; 8] = [
    "/.netlapse-agent",
    "/etc/host.conf",
    "/etc/hostname",
    "/etc/hosts",
    "/etc/machine-id",
    "/etc/nsswitch.conf",
    "/etc/resolv.conf",
    "/out",
];

/// The files that this process writes its standard output and error to, and those of its sweep.
pub fn own_output() -> Vec<PathBuf> {
    let inherited = env::var_os(HIDDEN_VARIABLE).unwrap_or_default();
    let own = ["/proc/self/fd/1", "/proc/self/fd/2"].map(fs::read_link);
    let all = own
        .into_iter()
        .flatten()
        .chain(env::split_paths(&inherited));
    all.filter(|it| it.is_file()).collect()
}

#[derive(Debug)]
pub struct Machine {
    pub(crate) view: View,
    /// The machine's paths that guests do not see, besides marked folders and packs.
    pub(crate) hidden: BTreeSet<PathBuf>,
    /// The users, and the groups, that they see as root.
    pub(crate) owners: [[u32; 2]; 2],
    /// What they see in place of anything that the machine has.
    pub(crate) made_up: BTreeMap<Name, Option<Facts>>,
    /// The same, by folder, as far as it is listed.
    pub(crate) amendments: BTreeMap<Name, BTreeMap<Name, Option<Kind>>>,
}

impl Machine {
    pub fn new(view: &View, hidden: &[PathBuf]) -> Self {
        let caller = [
            rustix::process::geteuid().as_raw(),
            rustix::process::getegid().as_raw(),
        ];
        let folder = view.folder.metadata();
        let owner = folder.as_ref().map_or(caller, |it| [it.uid(), it.gid()]);
        let mut machine = Self {
            view: view.clone(),
            hidden: hidden
                .iter()
                .cloned()
                .chain(own_output())
                .chain(cache_path())
                .collect(),
            owners: [0, 1].map(|it| [caller[it], owner[it]]),
            made_up: BTreeMap::new(),
            amendments: BTreeMap::new(),
        };
        for path in REPLACED {
            machine.make_up(path.as_ref(), None);
        }
        for path in COVERED.map(Path::new) {
            if path.parent() == Some("/".as_ref()) {
                machine.amend(path, Some(Kind::Folder));
            }
        }
        for source in view.shown_sources() {
            machine.made_up.insert(Name::new(source), plain_folder());
        }
        if view.is_moved() {
            machine.move_folder(folder.map_or(0, |it| it.mode()));
            machine.keep_real_path();
        }
        machine
    }

    fn make_up(&mut self, path: &Path, facts: Option<Facts>) {
        self.amend(path, facts.as_ref().map(|it| it.kind));
        self.made_up.insert(Name::new(path), facts);
    }

    pub(crate) fn amend(&mut self, path: &Path, kind: Option<Kind>) {
        if let Some((folder, name)) = path.parent().zip(path.file_name()) {
            let amendment = self.amendments.entry(Name::new(folder)).or_default();
            amendment.insert(Name::new(name), kind);
        }
    }

    fn move_folder(&mut self, mode: u32) {
        let view = self.view.clone();
        let top = self.listing(&Name::new("/")).into_keys();
        let top = Vec::from_iter(top.chain([Name::new("out")]));
        for (shown, real) in view.levels() {
            match real.file_name() {
                // So that `../lab` is the folder itself, and no second copy of it.
                Some(name) if shown.parent() != Some("/".as_ref()) => {
                    let link = shown.file_name().map(Facts::link);
                    self.make_up(&shown.with_file_name(name), link);
                }
                Some(_) => {}
                None => {
                    for name in &top {
                        let link = Facts::link(Path::new("/").join(name.path()));
                        self.make_up(&shown.join(name.path()), Some(link));
                    }
                }
            }
        }
        for (shown, _) in view.levels() {
            self.make_up(shown, plain_folder());
        }
        // The rest of its mode only tells of the user's umask.
        if mode & 0o002 != 0 {
            let open = Facts::new(Kind::Folder, 0o777 | mode & 0o1000);
            self.make_up(HOME.as_ref(), Some(open));
        }
    }

    fn keep_real_path(&mut self) {
        let folder = self.view.folder.clone();
        let on_way = |path: &Path| below(WAY.as_ref(), path.strip_prefix("/").unwrap_or(path));
        self.make_up(&folder, Some(Facts::link(HOME)));
        let link = Some(Facts::link(HOME));
        self.made_up.insert(Name::new(on_way(&folder)), link);
        for above in folder.ancestors().skip(1) {
            self.made_up
                .insert(Name::new(on_way(above)), plain_folder());
            // Every user must be able to pass through, even if it is an output folder.
            if let Ok(real) = above.metadata()
                && (real.mode() & 0o011 != 0o011 || !self.shows(above, real.file_type()))
            {
                let mut facts = self.facts(above, &real);
                facts.iter_mut().for_each(|it| it.mode |= 0o011);
                self.made_up.insert(Name::new(above), facts);
            }
        }
        // The way lies under every image, and must stand in for these whether or not it passes them.
        for (name, mode) in [
            ("etc", 0o755),
            ("run", 0o755),
            ("tmp", 0o1777),
            ("usr", 0o755),
        ] {
            let facts = Some(Facts::new(Kind::Folder, mode));
            self.make_up(&on_way(name.as_ref()), facts);
        }
    }

    fn shows(&self, real: &Path, kind: FileType) -> bool {
        let is_marked = || {
            real.join(MARKER)
                .symlink_metadata()
                .is_ok_and(|it| it.is_file())
        };
        let is_named_pack = real.as_os_str().as_encoded_bytes().ends_with(b".pack");
        let is_ours =
            kind.is_dir() && is_marked() || kind.is_file() && is_named_pack && is_pack(real);
        !is_ours && !self.hidden.contains(real)
    }

    fn facts(&self, real: &Path, found: &Metadata) -> Option<Facts> {
        let mut facts = Facts::new(kind_of(found.file_type())?, found.mode() & 0o7777);
        let mut owners = iter::zip([found.uid(), found.gid()], self.owners);
        facts.owner = [(); 2].map(|()| match owners.next() {
            Some((id, own)) if !own.contains(&id) => id,
            _ => 0,
        });
        match facts.kind {
            Kind::File => (facts.size, facts.modified) = (found.len(), Stamp::of(found).modified),
            Kind::Link => facts.target = Name::new(real.read_link().ok()?),
            Kind::Folder => {}
        }
        Some(facts)
    }

    fn name(&self, path: &Name) -> Option<Facts> {
        if let Some(facts) = self.made_up.get(path) {
            return facts.clone();
        }
        let real = self.view.real(path.path())?;
        let is_root = real.parent().is_none() || self.view.images.contains(&real);
        let found = real.symlink_metadata().ok();
        let found = found.filter(|it| is_root || self.shows(&real, it.file_type()))?;
        self.facts(&real, &found)
    }

    fn listing(&self, path: &Name) -> Listing {
        let real = self
            .view
            .real(path.path())
            .and_then(|it| it.read_dir().ok());
        let item = |entry: fs::DirEntry| {
            let kind = entry
                .file_type()
                .ok()
                .filter(|&it| self.shows(&entry.path(), it))?;
            Some((Name::new(entry.file_name()), kind_of(kind)?))
        };
        let mut listing: Listing = real
            .into_iter()
            .flatten()
            .flatten()
            .filter_map(item)
            .collect();
        for (name, kind) in self.amendments.get(path).into_iter().flatten() {
            match kind {
                Some(kind) => listing.insert(name.clone(), *kind),
                None => listing.remove(name),
            };
        }
        listing
    }

    /// How it would now answer a manifest's questions about files and folders otherwise.
    pub fn changes(&self, since: &Manifest) -> Vec<Difference> {
        let mut now = since.clone();
        now.origin.view = self.view.clone();
        for (path, facts) in &mut now.names {
            *facts = self.name(path);
        }
        for (path, listing) in &mut now.folders {
            *listing = self.listing(path);
        }
        // The contents of an unpacked image have no names, and never change.
        for (path, hash) in now
            .files
            .iter_mut()
            .filter(|it| since.names.contains_key(it.0))
        {
            let real = self
                .view
                .real(path.path())
                .ok_or(ErrorKind::NotFound.into());
            *hash = real.and_then(|it| hash_file(&it)).ok();
        }
        since.conflicts(&now)
    }
}

fn plain_folder() -> Option<Facts> {
    Some(Facts::new(Kind::Folder, 0o755))
}

fn kind_of(kind: FileType) -> Option<Kind> {
    let kinds = [
        (kind.is_file(), Kind::File),
        (kind.is_dir(), Kind::Folder),
        (kind.is_symlink(), Kind::Link),
    ];
    kinds.into_iter().find(|it| it.0).map(|it| it.1)
}

/// Whether it starts as a pack does.
pub fn is_pack(path: &Path) -> bool {
    let mut start = [0; PACK_MAGIC.len()];
    // A pipe must not even be opened, as its writer would notice.
    let read = path
        .is_file()
        .then(|| open_regular(path)?.0.read_exact(&mut start));
    matches!(read, Some(Ok(()))) && start == *PACK_MAGIC
}
