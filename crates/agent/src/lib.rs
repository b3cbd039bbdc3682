//! What the engine and the agent, PID 1 of every guest, say to each other.
//!
//! A guest takes one [`Order::Prepare`], best sent before it is cloned, then one
//! [`Order::Configure`], then any other orders. It carries them out in the order sent, so the
//! engine need not wait for one report before it sends the next order. [`encode`] turns an
//! [`Order`] or a [`Report`] into channel messages, and a [`Decoder`] turns them back.

mod commands;
mod containers;
pub mod deep;
mod events;
mod faults;
pub mod relay;
mod wire;

use std::net::IpAddr;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

pub use commands::{Activity, ActivityKind, Exec, Handling, Window};
pub use containers::{Backing, Health, Manner, Mount, Provision, Restart, Volume};
pub use events::{Aqm, Change, Classes, Codel, Disk, DualPi2, Entry, Leaf, Past, Red};
pub use faults::{DiskState, Harm, Journal};
pub use wire::{Decoder, MAX_MESSAGE, WireError, encode};

/// Leads every message. Checkpoints hold their agents, so raising it refuses all stored ones.
pub const VERSION: u8 = 5;

/// A bit for each addition to this version. Checkpoints record them with their agent, and
/// `docs/checkpoint-format.md` says how to add one.
pub const CAPABILITIES: u64 = CAN_CONTAIN | CAN_QUEUES | CAN_HARM;

/// [`Order::Provide`], [`Order::Run`] and [`Order::Stop`].
pub const CAN_CONTAIN: u64 = 1 << 0;
/// It sets up step marking, DualPI2 and classes. A checkpoint without it has no link with those.
pub const CAN_QUEUES: u64 = 1 << 1;

/// [`Order::Harm`] and [`Order::HostSdks`].
pub const CAN_HARM: u64 = 1 << 2;

/// The TCP port on which every host serves `netlapse-rsh`.
pub const RSH_PORT: u16 = 1009;

/// What every process finds in its environment. The agent applies it, beneath [`Host::env`] and
/// [`Process::env`], adds `PWD`, and adapts `HOME`, `USER` and `LOGNAME` to [`Process::user`].
pub const DEFAULT_ENV: &[(&str, &str)] = &[
    (
        "PATH",
        "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
    ),
    ("HOME", "/root"),
    ("USER", "root"),
    ("LOGNAME", "root"),
    ("SHELL", "/bin/sh"),
    ("LANG", "C.UTF-8"),
    ("TZ", "UTC"),
    // Open MPI 4, then Open MPI 5, then MPICH.
    ("OMPI_ALLOW_RUN_AS_ROOT", "1"),
    ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"),
    ("OMPI_MCA_plm_rsh_agent", "netlapse-rsh"),
    ("PRTE_MCA_plm_ssh_agent", "netlapse-rsh"),
    ("HYDRA_LAUNCHER", "rsh"),
    ("HYDRA_LAUNCHER_EXEC", "/usr/bin/netlapse-rsh"),
];

/// The engine's own number for a process, unique among those running on its host.
pub type ProcessId = u32;

/// From the engine to the agent.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Order {
    /// Sets up what all hosts have in common. Answered by [`Report::Prepared`].
    Prepare(Common),
    /// Turns a clone into one host. Answered by [`Report::Configured`].
    Configure(Box<Host>),
    /// Answered by [`Report::Started`] or [`Report::NotStarted`].
    Start(Box<Process>),
    /// Signals a process's whole group. Does nothing if the process has ended.
    Signal {
        id: ProcessId,
        signal: u8,
    },
    /// Gives the kernel new entropy.
    Reseed([u8; 32]),
    /// Carries out the host's part of an event.
    Change(Change),
    /// Starts or steers a command. [`Order::Signal`] reaches it too.
    Handle(ProcessId, Handling),
    /// Carries a forwarded port's traffic.
    Relay(relay::Flow, relay::Piece),
    /// Comes just before [`Order::Configure`], and adds to it.
    Provide(Provision),
    /// Like [`Order::Start`]. Each later start is answered by [`Report::Started`] too.
    Run(Box<Process>, Manner),
    /// Signals a process of [`Order::Run`], which then does not start again.
    Stop {
        id: ProcessId,
        signal: u8,
    },
    Harm(Harm),
    /// Installs this `libvoidstar.so`, and all else that the Antithesis SDKs look for.
    HostSdks(Vec<u8>),
}

impl Order {
    /// The [`CAPABILITIES`] without which an agent must not be sent this.
    pub fn needs(&self) -> u64 {
        match self {
            Self::Prepare(_)
            | Self::Configure(_)
            | Self::Start(_)
            | Self::Signal { .. }
            | Self::Reseed(_)
            | Self::Change(_)
            | Self::Handle(..)
            | Self::Relay(..) => 0,
            Self::Provide(_) | Self::Run(..) | Self::Stop { .. } => CAN_CONTAIN,
            Self::Harm(_) | Self::HostSdks(_) => CAN_HARM,
        }
    }
}

/// From the agent to the engine.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Report {
    Prepared,
    Configured,
    /// `pid` is also the process's group and session.
    Started {
        id: ProcessId,
        pid: u32,
    },
    /// The program, the working directory or the user is at fault. No `Ended` follows.
    NotStarted {
        id: ProcessId,
        cause: String,
    },
    /// The process's [`Probe`] has succeeded. Sent at most once, and never after `Ended`.
    Ready {
        id: ProcessId,
    },
    Ended {
        id: ProcessId,
        status: Status,
        /// The guest's OOM killer ended it, or ended the child whose status it passed on.
        out_of_memory: bool,
    },
    /// The guest is of no further use, and ignores all later orders. May come before any order.
    Failed {
        /// Reads well after "host NAME: ".
        cause: String,
        /// The scenario asked for something that cannot be done, such as an unknown sysctl.
        scenario_at_fault: bool,
    },
    Activity(Activity),
    Relay(relay::Flow, relay::Piece),
    /// In place of `Ended`, for a process that is to start again.
    Resting {
        id: ProcessId,
        status: Status,
        out_of_memory: bool,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Status {
    Exit(u8),
    Signal(u8),
}

/// Where a guest's files come from. Paths are those that its kernel knows them by.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Root {
    Machine,
    Folder(PathBuf),
    /// An image's entry in the cache.
    Unpacked(PathBuf),
}

/// What is the same on every host that is cloned from one template.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Common {
    pub root: Root,
    /// Where to show the scenario's folder: absolute, without symbolic links.
    pub folder: PathBuf,
    /// Lines of `ADDRESS NAME` for `/etc/hosts`. The agent adds those for `localhost`.
    pub hosts: String,
    /// Each group's name and members.
    pub groups: Vec<(String, Vec<String>)>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Host {
    pub name: String,
    pub identity: Identity,
    /// For all of the host's processes, those that `netlapse-rsh` starts included.
    pub env: Vec<(String, String)>,
    /// Interface N is the channel's port N. One without an IPv6 address has IPv6 turned off.
    pub interfaces: Vec<Interface>,
    /// Extra addresses on `lo`.
    pub loopback: Vec<Address>,
    /// Of two routes to one prefix, the later wins. The subnets of `interfaces` need none.
    pub routes: Vec<Route>,
    pub forwarding: bool,
    /// Applied in order, after the interfaces exist and before they are up.
    pub sysctl: Vec<(String, String)>,
    pub files: Vec<File>,
    /// How many bytes the files under `/out` may grow by, all told.
    pub out_limit: u64,
    pub disk: Option<Disk>,
    /// Present if the host has crashed before.
    pub past: Option<Past>,
}

/// The fields of the kernel's `struct nl_identity`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    pub seed: [u8; 32],
    /// The channel time of the scenario's time zero.
    pub epoch: u64,
    /// Nanoseconds since 1970 at `epoch`.
    pub calendar: i64,
    /// Nanoseconds of real CPU time.
    pub spin_limit: u64,
    /// Millionths of the real CPU's speed; 0 is `ideal`.
    pub speed: u64,
    /// The channel time at which the run gives up.
    pub until: u64,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Interface {
    /// Such as `eth0`; at most 15 bytes.
    pub name: String,
    pub mac: [u8; 6],
    pub mtu: u32,
    /// Bits a second; 0 never pushes back.
    pub rate: u64,
    pub carrier: bool,
    pub queue: Queue,
    /// Frames may arrive damaged, so the card does not vouch for them.
    pub verify_checksums: bool,
    pub addresses: Vec<Address>,
}

/// An interface's qdisc: the room in a drop-tail one, or one that manages its queue.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Queue {
    Packets(u32),
    Bytes(u64),
    Managed(Aqm),
    Classes(Classes),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Address {
    pub ip: IpAddr,
    pub prefix_len: u8,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Route {
    pub to: Address,
    /// The unspecified address means no gateway: `to` is on `interface`.
    pub via: IpAddr,
    /// An index into [`Host::interfaces`]. Without it the kernel picks the one that reaches `via`.
    pub interface: Option<u16>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct File {
    /// Absolute. Missing parents are made.
    pub path: String,
    pub content: Content,
    /// `user` or `user:group`, each a name or a number.
    pub owner: Option<String>,
    pub mode: Option<u32>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Content {
    /// A file or folder of the real machine, which the agent copies: absolute, without symbolic
    /// links, and anywhere, `/tmp` included.
    From(PathBuf),
    Text(String),
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Process {
    pub id: ProcessId,
    pub command: Command,
    /// Goes on top of the host's.
    pub env: Vec<(String, String)>,
    /// `None` is the scenario's folder.
    pub cwd: Option<String>,
    /// `user` or `user:group`, each a name or a number; `None` is root.
    pub user: Option<String>,
    /// Output stream numbers.
    pub stdout: u16,
    pub stderr: u16,
    pub probe: Option<Probe>,
    /// It is a daemon or has `stop_at`, so the kernel may cut its loops short.
    pub stoppable: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Command {
    /// For `/bin/sh -c`.
    Shell(String),
    /// The program is looked up in the process's `PATH`.
    Argv(Vec<String>),
}

/// A test of readiness, which the agent repeats until it passes or the process ends.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Probe {
    /// A TCP socket listens on this port, or a UDP socket is bound to it.
    Port(u16),
    /// Exits with 0, run with the process's environment, directory and user. Its output is dropped.
    Command(Command),
}
