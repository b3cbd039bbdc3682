//! The frames that wait in a host's card, which count as part of its queue.
//!
//! The link sends them ahead of the host or behind it, and a gauge needs its changes in order of
//! time. So this works out for itself when each starts.

use std::collections::VecDeque;

use netlapse_netkit::saved;
use netlapse_units::{Rate, Time};

use super::Level;
use crate::channel::{SavedTransmitter, Transmitter};

#[derive(Debug, Clone, Default)]
pub(super) struct Backlog {
    /// When each starts, and its size.
    frames: VecDeque<(Time, u64)>,
    bytes: u64,
    pub transmitter: Transmitter,
}

impl Backlog {
    pub fn level(&self) -> Level {
        let (packets, bytes) = (self.frames.len() as u64, self.bytes);
        Level { packets, bytes }
    }

    /// Returns whether the frame has to wait.
    #[inline]
    pub fn push(&mut self, time: Time, size: usize, rate: Rate) -> bool {
        let start = self.transmitter.free_at;
        self.transmitter.send(time, size, rate);
        if start > time {
            self.frames.push_back((start, size as u64));
            self.bytes += size as u64;
        }
        start > time
    }

    /// Takes out the first frame if it has started by `time`, and says when it did.
    #[inline]
    pub fn pop(&mut self, time: Time) -> Option<Time> {
        let &(start, size) = self.frames.front().filter(|it| it.0 <= time)?;
        self.frames.pop_front();
        self.bytes -= size;
        Some(start)
    }
}

saved! {
    #[derive(Default)]
    pub(super) struct SavedBacklog for Backlog {
        frames: VecDeque<(Time, u64)>,
        transmitter: SavedTransmitter,
    }
    then |it| {
        it.bytes = it.frames.iter().map(|frame| frame.1).sum();
        Ok(())
    }
}
