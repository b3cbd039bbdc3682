//! Puts a host's cards into the agent's terms.

use netlapse_agent as agent;
use netlapse_atm::Settings;
use netlapse_net::{Card, Interface, IpNet, RadioInterface};
use netlapse_scenario::Scenario;

use super::qdisc;

pub fn interface(interface: &Interface, card: &Card) -> agent::Interface {
    agent::Interface {
        name: interface.name(),
        mac: interface.mac.0,
        mtu: card.mtu,
        rate: card.rate.bits_per_second(),
        carrier: card.carrier,
        queue: qdisc::of(card),
        verify_checksums: card.verify_checksums,
        addresses: interface.addresses.iter().map(address).collect(),
    }
}

/// The guest sends at the top rate, and what the medium cannot carry waits in the medium's queue.
pub fn on_radio(scenario: &Scenario, interface: &RadioInterface) -> agent::Interface {
    let settings = &scenario.radios[interface.radio].settings;
    let rate = settings.top_rate().bits_per_second();
    card(interface, settings.mtu, rate, settings.queue)
}

fn card(interface: &RadioInterface, mtu: u32, rate: u64, queue: u32) -> agent::Interface {
    agent::Interface {
        name: interface.name.clone(),
        mac: interface.mac.0,
        mtu,
        rate,
        carrier: true,
        verify_checksums: false,
        queue: agent::Queue::Packets(queue),
        addresses: interface.addresses.iter().map(address).collect(),
    }
}

/// The guest sends at the peak rate's payload, and what the shaper holds back waits before it.
pub fn on_circuit(settings: &Settings, interface: &RadioInterface) -> agent::Interface {
    let circuit = &settings.circuits[interface.radio];
    let ip = circuit.ip.expect("it has an interface");
    let peak = circuit.contracts[interface.station].pcr.bits_per_second();
    card(interface, ip.mtu, (peak * 48).div_ceil(53), ip.queue)
}

pub fn address(net: &IpNet) -> agent::Address {
    agent::Address {
        ip: net.addr(),
        prefix_len: net.prefix_len(),
    }
}
