//! Draws a run's outcome from its state.

use netlapse_net::{PartTrail, Report};
use netlapse_outcome::{Effort, Ending, GatewayOutcome, HostOutcome, Outcome};
use netlapse_scenario::NodeId;
use netlapse_units::Span;

use super::fault::Fault;
use super::parts::Sim;
use crate::kinds::any_measured;

/// Keeps `/out` apart from the other sources of a host's digest.
const OUT: u64 = u64::MAX - 1;

impl Sim<'_> {
    pub fn outcome(
        &self,
        ending: Ending,
        gateways: Vec<GatewayOutcome>,
        effort: Effort,
    ) -> Outcome {
        let hosts = 0..self.scenario.host_count();
        let report = self.network.report(self.scenario);
        let trails = self.scenario.nodes.iter().zip(&self.state.hosts);
        let trails = trails.map(|(node, it)| PartTrail::new("host", &node.name, None, &it.trail));
        Outcome {
            virtual_time: self.now,
            digest: self.digest(&report),
            trails: trails.chain(report.trails).collect(),
            inputs: None,
            unrepeatable_because: self.unrepeatable_because(&ending, !gateways.is_empty()),
            processes: self.state.supervisor.outcomes(self.scenario, &ending),
            links: report.links,
            radios: report.radios,
            circuits: report.circuits,
            traffic: report.traffic,
            hosts: hosts.map(|id| self.host_outcome(id, &ending)).collect(),
            samples_stopped: self
                .state
                .sampled
                .values()
                .filter_map(|it| it.stopped)
                .min(),
            gateways,
            effort,
            ending,
        }
    }

    /// For a run that nothing has cut short.
    pub fn ending(&self) -> Ending {
        match self.state.supervisor.finished(self.now) {
            true => Ending::Finished,
            false => Ending::Until,
        }
    }

    /// Adds what each host has left in `/out` to its digest. The first share has all of that, once
    /// the guests are gone.
    pub fn digest_out(&mut self) -> Result<(), Ending> {
        if !self.state.digests_out || !self.share.is_first() {
            return Ok(());
        }
        for (id, node, _) in self.scenario.hosts() {
            let hash = self.folders.digest(&node.name).map_err(|error| {
                let fault = Fault::new(format!("cannot read its files in /out: {error}"));
                self.fleet.blame(id, fault)
            })?;
            if let Some(hash) = hash {
                self.state.hosts[id].digest(self.now, OUT, &hash.to_le_bytes());
            }
        }
        Ok(())
    }

    /// Parts go in name order, so the order in which the scenario lists them does not matter.
    fn digest(&self, report: &Report) -> String {
        let hosts = self.scenario.nodes.iter().zip(&self.state.hosts);
        let hosts = hosts.map(|(node, state)| ("host", &node.name, [state.digest, 0]));
        let media = (report.digests.iter()).map(|(kind, name, hashes)| (*kind, name, *hashes));
        let mut parts: Vec<_> = hosts.chain(media).collect();
        parts.sort_unstable();
        let mut hasher = blake3::Hasher::new();
        for (kind, name, [first, second]) in parts {
            hasher.update(format!("{kind} {name} {first:x} {second:x}\n").as_bytes());
        }
        hasher.finalize().to_hex().to_string()
    }

    fn unrepeatable_because(&self, ending: &Ending, has_gateways: bool) -> Vec<String> {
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
                has_gateways,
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
                let place = host.cut_places.get(&session);
                let place = place.map(|place| format!(", {place}")).unwrap_or_default();
                reasons.push(format!(
                    "a burst of {process} (`{command}`) was cut at `spin_limit`{place}"
                ));
            }
            reasons.extend(host.doubt.iter().map(|what| {
                let name = &self.scenario.nodes[id].name;
                format!("host {name} may have run an instruction that shows this machine: {what}")
            }));
        }
        reasons.dedup();
        reasons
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
