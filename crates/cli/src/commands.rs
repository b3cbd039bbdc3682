//! The list of commands.

use std::path::PathBuf;

use clap::{Parser, Subcommand};

use crate::args::{EXIT_STATUSES, Input, Resume, Run};
use crate::threads::Threads;

#[derive(Debug, Parser)]
#[command(version, about, after_help = EXIT_STATUSES)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Run a scenario, or a pack
    #[command(name = "run", after_help = EXIT_STATUSES)]
    Start {
        #[command(flatten)]
        run: Run,
        #[command(flatten)]
        threads: Threads,
    },
    /// Go on from a checkpoint in a run's output folder
    #[command(name = "resume", after_help = EXIT_STATUSES)]
    GoOn {
        #[command(flatten)]
        resume: Resume,
        #[command(flatten)]
        threads: Threads,
    },
    /// Run a scenario with many seeds and values, and tabulate the results
    #[command(after_help = EXIT_STATUSES)]
    Sweep(crate::sweep::Arguments),
    /// Search for faults that break a scenario, and shrink them to a scenario that fails
    #[command(after_help = crate::explore::EXIT_STATUSES)]
    Explore(crate::explore::Arguments),
    /// Stop a run at some time, and open a terminal on a host or run one command there
    Shell(crate::shell::Arguments),
    /// Let another program step a run, by JSON lines on standard input and output
    Control(crate::driven::Origin),
    /// Say which inputs and settings of two runs differ, and when and where the runs part
    #[command(after_help = "Exit status: 0 their digests agree; 1 they differ; 2 bad usage.")]
    Diff {
        /// The output folder of one run
        a: PathBuf,
        /// That of the other
        b: PathBuf,
    },
    /// Put all that a run needs in one file, which `run` and `shell` take on any machine
    Pack(crate::travel::Arguments),
    /// Say what a run would take and cost on each type and number of machines in a price list
    Advise(crate::advise::Arguments),
    /// Validate a scenario and print its addresses and routes, without starting a guest
    Check(Input),
    /// Print the scenario for a file of Shadow, the Topology Zoo or containerlab
    Import(crate::import::Arguments),
    /// Say which pages are shared, in a run's checkpoints or among running processes
    Memory(crate::memory::Arguments),
    /// Run a parallel simulation's processes least virtual time first
    Cosched(crate::cosched::Arguments),
    /// Write a first scenario, and the schema that lets an editor check it
    Init {
        /// The scenario to write; it must not exist
        #[arg(default_value = "scenario.yaml")]
        file: PathBuf,
    },
    /// Print the JSON Schema of scenario files
    Schema,
    /// Print the script that completes netlapse's commands in a shell
    Completions { shell: clap_complete::Shell },
    /// Say what this machine lacks, and how to mend it
    Doctor,
    /// Build the guest kernel if need be, and print its path
    Kernel {
        /// Build in DIR and keep the tree, so that the next build redoes only what changed
        #[arg(long, value_name = "DIR")]
        tree: Option<PathBuf>,
    },
}
