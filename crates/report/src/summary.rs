//! The contents of `summary.json`. `docs/commands.md` describes each field.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::Path;
use std::time::Duration;

use netlapse_outcome::{
    self as outcome, CheckpointTaken, HostOutcome, LinkOutcome, Outcome, ProcessOutcome,
    RadioOutcome, TrafficOutcome,
};
use netlapse_properties::Property;
use netlapse_scenario::Scenario;
use netlapse_units::{Span, Time};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, Serialize)]
pub struct Summary {
    pub format: u32,
    pub netlapse: &'static str,
    pub kernel: Option<KernelIdentity>,
    /// By the name of each host that has another.
    pub own_kernels: BTreeMap<String, KernelIdentity>,
    /// Those of registries, each with its digest.
    pub images: BTreeSet<String>,
    pub scenario: String,
    pub seed: u64,
    pub ok: bool,
    pub ending: Ending,
    pub error: Option<String>,
    pub virtual_seconds: f64,
    pub wall_seconds: f64,
    pub startup_seconds: f64,
    pub running_seconds: f64,
    pub workers: usize,
    pub windows: u64,
    pub turns: u64,
    pub work: outcome::Work,
    pub digest: Option<String>,
    pub inputs: Option<String>,
    pub repeatable: bool,
    pub unrepeatable_because: Vec<String>,
    pub standstills: Vec<outcome::Standstill>,
    pub resumed_from: Option<ResumedFrom>,
    pub pace: Option<crate::pace::PaceSummary>,
    pub gateways: Vec<outcome::GatewayOutcome>,
    pub sample_seconds: Option<f64>,
    pub samples_stopped_seconds: Option<f64>,
    pub metrics: BTreeMap<String, Option<f64>>,
    pub metric_problems: BTreeMap<String, String>,
    pub checkpoints: Vec<CheckpointSummary>,
    pub watch_memory: Option<outcome::Watched>,
    pub migrations: Vec<outcome::Migration>,
    pub processes: Vec<ProcessSummary>,
    pub properties: Vec<Property>,
    pub links: Vec<LinkOutcome>,
    pub radios: Vec<RadioOutcome>,
    pub circuits: Vec<outcome::CircuitOutcome>,
    pub traffic: Vec<TrafficSummary>,
    pub hosts: Vec<HostSummary>,
    pub ranks: Option<crate::ranks::RanksSummary>,
}

#[derive(Debug, Clone, Serialize)]
pub struct KernelIdentity {
    pub release: String,
    pub hash: String,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ResumedFrom {
    pub folder: String,
    pub virtual_seconds: f64,
    /// That of the run which took the checkpoint.
    pub seed: u64,
    pub reseeded: bool,
    /// The file of added events, as the user named it.
    pub events: Option<String>,
}

#[derive(Debug, Clone, Serialize)]
pub struct CheckpointSummary {
    pub virtual_seconds: f64,
    pub pages: u64,
    pub new_pages: u64,
    pub pages_sent: u64,
    pub bytes: u64,
    pub wall_seconds: f64,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Ending {
    Finished,
    Until,
    Interrupted,
    Refused,
    #[default]
    Failed,
}

#[derive(Debug, Clone, Default, Serialize)]
pub struct ProcessSummary {
    pub host: String,
    pub name: String,
    pub daemon: bool,
    pub started_seconds: Option<f64>,
    pub ready_seconds: Option<f64>,
    pub ended_seconds: Option<f64>,
    pub exit: Option<u8>,
    pub signal: Option<String>,
    pub restarts: u32,
    pub ok: bool,
    pub problem: Option<String>,
}

#[derive(Debug, Clone, Default, Serialize)]
pub struct HostSummary {
    pub name: String,
    pub busy_seconds: Vec<f64>,
    pub cut_bursts: u64,
    pub setup_problem: Option<String>,
}

#[derive(Debug, Clone, Default, Serialize)]
pub struct TrafficSummary {
    pub name: String,
    pub from: String,
    pub to: String,
    pub sent: u64,
    pub sent_bytes: u64,
    pub received: u64,
    pub received_bytes: u64,
    pub mean_delay_seconds: Option<f64>,
}

impl KernelIdentity {
    /// Reads it as it prints.
    pub fn parse(text: &str) -> Option<Self> {
        let (release, hash) = text.rsplit_once(' ')?;
        let (release, hash) = (release.to_owned(), hash.to_owned());
        Some(Self { release, hash })
    }
}

impl fmt::Display for KernelIdentity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.release, self.hash)
    }
}

impl Ending {
    /// Whether the scenario itself brought the run to its end.
    pub fn is_natural(self) -> bool {
        matches!(self, Self::Finished | Self::Until)
    }
}

impl Summary {
    /// The summary of a run that has no results yet.
    pub fn new(scenario: &str, seed: u64) -> Self {
        Self {
            format: 1,
            netlapse: env!("CARGO_PKG_VERSION"),
            scenario: scenario.to_owned(),
            seed,
            ..Self::default()
        }
    }

    /// Records how the run ended. Alone, this describes a run that never began.
    pub fn end(&mut self, ending: outcome::Ending) {
        (self.ending, self.error) = match ending {
            outcome::Ending::Finished => (Ending::Finished, None),
            outcome::Ending::Until => (Ending::Until, None),
            outcome::Ending::Interrupted => (Ending::Interrupted, None),
            outcome::Ending::Refused(why) => (Ending::Refused, Some(why)),
            outcome::Ending::Failed(why) => (Ending::Failed, Some(why)),
        };
        if !self.ending.is_natural() {
            self.ok = false;
            if self.unrepeatable_because.is_empty() {
                let why = "the run did not reach its end";
                self.unrepeatable_because.push(why.to_owned());
            }
        }
        self.repeatable = self.unrepeatable_because.is_empty();
    }

    /// Records a run's results and its ending.
    pub fn record(&mut self, outcome: Outcome, wall: Duration) {
        self.ok = outcome.expectations_met();
        self.virtual_seconds = outcome.virtual_time.as_secs_f64();
        self.wall_seconds = wall.as_secs_f64();
        self.startup_seconds = outcome.effort.startup.as_secs_f64();
        self.running_seconds = outcome.effort.running.as_secs_f64();
        self.work = outcome.effort.work;
        self.workers = outcome.effort.workers;
        self.windows = outcome.effort.windows;
        self.turns = outcome.effort.turns;
        self.checkpoints = outcome.effort.checkpoints.iter().map(Into::into).collect();
        self.watch_memory = outcome.effort.watched;
        self.migrations = outcome.effort.migrations;
        self.standstills = outcome.effort.standstills;
        self.ranks = outcome.effort.ranks.map(Into::into);
        self.digest = Some(outcome.digest);
        self.inputs = outcome.inputs.map(|it| it.hash().to_string());
        self.unrepeatable_because = outcome.unrepeatable_because;
        self.processes = outcome.processes.into_iter().map(Into::into).collect();
        self.links = outcome.links;
        self.pace = outcome.effort.pacing.map(Into::into);
        self.gateways = outcome.gateways;
        self.radios = outcome.radios;
        self.circuits = outcome.circuits;
        self.traffic = outcome.traffic.into_iter().map(Into::into).collect();
        self.hosts = outcome.hosts.into_iter().map(Into::into).collect();
        self.samples_stopped_seconds = outcome.samples_stopped.map(Time::as_secs_f64);
        self.end(outcome.ending);
    }

    /// Records what the run's histories and assertions have shown.
    pub fn judge(&mut self, properties: Vec<Property>) {
        self.ok &= properties.iter().all(|it| it.ok);
        self.properties = properties;
    }

    /// Records the measurements of a run whose output is in `out`.
    pub fn measure(&mut self, scenario: &Scenario, out: &Path) {
        let images = scenario.hosts().filter_map(|it| it.2.image.as_ref());
        self.images = images.filter_map(|it| it.pulled_name()).collect();
        self.sample_seconds = scenario.sample.map(Span::as_secs_f64);
        for (name, value) in crate::metrics::measure(scenario, out) {
            self.metrics.insert(name.clone(), value.clone().ok());
            self.metric_problems
                .extend(value.err().map(|why| (name, why)));
        }
    }
}

impl ProcessSummary {
    /// Whether it missed its expectation, other than by the run being stopped under it.
    pub(crate) fn is_to_blame(&self, ending: Ending) -> bool {
        !self.ok && (ending.is_natural() || self.ended_seconds.is_some())
    }
}

impl From<ProcessOutcome> for ProcessSummary {
    fn from(process: ProcessOutcome) -> Self {
        Self {
            host: process.host,
            name: process.name,
            daemon: process.daemon,
            started_seconds: process.started.map(Time::as_secs_f64),
            ready_seconds: process.ready.map(Time::as_secs_f64),
            ended_seconds: process.ended.map(Time::as_secs_f64),
            exit: process.exit,
            restarts: process.restarts,
            signal: process.signal.map(netlapse_scenario::signal_name),
            ok: process.problem.is_none(),
            problem: process.problem,
        }
    }
}

impl From<TrafficOutcome> for TrafficSummary {
    fn from(traffic: TrafficOutcome) -> Self {
        let counters = traffic.counters;
        Self {
            name: traffic.name,
            from: traffic.from,
            to: traffic.to,
            sent: counters.sent,
            sent_bytes: counters.sent_bytes,
            received: counters.received,
            received_bytes: counters.received_bytes,
            mean_delay_seconds: counters.mean_delay().map(Span::as_secs_f64),
        }
    }
}

impl From<&CheckpointTaken> for CheckpointSummary {
    fn from(taken: &CheckpointTaken) -> Self {
        Self {
            virtual_seconds: taken.time.as_secs_f64(),
            pages: taken.pages,
            new_pages: taken.new_pages,
            pages_sent: taken.pages_sent,
            bytes: taken.bytes,
            wall_seconds: taken.wall.as_secs_f64(),
        }
    }
}

impl From<HostOutcome> for HostSummary {
    fn from(host: HostOutcome) -> Self {
        Self {
            name: host.name,
            busy_seconds: host.busy.iter().map(|span| span.as_secs_f64()).collect(),
            cut_bursts: host.cut_bursts,
            setup_problem: host.setup_problem,
        }
    }
}
