//! A guest's channel counts from its power-on, and a scenario from its time zero.

use netlapse_units::Time;

/// The channel time of the scenario's time zero.
pub const EPOCH: u64 = 3_000_000_000;

pub fn channel_time(time: Time) -> u64 {
    time.as_nanos().saturating_add(EPOCH)
}

/// `None` before time zero.
pub fn scenario_time(time: u64) -> Option<Time> {
    time.checked_sub(EPOCH).map(Time::from_nanos)
}
