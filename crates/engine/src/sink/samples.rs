//! The text of `flows.csv` and `queues.csv`.
//!
//! Nothing here needs quotes or looks like a formula: the loader allows no such name. A large run
//! has a row for nearly every packet, so numbers go round `std::fmt`.

use std::io::Write;

use netlapse_net::{Party, Sample};
use netlapse_scenario::{NodeId, Scenario};
use netlapse_units::{Size, Span, Time};

/// Each file's name and first line.
pub const FILES: [(&str, &str); 2] = [
    (
        "flows.csv",
        "seconds,protocol,from,from_port,to,to_port,packets,bytes\n",
    ),
    (
        "queues.csv",
        "seconds,link,from,to,mean_packets,max_packets,max_bytes,sent_packets,sent_bytes,dropped,marked\n",
    ),
];

/// What the rows of both files may take together, if `output_limit` is not less.
const MOST_BYTES: Size = Size::from_bytes(256 << 20);

/// How far the files have got.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Progress {
    pub written: u64,
    /// The start of the first interval that did not fit.
    pub stopped: Option<Time>,
}

impl Progress {
    /// Counts the rows of the interval from `start`. Returns false if they pass the limit.
    pub(super) fn add(&mut self, bytes: usize, limit: u64, start: Time) -> bool {
        self.written += bytes as u64;
        self.stopped = (self.written > limit).then_some(start);
        self.stopped.is_none()
    }
}

pub(super) fn limit(scenario: &Scenario) -> u64 {
    MOST_BYTES.min(scenario.output_limit).bytes()
}

#[derive(Debug)]
pub struct Tables {
    nodes: Vec<String>,
    links: Vec<(String, [NodeId; 2])>,
    limit: u64,
    /// The rows of the last sample, in the order of [`FILES`].
    pub rows: [Vec<u8>; 2],
}

impl Tables {
    pub fn new(scenario: &Scenario) -> Self {
        let links = scenario.links.iter();
        Self {
            nodes: scenario.nodes.iter().map(|it| it.name.clone()).collect(),
            links: links.map(|it| (it.name.clone(), it.ends)).collect(),
            limit: limit(scenario),
            rows: Default::default(),
        }
    }

    /// Makes [`Tables::rows`]. Returns false if the files have no room for them.
    pub fn fill(&mut self, sample: &Sample, progress: &mut Progress) -> bool {
        let [mut flows, mut queues] = std::mem::take(&mut self.rows).map(|mut rows| {
            rows.clear();
            Row(rows)
        });
        let seconds = decimal(sample.start.as_nanos().into(), 9);
        for (flow, volume) in &sample.flows {
            flows.text(&seconds);
            match protocol_name(flow.protocol) {
                Some(name) => flows.text(name),
                None => flows.number(flow.protocol.into()),
            }
            for (side, party) in [flow.from, flow.to].into_iter().enumerate() {
                match party {
                    Party::Node(node) => flows.text(&self.nodes[node]),
                    Party::Address(address) => drop(write!(flows.0, "{address},")),
                }
                match flow.ports {
                    Some(ports) => flows.number(ports[side].into()),
                    None => flows.text(""),
                }
            }
            flows.end(&[volume.packets, volume.bytes]);
        }
        for it in &sample.queues {
            let (link, ends) = &self.links[it.link];
            let [from, to] = [it.end, 1 - it.end].map(|end| &self.nodes[ends[end]]);
            for text in [&seconds, link, from, to] {
                queues.text(text);
            }
            match it.waited {
                0 => queues.text("0"),
                waited => queues.text(&mean(waited, sample.length)),
            }
            let (peak, sent) = (it.peak, it.sent);
            queues.number(peak.packets);
            queues.end(&[peak.bytes, sent.packets, sent.bytes, it.dropped, it.marked]);
        }
        let bytes = flows.0.len() + queues.0.len();
        self.rows = [flows.0, queues.0];
        progress.add(bytes, self.limit, sample.start)
    }
}

/// Cells, each followed by a comma until its row ends.
pub(super) struct Row(pub Vec<u8>);

impl Row {
    pub fn text(&mut self, text: &str) {
        self.0.extend_from_slice(text.as_bytes());
        self.0.push(b',');
    }

    fn number(&mut self, number: u64) {
        self.text(itoa::Buffer::new().format(number));
    }

    pub fn end(&mut self, numbers: &[u64]) {
        numbers.iter().for_each(|&number| self.number(number));
        self.0.pop();
        self.0.push(b'\n');
    }
}

/// A queue's mean length, from its length times nanoseconds.
pub(super) fn mean(waited: u128, length: Span) -> String {
    let length = u128::from(length.as_nanos());
    decimal((waited * 1_000 + length / 2) / length, 3)
}

/// A number of which the last `places` digits are its fraction, without zeros at its end.
pub(super) fn decimal(scaled: u128, places: usize) -> String {
    let digits = format!("{scaled:0>width$}", width = places + 1);
    match digits.split_at(digits.len() - places) {
        (whole, fraction) if fraction.bytes().all(|digit| digit == b'0') => whole.to_owned(),
        (whole, fraction) => format!("{whole}.{}", fraction.trim_end_matches('0')),
    }
}

fn protocol_name(number: u8) -> Option<&'static str> {
    Some(match number {
        1 => "icmp",
        2 => "igmp",
        6 => "tcp",
        17 => "udp",
        47 => "gre",
        50 => "esp",
        58 => "icmpv6",
        89 => "ospf",
        112 => "vrrp",
        132 => "sctp",
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn decimals_are_exact_and_short() {
        let texts = [0, 5, 100, 1_000, 12_340, 100_000].map(|it| decimal(it, 3));
        assert_eq!(texts, ["0", "0.005", "0.1", "1", "12.34", "100"]);
    }
}
