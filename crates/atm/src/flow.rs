//! One direction of a circuit: the shaper at its start, and what arrives at its end.

use std::mem::swap;

use netlapse_netkit::{IfAny, Inbox, SavedFrames, saved};
use netlapse_units::Time;
use netlapse_units::{Rate, Stream, Trail};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::aal5::Reassembly;
use crate::abr::{Destination, SavedDestination, SavedSender, Sender};
use crate::cell::{Cell, Store};
use crate::pace::{Gap, NEVER, Pace, SavedPace};
use crate::source::{Generator, Packets, SavedSupply, Supply};
use crate::wire::Rm;
use crate::{Circuit, Class};

/// `cells` are data cells, and `packets` those of AAL5. A run's outcome shows these fields.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counters {
    pub cells_sent: u64,
    pub cells_delivered: u64,
    pub cells_dropped: u64,
    /// Forward ones.
    pub rm_cells_sent: u64,
    pub packets_sent: u64,
    pub packets_delivered: u64,
    /// They failed the check of their length or CRC.
    pub packets_damaged: u64,
    /// They found no room before the shaper, or their host crashed.
    pub packets_refused: u64,
}

impl Counters {
    /// Those that a part of a network keeps, if the flow `starts` or `ends` in it.
    pub(crate) fn at(self, starts: bool, ends: bool) -> Self {
        let [start, end] = [starts, ends].map(u64::from);
        Self {
            cells_sent: start * self.cells_sent,
            cells_delivered: end * self.cells_delivered,
            cells_dropped: start * self.cells_dropped,
            rm_cells_sent: start * self.rm_cells_sent,
            packets_sent: start * self.packets_sent,
            packets_delivered: end * self.packets_delivered,
            packets_damaged: end * self.packets_damaged,
            packets_refused: start * self.packets_refused,
        }
    }

    pub(crate) fn plus(self, other: Self) -> Self {
        Self {
            cells_sent: self.cells_sent + other.cells_sent,
            cells_delivered: self.cells_delivered + other.cells_delivered,
            cells_dropped: self.cells_dropped + other.cells_dropped,
            rm_cells_sent: self.rm_cells_sent + other.rm_cells_sent,
            packets_sent: self.packets_sent + other.packets_sent,
            packets_delivered: self.packets_delivered + other.packets_delivered,
            packets_damaged: self.packets_damaged + other.packets_damaged,
            packets_refused: self.packets_refused + other.packets_refused,
        }
    }
}

/// The generic cell rate algorithm, for the sustained rate.
#[derive(Debug, Clone)]
struct Bucket {
    gap: Gap,
    tolerance: u64,
    theoretical: Pace,
}

#[derive(Debug, Clone)]
pub struct Flow {
    pub class: Class,
    pub first_hop: u32,
    /// When it next has a cell for the line, and when its next data cell is there.
    pub due: u64,
    ready: u64,
    /// The time of the last thing that happened to it.
    clock: u64,
    /// When the last cell was allowed, and when the next will be.
    last: Pace,
    next: Pace,
    gap: Gap,
    bucket: Option<Bucket>,
    pub abr: Option<Sender>,
    pub supply: Supply,

    pub destination: Destination,
    pub reassembly: Reassembly,
    /// The cards that send and receive, if guests do.
    pub cards: Option<[[u8; 6]; 2]>,
    /// Frames with the times at which they arrive.
    pub inbox: Inbox,
    pub counters: Counters,
    pub digest: u64,
    pub trail: Trail,
}

impl Flow {
    pub fn new(circuit: &Circuit, end: usize, first_hop: u32, seed: u64) -> Self {
        let contract = circuit.contracts[end];
        let gap = Gap::of(contract.abr.map_or(contract.pcr, |it| it.icr));
        let generator = |(number, source)| {
            let name = format!("atm/circuit/{}/{end}/{number}", circuit.name);
            Generator::new(source, Stream::new(seed, &name))
        };
        let generators = circuit.sources[end].iter().enumerate().map(generator);
        let mut flow = Self {
            class: circuit.class,
            first_hop,
            due: NEVER,
            ready: NEVER,
            clock: 0,
            last: Pace::default(),
            next: Pace::default(),
            gap,
            bucket: contract.bucket.map(|(scr, mbs)| Bucket {
                gap: Gap::of(scr),
                // The nanosecond makes up for rounding.
                tolerance: Gap(Gap::of(scr).0.saturating_sub(gap.0)).times(mbs - 1) + 1,
                theoretical: Pace::default(),
            }),
            abr: contract.abr.map(|it| Sender::new(it, contract.pcr)),
            supply: match circuit.ip {
                Some(ip) => Supply::Guest(Packets::new(ip.queue)),
                None => Supply::Sources(generators.collect()),
            },
            destination: Destination::new(contract.abr),
            reassembly: Reassembly::default(),
            cards: None,
            inbox: Inbox::default(),
            counters: Counters::default(),
            digest: 0,
            trail: Trail::default(),
        };
        flow.plan();
        flow
    }

    /// Takes over what another part of the network holds of it: its start, the putting together of
    /// its packets, or its end.
    pub fn absorb(&mut self, mut other: Self, [starts, reassembles, ends]: [bool; 3]) {
        if starts {
            swap(self, &mut other);
        }
        self.counters = self.counters.plus(other.counters);
        if starts != reassembles {
            self.reassembly = other.reassembly;
        }
        if starts != ends {
            (self.destination, self.inbox) = (other.destination, other.inbox);
            (self.digest, self.trail) = (other.digest, other.trail);
        }
    }

    /// Works out [`Flow::due`].
    #[inline]
    pub fn plan(&mut self) {
        let mut allowed = self.next.nanos;
        if let Some(bucket) = &self.bucket {
            allowed = allowed.max(bucket.theoretical.nanos.saturating_sub(bucket.tolerance));
        }
        let (reminder, probe) = match &self.abr {
            Some(abr) => (abr.reminder(), abr.probe()),
            None => (NEVER, NEVER),
        };
        self.ready = self.supply.ready(allowed.min(probe).max(self.clock));
        let in_rate = allowed.max(self.ready.min(reminder));
        self.due = in_rate.min(probe.max(self.ready)).max(self.clock);
    }

    /// Gives the cell that is due, for a line that is free at `now`.
    #[inline]
    pub fn emit(&mut self, now: u64, store: &mut Store) -> Cell {
        if let Supply::Guest(packets) = &mut self.supply {
            self.counters.packets_refused += packets.admit(now);
        }
        let in_rate = self.next.nanos <= now;
        if in_rate {
            self.last = self.next.at_least(self.due);
        }
        let (word, flags) = match &mut self.abr {
            Some(abr) if !in_rate || self.ready > now || abr.owes_forward(now) => {
                self.counters.rm_cells_sent += 1;
                let word = abr.forward(now).to_word();
                self.follow_rate(now);
                (word, Cell::RM | if in_rate { 0 } else { Cell::CLP })
            }
            abr => {
                abr.iter_mut().for_each(|it| it.count(true));
                // A cell that the line held up does not delay the next, unless by a whole gap.
                self.next = self.last.after(self.gap).at_least(now);
                self.take_data(now, store)
            }
        };
        self.clock = now;
        self.plan();
        (now, word, self.first_hop, flags).into()
    }

    #[inline]
    fn take_data(&mut self, now: u64, store: &mut Store) -> (u64, u8) {
        if let Some(bucket) = &mut self.bucket {
            bucket.theoretical = bucket.theoretical.at_least(now).after(bucket.gap);
        }
        let (word, flags) = self.supply.take(&self.counters, store);
        self.counters.cells_sent += 1;
        self.counters.packets_sent += u64::from(flags & Cell::LAST);
        (word, flags)
    }

    /// Moves the next cell to where the allowed cell rate puts it.
    fn follow_rate(&mut self, now: u64) {
        self.next = match self.abr.as_ref().map_or(0, |it| it.acr) {
            0 => Pace::at(NEVER),
            acr => {
                self.gap = Gap::of(Rate::from_bits_per_second(acr));
                self.last.after(self.gap).at_least(now)
            }
        };
    }

    /// A backward RM cell has come home.
    pub fn hear(&mut self, rm: Rm, now: u64) {
        self.abr.iter_mut().for_each(|it| it.hear(rm));
        self.follow_rate(now);
        self.clock = now;
        self.plan();
    }

    /// A backward RM cell of the opposite flow has set out along this one.
    pub fn note_backward(&mut self, now: u64) {
        self.abr.iter_mut().for_each(|it| it.count(false));
        self.clock = now;
        self.plan();
    }

    /// Takes a cell at the end of its way, and gives the backward RM cell that answers it.
    #[inline]
    pub fn arrive(&mut self, cell: Cell) -> Option<Rm> {
        self.hash(cell.time ^ u64::from(cell.flags) << 56, cell.word);
        self.trail.mark(Time::from_nanos(cell.time), self.digest);
        if let Some(rm) = cell.rm() {
            let is_forward = !rm.has(Rm::BACKWARD);
            return is_forward.then(|| self.destination.turn_round(rm, cell.time));
        }
        self.counters.cells_delivered += 1;
        if cell.has(Cell::LAST) {
            self.counters.packets_delivered += u64::from(cell.has(Cell::WHOLE));
            self.counters.packets_damaged += u64::from(!cell.has(Cell::WHOLE));
        }
        self.destination.take(cell)
    }

    #[inline]
    fn hash(&mut self, first: u64, second: u64) {
        let mix = |hash: u64, word: u64| {
            (hash ^ word)
                .wrapping_mul(0x9e37_79b9_7f4a_7c15)
                .rotate_left(29)
        };
        self.digest = mix(mix(self.digest, first), second);
    }
}

saved! {
    pub struct SavedFlow for Flow {
        due: u64,
        ready: u64,
        clock: u64,
        last: SavedPace,
        next: SavedPace,
        gap: u64,
        bucket: IfAny<SavedBucket>,
        abr: IfAny<SavedSender>,
        supply: SavedSupply,
        destination: SavedDestination,
        reassembly: ByteBuf,
        inbox: SavedFrames,
        counters: SavedCounters,
        digest: u64,
        #[serde(default)]
        trail: Trail,
    }
}

saved! {
    struct SavedBucket for Bucket { theoretical: SavedPace }
}

saved! {
    pub struct SavedCounters for Counters {
        cells_sent: u64,
        cells_delivered: u64,
        cells_dropped: u64,
        rm_cells_sent: u64,
        packets_sent: u64,
        packets_delivered: u64,
        packets_damaged: u64,
        packets_refused: u64,
    }
}
