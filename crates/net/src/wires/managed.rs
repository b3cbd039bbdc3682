//! Directions with a [`Managed`] queue, which must see each frame come and go at its own time.

use netlapse_units::Time;

use super::{Agenda, Event, Wires};
use crate::channel::Managed;
use crate::plan::InterfaceId;
use crate::pool::Frame;
use crate::queue::Context;

impl Wires {
    /// Runs the first step in [`Wires::host_queues`].
    pub fn step_host_queue(&mut self) {
        self.clock = self.host_queues.next_time();
        match self.host_queues.take_before(Time::MAX) {
            Some((now, Event::Transmit(from))) => self.serve(from, now),
            Some((now, Event::Arrive(from))) => {
                let waiting = &mut self.channels[from].waiting;
                let (_, frame) = waiting.pop(&self.pool).expect("an arrival has its frame");
                if let Some(next) = waiting.since() {
                    self.host_queues.add(next, Event::Arrive(from));
                }
                self.offer(from, now, frame);
            }
            other => unreachable!("{other:?} is no step of a queue"),
        }
    }

    pub(super) fn offer(&mut self, from: InterfaceId, now: Time, frame: Frame) {
        let channel = &self.channels[from];
        if !(channel.is_up && channel.fits(self.pool.bytes(frame))) {
            return self.drop_frame(from, frame);
        }
        let (before, class) = (channel.counters, channel.class_of(self.pool.bytes(frame)));
        let (managed, mut context) = self.managed(from, now);
        managed.queue.enqueue(&mut context, frame);
        if !managed.is_scheduled {
            self.schedule(from, now);
        } else if (managed.pauses.as_mut()).is_some_and(|it| it.at(now) >> class & 1 == 0) {
            self.try_again_at(from, now);
        }
        self.sample_managed(from, before);
    }

    /// Handles an [`Event::Transmit`].
    pub(super) fn serve(&mut self, from: InterfaceId, now: Time) {
        let before = self.channels[from].counters;
        // A pause may have let a trace's chances pass.
        self.channels[from].next_chance(now, &self.traces);
        let (managed, mut context) = self.managed(from, now);
        let paused = managed.pauses.as_mut().map_or(0, |it| it.at(now));
        let next = managed.queue.dequeue(&mut context, paused);
        next.inspect(|&(_, frame)| context.leave(frame));
        let is_stalled = next.is_none() && !managed.queue.is_empty();
        let stalled_until = managed.pauses.as_mut().and_then(|pauses| {
            pauses.stalled_until = is_stalled.then(|| pauses.next_change(now));
            pauses.stalled_until
        });
        self.sample_managed(from, before);
        if let Some((ready, frame)) = next {
            // A frame that has waited for no other has waited for a pause.
            let is_held = self.channels[from].start_for(ready) < now;
            self.transmit(from, if is_held { now } else { ready }, frame);
        }
        if let Some(buffer) = self.outlets[from].buffer {
            self.send_pauses(buffer, now);
        }
        match stalled_until {
            Some(time) => self.agenda_of_queue(from).add(time, Event::Transmit(from)),
            None => self.schedule(from, now),
        }
    }

    /// Brings forward the next try of a queue in which all is paused.
    pub(super) fn try_again_at(&mut self, from: InterfaceId, time: Time) {
        let pauses = self.managed(from, time).0.pauses.as_mut();
        let stalled_until = pauses.and_then(|it| it.stalled_until.as_mut());
        if let Some(until) = stalled_until.filter(|until| time < **until) {
            *until = time;
            let agenda = self.agenda_of_queue(from);
            agenda.retain(|_, it| it != Event::Transmit(from));
            agenda.add(time, Event::Transmit(from));
        }
    }

    fn schedule(&mut self, from: InterfaceId, now: Time) {
        let (managed, _) = self.managed(from, now);
        managed.is_scheduled = !managed.queue.is_empty();
        if managed.is_scheduled {
            let start = self.channels[from].next_chance(now, &self.traces);
            self.agenda_of_queue(from).add(start, Event::Transmit(from));
        }
    }

    pub(super) fn agenda_of_queue(&mut self, from: InterfaceId) -> &mut Agenda<Event> {
        match self.outlets[from].is_from_host {
            true => &mut self.host_queues,
            false => &mut self.events,
        }
    }

    fn managed(&mut self, from: InterfaceId, now: Time) -> (&mut Managed, Context<'_>) {
        let channel = &mut self.channels[from];
        let context = Context {
            settings: &channel.settings,
            counters: &mut channel.counters,
            pool: &mut self.pool,
            buffer: self.outlets[from].buffer.map(|it| &mut self.buffers[it]),
            now,
        };
        let managed = channel.managed.as_deref_mut();
        (managed.expect("the queue is managed"), context)
    }
}
