//! The limits that bound how large a scenario can be.

use std::fs;

use rustix::process::{Resource, getrlimit};

use super::finding::Finding;
use super::finding::Verdict::Note;

/// Linux's default.
const MAPPINGS: u64 = 65_530;
/// Enough files or processes for a few thousand hosts.
const PLENTY: u64 = 16_384;

pub(super) fn examine() -> Vec<Finding> {
    let hard = |resource| getrlimit(resource).maximum;
    let soft = |resource| getrlimit(resource).current;
    let processes = [
        hard(Resource::Nproc),
        sysctl("kernel/pid_max"),
        number("/sys/fs/cgroup/pids.max"),
    ];
    vec![
        at_least(
            "vm.max_map_count",
            sysctl("vm/max_map_count"),
            MAPPINGS,
            "large processes run slowly or fail: sudo sysctl vm.max_map_count=1048576",
        ),
        at_least(
            "open files",
            hard(Resource::Nofile),
            PLENTY,
            "too few for thousands of hosts: raise the hard limit, `ulimit -Hn`",
        ),
        at_least(
            "processes",
            processes.into_iter().flatten().min(),
            PLENTY,
            "too few for thousands of hosts: raise `ulimit -u`, kernel.pid_max or the container's limit",
        ),
        at_least(
            "address space",
            soft(Resource::As),
            u64::MAX,
            "each guest process maps all its host's memory: ulimit -v unlimited",
        ),
        at_least(
            "file size",
            soft(Resource::Fsize),
            u64::MAX,
            "a host's memory is one file, so it cannot be larger: ulimit -f unlimited",
        ),
        Finding::ok("memory overcommit").needs(
            sysctl("vm/overcommit_memory") != Some(2),
            Note,
            "it is off, so fewer hosts fit: sudo sysctl vm.overcommit_memory=0",
        ),
    ]
}

fn at_least(name: &str, limit: Option<u64>, wanted: u64, advice: &str) -> Finding {
    match limit {
        Some(limit) => Finding::ok(format!("{name}: {limit}")).needs(limit >= wanted, Note, advice),
        None => Finding::ok(format!("{name}: no limit")),
    }
}

fn sysctl(name: &str) -> Option<u64> {
    number(&format!("/proc/sys/{name}"))
}

fn number(path: &str) -> Option<u64> {
    fs::read_to_string(path).ok()?.trim().parse().ok()
}
