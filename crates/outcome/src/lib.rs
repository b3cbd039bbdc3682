//! What a run leaves for its report: plain values, which need no engine to be read.

mod pace;
mod pages;
mod ranks;
mod run;
mod work;

pub use netlapse_net::{CircuitOutcome, LinkOutcome, RadioOutcome, TrafficOutcome};
pub use pace::{Pace, Pacing};
pub use pages::{Migration, Watched};
pub use ranks::{Costs, Limit, NodeCost, RankCost};
pub use run::{
    CheckpointTaken, Effort, Ending, GatewayOutcome, HostOutcome, Outcome, ProcessOutcome,
    Standstill,
};
pub use work::{Width, Work};
