//! What a simulation passes on to whoever conducts it.

use netlapse_agent::relay::{Flow, Piece};
use netlapse_scenario::NodeId;
use netlapse_units::Time;

use crate::jobs::Process;
use crate::supervisor::Fact;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Topic {
    Output,
    Facts,
    Relays,
}

#[derive(Debug)]
pub enum News {
    Output(Output),
    /// About a host's job.
    Fact(NodeId, usize, Time, Fact),
    /// From an agent to a gateway.
    Relay(Flow, Piece),
}

#[derive(Debug)]
pub struct Output {
    pub process: Process,
    pub is_error: bool,
    pub time: Time,
    pub bytes: Vec<u8>,
}

/// Keeps the news of one topic, or of none.
#[derive(Debug, Default)]
pub struct Bulletin {
    pub topic: Option<Topic>,
    pub news: Vec<News>,
}

impl Bulletin {
    pub fn tell(&mut self, topic: Topic, news: impl FnOnce() -> News) {
        if self.topic == Some(topic) {
            self.news.push(news());
        }
    }
}
