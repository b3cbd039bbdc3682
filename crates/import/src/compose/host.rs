//! A container as a machine: its image, size and environment.

use netlapse_scenario::foreign::Value;
use netlapse_units::Size;

use super::{Container, Project, Service, entries, environment, key, nested, ports, units};
use crate::Result;
use crate::draft::Draft;
use crate::images::to_pull;
use crate::input::{quoted, scalar};
use crate::notes::Notes;
use crate::shadow::units::whole;
use crate::yaml::Map;

/// Those that are taken, here or elsewhere. A host has every capability, and room in `/dev/shm`.
const KEYS: &[&str] = &[
    "build",
    "cap_add",
    "command",
    "configs",
    "container_name",
    "cpus",
    "depends_on",
    "deploy",
    "entrypoint",
    "env_file",
    "environment",
    "expose",
    "extends",
    "extra_hosts",
    "healthcheck",
    "hostname",
    "image",
    "init",
    "links",
    "mem_limit",
    "network_mode",
    "networks",
    "platform",
    "ports",
    "privileged",
    "profiles",
    "restart",
    "scale",
    "secrets",
    "shm_size",
    "stop_signal",
    "sysctls",
    "tmpfs",
    "user",
    "volumes",
    "volumes_from",
    "working_dir",
];
/// A container has no limit. Memory that is not touched costs little.
pub const MEMORY: Size = Size::from_bytes(4 << 30);
/// Beyond a container's limit, as a host has a kernel to hold too.
const KERNEL_BYTES: u64 = 64 << 20;
const MOST_CORES: u64 = 64;
const DNS_PORT: u16 = 53;

impl Project<'_> {
    pub(super) fn machine(
        &self,
        service: &Service,
        container: &Container,
        draft: &mut Draft,
        notes: &mut Notes,
    ) -> Result<Map> {
        let keys = service.keys;
        notes.drop_other_keys(keys, "services", KEYS)?;
        let sections: [(&[_], &[_]); 3] = [
            (&["deploy"], &["replicas", "resources", "restart_policy"]),
            (&["deploy", "resources"], &["limits"]),
            (&["deploy", "resources", "limits"], &["memory", "cpus"]),
        ];
        for (path, known) in sections {
            if let Some(section) = nested(keys, path) {
                notes.drop_other_keys(section, "`deploy`", known)?;
            }
        }
        let (image, is_here) = self.image(service, notes)?;
        if !is_here {
            draft.stand_in_for_image(&container.host, "main");
        }
        let limit = |short, long| {
            key(keys, short).or(nested(keys, &["deploy", "resources", "limits", long]))
        };
        let memory = limit("mem_limit", "memory").map(units::size).transpose()?;
        let memory = memory.map(Size::bytes).filter(|it| *it > 0);
        let memory = memory.map_or(MEMORY, |it| {
            Size::from_bytes(it.saturating_add(KERNEL_BYTES))
        });
        let mut host = Map::default().with("image", image).with("memory", memory);
        if let Some(value) = limit("cpus", "cpus") {
            let cores = scalar(value)?
                .parse()
                .ok()
                .and_then(|it: f64| whole(it.ceil()));
            let cores = cores.ok_or_else(|| value.expected("a number of CPUs"))?;
            if scalar(value)?
                .parse()
                .is_ok_and(|it: f64| it.fract() != 0.0)
            {
                notes.about("rounded `cpus` up to whole cores for", service.name);
            }
            host.set("cores", cores.clamp(1, MOST_CORES));
        }
        if let Some(name) = key(keys, "hostname") {
            host.set("hostname", scalar(name)?);
        }
        // Docker's takes no port from the container, and ours does.
        if !ports::serves(keys, DNS_PORT) {
            host.set("name_server", true);
        }
        let (mut env, mut sysctl) = (Map::default(), Map::default());
        for (name, value) in environment::of(keys, &mut self.scope(notes))? {
            env.set(&name, value);
        }
        for entry in entries(keys, "sysctls")? {
            sysctl.set(&entry.key, scalar(&entry.value)?);
        }
        host.put("env", env);
        host.put("sysctl", sysctl);
        Ok(host)
    }

    /// What `image` says, and whether that is on this machine.
    fn image(&self, service: &Service, notes: &mut Notes) -> Result<(String, bool)> {
        let (named, build) = (key(service.keys, "image"), key(service.keys, "build"));
        check_platform(service, notes)?;
        let name = match (named, build) {
            (Some(value), _) => value.text("an image's name")?.to_owned(),
            (None, Some(_)) => format!("{}-{}", self.loaded.name, service.name.to_lowercase()),
            (None, None) => {
                let message = format!(
                    "the service `{}` has neither `image` nor `build`",
                    service.name
                );
                return Err(service.keys.error(message));
            }
        };
        // Projects keep their builds' contexts in `images/NAME` too.
        let is_context = |it: &std::path::PathBuf| it.join("Dockerfile").exists();
        if let Some(saved) = self.images.saved(&name).filter(|it| !is_context(it)) {
            return Ok((self.input.for_scenario(&saved), true));
        }
        let source = named.map(to_pull).transpose()?;
        // Compose too tries the registry first, but a bare name is seldom there.
        let pulled = source.filter(|_| build.is_none() || name.contains('/'));
        if let Some(build) = build {
            let when = pulled.as_ref().map_or("", |_| "if its registry lacks it, ");
            let (make, save) = (
                self.how_to_build(&name, build)?,
                self.images.how_to_save(&name),
            );
            let again = pulled.as_ref().map_or("", |_| " and import again");
            notes.say(format!(
                "`{}` needs the image {name}: {when}run `{make} && {save}`{again}",
                service.name
            ));
        }
        Ok(match pulled {
            Some(source) => (source, false),
            None => (self.input.for_scenario(&self.images.archive(&name)), false),
        })
    }

    fn how_to_build(&self, name: &str, build: &Value) -> Result<String> {
        let text = |name| key(build, name).map(scalar).transpose();
        let folder = self.input.folder.to_string_lossy();
        let context = text("context")?.unwrap_or(&folder);
        let mut words = ["docker", "build", "--platform", "linux/amd64", "-t", name]
            .map(str::to_owned)
            .to_vec();
        if let Some(file) = text("dockerfile")? {
            let path = std::path::Path::new(context).join(file);
            words.extend(["-f".to_owned(), path.display().to_string()]);
        }
        if let Some(target) = text("target")? {
            words.extend(["--target".to_owned(), target.to_owned()]);
        }
        words.push(context.to_owned());
        let is_plain = |it: &&_| ["context", "dockerfile", "target"].contains(it);
        if !(build.entries("a map")?.iter().map(|it| &*it.key)).all(|it| is_plain(&it)) {
            // Only Compose knows how to pass on the rest, and `args` may hold secrets.
            let file = self.input.path.display().to_string();
            words = ["docker", "compose", "-f", &file, "build"]
                .map(str::to_owned)
                .to_vec();
        }
        Ok(Vec::from_iter(words.iter().map(|it| quoted(it))).join(" "))
    }
}

fn check_platform(service: &Service, notes: &mut Notes) -> Result<()> {
    let Some(value) = key(service.keys, "platform") else {
        return Ok(());
    };
    match Vec::from_iter(scalar(value)?.split('/'))[..] {
        ["linux"] | ["amd64" | "x86_64"] | ["linux", "amd64" | "x86_64", ..] => {}
        ["linux", ..] | [_] => notes.about("took linux/amd64 for the `platform` of", service.name),
        _ => {
            return Err(value.error(format!(
                "`{}` is not for Linux, and hosts are linux/amd64",
                service.name
            )));
        }
    }
    Ok(())
}
