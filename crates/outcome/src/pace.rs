//! A run's pace, and how well it was kept.

use std::str::FromStr;
use std::time::Duration;

use netlapse_units::Span;
use serde::{Deserialize, Serialize};

const MILLION: u128 = 1_000_000;

/// Virtual time for each unit of real time, in millionths.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pace(u64);

impl Pace {
    pub fn ratio(self) -> f64 {
        self.0 as f64 / 1e6
    }

    /// The virtual time that passes in a real time, rounded down.
    pub fn span(self, real: Duration) -> Span {
        let nanos = real.as_nanos() * u128::from(self.0) / MILLION;
        Span::from_nanos(nanos.try_into().unwrap_or(u64::MAX))
    }

    /// The real time that a span takes, rounded up.
    pub fn real(self, span: Span) -> Duration {
        let nanos = (u128::from(span.as_nanos()) * MILLION).div_ceil(self.0.into());
        Duration::from_nanos(nanos.try_into().unwrap_or(u64::MAX))
    }
}

impl FromStr for Pace {
    type Err = &'static str;

    #[allow(clippy::cast_possible_truncation, clippy::cast_sign_loss)]
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.parse::<f64>() {
            Ok(ratio @ 1e-6..=1e6) => Ok(Self((ratio * 1e6).round() as u64)),
            _ => Err("expected a number from 0.000001 to 1000000, such as 1 for real time"),
        }
    }
}

/// How well a run kept its pace.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pacing {
    pub pace: Pace,
    /// The real time that the virtual time so far stands for.
    pub budget: Duration,
    /// The real time spent other than waiting.
    pub busy: Duration,
    /// The most of the budget that one stretch used, in millionths.
    pub peak: u64,
    /// Epochs that were not over by the end of the next.
    pub missed: u64,
    /// The longest from when something was due until it was done.
    pub worst_lag: Duration,
    /// Real time that was given up, and not made up for.
    pub slipped: Duration,
}

impl Pacing {
    /// The budget is cut into epochs of this length.
    pub const EPOCH: Duration = Duration::from_millis(1);

    /// Of two ranks, with the larger of each figure.
    #[must_use]
    pub fn worst(self, other: Self) -> Self {
        Self {
            pace: self.pace,
            budget: self.budget.max(other.budget),
            busy: self.busy.max(other.busy),
            peak: self.peak.max(other.peak),
            missed: self.missed.max(other.missed),
            worst_lag: self.worst_lag.max(other.worst_lag),
            slipped: self.slipped.max(other.slipped),
        }
    }

    pub fn epochs(&self) -> u64 {
        Self::epochs_in(self.budget)
    }

    pub fn epochs_in(real: Duration) -> u64 {
        let count = real.as_nanos() / Self::EPOCH.as_nanos();
        count.try_into().unwrap_or(u64::MAX)
    }
}
