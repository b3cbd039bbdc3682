//! The one sampler: it closes the intervals of all tables, and adds up those of the parts.

use std::collections::BTreeMap;
use std::ops::Range;

use netlapse_scenario::{NodeId, Scenario};
use netlapse_units::{Span, Time};

use super::Network;
use crate::medium::earliest;
use crate::samples::{Column, Flows, Grid};
use crate::{Level, Plan, Sample};

#[derive(Debug)]
pub(super) struct Sampler {
    grid: Grid,
    /// The budget and the columns of each of [`Plan::tables`].
    tables: Vec<(&'static str, &'static [Column])>,
    /// By medium: which of those are its own.
    shares: Vec<Range<usize>>,
    /// In the first part of a divided network, by start: the sums of all parts' samples.
    sums: BTreeMap<Time, Sample>,
}

impl Sampler {
    pub fn new(scenario: &Scenario, plan: &Plan, interval: Span) -> Self {
        let (mut tables, mut shares) = (vec![Flows::table(scenario)], Vec::new());
        for kind in plan.media() {
            let first = tables.len();
            tables.extend((kind.tables)(scenario));
            shares.push(first..tables.len());
        }
        Self {
            grid: Grid::new(interval),
            tables: tables.iter().map(|it| (it.budget, it.columns)).collect(),
            shares,
            sums: BTreeMap::new(),
        }
    }

    pub fn add(&mut self, mut sample: Sample) {
        if let Some(earlier) = self.sums.remove(&sample.start) {
            sample.add(earlier, self.tables.iter().map(|&(_, columns)| columns));
        }
        self.sums.insert(sample.start, sample);
    }
}

impl Network {
    /// Notes what the qdisc of a host's port holds from `time` on, and what it has dropped since
    /// the last such call.
    pub fn note_qdisc(&mut self, host: NodeId, port: u16, time: Time, level: Level, dropped: u64) {
        if let Some(member) = self.member_at(host, port) {
            (self.members[member].medium).note_qdisc(host, port, time, level, dropped);
        }
    }

    /// The next interval that is over by [`Network::now`] and in which anything happened. All
    /// deliveries before then must have been taken. At the end of a run, `is_end` also gives the
    /// interval that has begun.
    #[inline]
    pub fn take_sample(&mut self, is_end: bool) -> Option<Sample> {
        match self.part {
            Some(_) => self.take_sum(),
            None => self.close_interval(self.common.now, is_end),
        }
    }

    fn take_sum(&mut self) -> Option<Sample> {
        let sampler = self.sampler.as_mut()?;
        loop {
            let (_, mut sample) = sampler.sums.pop_first()?;
            for (member, share) in self.members.iter_mut().zip(&sampler.shares) {
                (member.medium).complete_rows(&mut sample.tables[share.clone()]);
            }
            if sample.tables.iter().any(|rows| !rows.is_empty()) {
                return Some(sample);
            }
        }
    }

    pub(super) fn close_interval(&mut self, now: Time, is_end: bool) -> Option<Sample> {
        let sampler = self.sampler.as_mut()?;
        if !sampler.grid.is_due(sampler.grid.taken, now, is_end) {
            return None;
        }
        let (flows, members) = (&mut self.common.flows, self.members.iter_mut());
        let of_flows = (flows.as_mut()).map_or(Time::MAX, |it| it.first_interval(now, is_end));
        let of_media: Vec<_> = (members.map(|it| it.medium.first_interval(now, is_end))).collect();
        let first = earliest(of_media.iter().copied()).min(of_flows);
        let start = sampler.grid.first_due(first, now, is_end)?;
        let length = sampler.grid.interval.min(now - start);
        let mut tables = vec![Vec::new(); sampler.tables.len()];
        if let Some(flows) = flows.as_mut().filter(|_| of_flows == start) {
            tables[0] = flows.close_interval(start);
        }
        for ((member, share), first) in self.members.iter_mut().zip(&sampler.shares).zip(of_media) {
            if first == start {
                (member.medium).close_interval(start, length, &mut tables[share.clone()]);
            }
        }
        Some(Sample {
            start,
            length,
            tables,
        })
    }

    /// Stops, for good, the tables whose [`Table::budget`](crate::Table::budget) `is_spent` picks.
    /// In a divided network the other parts may still send rows for them.
    pub fn stop_sampling(&mut self, is_spent: impl Fn(&str) -> bool) {
        let Some(Sampler { tables, shares, .. }) = &self.sampler else {
            return;
        };
        self.common.flows.take_if(|_| is_spent(tables[0].0));
        for (member, share) in self.members.iter_mut().zip(shares) {
            if tables[share.clone()].iter().any(|it| is_spent(it.0)) {
                member.medium.stop_sampling();
            }
        }
    }
}
