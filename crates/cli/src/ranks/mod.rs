//! `netlapse-mpi run` and `resume`, over any transport. Rank 0 alone speaks to the user.

mod args;

use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;

use clap::Parser;
use netlapse_engine::ranks::{Cluster, Team, Transport, check_likeness};
use netlapse_engine::{self as engine, Ending, Options, Outcome, Resumption};
use netlapse_report::{OutputFolder, Summary};
use netlapse_scenario::Scenario;
use netlapse_units::Time;
use tempfile::TempDir;

use crate::args::{Common, Resume, Run};
use crate::exit::{Failure, Status};
use crate::run::{add_kernel, conclude, conduct};
use crate::signals::{CONTROL, catch_interruptions};
use crate::terminal::tell;
use args::{Command, Spread};

pub fn is_interrupted() -> bool {
    CONTROL.is_interrupted()
}

pub fn fail_to_start(why: String) -> ExitCode {
    ExitCode::from(Status::Machine.because(why).report() as u8)
}

/// Rank 0 exits with the run's status, and the others with 0 unless they have lost a rank.
pub fn main(transport: Box<dyn Transport>) -> ExitCode {
    let team = Arc::new(Team::new(transport));
    let leads = team.rank() == 0;
    catch_interruptions();
    netlapse_image::report_to(crate::terminal::announce);
    let command = Command::try_parse();
    let result = match &command {
        Ok(Command::Start { run: it, spread }) => run(&team, it, spread),
        Ok(Command::GoOn { resume: it, spread }) => resume(&team, it, spread),
        Err(error) => {
            // As with any output, a reader that has left is no error.
            let _ = leads.then(|| error.print());
            Ok([Status::Success, Status::Usage][usize::from(error.use_stderr())])
        }
    };
    let status = leads.then(|| result.unwrap_or_else(Failure::report));
    // A launcher may kill all ranks when one ends, so none does before the summary is written.
    let status = match (team.together(Ok(())), status) {
        (_, Some(status)) => status,
        (Ok(()), None) => Status::Success,
        (Err(ending), None) => Failure::from(ending).report(),
    };
    ExitCode::from(status as u8)
}

fn run(team: &Arc<Team>, arguments: &Run, spread: &Spread) -> Result<Status, Failure> {
    let (common, leads) = (&arguments.common, team.rank() == 0);
    let (mut scenario, plan, owners) = phase(team, || {
        let (scenario, plan) = arguments.input.load(arguments.seed)?;
        common.schedule().check(Time::ZERO, scenario.until)?;
        refuse_real_time(&scenario, common)?;
        let owners = leads.then(|| spread.owners(&scenario, team.size()));
        Ok((scenario, plan, owners.transpose()?))
    })?;
    let (owners, date) = phase(team, || Ok(team.follow((owners, scenario.date))?))?;
    if scenario.date_is_now {
        scenario.date = date;
    }
    let out = arguments.out.clone();
    let out = out.unwrap_or_else(|| OutputFolder::default_path(&scenario.name));
    let claim = || OutputFolder::claim(&out, &arguments.input.file, arguments.replay.as_deref());
    let seat = phase(team, || Seat::take(team, spread, || Ok(claim()?)))?;

    // From here on, every ending leaves a summary.
    let mut summary = Summary::new(&scenario.name, scenario.seed);
    let mut options = Options {
        pcap: arguments.pcap,
        replay: seat.folder.recording().map(ToOwned::to_owned),
        ..common.options(seat.folder.path())
    };
    let ready = add_kernel(&mut options, &mut summary, common.quiet || !leads).and_then(|()| {
        check_likeness(team, &scenario, &options, &options.kernel_identity, &[])?;
        options.join(
            team,
            owners.expect("rank 0 has placed them"),
            &scenario,
            None,
        )
    });
    if let Err(ending) = team.together(ready) {
        return seat.give_up(ending, summary);
    }
    let work = || engine::run(&scenario, &plan, &options, &CONTROL);
    seat.see_through(work, summary, &scenario, common, &out)
}

fn resume(team: &Arc<Team>, arguments: &Resume, spread: &Spread) -> Result<Status, Failure> {
    let common = &arguments.common;
    let opened = phase(team, || {
        let open = || {
            let (from, summary, out) = crate::resume::open(arguments)?;
            refuse_real_time(&from.scenario, common)?;
            let owners = spread.owners(&from.scenario, team.size())?;
            Ok((from, summary, out, owners))
        };
        (team.rank() == 0).then(open).transpose()
    })?;
    let (opened, summary, out, owners) = match opened {
        Some((from, summary, out, owners)) => (Some(from), summary, out, owners),
        None => Default::default(),
    };
    let origin = opened.as_ref().map(|it| it.folder.clone());
    let claim = || OutputFolder::claim(&out, &origin.unwrap_or_default(), None);
    let seat = phase(team, || Seat::take(team, spread, || Ok(claim()?)))?;

    // From here on, every ending leaves a summary.
    let mut options = common.options(seat.folder.path());
    let prepare = || {
        let owners = team.follow(owners)?;
        let from = Resumption::hand_out(team, opened, &owners, seat.folder.path())?;
        let (kernel, lacking) = (from.kernel_identity(), &arguments.without_cpu_feature);
        check_likeness(team, &from.scenario, &options, kernel, lacking)?;
        options.join(team, owners, &from.scenario, Some(&from))?;
        Ok(from)
    };
    match team.together(prepare()) {
        Ok(from) => {
            let work = || from.run(&options, &CONTROL);
            seat.see_through(work, summary, &from.scenario, common, &out)
        }
        Err(ending) => seat.give_up(ending, summary),
    }
}

/// A paced run stops the whole world at each step, which ranks that run ahead cannot do.
fn refuse_real_time(scenario: &Scenario, common: &Common) -> Result<(), Failure> {
    if common.pace.is_none() && scenario.gateways.is_empty() {
        return Ok(());
    }
    Err(Status::Usage.because("--pace and gateways work on one machine only: use `netlapse`"))
}

/// If `work` fails on any rank, it fails on all.
fn phase<T>(team: &Team, work: impl FnOnce() -> Result<T, Failure>) -> Result<T, Failure> {
    Ok(team.together(work().map_err(Ending::from))?)
}

/// Where a rank writes: the output folder, or for all but rank 0 a folder that goes with it.
struct Seat {
    folder: Arc<OutputFolder>,
    scratch: Option<TempDir>,
}

impl Seat {
    fn take(
        team: &Team,
        spread: &Spread,
        claim: impl FnOnce() -> Result<OutputFolder, Failure>,
    ) -> Result<Self, Failure> {
        if team.rank() == 0 {
            let (folder, scratch) = (Arc::new(claim()?), None);
            return Ok(Self { folder, scratch });
        }
        // Guests do not see a run's folder that is named like this.
        let (mut builder, parent) = (tempfile::Builder::new(), spread.scratch());
        let scratch = builder.prefix("netlapse-rank-").suffix(".out");
        let scratch = scratch.tempdir_in(&parent).map_err(|error| {
            let parent = parent.display();
            Status::Machine.because(format!("cannot use {parent} as --scratch: {error}"))
        })?;
        Ok(Self {
            folder: Arc::new(OutputFolder::lock(scratch.path())?),
            scratch: Some(scratch),
        })
    }

    /// Does the engine's `work`, and on rank 0 all that follows a run.
    fn see_through(
        self,
        work: impl FnOnce() -> Result<Outcome, engine::Error>,
        mut summary: Summary,
        scenario: &Scenario,
        common: &Common,
        out: &Path,
    ) -> Result<Status, Failure> {
        if self.scratch.is_some() {
            return Ok(work().map(|_| Status::Success)?);
        }
        conduct(&mut summary, &self.folder, scenario, common, work);
        conclude(&summary, &self.folder, scenario, common, out)
    }

    /// Leaves the summary of a run that never began.
    fn give_up(self, ending: Ending, mut summary: Summary) -> Result<Status, Failure> {
        summary.end(ending.clone());
        if let Err(error) = self.folder.write_summary(&summary) {
            tell(&format!("error: {error}\n"));
        }
        Err(ending.into())
    }
}

impl From<Failure> for Ending {
    fn from(failure: Failure) -> Self {
        match failure.status {
            Status::Usage => Self::Refused(failure.message),
            Status::Interrupted => Self::Interrupted,
            _ => Self::Failed(failure.message),
        }
    }
}

impl From<Ending> for Failure {
    fn from(ending: Ending) -> Self {
        match ending {
            Ending::Interrupted => Status::Interrupted.because("interrupted"),
            ending => engine::Error::from(ending).into(),
        }
    }
}
