//! The saved form of the wired medium.

use netlapse_netkit::{Damaged, Each, Persist, ensure, saved};
use netlapse_units::Time;
use serde::{Deserialize, Serialize};

use super::{Device, State};
use crate::hub::SavedHub;
use crate::plan::Topology;
use crate::pool::Pool;
use crate::router::SavedRouter;
use crate::switch::SavedSwitch;
use crate::traffic::SavedSource;
use crate::wires::{Event, SavedWires};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SavedWired(pub(crate) SavedState);

saved! {
    pub(crate) struct SavedState for State {
        pub inner_time: Time,
        pub wires: SavedWires,
        pub devices: Each<SavedDevice>,
        pub sources: Each<SavedSource>,
        pub corrupts: bool,
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) enum SavedDevice {
    Host,
    Router(SavedRouter),
    Switch(SavedSwitch),
    Hub(SavedHub),
}

impl Persist<SavedDevice> for Device {
    fn save(&self) -> SavedDevice {
        match self {
            Self::Host => SavedDevice::Host,
            Self::Router(router) => SavedDevice::Router(router.save()),
            Self::Switch(switch) => SavedDevice::Switch(switch.save()),
            Self::Hub(hub) => SavedDevice::Hub(hub.save()),
        }
    }

    fn load(&mut self, saved: SavedDevice) -> Result<(), Damaged> {
        match (self, saved) {
            (Self::Host, SavedDevice::Host) => Ok(()),
            (Self::Router(router), SavedDevice::Router(saved)) => router.load(saved),
            (Self::Switch(switch), SavedDevice::Switch(saved)) => switch.load(saved),
            (Self::Hub(hub), SavedDevice::Hub(saved)) => hub.load(saved),
            _ => Err(Damaged::new("the scenario has another kind")),
        }
    }
}

impl State {
    /// A copy whose frames are numbered in the order of their holders, without the arrivals that
    /// those imply.
    pub(super) fn packed(&self) -> Self {
        let mut packed = self.clone();
        packed.check_frames();
        packed.repack().expect("a live frame has its buffer");
        packed.wires.forget_arrivals();
        packed
    }

    /// Makes what has been loaded fit to run.
    pub(super) fn unpack(&mut self, topology: &Topology) -> Result<(), Damaged> {
        self.repack()?;
        self.wires.recall_arrivals()?;
        for (time, event) in self.wires.events.in_order() {
            let fits = match event {
                Event::Transmit(_) | Event::Arrive(_) | Event::Renew(_) => true,
                Event::Emit(stream) => stream < self.sources.len(),
                Event::Timer(node) => {
                    let device = self.devices.get(node);
                    !matches!(device, None | Some(Device::Host))
                }
            };
            ensure(fits, "an event has no device")?;
            ensure(time >= self.inner_time, "an event lies in the past")?;
        }
        for (node, device) in self.devices.iter().enumerate() {
            let is_own = |port| topology.ports(node).contains(&port);
            let fits = match device {
                Device::Router(router) => router.ports_in_use().all(is_own),
                Device::Switch(switch) => switch.ports_in_use().all(is_own),
                Device::Host | Device::Hub(_) => true,
            };
            ensure(fits, "a device uses a port of another")?;
        }
        Ok(())
    }

    /// Moves the frames to a pool that holds nothing else.
    pub(super) fn repack(&mut self) -> Result<(), Damaged> {
        let mut pool = Pool::default();
        self.move_frames(&mut pool)?;
        self.wires.pool = pool;
        Ok(())
    }
}
