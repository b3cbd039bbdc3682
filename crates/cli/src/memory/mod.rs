//! `netlapse memory`.

mod answers;
mod args;
mod checkpoints;
mod matching;
mod processes;
mod report;
mod running;
mod series;
mod text;
mod tracker;

use std::num::NonZeroUsize;
use std::thread::available_parallelism;

use netlapse_content::{Alone, Cluster};
use netlapse_engine::Ending;
use netlapse_engine::ranks::Team;

pub use args::Arguments;

use crate::exit::{Failure, Status};
use crate::terminal::print;
use report::Report;
use tracker::Tracker;

pub fn memory(arguments: &Arguments) -> Result<Status, Failure> {
    let report = match (&arguments.dir, &arguments.pattern) {
        (Some(dir), _) => running::follow(dir, arguments)?,
        (_, Some(pattern)) => matching::follow(&Alone, arguments, pattern, threads())?,
        _ => None,
    };
    show(&report.map_or_else(|| track(arguments), Ok)?, arguments)
}

/// All ranks call this.
pub fn on_ranks(team: &Team, arguments: &Arguments) -> Result<Status, Failure> {
    let Some(pattern) = &arguments.pattern else {
        return match team.rank() {
            0 => memory(arguments),
            _ => Ok(Status::Success),
        };
    };
    let report = matching::follow(team, arguments, pattern, threads());
    let report = team.together(report.map_err(Ending::from))?;
    report.map_or(Ok(Status::Success), |it| show(&it, arguments))
}

fn threads() -> NonZeroUsize {
    available_parallelism().unwrap_or(NonZeroUsize::MIN)
}

fn track(arguments: &Arguments) -> Result<Report, Failure> {
    let mut tracker = Tracker::new(arguments);
    match &arguments.dir {
        Some(dir) => checkpoints::follow(dir, arguments, threads(), &mut tracker),
        None => processes::follow(arguments, threads(), &mut tracker),
    }?;
    Ok(tracker.report())
}

fn show(report: &Report, arguments: &Arguments) -> Result<Status, Failure> {
    if arguments.json {
        let json = serde_json::to_string_pretty(report);
        print(&(json.map_err(|error| Status::Machine.because(error))? + "\n"))?;
    } else {
        print(&text::closing(report))?;
    }
    Ok(series::status())
}
