//! Threads that each keep a world, and start another when its guests are lost.

use std::fs;
use std::path::Path;
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use netlapse_engine::{Control, Ending, Options, Phase, Session};
use netlapse_units::Time;

use super::job::{Done, Effort, Job, Timeline};
use super::judge;
use super::setting::Setting;
use super::world::World;

/// Where jobs can be sent.
pub trait Workers {
    /// How many more it can start at once.
    fn room(&self) -> usize;
    fn submit(&mut self, job: Job);
    /// Waits a moment, and gives what has been done.
    fn collect(&mut self) -> Result<Vec<Done>, Ending>;
}

const MOMENT: Duration = Duration::from_millis(20);

pub struct Pool<'p> {
    jobs: Sender<Job>,
    done: Receiver<Done>,
    seats: &'p [Mutex<Seat>],
    busy: usize,
    hang_after: Duration,
}

/// What the pool knows of one thread.
#[derive(Default)]
struct Seat {
    control: Arc<Control>,
    /// While it has a job: the virtual time, and since when that has stood still.
    standing: Option<(Time, Instant)>,
    has_hung: bool,
    is_dismissed: bool,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Has `count` worlds for as long as `work` lasts. They keep their hosts' `/out` under `scratch`.
pub fn with_pool<T>(
    setting: &Setting,
    scratch: &Path,
    count: usize,
    work: impl FnOnce(&mut Pool<'_>) -> T,
) -> T {
    let ((jobs, queue), (answers, done)) = (mpsc::channel(), mpsc::channel());
    let (seats, queue) = (
        Vec::from_iter((0..count).map(|_| Mutex::default())),
        Mutex::new(queue),
    );
    thread::scope(|scope| {
        for (number, seat) in seats.iter().enumerate() {
            let worker = Worker {
                setting,
                options: Options {
                    out: scratch.join(number.to_string()),
                    ..setting.options.clone()
                },
                seat,
                queue: &queue,
                answers: answers.clone(),
            };
            scope.spawn(move || worker.serve());
        }
        work(&mut Pool {
            jobs,
            done,
            seats: &seats,
            busy: 0,
            hang_after: setting.hang_after,
        })
    })
}

impl Workers for Pool<'_> {
    fn room(&self) -> usize {
        self.seats.len().saturating_sub(self.busy)
    }

    fn submit(&mut self, job: Job) {
        self.busy += 1;
        self.jobs.send(job).expect("the queue outlives the pool");
    }

    fn collect(&mut self) -> Result<Vec<Done>, Ending> {
        for mut seat in self.seats.iter().map(lock) {
            let progress = seat.control.progress();
            match &mut seat.standing {
                Some(last)
                    if last.0 != progress.virtual_time || progress.phase != Phase::Running =>
                {
                    *last = (progress.virtual_time, Instant::now());
                }
                Some((_, since)) if since.elapsed() > self.hang_after => {
                    seat.has_hung = true;
                    seat.control.interrupt();
                }
                _ => {}
            }
        }
        let first = self.done.recv_timeout(MOMENT).ok();
        let all = Vec::from_iter(first.into_iter().chain(self.done.try_iter()));
        self.busy -= all.len();
        Ok(all)
    }
}

impl Drop for Pool<'_> {
    fn drop(&mut self) {
        for mut seat in self.seats.iter().map(lock) {
            seat.is_dismissed = true;
            seat.control.interrupt();
        }
    }
}

struct Worker<'w> {
    setting: &'w Setting,
    options: Options,
    seat: &'w Mutex<Seat>,
    queue: &'w Mutex<Receiver<Job>>,
    answers: Sender<Done>,
}

/// What a world was doing when it ended.
struct Wreck {
    job: Option<Job>,
    /// As far as it had got, but for the reason.
    timeline: Option<Timeline>,
    effort: Effort,
}

impl Worker<'_> {
    fn serve(&self) {
        while let Some(job) = self.take() {
            let control = Arc::new(Control::new());
            let mut seat = lock(self.seat);
            if seat.is_dismissed {
                return;
            }
            (seat.control, seat.has_hung) = (control.clone(), false);
            drop(seat);
            let mut wreck = Wreck {
                job: Some(job),
                timeline: None,
                effort: Effort::default(),
            };
            let ending = self.live(&control, &mut wreck).unwrap_or_else(|it| it);
            if let Some(job) = wreck.job {
                let result = self.explain(ending, &control, wreck.timeline);
                self.answer(job, wreck.effort, result);
            }
        }
    }

    fn live(&self, control: &Control, wreck: &mut Wreck) -> Result<Ending, Ending> {
        let _ = fs::remove_dir_all(&self.options.out);
        fs::create_dir_all(&self.options.out)?;
        let mut driver = |session: &mut Session| {
            let mut world = World::open(session, self.setting)?;
            while let Some(job) = wreck.job.take() {
                let result = world.work(&job);
                let effort = std::mem::take(&mut world.effort);
                if let Err(ending) = result {
                    let timeline = judge::lost(&world.course, self.setting, world.now());
                    (wreck.job, wreck.timeline, wreck.effort) = (Some(job), Some(timeline), effort);
                    return Err(ending);
                }
                self.answer(job, effort, result);
                wreck.job = (!self.setting.is_blind).then(|| self.take()).flatten();
            }
            // Its guests may be gone, so it has no last window to run.
            Err(Ending::Interrupted)
        };
        let origin = &self.setting.origin;
        Ok(origin
            .execute(&self.options, control, Some(&mut driver))?
            .ending)
    }

    /// A guest that is lost once faults may fall is a finding. Anything else ends the search.
    fn explain(
        &self,
        ending: Ending,
        control: &Control,
        timeline: Option<Timeline>,
    ) -> Result<Timeline, Ending> {
        let why = match ending {
            Ending::Interrupted if lock(self.seat).has_hung => format!(
                "a guest hung: virtual time stood still at {} for {} real seconds",
                control.progress().virtual_time,
                self.setting.hang_after.as_secs()
            ),
            Ending::Failed(why) if why.starts_with("host ") => why,
            ending => return Err(ending),
        };
        let mut timeline = timeline.ok_or_else(|| Ending::Failed(why.clone()))?;
        if let Some(failing) = &mut timeline.failing {
            (failing.cause, failing.detail) = (netlapse_search::mask(&why), why);
        }
        Ok(timeline)
    }

    fn take(&self) -> Option<Job> {
        let job = lock(self.queue).recv().ok();
        lock(self.seat).standing = Some((Time::MAX, Instant::now()));
        job
    }

    fn answer(&self, job: Job, effort: Effort, result: Result<Timeline, Ending>) {
        lock(self.seat).standing = None;
        // Nobody listens once the search has stopped.
        let _ = self.answers.send(Done {
            goal: job.goal,
            effort,
            result,
        });
    }
}
