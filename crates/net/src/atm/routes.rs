//! Automatic routes over ATM circuits. They reach the host at the other end, and no further.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::IpNet;
use netlapse_scenario::{NodeId, Routing, Scenario};

use super::Atm;
use crate::plan::Family;
use crate::{Plan, Route, Unwired};

/// The routes that leave by a host's circuits, beyond those given by hand.
pub(super) fn of(scenario: &Scenario, plan: &Plan, host: NodeId) -> Vec<Route> {
    let mut routes: Vec<Route> = Vec::new();
    let node = &scenario.nodes[host];
    for own in plan
        .unwired_on::<Atm>(host)
        .iter()
        .filter(|_| node.routing == Routing::Auto)
    {
        let peer = scenario.atm.circuits[own.segment].ends[1 - own.station];
        let mut theirs = plan.unwired_on::<Atm>(peer).iter();
        let theirs = theirs.find(|it| it.segment == own.segment);
        for via in theirs.iter().flat_map(|it| &it.addresses).map(IpNet::addr) {
            let to = destination(plan, host, peer, via).filter(|to| {
                let mut by_hand = node.routes.iter().map(|it| (it.to, it.prefix_len));
                !by_hand.any(|it| it == (to.addr(), to.prefix_len()))
                    && routes.iter().all(|it| it.to != *to)
            });
            let port = own.port;
            routes.extend(to.map(|to| Route { to, via, port }));
        }
    }
    routes
}

/// Everything, for a host with nothing but this circuit. Otherwise what the peer's name stands
/// for, unless links may lead there.
fn destination(plan: &Plan, host: NodeId, peer: NodeId, via: IpAddr) -> Option<IpNet> {
    let is_wired = |node| !plan.interfaces(node).is_empty();
    if !is_wired(host) && plan.unwired(host).len() == 1 {
        let any: IpAddr = match Family::of(via) {
            Family::V4 => Ipv4Addr::UNSPECIFIED.into(),
            Family::V6 => Ipv6Addr::UNSPECIFIED.into(),
        };
        return Some(IpNet::new_assert(any, 0));
    }
    let name = (plan.addresses(peer)).find(|&ip| Family::of(ip) == Family::of(via))?;
    let is_beside = |it: &Unwired| it.addresses.iter().any(|net| net.contains(&name));
    let is_reached = (is_wired(host) && is_wired(peer)) || plan.unwired(host).iter().any(is_beside);
    (!is_reached).then(|| name.into())
}
