//! Carries frames and relayed bytes between the gateways and the run.

use std::io::{self, ErrorKind};
use std::path::Path;
use std::time::Duration;
use std::{fs, mem};

use netlapse_agent::Order;
use netlapse_gateway::Gateway;
use netlapse_net::Plan;
use netlapse_outcome::{Ending, GatewayOutcome, Pace};
use netlapse_scenario::{NodeId, Scenario};
use netlapse_units::Time;

use crate::error::Error;
use crate::share::Share;
use crate::sim::Sim;
use crate::sink::layout::cannot_write;

/// Says where each gateway listens, from the moment that time runs.
const GATEWAY_LIST: &str = "gateways.txt";

/// The live side of the gateways. A checkpoint holds none of it.
pub struct Outside {
    gateways: Vec<Gateway>,
    /// For each, its place among the scenario's.
    numbers: Vec<usize>,
    /// For each, when the guest that holds the other halves of its flows booted.
    boots: Vec<Option<Time>>,
}

/// Refuses gateways in a run that real time does not govern.
pub fn check_pace(scenario: &Scenario, pace: Option<Pace>) -> Result<(), Error> {
    let (Some(gateway), None) = (scenario.gateways.iter().find(|it| !it.is_optional), pace) else {
        return Ok(());
    };
    Err(Error::Usage(format!(
        "the gateway `{}` needs real time: use `netlapse run` or `resume` with `--pace 1`",
        gateway.name
    )))
}

impl Outside {
    /// Opens those whose hosts the share holds.
    pub fn open(scenario: &Scenario, plan: &Plan, share: &Share) -> Result<Self, Error> {
        let all = 0..scenario.gateways.len();
        let numbers = Vec::from_iter(all.filter(|&it| share.holds(scenario.gateways[it].host)));
        let opened = (numbers.iter()).map(|&index| Gateway::open(scenario, plan, index));
        let gateways = opened
            .collect::<io::Result<_>>()
            .map_err(|it| match it.kind() {
                ErrorKind::InvalidInput => Error::Usage(it.to_string()),
                _ => it.into(),
            })?;
        Ok(Self {
            gateways,
            boots: vec![None; numbers.len()],
            numbers,
        })
    }

    pub fn is_empty(&self) -> bool {
        self.gateways.is_empty()
    }

    /// Whether anything that has been read has yet to enter.
    pub fn has_input(&self) -> bool {
        (self.gateways.iter()).any(|it| !(it.frames.is_empty() && it.pieces.is_empty()))
    }

    /// Each with its place among the scenario's.
    pub fn tallies(&self) -> Vec<(usize, GatewayOutcome)> {
        let tallies = self.gateways.iter().map(|it| it.tally.clone());
        self.numbers.iter().copied().zip(tallies).collect()
    }

    /// The tallies at the end of the run.
    pub fn finish(&mut self) -> Vec<(usize, GatewayOutcome)> {
        self.gateways.iter_mut().for_each(Gateway::finish);
        self.tallies()
    }

    /// Writes the frames that have been passed out.
    pub fn flush(&mut self) {
        self.gateways.iter_mut().for_each(Gateway::flush);
    }

    /// On the thread that will wait for them.
    pub fn start(&mut self, sim: &mut Sim<'_>) {
        netlapse_gateway::wake_promptly();
        sim.keep_relays();
        if !self.is_empty() && sim.scenario.gateways.iter().any(|it| it.replaces_host()) {
            sim.fleet.crew.mind_neighbours();
        }
        for (gateway, boot) in self.gateways.iter_mut().zip(&mut self.boots) {
            // A guest from a checkpoint may hold halves of flows that ended with the earlier run.
            gateway.reset();
            *boot = sim.state.hosts[gateway.host].life.on_since();
        }
    }

    pub fn announce(tallies: &[(usize, GatewayOutcome)], out: &Path) -> io::Result<()> {
        if tallies.is_empty() {
            return Ok(());
        }
        let line = |it: &GatewayOutcome| format!("{} {} {}\n", it.name, it.kind, it.at);
        let text: String = tallies.iter().map(|it| line(&it.1)).collect();
        let (partial, path) = (out.join(".gateways"), out.join(GATEWAY_LIST));
        let written = fs::write(&partial, text).and_then(|()| fs::rename(&partial, &path));
        written.map_err(cannot_write(&path))
    }

    pub fn wait(&self, sim: &Sim<'_>, timeout: Duration) {
        if !timeout.is_zero() {
            let heard = self.gateways.iter().filter(|it| has_room(sim, it.host));
            netlapse_gateway::wait(heard, timeout);
        }
    }

    pub fn read(&mut self, sim: &Sim<'_>) -> io::Result<()> {
        let mut heard = (self.gateways.iter_mut()).filter(|it| has_room(sim, it.host));
        heard.try_for_each(|it| it.read(sim.now))
    }

    /// Takes the frames of the replaced hosts before the next window can give them to a guest.
    pub fn pass_frames_out(&mut self, sim: &mut Sim<'_>, limit: Time) {
        for (gateway, &number) in self.gateways.iter_mut().zip(&self.numbers) {
            if sim.scenario.gateways[number].replaces_host() {
                let network = &mut sim.network;
                let horizon = network.horizon(gateway.host).max(network.common_horizon());
                network.deliver(gateway.host, horizon.min(limit), |delivery| {
                    gateway.write_frame(delivery.frame);
                    true
                });
                sim.reckon(&[gateway.host]);
            }
        }
    }

    pub fn pass_pieces_out(&mut self, sim: &mut Sim<'_>) {
        for (flow, piece) in sim.take_relays() {
            if let Ok(own) = self.numbers.binary_search(&flow.gateway) {
                self.gateways[own].write_piece(flow, piece);
            }
        }
    }

    /// Lets what has been read enter, while the whole world stands still.
    pub fn pass_in(&mut self, sim: &mut Sim<'_>) -> Result<(), Ending> {
        for (gateway, known) in self.gateways.iter_mut().zip(&mut self.boots) {
            let host = gateway.host;
            let boot = sim.state.hosts[host].life.on_since();
            if mem::replace(known, boot) != boot || boot.is_none() {
                gateway.reset();
            }
            for frame in gateway.frames.drain(..).filter(|_| boot.is_some()) {
                let sent = sim.network.send(host, 0, sim.now, &frame);
                sent.expect("the host has a link, and the frame is not late");
            }
            let mut pieces = mem::take(&mut gateway.pieces).into_iter();
            while boot.is_some() && has_room(sim, host) {
                let Some((flow, piece)) = pieces.next() else {
                    break;
                };
                sim.order(host, &Order::Relay(flow, piece))?;
            }
            // Hundreds of busy connections can bring more than an inbox holds.
            gateway.pieces.extend(pieces.filter(|_| boot.is_some()));
        }
        Ok(())
    }
}

/// A gateway is not read while its host, as when paused, leaves too much unread.
fn has_room(sim: &Sim<'_>, host: NodeId) -> bool {
    !sim.fleet.channels[host].inbox_is_crowded()
}
