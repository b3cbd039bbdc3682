//! A host's interfaces, addresses and routes.

use netlapse_agent::{Host, Interface, Queue};

use crate::failure::{Failure, Result};
use crate::kernel::Control;
use crate::netlink::{Link, Netlink, Request};
use crate::sysctl;

const LOOPBACK: Link = Link {
    name: "lo",
    index: 1,
};

/// The kernel refuses a longer `txqueuelen`.
const MAX_QUEUE_LENGTH: u32 = i16::MAX as u32;

/// Below this, an interface has no IPv6, and no sysctl to turn it off with.
const LEAST_V6_MTU: u32 = 1280;

/// Returns each interface's index in the kernel.
pub fn configure(control: &Control, host: &Host) -> Result<Vec<u32>> {
    let netlink = Netlink::open()?;
    let mut links = Vec::with_capacity(host.interfaces.len());
    for (port, interface) in (0..=u16::MAX).zip(&host.interfaces) {
        control.add_interface(port, interface)?;
        let name = &interface.name;
        // Routing daemons talk over link-local addresses, so a radio always has one.
        let has_ipv6 =
            name.starts_with("radio") || interface.addresses.iter().any(|a| a.ip.is_ipv6());
        if interface.mtu >= LEAST_V6_MTU && !has_ipv6 {
            sysctl::set(&format!("net/ipv6/conf/{name}/disable_ipv6"), "1")?;
        }
        if interface.verify_checksums {
            netlink.verify_checksums(name)?;
        }
        links.push(netlink.link(name)?);
    }
    if host.forwarding {
        sysctl::set("net.ipv4.ip_forward", "1")?;
        sysctl::set("net.ipv6.conf.all.forwarding", "1")?;
    }
    for (key, value) in &host.sysctl {
        sysctl::set_for_scenario(key, value)?;
    }
    netlink.apply(&requests(host, &links)?)?;
    Ok(links.iter().map(|link| link.index).collect())
}

fn requests<'a>(host: &Host, links: &[Link<'a>]) -> Result<Vec<Request<'a>>> {
    let mut requests = vec![Request::Up(LOOPBACK)];
    let loopback = host.loopback.iter();
    requests.extend(loopback.map(|&address| Request::Address(LOOPBACK, address)));
    for (&link, interface) in links.iter().zip(&host.interfaces) {
        bring_up(link, interface, &mut requests);
    }
    for route in &host.routes {
        let link = route.interface.map(|index| {
            let link = links.get(usize::from(index)).copied();
            link.ok_or_else(|| Failure::broken("a route names an interface that does not exist"))
        });
        requests.push(Request::Route(route.to, route.via, link.transpose()?));
    }
    Ok(requests)
}

fn bring_up<'a>(link: Link<'a>, interface: &Interface, requests: &mut Vec<Request<'a>>) {
    match interface.queue {
        // The default qdisc, a pfifo of this length, gives way to `tc qdisc add`; one that we
        // added ourselves would not.
        Queue::Packets(length @ ..=MAX_QUEUE_LENGTH) => {
            requests.push(Request::QueueLength(link, length))
        }
        queue => requests.extend(Request::queue(link, queue)),
    }
    // The default qdisc takes its limit once, as the link comes up.
    requests.push(Request::Up(link));
    let addresses = interface.addresses.iter();
    requests.extend(addresses.map(|&address| Request::Address(link, address)));
}
