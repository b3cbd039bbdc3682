//! What the parts of a divided ATM network have for one another.

use netlapse_atm::{Cargo, Medium as Cells, Tapped};
use netlapse_units::Time;

use super::tables::Rates;
use crate::{Crossing, Parcel};

#[derive(Debug)]
pub(super) struct Border {
    pub is_first: bool,
    /// By part.
    pub outbox: Vec<Parcel>,
    pub rates: Rates,
}

impl Border {
    /// The first part keeps all captures, since a file holds both directions.
    pub fn fill(&mut self, cells: &mut Cells) {
        cells.export(|part, cargo, time, bytes| {
            let from = match cargo {
                Cargo::Cells(port) => 2 * port,
                Cargo::Frame(flow) => 2 * flow + 1,
            };
            self.outbox[part].frames.push(crossing(from, time, bytes));
        });
        if self.is_first {
            return;
        }
        cells.take_captures(Time::MAX, |tapped, end, time, bytes| {
            let from = match tapped {
                Tapped::Link(link) => 2 * link,
                Tapped::Circuit(circuit) => 2 * circuit + 1,
            };
            let capture = crossing(from, time, bytes.to_vec());
            self.outbox[0].captures.push((capture, end as u64));
        });
    }
}

/// `woken` gets the flow and the time of each new delivery.
pub(super) fn import(cells: &mut Cells, parcel: &Parcel, mut woken: impl FnMut(usize, Time)) {
    for it in &parcel.frames {
        let cargo = [Cargo::Cells, Cargo::Frame][it.from % 2](it.from / 2);
        cells.import(cargo, it.time, &it.bytes);
        if let Cargo::Frame(flow) = cargo {
            woken(flow, it.time);
        }
    }
    for (it, end) in &parcel.captures {
        let tapped = [Tapped::Link, Tapped::Circuit][it.from % 2](it.from / 2);
        cells.add_capture(tapped, usize::from(*end == 1), it.time, &it.bytes);
    }
}

fn crossing(from: usize, time: Time, bytes: Vec<u8>) -> Crossing {
    Crossing {
        from,
        time,
        origin: None,
        bytes,
    }
}
