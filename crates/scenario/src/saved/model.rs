//! The saved form of the model, and of its images.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;

use netlapse_units::{Probability, Rate, Ratio, Size, Span, Time};
use {netlapse_atm as atm, netlapse_image as image, netlapse_radio as radio};

use super::persist::{Persist, Saved, saved};
use crate::model::*;
use crate::{Place, Source};

fn steady() -> SavedSchedule {
    SavedSchedule::Steady
}

saved! {
    /// It converts to and from a [`Scenario`].
    struct SavedScenario for Scenario {
        name: String,
        folder: PathBuf,
        seed: u64,
        until: Time,
        #[serde(default)]
        is_open_ended: bool,
        date: i64,
        date_is_now: bool,
        ip: IpVersion,
        output_limit: Size,
        nodes: Vec<Node>,
        links: Vec<Link>,
        radios: Vec<Radio>,
        atm: atm::Settings,
        groups: Vec<Group>,
        multipath: bool,
        traces: Vec<Trace>,
        #[serde(default)]
        courses: Vec<Course>,
        #[serde(default)]
        kernels: Vec<KernelChanges>,
        traffic: Vec<Traffic>,
        events: Vec<Event>,
        #[serde(default)]
        triggers: Vec<Trigger>,
        #[serde(default)]
        history: Option<Model>,
        #[serde(default)]
        hears_assertions: bool,
        #[serde(default)]
        explore: Exploring,
        sample: Option<Span>,
        metrics: Vec<Metric>,
        gateways: Vec<Gateway>,
        #[serde(default)]
        sites: Sites,
        #[serde(default)]
        volumes: Vec<Volume>,
        #[serde(default)]
        volume_host: Option<NodeId>,
        sources: Vec<Source>,
    }

    enum SavedIpVersion for IpVersion { V4, V6, Dual }

    struct SavedGroup for Group { name: String, members: Vec<NodeId> }

    struct SavedNode for Node {
        name: String,
        place: Place,
        kind: NodeKind,
        loopback: Vec<Address>,
        routing: Routing,
        routes: Vec<Route>,
        shared: Option<SharedMedium>,
        #[serde(default)]
        buffer: Option<Buffer>,
    }

    struct SavedBuffer for Buffer { size: Size, alpha: Ratio, lossless: u64 }

    struct SavedKernelChanges for KernelChanges { config: NamedText, patches: Vec<NamedText> }

    struct SavedNamedText for NamedText { name: String, text: String }

    enum SavedNodeKind for NodeKind { Host(it: Box<Host>), Router, Switch }

    enum SavedRouting for Routing { Auto, Manual }

    struct SavedAddress for Address { ip: IpAddr, prefix_len: u8, place: Place }

    struct SavedRoute for Route { to: IpAddr, prefix_len: u8, via: IpAddr, place: Place }

    struct SavedHost for Host {
        memory: Size,
        cores: u32,
        cpu: Cpu,
        #[serde(default = "steady")]
        schedule: Schedule,
        spin_limit: Span,
        moderation: Option<Span>,
        #[serde(default)]
        kernel: Option<usize>,
        env: BTreeMap<String, String>,
        sysctl: Vec<(String, String)>,
        files: Vec<File>,
        setup: Vec<Command>,
        #[serde(default)]
        setup_once: Vec<usize>,
        processes: Vec<Process>,
        position: Option<radio::Point>,
        disk: Option<Disk>,
        image: Option<image::Image>,
        #[serde(default)]
        hostname: Option<String>,
        #[serde(default)]
        aliases: Vec<String>,
        #[serde(default)]
        has_name_server: bool,
        #[serde(default)]
        mounts: Vec<Mount>,
        #[serde(default)]
        site: Option<usize>,
    }

    struct SavedMount for Mount {
        path: String,
        backing: Backing,
        is_filled: bool,
        is_read_only: bool,
    }

    enum SavedBacking for Backing {
        Folder(it: PathBuf),
        Memory(it: Size),
        Disk(it: String),
        Volume(it: usize),
    }

    #[derive(Default)]
    struct SavedSites for Sites { count: usize, delays: Arc<[Span]>, losses: Arc<[Probability]> }

    struct SavedVolume for Volume { name: String, size: Size, from: Option<PathBuf> }

    struct SavedDisk for Disk {
        size: Size,
        mount: String,
        latency: Span,
        rate: Rate,
        #[serde(default)]
        is_volatile: bool,
    }

    enum SavedSchedule for Schedule { Steady, Random }

    enum SavedCpu for Cpu { Ideal, Measured { speed_millionths: u64 } }

    struct SavedFile for File {
        path: String,
        content: Content,
        owner: Option<String>,
        mode: Option<u32>,
    }

    enum SavedContent for Content { From(it: PathBuf), Text(it: String) }

    enum SavedCommand for Command { Shell(it: String), Argv(it: Vec<String>) }

    struct SavedProcess for Process {
        name: String,
        place: Place,
        cmd: Command,
        at: Time,
        daemon: bool,
        expect: Expect,
        ready: Option<Ready>,
        after: Vec<ProcessId>,
        #[serde(default)]
        delay: Span,
        stop_at: Option<Time>,
        env: BTreeMap<String, String>,
        cwd: Option<String>,
        user: Option<String>,
        #[serde(default)]
        is_pid1: bool,
        #[serde(default)]
        makes_cwd: bool,
        #[serde(default)]
        restart: Option<Restart>,
        #[serde(default)]
        stop_signal: Option<u8>,
        #[serde(default)]
        health: Option<Health>,
    }

    enum SavedRestart for Restart { Always, OnFailure }

    struct SavedHealth for Health { every: Option<Span>, timeout: Option<Span> }

    struct SavedProcessId for ProcessId { host: NodeId, process: usize }

    enum SavedExpect for Expect { Exit(it: u8), Signal(it: u8), Any }

    enum SavedReady for Ready { Port(it: u16), Output(it: String), Cmd(it: Command), Ended }

    struct SavedLink for Link {
        name: String,
        group: Option<String>,
        place: Place,
        ends: [NodeId; 2],
        directions: [Direction; 2],
        addresses: Addresses,
        private: bool,
        pcap: bool,
    }

    enum SavedAddresses for Addresses { Auto, None, Manual(it: [Vec<Address>; 2]) }

    struct SavedDirection for Direction {
        delay: Span,
        rate: Rate,
        loss: Probability,
        #[serde(default)]
        spares_empty: bool,
        queue: Queue,
        mtu: u32,
        jitter: Span,
        reorder: bool,
        burst_loss: Option<BurstLoss>,
        drop: Vec<u64>,
        duplicate: Probability,
        corrupt: Probability,
        aqm: Option<Aqm>,
        ecn: bool,
        trace: Option<usize>,
        #[serde(default)]
        added_delay: Option<usize>,
        #[serde(default)]
        added_loss: Option<usize>,
        #[serde(default)]
        classes: Vec<Class>,
    }

    struct SavedClass for Class { code_points: u64, weight: Option<u16> }

    struct SavedCourse for Course { steps: Vec<(Time, u64)> }

    enum SavedSetting for Setting {
        Delay(it: Span),
        Rate(it: Rate),
        Loss(it: Probability),
        Queue(it: Queue),
        Jitter(it: Span),
        Reorder(it: bool),
        BurstLoss(it: Option<BurstLoss>),
        Drop(it: Vec<u64>),
        Duplicate(it: Probability),
        Corrupt(it: Probability),
    }

    enum SavedQueue for Queue { Packets(it: u32), Bytes(it: Size) }

    struct SavedBurstLoss for BurstLoss {
        enter: Probability,
        leave: Probability,
        loss: Probability,
    }

    enum SavedAqm for Aqm {
        Codel(it: Codel),
        FqCodel { codel: Codel, flows: u32 },
        Red(it: Red),
        Step(it: Threshold),
        DualPi2(it: DualPi2),
    }

    enum SavedThreshold for Threshold { Length(it: Queue), Wait(it: Span) }

    struct SavedDualPi2 for DualPi2 { target: Span, threshold: Span, max_rtt: Span }

    struct SavedCodel for Codel { target: Span, interval: Span }

    struct SavedRed for Red { min: Size, max: Size, probability: Probability }

    struct SavedSharedMedium for SharedMedium { rate: Rate, propagation: Span }

    struct SavedRadio for Radio {
        name: String,
        place: Place,
        members: Vec<NodeId>,
        settings: radio::Settings,
        pcap: bool,
    }

    struct SavedTraffic for Traffic {
        name: String,
        place: Place,
        from: NodeId,
        to: NodeId,
        start: Time,
        stop: Time,
        pattern: Pattern,
    }

    enum SavedPattern for Pattern {
        Constant(it: Load),
        Poisson(it: Load),
        OnOff { load: Load, on: Span, off: Span, exponential: bool },
        Trace(it: Vec<(Span, u32)>),
    }

    struct SavedLoad for Load { rate: Rate, size: u32 }

    struct SavedEvent for Event { at: Time, place: Place, action: Action }

    enum SavedAction for Action {
        Set { links: Vec<usize>, settings: [Vec<Setting>; 2] },
        Down(it: Vec<usize>),
        Up(it: Vec<usize>),
        Atm(links: Vec<usize>, change: atm::Change),
        Partition(it: Vec<Vec<NodeId>>),
        Heal,
        Crash(it: Vec<NodeId>),
        Boot(it: Vec<NodeId>),
        Pause { hosts: Vec<NodeId>, span: Span },
        Clock { hosts: Vec<NodeId>, step: i64, drift: Option<i64> },
        Rejoin(it: Vec<Vec<NodeId>>),
        Block(it: Block),
        Unblock(it: Block),
        Kill { processes: Vec<ProcessId>, signal: u8, restart: Option<Span> },
        Disk { hosts: Vec<NodeId>, change: Option<DiskChange> },
        Corrupt { hosts: Vec<NodeId>, files: String, bits: u32 },
        Schedule { hosts: Vec<NodeId>, schedule: Option<Schedule> },
        Reseed(it: u64),
        Exec { hosts: Vec<NodeId>, command: Command },
        Cancel(it: Vec<NodeId>),
        End { is_deadline: bool },
    }

    struct SavedMetric for Metric {
        name: String,
        processes: Vec<ProcessId>,
        in_stderr: bool,
        finder: Finder,
        matches: Statistic,
        members: Statistic,
    }

    enum SavedFinder for Finder { Json(it: String), Regex(it: String) }

    enum SavedStatistic for Statistic { First, Last, Mean, Median, Min, Max, Sum, Fairness }

    struct SavedGateway for Gateway {
        name: String,
        place: Place,
        host: NodeId,
        kind: GatewayKind,
        #[serde(default)]
        is_optional: bool,
        #[serde(default)]
        rank: Option<usize>,
    }

    enum SavedGatewayKind for GatewayKind {
        Tcp(it: Forward),
        Udp(it: Forward),
        Tap(it: String),
        Vxlan { vni: u32, listen: SocketAddr, remote: SocketAddr },
    }

    struct SavedForward for Forward { listen: SocketAddr, to: Server, port: u16 }

    enum SavedServer for Server { Host(it: NodeId), Address(it: IpAddr) }

    struct SavedSource for Source { name: String, text: String }

    struct SavedPlace for Place { source: u32, line: u32, column: u32, width: u32 }

    struct SavedImageSource for image::Source { path: PathBuf, name: Option<String>, limit: Size }

    struct SavedImage for image::Image { source: image::Source, unpacked: Option<PathBuf> }
}

impl Persist for Trace {
    type Saved = Vec<u32>;

    fn save(&self) -> Self::Saved {
        self.0.clone()
    }

    fn restore(saved: Self::Saved) -> Self {
        Self(saved)
    }
}
