//! FQ-CoDel, as in RFC 8290.

use std::collections::{BTreeMap, VecDeque};

use netlapse_netkit::{Damaged, Persist, ensure, saved};
use netlapse_scenario::{Codel, Queue};
use serde::{Deserialize, Serialize};

use super::{Context, Controller, Fifo, SavedController, SavedFifo, Waiting, is_within};
use crate::pool::{Frame, Visit};
use crate::{Level, packet};

#[derive(Debug, Clone)]
struct Flow {
    fifo: Fifo,
    controller: Controller,
    /// The bytes left of its turn.
    credit: i64,
    is_listed: bool,
}

impl Flow {
    fn new(codel: Codel) -> Self {
        Self {
            fifo: Fifo::default(),
            controller: Controller::new(codel),
            credit: 0,
            is_listed: false,
        }
    }
}

#[derive(Debug, Clone)]
pub(crate) struct FairQueue {
    codel: Codel,
    buckets: u32,
    salt: u64,
    /// Each is made when its bucket is first used.
    flows: BTreeMap<u64, Flow>,
    new: VecDeque<u64>,
    old: VecDeque<u64>,
    packets: usize,
    bytes: u64,
}

impl FairQueue {
    pub fn new(codel: Codel, buckets: u32, salt: u64) -> Self {
        Self {
            codel,
            buckets,
            salt,
            flows: BTreeMap::new(),
            new: VecDeque::new(),
            old: VecDeque::new(),
            packets: 0,
            bytes: 0,
        }
    }

    pub fn each_frame(&mut self, visit: Visit<'_>) {
        (self.packets, self.bytes) = (0, 0);
        for flow in self.flows.values_mut() {
            flow.fifo.each_frame(visit);
            self.packets += flow.fifo.len();
            self.bytes += flow.fifo.bytes;
        }
    }

    pub fn is_empty(&self) -> bool {
        self.packets == 0
    }

    pub fn level(&self) -> Level {
        let (packets, bytes) = (self.packets as u64, self.bytes);
        Level { packets, bytes }
    }

    pub fn enqueue(&mut self, context: &mut Context<'_>, frame: Frame) {
        // Making room takes from the longest flow, whose frames may be lossless.
        let room = match &context.buffer {
            Some(buffer) if buffer.pauses() => Queue::Packets(u32::MAX),
            _ => context.settings.queue,
        };
        let hash = packet::flow_hash(context.pool.bytes(frame), self.salt);
        let bucket = hash % u64::from(self.buckets);
        let flow = (self.flows.entry(bucket)).or_insert_with(|| Flow::new(self.codel));
        flow.fifo.push(context.now, frame, context.pool);
        if !std::mem::replace(&mut flow.is_listed, true) {
            flow.credit = quantum(context);
            self.new.push_back(bucket);
        }
        self.packets += 1;
        self.bytes += context.size(frame) as u64;
        while !is_within(room, self.packets, self.bytes) {
            self.drop_from_fattest(context);
        }
    }

    fn drop_from_fattest(&mut self, context: &mut Context<'_>) {
        let fattest = self.flows.values_mut().max_by_key(|flow| flow.fifo.bytes);
        let first = fattest.and_then(|flow| flow.fifo.pop(context.pool));
        let (_, frame) = first.expect("a queue over its limit has a frame");
        self.packets -= 1;
        self.bytes -= context.size(frame) as u64;
        context.drop_frame(frame);
    }

    pub fn dequeue(&mut self, context: &mut Context<'_>) -> Option<Waiting> {
        loop {
            let is_new = !self.new.is_empty();
            let list = if is_new { &mut self.new } else { &mut self.old };
            let bucket = *list.front()?;
            let flow = self.flows.get_mut(&bucket).expect("a listed flow exists");
            let has_credit = flow.credit > 0;
            if has_credit {
                let (packets, bytes) = (flow.fifo.len(), flow.fifo.bytes);
                let next = flow.controller.dequeue(context, &mut flow.fifo);
                self.packets -= packets - flow.fifo.len();
                self.bytes -= bytes - flow.fifo.bytes;
                if let Some((_, frame)) = next {
                    flow.credit -= (context.size(frame) as u64).cast_signed();
                    return next;
                }
            } else {
                flow.credit += quantum(context);
            }
            list.pop_front();
            // An emptied new flow takes one turn as an old one, or it could starve the rest.
            flow.is_listed = is_new || !has_credit;
            if flow.is_listed {
                self.old.push_back(bucket);
            }
        }
    }

    pub fn drain(&mut self) -> Vec<Waiting> {
        let old = std::mem::replace(self, Self::new(self.codel, self.buckets, self.salt));
        let flows = old.flows.into_values();
        flows.flat_map(|mut flow| flow.fifo.drain()).collect()
    }
}

fn quantum(context: &Context<'_>) -> i64 {
    context.settings.full_frame().cast_signed()
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct SavedFairQueue {
    salt: u64,
    flows: BTreeMap<u64, SavedFlow>,
    new: VecDeque<u64>,
    old: VecDeque<u64>,
}

saved! {
    struct SavedFlow for Flow { fifo: SavedFifo, controller: SavedController, credit: i64 }
}

impl Persist<SavedFairQueue> for FairQueue {
    fn save(&self) -> SavedFairQueue {
        SavedFairQueue {
            salt: self.salt,
            flows: (self.flows.iter().map(|(&bucket, it)| (bucket, it.save()))).collect(),
            new: self.new.clone(),
            old: self.old.clone(),
        }
    }

    fn load(&mut self, saved: SavedFairQueue) -> Result<(), Damaged> {
        (self.salt, self.new, self.old) = (saved.salt, saved.new, saved.old);
        for (bucket, flow) in saved.flows {
            (self.flows.entry(bucket).or_insert(Flow::new(self.codel))).load(flow)?;
        }
        for bucket in self.new.iter().chain(&self.old) {
            let flow = self.flows.get_mut(bucket).filter(|it| !it.is_listed);
            flow.ok_or_else(|| Damaged::new("a turn has no flow"))?
                .is_listed = true;
        }
        let is_served = |flow: &Flow| flow.is_listed || flow.fifo.is_empty();
        ensure(self.flows.values().all(is_served), "a flow has no turn")
    }
}
