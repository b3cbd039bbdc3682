//! Which flow a packet belongs to, and whether it has reached its destination.

use std::net::IpAddr;

use netlapse_scenario::{NodeId, Scenario};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::packet::{Conversation, Stamp, UDP};
use crate::{Mac, Plan};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Party {
    Node(NodeId),
    /// The scenario gives it to no node, or to several.
    Address(IpAddr),
}

/// One direction of a conversation. It is serialised in mail between ranks, and never stored.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Flow {
    pub from: Party,
    pub to: Party,
    /// IP's number for it.
    pub protocol: u8,
    /// The sender's and the receiver's, where the packets show any.
    pub ports: Option<[u16; 2]>,
}

#[derive(Debug)]
pub(super) struct Directory {
    /// Each list is sorted. Only a private address has several owners.
    owners: FxHashMap<IpAddr, Vec<NodeId>>,
    /// By node: the card of a host that forwards nothing, so that all it is sent ends there.
    only_cards: Vec<Option<Mac>>,
    /// By stream of background traffic: its source and its sink.
    streams: Vec<[NodeId; 2]>,
}

impl Directory {
    pub fn new(scenario: &Scenario, plan: &Plan) -> Self {
        let (mut owners, mut only_cards) = (FxHashMap::<_, Vec<_>>::default(), Vec::new());
        for node in 0..scenario.nodes.len() {
            let wired = plan.interfaces(node).iter().map(|it| it.mac);
            let mut cards = wired.chain(plan.unwired(node).iter().map(|it| it.mac));
            let link_local = cards.clone().map(|mac| mac.link_local().into());
            for address in plan.addresses(node).chain(link_local) {
                let nodes = owners.entry(address).or_default();
                if nodes.last() != Some(&node) {
                    nodes.push(node);
                }
            }
            only_cards.push(cards.next().filter(|_| !plan.forwards(node)));
        }
        Self {
            owners,
            only_cards,
            streams: scenario.traffic.iter().map(|it| [it.from, it.to]).collect(),
        }
    }

    pub fn has(&self, party: Party) -> bool {
        !matches!(party, Party::Node(node) if node >= self.only_cards.len())
    }

    fn owners(&self, address: IpAddr) -> &[NodeId] {
        self.owners.get(&address).map_or(&[], Vec::as_slice)
    }

    /// `None` if the packets are only passing through `at`, or were flooded to it.
    pub fn flow(&self, at: Option<NodeId>, conversation: &Conversation) -> Option<Flow> {
        let [source, destination] = conversation.addresses;
        let to = match at {
            Some(node) if self.owners(destination).binary_search(&node).is_ok() => {
                Party::Node(node)
            }
            Some(node) if self.only_cards[node] != Some(conversation.mac) => return None,
            _ => Party::Address(destination),
        };
        let from = match self.owners(source) {
            &[only] => Party::Node(only),
            _ => Party::Address(source),
        };
        Some(Flow {
            from,
            to,
            protocol: conversation.protocol,
            ports: conversation.ports,
        })
    }

    pub fn background(&self, stamp: Stamp) -> Flow {
        let [from, to] = self.streams[stamp.stream].map(Party::Node);
        Flow {
            from,
            to,
            protocol: UDP,
            ports: Some(stamp.ports()),
        }
    }
}
