//! Events that act within a host: on its processes, its disk and its threads.

use netlapse_agent::{Handling, Harm, Order};
use netlapse_outcome::Ending;
use netlapse_scenario::{Action, Command, NodeId, ProcessId, Schedule};
use netlapse_units::Span;

use super::parts::Sim;
use crate::jobs::{MOST_JOBS, Process, SIGKILL};
use crate::orders;

impl Sim<'_> {
    /// The actions of the events that have happened, oldest first.
    pub(super) fn past(&self) -> impl DoubleEndedIterator<Item = &Action> {
        let done = &self.amended.events[..self.state.events_done];
        done.iter().map(|event| &event.action)
    }

    /// That of the last `reseed`, or else the scenario's.
    pub(super) fn seed(&self) -> u64 {
        let last = self.past().rev().find_map(|action| match action {
            Action::Reseed(seed) => Some(*seed),
            _ => None,
        });
        last.unwrap_or(self.scenario.seed)
    }

    /// What must follow a host's `configure`, for its settings and for the events so far.
    pub(super) fn lasting_harm(&self, id: NodeId) -> Vec<Harm> {
        let (host, mut harm) = (self.settings(id), Vec::new());
        let usual = orders::disk_state(host, id, [].iter());
        let disk = orders::disk_state(host, id, self.past());
        harm.extend(
            disk.filter(|it| it.is_volatile || disk != usual)
                .map(Harm::Disk),
        );
        let while_off = (self.past().rev())
            .take_while(|it| !matches!(it, Action::Crash(hosts) if hosts.contains(&id)));
        // Before the disk can fail or be slow.
        harm.splice(..0, while_off.filter_map(|it| orders::corruption(it, id)));
        let is_random = self.schedule(id) == Schedule::Random;
        harm.extend(is_random.then_some(Harm::Schedule { is_random }));
        harm
    }

    fn schedule(&self, id: NodeId) -> Schedule {
        let last = self.past().rev().find_map(|action| match action {
            Action::Schedule { hosts, schedule } if hosts.contains(&id) => Some(*schedule),
            _ => None,
        });
        last.flatten().unwrap_or(self.settings(id).schedule)
    }

    /// For an action that has just happened. A host that is off meets it when it boots.
    pub(super) fn harm(&mut self, id: NodeId, action: &Action) -> Result<(), Ending> {
        let harm = match action {
            _ if self.network.is_off(id) => None,
            Action::Disk { .. } => {
                orders::disk_state(self.settings(id), id, self.past()).map(Harm::Disk)
            }
            Action::Schedule { .. } => Some(Harm::Schedule {
                is_random: self.schedule(id) == Schedule::Random,
            }),
            _ => orders::corruption(action, id),
        };
        harm.map_or(Ok(()), |harm| self.order(id, &Order::Harm(harm)))
    }

    pub(super) fn kill(
        &mut self,
        ProcessId { host: id, process }: ProcessId,
        signal: u8,
        restart: Option<Span>,
    ) -> Result<(), Ending> {
        let host = self.settings(id);
        let number = host.setup.len() + process;
        let Some(is_ready) = self.state.supervisor.kill(id, number, signal, restart) else {
            return Ok(());
        };
        let (mut process, manner) = orders::process(&self.view, host, number);
        process.probe.take_if(|_| is_ready);
        let harm = Harm::Kill {
            process,
            manner: manner.unwrap_or_default(),
            signal,
            restart: restart.map(Span::as_nanos),
        };
        self.order(id, &Order::Harm(harm))
    }

    pub(super) fn exec(&mut self, host: NodeId, command: &Command) -> Result<(), Ending> {
        let commands = &mut self.state.hosts[host].commands;
        let index = commands.len();
        commands.push(super::commands::Command::default());
        commands[index].input_ended = true;
        self.state.supervisor.begin_errand(host, index);
        let id = Process::new(host, MOST_JOBS + index).number;
        let start = Handling::Start(Box::new(orders::exec(command)));
        self.order(host, &Order::Handle(id, start))?;
        self.order(host, &Order::Handle(id, Handling::EndInput))
    }

    pub(super) fn cancel(&mut self, host: NodeId) -> Result<(), Ending> {
        for index in self.state.supervisor.cancel_errands(host) {
            let (id, signal) = (Process::new(host, MOST_JOBS + index).number, SIGKILL);
            self.order(host, &Order::Signal { id, signal })?;
        }
        Ok(())
    }
}
