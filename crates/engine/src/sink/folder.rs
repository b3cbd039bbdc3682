//! Writes a run's output to its folder.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use netlapse_agent::Journal;
use netlapse_net::{Network, Plan};
use netlapse_scenario::{NodeId, Scenario};

use super::bursts;
use super::captures::Captures;
use super::contract::{HostFile, Sampled, Sink};
use super::home::Home;
use super::layout::{cannot_write, host_folder, journal_name, stream_name};
use super::samples::Samples;
use super::spool::{FileId, Spool};
use crate::jobs::{Work, command_name};
use crate::kinds::{any_measured, is_measured};

pub struct Folder {
    spool: Spool,
    hosts: Vec<HostFiles>,
    captures: Captures,
    samples: Samples,
}

#[derive(Debug)]
struct HostFiles {
    folder: PathBuf,
    log: FileId,
    bursts: Option<FileId>,
    streams: Vec<FileId>,
    /// The history and the assertions.
    journals: [FileId; 2],
    /// The streams of commands, once they are written to.
    commands: BTreeMap<(usize, bool), FileId>,
}

impl Folder {
    /// The hosts' folders must exist. A file appears when it is first flushed. In a run that
    /// `is_resumed`, the files have their headers already.
    pub fn create(
        home: Arc<Home>,
        scenario: &Scenario,
        plan: &Plan,
        kernel: &str,
        is_resumed: bool,
    ) -> io::Result<Self> {
        let (out, top) = (home.path(), Path::new(""));
        let (mut spool, mut hosts) = (Spool::new(home), Vec::new());
        for (_, node, host) in scenario.hosts() {
            let folder = host_folder(top, &node.name);
            let names = Work::all(host).map(Work::name);
            let names = names.flat_map(|name| [false, true].map(|it| stream_name(&name, it)));
            let bursts = is_measured(host).then(|| bursts::log_path(top, &node.name));
            hosts.push(HostFiles {
                commands: BTreeMap::new(),
                log: spool.add(folder.join("kernel.log")),
                bursts: bursts.map(|path| spool.add(path)),
                streams: names.map(|name| spool.add(folder.join(name))).collect(),
                journals: [Journal::History, Journal::Assertions]
                    .map(|it| spool.add_optional(folder.join(journal_name(it)))),
                folder,
            });
        }
        if any_measured(scenario) {
            let (file, header) = (bursts::header_path(&out), bursts::header(scenario, kernel));
            fs::write(&file, header).map_err(cannot_write(&file))?;
            spool.add(bursts::header_path(top));
        }
        let captures = Captures::start(&out, &mut spool, scenario, plan)?;
        let samples = Samples::start(&mut spool, scenario, plan)?;
        if is_resumed {
            spool.discard();
        }
        Ok(Self {
            spool,
            hosts,
            captures,
            samples,
        })
    }
}

impl Sink for Folder {
    fn append(&mut self, host: NodeId, file: HostFile, bytes: &[u8]) -> io::Result<()> {
        let files = &mut self.hosts[host];
        let id = match file {
            HostFile::Log => files.log,
            HostFile::Bursts => files.bursts.expect("the host is measured"),
            HostFile::Stream(stream) => files.streams[usize::from(stream)],
            HostFile::Journal(journal) => files.journals[journal as usize],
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
        sampled: &mut Sampled,
        is_end: bool,
    ) -> io::Result<()> {
        let captured = self.captures.take_from(network, &mut self.spool);
        let written = (self.samples).take_from(network, &mut self.spool, sampled, is_end);
        written.and(captured)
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
