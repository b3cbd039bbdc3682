//! Compose projects.
//!
//! `load` makes one tree of all the files. Each container of each service then becomes a host.

mod environment;
mod forms;
mod host;
mod load;
mod merge;
mod networks;
mod order;
mod ports;
mod process;
mod storage;
mod units;

use netlapse_scenario::foreign::{Entry, Value, nearest};
use regex::Regex;

use crate::draft::Draft;
use crate::images::Images;
use crate::input::{Input, has_key, required, scalar};
use crate::interpolate::Variables;
use crate::notes::Notes;
use crate::yaml::Map;
use crate::{Options, Result, containerlab, shadow};
use load::{Loaded, Scope};

const SECTIONS: &[&str] = &[
    "name", "version", "include", "services", "networks", "volumes", "secrets", "configs",
];
/// Each may need a list of all the others.
const MOST_CONTAINERS: usize = 1_000;

pub fn recognises(text: &str) -> bool {
    let at_top = Regex::new(r"(?m)^(services|include)\s*:").is_ok_and(|it| it.is_match(text));
    let is_other = || containerlab::recognises(text) || shadow::recognises(text);
    at_top || (has_key(text, "services") && !is_other())
}

struct Project<'a> {
    input: &'a Input,
    loaded: &'a Loaded,
    images: Images,
    /// Those that the profiles enable.
    services: Vec<Service<'a>>,
}

struct Service<'a> {
    name: &'a str,
    keys: &'a Value,
    containers: Vec<Container>,
}

struct Container {
    /// In Docker.
    name: String,
    /// In the scenario.
    host: String,
}

pub fn convert(input: &Input, options: &Options, notes: &mut Notes) -> Result<Draft> {
    let loaded = &load::load(input, options, notes)?;
    notes.drop_other_keys(&loaded.root, "the file", SECTIONS)?;
    note_namesakes(&loaded.root, notes)?;
    let mut draft = Draft::default();
    draft.settings = Map::default()
        .with("until", "5min")
        .with("routing", "manual");
    let project = Project {
        input,
        loaded,
        images: Images::new(input, options)?,
        services: services(loaded, options, &mut draft, notes)?,
    };
    let starts = order::starts(&project)?;
    let networks = networks::build(&project, &mut draft, notes)?;
    let storage = storage::plan(&project, &mut draft, notes)?;
    for (index, service) in project.services.iter().enumerate() {
        let process = process::of(service, &starts[index], notes)?;
        for (replica, container) in service.containers.iter().enumerate() {
            let mut host = project.machine(service, container, &mut draft, notes)?;
            let mut files = storage.provide(index, &mut host);
            networks.provide(index, replica, &mut host, &mut files);
            host.put("files", files);
            host.put("run", vec![process.clone()]);
            draft.hosts.push((container.host.clone(), host.literal()));
        }
    }
    ports::publish(&project, &mut draft, notes)?;
    notes.say("services have no end, so the run stops at 5min, or when the checks that you add under `run` have ended");
    Ok(draft)
}

/// Docker takes volumes or networks of one `name` for one.
fn note_namesakes(root: &Value, notes: &mut Notes) -> Result<()> {
    for section in ["volumes", "networks"] {
        let mut seen = std::collections::BTreeSet::new();
        let names = entries(root, section)?.iter();
        let names = names.filter_map(|it| key(&it.value, "name")?.as_text());
        for name in names.filter(|it| !seen.insert(*it)) {
            notes.about(format!("{section} of one `name` stay apart"), name);
        }
    }
    Ok(())
}

fn services<'a>(
    loaded: &'a Loaded,
    options: &Options,
    draft: &mut Draft,
    notes: &mut Notes,
) -> Result<Vec<Service<'a>>> {
    let mut profiles = options.profiles.clone();
    if profiles.is_empty() {
        let values = &loaded.values;
        let named = Scope { values, notes }
            .get("COMPOSE_PROFILES")
            .unwrap_or_default();
        profiles.extend(named.split(',').map(|it| it.trim().to_owned()));
    }
    let all = required(&loaded.root, "services")?;
    let (mut services, mut known, mut total) = (Vec::new(), vec!["*"], 0);
    for Entry {
        key: name,
        value: keys,
        ..
    } in all.entries("a map of services")?
    {
        keys.entries("a map of a service's keys")?;
        let own = items(keys, "profiles")
            .iter()
            .map(scalar)
            .collect::<Result<Vec<_>>>()?;
        known.extend(&own);
        if !own.is_empty() && !profiles.iter().any(|it| it == "*" || own.contains(&&**it)) {
            notes.about("left out these services, which need a --profile", name);
            continue;
        }
        let count = key(keys, "scale").or(nested(keys, &["deploy", "replicas"]));
        let count = count.map_or(Ok(1), |it| it.integer(0..=MOST_CONTAINERS))?;
        total += count;
        if total > MOST_CONTAINERS {
            let message =
                format!("this makes {total} containers, and the limit is {MOST_CONTAINERS}");
            return Err(keys.error(message));
        }
        let fixed = key(keys, "container_name");
        if let Some(value) = fixed.filter(|_| count > 1) {
            return Err(value.error("several replicas cannot have one `container_name`"));
        }
        let fixed = fixed.map(scalar).transpose()?;
        let container = |number| Container {
            name: fixed.map_or_else(|| format!("{}-{name}-{number}", loaded.name), str::to_owned),
            host: if count == 1 {
                name.to_string()
            } else {
                format!("{name}-{number}")
            },
        };
        let containers = (1..=count).map(container).collect();
        services.push(Service {
            name,
            keys,
            containers,
        });
    }
    for profile in options
        .profiles
        .iter()
        .filter(|it| !known.contains(&&***it))
    {
        notes.about("no service has these profiles", profile);
    }
    let mut containers = Vec::from_iter(services.iter_mut().flat_map(|it| &mut it.containers));
    if containers.is_empty() {
        return Err(all
            .error("there is no service to run")
            .help("one with `profiles` needs a --profile"));
    }
    let wishes = Vec::from_iter(containers.iter().map(|it| &*it.host));
    let hosts = draft.names.keep(&wishes, notes);
    for (container, host) in containers.iter_mut().zip(hosts) {
        container.host = host;
    }
    Ok(services)
}

impl<'a> Project<'a> {
    /// The position of the service that `value` names.
    fn find(&self, name: &str, value: &Value) -> Result<usize> {
        let is_it = |it: &Service| it.name == name;
        let has_it = |it: &Service| it.containers.iter().any(|it| it.name == name);
        let mut all = [&is_it as &dyn Fn(&Service) -> bool, &has_it].into_iter();
        if let Some(found) = all.find_map(|test| self.services.iter().position(test)) {
            return Ok(found);
        }
        self.defined("services", name, value)?;
        Err(value.error(format!(
            "the service `{name}` is left out: it needs a --profile"
        )))
    }

    /// What a top-level section has under a name.
    fn defined(&self, section: &str, name: &str, value: &Value) -> Result<&'a Value> {
        let all = entries(&self.loaded.root, section)?;
        let found = all.iter().find(|it| *it.key == *name).map(|it| &it.value);
        found.ok_or_else(|| {
            let mend = nearest(name, all.iter().map(|it| &*it.key));
            let mend = mend
                .map(|it| format!("; did you mean `{it}`?"))
                .unwrap_or_default();
            value.error(format!("`{section}` has no `{name}`{mend}"))
        })
    }

    fn scope<'b>(&'b self, notes: &'b mut Notes) -> Scope<'b> {
        let values = &self.loaded.values;
        Scope { values, notes }
    }
}

/// A key that is there and is not empty, as it is when it names a variable with no value.
fn key<'a>(map: &'a Value, key: &str) -> Option<&'a Value> {
    map.get(key).filter(|it| it.as_text() != Some(""))
}

fn nested<'a>(map: &'a Value, path: &[&str]) -> Option<&'a Value> {
    path.iter().try_fold(map, |map, name| key(map, name))
}

fn items<'a>(map: &'a Value, name: &str) -> &'a [Value] {
    key(map, name).map(Value::items).unwrap_or_default()
}

fn entries<'a>(map: &'a Value, name: &str) -> Result<&'a [Entry]> {
    key(map, name).map_or(Ok(&[]), |it| it.entries(format_args!("a map for `{name}`")))
}

fn flag(map: &Value, name: &str, default: bool) -> Result<bool> {
    key(map, name).map_or(Ok(default), Value::bool)
}
