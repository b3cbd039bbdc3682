//! Who runs next, and for how long. Plain data, with no clock and no I/O.
//!
//! All cores share one queue, so the order is exact across them, among members known to have work.
//! The counter is that of Yoginath, *Virtual Time-Aware Virtual Machine Systems*, 6.3.2. A choice on
//! any core counts against all who wait, which rules out the livelock that a queue for each core has.

use crate::sys::MOST_CPUS;

/// How many threads can be scheduled at once.
pub const PLACES: usize = 4096;

/// The bounds of a slice that adapts, in nanoseconds.
pub const SHORTEST_SLICE: u64 = 25_000;
pub const LONGEST_SLICE: u64 = 4_000_000;
/// About the nanoseconds that a switch costs, with the cold cache after it.
const SWITCH: f64 = 25_000.0;

/// About as many polls as take the time that a member loses to a cold cache.
pub const POLLS_A_MOVE: u64 = 128;
/// A core polls this often in vain before it takes a member that is behind from another core.
pub const POLLS_A_LOAN: u64 = 8;

/// Linux has passed a member over if the others on its core have polled this often each.
pub const ROUNDS_A_MISS: u64 = 8;
/// Linux may order the polls while it passes a member over less than once in this many turns.
pub const TURNS_A_MISS: u64 = 2048;
const MISSES_AT_ONCE: u64 = 4;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Settings {
    /// How often a member may be passed over before it runs regardless of its time. `None` adapts.
    pub threshold: Option<u64>,
    /// The nanoseconds between two choices on a core. `None` adapts.
    pub slice: Option<u64>,
    /// Gives up the exact order across cores for warm caches.
    pub warm: bool,
}

/// What a member did with its core.
#[derive(Debug, Clone, Copy, Default)]
pub struct Turn {
    /// Its virtual time now.
    pub time: f64,
    /// The sum of its steps back in virtual time.
    pub undone: f64,
    /// It waits for a message.
    pub idle: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Choice {
    pub member: usize,
    /// The counter chose it, not its time.
    pub overdue: bool,
    /// Nanoseconds.
    pub slice: u64,
}

#[derive(Debug, Clone, Copy, Default)]
struct Entry {
    time: f64,
    /// The number of choices made when it began to wait.
    since: u64,
    /// The same, with polls.
    ticket: u64,
    /// Its core's `polls` then.
    polled_at: u64,
    /// The value of `Queue::news` when it found nothing to do, or zero if it has work.
    idle_at: u64,
    core: u32,
    waiting: bool,
}

#[derive(Debug, Clone, Copy, Default)]
struct Core {
    polls: u64,
    /// Their number after the last turn that did work.
    worked_at: u64,
}

#[derive(Debug)]
pub struct Queue {
    settings: Settings,
    /// Turns that count against those who wait, which polls do not.
    choices: u64,
    turns: u64,
    /// Grows with each turn that did work, and so may have sent what an idle member waits for.
    news: u64,
    /// Whole slices in a row in which no virtual time passed.
    stalls: u32,
    slice: u64,
    /// A running mean of the virtual time that a whole slice gains.
    gain: f64,
    /// No core is shared before `turns` reaches it.
    shares_from: u64,
    used: usize,
    cores: [Core; MOST_CPUS],
    entries: [Entry; PLACES],
}

impl Queue {
    pub fn new(settings: Settings) -> Self {
        Self {
            settings,
            choices: 0,
            turns: 0,
            news: 1,
            stalls: 0,
            slice: settings.slice.unwrap_or(16 * SHORTEST_SLICE),
            gain: 0.0,
            shares_from: 0,
            used: 0,
            cores: [Core::default(); MOST_CPUS],
            entries: [Entry::default(); PLACES],
        }
    }

    /// Adds a member that had no core.
    pub fn join(&mut self, member: usize, time: f64) {
        self.used = self.used.max(member + 1);
        self.entries[member] = Entry {
            time,
            since: self.choices,
            ticket: self.turns,
            waiting: true,
            ..Entry::default()
        };
    }

    /// Takes a member back after its turn.
    pub fn put_back(&mut self, member: usize, turn: Turn) {
        let before = self.entries[member].time;
        let core = &mut self.cores[self.entries[member].core as usize];
        core.polls += u64::from(turn.idle);
        self.entries[member].polled_at = core.polls;
        if turn.time != before || turn.undone > 0.0 {
            core.worked_at = core.polls;
            self.news += 1;
            self.stalls = 0;
            self.adapt_slice(turn.time - before + turn.undone, turn.undone);
            if !turn.idle && (turn.time - before).is_finite() {
                self.gain += ((turn.time - before).max(0.0) - self.gain) / 16.0;
            }
        } else if !turn.idle {
            self.stalls = self.stalls.saturating_add(1);
        }
        let entry = &mut self.entries[member];
        entry.time = turn.time;
        entry.since = self.choices;
        entry.ticket = self.turns;
        entry.idle_at = if turn.idle { self.news } else { 0 };
        entry.waiting = true;
    }

    pub fn remove(&mut self, member: usize) {
        self.entries[member].waiting = false;
    }

    pub fn is_empty(&self) -> bool {
        self.waiting().next().is_none()
    }

    pub fn slice(&self) -> u64 {
        self.slice
    }

    /// By default a member that is ahead gets one turn for every four of the others', and more
    /// while those behind get nowhere, as when they spin in a reduction.
    pub fn threshold(&self) -> u64 {
        let adapted = || (4 * self.used as u64) >> self.stalls.min(2);
        self.settings.threshold.unwrap_or_else(adapted)
    }

    /// Takes the member that `core` runs next out of the queue.
    pub fn choose(&mut self, core: u32) -> Option<Choice> {
        let (oldest, entry) = self.waiting().min_by_key(|(_, it)| it.ticket)?;
        let overdue = self.choices - entry.since > self.threshold();
        let chosen = overdue.then_some(oldest).or_else(|| self.least(core));
        let member = chosen.or_else(|| self.next_to_poll(core))?;
        self.choices += u64::from(chosen.is_some());
        Some(self.take(member, core, overdue))
    }

    /// While all who wait are idle, a core needs no holder: its members may poll in whatever order
    /// Linux runs them, since a yield costs less than half as much as a sleep and a wake-up.
    /// Says whether they may. If so, a member may have moved here.
    pub fn share(&mut self, core: u32) -> bool {
        if self.turns < self.shares_from || self.has_work() {
            return false;
        }
        let polls = self.cores[core as usize].polls;
        let (count, longest) = self.on(core).fold((0, 0), |(count, longest), (_, it)| {
            (count + 1, longest.max(polls - it.polled_at))
        });
        if count < 2 {
            return false;
        }
        // On some kernels a yield never reaches those who have had more than their share of time.
        if longest > ROUNDS_A_MISS * count {
            let forgiven = self.turns.saturating_sub(MISSES_AT_ONCE * TURNS_A_MISS);
            self.shares_from = self.shares_from.max(forgiven) + TURNS_A_MISS;
            return false;
        }
        self.turns += 1;
        let next = self.next_to_poll(core);
        if let Some(entry) = next
            .map(|it| &mut self.entries[it])
            .filter(|it| it.core != core)
        {
            (entry.core, entry.polled_at, entry.ticket) = (core, polls, self.turns);
        }
        true
    }

    /// Those who share `core`.
    pub fn members_of(&self, core: u32) -> impl Iterator<Item = usize> {
        self.on(core).map(|(member, _)| member)
    }

    /// Notes that a member found work while it shared its core. It gets `vacant` at once, unless
    /// another with work waits.
    pub fn rouse(&mut self, member: usize, time: f64, vacant: Option<u32>) -> Option<Choice> {
        let alone = !self.has_work();
        self.entries[member].time = time;
        self.entries[member].idle_at = 0;
        self.news += 1;
        let core = vacant?;
        if !alone {
            return self.choose(core);
        }
        self.choices += 1;
        Some(self.take(member, core, false))
    }

    fn take(&mut self, member: usize, core: u32, overdue: bool) -> Choice {
        self.turns += 1;
        self.entries[member].waiting = false;
        self.entries[member].core = core;
        // Enough to answer a reduction, but not to run much further ahead.
        let slice = if overdue { self.slice / 4 } else { self.slice };
        Choice {
            member,
            overdue,
            slice,
        }
    }

    fn waiting(&self) -> impl Iterator<Item = (usize, &Entry)> {
        let entries = self.entries[..self.used].iter().enumerate();
        entries.filter(|(_, it)| it.waiting)
    }

    fn on(&self, core: u32) -> impl Iterator<Item = (usize, &Entry)> {
        self.waiting().filter(move |(_, it)| it.core == core)
    }

    fn has_work(&self) -> bool {
        self.waiting().any(|(_, it)| it.idle_at == 0)
    }

    /// The least time among those that may have work. A tie goes to a warm cache, then by age.
    /// An idle member may still have none, which is not worth a move to find out.
    fn least(&self, core: u32) -> Option<usize> {
        let margin = if self.settings.warm {
            self.gain / 2.0
        } else {
            0.0
        };
        let time = |it: &Entry| it.time + if it.core == core { 0.0 } else { margin };
        let tie = |it: &Entry| (it.core != core, it.ticket);
        self.waiting()
            .filter(|(_, it)| it.idle_at == 0 || (it.idle_at != self.news && it.core == core))
            .min_by(|(_, a), (_, b)| {
                time(a)
                    .total_cmp(&time(b))
                    .then_with(|| tie(a).cmp(&tie(b)))
            })
            .map(|(member, _)| member)
    }

    /// When all are idle they poll in turn. Another core's member moves here if it is behind all of
    /// ours, and so likely has work, or if it has waited so long that its own core must be busy.
    fn next_to_poll(&self, core: u32) -> Option<usize> {
        let Core { polls, worked_at } = self.cores[core as usize];
        let times = self.on(core).map(|(_, it)| it.time);
        let ours = times.fold(f64::INFINITY, f64::min);
        let is_behind = |it: &Entry| it.time < ours && it.idle_at != self.news;
        let handicap = |it: &Entry| {
            if it.core == core || (polls - worked_at >= POLLS_A_LOAN && is_behind(it)) {
                0
            } else {
                POLLS_A_MOVE + 2 * self.used as u64
            }
        };
        let next = self
            .waiting()
            .min_by_key(|(_, it)| it.ticket + handicap(it));
        next.map(|(member, _)| member)
    }

    /// Short slices keep members close in virtual time, and long ones save switches. So the slice
    /// grows until rollbacks take a larger share of it than its switch, which in a conservative
    /// simulation is never.
    fn adapt_slice(&mut self, done: f64, undone: f64) {
        if self.settings.slice.is_none() {
            let slice = if undone * self.slice as f64 > done * SWITCH {
                self.slice - self.slice / 16
            } else {
                self.slice + self.slice / 64
            };
            self.slice = slice.clamp(SHORTEST_SLICE, LONGEST_SLICE);
        }
    }
}
