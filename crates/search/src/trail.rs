//! The latest sends and file operations of each host, which make its patterns.

use std::collections::BTreeMap;
use std::hash::Hash;

use netlapse_scenario::NodeId;
use netlapse_units::{Span, Time};

use crate::fault::{Cue, Fault, Moment, SOON};
use crate::signs::{Class, hash};

/// It must be told of each host's steps in the order of time.
#[derive(Debug, Clone, Default)]
pub struct Trail(BTreeMap<NodeId, Last>);

#[derive(Debug, Clone, Default)]
struct Last {
    steps: [u64; 2],
    pattern: Option<(Time, u64)>,
}

impl Trail {
    /// Returns the sign of the pattern that this step ends. One that repeats the last ends none.
    pub fn step(&mut self, (time, host): (Time, NodeId), what: impl Hash) -> Option<u64> {
        let (last, what) = (self.0.entry(host).or_default(), hash(what));
        if last.steps[1] == what {
            return None;
        }
        let sign = Class::Pattern.sign((last.steps, what));
        (last.steps, last.pattern) = ([last.steps[1], what], Some((time, sign)));
        Some(sign)
    }

    /// Gives a fault that begins now what it has just followed as its cue, so that it can be aimed
    /// there again in a timeline with other times.
    pub fn anchor(&self, fault: Fault) -> Fault {
        let last = fault.hosts.first().and_then(|it| self.0.get(it)?.pattern);
        let cue = last.and_then(|(time, sign)| {
            let delay = fault.at.checked_since(time).filter(|&it| it <= SOON)?;
            Some(Cue {
                moment: Moment::Pattern(sign),
                delay: delay.max(Span::from_micros(1)),
                wait: Span::ZERO,
            })
        });
        Fault { cue, ..fault }
    }
}
