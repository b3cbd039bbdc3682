//! Puts a host's cards into the agent's terms.

use netlapse_agent as agent;
use netlapse_net::{Card, Interface, IpNet, Mac, Unwired};

use super::qdisc;

pub fn interface(interface: &Interface, card: &Card) -> agent::Interface {
    named(interface.name(), interface.mac, &interface.addresses, card)
}

pub fn unwired(it: &Unwired) -> agent::Interface {
    named(it.name.clone(), it.mac, &it.addresses, &it.card)
}

fn named(name: String, mac: Mac, addresses: &[IpNet], card: &Card) -> agent::Interface {
    agent::Interface {
        name,
        mac: mac.0,
        mtu: card.mtu,
        rate: card.rate.bits_per_second(),
        carrier: card.carrier,
        queue: qdisc::of(card),
        verify_checksums: card.verify_checksums,
        addresses: addresses.iter().map(address).collect(),
    }
}

pub fn address(net: &IpNet) -> agent::Address {
    agent::Address {
        ip: net.addr(),
        prefix_len: net.prefix_len(),
    }
}
