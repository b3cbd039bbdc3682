//! Whether the programs in a terminal's foreground have nothing to do until a key is pressed.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::Path;

use rustix::process::{Pid, getpgid};

/// More than any program at a prompt waits for.
const MOST_FILES: u64 = 1024;

/// What a thread sleeps on.
#[derive(Debug, Default)]
struct Wait {
    key: bool,
    /// It may end with time alone.
    timed: bool,
    /// A socket or another terminal, behind which things take time.
    remote: bool,
}

/// Where a system call has the descriptors that it waits for.
#[derive(Debug, PartialEq, Eq)]
enum Files {
    None,
    One(u64),
    /// `select`'s sets for reading and writing, of this many bits.
    Sets([u64; 2], u64),
    /// This many `struct pollfd`.
    Array(u64, u64),
    Epoll(u64),
}

pub fn waits_for_key(group: Pid) -> bool {
    let pids = numbers_in("/proc").filter(|&pid| getpgid(Pid::from_raw(pid)) == Ok(group));
    let mut found = false;
    for pid in pids {
        let threads = numbers_in(format!("/proc/{pid}/task"));
        let waits: Option<Vec<_>> = threads.map(|thread| wait_of(pid, thread)).collect();
        let Some(waits) = waits else {
            return false;
        };
        // The timers of the program's other threads do not count: a runtime always has some.
        let reads = waits.iter().any(|it| it.key && !it.timed);
        if waits.iter().any(|it| it.remote || (it.timed && !reads)) {
            return false;
        }
        found |= reads;
    }
    found
}

fn numbers_in(folder: impl AsRef<Path>) -> impl Iterator<Item = i32> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

/// `None` for a thread that is running.
fn wait_of(pid: i32, thread: i32) -> Option<Wait> {
    let call = fs::read_to_string(format!("/proc/{pid}/task/{thread}/syscall")).ok()?;
    let (files, timed) = awaited(&call)?;
    let mut wait = Wait {
        timed,
        ..Wait::default()
    };
    for fd in descriptors(pid, &files)? {
        let target = fs::read_link(format!("/proc/{pid}/fd/{fd}")).unwrap_or_default();
        match target.to_str().unwrap_or_default() {
            "anon_inode:[timerfd]" => wait.timed = true,
            name if name.starts_with("socket:") || name.ends_with("/ptmx") => wait.remote = true,
            name => wait.key |= name.starts_with("/dev/pts/") || name == "/dev/tty",
        }
    }
    Some(wait)
}

/// What a system call, as `/proc` shows it, waits for, and whether it has a time limit.
fn awaited(call: &str) -> Option<(Files, bool)> {
    let mut words = call.split_whitespace();
    let number = words.next()?.parse().ok()?;
    let arguments = words.map(|word| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok());
    let mut arguments = arguments.chain(std::iter::repeat(Some(0)));
    let [a, b, c, d, e] = std::array::from_fn(|_| arguments.next().flatten().unwrap_or(0));
    let has_millis = |limit: u64| limit & 1 << 31 == 0;
    Some(match number {
        libc::SYS_read | libc::SYS_readv => (Files::One(a), false),
        libc::SYS_select | libc::SYS_pselect6 => (Files::Sets([b, c], a), e != 0),
        libc::SYS_poll => (Files::Array(a, b), has_millis(c)),
        libc::SYS_ppoll => (Files::Array(a, b), c != 0),
        libc::SYS_epoll_wait | libc::SYS_epoll_pwait => (Files::Epoll(a), has_millis(d)),
        libc::SYS_epoll_pwait2 => (Files::Epoll(a), d != 0),
        libc::SYS_futex => (Files::None, d != 0),
        // A process that has ended shows -1.
        -1 | libc::SYS_wait4 | libc::SYS_waitid | libc::SYS_pause | libc::SYS_rt_sigsuspend => {
            (Files::None, false)
        }
        libc::SYS_write
        | libc::SYS_writev
        | libc::SYS_recvfrom
        | libc::SYS_recvmsg
        | libc::SYS_sendto
        | libc::SYS_sendmsg
        | libc::SYS_accept
        | libc::SYS_accept4
        | libc::SYS_connect => (Files::One(a), true),
        _ => (Files::None, true),
    })
}

fn descriptors(pid: i32, files: &Files) -> Option<Vec<u64>> {
    let memory = |address: u64, size: u64| {
        let mut bytes = vec![0; usize::try_from(size).ok()?];
        if address != 0 {
            let memory = File::open(format!("/proc/{pid}/mem")).ok()?;
            memory.read_exact_at(&mut bytes, address).ok()?;
        }
        Some(bytes)
    };
    Some(match *files {
        Files::None => Vec::new(),
        Files::One(fd) => vec![fd],
        Files::Sets(_, count) | Files::Array(_, count) if count > MOST_FILES => return None,
        Files::Sets([reading, writing], count) => {
            let size = count.div_ceil(8);
            let sets = [memory(reading, size)?, memory(writing, size)?];
            let bytes = sets.iter().flat_map(|set| (0_u64..).step_by(8).zip(set));
            let bits = bytes.flat_map(|(first, &byte)| {
                (0..8_u64).filter_map(move |bit| (byte >> bit & 1 == 1).then_some(first + bit))
            });
            Vec::from_iter(bits.filter(|&fd: &u64| fd < count))
        }
        Files::Array(address, count) => {
            let entries = memory(address, 8 * count)?;
            let entries = entries.as_chunks().0.iter();
            Vec::from_iter(entries.map(|&entry| u64::from_le_bytes(entry) & u64::from(u32::MAX)))
        }
        Files::Epoll(fd) => {
            let lines = fs::read_to_string(format!("/proc/{pid}/fdinfo/{fd}")).ok()?;
            let watched = lines.lines().filter_map(|line| line.strip_prefix("tfd:"));
            Vec::from_iter(watched.filter_map(|rest| rest.split_whitespace().next()?.parse().ok()))
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_shows_its_files_and_its_time_limit() {
        for (call, files, timed) in [
            ("0 0x3 0x7f00 0x1 0x0 0x0 0x0\n", Files::One(3), false),
            (
                "270 0x1 0x70 0x0 0x0 0x0 0x7",
                Files::Sets([0x70, 0], 1),
                false,
            ),
            (
                "270 0x1 0x70 0x0 0x0 0x8 0x0",
                Files::Sets([0x70, 0], 1),
                true,
            ),
            ("7 0x70 0x4 0xffffffff 0x0", Files::Array(0x70, 4), false),
            ("281 0x5 0x70 0x400 0x64 0x0", Files::Epoll(5), true),
            ("61 0xffffffff 0x7f00 0xa 0x0 0x0", Files::None, false),
            ("230 0x0 0x0 0x70 0x0", Files::None, true),
        ] {
            assert_eq!(awaited(call), Some((files, timed)), "{call}");
        }
        assert_eq!(awaited("running\n"), None);
    }
}
