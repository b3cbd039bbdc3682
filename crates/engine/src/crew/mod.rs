//! Gives a window's guests their turns on real CPUs. Nothing here can change a run's results.

mod cpus;
mod lane;
mod staffing;

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use netlapse_guest::{Board, Seat, cpu};
use netlapse_outcome::Work;

use crate::alarm::{Alarm, Cause, Raised};
use lane::{Floor, Worker, nanos};
use staffing::{Manager, Staffing, Window};

pub use cpus::Cpus;

/// How long the coordinator spins when guests run apart from it.
const APART_SPIN: Duration = Duration::from_micros(300);

/// How often such a guest yields before it sleeps.
const APART_PATIENCE: u32 = 200;

/// After this many windows in a row that leave a lane empty beside a crowded one, a guest moves.
const LOPSIDED_WINDOWS: u32 = 16;

/// After a shorter window, one with a single turn is timed as a whole, which saves reading the clock.
const BRIEF_NANOS: u64 = 50_000;

pub fn no_thread(error: io::Error) -> io::Error {
    io::Error::other(format!("cannot start a thread: {error}"))
}

/// Used by one thread, the coordinator, which it pins.
#[derive(Debug)]
pub struct Crew {
    floor: Arc<Floor>,
    own: Worker,
    threads: Vec<JoinHandle<()>>,
    cpus: Cpus,
    staffing: Staffing,
    /// The CPUs that the staffing uses.
    seats: Vec<usize>,
    /// This window's guests, by lane.
    chains: Vec<Vec<usize>>,
    next_home: usize,
    lopsided: u32,
    manager: Option<Manager>,
    /// The monotonic clock when the last turns ended.
    pub clock: Duration,
    pub turns: u64,
    /// The most CPUs that ran guests at once.
    pub widest: usize,
    /// The turns since time zero, and the wall time that they took.
    work: Work,
    in_turns: u64,
    was_brief: bool,
}

impl Crew {
    pub fn new(board: Arc<Board>, guests: usize, cpus: Cpus) -> Self {
        let floor = Arc::new(Floor::new(board, guests, cpus.most, cpus.suffice()));
        Self {
            own: Worker::new(floor.clone(), 0),
            floor,
            threads: Vec::new(),
            cpus,
            staffing: Staffing::Alone,
            seats: Vec::new(),
            chains: Vec::new(),
            next_home: 0,
            lopsided: 0,
            manager: None,
            clock: cpu::clock(),
            turns: 0,
            widest: 1,
            work: Work::default(),
            in_turns: 0,
            was_brief: false,
        }
    }

    pub fn alarm(&self) -> &Arc<Alarm> {
        &self.floor.alarm
    }

    /// Makes the calling thread the coordinator, with all workers that starting `hosts` can use.
    pub fn assemble(&mut self, hosts: usize) {
        // Every later thread inherits both.
        cpu::trap_like_a_guest();
        cpu::defer_to_wakers();
        let usable = self.cpus.usable();
        self.restaff(Staffing::shared(usable.len().min(hosts)), usable);
    }

    /// Starts afresh in mid run, for another number of `hosts`.
    pub fn reassemble(&mut self, hosts: usize) {
        self.assemble(hosts);
        self.manage();
    }

    /// From now on, the staffing follows the load.
    pub fn follow_load(&mut self) {
        self.clock = cpu::clock();
        (self.turns, self.work, self.in_turns) = Default::default();
        self.manage();
    }

    fn manage(&mut self) {
        if !self.cpus.fixed {
            let guests = self.floor.homes.len();
            let mut manager = Manager::new(self.staffing, guests, self.seats.len());
            if self.cpus.has_neighbours {
                manager.never_run_apart();
            }
            self.manager = Some(manager);
        }
    }

    pub fn mind_neighbours(&mut self) {
        self.cpus.has_neighbours = true;
        self.manage();
    }

    /// Keeps a time in which no guest was meant to run from counting as a slow window. Returns the
    /// clock.
    pub fn end_pause(&mut self) -> Duration {
        self.clock = cpu::clock();
        self.clock
    }

    /// Where the time went, of which the coordinator was `busy` for so much.
    pub fn work(&self, busy: Duration) -> Work {
        Work {
            cpus: self.cpus.quota,
            serial_nanos: nanos(busy).saturating_sub(self.in_turns),
            ..self.work.clone()
        }
    }

    /// Forgets every guest's home. Returns the CPUs that they will be dealt to, in turn.
    pub fn deal_afresh(&mut self) -> Vec<usize> {
        for home in &self.floor.homes {
            home.store(usize::MAX, Relaxed);
        }
        self.next_home = 0;
        self.seats[..self.chains.len()].to_vec()
    }

    /// Gives each guest one turn.
    pub fn run(&mut self, guests: &[usize]) -> Result<(), Raised> {
        self.floor.alarm.check()?;
        if guests.is_empty() {
            return Ok(());
        }
        let mut window = Window::default();
        let is_shared = matches!(self.staffing, Staffing::Shared(_));
        let start = if self.was_brief && guests.len() == 1 && !is_shared {
            self.clock
        } else {
            cpu::clock()
        };
        match self.staffing {
            Staffing::Alone => self.run_alone(guests)?,
            Staffing::Apart(_) => self.run_apart(guests)?,
            Staffing::Shared(_) => window = self.run_shared(guests, start)?,
        }
        self.turns += guests.len() as u64;
        let before = std::mem::replace(&mut self.clock, cpu::clock());
        window.wall = nanos(self.clock - before);
        let in_turns = nanos(self.clock - start);
        (self.in_turns, self.was_brief) = (self.in_turns + in_turns, window.wall < BRIEF_NANOS);
        (self.work).count_window(
            guests.len(),
            if is_shared {
                window.one_by_one
            } else {
                in_turns
            },
        );
        if let Some(manager) = &mut self.manager
            && manager.count(guests, window)
        {
            let usable = self.cpus.usable();
            let staffing = manager.review(usable.len());
            if staffing != self.staffing || !usable.starts_with(&self.seats) {
                self.restaff(staffing, usable);
            }
        }
        Ok(())
    }

    fn run_alone(&self, guests: &[usize]) -> Result<(), Raised> {
        let (floor, bell) = (&self.floor, self.floor.chain_bell(0));
        floor.board.start_chain(guests, self.seat(0, 0), bell);
        floor.wait(floor.board.bell(bell), Duration::ZERO)
    }

    fn run_apart(&mut self, guests: &[usize]) -> Result<(), Raised> {
        self.sort_into_lanes(guests);
        let (floor, chains) = (&self.floor, self.chains.iter().enumerate());
        let chains = chains.filter(|(_, chain)| !chain.is_empty());
        for (lane, chain) in chains.clone() {
            let seat = self.seat(lane, APART_PATIENCE);
            floor.board.start_chain(chain, seat, floor.chain_bell(lane));
        }
        for (lane, _) in chains {
            floor.wait(floor.board.bell(floor.chain_bell(lane)), APART_SPIN)?;
        }
        Ok(())
    }

    fn run_shared(&mut self, guests: &[usize], start: Duration) -> Result<Window, Raised> {
        self.sort_into_lanes(guests);
        let floor = &self.floor;
        floor.outstanding.store(guests.len(), Relaxed);
        let can_steal = self.chains.iter().any(|chain| chain.len() > 1);
        for (lane, chain) in self.chains.iter().enumerate().rev() {
            floor.lanes[lane].queue().extend(chain);
            if lane > 0 && (can_steal || !chain.is_empty()) {
                floor.call_bell(lane).ring();
            }
        }
        self.own.serve()?;
        let lanes = floor.lanes[..self.chains.len()].iter();
        Ok(Window {
            wall: 0,
            side_by_side: nanos(cpu::clock() - start),
            one_by_one: lanes.map(|lane| lane.busy.swap(0, Relaxed)).sum(),
        })
    }

    fn seat(&self, lane: usize, patience: u32) -> Seat {
        let cpu = self.seats[lane];
        Seat { cpu, patience }
    }

    /// A guest gets a home when it is first due, so the busy ones spread evenly.
    fn sort_into_lanes(&mut self, guests: &[usize]) {
        self.chains.iter_mut().for_each(Vec::clear);
        for &guest in guests {
            let mut lane = self.floor.homes[guest].load(Relaxed);
            if lane >= self.chains.len() {
                lane = self.next_home;
                self.next_home = (lane + 1) % self.chains.len();
                self.floor.homes[guest].store(lane, Relaxed);
            }
            self.chains[lane].push(guest);
        }
        if guests.len() > 1 {
            self.even_out();
        }
    }

    /// Mends a lasting imbalance in windows too short for stealing.
    fn even_out(&mut self) {
        let empty = self.chains.iter().position(Vec::is_empty);
        let crowded = self.chains.iter().find_map(|chain| chain.get(1));
        let Some((lane, &guest)) = empty.zip(crowded) else {
            self.lopsided = 0;
            return;
        };
        self.lopsided = (self.lopsided + 1) % LOPSIDED_WINDOWS;
        if self.lopsided == 0 {
            self.floor.homes[guest].store(lane, Relaxed);
        }
    }

    fn restaff(&mut self, staffing: Staffing, mut usable: Vec<usize>) {
        usable.truncate(staffing.cpus());
        for (lane, &cpu) in self.floor.lanes.iter().zip(&usable) {
            lane.cpu.store(cpu, Relaxed);
        }
        let own_seat = match staffing {
            Staffing::Alone => 0,
            Staffing::Apart(lanes) => lanes,
            Staffing::Shared(lanes) => {
                if let Err(error) = self.hire(lanes - 1) {
                    self.floor.alarm.raise(Cause::Machine(error.to_string()));
                }
                0
            }
        };
        cpu::pin(usable[own_seat]);
        (self.staffing, self.seats) = (staffing, usable);
        self.widest = self.widest.max(staffing.lanes());
        if self.chains.len() != staffing.lanes() {
            self.chains.resize(staffing.lanes(), Vec::new());
            self.deal_afresh();
        }
    }

    fn hire(&mut self, threads: usize) -> io::Result<()> {
        while self.threads.len() < threads {
            let worker = Worker::new(self.floor.clone(), self.threads.len() + 1);
            let builder = thread::Builder::new().name("worker".to_owned());
            let thread = builder.spawn(move || worker.work()).map_err(no_thread)?;
            self.threads.push(thread);
        }
        Ok(())
    }
}

impl Drop for Crew {
    fn drop(&mut self) {
        self.floor.alarm.raise(Cause::Over);
        for thread in self.threads.drain(..) {
            // A panic there has been printed already.
            let _ = thread.join();
        }
    }
}
