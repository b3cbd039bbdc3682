//! The guest kernel's control device. Mirrors `kernel/netlapse/agent.h`.

mod events;

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use netlapse_agent::{Decoder, Identity, Interface, MAX_MESSAGE, Order, Report, encode};
use rustix::fs::{Mode, OFlags};
use rustix::io::retry_on_intr;

use crate::failure::{Context, Failure, Result};

pub use events::DISK_DEVICE;

pub const OUTPUT_MAJOR: u32 = 240;

const CONTROL: &str = "/dev/netlapse";

const GROUP: u32 = b'N' as u32;
const STOPPABLE: libc::Ioctl = libc::_IO(GROUP, 5);
const LEAD_TO_FOLDER: libc::Ioctl = libc::_IO(GROUP, 6);

/// The argument of an ioctl: a plain C struct that the kernel only reads.
trait Argument: Sized {
    const NUMBER: u32;
    const REQUEST: libc::Ioctl = libc::_IOW::<Self>(GROUP, Self::NUMBER);
}

#[repr(C)]
struct NlIdentity {
    seed: [u8; 32],
    epoch: u64,
    calendar: i64,
    spin_limit: u64,
    speed: u64,
    until: u64,
}

impl Argument for NlIdentity {
    const NUMBER: u32 = 1;
}

#[repr(C)]
struct NlSeed {
    bytes: [u8; 32],
}

impl Argument for NlSeed {
    const NUMBER: u32 = 2;
}

#[repr(C)]
struct NlSchedule {
    random: u64,
}

impl Argument for NlSchedule {
    const NUMBER: u32 = 8;
}

#[repr(C)]
struct NlNic {
    name: [u8; 16],
    rate: u64,
    mtu: u32,
    port: u16,
    mac: [u8; 6],
    carrier: u32,
}

impl NlNic {
    fn new(port: u16, interface: &Interface) -> Result<Self> {
        let name = &interface.name;
        let mut nic = Self {
            name: [0; 16],
            rate: interface.rate,
            mtu: interface.mtu,
            port,
            mac: interface.mac,
            carrier: interface.carrier.into(),
        };
        if name.len() >= nic.name.len() {
            let cause = format!("the interface name {name} is too long");
            return Err(Failure::refused(cause));
        }
        nic.name[..name.len()].copy_from_slice(name.as_bytes());
        Ok(nic)
    }
}

impl Argument for NlNic {
    const NUMBER: u32 = 3;
}

pub struct Control {
    device: OwnedFd,
    buffer: Vec<u8>,
    decoder: Decoder,
}

impl Control {
    pub fn open() -> Result<Self> {
        let device = rustix::fs::open(CONTROL, OFlags::RDWR | OFlags::CLOEXEC, Mode::empty());
        Ok(Self {
            device: device.or_broken(format_args!("open {CONTROL}"))?,
            buffer: Vec::with_capacity(MAX_MESSAGE),
            decoder: Decoder::default(),
        })
    }

    /// Waits for one message, which may be only a part of an order.
    pub fn receive(&mut self) -> Result<Option<Order>> {
        self.buffer.clear();
        let (device, buffer) = (&self.device, &mut self.buffer);
        retry_on_intr(|| rustix::io::read(device, rustix::buffer::spare_capacity(buffer)))
            .or_broken("read from the engine")?;
        self.decoder.push(&self.buffer).map_err(Failure::broken)
    }

    pub fn next_order(&mut self) -> Result<Order> {
        loop {
            if let Some(order) = self.receive()? {
                return Ok(order);
            }
        }
    }

    pub fn send(&self, report: &Report) -> Result<()> {
        for message in encode(report).map_err(Failure::broken)? {
            retry_on_intr(|| rustix::io::write(&self.device, &message))
                .or_broken("write to the engine")?;
        }
        Ok(())
    }

    pub fn identify(&self, identity: &Identity) -> Result<()> {
        let identity = NlIdentity {
            seed: identity.seed,
            epoch: identity.epoch,
            calendar: identity.calendar,
            spin_limit: identity.spin_limit,
            speed: identity.speed,
            until: identity.until,
        };
        self.ioctl(&identity)
            .or_broken("give the kernel its identity")
    }

    pub fn reseed(&self, bytes: [u8; 32]) -> Result<()> {
        self.ioctl(&NlSeed { bytes }).or_broken("reseed the kernel")
    }

    pub fn set_schedule(&self, is_random: bool) -> Result<()> {
        self.ioctl(&NlSchedule {
            random: is_random.into(),
        })
        .or_refused("have `schedule: random` with this kernel")
    }

    pub fn add_interface(&self, port: u16, interface: &Interface) -> Result<()> {
        let (name, nic) = (&interface.name, NlNic::new(port, interface)?);
        self.ioctl(&nic).or_broken(format_args!("create {name}"))
    }

    /// Tells the kernel that the engine may end the calling process and its future children
    /// unasked. Does not allocate.
    pub fn mark_stoppable(&self) -> std::io::Result<()> {
        // SAFETY: the request takes no argument.
        checked(unsafe { libc::ioctl(self.device.as_raw_fd(), STOPPABLE, 0) }).map(drop)
    }

    /// Lets the scenario's real path lead through `/tmp` and its like. An earlier kernel refuses,
    /// and has no need: it shows the folder at that path.
    pub fn lead_to_folder(&self) {
        // SAFETY: the request takes no argument.
        unsafe { libc::ioctl(self.device.as_raw_fd(), LEAD_TO_FOLDER, 0) };
    }

    fn ioctl<A: Argument>(&self, argument: &A) -> std::io::Result<()> {
        // SAFETY: the request holds the size of `A`, and the kernel reads no more than that.
        let status = unsafe { libc::ioctl(self.device.as_raw_fd(), A::REQUEST, argument) };
        checked(status).map(drop)
    }
}

impl AsFd for Control {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.device.as_fd()
    }
}

/// The result of a libc call that rustix does not offer.
pub fn checked(status: libc::c_int) -> std::io::Result<libc::c_int> {
    if status < 0 {
        return Err(std::io::Error::last_os_error());
    }
    Ok(status)
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::mem::offset_of;
    use std::process::{Command, Stdio};

    use super::events::{NlDisk, NlDiskState, NlDrift, NlPast, NlSetNic};
    use super::*;

    macro_rules! layout {
        ($c:literal, $rust:ty: $($field:ident),*) => {
            [$((
                format!("__builtin_offsetof(struct {}, {})", $c, stringify!($field)),
                offset_of!($rust, $field) as u64,
            )),*]
        };
    }

    #[test]
    fn the_c_header_agrees() {
        let mut facts = vec![
            ("NL_IDENTIFY".to_owned(), NlIdentity::REQUEST),
            ("NL_RESEED".to_owned(), NlSeed::REQUEST),
            ("NL_SET_SCHEDULE".to_owned(), NlSchedule::REQUEST),
            ("NL_ADD_NIC".to_owned(), NlNic::REQUEST),
            ("NL_SET_NIC".to_owned(), NlSetNic::REQUEST),
            ("NL_ADD_DISK".to_owned(), NlDisk::REQUEST),
            ("NL_SET_DISK".to_owned(), NlDiskState::REQUEST),
            ("NL_SET_DRIFT".to_owned(), NlDrift::REQUEST),
            ("NL_SET_PAST".to_owned(), NlPast::REQUEST),
            ("NL_STOPPABLE".to_owned(), STOPPABLE),
            ("NL_OUTPUT_MAJOR".to_owned(), OUTPUT_MAJOR.into()),
        ];
        facts.extend(
            layout!("nl_identity", NlIdentity: seed, epoch, calendar, spin_limit, speed, until),
        );
        facts.extend(layout!("nl_nic", NlNic: name, rate, mtu, port, mac, carrier));
        facts.extend(layout!("nl_disk", NlDisk: size, latency, rate));
        facts.extend(layout!("nl_disk_state", NlDiskState: latency, rate, is_volatile, failing));
        facts.extend(layout!("nl_past", NlPast: bursts, adopting));

        let header = concat!(env!("CARGO_MANIFEST_DIR"), "/../../kernel/netlapse/agent.h");
        let mut compiler = Command::new("cc")
            .args(["-fsyntax-only", "-include", header, "-xc", "-"])
            .stdin(Stdio::piped())
            .spawn()
            .unwrap();
        for (c, rust) in facts {
            let source = compiler.stdin.as_mut().unwrap();
            writeln!(source, "_Static_assert({c} == {rust}, \"{c}\");").unwrap();
        }
        assert!(compiler.wait().unwrap().success());
    }
}
