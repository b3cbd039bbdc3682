//! `netlapse memory DIR`, on a store with planted sharing.

use std::fs;
use std::num::NonZeroUsize;
use std::process::{Command, Output};

use netlapse_content::{Bytes, FOLDER, Hash, Snapshot, Writer};
use netlapse_units::Time;
use serde_json::{Value, json};
use tempfile::TempDir;

/// Each page is filled with one byte. At 20 s, `web2` has changed a page and `db` is down.
fn run() -> TempDir {
    let run = tempfile::tempdir().unwrap();
    let mut writer = Writer::create(&run.path().join(FOLDER)).unwrap();
    let early: [(_, &[u8]); 3] = [
        ("web1", &[1, 1, 2, 3]),
        ("web2", &[1, 2, 4, 0]),
        ("db", &[2, 5, 5, 5]),
    ];
    let late = [early[0], ("web2", &[1, 6, 4, 0])];
    for (seconds, hosts) in [(10, &early[..]), (20, &late)] {
        let mut snapshot = Snapshot::new(Time::from_secs(seconds));
        for (name, pages) in hosts {
            let bytes = Vec::from_iter(pages.iter().flat_map(|byte| [*byte; 4096]));
            snapshot.host(*name, Bytes::new(bytes));
        }
        snapshot.blob("state", Bytes::new(vec![1; 5000]));
        snapshot.group("web", ["web1", "web2"]);
        writer.save(&snapshot, NonZeroUsize::MIN).unwrap();
    }
    run
}

fn memory(run: &TempDir, arguments: &str) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_netlapse"));
    let command = command.arg("memory").args(arguments.split_whitespace());
    command.current_dir(run).output().unwrap()
}

fn report(run: &TempDir, flags: &str) -> Value {
    let output = memory(run, &format!(". --json {flags}"));
    assert!(output.status.success(), "{output:?}");
    serde_json::from_slice(&output.stdout).unwrap()
}

fn counts(totals: &Value) -> [u64; 3] {
    ["pages", "distinct_within_hosts", "distinct"].map(|key| totals[key].as_u64().unwrap())
}

#[test]
fn the_series_has_every_checkpoint_and_the_totals_are_the_last_ones() {
    let report = report(&run(), "");
    let samples = report["samples"].as_array().unwrap();
    let series = Vec::from_iter(samples.iter().map(counts));
    assert_eq!(series, [[11, 8, 5], [7, 6, 5]]);
    assert_eq!(counts(&report), [7, 6, 5]);
    let rest = ["seconds", "host_count", "zero_pages", "changed"].map(|key| &report[key]);
    assert_eq!(json!(rest), json!([20.0, 2, 1, 1]));
    assert_eq!(counts(&report["groups"][0]), [7, 6, 5]);
    assert_eq!(counts(&report["hosts"][0]), [4, 3, 3]);
}

#[test]
fn flags_select_a_time_hosts_and_a_block_size() {
    let run = run();
    for (flags, expected) in [
        ("", [11, 8, 5]),
        ("--group web", [7, 6, 4]),
        ("--hosts db,web2,db", [7, 5, 4]),
        ("--block-size 1KiB", [44, 8, 5]),
        ("--block-size 8KiB", [6, 6, 6]),
    ] {
        let report = report(&run, &format!("--at 10s {flags}"));
        assert_eq!(counts(&report), expected, "{flags}");
        assert_eq!(report["samples"].as_array().unwrap().len(), 1);
    }
    assert_eq!(counts(&report(&run, "--hosts db")), [0, 0, 0]);
}

#[test]
fn copies_are_counted_listed_and_located() {
    let (run, hash) = (run(), Hash::of(&[1; 4096]).to_string());
    let flags = format!("--at 10s --copies 3 --page {hash}");
    let report = report(&run, &flags);
    assert_eq!(report["at_least"], json!({"k": 3, "copies": 3, "hosts": 1}));
    let page = json!({"hash": hash, "copies": 3, "hosts": 2});
    assert!(report["copied"].as_array().unwrap().contains(&page));
    assert_eq!(report["page"], page);
    let places = [("web1", 0), ("web1", 4096), ("web2", 0)];
    let places = places.map(|(host, address)| json!({"host": host, "address": address}));
    assert_eq!(report["places"], json!(places));

    let text = String::from_utf8(memory(&run, &format!(". {flags}")).stdout).unwrap();
    let text = Vec::from_iter(text.split_whitespace()).join(" ");
    let row = "10s 3 11 1 8 5 72.7% 62.5% 45.5% - 3 1 3 2";
    for part in [row, "web 7 1 6 4", &format!("{hash} 3 2"), "web1 0x1000"] {
        assert!(text.contains(part), "{part} is not in {text}");
    }
}

#[test]
fn mistakes_and_damage_are_named() {
    let run = run();
    let assert_fails = |arguments, status, message: &str| {
        let output = memory(&run, arguments);
        assert_eq!(output.status.code(), Some(status), "{output:?}");
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert!(stderr.contains(message), "{stderr}");
        assert!(output.stdout.is_empty());
    };
    fs::create_dir(run.path().join("empty")).unwrap();
    for (arguments, message) in [
        ("", "--pid"),
        ("absent", "absent is not a folder"),
        ("empty", "empty holds no checkpoint"),
        (". --at 15s", "the nearest are at 10s and 20s"),
        (". --hosts web3", "`web3`; it has db, web1, web2"),
        (". --hosts web", "--group web"),
        (". --group db", "no group named `db`"),
        (". --copies 0", "from 1 up"),
        (". --page 12", "32 hexadecimal digits"),
        (". --block-size 3KiB", "power of two"),
        (". --block-size 512", "512B"),
        (". --every 1s", "none is going on in ."),
    ] {
        assert_fails(arguments, 2, message);
    }

    let file = run.path().join(FOLDER).join("000002.checkpoint");
    let mut bytes = fs::read(&file).unwrap();
    bytes[120] ^= 1;
    fs::write(file, bytes).unwrap();
    assert_fails(".", 3, "000002.checkpoint is damaged");
    assert_eq!(counts(&report(&run, "--at 10s")), [11, 8, 5]);
}

#[test]
fn a_dump_holds_the_chosen_hosts_and_replaces_nothing() {
    let run = run();
    let flags = ". --at 10s --group web --dump rams";
    assert!(memory(&run, flags).status.success());
    let rams = run.path().join("rams");
    let firsts = Vec::from_iter(
        fs::read(rams.join("web2.ram"))
            .unwrap()
            .into_iter()
            .step_by(4096),
    );
    assert_eq!(firsts, [1, 2, 4, 0]);
    assert_eq!(rams.read_dir().unwrap().count(), 2);
    assert_eq!(memory(&run, flags).status.code(), Some(2));
}
