//! The saved form of an ATM network's settings.

use std::sync::Arc;

use netlapse_atm::*;
use netlapse_units::{Probability, Rate, Ratio, Span, Time};

use super::persist::{Persist, Saved, saved};

saved! {
    struct SavedSettings for Settings { nodes: Vec<Node>, links: Vec<Link>, circuits: Vec<Circuit> }

    struct SavedNode for Node { name: String, group: Option<String>, kind: Kind }

    enum SavedKind for Kind { Host(it: usize), Endpoint, Switch }

    struct SavedLink for Link {
        name: String,
        group: Option<String>,
        ends: [usize; 2],
        lines: [Line; 2],
        outputs: [Option<Output>; 2],
        pcap: bool,
    }

    struct SavedLine for Line { rate: Rate, delay: Span, loss: Probability, corrupt: Probability }

    enum SavedChange for Change { Down, Up, Set(it: [LineChange; 2]) }

    struct SavedLineChange for LineChange {
        rate: Option<Rate>,
        delay: Option<Span>,
        loss: Option<Probability>,
        corrupt: Option<Probability>,
    }

    struct SavedOutput for Output {
        queueing: Queueing,
        room: [u32; 4],
        weights: [u32; 4],
        feedback: Feedback,
    }

    enum SavedQueueing for Queueing { Shared, PerCircuit, PerClass }

    enum SavedFeedback for Feedback {
        None,
        Efci { threshold: u32 },
        Eprca { low: u32, high: u32 },
        Erica { target: Ratio, delta: Ratio, interval: Option<Span> },
    }

    #[serde(rename_all = "lowercase")]
    enum SavedClass for Class { Cbr, Vbr, Abr, Ubr }

    struct SavedLabel for Label { vpi: u8, vci: u16 }

    struct SavedCircuit for Circuit {
        name: String,
        ends: [usize; 2],
        class: Class,
        path: Vec<(usize, Label)>,
        contracts: [Contract; 2],
        sources: [Vec<Source>; 2],
        ip: Option<Ip>,
        pcap: bool,
    }

    struct SavedIp for Ip { mtu: u32, queue: u32 }

    struct SavedContract for Contract { pcr: Rate, bucket: Option<(Rate, u32)>, abr: Option<Abr> }

    struct SavedAbr for Abr {
        mcr: u64,
        icr: Rate,
        nrm: u32,
        mrm: u32,
        trm: Span,
        crm: u32,
        adtf: Span,
        cdf: Ratio,
        rif: Ratio,
        rdf: Ratio,
        accept: Option<Rate>,
    }

    struct SavedSource for Source {
        pattern: Pattern,
        start: Time,
        stop: Time,
        cells: u64,
        size: Option<u16>,
    }

    enum SavedPattern for Pattern {
        Greedy,
        Phases { first: Rate, second: Option<Rate>, spans: [Span; 2], exponential: bool },
        Schedule { bursts: Arc<[(Span, u32)]>, period: Span, repeat: u64 },
    }
}
