//! A router's table of neighbours, and the packets that wait for one to answer.

use std::collections::VecDeque;

use netlapse_netkit::{Keyed, List, saved};
use netlapse_units::{Span, Time};
use rustc_hash::FxHashMap;

use super::forwarding::Neighbour;
use super::{Outgoing, SavedOutgoing, Surroundings};
use crate::Mac;
use crate::plan::InterfaceId;
use crate::pool::Visit;
use crate::wires::Event;

/// After this long an answer is checked again, while packets keep flowing.
const TRUSTED_FOR: Span = Span::from_secs(60);
const RETRY_AFTER: Span = Span::from_secs(1);
const QUESTIONS: u8 = 3;
const MOST_WAITING_EACH: usize = 128;
const MOST_WAITING: usize = 1 << 16;
const MOST_ENTRIES: usize = 1 << 18;

#[derive(Debug, Clone, Default)]
struct Entry {
    mac: Option<Mac>,
    /// While questions are open, when the next is due; otherwise when `mac` needs checking.
    deadline: Time,
    /// How many questions in a row have had no answer.
    unanswered: u8,
    waiting: Vec<Outgoing>,
}

#[derive(Debug, Clone, Default)]
pub(super) struct Neighbours {
    entries: FxHashMap<Neighbour, Entry>,
    /// One for each [`Event::Timer`]. They all wait equally long, so this is their order.
    retries: VecDeque<Neighbour>,
    waiting: usize,
}

impl Neighbours {
    pub fn each_frame(&mut self, visit: Visit<'_>) {
        let mut busy = Vec::from_iter(
            self.entries
                .iter_mut()
                .filter(|it| !it.1.waiting.is_empty()),
        );
        busy.sort_unstable_by_key(|&(&who, _)| who);
        for packet in busy.into_iter().flat_map(|(_, entry)| &mut entry.waiting) {
            visit(&mut packet.frame);
        }
    }

    pub fn ports_in_use(&self) -> impl Iterator<Item = InterfaceId> {
        let waiting = self.entries.values().flat_map(|it| &it.waiting);
        (self.entries.keys().map(|&(port, _)| port)).chain(waiting.filter_map(|it| it.ingress))
    }

    /// Sends a packet to a neighbour, at once or when its Ethernet address is known.
    pub fn send(&mut self, around: &mut Surroundings<'_>, to: Neighbour, packet: Outgoing) {
        let is_full = self.entries.len() >= MOST_ENTRIES;
        let entry = match self.entries.get_mut(&to) {
            Some(entry) => entry,
            None if is_full => return around.wires.drop_frame(to.0, packet.frame),
            None => self.entries.entry(to).or_default(),
        };
        if let Some(mac) = entry.mac {
            around.emit(to.0, mac, packet.frame);
        } else if entry.waiting.len() < MOST_WAITING_EACH && self.waiting < MOST_WAITING {
            entry.waiting.push(packet);
            self.waiting += 1;
        } else {
            around.wires.drop_frame(to.0, packet.frame);
        }
        if entry.unanswered == 0 && around.now >= entry.deadline {
            ask(around, to, entry, &mut self.retries);
        }
    }

    /// Notes a neighbour's Ethernet address. An unknown neighbour is added only if `is_wanted`.
    pub fn learn(
        &mut self,
        around: &mut Surroundings<'_>,
        who: Neighbour,
        mac: Mac,
        is_wanted: bool,
    ) {
        if is_wanted && self.entries.len() < MOST_ENTRIES {
            self.entries.entry(who).or_default();
        }
        let Some(entry) = self.entries.get_mut(&who) else {
            return;
        };
        (entry.mac, entry.unanswered) = (Some(mac), 0);
        entry.deadline = around.now + TRUSTED_FOR;
        self.waiting -= entry.waiting.len();
        for packet in std::mem::take(&mut entry.waiting) {
            around.emit(who.0, mac, packet.frame);
        }
    }

    /// Handles an [`Event::Timer`]. On giving up, returns the neighbour and what waited for it.
    pub fn retry(&mut self, around: &mut Surroundings<'_>) -> Option<(Neighbour, Vec<Outgoing>)> {
        let who = self.retries.pop_front()?;
        let entry = self.entries.get_mut(&who)?;
        if entry.unanswered == 0 || entry.deadline != around.now {
            return None;
        }
        if entry.unanswered < QUESTIONS {
            ask(around, who, entry, &mut self.retries);
            return None;
        }
        let abandoned = self.entries.remove(&who)?.waiting;
        self.waiting -= abandoned.len();
        Some((who, abandoned))
    }
}

fn ask(
    around: &mut Surroundings<'_>,
    who: Neighbour,
    entry: &mut Entry,
    retries: &mut VecDeque<Neighbour>,
) {
    entry.unanswered += 1;
    entry.deadline = around.now + RETRY_AFTER;
    retries.push_back(who);
    (around.wires.events).add(entry.deadline, Event::Timer(around.node));
    around.ask_for(who);
}

saved! {
    pub(super) struct SavedNeighbours for Neighbours {
        entries: Keyed<Neighbour, SavedEntry>,
        retries: VecDeque<Neighbour>,
    }
    then |neighbours| {
        neighbours.waiting = neighbours.entries.values().map(|it| it.waiting.len()).sum();
        Ok(())
    }
}

saved! {
    struct SavedEntry for Entry {
        mac: Option<Mac>,
        deadline: Time,
        unanswered: u8,
        waiting: List<SavedOutgoing>,
    }
}
