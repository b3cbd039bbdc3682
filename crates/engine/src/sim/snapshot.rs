//! A simulation at one instant, between two windows, and the way back to it.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::io::ErrorKind::{PermissionDenied, Unsupported};
use std::ops::Range;

use netlapse_guest::{Body, Borrowed, Channel, Corrupt, Ram};
use netlapse_net::Network;
use netlapse_outcome::Ending;
use netlapse_scenario::NodeId;
use netlapse_units::Time;

use super::fleet::Disks;
use super::parts::Sim;
use super::state::State;
use crate::epoch::channel_time;

/// All of a simulation but the guests' [`Memories`].
#[derive(Debug, Clone)]
pub struct Snapshot {
    pub now: Time,
    pub state: State,
    pub network: netlapse_net::Saved,
    /// By host: the records that it has been given, and has not got to.
    pub inboxes: Vec<Vec<u8>>,
}

pub struct Memories {
    /// One for each host that was asked for, or none if their guests have been reloaded.
    pub rams: Vec<File>,
    pub disks: Disks,
}

/// What the guests say of themselves.
pub struct Survey {
    /// By host: the parts of its RAM that hold nothing.
    pub free: Vec<Vec<Range<u64>>>,
    /// The clones that still borrow from their templates.
    pub borrowers: BTreeMap<NodeId, Borrowed>,
    pub used: Used,
}

/// The files that guests without a catalog rely on, each with its size and its modification time.
pub type Used = BTreeSet<(OsString, u64, i64)>;

impl Sim<'_> {
    /// It changes nothing in the guests. Afterwards each RAM file is the whole machine.
    pub fn survey(&mut self) -> Result<Survey, Ending> {
        self.ask_all(Channel::open_survey)
    }

    /// The same, but clones go on borrowing, if this machine lets us look into their processes.
    pub fn glance(&mut self) -> Result<Survey, Ending> {
        self.ask_all(Channel::open_glance)
    }

    fn ask_all(&mut self, open: fn(&mut Channel)) -> Result<Survey, Ending> {
        let mut loans = BTreeMap::<NodeId, Vec<_>>::new();
        let (hosts, mut used) = (self.hosts_on(), BTreeSet::new());
        let mut free = vec![Vec::new(); self.scenario.host_count()];
        let (fleet, mut ledger) = self.split();
        for &host in &hosts {
            open(&mut fleet.channels[host]);
        }
        fleet.take_turns(&hosts, &mut |host, record| {
            match record.body {
                Body::Free(spans) => free[host].extend(spans.ranges()),
                Body::Borrowed(spans) => loans.entry(host).or_default().extend(spans.ranges()),
                Body::Used(it) => drop(used.insert((it.path.into(), it.size, it.modified))),
                Body::Log(_) | Body::Fatal(_) => return ledger.enter(host, record),
                _ => return Err(Corrupt("it ran during a survey").into()),
            }
            Ok(())
        })?;
        let open = |(host, spans): (NodeId, _)| Ok((host, fleet.channels[host].borrowed(spans)?));
        match loans.into_iter().map(open).collect::<io::Result<_>>() {
            Err(error) if matches!(error.kind(), PermissionDenied | Unsupported) => self.survey(),
            borrowers => Ok(Survey {
                free,
                borrowers: borrowers?,
                used,
            }),
        }
    }

    /// Everything before now must have been done, and nothing else. The RAM and disks that go with
    /// it are the fleet's, until the next window.
    pub fn snapshot(&mut self) -> Snapshot {
        let channels = &mut self.fleet.channels[..self.scenario.host_count()];
        Snapshot {
            now: self.now,
            state: self.state.clone(),
            network: self.network.save(),
            inboxes: channels.iter_mut().map(|it| it.unread().to_vec()).collect(),
        }
    }

    /// Goes to a snapshot of the whole run, with guests on what `recall` gives for the hosts that
    /// are on then. It takes over the calling thread as the coordinator, but only after that call.
    pub fn rewind(
        &mut self,
        snapshot: Snapshot,
        recall: impl FnOnce(&Self, &[NodeId]) -> Result<Memories, Ending>,
    ) -> Result<(), Ending> {
        (self.hosts_on().into_iter()).for_each(|it| self.fleet.switch_off(it));
        (self.now, self.state) = (snapshot.now, snapshot.state);
        let network = Network::restore(self.scenario, self.network.plan(), &snapshot.network)?;
        self.network = self.share.narrow(network);
        let hosts = self.hosts_on();
        let Memories { rams, disks } = recall(self, &hosts)?;
        self.fleet.disks = disks;
        self.fleet.crew.assemble(self.hosts().len());
        let all = 0..self.scenario.host_count();
        all.for_each(|it| self.fleet.channels[it].halt());
        let (mut rams, mut inboxes) = (rams.into_iter(), snapshot.inboxes);
        let guest = |&host: &NodeId| (host, rams.next(), std::mem::take(&mut inboxes[host]));
        self.revive(hosts.iter().map(guest).collect())
    }

    /// Has guests go on from the RAM and the inboxes that were left now. Each file gets a new guest.
    pub(super) fn revive(
        &mut self,
        guests: Vec<(NodeId, Option<File>, Vec<u8>)>,
    ) -> Result<(), Ending> {
        let (mut hosts, mut launches) = (Vec::new(), Vec::new());
        for (host, ram, inbox) in guests {
            launches.extend(ram.map(|it| self.launch_of(host, Ram::Ready(it))));
            let channel = &mut self.fleet.channels[host];
            channel.restart(self.state.hosts[host].life.booted.as_nanos());
            channel.put_back(&inbox);
            // Nothing is due in this turn, but it has the guest tell when its next step is.
            channel.open(channel_time(self.now));
            hosts.push(host);
        }
        self.fleet.launch(launches)?;
        self.take_turns(&hosts)?;
        self.reckon(&Vec::from_iter(0..self.scenario.host_count()));
        Ok(())
    }
}
