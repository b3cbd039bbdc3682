//! The memory that the scheduler and its members share: the queue, and who holds each core.
//!
//! A member may die between any two stores. If it held the lock, all queue afresh. The watchdog frees
//! whatever else it held, and a member whose wake-up was lost finds its state when its sleep times out.

use std::cell::UnsafeCell;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU32, AtomicU64};

use crate::policy::{Choice, PLACES, Queue, Settings, Turn};
use crate::sys::{self, Cpus, LastHolder, MOST_CPUS, RobustLock};

/// Names the board's file in the command's environment.
pub const VARIABLE: &str = "NETLAPSE_COSCHED";

/// Holds no core, and runs as Linux sees fit.
pub const LOOSE: u32 = 0;
pub const WAITING: u32 = 1;
pub const RUNNING: u32 = 2;
/// Is idle and queued, but awake: it shares a core that has no holder with others like it.
pub const POLLING: u32 = 3;

const UNPINNED: u32 = u32::MAX;

/// One member's cache line.
#[repr(C, align(64))]
pub struct Place {
    /// The bits of its virtual time.
    pub time: AtomicU64,
    /// Also the futex that it sleeps on.
    pub state: AtomicU32,
    /// Zero while the place is vacant.
    pub thread: AtomicI32,
    pub core: AtomicU32,
    pub slice: AtomicU64,
    /// When it got its core, or last read the clock.
    pub seen: AtomicU64,
    pinned: AtomicU32,
}

impl Place {
    fn set_loose(&self) {
        if self.state.swap(LOOSE, Release) == WAITING {
            sys::wake(&self.state);
        }
    }
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Counts {
    /// Threads that published.
    pub members: u64,
    pub turns: u64,
    /// Turns that the counter gave.
    pub overdue: u64,
    /// Cores taken from members that fell silent.
    pub revoked: u64,
}

/// What the lock guards.
pub struct Table {
    pub counts: Counts,
    pub holders: [Option<u16>; MOST_CPUS],
    /// When each core was last shared.
    pub shared: [u64; MOST_CPUS],
    pub queue: Queue,
}

impl Table {
    pub fn is_vacant(&self, core: u32) -> bool {
        self.holders[core as usize].is_none()
    }
}

#[repr(C)]
pub struct Board {
    pub cores: u32,
    cpus: [usize; MOST_CPUS],
    allowed: Cpus,
    closed: AtomicBool,
    /// Zero while no member waits for a core.
    crowded_since: AtomicU64,
    /// The futex that the watchdog sleeps on meanwhile, and one while it may be asleep.
    dozing: AtomicU32,
    /// The scheduler holds it for as long as it lives.
    alive: RobustLock,
    lock: RobustLock,
    table: UnsafeCell<Table>,
    pub places: [Place; PLACES],
}

// SAFETY: the table is reached only under the lock, and the rest is atomic or constant.
unsafe impl Sync for Board {}

impl Board {
    /// Sets a board up, with the calling thread as its scheduler.
    ///
    /// # Safety
    /// `at` is zeroed memory that stays mapped, and that nobody uses yet.
    pub unsafe fn open(
        at: *mut Self,
        allowed: Cpus,
        cores: u32,
        settings: Settings,
    ) -> &'static Self {
        // SAFETY: as the caller promises; zeros are valid for all but the table, which is written.
        let board = unsafe {
            UnsafeCell::raw_get(&raw const (*at).table).write(Table {
                counts: Counts::default(),
                holders: [None; MOST_CPUS],
                shared: [0; MOST_CPUS],
                queue: Queue::new(settings),
            });
            (*at).alive.init();
            (*at).lock.init();
            &mut *at
        };
        board.cores = cores;
        board.allowed = allowed;
        for (core, cpu) in allowed.iter().enumerate() {
            board.cpus[core] = cpu;
        }
        board.alive.lock();
        board
    }

    pub fn locked<T>(&self, work: impl FnOnce(&mut Table) -> T) -> T {
        let last = self.lock.lock();
        // SAFETY: we hold the lock.
        let table = unsafe { &mut *self.table.get() };
        if last == LastHolder::Died {
            self.start_over(table);
        }
        let result = work(table);
        // A store, even of the same value, would take the line from every core that reads it.
        match (self.crowded_since(), table.queue.is_empty()) {
            (None, false) => {
                self.crowded_since.store(sys::now(), Relaxed);
                if self.dozing.swap(0, Relaxed) == 1 {
                    sys::wake(&self.dozing);
                }
            }
            (Some(_), true) => self.crowded_since.store(0, Relaxed),
            _ => {}
        }
        self.lock.unlock();
        result
    }

    /// A hand-over that was cut short may have left a member in no queue, or a core with the wrong
    /// holder. So all go loose, and queue at their next call.
    #[cold]
    fn start_over(&self, table: &mut Table) {
        table.holders.fill(None);
        for (member, place) in self.places.iter().enumerate() {
            table.queue.remove(member);
            self.unpin(member);
            place.set_loose();
        }
    }

    /// Sleeps until a member waits for a core, for a quarter of a second at most.
    pub fn doze(&self) {
        self.locked(|table| self.dozing.store(table.queue.is_empty().into(), Relaxed));
        sys::wait(&self.dozing, 1);
    }

    /// Finds a vacant place for a thread.
    pub fn admit(&self, thread: i32) -> Option<usize> {
        self.locked(|table| {
            let vacant = |it: &Place| it.thread.load(Relaxed) == 0;
            let member = self.places.iter().position(vacant)?;
            self.places[member].pinned.store(UNPINNED, Relaxed);
            self.places[member].thread.store(thread, Relaxed);
            table.counts.members += 1;
            Some(member)
        })
    }

    /// Ends a member's turn or poll, or queues one that had neither. Returns whom to `start`.
    pub fn requeue(&self, member: usize, turn: Turn, now: u64) -> Option<usize> {
        let place = &self.places[member];
        self.locked(|table| {
            let own = place.core.load(Relaxed);
            let was = place.state.swap(WAITING, Relaxed);
            if was == RUNNING {
                table.holders[own as usize] = None;
            }
            let ours = Some(own).filter(|&own| table.is_vacant(own));
            if was == LOOSE {
                table.queue.join(member, turn.time);
                self.fill(table, self.vacant_core(table)?, now)
            } else if was == POLLING && !turn.idle {
                let core = ours.or_else(|| self.vacant_core(table));
                let choice = table.queue.rouse(member, turn.time, core)?;
                Some(self.grant(table, core?, choice, now))
            } else {
                table.queue.put_back(member, turn);
                if turn.idle && table.queue.share(ours?) {
                    place.state.store(POLLING, Relaxed);
                    return self.call_to_poll(table, own, now);
                }
                self.fill(table, own, now)
            }
        })
    }

    /// Gives a core to the policy's choice, whom the caller must `start` once it has unlocked.
    pub fn fill(&self, table: &mut Table, core: u32, now: u64) -> Option<usize> {
        table.holders[core as usize] = None;
        let choice = table.queue.choose(core)?;
        Some(self.grant(table, core, choice, now))
    }

    fn grant(&self, table: &mut Table, core: u32, choice: Choice, now: u64) -> usize {
        table.holders[core as usize] = u16::try_from(choice.member).ok();
        table.counts.turns += 1;
        table.counts.overdue += u64::from(choice.overdue);
        let place = &self.places[choice.member];
        place.core.store(core, Relaxed);
        place.slice.store(choice.slice, Relaxed);
        place.seen.store(now, Relaxed);
        place.state.store(RUNNING, Release);
        choice.member
    }

    /// Each poll brings in one of the core's members that is elsewhere, or else one that sleeps.
    fn call_to_poll(&self, table: &mut Table, core: u32, now: u64) -> Option<usize> {
        table.shared[core as usize] = now;
        let find = |absent: &dyn Fn(&Place) -> bool| {
            let mut members = table.queue.members_of(core);
            members.find(|&member| absent(&self.places[member]))
        };
        let member = find(&|it| it.core.load(Relaxed) != core)
            .or_else(|| find(&|it| it.state.load(Relaxed) != POLLING))?;
        self.places[member].core.store(core, Relaxed);
        self.places[member].state.store(POLLING, Release);
        Some(member)
    }

    fn vacant_core(&self, table: &Table) -> Option<u32> {
        (0..self.cores).find(|&core| table.is_vacant(core))
    }

    /// Takes a member out of the queue and off its core, and returns its successor there.
    pub fn loosen(&self, table: &mut Table, member: usize) -> Option<usize> {
        table.queue.remove(member);
        self.places[member].state.store(LOOSE, Release);
        let holds = |core: &u32| table.holders[*core as usize].map(usize::from) == Some(member);
        let core = (0..self.cores).find(holds)?;
        self.fill(table, core, sys::now())
    }

    /// Wakes a member on its core. Left to itself, Linux would often queue it behind another core's
    /// holder, and let this core go idle.
    pub fn start(&self, member: usize) {
        self.pin(member);
        sys::wake(&self.places[member].state);
    }

    /// Two threads may have pinned an awake member at once, so it also checks where it is.
    pub fn pin_caller(&self, member: usize) {
        let place = &self.places[member];
        if sys::cpu() != Some(self.cpus[place.core.load(Relaxed) as usize]) {
            place.pinned.store(UNPINNED, Relaxed);
        }
        self.pin(member);
    }

    fn pin(&self, member: usize) {
        let place = &self.places[member];
        let (core, thread) = (place.core.load(Relaxed), place.thread.load(Relaxed));
        if thread != 0 && place.pinned.swap(core, Relaxed) != core {
            Cpus::only(self.cpus[core as usize]).confine(thread);
            // One that is awake may have left meanwhile, and already taken its CPUs back.
            if place.thread.load(Acquire) != thread || self.is_closed() {
                self.allowed.confine(thread);
            }
        }
    }

    pub fn unpin(&self, member: usize) {
        let place = &self.places[member];
        let thread = place.thread.load(Relaxed);
        if thread != 0 && place.pinned.swap(UNPINNED, Relaxed) != UNPINNED {
            self.allowed.confine(thread);
        }
    }

    /// Undoes, for the calling thread, what being a member did to it.
    pub fn restore_caller(&self) {
        self.allowed.confine(0);
        sys::set_batch(false);
    }

    /// Since when members have waited for a core, if any does.
    #[inline]
    pub fn crowded_since(&self) -> Option<u64> {
        Some(self.crowded_since.load(Relaxed)).filter(|&since| since != 0)
    }

    pub fn is_closed(&self) -> bool {
        self.closed.load(Acquire)
    }

    /// Lets every member run as usual from now on.
    pub fn close(&self) {
        self.closed.store(true, Release);
        self.places.iter().for_each(Place::set_loose);
    }

    pub fn close_if_orphaned(&self) {
        if self.alive.try_lock().is_some() {
            self.close();
            self.alive.unlock();
        }
    }
}

/// States that a real run reaches only by luck.
#[cfg(test)]
mod tests {
    use super::*;

    /// One core, which the first of three members holds.
    fn crowded() -> &'static Board {
        let memory = Box::leak(Box::<Board>::new_uninit()).as_mut_ptr();
        // SAFETY: the memory is new, zeroed, and never freed.
        let board = unsafe {
            memory.write_bytes(0, 1);
            Board::open(memory, Cpus::allowed().unwrap(), 1, Settings::default())
        };
        for _ in 0..3 {
            let member = board.admit(sys::thread_id()).unwrap();
            board.requeue(member, Turn::default(), 0);
        }
        assert_eq!(states(board), [RUNNING, WAITING, WAITING]);
        board
    }

    fn states(board: &Board) -> [u32; 3] {
        [0, 1, 2].map(|member| board.places[member].state.load(Relaxed))
    }

    #[test]
    fn a_death_in_a_hand_over_strands_nobody() {
        let board = crowded();
        let dies = std::thread::spawn(|| {
            board.lock.lock();
            // SAFETY: it holds the lock.
            unsafe { &mut *board.table.get() }.queue.choose(0)
        });
        let chosen = dies.join().unwrap().unwrap().member;
        assert!(board.locked(|table| table.is_vacant(0)));
        assert_eq!((states(board), board.crowded_since()), ([LOOSE; 3], None));
        assert_eq!(board.requeue(chosen, Turn::default(), 0), Some(chosen));
    }

    #[test]
    fn idle_members_share_their_core_until_one_finds_work() {
        let board = crowded();
        let idle = Turn {
            idle: true,
            ..Turn::default()
        };
        for member in [0, 1, 2, 0] {
            board.requeue(member, idle, 0);
        }
        assert_eq!(states(board), [POLLING; 3]);
        assert_eq!(board.requeue(1, Turn::default(), 0), Some(1));
        board.requeue(2, idle, 0);
        assert_eq!(states(board), [POLLING, RUNNING, WAITING]);
    }

    #[test]
    fn a_late_pin_leaves_a_thread_its_cpus() {
        let board = crowded();
        let cpus = || Cpus::allowed().unwrap().iter().collect::<Vec<_>>();
        let all = cpus();
        board.start(0);
        assert_eq!(cpus(), all[..1]);
        board.close();
        board.restore_caller();
        board.start(1);
        assert_eq!(cpus(), all);
    }
}
