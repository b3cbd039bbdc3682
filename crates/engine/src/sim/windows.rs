//! Moves virtual time on, one conservative window after another.

use std::mem::take;

use netlapse_outcome::Ending;
use netlapse_scenario::NodeId;
use netlapse_units::{Span, Time};

use super::fault::Fault;
use super::parts::Sim;
use super::state::HostState;
use crate::epoch::{channel_time, scenario_time};
use crate::orders;
use crate::supervisor::Action;

/// Keeps the windows from passing their conductor's next stop.
#[derive(Debug, Clone, Copy)]
pub struct Brake {
    pub at: Time,
    /// The least time from a fact that is not yet known to the stop that it may cause.
    pub lead: Span,
}

impl Brake {
    pub fn at(at: Time) -> Self {
        let lead = Span::MAX;
        Self { at, lead }
    }

    pub fn no_later_than(self, time: Time) -> Self {
        let at = self.at.min(time);
        Self { at, ..self }
    }

    /// The earliest that the run can stop, if no fact comes before `now`.
    fn limit(self, now: Time) -> Time {
        self.at.min(now + self.lead)
    }
}

impl Sim<'_> {
    /// Skips to the next time that anything may happen. Returns false at the end of the run.
    pub fn advance(&mut self, brake: Brake) -> bool {
        self.note_deliveries();
        let supervisor = &self.state.supervisor;
        let wake = self.dues.earliest().min(supervisor.next_step());
        let first_fact = wake.min(self.network.earliest_arrival()).max(self.now);
        let (end, limit) = (supervisor.end(), supervisor.earliest_end(first_fact));
        let limit = limit.min(self.next_stop(brake, first_fact));
        self.now = self.network.advance(wake.min(limit), limit);
        self.note_deliveries();
        assert!(self.dues.earliest() >= self.now, "a host was passed over");
        self.now < end
    }

    /// Runs each host that is due as far as it safely can.
    pub fn window(&mut self, brake: Brake) -> Result<(), Ending> {
        self.supervise()?;
        let limit = self.limit(brake, self.now);
        let common = self.network.common_horizon().min(limit);
        let (mut due, edge) = (take(&mut self.due), self.splitter.cut(self.now, common));
        self.dues.before(edge, &mut due);
        for (position, &host) in due.iter().enumerate() {
            self.fleet.look_ahead(&due, position);
            let horizon = self.network.horizon(host).clamp(common, limit);
            let horizon = self.splitter.cut(self.dues.get(host), horizon);
            self.open(host, horizon)?;
        }
        // What has happened at this instant may yet wake a host, or have a driver stop.
        if let ([host], false) = (&due[..], self.stirred == self.now) {
            self.extend(*host, brake);
        }
        self.take_turns(&due)?;
        self.reckon(&due);
        self.due = due;
        Ok(())
    }

    /// A host that is due alone would have the next windows to itself too, for as long as it says
    /// nothing. So it may take them in this turn.
    fn extend(&mut self, host: NodeId, brake: Brake) {
        self.note_deliveries();
        let others = self.dues.earliest_but(host).min(self.network.next_event());
        let others = others.max(self.now);
        let reach = self.network.horizon_if_quiet(host, others);
        let reach = reach.min(self.network.next_delivery(host));
        let reach = (self.splitter).cut(self.now, reach.min(self.limit(brake, others)));
        let stride = self.network.lookahead().min(brake.lead);
        let stride = stride.min(self.state.supervisor.lead());
        self.fleet.channels[host].extend(channel_time(reach), stride.as_nanos());
    }

    /// How far hosts may run, the network aside, if no fact comes before `now`.
    fn limit(&self, brake: Brake, now: Time) -> Time {
        let supervised = self.state.supervisor.horizon(now);
        supervised.min(self.next_stop(brake, now))
    }

    /// The hosts that ran in the last window.
    pub fn ran(&self) -> &[NodeId] {
        &self.due
    }

    /// Nothing is due at the end, but each host's busy time and bursts must reach it too.
    pub fn last_window(&mut self) -> Result<(), Ending> {
        let all = self.hosts_on();
        for &host in &all {
            self.fleet.channels[host].open(channel_time(self.now));
        }
        self.take_turns(&all)?;
        self.flush_out(&all)
    }

    /// The first thing that a host or the network has to do.
    pub fn next_work(&mut self) -> Time {
        self.note_deliveries();
        self.dues.earliest().min(self.network.next_event())
    }

    /// The next event that is known. No horizon may pass it.
    pub fn next_event(&self) -> Time {
        let firing = self.state.supervisor.next_firing();
        self.next_listed().min(firing.map_or(Time::MAX, |it| it.0))
    }

    pub(super) fn next_listed(&self) -> Time {
        let next = self.amended.events.get(self.state.events_done);
        next.map_or(Time::MAX, |event| event.at)
    }

    /// Starts and stops the jobs that are due now.
    pub fn supervise(&mut self) -> Result<(), Ending> {
        if self.state.supervisor.next_step() <= self.now {
            self.stirred = self.now;
        }
        while let Some(action) = self.state.supervisor.take_action(self.now) {
            let (host, order) = match action {
                Action::Start { host, number } => {
                    (host, orders::start(&self.view, self.settings(host), number))
                }
                Action::Stop {
                    host,
                    number,
                    was_killed,
                } => (host, orders::stop(self.settings(host), number, was_killed)),
            };
            self.order(host, &order)?;
        }
        Ok(())
    }

    /// The earliest that the whole world may have to stand still, if no fact comes before `now`.
    fn next_stop(&self, brake: Brake, now: Time) -> Time {
        let firing = now + self.state.supervisor.shortest_fuse();
        self.next_event().min(brake.limit(now)).min(firing)
    }

    fn note_deliveries(&mut self) {
        (self.network).take_woken(|host, time| self.dues.bring_forward(host, time));
    }

    /// Readies a host's turn. It ends early if the frames before `horizon` crowd its inbox.
    fn open(&mut self, host: NodeId, mut horizon: Time) -> Result<(), Ending> {
        let channel = &mut self.fleet.channels[host];
        let HostState { life, pending, .. } = &mut self.state.hosts[host];
        let holding = self.network.holding(host);
        let (mut last, mut fits) = (None, true);
        self.network.deliver(host, horizon, |delivery| {
            let time = delivery.time;
            if last.replace(time).is_some_and(|last| last < time) && channel.inbox_is_crowded() {
                horizon = time;
                return false;
            }
            if holding.stop_by_address(delivery.frame, host) {
                pending.hold(delivery.port, delivery.frame);
                return true;
            }
            fits = !life.admits(time)
                || channel.push_frame(channel_time(time), delivery.port, delivery.frame);
            fits
        });
        channel.open(channel_time(horizon));
        if fits {
            return Ok(());
        }
        let fault = Fault::new("more than 32 MiB of frames reached it at one instant");
        Err(self.fleet.blame(host, fault.at(last)))
    }

    /// Works out afresh when these hosts are due.
    pub fn reckon(&mut self, hosts: &[NodeId]) {
        for &host in hosts {
            if !self.has_guest(host) {
                self.dues.set(host, Time::MAX);
                continue;
            }
            let timer = scenario_time(self.fleet.channels[host].next_due());
            let timer = timer.expect("a parked host has passed time zero");
            self.dues
                .set(host, timer.min(self.network.next_delivery(host)));
        }
    }
}
