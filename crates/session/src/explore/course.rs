//! One timeline in progress. All that it does to the run is an event, which it writes down.
//!
//! It looks at the run only at ticks, where the whole world stands still. So what it decides
//! depends neither on windows nor on where the run was rewound to.

use netlapse_engine::{Denial, Ending, Process, Session};
use netlapse_scenario::{Command, NodeId, quote};
use netlapse_search::{Dice, Fault, Kind, Plan, Terms};
use netlapse_units::{Span, Time};

use super::harness::{Harness, Move, Role, Standing, TestCommand};
use super::job::Norm;
use super::processes::{has_failed, running_tasks};
use super::queue::Queue;
use super::setting::Setting;
use super::witness::{Hearing, Witness};

pub const TICK: Span = Span::from_millis(100);
/// While it waits for the daemons.
const FINE_TICK: Span = Span::from_millis(10);
/// From the last tick to the end.
const LAST_STEP: Span = Span::from_millis(1);

/// How long daemons may take to get ready, and checks or tasks to end where there was no fault.
const LONG_PATIENCE: Span = Span::from_secs(600);
const LEAST_PATIENCE: Span = Span::from_secs(60);

#[derive(Debug, Clone)]
pub struct Course {
    pub witness: Witness,
    /// The faults that have begun.
    pub faults: Plan,
    pub events: Vec<String>,
    pub errands: Vec<Errand>,
    /// The tasks and drivers that it has given up waiting for, each with its host.
    pub unended: Vec<(String, String)>,
    seed: u64,
    harness: Option<Harness>,
    has_checked: bool,
}

/// A check or a test command that has been started.
#[derive(Debug, Clone)]
pub struct Errand {
    pub process: Process,
    pub role: Role,
    pub label: String,
}

impl Errand {
    /// Its host, and what it is called in every timeline.
    pub fn identity(&self, setting: &Setting) -> (String, String) {
        (
            setting.names[self.process.host].to_string(),
            self.label.clone(),
        )
    }
}

pub enum Next {
    GoOn,
    /// The run is over.
    Over,
    /// A command has asked for the faults in force to end, so this plan must run instead.
    Instead(Plan),
}

impl Course {
    /// Runs from time zero to where faults may begin.
    pub fn open(session: &mut Session, setting: &Setting) -> Result<Self, Ending> {
        let scenario = setting.scenario();
        let mut course = Self {
            witness: Witness::default(),
            faults: Plan::new(),
            events: Vec::new(),
            errands: Vec::new(),
            unended: Vec::new(),
            seed: scenario.seed,
            harness: None,
            has_checked: false,
        };
        course.pass(session, setting, scenario.explore.start.unwrap_or_default())?;
        while scenario.explore.start.is_none()
            && !session.is_over()
            && !has_failed(&course.witness, &course.faults, session, setting)
            && let Some(awaited) = course.awaited(session)
        {
            if session.now() + FINE_TICK >= scenario.until.min(Time::ZERO + LONG_PATIENCE) {
                return Err(Ending::Refused(format!(
                    "faults wait for {awaited}, which has not come by {}; \
                     `explore: {{start: TIME}}` starts them anyway",
                    session.now()
                )));
            }
            course.pass(session, setting, session.now() + FINE_TICK)?;
        }
        course.witness.signs = Default::default();
        Ok(course)
    }

    fn awaited(&self, session: &Session) -> Option<String> {
        let mut all = session.outcomes().into_iter();
        let daemon = all.find(|it| it.daemon && it.ready.is_none() && it.ended.is_none());
        let is_awaited = self.has_test_commands() && !self.witness.is_set_up;
        let set_up = is_awaited.then(|| "the SDK's `setup_complete`".to_owned());
        (daemon.map(|it| format!("{}.{} to be ready", it.host, it.name))).or(set_up)
    }

    pub fn has_test_commands(&self) -> bool {
        let mut known = self.witness.test_commands.iter();
        known.any(|it| TestCommand::new(it).is_some())
    }

    /// Runs to `to`, and begins the faults of the queue that are due before it.
    pub fn advance(
        &mut self,
        session: &mut Session,
        setting: &Setting,
        queue: &mut Queue,
        to: Time,
    ) -> Result<(), Ending> {
        while session.now() < to && !session.is_over() {
            while let Some(fault) = queue.take_due(session.now()) {
                let fault = self.witness.trail.anchor(fault);
                self.inject(session, setting, &fault)?;
            }
            let (next, lead) = queue.horizon(session.now());
            self.watch(session, setting, queue, (next.min(to), lead))?;
        }
        Ok(())
    }

    fn pass(&mut self, session: &mut Session, setting: &Setting, to: Time) -> Result<(), Ending> {
        self.watch(session, setting, &mut Queue::default(), (to, Span::MAX))
    }

    fn watch(
        &mut self,
        session: &mut Session,
        setting: &Setting,
        queue: &mut Queue,
        horizon: (Time, Span),
    ) -> Result<(), Ending> {
        let mut news = Vec::new();
        let ran = session.watch(horizon, &mut news, |it| {
            queue.hear(it, self.witness.follow(it, setting))
        });
        let hearing = Hearing {
            setting,
            session,
            faults: &self.faults,
        };
        let heard = self.witness.hear(&mut news, &hearing);
        ran.and(heard.map_err(|it| Ending::Refused(it.to_string())))
    }

    /// Begins a fault, unless it does not fit the run.
    fn inject(
        &mut self,
        session: &mut Session,
        setting: &Setting,
        fault: &Fault,
    ) -> Result<(), Ending> {
        let is_opening = self.harness.is_none() && self.has_test_commands();
        let is_spared = is_opening
            || fault.at < self.witness.truce
            || self.running(session).any(|it| it.role == Role::First);
        if (fault.is_reseed() || !is_spared)
            && self.add(session, fault.events(setting.scenario()))?
        {
            if let Kind::Reseed(seed) = fault.kind {
                self.seed = seed;
            }
            self.faults.push(fault.clone());
        }
        Ok(())
    }

    /// Returns false if the run refuses them.
    fn add(&mut self, session: &mut Session, events: Vec<String>) -> Result<bool, Ending> {
        let (text, known) = (events.join(", "), self.events.len());
        // Before, since a guest that is lost by them must have them in its finding.
        self.events.extend(events);
        match session.event(&text) {
            Ok(()) => return Ok(true),
            Err(Denial::Ended(ending)) => return Err(ending),
            Err(Denial::Refused(_) | Denial::Over(_)) => self.events.truncate(known),
        }
        Ok(false)
    }

    /// Acts on a tick. `plan` has the faults that are yet to begin.
    pub fn tick(
        &mut self,
        session: &mut Session,
        setting: &Setting,
        (terms, norm): (&Terms, Option<&Norm>),
        plan: &[Fault],
    ) -> Result<Next, Ending> {
        let (now, until) = (session.now(), setting.scenario().until);
        if session.is_over() {
            // A `setup` command has failed. The run must not end sooner for its processes.
            self.events.push(format!("{{at: {until}, end: stop}}"));
            return Ok(Next::Over);
        } else if has_failed(&self.witness, &self.faults, session, setting) {
            return self.end(session, setting, "stop");
        }
        let soon = now + LAST_STEP;
        if self.witness.truce > now && self.faults.iter().any(|it| it.end() > soon) {
            let mut healed = self.faults.clone();
            (healed.iter_mut()).for_each(|it| it.span = it.span.min(soon - it.at));
            let mut later = Vec::from_iter(plan.iter().filter(|it| it.at >= now));
            later.sort_by_key(|it| it.at);
            return Ok(Next::Instead(
                healed
                    .into_iter()
                    .chain(later.into_iter().cloned())
                    .collect(),
            ));
        }
        // First, since it may cancel every command on a host.
        self.start_commands(session, setting, terms)?;
        if now >= terms.verdict && !std::mem::replace(&mut self.has_checked, true) {
            for (host, command) in &setting.scenario().explore.checks {
                if !self.exec(session, setting, (*host, command), Role::Check)? {
                    let name = &setting.names[*host];
                    let why = format!("a `check` cannot start on {name}, which is off at {now}");
                    return Err(Ending::Refused(why));
                }
            }
        }

        let is_open_ended = setting.scenario().is_open_ended;
        let must_end = |it: &(String, String)| norm.is_none_or(|norm| !norm.endless.contains(it));
        let outcomes = session.outcomes();
        let tasks = running_tasks(&outcomes).filter(|it| !is_open_ended || must_end(it));
        let mut awaited = Vec::from_iter(tasks);
        let is_checking = self.running(session).any(|it| it.role.checks());
        let has_more = self.harness.as_ref().is_some_and(|it| !it.is_over());
        let is_batch =
            terms.daemon_hosts.is_empty() && setting.scenario().explore.checks.is_empty();
        let is_late = now >= terms.verdict
            || is_batch
                && self
                    .faults
                    .iter()
                    .all(|it| it.end() < now || it.kind == Kind::Threads);
        if is_late && awaited.is_empty() && !is_checking && !has_more {
            return self.end(session, setting, "stop");
        }
        let deadline = match norm {
            Some(norm) => {
                let patience = norm.end - norm.start + (terms.calm - terms.start);
                norm.end.max(terms.verdict) + patience.max(LEAST_PATIENCE)
            }
            None if !awaited.is_empty() && !is_open_ended => Time::MAX,
            None => terms.verdict + LONG_PATIENCE,
        };
        if now < deadline && now + TICK + LAST_STEP < until {
            return Ok(Next::GoOn);
        }
        let unended = self
            .running(session)
            .filter(|it| has_more && !it.role.checks());
        awaited.extend(unended.map(|it| it.identity(setting)));
        let is_overdue = norm.is_some() && awaited.iter().any(must_end);
        self.unended = awaited;
        self.end(
            session,
            setting,
            if is_overdue || is_checking {
                "deadline"
            } else {
                "stop"
            },
        )
    }

    fn end(&mut self, session: &mut Session, setting: &Setting, how: &str) -> Result<Next, Ending> {
        let at = setting.scenario().until.min(session.now() + LAST_STEP);
        self.add(session, vec![format!("{{at: {at}, end: {how}}}")])?;
        self.pass(session, setting, at).map(|()| Next::Over)
    }

    fn running(&self, session: &Session) -> impl Iterator<Item = &Errand> {
        let is_running = |it: &&Errand| session.progression(it.process).ended.is_none();
        self.errands.iter().filter(is_running)
    }

    fn start_commands(
        &mut self,
        session: &mut Session,
        setting: &Setting,
        terms: &Terms,
    ) -> Result<(), Ending> {
        let now = session.now();
        let mut dice = Dice::new(self.seed, &format!("commands/{now}"));
        let chosen = || Harness::choose(&self.witness.test_commands, &mut dice);
        let Some(mut harness) = self.harness.take().or_else(chosen) else {
            return Ok(());
        };
        let was_crashed = |it: &Errand| session.progression(it.process).was_crashed();
        let standing = Standing {
            running: self.running(session).map(|it| it.role).collect(),
            lost_any: self.errands.iter().any(was_crashed),
            may_drive: now < terms.calm,
            is_settled: now >= terms.verdict,
        };
        match harness.next(&standing, &mut dice) {
            Move::Wait => {}
            Move::Start(TestCommand { host, path, role }) => {
                if self.exec(session, setting, (host, &Command::Argv(vec![path])), role)? {
                    harness.started(role);
                }
            }
            Move::KillAll => {
                let busy = self.running(session);
                let hosts = Vec::from_iter(busy.map(|it| quote(&setting.names[it.process.host])));
                self.add(
                    session,
                    vec![format!("{{at: {now}, cancel: [{}]}}", hosts.join(", "))],
                )?;
            }
        }
        self.harness = Some(harness);
        Ok(())
    }

    /// Returns false if the host is off.
    fn exec(
        &mut self,
        session: &mut Session,
        setting: &Setting,
        (host, command): (NodeId, &Command),
        role: Role,
    ) -> Result<bool, Ending> {
        let (label, cmd) = match command {
            Command::Shell(script) => (script.trim().to_owned(), quote(script)),
            Command::Argv(words) => {
                let quoted = Vec::from_iter(words.iter().map(|it| quote(it)));
                (words.join(" "), format!("[{}]", quoted.join(", ")))
            }
        };
        let (now, name) = (session.now(), quote(&setting.names[host]));
        let known = session.processes(host).count();
        self.add(
            session,
            vec![format!("{{at: {now}, exec: {name}, cmd: {cmd}}}")],
        )?;
        let new = session.processes(host).nth(known);
        self.errands.extend(new.map(|process| Errand {
            process,
            role,
            label,
        }));
        Ok(new.is_some())
    }
}
