//! A Linux node as a host: its image, files and commands.

use std::path::Path;

use netlapse_image::is_bare_root;
use netlapse_scenario::foreign::Value;
use netlapse_units::Size;

use super::interfaces;
use super::node::{Node, Role};
use crate::Result;
use crate::draft::{Draft, known_as};
use crate::images::{self, Images};
use crate::input::{Input, quoted, required, scalar, words};
use crate::notes::Notes;
use crate::programs::{GUEST_PATH, search};
use crate::yaml::{Map, Yaml};

const KEYS: &[&str] = &[
    "kind",
    "group",
    "image",
    "binds",
    "env",
    "env-files",
    "labels",
    "hostname",
    "aliases",
    "type",
    "sysctls",
    "entrypoint",
    "cmd",
    "exec",
    "stages",
    "user",
    "memory",
    "startup-delay",
    "mgmt-ipv4",
    "mgmt-ipv6",
    "network-mode",
];
const STAGES: [&str; 4] = ["create", "create-links", "configure", "healthy"];

pub struct Lab<'a> {
    pub input: &'a Input,
    pub name: &'a str,
    /// Of the containers' names.
    pub prefix: &'a str,
    pub images: Images,
    pub pull: bool,
}

/// What a node runs on.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Root {
    Machine,
    /// A folder with no settings.
    Bare,
    Image,
}

impl Lab<'_> {
    pub fn host(&self, node: &Node, draft: &mut Draft, notes: &mut Notes) -> Result<Map> {
        let (long, own) = (self.long_name(node), node.get("hostname"));
        let mut names = vec![own.map_or(Ok(node.old_name), scalar)?, node.old_name, &long];
        for alias in node.items("aliases") {
            names.push(scalar(alias)?);
        }
        let mut host = known_as(&node.name, &names, notes);
        let route = |via| Map::default().with("to", "default").with("via", via);
        let routes = Vec::from_iter(node.gateways.iter().map(route));
        if node.role != Role::Linux {
            host.put("routes", routes);
            host.put("setup", Vec::from_iter(interfaces::bridging(node)));
            return Ok(host);
        }
        for layer in &node.layers {
            notes.drop_other_keys(layer, "nodes", KEYS)?;
        }
        let root = self.image(node, &mut host, draft, notes)?;
        if let Some(memory) = node.get("memory") {
            host.set("memory", size(memory)?);
        }
        host.put("env", self.environment(node)?);
        let mut sysctl = interfaces::settings(node);
        merge(node, "sysctls", &mut sysctl)?;
        host.put("sysctl", sysctl);
        host.put("routes", routes);
        self.bind(node, &mut host, notes)?;
        let setup = [
            interfaces::bridging(node),
            interfaces::renaming(node, notes),
        ];
        host.put("setup", Vec::from_iter(setup.into_iter().flatten()));
        host.put("run", self.processes(node, root, notes)?);
        Ok(host)
    }

    fn image(
        &self,
        node: &Node,
        host: &mut Map,
        draft: &mut Draft,
        notes: &mut Notes,
    ) -> Result<Root> {
        let Some(value) = node.get("image") else {
            return Ok(Root::Machine);
        };
        let name = value.text("an image's name")?;
        if let Some(saved) = self.images.saved(name) {
            host.set("image", self.input.for_scenario(&saved));
            return Ok(if is_bare_root(&saved) {
                Root::Bare
            } else {
                Root::Image
            });
        }
        if self.pull {
            host.set("image", images::to_pull(value)?);
            draft.stand_in_for_image(&node.name, "main");
            return Ok(Root::Image);
        }
        notes.say(format!(
            "the nodes of {name} use this machine's programs; for the image, \
             import again with --pull, or after `{}`",
            self.images.how_to_save(name)
        ));
        Ok(Root::Machine)
    }

    /// The name of the node's container.
    pub fn long_name(&self, node: &Node) -> String {
        let (lab, node) = (self.name, node.old_name);
        match self.prefix {
            "" => node.to_owned(),
            "__lab-name" => format!("{lab}-{node}"),
            prefix => format!("{prefix}-{lab}-{node}"),
        }
    }

    /// Replaces containerlab's magic variables.
    pub fn expand(&self, node: &Node, text: &str) -> String {
        let folder = self.input.folder.display();
        text.replace("__clabNodeDir__", "__clabDir__/__clabNodeName__")
            .replace("__clabDir__", &format!("{folder}/__clabLabName__"))
            .replace("__clabLabName__", &format!("clab-{}", self.name))
            .replace("__clabNodeName__", node.old_name)
    }

    fn bind(&self, node: &Node, host: &mut Map, notes: &mut Notes) -> Result<()> {
        let (mut files, mut mounts) = (Map::default(), Map::default());
        for bind in node.items("binds") {
            let text = self.expand(node, scalar(bind)?);
            let [from, to, ..] = text.split(':').collect::<Vec<_>>()[..] else {
                return Err(bind.expected("`source:destination`"));
            };
            let source = self.input.resolve(from);
            if self.input.is_of_the_machine(&source, notes) {
                continue;
            } else if source.is_file() || source.is_dir() {
                notes.say("binds became copies: only what a host writes under /out is kept");
                // A folder hides what the image has there, but /out stays the host's own.
                let covers =
                    source.is_dir() && to.starts_with('/') && !Path::new(to).starts_with("/out");
                let keys = Map::default().with("from", self.input.for_scenario(&source));
                if covers { &mut mounts } else { &mut files }.put(to, keys);
            } else {
                notes.about("dropped the binds of what is not there", from);
            }
        }
        host.put("mounts", mounts);
        host.put("files", files);
        Ok(())
    }

    fn processes(&self, node: &Node, root: Root, notes: &mut Notes) -> Result<Vec<Map>> {
        let mut common = Map::default();
        if let Some(delay) = node.get("startup-delay") {
            common.set("at", format!("{}s", delay.integer(0..=u32::MAX)?));
        }
        let mut run = Vec::new();
        let part = |key| node.get(key).map_or(Ok(Vec::new()), words);
        let (entrypoint, cmd) = (part("entrypoint")?, part("cmd")?);
        let argv = [&entrypoint[..], &cmd].concat();
        let is_unknown = |it: &String| !it.contains('/') && search(GUEST_PATH, it).is_none();
        if root == Root::Machine && argv.first().is_some_and(is_unknown) {
            let command = format!("`{}` of {}", argv[0], node.name);
            notes.about("dropped the commands that need their image", command);
        } else if root == Root::Image || !argv.is_empty() {
            let mut main = Map::default().with("name", "main");
            if root == Root::Image {
                main.put("entrypoint", entrypoint);
                main.put("args", cmd);
            } else {
                main.put("cmd", argv);
            }
            if let Some(user) = node.get("user") {
                main.set("user", user.text("a user")?);
            }
            run.push(main.with("daemon", true));
        }
        let mut all = Vec::new();
        for command in commands(node, notes)? {
            all.push(Vec::from_iter(
                words(command)?.iter().map(|it| self.expand(node, it)),
            ));
        }
        if !all.is_empty() {
            // containerlab logs a command that fails, and goes on.
            let mut exec = Map::default().with("name", "exec");
            exec.put("cmd", one_by_one(&all, root));
            if root == Root::Image {
                exec.set("user", 0);
            }
            run.push(exec.with("expect", "any"));
        }
        run.iter_mut().for_each(|it| it.extend(common.clone()));
        Ok(run)
    }
}

/// No shell starts them in containerlab. So `cd`, `exit` and `A=1` are programs too, and an image
/// need not have one.
fn one_by_one(commands: &[Vec<String>], root: Root) -> Yaml {
    if root == Root::Machine {
        let line = |it: &Vec<String>| Vec::from_iter(it.iter().map(|it| quoted(it))).join(" ");
        let lines = commands.iter().map(|it| format!("(exec {})\n", line(it)));
        return Yaml::Text(lines.collect());
    }
    let mut separator = "THEN".to_owned();
    while commands.iter().any(|it| it.contains(&separator)) {
        separator.push('_');
    }
    let words = commands
        .iter()
        .flat_map(|it| [&separator].into_iter().chain(it));
    let argv = ["/usr/bin/netlapse-each".to_owned()]
        .into_iter()
        .chain(words.cloned());
    Vec::from_iter(argv).into()
}

/// Those of the stages, then those of `exec`.
fn commands<'a>(node: &Node<'a>, notes: &mut Notes) -> Result<Vec<&'a Value>> {
    let mut commands = Vec::new();
    for stages in node.all("stages") {
        notes.drop_other_keys(stages, "stages", &STAGES)?;
    }
    for stage in STAGES
        .iter()
        .flat_map(|name| node.all("stages").filter_map(|it| it.get(name)))
    {
        notes.drop_other_keys(stage, "stages", &["exec"])?;
        for item in stage.get("exec").map(Value::items).unwrap_or_default() {
            if item.get("target").is_some_and(|it| it.is_word("host")) {
                notes.about(
                    "dropped the commands for the lab's own machine from",
                    &node.name,
                );
            } else if item.get("command").is_some() {
                commands.push(required(item, "command")?);
            } else {
                let phases = ["on-enter", "on-exit"]
                    .into_iter()
                    .filter_map(|it| item.get(it));
                commands.extend(phases.flat_map(Value::items));
            }
        }
    }
    commands.extend(node.items("exec"));
    Ok(commands)
}

pub fn merge(node: &Node, key: &str, into: &mut Map) -> Result<()> {
    for map in node.all(key) {
        for entry in map.entries("a map")? {
            into.set(&entry.key, scalar(&entry.value)?);
        }
    }
    Ok(())
}

/// containerlab takes `1G`, `1Gb` and `1GiB`, all in bytes.
fn size(value: &Value) -> Result<Size> {
    let text = value.text("a size")?.to_ascii_uppercase();
    let unit = text.trim_end_matches('B').replace('I', "i");
    let unit = if unit.ends_with('K') {
        unit.replace('K', "k")
    } else {
        unit
    };
    format!("{unit}B")
        .parse()
        .map_err(|_| value.expected("a size, such as `1Gb`"))
}
