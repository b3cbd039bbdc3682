//! A host's `mounts`, and the `volumes` section.

use std::path::{Path, PathBuf};

use netlapse_units::{Rate, Size, Span};

use super::{Reader, host, node, process};
use crate::keys::{Fields, keys};
use crate::member::Member;
use crate::value::{Entry, Value};
use crate::{
    Addresses, Backing, Direction, Error, File, Link, Mount, Node, NodeKind, Result, Routing,
    Volume, limits, names, source,
};

keys! {
    pub(super) const MOUNT = "a mount" {
        /// One of `volumes`, which hosts share.
        volume: text,
        /// The name of a folder on the host's disk, which outlives a crash.
        disk: text,
        /// A folder on this machine. What the host writes there stays with the host.
        from: text,
        /// The size of an empty folder in memory.
        tmpfs: size,
        /// An empty `volume` or a new `disk` folder takes what the image has here. Default: true.
        fill: bool,
        /// Default: false.
        read_only: bool,
    }

    pub(super) const VOLUME = "a volume" {
        /// The most that it holds; only what is written costs real memory. Default: 1GiB.
        size: size,
        /// A folder on this machine, with its first contents.
        from: text,
    }
}

/// No scenario can give a host this name.
const VOLUME_HOST: &str = "_volumes";
const MOST_VOLUMES: usize = 1_000;
const DEFAULT_SIZE: Size = Size::from_bytes(1 << 30);
const LEAST_SIZE: Size = Size::from_bytes(4 << 10);
const MOST_SIZE: Size = Size::from_bytes(200 << 30);
/// For that host's kernel, and what it knows of each file.
const SPARE_BYTES: u64 = 512 << 20;
/// The agent needs these as they are.
const RESERVED: [&str; 3] = ["/dev", "/proc", "/out"];

impl Reader<'_> {
    /// Comes before the hosts.
    pub(super) fn volumes(&mut self, items: &[Value]) -> Result<()> {
        let (mut declared, mut total) = (names::Names::default(), 0);
        for item in items {
            for Entry { key, place, value } in node::declarations(item)? {
                names::check_file_name(&key, place)?;
                declared.declare("volume", &key, place, ())?;
                limits::check_count(
                    self.scenario.volumes.len() + 1,
                    MOST_VOLUMES,
                    "volumes",
                    place,
                )?;
                let fields = VOLUME.read(&value)?;
                let size = fields.or("size", DEFAULT_SIZE, |it| {
                    it.quantity_in(LEAST_SIZE..=MOST_SIZE)
                })?;
                total += size.bytes();
                if total > MOST_SIZE.bytes() {
                    return Err(Error::at(
                        place,
                        format!("the volumes pass the limit of {MOST_SIZE} in all"),
                    ));
                }
                let from = fields.optional("from", |it| folder(it, &self.scenario.folder))?;
                let name = key.to_string();
                self.scenario.volumes.push(Volume { name, size, from });
            }
        }
        Ok(())
    }

    /// The outer ones first.
    pub(super) fn mounts(&self, host: &Fields, files: &[File]) -> Result<Vec<Mount>> {
        let mut all = Vec::new();
        for entry in host::settings(host, "mounts")? {
            all.push((self.mount(entry, host.get("image").is_some())?, entry.place));
        }
        all.sort_by(|a, b| Path::new(&a.0.path).cmp(Path::new(&b.0.path)));
        for (index, (Mount { path, backing, .. }, place)) in all.iter().enumerate() {
            let next = all.get(index + 1);
            if let Some((_, other)) = next.filter(|it| it.0.path == *path) {
                return Err(
                    Error::at(*other, format!("duplicate mount `{path}`")).clashing_with(*place)
                );
            }
            let mut others = next
                .map(|it| &it.0.path)
                .into_iter()
                .chain(files.iter().map(|it| &it.path));
            if let (Backing::Volume(_), Some(inner)) =
                (backing, others.find(|it| Path::new(it).starts_with(path)))
            {
                let error = Error::at(
                    *place,
                    format!(
                        "`{inner}` lies in this volume, which is out of reach before time zero"
                    ),
                );
                return Err(error.help("give the volume a `from`, or copy the file in `setup`"));
            }
        }
        Ok(all.into_iter().map(|it| it.0).collect())
    }

    fn mount(&self, Entry { key, place, value }: &Entry, has_image: bool) -> Result<Mount> {
        let path = host::mount_point(&Value::scalar(*place, key, true))?;
        if RESERVED.contains(&&*path) || path.starts_with("/out/") {
            return Err(Error::at(*place, format!("a host needs its own `{path}`")));
        }
        let map = value.or_map_of("volume");
        let fields = MOUNT.read(&map)?;
        let backing = match fields.one_of(&["volume", "disk", "from", "tmpfs"])? {
            ("volume", value) => {
                let (name, all) = (value.text("a volume's name")?, &self.scenario.volumes);
                let unknown =
                    || names::unknown("volume", name, value.place, all.iter().map(|it| &*it.name));
                Backing::Volume(
                    all.iter()
                        .position(|it| it.name == name)
                        .ok_or_else(unknown)?,
                )
            }
            ("disk", name) => Backing::Disk(process::file_name(name)?),
            ("from", path) => Backing::Folder(folder(path, &self.scenario.folder)?),
            (_, size) => Backing::Memory(size.quantity_in(LEAST_SIZE..=MOST_SIZE)?),
        };
        Ok(Mount {
            path,
            backing,
            is_filled: fields.or("fill", true, Value::bool)? && has_image,
            is_read_only: fields.or("read_only", false, Value::bool)?,
        })
    }

    /// Adds the host that holds the volumes, after all others.
    pub(super) fn add_volume_host(&mut self) -> Result<()> {
        let Some((_, user, _)) = self.scenario.hosts().find(|it| it.2.mounts_volumes()) else {
            return Ok(());
        };
        let (id, place) = (self.scenario.nodes.len(), user.place);
        let member = Member {
            name: VOLUME_HOST,
            index: 1,
            count: None,
        };
        let mut settings = self.host(id, &member, &host::HOST.read(&Value::blank(place))?)?;
        let bytes: u64 = self.scenario.volumes.iter().map(|it| it.size.bytes()).sum();
        settings.memory = Size::from_bytes((bytes + SPARE_BYTES).next_multiple_of(1 << 20));
        (settings.moderation, settings.kernel) = (Some(Span::ZERO), None);
        self.scenario.nodes.push(Node {
            name: VOLUME_HOST.to_owned(),
            place,
            kind: NodeKind::Host(Box::new(settings)),
            loopback: Vec::new(),
            routing: Routing::Manual,
            routes: Vec::new(),
            shared: None,
            buffer: None,
        });
        self.scenario.volume_host = Some(id);
        Ok(())
    }

    /// Adds a link to that host for each of its users, after all others.
    pub(super) fn add_volume_links(&mut self) {
        let Some(server) = self.scenario.volume_host else {
            return;
        };
        let direction = Direction {
            delay: Span::from_micros(10),
            rate: Rate::from_bits_per_second(40_000_000_000),
            mtu: 9_000,
            ..Direction::default()
        };
        let users = self.scenario.hosts().filter(|it| it.2.mounts_volumes());
        let links = Vec::from_iter(users.map(|(id, node, _)| Link {
            name: format!("{VOLUME_HOST}-{}", node.name),
            group: None,
            place: node.place,
            ends: [id, server],
            directions: [direction.clone(), direction.clone()],
            addresses: Addresses::None,
            private: false,
            pcap: false,
        }));
        self.scenario.links.extend(links);
    }
}

fn folder(value: &Value, scenario: &Path) -> Result<PathBuf> {
    match source::resolve(&scenario.join(value.text("a path")?)) {
        Ok(path) if path.is_dir() => Ok(path),
        Ok(_) => Err(value
            .expected("a folder")
            .help("`files` takes a single file")),
        Err(cause) => Err(value.error(cause)),
    }
}
