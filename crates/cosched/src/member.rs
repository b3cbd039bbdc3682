//! A publishing thread's side. It makes the choice itself and wakes its successor, so a hand-over
//! is one context switch, and the scheduler's process has no part in it.

use std::cell::Cell;
use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use crate::board::{Board, POLLING, Place, RUNNING, VARIABLE, WAITING};
use crate::policy::Turn;
use crate::sys;

/// The clock costs more than the rest of a call, so it is read about this often in a slice, and
/// with at most this many nanoseconds or calls between.
const LOOKS_A_SLICE: u64 = 8;
const LONGEST_GAP: u64 = 64_000;
const LONGEST_STRIDE: u32 = 64;

/// A busy optimistic simulator polls between events, and finds nothing. Only this many empty polls
/// at one virtual time mean that it waits.
const POLLS_UNTIL_IDLE: u64 = 4;
/// With a core for everyone, a yield delays the answer to a message, and helps only a thread that
/// is no member and shares the CPU.
const POLLS_A_YIELD: u64 = 64;

#[derive(Clone, Copy)]
struct Seat {
    board: &'static Board,
    member: usize,
    place: &'static Place,
}

impl Seat {
    /// It holds a core that nobody waits for, and so needs neither the lock nor the clock.
    #[inline]
    fn is_undisputed(self) -> bool {
        self.board.crowded_since().is_none() && self.place.state.load(Relaxed) == RUNNING
    }
}

struct Member {
    seat: Cell<Option<Seat>>,
    /// There is no scheduler, or no room.
    shut_out: Cell<bool>,
    time: Cell<f64>,
    undone: Cell<f64>,
    empty_polls: Cell<u64>,
    /// Calls between two looks at the clock, and how many of them are left.
    stride: Cell<u32>,
    countdown: Cell<u32>,
    deadline: Cell<u64>,
}

thread_local! {
    static MEMBER: Member = const {
        Member {
            seat: Cell::new(None),
            shut_out: Cell::new(false),
            time: Cell::new(f64::NEG_INFINITY),
            undone: Cell::new(0.0),
            empty_polls: Cell::new(0),
            stride: Cell::new(1),
            countdown: Cell::new(0),
            deadline: Cell::new(0),
        }
    };
}

#[inline]
pub fn publish(time: f64) {
    MEMBER.with(|me| {
        let before = me.time.get();
        // A NaN fails both tests, and so leaves the time as it was.
        if time > before {
            me.advance(time);
        } else if time < before {
            // An infinite time means "no events", so coming back from it undoes nothing.
            if before.is_finite() {
                me.undone.set(me.undone.get() + (before - time));
            }
            me.advance(time);
        }
        match me.countdown.get() {
            0 if me.seat.get().is_some_and(Seat::is_undisputed) => {}
            0 => me.look_up(),
            left => me.countdown.set(left - 1),
        }
    });
}

/// Notes an empty poll. Returns false if Linux should have the yield instead.
pub fn found_nothing() -> bool {
    MEMBER.with(|me| {
        let Some(seat) = me.seat.get() else {
            return false;
        };
        me.empty_polls.set(me.empty_polls.get() + 1);
        if me.empty_polls.get() < POLLS_UNTIL_IDLE {
            return true;
        }
        if seat.is_undisputed() {
            return !me.empty_polls.get().is_multiple_of(POLLS_A_YIELD);
        }
        let mut switched = false;
        sys::keeping_errno(|| switched = me.end_turn(seat, true));
        switched
    })
}

pub fn leave() {
    MEMBER.with(|me| {
        if let Some(Seat {
            board,
            member,
            place,
        }) = me.seat.take()
        {
            sys::keeping_errno(|| {
                let next = board.locked(|table| {
                    place.thread.store(0, Relaxed);
                    board.loosen(table, member)
                });
                next.inspect(|&next| board.start(next));
                board.restore_caller();
            });
            me.countdown.set(0);
        }
    });
}

fn board() -> Option<&'static Board> {
    static BOARD: OnceLock<Option<&'static Board>> = OnceLock::new();
    *BOARD.get_or_init(|| {
        let path = std::env::var_os(VARIABLE)?;
        let file = File::options().read(true).write(true).open(path).ok()?;
        // Once the scheduler is gone, another process may have its id, and so that path.
        let found = file.metadata().ok()?;
        let expected = (size_of::<Board>() as u64, 0, sys::geteuid());
        if (found.len(), found.nlink(), found.uid()) != expected {
            return None;
        }
        sys::pthread_atfork(None, None, Some(forget_parent));
        // SAFETY: the scheduler set the board up before it started the command.
        sys::map::<Board>(&file).ok().map(|at| unsafe { &*at })
    })
}

/// In a PID namespace of its own, a thread's id would name some other thread to the scheduler.
fn shared_thread_id() -> Option<i32> {
    let id = sys::thread_id();
    let seen = fs::read_link("/proc/thread-self").ok()?;
    seen.ends_with(id.to_string()).then_some(id)
}

extern "C" fn forget_parent() {
    MEMBER.with(|me| {
        me.countdown.set(0);
        me.seat.take().inspect(|seat| seat.board.restore_caller());
    });
}

impl Member {
    #[inline]
    fn advance(&self, time: f64) {
        self.time.set(time);
        if self.empty_polls.replace(0) >= POLLS_UNTIL_IDLE {
            self.countdown.set(0);
        }
        if let Some(seat) = self.seat.get() {
            seat.place.time.store(time.to_bits(), Relaxed);
        }
    }

    #[cold]
    fn look_up(&self) {
        sys::keeping_errno(|| {
            let Some(seat @ Seat { place, .. }) = self.enrol() else {
                self.shut_out.set(true);
                return self.countdown.set(u32::MAX);
            };
            let now = sys::now();
            let gap = now.saturating_sub(place.seen.load(Relaxed));
            place.seen.store(now, Relaxed);
            let wanted = LONGEST_GAP.min(place.slice.load(Relaxed) / LOOKS_A_SLICE);
            let fitting = u64::from(self.stride.get()) * wanted / gap.max(1);
            let most = LONGEST_STRIDE.min(2 * self.stride.get());
            self.stride
                .set(u32::try_from(fitting).unwrap_or(most).clamp(1, most));
            self.countdown.set(self.stride.get() - 1);
            if now >= self.deadline.get() || place.state.load(Relaxed) != RUNNING {
                self.end_turn(seat, false);
            }
        });
    }

    fn enrol(&self) -> Option<Seat> {
        let board = board().filter(|_| !self.shut_out.get())?;
        if self.seat.get().is_none() {
            let member = board.admit(shared_thread_id()?)?;
            let place = &board.places[member];
            self.seat.set(Some(Seat {
                board,
                member,
                place,
            }));
            self.advance(self.time.get());
            sys::set_batch(true);
        }
        self.seat.get()
    }

    /// Queues, and returns when this thread may run or poll. False if it never gave way.
    fn end_turn(&self, seat: Seat, idle: bool) -> bool {
        let Seat {
            board,
            member,
            place,
        } = seat;
        let now = sys::now();
        let time = f64::from_bits(place.time.load(Relaxed));
        let undone = self.undone.take();
        let next = board.requeue(member, Turn { time, undone, idle }, now);
        let stays = next == Some(member);
        if !stays {
            next.inspect(|&next| board.start(next));
            if place.state.load(Relaxed) == POLLING {
                sys::yield_to_linux();
            }
            sleep(board, place);
        }
        if board.is_closed() {
            self.seat.set(None);
            self.shut_out.set(true);
            board.restore_caller();
            return false;
        }
        board.pin_caller(member);
        if place.state.load(Relaxed) == POLLING {
            // One call between two polls, with the time unchanged, is no sign of work.
            self.countdown.set(1);
            return true;
        }
        let start = if stays { now } else { sys::now() };
        place.seen.store(start, Relaxed);
        self.deadline
            .set(start.saturating_add(place.slice.load(Relaxed)));
        !stays
    }
}

fn sleep(board: &Board, place: &Place) {
    let waits = || place.state.load(Acquire) == WAITING && !board.is_closed();
    while waits() {
        sys::wait(&place.state, WAITING);
        if waits() {
            board.close_if_orphaned();
        }
    }
}
