//! Keeps a whole run in memory at one instant, and goes back there.
//!
//! A host's RAM file and disk are used again, and only their pages that differ are written. Only
//! those are looked at that the guest has written, or in which the two instants differ. Its
//! processes are new, since all that they hold is rebuilt on demand.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::fs::File;
use std::io;
use std::ops::Range;

use netlapse_guest::{Mapped, Pages, Reader, empty_ram};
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
            let written = sim.fleet.written(host, Reader::Rewinding)?;
            if written.is_none() {
                // It may have booted on another file.
                self.frames.rams.remove(&host);
            }
            let ram = mapped(&mut self.frames.rams, host, || {
                sim.fleet.ram(host).try_clone()
            })?;
            let pages = ram.capture(written, std::mem::take(&mut free[host]), base)?;
            mark.rams.insert(host, pages);
        }
        for (&host, disk) in &sim.fleet.disks {
            let base = base.and_then(|it| it.disks.get(&host)).unwrap_or(&none);
            let is_known = self.frames.disks.contains_key(&host);
            let written = disk_writes(sim, host)?.filter(|_| is_known);
            let disk = mapped(&mut self.frames.disks, host, || disk.file().try_clone())?;
            mark.disks
                .insert(host, disk.capture(written, Vec::new(), base)?);
        }
        Ok(mark)
    }

    /// What the run's sink was given stays as it is.
    pub fn rewind(&mut self, mark: &Mark) -> Result<(), Ending> {
        let (sim, frames, home) = (&mut self.run.sim, &mut self.frames, self.run.home.path());
        sim.fleet.kill();
        let undo = |&host: &NodeId| Ok((host, sim.fleet.undo(host)?));
        let written: io::Result<BTreeMap<_, _>> = mark.rams.keys().map(undo).collect();
        let mut written = written?;
        let recall = |sim: &Sim<'_>, hosts: &[NodeId]| {
            mark.out.restore(&home, sim.scenario)?;
            for (&host, disk) in &mut frames.disks {
                disk.restore(disk_writes(sim, host)?, &mark.disks[&host])?;
            }
            let mut rams = Vec::new();
            for &host in hosts {
                let pages = &mark.rams[&host];
                let ram = mapped(&mut frames.rams, host, || empty_ram(pages.size, &[]))?;
                ram.restore(written.remove(&host).flatten(), pages)?;
                rams.push(ram.file().try_clone()?);
            }
            let disks = sim.fleet.disks.clone();
            Ok(Memories { rams, disks })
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

fn mapped(
    all: &mut BTreeMap<NodeId, Mapped>,
    host: NodeId,
    file: impl FnOnce() -> io::Result<File>,
) -> io::Result<&mut Mapped> {
    Ok(match all.entry(host) {
        Entry::Occupied(known) => known.into_mut(),
        Entry::Vacant(new) => new.insert(Mapped::new(file()?)?),
    })
}
