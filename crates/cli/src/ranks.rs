//! The command line of `netlapse-mpi`, over any transport. Rank 0 alone speaks to the user.

use std::env;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use clap::{Args, Parser};
use netlapse_engine::ranks::{Cluster, Team, Transport};
use netlapse_session::ranks;

use crate::args::{EXIT_STATUSES, Resume, Run, from_one};
use crate::exit::{Failure, Status, report};
use crate::progress::context;
use crate::run::show;
use crate::signals::{CONTROL, catch_interruptions};
use crate::{explore, memory};

#[derive(Debug, Parser)]
#[command(name = "netlapse-mpi", version, after_help = EXIT_STATUSES)]
#[command(about = "Spreads one run over the ranks that mpirun or srun starts")]
pub(crate) enum Command {
    /// Run a scenario
    #[command(name = "run")]
    Start {
        #[command(flatten)]
        run: Run,
        #[command(flatten)]
        spread: Spread,
    },
    /// Go on from a checkpoint, on any number of ranks
    #[command(name = "resume")]
    GoOn {
        #[command(flatten)]
        resume: Resume,
        #[command(flatten)]
        spread: Spread,
    },
    /// Say which pages the processes that --match have in common, over all machines
    Memory(memory::Arguments),
    /// Share a search among the ranks
    #[command(after_help = explore::EXIT_STATUSES)]
    Explore {
        #[command(flatten)]
        search: explore::Arguments,
        /// Where ranks other than 0 keep their hosts' /out meanwhile [default: $TMPDIR or /tmp]
        #[arg(long, value_name = "DIR")]
        scratch: Option<PathBuf>,
    },
}

#[derive(Debug, Default, Args)]
pub(crate) struct Spread {
    /// Put a host, router, switch or group on a rank; may be repeated
    #[arg(long, value_name = "NAME=RANK")]
    place: Vec<String>,
    /// Place hosts by the loads that the run whose output is in DIR measured
    #[arg(long, value_name = "DIR")]
    balance: Option<PathBuf>,
    /// Where ranks other than 0 keep their hosts' /out meanwhile [default: $TMPDIR or /tmp]
    #[arg(long, value_name = "DIR")]
    scratch: Option<PathBuf>,
    /// Move a host, router, switch or group to a rank at a virtual time; may be repeated
    #[arg(long, value_name = "T:NAME=RANK")]
    migrate: Vec<String>,
    /// Move hosts by their measured load as the run goes on
    #[arg(long)]
    rebalance: bool,
    /// Have each rank write its part of the checkpoints under DIR, on its own machine
    #[arg(long, value_name = "DIR")]
    store: Option<PathBuf>,
    /// Store every page on N ranks [default: 1]
    #[arg(long, value_name = "N", requires = "store", value_parser = from_one::<NonZeroUsize>)]
    copies: Option<NonZeroUsize>,
}

impl From<&Spread> for ranks::Tasks {
    fn from(flags: &Spread) -> Self {
        Self {
            migrate: flags.migrate.clone(),
            rebalance: flags.rebalance,
            store: flags.store.clone(),
            copies: flags.copies,
        }
    }
}

impl From<&Spread> for ranks::Spread {
    fn from(flags: &Spread) -> Self {
        Self {
            place: flags.place.clone(),
            balance: flags.balance.clone(),
            scratch: flags.scratch.clone().unwrap_or_else(env::temp_dir),
        }
    }
}

pub fn is_interrupted() -> bool {
    CONTROL.is_interrupted()
}

pub fn fail_to_start(why: String) -> ExitCode {
    ExitCode::from(report(Status::Machine.because(why)) as u8)
}

/// Rank 0 exits with the run's status, and the others with 0 unless they have lost a rank.
pub fn main(transport: Box<dyn Transport>) -> ExitCode {
    let team = Arc::new(Team::new(transport));
    let leads = team.rank() == 0;
    catch_interruptions();
    netlapse_image::report_to(crate::terminal::announce);
    let result = match Command::try_parse() {
        Ok(command) => take_part(&team, &command),
        Err(error) => {
            // As with any output, a reader that has left is no error.
            let _ = leads.then(|| error.print());
            Ok([Status::Success, Status::Usage][usize::from(error.use_stderr())])
        }
    };
    let status = leads.then(|| result.unwrap_or_else(report));
    // A launcher may kill all ranks when one ends, so none does before the summary is written.
    let status = match (team.together(Ok(())), status) {
        (_, Some(status)) => status,
        (Ok(()), None) => Status::Success,
        (Err(ending), None) => report(ending.into()),
    };
    ExitCode::from(status as u8)
}

pub(crate) fn take_part(team: &Arc<Team>, command: &Command) -> Result<Status, Failure> {
    let quiet = match command {
        Command::Start { run, .. } => run.common.quiet,
        Command::GoOn { resume, .. } => resume.common.quiet,
        Command::Explore { search, .. } => search.quiet,
        Command::Memory(_) => true,
    };
    let context = context(quiet || team.rank() > 0);
    let conclusion = match command {
        Command::Explore { search, scratch } => {
            let (scratch, progress) = (
                scratch.clone().unwrap_or_else(env::temp_dir),
                explore::progress(quiet || team.rank() > 0),
            );
            let explored = netlapse_session::explore::explore_on_ranks(
                team,
                &search.settings(),
                &scratch,
                &context,
                progress,
            )?;
            return explored.map_or(Ok(Status::Success), |it| explore::show(it, quiet));
        }
        Command::Memory(arguments) => return memory::on_ranks(team, arguments),
        Command::Start { run, spread } => ranks::run(
            team,
            || run.start(),
            &run.settings(),
            (&spread.into(), &spread.into()),
            &context,
        ),
        Command::GoOn { resume, spread } => {
            let from = ranks::Reopening {
                source: &resume.dir,
                at: resume.at,
                branch: resume.branch(),
            };
            let flags = (&spread.into(), &spread.into());
            ranks::resume(team, from, &resume.settings(), flags, &context)
        }
    }?;
    conclusion.map_or(Ok(Status::Success), |it| show(&it, quiet))
}
