//! Shows how a kernel build or a run is getting on.

use std::any::Any;
use std::collections::VecDeque;
use std::panic;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use netlapse_engine::{Phase, Progress, Standstill};
use netlapse_kernel::Observer;
use netlapse_report::text::{seconds, speed};
use netlapse_session::{Context, Rescue, Status};

use crate::signals::CONTROL;
use crate::terminal::{StatusLine, interject, tell};

const REDRAW: Duration = Duration::from_millis(250);
/// Without a terminal, a long build still shows a sign of life this often.
const LOG_INTERVAL: Duration = Duration::from_secs(60);
/// The speed shown is the mean over this many redraws.
const SPEED_SAMPLES: usize = 8;

/// Announces a kernel build's steps, even when quiet: a silent build would pass for a hang.
pub struct BuildProgress {
    quiet: bool,
    line: Option<StatusLine>,
    step_began: Instant,
    last_shown: Instant,
}

impl BuildProgress {
    pub fn new(quiet: bool) -> Self {
        Self {
            quiet,
            line: StatusLine::new(),
            step_began: Instant::now(),
            last_shown: Instant::now(),
        }
    }

    fn say(&mut self, text: &str) {
        if let Some(line) = &mut self.line {
            line.erase();
        }
        tell(&format!("netlapse: {text}\n"));
    }
}

impl Observer for BuildProgress {
    fn step(&mut self, what: &str) {
        self.say(what);
        self.step_began = Instant::now();
        self.last_shown = self.step_began;
    }

    fn notice(&mut self, text: &str) {
        self.say(&format!("note: {text}"));
    }

    fn keep_going(&mut self, files: usize) -> bool {
        let interval = self.line.as_ref().map_or(LOG_INTERVAL, |_| REDRAW);
        if !self.quiet && self.last_shown.elapsed() >= interval {
            self.last_shown = Instant::now();
            let elapsed = self.step_began.elapsed().as_secs();
            let mut text = format!("  {}:{:02}", elapsed / 60, elapsed % 60);
            if files > 0 {
                text += &format!(", {files} files");
            }
            match &mut self.line {
                Some(line) => line.show(&text),
                None => tell(&format!("{text}\n")),
            }
        }
        !CONTROL.is_interrupted()
    }
}

/// The context of the process's one run.
pub fn context(quiet: bool) -> Context<'static> {
    Context {
        control: &CONTROL,
        observer: Arc::new(Terminal { quiet }),
    }
}

struct Terminal {
    quiet: bool,
}

impl netlapse_session::Observer for Terminal {
    fn note(&self, text: &str) {
        interject("note", text);
    }

    fn kernel_build(&self) -> Box<dyn Observer> {
        Box::new(BuildProgress::new(self.quiet))
    }

    fn watch(&self, hosts: usize) -> Box<dyn Any> {
        let line = StatusLine::new().filter(|_| !self.quiet);
        Box::new(line.map(|line| Watch::start(line, hosts)))
    }

    /// Makes a bug in netlapse end like any other failure: with a summary and its exit status.
    fn guard(&self, rescue: Rescue) {
        let describe = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            describe(panic);
            rescue(format!("netlapse {panic}"));
            // SAFETY: `_exit` has no preconditions. Unlike `exit`, it runs nothing under other threads.
            unsafe { libc::_exit(Status::Machine as i32) }
        }));
    }
}

/// Shows the engine's progress until it is dropped.
struct Watch(Option<(Sender<()>, JoinHandle<()>)>);

impl Watch {
    fn start(mut line: StatusLine, hosts: usize) -> Self {
        let (working, ended) = mpsc::channel();
        let drawer = thread::spawn(move || {
            let start = Instant::now();
            let mut meter = Meter::default();
            // Dropping the sender ends the wait at once.
            while ended.recv_timeout(REDRAW) == Err(RecvTimeoutError::Timeout) {
                let (progress, wall) = (CONTROL.progress(), start.elapsed());
                let usual = meter.describe(progress, hosts, wall);
                let standstill = CONTROL.standstills().current();
                line.show(&standstill.map_or(usual, |it| describe_standstill(&it, progress)));
            }
        });
        Self(Some((working, drawer)))
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        if let Some((working, drawer)) = self.0.take() {
            drop(working);
            let _ = drawer.join();
        }
    }
}

/// The culprit comes first, as a narrow terminal cuts the line short.
fn describe_standstill(standstill: &Standstill, progress: Progress) -> String {
    format!(
        "still for {} s at {}: {} (`{}`) {}",
        standstill.wall_seconds,
        seconds(progress.virtual_time.as_secs_f64()),
        standstill.process,
        standstill.command,
        standstill.reason
    )
}

/// Recent readings of virtual and wall time, in seconds.
#[derive(Default)]
struct Meter(VecDeque<(f64, f64)>);

impl Meter {
    fn describe(&mut self, progress: Progress, hosts: usize, wall: Duration) -> String {
        let (now, wall) = (progress.virtual_time.as_secs_f64(), wall.as_secs_f64());
        let (then, wall_then) = self.0.front().copied().unwrap_or_default();
        self.0.push_back((now, wall));
        if self.0.len() > SPEED_SAMPLES {
            self.0.pop_front();
        }
        match progress.phase {
            Phase::Booting => "booting".to_owned(),
            Phase::Starting => format!("starting hosts: {} of {hosts}", progress.hosts_started),
            Phase::Running => format!(
                "virtual time {}, {}, {wall:.0} s elapsed",
                seconds(now),
                speed(now - then, wall - wall_then)
            ),
            Phase::Stopping => "stopping".to_owned(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_speed_is_the_recent_one() {
        let mut meter = Meter::default();
        let mut line = String::new();
        // An idle hour passes at once, and then the run slows to half of real time.
        for wall in (2..=40).step_by(2) {
            let progress = Progress {
                phase: Phase::Running,
                hosts_started: 2,
                virtual_time: format!("{}s", 3_580 + wall / 2).parse().unwrap(),
            };
            line = meter.describe(progress, 2, Duration::from_secs(wall));
        }
        assert_eq!(
            line,
            "virtual time 60.00 min, 0.50x real time, 40 s elapsed"
        );
    }
}
