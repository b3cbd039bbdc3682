//! The table that closes a run. It fits a screen however large the scenario.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::Path;

use crate::excerpt::{host_file, last_lines, tail};
use crate::text::{bytes, count, number, seconds, speed, table};
use crate::{Ending, ProcessSummary, Summary};

const PROCESS_ROWS: usize = 16;
const LINK_ROWS: usize = 6;
const METRIC_ROWS: usize = 16;
const CHECKPOINT_ROWS: usize = 4;
const REASONS: usize = 3;
const OUTPUT_WIDTH: usize = 72;

/// The text for standard output. `groups` maps a host to its group, and `out` is the output folder.
pub fn closing_table(summary: &Summary, groups: &BTreeMap<&str, &str>, out: &Path) -> String {
    let parts = [
        processes(summary, groups, out),
        links(summary),
        circuits(summary),
        traffic(summary),
        crate::pace::gateways(summary),
        summary.pace.iter().map(crate::pace::describe).collect(),
        metrics(summary),
        checkpoints(summary),
        migrations(summary),
        summary.ranks.iter().map(crate::ranks::describe).collect(),
        footer(summary, out),
    ];
    let parts: Vec<_> = parts.into_iter().filter(|part| !part.is_empty()).collect();
    parts.join("\n")
}

/// One process, or the same process on the members of a group that fared alike.
struct Row<'a> {
    owner: &'a str,
    members: Vec<&'a ProcessSummary>,
}

fn processes(summary: &Summary, groups: &BTreeMap<&str, &str>, out: &Path) -> String {
    if summary.processes.is_empty() {
        return String::new();
    }
    let mut rows = rows(&summary.processes, groups);
    if rows.len() > PROCESS_ROWS {
        rows.sort_by_key(|row| (row.members[0].ok, row.members[0].daemon));
    }
    let hidden = rows.iter().skip(PROCESS_ROWS).map(|row| row.members.len());

    let mut cells =
        vec![["process", "result", "started", "ended", "last output"].map(String::from)];
    let shown = rows.iter().take(PROCESS_ROWS);
    cells.extend(shown.map(|row| row.cells(summary.ending, out)));
    table(&cells, &[2, 3]) + &more(hidden.sum(), "process", "processes")
}

fn rows<'a>(processes: &'a [ProcessSummary], groups: &BTreeMap<&str, &'a str>) -> Vec<Row<'a>> {
    let fold = processes.len() > PROCESS_ROWS;
    let mut rows = Vec::new();
    let mut positions = BTreeMap::new();
    for process in processes {
        let group = groups.get(process.host.as_str()).filter(|_| fold);
        let owner = group.copied().unwrap_or(&process.host);
        let fate = (
            process.ok,
            process.exit,
            &process.signal,
            process.started_seconds.is_some(),
            process.ended_seconds.is_some(),
        );
        let position = *positions
            .entry((owner, &process.name, fate))
            .or_insert_with(|| {
                let members = Vec::new();
                rows.push(Row { owner, members });
                rows.len() - 1
            });
        rows[position].members.push(process);
    }
    rows
}

impl Row<'_> {
    fn cells(&self, ending: Ending, out: &Path) -> [String; 5] {
        let first = self.members[0];
        let (name, output) = match self.members.len() {
            1 => (
                format!("{}.{}", first.host, first.name),
                last_output(first, out),
            ),
            many => (
                format!("{}.{} ({many})", self.owner, first.name),
                String::new(),
            ),
        };
        let started = self.members.iter().filter_map(|it| it.started_seconds);
        let ended = self.members.iter().filter_map(|it| it.ended_seconds);
        let time = |time: Option<f64>| time.map_or_else(|| "-".to_owned(), seconds);
        [
            name,
            result(first, ending),
            time(started.reduce(f64::min)),
            time(ended.reduce(f64::max)),
            output,
        ]
    }
}

fn result(process: &ProcessSummary, ending: Ending) -> String {
    let state = match (process.exit, &process.signal) {
        (Some(0), _) if process.ok => "ok".to_owned(),
        (Some(code), _) => format!("exit {code}"),
        (None, Some(signal)) => signal.clone(),
        (None, None) if process.ended_seconds.is_some() => "host crashed".to_owned(),
        (None, None) if process.started_seconds.is_some() => "running".to_owned(),
        (None, None) => "not started".to_owned(),
    };
    if process.is_to_blame(ending) {
        format!("FAILED: {state}")
    } else {
        state
    }
}

fn last_output(process: &ProcessSummary, out: &Path) -> String {
    let path = host_file(out, &process.host, &format!("{}.stdout", process.name));
    last_lines(&tail(&path), 1, OUTPUT_WIDTH).concat()
}

/// The directions that dropped the most, then those that carried the most.
fn links(summary: &Summary) -> String {
    let all = summary.links.iter();
    let mut used: Vec<_> = all.filter(|it| it.packets + it.dropped > 0).collect();
    if used.is_empty() {
        return String::new();
    }
    if used.len() > LINK_ROWS {
        used.sort_by_key(|link| Reverse((link.dropped, link.bytes)));
    }
    let mut cells = vec![["link", "direction", "packets", "bytes", "dropped"].map(String::from)];
    cells.extend(used.iter().take(LINK_ROWS).map(|link| {
        [
            link.name.clone(),
            format!("{} > {}", link.from, link.to),
            link.packets.to_string(),
            bytes(link.bytes),
            link.dropped.to_string(),
        ]
    }));
    let hidden = used.len().saturating_sub(LINK_ROWS);
    table(&cells, &[2, 3, 4]) + &more(hidden, "direction", "directions")
}

/// Those that dropped the most come first.
fn circuits(summary: &Summary) -> String {
    if summary.circuits.is_empty() {
        return String::new();
    }
    let mut all: Vec<_> = summary.circuits.iter().collect();
    all.sort_by_key(|it| Reverse(it.counters.cells_dropped));
    let heading = [
        "circuit",
        "direction",
        "class",
        "cells",
        "delivered",
        "dropped",
        "queued",
    ];
    let mut cells = vec![heading.map(String::from)];
    cells.extend(all.iter().take(LINK_ROWS).map(|circuit| {
        [
            circuit.name.clone(),
            format!("{} > {}", circuit.from, circuit.to),
            circuit.class.name().to_owned(),
            circuit.counters.cells_sent.to_string(),
            circuit.counters.cells_delivered.to_string(),
            circuit.counters.cells_dropped.to_string(),
            format!("{:.3} ms", circuit.mean_queue_seconds * 1e3),
        ]
    }));
    let hidden = all.len().saturating_sub(LINK_ROWS);
    table(&cells, &[3, 4, 5, 6]) + &more(hidden, "direction", "directions")
}

fn traffic(summary: &Summary) -> String {
    if summary.traffic.is_empty() {
        return String::new();
    }
    let mut cells =
        vec![["traffic", "direction", "sent", "received", "mean delay"].map(String::from)];
    cells.extend(summary.traffic.iter().take(LINK_ROWS).map(|stream| {
        let delay = stream
            .mean_delay_seconds
            .map(|it| format!("{:.3} ms", it * 1e3));
        [
            stream.name.clone(),
            format!("{} > {}", stream.from, stream.to),
            stream.sent.to_string(),
            stream.received.to_string(),
            delay.unwrap_or_else(|| "-".to_owned()),
        ]
    }));
    let hidden = summary.traffic.len().saturating_sub(LINK_ROWS);
    table(&cells, &[2, 3, 4]) + &more(hidden, "stream", "streams")
}

fn metrics(summary: &Summary) -> String {
    if summary.metrics.is_empty() {
        return String::new();
    }
    let mut cells = vec![["metric", "value", ""].map(String::from)];
    cells.extend(
        summary
            .metrics
            .iter()
            .take(METRIC_ROWS)
            .map(|(name, value)| {
                let problem = summary.metric_problems.get(name).cloned();
                let value = value.map_or_else(|| "-".to_owned(), number);
                [name.clone(), value, problem.unwrap_or_default()]
            }),
    );
    let hidden = summary.metrics.len().saturating_sub(METRIC_ROWS);
    table(&cells, &[1]) + &more(hidden, "metric", "metrics")
}

fn migrations(summary: &Summary) -> String {
    if summary.migrations.is_empty() {
        return String::new();
    }
    let mut cells = vec![["migration at", "hosts", "memory", "sent", "took"].map(String::from)];
    cells.extend(summary.migrations.iter().take(CHECKPOINT_ROWS).map(|it| {
        [
            seconds(it.virtual_seconds),
            it.hosts.len().to_string(),
            bytes(it.pages * netlapse_content::PAGE),
            bytes(it.bytes_sent),
            seconds(it.wall_seconds),
        ]
    }));
    let hidden = summary.migrations.len().saturating_sub(CHECKPOINT_ROWS);
    table(&cells, &[0, 1, 2, 3, 4]) + &more(hidden, "migration", "migrations")
}

/// The first, which holds the most, and the latest.
fn checkpoints(summary: &Summary) -> String {
    let Some((first, later)) = summary.checkpoints.split_first() else {
        return String::new();
    };
    let hidden = later.len().saturating_sub(CHECKPOINT_ROWS - 1);
    let mut cells = vec![["checkpoint at", "added", "took"].map(String::from)];
    cells.extend([first].into_iter().chain(&later[hidden..]).map(|it| {
        [
            seconds(it.virtual_seconds),
            bytes(it.bytes),
            seconds(it.wall_seconds),
        ]
    }));
    table(&cells, &[0, 1, 2]) + &more(hidden, "checkpoint", "checkpoints")
}

fn footer(summary: &Summary, out: &Path) -> String {
    let ending = match summary.ending {
        Ending::Finished => "finished after",
        Ending::Until => "reached `until` after",
        Ending::Interrupted => "interrupted after",
        Ending::Refused | Ending::Failed => "stopped after",
    };
    let from = summary.resumed_from.as_ref();
    let start = from.map_or(0.0, |from| from.virtual_seconds);
    let mut text = format!(
        "{ending} {} of virtual time, in {} ({}; {}, {})\n",
        seconds(summary.virtual_seconds),
        seconds(summary.wall_seconds),
        speed(summary.virtual_seconds - start, summary.wall_seconds),
        count(summary.hosts.len(), "host", "hosts"),
        count(summary.workers, "worker", "workers"),
    );
    if let Some(from) = from {
        let how = if from.reseeded { "branched" } else { "resumed" };
        text += &format!("{how} at {} from {}\n", seconds(start), from.folder);
    }
    if let Some(digest) = &summary.digest {
        text += &format!("seed {}, digest {digest}\n", summary.seed);
    }
    if summary.ending.is_natural() {
        let reasons = &summary.unrepeatable_because;
        for why in reasons.iter().take(REASONS) {
            text += &format!("not repeatable: {why}\n");
        }
        text += &more(reasons.len().saturating_sub(REASONS), "reason", "reasons");
    }
    for standstill in summary.standstills.iter().take(REASONS) {
        text += &format!("{standstill}\n");
    }
    let untold = summary.standstills.len().saturating_sub(REASONS);
    text += &more(untold, "standstill", "standstills");
    if let Some(end) = summary.samples_stopped_seconds {
        let end = seconds(end);
        text += &format!("flows.csv and queues.csv were full at {end}; try a longer `sample`\n");
    }
    text + &format!("output in {}\n", out.display())
}

pub(crate) fn more(hidden: usize, one: &str, many: &str) -> String {
    match hidden {
        0 => String::new(),
        1 => format!("... and 1 more {one}\n"),
        _ => format!("... and {hidden} more {many}\n"),
    }
}
