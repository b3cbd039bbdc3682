//! `netlapse explore`.

use std::num::{NonZeroU64, NonZeroUsize};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use clap::Args;
use netlapse_report::exploration::Exploration;
use netlapse_session::explore::{Explored, Settings};
use netlapse_units::Span;

use crate::args::{above_zero, from_one};
use crate::exit::{Failure, Status};
use crate::progress::context;
use crate::signals::catch_interruptions;
use crate::terminal::{StatusLine, print};

pub const EXIT_STATUSES: &str = "\
Exit status: 0 nothing was found; 1 something was; 2 bad scenario or usage;
3 netlapse or the machine failed; 130 interrupted.";

const USUAL_TIME: Span = Span::from_secs(600);
const REDRAW: Duration = Duration::from_millis(250);

#[derive(Debug, Args)]
pub struct Arguments {
    /// The scenario
    file: PathBuf,
    /// Search for this long in real time [default: 10min, unless --runs is given]
    #[arg(long, value_name = "T", value_parser = above_zero)]
    time: Option<Span>,
    /// Stop at this many timelines, counting those already in the output folder
    #[arg(long, value_name = "N", value_parser = from_one::<NonZeroU64>)]
    runs: Option<NonZeroU64>,
    /// Stop at the first finding
    #[arg(long)]
    first: bool,
    /// Replace the scenario's seed, from which the search draws too
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// The output folder; a search that it holds goes on [default: NAME-explore.out]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Delete the search in the output folder first
    #[arg(long)]
    fresh: bool,
    /// How many timelines run at once; it changes no finding [default: one for each CPU]
    #[arg(long, value_name = "N", value_parser = from_one::<NonZeroUsize>)]
    workers: Option<NonZeroUsize>,
    /// A guest has hung once virtual time has stood still for this long in real time
    #[arg(long, value_name = "T", value_parser = above_zero, default_value = "60s")]
    hang_after: Span,
    /// Only draw five faults at random for each timeline, and run it from time zero
    #[arg(long)]
    blind: bool,
    /// Print no progress line and no closing table
    #[arg(long, short)]
    pub quiet: bool,
}

impl Arguments {
    pub fn settings(&self) -> Settings {
        let real = |span: Span| Duration::from_nanos(span.as_nanos());
        Settings {
            file: self.file.clone(),
            out: self.out.clone(),
            seed: self.seed,
            time: (self.time.or(self.runs.is_none().then_some(USUAL_TIME))).map(real),
            runs: self.runs.map(Into::into),
            first: self.first,
            fresh: self.fresh,
            blind: self.blind,
            hang_after: real(self.hang_after),
            workers: self.workers,
        }
    }
}

pub fn explore(flags: &Arguments) -> Result<Status, Failure> {
    catch_interruptions();
    let (settings, context) = (flags.settings(), context(flags.quiet));
    let explored = netlapse_session::explore::explore(&settings, &context, progress(flags.quiet))?;
    show(explored, flags.quiet)
}

pub fn progress(quiet: bool) -> impl FnMut(&Exploration) {
    let (mut line, mut shown) = (StatusLine::new().filter(|_| !quiet), Instant::now());
    move |exploration| {
        if let Some(line) = line.as_mut().filter(|_| shown.elapsed() >= REDRAW) {
            line.show(&exploration.headline());
            shown = Instant::now();
        }
    }
}

pub fn show(explored: Explored, quiet: bool) -> Result<Status, Failure> {
    if !quiet && explored.status.is_ok() && explored.exploration.timelines > 0 {
        print(&explored.exploration.table(&explored.out))?;
    }
    explored.status
}
