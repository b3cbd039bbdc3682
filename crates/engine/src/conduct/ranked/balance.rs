//! Finds hosts to move from busy ranks to idle ones, as a run goes on. No result depends on it.
//!
//! Ranks can only meet at a virtual time that they have agreed on, so the step from one review to
//! the next follows the run's speed. Rank 0's clock decides.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use netlapse_content::Cluster;
use netlapse_guest::cpu;
use netlapse_outcome::Ending;
use netlapse_scenario::{NodeId, Scenario};
use netlapse_units::{Span, Time};

use super::placement::{Graph, Wishes};
use crate::sim::Sim;
use crate::team::Team;

/// The real time over which loads are measured.
const PERIOD: Duration = Duration::from_millis(200);

const FIRST_STEP: Span = Span::from_millis(10);
const LEAST_STEP: Span = Span::from_micros(100);

/// A load can begin after any length of idle time, so steps grow to this, or to one in so many parts
/// of the time so far.
const LONGEST_STEP: (Span, u64) = (Span::from_millis(100), 256);

/// A move must save this many percent of the time.
const LEAST_GAIN: u128 = 15;

/// After a migration, the next waits this many times as long as that took.
const REST: u32 = 4;

pub struct Balancer<'a> {
    /// The next review.
    pub due: Time,
    step: Span,
    fixed: &'a [NodeId],
    /// The real times of the last review, and of the start and the end of the period.
    reviewed: Duration,
    since: Duration,
    until: Duration,
    /// By host: its load up to the start of the period.
    before: Vec<Duration>,
    /// Whether a move would have paid in the last period. One alone may be a fluke.
    was_uneven: bool,
}

impl<'a> Balancer<'a> {
    pub fn new(start: Time, fixed: &'a [NodeId]) -> Self {
        let real = cpu::clock();
        Self {
            due: start + FIRST_STEP,
            step: FIRST_STEP,
            fixed,
            reviewed: real,
            since: real,
            until: real + PERIOD,
            before: Vec::new(),
            was_uneven: false,
        }
    }

    /// Gives each node's new rank, if any should move. `loads` has what each host has cost on this
    /// rank so far. All ranks call this.
    pub fn review(
        &mut self,
        team: &Team,
        sim: &Sim<'_>,
        loads: &[Duration],
    ) -> Result<Option<Vec<usize>>, Ending> {
        let real = cpu::clock();
        let took = real - std::mem::replace(&mut self.reviewed, real);
        let step = match took < PERIOD / 4 {
            true => self.step + self.step,
            false => {
                self.step
                    / (4 * took.as_millis() / PERIOD.as_millis())
                        .try_into()
                        .unwrap_or(u64::MAX)
            }
        };
        let longest = LONGEST_STEP.0.max(sim.now.since_zero() / LONGEST_STEP.1);
        let (step, has_ended) =
            team.follow((step.clamp(LEAST_STEP, longest), real >= self.until))?;
        (self.step, self.due) = (step, sim.now + step);
        if !has_ended {
            return Ok(None);
        }
        self.before.resize(loads.len(), Duration::ZERO);
        let own = sim.hosts().into_iter();
        let own = own.map(|host| (host, micros(loads[host] - self.before[host])));
        let all = team.gather(Vec::from_iter(own))?;
        self.before.copy_from_slice(loads);
        let period = real - std::mem::replace(&mut self.since, real);
        self.until = real + PERIOD;

        // Ranks that mostly wait, as for a pace, gain nothing.
        let busy = |loads: &Vec<(_, u64)>| loads.iter().map(|it| it.1).sum::<u64>();
        let is_busy = all.iter().any(|it| busy(it) > micros(period / 2));
        let (owners, loads) = (sim.share.owners(), all.into_iter().flatten().collect());
        let better =
            is_busy.then(|| even_out(sim.scenario, team.size(), owners, loads, self.fixed));
        let better = better.flatten();
        let was_uneven = std::mem::replace(&mut self.was_uneven, better.is_some());
        // So that planning for many hosts stays a small part of the time.
        self.until += (cpu::clock() - real) * 50;
        team.follow(better.filter(|_| was_uneven))
    }

    /// For after a migration that a review has asked for.
    pub fn rest(&mut self) {
        let real = cpu::clock();
        self.until = real + PERIOD.max((real - self.reviewed) * REST);
        (self.reviewed, self.since, self.was_uneven) = (real, real, false);
    }
}

fn micros(time: Duration) -> u64 {
    time.as_micros().try_into().unwrap_or(u64::MAX)
}

/// The placement that is best by the measure of the first one, among those that only take load off
/// busy ranks. `None` unless it is much better than `owners`.
fn even_out(
    scenario: &Scenario,
    ranks: usize,
    owners: &[usize],
    loads: BTreeMap<NodeId, u64>,
    fixed: &[NodeId],
) -> Option<Vec<usize>> {
    // With every node pinned, no cluster spans two ranks.
    let pins = owners.iter().copied().enumerate().collect();
    let wishes = Wishes { pins, loads };
    let graph = Graph::new(scenario, ranks, &wishes);
    let shifts = graph.thresholds().into_iter().rev().map(|threshold| {
        let (cluster_of, _) = graph.clusters(threshold);
        shift(&graph.loads, &cluster_of, ranks, owners, fixed)
    });
    let best = shifts.min_by_key(|it| graph.cost(it))?;
    (graph.cost(&best) * 100 <= graph.cost(owners) * (100 - LEAST_GAIN)).then_some(best)
}

/// Moves the heaviest clusters first, since each host costs as much to move, whatever its load.
fn shift(
    loads: &[u64],
    cluster_of: &[NodeId],
    ranks: usize,
    owners: &[usize],
    fixed: &[NodeId],
) -> Vec<usize> {
    let (mut weights, mut dealt) = (vec![0; loads.len()], vec![0; ranks]);
    for (node, load) in loads.iter().enumerate() {
        weights[cluster_of[node]] += load;
        dealt[owners[node]] += load;
    }
    fixed.iter().for_each(|&it| weights[cluster_of[it]] = 0);
    let total: u64 = dealt.iter().sum();
    let (mean, slight) = (total / ranks as u64, total / loads.len() as u64 / 8);
    let mut clusters = Vec::from_iter((0..loads.len()).filter(|&it| weights[it] > slight));
    clusters.sort_by_key(|&it| Reverse(weights[it]));
    let mut moved = owners.to_vec();
    for cluster in clusters {
        let (from, weight) = (owners[cluster], weights[cluster]);
        let to = (0..ranks).min_by_key(|&rank| dealt[rank]).unwrap_or(from);
        if dealt[from] > mean + weight / 2 && dealt[to] + weight / 2 < mean {
            (dealt[from], dealt[to]) = (dealt[from] - weight, dealt[to] + weight);
            moved[cluster] = to;
        }
    }
    cluster_of.iter().map(|&cluster| moved[cluster]).collect()
}

#[cfg(test)]
mod tests {
    use netlapse_scenario::{Overrides, parse};

    use super::*;

    /// For six hosts on a star, of which the first two are joined by a short link too.
    fn evened(owners: [usize; 6], loads: [u64; 6], fixed: &[NodeId]) -> Option<Vec<usize>> {
        let text = "{hosts: {h: {count: 6}}, routers: [hub], links: [
            {between: [h, hub], delay: 5ms}, {between: [h1, h2], delay: 1us}]}";
        let scenario = parse(text, "/it.yaml".as_ref(), &Overrides::default()).unwrap();
        let owners = [&owners[..], &[0]].concat();
        let loads = loads.map(|it| it * 1000).into_iter().enumerate().collect();
        even_out(&scenario, 2, &owners, loads, fixed).map(|it| it[..6].to_vec())
    }

    #[test]
    fn few_busy_hosts_move_and_no_short_link_is_cut() {
        let owners = [0, 0, 0, 0, 0, 1];
        let moved = evened(owners, [5, 5, 5, 5, 0, 0], &[]);
        assert_eq!(moved.unwrap(), [1, 1, 0, 0, 0, 1]);
        let moved = evened(owners, [5, 5, 5, 5, 0, 0], &[1]);
        assert_eq!(moved.unwrap(), [0, 0, 1, 1, 0, 1]);
    }

    #[test]
    fn none_moves_for_a_small_gain() {
        let owners = [0, 0, 0, 1, 1, 1];
        assert_eq!(evened(owners, [5, 5, 1, 3, 3, 3], &[]), None);
        assert_eq!(evened(owners, [9, 9, 0, 0, 0, 0], &[]), None);
    }
}
