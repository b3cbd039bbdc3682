//! The live guests of a run, and their turns. The hosts come first, then their templates.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use netlapse_agent::Order;
use netlapse_guest::layout::CAN_SHARE;
use netlapse_guest::{
    Board, Body, Channel, Disk, Image, Keeper, Launch, Machine, Mapped, Programs, Reader, Record,
    Status, Written,
};
use netlapse_outcome::Ending;
use netlapse_scenario::{NodeId, Scenario};

use super::fault::Fault;
use crate::alarm::{Alarm, Cause, Raised};
use crate::crew::{Cpus, Crew};
use crate::kinds::{Kind, is_measured, kind, machines};
use crate::share::Share;

/// By host.
pub type Disks = BTreeMap<NodeId, Arc<Disk>>;

struct Member {
    /// The host to name in messages.
    name: String,
    machine: Machine,
    replaying: bool,
}

/// The hosts, then the templates. A template goes by the name of its first host.
fn members(scenario: &Scenario, replaying: bool) -> Vec<Member> {
    let hosts = scenario.hosts().map(|(_, node, host)| Member {
        name: node.name.clone(),
        machine: kind(host).machine,
        replaying: replaying && is_measured(host),
    });
    let templates = machines(scenario).into_iter().map(|(kind, id)| Member {
        name: scenario.nodes[id].name.clone(),
        machine: kind.machine,
        replaying: false,
    });
    hosts.chain(templates).collect()
}

pub struct Fleet {
    pub channels: Vec<Channel>,
    pub crew: Crew,
    pub programs: Arc<Programs>,
    /// Those of the agent among the programs, which may be an earlier release's.
    pub agent_capabilities: u64,
    pub disks: Disks,
    /// What hosts are cloned from, while an event may boot one.
    pub(super) images: BTreeMap<Kind, Arc<Image>>,
    /// By guest.
    pub(super) written: Vec<Written>,
    /// The RAM files of those that are reloaded instead of killed.
    pub(super) marked: BTreeMap<usize, Mapped>,
    names: Vec<String>,
    pub board: Arc<Board>,
    alarm: Arc<Alarm>,
    keepers: Vec<Keeper>,
}

impl Fleet {
    /// Starts no guest and no thread yet. Guests will not see the `hidden` folders. With
    /// `only`, the hosts of other shares take no room.
    pub fn new(
        scenario: &Scenario,
        replaying: bool,
        cpus: Cpus,
        programs: Programs,
        hidden: &[PathBuf],
        only: Option<&Share>,
    ) -> io::Result<Self> {
        let members = members(scenario, replaying);
        let board = Arc::new(match only {
            Some(share) => {
                let hosts = scenario.host_count();
                Board::for_some(members.len(), |it| it >= hosts || share.holds(it))?
            }
            None => Board::new(members.len())?,
        });
        let crew = Crew::new(board.clone(), members.len(), cpus);
        let channels = members.iter().enumerate().map(|(index, member)| {
            Channel::new(
                board.clone(),
                index,
                member.machine,
                hidden,
                member.replaying,
            )
        });
        let mut channels: Vec<_> = channels.collect();
        if scenario.sample.is_some() {
            channels.iter_mut().for_each(Channel::sample_queues);
        }
        Ok(Self {
            channels,
            agent_capabilities: netlapse_agent::CAPABILITIES,
            disks: Disks::new(),
            images: BTreeMap::new(),
            written: (0..members.len())
                .map(|it| Written::new(board.clone(), it))
                .collect(),
            marked: BTreeMap::new(),
            names: members.into_iter().map(|member| member.name).collect(),
            programs: Arc::new(programs),
            alarm: crew.alarm().clone(),
            keepers: Vec::new(),
            board,
            crew,
        })
    }

    pub fn alarm(&self) -> &Arc<Alarm> {
        &self.alarm
    }

    pub(super) fn blame(&self, guest: usize, fault: impl Into<Fault>) -> Ending {
        fault.into().ending(&self.names[guest])
    }

    /// Launches guests in the background, each on the CPU where it will take its first turn if
    /// they take those in this order.
    pub fn launch(&mut self, launches: Vec<Launch>) -> io::Result<()> {
        let cpus = self.crew.deal_afresh();
        let mut broods: Vec<Vec<Launch>> = cpus.iter().map(|_| Vec::new()).collect();
        for (position, launch) in launches.into_iter().enumerate() {
            self.written[launch.index].launch();
            broods[position % cpus.len()].push(launch);
        }
        for (brood, cpu) in broods.into_iter().zip(cpus) {
            if brood.is_empty() {
                break;
            }
            let alarm = self.alarm.clone();
            let on_loss = Box::new(move |guest, loss| alarm.raise(Cause::Lost(guest, loss)));
            let (programs, board) = (self.programs.clone(), self.board.clone());
            let keeper = Keeper::start(programs, board, brood, cpu, on_loss)?;
            self.keepers.push(keeper);
        }
        Ok(())
    }

    /// The RAM file of a guest that was launched with `keep_ram`, and has had a turn.
    pub fn ram(&self, guest: usize) -> Arc<File> {
        let ram = self.keepers.iter().find_map(|keeper| keeper.ram(guest));
        ram.expect("its RAM was kept")
    }

    /// As [`Written::take`], for a guest that is parked.
    pub fn written(&mut self, guest: usize, reader: Reader) -> io::Result<Option<Vec<Range<u64>>>> {
        self.written[guest].take(reader)
    }

    /// Copies the RAM of a guest that was launched with `keep_ram`, less what is `free`.
    pub fn image(&self, guest: usize, free: Vec<Range<u64>>) -> Result<Image, Ending> {
        let keeper = self
            .keepers
            .iter()
            .find(|keeper| keeper.ram(guest).is_some());
        let mut image = keeper.expect("its RAM was kept").image(guest, free);
        if self.channels[guest].capabilities() & CAN_SHARE != 0 {
            image = image.and_then(Image::lend);
        }
        image.map_err(|error| self.blame(guest, error))
    }

    /// Kills every guest launched so far, and waits until they are gone.
    pub fn kill(&mut self) {
        // All at once, so that they die side by side.
        self.keepers.iter().for_each(Keeper::kill);
        self.keepers.clear();
        self.marked.clear();
    }

    /// Kills one parked guest, and waits until it is gone.
    pub fn kill_one(&mut self, guest: usize) {
        self.keepers.retain(|keeper| !keeper.is_idle());
        self.keepers.iter().for_each(|it| it.kill_one(guest));
    }

    /// Has an order reach a guest's agent at a channel time.
    pub fn order(&mut self, guest: usize, time: u64, order: &Order) -> Result<(), Ending> {
        if order.needs() & !self.agent_capabilities != 0 {
            let why = "it comes from a checkpoint of an earlier netlapse, and cannot do this";
            return Err(self.blame(guest, Fault::new(why).blaming_scenario(true)));
        }
        let parts = netlapse_agent::encode(order).map_err(|error| self.blame(guest, error))?;
        let channel = &mut self.channels[guest];
        if parts.iter().all(|part| channel.push_message(time, part)) {
            return Ok(());
        }
        let fault = Fault::new("its settings and files take more than 64 MiB");
        Err(self.blame(guest, fault.blaming_scenario(true)))
    }

    /// Runs guests whose channels are open until all have parked, and passes on what they wrote.
    pub(super) fn take_turns(
        &mut self,
        guests: &[usize],
        visit: &mut impl FnMut(usize, Record<'_>) -> Result<(), Fault>,
    ) -> Result<(), Ending> {
        let mut full = self.take_turn(guests, visit)?;
        while !full.is_empty() {
            full.iter().for_each(|&guest| self.channels[guest].reopen());
            full = self.take_turn(&full, visit)?;
        }
        Ok(())
    }

    /// For a walk through the channels of `guests` that has reached `position`.
    pub(super) fn look_ahead(&self, guests: &[usize], position: usize) {
        if let Some(&later) = guests.get(position + 4) {
            self.channels[later].prefetch();
        }
    }

    /// Returns the guests that need another turn.
    fn take_turn(
        &mut self,
        guests: &[usize],
        visit: &mut impl FnMut(usize, Record<'_>) -> Result<(), Fault>,
    ) -> Result<Vec<usize>, Ending> {
        if let Err(raised) = self.crew.run(guests) {
            return Err(self.salvage(raised, guests, visit));
        }
        let (mut full, mut ending) = (Vec::new(), None);
        // After one guest's fault, the output of the others is still worth keeping.
        for (position, &guest) in guests.iter().enumerate() {
            self.look_ahead(guests, position);
            let channel = &mut self.channels[guest];
            let drained = channel.drain(|record| {
                if let Body::DiskWritten(spans) = record.body
                    && let Some(disk) = self.disks.get(&guest)
                {
                    disk.note_written(spans.ranges());
                }
                visit(guest, record)
            });
            let fault = match drained.and_then(|()| Ok(channel.close()?)) {
                Ok(Status::Parked) => continue,
                Ok(Status::Full) => {
                    full.push(guest);
                    continue;
                }
                Ok(Status::Dead) => Fault::fatal(b"it gave no reason"),
                Err(fault) => fault,
            };
            ending.get_or_insert_with(|| self.blame(guest, fault));
        }
        ending.map_or(Ok(full), Err)
    }

    /// Ends turns that are under way, and keeps what they have written so far.
    fn salvage(
        &mut self,
        raised: Raised,
        guests: &[usize],
        visit: &mut impl FnMut(usize, Record<'_>) -> Result<(), Fault>,
    ) -> Ending {
        self.kill();
        let cause = self.alarm.cause(raised);
        let mut last_words = None;
        for &guest in guests {
            let drained = self.channels[guest].drain(|record| visit(guest, record));
            if matches!(cause, Cause::Lost(lost, _) if *lost == guest) {
                last_words = drained.err();
            }
        }
        match cause {
            Cause::Interrupted | Cause::Over => Ending::Interrupted,
            Cause::Machine(message) => Ending::Failed(message.clone()),
            Cause::Lost(guest, loss) => self.blame(*guest, last_words.unwrap_or(Fault::new(loss))),
        }
    }
}
