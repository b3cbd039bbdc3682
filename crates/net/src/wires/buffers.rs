//! The ports of switches that share a buffer, and the pauses that those send.

use netlapse_scenario::NodeId;
use netlapse_units::{Span, Time};
use rustc_hash::FxHashSet;

use super::{Event, Wires};
use crate::packet::Pause;
use crate::plan::InterfaceId;
use crate::pool::Frame;

impl Wires {
    pub fn pausing_switches(&self) -> FxHashSet<NodeId> {
        let pausing = self.buffers.iter().filter(|it| it.pauses());
        pausing.map(|it| it.node).collect()
    }

    /// Whether a frame on a direction is its switch's own pause.
    #[inline]
    pub fn is_pause(&self, from: InterfaceId, frame: Frame) -> bool {
        self.outlets[from].pauses && Pause::is_in(self.pool.bytes(frame))
    }

    /// Takes a frame from a switch or a hub.
    #[inline]
    pub fn forward(&mut self, ingress: InterfaceId, egress: InterfaceId, now: Time, frame: Frame) {
        match self.outlets[egress].buffer {
            None => self.send(egress, now, frame),
            Some(buffer) => self.admit(buffer, [ingress, egress], now, frame),
        }
    }

    fn admit(&mut self, index: usize, ports: [InterfaceId; 2], now: Time, mut frame: Frame) {
        let [ingress, egress] = ports;
        let (channel, bytes) = (&self.channels[egress], self.pool.bytes(frame));
        // A station's own pause is for one link, and must not pass for the switch's.
        if !(channel.is_up && channel.fits(bytes)) || self.is_pause(egress, frame) {
            return self.drop_frame(egress, frame);
        }
        let buffer = &mut self.buffers[index];
        let is_taken = if buffer.is_lossless(bytes) {
            let [inward, back] = [self.outlets[ingress].peer, ingress].map(|it| &self.channels[it]);
            let source = (ingress, inward.class_of(bytes));
            let link = [&inward.settings, &back.settings];
            buffer.take_lossless(&mut self.pool, &mut frame, source, link)
        } else {
            let managed = channel.managed.as_ref().expect("the queue is managed");
            let queue = &managed.queue.by_class()[channel.class_of(bytes)];
            buffer.take(queue.level().bytes, bytes.len() as u64)
        };
        match is_taken {
            true => self.offer(egress, now, frame),
            false => self.drop_frame(egress, frame),
        }
        self.send_pauses(index, now);
    }

    /// Handles an [`Event::Renew`].
    pub fn renew_pauses(&mut self, index: usize, now: Time) {
        self.buffers[index].is_timed = false;
        self.buffers[index].renew();
        self.send_pauses(index, now);
    }

    /// They pass the queue, and follow the frame that is being sent.
    pub(super) fn send_pauses(&mut self, index: usize, now: Time) {
        for (port, pause) in std::mem::take(&mut self.buffers[index].to_send) {
            let Self { outlets, pool, .. } = self;
            let frame = pool.build(|_, out| pause.write(out, outlets[port].mac));
            self.channels[port].next_chance(now, &self.traces);
            self.transmit(port, now, frame);
            if pause.is_on && !std::mem::replace(&mut self.buffers[index].is_timed, true) {
                self.events
                    .add(now + self.renewal(index), Event::Renew(index));
            }
        }
    }

    /// Half the shortest pause that the switch can ask for.
    fn renewal(&self, index: usize) -> Span {
        let rates = self.buffers[index].ports.clone();
        let rates = rates.map(|port| self.channels[self.outlets[port].peer].settings.rate);
        Pause::length(rates.max().expect("it has a port")) / 2
    }

    /// A pause for the direction `from` is on its way. It is known a link's latency ahead.
    #[inline(never)]
    pub(super) fn expect_pause(&mut self, from: InterfaceId, arrival: Time, frame: Frame) {
        let channel = &mut self.channels[from];
        let pauses = channel.managed.as_mut().and_then(|it| it.pauses.as_mut());
        let Some((pauses, pause)) = pauses.zip(Pause::parse(self.pool.bytes(frame))) else {
            return;
        };
        let end = arrival + Pause::length(channel.settings.rate);
        pauses.expect(
            arrival,
            pause.class,
            if pause.is_on { end } else { arrival },
        );
        self.try_again_at(from, arrival);
    }
}
