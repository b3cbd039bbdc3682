//! What a run leaves for its report: plain values, which need no engine to be read.

mod pace;
mod ranks;
mod run;

pub use pace::{Pace, Pacing};
pub use ranks::{Costs, Limit, NodeCost, RankCost};
pub use run::{
    CheckpointTaken, CircuitOutcome, Effort, Ending, GatewayOutcome, HostOutcome, LinkOutcome,
    Outcome, ProcessOutcome, RadioOutcome, TrafficOutcome,
};
