//! Keeps hosts' output in memory, for whoever holds the other end: a rank passes it on to rank 0.

use std::io;
use std::sync::mpsc::{self, Receiver, Sender};

use netlapse_scenario::NodeId;
use serde_bytes::ByteBuf;

use super::contract::{HostFile, Sink};

pub type Written = (NodeId, HostFile, ByteBuf);

pub struct Memory(Sender<Written>);

impl Memory {
    pub fn new() -> (Self, Receiver<Written>) {
        let (sender, receiver) = mpsc::channel();
        (Self(sender), receiver)
    }
}

impl Sink for Memory {
    fn append(&mut self, host: NodeId, file: HostFile, bytes: &[u8]) -> io::Result<()> {
        let sent = self.0.send((host, file, bytes.to_vec().into()));
        sent.map_err(io::Error::other)
    }
}

/// For a run whose driver follows its news.
pub struct Nowhere;

impl Sink for Nowhere {
    fn append(&mut self, _: NodeId, _: HostFile, _: &[u8]) -> io::Result<()> {
        Ok(())
    }
}
