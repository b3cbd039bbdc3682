//! Takes in the records that hosts write.

use netlapse_agent::{Activity, ActivityKind, Journal, Report, Status};
use netlapse_guest::layout::BURST_SIZE;
use netlapse_guest::{Body, Corrupt, Record, Spin};
use netlapse_net::{Level, Network, carried};
use netlapse_outcome::Standstill;
use netlapse_scenario::{NodeId, Scenario, Trigger};
use netlapse_units::Time;

use super::fault::Fault;
use super::journals;
use super::news::{Bulletin, News, Output, Step, Topic};
use super::ready::Patterns;
use super::state::State;
use crate::epoch::scenario_time;
use crate::jobs::{Process, Work, command_index};
use crate::kinds::{is_measured, settings};
use crate::sink::{HostFile, Sink};
use crate::standstills::{self, Standstills};
use crate::supervisor::{Exit, Fact};

/// The parts of a simulation that a record can change.
pub struct Ledger<'s> {
    pub scenario: &'s Scenario,
    pub triggers: &'s [Trigger],
    pub patterns: &'s Patterns,
    /// The hosts whose place a gateway has taken. Their guests are cut off from the network.
    pub replaced: &'s [NodeId],
    pub state: &'s mut State,
    pub network: &'s mut Network,
    pub sink: &'s mut dyn Sink,
    pub bulletin: &'s mut Bulletin,
    pub standstills: &'s Standstills,
}

impl Ledger<'_> {
    pub fn enter(&mut self, host: NodeId, record: Record<'_>) -> Result<(), Fault> {
        let time = scenario_time(record.time);
        let entered = self.enter_body(host, time, record.body);
        entered.map_err(|fault| fault.at(time))
    }

    /// Forgets what the host's guest was in the middle of saying.
    pub fn enter_crash(&mut self, host: NodeId, time: Time) {
        let state = &mut self.state.hosts[host];
        state.digest(time, u64::MAX, &[]);
        state.commands.iter_mut().for_each(|it| it.crash(time));
        (state.decoder, state.configured, state.pending) = Default::default();
        state.watched = self.patterns.watch(host);
    }

    fn enter_body(
        &mut self,
        host: NodeId,
        time: Option<Time>,
        body: Body<'_>,
    ) -> Result<(), Fault> {
        match body {
            Body::Frame { .. } if self.replaced.contains(&host) => Ok(()),
            Body::Frame { port, bytes } => match time {
                Some(time) => {
                    if self.bulletin.hears(Topic::All)
                        && let Some((to, bytes)) = carried(bytes)
                    {
                        let step = Step::Send { to, bytes };
                        self.bulletin.news.push(News::Step(host, time, step));
                    }
                    (self.network.send(host, port, time, bytes)).map_err(Fault::new)
                }
                // There is no network before time zero.
                None => Ok(()),
            },
            Body::Queue {
                port,
                packets,
                bytes,
                dropped,
            } => {
                let [packets, bytes, dropped] = [packets, bytes, dropped].map(u64::from);
                if let Some(time) = time {
                    (self.network).note_qdisc(host, port, time, Level { packets, bytes }, dropped);
                }
                Ok(())
            }
            Body::Message(bytes) => match self.state.hosts[host].decoder.push(bytes)? {
                Some(report) => self.enter_report(host, time.unwrap_or_default(), report),
                None => Ok(()),
            },
            Body::Output { stream, bytes } => {
                self.enter_output(host, time.unwrap_or_default(), stream, bytes)
            }
            Body::FileCall(call) => {
                let step = || News::Step(host, time.unwrap_or_default(), Step::File(call));
                self.bulletin.tell(Topic::All, step);
                Ok(())
            }
            Body::Log(text) => self.write(host, HostFile::Log, text),
            Body::Bursts(_) if !is_measured(settings(self.scenario, host)) => {
                Err(Corrupt("it logged bursts that nobody measures").into())
            }
            Body::Bursts(bursts) => {
                self.state.hosts[host].life.bursts += (bursts.len() / BURST_SIZE) as u64;
                Ok(self.sink.append(host, HostFile::Bursts, bursts)?)
            }
            Body::Spin {
                session,
                command,
                spin,
            } => {
                let command = String::from_utf8_lossy(command).into_owned();
                self.enter_spin(host, time.unwrap_or_default(), session, command, spin);
                Ok(())
            }
            Body::Doubt(what) => {
                let doubt = &mut self.state.hosts[host].doubt;
                doubt.get_or_insert_with(|| what.escape_ascii().to_string());
                Ok(())
            }
            Body::Parted(text) => {
                let how = String::from_utf8_lossy(text);
                let cause = format!("the replay parted from its recording: {}", how.trim_end());
                Err(Fault::new(cause).blaming_scenario(true))
            }
            Body::DiskWritten(_) => Ok(()),
            Body::Fatal(text) => Err(Fault::fatal(text)),
            Body::Free(_) | Body::Borrowed(_) | Body::Used(_) => {
                Err(Corrupt("it answered a survey unasked").into())
            }
        }
    }

    fn enter_spin(
        &mut self,
        host: NodeId,
        time: Time,
        session: u32,
        command: String,
        spin: Spin<'_>,
    ) {
        let (length, calls) = match spin {
            Spin::Standstill { length, calls } => (length, calls),
            Spin::Cut(place) => {
                let state = &mut self.state.hosts[host];
                state.cut_bursts += 1;
                state.cut_sessions.entry(session).or_insert(command);
                let place = match place {
                    None => format!("at {time}"),
                    Some((address, [])) => format!("at {time}, at address {address:#x}"),
                    Some((address, name)) => {
                        format!(
                            "at {time}, at address {address:#x} ({})",
                            name.escape_ascii()
                        )
                    }
                };
                state.cut_places.entry(session).or_insert(place);
                return;
            }
        };
        self.standstills.note(time, length, |wall| Standstill {
            host: self.scenario.nodes[host].name.clone(),
            process: (self.state.supervisor).name_of_session(self.scenario, host, session),
            command,
            wall_seconds: wall.as_secs(),
            reason: standstills::reason(is_measured(settings(self.scenario, host)), calls).into(),
        });
    }

    fn enter_report(&mut self, host: NodeId, time: Time, report: Report) -> Result<(), Fault> {
        let state = &mut self.state.hosts[host];
        let source = |id| 1 << 32 | u64::from(id);
        let (id, fact) = match report {
            Report::Prepared => return Err(Corrupt("its agent prepared twice").into()),
            Report::Configured => {
                state.configured = true;
                return Ok(());
            }
            Report::Failed {
                cause,
                scenario_at_fault,
            } => {
                return Err(Fault::new(cause).blaming_scenario(scenario_at_fault));
            }
            Report::Activity(activity) => return self.enter_activity(host, time, activity),
            Report::Relay(flow, piece) => {
                if let Some(relays) = &mut self.bulletin.relays {
                    relays.push((flow, piece));
                }
                return Ok(());
            }
            Report::Started { id, pid } => (id, Fact::Started { session: pid }),
            Report::Ready { id } => (id, Fact::Ready),
            Report::NotStarted { id, cause } => {
                state.digest(time, source(id), &[]);
                (id, Fact::NotStarted(cause))
            }
            Report::Ended {
                id,
                status,
                out_of_memory,
            }
            | Report::Resting {
                id,
                status,
                out_of_memory,
            } => {
                let bytes = match status {
                    Status::Exit(code) => [code, 0],
                    Status::Signal(signal) => [0, signal],
                };
                state.digest(time, source(id), &bytes);
                let exit = Exit {
                    status,
                    out_of_memory,
                };
                match report {
                    Report::Resting { .. } => (id, Fact::Resting(exit)),
                    _ => (id, Fact::Ended(exit)),
                }
            }
        };
        if let Some(index) = command_index(id).filter(|&it| it < state.commands.len()) {
            state.commands[index].observe(time, fact.clone());
            if !self.state.supervisor.is_errand(host, index) {
                return Ok(());
            }
        }
        if self.observe(host, id as usize, time, fact) {
            return Ok(());
        }
        Err(Corrupt("its agent reported on a process that is not running").into())
    }

    fn observe(&mut self, host: NodeId, number: usize, time: Time, fact: Fact) -> bool {
        let fits = (self.state.supervisor).observe(host, number, time, fact.clone());
        if fits {
            (self.bulletin).tell(Topic::Facts, || News::Fact(host, number, time, fact));
        }
        fits
    }

    fn enter_activity(
        &mut self,
        host: NodeId,
        time: Time,
        activity: Activity,
    ) -> Result<(), Fault> {
        let (state, number) = (&mut self.state.hosts[host], activity.id);
        let index = command_index(number).filter(|&it| it < state.commands.len());
        let index = index.ok_or(Corrupt("its agent reported on an unknown command"))?;
        state.commands[index].note(time, &activity.kind);
        let ActivityKind::Output { is_error, bytes } = activity.kind else {
            return Ok(());
        };
        state.digest(
            time,
            (2 + u64::from(is_error)) << 32 | u64::from(number),
            &bytes,
        );
        self.pass_on(host, number, is_error, time, &bytes);
        self.write(host, HostFile::Command { index, is_error }, &bytes)
    }

    fn enter_output(
        &mut self,
        host: NodeId,
        time: Time,
        stream: u16,
        bytes: &[u8],
    ) -> Result<(), Fault> {
        let (job, is_error) = (stream / 2, stream % 2 == 1);
        if usize::from(job) >= Work::count(settings(self.scenario, host)) {
            let journal = Journal::ALL.into_iter().find(|it| it.stream() == stream);
            let journal = journal.ok_or(Corrupt("it wrote to a stream that it does not have"))?;
            return self.enter_journal(host, time, journal, bytes);
        }
        self.write(host, HostFile::Stream(stream), bytes)?;
        self.pass_on(host, job.into(), is_error, time, bytes);
        let state = &mut self.state.hosts[host];
        state.digest(time, stream.into(), bytes);
        let sightings = (self.patterns).sightings(host, &mut state.pending.lines, stream, bytes);
        if self.patterns.read(host, &mut state.watched, stream, bytes) {
            // The daemon may have ended, and left a child to write this.
            self.observe(host, job.into(), time, Fact::Ready);
        }
        for (trigger, watch) in sightings {
            if time >= self.triggers[trigger].armed {
                self.observe(host, job.into(), time, Fact::Sighted { trigger, watch });
            }
        }
        Ok(())
    }

    fn enter_journal(
        &mut self,
        host: NodeId,
        time: Time,
        journal: Journal,
        bytes: &[u8],
    ) -> Result<(), Fault> {
        let state = &mut self.state.hosts[host];
        let Some(unfinished) = state.pending.journals.get_mut(journal as usize) else {
            (self.bulletin).tell(Topic::All, || {
                News::Entry(host, time, journal, bytes.to_vec())
            });
            return Ok(());
        };
        let lines = journals::lines(journal, unfinished, bytes)?;
        state.digest(time, journal.stream().into(), bytes);
        for line in lines {
            let stamped = [format!("{} ", time.as_nanos()).as_bytes(), &line, b"\n"].concat();
            self.write(host, HostFile::Journal(journal), &stamped)?;
            (self.bulletin).tell(Topic::All, || News::Entry(host, time, journal, line));
        }
        Ok(())
    }

    fn pass_on(&mut self, host: NodeId, number: u32, is_error: bool, time: Time, bytes: &[u8]) {
        self.bulletin.tell(Topic::Output, || {
            News::Output(Output {
                process: Process { host, number },
                is_error,
                time,
                bytes: bytes.to_vec(),
            })
        });
    }

    /// Appends what fits within the host's limit.
    fn write(&mut self, host: NodeId, file: HostFile, bytes: &[u8]) -> Result<(), Fault> {
        let (written, limit) = (
            &mut self.state.hosts[host].written,
            self.scenario.output_limit,
        );
        let room = usize::try_from(limit.bytes() - *written).unwrap_or(usize::MAX);
        let fitting = &bytes[..bytes.len().min(room)];
        *written += fitting.len() as u64;
        self.sink.append(host, file, fitting)?;
        if fitting.len() == bytes.len() {
            return Ok(());
        }
        Err(Fault::new(format!(
            "it wrote more than its `output_limit` of {limit}"
        )))
    }
}
