//! An exploration from its folder to its report.
//!
//! Timelines end in any order, but the search learns from them in the order of their numbers, and
//! plans a fixed way ahead of that. So it finds the same things on any number of workers.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::thread;
use std::time::{Duration, Instant};

use netlapse_report::exploration::{Exploration, Status as Standing};
use netlapse_search::{Dice, Plan, Terms, blind};
use netlapse_units::Time;

use super::findings::Findings;
use super::job::{Done, Goal, Job, Timeline};
use super::memory::{Memory, changed};
use super::pool::{Workers, with_pool};
use super::setting::Setting;
use crate::context::Context;
use crate::folder::{OutputFolder, default_path};
use crate::status::{Failure, Status};

const SAVE_INTERVAL: Duration = Duration::from_secs(10);
const MOST_POINTS: usize = 1000;

#[derive(Debug, Clone)]
pub struct Settings {
    pub file: PathBuf,
    pub out: Option<PathBuf>,
    pub seed: Option<u64>,
    /// Of this call, where `runs` counts those of earlier ones too.
    pub time: Option<Duration>,
    pub runs: Option<u64>,
    pub first: bool,
    pub fresh: bool,
    pub blind: bool,
    pub hang_after: Duration,
    pub workers: Option<NonZeroUsize>,
}

#[derive(Debug)]
pub struct Explored {
    pub exploration: Exploration,
    /// The output folder, as the user named it.
    pub out: PathBuf,
    pub status: Result<Status, Failure>,
}

impl Settings {
    pub(super) fn load(&self, context: &Context<'_>) -> Result<Setting, Failure> {
        Setting::load(
            &self.file,
            self.seed,
            (self.blind, self.hang_after),
            context,
        )
    }

    pub(super) fn worlds(&self) -> usize {
        let count = self.workers.or(thread::available_parallelism().ok());
        count.map_or(1, NonZeroUsize::get)
    }
}

/// Tells `progress` as it goes.
pub fn explore(
    settings: &Settings,
    context: &Context<'_>,
    mut progress: impl FnMut(&Exploration),
) -> Result<Explored, Failure> {
    let setting = settings.load(context)?;
    let (folder, memory) = claim(settings, &setting, context)?;
    let mut search = Search::new(settings, &setting, &folder, memory, context);
    let searched = with_pool(&setting, &folder.staging(), settings.worlds(), |pool| {
        search.work(pool, &mut progress)
    });
    Ok(search.conclude(searched, &mut progress))
}

pub(super) fn claim(
    settings: &Settings,
    setting: &Setting,
    context: &Context<'_>,
) -> Result<(OutputFolder, Memory), Failure> {
    let usual = || default_path(&format!("{}-explore", setting.scenario().name));
    let out = settings.out.clone().unwrap_or_else(usual);
    let folder = OutputFolder::claim_for_exploration(&out, setting.scenario(), &context.observer)?;
    let memory = Memory::open(&folder, setting, settings.fresh)?;
    Ok((folder, memory))
}

pub(super) struct Search<'a> {
    settings: &'a Settings,
    findings: Findings<'a>,
    memory: Memory,
    /// Known once the timeline with no fault has run, which it does again at each call.
    terms: Option<Terms>,
    /// The timelines and the findings that workers have.
    running: BTreeSet<u64>,
    shrinking: BTreeSet<usize>,
    /// The virtual time that shrinking has taken in this call.
    shrinking_seconds: f64,
    /// Those that wait for an earlier one.
    ended: BTreeMap<u64, Timeline>,
    /// Only findings are left to shrink.
    is_closing: bool,
    began: Instant,
    earlier_seconds: f64,
}

impl<'a> Search<'a> {
    pub fn new(
        settings: &'a Settings,
        setting: &'a Setting,
        folder: &'a OutputFolder,
        memory: Memory,
        context: &'a Context<'a>,
    ) -> Self {
        Self {
            settings,
            findings: Findings {
                setting,
                folder,
                context,
            },
            earlier_seconds: memory.exploration.wall_seconds,
            memory,
            terms: None,
            running: BTreeSet::new(),
            shrinking: BTreeSet::new(),
            shrinking_seconds: 0.0,
            ended: BTreeMap::new(),
            is_closing: false,
            began: Instant::now(),
        }
    }

    /// Runs timelines until the search is to stop.
    pub fn work(
        &mut self,
        workers: &mut dyn Workers,
        progress: &mut dyn FnMut(&Exploration),
    ) -> Result<(), Failure> {
        let mut saved = (Instant::now(), Duration::ZERO);
        while !self.findings.context.control.is_interrupted() && !self.is_over() {
            while workers.room() > 0
                && let Some(job) = self.next_job()
            {
                workers.submit(job);
            }
            let all = workers.collect()?;
            let seconds = self.earlier_seconds + self.began.elapsed().as_secs_f64();
            self.memory.exploration.wall_seconds = seconds;
            all.into_iter().try_for_each(|done| self.take(done))?;
            progress(&self.memory.exploration);
            if self.terms.is_some() && saved.0.elapsed() > SAVE_INTERVAL.max(50 * saved.1) {
                let began = Instant::now();
                self.memory.save(self.findings.folder)?;
                saved = (Instant::now(), began.elapsed());
            }
        }
        Ok(())
    }

    /// Shrinks what is left to shrink, and writes the results.
    pub fn conclude(
        mut self,
        searched: Result<(), Failure>,
        progress: &mut dyn FnMut(&Exploration),
    ) -> Explored {
        let Findings {
            setting,
            folder,
            context,
        } = self.findings;
        (self.is_closing, self.shrinking) = (true, BTreeSet::new());
        let worlds = self.settings.worlds();
        let mut ended = searched.and_then(|()| {
            with_pool(setting, &folder.staging(), worlds, |it| {
                self.work(it, progress)
            })
        });
        if self.terms.is_some() {
            ended = ended.and(self.memory.save(folder));
        }
        let exploration = self.memory.exploration;
        let status = match () {
            () if context.control.is_interrupted() => Ok(Status::Interrupted),
            () if exploration.timelines == 0 => {
                Err(Status::Usage.because("--time ran out before the first timeline had ended"))
            }
            () if exploration.findings.is_empty() => Ok(Status::Success),
            () => Ok(Status::ExpectationMissed),
        };
        Explored {
            exploration,
            out: folder.given().to_owned(),
            status: ended.and(status),
        }
    }

    fn is_over(&self) -> bool {
        if self.is_closing {
            return self.terms.is_none() || self.unshrunk().next().is_none();
        }
        let is_late = self
            .settings
            .time
            .is_some_and(|it| self.began.elapsed() >= it);
        is_late || self.terms.is_some() && self.has_enough()
    }

    fn has_enough(&self) -> bool {
        let exploration = &self.memory.exploration;
        // What fails with no fault would hide all else.
        let stops_at = |timeline| self.settings.first || timeline == 0;
        self.settings
            .runs
            .is_some_and(|it| exploration.timelines >= it)
            || exploration.findings.iter().any(|it| stops_at(it.timeline))
    }

    fn unshrunk(&self) -> impl Iterator<Item = usize> {
        let all = self.memory.exploration.findings.iter().enumerate();
        all.filter(|it| it.1.status == Standing::Unshrunk)
            .map(|it| it.0)
    }

    fn next_job(&mut self) -> Option<Job> {
        let Some((norm, _)) = self.memory.norm.as_ref().filter(|_| self.terms.is_some()) else {
            let (timeline, branch) = (0, Time::ZERO);
            return self.running.insert(timeline).then(|| Job {
                goal: Goal::Run { timeline, branch },
                plan: Plan::new(),
                norm: None,
            });
        };
        let norm = Some(norm.clone());
        let waiting = self.unshrunk().find(|it| !self.shrinking.contains(it));
        // Where one finding soon follows another, shrinking would leave no time to search.
        let has_time = 4.0 * self.shrinking_seconds <= self.memory.exploration.virtual_seconds;
        if let Some(finding) = waiting.filter(|_| has_time || self.is_closing) {
            self.shrinking.insert(finding);
            let case = &self.memory.cases[finding];
            let (digest, plan) = (case.digest.clone(), case.plan.clone());
            let goal = Goal::Shrink { finding, digest };
            return Some(Job { goal, plan, norm });
        }
        let is_new = |it: &u64| !self.running.contains(it) && !self.ended.contains_key(it);
        let (&timeline, (plan, branch)) = self.memory.planned.iter().find(|it| is_new(it.0))?;
        let (goal, plan) = (
            Goal::Run {
                timeline,
                branch: *branch,
            },
            plan.clone(),
        );
        let is_wanted = !self.is_closing && self.settings.runs.is_none_or(|it| timeline < it);
        (is_wanted && self.running.insert(timeline)).then_some(Job { goal, plan, norm })
    }

    fn take(
        &mut self,
        Done {
            goal,
            effort,
            result,
        }: Done,
    ) -> Result<(), Failure> {
        let exploration = &mut self.memory.exploration;
        exploration.virtual_seconds += effort.simulated.as_secs_f64();
        exploration.rewinds += effort.rewinds;
        exploration.rewind_seconds += effort.rewinding.as_secs_f64();
        let (number, timeline) = match (goal, result?) {
            (Goal::Run { timeline, .. }, ended) => (timeline, ended),
            (Goal::Shrink { finding, .. }, shrunk) => {
                self.shrinking_seconds += effort.simulated.as_secs_f64();
                return self.findings.confirm(&mut self.memory, finding, &shrunk);
            }
        };
        self.running.remove(&number);
        if number == 0 && !self.set_norm(&timeline)? {
            return Ok(());
        }
        self.ended.insert(number, timeline);
        while !self.has_enough()
            && let Some(next) = self.ended.remove(&self.memory.exploration.timelines)
        {
            self.learn(next)?;
        }
        Ok(())
    }

    /// Takes the timeline with no fault. Returns whether it is the search's first.
    fn set_norm(&mut self, timeline: &Timeline) -> Result<bool, Failure> {
        let Findings {
            setting,
            folder,
            context,
        } = self.findings;
        if let Some(failing) = timeline
            .failing
            .as_ref()
            .filter(|_| timeline.digest.is_empty())
        {
            return Err(Status::Machine.because(&failing.detail));
        }
        let digest =
            Some(timeline.digest.clone()).filter(|_| timeline.unrepeatable_because.is_empty());
        let is_first = self.memory.norm.is_none();
        let (norm, first) = self
            .memory
            .norm
            .get_or_insert((timeline.norm.clone(), digest.clone()));
        if first.is_some() && digest.is_some() && *first != digest {
            return Err(changed("a file that the guests read", folder));
        }
        let mut terms =
            Terms::new(setting.scenario(), norm.start).map_err(|it| Status::Usage.because(it))?;
        terms.calm = terms.calm.min(norm.end);
        self.terms = Some(terms);
        for (host, name) in &norm.endless {
            let note = format!(
                "with no fault, `{name}` on {host} still runs at {}, so it need not end; set `until` to wait longer",
                norm.end
            );
            context.observer.note(&note);
        }
        if is_first {
            // Only now, so that a scenario that cannot run costs no earlier finding.
            folder.clear_exploration()?;
        }
        Ok(is_first)
    }

    fn learn(&mut self, timeline: Timeline) -> Result<(), Failure> {
        let (memory, terms) = (
            &mut self.memory,
            self.terms.as_ref().expect("the norm is set"),
        );
        let (number, seed) = (memory.exploration.timelines, memory.exploration.seed);
        self.findings.note(memory, number, &timeline)?;
        let exploration = &mut memory.exploration;
        exploration.timelines += 1;
        exploration.unrepeatable_timelines += u64::from(!timeline.unrepeatable_because.is_empty());
        for new in timeline.properties {
            let key = |it: &netlapse_properties::Property| {
                (&it.kind, &it.name).cmp(&(&new.kind, &new.name))
            };
            match exploration.properties.binary_search_by(key) {
                Ok(known) => exploration.properties[known].absorb(new),
                Err(place) => exploration.properties.insert(place, new),
            }
        }
        let branch = memory.planned.remove(&number).map_or(Time::ZERO, |it| it.1);
        // Branches of one that has failed would mostly fail alike.
        if timeline.failing.is_none() {
            let mut dice = Dice::new(seed, &format!("learn/{number}"));
            (memory.frontier).learn(
                terms,
                &mut dice,
                (number, branch),
                timeline.plan,
                &timeline.signs,
            );
        }
        exploration.edges = memory.frontier.edges();
        let (points, known) = (&mut exploration.signs, memory.frontier.signs());
        if points.last().is_none_or(|it| it.1 < known) {
            if points.len() == MOST_POINTS {
                *points = points.iter().copied().step_by(2).collect();
            }
            points.push((number, known));
        }
        let planned = memory.planned.keys().next_back().map_or(number, |&it| it);
        // Further ahead keeps more workers busy, and knows less.
        for number in planned + 1..=number + (number / 8).clamp(4, 1024) {
            let mut dice = Dice::new(seed, &format!("plan/{number}"));
            let next = match self.settings.blind {
                true => (blind(terms, &mut dice), terms.start),
                false => memory.frontier.next(terms, &mut dice),
            };
            memory.planned.insert(number, next);
        }
        Ok(())
    }
}
