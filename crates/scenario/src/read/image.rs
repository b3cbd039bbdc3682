//! A host's `image`, and what its processes take from it.

use std::collections::BTreeMap;
use std::path::Path;
use std::rc::Rc;

use netlapse_image::{Config, DEFAULT_LIMIT, Image, SCHEME, Source};

use super::{Reader, host, process};
use crate::keys::{Fields, keys};
use crate::value::Value;
use crate::{Command, Health, Ready, Result, limits, source};

keys! {
    pub(super) const IMAGE = "an image" {
        /// `docker://NAME`, or the layout, archive or folder.
        path: text => required,
        /// Picks one of several images, by its name or tag.
        name: text,
        /// How large the layers may be once decompressed. Default: 16GiB.
        limit: size,
    }
}

const NOT_FOUND: &str =
    "`image` is a folder, a file as `docker save` writes it, or `docker://NAME` to pull one";

/// The images read so far: the members of a group share theirs.
pub(super) type Opened = BTreeMap<Source, (Image, Rc<Config>)>;

impl Reader<'_> {
    pub(super) fn image(&mut self, value: &Value) -> Result<(Image, Rc<Config>)> {
        let map = value.or_map_of("path");
        let fields = IMAGE.read(&map)?;
        let path = fields.required("path")?;
        let found = match path.text("a path")? {
            name if name.starts_with(SCHEME) => Ok(name.into()),
            file => source::resolve(&self.scenario.folder.join(file)),
        };
        let source = Source {
            path: found.map_err(|cause| path.error(cause).help(NOT_FOUND))?,
            name: fields.optional("name", |name| Ok(name.text("a name")?.to_owned()))?,
            limit: fields.or("limit", DEFAULT_LIMIT, Value::quantity)?,
        };
        if !self.images.contains_key(&source) {
            let opened = source.clone().open(netlapse_cache::folder().as_deref());
            let (image, config) = opened.map_err(|cause| path.error(cause.to_string()))?;
            self.images.insert(source.clone(), (image, Rc::new(config)));
        }
        Ok(self.images[&source].clone())
    }
}

pub(super) fn environment(config: &Config, hostname: &str) -> BTreeMap<String, String> {
    let pairs = config.env.iter().filter_map(|it| it.split_once('='));
    let pairs = [("HOSTNAME", hostname)].into_iter().chain(pairs);
    pairs.map(|(k, v)| (k.to_owned(), v.to_owned())).collect()
}

/// What a host with no `run` does: it runs the image's own command as a daemon.
pub(super) fn default_run(host: &Fields, config: &Config) -> Option<Value> {
    let place = host.get("image")?.place;
    let has_command = !(config.entrypoint.is_empty() && config.cmd.is_empty());
    (has_command && host.get("run").is_none())
        .then(|| Value::scalar(place, "true", false).or_map_of("daemon"))
}

/// A process's `cmd`, or else an entrypoint and its arguments, each its own or the image's.
pub(super) fn command(process: &Fields, config: Option<&Config>) -> Result<Command> {
    let cmd = process.get("cmd");
    for key in ["args", "entrypoint"] {
        if let Some(value) = process
            .get(key)
            .filter(|_| cmd.is_some() || config.is_none())
        {
            let error = value.error(format!(
                "`{key}` is for an image's entrypoint, in place of `cmd`"
            ));
            return Err(
                error.help("write a program and its arguments as `cmd: [program, argument]`")
            );
        }
    }
    if let (None, Some(config)) = (cmd, config) {
        let own = |key| process.optional(key, |_| process.list(key, process::argument));
        let (entrypoint, args) = (own("entrypoint")?, own("args")?);
        // The image's command is meant for its own entrypoint.
        let keeps_command = entrypoint.as_ref().is_none_or(Vec::is_empty);
        let args = args.or_else(|| keeps_command.then(|| config.cmd.clone()));
        let argv = [
            entrypoint.unwrap_or_else(|| config.entrypoint.clone()),
            args.unwrap_or_default(),
        ]
        .concat();
        if !argv.is_empty() {
            return Ok(Command::Argv(argv));
        }
    }
    process::command(process.required("cmd")?)
}

/// An image's own command counts on starting where Docker would start it.
pub(super) fn working_directory(process: &Fields, config: &Config) -> Option<String> {
    (!config.working_dir.is_empty() || process.get("cmd").is_none())
        .then(|| host::guest_path(Path::new("/"), &config.working_dir))
}

pub(super) fn user(config: &Config) -> Option<String> {
    Some(config.user.clone()).filter(|user| !user.is_empty())
}

/// Whether the command is one of those that work only as PID 1.
pub(super) fn is_init(command: &Command) -> bool {
    const INITS: &str = "init systemd s6-svscan openrc-init runit-init my_init tini dumb-init";
    let argv = command.argv();
    INITS
        .split(' ')
        .any(|it| argv[0].rsplit('/').next() == Some(it))
}

pub(super) fn health_check(config: &Config) -> Option<(Ready, Health)> {
    let check = &config.healthcheck;
    let health = Health {
        every: check.every().map(|it| it.min(limits::TIME)),
        timeout: Some(check.time_limit().min(limits::TIME)),
    };
    Some((Ready::Cmd(Command::Argv(check.command()?)), health))
}
