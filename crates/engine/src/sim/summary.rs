//! Draws a run's outcome from its state.

use netlapse_outcome::{
    Effort, Ending, GatewayOutcome, HostOutcome, LinkOutcome, Outcome, TrafficOutcome,
};
use netlapse_scenario::NodeId;
use netlapse_units::Span;

use super::parts::Sim;
use super::{atm, radios};
use crate::kinds::any_measured;

impl Sim<'_> {
    pub fn outcome(
        &self,
        ending: Ending,
        gateways: Vec<GatewayOutcome>,
        effort: Effort,
    ) -> Outcome {
        let hosts = 0..self.scenario.host_count();
        let (on_air, radios) = radios::outcomes(self.scenario, &self.network);
        let (atm, cells) = (&self.scenario.atm, self.network.atm());
        Outcome {
            virtual_time: self.now,
            digest: self.digest(),
            unrepeatable_because: self.unrepeatable_because(&ending),
            processes: self.state.supervisor.outcomes(self.scenario, &ending),
            links: [self.link_outcomes(), on_air, atm::links(atm, cells)].concat(),
            radios,
            circuits: atm::circuits(atm, cells),
            traffic: self.traffic_outcomes(),
            hosts: hosts.map(|id| self.host_outcome(id, &ending)).collect(),
            samples_stopped: self.state.sampled.iter().filter_map(|it| it.stopped).min(),
            gateways,
            effort,
            ending,
        }
    }

    /// Parts go in name order, so the order in which the scenario lists them does not matter.
    fn digest(&self) -> String {
        let hosts = self.scenario.nodes.iter().zip(&self.state.hosts);
        let hosts = hosts.map(|(node, state)| ("host", &node.name, [state.digest, 0]));
        let links = self.scenario.links.iter().enumerate().map(|(id, link)| {
            let digests = [0, 1].map(|end| self.network.counters(id, end).digest);
            ("link", &link.name, digests)
        });
        let radios = self.scenario.radios.iter().zip(self.network.media());
        let radios = radios.map(|(radio, medium)| ("radio", &radio.name, [medium.digest(), 0]));
        let circuits = self
            .scenario
            .atm
            .circuits
            .iter()
            .enumerate()
            .map(|(id, circuit)| {
                let digests = [0, 1].map(|end| self.network.atm().digest(2 * id + end));
                ("circuit", &circuit.name, digests)
            });
        let mut parts: Vec<_> = hosts.chain(links).chain(radios).chain(circuits).collect();
        parts.sort_unstable();
        let mut hasher = blake3::Hasher::new();
        for (kind, name, [first, second]) in parts {
            hasher.update(format!("{kind} {name} {first:x} {second:x}\n").as_bytes());
        }
        hasher.finalize().to_hex().to_string()
    }

    fn unrepeatable_because(&self, ending: &Ending) -> Vec<String> {
        let measured = any_measured(self.scenario) && !self.replaying;
        let general = [
            (
                measured,
                "`cpu: measured` takes its times from the real CPU; `--replay` repeats them",
            ),
            (
                self.scenario.date_is_now,
                "`date: now` gives each run another calendar",
            ),
            (
                !self.scenario.gateways.is_empty(),
                "its gateways let real traffic in, at real times",
            ),
            (*ending == Ending::Interrupted, "the run was interrupted"),
            (
                matches!(ending, Ending::Failed(_) | Ending::Refused(_)),
                "the run stopped in mid window",
            ),
        ];
        let general = general.into_iter().filter(|&(holds, _)| holds);
        let mut reasons: Vec<_> = general.map(|(_, reason)| reason.to_owned()).collect();
        let state = &self.state;
        for (id, host) in state.hosts.iter().enumerate() {
            for (&session, command) in &host.cut_sessions {
                let process = state.supervisor.name_of_session(self.scenario, id, session);
                let stranger = || format!("a process on {}", self.scenario.nodes[id].name);
                let process = process.unwrap_or_else(stranger);
                reasons.push(format!(
                    "a burst of {process} (`{command}`) was cut at `spin_limit`"
                ));
            }
        }
        reasons.dedup();
        reasons
    }

    fn link_outcomes(&self) -> Vec<LinkOutcome> {
        let directions = (0..self.scenario.links.len()).flat_map(|id| [(id, 0), (id, 1)]);
        let outcome = |(id, end): (usize, usize)| {
            let (link, counters) = (&self.scenario.links[id], self.network.counters(id, end));
            let name = |end: usize| self.scenario.nodes[link.ends[end]].name.clone();
            LinkOutcome {
                name: link.name.clone(),
                from: name(end),
                to: name(1 - end),
                packets: counters.packets,
                bytes: counters.bytes,
                dropped: counters.dropped,
                marked: counters.marked,
                collisions: counters.collisions,
            }
        };
        directions.map(outcome).collect()
    }

    fn traffic_outcomes(&self) -> Vec<TrafficOutcome> {
        let name = |node: NodeId| self.scenario.nodes[node].name.clone();
        let streams = self.scenario.traffic.iter().enumerate();
        let outcomes = streams.map(|(stream, traffic)| TrafficOutcome {
            name: traffic.name.clone(),
            from: name(traffic.from),
            to: name(traffic.to),
            counters: self.network.traffic(stream),
        });
        outcomes.collect()
    }

    fn host_outcome(&self, id: NodeId, ending: &Ending) -> HostOutcome {
        let state = &self.state;
        let busy = self.busy(id).into_iter().map(Span::from_nanos);
        HostOutcome {
            name: self.scenario.nodes[id].name.clone(),
            busy: busy.collect(),
            cut_bursts: state.hosts[id].cut_bursts,
            setup_problem: state.supervisor.setup_problem(self.scenario, id, ending),
        }
    }
}
