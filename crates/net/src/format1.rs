//! A network as format 1 of the checkpoints stored it: the first release's live state.
//!
//! Nothing here may change. It is read as CBOR with named fields, and a saved type that is named
//! here has some of the fields of its old struct, under their old names. The other fields follow
//! from the scenario, and are passed over. Before such a type changes, copy it here as it was.

use std::collections::BTreeMap;

use netlapse_netkit::{Each, Keyed, List, Maybe, Timed, UntilDropped};
use netlapse_units::Time;
use serde::Deserialize;

use crate::barriers::SavedBarriers;
use crate::channel::SavedChannel;
use crate::medium::encode;
use crate::pool::SavedPool;
use crate::samples::{SavedFlow, SavedFlows, SavedGauge, SavedGauges};
use crate::samples::{SavedGrid, SavedTrain, SavedVolume};
use crate::traffic::{SavedSinks, SavedSource};
use crate::wired::{SavedDevice, SavedState, SavedWired};
use crate::wires::{SavedCapture, SavedEvent, SavedWires};
use crate::{Atm, Medium, Saved, Wired};

#[derive(Debug, Deserialize)]
pub struct State {
    now: Time,
    inner_time: Time,
    wires: Wires,
    radios: Radios,
    atm: Cells,
    devices: Each<SavedDevice>,
    sources: Each<SavedSource>,
    corrupts: bool,
}

#[derive(Debug, Deserialize)]
struct Wires {
    /// With its free buffers, which no frame names.
    pool: SavedPool,
    channels: Each<SavedChannel>,
    /// Each agenda is in the order of its heap, and has the arrivals too.
    events: List<Timed<SavedEvent>>,
    host_queues: List<Timed<SavedEvent>>,
    barriers: SavedBarriers,
    sinks: SavedSinks,
    seed: u64,
    captures: List<Timed<SavedCapture>>,
    samples: Option<Samples>,
    clock: Time,
}

#[derive(Debug, Deserialize)]
struct Samples {
    taken: Time,
    open: BTreeMap<Time, Interval>,
    gauges: Each<SavedGauge>,
    train: Maybe<SavedTrain>,
}

#[derive(Debug, Deserialize)]
struct Interval {
    flows: BTreeMap<SavedFlow, SavedVolume>,
}

#[derive(Debug, Deserialize)]
struct Radios {
    media: Each<netlapse_radio::SavedMedium>,
}

#[derive(Debug, Deserialize)]
struct Cells {
    medium: netlapse_atm::SavedMedium,
}

impl Samples {
    fn split(self) -> (SavedFlows, SavedGauges) {
        let grid = || SavedGrid { taken: self.taken };
        let open = self.open.into_iter().map(|(start, it)| (start, it.flows));
        let flows = SavedFlows {
            grid: grid(),
            open: Keyed(open.collect()),
            train: self.train,
        };
        let (grid, gauges) = (grid(), self.gauges);
        (flows, SavedGauges { grid, gauges })
    }
}

impl From<State> for Saved {
    fn from(old: State) -> Self {
        let (wires, radios, cells) = (old.wires, old.radios.media, old.atm.medium);
        let (flows, gauges) = wires.samples.map(Samples::split).unzip();
        let wired = SavedWired(SavedState {
            inner_time: old.inner_time,
            wires: SavedWires {
                pool: wires.pool,
                channels: wires.channels,
                events: wires.events,
                host_queues: wires.host_queues,
                sinks: wires.sinks,
                buffers: Each::default(),
                seed: wires.seed,
                captures: wires.captures,
                gauges: UntilDropped(gauges),
                clock: wires.clock,
            },
            devices: old.devices,
            sources: old.sources,
            corrupts: old.corrupts,
        });
        let media = [
            Some((Wired::name(), encode(&wired))),
            (!radios.0.is_empty()).then(|| (crate::Radios::name(), encode(&radios))),
            (!cells.is_empty()).then(|| (Atm::name(), encode(&cells))),
        ];
        let media = media.into_iter().flatten();
        Self {
            now: old.now,
            barriers: wires.barriers,
            flows: UntilDropped(flows),
            media: (media.map(|(name, bytes)| (name.to_owned(), bytes.into()))).collect(),
        }
    }
}
