//! The engine's end of one guest's channel. Nothing the guest wrote is trusted.

use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
use std::io;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::slice;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use crate::Board;
use crate::Borrowed;
use crate::layout::{self, HIDDEN_AT, Head, INBOX_AT, INBOX_SIZE, OUTBOX_AT, OUTBOX_SIZE};
use crate::record::{self, Body, Corrupt, Record};

/// What a kernel is booted for. Only guests of the same machine can be clones of each other.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Machine {
    memory: u64,
    cores: u32,
}

impl Machine {
    /// Rounds `memory` up to what the kernel takes.
    pub fn new(memory: u64, cores: u32) -> Self {
        assert!((1..=layout::MAX_CORES).contains(&(cores as usize)));
        let memory = memory.next_multiple_of(4 << 20);
        Self { memory, cores }
    }

    pub fn memory(self) -> u64 {
        self.memory
    }
}

/// How a turn ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Status {
    /// Nothing more is due before the horizon.
    Parked,
    /// The guest needs another turn once its outbox is drained.
    Full,
    Dead,
}

/// A turn is: push, [`open`](Self::open), [`Board::start_chain`] and wait for its last bell,
/// [`drain`](Self::drain), [`close`](Self::close). Times are channel times.
#[derive(Debug)]
pub struct Channel {
    board: Arc<Board>,
    index: usize,
    cores: usize,
    inbox_end: usize,
    /// No step of the guest's can come before this.
    next_due: u64,
    horizon: u64,
    /// How far the guest may move that in this turn, or zero.
    reach: u64,
    task: u32,
    /// When the present kernel was switched on. Its own times count from there.
    origin: u64,
}

impl Channel {
    /// Sets up channel `index`, before its kernel starts. The guest will not see the `hidden`
    /// folders, of which the last are dropped if their paths take more than a page.
    pub fn new(
        board: Arc<Board>,
        index: usize,
        machine: Machine,
        hidden: &[PathBuf],
        replaying: bool,
    ) -> Self {
        let head = board.head(index);
        head.version.store(layout::CHANNEL_VERSION, Relaxed);
        head.cores.store(machine.cores, Relaxed);
        head.memory.store(machine.memory, Relaxed);
        let flags = if replaying { layout::REPLAYING } else { 0 };
        head.flags.store(flags, Relaxed);
        head.cpu.store(-1, Relaxed);
        head.catalog_at.store(board.catalog_at, Relaxed);
        head.written_at.store(board.written_at(index), Relaxed);
        let mut channel = Self {
            board,
            index,
            cores: machine.cores as usize,
            inbox_end: 0,
            next_due: 0,
            horizon: 0,
            reach: 0,
            task: layout::TASK_RUN,
            origin: 0,
        };
        let mut list = Vec::new();
        for path in hidden.iter().map(|path| path.as_os_str().as_bytes()) {
            if list.len() + path.len() + 2 <= OUTBOX_AT - HIDDEN_AT {
                list.extend([path, b"\0"].concat());
            }
        }
        list.push(0);
        channel.bytes(HIDDEN_AT, list.len()).copy_from_slice(&list);
        channel
    }

    /// Has the guest report on its qdiscs.
    pub fn sample_queues(&mut self) {
        self.head().flags.fetch_or(layout::SAMPLING, Relaxed);
    }

    /// Has the guest report its disk's writes, and the calls that make data last. It changes nothing in the guest.
    pub fn watch_files(&mut self) {
        self.head().flags.fetch_or(layout::WATCHING, Relaxed);
    }

    pub fn tells_disk_writes(&self) -> bool {
        self.head().flags.load(Relaxed) & layout::WATCHING != 0
            && self.capabilities() & layout::CAN_TELL_DISK != 0
    }

    /// The inbox records that a parked guest has not got to.
    pub fn unread(&mut self) -> &[u8] {
        self.bytes(INBOX_AT, self.inbox_end)
    }

    /// Gives a new channel what another left [`unread`](Self::unread).
    pub fn put_back(&mut self, unread: &[u8]) {
        assert!(self.inbox_end == 0 && unread.len() <= INBOX_SIZE);
        self.bytes(INBOX_AT, unread.len()).copy_from_slice(unread);
        self.inbox_end = unread.len();
    }

    /// Forgets a machine that has ended. Nothing is due until something is pushed.
    pub fn halt(&mut self) {
        (self.inbox_end, self.next_due, self.reach) = (0, layout::NEVER, 0);
        self.head().reach.store(0, Relaxed);
        self.head().thaw.store(0, Relaxed);
    }

    /// As [`halt`](Self::halt), for one that may stay away. The boxes give their pages back.
    pub fn vacate(&mut self) {
        self.halt();
        let boxes = self.bytes(OUTBOX_AT, INBOX_AT + INBOX_SIZE - OUTBOX_AT);
        // SAFETY: nothing in them is needed any more. A refusal costs only memory.
        unsafe { libc::madvise(boxes.as_mut_ptr().cast(), boxes.len(), libc::MADV_REMOVE) };
    }

    /// Readies the channel for another machine, whose own time zero is `origin`.
    pub fn restart(&mut self, origin: u64) {
        self.halt();
        (self.origin, self.horizon, self.next_due) = (origin, origin, origin);
    }

    /// Tells a parked guest that its RAM file holds another machine.
    pub fn reload(&mut self) {
        self.head().reloaded.store(1, Relaxed);
    }

    /// At its next turn the guest's clock jumps to `time`, and it takes no step before.
    pub fn freeze_until(&mut self, time: u64) {
        self.head().thaw.store(time - self.origin, Relaxed);
    }

    /// Among many guests, the lines that begin and end a turn are in no cache and no TLB.
    pub fn prefetch(&self) {
        for offset in [0, 64, OUTBOX_AT, OUTBOX_AT + 64, INBOX_AT] {
            let line = self.board.channel_bytes(self.index, offset, 1);
            // SAFETY: it reads nothing, and every x86-64 processor has it.
            unsafe { _mm_prefetch::<_MM_HINT_T0>(line.cast_const().cast()) };
        }
    }

    /// Whether to stop adding frames at the next change of time, so that no batch is split.
    pub fn inbox_is_crowded(&self) -> bool {
        self.inbox_end > INBOX_SIZE / 2
    }

    /// Returns false if there is no room.
    #[must_use]
    pub fn push_frame(&mut self, time: u64, port: u16, frame: &[u8]) -> bool {
        self.push(time, layout::FRAME, port, frame)
    }

    /// Returns false if there is no room.
    #[must_use]
    pub fn push_message(&mut self, time: u64, message: &[u8]) -> bool {
        self.push(time, layout::MESSAGE, 0, message)
    }

    fn push(&mut self, time: u64, kind: u16, port: u16, payload: &[u8]) -> bool {
        assert!(time >= self.horizon, "a record is in the guest's past");
        let footprint = record::footprint(payload.len());
        if footprint > INBOX_SIZE - self.inbox_end {
            return false;
        }
        let own_time = time - self.origin;
        let room = self.bytes(INBOX_AT + self.inbox_end, footprint);
        record::write(room, own_time, kind, port, payload);
        self.inbox_end += footprint;
        self.next_due = self.next_due.min(time);
        true
    }

    /// Readies a turn that runs everything before `horizon`.
    pub fn open(&mut self, horizon: u64) {
        assert!(horizon >= self.horizon, "a horizon went backwards");
        self.horizon = horizon;
        self.task = layout::TASK_RUN;
        self.reopen();
    }

    /// Lets an open turn go on towards `reach`, by `stride` at a time, until the guest has something
    /// to say.
    pub fn extend(&mut self, reach: u64, stride: u64) {
        if reach > self.horizon {
            self.reach = reach;
            self.head().reach.store(reach - self.origin, Relaxed);
            self.head().stride.store(stride, Relaxed);
        }
    }

    /// Readies a turn in which the guest lists its free memory and changes nothing.
    pub fn open_survey(&mut self) {
        self.task = layout::TASK_SURVEY;
        self.reopen();
    }

    /// The same, but a clone goes on borrowing from its template, and lists what it borrows.
    pub fn open_glance(&mut self) {
        self.task = match self.capabilities() & layout::CAN_GLANCE {
            0 => layout::TASK_SURVEY,
            _ => layout::TASK_GLANCE,
        };
        self.reopen();
    }

    /// What it listed in such a turn, which must be its last so far.
    pub fn borrowed(&self, spans: Vec<Range<u64>>) -> io::Result<Borrowed> {
        Borrowed::open(self.head(), spans)
    }

    /// Readies a machine's last turn, in which it writes out what its programs have mapped in `/out`.
    pub fn open_flush(&mut self) {
        self.task = layout::TASK_FLUSH;
        self.reopen();
    }

    /// Readies a turn that goes on with the last, after [`Status::Full`].
    pub fn reopen(&mut self) {
        let head = self.head();
        head.task.store(self.task, Relaxed);
        head.horizon.store(self.horizon - self.origin, Relaxed);
        head.inbox_at.store(0, Relaxed);
        head.inbox_end.store(self.inbox_end as u64, Relaxed);
        head.status.store(layout::STATUS_BUSY, Relaxed);
    }

    /// Empties the outbox into `visit`. The turn must be over, or the guest dead.
    pub fn drain<E: From<Corrupt>>(
        &mut self,
        mut visit: impl FnMut(Record<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        let end = self.head().outbox_end.load(Acquire);
        self.end_extension()?;
        self.head().outbox_end.store(0, Relaxed);
        let end = offset(end, OUTBOX_SIZE).ok_or(Corrupt("its outbox overflowed"))?;
        let (turn, origin) = (self.next_due..self.horizon, self.origin);
        let mut rest = &*self.bytes(OUTBOX_AT, end);
        while !rest.is_empty() {
            let mut record = record::read(&mut rest)?;
            record.time = record.time.saturating_add(origin);
            let has_effect = matches!(
                record.body,
                Body::Frame { .. } | Body::Message(_) | Body::Output { .. } | Body::Queue { .. }
            );
            if has_effect && !turn.contains(&record.time) {
                return Err(Corrupt("a record's time lies outside its turn").into());
            }
            visit(record)?;
        }
        Ok(())
    }

    fn end_extension(&mut self) -> Result<(), Corrupt> {
        let reach = std::mem::take(&mut self.reach);
        if reach > 0 {
            self.head().reach.store(0, Relaxed);
            let reached = self
                .head()
                .horizon
                .load(Relaxed)
                .saturating_add(self.origin);
            if !(self.horizon..=reach).contains(&reached) {
                return Err(Corrupt("it moved its horizon out of bounds"));
            }
            self.horizon = reached;
        }
        Ok(())
    }

    /// Ends a turn, keeping the inbox records that the guest has not got to.
    pub fn close(&mut self) -> Result<Status, Corrupt> {
        let status = match self.head().status.load(Acquire) {
            layout::STATUS_PARKED => Status::Parked,
            layout::STATUS_FULL => Status::Full,
            layout::STATUS_DEAD => return Ok(Status::Dead),
            _ => return Err(Corrupt("its turn ended without a status")),
        };
        if status == Status::Parked && self.task == layout::TASK_RUN {
            let next_due = self.head().next_due.load(Relaxed);
            self.next_due = next_due.saturating_add(self.origin);
            if self.next_due < self.horizon {
                return Err(Corrupt("it parked with work due before its horizon"));
            }
        }
        let taken = offset(self.head().inbox_at.load(Relaxed), self.inbox_end);
        let taken = taken.ok_or(Corrupt("it read past the end of its inbox"))?;
        self.bytes(INBOX_AT, self.inbox_end).copy_within(taken.., 0);
        self.inbox_end -= taken;
        Ok(status)
    }

    /// The guest's next step, counting what has been pushed.
    pub fn next_due(&self) -> u64 {
        self.next_due
    }

    /// The bits of [`layout::CAPABILITIES`] that its kernel has, once that has had a turn. A kernel
    /// from a checkpoint may lack any of them, and one of a later release may have more.
    pub fn capabilities(&self) -> u64 {
        self.head().capabilities.load(Relaxed) & layout::CAPABILITIES
    }

    /// For each core, the nanoseconds it has not been idle.
    pub fn busy(&self) -> impl Iterator<Item = u64> {
        let cores = &self.head().busy[..self.cores];
        cores.iter().map(|core| core.load(Relaxed))
    }

    fn head(&self) -> &Head {
        self.board.head(self.index)
    }

    fn bytes(&mut self, offset: usize, length: usize) -> &mut [u8] {
        let start = self.board.channel_bytes(self.index, offset, length);
        // SAFETY: the range is mapped, and between turns this channel alone uses it. A guest that
        // writes out of turn can change only content: each length is copied before it is checked.
        unsafe { slice::from_raw_parts_mut(start, length) }
    }
}

fn offset(claimed: u64, limit: usize) -> Option<usize> {
    let offset = usize::try_from(claimed).ok()?;
    (offset <= limit && offset.is_multiple_of(16)).then_some(offset)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn channel() -> Channel {
        let board = Arc::new(Board::new(2).unwrap());
        Channel::new(board, 1, Machine::new(1, 2), &["/out".into()], false)
    }

    fn park(channel: &Channel, next_due: u64, inbox_at: u64) {
        let head = channel.head();
        head.status.store(layout::STATUS_PARKED, Relaxed);
        head.next_due.store(next_due, Relaxed);
        head.inbox_at.store(inbox_at, Relaxed);
    }

    #[test]
    fn records_left_in_the_inbox_lead_the_next_one() {
        let mut channel = channel();
        assert!(channel.push_message(5, b"taken") && channel.push_frame(6, 1, b"left"));
        channel.open(10);
        park(&channel, 50, 32);
        assert_eq!(channel.close(), Ok(Status::Parked));
        assert_eq!(channel.next_due(), 50);
        assert!(channel.push_message(20, b"new"));
        assert_eq!(channel.next_due(), 20);
        channel.open(30);
        assert_eq!(channel.head().inbox_end.load(Relaxed), 64);
        let mut inbox = &*channel.bytes(INBOX_AT, 64);
        let times = [(); 2].map(|()| record::read(&mut inbox).unwrap().time);
        assert_eq!(times, [6, 20]);
    }

    #[test]
    fn a_kernel_has_the_capabilities_that_it_announces_and_we_know() {
        let channel = channel();
        assert_eq!(channel.capabilities(), 0);
        channel.head().capabilities.store(u64::MAX, Relaxed);
        assert_eq!(channel.capabilities(), layout::CAPABILITIES);
    }

    #[test]
    fn a_full_inbox_refuses_records() {
        let mut channel = channel();
        channel.inbox_end = INBOX_SIZE - 32;
        assert!(channel.inbox_is_crowded());
        assert!(!channel.push_frame(0, 0, &[0; 17]));
        assert!(channel.push_frame(0, 0, &[0; 16]));
    }

    #[test]
    fn a_senseless_head_is_corrupt() {
        let mut channel = channel();
        channel.open(10);
        assert!(channel.close().is_err());
        for (next_due, inbox_at) in [(9, 0), (10, 16), (10, u64::MAX)] {
            park(&channel, next_due, inbox_at);
            assert!(channel.close().is_err());
        }
        channel.head().outbox_end.store(1 << 40, Relaxed);
        assert!(channel.drain(|_| Ok::<_, Corrupt>(())).is_err());
    }

    #[test]
    fn output_must_lie_within_the_turn() {
        let mut channel = channel();
        channel.next_due = 5;
        channel.open(10);
        for (time, fits) in [(4, false), (5, true), (9, true), (10, false)] {
            record::write(channel.bytes(OUTBOX_AT, 32), time, layout::OUTPUT, 0, b"x");
            channel.head().outbox_end.store(32, Relaxed);
            assert_eq!(channel.drain(|_| Ok::<_, Corrupt>(())).is_ok(), fits);
        }
    }
}
