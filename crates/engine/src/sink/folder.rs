//! Writes a run's output to its folder.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use netlapse_net::Network;
use netlapse_scenario::{NodeId, Scenario};

use super::contract::{HostFile, Sampled, Sink};
use super::home::Home;
use super::layout::{cannot_write, host_folder, make_folder, stream_name};
use super::pcapng::{self, Content};
use super::spool::{FileId, Spool};
use super::{bursts, cells, samples};
use crate::jobs::{Work, command_name};
use crate::kinds::{any_measured, is_measured};

const CAPTURES: &str = "pcap";

#[derive(Debug)]
pub struct Folder {
    spool: Spool,
    hosts: Vec<HostFiles>,
    /// In the order of [`capturable`]; empty if none is captured.
    captures: Vec<Option<(FileId, Content)>>,
    samples: Option<(samples::Tables, [FileId; 2])>,
    cells: Option<(cells::Tables, [FileId; 2])>,
    date: i64,
    scratch: Vec<u8>,
}

#[derive(Debug)]
struct HostFiles {
    folder: PathBuf,
    log: FileId,
    bursts: Option<FileId>,
    streams: Vec<FileId>,
    /// The streams of commands, once they are written to.
    commands: BTreeMap<(usize, bool), FileId>,
}

impl Folder {
    /// The hosts' folders must exist. A file appears when it is first flushed. In a run that
    /// `is_resumed`, the files have their headers already.
    pub fn create(
        home: Arc<Home>,
        scenario: &Scenario,
        kernel: &str,
        is_resumed: bool,
    ) -> io::Result<Self> {
        let (out, top) = (home.path(), Path::new(""));
        let mut output = Self {
            spool: Spool::new(home),
            hosts: Vec::new(),
            captures: Vec::new(),
            samples: None,
            cells: None,
            date: scenario.date,
            scratch: Vec::new(),
        };
        for (_, node, host) in scenario.hosts() {
            let (folder, spool) = (host_folder(top, &node.name), &mut output.spool);
            let names = Work::all(host).map(Work::name);
            let names = names.flat_map(|name| [false, true].map(|it| stream_name(&name, it)));
            let bursts = is_measured(host).then(|| bursts::log_path(top, &node.name));
            output.hosts.push(HostFiles {
                commands: BTreeMap::new(),
                log: spool.add(folder.join("kernel.log")),
                bursts: bursts.map(|path| spool.add(path)),
                streams: names.map(|name| spool.add(folder.join(name))).collect(),
                folder,
            });
        }
        if any_measured(scenario) {
            let (file, header) = (bursts::header_path(&out), bursts::header(scenario, kernel));
            fs::write(&file, header).map_err(cannot_write(&file))?;
            output.spool.add(bursts::header_path(top));
        }
        if capturable(scenario).any(|(_, pcap, _)| pcap) {
            make_folder(&out.join(CAPTURES))?;
            output.start_captures(scenario)?;
        }
        if scenario.sample.is_some() {
            let files = output.start_tables(samples::FILES)?;
            output.samples = Some((samples::Tables::new(scenario), files));
        }
        if scenario.sample.is_some() && !scenario.atm.links.is_empty() {
            let files = output.start_tables(cells::FILES)?;
            output.cells = Some((cells::Tables::new(scenario), files));
        }
        if is_resumed {
            output.spool.discard();
        }
        Ok(output)
    }

    fn start_tables(&mut self, tables: [(&str, &str); 2]) -> io::Result<[FileId; 2]> {
        let files = tables.map(|(name, _)| self.spool.add(name.into()));
        for (file, (_, header)) in files.into_iter().zip(tables) {
            self.spool.append(file, header.as_bytes())?;
        }
        Ok(files)
    }

    fn start_captures(&mut self, scenario: &Scenario) -> io::Result<()> {
        for (name, pcap, content) in capturable(scenario) {
            let path = pcap.then(|| Path::new(CAPTURES).join(format!("{name}.pcapng")));
            let file = path.map(|path| self.spool.add(path));
            if let Some(file) = file {
                self.scratch.clear();
                pcapng::header(&mut self.scratch, name, content);
                self.spool.append(file, &self.scratch)?;
            }
            self.captures.push(file.map(|file| (file, content)));
        }
        Ok(())
    }

    fn take_captures(&mut self, network: &mut Network) -> io::Result<()> {
        let mut result = Ok(());
        if !self.captures.is_empty() {
            network.take_captures(|capture| {
                if let (Some((file, content)), Ok(())) = (self.captures[capture.link], &result) {
                    let stamp = capture.time.as_nanos().saturating_add_signed(self.date);
                    self.scratch.clear();
                    let (out, bytes) = (&mut self.scratch, capture.frame);
                    match content {
                        Content::Frames => pcapng::packet(out, stamp, bytes),
                        Content::Cells => pcapng::cell(out, stamp, capture.end, bytes),
                    }
                    result = self.spool.append(file, &self.scratch);
                }
            });
        }
        result
    }

    /// Writes the intervals that are over, and with `is_end` the last one too.
    fn take_samples(
        &mut self,
        network: &mut Network,
        progress: &mut samples::Progress,
        is_end: bool,
    ) -> io::Result<()> {
        while let Some((tables, files)) = &mut self.samples
            && let Some(sample) = network.take_sample(is_end)
        {
            if !tables.fill(&sample, progress) {
                network.stop_sampling();
                break;
            }
            for (&file, rows) in files.iter().zip(&tables.rows).filter(|it| !it.1.is_empty()) {
                self.spool.append(file, rows)?;
            }
        }
        Ok(())
    }

    /// Like [`Folder::take_samples`], for ATM.
    fn take_cell_samples(
        &mut self,
        network: &mut Network,
        progress: &mut samples::Progress,
        is_end: bool,
    ) -> io::Result<()> {
        while let Some((tables, files)) = &self.cells
            && let Some(sample) = network.take_cell_sample(is_end)
        {
            match tables.rows(&sample, progress) {
                Some(rows) => (0..2).try_for_each(|it| self.spool.append(files[it], &rows[it]))?,
                None => network.stop_cell_sampling(),
            }
        }
        Ok(())
    }
}

impl Sink for Folder {
    fn append(&mut self, host: NodeId, file: HostFile, bytes: &[u8]) -> io::Result<()> {
        let files = &mut self.hosts[host];
        let id = match file {
            HostFile::Log => files.log,
            HostFile::Bursts => files.bursts.expect("the host is measured"),
            HostFile::Stream(stream) => files.streams[usize::from(stream)],
            HostFile::Command { index, is_error } => {
                let name = || stream_name(&command_name(index), is_error);
                let add = || self.spool.add(files.folder.join(name()));
                *files.commands.entry((index, is_error)).or_insert_with(add)
            }
        };
        self.spool.append(id, bytes)
    }

    fn take_from(
        &mut self,
        network: &mut Network,
        [frames, cells]: &mut Sampled,
        is_end: bool,
    ) -> io::Result<()> {
        let captured = self.take_captures(network);
        self.take_cell_samples(network, cells, is_end)?;
        self.take_samples(network, frames, is_end).and(captured)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.spool.flush()
    }

    fn close(&mut self) -> io::Result<()> {
        self.spool.close()
    }

    fn files(&self) -> Vec<PathBuf> {
        self.spool.names().map(Path::to_owned).collect()
    }
}

/// The name of each link, radio, circuit and ATM link, and whether it is captured.
fn capturable(scenario: &Scenario) -> impl Iterator<Item = (&str, bool, Content)> {
    let links = scenario.links.iter().map(|it| (&*it.name, it.pcap));
    let radios = scenario.radios.iter().map(|it| (&*it.name, it.pcap));
    let circuits = scenario.atm.circuits.iter().map(|it| (&*it.name, it.pcap));
    let frames = links.chain(radios).chain(circuits);
    let cells = (scenario.atm.links.iter()).map(|it| (&*it.name, it.pcap, Content::Cells));
    (frames.map(|(name, pcap)| (name, pcap, Content::Frames))).chain(cells)
}
