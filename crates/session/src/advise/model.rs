//! How long a measured run would take on other machines. `docs/advise.md` gives the reasons.
//! Times are in seconds.

use std::collections::BTreeMap;

use netlapse_engine::ranks::foresee;
use netlapse_scenario::Scenario;

use super::measured::Measured;

/// What a window costs more if workers share it.
const SHARING: f64 = 10e-6;

/// What a short turn is spared on a CPU apart from the engine's, in windows of up to so many.
const SWITCHING: f64 = 6e-6;
const APART_TURNS: f64 = 3.0;

/// How long a worker idles before it takes turns from another, unless that has so many.
const STEALING: f64 = 300e-6;
const COLD_TURNS: f64 = 16.0;

/// What a rank spends on each message.
const MESSAGE: f64 = 10e-6;

/// A packet that crosses between ranks costs each side this part of a hop.
const CROSSING: f64 = 0.25;
const BYTES_A_CELL: f64 = 21.0;

/// The start-up that no rank or worker is spared, as so many hosts' own.
const TEMPLATE: f64 = 40.0;

/// What joins the machines.
#[derive(Debug, Clone, Copy)]
pub struct Interconnect {
    pub latency: f64,
    pub bytes_a_second: f64,
}

/// How a scenario would lie on some number of ranks.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Division {
    pub ranks: usize,
    /// The fullest rank's part of the hosts, and of those with a process.
    pub hosts: f64,
    busy_hosts: f64,
    /// The busiest rank's part of the network's work, and the most bytes that one sends to others.
    network: f64,
    bytes: f64,
    rounds: f64,
}

impl Division {
    pub fn new(scenario: &Scenario, run: &Measured, ranks: usize) -> Self {
        let (owners, shortest_cut) = foresee(scenario, ranks);
        let (mut hosts, mut busy_hosts) = (vec![0.0; ranks], vec![0.0; ranks]);
        for (id, _, host) in scenario.hosts() {
            hosts[owners[id]] += 1.0;
            busy_hosts[owners[id]] += f64::from(!host.processes.is_empty());
        }
        let owners = BTreeMap::from_iter(scenario.all_names().zip(owners));
        let is_atm = BTreeMap::from_iter(scenario.atm.links.iter().map(|it| (&*it.name, ())));
        let (mut packets, mut bytes, mut all) = (vec![0.0; ranks], vec![0.0; ranks], 0.0);
        for link in &run.links {
            let count = link.packets as f64;
            all += count;
            let (Some(&from), Some(&to)) = (owners.get(&*link.from), owners.get(&*link.to)) else {
                // Every rank does a radio's work.
                packets.iter_mut().for_each(|it| *it += count);
                continue;
            };
            packets[from] += count;
            if from != to {
                [from, to]
                    .iter()
                    .for_each(|&it| packets[it] += CROSSING * count);
                bytes[from] += match is_atm.contains_key(&*link.name) {
                    true => BYTES_A_CELL * count,
                    false => link.bytes as f64,
                };
            }
        }
        // Idle time takes no rounds.
        let (turns, windows) = (run.turns(), run.windows());
        let by_links = (run.virtual_span() / shortest_cut.as_secs_f64()).min(turns + all);
        let by_radios = if scenario.radios.is_empty() {
            0.0
        } else {
            windows
        };
        Self {
            ranks,
            hosts: largest_part(&hosts),
            busy_hosts: largest_part(&busy_hosts),
            network: if all > 0.0 {
                largest(&packets) / all
            } else {
                largest_part(&hosts)
            },
            bytes: largest(&bytes),
            rounds: by_links.max(by_radios).max(1.0),
        }
    }
}

fn largest(values: &[f64]) -> f64 {
    values.iter().copied().fold(0.0, f64::max)
}

fn largest_part(values: &[f64]) -> f64 {
    largest(values) / values.iter().sum::<f64>().max(1.0)
}

/// The most that one of `bins` gets of `count` things that fall at random, on average. The bound of
/// the normal distribution is a half too high for two bins, and a quarter for 64.
fn fullest(count: f64, bins: f64) -> f64 {
    let even = count / bins;
    let variance = even * (1.0 - 1.0 / bins);
    (even + 0.75 * (2.0 * variance * bins.ln()).sqrt()).clamp(count.min(1.0), count)
}

/// A window of `turns` equal turns, on the workers that suit it best.
fn window(turns: f64, turn: f64, workers: f64) -> f64 {
    let even = (turns / workers).max(1.0) * turn;
    let uneven = fullest(turns, workers) * turn - even;
    let waiting = if turns / workers >= COLD_TURNS {
        turn
    } else {
        STEALING + turn / 2.0
    };
    (even + uneven.min(waiting) + SHARING).min(turns * turn)
}

/// With `cores` to a rank, each `speed` times as fast as those that were measured.
pub fn seconds(
    run: &Measured,
    division: &Division,
    cores: usize,
    speed: f64,
    wire: Interconnect,
) -> f64 {
    let (ranks, workers) = (division.ranks as f64, cores as f64);
    // Ranks wait for one another once in a round, however many windows that has.
    let windows_a_round = (run.windows() / division.rounds).max(1.0);
    let mut guests = 0.0;
    for (windows, turns, turn) in run.widths() {
        let in_round = turns * windows_a_round;
        let part = match division.busy_hosts {
            0.0 => 1.0,
            even => fullest(in_round, 1.0 / even) / in_round,
        };
        let own = (turns * part).max(1.0);
        let is_apart = cores > 1 && run.workers == 1 && own <= APART_TURNS;
        let turn = turn - f64::from(is_apart) * SWITCHING.min(turn / 2.0);
        guests += windows * window(own, turn / speed, workers) * turns * part / own;
    }
    let serial = run.work.serial_nanos as f64 / 1e9 * division.network;
    let exchanging = match division.ranks {
        1 => 0.0,
        _ => {
            division.rounds * (wire.latency + MESSAGE * (ranks - 1.0))
                + division.bytes / wire.bytes_a_second
        }
    };
    let hosts = run.hosts.len() as f64;
    let starting =
        (TEMPLATE + hosts * division.hosts / workers) / (TEMPLATE + hosts / run.workers as f64);
    guests + exchanging + (serial + run.around() * starting) / speed + run.saving()
}

#[cfg(test)]
mod tests {
    use netlapse_units::Stream;

    use super::*;

    #[test]
    fn the_fullest_bin_is_that_of_real_throws() {
        let mut random = Stream::new(1, "bins");
        for (count, bins) in [(1, 2), (2, 2), (12, 2), (100, 2), (100, 8), (2_000, 64)] {
            let throw = |_| {
                let mut filled = vec![0.0; bins];
                for _ in 0..count {
                    filled[usize::try_from(random.below(bins as u64)).unwrap()] += 1.0;
                }
                largest(&filled)
            };
            let mean = (0..300).map(throw).sum::<f64>() / 300.0;
            let error = fullest(count.into(), bins as f64) / mean - 1.0;
            assert!(error.abs() < 0.25, "{count} in {bins}: {error}");
        }
    }

    #[test]
    fn workers_help_only_wide_windows_of_long_turns() {
        assert_eq!(window(1.0, 1.0, 64.0), 1.0);
        assert_eq!(window(2.0, 1e-6, 64.0), 2e-6);
        assert_eq!(window(100.0, 1e-3, 1.0), 0.1);
        assert!((0.025..0.027).contains(&window(100.0, 1e-3, 4.0)));
    }
}
