//! The memory that the ports of a switch share, by the dynamic thresholds of Choudhury and Hahne.
//!
//! A frame that may be dropped counts against the queue that it joins. A lossless one counts
//! against an account for the port and the class that it came in by, whose sender is then paused.

use std::collections::BTreeMap;
use std::ops::Range;

use netlapse_netkit::{ensure, saved};
use netlapse_scenario::{Buffer, Class, Direction, NodeId};

use crate::packet::{self, Pause};
use crate::plan::InterfaceId;
use crate::pool::{Frame, Pool};

/// The port that frames come in by, and their class on that link.
pub(crate) type Source = (InterfaceId, usize);

#[derive(Debug, Clone)]
pub(crate) struct SharedBuffer {
    pub node: NodeId,
    pub ports: Range<InterfaceId>,
    settings: Buffer,
    used: u64,
    /// The bytes in each account that has any.
    held: BTreeMap<usize, u64>,
    /// For each paused account: the most that it may come to hold, and how far below the threshold
    /// it must fall.
    paused: BTreeMap<usize, (u64, u64)>,
    /// Whether an agenda holds the renewal of the pauses.
    pub is_timed: bool,
    /// What the switch has yet to send. It is empty between steps.
    pub to_send: Vec<(InterfaceId, Pause)>,
}

impl SharedBuffer {
    pub fn new(node: NodeId, ports: Range<InterfaceId>, settings: Buffer) -> Self {
        Self {
            node,
            ports,
            settings,
            used: 0,
            held: BTreeMap::new(),
            paused: BTreeMap::new(),
            is_timed: false,
            to_send: Vec::new(),
        }
    }

    pub fn pauses(&self) -> bool {
        self.settings.lossless != 0
    }

    pub fn is_lossless(&self, frame: &[u8]) -> bool {
        self.settings.lossless >> packet::code_point(frame) & 1 == 1
    }

    /// Takes a frame that may be dropped, unless its queue of `queued` bytes has had its share.
    pub fn take(&mut self, queued: u64, size: u64) -> bool {
        let fits = queued + size <= self.settings.threshold(self.used)
            && self.used + size <= self.settings.size.bytes();
        self.used += if fits { size } else { 0 };
        fits
    }

    /// Takes a lossless frame, unless its sender has not stopped in time. `link` is the direction
    /// that it came by, and then the one back.
    pub fn take_lossless(
        &mut self,
        pool: &mut Pool,
        frame: &mut Frame,
        (port, class): Source,
        link: [&Direction; 2],
    ) -> bool {
        let (account, size) = (port * Class::MOST + class, pool.bytes(*frame).len() as u64);
        let held = self.held.get(&account).unwrap_or(&0) + size;
        let most = self.paused.get(&account).map(|&(most, _)| most);
        if most.is_some_and(|most| held > most) {
            return false;
        }
        pool.set_account(frame, account);
        self.held.insert(account, held);
        self.used += size;
        if most.is_none() && held > self.settings.threshold(self.used) {
            let limits = (held + headroom(link), 2 * link[0].full_frame());
            self.paused.insert(account, limits);
            self.signal(account, true);
        }
        true
    }

    /// For a frame that has left its queue, whichever way.
    pub fn give_back(&mut self, pool: &mut Pool, frame: Frame) {
        if let Some(account) = self.give_back_quietly(pool, frame) {
            self.resume_if_drained(account);
        }
    }

    /// The same for an event, in which nothing may be sent. The next renewal ends any pause.
    pub fn give_back_quietly(&mut self, pool: &mut Pool, frame: Frame) -> Option<usize> {
        let size = pool.bytes(frame).len() as u64;
        self.used = self.used.saturating_sub(size);
        let account = pool.take_account(frame)?;
        match self.held.get_mut(&account) {
            Some(held) if *held > size => *held -= size,
            _ => drop(self.held.remove(&account)),
        }
        Some(account)
    }

    /// Has each pause sent again before it runs out, or ended.
    pub fn renew(&mut self) {
        for account in Vec::from_iter(self.paused.keys().copied()) {
            if !self.resume_if_drained(account) {
                self.signal(account, true);
            }
        }
    }

    fn resume_if_drained(&mut self, account: usize) -> bool {
        let is_drained = self.paused.get(&account).is_some_and(|&(_, gap)| {
            let held = self.held.get(&account);
            held.is_none_or(|held| held + gap <= self.settings.threshold(self.used))
        });
        if is_drained {
            self.paused.remove(&account);
            self.signal(account, false);
        }
        is_drained
    }

    fn signal(&mut self, account: usize, is_on: bool) {
        let (port, class) = (account / Class::MOST, account % Class::MOST);
        self.to_send.push((port, Pause { class, is_on }));
    }
}

/// What can still arrive after a pause is decided on. It waits for a frame and for other pauses to
/// go out, and a frame that has begun by the time it arrives is finished.
fn headroom([inward, back]: [&Direction; 2]) -> u64 {
    let ahead = back.full_frame() + (2 * Class::MOST * Pause::SIZE) as u64;
    let time = back.rate.time_for(ahead) + back.delay + back.jitter + inward.delay + inward.jitter;
    let bits = u128::from(time.as_nanos()) * u128::from(inward.rate.bits_per_second());
    u64::try_from(bits / 8_000_000_000).unwrap_or(u64::MAX / 2) + 3 * inward.full_frame()
}

saved! {
    pub(crate) struct SavedSharedBuffer for SharedBuffer {
        used: u64,
        held: BTreeMap<usize, u64>,
        paused: BTreeMap<usize, (u64, u64)>,
        is_timed: bool,
    }
    then |it| {
        let mut ports = it.paused.keys().map(|account| account / Class::MOST);
        ensure(ports.all(|port| it.ports.contains(&port)), "it has paused a port of another")
    }
}
