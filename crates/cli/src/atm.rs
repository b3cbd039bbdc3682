//! What `netlapse check` says about ATM.

use netlapse_atm::{Cells, Settings};
use netlapse_net::Unwired;
use netlapse_report::text::table;

pub fn describe(settings: &Settings, interface: &Unwired) -> String {
    let [_, peer] = settings.ends_of_flow(2 * interface.segment + interface.station);
    let circuit = &settings.circuits[interface.segment];
    format!("to {} by circuit {}", peer.name, circuit.name)
}

/// Each circuit, with its number on every link of its path.
pub fn circuits(settings: &Settings) -> String {
    let described = settings.circuits.iter().map(|circuit| {
        let rows = circuit.path.iter().map(|&(port, label)| {
            let (link, ends) = (&settings.links[port / 2], settings.ends_of_port(port));
            let line = link.lines[port % 2];
            let about = format!(
                "by {} ({}, {})",
                link.name,
                Cells::from(line.rate),
                line.delay
            );
            [format!("  {}", ends.join(" > ")), label.to_string(), about]
        });
        let (name, class) = (&circuit.name, circuit.class.name());
        let (peak, path) = (
            Cells::from(circuit.contracts[0].pcr),
            table(&Vec::from_iter(rows), &[]),
        );
        format!("circuit {name}  {class}, peak {peak}\n{path}\n")
    });
    described.collect()
}
