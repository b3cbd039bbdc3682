//! All that the engine itself knows of a run. With the network and each guest's RAM, disk and
//! inbox, it is the whole run.

use std::collections::BTreeMap;

use netlapse_agent::Decoder;
use netlapse_scenario::Scenario;
use netlapse_units::{Time, Trail};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::commands::Command;
use super::ready::{Patterns, Watched};
use crate::sink::Sampled;
use crate::supervisor::Supervisor;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct State {
    pub supervisor: Supervisor,
    pub hosts: Vec<HostState>,
    /// How many of the scenario's events have happened.
    pub events_done: usize,
    pub sampled: Sampled,
    /// Whether the digest covers `/out`. A run keeps the definition that it began with.
    pub digests_out: bool,
}

impl State {
    pub(super) fn new(scenario: &Scenario, patterns: &Patterns) -> Self {
        let host = |id| HostState {
            watched: patterns.watch(id),
            trail: scenario.new_trail(),
            ..HostState::default()
        };
        Self {
            supervisor: Supervisor::new(scenario),
            hosts: (0..scenario.host_count()).map(host).collect(),
            events_done: 0,
            sampled: Sampled::default(),
            digests_out: true,
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct HostState {
    pub decoder: Decoder,
    pub configured: bool,
    /// A chained hash of its output and exits, with their times.
    pub digest: u64,
    pub trail: Trail,
    /// The bytes of its output and its log.
    pub written: u64,
    pub watched: Watched,
    pub cut_bursts: u64,
    /// The first command that was cut in each session.
    pub cut_sessions: BTreeMap<u32, String>,
    /// When and where that was, in words.
    pub cut_places: BTreeMap<u32, String>,
    /// The first instruction that may have shown it this machine, in words.
    pub doubt: Option<String>,
    /// Each core's busy time at time zero, or at its last boot.
    pub busy_before: Vec<u64>,
    pub life: Life,
    /// Those that a driver has run.
    pub commands: Vec<Command>,
    pub pending: Pending,
}

impl HostState {
    /// `source` keeps the host's streams and exits apart.
    pub(super) fn digest(&mut self, time: Time, source: u64, bytes: &[u8]) {
        let context = [self.digest, time.as_nanos(), source].map(u64::to_le_bytes);
        self.digest = xxh3_64_with_seed(bytes, xxh3_64_with_seed(context.as_flattened(), 0));
        self.trail.mark(time, self.digest);
    }
}

/// What a host has begun or been sent, and a crash loses.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Pending {
    /// The unfinished lines of its history and its assertions.
    pub journals: [Vec<u8>; 2],
    /// The same for each stream, by trigger.
    pub lines: BTreeMap<(usize, u16), Vec<u8>>,
    /// The frames that blocks hold back, each with its port.
    pub frames: Vec<(u16, Vec<u8>)>,
    pub frame_bytes: usize,
}

impl Pending {
    /// Frames past this are lost.
    const MOST_BYTES: usize = 8 << 20;

    pub(super) fn hold(&mut self, port: u16, frame: &[u8]) {
        if self.frame_bytes + frame.len() <= Self::MOST_BYTES {
            self.frame_bytes += frame.len();
            self.frames.push((port, frame.to_vec()));
        }
    }
}

/// What events have done to a host.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Life {
    /// How often it has booted after a crash, and when it last did.
    pub boots: u32,
    pub booted: Time,
    /// It takes no step before this; [`Time::MAX`] while it is off.
    pub silent_until: Time,
    /// How many more frames may arrive before then.
    pub room: u32,
    /// The records in its burst log.
    pub bursts: u64,
    /// Each core's busy time in earlier boots.
    pub busy_earlier: Vec<u64>,
}

impl Life {
    pub fn is_off(&self) -> bool {
        self.silent_until == Time::MAX
    }

    /// When its guest booted, unless it is off.
    pub fn on_since(&self) -> Option<Time> {
        (!self.is_off()).then_some(self.booted)
    }

    /// Whether a frame that arrives at `time` reaches the guest. Asked once for each.
    pub fn admits(&mut self, time: Time) -> bool {
        if time >= self.silent_until {
            return true;
        }
        let fits = self.room > 0;
        self.room -= u32::from(fits);
        fits
    }
}
