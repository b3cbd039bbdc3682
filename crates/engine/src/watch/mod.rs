//! Keeps the page index current as a run goes on, and answers questions about it.

mod desk;

use std::cell::LazyCell;
use std::collections::BTreeSet;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};
use std::time::Duration;

use netlapse_content::live::Query;
use netlapse_content::{Alone, Cluster};
use netlapse_guest::cpu;
use netlapse_outcome::{Ending, Watched};
use netlapse_units::{Span, Time};

use crate::options::Options;
use crate::sim::Sim;
use crate::team::Team;
use crate::tracking::{Rams, Tracker};
use desk::{Desk, Reply};

pub use desk::{SOCKET, ask_about_memory};

/// Programs write much as they start, and a scan before that would have them fault on every page.
const SETTLING: Span = Span::from_secs(1);

pub struct Watch {
    /// The next multiple of the interval. No horizon may pass it.
    pub due: Time,
    every: Span,
    settling: Span,
    tracker: Arc<Tracker>,
    /// `None` in a run of one process.
    team: Option<Arc<Team>>,
    pub question: Arc<Question>,
    /// On the first rank, from its first turn on.
    desk: Option<Desk>,
    /// From the first turn on. The desk waits to hear of the first scan.
    herald: Option<mpsc::Sender<()>>,
    /// The real times of the last multiple and the last scan.
    passed: Duration,
    scanned: Duration,
    account: Watched,
}

/// One that waits for all ranks, with where its answer goes.
#[derive(Default)]
pub struct Question(Mutex<Option<(Query, mpsc::Sender<Reply>)>>);

impl Question {
    pub fn is_asked(&self) -> bool {
        self.slot().is_some()
    }

    fn slot(&self) -> MutexGuard<'_, Option<(Query, mpsc::Sender<Reply>)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Watch {
    /// The first turn is due at `start`. Without an interval, none ever is.
    pub fn new(
        options: &Options,
        start: Time,
        tracker: Arc<Tracker>,
        team: Option<Arc<Team>>,
    ) -> Self {
        let (every, paced) = (
            options.watch_memory,
            options
                .pace
                .map(|it| it.span(Duration::from_nanos(SETTLING.as_nanos()))),
        );
        Self {
            settling: paced.map_or(SETTLING, |it| it.min(SETTLING)),
            due: every.map_or(Time::MAX, |_| start),
            every: every.unwrap_or(Span::MAX),
            tracker,
            team,
            question: Arc::default(),
            desk: None,
            herald: None,
            passed: Duration::ZERO,
            scanned: Duration::ZERO,
            account: Watched::default(),
        }
    }

    pub fn is_on(&self) -> bool {
        self.every != Span::MAX
    }

    /// For when it is due. Everything before then must have been done. All ranks call this.
    #[inline(never)]
    pub fn take_turn(&mut self, sim: &mut Sim<'_>, out: &Path) -> Result<(), Ending> {
        let (every, began) = (self.every.as_nanos(), cpu::clock());
        self.due = sim.now + Span::from_nanos(every - sim.now.as_nanos() % every);
        if self.herald.is_none() {
            let (herald, news) = mpsc::channel();
            (self.herald, self.due) = (Some(herald), self.due.min(sim.now + self.settling));
            let desk = sim.share.is_first().then(|| self.open_desk(out, news));
            self.desk = desk.transpose()?;
            return Ok(());
        }
        // A run that outpaces the clock would do little but scan.
        let gap = began - std::mem::replace(&mut self.passed, began);
        let can_wait = began - self.scanned + gap <= Duration::from_nanos(every);
        let can_wait = can_wait && self.account.scans > 0;
        if self
            .team
            .as_ref()
            .map_or(Ok(can_wait), |it| it.follow(can_wait))?
        {
            return Ok(());
        }
        let (survey, tracker) = (sim.glance()?, &self.tracker);
        let (rams, mut pages) = (Rams::of(sim), tracker.pages());
        let borrowers = BTreeSet::from_iter(survey.borrowers.keys().copied());
        let memories = rams.memories(survey)?;
        pages.spare_restless(&memories, |host| borrowers.contains(host));
        tracker.scan_all(&mut pages, sim, &memories)?;
        match &self.team {
            Some(team) => pages.live.publish(&**team)?,
            None => pages.live.publish(&Alone)?,
        }
        drop(pages);
        if let Some(herald) = self.herald.as_ref().filter(|_| self.account.scans == 0) {
            // Only the first rank listens.
            let _ = herald.send(());
        }
        let ended = sim.fleet.crew.end_pause();
        (self.passed, self.scanned) = (ended, ended);
        self.account.scans += 1;
        self.account.wall_seconds += (ended - began).as_secs_f64();
        Ok(())
    }

    /// One process answers at once, whatever its guests do. Ranks have to meet.
    fn open_desk(&self, out: &Path, news: mpsc::Receiver<()>) -> Result<Desk, Ending> {
        let (tracker, is_alone) = (self.tracker.clone(), self.team.is_none());
        let question = Arc::downgrade(&self.question);
        let first_scan = LazyCell::new(move || news.recv().ok());
        Desk::open(out, move |query| {
            tracker.unpin();
            (*first_scan)?;
            if is_alone {
                let pages = tracker.pages();
                return Some((pages.time, pages.live.answer(&Alone, &query).ok()??));
            }
            let (sender, receiver) = mpsc::channel();
            *question.upgrade()?.slot() = Some((query, sender));
            receiver.recv().ok()
        })
    }

    /// For when the first rank's question is asked. All ranks call this.
    pub fn answer(&self, team: &Team) -> Result<(), Ending> {
        let (query, sender) = self.question.slot().take().unzip();
        let (query, pages) = (team.follow(query)?, self.tracker.pages());
        let answer = pages.live.answer(team, &query.expect("it is asked"))?;
        if let Some((answer, sender)) = answer.zip(sender) {
            // The asker may have left.
            let _ = sender.send((pages.time, answer));
        }
        Ok(())
    }

    /// Takes no more questions, and gives this rank's account.
    pub fn close(&mut self) -> Option<Watched> {
        (self.desk, self.herald) = (None, None);
        let effort = self.tracker.pages().live.effort;
        self.is_on().then_some(Watched {
            interval_seconds: self.every.as_secs_f64(),
            pages_hashed: effort.pages_hashed,
            update_bytes: effort.update_bytes,
            ..self.account
        })
    }
}

/// Makes rank 0's account that of all ranks. All ranks call this.
pub fn add_up(team: &Team, own: &mut Watched) -> Result<(), Ending> {
    for other in team.gather(*own)?.iter().skip(1) {
        own.pages_hashed += other.pages_hashed;
        own.update_bytes += other.update_bytes;
    }
    Ok(())
}
