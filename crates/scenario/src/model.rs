//! A scenario as plain data: validated, with groups expanded and defaults filled in.

mod events;
mod explore;
mod faults;
mod gateway;
mod kernel;
mod link;
mod metric;
mod mounts;
mod radio;
mod sites;
mod traffic;

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::path::PathBuf;

pub use netlapse_atm as atm;
use netlapse_image::Image;
use netlapse_radio::Point;
use netlapse_units::{Rate, Size, Span, Time, Trail};
use serde::{Deserialize, Serialize};

use crate::{Error, Place, Source};
pub use events::*;
pub use explore::*;
pub use faults::*;
pub use gateway::*;
pub use kernel::*;
pub use link::*;
pub use metric::*;
pub use mounts::*;
pub use radio::*;
pub use sites::*;
pub use traffic::*;

pub(crate) const DEFAULT_UNTIL: netlapse_units::Span = netlapse_units::Span::from_secs(24 * 3_600);

/// An index into [`Scenario::nodes`].
pub type NodeId = usize;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Scenario {
    /// The file's name without its extension.
    pub name: String,
    /// The absolute path of the folder that holds the file: the guests' working directory.
    pub folder: PathBuf,
    pub seed: u64,
    pub until: Time,
    /// The file has no `until`.
    pub is_open_ended: bool,
    /// The guests' calendar at time zero, in nanoseconds since 1970.
    pub date: i64,
    /// The scenario said `date: now`, so loading it again gives another run.
    pub date_is_now: bool,
    pub ip: IpVersion,
    /// How much output each host may write.
    pub output_limit: Size,
    /// Hosts, then routers, then switches, each in the order written. So the hosts are
    /// `0..host_count()`.
    pub nodes: Vec<Node>,
    /// In the order written, which is the order of each node's interfaces.
    pub links: Vec<Link>,
    /// In the order written, which is the order of each host's radio interfaces.
    pub radios: Vec<Radio>,
    /// Its first nodes are the hosts, unless it has none.
    pub atm: netlapse_atm::Settings,
    /// Groups of hosts, of routers and of switches.
    pub groups: Vec<Group>,
    /// Whether routers spread flows over equally good paths.
    pub multipath: bool,
    /// The capacities that links follow.
    pub traces: Vec<Trace>,
    /// The delays and losses that links follow.
    pub courses: Vec<Course>,
    /// The kernels that hosts have in place of the stock one, all different.
    pub kernels: Vec<KernelChanges>,
    /// By name.
    pub traffic: Vec<Traffic>,
    /// By time, and at one time in the order written.
    pub events: Vec<Event>,
    pub triggers: Vec<Trigger>,
    pub history: Option<Model>,
    /// Hosts have what the Antithesis SDKs look for.
    pub hears_assertions: bool,
    pub explore: Exploring,
    /// The interval at which flows and queues are sampled.
    pub sample: Option<Span>,
    /// By name.
    pub metrics: Vec<Metric>,
    /// In the order written.
    pub gateways: Vec<Gateway>,
    pub sites: Sites,
    /// In the order written.
    pub volumes: Vec<Volume>,
    /// Holds the volumes, if any is mounted. It is the last host, and its links are the last links.
    /// No event may touch it or them.
    pub volume_host: Option<NodeId>,
    /// The text that every [`Place`] points into.
    pub sources: Vec<Source>,
}

impl Scenario {
    /// Each host with its node.
    pub fn hosts(&self) -> impl Iterator<Item = (NodeId, &Node, &Host)> {
        let nodes = self.nodes.iter().enumerate();
        nodes.map_while(|(id, node)| Some((id, node, node.host()?)))
    }

    /// Where its file lies, unless that names another `folder`.
    pub fn file(&self) -> Option<PathBuf> {
        let name = std::path::Path::new(&self.sources.first()?.name);
        Some(self.folder.join(name.file_name()?))
    }

    pub fn host_count(&self) -> usize {
        self.nodes.partition_point(|node| node.host().is_some())
    }

    /// The names of the nodes, and then those of the ATM switches and endpoints. Ranks share out
    /// all of these, and know each by its position here.
    pub fn all_names(&self) -> impl Iterator<Item = &str> {
        let own = (self.atm.nodes.iter()).filter(|it| !matches!(it.kind, atm::Kind::Host(_)));
        (self.nodes.iter().map(|it| &*it.name)).chain(own.map(|it| &*it.name))
    }

    /// For each ATM node, its position among [`Scenario::all_names`].
    pub fn atm_ids(&self) -> Vec<NodeId> {
        let mut count = self.nodes.len();
        let id = |node: &atm::Node| match node.kind {
            atm::Kind::Host(id) => id,
            _ => {
                count += 1;
                count - 1
            }
        };
        self.atm.nodes.iter().map(id).collect()
    }

    /// The hosts whose place a gateway has taken.
    pub fn replaced_hosts(&self) -> impl Iterator<Item = NodeId> {
        let replacing = self.gateways.iter().filter(|it| it.replaces_host());
        replacing.map(|it| it.host)
    }

    /// The folders of this machine that hosts mount, or that volumes start from.
    pub fn mounted_folders(&self) -> impl Iterator<Item = &PathBuf> {
        let mounts = self.hosts().flat_map(|(.., host)| &host.mounts);
        let mounted = mounts.filter_map(|it| match &it.backing {
            Backing::Folder(path) => Some(path),
            _ => None,
        });
        mounted.chain(self.volumes.iter().filter_map(|it| it.from.as_ref()))
    }

    /// Whether the link only carries volumes.
    pub fn is_hidden(&self, link: &Link) -> bool {
        self.volume_host == Some(link.ends[1])
    }

    /// For one part of the run's digest.
    pub fn new_trail(&self) -> Trail {
        let parts = self.nodes.len() + 2 * (self.links.len() + self.atm.circuits.len());
        Trail::new(self.sample.unwrap_or(Span::from_millis(100)), parts)
    }

    /// An error found after loading, shown like the loader's own.
    pub fn error_at(&self, place: Place, message: impl Into<String>) -> Error {
        Error::at(place, message).quoting(&self.sources)
    }
}

/// Which addresses are handed out.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum IpVersion {
    V4,
    V6,
    Dual,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Group {
    pub name: String,
    pub members: Vec<NodeId>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Node {
    /// Unique whatever its letter case, and fit for a host name and a path.
    pub name: String,
    pub place: Place,
    pub kind: NodeKind,
    /// Extra addresses on `lo`; none on a switch.
    pub loopback: Vec<Address>,
    /// The node's own setting, or else the scenario's, which is a default for hosts alone.
    pub routing: Routing,
    /// Routes given by hand, under either kind of routing; none on a switch.
    pub routes: Vec<Route>,
    /// Makes a switch a hub.
    pub shared: Option<SharedMedium>,
    /// Only a switch that is no hub has one.
    pub buffer: Option<Buffer>,
}

impl Node {
    pub fn host(&self) -> Option<&Host> {
        match &self.kind {
            NodeKind::Host(host) => Some(host),
            NodeKind::Router | NodeKind::Switch => None,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum NodeKind {
    Host(Box<Host>),
    Router,
    Switch,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Routing {
    Auto,
    Manual,
}

/// An interface's address with the length of its subnet's prefix.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Address {
    pub ip: IpAddr,
    pub prefix_len: u8,
    pub place: Place,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Route {
    /// Has no bits set beyond `prefix_len`, and is of the same family as `via`.
    pub to: IpAddr,
    /// Zero for the default route.
    pub prefix_len: u8,
    pub via: IpAddr,
    pub place: Place,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Host {
    /// A whole number of MiB.
    pub memory: Size,
    /// From 1 to 64.
    pub cores: u32,
    pub cpu: Cpu,
    pub schedule: Schedule,
    /// Real CPU time after which a thread that gives way nowhere may be cut.
    pub spin_limit: Span,
    /// The interval of interrupt moderation; zero turns it off, and `None` fits it to each link.
    pub moderation: Option<Span>,
    /// An index into [`Scenario::kernels`].
    pub kernel: Option<usize>,
    /// Goes on top of the fixed environment. Holds `NETLAPSE_INDEX` and `NETLAPSE_COUNT` for a
    /// member of a group.
    pub env: BTreeMap<String, String>,
    /// Names as written, such as `net.ipv4.ip_forward`, with their values, in the order written.
    pub sysctl: Vec<(String, String)>,
    pub files: Vec<File>,
    pub setup: Vec<Command>,
    /// The positions of those that a later boot skips once they have succeeded.
    pub setup_once: Vec<usize>,
    pub processes: Vec<Process>,
    pub position: Option<Point>,
    pub disk: Option<Disk>,
    /// The root, in place of this machine's. Its settings are already in `env` and `processes`.
    pub image: Option<Image>,
    /// What it calls itself, if not by its node's name. It resolves too.
    pub hostname: Option<String>,
    /// More names that resolve to it.
    pub aliases: Vec<String>,
    /// It answers its own DNS queries from `/etc/hosts`.
    pub has_name_server: bool,
    /// One that lies in another comes after it.
    pub mounts: Vec<Mount>,
    /// Its row and column in [`Scenario::sites`].
    pub site: Option<usize>,
}

impl Host {
    pub fn mounts_volumes(&self) -> bool {
        (self.mounts.iter()).any(|it| matches!(it.backing, Backing::Volume(_)))
    }
}

/// A block device that outlives a crash.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Disk {
    /// A whole number of MiB.
    pub size: Size,
    /// An absolute path in the guest, other than `/`.
    pub mount: String,
    /// What each request takes besides its transfer; may be zero.
    pub latency: Span,
    pub rate: Rate,
    /// A crash may lose the writes that were not flushed.
    pub is_volatile: bool,
}

/// Where a host's threads give way to each other.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Schedule {
    /// At their locks and atomic instructions.
    Steady,
    /// Anywhere, and they are stalled too.
    Random,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cpu {
    Ideal,
    /// The speed is above zero, in millionths of the real CPU's.
    Measured {
        speed_millionths: u64,
    },
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct File {
    /// The absolute path in the guest.
    pub path: String,
    pub content: Content,
    /// `user` or `user:group`, each a name or a number.
    pub owner: Option<String>,
    pub mode: Option<u32>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Content {
    /// The absolute path of a file or folder on this machine, which existed at loading.
    From(PathBuf),
    Text(String),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Command {
    /// For `/bin/sh -c`.
    Shell(String),
    /// Never empty.
    Argv(Vec<String>),
}

impl Command {
    pub fn argv(&self) -> Vec<String> {
        match self {
            Self::Shell(script) => vec!["/bin/sh".to_owned(), "-c".to_owned(), script.clone()],
            Self::Argv(argv) => argv.clone(),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Process {
    /// Unique within its host, and fit for a file name.
    pub name: String,
    pub place: Place,
    pub cmd: Command,
    pub at: Time,
    pub daemon: bool,
    pub expect: Expect,
    /// Only a daemon has one. `None` means ready once started.
    pub ready: Option<Ready>,
    /// Sorted, without repeats or cycles.
    pub after: Vec<ProcessId>,
    /// From when those have come through to its start.
    pub delay: Span,
    /// Later than `at`.
    pub stop_at: Option<Time>,
    /// Goes on top of the host's.
    pub env: BTreeMap<String, String>,
    /// Absolute; `None` is the scenario's folder.
    pub cwd: Option<String>,
    /// `user` or `user:group`, each a name or a number; `None` is root.
    pub user: Option<String>,
    /// It leads namespaces of its own for processes and mounts.
    pub is_pid1: bool,
    /// `cwd` is made if it is missing.
    pub makes_cwd: bool,
    pub restart: Option<Restart>,
    /// For `stop_at`. `None` is SIGTERM.
    pub stop_signal: Option<u8>,
    /// Only with [`Ready::Cmd`], which then merely fails if it cannot start.
    pub health: Option<Health>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Restart {
    Always,
    OnFailure,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Health {
    /// The pause before each try, in place of one that grows.
    pub every: Option<Span>,
    pub timeout: Option<Span>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ProcessId {
    pub host: NodeId,
    /// An index into [`Host::processes`].
    pub process: usize,
}

/// Ranks send it to each other in their outcomes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Expect {
    Exit(u8),
    /// Linux's number for the signal.
    Signal(u8),
    Any,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Ready {
    Port(u16),
    /// A pattern that `regex::bytes::Regex` accepts.
    Output(String),
    Cmd(Command),
    /// It has ended as expected.
    Ended,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Link {
    /// Unique, and fit for a file name.
    pub name: String,
    /// For one of a group's links, the name that means them all.
    pub group: Option<String>,
    pub place: Place,
    /// Two different nodes.
    pub ends: [NodeId; 2],
    /// `directions[i]` carries what `ends[i]` sends: forward, then reverse.
    pub directions: [Direction; 2],
    pub addresses: Addresses,
    pub private: bool,
    pub pcap: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Addresses {
    Auto,
    None,
    /// Those of each end. The list is empty for a switch, and for an end that was not named.
    Manual([Vec<Address>; 2]),
}
