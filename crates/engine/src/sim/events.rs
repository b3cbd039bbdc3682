//! Carries out a scenario's events. No horizon passes one, so each meets a world that has done
//! everything before its time and nothing else.

use std::borrow::Cow;

use netlapse_agent::{Change, Order};
use netlapse_net::Changes;
use netlapse_outcome::Ending;
use netlapse_scenario::{Action, Event, NodeId, Scenario};
use netlapse_units::Span;

use super::parts::Sim;
use super::ready::Patterns;
use crate::epoch::channel_time;
use crate::orders;

/// How many frames wait for a paused host, as in the receive ring of a virtual card.
const HELD_FRAMES: u32 = 256;

impl Sim<'_> {
    /// Takes on the events of this scenario with some added, none of them before now.
    pub fn amend(&mut self, amended: Scenario) -> Result<(), Ending> {
        if amended.triggers != self.amended.triggers {
            self.patterns = Patterns::new(&amended).map_err(Ending::Refused)?;
        }
        self.amended = Cow::Owned(amended);
        self.expect_events();
        Ok(())
    }

    fn expect_events(&mut self) {
        let state = &mut self.state;
        (state.supervisor).expect_events(&self.amended, state.events_done, self.now);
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
        if self.next_listed() > self.now {
            self.fire();
        }
        self.narrow();
        let event = &self.amended.events[self.state.events_done].clone();
        assert!(event.at == self.now, "an event was passed over");
        self.state.events_done += 1;
        self.stirred = self.now;
        let changes = self.network.apply(event);
        let mut touched = self.act_on_hosts(event)?;
        self.pass_on(changes, &mut touched)?;
        self.reckon(&touched);
        Ok(())
    }

    /// Puts the events of the trigger that is due among the others.
    fn fire(&mut self) {
        let supervisor = &mut self.state.supervisor;
        let (now, trigger, watch) = supervisor.next_firing().expect("one is due");
        supervisor.fuses[trigger].is_spent = true;
        let Scenario {
            events, triggers, ..
        } = self.amended.to_mut();
        let place = triggers[trigger].place;
        for (later, action) in triggers[trigger].watches[watch].actions.clone() {
            let at = now + later;
            let index = events.partition_point(|it| it.at <= at);
            events.insert(index, Event { at, place, action });
        }
        self.expect_events();
    }

    /// Takes the hosts that it does not fit out of the next event. Without triggers, the loader has.
    fn narrow(&mut self) {
        if self.amended.triggers.is_empty() {
            return;
        }
        let is_off = |id: &NodeId| self.network.is_off(*id);
        match &mut self.amended.to_mut().events[self.state.events_done].action {
            Action::Boot(hosts) => hosts.retain(is_off),
            Action::Crash(hosts)
            | Action::Pause { hosts, .. }
            | Action::Clock { hosts, .. }
            | Action::Exec { hosts, .. } => hosts.retain(|id| !is_off(id)),
            _ => return,
        }
        self.expect_events();
    }

    /// Makes the network and the guests' kernels draw from another seed. A host that is off does so
    /// when it boots.
    pub fn reseed(&mut self, seed: u64) -> Result<(), Ending> {
        self.network.reseed(seed);
        for host in self.hosts_on() {
            let seed = orders::host_seed(seed, &self.scenario.nodes[host]);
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
            Action::Heal | Action::Unblock(_) => self.release_frames(),
            action => self.act_within(action).map(|()| Vec::new()),
        }
    }

    /// For the actions that only give agents orders.
    fn act_within(&mut self, action: &Action) -> Result<(), Ending> {
        match action {
            Action::Kill {
                processes,
                signal,
                restart,
            } => (processes.iter()).try_for_each(|&it| self.kill(it, *signal, *restart)),
            Action::Disk { hosts, .. }
            | Action::Corrupt { hosts, .. }
            | Action::Schedule { hosts, .. } => {
                hosts.iter().try_for_each(|&id| self.harm(id, action))
            }
            Action::Reseed(seed) => self.reseed(*seed),
            Action::Exec { hosts, command } => {
                hosts.iter().try_for_each(|&id| self.exec(id, command))?;
                self.expect_events();
                Ok(())
            }
            Action::Cancel(hosts) => hosts.iter().try_for_each(|&id| self.cancel(id)),
            _ => Ok(()),
        }
    }

    /// Delivers the frames that no block holds any longer. Returns the hosts that had any.
    fn release_frames(&mut self) -> Result<Vec<NodeId>, Ending> {
        let mut hosts = self.hosts_on();
        hosts.retain(|&it| !self.state.hosts[it].pending.frames.is_empty());
        for &host in &hosts {
            let (barriers, state) = (self.network.holding(host), &mut self.state.hosts[host]);
            let (channel, pending) = (&mut self.fleet.channels[host], &mut state.pending);
            for (port, frame) in pending
                .frames
                .extract_if(.., |it| !barriers.stop_by_address(&it.1, host))
            {
                pending.frame_bytes -= frame.len();
                // An inbox that is full loses them, as a ring would.
                let _ = state.life.admits(self.now)
                    && channel.push_frame(channel_time(self.now), port, &frame);
            }
        }
        Ok(hosts)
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
            let until = until.max(life.silent_until);
            life.silent_until = until;
            let channel = &mut self.fleet.channels[host];
            channel.freeze_until(channel_time(until));
            channel.open(channel_time(self.now));
        }
        self.take_turns(hosts)
    }
}
