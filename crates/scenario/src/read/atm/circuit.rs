//! Permanent circuits.

use netlapse_atm::{Cells, Circuit, Class, Ip, Kind, Label, Router};
use netlapse_units::Rate;

use super::contract::Terms;
use super::path::Labels;
use super::source::CELL_SOURCE;
use super::{Fabric, MOST, refuse};
use crate::keys::{Fields, keys};
use crate::value::{Entry, Value};
use crate::{Result, limits, names};

keys! {
    pub(super) const CIRCUIT = "a circuit", with CONTRACT {
        /// A host, an endpoint or a group.
        from: text => required,
        /// A host, an endpoint or a group.
        to: text => required,
        /// The service class. Default: ubr.
        class: "cbr" | "vbr" | "abr" | "ubr",
        /// Switches and links to cross, in order. Default: the path of least delay.
        via: (text),
        /// VPI.VCI, for all links or for each. Default: the lowest free from 0.32.
        vc: (text),
        /// The source and the rates from `to` to `from`.
        reverse: CONTRACT,
        /// For IP. Default: 9180.
        mtu: integer,
        /// For IP: how many packets may wait for the shaper. Default: 100.
        queue: integer,
        /// For IP: captures the packets. Default: false.
        pcap: bool,
    }

    const CONTRACT = "a circuit's `reverse`" {
        /// Cells that need no kernel. Those of a list follow one another.
        source: "greedy" | CELL_SOURCE | [CELL_SOURCE],
        /// The peak cell rate. Default: the line rate.
        pcr: cell_rate,
        /// For VBR and UBR: the sustained cell rate. Default: none.
        scr: cell_rate,
        /// With `scr`: the longest burst at the peak rate. Default: 1.
        mbs: integer,
        /// ABR's minimum cell rate. Default: 0cps.
        mcr: cell_rate,
        /// ABR's initial cell rate. Default: `pcr`.
        icr: cell_rate,
        /// Data cells between forward RM cells. Default: 31.
        nrm: integer,
        /// The fewest other cells between forward RM cells. Default: 2.
        mrm: integer,
        /// The longest time between forward RM cells. Default: 100ms.
        trm: time,
        /// The transient buffer exposure, which sets `crm`. Default: 16777215.
        tbe: integer,
        /// Unanswered RM cells after which the rate is cut. Default: `tbe` over `nrm`.
        crm: integer,
        /// Idle time after which the rate falls back to `icr`. Default: 500ms.
        adtf: time,
        /// The cutoff decrease factor. Default: 1/16.
        cdf: text,
        /// The rate increase factor. Default: 1/16.
        rif: text,
        /// The rate decrease factor. Default: 1/16.
        rdf: text,
        /// The most that the ABR destination can take. Default: any rate.
        accept: cell_rate,
    }
}

/// That of RFC 1626.
const DEFAULT_MTU: u32 = 9_180;
/// From what IPv6 needs to what AAL5 holds after the LLC header.
const MTUS: std::ops::RangeInclusive<u32> = 1_280..=65_527;
const DEFAULT_QUEUE: u32 = 100;

impl Fabric<'_, '_> {
    pub(super) fn circuits(&mut self, section: &Value) -> Result<()> {
        let router = Router::new(&self.settings.nodes, &self.settings.links);
        let mut labels = Labels::default();
        let mut reserved = vec![0; 2 * self.settings.links.len()];
        let entries = section.entries("a map from names to circuits")?;
        for Entry { key, place, value } in entries.iter().filter(|it| !it.value.is_null()) {
            names::check_file_name(key, *place)?;
            let fields = CIRCUIT.read(value)?;
            let ends = [fields.required("from")?, fields.required("to")?];
            self.expand(value, ends, |fabric, value, ends, index| {
                let name = index.map_or(key.to_string(), |index| format!("{key}{index}"));
                limits::check_count(fabric.settings.circuits.len() + 1, MOST, "circuits", *place)?;
                fabric.file_names.declare("name", &name, *place, None)?;
                let circuit = fabric.circuit(name, ends, value, &router)?;
                fabric.reserve(&circuit, &mut reserved, value)?;
                fabric.settings.circuits.push(circuit);
                labels.claim(&mut fabric.settings, value)
            })?;
        }
        labels.fill(&mut self.settings)
    }

    fn circuit(
        &mut self,
        name: String,
        ends: [usize; 2],
        value: &Value,
        router: &Router,
    ) -> Result<Circuit> {
        let fields = CIRCUIT.read(value)?;
        let kinds = ends.map(|node| self.settings.nodes[node].kind);
        if let Some(end) = kinds.iter().position(|&kind| kind == Kind::Switch) {
            let end = fields.required(["from", "to"][end])?;
            return Err(end.error("a circuit ends at a host or an endpoint, not at a switch"));
        }
        let classes = Class::ALL.map(|class| (class.name(), class));
        let class = fields.or("class", Class::Ubr, |it| it.choice(&classes))?;
        let path = self.path(router, ends, value)?;
        // Each hop takes memory in both directions.
        self.reader.budget.spend(256 * path.len(), value.place)?;
        let lines =
            [path[0], path[path.len() - 1]].map(|it| self.settings.links[it / 2].lines[0].rate);
        let reverse = fields.get("reverse");
        let written = [
            fields.items("source"),
            (reverse.map(|it| CONTRACT.read(it)).transpose()?).map_or(&[], |it| it.items("source")),
        ];
        let mut sources = [Vec::new(), Vec::new()];
        for end in 0..2 {
            for item in written[end] {
                sources[end].push(self.source(item, lines[end])?);
            }
        }
        let has_guests = matches!(kinds, [Kind::Host(_), Kind::Host(_)]);
        let ip = ip(&fields, has_guests && sources.iter().all(Vec::is_empty))?;
        let contract = |end: usize| {
            let terms = Terms {
                circuit: value,
                own: [None, reverse][end],
                sends: end == 0 || ip.is_some() || !sources[end].is_empty(),
            };
            terms.contract(class, lines[end])
        };
        let unset = Label { vpi: 0, vci: 0 };
        Ok(Circuit {
            name,
            ends,
            class,
            path: path.into_iter().map(|port| (port, unset)).collect(),
            contracts: [contract(0)?, contract(1)?],
            sources,
            ip,
            pcap: fields.or("pcap", false, Value::bool)?,
        })
    }

    /// Admission control: the rates that circuits are promised must fit each link.
    fn reserve(&self, circuit: &Circuit, reserved: &mut [u64], value: &Value) -> Result<()> {
        for end in (0..2).filter(|&end| circuit.sends(end)) {
            let contract = circuit.contracts[end];
            let promised = match circuit.class {
                Class::Cbr => contract.pcr.bits_per_second(),
                Class::Vbr => contract
                    .bucket
                    .map_or(0, |(scr, _)| Rate::bits_per_second(scr)),
                Class::Abr => contract.abr.map_or(0, |it| it.mcr),
                Class::Ubr => 0,
            };
            for (port, _) in circuit.ports(end) {
                let link = &self.settings.links[port / 2];
                reserved[port] += promised;
                if reserved[port] > link.lines[0].rate.bits_per_second() {
                    let (name, sum, line) = (
                        &link.name,
                        Cells(reserved[port]),
                        Cells::from(link.lines[0].rate),
                    );
                    let message = format!(
                        "with this circuit, {sum} are promised on `{name}`, above the line rate, {line}"
                    );
                    return Err((value.error(message))
                        .help("CBR is promised its `pcr`, VBR its `scr` and ABR its `mcr`"));
                }
            }
        }
        Ok(())
    }
}

fn ip(fields: &Fields, is_ip: bool) -> Result<Option<Ip>> {
    if !is_ip {
        let why = "is for a circuit that carries IP: one between two hosts, with no `source`";
        return refuse(fields, &["mtu", "queue", "pcap"], why).map(|()| None);
    }
    Ok(Some(Ip {
        mtu: fields.or("mtu", DEFAULT_MTU, |it| it.integer(MTUS))?,
        queue: fields.or("queue", DEFAULT_QUEUE, |it| it.integer(1..=1_000_000))?,
    }))
}
