//! What events do to the frames that are queued or on their way.

use netlapse_scenario::{NodeId, Setting};
use netlapse_units::Time;

use super::{Event, Wires};
use crate::plan::InterfaceId;
use crate::pool::Frame;
use crate::samples::{Holder, Level};

impl Wires {
    pub fn change(&mut self, from: InterfaceId, settings: &[Setting]) {
        let sets_rate = settings.iter().any(|it| matches!(it, Setting::Rate(_)));
        if sets_rate && self.outlets[from].is_from_host && self.channels[from].managed.is_none() {
            // The guest's card has timed these at the old rate, and the two must stay in step.
            self.cards.retain(|_, card| card != from);
            while self.transmit_next(from).is_some() {}
        }
        if let (true, Some(gauges)) = (sets_rate, &mut self.gauges) {
            gauges.change_rate(from);
        }
        self.channels[from].change(settings, self.seed);
    }

    pub fn reseed(&mut self, seed: u64) {
        self.seed = seed;
        (self.channels.iter_mut()).for_each(|channel| channel.reseed(seed));
    }

    /// Drops the frames that have not started.
    pub fn empty_queue(&mut self, from: InterfaceId) {
        for (_, frame) in self.channels[from].drain() {
            if let Some(buffer) = self.outlets[from].buffer {
                self.buffers[buffer].give_back_quietly(&mut self.pool, frame);
            }
            self.drop_frame(from, frame);
        }
        if let Some(gauges) = &mut self.gauges {
            gauges.empty_card(from, self.clock);
        }
        self.sample_level(from, Holder::Link, Level::default());
        if self.outlets[from].is_from_host {
            self.cards.retain(|_, card| card != from);
            self.host_queues.retain(|_, it| it != Event::Arrive(from));
        }
        (self.agenda_of_queue(from)).retain(|_, it| it != Event::Transmit(from));
    }

    /// Drops all that is on the wire. Returns the receiver, if it is a host that lost a frame.
    pub fn cut(&mut self, from: InterfaceId, now: Time) -> Option<NodeId> {
        self.channels[from].fall_silent(now);
        self.drop_background(from);
        self.drop_in_flight(from, now, |_, _| true)
    }

    /// The same, for only the frames that a barrier stops.
    pub fn sift(&mut self, from: InterfaceId, now: Time) -> Option<NodeId> {
        let (host, _) = self.outlets[from].host?;
        if self.barriers.is_off(host) {
            self.drop_background(from);
        }
        self.drop_in_flight(from, now, |wires, frame| {
            wires.barriers.stop(&wires.pool, frame, host)
        })
    }

    fn drop_background(&mut self, from: InterfaceId) {
        let mut dropped = 0;
        self.sinks.in_flight.retain(|_, (sender, _)| {
            dropped += u64::from(sender == from);
            sender != from
        });
        (0..dropped).for_each(|_| self.count_drop(from, self.clock));
    }

    fn drop_in_flight(
        &mut self,
        from: InterfaceId,
        now: Time,
        is_doomed: impl Fn(&Self, Frame) -> bool,
    ) -> Option<NodeId> {
        let host = self.outlets[from].host.map(|(host, _)| host);
        // A paused host has frames that arrived long ago. Only its crash takes those.
        let is_off = host.is_some_and(|host| self.barriers.is_off(host));
        let mut in_flight = std::mem::take(&mut self.channels[from].in_flight);
        let lost = in_flight.extract(|time, &it| (time >= now || is_off) && is_doomed(self, it));
        self.channels[from].in_flight = in_flight;
        if lost.is_empty() {
            return None;
        }
        self.withdraw_first(from);
        if let Some((time, _)) = self.channels[from].in_flight.first() {
            self.announce_first(from, time);
        }
        for frame in lost {
            self.drop_frame(from, frame);
        }
        host
    }
}
