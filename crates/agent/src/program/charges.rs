//! Processes that start again when they end, or that must be stopped with care.

use std::time::{Duration, Instant};

use netlapse_agent::{Manner, Process, ProcessId, Report, Restart, Status};

use crate::kernel::Control;
use crate::processes::Processes;

// As under Docker, all four.
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// After a life as long as this, the pauses start afresh.
const LONG_LIFE: Duration = Duration::from_secs(10);
/// A PID 1 ignores any signal that it has no handler for, so SIGKILL follows.
const GRACE: Duration = Duration::from_secs(10);

const SIGKILL: u8 = 9;

#[derive(Default)]
pub struct Charges(Vec<Charge>);

struct Charge {
    process: Process,
    manner: Manner,
    started: Instant,
    /// Before its next start.
    pause: Duration,
    /// How it last ended, while it waits to start again.
    end: Option<Report>,
    /// When it is to start again if it has ended, and else to be killed.
    due: Option<Instant>,
    /// A fault wants it started again, this long after its end.
    revival: Option<Duration>,
}

impl Charges {
    pub fn start(
        &mut self,
        process: Process,
        manner: Manner,
        processes: &mut Processes,
        control: &Control,
    ) -> Report {
        let report = processes.start(process.clone(), &manner, control);
        self.adopt(process, manner);
        self.review(report)
    }

    fn adopt(&mut self, process: Process, manner: Manner) {
        let (started, pause) = (Instant::now(), FIRST_PAUSE);
        self.0.push(Charge {
            process,
            manner,
            started,
            pause,
            end: None,
            due: None,
            revival: None,
        });
    }

    /// Signals a running process, which `revival` starts again whatever its own policy.
    pub fn kill(
        &mut self,
        process: Process,
        manner: Manner,
        signal: u8,
        revival: Option<Duration>,
        processes: &Processes,
    ) {
        let id = process.id;
        if !processes.is_running(id) {
            return;
        } else if self.position(id).is_none() {
            self.adopt(process, manner);
        }
        let own = self.0.iter_mut().filter(|it| it.process.id == id);
        own.for_each(|it| it.revival = revival.or(it.revival));
        processes.signal(id, signal);
    }

    /// What the engine is to hear in place of a report about any process.
    pub fn review(&mut self, report: Report) -> Report {
        let (Report::Ready { id } | Report::NotStarted { id, .. } | Report::Ended { id, .. }) =
            report
        else {
            return report;
        };
        let Some(index) = self.position(id) else {
            return report;
        };
        let charge = &mut self.0[index];
        match (&report, charge.manner.restart) {
            (Report::Ready { .. }, _) => charge.process.probe = None,
            (
                &Report::Ended {
                    status,
                    out_of_memory,
                    ..
                },
                policy,
            ) if charge.revival.is_some()
                || policy.is_some_and(|it| it == Restart::Always || status != Status::Exit(0)) =>
            {
                if charge.started.elapsed() >= LONG_LIFE {
                    charge.pause = FIRST_PAUSE;
                }
                let pause = charge.revival.take().unwrap_or(charge.pause);
                (charge.due, charge.end) = (Some(Instant::now() + pause), Some(report));
                charge.pause = LONGEST_PAUSE.min(2 * charge.pause);
                return Report::Resting {
                    id,
                    status,
                    out_of_memory,
                };
            }
            _ => drop(self.0.remove(index)),
        }
        report
    }

    /// One that was waiting to start again has now ended for good.
    pub fn stop(&mut self, id: ProcessId, signal: u8, processes: &Processes) -> Option<Report> {
        let index = self.position(id)?;
        let charge = &mut self.0[index];
        if charge.end.is_some() {
            return self.0.remove(index).end;
        }
        (charge.manner.restart, charge.revival) = (None, None);
        if charge.manner.is_pid1 {
            charge.due = Some(Instant::now() + GRACE);
            processes.signal_leader(id, signal);
        } else {
            processes.signal(id, signal);
        }
        None
    }

    pub fn until_next(&self) -> Option<Duration> {
        let due = self.0.iter().filter_map(|it| it.due).min()?;
        Some(due.saturating_duration_since(Instant::now()))
    }

    /// Does what is due.
    pub fn act(&mut self, processes: &mut Processes, control: &Control) -> Vec<Report> {
        let mut reports = Vec::new();
        for charge in &mut self.0 {
            if charge.due.take_if(|due| *due <= Instant::now()).is_none() {
                continue;
            }
            if charge.end.take().is_some() {
                charge.started = Instant::now();
                reports.push(processes.start(charge.process.clone(), &charge.manner, control));
            } else {
                processes.signal_leader(charge.process.id, SIGKILL);
            }
        }
        reports
    }

    fn position(&self, id: ProcessId) -> Option<usize> {
        self.0.iter().position(|it| it.process.id == id)
    }
}
