//! Crashes, and the boots after them.

use netlapse_agent::{Order, Past};
use netlapse_guest::{Body, Record};
use netlapse_outcome::Ending;
use netlapse_scenario::NodeId;
use netlapse_units::{Time, derive_seed};

use super::fault::Fault;
use super::parts::Sim;
use super::startup::CLONE_AT;
use crate::epoch::channel_time;
use crate::orders;
use crate::sink::HostFile;

impl Sim<'_> {
    pub(super) fn crash(&mut self, all: &[NodeId]) -> Result<(), Ending> {
        let hosts = &self.share.of(all.iter().copied());
        self.flush_out(hosts)?;
        for &host in hosts {
            self.fleet.switch_off(host);
            self.fleet.channels[host].vacate();
            self.folders.tidy(&self.scenario.nodes[host].name);
            let busy = self.busy(host);
            let state = &mut self.state.hosts[host];
            state.life.busy_earlier = busy;
            (state.life.silent_until, state.life.room) = (Time::MAX, 0);
            let now = self.now;
            self.split().1.enter_crash(host, now);
            self.note_in_log(host, "crash")?;
        }
        self.state.supervisor.crash(all, self.now);
        Ok(())
    }

    /// Each core's nanoseconds of work since time zero, over all boots.
    pub fn busy(&self, host: NodeId) -> Vec<u64> {
        let state = &self.state.hosts[host];
        if !self.has_guest(host) {
            return state.life.busy_earlier.clone();
        }
        let cores = self.fleet.channels[host].busy().enumerate();
        let own = |(core, total): (usize, u64)| {
            let before = state.busy_before.get(core).unwrap_or(&total);
            let earlier = state.life.busy_earlier.get(core).unwrap_or(&0);
            total.saturating_sub(*before).saturating_add(*earlier)
        };
        cores.map(own).collect()
    }

    /// A new clone spends its second of set-up cut off from the world, so that it is ready at the
    /// event's very time, as the first was at time zero.
    pub(super) fn boot_again(&mut self, all: &[NodeId]) -> Result<(), Ending> {
        let hosts = &self.share.of(all.iter().copied());
        self.make_images_again()?;
        let (origin, ready) = (self.now.as_nanos(), channel_time(self.now));
        for &host in hosts {
            self.note_in_log(host, "boot")?;
            let life = &mut self.state.hosts[host].life;
            (life.boots, life.booted, life.silent_until) = (life.boots + 1, self.now, self.now);
            let configure = self.configure_again(host)?;
            self.fleet.channels[host].restart(origin);
            self.order_set_up(host, origin + CLONE_AT, &configure)?;
            self.fleet.channels[host].open(ready);
        }
        self.launch_clones(hosts)?;
        let (fleet, mut ledger) = self.split();
        let mut enter = |host, record: Record<'_>| match record.body {
            Body::Frame { .. } => Ok(()),
            body => ledger.enter(host, Record { time: ready, body }),
        };
        fleet.take_turns(hosts, &mut enter)?;
        hosts.iter().try_for_each(|&it| self.check_set_up(it))?;
        let supervisor = &mut self.state.supervisor;
        supervisor.boot(self.scenario, all, self.now);
        Ok(())
    }

    pub(super) fn host_across(&self, interface: &netlapse_net::Interface) -> Option<NodeId> {
        let peer = self.scenario.links.get(interface.link)?.ends[1 - interface.end];
        (peer < self.scenario.host_count()).then_some(peer)
    }

    /// A host's interface as it is now.
    pub(super) fn interface(&self, host: NodeId, port: u16) -> netlapse_agent::Interface {
        let (network, own) = (&self.network, self.plan.interfaces(host));
        let own = &own[usize::from(port)];
        let mut card = network.card(host, port);
        card.carrier &= !self.host_across(own).is_some_and(|it| network.is_off(it));
        orders::interface(own, &card)
    }

    fn configure_again(&self, id: NodeId) -> Result<Order, Ending> {
        let (scenario, plan) = (self.scenario, self.network.plan());
        let mut order = orders::configure(scenario, plan, &self.view, id, self.settings(id));
        let Order::Configure(host) = &mut order else {
            unreachable!("it is that order");
        };
        for (own, interface) in plan.interfaces(id).iter().zip(&mut host.interfaces) {
            if own.link < scenario.links.len() {
                *interface = self.interface(id, own.port);
            }
        }
        let identity = &mut host.identity;
        identity.calendar = identity
            .calendar
            .saturating_add_unsigned(self.now.as_nanos());
        identity.until -= self.now.as_nanos();

        let (name, life) = (&scenario.nodes[id].name, &self.state.hosts[id].life);
        let out = self.folders.list(name).map_err(|error| {
            let fault = Fault::new(format!("cannot read its earlier files in /out: {error}"));
            self.fleet.blame(id, fault.at(Some(self.now)))
        })?;
        host.past = Some(Past {
            seed: derive_seed(self.seed(), &format!("host/{name}/boot/{}", life.boots)),
            bursts: life.bursts,
            out,
        });
        Ok(order)
    }

    fn note_in_log(&mut self, host: NodeId, what: &str) -> Result<(), Ending> {
        let line = format!("netlapse: {what} at {}\n", self.now);
        Ok(self.sink.append(host, HostFile::Log, line.as_bytes())?)
    }
}
