//! The text of `circuits.csv` and `ports.csv`.

use netlapse_atm::{Sample, Settings};
use netlapse_scenario::Scenario;

use super::samples::{Progress, Row, decimal, limit, mean};

/// Each file's name and first line.
pub const FILES: [(&str, &str); 2] = [
    (
        "circuits.csv",
        "seconds,circuit,from,to,sent_cells,delivered_cells,dropped_cells,allowed_rate\n",
    ),
    (
        "ports.csv",
        "seconds,link,from,to,mean_cells,max_cells,abr_cells,sent_cells,dropped_cells\n",
    ),
];

#[derive(Debug)]
pub struct Tables {
    /// The three names of each flow, and of each port.
    keys: [Vec<String>; 2],
    limit: u64,
}

impl Tables {
    pub fn new(scenario: &Scenario) -> Self {
        let atm @ Settings {
            circuits, links, ..
        } = &scenario.atm;
        let flows = (0..2 * circuits.len()).map(|flow| {
            let [from, to] = atm.ends_of_flow(flow).map(|it| &it.name);
            format!("{},{from},{to}", circuits[flow / 2].name)
        });
        let ports = (0..2 * links.len()).map(|port| {
            format!(
                "{},{}",
                links[port / 2].name,
                atm.ends_of_port(port).join(",")
            )
        });
        Self {
            keys: [flows.collect(), ports.collect()],
            limit: limit(scenario),
        }
    }

    /// In the order of [`FILES`]; `None` if the files have no room for them.
    pub fn rows(&self, sample: &Sample, progress: &mut Progress) -> Option<[Vec<u8>; 2]> {
        let (mut flows, mut ports) = (Row(Vec::new()), Row(Vec::new()));
        let seconds = decimal(sample.start.as_nanos().into(), 9);
        for it in &sample.flows {
            flows.text(&seconds);
            flows.text(&self.keys[0][it.flow]);
            flows.end(&[it.sent, it.delivered, it.dropped, it.allowed]);
        }
        for it in &sample.ports {
            let mean = mean(it.waited.into(), sample.length);
            for text in [&seconds, &self.keys[1][it.port], &mean] {
                ports.text(text);
            }
            ports.end(&[it.peak.into(), it.abr_waiting.into(), it.sent, it.dropped]);
        }
        let bytes = flows.0.len() + ports.0.len();
        (progress.add(bytes, self.limit, sample.start)).then_some([flows.0, ports.0])
    }
}
