//! A transmitter whose capacity follows a Mahimahi trace.

use netlapse_netkit::saved;
use netlapse_scenario::Trace;
use netlapse_units::Time;

const CHANCE_BYTES: u64 = 1_504;
/// Mahimahi counts four bytes of header before the IP packet, where a frame has fourteen.
const UNCOUNTED_BYTES: u64 = 10;

#[derive(Debug, Clone, Default)]
pub(crate) struct Cursor {
    /// The chance in use, counted through all the loops of the trace.
    chance: u64,
    used: u64,
}

impl Cursor {
    /// Lets the chances before `now` pass, and returns the time of the next.
    pub fn skip_to(&mut self, trace: &Trace, now: Time) -> Time {
        if time_of(trace, self.chance) < now {
            let millis = now.as_nanos().div_ceil(1_000_000);
            // The last chance of a loop falls on the instant at which the next loop starts.
            let loops = (millis - 1) / period(trace);
            let offset = millis - loops * period(trace);
            let passed = trace.0.partition_point(|&stamp| u64::from(stamp) < offset);
            self.chance = loops * trace.0.len() as u64 + passed as u64;
            self.used = 0;
        }
        time_of(trace, self.chance)
    }

    /// Sends a frame from the next chance on, and returns when it starts and ends.
    pub fn send(&mut self, trace: &Trace, size: usize) -> (Time, Time) {
        let first = self.chance;
        let total = self.used + size as u64 - UNCOUNTED_BYTES;
        (self.chance, self.used) = (first + total / CHANCE_BYTES, total % CHANCE_BYTES);
        let last = first + (total - 1) / CHANCE_BYTES;
        (time_of(trace, first), time_of(trace, last))
    }
}

fn period(trace: &Trace) -> u64 {
    trace.0[trace.0.len() - 1].into()
}

fn time_of(trace: &Trace, chance: u64) -> Time {
    let count = trace.0.len() as u64;
    let stamp = trace.0[usize::try_from(chance % count).expect("it is below a length")];
    Time::from_millis(chance / count * period(trace) + u64::from(stamp))
}

saved! {
    pub(crate) struct SavedCursor for Cursor { chance: u64, used: u64 }
}
