//! What the user reads when a run ends.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use netlapse_outcome::LinkOutcome;
use netlapse_report::{Ending, HostSummary, ProcessSummary, Summary, closing_table, failures};

fn process(host: &str, exit: u8) -> ProcessSummary {
    ProcessSummary {
        host: host.to_owned(),
        name: "job".to_owned(),
        started_seconds: Some(0.0),
        ended_seconds: Some(2.5),
        exit: Some(exit),
        ok: exit == 0,
        problem: (exit != 0).then(|| format!("exited with {exit}")),
        ..ProcessSummary::default()
    }
}

fn summary(processes: Vec<ProcessSummary>) -> Summary {
    let hosts = processes.iter().map(|it| HostSummary {
        name: it.host.clone(),
        ..HostSummary::default()
    });
    let links = processes.iter().map(|it| LinkOutcome {
        name: format!("{}-lan", it.host),
        from: it.host.clone(),
        to: "lan".to_owned(),
        packets: 10,
        bytes: 15_140,
        dropped: u64::from(!it.ok),
        marked: 0,
        collisions: 0,
    });
    Summary {
        ending: Ending::Finished,
        virtual_seconds: 3.0,
        wall_seconds: 0.1,
        workers: 1,
        digest: Some("abc".to_owned()),
        hosts: hosts.collect(),
        links: links.collect(),
        processes,
        ..Summary::new("test", 7)
    }
}

fn write(out: &Path, host: &str, name: &str, text: &str) {
    let folder = out.join("hosts").join(host);
    fs::create_dir_all(&folder).unwrap();
    fs::write(folder.join(name), text).unwrap();
}

#[test]
fn a_small_run_is_shown_in_full() {
    let out = tempfile::tempdir().unwrap();
    let out = out.path();
    write(out, "a", "job.stdout", "first\n50%\rdone\x07\n\n");
    let summary = summary(vec![process("a", 0), process("b", 1)]);
    let expected = "\
process  result          started    ended  last output
a.job    ok                  0 s  2.500 s  done
b.job    FAILED: exit 1      0 s  2.500 s

link   direction  packets     bytes  dropped
a-lan  a > lan         10  15.14 kB        0
b-lan  b > lan         10  15.14 kB        1

finished after 3.000 s of virtual time, in 100.0 ms (30x real time; 2 hosts, 1 worker)
seed 7, digest abc
";
    let table = closing_table(&summary, &BTreeMap::new(), out);
    assert_eq!(table, format!("{expected}output in {}\n", out.display()));
    assert_eq!(failures(&summary, out), "error: b.job exited with 1\n");
}

#[test]
fn thousands_of_hosts_fit_a_screen_and_failures_stay_in_view() {
    let names: Vec<_> = (1..=2_000).map(|i| format!("node{i}")).collect();
    let mut processes: Vec<_> = names.iter().map(|name| process(name, 0)).collect();
    processes[1_500] = process("node1501", 9);
    let run = summary(processes);
    let out = Path::new("absent.out");

    let group = names.iter().map(|name| (name.as_str(), "node")).collect();
    assert!(closing_table(&run, &group, out).contains("node.job (1999)"));
    for groups in [group, BTreeMap::new()] {
        let table = closing_table(&run, &groups, out);
        assert!(table.lines().count() < 35, "{table}");
        assert!(table.contains("node1501.job") && table.contains("node1501-lan"));
    }

    let text = failures(
        &summary(names.iter().map(|it| process(it, 1)).collect()),
        out,
    );
    assert!(text.ends_with("and 1995 more failures, listed in summary.json\n"));
    assert_eq!(text.lines().count(), 6);
}

#[test]
fn failures_show_stderr_and_a_hint() {
    let out = tempfile::tempdir().unwrap();
    let out = out.path();
    let noise = "noise\n".repeat(100_000);
    write(
        out,
        "a",
        "job.stderr",
        &format!("{noise}sh: 1: ipref3: not found\n"),
    );
    write(
        out,
        "b",
        "kernel.log",
        "Out of memory: Killed process 20 (job)\n",
    );
    let mut earlier = process("b", 137);
    earlier.ended_seconds = Some(1.0);

    let text = failures(&summary(vec![process("a", 127), earlier]), out);
    assert!(text.starts_with("error: b.job exited with 137\n  hint: b ran out of memory"));
    assert!(text.contains("  | sh: 1: ipref3: not found\n  hint: a program was not found"));
    assert!(text.lines().count() < 15, "{text}");
}

#[test]
fn a_process_is_not_blamed_for_the_run_stopping_under_it() {
    let mut unfinished = process("a", 1);
    (unfinished.exit, unfinished.ended_seconds) = (None, None);
    let mut summary = summary(vec![unfinished]);
    let out = Path::new("absent.out");

    summary.end(netlapse_outcome::Ending::Until);
    assert!(failures(&summary, out).contains("a.job"));
    assert!(summary.repeatable);

    summary.end(netlapse_outcome::Ending::Failed(
        "b: kernel panic".to_owned(),
    ));
    assert_eq!(failures(&summary, out), "error: b: kernel panic\n");
    assert!(!summary.repeatable);
}
