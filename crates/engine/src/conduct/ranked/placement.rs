//! Decides which rank gets each host, router and switch. No result depends on it.
//!
//! Links shorter than a threshold are not cut, which leaves clusters, and those are dealt out by
//! load. Each delay in the scenario is tried as the threshold.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, VecDeque};

use netlapse_scenario::{Action, NodeId, Scenario, Setting};
use netlapse_units::Span;

use super::cells::{CELLS_A_HOST, Trunk, trunks};

/// With a link this short cut, rounds are taken to cost as much as the work in them.
const BREAK_EVEN: Span = Span::from_micros(200);

/// Without measurements, how many idle hosts one with a process counts for.
const BUSY_HOST: u64 = 10;

/// A cluster of more than one in so many parts of a rank's share is placed before the others.
const LARGE: u64 = 8;

/// A router or a switch takes about as long as one in so many of the hosts that it serves.
const SERVED: u64 = 40;

/// A cell that crosses to another rank costs each side about one in so many parts of a hop.
const CROSSING: u64 = 4;

/// How many nodes refining may weigh in all, so that a large network still starts at once.
const MOST_WEIGHED: usize = 20_000_000;

#[derive(Debug, Clone, Default)]
pub struct Wishes {
    /// The ranks of nodes that are placed by hand.
    pub pins: BTreeMap<NodeId, usize>,
    /// What hosts were measured to cost, in any unit. Any others count as the mean of these.
    pub loads: BTreeMap<NodeId, u64>,
}

pub(super) struct Graph<'a> {
    ranks: usize,
    pins: &'a BTreeMap<NodeId, usize>,
    /// By node.
    pub loads: Vec<u64>,
    neighbours: Vec<Vec<NodeId>>,
    /// Each link's least delay over the run, and its ends, in that order.
    links: Vec<(Span, [NodeId; 2])>,
    /// Depth first, so that nodes close in it are close in the network.
    order: Vec<NodeId>,
    /// The ends of each ATM link, and the load that cutting it adds to the ranks of both.
    tolls: Vec<([NodeId; 2], u64)>,
}

/// A rank for each of [`Scenario::all_names`].
pub fn place(scenario: &Scenario, ranks: usize, wishes: &Wishes) -> Vec<usize> {
    choose(&Graph::new(scenario, ranks, wishes))
}

/// The same without wishes, and the delay of the shortest link that it cuts.
pub fn foresee(scenario: &Scenario, ranks: usize) -> (Vec<usize>, Span) {
    let wishes = Wishes::default();
    let graph = Graph::new(scenario, ranks, &wishes);
    let owners = choose(&graph);
    let shortest = graph.shortest_cut(&owners);
    (owners, shortest)
}

fn choose(graph: &Graph<'_>) -> Vec<usize> {
    let thresholds = graph.thresholds();
    // An ATM switch is large, and may still do better beside its neighbours.
    let larges = &[LARGE, 1][..1 + usize::from(!graph.tolls.is_empty())];
    let trials =
        (thresholds.iter().rev()).flat_map(|&it| larges.iter().map(move |&large| (it, large)));
    let candidates = trials.map(|(threshold, large)| graph.deal(threshold, large));
    let best = candidates.min_by_key(|owners| graph.cost(owners));
    graph.refine(best.expect("there is a threshold"))
}

impl<'a> Graph<'a> {
    pub fn new(scenario: &Scenario, ranks: usize, wishes: &'a Wishes) -> Self {
        let mut neighbours = vec![Vec::new(); scenario.all_names().count()];
        let ends = scenario.links.iter().map(|link| link.ends);
        let mut links: Vec<_> = least_delays(scenario).into_iter().zip(ends).collect();
        let trunks = trunks(scenario);
        links.extend(trunks.iter().map(|it| (it.latency, it.ends)));
        links.sort_unstable();
        for &(_, [a, b]) in &links {
            neighbours[a].push(b);
            neighbours[b].push(a);
        }
        let mean = (wishes.loads.values().sum::<u64>()).checked_div(wishes.loads.len() as u64);
        let mut loads = vec![0; neighbours.len()];
        for (id, _, host) in scenario.hosts() {
            let guess = if host.processes.is_empty() {
                1
            } else {
                BUSY_HOST
            };
            loads[id] = wishes
                .loads
                .get(&id)
                .copied()
                .or(mean)
                .unwrap_or(guess)
                .max(1);
        }
        // That matters only where it fills much of a rank.
        let (hosts, all) = (scenario.host_count(), loads.iter().sum::<u64>());
        for node in hosts..scenario.nodes.len() {
            let served = neighbours[node].iter().filter(|&&it| it < hosts);
            let load = served.map(|&it| loads[it]).sum::<u64>() / SERVED;
            loads[node] = if load * LARGE > all / ranks as u64 {
                load
            } else {
                0
            };
        }
        let busy_host = mean.unwrap_or(BUSY_HOST);
        let tolls = add_cells(&trunks, &mut loads, busy_host.max(1));
        // What hangs from an ATM switch comes before the switches beyond it.
        let forks = |node: NodeId| {
            neighbours[node]
                .iter()
                .filter(|&&it| neighbours[it].len() > 1)
                .count()
        };
        let forks = Vec::from_iter((0..loads.len()).map(|it| (forks(it), neighbours[it].len())));
        for around in &mut neighbours[scenario.nodes.len()..] {
            around.sort_by_key(|&it| forks[it]);
        }
        let (mut order, mut seen) = (Vec::new(), vec![false; loads.len()]);
        let mut stack: Vec<_> = (0..loads.len()).rev().collect();
        while let Some(node) = stack.pop() {
            if !std::mem::replace(&mut seen[node], true) {
                order.push(node);
                stack.extend(neighbours[node].iter().rev());
            }
        }
        Self {
            ranks,
            pins: &wishes.pins,
            loads,
            neighbours,
            links,
            order,
            tolls,
        }
    }

    /// The delays that are worth a try, from the shortest.
    pub fn thresholds(&self) -> Vec<Span> {
        let mut thresholds: Vec<_> = self.links.iter().map(|&(delay, _)| delay).collect();
        thresholds.dedup_by(|later, first| *later <= *first + *first / 4);
        thresholds.push(Span::MAX);
        thresholds
    }

    /// By node, the node that stands for its cluster; and by that node, the cluster's pin.
    pub fn clusters(&self, threshold: Span) -> (Vec<NodeId>, Vec<Option<usize>>) {
        fn root(parents: &mut [NodeId], mut node: NodeId) -> NodeId {
            while parents[node] != node {
                parents[node] = parents[parents[node]];
                node = parents[node];
            }
            node
        }
        let nodes = 0..self.loads.len();
        let mut parents: Vec<_> = nodes.clone().collect();
        let mut pins: Vec<_> = (nodes.clone().map(|it| self.pins.get(&it).copied())).collect();
        for (_, ends) in self.links.iter().take_while(|link| link.0 < threshold) {
            let [a, b] = ends.map(|end| root(&mut parents, end));
            if pins[a].zip(pins[b]).is_none_or(|(a, b)| a == b) {
                (parents[b], pins[a]) = (a, pins[a].or(pins[b]));
            }
        }
        (nodes.map(|node| root(&mut parents, node)).collect(), pins)
    }

    fn deal(&self, threshold: Span, large: u64) -> Vec<usize> {
        let (cluster_of, mut owners) = self.clusters(threshold);
        let (mut weights, mut clusters) = (vec![0; owners.len()], Vec::new());
        for &node in self.order.iter().filter(|&&node| self.loads[node] > 0) {
            let cluster = cluster_of[node];
            clusters.extend((weights[cluster] == 0).then_some(cluster));
            weights[cluster] += self.loads[node];
        }
        let share = self.loads.iter().sum::<u64>().div_ceil(self.ranks as u64);
        // The pinned, then the large by size, then the rest in their order.
        let large = |cluster: NodeId| Some(weights[cluster]).filter(|it| it * large > share);
        clusters.sort_by_key(|&it| (owners[it].is_none(), Reverse(large(it))));
        let (mut dealt, mut filling) = (vec![0; self.ranks], 0);
        for cluster in clusters {
            let emptiest = || (0..self.ranks).min_by_key(|&rank| dealt[rank]).unwrap_or(0);
            let rank = *owners[cluster].get_or_insert_with(|| {
                if large(cluster).is_some() || dealt[filling] + weights[cluster] / 2 >= share {
                    filling = emptiest();
                }
                filling
            });
            dealt[rank] += weights[cluster];
        }

        // Routers and switches on their own go with the nearest node that has a rank.
        let placed = self
            .order
            .iter()
            .filter(|&&it| owners[cluster_of[it]].is_some());
        let mut queue: VecDeque<_> = placed.copied().collect();
        let mut seen: Vec<_> = cluster_of.iter().map(|&it| owners[it].is_some()).collect();
        while let Some(node) = queue.pop_front() {
            for &next in &self.neighbours[node] {
                if !std::mem::replace(&mut seen[next], true) {
                    owners[cluster_of[next]] =
                        owners[cluster_of[next]].or(owners[cluster_of[node]]);
                    queue.push_back(next);
                }
            }
        }
        cluster_of
            .iter()
            .map(|&it| owners[it].unwrap_or(0))
            .collect()
    }

    /// Moves ATM switches, each with what hangs from it, to the emptiest rank while that pays. Cells
    /// mostly flow one way, so the sides of a cut are seldom even.
    fn refine(&self, mut owners: Vec<usize>) -> Vec<usize> {
        let is_leaf = |node: NodeId| self.neighbours[node].len() == 1;
        let ends = self.tolls.iter().flat_map(|it| it.0);
        let switches = BTreeSet::from_iter(ends.filter(|&it| !is_leaf(it)));
        let groups = switches.into_iter().map(|switch| {
            let leaves = self.neighbours[switch].iter().filter(|&&it| is_leaf(it));
            Vec::from_iter(leaves.copied().chain([switch]))
        });
        let is_free = |group: &Vec<_>| !group.iter().any(|it| self.pins.contains_key(it));
        let groups = Vec::from_iter(groups.filter(is_free));
        for _ in 0..MOST_WEIGHED / (groups.len() * owners.len()).max(1) {
            let dealt = self.dealt(&owners);
            let emptiest = (0..self.ranks).min_by_key(|&it| dealt[it]).unwrap_or(0);
            let trials = groups.iter().map(|group| {
                let mut moved = owners.clone();
                group.iter().for_each(|&it| moved[it] = emptiest);
                moved
            });
            match trials.min_by_key(|it| self.cost(it)) {
                Some(best) if self.cost(&best) < self.cost(&owners) => owners = best,
                _ => break,
            }
        }
        owners
    }

    /// Each rank's load.
    fn dealt(&self, owners: &[usize]) -> Vec<u128> {
        let mut dealt = vec![0; self.ranks];
        for (&rank, &load) in owners.iter().zip(&self.loads) {
            dealt[rank] += u128::from(load);
        }
        for &(ends, toll) in &self.tolls {
            let [a, b] = ends.map(|it| owners[it]);
            if a != b {
                [a, b].iter().for_each(|&it| dealt[it] += u128::from(toll));
            }
        }
        dealt
    }

    /// The busiest rank's load, with the rounds that the shortest cut link makes.
    pub fn cost(&self, owners: &[usize]) -> u128 {
        let work = self.dealt(owners).into_iter().max().unwrap_or(0) << 20;
        let shortest = self.shortest_cut(owners);
        work + work * u128::from(BREAK_EVEN.as_nanos()) / u128::from(shortest.as_nanos().max(1))
    }

    fn shortest_cut(&self, owners: &[usize]) -> Span {
        let cut = (self.links.iter()).find(|(_, [a, b])| owners[*a] != owners[*b]);
        cut.map_or(Span::MAX, |&(delay, _)| delay)
    }
}

/// Adds the cells that each node sends to the loads, in which a host with a process is `busy_host`.
/// Returns the tolls.
fn add_cells(trunks: &[Trunk], loads: &mut [u64], busy_host: u64) -> Vec<([NodeId; 2], u64)> {
    if trunks.is_empty() {
        return Vec::new();
    }
    for load in &mut *loads {
        *load = (u128::from(*load) * u128::from(CELLS_A_HOST) / u128::from(busy_host))
            .try_into()
            .unwrap_or(u64::MAX);
    }
    for (&end, cells) in trunks.iter().flat_map(|it| it.ends.iter().zip(it.cells)) {
        loads[end] += cells;
    }
    let toll = |it: &Trunk| (it.ends, (it.cells[0] + it.cells[1]) / CROSSING);
    trunks.iter().map(toll).collect()
}

/// By link, in either direction and at any time.
fn least_delays(scenario: &Scenario) -> Vec<Span> {
    let links = scenario.links.iter().map(|link| &link.directions);
    let delays = links.map(|both| both.each_ref().map(|it| it.delay - it.jitter));
    let mut delays: Vec<_> = delays
        .map(|[forward, reverse]| forward.min(reverse))
        .collect();
    for event in &scenario.events {
        let Action::Set { links, settings } = &event.action else {
            continue;
        };
        for setting in settings.iter().flatten() {
            if let &Setting::Delay(delay) = setting {
                (links.iter()).for_each(|&link| delays[link] = delays[link].min(delay));
            }
        }
    }
    delays
}

#[cfg(test)]
mod tests {
    use netlapse_scenario::{Overrides, parse};

    use super::*;

    const DUMBBELL: &str =
        "{hosts: {a: {count: 3}, b: {count: 3}}, routers: [left, right], links: [
        {between: [a, left], delay: 20us}, {between: [b, right], delay: 20us},
        {between: [left, right], delay: 5ms}]}";

    fn placed(text: &str, ranks: usize, wishes: &Wishes) -> Vec<usize> {
        let scenario = parse(text, "/it.yaml".as_ref(), &Overrides::default()).unwrap();
        place(&scenario, ranks, wishes)
    }

    #[test]
    fn only_the_long_link_is_cut_even_if_a_rank_stays_empty() {
        for ranks in [2, 3] {
            assert_eq!(
                placed(DUMBBELL, ranks, &Wishes::default()),
                [0, 0, 0, 1, 1, 1, 0, 1]
            );
        }
    }

    #[test]
    fn a_pin_takes_its_short_links_along_and_pins_may_cut_them() {
        let pinned = |pins: &[(NodeId, usize)]| {
            let (pins, loads) = (pins.iter().copied().collect(), BTreeMap::new());
            placed(DUMBBELL, 2, &Wishes { pins, loads })
        };
        assert_eq!(pinned(&[(0, 1)]), [1, 1, 1, 0, 0, 0, 1, 0]);
        assert_eq!(pinned(&[(0, 1), (1, 0)])[..2], [1, 0]);
    }

    #[test]
    fn an_atm_network_is_cut_at_its_trunk() {
        let text = "{until: 1s, atm: {delay: 5ms, switches: [west, east],
            endpoints: {a: {count: 3}, b: {count: 3}}, links: [{between: [west, east]},
            {between: [a, west]}, {between: [b, east]}], circuits: {c: {from: a, to: b,
            pcr: 9000cps, source: greedy, reverse: {source: greedy}}}}}";
        let scenario = parse(text, "/it.yaml".as_ref(), &Overrides::default()).unwrap();
        let owners = place(&scenario, 2, &Wishes::default());
        let placed = BTreeMap::from_iter(scenario.all_names().zip(owners));
        let side = |names: [&str; 4]| names.map(|it| placed[it]);
        assert_eq!(side(["a1", "a2", "a3", "west"]), [placed["a1"]; 4]);
        assert_eq!(side(["b1", "b2", "b3", "east"]), [1 - placed["a1"]; 4]);
    }

    #[test]
    fn one_way_cells_still_load_both_ranks_alike() {
        let mut lists = [const { String::new() }; 4];
        let trunks = (0..4).flat_map(|a| (a + 1..4).map(move |b| (a, b)));
        for (n, (a, b)) in trunks.enumerate() {
            let path = format!("from{n} left{n} core{a} core{b} right{n} to{n}");
            for ends in Vec::from_iter(path.split(' ')).windows(2) {
                lists[0] += &format!("{{between: [{}, {}]}}, ", ends[0], ends[1]);
            }
            lists[1] += &format!("left{n}, right{n}, ");
            lists[2] += &format!("from{n}: {{}}, to{n}: {{}}, ");
            lists[3] +=
                &format!("c{n}: {{from: from{n}, to: to{n}, pcr: 9000cps, source: greedy}}, ");
        }
        let [links, edges, ends, circuits] = lists;
        let text = format!(
            "{{until: 1s, atm: {{delay: 5ms, switches: [{edges} core0, core1, core2, core3],
            links: [{links}], endpoints: {{{ends}}}, circuits: {{{circuits}}}}}}}"
        );
        let scenario = parse(&text, "/it.yaml".as_ref(), &Overrides::default()).unwrap();
        let wishes = Wishes::default();
        let dealt = Graph::new(&scenario, 2, &wishes).dealt(&place(&scenario, 2, &wishes));
        assert!(dealt[0].abs_diff(dealt[1]) <= 9000, "{dealt:?}");
    }

    #[test]
    fn a_star_is_balanced_by_count_or_by_load() {
        let star = "{hosts: {h: {count: 100}}, routers: [hub], links: [{between: [h, hub]}]}";
        let sizes = |ranks, wishes: &Wishes| {
            let owners = placed(star, ranks, wishes);
            Vec::from_iter(
                (0..ranks).map(|rank| owners[..100].iter().filter(|&&it| it == rank).count()),
            )
        };
        assert_eq!(sizes(4, &Wishes::default()), [25; 4]);
        let busy =
            "{hosts: {h: {count: 400, run: [x]}}, routers: [hub], links: [{between: [h, hub]}]}";
        let owners = placed(busy, 41, &Wishes::default());
        assert_eq!(owners.iter().filter(|&&it| it == owners[400]).count(), 1);
        let loads = (0..100)
            .map(|host| (host, if host == 7 { 810 } else { 10 }))
            .collect();
        let pins = BTreeMap::new();
        assert_eq!(sizes(2, &Wishes { pins, loads }), [10, 90]);
    }
}
