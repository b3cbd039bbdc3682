//! Workers that share a window's turns. Each has a lane: a CPU and a queue of the guests at home
//! there. Lane 0 is the coordinator's.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::{AcqRel, Relaxed};
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use netlapse_guest::{Bell, Board, Seat, cpu};

use crate::alarm::{Alarm, Raised};

pub fn nanos(duration: Duration) -> u64 {
    duration.as_nanos().try_into().unwrap_or(u64::MAX)
}

/// The work in one chain. More would save few switches, and nothing in a chain can be stolen.
const CHAIN_NANOS: u64 = 250_000;

/// An idle worker steals only once it has lost more time than a guest's warm caches are worth.
const STEAL_AFTER: Duration = Duration::from_micros(300);

/// In a window with this many turns for one lane, no cache stays warm, and it steals at once.
const COLD_TURNS: usize = 16;

/// How much longer it spins before it sleeps. The network's step between two wide windows fits in it.
const SLEEP_AFTER: Duration = Duration::from_millis(3);

/// What the workers of a run have in common.
#[derive(Debug)]
pub struct Floor {
    pub board: Arc<Board>,
    pub alarm: Arc<Alarm>,
    pub lanes: Vec<Lane>,
    /// Each guest's lane.
    pub homes: Vec<AtomicUsize>,
    /// The turns of this window that have not ended. Nobody waits for a worker, only for these, so
    /// one that the machine's load holds up has its queue stolen.
    pub outstanding: AtomicUsize,
    may_spin: bool,
}

#[derive(Debug, Default)]
#[repr(align(128))]
pub struct Lane {
    pub cpu: AtomicUsize,
    /// Nanoseconds spent in chains, since the coordinator last took them.
    pub busy: AtomicU64,
    queue: Mutex<VecDeque<usize>>,
}

impl Lane {
    pub fn queue(&self) -> MutexGuard<'_, VecDeque<usize>> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Floor {
    pub fn new(board: Arc<Board>, guests: usize, lanes: usize, may_spin: bool) -> Self {
        Self {
            alarm: Arc::new(Alarm::new(board.clone(), guests..guests + 2 * lanes)),
            board,
            lanes: (0..lanes).map(|_| Lane::default()).collect(),
            homes: (0..guests).map(|_| AtomicUsize::new(usize::MAX)).collect(),
            outstanding: AtomicUsize::new(0),
            may_spin,
        }
    }

    /// The number of the bell that the last guest of a lane's chain rings.
    pub fn chain_bell(&self, lane: usize) -> usize {
        self.homes.len() + 2 * lane
    }

    /// Tells a worker that a window has begun, and the coordinator that it has ended.
    pub fn call_bell(&self, lane: usize) -> Bell<'_> {
        self.board.bell(self.chain_bell(lane) + 1)
    }

    pub fn wait(&self, bell: Bell<'_>, spin: Duration) -> Result<(), Raised> {
        if !bell.spin(spin) {
            bell.sleep();
        }
        self.alarm.check()
    }
}

#[derive(Debug)]
pub struct Worker {
    floor: Arc<Floor>,
    lane: usize,
    chain: Vec<usize>,
    /// What a turn cost in the last chain.
    turn_nanos: u64,
}

impl Worker {
    pub fn new(floor: Arc<Floor>, lane: usize) -> Self {
        Self {
            floor,
            lane,
            chain: Vec::new(),
            turn_nanos: CHAIN_NANOS,
        }
    }

    /// The life of a worker's thread, which only the alarm ends.
    pub fn work(mut self) {
        let mut pinned = None;
        loop {
            let cpu = self.floor.lanes[self.lane].cpu.load(Relaxed);
            if pinned.replace(cpu) != Some(cpu) {
                cpu::pin(cpu);
            }
            if self.serve().is_err() {
                return;
            }
        }
    }

    /// Runs this lane's guests, then others', and returns when this lane's call bell has rung.
    pub fn serve(&mut self) -> Result<(), Raised> {
        let mut turns = 0;
        while self.claim(self.lane) {
            turns += self.chain.len();
            self.run_chain()?;
        }
        if !self.floor.may_spin {
            return self.floor.wait(self.call_bell(), Duration::ZERO);
        }
        let mut patience = match turns {
            COLD_TURNS.. => Duration::ZERO,
            _ => STEAL_AFTER,
        };
        while !self.call_bell().spin(patience) {
            if !self.steal() {
                return self.floor.wait(self.call_bell(), SLEEP_AFTER);
            }
            self.run_chain()?;
            patience = Duration::ZERO;
        }
        self.floor.alarm.check()
    }

    fn call_bell(&self) -> Bell<'_> {
        self.floor.call_bell(self.lane)
    }

    /// Takes guests for a chain, leaving half of the queue to be stolen.
    fn claim(&mut self, lane: usize) -> bool {
        let affordable = usize::try_from(CHAIN_NANOS / self.turn_nanos).unwrap_or(usize::MAX);
        let mut queue = self.floor.lanes[lane].queue();
        let count = queue.len().div_ceil(2).min(affordable.max(1));
        self.chain.clear();
        self.chain.extend(queue.drain(..count));
        count > 0
    }

    /// Stolen guests stay, so lanes even out over time.
    fn steal(&mut self) -> bool {
        let lanes = self.floor.lanes.iter().enumerate();
        let longest = lanes.max_by_key(|(_, lane)| lane.queue().len());
        if !self.claim(longest.map_or(0, |(index, _)| index)) {
            return false;
        }
        let cpu = self.floor.lanes[self.lane].cpu.load(Relaxed);
        for &guest in &self.chain {
            self.floor.homes[guest].store(self.lane, Relaxed);
            self.floor.board.reseat(guest, cpu);
        }
        true
    }

    fn run_chain(&mut self) -> Result<(), Raised> {
        let (floor, start) = (&*self.floor, cpu::clock());
        let (lane, bell) = (&floor.lanes[self.lane], floor.chain_bell(self.lane));
        let cpu = lane.cpu.load(Relaxed);
        floor
            .board
            .start_chain(&self.chain, Seat { cpu, patience: 0 }, bell);
        floor.wait(floor.board.bell(bell), Duration::ZERO)?;
        let (spent, turns) = (nanos(cpu::clock() - start), self.chain.len());
        self.turn_nanos = (spent / turns as u64).max(1);
        lane.busy.fetch_add(spent, Relaxed);
        if floor.outstanding.fetch_sub(turns, AcqRel) == turns {
            floor.call_bell(0).ring();
        }
        Ok(())
    }
}
