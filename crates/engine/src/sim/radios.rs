//! Radios in the outcome.

use netlapse_net::Network;
use netlapse_outcome::{LinkOutcome, RadioOutcome};
use netlapse_scenario::Scenario;

/// One pair for each member of each radio.
pub fn outcomes(scenario: &Scenario, network: &Network) -> (Vec<LinkOutcome>, Vec<RadioOutcome>) {
    let mut outcomes = (Vec::new(), Vec::new());
    for (radio, medium) in scenario.radios.iter().zip(network.media()) {
        for (station, &host) in radio.members.iter().enumerate() {
            let (host, counters) = (&scenario.nodes[host].name, medium.counters(station));
            outcomes.0.push(LinkOutcome {
                name: radio.name.clone(),
                from: host.clone(),
                to: radio.name.clone(),
                packets: counters.packets,
                bytes: counters.bytes,
                dropped: counters.dropped(),
                marked: 0,
                collisions: 0,
            });
            outcomes.1.push(RadioOutcome {
                name: radio.name.clone(),
                host: host.clone(),
                received: counters.received,
                retries: counters.retries,
                collisions: counters.collisions,
                refused: counters.refused,
                undelivered: counters.undelivered,
            });
        }
    }
    outcomes
}
