//! The processes that the engine asked for, and their readiness probes.

use std::os::fd::{AsFd, OwnedFd};
use std::time::{Duration, Instant};

use netlapse_agent::{Health, Manner, Probe, Process, ProcessId, Report, Status};
use rustix::fs::{CWD, FileType, Mode, OFlags};
use rustix::io::Errno;
use rustix::process::{Pid, Signal};

use crate::environment::Environment;
use crate::failure::{Context, Failure, Result};
use crate::kernel::{Control, OUTPUT_MAJOR};
use crate::oom::OomLog;
use crate::ports;
use crate::root::OUTPUT_DEVICES;
use crate::spawn::{Handles, Space};

pub struct Processes {
    environment: Environment,
    running: Vec<Running>,
    oom: OomLog,
}

struct Running {
    id: ProcessId,
    pid: Pid,
    /// Until the process is ready.
    watch: Option<Watch>,
}

struct Watch {
    probe: Probe,
    environment: Environment,
    since: Instant,
    state: State,
    health: Option<Health>,
    /// When the command that is asking has run out of time.
    deadline: Option<Instant>,
    space: Space,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Due(Instant),
    Asking(Pid),
}

impl Processes {
    pub fn new(environment: Environment) -> Self {
        Self {
            environment,
            running: Vec::new(),
            oom: OomLog::default(),
        }
    }

    pub fn environment(&self) -> &Environment {
        &self.environment
    }

    pub fn start(&mut self, process: Process, manner: &Manner, control: &Control) -> Report {
        let id = process.id;
        report_start(id, self.try_start(process, manner, control))
    }

    /// Takes charge of a process that another part of the agent has tried to start.
    pub fn adopt(&mut self, id: ProcessId, started: Result<Pid>) -> Report {
        if let Ok(pid) = started {
            let watch = None;
            self.running.push(Running { id, pid, watch });
        }
        report_start(id, started)
    }

    fn try_start(&mut self, process: Process, manner: &Manner, control: &Control) -> Result<Pid> {
        if let Some(cwd) = process.cwd.as_ref().filter(|_| manner.makes_cwd) {
            // Entering it will tell what is wrong.
            let _ = std::fs::create_dir_all(cwd);
        }
        let (id, user) = (process.id, process.user.as_deref());
        let environment = self.environment.with(process.env, process.cwd, user)?;
        let stdin = open_null()?;
        let stdout = open_output(process.stdout)?;
        let stderr = open_output(process.stderr)?;
        let stdio = [stdin.as_fd(), stdout.as_fd(), stderr.as_fd()];
        let mut handles = Handles::from(stdio);
        handles.stoppable = process.stoppable.then_some(control);
        handles.space = if manner.is_pid1 {
            Space::New
        } else {
            Space::Host
        };
        let pid = environment.run(&process.command, handles)?;
        let space = if manner.is_pid1 {
            Space::Of(pid)
        } else {
            Space::Host
        };
        let watch =
            (process.probe).map(|probe| Watch::new(probe, environment, manner.health, space));
        self.running.push(Running { id, pid, watch });
        Ok(pid)
    }

    pub fn is_running(&self, id: ProcessId) -> bool {
        self.running.iter().any(|process| process.id == id)
    }

    /// For the processes that start from now on.
    pub fn add_variables(&mut self, variables: Vec<(String, String)>) {
        self.environment.add(variables);
    }

    pub fn signal(&self, id: ProcessId, signal: u8) {
        let process = self.running.iter().find(|process| process.id == id);
        if let Some(process) = process {
            // SAFETY: this passes only numbers.
            unsafe { libc::killpg(process.pid.as_raw_nonzero().get(), signal.into()) };
        }
    }

    /// Spares the rest of its group.
    pub fn signal_leader(&self, id: ProcessId, signal: u8) {
        if let Some(process) = self.running.iter().find(|process| process.id == id) {
            // SAFETY: this passes only numbers.
            unsafe { libc::kill(process.pid.as_raw_nonzero().get(), signal.into()) };
        }
    }

    /// Takes note of any child's end: a process's, a probe's or an orphan's.
    pub fn ended(&mut self, pid: Pid, status: Status) -> Option<Report> {
        let Some(index) = self.running.iter().position(|process| process.pid == pid) else {
            let mut running = self.running.iter_mut();
            let asker = running.find(|process| process.state() == Some(State::Asking(pid)))?;
            return asker.answer(status == Status::Exit(0));
        };
        let process = self.running.remove(index);
        if let Some(State::Asking(probe)) = process.state() {
            let _ = rustix::process::kill_process_group(probe, Signal::KILL);
        }
        Some(Report::Ended {
            id: process.id,
            status,
            out_of_memory: self.oom.explains(pid, status),
        })
    }

    pub fn until_next_probe(&self) -> Option<Duration> {
        let due = self.running.iter().filter_map(Running::due).min()?;
        Some(due.saturating_duration_since(Instant::now()))
    }

    /// Tries the probes that are due.
    pub fn probe(&mut self) -> Result<Vec<Report>> {
        let mut reports = Vec::new();
        for process in &mut self.running {
            if process.due().is_some_and(|due| due <= Instant::now()) {
                reports.extend(process.ask()?);
            }
        }
        Ok(reports)
    }
}

impl Running {
    fn state(&self) -> Option<State> {
        self.watch.as_ref().map(|watch| watch.state)
    }

    fn due(&self) -> Option<Instant> {
        match self.state()? {
            State::Due(time) => Some(time),
            State::Asking(_) => self.watch.as_ref()?.deadline,
        }
    }

    fn ask(&mut self) -> Result<Option<Report>> {
        let Some(watch) = &mut self.watch else {
            return Ok(None);
        };
        match (&watch.probe, watch.state) {
            (_, State::Asking(late)) => {
                let _ = rustix::process::kill_process_group(late, Signal::KILL);
                watch.deadline = None;
                Ok(None)
            }
            (&Probe::Port(port), _) => Ok(self.answer(ports::is_served(port))),
            (Probe::Command(command), _) => {
                let null = open_null()?;
                let mut handles = Handles::from([null.as_fd(); 3]);
                handles.space = watch.space;
                let pid = match watch.environment.run(command, handles) {
                    Err(_) if watch.health.is_some() => return Ok(self.answer(false)),
                    pid => pid.map_err(|failure| {
                        Failure::refused(format_args!("a `ready` command {}", failure.cause))
                    })?,
                };
                let timeout = watch.health.and_then(|it| it.timeout);
                watch.deadline = timeout.map(|it| Instant::now() + Duration::from_nanos(it));
                watch.state = State::Asking(pid);
                Ok(None)
            }
        }
    }

    fn answer(&mut self, ready: bool) -> Option<Report> {
        if ready {
            self.watch = None;
            return Some(Report::Ready { id: self.id });
        }
        self.watch.as_mut()?.rest(Instant::now());
        None
    }
}

impl Watch {
    fn new(probe: Probe, environment: Environment, health: Option<Health>, space: Space) -> Self {
        let since = Instant::now();
        let mut watch = Self {
            state: State::Due(since),
            probe,
            environment,
            since,
            health,
            deadline: None,
            space,
        };
        watch.rest(since);
        watch
    }

    fn rest(&mut self, now: Instant) {
        let every = self
            .health
            .and_then(|it| it.every)
            .map(Duration::from_nanos);
        self.state = State::Due(now + every.unwrap_or(pause(&self.probe, now - self.since)));
    }
}

fn report_start(id: ProcessId, started: Result<Pid>) -> Report {
    match started {
        Ok(pid) => Report::Started {
            id,
            pid: pid.as_raw_nonzero().get().cast_unsigned(),
        },
        Err(Failure { cause, .. }) => Report::NotStarted { id, cause },
    }
}

/// A share of the time waited so far: quick daemons are seen quickly, and slow ones cheaply.
fn pause(probe: &Probe, waited: Duration) -> Duration {
    let (share, least) = match probe {
        Probe::Port(_) => (waited / 8, Duration::from_millis(1)),
        Probe::Command(_) => (waited / 4, Duration::from_millis(10)),
    };
    share.clamp(least, Duration::from_secs(1))
}

pub fn open_null() -> Result<OwnedFd> {
    let null = rustix::fs::open("/dev/null", OFlags::RDWR | OFlags::CLOEXEC, Mode::empty());
    null.or_broken("open /dev/null")
}

/// Makes the device that writes to an output stream.
pub fn make_output(path: &str, stream: u16) -> rustix::io::Result<()> {
    let device = rustix::fs::makedev(OUTPUT_MAJOR, stream.into());
    match rustix::fs::mknodat(CWD, path, FileType::CharacterDevice, Mode::WUSR, device) {
        Err(Errno::EXIST) => {}
        outcome => outcome?,
    }
    // Opening /dev/stdout checks the node's mode anew, and the umask would have trimmed it.
    rustix::fs::chmod(path, Mode::from_raw_mode(0o666))
}

fn open_output(stream: u16) -> Result<OwnedFd> {
    let open = || {
        let path = format!("{OUTPUT_DEVICES}/{stream}");
        make_output(&path, stream)?;
        rustix::fs::open(&path, OFlags::WRONLY | OFlags::CLOEXEC, Mode::empty())
    };
    open().or_broken(format_args!("open output stream {stream}"))
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use netlapse_agent::Command;

    use super::*;

    /// Beyond the kernel's highest, so that no signal can reach a real process.
    fn pid(number: i32) -> Pid {
        Pid::from_raw((1 << 23) + number).unwrap()
    }

    /// Process 5, with pid 1, whose probe is running with pid 2.
    fn being_probed() -> Processes {
        let environment = Environment::new(Path::new("/"), Vec::new());
        let probe = Probe::Command(Command::Shell("true".to_owned()));
        let mut watch = Watch::new(probe, environment.clone(), None, Space::Host);
        watch.state = State::Asking(pid(2));
        let mut processes = Processes::new(environment);
        processes.running.push(Running {
            id: 5,
            pid: pid(1),
            watch: Some(watch),
        });
        processes
    }

    #[test]
    fn a_passing_probe_reports_once_and_sets_no_timer() {
        let mut processes = being_probed();
        assert_eq!(processes.ended(pid(3), Status::Exit(0)), None);
        let ready = Some(Report::Ready { id: 5 });
        assert_eq!(processes.ended(pid(2), Status::Exit(0)), ready);
        assert_eq!(processes.ended(pid(2), Status::Exit(0)), None);
        assert_eq!(processes.until_next_probe(), None);
    }

    #[test]
    fn a_failing_probe_is_tried_again() {
        let mut processes = being_probed();
        assert_eq!(processes.until_next_probe(), None);
        assert_eq!(processes.ended(pid(2), Status::Exit(1)), None);
        assert!(processes.until_next_probe().is_some());
    }

    #[test]
    fn an_ended_process_never_becomes_ready() {
        let mut processes = being_probed();
        let ended = Report::Ended {
            id: 5,
            status: Status::Exit(4),
            out_of_memory: false,
        };
        assert_eq!(processes.ended(pid(1), Status::Exit(4)), Some(ended));
        assert_eq!(processes.ended(pid(2), Status::Exit(0)), None);
    }

    #[test]
    fn probes_back_off_to_once_a_second() {
        let after = |ms| pause(&Probe::Port(80), Duration::from_millis(ms)).as_millis();
        assert_eq!([0, 800, 60_000].map(after), [1, 100, 1000]);
    }
}
