//! Volumes, binds, `tmpfs`, secrets and configs.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use netlapse_scenario::foreign::Value;
use netlapse_units::Size;

use super::forms::inside;
use super::order::target_of;
use super::{Project, entries, flag, host, items, key, nested, units};
use crate::Result;
use crate::draft::{Draft, Names};
use crate::input::{required, scalar};
use crate::interpolate::Variables;
use crate::notes::Notes;
use crate::yaml::Map;

/// Where Docker would have the whole of its machine's. Only what is written costs memory.
const DISK: &str = "16GiB";
const VOLUME: &str = "2GiB";
const TMPFS: Size = Size::from_bytes(host::MEMORY.bytes() / 2);

/// A folder that starts out new, and outlives its containers.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Store {
    Named(String),
    /// Of this service, at this path.
    Anonymous(usize, String),
    /// A folder of this machine that is empty, that Docker would make, or that hosts share.
    Bound(PathBuf),
}

#[derive(Clone)]
enum Source {
    /// With whether it is not filled from the image.
    Store(Store, bool),
    Folder(PathBuf),
    File(PathBuf),
    Memory(Size),
}

#[derive(Clone)]
struct Mount {
    source: Source,
    is_read_only: bool,
}

type Mounts = BTreeMap<String, Mount>;

pub struct Storage {
    /// For each service, its host's keys and its `files`.
    hosts: Vec<(Map, Map)>,
}

pub(super) fn plan(project: &Project, draft: &mut Draft, notes: &mut Notes) -> Result<Storage> {
    let services = 0..project.services.len();
    let all = services.map(|index| mounts(project, index, notes));
    let mut all = all.collect::<Result<Vec<_>>>()?;
    share_binds(project, &mut all, notes);
    let mut users = BTreeMap::<_, BTreeSet<_>>::new();
    for (index, service) in project.services.iter().enumerate() {
        let hosts = service.containers.iter().map(|it| &it.host);
        for mount in all[index].values() {
            match &mount.source {
                // Each replica has an anonymous volume of its own.
                Source::Store(store @ Store::Anonymous(owner, _), _) if *owner == index => {
                    users
                        .entry(store)
                        .or_default()
                        .extend(hosts.clone().take(1));
                }
                Source::Store(store, _) => users.entry(store).or_default().extend(hosts.clone()),
                Source::Folder(_) | Source::File(_) | Source::Memory(_) => {}
            }
        }
    }
    let (mut names, mut places) = (Names::default(), BTreeMap::new());
    for (store, hosts) in users {
        let name = names.for_node(&match store {
            Store::Named(name) | Store::Anonymous(_, name) => name.clone(),
            Store::Bound(path) => path
                .file_name()
                .unwrap_or_default()
                .to_string_lossy()
                .into_owned(),
        });
        let is_shared = hosts.len() > 1;
        if is_shared {
            let message = "several hosts mount these volumes, so each holds 2GiB, loses nothing in \
                a crash, and carries no Unix socket from one host to another";
            notes.about(message, &name);
            let mut volume = Map::default().with("size", VOLUME);
            if let Store::Bound(path) = store
                && is_filled(path)
            {
                volume.set("from", project.input.for_scenario(path));
            }
            draft.volumes.put(&name, volume);
        }
        places.insert(store, (if is_shared { "volume" } else { "disk" }, name));
    }

    let mut hosts = Vec::new();
    for (service, own) in project.services.iter().zip(&all) {
        let (mut keys, mut mounts, mut files) = (Map::default(), Map::default(), Map::default());
        let from = |path| Map::default().with("from", project.input.for_scenario(path));
        for (
            target,
            Mount {
                source,
                is_read_only,
            },
        ) in own
        {
            let mut mount = match source {
                Source::File(path) => {
                    if *is_read_only {
                        notes.about("a host may write to its copy of these files", target);
                    }
                    files.put(target, from(path));
                    continue;
                }
                Source::Folder(path) => from(path),
                Source::Memory(size) => Map::default().with("tmpfs", size),
                Source::Store(store, is_empty) => {
                    let (place, name) = &places[store];
                    if *place == "disk" {
                        keys.set("disk", DISK);
                    }
                    let mount = Map::default().with(place, name);
                    if *is_empty {
                        mount.with("fill", false)
                    } else {
                        mount
                    }
                }
            };
            if *is_read_only {
                mount.set("read_only", true);
            }
            mounts.put(target, mount);
        }
        for section in ["configs", "secrets"] {
            for grant in entries(service.keys, section)? {
                files.put(&grant.key, granted(project, section, &grant.value, notes)?);
            }
        }
        keys.put("mounts", mounts);
        hosts.push((keys, files));
    }
    Ok(Storage { hosts })
}

/// Makes a volume of each folder through which hosts may talk. The project's own holds code, and a
/// copy of it could be huge.
fn share_binds(project: &Project, all: &mut [Mounts], notes: &mut Notes) {
    #[derive(Default)]
    struct Uses {
        hosts: usize,
        is_written: bool,
        is_unfit: bool,
    }
    let mut binds = BTreeMap::<PathBuf, Uses>::new();
    for (service, own) in project.services.iter().zip(&*all) {
        for (target, mount) in own {
            if let Source::Folder(path) | Source::File(path) = &mount.source {
                let is_inside =
                    |other: &String| other != target && Path::new(other).starts_with(target);
                let uses = binds.entry(path.clone()).or_default();
                uses.hosts += service.containers.len();
                uses.is_written |= !mount.is_read_only;
                uses.is_unfit |= own.keys().any(is_inside)
                    || path.is_file()
                    || project.input.folder.starts_with(path);
            }
        }
    }
    for (path, uses) in binds.into_iter().filter(|it| it.1.is_written) {
        let message = match (uses.hosts, uses.is_unfit) {
            (0 | 1, _) => {
                "what a host writes to these binds stays with it, until it crashes or the run ends"
            }
            (_, true) => {
                "hosts do not see what the others write to these binds, as they would in a volume"
            }
            (_, false) => {
                for mount in all.iter_mut().flat_map(Mounts::values_mut) {
                    if matches!(&mount.source, Source::Folder(it) if *it == path) {
                        mount.source = Source::Store(Store::Bound(path.clone()), true);
                    }
                }
                "these binds became shared volumes, which start as copies"
            }
        };
        notes.about(message, project.input.for_scenario(&path));
    }
}

fn is_filled(folder: &Path) -> bool {
    folder.read_dir().is_ok_and(|mut it| it.next().is_some())
}

impl Storage {
    /// Adds to a host of the service, and returns its `files`.
    pub fn provide(&self, service: usize, host: &mut Map) -> Map {
        let (keys, files) = self.hosts[service].clone();
        host.extend(keys);
        files
    }
}

/// By target. `volumes_from` leads to no cycle, as it is a dependency too.
fn mounts(project: &Project, index: usize, notes: &mut Notes) -> Result<Mounts> {
    let (keys, mut all) = (project.services[index].keys, Mounts::new());
    for item in items(keys, "volumes_from") {
        let theirs = mounts(project, project.find(target_of(item)?, item)?, notes)?;
        for (target, mut mount) in theirs {
            mount.is_read_only |= scalar(item)?.ends_with(":ro");
            if !matches!(mount.source, Source::Memory(_)) {
                all.insert(target, mount);
            }
        }
    }
    for item in items(keys, "tmpfs") {
        let text = item.text("a path")?;
        let (target, options) = text.split_once(':').unwrap_or((text, ""));
        let size = options.split(',').find_map(|it| it.strip_prefix("size="));
        let size = size.map_or(Some(TMPFS), units::parse_size);
        let source = Source::Memory(size.ok_or_else(|| item.expected("a `size`, such as `64m`"))?);
        let is_read_only = options.split(',').any(|it| it == "ro");
        let is_kept = |it: &str| matches!(it, "" | "ro" | "rw") || it.starts_with("size=");
        for option in options.split(',').filter(|it| !is_kept(it)) {
            notes.about("dropped from `tmpfs`", format!("`{option}`"));
        }
        all.insert(
            inside("/", target),
            Mount {
                source,
                is_read_only,
            },
        );
    }
    for entry in entries(keys, "volumes")? {
        let is_read_only = flag(&entry.value, "read_only", false)?;
        if let Some(source) = source(project, index, &entry.key, &entry.value, notes)? {
            all.insert(
                entry.key.to_string(),
                Mount {
                    source,
                    is_read_only,
                },
            );
        }
    }
    if all.remove("/out").is_some() {
        let message = "/out is the host's folder in the results, in place of the mounts of";
        notes.about(message, project.services[index].name);
    }
    Ok(all)
}

fn source(
    project: &Project,
    service: usize,
    target: &str,
    mount: &Value,
    notes: &mut Notes,
) -> Result<Option<Source>> {
    let (kind, named) = (required(mount, "type")?, key(mount, "source"));
    let name = named.map(scalar).transpose()?;
    let store = match (scalar(kind)?, named.zip(name)) {
        ("tmpfs", _) => {
            if let Some(options) = key(mount, "tmpfs") {
                notes.drop_other_keys(options, "`tmpfs`", &["size"])?;
            }
            let size = nested(mount, &["tmpfs", "size"]).map_or(Ok(TMPFS), units::size)?;
            return Ok(Some(Source::Memory(size)));
        }
        ("bind", _) => {
            return Ok(bind(
                project,
                Path::new(scalar(required(mount, "source")?)?),
                notes,
            ));
        }
        ("volume", None) => Store::Anonymous(service, target.to_owned()),
        ("volume", Some((value, name))) => {
            let volume = project.defined("volumes", name, value)?;
            let option = |name| nested(volume, &["driver_opts", name]).and_then(Value::as_text);
            if let Some(device) =
                option("device").filter(|_| option("o").is_some_and(|it| it.contains("bind")))
            {
                return Ok(bind(project, &project.input.resolve(device), notes));
            }
            notes.drop_other_keys(volume, "volumes", &["name", "external"])?;
            if key(volume, "external").is_some_and(|it| it.as_bool() != Some(false)) {
                notes.about("these external volumes start out new", name);
            }
            Store::Named(name.to_owned())
        }
        (other, _) => {
            notes.about(format!("dropped the mounts of type `{other}`"), target);
            return Ok(None);
        }
    };
    let settings = key(mount, "volume").unwrap_or(mount);
    if key(settings, "subpath").is_some() {
        notes.about("dropped `subpath`, so the whole volume shows at", target);
    }
    Ok(Some(Source::Store(store, flag(settings, "nocopy", false)?)))
}

fn bind(project: &Project, path: &Path, notes: &mut Notes) -> Option<Source> {
    if project.input.is_of_the_machine(path, notes) {
        None
    } else if path.is_file() {
        Some(Source::File(path.to_owned()))
    } else if is_filled(path) {
        Some(Source::Folder(path.to_owned()))
    } else {
        notes.about(
            "these binds are empty or missing, and became separate volumes",
            path.display(),
        );
        Some(Source::Store(Store::Bound(path.to_owned()), true))
    }
}

/// A secret or a config, as one of `files`.
fn granted(project: &Project, section: &str, grant: &Value, notes: &mut Notes) -> Result<Map> {
    let named_by = required(grant, "source")?;
    let defined = project.defined(section, scalar(named_by)?, named_by)?;
    let mut file = Map::default();
    if let Some(value) = key(defined, "file") {
        let path = Path::new(scalar(value)?);
        if !path.exists() {
            return Err(value.error(format!("cannot find {}", path.display())));
        }
        file.set("from", project.input.for_scenario(path));
        if path.is_dir() {
            return Ok(file);
        }
    } else if let Some(content) = defined.get("content") {
        file.set("text", scalar(content)?);
    } else if let Some(value) = key(defined, "environment") {
        let name = scalar(value)?;
        let found = project.scope(notes).get(name);
        file.set(
            "text",
            found.ok_or_else(|| value.error(format!("the variable {name} needs a value")))?,
        );
        notes.about(
            "the scenario holds the values of these secrets and configs",
            scalar(named_by)?,
        );
    } else {
        return Err(
            named_by.error("only Docker has its contents: give it a `file` in an override file")
        );
    }
    let id = |name| key(grant, name).map(scalar).transpose();
    if let owner @ ((Some(_), _) | (_, Some(_))) = (id("uid")?, id("gid")?) {
        file.set(
            "owner",
            format!("{}:{}", owner.0.unwrap_or("0"), owner.1.unwrap_or("0")),
        );
    }
    Ok(file.with(
        "mode",
        key(grant, "mode").map_or(Ok("0444".to_owned()), mode)?,
    ))
}

/// In octal. YAML's `0440` and `"440"` are that already, and its `288` is not.
fn mode(value: &Value) -> Result<String> {
    let text = scalar(value)?;
    let is_decimal = matches!(
        value.kind,
        netlapse_scenario::foreign::Kind::Scalar { quoted: false, .. }
    ) && !text.starts_with('0');
    let bits = u32::from_str_radix(
        text.trim_start_matches("0o"),
        if is_decimal { 10 } else { 8 },
    );
    bits.map(|it| format!("0{it:o}"))
        .map_err(|_| value.expected("a mode, such as `0440`"))
}
