//! An ATM network, as placement sees it. Its work is in its switches and cards, and not in hosts.

use netlapse_scenario::atm::{CELL_BITS, Change, Pattern, Source};
use netlapse_scenario::{Action, NodeId, Scenario};
use netlapse_units::{Rate, Span};

/// A host with a process takes about as long as sending this many cells a second.
pub const CELLS_A_HOST: u64 = 150_000;

pub struct Trunk {
    /// The least latency in either direction and at any time.
    pub latency: Span,
    pub ends: [NodeId; 2],
    /// About how many cells a second each end sends.
    pub cells: [u64; 2],
}

/// What a source wants in a second, where that is less than all it can get.
fn mean_bits(source: &Source) -> u64 {
    let Pattern::Phases {
        first,
        second,
        spans,
        ..
    } = source.pattern
    else {
        return u64::MAX;
    };
    let rates = [Some(first), second].map(|it| u128::from(it.map_or(0, Rate::bits_per_second)));
    let spans = spans.map(|it| u128::from(it.as_nanos()));
    let mean = (rates[0] * spans[0] + rates[1] * spans[1]) / (spans[0] + spans[1]).max(1);
    mean.try_into().expect("it is no more than either rate")
}

pub fn trunks(scenario: &Scenario) -> Vec<Trunk> {
    let (atm, ids) = (&scenario.atm, scenario.atm_ids());
    let mut delays = Vec::from_iter(atm.links.iter().map(|it| it.lines.map(|it| it.delay)));
    for event in &scenario.events {
        if let Action::Atm(links, Change::Set(changes)) = &event.action {
            for delay in changes.iter().filter_map(|it| it.delay) {
                (links.iter()).for_each(|&link| delays[link][0] = delays[link][0].min(delay));
            }
        }
    }
    let mut bits = vec![0_u64; 2 * atm.links.len()];
    for circuit in &atm.circuits {
        for end in (0..2).filter(|&end| circuit.sends(end)) {
            let wanted = circuit.sources[end].iter().map(mean_bits).max();
            let peak = circuit.contracts[end].pcr.bits_per_second();
            for (port, _) in circuit.ports(end) {
                bits[port] = bits[port].saturating_add(peak.min(wanted.unwrap_or(peak)));
            }
        }
    }
    let all = atm.links.iter().zip(delays).zip(bits.chunks(2));
    let all = all.map(|((link, [forward, reverse]), bits)| {
        let rate = link.lines[0].rate.bits_per_second();
        Trunk {
            latency: forward.min(reverse) + Span::from_nanos(CELL_BITS * 1_000_000_000 / rate),
            ends: link.ends.map(|it| ids[it]),
            cells: [0, 1].map(|end| bits[end].min(rate) / CELL_BITS),
        }
    });
    all.collect()
}
