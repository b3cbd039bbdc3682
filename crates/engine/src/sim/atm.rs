//! ATM in the outcome.

use netlapse_atm::{Medium, Settings};
use netlapse_outcome::{CircuitOutcome, LinkOutcome};

pub fn circuits(settings: &Settings, medium: &Medium) -> Vec<CircuitOutcome> {
    let flows = 0..2 * settings.circuits.len();
    let sending = flows.filter(|flow| settings.circuits[flow / 2].sends(flow % 2));
    let outcomes = sending.map(|flow| {
        let [from, to] = settings.ends_of_flow(flow).map(|it| it.name.clone());
        CircuitOutcome {
            name: settings.circuits[flow / 2].name.clone(),
            from,
            to,
            class: settings.circuits[flow / 2].class,
            counters: medium.counters(flow),
            mean_queue_seconds: medium.mean_queue_time(flow).as_secs_f64(),
        }
    });
    outcomes.collect()
}

/// A cell counts as a packet.
pub fn links(settings: &Settings, medium: &Medium) -> Vec<LinkOutcome> {
    let outcomes = (0..2 * settings.links.len()).map(|port| {
        let [from, to] = settings.ends_of_port(port).map(str::to_owned);
        let counters = medium.port_counters(port);
        LinkOutcome {
            name: settings.links[port / 2].name.clone(),
            from,
            to,
            packets: counters.sent,
            bytes: 53 * counters.sent,
            dropped: counters.dropped,
            marked: 0,
            collisions: 0,
        }
    });
    outcomes.collect()
}
