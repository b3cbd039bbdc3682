//! `netlapse sweep`.

use std::num::NonZeroUsize;
use std::ops::RangeInclusive;
use std::path::PathBuf;

use clap::Args;
use netlapse_report::text::{count, seconds};
use netlapse_session::sweep::{Settings, Swept, Tally};
use netlapse_units::Time;

use crate::args::from_one;
use crate::exit::{Failure, Status};
use crate::progress::context;
use crate::signals::catch_interruptions;
use crate::terminal::{StatusLine, print, tell};

#[derive(Debug, Args)]
pub struct Arguments {
    /// The scenario
    #[arg(required_unless_present = "from")]
    file: Option<PathBuf>,
    /// Run with seeds 1 to N, or with a range like 31-60 [default: only the scenario's]
    #[arg(long, value_name = "N", value_parser = seeds)]
    seeds: Option<RangeInclusive<u64>>,
    /// Try each of these values, as in links.wan.loss=0%,1%; repeat it for every combination
    #[arg(long, value_name = "KEY=A,B,C")]
    set: Vec<String>,
    /// Branch every run from a checkpoint in this output folder
    #[arg(long, value_name = "DIR")]
    from: Option<PathBuf>,
    /// The checkpoint's time [default: the latest]
    #[arg(long, value_name = "T", requires = "from")]
    at: Option<Time>,
    /// The output folder; the runs that it has finished are kept [default: NAME-sweep.out]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Delete the runs in the output folder first
    #[arg(long)]
    fresh: bool,
    /// Delete an earlier run in the output folder even if it holds checkpoints
    #[arg(long)]
    replace: bool,
    /// Start no more runs once one has failed
    #[arg(long)]
    fail_fast: bool,
    /// How many runs go at once [default: one for each CPU]
    #[arg(long, short, value_name = "N", value_parser = from_one::<NonZeroUsize>)]
    jobs: Option<NonZeroUsize>,
    /// How many threads run each run's guests [default: 1, unless one run goes at a time]
    #[arg(long, value_name = "N", value_parser = from_one::<NonZeroUsize>)]
    workers: Option<NonZeroUsize>,
    /// Print no progress line and no closing table
    #[arg(long, short)]
    quiet: bool,
}

fn seeds(text: &str) -> Result<RangeInclusive<u64>, &'static str> {
    let (first, last) = text.split_once('-').unwrap_or(("1", text));
    match (first.parse(), last.parse()) {
        (Ok(first), Ok(last)) if first <= last => Ok(first..=last),
        _ => Err("expected a count from 1 up, or a range like 31-60"),
    }
}

pub fn sweep(flags: Arguments) -> Result<Status, Failure> {
    let settings = Settings {
        // By this name it is the same program even after a rebuild.
        program: "/proc/self/exe".into(),
        file: flags.file,
        seeds: flags.seeds,
        set: flags.set,
        from: flags.from,
        at: flags.at,
        out: flags.out,
        fresh: flags.fresh,
        replace: flags.replace,
        fail_fast: flags.fail_fast,
        jobs: flags.jobs,
        workers: flags.workers,
    };
    catch_interruptions();
    let mut line = StatusLine::new().filter(|_| !flags.quiet);
    let show = |tally: &Tally| line.iter_mut().for_each(|it| it.show(&progress(tally)));
    let swept = netlapse_session::sweep::sweep(&settings, &context(flags.quiet), show);
    drop(line);
    let hint = swept.as_ref().ok().and_then(Swept::pack_hint);
    let Swept {
        sweep,
        out,
        tally,
        status,
    } = swept?;
    if !flags.quiet {
        let (table, footer, out) = (sweep.table(), footer(&tally), out.display());
        print(&format!("{table}\n{footer}\noutput in {out}\n"))?;
    }
    tell(&(sweep.failures() + &hint.unwrap_or_default()));
    status
}

fn progress(tally: &Tally) -> String {
    let Tally {
        planned,
        kept,
        done,
        failed,
        wall,
    } = *tally;
    let mut text = format!("{done} of {planned} runs, {failed} failed");
    if done > kept {
        let pace = wall.as_secs_f64() / (done - kept) as f64;
        text += &format!(", {} left", seconds(pace * (planned - done) as f64));
    }
    text
}

fn footer(tally: &Tally) -> String {
    let Tally {
        planned,
        kept,
        done,
        failed,
        wall,
    } = *tally;
    let mut text = count(planned, "run", "runs");
    if done < planned {
        text = format!("{done} of {text}");
    }
    text += &format!(" in {}, {failed} failed", seconds(wall.as_secs_f64()));
    if kept > 0 {
        text += &format!("; {kept} kept from before, which --fresh would run again");
    }
    text
}
