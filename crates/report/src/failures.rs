//! Says what went wrong in a run, and what may mend it.

use std::path::Path;

use crate::excerpt::{host_file, last_lines, tail};
use crate::text::count;
use crate::{Ending, ProcessSummary, Summary};

const SHOWN: usize = 5;
const STDERR_LINES: usize = 6;
/// Enough for a panic with its stack.
const LOG_LINES: usize = 60;
const STDERR_WIDTH: usize = 200;
/// What a shell exits with when it cannot find a program.
const NOT_FOUND: u8 = 127;

/// The text for standard error; empty if all went well. `out` is the output folder.
pub fn failures(summary: &Summary, out: &Path) -> String {
    let setups = summary.hosts.iter().filter_map(|host| {
        let problem = host.setup_problem.as_ref()?;
        let (_, errors) = problem.rsplit_once("; see ").unwrap_or_default();
        let (_, end) = end_of(&out.join(errors));
        Some(format!("error: {}: {problem}\n{end}", host.name))
    });
    let broken = summary.properties.iter().filter_map(|it| {
        let problem = it.problem.as_ref()?.replace(char::is_control, " ");
        Some(format!(
            "{}: {problem}\n",
            if it.ok { "note" } else { "error" }
        ))
    });
    let setups = setups.chain(broken);
    let processes = failed_processes(summary);
    let total = setups.clone().count() + processes.len();

    let explained = processes.iter().map(|process| explain(process, out));
    let mut text: String = setups.chain(explained).take(SHOWN).collect();
    if total > SHOWN {
        let more = count(total - SHOWN, "more failure", "more failures");
        text += &format!("... and {more}, listed in summary.json\n");
    }
    if let Some(error) = &summary.error {
        text += &format!("error: {error}\n");
    }
    text
}

/// The end of the kernel log of the host that a failed run's error names, as lines to follow that
/// error. It is for a run whose output in `out` will not be kept.
pub fn boot_log(summary: &Summary, out: &Path) -> String {
    let error = (summary.error.as_deref()).filter(|_| summary.ending == Ending::Failed);
    let named = error.and_then(|it| it.split_once("host ")?.1.split([':', ',']).next());
    let Some(host) = named.filter(|&name| summary.hosts.iter().any(|it| it.name == name)) else {
        return String::new();
    };
    let log = tail(&host_file(out, host, "kernel.log"));
    let lines = last_lines(&log, LOG_LINES, STDERR_WIDTH);
    match lines.is_empty() {
        true => String::new(),
        false => format!(
            "\n  the end of its kernel's log:\n  | {}",
            lines.join("\n  | ")
        ),
    }
}

/// Earliest first, since the first failure often causes the others.
fn failed_processes(summary: &Summary) -> Vec<&ProcessSummary> {
    let all = summary.processes.iter();
    let mut failed: Vec<_> = all.filter(|it| it.is_to_blame(summary.ending)).collect();
    let end = |it: &ProcessSummary| it.ended_seconds.unwrap_or(f64::INFINITY);
    failed.sort_by_key(|it| it.started_seconds.is_none());
    failed.sort_by(|a, b| end(a).total_cmp(&end(b)));
    failed
}

fn explain(process: &ProcessSummary, out: &Path) -> String {
    let ProcessSummary { host, name, .. } = process;
    let problem = process.problem.as_deref().unwrap_or_default();
    let mut text = format!("error: {host}.{name} {problem}\n");

    let (stderr, end) = end_of(&host_file(out, host, &format!("{name}.stderr")));
    text += &end;

    if process.exit == Some(NOT_FOUND) {
        text += "  hint: a program was not found. Hosts run this machine's programs, or their \
                 image's, with a fixed PATH: install it, give its full path, or set PATH \
                 under `env`\n";
    } else if process.ended_seconds.is_some() && ran_out_of_memory(host, &stderr, out) {
        text += &format!("  hint: {host} ran out of memory; raise its `memory`\n");
    }
    text
}

/// The tail of a standard error, and its last lines set out to follow a message.
fn end_of(path: &Path) -> (String, String) {
    let stderr = tail(path);
    let lines = last_lines(&stderr, STDERR_LINES, STDERR_WIDTH);
    let mut text = String::new();
    if !lines.is_empty() {
        text += &format!("  the end of {}:\n", path.display());
        text.extend(lines.iter().map(|line| format!("  | {line}\n")));
    }
    (stderr, text)
}

fn ran_out_of_memory(host: &str, stderr: &str, out: &Path) -> bool {
    ["Cannot allocate memory", "MemoryError", "std::bad_alloc"]
        .iter()
        .any(|sign| stderr.contains(sign))
        || tail(&host_file(out, host, "kernel.log")).contains("Out of memory")
}
