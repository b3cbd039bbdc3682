//! Chooses the way of running, gives it a thread, and watches over it.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, TryRecvError};
use std::time::Duration;
use std::{fs, thread};

use netlapse_guest::cpu;
use netlapse_inputs::Recorder;
use netlapse_net::Plan;
use netlapse_outcome::{Ending, Outcome};
use netlapse_scenario::Scenario;

use super::driven::{Driven, Driver};
use super::free::Free;
use super::paced::{Outside, Paced, check_pace};
use super::preflight;
use super::ranked::{Pacer, Peers};
use super::run::{Conductor, Origin, Run};
use crate::alarm::{Alarm, Cause};
use crate::control::{Control, Phase, WATCH_INTERVAL};
use crate::crew::no_thread;
use crate::error::Error;
use crate::options::Options;
use crate::roots;
use crate::save::{Resumption, UNPACKED};
use crate::sink::{Memory, Sink};

/// Runs a scenario to its ending, and leaves no process behind.
///
/// Another thread can watch or interrupt the run through `control`. The work is done on threads of
/// its own. It raises the process's soft limits, and puts a handler in front of that for SIGSEGV.
pub fn run(
    scenario: &Scenario,
    plan: &Plan,
    options: &Options,
    control: &Control,
) -> Result<Outcome, Error> {
    execute(fresh(scenario, plan), options, control, None)
}

/// Like [`run`], but time moves only as `driver` asks.
pub fn drive(
    scenario: &Scenario,
    plan: &Plan,
    options: &Options,
    control: &Control,
    driver: Driver<'_>,
) -> Result<Outcome, Error> {
    execute(fresh(scenario, plan), options, control, Some(driver))
}

fn fresh<'a>(scenario: &'a Scenario, plan: &'a Plan) -> Origin<'a> {
    Origin {
        scenario,
        plan,
        from: None,
    }
}

impl Resumption {
    /// Like [`run`]. The kernel, captures and replay come from the checkpoint, and not from `options`.
    pub fn run(&self, options: &Options, control: &Control) -> Result<Outcome, Error> {
        self.execute(options, control, None)
    }

    /// Like [`Resumption::run`], but time moves only as `driver` asks.
    pub fn drive(
        &self,
        options: &Options,
        control: &Control,
        driver: Driver<'_>,
    ) -> Result<Outcome, Error> {
        self.execute(options, control, Some(driver))
    }

    fn execute(
        &self,
        options: &Options,
        control: &Control,
        driver: Option<Driver<'_>>,
    ) -> Result<Outcome, Error> {
        let origin = Origin {
            from: Some(self),
            ..fresh(&self.scenario, &self.plan)
        };
        // What cannot be removed is only clutter.
        execute(origin, &self.inherit(options), control, driver)
            .inspect_err(|_| drop(fs::remove_dir_all(options.out.join(UNPACKED))))
    }
}

fn execute(
    origin: Origin<'_>,
    options: &Options,
    control: &Control,
    driver: Option<Driver<'_>>,
) -> Result<Outcome, Error> {
    let mut options = options.clone();
    options.checkpoints.on_demand |= driver.is_some();
    control.enter(Phase::Booting);
    let unpacked = match options.pack {
        Some(_) => Ok(()),
        None => roots::unpack(origin.scenario, &|| control.is_interrupted()),
    };
    let made = unpacked
        .and_then(|()| preflight::check(origin.scenario, &options, origin.from))
        .and_then(|memory| Ok((memory, prepare(origin, &options, control, driver)?)));
    let team = options.ranks.as_ref().map(|ranks| &ranks.team);
    let (memory, (run, mut conductor)) = match team {
        Some(team) => team.together(made.map_err(Ending::from))?,
        None => made?,
    };
    // A short run may end before the first look.
    control.memory.store(0, Relaxed);
    memory.shortage(&control.memory);
    let alarm = run.sim.fleet.alarm().clone();
    let (running, ended) = mpsc::channel::<()>();
    let ((auditing, audited), recorder) = (mpsc::channel::<()>(), run.recorder.clone());
    thread::scope(|scope| {
        let (builder, alarm) = (thread::Builder::new().name("auditor".to_owned()), &alarm);
        let auditor = builder.spawn_scoped(scope, move || audit(&recorder, &audited, alarm));
        auditor.map_err(no_thread)?;
        let builder = thread::Builder::new().name("coordinator".to_owned());
        let coordinator = builder.spawn_scoped(scope, move || {
            let _running = (running, auditing);
            run.see_through(&mut *conductor)
        });
        let coordinator = coordinator.map_err(no_thread)?;
        while ended.recv_timeout(WATCH_INTERVAL) == Err(RecvTimeoutError::Timeout) {
            if control.is_interrupted() {
                alarm.raise(Cause::Interrupted);
            } else if let Some(shortage) = memory.shortage(&control.memory) {
                alarm.raise(Cause::Machine(shortage));
            } else if let Some(Err(loss)) = team.map(|team| team.transport.check()) {
                alarm.raise(Cause::Machine(loss));
            }
        }
        let joined = coordinator.join();
        Ok(joined.unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}

/// Stops the run soon after a file has changed under it. The guests' kernels see that only when they
/// open or read it, and not through a mapping.
fn audit(recorder: &Recorder, ended: &Receiver<()>, alarm: &Alarm) {
    const PAUSES: [Duration; 2] = [Duration::from_millis(250), Duration::from_secs(10)];
    let gives_up = || ended.try_recv() == Err(TryRecvError::Disconnected);
    let mut pause = PAUSES[0];
    while ended.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
        let began = cpu::clock();
        if let Err(change) = recorder.audit(&gives_up) {
            return alarm.raise(Cause::Machine(change.to_string()));
        }
        pause = ((cpu::clock() - began) * 200).clamp(PAUSES[0], PAUSES[1]);
    }
}

fn prepare<'a, 'd: 'a>(
    origin: Origin<'a>,
    options: &'a Options,
    control: &'a Control,
    driver: Option<Driver<'d>>,
) -> Result<(Run<'a>, Box<dyn Conductor + 'a>), Error> {
    check_pace(origin.scenario, options.pace)?;
    let (relay, relayed) = Memory::new();
    let sink = (!options.share().is_first()).then(|| Box::new(relay) as Box<dyn Sink>);
    let mut run = Run::new(origin, options, control, sink)?;
    let outside = || Outside::open(origin.scenario, origin.plan, &options.share());
    let conductor: Box<dyn Conductor> = match (driver, &options.ranks, options.pace) {
        (Some(driver), ..) => Box::new(Driven(driver)),
        (None, Some(ranks), None) => Box::new(Peers::new(ranks, relayed, &mut run)),
        (None, Some(ranks), Some(pace)) => {
            let pacer = Pacer::new(pace, outside()?);
            Box::new(Peers::new(ranks, relayed, &mut run).paced_by(pacer))
        }
        (None, None, Some(pace)) => Box::new(Paced::new(pace, outside()?)),
        (None, None, None) => Box::new(Free),
    };
    Ok((run, conductor))
}
