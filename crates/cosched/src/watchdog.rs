//! Takes cores back from members that cannot hand them over: the dead, the blocked, and those that
//! spin without a call. It stops nobody. A silent member runs on, and queues at its next call.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use std::{fs, thread};

use crate::board::{Board, Table};
use crate::sys;

/// A tick interrupts a member, so ticks grow rarer while all holders call on time.
const SHORTEST_TICK: Duration = Duration::from_millis(1);
const LONGEST_TICK: Duration = Duration::from_millis(5);
const SWEEP_EVERY: u64 = 500_000_000;
/// Reading /proc is slow, so it is kept for holders that have been silent this long.
const SUSPECT_AFTER: u64 = 500_000;

#[derive(PartialEq)]
enum Health {
    Runnable,
    Blocked,
    Dead,
}

pub struct Watchdog {
    board: &'static Board,
    patience: u64,
    swept: u64,
    tick: Duration,
}

impl Watchdog {
    pub fn new(board: &'static Board, patience: Duration) -> Self {
        let patience = u64::try_from(patience.as_nanos()).unwrap_or(u64::MAX);
        Self {
            board,
            patience,
            swept: sys::now(),
            tick: SHORTEST_TICK,
        }
    }

    /// Returns once the board is closed.
    pub fn watch(mut self) {
        while !self.board.is_closed() {
            match self.tick() {
                Some(pause) => thread::sleep(pause),
                None => self.board.doze(),
            }
        }
    }

    /// Returns the time until the next tick. While nobody waits for a core there is none, since it
    /// would only disturb those that run.
    fn tick(&mut self) -> Option<Duration> {
        let (board, now) = (self.board, sys::now());
        if now - self.swept > SWEEP_EVERY {
            self.swept = now;
            self.sweep();
        }
        let cores = board.cores as usize;
        let (since, holders) =
            board.locked(|table| (board.crowded_since(), table.holders[..cores].to_vec()));
        let since = since?;
        self.tick = LONGEST_TICK.min(self.tick + self.tick / 8);
        for member in holders.into_iter().flatten() {
            self.check(member.into(), since, now);
        }
        // A core goes unused if those who shared it fell silent or died.
        let unused = |table: &Table, core: u32| {
            table.is_vacant(core) && now.saturating_sub(table.shared[core as usize]) > SUSPECT_AFTER
        };
        while let Some(next) = board.locked(|table| {
            let core = (0..board.cores).find(|&core| unused(table, core))?;
            board.fill(table, core, now)
        }) {
            board.start(next);
        }
        Some(self.tick)
    }

    fn check(&mut self, member: usize, crowded_since: u64, now: u64) {
        let (board, place) = (self.board, &self.board.places[member]);
        let (seen, thread) = (place.seen.load(Relaxed), place.thread.load(Relaxed));
        // A holder reads the clock only while somebody waits.
        let silence = now.saturating_sub(seen.max(crowded_since));
        if silence < SUSPECT_AFTER {
            return;
        }
        self.tick = SHORTEST_TICK;
        let patience = match health(thread) {
            Health::Dead => return self.bury(member, thread),
            Health::Blocked => self.patience / 10,
            Health::Runnable => self.patience,
        };
        if silence < patience {
            return;
        }
        let next = board.locked(|table| {
            let holder = table.holders[place.core.load(Relaxed) as usize];
            if holder.map(usize::from) != Some(member) || place.seen.load(Relaxed) != seen {
                return None;
            }
            table.counts.revoked += 1;
            board.unpin(member);
            board.loosen(table, member)
        });
        next.inspect(|&next| board.start(next));
    }

    /// Frees the places of those that died without a core.
    fn sweep(&self) {
        for (member, place) in self.board.places.iter().enumerate() {
            let thread = place.thread.load(Relaxed);
            if thread != 0 && health(thread) == Health::Dead {
                self.bury(member, thread);
            }
        }
    }

    fn bury(&self, member: usize, thread: i32) {
        let board = self.board;
        let next = board.locked(|table| {
            let owner = &board.places[member].thread;
            owner.compare_exchange(thread, 0, Relaxed, Relaxed).ok()?;
            board.loosen(table, member)
        });
        next.inspect(|&next| board.start(next));
    }
}

fn health(thread: i32) -> Health {
    match fs::read(format!("/proc/{thread}/task/{thread}/stat")) {
        // The state follows the name, which may hold any byte.
        Ok(stat) => match stat
            .rsplit(|&byte| byte == b')')
            .next()
            .and_then(|rest| rest.get(1))
        {
            Some(b'Z' | b'X') => Health::Dead,
            Some(b'R') | None => Health::Runnable,
            Some(_) => Health::Blocked,
        },
        Err(error) if matches!(error.raw_os_error(), Some(libc::ENOENT | libc::ESRCH)) => {
            Health::Dead
        }
        Err(_) => Health::Runnable,
    }
}
