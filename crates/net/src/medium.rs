//! What a network asks of each thing that carries frames between hosts.

use std::any::Any;
use std::fmt::Debug;
use std::ops::Range;

use netlapse_netkit::Damaged;
use netlapse_scenario::{Event, NodeId, Scenario};
use netlapse_units::{Span, Time};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::samples::Flows;
use crate::{Barriers, Card, Changes, Cut, Level, Limit, Parcel, Plan, Report, Route, Row};
use crate::{Segment, Table};

/// Background traffic can keep one call busy for a whole run, but its caller must stay responsive.
pub(crate) const MOST_WORK: u32 = 1 << 16;

/// Says whether a node is one of a part's.
pub type Owns<'a> = &'a dyn Fn(NodeId) -> bool;

/// A state machine that carries frames between hosts, and whose results do not depend on how time
/// is cut into steps. A [`Kind`] in [`crate::MEDIA`] makes it a part of every network that has it.
pub trait Medium: Any + Debug + Send + Sync {
    /// Its stored format: what a run changes, and nothing that follows from the scenario.
    type Saved: Serialize + DeserializeOwned
    where
        Self: Sized;

    // What follows from the scenario alone.

    /// Checkpoints know it by this.
    fn name() -> &'static str
    where
        Self: Sized;

    /// A medium that a scenario does not use is never made, and costs nothing.
    fn is_in(scenario: &Scenario) -> bool
    where
        Self: Sized;

    /// Each becomes a subnet, in which the plan gives every member a port and an address.
    fn segments(scenario: &Scenario) -> Vec<Segment<'_>>
    where
        Self: Sized;

    /// A host's automatic routes across it.
    fn routes(_: &Scenario, _: &Plan, _host: NodeId) -> Vec<Route>
    where
        Self: Sized,
    {
        Vec::new()
    }

    /// Where it can be captured.
    fn taps<'a>(_: &'a Scenario, _: &Plan) -> Vec<Tap<'a>>
    where
        Self: Sized,
    {
        Vec::new()
    }

    /// What it writes in a run that is sampled.
    fn tables(_: &Scenario) -> Vec<Table>
    where
        Self: Sized,
    {
        Vec::new()
    }

    /// The medium at time zero.
    fn new(scenario: &Scenario, plan: &Plan) -> Self
    where
        Self: Sized;

    // Carrying frames.

    /// Takes a frame that a host hands over at `time`. Hosts come in any order.
    fn send(&mut self, host: NodeId, port: u16, time: Time, frame: &[u8]);

    /// The earliest work left, or [`Time::MAX`].
    fn next_event(&self) -> Time;

    /// Does the next piece of work, if it is before `limit` and no frame sent from `quiet_until` on
    /// can affect it. Returns about how many events that took, or zero. Each delivery that becomes
    /// known goes into [`Medium::wakes`].
    fn step(&mut self, common: &mut Common, quiet_until: Time, limit: Time) -> u32;

    fn wakes(&mut self) -> &mut Wakes;

    /// The host's first known delivery, by time and then by port.
    fn first_delivery(&self, host: NodeId) -> Option<Delivery<'_>>;

    /// Removes the [`Medium::first_delivery`], which is to this port.
    fn remove_delivery(&mut self, host: NodeId, port: u16);

    /// The least time from any host to an effect on any host. It is above zero.
    fn lookahead(&self) -> Span;

    /// The frames sent so far cause no delivery, beyond those known, before this time. It is later
    /// than [`Medium::next_event`].
    fn earliest_arrival(&self) -> Time;

    /// Every delivery to the host before this time is known, if no host sends before `now`.
    fn horizon(&self, _host: NodeId, now: Time) -> Time {
        self.common_horizon(now)
    }

    /// No host will send before [`Common::now`] any more.
    fn reach(&mut self, _: &mut Common) {}

    // What a run does to it, and asks of it.

    /// Carries out an event, before whose time everything is done. The barriers show it already.
    fn apply(&mut self, common: &mut Common, event: &Event, changes: &mut Changes);

    /// How a host's card is to be set, if events can change that.
    fn card(&self, _host: NodeId, _port: u16) -> Option<Card> {
        None
    }

    /// Makes the draws from now on those of another seed.
    fn reseed(&mut self, _seed: u64, _now: Time) {}

    /// Hands over what it has captured from before `now`, in time order for each tap.
    fn take_captures(&mut self, _now: Time, _visit: &mut dyn FnMut(Capture<'_>)) {}

    /// Takes a guest's word for what its qdisc holds, and has dropped since it last said.
    fn note_qdisc(&mut self, _host: NodeId, _port: u16, _: Time, _: Level, _dropped: u64) {}

    /// The start of the first interval with rows that is over by `now`, or [`Time::MAX`]. With
    /// `is_end`, one that has begun will do.
    fn first_interval(&mut self, _now: Time, _is_end: bool) -> Time {
        Time::MAX
    }

    /// Gives the rows of that interval in the order of their keys, for each of [`Medium::tables`].
    fn close_interval(&mut self, _start: Time, _length: Span, _tables: &mut [Vec<Row>]) {}

    /// For good.
    fn stop_sampling(&mut self) {}

    /// Adds its counters and its parts of the digest.
    fn report(&self, scenario: &Scenario, report: &mut Report);

    fn save(&self) -> Self::Saved
    where
        Self: Sized;

    /// Goes on from a saved state. The medium is as [`Medium::new`] made it.
    fn load(&mut self, common: &mut Common, saved: Self::Saved) -> Result<(), Damaged>
    where
        Self: Sized;

    // Ranks.

    /// Gives up what belongs to other parts, and returns true. If it returns false, each part runs
    /// a whole copy on all hosts' frames, and the copies differ only in their hosts' deliveries.
    fn divide(&mut self, _owners: &[usize], _own: usize, _parts: usize) -> bool {
        false
    }

    /// Takes over another part's state, or a copy's deliveries. `owns` is about that part.
    fn absorb(&mut self, other: Self, owns: Owns<'_>)
    where
        Self: Sized;

    /// What keeps the parts from running further ahead of one another.
    fn limit<'a>(&self, scenario: &'a Scenario) -> Option<Limit<'a>>;

    /// If it has divided itself: where its frames cross to other parts.
    fn cuts(&self) -> Vec<Cut> {
        Vec::new()
    }

    /// If it has divided itself: what it has for each part. The caller empties them.
    fn outbox(&mut self) -> &mut [Parcel] {
        &mut []
    }

    fn receive(&mut self, _: Parcel) {}

    /// In the first part: finishes the sums of all parts' rows, one interval after another.
    fn complete_rows(&mut self, _tables: &mut [Vec<Row>]) {}

    // These follow from the rest. They are here so that their loops make no indirect calls.

    /// The host's ports on it.
    fn ports(plan: &Plan, host: NodeId) -> Range<usize>
    where
        Self: Sized,
    {
        let own = plan.unwired_on::<Self>(host);
        let first = own.first().map_or(0, |it| it.port.into());
        first..first + own.len()
    }

    /// Steps until it finds a delivery that may make a host send, or has worked for a while.
    fn run(&mut self, common: &mut Common, quiet_until: Time, limit: Time) -> u32 {
        let mut work = 0;
        while work < MOST_WORK {
            let quiet_until = quiet_until.min(self.wakes().first);
            match self.step(common, quiet_until, limit) {
                0 => break,
                more => work += more,
            }
        }
        work
    }

    fn next_delivery(&self, host: NodeId) -> Time {
        self.first_delivery(host).map_or(Time::MAX, |it| it.time)
    }

    /// Hands over the host's frames before `horizon`. Returns false as soon as `take` does.
    fn deliver(
        &mut self,
        host: NodeId,
        horizon: Time,
        take: &mut dyn FnMut(Delivery<'_>) -> bool,
    ) -> bool {
        while let Some(delivery) = self.first_delivery(host).filter(|it| it.time < horizon) {
            if !take(delivery) {
                return false;
            }
            self.remove_delivery(host, delivery.port);
        }
        true
    }

    /// A [`Medium::horizon`] that holds for all hosts.
    fn common_horizon(&self, now: Time) -> Time {
        self.earliest_arrival().min(now + self.lookahead())
    }
}

/// What all media of a network share.
#[derive(Debug)]
pub struct Common {
    /// No host may send before it.
    pub now: Time,
    /// With the spanning tree and the routes as events have left them.
    pub plan: Plan,
    pub barriers: Barriers,
    pub(crate) flows: Option<Flows>,
}

/// A frame that reaches a host.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Delivery<'a> {
    pub port: u16,
    pub time: Time,
    pub frame: &'a [u8],
}

/// The deliveries that a medium has made known, until the network has looked.
#[derive(Debug, Clone)]
pub struct Wakes {
    pub(crate) first: Time,
    pub(crate) hosts: Vec<(NodeId, Time)>,
}

impl Default for Wakes {
    fn default() -> Self {
        let (first, hosts) = (Time::MAX, Vec::new());
        Self { first, hosts }
    }
}

impl Wakes {
    /// A delivery may be left out if its host has an earlier one waiting.
    #[inline]
    pub fn note(&mut self, host: NodeId, time: Time) {
        self.first = self.first.min(time);
        self.hosts.push((host, time));
    }
}

/// A place where a medium can be captured, into a file of this name.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Tap<'a> {
    pub name: &'a str,
    /// By the scenario, or by [`Plan::captures_all`].
    pub is_on: bool,
    pub content: Content,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Content {
    /// Of Ethernet.
    Frames,
    /// Of ATM, each with its 53 bytes.
    Cells,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Capture<'a> {
    /// An index into [`Medium::taps`], or from a network into [`Plan::taps`].
    pub tap: usize,
    /// The end that sent it.
    pub end: usize,
    /// When its first bit left.
    pub time: Time,
    pub frame: &'a [u8],
}

/// A [`Medium`]'s type, as a value.
#[derive(Debug, Clone, Copy)]
pub struct Kind {
    pub(crate) name: fn() -> &'static str,
    pub(crate) is_in: fn(&Scenario) -> bool,
    pub(crate) segments: fn(&Scenario) -> Vec<Segment<'_>>,
    pub(crate) routes: fn(&Scenario, &Plan, NodeId) -> Vec<Route>,
    pub(crate) taps: for<'a> fn(&'a Scenario, &Plan) -> Vec<Tap<'a>>,
    pub(crate) tables: fn(&Scenario) -> Vec<Table>,
    pub(crate) ports: fn(&Plan, NodeId) -> Range<usize>,
    pub(crate) new: fn(&Scenario, &Plan) -> Box<dyn Medium>,
    pub(crate) save: fn(&dyn Any) -> Vec<u8>,
    pub(crate) load: Load,
    pub(crate) absorb: fn(&mut dyn Any, Box<dyn Any>, Owns<'_>),
}

type Load = fn(&mut dyn Any, &mut Common, &[u8]) -> Result<(), Damaged>;

impl Kind {
    pub const fn of<M: Medium>() -> Self {
        const OWN: &str = "a kind is given only the media that it made";
        Self {
            name: M::name,
            is_in: M::is_in,
            segments: M::segments,
            routes: M::routes,
            taps: M::taps,
            tables: M::tables,
            ports: M::ports,
            new: |scenario, plan| Box::new(M::new(scenario, plan)),
            save: |medium| encode(&M::save(medium.downcast_ref().expect(OWN))),
            load: |medium, common, bytes| {
                let saved = ciborium::from_reader(bytes).map_err(Damaged::new)?;
                M::load(medium.downcast_mut().expect(OWN), common, saved)
            },
            absorb: |medium, other, owns| {
                let other = *other.downcast().expect(OWN);
                M::absorb(medium.downcast_mut().expect(OWN), other, owns);
            },
        }
    }
}

/// A medium's saved state, as CBOR with named fields.
pub(crate) fn encode(saved: &impl Serialize) -> Vec<u8> {
    let mut bytes = Vec::new();
    ciborium::into_writer(saved, &mut bytes).expect("CBOR in memory takes any plain data");
    bytes
}

pub(crate) fn earliest(times: impl IntoIterator<Item = Time>) -> Time {
    times.into_iter().fold(Time::MAX, Time::min)
}
