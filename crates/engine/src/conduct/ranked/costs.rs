//! Measures what spreading a run costs.

use std::time::Duration;

use netlapse_content::Cluster;
use netlapse_guest::cpu;
use netlapse_net::Network;
use netlapse_outcome::{Costs, Effort, Ending, Limit, NodeCost, RankCost};
use netlapse_scenario::{NodeId, Scenario};
use serde::{Deserialize, Serialize};

use crate::team::Team;

/// One rank's work in one round.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Work {
    busy: Duration,
    /// How much less that would be if two ranks shared the hosts of each window.
    divisible: Duration,
}

#[derive(Debug, Default)]
pub struct Meter {
    pub costs: Costs,
    own: RankCost,
    /// By host.
    loads: Vec<Duration>,
    divisible: Duration,
    /// When the present work or wait began, while rounds are being counted.
    since: Option<Duration>,
    /// How much had been sent by then.
    bytes_before: u64,
}

impl Meter {
    pub fn new(hosts: usize) -> Self {
        Self {
            loads: vec![Duration::ZERO; hosts],
            ..Self::default()
        }
    }

    pub fn start(&mut self, team: &Team) {
        (self.since, self.bytes_before) = (Some(cpu::clock()), team.bytes_sent());
    }

    /// Until the next start.
    pub fn stop(&mut self, team: &Team) {
        if self.since.take().is_some() {
            self.own.bytes_sent += team.bytes_sent() - self.bytes_before;
        }
    }

    /// The time since the last call.
    fn lap(&mut self) -> Duration {
        let now = cpu::clock();
        let since = self.since.as_mut().map(|it| std::mem::replace(it, now));
        now - since.unwrap_or(now)
    }

    /// Ends a round's work.
    pub fn end_work(&mut self) -> Work {
        let (busy, divisible) = (self.lap(), std::mem::take(&mut self.divisible));
        self.own.busy += busy;
        Work { busy, divisible }
    }

    /// Takes a wait for the clock out of the present work.
    pub fn count_rest(&mut self, rest: Duration) {
        if let Some(since) = &mut self.since {
            *since += rest;
            self.own.waiting += rest;
        }
    }

    /// Ends the wait for all ranks' `work`.
    pub fn end_wait(&mut self, work: &[Work]) {
        let waited = self.lap();
        self.own.waiting += waited;
        self.costs.rounds += u64::from(self.since.is_some());
        let longest = [
            (work.chunks(2).map(|it| it.iter().map(|it| it.busy).sum())).max(),
            work.iter().map(|it| it.busy).max(),
            (work.iter().map(|it| it.busy.saturating_sub(it.divisible))).max(),
        ];
        for (sum, longest) in self.costs.longest.iter_mut().zip(longest) {
            *sum += longest.unwrap_or_default();
        }
    }

    pub fn count_window(&mut self, due: &[NodeId], wall: Duration) {
        let count = u32::try_from(due.len()).expect("a run has few enough guests");
        let share = wall.checked_div(count).unwrap_or_default();
        due.iter().for_each(|&host| self.loads[host] += share);
        self.divisible += share * (count / 2);
    }

    /// By host: what it has cost on this rank.
    pub fn loads(&self) -> &[Duration] {
        &self.loads
    }

    pub fn note_limits(&mut self, scenario: &Scenario, network: &Network) {
        let least = network.limit(scenario).map(|it| Limit {
            latency: it.latency,
            kind: it.kind.to_owned(),
            name: it.name.to_owned(),
        });
        self.costs.limit = least.into_iter().chain(self.costs.limit.take()).min();
    }

    /// Makes rank 0's `effort` that of all ranks.
    pub fn collect(
        &mut self,
        team: &Team,
        owners: &[usize],
        scenario: &Scenario,
        effort: &mut Effort,
    ) -> Result<(), Ending> {
        let own = RankCost {
            machine: team.transport.machine(),
            workers: effort.workers,
            ..self.own.clone()
        };
        let loads = (0..self.loads.len())
            .filter(|&host| owners[host] == team.rank() || !self.loads[host].is_zero());
        let loads: Vec<_> = loads.map(|host| (host, self.loads[host])).collect();
        let standstills = team.gather(std::mem::take(&mut effort.standstills))?;
        effort.standstills = standstills.concat();
        let mut work = std::mem::take(&mut effort.work);
        let waited = self.own.waiting.as_nanos().try_into().unwrap_or(u64::MAX);
        work.serial_nanos = work.serial_nanos.saturating_sub(waited);
        let all = team.gather((own, loads, effort.windows, effort.turns, work))?;

        let mut costs = std::mem::take(&mut self.costs);
        let nodes = scenario.all_names().zip(owners);
        costs.nodes.extend(nodes.map(|(name, &rank)| NodeCost {
            name: name.to_owned(),
            rank,
            load: None,
        }));
        (effort.workers, effort.windows, effort.turns) = (0, 0, 0);
        for (rank, loads, windows, turns, work) in all {
            let is_elsewhere = costs.ranks.iter().all(|it| it.machine != rank.machine);
            effort.work.add(&work, is_elsewhere);
            effort.workers += rank.workers;
            effort.windows += windows;
            effort.turns += turns;
            costs.ranks.push(rank);
            for (host, load) in loads {
                *costs.nodes[host].load.get_or_insert_default() += load;
            }
        }
        effort.ranks = Some(costs);
        Ok(())
    }
}
