//! A host's machine, environment and files.

use std::collections::{BTreeMap, HashMap};
use std::path::{Component, Path, PathBuf};

use netlapse_units::{Rate, Ratio, Size, Span};

use super::image::IMAGE;
use super::kernel::KERNEL;
use super::mounts::MOUNT;
use super::node::ROUTER;
use super::process::PROCESS;
use super::{Reader, image, process, radio};
use crate::keys::{Fields, keys};
use crate::member::Member;
use crate::value::{Entry, Value};
use crate::{
    Backing, Content, Cpu, Disk, Error, File, Host, NodeId, Result, Schedule, limits, names, source,
};

keys! {
    pub(super) const HOST = "a host", with ROUTER {
        /// The processes: each a command or a map.
        run: (PROCESS | command),
        /// Commands that finish, in order, before `run` starts.
        setup: (command | SETUP),
        /// `docker://NAME`, an OCI layout, a `docker save` archive or a folder, as the root. Default:
        /// this machine's root.
        image: text | IMAGE,
        /// Guest RAM; only what is touched costs real memory. Default: 1GiB.
        memory: size,
        /// Environment variables.
        env: {text},
        /// Kernel settings, by dotted name.
        sysctl: {(text)},
        /// Files to put in the guest, by path.
        files: {FILE},
        /// Virtual cores, up to 64. Default: 1.
        cores: integer,
        /// Whether computing takes no virtual time, or the CPU time it used. Default: ideal.
        cpu: "ideal" | "measured",
        /// With `cpu: measured`, a multiple of the real CPU's speed. Default: 1.
        speed: text,
        /// Whether threads interleave at their locks, or are also stalled and preempted anywhere.
        /// Default: the scenario's.
        schedule: "steady" | "random",
        /// CPU time after which a thread that gives way nowhere may be cut. Default: 30s.
        spin_limit: time,
        /// The interval of interrupt moderation, or `off`. Default: auto, which is at most 100us.
        moderation: time | bool | integer | "auto",
        /// Options and patches for its kernel, in place of the scenario's.
        kernel: KERNEL,
        /// [x, y] or [x, y, z] in metres, for radios.
        position: [text],
        /// A block device that outlives a crash.
        disk: size | DISK,
        /// Folders that cover the host's own, by path: each a volume's name or a map.
        mounts: {MOUNT | text},
        /// What it calls itself, which resolves too. Default: its name.
        hostname: text,
        /// More names that resolve to it.
        aliases: (text),
        /// It answers DNS queries at 127.0.0.11 from its /etc/hosts, as under Docker. Default: false.
        name_server: bool,
        /// The one of `sites` that it is at.
        site: text,
    }

    const FILE = "a file" {
        /// A file or folder on this machine, to copy.
        from: text,
        /// The contents, in place of `from`.
        text: text,
        /// `user` or `user:group`, by name or number.
        owner: text,
        /// Permissions, in octal.
        mode: text,
    }

    const SETUP = "a `setup` command" {
        /// A string for `/bin/sh -c`, or a list as argv.
        cmd: command => required,
        /// A later boot skips it once it has succeeded. Default: false.
        once: bool,
    }

    const DISK = "a disk" {
        /// With `volatile`, a crash loses or tears writes that were not flushed. Default: none.
        cache: "none" | "volatile",
        /// From 16MiB to 1TiB. Default: 1GiB.
        size: size,
        /// Where its file system is mounted. Default: /data, or /.disk if `mounts` uses it.
        mount: text,
        /// What each request takes besides its transfer. Default: 100us.
        latency: time,
        /// The transfer rate, in bits. Default: 4Gbit.
        rate: rate,
    }
}

const MIB: u64 = 1 << 20;
const DEFAULT_MEMORY: Size = Size::from_bytes(1024 * MIB);
const LEAST_MEMORY: Size = Size::from_bytes(32 * MIB);
const MOST_MEMORY: Size = Size::from_bytes(240 * 1024 * MIB);
const MOST_CORES: u32 = 64;
const SLOWEST: Ratio = Ratio::from_millionths(1);
const FASTEST: Ratio = Ratio::from_millionths(1_000_000 * Ratio::ONE.millionths());
const DEFAULT_SPIN_LIMIT: Span = Span::from_secs(30);
const DEFAULT_DISK: Size = Size::from_bytes(1024 * MIB);
const LEAST_DISK: Size = Size::from_bytes(16 * MIB);
const MOST_DISK: Size = Size::from_bytes(1024 * 1024 * MIB);
const DEFAULT_DISK_LATENCY: Span = Span::from_micros(100);
const DEFAULT_DISK_RATE: Rate = Rate::from_bits_per_second(4_000_000_000);

impl Reader<'_> {
    pub(super) fn host(&mut self, id: NodeId, member: &Member, fields: &Fields) -> Result<Host> {
        let (image, config) = fields.optional("image", |it| self.image(it))?.unzip();
        let config = config.as_deref();
        let default_run = config.and_then(|config| image::default_run(fields, config));
        let run = default_run
            .as_ref()
            .map_or(fields.items("run"), std::slice::from_ref);
        let hostname = fields.optional("hostname", hostname)?;
        let own_name = hostname.as_deref().unwrap_or(member.name);
        let mut env = (config.map(|it| image::environment(it, own_name))).unwrap_or_default();
        env.extend(environment(fields)?);
        if let Some(count) = member.count {
            env.insert("NETLAPSE_INDEX".to_owned(), member.index.to_string());
            env.insert("NETLAPSE_COUNT".to_owned(), count.to_string());
        }
        let files = files(fields, &self.scenario.folder)?;
        let mounts = self.mounts(fields, &files)?;
        let is_parted = (mounts.iter()).any(|it| matches!(it.backing, Backing::Disk(_)));
        let setup = fields.list("setup", setup_command)?;
        let usual_disk = Value::of_entries(Default::default(), Vec::new());
        let disk_keys = fields.get("disk").or(is_parted.then_some(&usual_disk));
        Ok(Host {
            memory: fields.or("memory", DEFAULT_MEMORY, memory)?,
            cores: fields.or("cores", 1, |cores| cores.integer(1..=MOST_CORES))?,
            cpu: cpu(fields)?,
            schedule: fields.or("schedule", self.schedule, schedule)?,
            spin_limit: fields.or("spin_limit", DEFAULT_SPIN_LIMIT, |limit| {
                limit.positive_span("`spin_limit`")
            })?,
            moderation: fields.or("moderation", None, moderation)?,
            kernel: fields.or("kernel", self.kernel, |it| self.kernel(it))?,
            env,
            sysctl: settings(fields, "sysctl")?
                .map(sysctl)
                .collect::<Result<_>>()?,
            files,
            setup_once: (0..setup.len()).filter(|&it| setup[it].1).collect(),
            setup: setup.into_iter().map(|it| it.0).collect(),
            processes: self.processes(id, run, config)?,
            position: fields.optional("position", radio::measure::point)?,
            disk: disk_keys.map(|it| disk(it, is_parted)).transpose()?,
            image,
            hostname,
            aliases: fields.list("aliases", alias)?,
            has_name_server: fields.or("name_server", false, Value::bool)?,
            mounts,
            site: fields.optional("site", |it| self.site(it))?,
        })
    }
}

fn memory(value: &Value) -> Result<Size> {
    let size = value.quantity_in(LEAST_MEMORY..=MOST_MEMORY)?;
    Ok(Size::from_bytes(size.bytes().next_multiple_of(MIB)))
}

fn alias(value: &Value) -> Result<String> {
    let name = value.text("a name")?;
    names::check_alias(name, value.place)?;
    Ok(name.to_owned())
}

fn hostname(value: &Value) -> Result<String> {
    let name = alias(value)?;
    limits::check_count(
        name.len(),
        names::HOSTNAME_BYTES,
        "bytes in a `hostname`",
        value.place,
    )?;
    Ok(name)
}

/// One that `is_parted` among `mounts` is not to cover anything else.
/// With whether it runs only once.
fn setup_command(value: &Value) -> Result<(crate::Command, bool)> {
    if value.get("cmd").or(value.get("once")).is_none() {
        return Ok((process::command(value)?, false));
    }
    let fields = SETUP.read(value)?;
    let command = process::command(fields.required("cmd")?)?;
    Ok((command, fields.or("once", false, Value::bool)?))
}

fn disk(value: &Value, is_parted: bool) -> Result<Disk> {
    let usual = if is_parted { "/.disk" } else { "/data" };
    let map = value.or_map_of("size");
    let fields = DISK.read(&map)?;
    let size = fields.or("size", DEFAULT_DISK, |size| {
        size.quantity_in(LEAST_DISK..=MOST_DISK)
    })?;
    Ok(Disk {
        size: Size::from_bytes(size.bytes().next_multiple_of(MIB)),
        mount: fields.or("mount", usual.to_owned(), mount_point)?,
        latency: fields.or("latency", DEFAULT_DISK_LATENCY, Value::span)?,
        rate: fields.or("rate", DEFAULT_DISK_RATE, Value::quantity)?,
        is_volatile: fields.or("cache", false, |it| {
            it.choice(&[("none", false), ("volatile", true)])
        })?,
    })
}

pub(super) fn mount_point(value: &Value) -> Result<String> {
    let what = "an absolute path below `/`, without `..`";
    let text = value.text(what)?;
    let path = Path::new(text);
    let climbs = path.components().any(|part| part == Component::ParentDir);
    if !path.is_absolute() || path.file_name().is_none() || climbs {
        return Err(value.expected(what));
    }
    Ok(guest_path(Path::new("/"), text))
}

fn cpu(fields: &Fields) -> Result<Cpu> {
    let speed = fields.or("speed", Ratio::ONE, |speed| {
        speed.quantity_in(SLOWEST..=FASTEST)
    })?;
    let measured = Cpu::Measured {
        speed_millionths: speed.millionths(),
    };
    match (fields.get("cpu"), fields.get("speed")) {
        // `ideal` may keep a speed, so that `--set` can switch between the two.
        (Some(cpu), _) => cpu.choice(&[("ideal", Cpu::Ideal), ("measured", measured)]),
        (None, Some(speed)) => Err(speed.error("`speed` has no effect without `cpu: measured`")),
        (None, None) => Ok(Cpu::Ideal),
    }
}

pub(super) fn schedule(value: &Value) -> Result<Schedule> {
    value.choice(&[("steady", Schedule::Steady), ("random", Schedule::Random)])
}

fn moderation(value: &Value) -> Result<Option<Span>> {
    if value.is_word("auto") {
        return Ok(None);
    }
    if value.as_bool() == Some(false) || value.as_integer() == Some(0) {
        return Ok(Some(Span::ZERO));
    }
    value.quantity_in(Span::ZERO..=Span::from_secs(1)).map(Some)
}

/// The entries of the map under `key`, less those that `null` takes back.
pub(super) fn settings<'a>(
    fields: &Fields<'a>,
    key: &str,
) -> Result<impl Iterator<Item = &'a Entry> + use<'a>> {
    let entries = fields.or(key, &[][..], |map| {
        map.entries(format_args!("a map for `{key}`"))
    })?;
    Ok(entries.iter().filter(|entry| !entry.value.is_null()))
}

/// The `env` of a host or a process.
pub(super) fn environment(fields: &Fields) -> Result<BTreeMap<String, String>> {
    let variable = |Entry { key, place, value }: &Entry| {
        if key.is_empty() || key.contains('=') {
            let error = Error::at(*place, format!("`{key}` is unfit for a variable's name"));
            return Err(error.help("write `NAME: value`"));
        }
        let text = value.as_text().ok_or_else(|| value.expected("text"))?;
        let bytes = key.len() + 1 + text.len();
        limits::check_count(
            bytes,
            limits::ARGUMENT_BYTES,
            "bytes in one variable",
            *place,
        )?;
        Ok((key.to_string(), text.to_owned()))
    };
    settings(fields, "env")?.map(variable).collect()
}

fn sysctl(Entry { key, place, value }: &Entry) -> Result<(String, String)> {
    let is_part = |part: &str| {
        !part.is_empty()
            && part
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
    };
    if !key.split(['.', '/']).all(is_part) {
        let message = format!("`{key}` is not a sysctl's name, such as `net.ipv4.ip_forward`");
        return Err(Error::at(*place, message));
    }
    if value.is_blank() {
        return Err(value.expected("a value"));
    }
    let words = value.items().iter().map(|item| match item.as_text() {
        _ if item.is_word("true") => Ok("1"),
        _ if item.is_word("false") => Ok("0"),
        Some(text) => Ok(text),
        None => Err(item
            .expected("a value")
            .help("write the whole name as one key, with dots")),
    });
    Ok((
        key.to_string(),
        words.collect::<Result<Vec<_>>>()?.join(" "),
    ))
}

fn files(fields: &Fields, folder: &Path) -> Result<Vec<File>> {
    let mut seen = HashMap::new();
    let unique = |entry: &Entry| {
        let file = file(entry, folder)?;
        match seen.insert(file.path.clone(), entry.place) {
            Some(other) => Err(
                Error::at(entry.place, format!("duplicate file `{}`", file.path))
                    .clashing_with(other),
            ),
            None => Ok(file),
        }
    };
    settings(fields, "files")?.map(unique).collect()
}

fn file(Entry { key, place, value }: &Entry, folder: &Path) -> Result<File> {
    let path = Path::new(&**key);
    if path.file_name().is_none() || path.components().any(|part| part == Component::ParentDir) {
        let message = format!("`{key}` is unfit for a file's path: it needs a name, and no `..`");
        return Err(Error::at(*place, message));
    }
    value.entries("`{from: PATH}` or `{text: ...}`")?;
    let fields = FILE.read(value)?;
    let content = match fields.one_of(&["from", "text"])? {
        ("from", from) => {
            let path = source::resolve(&folder.join(from.text("a path")?));
            Content::From(path.map_err(|cause| from.error(cause))?)
        }
        (_, text) => Content::Text(
            text.as_text()
                .ok_or_else(|| text.expected("text"))?
                .to_owned(),
        ),
    };
    Ok(File {
        path: guest_path(folder, key),
        content,
        owner: fields.optional("owner", user)?,
        mode: fields.optional("mode", mode)?,
    })
}

/// A relative path starts at the scenario's folder, which is the guests' working directory.
pub(super) fn guest_path(folder: &Path, path: &str) -> String {
    let tidy: PathBuf = folder.join(path).components().collect();
    tidy.to_string_lossy().into_owned()
}

pub(super) fn user(value: &Value) -> Result<String> {
    let what = "`user` or `user:group`";
    let text = value.text(what)?;
    let is_name =
        |name: &str| !name.is_empty() && !name.contains(|c: char| c == ':' || c.is_whitespace());
    if !text.splitn(2, ':').all(is_name) {
        return Err(value.expected(what));
    }
    Ok(text.to_owned())
}

/// Always octal, as for `chmod`.
fn mode(value: &Value) -> Result<u32> {
    let what = "an octal mode, such as `0644`";
    let text = value.text(what)?;
    let mode = u32::from_str_radix(text.strip_prefix("0o").unwrap_or(text), 8).ok();
    mode.filter(|mode| *mode <= 0o7777)
        .ok_or_else(|| value.expected(what))
}
