//! The arguments that several commands share.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::str::FromStr;

use clap::Args;
use clap::builder::PossibleValuesParser;
use netlapse_engine::{Pace, Schedule, feature_names};
use netlapse_scenario::Overrides;
use netlapse_session::{Branch, Settings, Start};
use netlapse_units::{Span, Time};

use crate::exit::Failure;

pub const EXIT_STATUSES: &str = "\
Exit status: 0 every expectation met; 1 a process missed its expectation;
2 bad scenario or usage; 3 netlapse or the machine failed; 130 interrupted.";

#[derive(Debug, Args)]
pub struct Input {
    /// The scenario
    pub file: PathBuf,
    /// Change a value of the scenario, as in links.wan.loss=1%; may be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    pub set: Vec<String>,
}

#[derive(Debug, Args)]
pub struct Run {
    #[command(flatten)]
    pub input: Input,
    /// The output folder [default: the scenario's name with .out]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// Replace the scenario's seed
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
    /// Capture every link
    #[arg(long)]
    pub pcap: bool,
    /// Take CPU times from the `cpu: measured` run whose output is in DIR
    #[arg(long, value_name = "DIR")]
    pub replay: Option<PathBuf>,
    #[command(flatten)]
    pub common: Common,
}

#[derive(Debug, Args)]
pub struct Resume {
    /// The output folder of a run that took checkpoints, or a pack with one; it is left as it is
    pub dir: PathBuf,
    /// The checkpoint's time [default: the latest]
    #[arg(long, value_name = "T")]
    pub at: Option<Time>,
    /// The new output folder [default: NAME-resumed.out, or NAME-EVENTS-seedN.out for a branch]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// Branch: reseed the network and the guests' kernels at the checkpoint
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
    /// Branch: add the events in FILE, none of them before the checkpoint
    #[arg(long, value_name = "FILE")]
    pub events: Option<PathBuf>,
    #[command(flatten)]
    pub common: Common,
}

/// What every kind of single run takes.
#[derive(Debug, Args)]
pub struct Common {
    /// Delete an earlier run in the output folder even if it holds checkpoints
    #[arg(long)]
    pub replace: bool,
    /// How many threads run guests; it changes no result [default: follows the load]
    #[arg(long, value_name = "N", value_parser = from_one::<NonZeroUsize>)]
    pub workers: Option<NonZeroUsize>,
    /// Hold virtual time at R times the wall clock; it changes no result. Gateways need it
    #[arg(long, value_name = "R")]
    pub pace: Option<Pace>,
    /// Save the whole run at this virtual time; may be repeated
    #[arg(long, value_name = "T")]
    pub checkpoint_at: Vec<Time>,
    /// Save it at every multiple of this virtual time
    #[arg(long, value_name = "T", value_parser = above_zero)]
    pub checkpoint_every: Option<Span>,
    /// Keep the page index current at this interval, so that `netlapse memory DIR` answers meanwhile
    #[arg(long, value_name = "T", value_parser = above_zero)]
    pub watch_memory: Option<Span>,
    /// Print no progress line and no closing table
    #[arg(long, short)]
    pub quiet: bool,
    /// Hide a feature of this CPU from guests, such as avx512f; may be repeated
    #[arg(long, value_name = "NAME", value_parser = PossibleValuesParser::new(feature_names()), hide_possible_values = true)]
    pub without_cpu_feature: Vec<String>,
    /// A sweep has started this run
    #[arg(long, hide = true)]
    pub of_sweep: bool,
    /// Cut windows short at random, which must change no result
    #[arg(long, value_name = "SEED", hide = true)]
    pub split_windows: Option<u64>,
}

impl Common {
    pub fn settings(&self, out: Option<PathBuf>) -> Settings {
        Settings {
            out,
            replace: self.replace,
            is_of_sweep: self.of_sweep,
            workers: self.workers,
            pace: self.pace,
            checkpoints: Schedule {
                at: self.checkpoint_at.clone(),
                every: self.checkpoint_every,
                on_demand: false,
            },
            watch_memory: self.watch_memory,
            split_windows: self.split_windows,
            lacking: self.without_cpu_feature.clone(),
            ..Settings::default()
        }
    }
}

impl Input {
    pub fn overrides(&self, seed: Option<u64>) -> Overrides {
        let sets = self.set.clone();
        Overrides { seed, sets }
    }
}

impl Run {
    pub fn start(&self) -> Result<Start, Failure> {
        Start::load(&self.input.file, None, &self.input.overrides(self.seed))
    }

    pub fn settings(&self) -> Settings {
        Settings {
            pcap: self.pcap,
            replay: self.replay.clone(),
            ..self.common.settings(self.out.clone())
        }
    }
}

impl Resume {
    pub fn start(&self) -> Result<Start, Failure> {
        let lacking = &self.common.without_cpu_feature;
        Start::reopen(&self.dir, self.at, lacking, &self.branch())
    }

    pub fn branch(&self) -> Branch {
        let (seed, events) = (self.seed, self.events.clone());
        Branch { seed, events }
    }

    pub fn settings(&self) -> Settings {
        self.common.settings(self.out.clone())
    }
}

/// Parses a `NonZero` integer.
pub fn from_one<T: FromStr>(text: &str) -> Result<T, &'static str> {
    text.parse()
        .map_err(|_| "expected a whole number from 1 up")
}

pub fn above_zero(text: &str) -> Result<Span, String> {
    match text.parse() {
        Ok(Span::ZERO) => Err("expected a time above zero".to_owned()),
        parsed => parsed.map_err(|error| error.to_string()),
    }
}
