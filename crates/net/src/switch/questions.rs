//! The questions that a switch has steered. An address may have moved in silence, so it floods
//! those that the planned owner does not answer.

use std::collections::BTreeMap;
use std::net::IpAddr;

use netlapse_netkit::{Keyed, ensure, saved};
use netlapse_scenario::NodeId;
use netlapse_units::{Span, Time};
use serde_bytes::ByteBuf;

use crate::Mac;
use crate::packet::ETHERNET_HEADER;
use crate::plan::{InterfaceId, Role, Topology};
use crate::pool::Frame;
use crate::wires::{Event, Wires};

/// How long it waits for an answer beyond two round trips, for queues and a busy owner.
const GRACE: Span = Span::from_millis(10);
const MOST_OPEN: usize = 1 << 16;

#[derive(Debug, Clone, Default)]
struct Question {
    deadline: Time,
    /// Where it came in, and where it has gone.
    ports: [InterfaceId; 2],
    origin: Option<NodeId>,
    bytes: Vec<u8>,
}

#[derive(Debug, Clone, Default)]
pub(super) struct Questions {
    /// By the address and who asked for it.
    open: BTreeMap<(IpAddr, Mac), Question>,
    /// The earliest [`Event::Timer`] that is set.
    alarm: Option<Time>,
}

impl Questions {
    /// Returns false if there is no room for it.
    pub fn keep(
        &mut self,
        topology: &Topology,
        wires: &mut Wires,
        about: (IpAddr, Mac),
        ports: [InterfaceId; 2],
        owner: InterfaceId,
        frame: Frame,
    ) -> bool {
        if self.open.len() >= MOST_OPEN {
            return false;
        }
        let question = self.open.entry(about).or_insert_with(|| Question {
            deadline: wires.clock + round_trip(topology, wires, ports[1], owner) * 2 + GRACE,
            ports,
            origin: wires.pool.origin(frame),
            bytes: wires.pool.bytes(frame).to_vec(),
        });
        let deadline = question.deadline;
        self.set_alarm(wires, topology.node(ports[0]), deadline);
        true
    }

    pub fn settle(&mut self, address: IpAddr, asker: Mac) {
        self.open.remove(&(address, asker));
    }

    pub fn flood_unanswered(
        &mut self,
        topology: &Topology,
        wires: &mut Wires,
        node: NodeId,
        now: Time,
    ) {
        self.alarm = self.alarm.filter(|&alarm| alarm > now);
        self.open.retain(|_, question| {
            let is_due = question.deadline <= now;
            // The spanning tree may have changed meanwhile.
            if is_due && !topology.blocked[topology.interfaces[question.ports[0]].link] {
                let frame = wires.pool.store(&question.bytes);
                (question.origin).inspect(|&host| wires.pool.set_origin(frame, host));
                wires.flood(topology, question.ports, now, frame);
            }
            !is_due
        });
        if let Some(next) = self.open.values().map(|it| it.deadline).min() {
            self.set_alarm(wires, node, next);
        }
    }

    pub fn ports_in_use(&self) -> impl Iterator<Item = InterfaceId> {
        self.open.values().flat_map(|it| it.ports)
    }

    fn set_alarm(&mut self, wires: &mut Wires, node: NodeId, time: Time) {
        if self.alarm.is_none_or(|alarm| time < alarm) {
            self.alarm = Some(time);
            wires.events.add(time, Event::Timer(node));
        }
    }
}

/// Of a small frame, from a port of a switch to a member of its segment.
fn round_trip(topology: &Topology, wires: &Wires, port: InterfaceId, to: InterfaceId) -> Span {
    let onward = |&port: &InterfaceId| {
        let next = topology.peer(port);
        let is_switch = topology.role(next) == Role::Switch;
        let onward = is_switch.then(|| topology.port_toward(topology.node(next), to))?;
        onward.filter(|&port| port != next)
    };
    let directions =
        std::iter::successors(Some(port), onward).flat_map(|it| [it, topology.peer(it)]);
    directions.fold(Span::ZERO, |sum, from| {
        let settings = &wires.channels[from].settings;
        sum + settings.delay + settings.rate.time_for(100)
    })
}

saved! {
    #[derive(Default)]
    pub(super) struct SavedQuestions for Questions {
        open: Keyed<(IpAddr, Mac), SavedQuestion>,
        alarm: Option<Time>,
    }
}

saved! {
    struct SavedQuestion for Question {
        deadline: Time,
        ports: [InterfaceId; 2],
        origin: Option<NodeId>,
        bytes: ByteBuf,
    }
    then |it| ensure(it.bytes.len() >= ETHERNET_HEADER, "it has no header")
}
