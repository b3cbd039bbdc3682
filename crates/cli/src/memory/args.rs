//! The flags of `netlapse memory`.

use std::num::NonZeroU64;
use std::path::PathBuf;

use clap::{ArgGroup, Args};
use netlapse_content::{BlockSize, Hash, Mappings};
use netlapse_units::{Span, Time};
use regex::bytes::Regex;

use crate::args::{above_zero, from_one};

#[derive(Debug, Args)]
#[command(group(ArgGroup::new("source").required(true).args(["dir", "pid", "pattern"])))]
#[command(group(ArgGroup::new("processes").args(["pid", "pattern"])))]
pub struct Arguments {
    /// The output folder of a run that took checkpoints, or that goes on with --watch-memory
    pub dir: Option<PathBuf>,
    /// Only the checkpoint at this time [default: all, as a series]
    #[arg(long, value_name = "T", conflicts_with_all = ["processes", "every"])]
    pub at: Option<Time>,
    /// Only these hosts
    #[arg(
        long,
        value_name = "A,B",
        value_delimiter = ',',
        conflicts_with = "processes"
    )]
    pub hosts: Vec<String>,
    /// Only the members of this group
    #[arg(long, value_name = "NAME", conflicts_with_all = ["processes", "hosts"])]
    pub group: Option<String>,
    /// Look at running processes instead, each as a host
    #[arg(long, value_name = "PID", num_args = 1.., value_delimiter = ',')]
    pub pid: Vec<u32>,
    /// The same for those whose name or command line matches
    #[arg(long = "match", value_name = "REGEX")]
    pub pattern: Option<Regex>,
    /// Sample the processes or the run at this interval of real time, until they end
    #[arg(long, value_name = "DURATION", value_parser = above_zero)]
    pub every: Option<Span>,
    /// Stop after N samples
    #[arg(long, value_name = "N", requires = "every", value_parser = from_one::<NonZeroU64>)]
    pub count: Option<NonZeroU64>,
    /// Only the processes' writable memory
    #[arg(long, conflicts_with = "dir")]
    pub writable: bool,
    /// Compare blocks of this size, a power of two from 64B to 16MiB
    #[arg(long, value_name = "SIZE", default_value = "4KiB")]
    pub block_size: BlockSize,
    /// Count and list the pages with at least K copies
    #[arg(long, value_name = "K", value_parser = from_one::<NonZeroU64>)]
    pub copies: Option<NonZeroU64>,
    /// Count and locate the copies of the page with this hash
    #[arg(long, value_name = "HASH")]
    pub page: Option<Hash>,
    /// Also write each host's RAM at the last checkpoint to FOLDER/HOST.ram, as a sparse file
    #[arg(long, value_name = "FOLDER", conflicts_with_all = ["processes", "every"])]
    pub dump: Option<PathBuf>,
    /// Print JSON, with every list in full
    #[arg(long)]
    pub json: bool,
}

impl Arguments {
    pub fn mappings(&self) -> Mappings {
        match self.writable {
            true => Mappings::Writable,
            false => Mappings::Readable,
        }
    }
}
