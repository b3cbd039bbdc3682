//! What a driver can ask of processes, and do to them.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};

use netlapse_agent::{Exec, Handling, Order, Window};
use netlapse_scenario::NodeId;

use super::session::{Denial, Session};
use crate::jobs::{
    ENDING_SIGNALS, MOST_JOBS, Process, Progression, Work, command_index, command_name,
};
use crate::sim::Command;
use crate::sink::layout::{host_folder, stream_name};

/// It waits in an inbox, beside the frames.
const MOST_INPUT: usize = 16 << 20;

impl Session<'_, '_> {
    /// The host of this name, or the members of the group.
    pub fn hosts(&self, name: &str) -> Result<Vec<NodeId>, Denial> {
        netlapse_scenario::hosts_named(self.scenario(), name)
            .map_err(|error| Denial::Refused(error.message().to_owned()))
    }

    /// A host's setup commands, its processes, and the commands that have been run on it.
    pub fn processes(&self, host: NodeId) -> impl Iterator<Item = Process> + use<> {
        let jobs = Work::count(self.run.sim.settings(host));
        let commands = self.run.sim.state.hosts[host].commands.len();
        let numbers = (0..jobs).chain(MOST_JOBS..MOST_JOBS + commands);
        numbers.map(move |number| Process::new(host, number))
    }

    pub fn name(&self, process: Process) -> String {
        match command_index(process.number) {
            Some(index) => command_name(index),
            None => Work::of(self.run.sim.settings(process.host), process.number as usize).name(),
        }
    }

    /// Whether the number in a host's fact is a command's.
    pub fn is_command(&self, number: usize) -> bool {
        number >= MOST_JOBS
    }

    pub fn is_daemon(&self, process: Process) -> bool {
        let work = || Work::of(self.run.sim.settings(process.host), process.number as usize);
        self.command(process).is_none() && matches!(work(), Work::Process(it) if it.daemon)
    }

    pub fn progression(&self, process: Process) -> Progression {
        match self.command(process) {
            Some(command) => command.progression.clone(),
            None => {
                let supervisor = &self.run.sim.state.supervisor;
                supervisor.progression(self.scenario(), process.host, process.number as usize)
            }
        }
    }

    /// Whether a command has been sent input that it has had no room for yet.
    pub fn is_behind(&self, process: Process) -> bool {
        self.command(process).is_some_and(|it| it.fed < it.sent)
    }

    /// What a process has written, from byte `offset` on.
    pub fn output(&self, process: Process, is_error: bool, offset: u64) -> Result<Vec<u8>, Denial> {
        let folder = host_folder(
            &self.run.home.path(),
            &self.scenario().nodes[process.host].name,
        );
        let path = folder.join(stream_name(&self.name(process), is_error));
        let mut bytes = Vec::new();
        let read = File::open(&path).and_then(|mut file| {
            file.seek(SeekFrom::Start(offset))?;
            file.read_to_end(&mut bytes)
        });
        match read {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(Denial::Refused(format!(
                "cannot read {}: {error}",
                path.display()
            ))),
            _ => Ok(bytes),
        }
    }

    /// Starts a command, with the first of its input.
    pub fn exec(&mut self, host: NodeId, exec: Exec, input: &[u8]) -> Result<Process, Denial> {
        self.refuse_if_over()?;
        self.check_room(input)?;
        let state = &mut self.run.sim.state.hosts[host];
        if state.life.is_off() {
            let name = &self.scenario().nodes[host].name;
            return Err(Denial::Refused(format!("`{name}` is off: boot it first")));
        }
        let process = Process::new(host, MOST_JOBS + state.commands.len());
        state.commands.push(Command::default());
        self.handle(process, Handling::Start(Box::new(exec)))?;
        self.input(process, input).map(|()| process)
    }

    /// Like all that follows, this does nothing to a command that has ended.
    pub fn input(&mut self, process: Process, bytes: &[u8]) -> Result<(), Denial> {
        self.check_room(bytes)?;
        let command = self.steered(process)?;
        if bytes.is_empty() {
            return Ok(());
        }
        if command.input_ended {
            return Err(Denial::Refused("its input has been closed".to_owned()));
        }
        command.sent += bytes.len() as u64;
        command.prompting = None;
        self.input_queued += bytes.len();
        self.handle(process, Handling::Input(bytes.to_vec()))
    }

    pub fn end_input(&mut self, process: Process) -> Result<(), Denial> {
        let command = self.steered(process)?;
        (command.input_ended, command.prompting) = (true, None);
        self.handle(process, Handling::EndInput)
    }

    pub fn resize(&mut self, process: Process, window: Window) -> Result<(), Denial> {
        self.steered(process)?.prompting = None;
        self.handle(process, Handling::Resize(window))
    }

    /// Signals a process's group. One that is told to end then meets any expectation.
    pub fn signal(&mut self, process: Process, signal: u8) -> Result<(), Denial> {
        self.refuse_if_over()?;
        let Process { host, number: id } = process;
        if self.command(process).is_none() && ENDING_SIGNALS.contains(&signal) {
            self.run.sim.state.supervisor.excuse(host, id as usize);
        }
        self.order(process, &Order::Signal { id, signal })
    }

    pub(super) fn command(&self, process: Process) -> Option<&Command> {
        let index = command_index(process.number)?;
        Some(&self.run.sim.state.hosts[process.host].commands[index])
    }

    fn steered(&mut self, process: Process) -> Result<&mut Command, Denial> {
        self.refuse_if_over()?;
        let why = "a scenario's process has neither input nor a terminal";
        let index = command_index(process.number).ok_or(Denial::Refused(why.to_owned()))?;
        Ok(&mut self.run.sim.state.hosts[process.host].commands[index])
    }

    fn check_room(&self, input: &[u8]) -> Result<(), Denial> {
        if self.input_queued + input.len() <= MOST_INPUT {
            return Ok(());
        }
        let why = "at most 16 MiB of input can be sent at one instant; let some time pass between";
        Err(Denial::Refused(why.to_owned()))
    }

    fn handle(&mut self, process: Process, handling: Handling) -> Result<(), Denial> {
        self.order(process, &Order::Handle(process.number, handling))
    }

    fn order(&mut self, process: Process, order: &Order) -> Result<(), Denial> {
        if self.progression(process).ended.is_none() {
            self.run.sim.order(process.host, order)?;
            self.changed = true;
        }
        Ok(())
    }
}
