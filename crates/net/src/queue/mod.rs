//! Queues that decide as each frame comes and goes: drop-tail, RED, CoDel and FQ-CoDel.

mod codel;
mod fair;
mod red;

use std::collections::VecDeque;

use netlapse_netkit::{Damaged, List, Persist, Timed, saved};
use netlapse_scenario::{Aqm, Direction, Queue};
use netlapse_units::{Stream, Time};
use serde::{Deserialize, Serialize};

use crate::pool::{Frame, Pool, Visit};
use crate::{Counters, Level, packet};
use codel::{Controller, SavedController};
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
    pub now: Time,
}

impl Context<'_> {
    fn size(&self, frame: Frame) -> usize {
        self.pool.bytes(frame).len()
    }

    fn drop_frame(&mut self, frame: Frame) {
        self.counters.dropped += 1;
        self.pool.release(frame);
    }

    /// Signals congestion: returns the frame with a mark, or else drops it.
    fn signal(&mut self, mut frame: Frame) -> Option<Frame> {
        if !(self.settings.ecn && packet::is_ecn_capable(self.pool.bytes(frame))) {
            self.drop_frame(frame);
            return None;
        }
        packet::mark_congestion(self.pool.head_mut(&mut frame));
        self.counters.marked += 1;
        Some(frame)
    }
}

#[derive(Debug, Clone)]
pub(crate) enum Discipline {
    DropTail(Fifo),
    Red(Fifo, EarlyDetector),
    Codel(Fifo, Controller),
    FqCodel(FairQueue),
}

impl Discipline {
    pub fn new(aqm: Option<Aqm>, mut random: Stream) -> Self {
        let fifo = Fifo::default();
        match aqm {
            None => Self::DropTail(fifo),
            Some(Aqm::Red(red)) => Self::Red(fifo, EarlyDetector::new(red, random)),
            Some(Aqm::Codel(codel)) => Self::Codel(fifo, Controller::new(codel)),
            Some(Aqm::FqCodel { codel, flows }) => {
                Self::FqCodel(FairQueue::new(codel, flows, random.next_u64()))
            }
        }
    }

    pub fn reseed(&mut self, seed: u64) {
        if let Self::Red(_, detector) = self {
            detector.random.reseed(seed);
        }
    }

    pub fn is_empty(&self) -> bool {
        match self {
            Self::DropTail(fifo) | Self::Red(fifo, _) | Self::Codel(fifo, _) => fifo.is_empty(),
            Self::FqCodel(queue) => queue.is_empty(),
        }
    }

    pub fn level(&self) -> Level {
        match self {
            Self::DropTail(fifo) | Self::Red(fifo, _) | Self::Codel(fifo, _) => fifo.level(),
            Self::FqCodel(queue) => queue.level(),
        }
    }

    pub fn enqueue(&mut self, context: &mut Context<'_>, frame: Frame) {
        let (fifo, admitted) = match self {
            Self::DropTail(fifo) | Self::Codel(fifo, _) => (fifo, Some(frame)),
            Self::Red(fifo, detector) => {
                let admitted = detector.admit(context, fifo, frame);
                (fifo, admitted)
            }
            Self::FqCodel(queue) => return queue.enqueue(context, frame),
        };
        match admitted {
            Some(frame) if fifo.has_room(context.settings.queue, context.size(frame)) => {
                fifo.push(context.now, frame, context.pool);
            }
            Some(frame) => context.drop_frame(frame),
            None => {}
        }
    }

    pub fn dequeue(&mut self, context: &mut Context<'_>) -> Option<Waiting> {
        match self {
            Self::DropTail(fifo) => fifo.pop(context.pool),
            Self::Red(fifo, detector) => detector.dequeue(context, fifo),
            Self::Codel(fifo, controller) => controller.dequeue(context, fifo),
            Self::FqCodel(queue) => queue.dequeue(context),
        }
    }

    pub fn each_frame(&mut self, visit: Visit<'_>) {
        match self {
            Self::DropTail(fifo) | Self::Red(fifo, _) | Self::Codel(fifo, _) => {
                fifo.each_frame(visit)
            }
            Self::FqCodel(queue) => queue.each_frame(visit),
        }
    }

    /// Takes out every frame, and forgets past congestion.
    pub fn drain(&mut self) -> Vec<Waiting> {
        match self {
            Self::DropTail(fifo) => fifo.drain(),
            Self::Red(fifo, detector) => {
                detector.reset();
                fifo.drain()
            }
            Self::Codel(fifo, controller) => {
                controller.reset();
                fifo.drain()
            }
            Self::FqCodel(queue) => queue.drain(),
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
}

impl Persist<SavedDiscipline> for Discipline {
    fn save(&self) -> SavedDiscipline {
        match self {
            Self::DropTail(fifo) => SavedDiscipline::DropTail(fifo.save()),
            Self::Red(fifo, detector) => SavedDiscipline::Red(fifo.save(), detector.save()),
            Self::Codel(fifo, controller) => SavedDiscipline::Codel(fifo.save(), controller.save()),
            Self::FqCodel(queue) => SavedDiscipline::FqCodel(queue.save()),
        }
    }

    fn load(&mut self, saved: SavedDiscipline) -> Result<(), Damaged> {
        match (self, saved) {
            (Self::DropTail(fifo), SavedDiscipline::DropTail(frames)) => fifo.load(frames),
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
