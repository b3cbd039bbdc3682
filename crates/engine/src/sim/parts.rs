//! What a simulation is made of.

use std::borrow::Cow;
use std::path::PathBuf;
use std::sync::Arc;
use std::vec::Drain;

use netlapse_agent::Order;
use netlapse_agent::relay::{Flow, Piece};
use netlapse_guest::{Board, Programs, Record};
use netlapse_inputs::View;
use netlapse_net::{Network, Plan};
use netlapse_outcome::Ending;
use netlapse_scenario::{Host, NodeId, Scenario};
use netlapse_units::Time;

use super::dues::Dues;
use super::fleet::Fleet;
use super::ledger::Ledger;
use super::news::{Bulletin, News, Topic};
use super::ready::Patterns;
use super::splitter::Splitter;
use super::state::State;
use crate::crew::Cpus;
use crate::epoch::channel_time;
use crate::error::Error;
use crate::kinds;
use crate::share::Share;
use crate::sink::{HostFolders, Sink};
use crate::standstills::Standstills;

/// What a simulation is given, besides its scenario.
pub struct Setup {
    /// At time zero.
    pub network: Network,
    pub share: Share,
    pub programs: Programs,
    pub cpus: Cpus,
    pub sink: Box<dyn Sink>,
    pub folders: Arc<dyn HostFolders>,
    /// The folders that guests do not see.
    pub hidden: Vec<PathBuf>,
    pub view: View,
    pub replaying: bool,
    /// Whether there may be snapshots, or events that the scenario does not have.
    pub is_open_ended: bool,
    /// Whether hosts may come to it from other shares.
    pub takes_hosts: bool,
    /// For tests: a seed for cutting windows short at random.
    pub split_windows: Option<u64>,
}

pub struct Sim<'a> {
    pub scenario: &'a Scenario,
    pub plan: &'a Plan,
    pub share: Share,
    /// Everything before this has been done.
    pub now: Time,
    pub state: State,
    pub network: Network,
    pub fleet: Fleet,
    pub sink: Box<dyn Sink>,
    pub standstills: Standstills,
    /// The default one, which changes no path, for a kernel without the catalog.
    pub(super) view: View,
    /// The scenario with the events that have been added since.
    pub(super) amended: Cow<'a, Scenario>,
    pub(super) folders: Arc<dyn HostFolders>,
    pub(super) replaying: bool,
    pub(super) is_open_ended: bool,
    pub(super) dues: Dues,
    /// The hosts that ran in the last window.
    pub(super) due: Vec<NodeId>,
    /// When an event or a step of the supervisor was last taken.
    pub(super) stirred: Time,
    pub(super) splitter: Splitter,
    pub(super) patterns: Patterns,
    replaced: Vec<NodeId>,
    bulletin: Bulletin,
}

impl<'a> Sim<'a> {
    /// It has no guests until [`Sim::start`] or [`Sim::rewind`].
    pub fn new(scenario: &'a Scenario, plan: &'a Plan, setup: Setup) -> Result<Self, Error> {
        let patterns = Patterns::new(scenario).map_err(Error::Usage)?;
        let (replaying, hidden) = (setup.replaying, &setup.hidden);
        // Hosts that may yet come to this share keep their room, as long as all fit.
        let fits = scenario.host_count() + kinds::machines(scenario).len() <= Board::MOST_GUESTS;
        let only = Some(&setup.share).filter(|it| !(it.is_whole() || setup.takes_hosts && fits));
        Ok(Self {
            scenario,
            plan,
            now: Time::ZERO,
            state: State::new(scenario, &patterns),
            network: setup.share.narrow(setup.network),
            fleet: Fleet::new(
                scenario,
                replaying,
                setup.cpus,
                setup.programs,
                hidden,
                only,
            )?,
            share: setup.share,
            sink: setup.sink,
            view: setup.view,
            standstills: Standstills::default(),
            amended: Cow::Borrowed(scenario),
            folders: setup.folders,
            replaying,
            is_open_ended: setup.is_open_ended,
            dues: Dues::new(scenario.host_count()),
            due: Vec::new(),
            stirred: Time::ZERO,
            splitter: Splitter::new(setup.split_windows),
            patterns,
            replaced: scenario.replaced_hosts().collect(),
            bulletin: Bulletin::default(),
        })
    }

    pub fn settings(&self, host: NodeId) -> &'a Host {
        kinds::settings(self.scenario, host)
    }

    /// The scenario with the events that have been added since.
    pub fn amended(&self) -> &Scenario {
        &self.amended
    }

    /// Whether the guests keep a catalog of their inputs, once any has had a turn.
    pub fn has_catalog(&self) -> bool {
        self.view != View::default()
    }

    /// The hosts of its share, on or off.
    pub fn hosts(&self) -> Vec<NodeId> {
        self.share.of(0..self.scenario.host_count())
    }

    /// The hosts that have a guest here.
    pub fn hosts_on(&self) -> Vec<NodeId> {
        let all = 0..self.scenario.host_count();
        all.filter(|&host| self.has_guest(host)).collect()
    }

    #[inline]
    pub(super) fn has_guest(&self, host: NodeId) -> bool {
        !self.state.hosts[host].life.is_off() && self.share.holds(host)
    }

    /// From now on, keeps the news of this topic for [`Sim::take_news`].
    pub fn listen(&mut self, topic: Option<Topic>) {
        self.bulletin.topic = topic;
    }

    pub fn take_news(&mut self) -> Drain<'_, News> {
        self.bulletin.news.drain(..)
    }

    /// From now on, keeps what agents send to gateways for [`Sim::take_relays`].
    pub fn keep_relays(&mut self) {
        self.bulletin.relays.get_or_insert_default();
    }

    pub fn take_relays(&mut self) -> impl Iterator<Item = (Flow, Piece)> {
        self.bulletin.relays.iter_mut().flat_map(|it| it.drain(..))
    }

    /// Has an order reach a host's agent now. The share that holds the host does that.
    pub fn order(&mut self, host: NodeId, order: &Order) -> Result<(), Ending> {
        if self.share.holds(host) {
            self.fleet.order(host, channel_time(self.now), order)?;
            self.dues.bring_forward(host, self.now);
        }
        Ok(())
    }

    /// Notices an interrupt, a lost guest or a lack of memory.
    pub fn check(&mut self) -> Result<(), Ending> {
        self.take_turns(&[])
    }

    /// Hands the sink what the network has captured and sampled, with `is_end` to the last.
    #[inline]
    pub fn report(&mut self, is_end: bool) -> std::io::Result<()> {
        (self.sink).take_from(&mut self.network, &mut self.state.sampled, is_end)
    }

    /// Runs hosts whose channels are open.
    pub(super) fn take_turns(&mut self, hosts: &[NodeId]) -> Result<(), Ending> {
        let (fleet, mut ledger) = self.split();
        fleet.take_turns(hosts, &mut |host, it: Record<'_>| ledger.enter(host, it))
    }

    /// Keeps what hosts that are about to be killed have written to `/out` through mappings.
    pub(super) fn flush_out(&mut self, hosts: &[NodeId]) -> Result<(), Ending> {
        for &host in hosts {
            self.fleet.channels[host].open_flush();
        }
        self.take_turns(hosts)
    }

    pub(super) fn split(&mut self) -> (&mut Fleet, Ledger<'_>) {
        let ledger = Ledger {
            scenario: self.scenario,
            triggers: &self.amended.triggers,
            patterns: &self.patterns,
            replaced: &self.replaced,
            state: &mut self.state,
            network: &mut self.network,
            sink: &mut *self.sink,
            bulletin: &mut self.bulletin,
            standstills: &self.standstills,
        };
        (&mut self.fleet, ledger)
    }
}
