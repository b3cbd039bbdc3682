//! Samples from running processes.

use std::collections::BTreeSet;
use std::num::NonZeroUsize;

use netlapse_content::{Error, Process, Table, scan};
use netlapse_units::Span;

use super::args::Arguments;
use super::series::Series;
use super::tracker::Tracker;
use crate::exit::Failure;
use crate::terminal::tell;

/// A process that ends or calls exec in the middle of a sample spoils it.
const RETRIES: usize = 3;

pub fn follow(
    arguments: &Arguments,
    threads: NonZeroUsize,
    tracker: &mut Tracker,
) -> Result<(), Failure> {
    let mut sampler = Sampler {
        arguments,
        threads,
        pids: arguments.pid.iter().copied().collect(),
    };
    let mut series = Series::start(arguments);
    // Here a missing process is a mistake; later it has merely ended.
    tracker.observe(Span::ZERO, sampler.sample()?)?;
    while let Some(time) = series.wait() {
        let tables = sampler.sample_survivors()?;
        if tables.is_empty() {
            break;
        }
        tracker.observe(time, tables)?;
    }
    Ok(())
}

struct Sampler<'a> {
    arguments: &'a Arguments,
    threads: NonZeroUsize,
    pids: BTreeSet<u32>,
}

impl Sampler<'_> {
    fn open(&self, pid: u32) -> Result<Process, Error> {
        Process::open(pid, self.arguments.mappings())
    }

    fn sample(&self) -> Result<Vec<(String, Table)>, Error> {
        let processes = self.pids.iter().map(|pid| self.open(*pid));
        let processes = processes.collect::<Result<Vec<_>, _>>()?;
        let tables = scan(&processes, self.arguments.block_size, self.threads)?;
        Ok(self.pids.iter().map(u32::to_string).zip(tables).collect())
    }

    fn sample_survivors(&mut self) -> Result<Vec<(String, Table)>, Error> {
        let mut retries = 0;
        loop {
            match self.sample() {
                Err(Error::NoProcess(pid))
                    if matches!(self.open(pid), Err(Error::NoProcess(_))) =>
                {
                    tell(&format!("note: process {pid} has ended\n"));
                    self.pids.remove(&pid);
                }
                Err(_) if retries < RETRIES => retries += 1,
                result => return result,
            }
        }
    }
}
