//! `sample` and `metrics`.

use netlapse_units::Span;

use super::Reader;
use super::after::ByName;
use crate::keys::keys;
use crate::value::{Entry, Value};
use crate::{Finder, Metric, Result, Statistic, limits, names};

keys! {
    pub(super) const METRIC = "a metric" {
        /// `host.process` or `group.process`, whose output holds the number.
        process: (text) => required,
        /// A path into JSON output, as in end.streams.0.bytes.
        json: text,
        /// In place of `json`: a regular expression with one group.
        regex: text,
        /// Where to look. Default: stdout.
        stream: "stdout" | "stderr",
        /// Makes one number of those that a process printed. Default: last.
        matches: "first" | "last" | "mean" | "median" | "min" | "max" | "sum" | "fairness",
        /// Makes one number of those of all the processes. Default: mean.
        members: "first" | "last" | "mean" | "median" | "min" | "max" | "sum" | "fairness",
    }
}

const STATISTICS: [(&str, Statistic); 8] = [
    ("first", Statistic::First),
    ("last", Statistic::Last),
    ("mean", Statistic::Mean),
    ("median", Statistic::Median),
    ("min", Statistic::Min),
    ("max", Statistic::Max),
    ("sum", Statistic::Sum),
    ("fairness", Statistic::Fairness),
];

pub const DEFAULT_SAMPLE: Span = Span::from_millis(100);
const LEAST_SAMPLE: Span = Span::from_micros(1);

pub fn sample(value: &Value) -> Result<Option<Span>> {
    match value.as_bool() {
        Some(is_on) => Ok(is_on.then_some(DEFAULT_SAMPLE)),
        None => value.quantity_in(LEAST_SAMPLE..=limits::TIME).map(Some),
    }
}

impl Reader<'_> {
    pub(super) fn metrics(&mut self, section: &Value) -> Result<()> {
        let entries = section.entries("a map from names to metrics")?;
        limits::check_count(entries.len(), limits::METRICS, "metrics", section.place)?;
        let by_name = self.processes_by_name();
        let (mut metrics, mut count) = (Vec::new(), 0);
        for entry in entries.iter().filter(|entry| !entry.value.is_null()) {
            let metric = self.metric(&by_name, entry)?;
            count += metric.processes.len();
            limits::check_count(count, limits::WAITS, "processes in metrics", entry.place)?;
            metrics.push(metric);
        }
        metrics.sort_by(|a, b| a.name.cmp(&b.name));
        self.scenario.metrics = metrics;
        Ok(())
    }

    fn metric(&self, by_name: &ByName, Entry { key, place, value }: &Entry) -> Result<Metric> {
        let what = "`host.process` or `group.process`";
        names::check_file_name(key, *place)?;
        let fields = METRIC.read(value)?;
        let (targets, mut processes) = (fields.required("process")?, Vec::new());
        for target in targets.items() {
            processes.extend(self.find_processes(by_name, target, target.text(what)?)?);
            processes.sort_unstable();
            processes.dedup();
        }
        if processes.is_empty() {
            return Err(targets.expected(what));
        }
        let streams = [("stdout", false), ("stderr", true)];
        Ok(Metric {
            name: key.to_string(),
            processes,
            in_stderr: fields.or("stream", false, |it| it.choice(&streams))?,
            finder: match fields.one_of(&["json", "regex"])? {
                ("json", path) => json_path(path)?,
                (_, pattern) => regex(pattern)?,
            },
            matches: fields.or("matches", Statistic::Last, |it| it.choice(&STATISTICS))?,
            members: fields.or("members", Statistic::Mean, |it| it.choice(&STATISTICS))?,
        })
    }
}

fn json_path(value: &Value) -> Result<Finder> {
    let what = "a path like `end.streams.0.bytes`";
    match value.text(what)? {
        path if path.split('.').any(str::is_empty) => Err(value.expected(what)),
        path => Ok(Finder::Json(path.to_owned())),
    }
}

fn regex(value: &Value) -> Result<Finder> {
    let text = value.text("a regular expression")?;
    match super::process::compile(value, text)?.captures_len() - 1 {
        1 => Ok(Finder::Regex(text.to_owned())),
        groups => Err(value
            .error(format!("the pattern has {groups} groups, and needs one"))
            .help(r"put it round the number, as in 'time=([\d.]+)'; `(?:...)` is no group")),
    }
}
