//! Events. Each meets a network that has done everything before its time, and nothing later.

use netlapse_units::Time;

use super::{Medium, Stop};
use crate::Change;
use crate::source::Supply;

impl Medium {
    /// Returns the flows that lost frames on their way.
    pub fn change(&mut self, links: &[usize], change: &Change, now: Time) -> Vec<usize> {
        self.sample_until(now.as_nanos());
        let mut robbed = Vec::new();
        for number in links.iter().flat_map(|link| [2 * link, 2 * link + 1]) {
            let port = &mut self.ports[number];
            match change {
                Change::Set(changes) => port.set(port.line.with(changes[number % 2]), port.is_up),
                Change::Up => port.set(port.line, true),
                Change::Down => {
                    port.set(port.line, false);
                    self.cut(number, now.as_nanos(), &mut robbed);
                }
            }
        }
        self.measure();
        robbed
    }

    /// Loses the cells on a line, and what has been made of them ahead of time.
    fn cut(&mut self, port: usize, now: u64, robbed: &mut Vec<usize>) {
        let (mut cells, mut sends) = (std::mem::take(&mut self.ports[port].wire), true);
        if let Some(border) = &mut self.border {
            cells.extend(border.recall(port, now));
            sends = border.holds(self.ports[port].units[0]);
        }
        for mut cell in cells {
            self.store.release(&mut cell);
            if sends {
                self.drop_cell(cell);
                self.ports[port].counters.sent -= 1;
            }
            let hop = &self.hops[cell.hop as usize];
            if hop.is_last && cell.rm().is_none() {
                let flow = &mut self.flows[hop.flow];
                flow.reassembly.clear();
                if !flow
                    .inbox
                    .extract(|time, _| time.as_nanos() >= now)
                    .is_empty()
                {
                    robbed.push(hop.flow);
                }
            }
        }
    }

    /// Drops the frames on their last link that `stop` now stops. Returns their flows.
    pub fn sift(&mut self, now: Time, stop: Stop) -> Vec<usize> {
        let flows = self.flows.iter_mut().enumerate();
        let robbed = flows.filter_map(|(number, flow)| {
            let lost = (flow.inbox).extract(|time, frame| time >= now && stop(number, frame));
            (!lost.is_empty()).then_some(number)
        });
        robbed.collect()
    }

    /// Drops the packets that a guest has yet to send on these flows.
    pub fn switch_off(&mut self, flows: impl Iterator<Item = usize>) {
        for flow in flows {
            let flow = &mut self.flows[flow];
            if let Supply::Guest(packets) = &mut flow.supply {
                flow.counters.packets_refused += packets.clear();
            }
            flow.plan();
        }
        self.measure();
    }

    /// Makes the draws from now on those of another seed.
    pub fn reseed(&mut self, seed: u64) {
        self.ports.iter_mut().for_each(|it| it.random.reseed(seed));
        for flow in &mut self.flows {
            if let Supply::Sources(generators) = &mut flow.supply {
                generators.iter_mut().for_each(|it| it.random.reseed(seed));
            }
        }
    }
}
