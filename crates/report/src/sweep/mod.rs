//! A sweep's results: `sweep.json`, its two tables, and what the terminal shows.
//! `docs/measurements.md` describes each field.

mod csv;
mod estimate;
mod terminal;

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use serde::Serialize;

pub use estimate::Estimate;

#[derive(Debug, Clone, Serialize)]
pub struct Sweep {
    pub format: u32,
    pub scenario: String,
    pub parameters: Vec<Parameter>,
    pub metrics: BTreeSet<String>,
    pub points: Vec<Point>,
    /// By point, then by seed.
    pub runs: Vec<Run>,
}

#[derive(Debug, Clone, Serialize)]
pub struct Parameter {
    pub key: String,
    pub values: Vec<String>,
}

#[derive(Debug, Clone, Serialize)]
pub struct Point {
    /// By parameter.
    pub values: Vec<String>,
    pub runs: usize,
    pub failed: usize,
    pub metrics: BTreeMap<String, Estimate>,
}

#[derive(Debug, Clone, Default, Serialize)]
pub struct Run {
    /// From the sweep's folder.
    pub folder: String,
    pub seed: u64,
    pub values: Vec<String>,
    pub ok: bool,
    pub digest: Option<String>,
    pub repeatable: bool,
    pub error: Option<String>,
    pub virtual_seconds: f64,
    pub wall_seconds: f64,
    pub metrics: BTreeMap<String, Option<f64>>,
    pub metric_problems: BTreeMap<String, String>,
    /// A shell's line that repeats it.
    pub command: String,
}

impl Run {
    fn metric(&self, name: &str) -> Option<f64> {
        *self.metrics.get(name)?
    }
}

impl Sweep {
    /// `points` holds each one's values, and `runs` are in order of their seeds.
    pub fn new(
        scenario: String,
        parameters: Vec<Parameter>,
        metrics: BTreeSet<String>,
        points: Vec<Vec<String>>,
        runs: Vec<Run>,
    ) -> Self {
        let mut by_values = BTreeMap::<_, Vec<_>>::new();
        for run in runs {
            by_values.entry(run.values.clone()).or_default().push(run);
        }
        let mut runs = Vec::new();
        let points = points.into_iter().map(|values| {
            let own = by_values.remove(&values).unwrap_or_default();
            let estimate = |name: &String| {
                let numbers: Vec<_> = own.iter().filter_map(|run| run.metric(name)).collect();
                (name.clone(), Estimate::of(&numbers))
            };
            let point = Point {
                values,
                runs: own.len(),
                failed: own.iter().filter(|run| !run.ok).count(),
                metrics: metrics.iter().map(estimate).collect(),
            };
            runs.extend(own);
            point
        });
        Self {
            format: 1,
            points: points.collect(),
            scenario,
            parameters,
            metrics,
            runs,
        }
    }

    /// Gives `write` the name of each table, and what fills it.
    pub fn write_tables<E>(
        &self,
        write: impl Fn(&str, &dyn Fn(&mut dyn Write) -> io::Result<()>) -> Result<(), E>,
    ) -> Result<(), E> {
        write("runs.csv", &|file| self.write_runs(file))?;
        write("means.csv", &|file| self.write_means(file))
    }

    fn keys(&self) -> impl Iterator<Item = String> {
        self.parameters.iter().map(|it| it.key.clone())
    }
}
