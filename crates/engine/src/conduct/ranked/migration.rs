//! Moves nodes to other ranks, at an instant before which all have done everything.
//!
//! Pages travel by a service command. No rank changes anything until all has arrived, so after a
//! failure the run is still whole where it was.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;
use std::thread;

use netlapse_content::live::{Command, Layout, Live, Look, Transfer};
use netlapse_content::{self as content, Cluster, SparseFile};
use netlapse_guest::{Disk, cpu, empty_ram, lay_out};
use netlapse_outcome::{Ending, Migration};
use netlapse_scenario::NodeId;
use serde_bytes::ByteBuf;

use super::freight::{self, Parcel};
use super::peers::Peers;
use crate::conduct::preflight::{Tenants, lack_for_arrivals};
use crate::conduct::run::Run;
use crate::kinds::is_measured;
use crate::save::SavedHost;
use crate::share::Share;
use crate::sim::{Arrival, Sim};
use crate::sink::layout::{files_folder, make_folder};
use crate::sink::{HostFolders, bursts};
use crate::team::Team;
use crate::tracking::Rams;

/// In the page index, a disk has its host's number and this.
const DISK: usize = 1 << 26;

/// A node, and the ranks that it leaves and goes to.
type Move = (NodeId, usize, usize);

/// What has come to this rank, by host, and what this rank has counted.
#[derive(Default)]
struct Rebuilt {
    rams: BTreeMap<NodeId, File>,
    disks: BTreeMap<NodeId, Arc<Disk>>,
    pages: u64,
    pages_sent: u64,
}

impl Peers<'_> {
    /// Gives each node its rank in `owners`. If a rank lacks the room, that is a failure unless
    /// the migration `is_optional`. All ranks call this.
    pub(super) fn migrate(
        &mut self,
        run: &mut Run<'_>,
        owners: &[usize],
        is_optional: bool,
    ) -> Result<(), Ending> {
        let (team, began, sent) = (self.team, cpu::clock(), self.team.bytes_sent());
        let moves = (0..).zip(run.sim.share.owners()).zip(owners);
        let moves = moves.map(|((node, &from), &to)| (node, from, to));
        let moves: Vec<Move> = moves.filter(|(_, from, to)| from != to).collect();
        let hosts = &moves[..moves.partition_point(|it| it.0 < self.scenario.host_count())];
        if moves.is_empty() {
            return Ok(());
        }
        // A host's earlier output must reach rank 0 before its later.
        self.trade(&mut run.sim, self.settled)?;
        run.sim.report(false)?;
        self.pass_inputs(hosts)?;
        let mut rebuilt = match self.move_pages(run, hosts)? {
            Ok(rebuilt) => rebuilt,
            Err(_) if is_optional => return Ok(()),
            Err(shortage) => return Err(Ending::Failed(shortage)),
        };
        let sim = &mut run.sim;
        self.move_files(sim, hosts)?;
        let arrivals = self.move_states(sim, hosts, &mut rebuilt)?;
        let parts = team.gather((team.rank() > 0).then(|| sim.network.save()))?;
        let parts = Vec::from_iter(parts.into_iter().flatten());
        let whole = (team.rank() == 0).then(|| sim.network.joined(sim.scenario, &parts));
        let whole = team.follow(whole.transpose()?.map(|it| it.save()))?;
        let share = Share::part(owners, team.rank(), team.size());
        sim.reshare(share, &whole.expect("rank 0 has it"), arrivals)?;
        self.clear_files(hosts)?;

        let own = (rebuilt.pages, rebuilt.pages_sent, team.bytes_sent() - sent);
        let all = team.share(own)?;
        let name = |node: NodeId| self.scenario.nodes[node].name.clone();
        run.effort.migrations.push(Migration {
            virtual_seconds: sim.now.as_secs_f64(),
            hosts: hosts.iter().map(|it| name(it.0)).collect(),
            to: hosts.iter().map(|it| it.2).collect(),
            pages: all.iter().map(|it| it.0).sum(),
            pages_sent: all.iter().map(|it| it.1).sum(),
            bytes_sent: all.iter().map(|it| it.2).sum(),
            sources: (0..all.len()).filter(|&rank| all[rank].1 > 0).collect(),
            wall_seconds: (sim.fleet.crew.end_pause() - began).as_secs_f64(),
        });
        Ok(())
    }

    /// This rank's hosts that move, each with where to.
    fn leaving(&self, hosts: &[Move]) -> Vec<(NodeId, usize)> {
        let own = hosts.iter().filter(|it| it.1 == self.team.rank());
        own.map(|&(host, _, to)| (host, to)).collect()
    }

    /// A guest goes on using the files that it has opened, so its new machine must have them too.
    fn pass_inputs(&self, hosts: &[Move]) -> Result<(), Ending> {
        let leaving = self.leaving(hosts);
        let (rank, why) = match self.trade_inputs(|to| leaving.iter().any(|it| it.1 == to))? {
            Some(unlike) => unlike,
            None => return Ok(()),
        };
        Err(Ending::Refused(format!(
            "it cannot take hosts from rank {rank}, whose files differ (first those, then its own):\n  {why}"
        )))
    }

    /// The inner error says which rank lacks the room, and is the same on all.
    fn move_pages(
        &self,
        run: &mut Run<'_>,
        hosts: &[Move],
    ) -> Result<Result<Rebuilt, String>, Ending> {
        let (team, sim, tracker) = (self.team, &mut run.sim, &run.tracker);
        let (survey, mut leaving) = (sim.survey()?, self.leaving(hosts));
        let (rams, mut pages) = (Rams::of(sim), tracker.pages());
        let disks = sim.fleet.disks.clone();
        let mut memories = rams.memories(survey)?;
        let tenants = Tenants {
            hosts: memories.len() as u64,
            files: (memories.len() + disks.len()) as u64,
        };
        if run.watch.is_on() || hosts.iter().any(|it| it.2 == team.rank()) {
            tracker.scan_all(&mut pages, sim, &memories)?;
        } else {
            // The other hosts only help, which they can with stale tables too.
            let is_known = |&host: &NodeId| pages.live.table(host).is_some();
            let mut wanted = Vec::from_iter(memories.keys().copied().filter(|it| !is_known(it)));
            wanted.extend(leaving.iter().map(|it| it.0));
            wanted.sort_unstable();
            let is_wanted = |host| wanted.binary_search(&host).is_ok();
            tracker.scan(&mut pages, sim, &memories, is_wanted)?;
        }
        for (host, to) in leaving.clone() {
            if let Some(disk) = disks.get(&host) {
                memories.insert(DISK + host, Box::new(SparseFile::new(disk.file(), [])?));
                leaving.push((DISK + host, to));
            }
        }
        let command = Command {
            memories: memories.iter().map(|(&id, it)| (id, &**it as _)).collect(),
            serviced: leaving.iter().map(|it| it.0).collect(),
            is_current: true,
            threads: tracker.threads,
        };
        let live = &mut pages.live;
        let rebuilt = tracker.unpinned(|| rebuild(team, live, &command, &leaving, tenants))?;
        live.retain(|id| id < DISK);
        Ok(rebuilt)
    }

    /// What hosts have in `/out`, and the bursts that they replay.
    fn move_files(&self, sim: &Sim<'_>, hosts: &[Move]) -> Result<(), Ending> {
        let (team, out, nodes) = (self.team, self.home.path(), &self.scenario.nodes);
        let mut cargo = freight::no_cargo(team);
        for (host, to) in self.leaving(hosts) {
            let files = files_folder("".as_ref(), &nodes[host].name);
            cargo[to].extend(Parcel::tree(&out, &files)?);
        }
        freight::carry(team, cargo, &out)?;

        let Some(recording) = self.home.replay() else {
            return Ok(());
        };
        let log = |host: NodeId| self.home.recording(&nodes[host].name).unwrap_or_default();
        let mut wishes = vec![Vec::new(); team.size()];
        for &(host, from, _) in hosts.iter().filter(|it| it.2 == team.rank()) {
            wishes[from]
                .extend((is_measured(sim.settings(host)) && !log(host).exists()).then_some(host));
        }
        let parcel = |host: NodeId| {
            let name = bursts::log_path(Path::new(""), &nodes[host].name);
            Parcel::file(log(host), &name, None)
        };
        let cargo = team.trade(wishes)?.into_iter();
        let cargo = cargo.map(|hosts| hosts.into_iter().map(parcel).collect());
        freight::carry(team, cargo.collect::<Result<_, _>>()?, &recording)
    }

    /// Rank 0 keeps its copies, since its folder is the run's. A template may need the empty folder.
    fn clear_files(&self, hosts: &[Move]) -> Result<(), Ending> {
        for (host, _) in self.leaving(hosts).iter().filter(|_| self.team.rank() > 0) {
            let folder = self.home.out(&self.scenario.nodes[*host].name);
            // What cannot be removed is only clutter.
            let _ = fs::remove_dir_all(&folder);
            make_folder(&folder)?;
        }
        Ok(())
    }

    fn move_states(
        &self,
        sim: &mut Sim<'_>,
        hosts: &[Move],
        rebuilt: &mut Rebuilt,
    ) -> Result<Vec<Arrival>, Ending> {
        let mut states = vec![Vec::new(); self.team.size()];
        for (host, to) in self.leaving(hosts) {
            let inbox = ByteBuf::from(sim.fleet.channels[host].unread());
            states[to].push((host, SavedHost::from(sim.state.hosts[host].clone()), inbox));
        }
        let states = self.team.trade(states)?.into_iter().flatten();
        let arrivals = states.map(|(host, state, inbox)| Arrival {
            host,
            state: state.into(),
            inbox: inbox.into_vec(),
            ram: rebuilt.rams.remove(&host),
            disk: rebuilt.disks.remove(&host),
        });
        Ok(arrivals.collect())
    }
}

fn rebuild(
    team: &Team,
    live: &mut Live,
    command: &Command<'_>,
    leaving: &[(usize, usize)],
    tenants: Tenants,
) -> Result<Result<Rebuilt, String>, Ending> {
    let disks = command.memories.range(DISK..).map(|(&host, &memory)| Look {
        host,
        name: None,
        memory,
        written: None,
    });
    live.refresh(team, &Vec::from_iter(disks), command.threads)?;
    let layout = Layout::exchange(team, live, leaving)?;
    let mut shortages = team
        .share(shortage(&layout, tenants, team.rank()))?
        .into_iter();
    if let Some(shortage) = shortages.find_map(|it| it) {
        return Ok(Err(shortage));
    }
    let mut rebuilt = Rebuilt::default();
    for (&id, (size, _)) in &layout.arrivals {
        match id.checked_sub(DISK) {
            Some(host) => drop(rebuilt.disks.insert(host, Arc::new(Disk::blank(*size)?))),
            None if *size > 0 => drop(rebuilt.rams.insert(id, empty_ram(*size, &[])?)),
            None => {}
        }
    }
    let write = |id: usize, address, bytes: &[u8]| {
        let file = match id.checked_sub(DISK) {
            Some(host) => rebuilt.disks[&host].file(),
            None => &rebuilt.rams[&id],
        };
        let written = file.write_all_at(bytes, address);
        written.map_err(|cause| content::Error::io("rebuild a host's memory", cause))
    };
    let layout = &layout;
    let rams = Vec::from_iter(&rebuilt.rams);
    let threads = thread::available_parallelism().map_or(1, usize::from);
    let done = thread::scope(|scope| {
        // Clearing huge pages can take longer than the wire does. They only add speed, so it may fail.
        for some in rams.chunks(rams.len().div_ceil(threads).max(1)) {
            let _ = thread::Builder::new().spawn_scoped(scope, move || {
                some.iter().try_for_each(|(id, ram)| {
                    let (size, filled) = &layout.arrivals[id];
                    lay_out(ram, *size, filled)
                })
            });
        }
        command.run(team, live, &mut Transfer { layout, write })
    })?;
    let tables = leaving.iter().filter_map(|it| live.table(it.0));
    rebuilt.pages = tables.map(|it| it.pages.len() as u64).sum();
    rebuilt.pages_sent = done.pages_sent;
    Ok(Ok(rebuilt))
}

fn shortage(layout: &Layout, old: Tenants, rank: usize) -> Option<String> {
    let extents = layout.arrivals.values().flat_map(|it| &it.1);
    let bytes = extents.map(|it| it.end - it.start).sum();
    let hosts = layout.arrivals.keys().filter(|&&id| id < DISK).count();
    let new = Tenants {
        hosts: hosts as u64,
        files: layout.arrivals.len() as u64,
    };
    let lack = lack_for_arrivals(old, new, bytes).filter(|_| hosts > 0)?;
    Some(format!(
        "rank {rank} cannot take its new hosts: it needs {lack}"
    ))
}
