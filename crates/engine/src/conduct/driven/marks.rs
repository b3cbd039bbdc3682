//! Keeps a whole run in memory at one instant, and goes back there.
//!
//! A host's RAM file and disk are used again, and only their pages that differ are written. Only
//! those are looked at that the guest has written, or in which the two instants differ.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::io;
use std::ops::Range;

use netlapse_guest::{Mapped, Pages};
use netlapse_outcome::Ending;
use netlapse_scenario::{NodeId, Scenario};

use super::kept_out::KeptOut;
use super::session::Session;
use crate::sim::{Memories, Sim, Snapshot};

/// It fits only the run that made it.
#[derive(Debug)]
pub struct Mark {
    snapshot: Snapshot,
    amended: Scenario,
    rams: BTreeMap<NodeId, Pages>,
    disks: BTreeMap<NodeId, Pages>,
    out: KeptOut,
}

impl Mark {
    /// The memory that it takes beyond its base.
    pub fn own_bytes(&self) -> usize {
        let all = self.rams.values().chain(self.disks.values());
        all.map(|it| it.own_bytes).sum::<usize>() + self.out.own_bytes
    }
}

impl Session<'_, '_> {
    /// It changes nothing. Pages that are as in `base` take no memory.
    pub fn mark(&mut self, base: Option<&Mark>) -> Result<Mark, Ending> {
        let (sim, none) = (&mut self.run.sim, Pages::default());
        let (mut free, home) = (sim.survey()?.free, self.run.home.path());
        let mut mark = Mark {
            snapshot: sim.snapshot(),
            amended: sim.amended().clone(),
            rams: BTreeMap::new(),
            disks: BTreeMap::new(),
            out: KeptOut::capture(&home, sim.scenario, base.map(|it| &it.out))?,
        };
        for host in sim.hosts_on() {
            let base = base.and_then(|it| it.rams.get(&host)).unwrap_or(&none);
            let pages = sim
                .fleet
                .mark(host, std::mem::take(&mut free[host]), base)?;
            mark.rams.insert(host, pages);
        }
        for (&host, disk) in &sim.fleet.disks {
            let base = base.and_then(|it| it.disks.get(&host)).unwrap_or(&none);
            let written = disk_writes(sim, host)?;
            let (disk, written) = match self.disks.entry(host) {
                Entry::Occupied(known) => (known.into_mut(), written),
                Entry::Vacant(new) => (new.insert(Mapped::new(disk.file().try_clone()?)?), None),
            };
            mark.disks
                .insert(host, disk.capture(written, Vec::new(), base)?);
        }
        Ok(mark)
    }

    /// What the run's sink was given stays as it is.
    pub fn rewind(&mut self, mark: &Mark) -> Result<(), Ending> {
        let (sim, disks, home) = (&mut self.run.sim, &mut self.disks, self.run.home.path());
        for (&host, pages) in &mark.rams {
            sim.fleet.reload(host, pages)?;
        }
        let recall = |sim: &Sim<'_>, _: &[NodeId]| {
            mark.out.restore(&home, sim.scenario)?;
            for (&host, disk) in disks {
                disk.restore(disk_writes(sim, host)?, &mark.disks[&host])?;
            }
            Ok(Memories {
                rams: Vec::new(),
                disks: sim.fleet.disks.clone(),
            })
        };
        sim.take_news();
        sim.rewind(mark.snapshot.clone(), recall)?;
        sim.amend(mark.amended.clone())
    }
}

/// Since the last call, if the host's kernel tells.
fn disk_writes(sim: &Sim<'_>, host: NodeId) -> io::Result<Option<Vec<Range<u64>>>> {
    let tells = sim.fleet.channels[host].tells_disk_writes();
    Ok(Some(sim.fleet.disks[&host].take_written()?).filter(|_| tells))
}
