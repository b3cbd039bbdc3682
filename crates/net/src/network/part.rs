//! One rank's part of a network.
//!
//! Each node has an owner. A medium either divides itself along those lines, or every part runs a
//! copy of it on the same frames. Every part applies every event, so all agree on settings, routes
//! and the copies.
//!
//! A round goes like this: hand [`Network::mail`] to the other parts and [`Network::receive`]
//! theirs, call [`Network::run_media`] and [`Network::settle`] with the times that all agree on,
//! and then run windows as usual, up to the earliest time that any later mail can be for.

use std::mem::take;

use netlapse_netkit::Damaged;
use netlapse_scenario::{NodeId, Scenario};
use netlapse_units::{Span, Time};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::{Network, Saved};
use crate::medium::earliest;
use crate::{Medium, Sample};

/// Sources can keep a copy busy for a whole run, but the parts must stay responsive. It goes by
/// time and not by steps, because only the first part's steps end at samples.
const LONGEST_ROUND: Span = Span::from_millis(100);

/// What one part has for another.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Mail {
    /// Each with the number of its medium.
    parcels: Vec<(usize, Parcel)>,
    /// What hosts have handed to the copies: the host, its port, the time and the frame.
    handed: Vec<(NodeId, u16, Time, ByteBuf)>,
    /// For the first part.
    samples: Vec<Sample>,
}

impl Mail {
    /// When the first frame that crosses in it arrives, or [`Time::MAX`].
    pub fn first_arrival(&self) -> Time {
        let frames = self.parcels.iter().flat_map(|(_, it)| &it.frames);
        earliest(frames.map(|frame| frame.time))
    }
}

/// What one part of a divided medium has for another.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Parcel {
    pub frames: Vec<Crossing>,
    /// For the first part. Each has a number of the medium's, such as its sender's count of packets.
    pub captures: Vec<(Crossing, u64)>,
}

/// A frame between two parts.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Crossing {
    /// The medium's own number for what sent it.
    pub from: usize,
    pub time: Time,
    /// The host at which it set out.
    pub origin: Option<NodeId>,
    #[serde(with = "serde_bytes")]
    pub bytes: Vec<u8>,
}

/// A way that leads from one part to another.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Cut {
    pub from: usize,
    pub to: usize,
    /// No frame crosses faster.
    pub latency: Span,
}

/// The thing by which one part can affect another soonest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Limit<'a> {
    pub latency: Span,
    /// Such as `link`.
    pub kind: &'static str,
    pub name: &'a str,
}

/// How far the copies have got.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Airtime {
    /// The earliest delivery that has just become known, to a host of any part.
    pub first_delivery: Time,
    pub next_event: Time,
    /// Every delivery before this time is known.
    pub horizon: Time,
}

#[derive(Debug)]
pub(super) struct Part {
    /// By node.
    owners: Vec<usize>,
    own: usize,
    /// By part.
    mail: Vec<Mail>,
    /// No part has anything left to do before this.
    pub settled: Time,
}

impl Part {
    #[inline(never)]
    pub fn hand_to_all(&mut self, host: NodeId, port: u16, time: Time, frame: &[u8]) {
        for mail in &mut self.mail {
            mail.handed.push((host, port, time, ByteBuf::from(frame)));
        }
    }

    /// Drops what a copy holds for other parts. The first keeps the captures.
    fn trim(&self, copy: &mut dyn Medium) {
        for (host, time) in take(&mut copy.wakes().hosts) {
            match self.owners[host] == self.own {
                true => copy.wakes().hosts.push((host, time)),
                false => drop(copy.deliver(host, Time::MAX, &mut |_| true)),
            }
        }
        if self.own > 0 {
            copy.take_captures(Time::MAX, &mut |_| {});
        }
    }
}

impl Network {
    /// Makes a whole network part number `own` of `parts`. `owners` has a part for each of
    /// [`Scenario::all_names`].
    pub fn divide(&mut self, owners: &[usize], own: usize, parts: usize) {
        let part = self.part.insert(Part {
            owners: owners.to_vec(),
            own,
            mail: vec![Mail::default(); parts],
            settled: self.common.now,
        });
        for member in &mut self.members {
            member.is_copy = !member.medium.divide(owners, own, parts);
            if member.is_copy {
                let others = (0..self.attachments.len()).filter(|&host| owners[host] != own);
                (member.medium.wakes().hosts).extend(others.map(|host| (host, Time::ZERO)));
                part.trim(&mut *member.medium);
                if own > 0 {
                    member.medium.stop_sampling();
                }
            }
        }
        if let (Some(flows), 1..) = (&mut self.common.flows, own) {
            flows.clear();
        }
    }

    /// With the latencies as events have left them.
    pub fn cuts(&self) -> Vec<Cut> {
        self.media().flat_map(|it| it.cuts()).collect()
    }

    /// With the latencies as events have left them.
    pub fn limit<'a>(&self, scenario: &'a Scenario) -> Option<Limit<'a>> {
        self.media().filter_map(|it| it.limit(scenario)).min()
    }

    /// What has piled up for each part, this one included. The caller empties what it delivers.
    pub fn mail(&mut self) -> &mut [Mail] {
        let part = self.part.as_mut().expect("it is a part");
        for (number, member) in self.members.iter_mut().enumerate() {
            for (mail, parcel) in part.mail.iter_mut().zip(member.medium.outbox()) {
                if !(parcel.frames.is_empty() && parcel.captures.is_empty()) {
                    mail.parcels.push((number, take(parcel)));
                }
            }
        }
        &mut part.mail
    }

    pub fn receive(&mut self, mail: Mail) {
        for (member, parcel) in mail.parcels {
            self.members[member].medium.receive(parcel);
        }
        for (host, port, time, frame) in mail.handed {
            let member = self.member_at(host, port).expect("its part has checked");
            self.members[member].medium.send(host, port, time, &frame);
        }
        if let Some(sampler) = &mut self.sampler {
            mail.samples.into_iter().for_each(|it| sampler.add(it));
        }
    }

    /// Runs the copies towards `limit`, if no host of any part sends before `quiet_until` unless
    /// one of them wakes it. All parts get equally far.
    pub fn run_media(&mut self, quiet_until: Time, limit: Time) -> Airtime {
        let limit = limit.min(earliest(self.copies().map(|it| it.next_event())) + LONGEST_ROUND);
        let mut first_delivery = Time::MAX;
        while (self.run_each(true, quiet_until, limit, &mut first_delivery)).is_some() {}
        let part = self.part.as_ref().expect("it is a part");
        for member in self.members.iter_mut().filter(|it| it.is_copy) {
            part.trim(&mut *member.medium);
        }
        let quiet_until = quiet_until.min(first_delivery);
        Airtime {
            first_delivery,
            next_event: earliest(self.copies().map(|it| it.next_event())),
            horizon: earliest(self.copies().map(|it| it.common_horizon(quiet_until))),
        }
    }

    fn copies(&self) -> impl Iterator<Item = &dyn Medium> {
        let copies = self.members.iter().filter(|it| it.is_copy);
        copies.map(|it| &*it.medium)
    }

    /// Moves on to a time before which no part has anything left to do, and mails the samples up to
    /// it. At the end of a run, `is_end` also closes the interval that has begun.
    pub fn settle(&mut self, time: Time, is_end: bool) {
        self.reach(time);
        let samples: Vec<_> = std::iter::from_fn(|| self.close_interval(time, is_end)).collect();
        let part = self.part.as_mut().expect("it is a part");
        part.settled = time;
        part.mail[0].samples.extend(samples);
    }

    /// The whole network, from this first part and the states of the others in their order.
    pub fn joined(&self, scenario: &Scenario, others: &[Saved]) -> Result<Self, Damaged> {
        let owners = &self.part.as_ref().expect("it is a part").owners;
        let mut whole = Self::restore(scenario, self.plan(), &self.save())?;
        for (part, other) in (1..).zip(others) {
            let other = Self::restore(scenario, whole.plan(), other)?;
            let owns = |node: NodeId| owners[node] == part;
            for (own, other) in whole.members.iter_mut().zip(other.members) {
                (own.kind.absorb)(&mut *own.medium, other.medium, &owns);
            }
            if let (Some(own), Some(other)) = (&mut whole.common.flows, other.common.flows) {
                own.absorb(other);
            }
        }
        Ok(whole)
    }
}
