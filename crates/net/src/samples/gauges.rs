//! The queues of all links. In a divided network one part follows a queue's level, and any may add
//! to its counts.

use std::collections::BTreeMap;
use std::mem::{swap, take};

use netlapse_netkit::{Each, saved};
use netlapse_scenario::Scenario;
use netlapse_units::{Rate, Span, Time};

use super::Column::{Mean, Most, Sum};
use super::queues::{Bin, Gauge, SavedGauge};
use super::{BUDGET, Grid, Holder, Keys, Level, Row, SavedGrid, Table};
use crate::Owns;
use crate::plan::{InterfaceId, Topology};

#[derive(Debug, Clone)]
pub(crate) struct Gauges {
    grid: Grid,
    /// By the interface that sends.
    gauges: Vec<Gauge>,
    /// By start: the senders whose gauges have a bin for the interval.
    open: BTreeMap<Time, Vec<InterfaceId>>,
    /// The senders whose queues held something at the end of the last closed interval.
    standing: Vec<InterfaceId>,
}

impl Gauges {
    /// A direction is `2 * link + end`, where `end` sends.
    pub fn table(scenario: &Scenario) -> Table {
        let directions = scenario.links.iter().flat_map(|link| {
            let [a, b] = link.ends.map(|node| &*scenario.nodes[node].name);
            [[&*link.name, a, b], [&*link.name, b, a]]
        });
        Table {
            file: "queues.csv",
            budget: BUDGET,
            keys: Keys::directions("link", directions),
            columns: &[
                Mean("mean_packets"),
                Most("max_packets"),
                Most("max_bytes"),
                Sum("sent_packets"),
                Sum("sent_bytes"),
                Sum("dropped"),
                Sum("marked"),
            ],
        }
    }

    pub fn new(scenario: &Scenario, topology: &Topology, interval: Span) -> Self {
        let gauge = |from| Gauge::new(Holder::of(scenario, topology, from));
        Self {
            grid: Grid::new(interval),
            gauges: (0..topology.interfaces.len()).map(gauge).collect(),
            open: BTreeMap::new(),
            standing: Vec::new(),
        }
    }

    /// The counts of a direction for the interval that holds `time`.
    #[inline]
    pub fn bin(&mut self, from: InterfaceId, time: Time) -> &mut Bin {
        let bins = &self.gauges[from].bins;
        let position = match bins.back() {
            Some(last) if self.grid.holds(last.start, time) => bins.len() - 1,
            _ => self.find_bin(from, self.grid.start_of(time)),
        };
        &mut self.gauges[from].bins[position]
    }

    #[inline(never)]
    fn find_bin(&mut self, from: InterfaceId, start: Time) -> usize {
        let bins = &mut self.gauges[from].bins;
        let found = bins.binary_search_by_key(&start, |bin| bin.start);
        found.unwrap_or_else(|position| {
            bins.insert(position, Bin::new(start));
            self.open.entry(start).or_default().push(from);
            position
        })
    }

    /// Notes what a queue holds from `time` on. A holder reports in order of time.
    #[inline]
    pub fn level(&mut self, from: InterfaceId, holder: Holder, time: Time, level: Level) {
        if let Some(change) = self.gauges[from].change(holder, time, level) {
            let interval = self.grid.interval;
            self.bin(from, time).book(change, interval);
        }
    }

    /// Notes what a guest's qdisc holds from `time` on.
    pub fn note_qdisc(&mut self, from: InterfaceId, time: Time, level: Level) {
        self.drain_card(from, time);
        self.level(
            from,
            Holder::Guest,
            time,
            level + self.gauges[from].card.level(),
        );
        self.gauges[from].is_told = self.gauges[from].holder == Holder::Guest;
    }

    /// Notes a frame that a guest has handed to its card.
    #[inline]
    pub fn note_card(&mut self, from: InterfaceId, time: Time, size: usize, rate: Rate) {
        if self.gauges[from].holder != Holder::Guest {
            return;
        }
        let qdisc = self.drain_card(from, time);
        let card = &mut self.gauges[from].card;
        if card.push(time, size, rate) {
            let level = qdisc + card.level();
            self.level(from, Holder::Guest, time, level);
        }
    }

    /// The guest's qdisc is emptied too.
    pub fn empty_card(&mut self, from: InterfaceId, time: Time) {
        self.drain_card(from, time);
        self.gauges[from].card = Default::default();
        self.level(from, Holder::Guest, time, Level::default());
    }

    pub fn change_rate(&mut self, from: InterfaceId) {
        self.gauges[from].card.transmitter.spare = 0;
    }

    /// Books the frames that have left a card by `time`. Returns what the qdisc holds.
    #[inline]
    fn drain_card(&mut self, from: InterfaceId, time: Time) -> Level {
        let qdisc = self.gauges[from].qdisc();
        while let Some(start) = self.gauges[from].card.pop(time) {
            self.level(
                from,
                Holder::Guest,
                start,
                qdisc + self.gauges[from].card.level(),
            );
        }
        qdisc
    }

    pub fn first_interval(&mut self, now: Time, is_end: bool) -> Time {
        let first = match self.standing.is_empty() {
            true => self.open.keys().next().copied().unwrap_or(Time::MAX),
            false => self.grid.taken,
        };
        self.grid.first_due(first, now, is_end).unwrap_or(Time::MAX)
    }

    pub fn close_interval(&mut self, topology: &Topology, start: Time, length: Span) -> Vec<Row> {
        let busy = self.open.get(&start).into_iter().flatten();
        let last = Time::from_nanos((start + length).as_nanos() - 1);
        for from in Vec::from_iter(busy.chain(&self.standing).copied()) {
            self.drain_card(from, last);
        }
        self.grid.close(start);
        let direction = |from: InterfaceId| {
            let interface = &topology.interfaces[from];
            2 * interface.link + interface.end
        };
        let mut senders = self.open.remove(&start).unwrap_or_default();
        senders.append(&mut self.standing);
        senders.sort_unstable_by_key(|&from| direction(from));
        senders.dedup();
        let rows = senders.into_iter().map(|from| {
            let gauge = &mut self.gauges[from];
            let values = gauge.close(start, self.grid.interval, length);
            if gauge.is_standing() {
                self.standing.push(from);
            }
            Row::of(direction(from), values)
        });
        rows.collect()
    }

    pub fn keep_only(&mut self, topology: &Topology, owns: Owns<'_>) {
        let gauges = self.gauges.iter_mut().enumerate();
        for (_, gauge) in gauges.filter(|(from, it)| !holds(topology, owns, *from, it)) {
            *gauge = Gauge::new(gauge.holder);
        }
        self.index();
    }

    pub fn absorb(&mut self, other: Self, topology: &Topology, owns: Owns<'_>) {
        for (from, mut gauge) in other.gauges.into_iter().enumerate() {
            let bins = take(&mut gauge.bins);
            if holds(topology, owns, from, &gauge) {
                swap(&mut gauge.bins, &mut self.gauges[from].bins);
                self.gauges[from] = gauge;
            }
            for bin in bins {
                self.bin(from, bin.start).add(&bin);
            }
        }
        self.index();
    }

    /// Works out `open` and `standing` afresh.
    fn index(&mut self) {
        (self.open, self.standing) = Default::default();
        for (from, gauge) in self.gauges.iter().enumerate() {
            for bin in &gauge.bins {
                self.open.entry(bin.start).or_default().push(from);
            }
            self.standing.extend(gauge.is_standing().then_some(from));
        }
    }
}

fn holds(topology: &Topology, owns: Owns<'_>, from: InterfaceId, gauge: &Gauge) -> bool {
    owns(topology.node(match gauge.holder {
        Holder::Guest | Holder::Link => from,
        Holder::Hub => topology.peer(from),
    }))
}

saved! {
    pub(crate) struct SavedGauges for Gauges { pub grid: SavedGrid, pub gauges: Each<SavedGauge> }
    then |gauges| {
        gauges.index();
        Ok(())
    }
}
