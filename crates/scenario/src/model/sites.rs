//! A table of delay and loss between the places that hosts are at.

use std::sync::Arc;

use netlapse_units::{Probability, Span};

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Sites {
    pub count: usize,
    /// A row for each sending site.
    pub delays: Arc<[Span]>,
    /// The same, or empty if nothing is lost.
    pub losses: Arc<[Probability]>,
}

impl Sites {
    pub fn between(&self, from: usize, to: usize) -> (Span, Probability) {
        let cell = from * self.count + to;
        let loss = self.losses.get(cell).copied();
        (self.delays[cell], loss.unwrap_or(Probability::ZERO))
    }
}
