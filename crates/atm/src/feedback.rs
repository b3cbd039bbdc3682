//! What a switch's output port tells ABR sources. Rates here are in cells a second.

use netlapse_netkit::{Damaged, Maybe, Persist, saved};
use netlapse_units::{Rate, Ratio};
use serde::{Deserialize, Serialize};

use crate::cell::Cell;
use crate::pace::{Gap, SECOND, part, scale};
use crate::wire::{RateCode, Rm};
use crate::{CELL_BITS, Class, Feedback};

/// ERICA's default interval, in cell times. Fewer would make the measured load too coarse.
const INTERVAL_CELLS: u32 = 500;

#[derive(Debug, Clone)]
pub enum Advisor {
    None,
    Efci { threshold: u32 },
    Eprca { low: u32, high: u32, macr: u64 },
    Erica(Box<Erica>),
}

/// What ERICA keeps for one flow. Intervals go by their ends.
#[derive(Debug, Clone, Default)]
pub struct Share {
    ccr: u64,
    seen_in: u64,
    er: u64,
    told_in: u64,
}

impl Advisor {
    pub fn new(feedback: Option<Feedback>, line: Rate) -> Self {
        match feedback.unwrap_or(Feedback::None) {
            Feedback::None => Self::None,
            Feedback::Efci { threshold } => Self::Efci { threshold },
            Feedback::Eprca { low, high } => Self::Eprca { low, high, macr: 0 },
            Feedback::Erica {
                target,
                delta,
                interval,
            } => {
                let usual = Gap::of(line).times(INTERVAL_CELLS);
                let interval = interval.map_or(usual, |it| it.as_nanos());
                Self::Erica(Box::new(Erica {
                    target,
                    delta,
                    interval,
                    end: interval,
                    counts: Counts::default(),
                    last: None,
                }))
            }
        }
    }

    /// Sees a cell that is to leave by this port, where `waiting` ABR cells are queued.
    #[inline]
    pub fn see(
        &mut self,
        cell: &mut Cell,
        class: Class,
        share: &mut Share,
        waiting: u32,
        line: Rate,
    ) {
        match self {
            Self::Efci { threshold } => {
                if class == Class::Abr && !cell.has(Cell::RM) && waiting >= *threshold {
                    cell.flags |= Cell::EFCI;
                }
            }
            Self::Erica(erica) => erica.see(*cell, class, share, line),
            Self::None | Self::Eprca { .. } => {}
        }
    }

    /// Fills in a backward RM cell of a flow that leaves by this port.
    pub fn advise(&mut self, rm: &mut Rm, now: u64, share: &mut Share, waiting: u32, line: Rate) {
        let er = match self {
            Self::None | Self::Efci { .. } => return,
            Self::Eprca { low, high, macr } => {
                let ccr = rm.ccr.cells();
                if !rm.has(Rm::BECN) {
                    *macr = if *macr == 0 {
                        ccr
                    } else {
                        (15 * *macr + ccr) >> 4
                    };
                }
                // Seven eighths of the mean rate on every cell would drive all sources to zero.
                if waiting <= *low && waiting < *high {
                    return;
                }
                rm.flags |= if waiting < *high { Rm::NI } else { Rm::CI };
                (*macr * 7) >> 3
            }
            Self::Erica(erica) => erica.explicit_rate(now, share, line),
        };
        rm.er = rm.er.min(RateCode::at_most(er));
    }
}

#[derive(Debug, Clone)]
pub struct Erica {
    target: Ratio,
    delta: Ratio,
    interval: u64,
    end: u64,
    counts: Counts,
    last: Option<Load>,
}

/// Of the interval under way.
#[derive(Debug, Clone, Default)]
struct Counts {
    abr: u64,
    /// Cells that ABR must make way for.
    reserved: u64,
    flows: u64,
    largest_grant: u64,
}

/// Of the interval before. The load factor is `input / capacity`.
#[derive(Debug, Clone, Copy, Default)]
struct Load {
    capacity: u64,
    input: u64,
    fair_share: u64,
    largest_grant: u64,
}

impl Erica {
    #[inline]
    fn see(&mut self, cell: Cell, class: Class, share: &mut Share, line: Rate) {
        if cell.time >= self.end {
            self.close(cell.time, line);
        }
        match (class, cell.rm()) {
            (Class::Ubr, _) => {}
            (Class::Cbr | Class::Vbr, _) => self.counts.reserved += 1,
            (_, Some(rm)) if rm.has(Rm::BACKWARD) => self.counts.reserved += 1,
            (Class::Abr, rm) => {
                share.ccr = rm.map_or(share.ccr, |it| it.ccr.cells());
                self.counts.abr += 1;
                self.counts.flows += u64::from(share.seen_in != self.end);
                share.seen_in = self.end;
            }
        }
    }

    #[cold]
    fn close(&mut self, now: u64, line: Rate) {
        let mut counts = std::mem::take(&mut self.counts);
        if now - self.end >= self.interval {
            counts = Counts::default();
        }
        self.end = now - now % self.interval + self.interval;
        let rate = |cells| scale(cells, SECOND, self.interval);
        let spare = (line.bits_per_second() / CELL_BITS).saturating_sub(rate(counts.reserved));
        let capacity = part(spare, self.target);
        self.last = Some(Load {
            capacity,
            input: rate(counts.abr),
            fair_share: capacity / counts.flows.max(1),
            largest_grant: counts.largest_grant,
        });
    }

    /// A flow gets one answer an interval.
    fn explicit_rate(&mut self, now: u64, share: &mut Share, line: Rate) -> u64 {
        if now >= self.end {
            self.close(now, line);
        }
        let Some(load) = self.last else {
            return share.ccr;
        };
        if share.told_in == self.end {
            return share.er;
        }
        let by_load = |rate| scale(rate, load.capacity, load.input.max(1));
        let mut er = by_load(share.ccr).max(load.fair_share);
        if load.input <= load.capacity + part(load.capacity, self.delta) {
            // Scaled down, or the load could rest anywhere up to `delta` above its target.
            er = er.max(by_load(load.largest_grant).min(load.largest_grant));
        }
        er = er.min(load.capacity);
        self.counts.largest_grant = self.counts.largest_grant.max(er);
        // A rate's code is up to 1 part in 512 too low.
        if share.ccr + share.ccr / 256 + 1 < load.fair_share {
            er = load.fair_share;
        }
        (share.er, share.told_in) = (er, self.end);
        er
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum SavedAdvisor {
    None,
    Efci {},
    Eprca { macr: u64 },
    Erica(SavedErica),
}

impl Persist<SavedAdvisor> for Advisor {
    fn save(&self) -> SavedAdvisor {
        match self {
            Self::None => SavedAdvisor::None,
            Self::Efci { .. } => SavedAdvisor::Efci {},
            &Self::Eprca { macr, .. } => SavedAdvisor::Eprca { macr },
            Self::Erica(erica) => SavedAdvisor::Erica(erica.save()),
        }
    }

    fn load(&mut self, saved: SavedAdvisor) -> Result<(), Damaged> {
        match (self, saved) {
            (Self::None, SavedAdvisor::None) | (Self::Efci { .. }, SavedAdvisor::Efci {}) => Ok(()),
            (Self::Eprca { macr, .. }, SavedAdvisor::Eprca { macr: saved }) => macr.load(saved),
            (Self::Erica(erica), SavedAdvisor::Erica(saved)) => erica.load(saved),
            _ => Err(Damaged::new("the scenario has another kind")),
        }
    }
}

saved! {
    pub struct SavedErica for Erica { end: u64, counts: SavedCounts, last: Maybe<SavedLoad> }
}

saved! {
    struct SavedCounts for Counts { abr: u64, reserved: u64, flows: u64, largest_grant: u64 }
}

saved! {
    struct SavedLoad for Load { capacity: u64, input: u64, fair_share: u64, largest_grant: u64 }
}

saved! {
    pub struct SavedShare for Share { ccr: u64, seen_in: u64, er: u64, told_in: u64 }
}
