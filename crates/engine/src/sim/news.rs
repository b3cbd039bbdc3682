//! What a simulation passes on to whoever conducts it.

use std::net::IpAddr;

use netlapse_agent::Journal;
use netlapse_agent::relay::{Flow, Piece};
use netlapse_scenario::NodeId;
use netlapse_units::Time;

use crate::jobs::Process;
use crate::supervisor::Fact;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Topic {
    Output,
    Facts,
    /// Those, and what nobody else hears.
    All,
}

#[derive(Debug)]
pub enum News {
    Output(Output),
    /// About a host's job.
    Fact(NodeId, usize, Time, Fact),
    /// A line of a journal, or some edges.
    Entry(NodeId, Time, Journal, Vec<u8>),
    Step(NodeId, Time, Step),
}

/// What a host's kernel has seen a program do.
#[derive(Debug, Clone, Copy)]
pub enum Step {
    /// TCP or UDP data.
    Send { to: IpAddr, bytes: usize },
    /// A system call that makes data last begins, or with the top bit ends.
    File(u16),
}

impl News {
    pub fn time_and_host(&self) -> (Time, NodeId) {
        match *self {
            Self::Output(Output { time, process, .. }) => (time, process.host),
            Self::Fact(host, _, time, _)
            | Self::Entry(host, time, ..)
            | Self::Step(host, time, _) => (time, host),
        }
    }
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
    /// From agents to gateways, if there are any to take them.
    pub relays: Option<Vec<(Flow, Piece)>>,
}

impl Bulletin {
    #[inline]
    pub fn hears(&self, topic: Topic) -> bool {
        self.topic.is_some_and(|it| it == topic || it == Topic::All)
    }

    pub fn tell(&mut self, topic: Topic, news: impl FnOnce() -> News) {
        if self.hears(topic) {
            self.news.push(news());
        }
    }
}
