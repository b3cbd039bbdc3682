//! What the wires tell their gauges, if there are any.

use netlapse_units::Time;

use super::Wires;
use crate::plan::InterfaceId;
use crate::pool::Frame;
use crate::samples::{Holder, Level, Volume};
use crate::{Counters, packet};

impl Wires {
    /// Counts a frame that a direction has dropped at `time`.
    pub fn count_drop(&mut self, from: InterfaceId, time: Time) {
        self.channels[from].counters.dropped += 1;
        if let Some(gauges) = &mut self.gauges {
            gauges.bin(from, time).dropped += 1;
        }
    }

    #[inline]
    pub(super) fn sample_sent(&mut self, from: InterfaceId, start: Time, frame: Frame) {
        let (channel, bytes) = (&mut self.channels[from], self.pool.bytes(frame));
        // Each kind of qdisc keeps its count of marks to itself, so they are read off the frames.
        let may_mark = channel.settings.ecn && channel.settings.aqm.is_some() && channel.is_card();
        let marked = u64::from(may_mark && packet::is_marked(bytes));
        channel.counters.marked += marked;
        if let Some(gauges) = &mut self.gauges {
            let bin = gauges.bin(from, start);
            bin.sent.add(Volume::of(bytes.len()));
            bin.marked += marked;
        }
    }

    #[inline]
    pub fn sample_level(&mut self, from: InterfaceId, holder: Holder, level: Level) {
        if let Some(gauges) = &mut self.gauges {
            gauges.level(from, holder, self.clock, level);
        }
    }

    /// After a step of a managed queue, which does its own counting.
    pub(super) fn sample_managed(&mut self, from: InterfaceId, before: Counters) {
        let channel = &self.channels[from];
        let (Some(gauges), Some(managed)) = (&mut self.gauges, &channel.managed) else {
            return;
        };
        let bin = gauges.bin(from, self.clock);
        bin.dropped += channel.counters.dropped - before.dropped;
        if !channel.is_card() {
            bin.marked += channel.counters.marked - before.marked;
        }
        gauges.level(from, Holder::Link, self.clock, managed.queue.level());
    }

    /// For a frame that a host hands to its card.
    #[inline]
    pub(super) fn sample_card(&mut self, from: InterfaceId, time: Time, size: usize) {
        let channel = &self.channels[from];
        if let (Some(gauges), true) = (&mut self.gauges, channel.is_up) {
            gauges.note_card(from, time, size, channel.settings.rate);
        }
    }

    /// Takes a guest's word for what its qdisc holds, and has dropped since it last said.
    pub fn sample_qdisc(&mut self, from: InterfaceId, time: Time, level: Level, dropped: u64) {
        let Some(gauges) = &mut self.gauges else {
            return;
        };
        if dropped > 0 {
            gauges.bin(from, time).dropped += dropped;
        }
        // A guest that has yet to notice the loss of its carrier will empty its qdisc in silence.
        if self.channels[from].is_up {
            gauges.note_qdisc(from, time, level);
        }
    }
}
