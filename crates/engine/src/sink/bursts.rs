//! The burst logs of a measured run.
//!
//! A host's log is bare `struct nl_burst`s, which its kernel reads back as they are. So the format's
//! version, and what a replay must have in common with the run, are in one file beside them.

use std::fs;
use std::path::{Path, PathBuf};

use netlapse_guest::layout::BURST_SIZE;
use netlapse_scenario::Scenario;

use super::layout::host_folder;
use crate::error::Error;
use crate::kinds::{any_measured, is_measured};

const FORMAT: u32 = 1;

const OTHER_KERNEL: &str = "; set NETLAPSE_KERNEL to the vmlinux that recorded it. Earlier kernels \
                            stay in the cache, each with its hash in the file `identity` beside it";

pub fn log_path(out: &Path, host: &str) -> PathBuf {
    host_folder(out, host).join("bursts")
}

pub fn header_path(out: &Path) -> PathBuf {
    out.join("bursts.txt")
}

pub fn header(scenario: &Scenario, kernel: &str) -> String {
    let (seed, date) = (scenario.seed, scenario.date);
    format!("format {FORMAT}\nkernel {kernel}\nseed {seed}\ndate {date}\n")
}

/// Refuses a recording that cannot fit, before any guest starts.
pub fn check_recording(folder: &Path, scenario: &Scenario, kernel: &str) -> Result<(), Error> {
    let refuse = |why: String| Error::Usage(format!("cannot replay {}: {why}", folder.display()));
    if !any_measured(scenario) {
        return Err(refuse(
            "no host has `cpu: measured`, so the seed alone repeats this run".into(),
        ));
    }
    let found = fs::read_to_string(header_path(folder))
        .map_err(|error| refuse(format!("it is not the output of a measured run: {error}")))?;
    let mut recorded = found.lines();
    for ours in header(scenario, kernel).lines() {
        let theirs = recorded.next().unwrap_or("nothing");
        if theirs != ours {
            let mend = match theirs.starts_with("kernel ") {
                true => OTHER_KERNEL,
                false => "",
            };
            return Err(refuse(format!(
                "it was recorded with {theirs}, and this run has {ours}{mend}"
            )));
        }
    }
    for (_, node, _) in scenario.hosts().filter(|(_, _, host)| is_measured(host)) {
        let name = &node.name;
        let log = fs::metadata(log_path(folder, name))
            .map_err(|error| refuse(format!("it has no bursts of host {name}: {error}")))?;
        if !log.len().is_multiple_of(BURST_SIZE as u64) {
            return Err(refuse(format!("the bursts of host {name} are cut short")));
        }
    }
    Ok(())
}
