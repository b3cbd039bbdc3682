//! What every way of running shares: a simulation with its folder and its checkpoints, from the
//! first guest to the outcome.

use std::fs;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use netlapse_agent_image::PROGRAM as AGENT;
use netlapse_guest::Programs;
use netlapse_guest::cpu::{self, Claim};
use netlapse_inputs::{Recorder, View};
use netlapse_net::{Network, Plan};
use netlapse_outcome::{Effort, Ending, GatewayOutcome, Outcome};
use netlapse_scenario::Scenario;
use netlapse_units::Time;

use crate::control::{Control, Phase};
use crate::crew::Cpus;
use crate::error::Error;
use crate::kinds::machines;
use crate::options::Options;
use crate::save::{Local, Resumption, Saver, UNPACKED};
use crate::sim::{Brake, Setup, Sim, Topic};
use crate::sink::layout::make_folder;
use crate::sink::{Folder, Home, HostFolders, Nowhere, Sink, bursts};
use crate::tracking::Tracker;
use crate::watch::Watch;
use crate::{disks, inputs};

/// How stale the files in the output folder may be.
const FLUSH_INTERVAL: Duration = Duration::from_secs(1);

/// One way of running. Its methods are called in this order, on the coordinator's thread.
pub trait Conductor: Send {
    /// The guests stand at time zero, or at their checkpoint. The run begins if this returns `Ok`.
    fn agree_to_begin(&mut self) -> Result<(), Ending> {
        Ok(())
    }

    /// Moves time on to the end of the run.
    fn conduct(&mut self, run: &mut Run<'_>) -> Result<(), Ending>;

    /// The guests are gone, and the run may not have begun. Adds what it knows to the outcome.
    fn wind_up(&mut self, _: &mut Run<'_>, ran: Result<(), Ending>) -> Result<(), Ending> {
        ran
    }
}

/// What a run starts from.
#[derive(Clone, Copy)]
pub struct Origin<'a> {
    pub scenario: &'a Scenario,
    pub plan: &'a Plan,
    pub from: Option<&'a Resumption>,
}

pub struct Run<'a> {
    pub sim: Sim<'a>,
    pub home: Arc<Home>,
    pub recorder: Arc<Recorder>,
    pub saver: Saver<'a>,
    pub tracker: Arc<Tracker>,
    pub watch: Watch,
    /// When nodes may next move to other ranks.
    pub next_move: Time,
    pub effort: Effort,
    pub gateways: Vec<GatewayOutcome>,
    from: Option<&'a Resumption>,
    pub options: &'a Options,
    control: &'a Control,
    archive: Local,
    flush_at: Duration,
}

impl<'a> Run<'a> {
    /// Starts no guest yet. Without a `sink`, the output goes to the folder.
    pub fn new(
        origin: Origin<'a>,
        options: &'a Options,
        control: &'a Control,
        sink: Option<Box<dyn Sink>>,
    ) -> Result<Self, Error> {
        let (Origin { scenario, from, .. }, share) = (origin, options.share());
        let kernel = &options.kernel_identities();
        if let (Some(recording), None, None) = (&options.replay, from, &options.ranks) {
            bursts::check_recording(recording, scenario, kernel)?;
        }
        let out = options.out.canonicalize().map_err(|error| {
            Error::Machine(format!("cannot use {}: {error}", options.out.display()))
        })?;
        let pack = options.pack.as_deref();
        let (programs, agent_capabilities) = match (from, pack) {
            (Some(from), _) => (from.programs(options, &out)?, from.agent_capabilities()),
            (None, Some(pack)) => inputs::packed_programs(pack)?,
            (None, None) => (
                Programs::load(&options.kernel, AGENT)?.with_own_kernels(&options.own_kernels)?,
                netlapse_agent::CAPABILITIES,
            ),
        };
        let replay = match from {
            Some(_) => options.replay.as_ref().map(|it| out.join(it)),
            None => options.replay.clone(),
        };
        let view = match from {
            Some(from) if from.inputs.is_none() => View::default(),
            _ => inputs::view(scenario),
        };
        let mut hidden = vec![out.clone()];
        hidden.extend(options.hidden.iter().cloned());
        hidden.extend(from.into_iter().flat_map(Resumption::hidden));
        let others = options.ranks.iter().filter(|_| !share.is_first());
        hidden.extend(others.flat_map(|ranks| ranks.hidden.clone()));

        let home = Arc::new(Home::new(out, replay));
        // A template uses the folder of its first host, which may be another share's.
        let hosts = (0..scenario.host_count()).filter(|&it| share.is_first() || share.holds(it));
        for host in hosts.chain(machines(scenario).into_values()) {
            make_folder(&home.out(&scenario.nodes[host].name))?;
        }
        let plan = origin.plan.capturing_all(options.pcap);
        let sink = match sink {
            Some(sink) => sink,
            None if options.is_watched => Box::new(Nowhere),
            None => Box::new(Folder::create(
                home.clone(),
                scenario,
                &plan,
                kernel,
                from.is_some(),
            )?),
        };
        let claim = Claim::new(&options.kernel)?;
        let setup = Setup {
            network: Network::new(scenario, &plan),
            share,
            programs,
            cpus: Cpus::new(claim, options.workers, scenario.host_count()),
            sink,
            folders: home.clone(),
            hidden: hidden.clone(),
            view: view.clone(),
            replaying: options.replay.is_some(),
            is_open_ended: options.holds_rams(),
            takes_hosts: options.duties.has_moves(),
            split_windows: options.split_windows,
        };
        let mut sim = Sim::new(scenario, origin.plan, setup)?;
        sim.standstills = control.standstills().clone();
        sim.fleet.agent_capabilities = agent_capabilities;
        let mut start = inputs::Start {
            view,
            hidden: &hidden,
            inherited: from.and_then(|it| it.inputs.as_ref()),
            disks: Default::default(),
            date: scenario.date,
        };
        match from {
            Some(from) => sim.now = from.time,
            None => (sim.fleet.disks, start.disks) = disks::make(scenario, &sim.share, pack)?,
        }
        let recorder = Arc::new(start.record(options, &sim.fleet.board)?);
        if options.is_watched {
            let hosts = &mut sim.fleet.channels[..scenario.host_count()];
            hosts.iter_mut().for_each(|it| it.watch_files());
            sim.listen(Some(Topic::All));
        }
        let (tracker, now) = (Arc::new(Tracker::new(scenario, options)), sim.now);
        let team = options.ranks.as_ref().map(|it| it.team.clone());
        Ok(Self {
            saver: Saver::new(
                options,
                home.clone(),
                recorder.clone(),
                tracker.clone(),
                hidden,
                now,
            ),
            watch: Watch::new(options, now, tracker.clone(), team),
            tracker,
            next_move: Time::MAX,
            recorder,
            sim,
            home,
            effort: Effort::default(),
            gateways: Vec::new(),
            from,
            options,
            control,
            archive: Local::default(),
            flush_at: Duration::ZERO,
        })
    }

    /// Takes over the calling thread as the coordinator.
    pub fn see_through(mut self, conductor: &mut dyn Conductor) -> Outcome {
        let created = self.sim.fleet.crew.clock;
        let begun = self.begin(conductor);
        let started = cpu::clock();
        let ran = begun.and_then(|()| conductor.conduct(&mut self));
        (self.effort.startup, self.effort.running) = (started - created, cpu::clock() - started);
        let crew = &self.sim.fleet.crew;
        (self.effort.workers, self.effort.turns) = (crew.widest, crew.turns);
        self.effort.standstills = self.sim.standstills.take();
        self.effort.checkpoints = std::mem::take(&mut self.saver.taken);
        let saving = self.effort.checkpoints.iter().map(|it| it.wall).sum();
        self.effort.work = crew.work(self.effort.running.saturating_sub(saving));
        self.effort.work.memory_bytes = self.control.memory.load(Relaxed);
        self.effort.watched = self.watch.close();

        self.control.enter(Phase::Stopping);
        // Before the last output, as it may make room on a full disk.
        self.sim.fleet.kill();
        self.tidy();
        // A file that has changed explains any other failure.
        let audited = self.recorder.audit(&|| self.control.is_interrupted());
        let ran = audited.map_err(Ending::from).and(ran);
        let ran = conductor.wind_up(&mut self, ran);
        if self.from.is_some() {
            // What cannot be removed is only clutter.
            let _ = fs::remove_dir_all(self.home.path().join(UNPACKED));
        }
        let sim = &mut self.sim;
        let written = sim.report(true).and(sim.sink.close());
        let ran = ran.and(written.map_err(Ending::from));
        let ending = match ran.and_then(|()| sim.digest_out()) {
            Ok(()) => sim.ending(),
            Err(ending) => ending,
        };
        Outcome {
            inputs: sim.has_catalog().then(|| self.recorder.manifest()),
            ..sim.outcome(ending, self.gateways, self.effort)
        }
    }

    /// Clears away the files that only guests still had open, once those have had their last turn.
    pub fn tidy(&self) {
        for host in self.sim.hosts() {
            self.home.tidy(&self.sim.scenario.nodes[host].name);
        }
    }

    fn begin(&mut self, conductor: &mut dyn Conductor) -> Result<(), Ending> {
        let sim = &mut self.sim;
        match self.from {
            Some(from) => {
                self.control.enter(Phase::Starting);
                from.restore(sim, &self.home.path(), self.options.threads())?;
                self.control.count_started(sim.scenario.host_count());
            }
            None => sim.start(self.control)?,
        }
        conductor.agree_to_begin()?;
        if let Some(on_start) = &self.options.on_start {
            sim.sink.flush()?;
            self.home.move_to(on_start.0()?);
        }
        self.control.enter(Phase::Running);
        sim.fleet.crew.follow_load();
        Ok(())
    }

    /// Skips to the next time that anything may happen. Returns false at the end of the run.
    #[inline]
    pub fn advance(&mut self, brake: Brake) -> bool {
        let goes_on = self.sim.advance(brake.no_later_than(self.next_pause()));
        self.control.reach(self.sim.now);
        goes_on
    }

    /// The same, and then takes the checkpoint and the events that are due there.
    pub fn arrive(&mut self, brake: Brake) -> Result<bool, Ending> {
        if !self.advance(brake) {
            return Ok(false);
        }
        self.save_if_due()?;
        self.watch_if_due()?;
        self.sim.take_events()?;
        Ok(true)
    }

    pub fn window(&mut self, brake: Brake) -> Result<(), Ending> {
        self.sim.window(brake.no_later_than(self.next_pause()))?;
        let is_idle = self.sim.ran().is_empty();
        self.effort.windows += u64::from(!is_idle);
        self.write_out(is_idle)
    }

    /// The crew reads the clock only when guests run, but the network alone writes samples too.
    #[inline]
    pub fn write_out(&mut self, read_clock: bool) -> Result<(), Ending> {
        self.sim.report(false)?;
        let clock = match read_clock {
            true => cpu::clock(),
            false => self.sim.fleet.crew.clock,
        };
        if clock >= self.flush_at {
            self.flush_at = clock + FLUSH_INTERVAL;
            self.sim.sink.flush()?;
        }
        Ok(())
    }

    /// The next checkpoint, scan of memory or migration.
    #[inline]
    fn next_pause(&self) -> Time {
        self.saver.due.min(self.watch.due).min(self.next_move)
    }

    /// That, or the next event. No horizon may pass it.
    pub fn next_planned(&self) -> Time {
        self.sim.next_event().min(self.next_pause())
    }

    pub fn save_if_due(&mut self) -> Result<(), Ending> {
        self.saver.save_if_due(&mut self.sim, &mut self.archive)
    }

    #[inline]
    pub fn watch_if_due(&mut self) -> Result<(), Ending> {
        if self.sim.now < self.watch.due {
            return Ok(());
        }
        self.watch.take_turn(&mut self.sim, &self.home.path())
    }

    pub fn last_window(&mut self) -> Result<(), Ending> {
        self.sim.network.advance_to(self.sim.now);
        self.save_if_due()?;
        self.sim.last_window()
    }
}
