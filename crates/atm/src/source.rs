//! Where a flow's data cells come from. A source makes each cell when the shaper asks, so one that
//! outruns its shaper takes no memory.

use std::collections::VecDeque;

use netlapse_netkit::{Damaged, Each, Persist, ensure, saved};
use netlapse_units::{Span, Stream};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::cell::{Cell, Store};
use crate::pace::{Gap, NEVER, Pace, SavedPace, scale};
use crate::wire::PAYLOAD;
use crate::{Counters, Pattern, Source, aal5};

#[derive(Debug, Clone)]
pub enum Supply {
    Guest(Packets),
    /// The first is under way.
    Sources(VecDeque<Generator>),
}

impl Supply {
    /// When the next cell is there, given that it cannot leave before `earliest`.
    #[inline]
    pub fn ready(&mut self, earliest: u64) -> u64 {
        match self {
            Self::Guest(packets) => packets.queue.front().map_or(NEVER, |it| it.0),
            Self::Sources(generators) => {
                while generators.front().is_some_and(|it| it.is_over(earliest)) {
                    generators.pop_front();
                }
                generators.front().map_or(NEVER, |it| it.next.nanos)
            }
        }
    }

    /// The word and the flags of the cell that is ready.
    #[inline]
    pub fn take(&mut self, counters: &Counters, store: &mut Store) -> (u64, u8) {
        match self {
            Self::Guest(packets) => packets.take(store),
            Self::Sources(generators) => generators[0].take(counters.cells_sent, store),
        }
    }
}

/// Takes the cell at `offset`, which then moves on, or back to zero after the last.
fn cut(payloads: &[u8], offset: &mut usize, store: &mut Store) -> (u64, u8) {
    let slot = store.add(&payloads[*offset..][..PAYLOAD]);
    *offset += PAYLOAD;
    if *offset < payloads.len() {
        return (slot, Cell::STORED);
    }
    *offset = 0;
    (slot, Cell::STORED | Cell::LAST)
}

/// A guest's packets, segmented, each with the time at which it is sent.
#[derive(Debug, Clone, Default)]
pub struct Packets {
    queue: VecDeque<(u64, ByteBuf)>,
    /// So many have found room. A guest runs ahead, so the others are still to come.
    admitted: usize,
    room: usize,
    offset: usize,
}

impl Packets {
    pub fn new(room: u32) -> Self {
        Self {
            room: room as usize,
            ..Self::default()
        }
    }

    pub fn push(&mut self, time: u64, payloads: Vec<u8>) {
        self.queue.push_back((time, payloads.into()));
    }

    /// Lets in the packets sent by `now`, and returns how many found no room. No packet may leave
    /// without this call.
    pub fn admit(&mut self, now: u64) -> u64 {
        let later = self.queue.range(self.admitted..);
        let sent = self.admitted + later.take_while(|it| it.0 <= now).count();
        self.admitted = sent.min(self.room);
        if sent > self.admitted {
            self.queue.drain(self.admitted..sent);
        }
        (sent - self.admitted) as u64
    }

    fn take(&mut self, store: &mut Store) -> (u64, u8) {
        let cell = cut(&self.queue[0].1, &mut self.offset, store);
        if self.offset == 0 {
            self.queue.pop_front();
            self.admitted -= 1;
        }
        cell
    }

    /// Returns how many there were.
    pub fn clear(&mut self) -> u64 {
        (self.admitted, self.offset) = (0, 0);
        self.queue.drain(..).len() as u64
    }
}

#[derive(Debug, Clone)]
pub struct Generator {
    source: Source,
    next: Pace,
    made: u64,
    /// The payloads of each packet; empty for bare cells.
    packet: ByteBuf,
    offset: usize,
    /// Which phase or burst, and when that phase ends or that round of the schedule began.
    step: usize,
    edge: u64,
    gap: Gap,
    made_in_burst: u32,
    rounds: u64,
    pub random: Stream,
}

impl Generator {
    pub fn new(source: &Source, random: Stream) -> Self {
        let bytes = |size| Vec::from_iter((0..=u8::MAX).cycle().take(usize::from(size)));
        let packet = source.size.and_then(|it| aal5::segment(&[&bytes(it)]));
        let start = source.start.as_nanos();
        let mut generator = Self {
            source: source.clone(),
            next: Pace::at(start),
            made: 0,
            packet: packet.unwrap_or_default().into(),
            offset: 0,
            step: 0,
            edge: start,
            gap: Gap(0),
            made_in_burst: 0,
            rounds: 0,
            random,
        };
        match &source.pattern {
            Pattern::Greedy => {}
            Pattern::Phases { .. } => generator.gap = generator.enter(0).expect("it starts on"),
            Pattern::Schedule { bursts, .. } => generator.next.nanos += bursts[0].0.as_nanos(),
        }
        generator
    }

    /// A packet that has begun is finished.
    #[inline]
    fn is_over(&self, earliest: u64) -> bool {
        let is_late = self.next.nanos.max(earliest) >= self.source.stop.as_nanos();
        self.next.nanos == NEVER
            || (self.offset == 0 && (is_late || self.made >= self.source.cells))
    }

    #[inline]
    fn take(&mut self, number: u64, store: &mut Store) -> (u64, u8) {
        self.made += 1;
        match self.source.pattern {
            Pattern::Greedy => {}
            Pattern::Phases { .. } => {
                self.next = self.next.after(self.gap);
                while self.next.nanos >= self.edge && self.next.nanos != NEVER {
                    self.change_phase();
                }
            }
            Pattern::Schedule { .. } => self.follow_schedule(),
        }
        match self.packet.is_empty() {
            true => (number, 0),
            false => cut(&self.packet, &mut self.offset, store),
        }
    }

    /// What is left of the wait for the next cell passes at the new rate, so the mean is exact.
    #[cold]
    fn change_phase(&mut self) {
        let left = self.next.past(self.edge);
        loop {
            let start = self.edge;
            if let Some(gap) = self.enter(self.step ^ 1) {
                self.next = Pace::at(start).after(Gap(scale(left.0, gap.0, self.gap.0)));
                self.gap = gap;
                return;
            }
        }
    }

    /// Gives the phase's gap, unless it is silent.
    fn enter(&mut self, phase: usize) -> Option<Gap> {
        let Pattern::Phases {
            first,
            second,
            spans,
            exponential,
        } = self.source.pattern
        else {
            unreachable!("only this pattern has phases");
        };
        let span = match exponential {
            true => draw(spans[phase], &mut self.random),
            false => spans[phase].as_nanos(),
        };
        (self.step, self.edge) = (phase, self.edge.saturating_add(span));
        [Some(first), second][phase].map(Gap::of)
    }

    fn follow_schedule(&mut self) {
        let Pattern::Schedule {
            bursts,
            period,
            repeat,
        } = &self.source.pattern
        else {
            unreachable!("only this pattern has a schedule");
        };
        self.made_in_burst += 1;
        if self.made_in_burst == bursts[self.step].1 {
            (self.made_in_burst, self.step) = (0, self.step + 1);
        }
        if self.step == bursts.len() {
            (self.step, self.rounds) = (0, self.rounds + 1);
            self.edge = match self.rounds < *repeat {
                true => self.edge.saturating_add(period.as_nanos()),
                false => NEVER,
            };
        }
        self.next = Pace::at(self.edge.saturating_add(bursts[self.step].0.as_nanos()));
    }
}

/// An exponentially distributed span. `libm` gives the same bits on every machine.
#[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss)]
fn draw(mean: Span, random: &mut Stream) -> u64 {
    let uniform = ((random.next_u64() >> 11) + 1) as f64 / (1u64 << 53) as f64;
    (-libm::log(uniform) * mean.as_nanos() as f64) as u64
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum SavedSupply {
    Guest(SavedPackets),
    /// Those that have not ended, which are the last of the scenario's.
    Sources(Vec<SavedGenerator>),
}

impl Persist<SavedSupply> for Supply {
    fn save(&self) -> SavedSupply {
        match self {
            Self::Guest(packets) => SavedSupply::Guest(packets.save()),
            Self::Sources(all) => SavedSupply::Sources(all.iter().map(Persist::save).collect()),
        }
    }

    fn load(&mut self, saved: SavedSupply) -> Result<(), Damaged> {
        match (self, saved) {
            (Self::Guest(packets), SavedSupply::Guest(saved)) => packets.load(saved),
            (Self::Sources(all), SavedSupply::Sources(saved)) => {
                all.drain(..all.len().saturating_sub(saved.len()));
                Each(saved).load_into(all.make_contiguous())
            }
            _ => Err(Damaged::new("the scenario has another kind")),
        }
    }
}

fn has_cell_at(payloads: &[u8], offset: usize) -> bool {
    offset < payloads.len() && (offset % PAYLOAD, payloads.len() % PAYLOAD) == (0, 0)
}

saved! {
    pub struct SavedPackets for Packets {
        queue: VecDeque<(u64, ByteBuf)>,
        admitted: usize,
        offset: usize,
    }
    then |packets| {
        ensure(packets.admitted <= packets.queue.len(), "it lacks a packet")?;
        let offsets = std::iter::once(packets.offset).chain(std::iter::repeat(0));
        let mut all = packets.queue.iter().zip(offsets);
        ensure(all.all(|(it, offset)| has_cell_at(&it.1, offset)), "a packet lacks a cell")
    }
}

saved! {
    pub struct SavedGenerator for Generator {
        next: SavedPace,
        made: u64,
        offset: usize,
        step: usize,
        edge: u64,
        gap: u64,
        made_in_burst: u32,
        rounds: u64,
        random: Stream,
    }
    then |it| {
        let steps = match &it.source.pattern {
            Pattern::Schedule { bursts, .. } => bursts.len(),
            Pattern::Greedy | Pattern::Phases { .. } => 2,
        };
        ensure(it.step < steps, "a source has passed its pattern")?;
        ensure(it.offset == 0 || has_cell_at(&it.packet, it.offset), "a packet lacks a cell")
    }
}
