//! Brings the ranks' parts of a run together on rank 0, for a checkpoint or for the outcome.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::path::Path;

use netlapse_content::live::{Live, Query};
use netlapse_content::{self as content, Cluster, Saved, SpreadWriter};
use netlapse_net::Network;
use netlapse_outcome::Ending;
use serde_bytes::ByteBuf;

use super::freight::{self, Parcel};
use super::peers::Peers;
use crate::conduct::run::Run;
use crate::save::{Archive, SavedHost};
use crate::sim::{Sim, Snapshot, Used};
use crate::sink::layout::files_folder;
use crate::watch;

/// The store is an ordinary one on rank 0, or has a part on each rank.
impl Archive for Peers<'_> {
    fn gather(
        &mut self,
        sim: &mut Sim<'_>,
        used: Used,
    ) -> Result<Option<(Snapshot, Used)>, Ending> {
        self.compare_inputs()?;
        self.collect_files(sim)?;
        let own = sim.snapshot();
        let whole = self.collect_state(sim, own)?;
        let used = self.team.gather(used)?.into_iter().flatten();
        Ok(whole.map(|whole| (whole, used.collect())))
    }

    fn write(
        &mut self,
        store: &Path,
        images: &content::Snapshot<'_>,
        live: &mut Live,
        threads: NonZeroUsize,
    ) -> Result<Saved, Ending> {
        let writer = match &mut self.writer {
            Some(writer) => writer,
            none => none.insert(match &self.duties.store {
                Some((parts, copies)) => SpreadWriter::in_parts(self.team, store, parts, *copies)?,
                None => SpreadWriter::create(store, self.team.rank())?,
            }),
        };
        let hosts = self.scenario.hosts().map(|(id, node, _)| (&*node.name, id));
        let ids: BTreeMap<_, _> = hosts.collect();
        let saved = writer.save(self.team, live, images, |name| ids[name], threads)?;
        let answer = live.answer(self.team, &Query::default())?;
        let sharing = answer.unwrap_or_default().sharing;
        self.meter.costs.sharing.push((self.settled, sharing));
        Ok(saved)
    }
}

impl Peers<'_> {
    /// Agrees on how the run ended, and leaves rank 0 with all of it. The guests must be gone.
    pub(super) fn rejoin(
        &mut self,
        run: &mut Run<'_>,
        ran: Result<(), Ending>,
    ) -> Result<(), Ending> {
        let team = self.team;
        self.meter.stop(team);
        // Those that ran ahead of a failure keep their output, but the run counts only so far.
        run.sim.now = self.settled;
        let ran = team.together(ran);
        let collected = self.collect_all(run);
        let collected = team.together(collected);
        // Unlike machines explain any other failure.
        team.together(self.compare_inputs()).and(ran).and(collected)
    }

    fn collect_all(&mut self, Run { sim, effort, .. }: &mut Run<'_>) -> Result<(), Ending> {
        self.settle(sim, sim.now, true);
        self.collect_files(sim)?;
        sim.network.stop_sampling(|_| true);
        let mut own = sim.snapshot();
        for host in sim.hosts() {
            own.state.hosts[host].life.busy_earlier = sim.busy(host);
        }
        if let Some(whole) = self.collect_state(sim, own)? {
            sim.network = Network::restore(sim.scenario, sim.network.plan(), &whole.network)?;
            for (id, host) in (0..).zip(whole.state.hosts) {
                if !sim.share.holds(id) {
                    sim.state.hosts[id] = host;
                }
            }
        }
        (effort.watched.as_mut()).map_or(Ok(()), |it| watch::add_up(self.team, it))?;
        (self.meter).collect(self.team, sim.share.owners(), sim.scenario, effort)
    }

    /// Makes rank 0's output folder what a single process would have.
    fn collect_files(&mut self, sim: &mut Sim<'_>) -> Result<(), Ending> {
        self.trade(sim, sim.now)?;
        sim.report(false)?;
        sim.sink.flush()?;
        let (mut cargo, out) = (freight::no_cargo(self.team), self.home.path());
        for host in sim.hosts().into_iter().filter(|_| !sim.share.is_first()) {
            let files = files_folder("".as_ref(), &sim.scenario.nodes[host].name);
            cargo[0].extend(Parcel::tree(&out, &files)?);
        }
        freight::carry(self.team, cargo, &out)
    }

    /// Takes this rank's snapshot, and on rank 0 returns that of the whole run.
    fn collect_state(&self, sim: &Sim<'_>, mut own: Snapshot) -> Result<Option<Snapshot>, Ending> {
        let is_first = sim.share.is_first();
        let part = (!is_first).then(|| {
            let hosts = sim.hosts().into_iter().map(|id| {
                let host = SavedHost::from(own.state.hosts[id].clone());
                (id, host, ByteBuf::from(own.inboxes[id].clone()))
            });
            (Vec::from_iter(hosts), own.network.clone())
        });
        let mut networks = Vec::new();
        for (hosts, network) in self.team.gather(part)?.into_iter().flatten() {
            for (id, host, inbox) in hosts {
                (own.state.hosts[id], own.inboxes[id]) = (host.into(), inbox.into_vec());
            }
            networks.push(network);
        }
        if !is_first {
            return Ok(None);
        }
        own.network = sim.network.joined(sim.scenario, &networks)?.save();
        Ok(Some(own))
    }
}
