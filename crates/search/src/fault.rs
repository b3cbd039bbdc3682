//! A fault from its start to its end, and the events that spell it.
//!
//! An exploration's folder stores these, so their names are a stored format.

use netlapse_scenario::{NodeId, Scenario, quote};
use netlapse_units::{Span, Time};
use serde::{Deserialize, Serialize};

/// In the order of their starts.
pub type Plan = Vec<Fault>;

/// The shortest that a fault lasts.
pub const INSTANT: Span = Span::from_millis(1);
/// The longest from a cue to its fault.
pub const SOON: Span = Span::from_millis(2);

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fault {
    pub at: Time,
    pub span: Span,
    /// Those that it harms.
    pub hosts: Vec<NodeId>,
    pub kind: Kind,
    pub cue: Option<Cue>,
}

/// Aims a fault at something that its first host's kernel sees.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cue {
    pub moment: Moment,
    /// From that to the fault.
    pub delay: Span,
    /// How much of the fault's span is kept for waiting. Zero once it has its time.
    pub wait: Span,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Moment {
    /// Data has left.
    Sent,
    /// Of a call such as `fsync` or `rename`.
    FileCallBegins,
    FileCallEnds,
    /// The last step of the pattern with this sign.
    Pattern(u64),
    /// The send or file operation that follows so many others.
    After(u64),
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Kind {
    /// It has no hosts and no length.
    Reseed(u64),
    /// From these.
    Partition(Vec<NodeId>),
    Block {
        others: Vec<NodeId>,
        is_inward: bool,
        holds: bool,
    },
    Crash,
    /// Their daemons, as for `Stop`.
    Kill,
    Stop,
    Pause,
    Link(usize, Trouble),
    Clock {
        step: Span,
        is_back: bool,
    },
    SlowDisk(Span),
    /// With the requests that fail. A reboot ends it, since a file system stays read-only.
    FailingDisk(String),
    /// This many bits, while their daemons are down.
    Corrupt(u32),
    Threads,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Trouble {
    Down,
    Delay(Span),
    LossPercent(u64),
}

/// What only one fault can have at a time.
#[derive(PartialEq)]
enum Hold {
    Power(NodeId),
    Disk(NodeId),
    Threads(NodeId),
    Link(usize),
}

impl Fault {
    pub fn end(&self) -> Time {
        self.at + self.span
    }

    /// The cue that it has yet to meet.
    pub fn awaited(&self) -> Option<Cue> {
        self.cue.filter(|it| it.wait > Span::ZERO)
    }

    /// What it becomes if its cue comes at `time`, or else once it has waited long enough.
    pub fn cued(&self, time: Time) -> Self {
        let Some(cue) = self.awaited() else {
            return self.clone();
        };
        let at = Time::from_nanos((time + cue.delay).as_nanos().next_multiple_of(1000));
        Self {
            at: at.min(self.at + cue.wait),
            span: self.span - cue.wait,
            cue: Some(Cue {
                wait: Span::ZERO,
                ..cue
            }),
            ..self.clone()
        }
    }

    /// The same with this long to wait for its cue.
    pub(crate) fn waiting(mut self, wait: Span) -> Self {
        if let Some(cue) = &mut self.cue {
            (self.span, cue.wait) = (self.span - cue.wait + wait, wait);
        }
        self
    }

    pub fn is_reseed(&self) -> bool {
        matches!(self.kind, Kind::Reseed(_))
    }

    /// Whether a correct daemon on its hosts may give up after it.
    pub fn may_be_fatal(&self) -> bool {
        matches!(self.kind, Kind::FailingDisk(_) | Kind::Corrupt(_))
    }

    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        self.at <= other.end() && other.at <= self.end()
    }

    pub(crate) fn excludes(&self, other: &Self) -> bool {
        let theirs = other.holds();
        self.overlaps(other) && self.holds().iter().any(|it| theirs.contains(it))
    }

    fn holds(&self) -> Vec<Hold> {
        let each = |&host: &NodeId| match self.kind {
            Kind::Reseed(_) | Kind::Partition(_) | Kind::Block { .. } => vec![],
            Kind::Link(link, _) => vec![Hold::Link(link)],
            Kind::SlowDisk(_) => vec![Hold::Disk(host)],
            Kind::FailingDisk(_) => vec![Hold::Disk(host), Hold::Power(host)],
            Kind::Threads => vec![Hold::Threads(host)],
            _ => vec![Hold::Power(host)],
        };
        self.hosts.iter().flat_map(each).collect()
    }

    /// The key of its first event.
    pub fn verb(&self) -> &'static str {
        match self.kind {
            Kind::Reseed(_) => "reseed",
            Kind::Partition(_) => "partition",
            Kind::Block { .. } => "block",
            Kind::Crash => "crash",
            Kind::Kill | Kind::Stop | Kind::Corrupt(_) => "kill",
            Kind::Pause => "pause",
            Kind::Link(_, Trouble::Down) => "down",
            Kind::Link(..) => "link",
            Kind::Clock { .. } => "clock",
            Kind::SlowDisk(_) | Kind::FailingDisk(_) => "disk",
            Kind::Threads => "threads",
        }
    }

    /// As they are written in a scenario.
    pub fn events(&self, scenario: &Scenario) -> Vec<String> {
        let names = |ids: &[NodeId]| list(ids.iter().map(|&id| scenario.nodes[id].name.clone()));
        let (Self { at, span, .. }, hosts) = (self, names(&self.hosts));
        let daemons = || list(self.hosts.iter().flat_map(|&id| daemons(scenario, id)));
        let mut more = Vec::new();
        let rest = match &self.kind {
            Kind::Reseed(seed) => seed.to_string(),
            Kind::Partition(others) => format!("[{hosts}, {}], for: {span}", names(others)),
            Kind::Block {
                others,
                is_inward,
                holds,
            } => {
                let mut sides = [hosts, names(others)];
                sides.rotate_left((*is_inward).into());
                let ([from, to], hold) = (sides, if *holds { ", hold: true" } else { "" });
                format!("{{from: {from}, to: {to}}}{hold}, for: {span}")
            }
            Kind::Crash => format!("{hosts}, restart: {span}"),
            Kind::Kill => format!("{}, restart: {span}", daemons()),
            Kind::Stop => format!("{}, signal: SIGSTOP, for: {span}", daemons()),
            Kind::Pause => format!("{hosts}, for: {span}"),
            Kind::Link(link, trouble) => {
                let set = match trouble {
                    Trouble::Down => String::new(),
                    Trouble::Delay(delay) => format!(", set: {{delay: {delay}}}"),
                    Trouble::LossPercent(loss) => format!(", set: {{loss: {loss}%}}"),
                };
                format!("{}{set}, for: {span}", quote(&scenario.links[*link].name))
            }
            Kind::Clock { step, is_back } => {
                let [there, back] = if *is_back { ['-', '+'] } else { ['+', '-'] };
                more.push((self.end(), format!("clock: {hosts}, step: {back}{step}")));
                format!("{hosts}, step: {there}{step}")
            }
            Kind::SlowDisk(latency) => format!("{hosts}, set: {{latency: {latency}}}, for: {span}"),
            Kind::FailingDisk(what) => {
                let half = *span / 2;
                let reboot = format!("crash: {hosts}, restart: {}", *span - half);
                more.push((*at + half, reboot));
                format!("{hosts}, set: {{fail: {what}}}, for: {half}")
            }
            Kind::Corrupt(bits) => {
                more.extend(self.hosts.iter().filter_map(|&id| {
                    let disk = scenario.nodes[id].host()?.disk.as_ref()?;
                    let (host, file) = (names(&[id]), quote(&format!("{}/**/*", disk.mount)));
                    let event = format!("disk: {host}, corrupt: {{file: {file}, bits: {bits}}}");
                    Some((*at + *span / 2, event))
                }));
                format!("{}, restart: {span}", daemons())
            }
            Kind::Threads => format!("{hosts}, schedule: random, for: {span}"),
        };
        more.insert(0, (*at, format!("{}: {rest}", self.verb())));
        (more
            .iter()
            .map(|(at, rest)| format!("{{at: {at}, {rest}}}")))
        .collect()
    }
}

/// Each as `host.process`.
pub(crate) fn daemons(scenario: &Scenario, id: NodeId) -> impl Iterator<Item = String> {
    let node = &scenario.nodes[id];
    let all = node.host().into_iter().flat_map(|host| &host.processes);
    (all.filter(|it| it.daemon)).map(|it| format!("{}.{}", node.name, it.name))
}

fn list(names: impl Iterator<Item = String>) -> String {
    match &Vec::from_iter(names.map(|it| quote(&it)))[..] {
        [only] => only.clone(),
        several => format!("[{}]", several.join(", ")),
    }
}
