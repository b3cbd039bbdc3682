//! `circuits.csv` and `ports.csv`.

use netlapse_atm::{Sample, Settings};

use crate::Column::{Mean, Most, Sum};
use crate::{Keys, Row, Table};

pub(super) fn of(atm: &Settings) -> [Table; 2] {
    let flows = (0..2 * atm.circuits.len()).map(|flow| {
        let [from, to] = atm.ends_of_flow(flow).map(|it| &*it.name);
        [&*atm.circuits[flow / 2].name, from, to]
    });
    let ports = (0..2 * atm.links.len()).map(|port| {
        let [from, to] = atm.ends_of_port(port);
        [&*atm.links[port / 2].name, from, to]
    });
    let circuits = Table {
        file: "circuits.csv",
        budget: "atm",
        keys: Keys::directions("circuit", flows),
        columns: &[
            Sum("sent_cells"),
            Sum("delivered_cells"),
            Sum("dropped_cells"),
            Most("allowed_rate"),
        ],
    };
    let ports = Table {
        file: "ports.csv",
        budget: "atm",
        keys: Keys::directions("link", ports),
        columns: &[
            Mean("mean_cells"),
            Most("max_cells"),
            Most("abr_cells"),
            Sum("sent_cells"),
            Sum("dropped_cells"),
        ],
    };
    [circuits, ports]
}

pub(super) fn rows(sample: &Sample) -> [Vec<Row>; 2] {
    let flows = sample.flows.iter();
    let flows = flows.map(|it| Row::of(it.flow, [it.sent, it.delivered, it.dropped, it.allowed]));
    let ports = sample.ports.iter().map(|it| {
        let (peak, abr) = (it.peak.into(), it.abr_waiting.into());
        Row::of(it.port, [it.waited, peak, abr, it.sent, it.dropped])
    });
    [flows.collect(), ports.collect()]
}
