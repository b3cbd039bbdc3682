//! The requests behind events and disks.

use netlapse_agent::{Disk, DiskState, Interface};

use super::{Argument, Control, NlNic};
use crate::failure::{Context, Result};

pub const DISK_DEVICE: &str = "/dev/vda";

#[repr(transparent)]
pub(super) struct NlSetNic(NlNic);

impl Argument for NlSetNic {
    const NUMBER: u32 = 4;
}

#[repr(C)]
pub(super) struct NlDisk {
    pub size: u64,
    pub latency: u64,
    pub rate: u64,
}

impl Argument for NlDisk {
    const NUMBER: u32 = 16;
}

#[repr(C)]
pub(super) struct NlDrift {
    pub ppb: i64,
}

impl Argument for NlDrift {
    const NUMBER: u32 = 17;
}

#[repr(C)]
pub(super) struct NlPast {
    pub bursts: u64,
    pub adopting: u64,
}

impl Argument for NlPast {
    const NUMBER: u32 = 18;
}

#[repr(C)]
pub(super) struct NlDiskState {
    pub latency: u64,
    pub rate: u64,
    pub is_volatile: u32,
    pub failing: u32,
}

impl Argument for NlDiskState {
    const NUMBER: u32 = 24;
}

impl Control {
    /// Sets the rate and the carrier.
    pub fn set_interface(&self, port: u16, interface: &Interface) -> Result<()> {
        let nic = NlSetNic(NlNic::new(port, interface)?);
        let name = &interface.name;
        self.ioctl(&nic).or_broken(format_args!("change {name}"))
    }

    pub fn add_disk(&self, disk: &Disk) -> Result<()> {
        let disk = NlDisk {
            size: disk.size,
            latency: disk.latency,
            rate: disk.rate,
        };
        self.ioctl(&disk).or_broken("create the disk")
    }

    pub fn set_disk(&self, state: DiskState) -> Result<()> {
        let [reads, writes, flushes] = state.failing.map(u32::from);
        let state = NlDiskState {
            latency: state.latency,
            rate: state.rate,
            is_volatile: state.is_volatile.into(),
            failing: reads | writes << 1 | flushes << 2,
        };
        self.ioctl(&state)
            .or_refused("change the disk with this kernel")
    }

    pub fn set_drift(&self, ppb: i64) -> Result<()> {
        self.ioctl(&NlDrift { ppb })
            .or_broken("make the clock drift")
    }

    /// While `adopting`, what is made under `/out` is taken to be in the output folder already.
    pub fn set_past(&self, bursts: u64, adopting: bool) -> Result<()> {
        let adopting = adopting.into();
        self.ioctl(&NlPast { bursts, adopting })
            .or_broken("tell the kernel of its earlier boots")
    }
}
