//! One run of a sweep, in a process of its own.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::num::NonZeroUsize;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};

use netlapse_inputs::{HIDDEN_VARIABLE, own_output};
use netlapse_report::Ending;
use netlapse_report::sweep::Run;
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::process::{self, Pid, Signal};
use serde::Deserialize;

use super::settings::Settings;
use crate::context::Observer;
use crate::folder::{SUMMARY, wait_until_free};
use crate::status::Status;
use crate::words::operand;

pub struct Job {
    /// The arguments that repeat it.
    pub words: Vec<OsString>,
    pub out: PathBuf,
    /// Its row, without results.
    pub blank: Run,
}

/// What a sweep needs of `summary.json`.
#[derive(Deserialize)]
struct Summary {
    ok: bool,
    ending: Ending,
    error: Option<String>,
    digest: Option<String>,
    repeatable: bool,
    virtual_seconds: f64,
    wall_seconds: f64,
    metrics: BTreeMap<String, Option<f64>>,
    metric_problems: BTreeMap<String, String>,
    processes: Vec<Process>,
    #[serde(default)]
    properties: Vec<netlapse_properties::Property>,
    hosts: Vec<Host>,
}

#[derive(Deserialize)]
struct Process {
    host: String,
    name: String,
    ended_seconds: Option<f64>,
    problem: Option<String>,
}

#[derive(Deserialize)]
struct Host {
    name: String,
    setup_problem: Option<String>,
}

impl Summary {
    /// Of several, the earliest, which often causes the others.
    fn first_failure(&self) -> Option<String> {
        let setup = |it: &Host| Some(format!("{}: {}", it.name, it.setup_problem.as_ref()?));
        let end = |it: &Process| it.ended_seconds.unwrap_or(f64::INFINITY);
        let failed = self.processes.iter().filter(|it| it.problem.is_some());
        let first = failed.min_by(|a, b| end(a).total_cmp(&end(b)));
        let describe =
            |it: &Process| Some(format!("{}.{} {}", it.host, it.name, it.problem.as_ref()?));
        let general = self
            .error
            .clone()
            .or_else(|| self.hosts.iter().find_map(setup));
        let broken = || self.properties.iter().find(|it| !it.ok)?.problem.clone();
        general.or_else(|| first.and_then(describe)).or_else(broken)
    }
}

impl Job {
    /// What its folder says of it. An interrupted run has no result.
    pub fn result(&self) -> Option<(Status, Run)> {
        let bytes = fs::read(self.out.join(SUMMARY)).ok()?;
        let mut summary: Summary = serde_json::from_slice(&bytes).ok()?;
        if !summary.ending.is_natural() {
            // Half a run's numbers would spoil the means.
            summary.metrics.values_mut().for_each(|value| *value = None);
        }
        let status = Status::of(summary.ending, summary.ok);
        let run = Run {
            ok: summary.ok,
            error: summary.first_failure(),
            digest: summary.digest,
            repeatable: summary.repeatable,
            virtual_seconds: summary.virtual_seconds,
            wall_seconds: summary.wall_seconds,
            metrics: summary.metrics,
            metric_problems: summary.metric_problems,
            ..self.blank.clone()
        };
        (status != Status::Interrupted).then_some((status, run))
    }

    /// The `inputs` of its summary.
    pub fn inputs(&self) -> Option<String> {
        #[derive(Deserialize)]
        struct Brief {
            inputs: Option<String>,
        }
        let bytes = fs::read(self.out.join(SUMMARY)).ok()?;
        serde_json::from_slice::<Brief>(&bytes).ok()?.inputs
    }

    /// Makes it count as not done.
    pub fn discard(&self) {
        // If this fails, the next sweep is refused for the same reason.
        let _ = fs::remove_file(self.out.join(SUMMARY));
    }

    /// The run dies with the calling thread.
    pub fn start(&self, settings: &Settings, workers: Option<NonZeroUsize>) -> io::Result<Running> {
        // The runs of a sweep that was killed a moment ago may still be dying.
        wait_until_free(&self.out);
        let earlier = self.summary_identity();
        let errors = File::from(memfd_create("errors", MemfdFlags::CLOEXEC)?);
        let mut command = Command::new(&settings.program);
        command.arg0("netlapse").args(&self.words);
        command
            .args(["--quiet", "--of-sweep", "--out"])
            .arg(operand(&self.out));
        command.args(workers.map(|count| format!("--workers={count}")));
        command.args(settings.replace.then_some("--replace"));
        command.env(
            HIDDEN_VARIABLE,
            std::env::join_paths(own_output()).unwrap_or_default(),
        );
        command.stdin(Stdio::null()).stdout(Stdio::null());
        command.stderr(errors.try_clone()?);
        let sweep = process::getpid();
        let tie = move || {
            process::set_parent_process_death_signal(Some(Signal::KILL))?;
            match process::getppid() == Some(sweep) {
                true => Ok(()),
                false => Err(io::ErrorKind::Interrupted.into()),
            }
        };
        // SAFETY: `tie` makes two system calls and allocates nothing.
        let child = unsafe { command.pre_exec(tie) }.spawn()?;
        Ok(Running {
            child,
            errors,
            earlier,
            heard: 0,
            error: None,
        })
    }

    /// The result of a run that has ended with `exit`. What it noted goes to `observer`.
    pub fn finish(
        &self,
        mut running: Running,
        exit: ExitStatus,
        observer: &dyn Observer,
    ) -> (Status, Run) {
        running.pass_on_notes(observer);

        // A run that does not reach time zero leaves an earlier one's summary.
        let is_new = self.summary_identity() != running.earlier;
        self.result().filter(|_| is_new).unwrap_or_else(|| {
            let error = running.error.take();
            let run = Run {
                error: Some(error.unwrap_or_else(|| format!("netlapse ended with {exit}"))),
                ..self.blank.clone()
            };
            match exit.code() == Some(Status::Usage as i32) {
                true => (Status::Usage, run),
                false => (Status::Machine, run),
            }
        })
    }

    fn summary_identity(&self) -> Option<(u64, i64, i64)> {
        let facts = self.out.join(SUMMARY).metadata().ok()?;
        Some((facts.ino(), facts.mtime(), facts.mtime_nsec()))
    }
}

pub struct Running {
    pub child: Child,
    errors: File,
    /// Which summary the folder held before.
    earlier: Option<(u64, i64, i64)>,
    /// The bytes of `errors` that have been read, and the first error among them.
    heard: u64,
    error: Option<String>,
}

impl Running {
    /// Those that it has finished since the last call. A run that stands still may never end.
    pub fn pass_on_notes(&mut self, observer: &dyn Observer) {
        let size = self.errors.metadata().map_or(0, |it| it.len());
        let mut bytes = vec![0; usize::try_from(size.saturating_sub(self.heard)).unwrap_or(0)];
        // The run shares the file's position, so that must not move.
        if self.errors.read_exact_at(&mut bytes, self.heard).is_err() {
            return;
        }
        let whole = bytes
            .iter()
            .rposition(|&it| it == b'\n')
            .map_or(0, |at| at + 1);
        self.heard += whole as u64;
        for line in String::from_utf8_lossy(&bytes[..whole]).lines() {
            if let Some(note) = line.strip_prefix("note: ") {
                observer.note(note);
            } else if let Some(error) = line.strip_prefix("error: ") {
                self.error.get_or_insert_with(|| error.to_owned());
            }
        }
    }
}

impl Drop for Running {
    /// Interrupts a run that has not ended, and waits until it has.
    fn drop(&mut self) {
        if let Ok(None) = self.child.try_wait() {
            let _ = process::kill_process(Pid::from_child(&self.child), Signal::TERM);
            let _ = self.child.wait();
        }
    }
}
