//! Relays between the engine and the pipes or terminal of each command that a user runs.

use std::collections::VecDeque;
use std::os::fd::{AsFd, OwnedFd};
use std::time::Duration;

use netlapse_agent::{Activity, ActivityKind, Exec, Handling, MAX_MESSAGE, ProcessId, Report};
use rustix::event::{PollFd, PollFlags};
use rustix::io::{Errno, ioctl_fionbio};
use rustix::process::Pid;

use crate::failure::{Context, Result};
use crate::kernel::Control;
use crate::processes::Processes;
use crate::spawn::{Handles, Space};
use crate::terminal::{END_OF_FILE, Terminal};

/// Leaves room for a report's framing.
const CHUNK: usize = MAX_MESSAGE - 64;

/// The most that a pipe can be made to hold. A child that writes on cannot hold back an `Ended`.
const LAST_CHUNKS: usize = (1 << 20) / CHUNK + 1;

#[derive(Default)]
pub struct Commands(Vec<Relay>);

struct Relay {
    id: ProcessId,
    input: Option<OwnedFd>,
    unwritten: VecDeque<u8>,
    /// How many bytes the engine has sent.
    received: u64,
    input_ends: bool,
    /// Standard output and error, until their last writer is gone.
    outputs: [Option<OwnedFd>; 2],
    terminal: Option<Terminal>,
}

impl Commands {
    pub fn handle(
        &mut self,
        id: ProcessId,
        handling: Handling,
        processes: &mut Processes,
        control: &Control,
    ) -> Result<()> {
        let relay = self.0.iter_mut().find(|relay| relay.id == id);
        match (handling, relay) {
            (Handling::Start(exec), _) => {
                let started = Relay::start(id, *exec, processes, control).map(|(relay, pid)| {
                    self.0.push(relay);
                    pid
                });
                return control.send(&processes.adopt(id, started));
            }
            (_, None) => {}
            (Handling::Input(bytes), Some(relay)) => {
                relay.received += bytes.len() as u64;
                relay.unwritten.extend(bytes);
            }
            (Handling::EndInput, Some(relay)) => match relay.terminal {
                Some(_) => relay.unwritten.push_back(END_OF_FILE),
                None => relay.input_ends = true,
            },
            (Handling::Resize(window), Some(relay)) => {
                relay.terminal.iter_mut().for_each(|it| it.resize(window));
            }
        }
        Ok(())
    }

    /// What to wait for.
    pub fn sources(&self) -> impl Iterator<Item = PollFd<'_>> {
        self.0.iter().flat_map(|relay| {
            let input = relay.input.iter().filter(|_| !relay.unwritten.is_empty());
            let outputs = relay.outputs.iter().flatten();
            let outputs = outputs.map(|fd| PollFd::new(fd, PollFlags::IN));
            outputs.chain(input.map(|fd| PollFd::new(fd, PollFlags::OUT)))
        })
    }

    pub fn until_next_look(&self) -> Option<Duration> {
        let terminals = self.0.iter().filter_map(|relay| relay.terminal.as_ref());
        terminals.filter_map(Terminal::until_next_look).min()
    }

    /// Moves what can be moved without waiting.
    pub fn relay(&mut self, control: &Control) -> Result<()> {
        for relay in &mut self.0 {
            relay.feed(control)?;
            relay.collect(control)?;
            if relay.unwritten.is_empty() && relay.terminal.as_mut().is_some_and(Terminal::look) {
                relay.report(control, ActivityKind::Prompting(relay.received))?;
            }
        }
        self.0
            .retain(|relay| relay.input.is_some() || relay.outputs.iter().any(Option::is_some));
        Ok(())
    }

    /// Passes on the last output of a command that has ended.
    pub fn end(&mut self, id: ProcessId, control: &Control) -> Result<()> {
        let Some(relay) = self.0.iter_mut().find(|relay| relay.id == id) else {
            return Ok(());
        };
        (relay.input, relay.terminal) = (None, None);
        for _ in 0..LAST_CHUNKS {
            if !relay.collect(control)? {
                break;
            }
        }
        Ok(())
    }
}

impl Relay {
    fn start(
        id: ProcessId,
        exec: Exec,
        processes: &Processes,
        control: &Control,
    ) -> Result<(Self, Pid)> {
        let host = processes.environment();
        let environment = host.with(exec.env, exec.cwd, exec.user.as_deref())?;
        let run = |stdio| {
            let handles = Handles {
                space: Space::Host,
                stdio,
                stoppable: Some(control),
                is_terminal: exec.terminal.is_some(),
            };
            environment.run(&exec.command, handles)
        };
        let (pid, input, outputs, terminal) = match exec.terminal {
            Some(window) => {
                let terminal = Terminal::open(window).or_broken("open a terminal")?;
                let master = || terminal.master().or_broken("open a terminal");
                let (input, output) = (master()?, master()?);
                let pid = run([terminal.slave(); 3])?;
                (pid, input, [Some(output), None], Some(terminal))
            }
            None => {
                let (stdin, input) = pipe(1)?;
                let ((output, stdout), (errors, stderr)) = (pipe(0)?, pipe(0)?);
                let pid = run([stdin.as_fd(), stdout.as_fd(), stderr.as_fd()])?;
                (pid, input, [Some(output), Some(errors)], None)
            }
        };
        let relay = Self {
            id,
            input: Some(input),
            unwritten: VecDeque::new(),
            received: 0,
            input_ends: false,
            outputs,
            terminal,
        };
        Ok((relay, pid))
    }

    fn feed(&mut self, control: &Control) -> Result<()> {
        if !self.unwritten.is_empty() {
            let next = self.unwritten.as_slices().0;
            match self.input.as_ref().map(|fd| rustix::io::write(fd, next)) {
                Some(Ok(count)) => drop(self.unwritten.drain(..count)),
                Some(Err(Errno::AGAIN | Errno::INTR)) => {}
                // Nobody reads it.
                Some(Err(_)) | None => self.unwritten.clear(),
            }
            self.terminal.iter_mut().for_each(Terminal::stir);
            if self.unwritten.is_empty() {
                self.report(control, ActivityKind::Fed(self.received))?;
            }
        }
        if self.input_ends && self.unwritten.is_empty() {
            self.input = None;
        }
        Ok(())
    }

    /// Passes on a chunk of each output. Returns whether there was any.
    fn collect(&mut self, control: &Control) -> Result<bool> {
        let mut any = false;
        for is_error in [false, true] {
            let output = &mut self.outputs[usize::from(is_error)];
            let Some(fd) = output else { continue };
            let mut bytes = Vec::with_capacity(CHUNK);
            match rustix::io::read(fd, rustix::buffer::spare_capacity(&mut bytes)) {
                Err(Errno::AGAIN | Errno::INTR) => {}
                Ok(0) | Err(_) => *output = None,
                Ok(_) => {
                    any = true;
                    self.terminal.iter_mut().for_each(Terminal::stir);
                    self.report(control, ActivityKind::Output { is_error, bytes })?;
                }
            }
        }
        Ok(any)
    }

    fn report(&self, control: &Control, kind: ActivityKind) -> Result<()> {
        control.send(&Report::Activity(Activity { id: self.id, kind }))
    }
}

/// The reading end, then the writing one. The end numbered `ours` never blocks.
fn pipe(ours: usize) -> Result<(OwnedFd, OwnedFd)> {
    let (reader, writer) = std::io::pipe().or_broken("make a pipe")?;
    let ends = [OwnedFd::from(reader), OwnedFd::from(writer)];
    ioctl_fionbio(&ends[ours], true).or_broken("make a pipe")?;
    // Opening /dev/stdout checks the pipe's mode, and the command may run as another user.
    rustix::fs::fchmod(&ends[ours], 0o666.into()).or_broken("make a pipe")?;
    Ok(ends.into())
}
