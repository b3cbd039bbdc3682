//! Refuses a scenario that is too big for this machine, and watches memory once it runs.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use netlapse_guest::Board;
use netlapse_guest::limits::{Limits, Memory, Room};
use netlapse_scenario::Scenario;

use crate::error::Error;
use crate::jobs::{MOST_JOBS, Work};
use crate::kinds::machines;
use crate::options::Options;
use crate::save::Resumption;
use crate::share::Share;

const MIB: u64 = 1 << 20;

/// How a message shows an amount.
const IN_MIB: (u64, &str) = (MIB, " MiB");
const PLAIN: (u64, &str) = (1, "");

/// The least that an idle host and a template take. A host that is saved shares no pages.
const MEMORY_PER_HOST: u64 = 5 * MIB / 4;
/// What the smallest program adds.
const MEMORY_FOR_WORK: u64 = 3 * MIB / 8;
const MEMORY_PER_SAVED_HOST: u64 = 5 * MIB;
const MEMORY_PER_TEMPLATE: u64 = 32 * MIB;

/// In one process.
pub const MOST_HOSTS: usize = 50_000;

/// A guest holds its programs' files open.
const OPEN_FILES: u64 = 128;

/// For the engine's own threads.
const SPARE_PROCESSES: u64 = 8;

pub struct MemoryWatch {
    memory: Memory,
    /// What guests could touch before the next look, and the summary needs.
    reserve: u64,
    /// What was free before the run, and the least that it takes.
    at_start: u64,
    least: u64,
}

impl MemoryWatch {
    /// Raises `peak` to what the run takes now.
    pub fn shortage(&self, peak: &AtomicU64) -> Option<String> {
        let Room { left, limit } = self.memory.room();
        peak.fetch_max(self.at_start.saturating_sub(left).max(self.least), Relaxed);
        let left_mib = left / MIB;
        (left < self.reserve)
            .then(|| format!("stopped for lack of memory: {left_mib} MiB is left of {limit}"))
    }
}

pub fn check(
    scenario: &Scenario,
    options: &Options,
    from: Option<&Resumption>,
) -> Result<MemoryWatch, Error> {
    let (share, machines) = (options.share(), machines(scenario));
    let hosts = share.of(0..scenario.host_count()).len();
    if hosts > MOST_HOSTS {
        return Err(Error::Usage(format!(
            "it would run {hosts} hosts, and the limit is {MOST_HOSTS} for one process: spread them over more ranks with `netlapse-mpi`"
        )));
    }
    if hosts + machines.len() >= Board::MOST_GUESTS {
        let (kinds, most) = (machines.len(), Board::MOST_GUESTS - 1);
        return Err(Error::Usage(format!(
            "it has {hosts} hosts of {kinds} kinds, and the limit is {most} of both together"
        )));
    }
    if options.duties.has_moves() && scenario.host_count() + machines.len() > Board::MOST_GUESTS {
        let most = Board::MOST_GUESTS - machines.len();
        return Err(Error::Usage(format!(
            "--migrate and --rebalance need a run of at most {most} hosts"
        )));
    }
    let guests = (scenario.host_count() + machines.len()).min(Board::MOST_GUESTS);
    let threads = (options.ranks.as_ref()).filter(|it| it.team.transport.is_one_process());
    let templates = machines.len() * threads.map_or(1, |it| it.team.transport.size());
    let share = threads.map_or(share, |_| Share::default());
    let own = || scenario.hosts().filter(|it| share.holds(it.0));
    let (hosts, mut working) = (own().count() as u64, 0);
    for (_, node, host) in own() {
        if Work::count(host) > MOST_JOBS {
            let name = &node.name;
            return Err(Error::Usage(format!(
                "host {name} has more than {MOST_JOBS} processes"
            )));
        }
        working += u64::from(Work::all(host).next().is_some());
    }

    let (limits, memory) = (Limits::raise(), Memory::find());
    let room = memory.room();
    let reserve = (room.left / 16).clamp(16 * MIB, 256 * MIB);
    let holds_rams = from.is_some() || options.holds_rams();
    let of_hosts = match holds_rams {
        true => hosts * MEMORY_PER_SAVED_HOST,
        false => hosts * MEMORY_PER_HOST + working * MEMORY_FOR_WORK,
    };
    let needed = of_hosts + templates as u64 * MEMORY_PER_TEMPLATE;
    let needed = needed.max(from.map_or(Ok(0), |from| from.memory(&share))?);
    let open_files = OPEN_FILES + if holds_rams { hosts } else { 0 };
    let largest_ram = machines
        .keys()
        .map(|it| it.machine.memory())
        .max()
        .unwrap_or(0);
    require(needed + reserve, &room, IN_MIB, "of memory")?;
    let processes = SPARE_PROCESSES + hosts;
    require(processes, &limits.processes, PLAIN, "processes")?;
    let disks = own().filter_map(|(.., host)| host.disk.as_ref());
    let disks: Vec<_> = disks.map(|disk| disk.size.bytes()).collect();
    let open_files = open_files + disks.len() as u64;
    require(open_files, &limits.open_files, PLAIN, "open files")?;
    let largest = Board::file_size(guests).max(largest_ram);
    require(largest, &limits.address_space, IN_MIB, "of address space")?;
    let largest = disks.into_iter().fold(largest, u64::max);
    require(largest, &limits.file_size, IN_MIB, "in one sparse file")?;
    Ok(MemoryWatch {
        memory,
        reserve,
        at_start: room.left,
        least: needed,
    })
}

/// Hosts that run in a process, or come to it.
#[derive(Debug, Clone, Copy)]
pub struct Tenants {
    pub hosts: u64,
    /// Their RAM files and disks.
    pub files: u64,
}

/// What a running process lacks for `new` hosts that hold `bytes`.
pub fn lack_for_arrivals(old: Tenants, new: Tenants, bytes: u64) -> Option<String> {
    let (limits, mut room) = (Limits::raise_beside(old.hosts), Memory::find().room());
    let files = OPEN_FILES + old.files + new.files;
    room.left -= room.left / 8;
    lack(bytes, &room, IN_MIB, "of memory")
        .or_else(|| lack(new.hosts, &limits.processes, PLAIN, "processes"))
        .or_else(|| lack(files, &limits.open_files, PLAIN, "open files"))
}

fn lack(needed: u64, room: &Room, (scale, unit): (u64, &str), what: &str) -> Option<String> {
    (needed > room.left).then(|| {
        let (needed, left, limit) = (needed.div_ceil(scale), room.left / scale, &room.limit);
        format!("at least {needed}{unit} {what}, and {limit} allows {left}{unit}")
    })
}

fn require(needed: u64, room: &Room, unit: (u64, &str), what: &str) -> Result<(), Error> {
    let refusal = |lack| Err(Error::Machine(format!("this scenario needs {lack}")));
    lack(needed, room, unit, what).map_or(Ok(()), refusal)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_names_the_need_and_the_limit() {
        let (left, limit) = (64 * MIB, "memory.max".to_owned());
        let ask = |needed| {
            require(
                needed,
                &Room {
                    left,
                    limit: limit.clone(),
                },
                IN_MIB,
                "of memory",
            )
        };
        assert!(ask(left).is_ok());
        assert_eq!(
            ask(left + 1).unwrap_err().to_string(),
            "this scenario needs at least 65 MiB of memory, and memory.max allows 64 MiB"
        );
    }

    #[test]
    fn a_shortage_is_noticed() {
        let watch = |reserve| MemoryWatch {
            memory: Memory::find(),
            reserve,
            at_start: 0,
            least: 7,
        };
        let peak = AtomicU64::new(0);
        assert_eq!((watch(0).shortage(&peak), peak.load(Relaxed)), (None, 7));
        assert!(
            watch(u64::MAX)
                .shortage(&peak)
                .unwrap()
                .contains("lack of memory")
        );
    }
}
