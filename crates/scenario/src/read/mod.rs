//! From the tree to the model. Each module lists the keys of its maps next to their reader.

mod address;
mod after;
mod atm;
mod classes;
mod direction;
pub mod events;
mod explore;
mod gateway;
mod host;
mod image;
mod kernel;
mod link;
mod measurements;
mod mounts;
mod node;
mod process;
mod radio;
mod sites;
mod timeline;
mod trace;
mod traffic;

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use chrono::{DateTime, Utc};
use netlapse_units::{Size, Time};

use self::explore::EXPLORE;
use self::{atm::ATM, events::EVENT, gateway::GATEWAY, host::HOST, kernel::KERNEL, link::LINK};
use self::{measurements::METRIC, node::ROUTER, node::SWITCH, radio::RADIO, traffic::TRAFFIC};
use self::{mounts::VOLUME, sites::SITE};
use crate::keys::{Fields, keys};
use crate::limits::Budget;
use crate::names::Names;
use crate::set::Set;
use crate::value::Value;
use crate::{IpVersion, Model, NodeId, Result, Routing, Scenario, Schedule, source};

keys! {
    pub const SCENARIO = "a scenario" {
        /// Machines with a Linux kernel, by name.
        hosts: {HOST} | (text),
        /// Simulated IP routers: names, or a map from names.
        routers: {ROUTER} | (text),
        /// Simulated Ethernet switches: names, or a map from names.
        switches: {SWITCH} | (text),
        /// Links between hosts, routers and switches.
        links: (LINK),
        /// Shared radio channels, by name.
        radios: {RADIO},
        /// An ATM network, simulated cell by cell.
        atm: ATM,
        /// Background traffic, by name.
        traffic: {TRAFFIC},
        /// A table of delay and loss between the places that hosts are at, by name.
        sites: {SITE | (text)},
        /// Folders that hosts share: names, or a map from names.
        volumes: {VOLUME} | (text),
        /// Faults and changes at given times.
        events: (EVENT),
        /// What the history that processes record must be allowed by.
        history: "register" | "set",
        /// Gives hosts what the Antithesis SDKs look for. Default: whether there is `explore`.
        assertions: bool,
        /// What `netlapse explore` may do, and what must hold.
        explore: EXPLORE,
        /// The scenario's folder, from that of this file. Default: that folder.
        folder: text,
        /// The interval of flows.csv and queues.csv, or `off`. Default: 100ms.
        sample: time | bool,
        /// Numbers read from what processes print, by name.
        metrics: {METRIC},
        /// Ways in from the real machine, by name. They need `--pace`.
        gateways: {GATEWAY},
        /// Routers spread flows over equally good paths. Default: false.
        multipath: bool,
        /// The source of all randomness. Default: 1.
        seed: integer,
        /// The limit on virtual time. Default: 24h.
        until: time,
        /// The guests' calendar at time zero, or `now`. Default: 2026-01-01.
        date: text,
        /// Which addresses are handed out. Default: v4.
        ip: "v4" | "v6" | "dual",
        /// `manual` leaves every host's routes to a routing daemon. Default: auto.
        routing: "auto" | "manual",
        /// Options and patches for the kernel of every host that has no `kernel` of its own.
        kernel: KERNEL,
        /// `random` also stalls every host's threads, and preempts them anywhere. Default: steady.
        schedule: "steady" | "random",
        /// How much each host may print, and as much again under /out. Default: 4GiB.
        output_limit: size,
    }
}

const DEFAULT_OUTPUT_LIMIT: Size = Size::from_bytes(4 << 30);
/// 2026-01-01.
const DEFAULT_DATE: i64 = 1_767_225_600 * NANOS;
/// From 1970-01-02, as Linux's calendar must be ahead of its uptime, up to 2160-01-01.
const DATES: std::ops::Range<i64> = 86_400 * NANOS..5_995_814_400 * NANOS;
const NANOS: i64 = 1_000_000_000;

/// What a name among the hosts, routers and switches stands for.
#[derive(Clone, Copy)]
enum Target {
    Node(NodeId),
    /// An index into [`Scenario::groups`].
    Group(usize),
}

/// The scenario so far, and what is needed to read the rest.
struct Reader<'a> {
    scenario: Scenario,
    sets: &'a [Set<'a>],
    /// The defaults for hosts.
    routing: Routing,
    schedule: Schedule,
    names: Names<Target>,
    budget: Budget,
    process_count: usize,
    /// Each `after`, kept until every host is known.
    waits: Vec<after::Wait>,
    /// Patterns known to be good: compiling one costs more than the rest of a host.
    patterns: HashSet<String>,
    /// Each trace's position in [`Scenario::traces`], by its path as written.
    traces: HashMap<String, usize>,
    /// The same in [`Scenario::courses`], by key and path, with what was taken off its values.
    courses: HashMap<(&'static str, String), (usize, u64)>,
    /// The default for hosts.
    kernel: Option<usize>,
    /// Each `kernel` as written: whether `config` is a list, its items, and the patches.
    kernels: HashMap<(bool, [Vec<String>; 2]), Option<usize>>,
    images: image::Opened,
    site_names: Names<usize>,
}

impl Reader<'_> {
    fn members<'a>(&'a self, target: &'a Target) -> &'a [NodeId] {
        match target {
            Target::Node(id) => std::slice::from_ref(id),
            Target::Group(group) => &self.scenario.groups[*group].members,
        }
    }
}

/// Reads all but [`Scenario::sources`].
pub fn scenario(root: Value, path: &Path, sets: &[Set]) -> Result<Scenario> {
    let mut root = without_extensions(&root)?;
    for set in sets {
        let (key, place) = set.section();
        SCENARIO.check(key, place)?;
        set.apply_to_root(&mut root)?;
    }
    let fields = SCENARIO.read(&root)?;
    let mut reader = Reader {
        scenario: settings(&fields, path)?,
        sets,
        routing: fields.or("routing", Routing::Auto, node::routing)?,
        schedule: fields.or("schedule", Schedule::Steady, host::schedule)?,
        names: Names::default(),
        budget: Budget::default(),
        process_count: 0,
        waits: Vec::new(),
        patterns: HashSet::new(),
        traces: HashMap::new(),
        courses: HashMap::new(),
        kernel: None,
        kernels: HashMap::new(),
        images: image::Opened::new(),
        site_names: Names::default(),
    };
    fields.optional("sites", |section| reader.sites(section))?;
    reader.volumes(fields.items("volumes"))?;
    reader.kernel = fields.or("kernel", None, |it| reader.kernel(it))?;
    reader.nodes(&fields)?;
    fields.optional("traffic", |section| reader.traffic(section))?;
    if reader.scenario.host_count() == 0 {
        check_without_hosts(&reader.scenario, &fields, &root)?;
    }
    reader.links(fields.items("links"))?;
    reader.add_volume_links();
    fields.optional("radios", |section| reader.radios(section))?;
    fields.optional("atm", |section| reader.atm(section))?;
    reader.resolve_waits()?;
    fields.optional("gateways", |section| reader.gateways(section))?;
    fields.optional("metrics", |section| reader.metrics(section))?;
    events::add(&mut reader.scenario, fields.items("events"), Time::ZERO)?;
    let explore = |section| explore::explore(&reader.scenario, section);
    reader.scenario.explore = fields.or("explore", Default::default(), explore)?;
    Ok(reader.scenario)
}

/// With no process to end it, a run needs something else to do, and a time to stop.
fn check_without_hosts(scenario: &Scenario, fields: &Fields, root: &Value) -> Result<()> {
    if scenario.traffic.is_empty() && fields.get("atm").is_none() {
        let hosts = fields.get("hosts").unwrap_or(root);
        let error = hosts.error("a scenario needs at least one host, or `traffic`");
        return Err(error.help("for example, `hosts: {a: {run: [uname -a]}}`"));
    }
    match fields.get("until") {
        Some(_) => Ok(()),
        None => Err(root.error("a scenario with no host needs `until`")),
    }
}

/// Top-level keys that start with `x-` only hold anchors.
fn without_extensions(root: &Value) -> Result<Value> {
    let entries = root.entries("a map with `hosts` and `links`")?.iter();
    let ours = entries.filter(|entry| !entry.key.starts_with("x-"));
    Ok(Value::of_entries(root.place, ours.cloned().collect()))
}

fn settings(fields: &Fields, path: &Path) -> Result<Scenario> {
    let versions = [
        ("v4", IpVersion::V4),
        ("v6", IpVersion::V6),
        ("dual", IpVersion::Dual),
    ];
    Ok(Scenario {
        name: path
            .file_stem()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned(),
        folder: folder(fields, path)?,
        seed: fields.or("seed", 1, |seed| seed.integer(0..=u64::MAX))?,
        until: Time::ZERO
            + fields.or("until", crate::model::DEFAULT_UNTIL, |until| {
                until.positive_span("`until`")
            })?,
        is_open_ended: fields.get("until").is_none(),
        date: fields.or("date", DEFAULT_DATE, date)?,
        date_is_now: fields.get("date").is_some_and(|date| date.is_word("now")),
        ip: fields.or("ip", IpVersion::V4, |ip| ip.choice(&versions))?,
        output_limit: fields.or("output_limit", DEFAULT_OUTPUT_LIMIT, Value::quantity)?,
        nodes: Vec::new(),
        links: Vec::new(),
        radios: Vec::new(),
        atm: Default::default(),
        groups: Vec::new(),
        multipath: fields.or("multipath", false, Value::bool)?,
        traces: Vec::new(),
        courses: Vec::new(),
        kernels: Vec::new(),
        traffic: Vec::new(),
        events: Vec::new(),
        triggers: Vec::new(),
        history: fields.optional("history", |it| {
            it.choice(&[("register", Model::Register), ("set", Model::Set)])
        })?,
        hears_assertions: fields.or("assertions", fields.get("explore").is_some(), Value::bool)?,
        explore: Default::default(),
        sample: fields.or(
            "sample",
            Some(measurements::DEFAULT_SAMPLE),
            measurements::sample,
        )?,
        metrics: Vec::new(),
        gateways: Vec::new(),
        sites: Default::default(),
        volumes: Vec::new(),
        volume_host: None,
        sources: Vec::new(),
    })
}

fn folder(fields: &Fields, file: &Path) -> Result<PathBuf> {
    let own = source::folder_of(file)?;
    fields.or("folder", own.clone(), |value| {
        let path = source::resolve(&own.join(value.text("a folder")?));
        let path = path.map_err(|why| value.error(why))?;
        (path.is_dir().then_some(path)).ok_or_else(|| value.expected("a folder"))
    })
}

fn date(value: &Value) -> Result<i64> {
    let what = "`now`, or a date like `2026-01-01` or `2026-01-01T12:30:00Z` from 1970-01-02 to 2159-12-31";
    let text = value.text(what)?;
    let nanos = if value.is_word("now") {
        UNIX_EPOCH
            .elapsed()
            .ok()
            .and_then(|now| now.as_nanos().try_into().ok())
    } else {
        // The offset from UTC may be left out, and the time of day with it.
        let mut completed = ["", "Z", "T00:00:00Z"]
            .iter()
            .map(|end| format!("{text}{end}"));
        completed.find_map(|text| text.parse::<DateTime<Utc>>().ok()?.timestamp_nanos_opt())
    };
    nanos
        .filter(|nanos| DATES.contains(nanos))
        .ok_or_else(|| value.expected(what))
}
