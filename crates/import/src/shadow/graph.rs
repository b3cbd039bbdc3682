//! Shadow's network graph: where its text is, and which of its edges carry packets.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, BufReader, Write};
use std::path::Path;

use netlapse_scenario::foreign::Value;
use netlapse_units::Span;

use super::units;
use crate::Result;
use crate::graph::{Graph, Neighbours, shortest_paths};
use crate::input::{Input, Text, required, scalar};
use crate::notes::Notes;

const ONE_GBIT_SWITCH: &str = r#"graph [
    node [ id 0 host_bandwidth_up "1 Gbit" host_bandwidth_down "1 Gbit" ]
    edge [ source 0 target 0 latency "1 ms" ]
]"#;
const UNPACKED_BYTES: usize = 1 << 30;

/// The GML that `network.graph` gives.
pub fn text(input: &Input, graph: &Value) -> Result<Text> {
    let within = |text: &str, value: &Value| Text {
        name: input.file.name.clone(),
        text: text.to_owned(),
        lines_before: lines_before(&input.file, value),
    };
    let kind = required(graph, "type")?;
    if kind.choice(&[("gml", false), ("1_gbit_switch", true)])? {
        return Ok(within(ONE_GBIT_SWITCH, kind));
    }
    if let Some(inline) = graph.get("inline") {
        return Ok(within(scalar(inline)?, inline));
    }
    let file = graph
        .get("file")
        .ok_or_else(|| graph.error("a `gml` graph needs `inline` or `file`"))?;
    let name = required(file, "path")?;
    let path = input.resolve(name.text("a path")?);
    let text = match file.get("compression") {
        Some(kind) => kind.choice(&[("xz", ())]).map(|()| read_xz(&path))?,
        None => Text::read(&path),
    };
    text.map_err(|cause| name.error(format!("cannot read {}: {cause}", path.display())))
}

/// A block of text starts on the line after its `|`.
fn lines_before(file: &Text, value: &Value) -> usize {
    let [row, column] =
        [value.place.line, value.place.column].map(|it| it.saturating_sub(1) as usize);
    let first = file
        .text
        .lines()
        .nth(row)
        .and_then(|it| it.chars().nth(column));
    row + usize::from(first == Some('|'))
}

fn read_xz(path: &Path) -> io::Result<Text> {
    let mut unpacked = Bounded(Vec::new());
    lzma_rs::xz_decompress(&mut BufReader::new(File::open(path)?), &mut unpacked)
        .map_err(io::Error::other)?;
    Text::decode(path, &unpacked.0)
}

struct Bounded(Vec<u8>);

impl Write for Bounded {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.0.len() + bytes.len() > UNPACKED_BYTES {
            return Err(io::Error::other("it unpacks past the limit of 1GiB"));
        }
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// One direction of an edge or a link.
#[derive(Clone, Copy, PartialEq)]
pub struct Way {
    pub delay: Span,
    /// The chance that a packet gets through.
    pub passes: f64,
}

/// By source and target. An undirected edge is there both ways.
pub type Ways = BTreeMap<[usize; 2], Way>;

pub fn ways(graph: &Graph, notes: &mut Notes) -> Result<Ways> {
    let mut ways = Ways::new();
    for &([a, b], ref edge) in &graph.edges {
        let latency = |text: &str| units::time(text).filter(|it| *it > Span::ZERO);
        let delay = graph.read(edge, "latency", "a time above zero", latency)?;
        let loss = graph.read(edge, "packet_loss", units::FRACTION, units::fraction)?;
        let way = Way {
            delay: delay.ok_or_else(|| graph.error(edge, "this edge has no `latency`"))?,
            passes: 1.0 - loss.unwrap_or(0.0),
        };
        if edge
            .get("jitter")
            .and_then(units::time)
            .is_some_and(|it| it > Span::ZERO)
        {
            notes.say("dropped the edges' `jitter`, which Shadow ignores too");
        }
        for ends in [[a, b], [b, a]]
            .into_iter()
            .take(if graph.directed { 1 } else { 2 })
        {
            if ways.get(&ends).is_none_or(|other| way.delay < other.delay) {
                ways.insert(ends, way);
            }
        }
    }
    Ok(ways)
}

/// The pairs of nodes, the lower first, whose edge lies on a path between two of `inhabited`.
pub fn edges_in_use(
    graph: &Graph,
    ways: &Ways,
    inhabited: &[usize],
    shortest: bool,
) -> Result<BTreeSet<[usize; 2]>> {
    let mut neighbours: Neighbours = vec![Vec::new(); graph.nodes.len()];
    for (&[a, b], way) in ways {
        neighbours[a].push((b, way.delay.as_nanos()));
    }
    let mut used = BTreeSet::new();
    for &from in inhabited {
        let paths = shortest.then(|| shortest_paths(&neighbours, from));
        for &to in inhabited {
            let mut node = to;
            while node != from {
                let before = match &paths {
                    Some(paths) => paths[node].map(|(_, before)| before),
                    None => ways.contains_key(&[from, to]).then_some(from),
                };
                let Some(before) = before else {
                    let [a, b] = [from, to].map(|it| graph.nodes[it].id());
                    return Err(graph.error(
                        &graph.nodes[from],
                        format!("no path leads from node {a} to node {b}"),
                    ));
                };
                used.insert([before.min(node), before.max(node)]);
                node = before;
            }
        }
    }
    Ok(used)
}
