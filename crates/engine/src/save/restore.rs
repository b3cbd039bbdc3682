//! Brings a checkpoint's guests back to life.

use std::collections::BTreeSet;
use std::fs::File;
use std::num::NonZeroUsize;
use std::os::unix::fs::FileExt;
use std::panic::resume_unwind;
use std::path::Path;
use std::sync::Arc;
use std::thread;

use netlapse_content::{Checkpoint, Image, Memory};
use netlapse_guest::{Disk, empty_ram};
use netlapse_outcome::Ending;
use netlapse_scenario::NodeId;

use super::blobs;
use super::files::{self, SavedEntry};
use super::resume::Resumption;
use crate::crew::no_thread;
use crate::sim::{Disks, Memories, Sim};
use crate::sink::layout::files_folder;

impl Resumption {
    /// Takes the place of [`Sim::start`], and puts the output so far into `out`.
    pub(crate) fn restore(
        &self,
        sim: &mut Sim<'_>,
        out: &Path,
        threads: NonZeroUsize,
    ) -> Result<(), Ending> {
        sim.rewind(self.snapshot.clone(), |sim, hosts| {
            let checkpoint = self.store.last()?;
            files::restore(out, &self.output, wanted(sim), &checkpoint, threads)?;
            Ok(Memories {
                disks: restore_disks(&checkpoint, sim, threads)?,
                rams: restore_rams(&checkpoint, hosts, threads)?,
            })
        })?;
        if self.branched {
            sim.amend(self.scenario.clone())?;
        }
        match self.reseeded {
            true => sim.reseed(self.scenario.seed),
            false => Ok(()),
        }
    }
}

/// Whether a share restores an entry of the output folder. Only the first has any but `/out`.
fn wanted(sim: &Sim<'_>) -> impl Fn(&SavedEntry) -> bool + use<> {
    let folder = |host: NodeId| files_folder("".as_ref(), &sim.scenario.nodes[host].name);
    let own: BTreeSet<_> = sim.hosts().into_iter().map(folder).collect();
    let is_first = sim.share.is_first();
    move |entry| is_first || entry.path().ancestors().any(|it| own.contains(it))
}

fn restore_disks(
    checkpoint: &Checkpoint<'_>,
    sim: &Sim<'_>,
    threads: NonZeroUsize,
) -> Result<Disks, Ending> {
    let (mut images, mut disks) = (Vec::new(), Vec::new());
    for (id, node, host) in sim.scenario.hosts() {
        if host.disk.is_some() && sim.share.holds(id) {
            let image = checkpoint.blob(&blobs::disk(&node.name))?;
            disks.push((id, Arc::new(Disk::blank(image.size)?)));
            images.push(image);
        }
    }
    checkpoint.unpack(&images, threads, |disk, address, bytes| {
        let written = disks[disk].1.file().write_all_at(bytes, address);
        let step = || format!("restore {}", images[disk].name);
        written.map_err(|cause| netlapse_content::Error::io(step(), cause))
    })?;
    Ok(disks.into_iter().collect())
}

fn restore_rams(
    checkpoint: &Checkpoint<'_>,
    hosts: &[NodeId],
    threads: NonZeroUsize,
) -> Result<Vec<File>, Ending> {
    let hosts: Vec<_> = hosts.iter().map(|&id| &checkpoint.hosts()[id]).collect();
    let cannot = |host: &Image, cause| {
        netlapse_content::Error::io(format!("restore the memory of host {}", host.name), cause)
    };
    // Clearing huge pages is work enough to share out.
    let make = |host: &&Image| {
        empty_ram(host.size, checkpoint.memory(host).extents()).map_err(|it| cannot(host, it))
    };
    let rams = thread::scope(|scope| -> Result<_, Ending> {
        let mut makers = Vec::new();
        for share in hosts.chunks(hosts.len().div_ceil(threads.get()).max(1)) {
            let work = || share.iter().map(make).collect::<Result<Vec<_>, _>>();
            let maker = thread::Builder::new().spawn_scoped(scope, work);
            makers.push(maker.map_err(no_thread)?);
        }
        let mut rams = Vec::new();
        for maker in makers {
            rams.extend(maker.join().unwrap_or_else(|panic| resume_unwind(panic))?);
        }
        Ok(rams)
    })?;
    checkpoint.unpack(&hosts, threads, |host, address, bytes| {
        let written = rams[host].write_all_at(bytes, address);
        written.map_err(|cause| cannot(hosts[host], cause))
    })?;
    Ok(rams)
}
