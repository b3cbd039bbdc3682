//! What every rank does, in the same order. Only rank 0 gets a conclusion.

use std::path::PathBuf;
use std::sync::Arc;

use netlapse_engine::ranks::{Cluster, Team, check_likeness};
use netlapse_engine::{Ending, Options, Resumption};
use netlapse_scenario::Scenario;

use super::spread::Spread;
use crate::context::Context;
use crate::folder;
use crate::run::{Conclusion, Run, Settings};
use crate::start::{Origin, Start};
use crate::status::{Failure, Status};

/// Every rank reads the scenario for itself, with `load`.
pub fn run(
    team: &Arc<Team>,
    load: impl FnOnce() -> Result<Start, Failure>,
    settings: &Settings,
    spread: &Spread,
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
    let mut seat = Seat::take(team, leads.then_some(&start), settings, spread, context)?;

    let (origin, options) = (&start.origin, seat.options());
    let ready = origin.add_kernel(options, context).map_err(Ending::from);
    match team.together(ready.and_then(|()| join(team, origin, options, owners, &[]))) {
        Ok(()) => seat.execute(origin, context),
        Err(ending) => seat.give_up(ending, Some(origin.scenario())),
    }
}

/// Only rank 0 reads the checkpoint, with `open`. All act as if their CPU had none of the features
/// in `lacking`.
pub fn resume(
    team: &Arc<Team>,
    open: impl FnOnce() -> Result<Start, Failure>,
    lacking: &[String],
    settings: &Settings,
    spread: &Spread,
    context: &Context<'_>,
) -> Result<Option<Conclusion>, Failure> {
    let (start, owners) = phase(team, || {
        if team.rank() > 0 {
            return Ok((None, Vec::new()));
        }
        let start = open()?;
        check(&start, settings)?;
        let owners = spread.owners(start.scenario(), team.size(), settings)?;
        Ok((Some(start), owners))
    })?;
    let mut seat = Seat::take(team, start.as_ref(), settings, spread, context)?;

    let opened = start.and_then(|start| match start.origin {
        Origin::Checkpoint(from) => Some(*from),
        Origin::Scenario(_) => None,
    });
    let options = seat.options();
    let prepare = || {
        let owners = team.follow(owners)?;
        let from = Resumption::hand_out(team, opened, &owners, &options.out)?;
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
            let parent = &spread.scratch;
            let scratch = folder::make_scratch(parent).map_err(|error| {
                let parent = parent.display();
                Status::Machine.because(format!("cannot use {parent} as --scratch: {error}"))
            })?;
            Ok(Self::Other {
                options: Box::new(settings.options(scratch.clone())),
                _scratch: Scratch(scratch),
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

impl Drop for Scratch {
    fn drop(&mut self) {
        // What cannot be removed is only clutter.
        let _ = folder::remove(&self.0);
    }
}
