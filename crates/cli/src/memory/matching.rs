//! Samples from the processes that match a pattern, on the machines of all ranks.

use std::collections::BTreeSet;
use std::fs;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use netlapse_content::live::{Live, Look};
use netlapse_content::{Cluster, Error, Process};
use netlapse_units::Span;
use regex::bytes::Regex;

use super::answers::{Answers, query};
use super::args::Arguments;
use super::report::Report;
use super::series::Series;
use crate::exit::{Failure, Status};
use crate::terminal::tell;

/// A host's number has the machine's first rank above the bits of a process's.
const PID_BITS: usize = 22;

/// Only rank 0 gets the report, and its flags hold. All ranks call this.
pub fn follow<C: Cluster>(
    cluster: &C,
    arguments: &Arguments,
    pattern: &Regex,
    threads: NonZeroUsize,
) -> Result<Option<Report>, Failure>
where
    Failure: From<C::Error>,
{
    let mut watcher = Watcher {
        machine: Machine::find(cluster)?,
        live: Live::new(arguments.block_size),
        forbidden: BTreeSet::new(),
        arguments,
        pattern,
        threads,
    };
    let (query, leads) = (query(arguments), cluster.rank() == 0);
    let (mut answers, mut series) = (Answers::new(arguments), Series::start(arguments));
    let (mut next, mut is_first) = (Some(Span::ZERO), true);
    while let Some(time) = next {
        let forbidden = watcher.scan()?;
        watcher.live.publish(cluster)?;
        let forbidden = cluster.gather(forbidden)?.concat();
        next = None;
        if let Some(answer) = watcher.live.answer(cluster, &query)? {
            match (answer.hosts.is_empty() && is_first, forbidden.first()) {
                (true, Some(why)) => return Err(Status::Machine.because(why)),
                (true, None) => {
                    return Err(Status::Usage.because(format!("no process matches `{pattern}`")));
                }
                (false, _) => (forbidden.iter()).for_each(|it| tell(&format!("note: {it}\n"))),
            }
            if !answer.hosts.is_empty() {
                answers.observe(time, answer)?;
                next = series.wait();
            }
        }
        (next, is_first) = (cluster.share(next)?[0], false);
    }
    Ok(answers.report().filter(|_| leads))
}

/// The ranks that see the same processes deal them out.
struct Machine {
    name: String,
    ranks: Vec<usize>,
    own: usize,
    /// Their processes and those that started them, whose command lines hold the pattern itself.
    ours: BTreeSet<u32>,
}

impl Machine {
    fn find<C: Cluster>(cluster: &C) -> Result<Self, C::Error> {
        let read =
            |name| fs::read_to_string(format!("/proc/sys/kernel/{name}")).unwrap_or_default();
        let space = fs::read_link("/proc/self/ns/pid").unwrap_or_default();
        let line = std::iter::successors(Some(std::process::id()), |&pid| parent(pid));
        let identity = (read("random/boot_id"), space);
        let own = (identity.clone(), read("hostname"), Vec::from_iter(line));
        let mut all = Vec::from_iter(cluster.share(own)?.into_iter().enumerate());
        all.retain(|(_, it)| it.0 == identity);
        Ok(Self {
            name: all[0].1.1.trim().to_owned(),
            ranks: all.iter().map(|it| it.0).collect(),
            own: cluster.rank(),
            ours: all.into_iter().flat_map(|it| it.1.2).collect(),
        })
    }

    /// This rank's processes whose name or command line matches, in order.
    fn processes(&self, pattern: &Regex) -> Result<BTreeSet<u32>, Error> {
        let entries = fs::read_dir("/proc").map_err(|cause| Error::io("list /proc", cause))?;
        let pids = entries.filter_map(|it| it.ok()?.file_name().to_str()?.parse::<u32>().ok());
        let is_own = |pid: &u32| self.ranks[*pid as usize % self.ranks.len()] == self.own;
        let pids = pids.filter(is_own).filter(|it| !self.ours.contains(it));
        let matches = |pid: &u32| {
            let read = |name| fs::read(in_proc(*pid, name)).unwrap_or_default();
            let mut line = read("cmdline");
            line.iter_mut()
                .filter(|it| **it == 0)
                .for_each(|it| *it = b' ');
            // A kernel thread has no command line.
            !line.is_empty()
                && [line, read("comm")]
                    .iter()
                    .any(|it| pattern.is_match(it.trim_ascii()))
        };
        Ok(pids.filter(matches).collect())
    }
}

fn in_proc(pid: u32, name: &str) -> PathBuf {
    format!("/proc/{pid}/{name}").into()
}

fn parent(pid: u32) -> Option<u32> {
    let status = fs::read(in_proc(pid, "status")).ok()?;
    let mut lines = status.split(|&it| it == b'\n');
    let line = lines.find_map(|it| it.strip_prefix(b"PPid:"))?;
    str::from_utf8(line)
        .ok()?
        .trim()
        .parse()
        .ok()
        .filter(|&it| it > 0)
}

struct Watcher<'a> {
    machine: Machine,
    live: Live,
    /// The processes that the user has been told are left out.
    forbidden: BTreeSet<u32>,
    arguments: &'a Arguments,
    pattern: &'a Regex,
    threads: NonZeroUsize,
}

impl Watcher<'_> {
    /// Gives the reason for each process that is newly left out.
    fn scan(&mut self) -> Result<Vec<String>, Error> {
        let (mut found, mut reasons) = (BTreeSet::new(), Vec::new());
        for pid in self.machine.processes(self.pattern)? {
            let host = self.machine.ranks[0] << PID_BITS | pid as usize;
            match self.scan_one(host, pid) {
                Ok(()) => drop(found.insert(host)),
                Err(Error::NoProcess(_)) => {}
                Err(why @ Error::NotAllowed(_)) => {
                    let why = format!("on {}, {why}", self.machine.name);
                    reasons.extend(self.forbidden.insert(pid).then_some(why));
                }
                Err(error) => return Err(error),
            }
        }
        self.live.retain(|host| found.contains(&host));
        Ok(reasons)
    }

    fn scan_one(&mut self, host: usize, pid: u32) -> Result<(), Error> {
        let name = format!("{}:{pid}", self.machine.name);
        let look = Look {
            host,
            name: Some(&name),
            memory: &Process::open(pid, self.arguments.mappings())?,
            written: None,
        };
        self.live.scan(&[look], self.threads)
    }
}
