//! The saved form of the whole network.

use netlapse_netkit::{Damaged, Each, List, Persist, UntilDropped, ensure, saved};
use serde::{Deserialize, Serialize};

use super::samples::SavedMeter;
use super::taps::SavedTaps;
use super::{Medium, Unit};
use crate::cell::{SavedCell, SavedStore, Store};
use crate::flow::SavedFlow;
use crate::port::{SavedHop, SavedPort};

/// What a run has made of a [`Medium`]. It is loaded into a new one with the same settings.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SavedMedium(SavedParts);

impl SavedMedium {
    /// Whether the network has no link.
    pub fn is_empty(&self) -> bool {
        self.0.ports.0.is_empty()
    }
}

impl Persist<SavedMedium> for Medium {
    fn save(&self) -> SavedMedium {
        let mut packed = self.clone();
        packed.pack_payloads().expect("a live cell has its payload");
        SavedMedium(packed.save())
    }

    fn load(&mut self, saved: SavedMedium) -> Result<(), Damaged> {
        self.load(saved.0)?;
        self.check_cells()?;
        self.pack_payloads()?;
        self.measure();
        Ok(())
    }
}

impl Medium {
    /// Puts the payloads side by side, in the order of their cells.
    fn pack_payloads(&mut self) -> Result<(), Damaged> {
        let old: Store = std::mem::take(&mut self.store);
        for port in &mut self.ports {
            for cell in port.wire.iter_mut().chain(port.queue.cells_mut()) {
                self.store.adopt(&old, cell)?;
            }
        }
        Ok(())
    }

    fn check_cells(&mut self) -> Result<(), Damaged> {
        for (number, port) in self.ports.iter_mut().enumerate() {
            let answers = &mut self.units[port.units[0]].answers;
            let cells = port.wire.iter_mut().chain(port.queue.cells_mut());
            let mut hops = cells
                .chain(answers)
                .map(|it| self.hops.get(it.hop as usize));
            let is_on_course = hops.all(|hop| hop.is_some_and(|it| it.port == number));
            ensure(is_on_course, "a cell is off its circuit")?;
        }
        Ok(())
    }
}

saved! {
    struct SavedParts for Medium {
        units: Each<SavedUnit>,
        ports: Each<SavedPort>,
        hops: Each<SavedHop>,
        flows: Each<SavedFlow>,
        store: SavedStore,
        reached: u64,
        sampler: UntilDropped<SavedMeter> = meter,
        taps: SavedTaps,
    }
}

saved! {
    struct SavedUnit for Unit { shared: usize, answers: List<SavedCell> }
}
