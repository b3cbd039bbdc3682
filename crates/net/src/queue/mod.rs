//! Queues that decide as each frame comes and goes: drop-tail, the kinds of `aqm`, and classes.

mod classes;
mod codel;
mod dual;
mod fair;
mod red;

use std::collections::VecDeque;

use netlapse_netkit::{Damaged, List, Persist, Timed, saved};
use netlapse_scenario::{Aqm, Direction, Queue, Threshold};
use netlapse_units::{Stream, Time};
use serde::{Deserialize, Serialize};

use crate::buffer::SharedBuffer;
use crate::pool::{Frame, Pool, Visit};
use crate::{Counters, Level, packet};
pub(crate) use classes::class_of;
use classes::{Classes, SavedClasses};
use codel::{Controller, SavedController};
use dual::{DualQueue, SavedDualQueue};
use fair::{FairQueue, SavedFairQueue};
use red::{EarlyDetector, SavedDetector};

/// A frame with the time that it came.
pub(crate) type Waiting = (Time, Frame);

/// Frames in the order they came.
#[derive(Debug, Clone, Default)]
pub(crate) struct Fifo {
    frames: VecDeque<Waiting>,
    bytes: u64,
}

impl Fifo {
    pub fn push(&mut self, time: Time, frame: Frame, pool: &Pool) {
        self.frames.push_back((time, frame));
        self.bytes += pool.bytes(frame).len() as u64;
    }

    pub fn pop(&mut self, pool: &Pool) -> Option<Waiting> {
        let (time, frame) = self.frames.pop_front()?;
        self.bytes -= pool.bytes(frame).len() as u64;
        Some((time, frame))
    }

    pub fn drain(&mut self) -> Vec<Waiting> {
        std::mem::take(self).frames.into()
    }

    pub fn each_frame(&mut self, visit: Visit<'_>) {
        let sizes = self.frames.iter_mut().map(|it| visit(&mut it.1) as u64);
        self.bytes = sizes.sum();
    }

    /// When the first frame came.
    pub fn since(&self) -> Option<Time> {
        self.frames.front().map(|&(time, _)| time)
    }

    pub fn first(&self) -> Option<Frame> {
        self.frames.front().map(|&(_, frame)| frame)
    }

    pub fn len(&self) -> usize {
        self.frames.len()
    }

    pub fn is_empty(&self) -> bool {
        self.frames.is_empty()
    }

    pub fn level(&self) -> Level {
        let (packets, bytes) = (self.len() as u64, self.bytes);
        Level { packets, bytes }
    }

    pub fn has_room(&self, limit: Queue, size: usize) -> bool {
        is_within(limit, self.len() + 1, self.bytes + size as u64)
    }
}

fn is_within(limit: Queue, packets: usize, bytes: u64) -> bool {
    match limit {
        Queue::Packets(most) => packets <= most as usize,
        Queue::Bytes(most) => bytes <= most.bytes(),
    }
}

/// What a queue works with during one step.
pub(crate) struct Context<'a> {
    pub settings: &'a Direction,
    pub counters: &'a mut Counters,
    pub pool: &'a mut Pool,
    /// That of the switch, which has counted every frame in the queue.
    pub buffer: Option<&'a mut SharedBuffer>,
    pub now: Time,
}

impl Context<'_> {
    fn size(&self, frame: Frame) -> usize {
        self.pool.bytes(frame).len()
    }

    /// The limit that an arriving frame meets. For a lossless one, that is its switch's pause.
    fn room_for(&self, frame: Frame) -> Queue {
        match self.buffer.is_some() && self.pool.has_account(frame) {
            true => Queue::Packets(u32::MAX),
            false => self.settings.queue,
        }
    }

    pub fn leave(&mut self, frame: Frame) {
        if let Some(buffer) = &mut self.buffer {
            buffer.give_back(self.pool, frame);
        }
    }

    fn drop_frame(&mut self, frame: Frame) {
        self.counters.dropped += 1;
        self.leave(frame);
        self.pool.release(frame);
    }

    /// Signals congestion: returns the frame with a mark, or else drops it.
    fn signal(&mut self, mut frame: Frame) -> Option<Frame> {
        if self.mark(&mut frame) {
            return Some(frame);
        }
        self.drop_frame(frame);
        None
    }

    /// Returns false if the link or the packet does not allow it.
    fn mark(&mut self, frame: &mut Frame) -> bool {
        let can_mark = self.settings.ecn && packet::is_ecn_capable(self.pool.bytes(*frame));
        if can_mark {
            packet::mark_congestion(self.pool.head_mut(frame));
            self.counters.marked += 1;
        }
        can_mark
    }
}

#[derive(Debug, Clone)]
pub(crate) enum Discipline {
    DropTail(Fifo),
    Red(Fifo, EarlyDetector),
    Codel(Fifo, Controller),
    FqCodel(FairQueue),
    Step(Fifo, Threshold),
    Dual(DualQueue),
    Classes(Classes),
    /// What a host's card holds while it is paused, or while the guest has yet to hear of that.
    Card(Fifo),
}

impl Discipline {
    /// `name` is that of the link's direction.
    pub fn new(settings: &Direction, seed: u64, name: &str) -> Self {
        let queue = |name: String| Self::of_kind(settings.aqm, Stream::new(seed, &name));
        match settings.classes.len() {
            0 => queue(format!("{name}/aqm")),
            count => Self::Classes(Classes::new(
                (0..count).map(|class| queue(format!("{name}/aqm/{class}"))),
            )),
        }
    }

    fn of_kind(aqm: Option<Aqm>, mut random: Stream) -> Self {
        let fifo = Fifo::default();
        match aqm {
            None => Self::DropTail(fifo),
            Some(Aqm::Step(threshold)) => Self::Step(fifo, threshold),
            Some(Aqm::DualPi2(settings)) => Self::Dual(DualQueue::new(settings)),
            Some(Aqm::Red(red)) => Self::Red(fifo, EarlyDetector::new(red, random)),
            Some(Aqm::Codel(codel)) => Self::Codel(fifo, Controller::new(codel)),
            Some(Aqm::FqCodel { codel, flows }) => {
                Self::FqCodel(FairQueue::new(codel, flows, random.next_u64()))
            }
        }
    }

    pub fn reseed(&mut self, seed: u64) {
        match self {
            Self::Red(_, detector) => detector.random.reseed(seed),
            Self::Classes(classes) => classes.queues.iter_mut().for_each(|it| it.reseed(seed)),
            _ => {}
        }
    }

    pub fn is_empty(&self) -> bool {
        match self {
            Self::FqCodel(queue) => queue.is_empty(),
            Self::Classes(classes) => classes.queues.iter().all(Self::is_empty),
            _ => self.level().packets == 0,
        }
    }

    pub fn level(&self) -> Level {
        match self {
            Self::DropTail(fifo)
            | Self::Red(fifo, _)
            | Self::Codel(fifo, _)
            | Self::Step(fifo, _)
            | Self::Card(fifo) => fifo.level(),
            Self::FqCodel(queue) => queue.level(),
            Self::Dual(queue) => queue.level(),
            Self::Classes(classes) => classes.queues.iter().map(Self::level).sum(),
        }
    }

    /// The queue of each class, which is this one if there are no classes.
    pub fn by_class(&self) -> &[Self] {
        match self {
            Self::Classes(classes) => &classes.queues,
            _ => std::slice::from_ref(self),
        }
    }

    pub fn enqueue(&mut self, context: &mut Context<'_>, mut frame: Frame) {
        let (room, size) = (context.room_for(frame), context.size(frame));
        let (fifo, admitted) = match self {
            Self::Step(fifo, Threshold::Length(most)) => {
                if !is_within(*most, fifo.len(), fifo.bytes) && fifo.has_room(room, size) {
                    context.mark(&mut frame);
                }
                (fifo, Some(frame))
            }
            Self::DropTail(fifo) | Self::Codel(fifo, _) | Self::Step(fifo, _) => {
                (fifo, Some(frame))
            }
            Self::Red(fifo, detector) => {
                let admitted = detector.admit(context, fifo, frame);
                (fifo, admitted)
            }
            Self::Card(fifo) => return fifo.push(context.now, frame, context.pool),
            Self::FqCodel(queue) => return queue.enqueue(context, frame),
            Self::Dual(queue) => return queue.enqueue(context, frame),
            Self::Classes(classes) => {
                let class = class_of(context.settings, context.pool.bytes(frame));
                return classes.queues[class].enqueue(context, frame);
            }
        };
        match admitted {
            Some(frame) if fifo.has_room(room, size) => fifo.push(context.now, frame, context.pool),
            Some(frame) => context.drop_frame(frame),
            None => {}
        }
    }

    /// `paused` has a bit for each class that may not send.
    pub fn dequeue(&mut self, context: &mut Context<'_>, paused: u8) -> Option<Waiting> {
        match self {
            Self::Classes(classes) => classes.dequeue(context, paused),
            _ if paused != 0 => None,
            Self::Step(fifo, Threshold::Wait(most)) => {
                let (since, mut frame) = fifo.pop(context.pool)?;
                if context.now - since > *most {
                    context.mark(&mut frame);
                }
                Some((since, frame))
            }
            Self::DropTail(fifo) | Self::Step(fifo, _) | Self::Card(fifo) => fifo.pop(context.pool),
            Self::Red(fifo, detector) => detector.dequeue(context, fifo),
            Self::Codel(fifo, controller) => controller.dequeue(context, fifo),
            Self::FqCodel(queue) => queue.dequeue(context),
            Self::Dual(queue) => queue.dequeue(context),
        }
    }

    pub fn each_frame(&mut self, visit: Visit<'_>) {
        match self {
            Self::DropTail(fifo)
            | Self::Red(fifo, _)
            | Self::Codel(fifo, _)
            | Self::Step(fifo, _)
            | Self::Card(fifo) => fifo.each_frame(visit),
            Self::FqCodel(queue) => queue.each_frame(visit),
            Self::Dual(queue) => queue.each_frame(visit),
            Self::Classes(classes) => classes
                .queues
                .iter_mut()
                .for_each(|it| it.each_frame(visit)),
        }
    }

    /// Takes out every frame, and forgets past congestion.
    pub fn drain(&mut self) -> Vec<Waiting> {
        match self {
            Self::DropTail(fifo) | Self::Step(fifo, _) | Self::Card(fifo) => fifo.drain(),
            Self::Red(fifo, detector) => {
                detector.reset();
                fifo.drain()
            }
            Self::Codel(fifo, controller) => {
                controller.reset();
                fifo.drain()
            }
            Self::FqCodel(queue) => queue.drain(),
            Self::Dual(queue) => queue.drain(),
            Self::Classes(classes) => classes.queues.iter_mut().flat_map(Self::drain).collect(),
        }
    }
}

saved! {
    pub(crate) struct SavedFifo for Fifo { frames: List<Timed<usize>> }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) enum SavedDiscipline {
    DropTail(SavedFifo),
    Red(SavedFifo, SavedDetector),
    Codel(SavedFifo, SavedController),
    FqCodel(SavedFairQueue),
    Dual(SavedDualQueue),
    Classes(SavedClasses),
}

impl Persist<SavedDiscipline> for Discipline {
    fn save(&self) -> SavedDiscipline {
        match self {
            Self::DropTail(fifo) | Self::Step(fifo, _) | Self::Card(fifo) => {
                SavedDiscipline::DropTail(fifo.save())
            }
            Self::Dual(queue) => SavedDiscipline::Dual(queue.save()),
            Self::Classes(classes) => SavedDiscipline::Classes(classes.save()),
            Self::Red(fifo, detector) => SavedDiscipline::Red(fifo.save(), detector.save()),
            Self::Codel(fifo, controller) => SavedDiscipline::Codel(fifo.save(), controller.save()),
            Self::FqCodel(queue) => SavedDiscipline::FqCodel(queue.save()),
        }
    }

    fn load(&mut self, saved: SavedDiscipline) -> Result<(), Damaged> {
        match (self, saved) {
            (
                Self::DropTail(fifo) | Self::Step(fifo, _) | Self::Card(fifo),
                SavedDiscipline::DropTail(frames),
            ) => fifo.load(frames),
            (Self::Dual(queue), SavedDiscipline::Dual(saved)) => queue.load(saved),
            (Self::Classes(classes), SavedDiscipline::Classes(saved)) => classes.load(saved),
            (Self::Red(fifo, detector), SavedDiscipline::Red(frames, saved)) => {
                fifo.load(frames).and(detector.load(saved))
            }
            (Self::Codel(fifo, controller), SavedDiscipline::Codel(frames, saved)) => {
                fifo.load(frames).and(controller.load(saved))
            }
            (Self::FqCodel(queue), SavedDiscipline::FqCodel(saved)) => queue.load(saved),
            _ => Err(Damaged::new("the scenario has another kind")),
        }
    }
}
