//! The rules for the two ends of an ABR flow. Rates here are in bits a second.

use netlapse_netkit::saved;
use netlapse_units::Rate;

use crate::cell::Cell;
use crate::pace::{Gap, NEVER, Pace, SECOND, SavedPace, part};
use crate::wire::{RateCode, Rm};
use crate::{Abr, CELL_BITS};

/// RM cells that no rate allows for are limited to so many a second.
const TAGGED_CELLS: u64 = 10;
const TAGGED_GAP: u64 = SECOND / TAGGED_CELLS;
/// How many cells a destination can hold beyond what it accepts.
const BUFFER_CELLS: u32 = 64;

#[derive(Debug, Clone)]
pub struct Sender {
    settings: Abr,
    pcr: u64,
    /// The allowed cell rate.
    pub acr: u64,
    last_forward: Option<u64>,
    /// Since the last forward RM cell: data cells, and those with backward RM cells.
    data: u32,
    others: u32,
    unanswered: u32,
}

impl Sender {
    pub fn new(settings: Abr, pcr: Rate) -> Self {
        Self {
            settings,
            pcr: pcr.bits_per_second(),
            acr: settings.icr.bits_per_second(),
            last_forward: None,
            data: 0,
            others: 0,
            unanswered: 0,
        }
    }

    /// When a forward RM cell is due, even with no data.
    #[inline]
    pub fn reminder(&self) -> u64 {
        match self.last_forward {
            Some(last) if self.others >= self.settings.mrm => last + self.settings.trm.as_nanos(),
            _ => NEVER,
        }
    }

    /// When a source that is all but stopped may ask again.
    #[inline]
    pub fn probe(&self) -> u64 {
        match self.last_forward {
            Some(last) if self.acr < TAGGED_CELLS * CELL_BITS => last + TAGGED_GAP,
            _ => NEVER,
        }
    }

    /// Whether a forward RM cell must go before the next data cell.
    #[inline]
    pub fn owes_forward(&self, now: u64) -> bool {
        self.data >= self.settings.nrm
            || self.reminder() <= now
            || self.last_forward.is_none()
            || (self.is_stale(now) && self.acr > self.settings.icr.bits_per_second())
    }

    fn is_stale(&self, now: u64) -> bool {
        (self.last_forward).is_some_and(|last| now - last > self.settings.adtf.as_nanos())
    }

    #[inline]
    pub fn count(&mut self, is_data: bool) {
        self.data += u32::from(is_data);
        self.others = self.others.saturating_add(1);
    }

    pub fn forward(&mut self, now: u64) -> Rm {
        let Abr { mcr, icr, cdf, .. } = self.settings;
        if self.is_stale(now) {
            self.acr = self.acr.min(icr.bits_per_second());
        }
        if self.unanswered >= self.settings.crm {
            self.acr = (self.acr - part(self.acr, cdf)).max(mcr);
        }
        self.unanswered = self.unanswered.saturating_add(1);
        (self.last_forward, self.data, self.others) = (Some(now), 0, 0);
        Rm {
            flags: 0,
            er: RateCode::at_least(self.pcr.div_ceil(CELL_BITS)),
            ccr: code(self.acr),
            mcr: code(mcr),
        }
    }

    pub fn hear(&mut self, rm: Rm) {
        let Abr { mcr, rif, rdf, .. } = self.settings;
        if rm.has(Rm::CI) {
            self.acr -= part(self.acr, rdf);
        } else if !rm.has(Rm::NI) {
            self.acr = (self.acr + part(self.pcr, rif)).min(self.pcr);
        }
        self.acr = self.acr.min(rm.er.cells() * CELL_BITS).max(mcr);
        if !rm.has(Rm::BECN) {
            self.unanswered = 0;
        }
    }
}

#[derive(Debug, Clone, Default)]
pub struct Destination {
    accept: Option<(Rate, Gap)>,
    /// The last data cell met congestion.
    efci: bool,
    /// When it will have used the cells that it holds.
    drained: Pace,
    next_warning: u64,
}

impl Destination {
    pub fn new(settings: Option<Abr>) -> Self {
        let accept = settings.and_then(|it| it.accept);
        Self {
            accept: accept.map(|rate| (rate, Gap::of(rate))),
            ..Self::default()
        }
    }

    /// Takes a data cell. If those come too fast, it makes a backward RM cell of its own.
    #[inline]
    pub fn take(&mut self, cell: Cell) -> Option<Rm> {
        self.efci = cell.has(Cell::EFCI);
        let (rate, gap) = self.accept?;
        if !self.is_full(cell.time) {
            self.drained = self.drained.at_least(cell.time).after(gap);
            return None;
        }
        (cell.time >= self.next_warning).then(|| {
            self.next_warning = cell.time + TAGGED_GAP;
            Rm {
                flags: Rm::BACKWARD | Rm::BECN | Rm::CI,
                er: code(rate.bits_per_second()),
                ccr: code(0),
                mcr: code(0),
            }
        })
    }

    fn is_full(&self, now: u64) -> bool {
        (self.accept).is_some_and(|(_, gap)| self.drained.nanos > now + gap.times(BUFFER_CELLS))
    }

    pub fn turn_round(&mut self, mut rm: Rm, now: u64) -> Rm {
        rm.flags |= Rm::BACKWARD;
        rm.flags |= if std::mem::take(&mut self.efci) {
            Rm::CI
        } else {
            0
        };
        rm.flags |= if self.is_full(now) { Rm::NI } else { 0 };
        if let Some((rate, _)) = self.accept {
            rm.er = rm.er.min(code(rate.bits_per_second()));
        }
        rm
    }
}

fn code(bits: u64) -> RateCode {
    RateCode::at_most(bits / CELL_BITS)
}

saved! {
    pub struct SavedSender for Sender {
        acr: u64,
        last_forward: Option<u64>,
        data: u32,
        others: u32,
        unanswered: u32,
    }
}

saved! {
    pub struct SavedDestination for Destination {
        efci: bool,
        drained: SavedPace,
        next_warning: u64,
    }
}
