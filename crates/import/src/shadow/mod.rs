//! Shadow's configuration files.

mod addresses;
mod graph;
mod network;
mod process;
mod table;
pub mod units;

use std::path::PathBuf;

use netlapse_scenario::foreign::Value;
use netlapse_units::{Rate, Span};

use crate::Result;
use crate::draft::{Draft, known_as};
use crate::input::{Input, has_key, quoted, required};
use crate::notes::Notes;

const HOST_KEYS: &[&str] = &[
    "network_node_id",
    "processes",
    "ip_addr",
    "bandwidth_up",
    "bandwidth_down",
    "host_options",
];

pub fn recognises(text: &str) -> bool {
    has_key(text, "network_node_id") || (has_key(text, "general") && has_key(text, "stop_time"))
}

/// One of `hosts`.
struct Host<'a> {
    /// In the scenario.
    name: String,
    /// In Shadow.
    old_name: &'a str,
    config: &'a Value,
    pcap: bool,
}

/// Shadow's data directory, in which each host has its working directory.
struct Data {
    folder: PathBuf,
    template: Option<PathBuf>,
}

pub fn convert(input: &Input, notes: &mut Notes) -> Result<Draft> {
    let root = netlapse_scenario::foreign::parse_yaml(&input.file.text)?;
    notes.drop_other_keys(
        &root,
        "the file",
        &[
            "general",
            "network",
            "hosts",
            "host_option_defaults",
            "experimental",
        ],
    )?;
    if let Some(experimental) = root.get("experimental") {
        notes.drop_other_keys(experimental, "`experimental`", &[])?;
    }
    let general = required(&root, "general")?;
    notes.drop_other_keys(
        general,
        "`general`",
        &["stop_time", "seed", "data_directory", "template_directory"],
    )?;
    let stop = time(required(general, "stop_time")?)?;
    let data = Data::read(input, general, notes)?;
    if input.is_hidden_from_guests(&input.folder) {
        notes.say(format!(
            "guests see {} only if the scenario is saved there",
            input.folder.display()
        ));
    }

    let mut draft = Draft::default();
    if let Some(seed) = general.get("seed") {
        draft.settings.set("seed", seed.integer(0..=u64::MAX)?);
    }
    draft.settings.set("until", stop);
    draft.settings.set("date", "2000-01-01");
    let hosts = hosts(&root, &mut draft, notes)?;
    let placements = network::build(
        input,
        required(&root, "network")?,
        &hosts,
        &mut draft,
        notes,
    )?;

    let mut reader = process::Reader::new(input);
    for (index, host) in hosts.iter().enumerate() {
        let folder = data.folder.join("hosts").join(host.old_name);
        let cwd = data.cwd(input, host);
        let mut run =
            reader.processes(required(host.config, "processes")?, &folder, &cwd, notes)?;
        if index + 1 == hosts.len() {
            run.extend(reader.keeper(stop, notes));
        }
        let mut keys = known_as(&host.name, &[host.old_name], notes);
        let mut setup = vec![data.setup(input, &cwd)];
        if let Some(site) = &placements[index].site {
            keys.set("site", site);
        }
        if let Some(address) = placements[index].loopback {
            keys.set("loopback", address);
            setup.push(format!(
                "ip route change $(ip route show default) src {address}"
            ));
        }
        keys.put("setup", setup);
        keys.put("run", run);
        draft.hosts.push((host.name.clone(), keys));
    }
    Ok(draft)
}

fn hosts<'a>(root: &'a Value, draft: &mut Draft, notes: &mut Notes) -> Result<Vec<Host<'a>>> {
    let all = required(root, "hosts")?;
    let entries = all.entries("a map of hosts")?;
    if entries.is_empty() {
        return Err(all.error("there are no hosts"));
    }
    let old_names: Vec<_> = entries.iter().map(|it| &*it.key).collect();
    let mut hosts = Vec::new();
    for (entry, name) in entries.iter().zip(draft.names.keep(&old_names, notes)) {
        notes.drop_other_keys(&entry.value, "hosts", HOST_KEYS)?;
        let mut pcap = false;
        for options in [
            root.get("host_option_defaults"),
            entry.value.get("host_options"),
        ]
        .into_iter()
        .flatten()
        {
            notes.drop_other_keys(options, "host options", &["pcap_enabled"])?;
            pcap = options.get("pcap_enabled").map_or(Ok(pcap), Value::bool)?;
        }
        hosts.push(Host {
            name,
            old_name: &entry.key,
            config: &entry.value,
            pcap,
        });
    }
    Ok(hosts)
}

impl Data {
    fn read(input: &Input, general: &Value, notes: &mut Notes) -> Result<Self> {
        let path = |value: &Value| value.text("a path").map(|it| input.resolve(it));
        let folder = general.get("data_directory").map(path).transpose()?;
        let template = |value: &Value| match path(value)? {
            found if found.is_dir() => Ok(found),
            found => Err(value.error(format!("there is no folder {}", found.display()))),
        };
        // Shadow's examples name their template on the command line.
        let usual = || {
            let found = Some(input.resolve("shadow.data.template")).filter(|it| it.is_dir())?;
            notes.say("took the folder shadow.data.template for `template_directory`");
            Some(found)
        };
        let template = general
            .get("template_directory")
            .map(template)
            .transpose()?;
        Ok(Self {
            folder: folder.unwrap_or_else(|| input.resolve("shadow.data")),
            template: template.or_else(usual),
        })
    }

    /// With `{{host}}` in it, hosts that are alike stay alike.
    fn cwd(&self, input: &Input, host: &Host) -> String {
        let last = if host.name == host.old_name {
            "{{host}}"
        } else {
            host.old_name
        };
        format!("{}/hosts/{last}", input.for_scenario(&self.folder))
    }

    /// The working directory must be where Shadow has it, for paths such as `../../../app.conf`,
    /// and must be `/out`, so that what is written there is kept.
    fn setup(&self, input: &Input, cwd: &str) -> String {
        let cwd = quoted(cwd);
        let Some(template) = &self.template else {
            return format!("mkdir -p {cwd} && mount --bind /out {cwd}");
        };
        let [template, data] = [template, &self.folder].map(|it| quoted(&input.for_scenario(it)));
        format!(
            "set -e\nmkdir -p {data}\nmount --bind {template} {data}\nmkdir -p {cwd}\n\
             cp -R {cwd}/. /out\nmount --bind /out {cwd}\n"
        )
    }
}

fn time(value: &Value) -> Result<Span> {
    value
        .as_text()
        .and_then(units::time)
        .ok_or_else(|| value.expected("a time, such as `30 s`"))
}

fn bandwidth(value: &Value) -> Result<Rate> {
    let found = value.as_text().and_then(units::bandwidth);
    found.ok_or_else(|| value.expected("a bandwidth, such as `10 Mbit`"))
}
