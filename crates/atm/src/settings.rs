//! A network as plain data. Every rate counts whole cells of 424 bits.

use std::sync::Arc;

use netlapse_units::{Probability, Rate, Ratio, Span, Time};
use serde::{Deserialize, Serialize};

pub const CELL_BITS: u64 = 53 * 8;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Settings {
    pub nodes: Vec<Node>,
    pub links: Vec<Link>,
    pub circuits: Vec<Circuit>,
}

impl Settings {
    /// The names of the nodes that send and receive on a port.
    pub fn ends_of_port(&self, port: usize) -> [&str; 2] {
        [port, port ^ 1].map(|it| &*self.nodes[self.links[it / 2].ends[it % 2]].name)
    }

    /// The nodes that send and receive a flow.
    pub fn ends_of_flow(&self, flow: usize) -> [&Node; 2] {
        [flow, flow ^ 1].map(|it| &self.nodes[self.circuits[it / 2].ends[it % 2]])
    }

    /// The circuits that carry IP, each with the hosts at its ends.
    pub fn ip_circuits(&self) -> impl Iterator<Item = (usize, [usize; 2])> {
        let circuits = self.circuits.iter().enumerate();
        circuits.filter_map(|(id, circuit)| {
            match (circuit.ip, circuit.ends.map(|it| self.nodes[it].kind)) {
                (Some(_), [Kind::Host(a), Kind::Host(b)]) => Some((id, [a, b])),
                _ => None,
            }
        })
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Node {
    pub name: String,
    /// That of an endpoint or a switch.
    pub group: Option<String>,
    pub kind: Kind,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// With its number in the scenario.
    Host(usize),
    /// An end system without a kernel.
    Endpoint,
    Switch,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Link {
    pub name: String,
    /// The name that stands for all the links of a group.
    pub group: Option<String>,
    pub ends: [usize; 2],
    /// By the end that sends. Both have the same rate.
    pub lines: [Line; 2],
    /// By the end that sends; only a switch has one.
    pub outputs: [Option<Output>; 2],
    pub pcap: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Line {
    pub rate: Rate,
    pub delay: Span,
    pub loss: Probability,
    /// The chance that one bit of a cell flips.
    pub corrupt: Probability,
}

/// What an event does to a link.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Change {
    Down,
    Up,
    /// By the end that sends.
    Set([LineChange; 2]),
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct LineChange {
    pub rate: Option<Rate>,
    pub delay: Option<Span>,
    pub loss: Option<Probability>,
    pub corrupt: Option<Probability>,
}

impl Line {
    pub fn with(self, change: LineChange) -> Self {
        Self {
            rate: change.rate.unwrap_or(self.rate),
            delay: change.delay.unwrap_or(self.delay),
            loss: change.loss.unwrap_or(self.loss),
            corrupt: change.corrupt.unwrap_or(self.corrupt),
        }
    }
}

/// How a switch treats the cells that leave by one port.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Output {
    pub queueing: Queueing,
    /// In cells, by [`Class`].
    pub room: [u32; 4],
    /// By [`Class`]. One of weight zero is served only when no other waits.
    pub weights: [u32; 4],
    pub feedback: Feedback,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Queueing {
    /// First in, first out, in room that all such ports of the switch share.
    Shared,
    PerCircuit,
    PerClass,
}

/// How a switch tells ABR sources of congestion. Thresholds count waiting ABR cells.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Feedback {
    None,
    Efci {
        threshold: u32,
    },
    Eprca {
        low: u32,
        high: u32,
    },
    Erica {
        /// The share of the available capacity to fill.
        target: Ratio,
        delta: Ratio,
        /// `None` follows the line's rate.
        interval: Option<Span>,
    },
}

/// In order of priority. Summaries give it by name.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Class {
    Cbr,
    Vbr,
    Abr,
    Ubr,
}

impl Class {
    pub const ALL: [Self; 4] = [Self::Cbr, Self::Vbr, Self::Abr, Self::Ubr];

    pub fn name(self) -> &'static str {
        ["cbr", "vbr", "abr", "ubr"][self as usize]
    }
}

/// A circuit's numbers on one link.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Label {
    pub vpi: u8,
    pub vci: u16,
}

impl std::fmt::Display for Label {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}.{}", self.vpi, self.vci)
    }
}

/// A permanent circuit, which carries cells both ways.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Circuit {
    pub name: String,
    pub ends: [usize; 2],
    pub class: Class,
    /// The ports from the first end to the second. Only switches lie between.
    pub path: Vec<(usize, Label)>,
    /// By the end that sends.
    pub contracts: [Contract; 2],
    /// By the end that sends; each starts when the one before has ended.
    pub sources: [Vec<Source>; 2],
    /// Only without sources.
    pub ip: Option<Ip>,
    pub pcap: bool,
}

impl Circuit {
    pub fn sends(&self, end: usize) -> bool {
        self.ip.is_some() || !self.sources[end].is_empty()
    }

    /// The ports that the cells of one end take.
    pub fn ports(&self, end: usize) -> Vec<(usize, Label)> {
        let mut path = self.path.clone();
        if end == 1 {
            path.reverse();
            path.iter_mut().for_each(|(port, _)| *port ^= 1);
        }
        path
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Ip {
    pub mtu: u32,
    /// How many packets may wait for the shaper.
    pub queue: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Contract {
    pub pcr: Rate,
    /// The sustained rate, and how many cells may follow one another at the peak rate.
    pub bucket: Option<(Rate, u32)>,
    pub abr: Option<Abr>,
}

/// The parameters of the ATM Forum's Traffic Management Specification.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Abr {
    /// In bits a second, as it may be zero.
    pub mcr: u64,
    pub icr: Rate,
    /// Data cells between forward RM cells.
    pub nrm: u32,
    pub mrm: u32,
    pub trm: Span,
    pub crm: u32,
    pub adtf: Span,
    pub cdf: Ratio,
    pub rif: Ratio,
    pub rdf: Ratio,
    /// The most that the destination can take.
    pub accept: Option<Rate>,
}

impl Abr {
    pub const NRM: u32 = 31;
    pub const TBE: u32 = 16_777_215;

    pub fn new(icr: Rate) -> Self {
        let sixteenth = Ratio::from_millionths(62_500);
        Self {
            mcr: 0,
            icr,
            nrm: Self::NRM,
            mrm: 2,
            trm: Span::from_millis(100),
            crm: Self::TBE.div_ceil(Self::NRM),
            adtf: Span::from_millis(500),
            cdf: sixteenth,
            rif: sixteenth,
            rdf: sixteenth,
            accept: None,
        }
    }
}

/// Cells that need no kernel.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Source {
    pub pattern: Pattern,
    pub start: Time,
    pub stop: Time,
    /// It ends after so many.
    pub cells: u64,
    /// The bytes of each AAL5 packet; `None` for bare cells.
    pub size: Option<u16>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Pattern {
    Greedy,
    /// Two rates in turn, each for its span. Without a second rate, it is on and off.
    Phases {
        first: Rate,
        second: Option<Rate>,
        spans: [Span; 2],
        exponential: bool,
    },
    /// Times that never fall, each with a number of cells above zero. Not empty.
    Schedule {
        bursts: Arc<[(Span, u32)]>,
        period: Span,
        repeat: u64,
    },
}

/// Bits a second, shown as cells a second.
#[derive(Debug, Clone, Copy)]
pub struct Cells(pub u64);

impl From<Rate> for Cells {
    fn from(rate: Rate) -> Self {
        Self(rate.bits_per_second())
    }
}

impl std::fmt::Display for Cells {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let hundredths = self.0 * 100 / CELL_BITS;
        write!(f, "{}cps", Ratio::from_millionths(hundredths * 10_000))
    }
}
