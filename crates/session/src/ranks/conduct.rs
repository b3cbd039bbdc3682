//! What every rank does, in the same order. Only rank 0 gets a conclusion.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use netlapse_engine::ranks::{Cluster, Parts, Team, check_likeness};
use netlapse_engine::{Ending, Options, Resumption};
use netlapse_scenario::Scenario;
use netlapse_units::Time;

use super::duties::Tasks;
use super::spread::Spread;
use crate::context::Context;
use crate::folder;
use crate::run::{Conclusion, Run, Settings};
use crate::start::{Branch, Origin, Start};
use crate::status::{Failure, Status};

/// Every rank reads the scenario for itself, with `load`.
pub fn run(
    team: &Arc<Team>,
    load: impl FnOnce() -> Result<Start, Failure>,
    settings: &Settings,
    (spread, tasks): (&Spread, &Tasks),
    context: &Context<'_>,
) -> Result<Option<Conclusion>, Failure> {
    let leads = team.rank() == 0;
    let (mut start, owners) = phase(team, || {
        let start = load()?;
        check(&start, settings)?;
        let owners = leads.then(|| spread.owners(start.scenario(), team.size(), settings));
        Ok((start, owners.transpose()?.unwrap_or_default()))
    })?;
    let (owners, date) = phase(team, || Ok(team.follow((owners, start.scenario().date))?))?;
    if let Origin::Scenario(loaded) = &mut start.origin
        && loaded.0.date_is_now
    {
        loaded.0.date = date;
    }
    let first = leads.then_some(&start);
    let duties = phase(team, || tasks.agree(team, first, settings))?;
    let mut seat = Seat::take(team, first, settings, spread, context)?;
    seat.options().duties = duties;

    let (origin, options) = (&start.origin, seat.options());
    let ready = origin.add_kernel(options, context).map_err(Ending::from);
    match team.together(ready.and_then(|()| join(team, origin, options, owners, &[]))) {
        Ok(()) => seat.execute(origin, context),
        Err(ending) => seat.give_up(ending, Some(origin.scenario())),
    }
}

/// The checkpoint to go on from, as [`Start::reopen`] takes it. Rank 0's holds.
pub struct Reopening<'a> {
    pub source: &'a Path,
    pub at: Option<Time>,
    pub branch: Branch,
}

pub fn resume(
    team: &Arc<Team>,
    Reopening { source, at, branch }: Reopening<'_>,
    settings: &Settings,
    (spread, tasks): (&Spread, &Tasks),
    context: &Context<'_>,
) -> Result<Option<Conclusion>, Failure> {
    let (lacking, mut scratch) = (&settings.lacking, None);
    let make_scratch = || Ok(scratch.insert(Scratch::make(spread)?).0.clone());
    let parts = team.together(Parts::find(team, source, make_scratch))?;
    let (start, owners) = phase(team, || {
        let opened = parts.as_ref().map(|it| it.open(team, source, at, lacking));
        let start = match opened.transpose()?.flatten() {
            _ if team.rank() > 0 => return Ok((None, Vec::new())),
            Some(from) => Start::resume(from, &branch)?,
            None => Start::reopen(source, at, lacking, &branch)?,
        };
        check(&start, settings)?;
        let owners = spread.owners(start.scenario(), team.size(), settings)?;
        Ok((Some(start), owners))
    })?;
    let duties = phase(team, || tasks.agree(team, start.as_ref(), settings))?;
    let mut seat = Seat::take(team, start.as_ref(), settings, spread, context)?;
    seat.options().duties = duties;

    let opened = start.and_then(|start| match start.origin {
        Origin::Checkpoint(from) => Some(*from),
        Origin::Scenario(_) => None,
    });
    let options = seat.options();
    let prepare = || {
        let owners = team.follow(owners)?;
        let from = Resumption::hand_out(team, opened, parts.as_ref(), &owners, &options.out)?;
        let origin = Origin::Checkpoint(Box::new(from));
        origin.add_kernel(options, context)?;
        join(team, &origin, options, owners, lacking).map(|()| origin)
    };
    match team.together(prepare()) {
        Ok(origin) => seat.execute(&origin, context),
        Err(ending) => seat.give_up(ending, None),
    }
}

fn check(start: &Start, settings: &Settings) -> Result<(), Failure> {
    if start.packed.is_some()
        || start
            .origin
            .checkpoint()
            .is_some_and(|it| it.pack.is_some())
    {
        return Err(
            Status::Usage.because("a pack runs as one rank only: use `netlapse`, without --ranks")
        );
    }
    settings.check(start)
}

fn join(
    team: &Arc<Team>,
    origin: &Origin,
    options: &mut Options,
    owners: Vec<usize>,
    lacking: &[String],
) -> Result<(), Ending> {
    let scenario = origin.scenario();
    check_likeness(
        team,
        scenario,
        options,
        &options.kernel_identities(),
        lacking,
    )?;
    options.join(team, owners, scenario, origin.checkpoint())
}

/// If `work` fails on any rank, it fails on all.
fn phase<T>(team: &Team, work: impl FnOnce() -> Result<T, Failure>) -> Result<T, Failure> {
    Ok(team.together(work().map_err(Ending::from))?)
}

/// Where a rank writes.
enum Seat<'a> {
    Leader(Box<Run<'a>>),
    Other {
        options: Box<Options>,
        _scratch: Scratch,
    },
}

/// A folder that goes with its rank.
struct Scratch(PathBuf);

impl<'a> Seat<'a> {
    /// Only rank 0 gives its `start`.
    fn take(
        team: &Team,
        start: Option<&Start>,
        settings: &Settings,
        spread: &Spread,
        context: &'a Context<'a>,
    ) -> Result<Self, Failure> {
        phase(team, || {
            if let Some(start) = start {
                let run = Run::claim(start, &start.name, settings, context)?;
                return Ok(Self::Leader(Box::new(run)));
            }
            let scratch = Scratch::make(spread)?;
            Ok(Self::Other {
                options: Box::new(settings.options(scratch.0.clone())),
                _scratch: scratch,
            })
        })
    }

    fn options(&mut self) -> &mut Options {
        match self {
            Self::Leader(run) => &mut run.options,
            Self::Other { options, .. } => options,
        }
    }

    fn execute(
        self,
        origin: &Origin,
        context: &Context<'_>,
    ) -> Result<Option<Conclusion>, Failure> {
        match self {
            Self::Leader(run) => Ok(Some(run.execute(origin, None))),
            Self::Other { ref options, .. } => {
                origin.execute(options, context.control, None)?;
                Ok(None)
            }
        }
    }

    fn give_up(
        self,
        ending: Ending,
        scenario: Option<&Scenario>,
    ) -> Result<Option<Conclusion>, Failure> {
        match self {
            Self::Leader(run) => Ok(Some(run.give_up(ending, scenario))),
            Self::Other { .. } => Err(ending.into()),
        }
    }
}

impl Scratch {
    fn make(spread: &Spread) -> Result<Self, Failure> {
        let parent = &spread.scratch;
        folder::make_scratch(parent).map(Self).map_err(|error| {
            let parent = parent.display();
            Status::Machine.because(format!("cannot use {parent} as --scratch: {error}"))
        })
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // What cannot be removed is only clutter.
        let _ = folder::remove(&self.0);
    }
}
