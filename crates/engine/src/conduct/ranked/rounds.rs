//! Moves virtual time on across ranks.
//!
//! In each round a rank sends one batch to every other, and then runs ordinary windows up to the
//! earliest time that a later batch can be for. Every rank has a copy of the supervisor and hears
//! every fact. So all know the next stop, which is a step of the supervisor, an event, a checkpoint
//! or the end, and all take it when none has anything left to do before it.

use netlapse_content::Cluster;
use netlapse_guest::cpu;
use netlapse_outcome::Ending;
use netlapse_units::Time;

use super::moves::Moves;
use super::peers::{Outlook, Peers};
use crate::conduct::run::{Conductor, Run};
use crate::sim::{Brake, Sim};

impl Conductor for Peers<'_> {
    /// It has begun only when it has on all ranks.
    fn agree_to_begin(&mut self) -> Result<(), Ending> {
        self.team.share(()).map(drop)
    }

    fn conduct(&mut self, run: &mut Run<'_>) -> Result<(), Ending> {
        let team = self.team;
        self.measure_reach(&run.sim);
        if let Some(pacer) = &mut self.pacer {
            pacer.start(team, run)?;
        }
        self.meter.start(team);
        let mut moves = Moves::new(self.duties, run.sim.now);
        run.next_move = moves.due();
        let mut round = 0_u64;
        loop {
            // Often while programs load, and then ever more rarely.
            round += 1;
            if round >= 64 && round.is_power_of_two() {
                self.compare_inputs()?;
            }
            // A rank with nothing to do must still hear the alarm.
            run.sim.check()?;
            let paced = self.pacer.as_mut().map(|it| it.promise(&run.sim));
            let own = run.sim.next_work().min(paced.unwrap_or(Time::MAX));
            let Outlook {
                next,
                promise,
                elsewhere,
                is_asked,
            } = self.trade(&mut run.sim, own)?;
            if is_asked {
                run.watch.answer(team)?;
            }

            let first_fact = (run.sim.network.run_media(next, Time::ZERO).horizon).min(next);
            let limit = common_limit(run, first_fact);
            let air = run.sim.network.run_media(next, limit);
            let next = next.min(air.first_delivery).min(air.next_event);
            let stop = common_limit(run, Time::MAX);
            self.settle(&mut run.sim, next.min(stop), false);
            if let Some(pacer) = self.pacer.as_mut().filter(|_| next >= stop) {
                pacer.arrive(&mut run.sim, &mut self.meter)?;
            }
            if next < stop {
                let by_media = air.first_delivery + self.reach.least_to(team.rank());
                // Ranks that each ran as far as they may would overtake one another, and work by turns.
                let in_step = elsewhere.max(next + self.reach.least_to(team.rank()));
                let bound = promise.min(in_step).min(by_media).min(air.horizon);
                let bound = bound.min(common_limit(run, next));
                match &mut self.pacer {
                    Some(pacer) => {
                        let end = pacer.end_of_round(next, self.reach.least());
                        pacer.run_to(bound.min(end), run, &mut self.meter)?;
                    }
                    None => self.run_to(bound, run)?,
                }
            } else if stop < run.sim.state.supervisor.end() {
                self.take_stop(run, &mut moves)?;
            } else {
                self.meter.stop(team);
                run.sim.network.advance_to(run.sim.now);
                run.saver.save_if_due(&mut run.sim, self)?;
                return run.sim.last_window();
            }
        }
    }

    fn wind_up(&mut self, run: &mut Run<'_>, ran: Result<(), Ending>) -> Result<(), Ending> {
        let ran = self.rejoin(run, ran);
        let paced = self.pacer.as_mut().map(|it| it.collect(self.team, run));
        ran.and(paced.map_or(Ok(()), |it| self.team.together(it)))
    }
}

/// How far any rank may run, if no fact comes before `first_fact`.
fn common_limit(run: &Run<'_>, first_fact: Time) -> Time {
    let supervised = run.sim.state.supervisor.horizon(first_fact);
    run.next_planned().min(supervised)
}

impl Peers<'_> {
    fn run_to(&mut self, bound: Time, run: &mut Run<'_>) -> Result<(), Ending> {
        let brake = Brake::at(bound);
        while run.sim.now < bound {
            if !run.advance(brake) || run.sim.now >= bound {
                break;
            }
            let before = cpu::clock();
            run.window(brake)?;
            (self.meter).count_window(run.sim.ran(), cpu::clock() - before);
        }
        run.write_out(run.sim.ran().is_empty())
    }

    /// One event at a time, because one may send a frame that the next takes off the wire.
    fn take_stop(&mut self, run: &mut Run<'_>, moves: &mut Moves<'_>) -> Result<(), Ending> {
        self.meter.stop(self.team);
        run.saver.save_if_due(&mut run.sim, self)?;
        run.watch_if_due()?;
        if run.next_move <= run.sim.now {
            if moves.take_turn(self, run)? {
                self.measure_reach(&run.sim);
            }
            run.next_move = moves.due();
        }
        self.meter.start(self.team);
        if run.sim.next_event() > run.sim.now {
            return run.sim.supervise();
        }
        run.sim.take_event()?;
        self.measure_reach(&run.sim);
        Ok(())
    }

    fn measure_reach(&mut self, sim: &Sim<'_>) {
        let cuts = sim.network.cuts();
        self.reach.measure(&cuts, self.team.size());
        self.meter.note_limits(sim.scenario, &sim.network);
    }
}
