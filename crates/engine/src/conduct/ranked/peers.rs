//! What a rank knows of the others, and the batches that they trade.

use std::mem::take;
use std::sync::Arc;
use std::sync::mpsc::Receiver;

use netlapse_content::{Cluster, SpreadWriter};
use netlapse_inputs::Recorder;
use netlapse_net::Mail;
use netlapse_outcome::Ending;
use netlapse_scenario::{NodeId, Scenario};
use netlapse_units::Time;
use serde::{Deserialize, Serialize};

use super::costs::{Meter, Work};
use super::pacer::Pacer;
use super::reach::Reach;
use crate::conduct::paced::Reading;
use crate::conduct::run::Run;
use crate::options::Duties;
use crate::sim::{News, Sim, Topic};
use crate::sink::{Home, Written};
use crate::supervisor::Fact;
use crate::team::{Ranks, Team};
use crate::watch::Question;

/// What a rank keeps from one round to the next. None of it can change a result.
pub struct Peers<'a> {
    pub(super) duties: &'a Duties,
    pub(super) team: &'a Team,
    pub(super) scenario: &'a Scenario,
    pub(super) home: Arc<Home>,
    pub(super) recorder: Arc<Recorder>,
    pub(super) reach: Reach,
    /// No rank has anything left to do before this.
    pub(super) settled: Time,
    pub(super) meter: Meter,
    pub(super) pacer: Option<Pacer>,
    pub(super) writer: Option<SpreadWriter>,
    question: Arc<Question>,
    /// The output for rank 0.
    relayed: Receiver<Written>,
    /// By rank. It holds a batch between rounds only after one that some rank failed in.
    unsent: Vec<Vec<Batch>>,
}

#[derive(Serialize, Deserialize)]
struct Batch {
    outlook: Outlook,
    mail: Mail,
    facts: Vec<(NodeId, usize, Time, Fact)>,
    /// For rank 0.
    output: Vec<Written>,
    work: Work,
    clock: Option<Reading>,
}

/// What is to come, by the state of some ranks and the frames that they have sent. Media aside.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Outlook {
    /// The first thing to happen on any rank.
    pub next: Time,
    /// The earliest that a frame in a later batch can reach the receiver.
    pub promise: Time,
    /// The first thing to happen on any rank but the receiver.
    pub elsewhere: Time,
    /// Whether a question about memory waits for all ranks.
    pub is_asked: bool,
}

impl<'a> Peers<'a> {
    pub fn new(ranks: &'a Ranks, relayed: Receiver<Written>, run: &mut Run<'a>) -> Self {
        let (sim, mut reach) = (&mut run.sim, Reach::default());
        sim.listen(Some(Topic::Facts));
        reach.measure(&sim.network.cuts(), ranks.team.size());
        Self {
            duties: &run.options.duties,
            team: &ranks.team,
            scenario: sim.scenario,
            home: run.home.clone(),
            recorder: run.recorder.clone(),
            reach,
            settled: sim.now,
            meter: Meter::new(sim.scenario.host_count()),
            pacer: None,
            writer: None,
            question: run.watch.question.clone(),
            relayed,
            unsent: Vec::new(),
        }
    }

    pub fn paced_by(mut self, pacer: Pacer) -> Self {
        self.pacer = Some(pacer);
        self
    }

    pub(super) fn settle(&mut self, sim: &mut Sim<'_>, time: Time, is_end: bool) {
        sim.network.settle(time, is_end);
        (self.settled, sim.now) = (time, sim.now.max(time));
    }

    /// Exchanges batches. `own` is the first thing that this rank knows it has to do.
    pub(super) fn trade(&mut self, sim: &mut Sim<'_>, own: Time) -> Result<Outlook, Ending> {
        let (team, mut batches) = (self.team, take(&mut self.unsent));
        batches.resize_with(team.size(), Vec::new);
        self.pack(sim, own, &mut batches);
        if let Err(ending) = team.swap(&mut batches, None) {
            self.unsent = batches;
            return Err(ending);
        }
        let work = batches.iter().filter_map(|it| Some(it.last()?.work));
        self.meter.end_wait(&Vec::from_iter(work));
        sim.fleet.crew.end_pause();
        if let Some(pacer) = &mut self.pacer {
            pacer.follow(batches.iter().filter_map(|it| it.last()?.clock));
        }

        let (mut next, mut promise, mut written) = (Time::MAX, Time::MAX, Ok(()));
        let mut elsewhere = Time::MAX;
        let is_asked = batches[0].last().is_some_and(|it| it.outlook.is_asked);
        for batch in batches.into_iter().flatten() {
            next = next.min(batch.outlook.next);
            promise = promise.min(batch.outlook.promise);
            elsewhere = elsewhere.min(batch.outlook.elsewhere);
            sim.network.receive(batch.mail);
            for (host, number, time, fact) in batch.facts {
                let fits = (sim.state.supervisor).observe(host, number, time, fact);
                assert!(fits, "the ranks' supervisors have parted");
            }
            for (host, file, bytes) in batch.output {
                written = written.and(sim.sink.append(host, file, &bytes));
            }
        }
        written?;
        Ok(Outlook {
            next,
            promise,
            elsewhere,
            is_asked,
        })
    }

    fn pack(&mut self, sim: &mut Sim<'_>, own: Time, batches: &mut [Vec<Batch>]) {
        let facts = Vec::from_iter(sim.take_news().filter_map(|news| match news {
            News::Fact(host, number, time, fact) => Some((host, number, time, fact)),
            _ => None,
        }));
        let (team, mail) = (self.team, sim.network.mail());
        let mut firsts: Vec<_> = mail.iter().map(Mail::first_arrival).collect();
        firsts[team.rank()] = own;
        let firsts: Vec<_> = (0..).zip(firsts).filter(|it| it.1 < Time::MAX).collect();
        let next = firsts.iter().map(|it| it.1).min().unwrap_or(Time::MAX);
        let is_asked = self.question.is_asked();
        let (mut output, work) = (
            Vec::from_iter(self.relayed.try_iter()),
            self.meter.end_work(),
        );
        let clock = self.pacer.as_ref().map(Pacer::reading);
        for (to, (batches, mail)) in batches.iter_mut().zip(mail).enumerate() {
            let effects = (firsts.iter()).map(|&(at, time)| time + self.reach.between(at, to));
            let promise = effects.min().unwrap_or(Time::MAX);
            let others = firsts.iter().filter(|it| it.0 != to);
            batches.push(Batch {
                outlook: Outlook {
                    next,
                    promise,
                    elsewhere: others.map(|it| it.1).min().unwrap_or(Time::MAX),
                    is_asked,
                },
                mail: take(mail),
                facts: Vec::from_iter(facts.iter().filter(|_| to != team.rank()).cloned()),
                output: take(&mut output),
                work,
                clock,
            });
        }
    }
}
