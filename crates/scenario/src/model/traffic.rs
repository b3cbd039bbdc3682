//! Background traffic.

use netlapse_units::{Rate, Span, Time};

use crate::{NodeId, Place};

/// A stream of UDP packets that no kernel sends or takes.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Traffic {
    pub name: String,
    pub place: Place,
    /// A router.
    pub from: NodeId,
    /// Another router, or a host.
    pub to: NodeId,
    pub start: Time,
    /// Later than `start`; may be [`Time::MAX`].
    pub stop: Time,
    pub pattern: Pattern,
}

impl Traffic {
    /// The bytes that a frame may have. The least holds the headers over IPv6 and a time stamp.
    pub const SIZES: std::ops::RangeInclusive<u32> = 78..=65_549;
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Pattern {
    Constant(Load),
    Poisson(Load),
    /// Constant while on. With `exponential`, the spans are means.
    OnOff {
        load: Load,
        on: Span,
        off: Span,
        exponential: bool,
    },
    /// Each frame's time from the start, in order, and its size.
    Trace(Vec<(Span, u32)>),
}

/// Both count the Ethernet header, as a link's rate does.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Load {
    pub rate: Rate,
    pub size: u32,
}
