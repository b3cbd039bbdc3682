//! Carries out a scenario's events. No horizon passes one, so each meets a world that has done
//! everything before its time and nothing else.

use std::borrow::Cow;

use netlapse_agent::{Change, Order};
use netlapse_net::Changes;
use netlapse_outcome::Ending;
use netlapse_scenario::{Action, Event, NodeId, Scenario};
use netlapse_units::Span;

use super::parts::Sim;
use crate::epoch::channel_time;
use crate::orders;

/// How many frames wait for a paused host, as in the receive ring of a virtual card.
const HELD_FRAMES: u32 = 256;

impl Sim<'_> {
    /// Takes on the events of this scenario with some added, none of them before now.
    pub fn amend(&mut self, amended: Scenario) {
        let state = &mut self.state;
        state.supervisor.expect_boots(&amended, state.events_done);
        self.amended = Cow::Owned(amended);
    }

    /// Carries out the events due now.
    pub fn take_events(&mut self) -> Result<(), Ending> {
        while self.next_event() <= self.now {
            self.take_event()?;
        }
        Ok(())
    }

    /// The same, for only the first of them.
    pub fn take_event(&mut self) -> Result<(), Ending> {
        let event = &self.amended.events[self.state.events_done].clone();
        assert!(event.at == self.now, "an event was passed over");
        self.state.events_done += 1;
        let changes = self.network.apply(event);
        let mut touched = self.act_on_hosts(event)?;
        self.pass_on(changes, &mut touched)?;
        self.reckon(&touched);
        Ok(())
    }

    /// Makes the network and the guests' kernels draw from the scenario's seed, which has been
    /// replaced. A host that is off does so when it boots.
    pub fn reseed(&mut self) -> Result<(), Ending> {
        self.network.reseed(self.scenario.seed);
        for host in self.hosts_on() {
            let seed = orders::host_seed(self.scenario, &self.scenario.nodes[host]);
            self.order(host, &Order::Reseed(seed))?;
        }
        Ok(())
    }

    /// Returns the hosts that it acted on.
    fn act_on_hosts(&mut self, event: &Event) -> Result<Vec<NodeId>, Ending> {
        match &event.action {
            Action::Crash(hosts) => {
                self.crash(hosts)?;
                self.tell_neighbours(hosts)
            }
            Action::Boot(hosts) => {
                self.boot_again(hosts)?;
                self.tell_neighbours(hosts)
            }
            Action::Pause { hosts, span } => self.pause(hosts, *span).map(|()| hosts.clone()),
            &Action::Clock {
                ref hosts,
                step,
                drift,
            } => {
                for &host in hosts {
                    self.change(host, Change::Clock { step, drift })?;
                }
                Ok(hosts.clone())
            }
            _ => Ok(Vec::new()),
        }
    }

    fn pass_on(&mut self, changes: Changes, touched: &mut Vec<NodeId>) -> Result<(), Ending> {
        for (host, port) in changes.ports {
            self.change_interface(host, port)?;
            touched.push(host);
        }
        for routes in changes.routes {
            let [removed, added] =
                [routes.removed, routes.added].map(|it| it.iter().map(orders::route).collect());
            self.change(routes.host, Change::Routes { removed, added })?;
            touched.push(routes.host);
        }
        touched.extend(changes.inboxes);
        Ok(())
    }

    /// A cable's carrier goes and comes with the power at its other end. Returns `hosts` and those
    /// that were told.
    fn tell_neighbours(&mut self, hosts: &[NodeId]) -> Result<Vec<NodeId>, Ending> {
        let (plan, mut touched) = (self.plan, hosts.to_vec());
        for own in hosts.iter().flat_map(|&host| plan.interfaces(host)) {
            let Some(peer) = self.host_across(own).filter(|it| !hosts.contains(it)) else {
                continue;
            };
            let theirs = plan.interfaces(peer).iter().find(|it| it.link == own.link);
            if let (Some(theirs), false) = (theirs, self.network.is_off(peer)) {
                self.change_interface(peer, theirs.port)?;
                touched.push(peer);
            }
        }
        Ok(touched)
    }

    fn change_interface(&mut self, host: NodeId, port: u16) -> Result<(), Ending> {
        let interface = Box::new(self.interface(host, port));
        self.change(host, Change::Interface(port, interface))
    }

    fn change(&mut self, host: NodeId, change: Change) -> Result<(), Ending> {
        self.order(host, &Order::Change(change))
    }

    /// Each guest moves its clock on in an empty turn, so its own RAM then holds the pause.
    fn pause(&mut self, hosts: &[NodeId], span: Span) -> Result<(), Ending> {
        let hosts = &self.share.of(hosts.iter().copied());
        let until = (self.now + span).min(self.scenario.until);
        for &host in hosts {
            let life = &mut self.state.hosts[host].life;
            if life.silent_until < self.now || life.silent_until == life.booted {
                life.room = HELD_FRAMES;
            }
            life.silent_until = until;
            let channel = &mut self.fleet.channels[host];
            channel.freeze_until(channel_time(until));
            channel.open(channel_time(self.now));
        }
        self.take_turns(hosts)
    }
}
