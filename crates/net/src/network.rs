//! The network as the engine sees it. Nothing here names a medium.

mod events;
mod part;
mod sampling;
mod saved;

use std::any::Any;
use std::ops::Range;

use netlapse_scenario::{NodeId, Scenario};
use netlapse_units::{Span, Time};

use crate::medium::{MOST_WORK, earliest};
use crate::samples::Flows;
use crate::{Barriers, Capture, Common, Delivery, Kind, Medium, Plan, Report};
pub use events::{Changes, RouteChange};
pub use part::{Airtime, Crossing, Cut, Limit, Mail, Parcel};
use sampling::Sampler;
pub use saved::Saved;

/// How far one medium may work ahead of another, so that all can soon be stopped at one time.
const STRIDE: Span = Span::from_millis(1);

/// A frame that the network cannot take.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum SendError {
    #[error("a frame was sent on port {0}, which does not exist")]
    NoSuchPort(u16),
    #[error("a frame was sent at {time}, when the network had already reached {now}")]
    Late { time: Time, now: Time },
}

#[derive(Debug)]
struct Member {
    kind: Kind,
    medium: Box<dyn Medium>,
    first_tap: usize,
    /// In a divided network, every part runs a copy of it, and only between rounds.
    is_copy: bool,
}

/// A host's ports on one medium.
#[derive(Debug)]
struct Attachment {
    member: usize,
    ports: Range<usize>,
}

/// A scenario's media in virtual time.
#[derive(Debug)]
pub struct Network {
    common: Common,
    members: Vec<Member>,
    /// By host, then by port.
    attachments: Vec<Vec<Attachment>>,
    sampler: Option<Sampler>,
    /// Present once it has been divided.
    part: Option<part::Part>,
}

impl Network {
    /// The network at time zero. Takes the seed, `pcap`, `sample` and `moderation` from the scenario.
    pub fn new(scenario: &Scenario, plan: &Plan) -> Self {
        let mut taps = 0;
        let member = |&kind: &Kind| {
            let first_tap = taps;
            taps += (kind.taps)(scenario, plan).len();
            Member {
                kind,
                medium: (kind.new)(scenario, plan),
                first_tap,
                is_copy: false,
            }
        };
        let attachments = |host| {
            let ports = plan.media().iter().map(|kind| (kind.ports)(plan, host));
            let used = ports.enumerate().filter(|(_, ports)| !ports.is_empty());
            (used.map(|(member, ports)| Attachment { member, ports })).collect()
        };
        Self {
            common: Common {
                now: Time::ZERO,
                plan: plan.clone(),
                barriers: Barriers::default(),
                flows: (scenario.sample).map(|interval| Flows::new(scenario, plan, interval)),
            },
            members: plan.media().iter().map(member).collect(),
            attachments: (0..scenario.host_count()).map(attachments).collect(),
            sampler: (scenario.sample).map(|interval| Sampler::new(scenario, plan, interval)),
            part: None,
        }
    }

    /// The plan, with the spanning tree and the routes as events have left them.
    pub fn plan(&self) -> &Plan {
        &self.common.plan
    }

    /// The time before which no host may send.
    pub fn now(&self) -> Time {
        self.common.now
    }

    /// One of the media, if the scenario has it.
    pub fn medium<M: Medium>(&self) -> Option<&M> {
        self.media().find_map(|it| (it as &dyn Any).downcast_ref())
    }

    fn media(&self) -> impl Iterator<Item = &dyn Medium> {
        self.members.iter().map(|it| &*it.medium)
    }

    fn media_of(&self, host: NodeId) -> impl Iterator<Item = &dyn Medium> {
        (self.attachments[host].iter()).map(|it| &*self.members[it.member].medium)
    }

    fn member_at(&self, host: NodeId, port: u16) -> Option<usize> {
        let mut all = self.attachments[host].iter();
        Some(all.find(|it| it.ports.contains(&port.into()))?.member)
    }

    /// Takes a frame that a host handed to its card at `time`. Hosts may come in any order.
    pub fn send(
        &mut self,
        host: NodeId,
        port: u16,
        time: Time,
        frame: &[u8],
    ) -> Result<(), SendError> {
        let now = self.common.now;
        if time < now {
            return Err(SendError::Late { time, now });
        }
        let member = self.member_at(host, port);
        let member = &mut self.members[member.ok_or(SendError::NoSuchPort(port))?];
        if let (Some(1), Some(flows)) = (frame.first().map(|it| it & 1), &mut self.common.flows) {
            flows.broadcast(time, frame);
        }
        match &mut self.part {
            Some(part) if member.is_copy => part.hand_to_all(host, port, time, frame),
            _ => member.medium.send(host, port, time, frame),
        }
        Ok(())
    }

    /// Moves on to `until`, or to the first delivery that this call finds if that is sooner, and
    /// returns the new [`Network::now`], which is at most `limit`.
    ///
    /// The caller promises that no host sends before `until` unless such a delivery wakes it, and
    /// that the run lasts to `limit`. The network works ahead of `now` where no host can interfere,
    /// but does and counts nothing at or after `limit`. Either time may be [`Time::MAX`].
    /// With very much to do, it stops short.
    pub fn advance(&mut self, until: Time, mut limit: Time) -> Time {
        let (mut first_delivery, mut work) = (Time::MAX, 0);
        while let Some(done) = self.run_each(false, until, limit, &mut first_delivery) {
            work += done;
            if work >= MOST_WORK {
                work = 0;
                limit = limit.min(self.next_event() + STRIDE);
            }
        }
        self.reach(until.min(first_delivery).min(limit))
    }

    /// Gives a turn to each of the copies, or to each of the other media. Unless that has finished
    /// them, returns how much work it took.
    fn run_each(
        &mut self,
        copies: bool,
        until: Time,
        limit: Time,
        first_delivery: &mut Time,
    ) -> Option<u32> {
        let (mut work, mut is_alone) = (0, true);
        for own in 0..self.members.len() {
            if self.members[own].is_copy != copies {
                continue;
            }
            // Another medium may yet wake a host, which then sends on this one.
            let (mut quiet_until, mut limit) = (until.min(*first_delivery), limit);
            for (other, Member { medium, .. }) in self.members.iter().enumerate() {
                if other != own && self.members[other].is_copy == copies {
                    quiet_until = quiet_until.min(medium.earliest_arrival());
                    limit = limit.min(medium.next_event() + STRIDE);
                    is_alone = false;
                }
            }
            let medium = &mut self.members[own].medium;
            medium.wakes().first = Time::MAX;
            work += medium.run(&mut self.common, quiet_until.min(limit), limit);
            *first_delivery = medium.wakes().first.min(*first_delivery);
        }
        (work >= if is_alone { MOST_WORK } else { 1 }).then_some(work)
    }

    /// Does everything before `time` and nothing later. No host may send before it afterwards.
    pub fn advance_to(&mut self, time: Time) {
        for member in self.members.iter_mut().filter(|it| !it.is_copy) {
            while member.medium.step(&mut self.common, time, time) > 0 {}
        }
        self.reach(time);
    }

    fn reach(&mut self, time: Time) -> Time {
        self.common.now = self.common.now.max(time);
        for member in &mut self.members {
            member.medium.reach(&mut self.common);
        }
        self.common.now
    }

    /// The earliest work left for `advance`, or [`Time::MAX`].
    pub fn next_event(&self) -> Time {
        let running = self.members.iter().filter(|it| !it.is_copy);
        earliest(running.map(|it| it.medium.next_event()))
    }

    /// Calls `visit` for each host whose next delivery on some medium has become earlier since the
    /// last call, with the time of that delivery. It may name a host more than once.
    pub fn take_woken(&mut self, mut visit: impl FnMut(NodeId, Time)) {
        for Member { medium, .. } in &mut self.members {
            while let Some((host, time)) = medium.wakes().hosts.pop() {
                // It may have an earlier one, and a crash may have taken this one.
                if time == medium.next_delivery(host) {
                    visit(host, time);
                }
            }
        }
    }

    /// The time of the host's first known delivery that has not been taken, or [`Time::MAX`].
    pub fn next_delivery(&self, host: NodeId) -> Time {
        earliest(self.media_of(host).map(|it| it.next_delivery(host)))
    }

    /// Hands over the host's frames that arrive before `horizon`, by time and then by port.
    /// `take` returns false to leave that frame and the rest for later, as when an inbox is full.
    pub fn deliver(
        &mut self,
        host: NodeId,
        horizon: Time,
        mut take: impl FnMut(Delivery<'_>) -> bool,
    ) {
        let (members, flows) = (&mut self.members, &mut self.common.flows);
        let mut take = |delivery: Delivery<'_>| {
            let is_taken = take(delivery);
            if let (true, Some(flows)) = (is_taken, flows.as_mut()) {
                flows.reach_host(host, delivery.time, delivery.frame);
            }
            is_taken
        };
        let attached = &self.attachments[host][..];
        if let [only] = attached {
            (members[only.member].medium).deliver(host, horizon, &mut take);
            return;
        }
        while let Some((time, member)) = (attached.iter())
            .map(|it| (members[it.member].medium.next_delivery(host), it.member))
            .min()
            && time < horizon
            && (members[member].medium).deliver(host, time + Span::from_nanos(1), &mut take)
        {
        }
    }

    /// Every delivery to the host before this time is known, whatever is sent from `now` on.
    /// It is later than `now`. An earlier answer stays true, and may be the larger one.
    pub fn horizon(&self, host: NodeId) -> Time {
        self.horizon_if_quiet(host, self.now())
    }

    /// The same, if no host sends and the network has no work before `until`.
    pub fn horizon_if_quiet(&self, host: NodeId, until: Time) -> Time {
        earliest(self.media_of(host).map(|it| it.horizon(host, until)))
    }

    /// A horizon that holds for all hosts.
    pub fn common_horizon(&self) -> Time {
        earliest(self.media().map(|it| it.common_horizon(self.now())))
    }

    /// Nothing now inside the network causes a delivery, beyond those known, before this time.
    pub fn earliest_arrival(&self) -> Time {
        earliest(self.media().map(|it| it.earliest_arrival()))
    }

    /// The least time in which a frame from any host has an effect on any host.
    pub fn lookahead(&self) -> Span {
        (self.media().map(|it| it.lookahead())).fold(Span::MAX, Span::min)
    }

    /// Hands over the captured frames from before `now`, in time order for each of [`Plan::taps`].
    pub fn take_captures(&mut self, mut visit: impl FnMut(Capture<'_>)) {
        let now = self.part.as_ref().map_or(self.common.now, |it| it.settled);
        for member in &mut self.members {
            member.medium.take_captures(now, &mut |capture| {
                let tap = member.first_tap + capture.tap;
                visit(Capture { tap, ..capture });
            });
        }
    }

    /// What the media have done so far.
    pub fn report(&self, scenario: &Scenario) -> Report {
        let mut report = Report::default();
        self.media().for_each(|it| it.report(scenario, &mut report));
        report
    }
}
