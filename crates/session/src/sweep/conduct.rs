//! A sweep from its checks to its tables.

use std::collections::{BTreeSet, VecDeque};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::thread;
use std::time::{Duration, Instant};

use netlapse_report::html;
use netlapse_report::sweep::{Run, Sweep};
use netlapse_scenario::noting_files;

use super::folder::{Folder, refuse};
use super::grid::Grid;
use super::job::{Job, Running};
use super::origin::{Fingerprints, Origin, file_print};
use super::settings::Settings;
use super::witness::Witness;
use crate::context::Context;
use crate::folder::{Claim, OutputFolder, default_path};
use crate::inputs::Inputs;
use crate::status::{Failure, Status};
use crate::words::{operand, shell_line};

const POLL: Duration = Duration::from_millis(10);

/// By job.
type Results = Vec<Option<(Status, Run)>>;

/// How far a sweep has got, in runs.
#[derive(Debug, Clone, Copy)]
pub struct Tally {
    pub planned: usize,
    /// Those that were done before it began. They count in `done` and `failed` too.
    pub kept: usize,
    pub done: usize,
    pub failed: usize,
    pub wall: Duration,
}

/// A sweep that has written its tables.
#[derive(Debug)]
pub struct Swept {
    pub sweep: Sweep,
    /// The output folder, as the user named it.
    pub out: PathBuf,
    pub tally: Tally,
    /// The worst of the runs', or what stopped the sweep.
    pub status: Result<Status, Failure>,
}

/// Tells `progress` whenever a run has ended.
pub fn sweep(
    settings: &Settings,
    context: &Context<'_>,
    mut progress: impl FnMut(&Tally),
) -> Result<Swept, Failure> {
    let range = settings.seeds.as_ref();
    let seeds = range.map_or(1, |it| u128::from(it.end() - it.start()) + 1);
    let grid = Grid::new(&settings.set, seeds)?;
    let origin = Origin::open(settings)?;
    // Each run loads the scenario for itself, so one edit would split the sweep in two.
    let mut witness = Witness::default();
    if let Origin::File { path } = &origin {
        witness.watch(path);
    }

    // Every point is checked before any run starts, or any earlier one is deleted.
    let (mut prints, mut inputs) = (Fingerprints::new(), Inputs::default());
    let (mut metrics, mut last) = (BTreeSet::new(), None);
    for point in &grid.points {
        if context.control.is_interrupted() {
            return Err(Status::Interrupted.because("interrupted"));
        }
        let (scenario, data) = noting_files(|| origin.load(point));
        let scenario = scenario?;
        for file in &data {
            witness.watch(file);
            inputs.add_file(file);
            prints.extend([file_print(&scenario.folder, file)]);
        }
        netlapse_engine::check_pace(&scenario, None)?;
        origin.add_fingerprints(&scenario, &mut prints);
        origin.add_inputs(&scenario, &mut inputs);
        if let Origin::File { .. } = origin {
            // Now, so that no run waits for a build, and a bad patch stops the sweep at once.
            context.own_kernels(&scenario)?;
        }
        metrics.extend(scenario.metrics.into_iter().map(|metric| metric.name));
        last = Some((scenario.name, scenario.seed));
    }
    let (name, own_seed) = last.expect("a grid has a point");
    if let Origin::File { .. } = origin {
        prints.insert("the guest kernel".to_owned(), context.kernel()?.hash);
    }
    let out = settings.out.clone();
    let out = out.unwrap_or_else(|| default_path(&format!("{name}-sweep")));
    let output = OutputFolder::claim(&Claim {
        path: &out,
        is_sweep: true,
        replace: settings.replace,
        replay: None,
        inputs: &inputs,
        observer: &context.observer,
    })?;
    let goes_on = output.is_sweep() && !settings.fresh;
    if !goes_on && output.has_earlier() {
        origin.reach_time_zero(&grid.points[0], &output, context)?;
    }
    let folder = Folder::open(output, goes_on, &origin, &grid.points, prints)?;

    let jobs = jobs(settings, &grid, &origin, &folder, own_seed);
    // A run that netlapse or the machine failed is tried again.
    let is_final = |(status, _): &_| matches!(status, Status::Success | Status::ExpectationMissed);
    let results: Results = jobs.iter().map(|it| it.result().filter(is_final)).collect();
    let answered = match &origin {
        Origin::Checkpoint(_, from) => from.inputs.as_ref(),
        Origin::File { .. } => None,
    };
    let mut kept = jobs.iter().zip(&results).filter(|it| it.1.is_some());
    kept.try_for_each(|(job, _)| witness.hear(job, job.inputs()))
        .and_then(|()| witness.check_machine(answered))
        .map_err(|what| {
            refuse(format!(
                "{what} has changed since the runs in {}",
                out.display()
            ))
        })?;
    let mut work = Work::new(results);
    let worked = work.finish(settings, &mut witness, &jobs, context, &mut progress);
    let tally = work.tally();

    let (statuses, runs): (Vec<_>, _) = work.results.into_iter().flatten().unzip();
    let points = grid.points.into_iter().map(|point| point.values).collect();
    let sweep = Sweep::new(name, grid.parameters, metrics, points, runs);
    folder.output.write_json("sweep.json", &sweep)?;
    sweep.write_tables(|name, fill| folder.output.write(name, fill))?;
    if let Err(error) = html::write_sweep(folder.output.path()) {
        context.observer.note(&error.to_string());
    }
    let interrupted = (context.control.is_interrupted()).then_some(Status::Interrupted);
    let worst = statuses.into_iter().chain(interrupted);
    let worst = worst.max_by_key(|&it| it as u8);
    Ok(Swept {
        status: worked.map(|()| worst.unwrap_or(Status::Success)),
        sweep,
        out,
        tally,
    })
}

/// Seed by seed, so that a sweep that is cut short has covered its points evenly.
fn jobs(settings: &Settings, grid: &Grid, origin: &Origin, folder: &Folder, own: u64) -> Vec<Job> {
    let range = settings.seeds.clone();
    let seeds = range.map_or(vec![None], |range| range.map(Some).collect());
    let job = |seed: Option<u64>, index: usize| {
        let (point, name) = (&grid.points[index], folder.run(index, seed));
        let words = origin.command(
            point,
            seed,
            &folder.output.given().join(folder.events(index)),
        );
        Job {
            out: folder.output.given().join(&name),
            blank: Run {
                folder: name,
                seed: seed.unwrap_or(own),
                values: point.values.clone(),
                command: shell_line("netlapse", &words),
                ..Run::default()
            },
            words,
        }
    };
    let points = |seed| (0..grid.points.len()).map(move |index| job(seed, index));
    seeds.into_iter().flat_map(points).collect()
}

struct Work {
    results: Results,
    began: Instant,
    counts: Tally,
}

impl Work {
    fn new(results: Results) -> Self {
        let kept = results.iter().flatten().count();
        let counts = Tally {
            planned: results.len(),
            kept,
            done: kept,
            failed: results.iter().flatten().filter(|(_, run)| !run.ok).count(),
            wall: Duration::ZERO,
        };
        let began = Instant::now();
        Self {
            results,
            began,
            counts,
        }
    }

    fn tally(&self) -> Tally {
        let wall = self.began.elapsed();
        Tally {
            wall,
            ..self.counts
        }
    }

    /// Does the jobs that have no result.
    fn finish(
        &mut self,
        settings: &Settings,
        witness: &mut Witness,
        jobs: &[Job],
        context: &Context<'_>,
        progress: &mut dyn FnMut(&Tally),
    ) -> Result<(), Failure> {
        let waiting = (0..jobs.len()).filter(|&it| self.results[it].is_none());
        let (mut waiting, mut running) = (VecDeque::from_iter(waiting), Vec::new());
        let width = settings.jobs.or(thread::available_parallelism().ok());
        let width = width.map_or(1, NonZeroUsize::get).min(waiting.len());
        let workers = (settings.workers).or((width > 1).then_some(NonZeroUsize::MIN));
        loop {
            if settings.fail_fast && self.counts.failed > 0 {
                waiting.clear();
            }
            while running.len() < width
                && !context.control.is_interrupted()
                && let Some(index) = waiting.pop_front()
            {
                witness
                    .check_loaded()
                    .map_err(|what| stop(&what, &mut running, jobs))?;
                let cannot = |why| Status::Machine.because(format!("cannot start a run: {why}"));
                running.push((index, jobs[index].start(settings, workers).map_err(cannot)?));
            }
            progress(&self.tally());
            let (position, exit) = loop {
                for (_, run) in &mut running {
                    run.pass_on_notes(&*context.observer);
                }
                let mut exits = running.iter_mut().enumerate();
                let ended = exits.find_map(|(at, it)| Some((at, it.1.child.try_wait().ok()??)));
                // Only now: Ctrl-C reaches the runs too, and their ending so is no result.
                if context.control.is_interrupted() || running.is_empty() {
                    return Ok(());
                }
                match ended {
                    Some(ended) => break ended,
                    None => thread::sleep(POLL),
                }
            };
            let (index, ended) = running.swap_remove(position);
            let result = jobs[index].finish(ended, exit, &*context.observer);
            if let Err(what) = witness
                .check_loaded()
                .and_then(|()| witness.hear(&jobs[index], None))
            {
                jobs[index].discard();
                return Err(stop(&what, &mut running, jobs));
            }
            self.counts.done += 1;
            self.counts.failed += usize::from(!self.results[index].insert(result).1.ok);
        }
    }
}

/// Drops the runs that are under way, which may have met the change.
fn stop(what: &str, running: &mut Vec<(usize, Running)>, jobs: &[Job]) -> Failure {
    for (index, run) in running.drain(..) {
        drop(run);
        jobs[index].discard();
    }
    Status::Usage.because(format!("{what} has changed during the sweep"))
}

impl Swept {
    /// Says how to pack the first run that failed, if any did.
    pub fn pack_hint(&self) -> Option<String> {
        let run = self
            .sweep
            .runs
            .iter()
            .find(|it| !it.ok && it.digest.is_some())?;
        let (folder, name) = (self.out.join(&run.folder), format!("seed{}.pack", run.seed));
        let words = ["pack".into(), operand(&folder), "--out".into(), name.into()];
        Some(format!(
            "pack the first for another machine: {}\n",
            shell_line("netlapse", &words)
        ))
    }
}
