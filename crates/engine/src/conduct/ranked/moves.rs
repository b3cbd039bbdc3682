//! When nodes move to other ranks: at the times that the user gave, or by their load.

use netlapse_outcome::Ending;
use netlapse_scenario::NodeId;
use netlapse_units::Time;

use super::balance::Balancer;
use super::peers::Peers;
use crate::conduct::run::Run;
use crate::options::Duties;

pub struct Moves<'a> {
    planned: &'a [(Time, NodeId, usize)],
    balancer: Option<Balancer<'a>>,
}

impl<'a> Moves<'a> {
    pub fn new(duties: &'a Duties, start: Time) -> Self {
        Self {
            planned: &duties.moves,
            balancer: (duties.rebalances).then(|| Balancer::new(start, &duties.fixed)),
        }
    }

    /// No horizon may pass it.
    pub fn due(&self) -> Time {
        let planned = self.planned.first().map_or(Time::MAX, |it| it.0);
        planned.min(self.balancer.as_ref().map_or(Time::MAX, |it| it.due))
    }

    /// For when it is due. Returns whether any node may have moved. All ranks call this.
    pub fn take_turn(&mut self, peers: &mut Peers<'_>, run: &mut Run<'_>) -> Result<bool, Ending> {
        let now = run.sim.now;
        let (due, later) = (self.planned).split_at(self.planned.partition_point(|it| it.0 <= now));
        self.planned = later;
        if !due.is_empty() {
            let mut owners = run.sim.share.owners().to_vec();
            due.iter().for_each(|&(_, node, rank)| owners[node] = rank);
            peers.migrate(run, &owners, false)?;
        }
        if let Some(balancer) = self.balancer.as_mut().filter(|it| it.due <= now)
            && let Some(owners) = balancer.review(peers.team, &run.sim, peers.meter.loads())?
        {
            peers.migrate(run, &owners, true)?;
            balancer.rest();
            return Ok(true);
        }
        Ok(!due.is_empty())
    }
}
