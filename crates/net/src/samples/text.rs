//! A table as CSV. Nothing in it looks like a formula: the loader allows no such name.

use netlapse_units::Span;

use super::{Column, Flow, Key, Keys, Party, Row, Sample, Table};

const IN_MEMORY: &str = "memory takes any row";

type Writer<'a> = csv::Writer<&'a mut Vec<u8>>;

fn writer(out: &mut Vec<u8>) -> Writer<'_> {
    (csv::WriterBuilder::new().buffer_capacity(1 << 10)).from_writer(out)
}

impl Table {
    /// The file's first line.
    pub fn header(&self) -> Vec<u8> {
        let mut headings = match self.keys {
            Keys::Flows(_) => vec!["seconds", "protocol", "from", "from_port", "to", "to_port"],
            Keys::Directions(of, _) => vec!["seconds", of, "from", "to"],
        };
        headings.extend(self.columns.iter().map(|column| match column {
            Column::Sum(heading) | Column::Most(heading) | Column::Mean(heading) => heading,
        }));
        let mut out = Vec::new();
        writer(&mut out).write_record(headings).expect(IN_MEMORY);
        out
    }

    /// Appends the table's `rows` of a sample.
    pub fn write(&self, sample: &Sample, rows: &[Row], out: &mut Vec<u8>) {
        if rows.is_empty() {
            return;
        }
        let seconds = decimal(sample.start.as_nanos().into(), 9);
        let (mut writer, mut record) = (writer(out), Record::default());
        for row in rows {
            record.0.clear();
            record.text(&seconds);
            match (&self.keys, row.key) {
                (Keys::Flows(nodes), Key::Flow(flow)) => record.flow(nodes, flow),
                (Keys::Directions(_, names), Key::Direction(it)) => record.0.extend(&names[it]),
                _ => unreachable!("{} has a row of another table", self.file),
            }
            for (column, value) in self.columns.iter().zip(row.values) {
                match (column, value) {
                    (Column::Mean(_), 1..) => record.text(&mean(value, sample.length)),
                    _ => record.number(value),
                }
            }
            writer.write_byte_record(&record.0).expect(IN_MEMORY);
        }
        writer.flush().expect(IN_MEMORY);
    }
}

#[derive(Default)]
struct Record(csv::ByteRecord);

impl Record {
    fn text(&mut self, text: &str) {
        self.0.push_field(text.as_bytes());
    }

    /// A large run has a row for nearly every packet, so numbers go round `std::fmt`.
    fn number(&mut self, number: impl Into<u128>) {
        let (number, mut digits) = (number.into(), itoa::Buffer::new());
        match u64::try_from(number) {
            Ok(narrow) => self.text(digits.format(narrow)),
            Err(_) => self.text(digits.format(number)),
        }
    }

    fn flow(&mut self, nodes: &[String], flow: Flow) {
        match protocol_name(flow.protocol) {
            Some(name) => self.text(name),
            None => self.number(flow.protocol),
        }
        for (side, party) in [flow.from, flow.to].into_iter().enumerate() {
            match party {
                Party::Node(node) => self.text(&nodes[node]),
                Party::Address(address) => self.text(&address.to_string()),
            }
            match flow.ports {
                Some(ports) => self.number(ports[side]),
                None => self.text(""),
            }
        }
    }
}

/// A queue's mean length, from its length times nanoseconds.
fn mean(waited: u128, length: Span) -> String {
    let length = u128::from(length.as_nanos());
    decimal((waited * 1_000 + length / 2) / length, 3)
}

/// A number of which the last `places` digits are its fraction, without zeros at its end.
fn decimal(scaled: u128, places: usize) -> String {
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
