//! Random choices that follow from a seed and a name.

use netlapse_units::{Span, Stream};

pub struct Dice(Stream);

impl Dice {
    pub fn new(seed: u64, name: &str) -> Self {
        Self(Stream::new(seed, name))
    }

    pub fn below(&mut self, bound: u64) -> u64 {
        self.0.below(bound.max(1))
    }

    pub fn index(&mut self, count: usize) -> usize {
        usize::try_from(self.below(count as u64)).expect("it is less than one")
    }

    pub fn one_in(&mut self, odds: u64) -> bool {
        self.below(odds) == 0
    }

    pub fn pick<'a, T>(&mut self, items: &'a [T]) -> Option<&'a T> {
        items.get(self.index(items.len()))
    }

    /// Each order of magnitude is as likely. It has two significant digits.
    pub fn span(&mut self, least: Span, most: Span) -> Span {
        let (least, most) = (least.as_nanos().max(1), most.as_nanos());
        let doublings = (most / least).max(1).ilog2();
        let base = least << self.below(u64::from(doublings) + 1);
        round(Span::from_nanos((base + self.below(base)).min(most)))
    }
}

/// Down, to two significant digits.
pub fn round(span: Span) -> Span {
    let nanos = span.as_nanos();
    let unit = 10_u64.pow(nanos.max(10).ilog10() - 1);
    Span::from_nanos(nanos / unit * unit)
}
