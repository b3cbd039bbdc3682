//! Carries out a scenario's events on a running host.

use netlapse_agent::{Aqm, Change, Classes, Interface, Leaf, Queue, Route};

use crate::failure::{Context, Failure, Result};
use crate::kernel::{Control, checked};
use crate::netlink::{Link, Netlink, Request};

const NANOS_PER_SECOND: i64 = 1_000_000_000;

/// The host's interfaces as the engine last set them, each with its index in the kernel.
pub struct Changes {
    interfaces: Vec<(Interface, u32)>,
}

impl Changes {
    pub fn new(interfaces: Vec<Interface>, indices: Vec<u32>) -> Self {
        let interfaces = interfaces.into_iter().zip(indices).collect();
        Self { interfaces }
    }

    pub fn apply(&mut self, control: &Control, change: Change) -> Result<()> {
        match change {
            Change::Interface(port, interface) => self.set_interface(control, port, *interface),
            Change::Routes { removed, added } => self.set_routes(&removed, &added),
            Change::Clock { step, drift } => {
                drift.map_or(Ok(()), |ppb| control.set_drift(ppb))?;
                step_clock(step)
            }
        }
    }

    fn link(&self, port: u16) -> Result<Link<'_>> {
        let unknown = || Failure::broken("an event names an interface that does not exist");
        let (interface, index) = self.interfaces.get(usize::from(port)).ok_or_else(unknown)?;
        let (name, index) = (&*interface.name, *index);
        Ok(Link { name, index })
    }

    fn set_interface(&mut self, control: &Control, port: u16, new: Interface) -> Result<()> {
        let link = self.link(port)?;
        let old = &self.interfaces[usize::from(port)].0;
        control.set_interface(port, &new)?;
        // Otherwise a qdisc that a program has put there stays.
        if new.queue != old.queue {
            Netlink::open()?.apply(&Request::queue(link, as_change(new.queue)))?;
        }
        if new.verify_checksums && !old.verify_checksums {
            Netlink::open()?.verify_checksums(link.name)?;
        }
        self.interfaces[usize::from(port)].0 = new;
        Ok(())
    }

    /// A new route takes the place of an old one, so that a destination is never without any.
    fn set_routes(&self, removed: &[Route], added: &[Route]) -> Result<()> {
        let netlink = Netlink::open()?;
        let link = |route: &Route| route.interface.map(|port| self.link(port)).transpose();
        let attempt = |request| {
            if let Err(failure) = netlink.apply(&[request]) {
                eprintln!("netlapse: {}", failure.cause);
            }
        };
        for route in added {
            attempt(Request::Route(route.to, route.via, link(route)?));
        }
        for route in removed {
            if !added.iter().any(|new| new.to == route.to) {
                attempt(Request::NoRoute(route.to, route.via, link(route)?));
            }
        }
        Ok(())
    }
}

/// FQ-CoDel refuses a change that so much as names its number of flows.
fn as_change(mut queue: Queue) -> Queue {
    if let Queue::Managed(aqm)
    | Queue::Classes(Classes {
        each: Leaf::Managed(aqm),
        ..
    }) = &mut queue
        && let Aqm::FqCodel { flows, .. } = aqm
    {
        *flows = 0;
    }
    queue
}

/// Adds to the calendar in one step, so that no time is lost between reading and setting it.
fn step_clock(nanos: i64) -> Result<()> {
    if nanos == 0 {
        return Ok(());
    }
    // SAFETY: zeros are a valid `timex`.
    let mut request: libc::timex = unsafe { std::mem::zeroed() };
    request.modes = libc::ADJ_SETOFFSET | libc::ADJ_NANO;
    request.time.tv_sec = nanos.div_euclid(NANOS_PER_SECOND);
    request.time.tv_usec = nanos.rem_euclid(NANOS_PER_SECOND);
    // SAFETY: the request lives through the call.
    let status = unsafe { libc::adjtimex(&raw mut request) };
    let action = "step the clock to before 1970 or after 2232";
    checked(status).map(drop).or_refused(action)
}
