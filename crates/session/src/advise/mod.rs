//! Which machines to rent for a run, by time and cost. See `docs/advise.md`.

mod measured;
mod model;

use std::fs;
use std::iter::successors;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use netlapse_engine::MOST_HOSTS;
use netlapse_report::text::bytes;
use netlapse_scenario::{MachineType, Scenario, load_machines};
use netlapse_units::{Rate, Span};
use serde::Serialize;

use crate::finished::Finished;
use crate::folder::SUMMARY;
use crate::status::{Failure, Status};
use measured::Measured;
use model::{Division, Interconnect};

/// The part of a machine's memory that a run may fill.
const USABLE: f64 = 7.0 / 8.0;

/// Times this close count as equal, so that a dearer choice must be faster by more.
const NOISE: f64 = 0.02;

#[derive(Debug, Clone)]
pub struct Settings {
    /// The output folder of a run.
    pub run: PathBuf,
    pub machines: PathBuf,
    /// The most machines to think of.
    pub most: NonZeroUsize,
    /// Between two of them.
    pub latency: Span,
    pub rate: Rate,
}

#[derive(Debug, Clone, Serialize)]
pub struct Advice {
    pub measured: Basis,
    /// By type in the file's order, and then by count.
    pub choices: Vec<Choice>,
    /// The types of which no count has memory enough.
    pub too_small: Vec<String>,
}

#[derive(Debug, Clone, Serialize)]
pub struct Basis {
    pub wall_seconds: f64,
    pub ranks: usize,
    pub workers: usize,
    pub cpus: usize,
    pub memory_bytes: u64,
}

#[derive(Debug, Clone, Serialize)]
pub struct Choice {
    pub name: String,
    pub count: usize,
    /// Of each machine.
    pub cores: usize,
    pub seconds: f64,
    pub cost: f64,
    /// No other choice beats it on both.
    pub best: bool,
    /// It has more cores than the measured machines had, or others.
    pub estimate: bool,
}

pub fn advise(settings: &Settings) -> Result<Advice, Failure> {
    let types = load_machines(&settings.machines).map_err(|why| Status::Usage.because(why))?;
    let (run, scenario) = open(&settings.run)?;
    let wire = Interconnect {
        latency: settings.latency.as_secs_f64(),
        bytes_a_second: settings.rate.bits_per_second() as f64 / 8.0,
    };
    let most = settings.most.get().min(scenario.all_names().count().max(1));
    let counts = successors(Some(1), |&it| (it < most).then_some(most.min(2 * it)));
    let divisions = Vec::from_iter(counts.map(|it| Division::new(&scenario, &run, it)));
    let (mut choices, mut too_small) = (Vec::new(), Vec::new());
    for machine in &types {
        let before = choices.len();
        for division in divisions.iter().filter(|it| fits(&run, machine, it)) {
            let (count, cores) = (division.ranks, machine.cores);
            let seconds = model::seconds(&run, division, cores, machine.speed, wire);
            choices.push(Choice {
                name: machine.name.clone(),
                count,
                cores,
                seconds,
                cost: machine.price * count as f64 * seconds / 3600.0,
                best: false,
                estimate: count * cores > run.work.cpus || machine.speed != 1.0,
            });
        }
        too_small.extend((choices.len() == before).then(|| machine.name.clone()));
    }
    if choices.is_empty() {
        let (file, needed) = (settings.machines.display(), bytes(run.work.memory_bytes));
        return Err(Status::Usage.because(format!(
            "the run needs {needed} of memory, and no type in {file} has that on up to {most} machines"
        )));
    }
    mark_best(&mut choices);
    let measured = Basis {
        wall_seconds: run.wall_seconds,
        ranks: run.ranks(),
        workers: run.workers,
        cpus: run.work.cpus,
        memory_bytes: run.work.memory_bytes,
    };
    Ok(Advice {
        measured,
        choices,
        too_small,
    })
}

fn open(folder: &Path) -> Result<(Measured, Scenario), Failure> {
    let refuse = |why: &str| {
        let folder = folder.display();
        Status::Usage.because(format!("cannot advise by the run in {folder}: {why}"))
    };
    let recipe = Finished::open(folder)?.recipe;
    let old = "it has no measurements of its work; run it again";
    let recipe = recipe.ok_or_else(|| refuse(old))?;
    let summary = fs::read(folder.join(SUMMARY)).map_err(|why| refuse(&why.to_string()))?;
    let run = serde_json::from_slice(&summary).map_err(|why| refuse(&format!("{old} ({why})")));
    let run: Measured = run?;
    if !run.ending.is_natural() {
        Err(refuse(
            "it did not reach its end; set `until` to measure a part of it",
        ))
    } else if run.pace.is_some() {
        Err(refuse("its time is that of its --pace; run it without"))
    } else if recipe.driven_from.is_some() {
        Err(refuse(
            "its time is that of the program or shell that drove it",
        ))
    } else if run.workers == 0 {
        Err(refuse(old))
    } else {
        Ok((run, recipe.scenario()?))
    }
}

fn fits(run: &Measured, machine: &MachineType, division: &Division) -> bool {
    let part = if run.hosts.is_empty() {
        1.0
    } else {
        division.hosts
    };
    run.work.memory_bytes as f64 * part <= machine.memory * USABLE
        && (run.hosts.len() as f64 * part).round() <= MOST_HOSTS as f64
}

fn mark_best(choices: &mut [Choice]) {
    let mut by_cost = Vec::from_iter(choices);
    by_cost.sort_by(|a, b| {
        a.cost
            .total_cmp(&b.cost)
            .then(a.seconds.total_cmp(&b.seconds))
    });
    let mut fastest = f64::INFINITY;
    for choice in by_cost {
        choice.best = choice.seconds < fastest * (1.0 - NOISE);
        if choice.best {
            fastest = choice.seconds;
        }
    }
}
