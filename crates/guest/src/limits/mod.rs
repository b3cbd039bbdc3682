//! What this machine lets a run use.

mod memory;

use std::fs;
use std::path::{Path, PathBuf};

pub use memory::Memory;

/// How much of something is left, and what sets that bound, in words for a message.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Room {
    pub left: u64,
    pub limit: String,
}

impl Room {
    fn new(left: u64, limit: impl Into<String>) -> Self {
        let limit = limit.into();
        Self { left, limit }
    }
}

/// The tightest bounds on a run. Guests inherit them.
#[derive(Debug, Clone)]
pub struct Limits {
    pub processes: Room,
    pub open_files: Room,
    pub address_space: Room,
    pub file_size: Room,
}

impl Limits {
    /// Raises this process's soft limits as far as they go.
    pub fn raise() -> Self {
        Self::raise_beside(0)
    }

    /// The same, less the room of so many `guests` that already run.
    pub fn raise_beside(guests: u64) -> Self {
        survive_large_files();
        let own = Room::new(raise(libc::RLIMIT_NPROC), "`ulimit -u`");
        let system = ["pid_max", "threads-max"].into_iter().filter_map(|name| {
            let most = number(&Path::new("/proc/sys/kernel").join(name))?;
            Some(Room::new(most, format!("the sysctl kernel.{name}")))
        });
        let groups = own_cgroups("pids").into_iter().filter_map(|folder| {
            let (file, used) = (folder.join("pids.max"), folder.join("pids.current"));
            let left = number(&file)?.saturating_sub(number(&used)?);
            Some(Room::new(left, file.to_string_lossy()))
        });
        let mut in_all = system.fold(own, Room::min);
        in_all.left = in_all.left.saturating_sub(guests);
        Self {
            processes: groups.fold(in_all, Room::min),
            open_files: Room::new(raise(libc::RLIMIT_NOFILE), "`ulimit -n`"),
            address_space: Room::new(raise(libc::RLIMIT_AS), "`ulimit -v`"),
            file_size: Room::new(raise(libc::RLIMIT_FSIZE), "`ulimit -f`"),
        }
    }
}

/// Makes a write beyond `ulimit -f` an error that can be reported, rather than a fatal signal.
pub(crate) fn survive_large_files() {
    // SAFETY: ignoring a signal runs no code.
    unsafe { libc::signal(libc::SIGXFSZ, libc::SIG_IGN) };
}

fn raise(resource: libc::__rlimit_resource_t) -> u64 {
    let mut limit = libc::rlimit {
        rlim_cur: libc::RLIM_INFINITY,
        rlim_max: libc::RLIM_INFINITY,
    };
    // SAFETY: each call takes an `rlimit`.
    unsafe {
        libc::getrlimit(resource, &mut limit);
        limit.rlim_cur = limit.rlim_max;
        libc::setrlimit(resource, &limit);
        libc::getrlimit(resource, &mut limit);
    }
    limit.rlim_cur
}

/// `None` for a file that is missing or says `max`.
fn number(file: &Path) -> Option<u64> {
    fs::read_to_string(file).ok()?.trim().parse().ok()
}

fn own_cgroups(controller: &str) -> Vec<PathBuf> {
    let membership = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    cgroups(&membership, controller)
}

/// The folders that may limit a process: its groups and their ancestors, in both versions.
fn cgroups(membership: &str, controller: &str) -> Vec<PathBuf> {
    let mut folders = Vec::new();
    for line in membership.lines() {
        let mut fields = line.splitn(3, ':').skip(1);
        if let (Some(controllers), Some(group)) = (fields.next(), fields.next())
            && (controllers.is_empty() || controllers.split(',').any(|it| it == controller))
        {
            let mount = Path::new("/sys/fs/cgroup").join(controllers);
            let levels = Path::new(group.trim_start_matches('/')).ancestors();
            folders.extend(levels.map(|level| mount.join(level)));
        }
    }
    folders
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_level_of_a_controllers_groups_is_found() {
        let found = cgroups("8:pids:/p\n4:memory:/a/b\n0::/c\n", "memory");
        let expected = ["memory/a/b", "memory/a", "memory", "c", ""];
        assert_eq!(
            found,
            expected.map(|it| Path::new("/sys/fs/cgroup").join(it))
        );
    }
}
