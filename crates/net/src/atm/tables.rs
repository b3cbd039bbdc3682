//! `circuits.csv` and `ports.csv`.

use netlapse_atm::{FlowSample, Sample, Settings};

use crate::Column::{Mean, Most, Sum};
use crate::{Key, Keys, Row, Table};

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

/// By flow, the last allowed rate that the first part of a divided network has heard of. Cells may
/// arrive in an interval in which their source, in another part, has nothing to say.
#[derive(Debug)]
pub(super) struct Rates(pub Vec<u128>);

impl Rates {
    /// What a part gives in place of the rate: that, and two bits for whether the flow starts in the
    /// part, and whether it did anything there.
    fn tell(flow: &FlowSample) -> u64 {
        match flow.is_foreign {
            true => 0,
            false => flow.allowed << 2 | 2 | u64::from(!flow.is_quiet),
        }
    }

    /// Makes the sums of all parts' rows those of a whole network.
    pub fn complete(&mut self, rows: &mut Vec<Row>) {
        rows.retain_mut(|row| {
            let (Key::Direction(flow), [_, delivered, dropped, told, ..]) = (row.key, row.values)
            else {
                unreachable!("a flow is a direction");
            };
            if told > 0 {
                self.0[flow] = told >> 2;
            }
            row.values[3] = self.0[flow];
            (told & 1) + delivered + dropped > 0
        });
    }
}

pub(super) fn rows(sample: &Sample, is_part: bool) -> [Vec<Row>; 2] {
    let flows = sample.flows.iter().map(|it| {
        let allowed = if is_part { Rates::tell(it) } else { it.allowed };
        Row::of(it.flow, [it.sent, it.delivered, it.dropped, allowed])
    });
    let ports = sample.ports.iter().map(|it| {
        let (peak, abr) = (it.peak.into(), it.abr_waiting.into());
        Row::of(it.port, [it.waited, peak, abr, it.sent, it.dropped])
    });
    [flows.collect(), ports.collect()]
}
