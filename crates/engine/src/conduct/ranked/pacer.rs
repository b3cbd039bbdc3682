//! Holds a run over ranks to the real clock.
//!
//! Within a round each rank follows its own clock, so ranks wait for one another only as often as
//! their links are long. A gateway is a source that may speak at any time: its rank promises only
//! that no input enters before a certain time, and holds back what it reads until then.

use std::io;
use std::mem::take;
use std::time::Duration;

use netlapse_content::Cluster;
use netlapse_guest::cpu;
use netlapse_outcome::{Ending, Pace, Pacing};
use netlapse_units::{Span, Time};

use super::costs::Meter;
use crate::conduct::paced::{Clock, INSTANT, LONGEST_STEP, Outside, Reading, TICK};
use crate::conduct::run::Run;
use crate::control::WATCH_INTERVAL;
use crate::sim::{Brake, Sim};
use crate::team::Team;

/// The most real time in a round, and so about how long an idle rank leaves the others unheard.
const LONGEST_ROUND: Duration = Duration::from_millis(10);

/// A rank that is ahead comes first to each round, so its later readings are stale by just its lead.
const FIRST_READINGS: usize = 16;

pub struct Pacer {
    pace: Pace,
    outside: Outside,
    clock: Clock,
    /// No input enters before this.
    entry: Time,
    /// How far the last step got, and the real times at which it began and ended.
    reached: Time,
    began: Duration,
    ended: Duration,
    /// The real time spent waiting for the clock since then.
    slept: Duration,
}

impl Pacer {
    pub fn new(pace: Pace, outside: Outside) -> Self {
        Self {
            pace,
            outside,
            clock: Clock::new(pace, Time::ZERO, Duration::ZERO),
            entry: Time::ZERO,
            reached: Time::ZERO,
            began: Duration::ZERO,
            ended: Duration::ZERO,
            slept: Duration::ZERO,
        }
    }

    /// Starts the clock. All ranks call this.
    pub(super) fn start(&mut self, team: &Team, run: &mut Run<'_>) -> Result<(), Ending> {
        self.outside.start(&mut run.sim);
        let mut all = team.share(self.outside.tallies())?.concat();
        all.sort_unstable_by_key(|it| it.0);
        if team.rank() == 0 {
            Outside::announce(&all, &run.home.path())?;
        }
        let (now, real) = (run.sim.now, cpu::clock());
        self.clock = Clock::new(self.pace, now, real);
        for _ in 0..FIRST_READINGS {
            self.follow(team.share(self.reading())?.into_iter());
        }
        (self.entry, self.reached, self.began, self.ended) = (now, now, real, real);
        Ok(())
    }

    /// This rank must be taken to have work by then.
    pub(super) fn promise(&mut self, sim: &Sim<'_>) -> Time {
        let real = cpu::clock();
        if self.outside.is_empty() {
            return self.clock.allows(real + LONGEST_ROUND).max(sim.now);
        }
        // Input that waits keeps its time, or a run that lags would never let it in.
        if !self.outside.has_input() {
            let latest = sim.now + self.pace.span(LONGEST_STEP);
            self.entry = self.entry.max(self.clock.allows(real + TICK).min(latest));
        }
        self.entry.max(sim.now)
    }

    pub(super) fn reading(&self) -> Reading {
        self.clock.reading(cpu::clock())
    }

    pub(super) fn follow(&mut self, readings: impl Iterator<Item = Reading>) {
        let real = cpu::clock();
        readings.for_each(|it| self.clock.follow(it, real));
    }

    /// Where all ranks end a round that begins at `next`. One that went on would keep the others
    /// waiting for its clock. `reach` is the shortest way between any two.
    pub(super) fn end_of_round(&self, next: Time, reach: Span) -> Time {
        next + reach.min(self.pace.span(LONGEST_ROUND)).max(INSTANT)
    }

    /// Runs to `bound`, and no faster than the clock.
    pub(super) fn run_to(
        &mut self,
        bound: Time,
        run: &mut Run<'_>,
        meter: &mut Meter,
    ) -> Result<(), Ending> {
        let mut goes_on = true;
        while goes_on && run.sim.now < bound {
            if run.sim.now >= self.entry {
                self.outside.pass_in(&mut run.sim)?;
            }
            let mut first = run.sim.next_work().min(bound);
            if self.outside.has_input() {
                first = first.min(self.entry);
            }
            let first = first.max(run.sim.now);
            let due = self.clock.due(first + INSTANT).max(self.began + TICK);
            self.sleep(due.min(self.clock.due(bound)), &mut run.sim, meter)?;
            self.read(&run.sim)?;
            self.began = run.sim.fleet.crew.end_pause();
            let latest = first + self.pace.span(LONGEST_STEP);
            if !run.sim.scenario.gateways.is_empty() {
                // Racing to catch up would show real peers a network that is too fast.
                self.clock.slip(latest, self.began);
            }
            let stop = self.clock.allows(self.began).min(latest).min(bound);
            goes_on = self.step_to(stop.max(run.sim.now), run, meter)?;
            self.outside.flush();
            self.note(first, run.sim.now);
        }
        run.write_out(true)
    }

    /// Waits for the clock at a time before which no rank has anything left to do.
    pub(super) fn arrive(&mut self, sim: &mut Sim<'_>, meter: &mut Meter) -> Result<(), Ending> {
        let due = self.clock.due(sim.now);
        while cpu::clock() < due {
            self.sleep(due, sim, meter)?;
            self.read(sim)?;
        }
        self.note(sim.now, sim.now);
        Ok(())
    }

    /// Nothing may enter before the time at which it was read, or catching up would shrink its delay.
    fn read(&mut self, sim: &Sim<'_>) -> io::Result<()> {
        if self.outside.has_input() {
            return Ok(());
        }
        self.outside.read(sim)?;
        if self.outside.has_input() {
            let real = cpu::clock();
            (self.clock).slip(sim.now + self.pace.span(LONGEST_STEP), real);
            self.entry = self.entry.max(self.clock.allows(real));
        }
        Ok(())
    }

    /// It ends early if a gateway has something to say.
    fn sleep(&mut self, due: Duration, sim: &mut Sim<'_>, meter: &mut Meter) -> Result<(), Ending> {
        let before = cpu::clock();
        if before < due {
            self.outside.wait(sim, (due - before).min(WATCH_INTERVAL));
            let slept = cpu::clock() - before;
            meter.count_rest(slept);
            self.slept += slept;
        }
        sim.check()
    }

    /// Returns false at the end of the run.
    fn step_to(
        &mut self,
        stop: Time,
        run: &mut Run<'_>,
        meter: &mut Meter,
    ) -> Result<bool, Ending> {
        let brake = Brake::at(stop);
        while run.advance(brake) {
            if run.sim.now >= stop {
                return Ok(true);
            }
            let before = cpu::clock();
            self.outside.pass_frames_out(&mut run.sim, stop);
            run.window(brake)?;
            self.outside.pass_pieces_out(&mut run.sim);
            meter.count_window(run.sim.ran(), cpu::clock() - before);
        }
        Ok(false)
    }

    /// The exchanges count as work, since they too must fit into the budget.
    fn note(&mut self, mut first: Time, last: Time) {
        // A round may end a step that is late, and then the time between the two was not idle.
        if self.ended > self.clock.due(first) {
            first = first.min(self.reached);
        }
        let ended = cpu::clock();
        let busy = (ended - self.ended).saturating_sub(take(&mut self.slept));
        self.reached = self.reached.max(last);
        self.clock.note([first, self.reached], busy, ended);
        self.ended = ended;
    }

    /// Gives rank 0 the accounts of all clocks and gateways. All ranks call this.
    pub(super) fn collect(&mut self, team: &Team, run: &mut Run<'_>) -> Result<(), Ending> {
        let own = (self.clock.account.clone(), self.outside.finish());
        run.gateways = own.1.iter().map(|it| it.1.clone()).collect();
        run.effort.pacing = Some(own.0.clone());
        let (accounts, tallies): (Vec<_>, Vec<_>) = team.gather(own)?.into_iter().unzip();
        let mut tallies = tallies.concat();
        tallies.sort_unstable_by_key(|it| it.0);
        run.gateways = tallies.into_iter().map(|it| it.1).collect();
        let ranks = run.effort.ranks.iter_mut().flat_map(|it| &mut it.ranks);
        for (rank, account) in ranks.zip(&accounts) {
            rank.missed = Some(account.missed);
        }
        run.effort.pacing = accounts.into_iter().reduce(Pacing::worst);
        Ok(())
    }
}
