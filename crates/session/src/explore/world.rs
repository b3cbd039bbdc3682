//! One run that plays timeline after timeline, each from the latest mark that it shares with them.

use std::time::{Duration, Instant};

use netlapse_engine::{Ending, Mark, Session};
use netlapse_search::{Plan, Terms, shrink};
use netlapse_units::Time;

use super::course::{Course, Next, TICK};
use super::job::{Effort, Goal, Job, Norm, Timeline};
use super::judge::judge;
use super::queue::Queue;
use super::setting::Setting;

/// Beyond the first mark. No result depends on which marks there are.
const MOST_BYTES: usize = 512 << 20;
const MOST_MARKS: usize = 16;

/// Marks may cost as much time as they have saved, and this part of the rest.
const VENTURE: u32 = 100;

struct Waypoint {
    time: Time,
    /// The real time that it takes to get here from the first.
    worth: Duration,
    mark: Mark,
    course: Course,
}

pub struct World<'w, 'r, 'a> {
    session: &'w mut Session<'r, 'a>,
    setting: &'w Setting,
    terms: Terms,
    opening: Option<String>,
    /// The one where faults begin, and then the others, most recently used last.
    waypoints: Vec<Waypoint>,
    /// What the last mark took, and what further ones may.
    marking: Duration,
    credit: Duration,
    /// Nothing has happened since the first of them.
    is_fresh: bool,
    pub course: Course,
    pub effort: Effort,
}

impl<'w, 'r, 'a> World<'w, 'r, 'a> {
    /// Takes a run at time zero.
    pub fn open(session: &'w mut Session<'r, 'a>, setting: &'w Setting) -> Result<Self, Ending> {
        let course = Course::open(session, setting)?;
        let (start, preview) = (session.now(), session.preview());
        Ok(Self {
            terms: Terms::new(setting.scenario(), start).map_err(Ending::Refused)?,
            opening: Some(preview.digest).filter(|_| preview.unrepeatable_because.is_empty()),
            session,
            setting,
            waypoints: Vec::new(),
            marking: Duration::ZERO,
            credit: Duration::ZERO,
            is_fresh: true,
            course,
            effort: Effort {
                simulated: start.since_zero(),
                ..Effort::default()
            },
        })
    }

    pub fn now(&self) -> Time {
        self.session.now()
    }

    pub fn work(&mut self, job: &Job) -> Result<Timeline, Ending> {
        let norm = job.norm.as_ref();
        if let (Some(own), Some(first)) = (&self.opening, norm.and_then(|it| it.opening.as_ref()))
            && own != first
        {
            return Err(Ending::Refused(format!(
                "the run is no longer the same by {}, before any fault: a file or a machine differs",
                self.terms.start
            )));
        }
        let is_used_once = self.setting.is_blind && matches!(job.goal, Goal::Run { .. });
        if self.waypoints.is_empty() && (!is_used_once || self.course.has_test_commands()) {
            self.mark(Duration::ZERO)?;
        }
        match &job.goal {
            &Goal::Run { branch, .. } => self.play(&job.plan, branch, norm),
            Goal::Shrink { digest, .. } => self.shrink(&job.plan, digest, norm),
        }
    }

    /// A timeline that comes out otherwise than before is left as it is.
    fn shrink(
        &mut self,
        plan: &Plan,
        digest: &str,
        norm: Option<&Norm>,
    ) -> Result<Timeline, Ending> {
        // Its timelines differ little from one another, so marks are sure to pay.
        self.credit += self.marking * 4;
        let mut best = self.play(plan, plan.first().map_or(Time::ZERO, |it| it.at), norm)?;
        let cause = |it: &Timeline| it.failing.as_ref().map(|it| it.cause.clone());
        let wanted = cause(&best);
        if best.digest != digest || wanted.is_none() {
            return Ok(best);
        }
        shrink(&self.terms.clone(), best.plan.clone(), |known, plan| {
            let shared = known.iter().zip(plan).take_while(|(a, b)| a == b).count();
            let timeline = self.play(plan, known[shared].at, norm)?;
            let fails = cause(&timeline) == wanted && timeline.unrepeatable_because.is_empty();
            if fails {
                best = timeline;
            }
            Ok::<_, Ending>(fails.then(|| best.plan.clone()))
        })?;
        Ok(best)
    }

    fn play(&mut self, plan: &Plan, branch: Time, norm: Option<&Norm>) -> Result<Timeline, Ending> {
        let saved = self.go_back(plan)?;
        self.credit += saved;
        let (began, from, setting) = (Instant::now(), self.now(), self.setting);
        let mut queue = Queue(plan[self.course.faults.len()..].to_vec());
        let next = loop {
            let now = self.now();
            if (now..now + TICK).contains(&branch)
                && now > from
                && self.marking < self.credit.min(began.elapsed())
            {
                self.mark(saved + began.elapsed())?;
            }
            (self.course).advance(self.session, setting, &mut queue, now + TICK)?;
            match (self.course).tick(self.session, setting, (&self.terms, norm), &queue.0)? {
                Next::GoOn => {}
                next => break next,
            }
        };
        self.effort.simulated += self.now() - from;
        self.credit += began.elapsed() / VENTURE;
        if let Next::Instead(plan) = next {
            return self.play(&plan, branch, norm);
        }
        let outcome = self.session.conclude()?;
        let own = || Norm {
            start: self.terms.start,
            end: outcome.virtual_time,
            opening: self.opening.clone(),
            endless: self.course.unended.clone(),
        };
        let norm = norm.cloned().unwrap_or_else(own);
        judge(&self.course, self.session, setting, (outcome, norm))
    }

    /// Returns the worth of the mark that it has gone to.
    fn go_back(&mut self, plan: &Plan) -> Result<Duration, Ending> {
        if std::mem::take(&mut self.is_fresh) {
            return Ok(Duration::ZERO);
        }
        let fits = |it: &Waypoint| {
            plan[..plan.partition_point(|fault| fault.at < it.time)] == it.course.faults
        };
        let fitting = (0..self.waypoints.len()).filter(|&it| fits(&self.waypoints[it]));
        let mut index = fitting
            .max_by_key(|&it| self.waypoints[it].time)
            .expect("the first fits");
        if index > 0 {
            self.waypoints[index..].rotate_left(1);
            index = self.waypoints.len() - 1;
        }
        let (began, waypoint) = (Instant::now(), &self.waypoints[index]);
        self.course.clone_from(&waypoint.course);
        self.session.rewind(&waypoint.mark)?;
        self.effort.rewinds += 1;
        self.effort.rewinding += began.elapsed();
        Ok(waypoint.worth)
    }

    fn mark(&mut self, worth: Duration) -> Result<(), Ending> {
        let began = Instant::now();
        let mark = self
            .session
            .mark(self.waypoints.first().map(|it| &it.mark))?;
        self.marking = began.elapsed();
        self.credit = self.credit.saturating_sub(self.marking);
        self.waypoints.push(Waypoint {
            time: self.now(),
            worth,
            mark,
            course: self.course.clone(),
        });
        let bytes = |all: &[Waypoint]| all[1..].iter().map(|it| it.mark.own_bytes()).sum::<usize>();
        while self.waypoints.len() > MOST_MARKS || bytes(&self.waypoints) > MOST_BYTES {
            self.waypoints.remove(1);
        }
        Ok(())
    }
}
