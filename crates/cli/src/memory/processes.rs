//! Samples from running processes.

use std::collections::BTreeSet;
use std::num::{NonZeroU64, NonZeroUsize};
use std::thread::sleep;
use std::time::{Duration, Instant};

use netlapse_content::{Error, Mappings, Process, Table, scan};
use netlapse_units::Span;

use super::args::Arguments;
use super::tracker::Tracker;
use crate::exit::{Failure, Status};
use crate::signals::{CONTROL, catch_interruptions};
use crate::terminal::tell;

/// How soon a wait notices Ctrl-C.
const NAP: Duration = Duration::from_millis(50);
/// A process that ends or calls exec in the middle of a sample spoils it.
const RETRIES: usize = 3;

pub fn follow(
    arguments: &Arguments,
    threads: NonZeroUsize,
    tracker: &mut Tracker,
) -> Result<Status, Failure> {
    let mut sampler = Sampler {
        arguments,
        threads,
        pids: arguments.pid.iter().copied().collect(),
    };
    if arguments.every.is_some() {
        catch_interruptions();
    }
    let start = Instant::now();
    // Here a missing process is a mistake; later it has merely ended.
    tracker.observe(Span::ZERO, sampler.sample()?)?;
    let Some(every) = arguments.every else {
        return Ok(Status::Success);
    };
    let mut due = Duration::ZERO;
    for _ in 1..arguments.count.map_or(u64::MAX, NonZeroU64::get) {
        due = start
            .elapsed()
            .max(due + Duration::from_nanos(every.as_nanos()));
        while start.elapsed() < due && !CONTROL.is_interrupted() {
            sleep(due.saturating_sub(start.elapsed()).min(NAP));
        }
        if CONTROL.is_interrupted() {
            return Ok(Status::Interrupted);
        }
        let millis = start.elapsed().as_millis().try_into().unwrap_or(u64::MAX);
        let tables = sampler.sample_survivors()?;
        if tables.is_empty() {
            break;
        }
        tracker.observe(Span::from_millis(millis), tables)?;
    }
    Ok(Status::Success)
}

struct Sampler<'a> {
    arguments: &'a Arguments,
    threads: NonZeroUsize,
    pids: BTreeSet<u32>,
}

impl Sampler<'_> {
    fn open(&self, pid: u32) -> Result<Process, Error> {
        if self.arguments.writable {
            Process::open(pid, Mappings::Writable)
        } else {
            Process::open(pid, Mappings::Readable)
        }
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
