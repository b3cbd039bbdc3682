//! The first release's checkpoints open whole. `tests/stored/README.md` says what they hold, and
//! `tests/test_stored.py` goes on from one.

use std::fs;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use netlapse_content::{Bytes, FOLDER, Snapshot, Store, Writer};
use netlapse_engine::Resumption;
use netlapse_scenario::{Cpu, Overrides};
use netlapse_units::Time;

const BUSY: Time = Time::from_nanos(1_317_200_000);

fn stored(name: &str) -> PathBuf {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    root.join("tests/stored/format-1").join(name)
}

fn open(name: &str, at: Option<Time>) -> Resumption {
    Resumption::open(&stored(name), at, &[]).unwrap()
}

#[test]
fn a_scenario_is_the_one_that_its_file_gives() {
    let from = open("world", Some(BUSY));
    assert_eq!(from.time, BUSY);
    assert!(from.kernel_identity().starts_with("7.3.8 92f02ea40fed"));
    let file = netlapse_scenario::load(&stored("lab/world.yaml"), &Overrides::default()).unwrap();
    let ours = &from.scenario;
    assert_eq!((ours.seed, ours.host_count()), (11, 19));
    assert_eq!((ours.until, ours.date), (file.until, file.date));
    assert_eq!(ours.links, file.links);
    assert_eq!(ours.traces, file.traces);
    assert_eq!(ours.traffic, file.traffic);
    assert_eq!(ours.radios, file.radios);
    assert_eq!(ours.atm, file.atm);
    assert_eq!(ours.groups, file.groups);
    assert_eq!(ours.metrics, file.metrics);
    for ((.., ours), (.., file)) in ours.hosts().zip(file.hosts()) {
        assert_eq!(ours.processes, file.processes);
        assert_eq!((&ours.disk, &ours.sysctl), (&file.disk, &file.sysctl));
    }
    // Its driver added one.
    assert_eq!(ours.events.len(), file.events.len() + 1);
    assert!(file.events.iter().all(|it| ours.events.contains(it)));
}

#[test]
fn gateways_images_and_measured_hosts_come_back() {
    let scenario = open("outside", None).scenario;
    let gateways = Vec::from_iter(scenario.gateways.iter().map(|it| &it.name));
    assert_eq!(gateways, ["stream", "datagrams", "tunnel"]);
    assert_eq!(Vec::from_iter(scenario.replaced_hosts()), [2]);
    let worker = scenario.nodes[0].host().unwrap();
    let speed_millionths = 500_000;
    assert_eq!(worker.cpu, Cpu::Measured { speed_millionths });
    let root = worker.image.as_ref().unwrap().root();
    assert_eq!(root, Path::new("/opt/netlapse-fixture/root"));
}

#[test]
fn a_disk_holds_what_was_synced() {
    let store = Store::open(&stored("world").join(FOLDER), Some(BUSY)).unwrap();
    let disk = store
        .last()
        .unwrap()
        .read_blob("disk/sink", NonZeroUsize::MIN);
    let (disk, journal) = (disk.unwrap(), b"entry 1\nentry 2\nentry 3\n");
    assert_eq!(disk.len(), 16 << 20);
    assert!(disk.chunks(1024).any(|block| block.starts_with(journal)));
}

#[test]
fn the_untouched_blobs_tell_what_their_guests_need() {
    let (run, mut snapshot) = (tempfile::tempdir().unwrap(), Snapshot::new(BUSY));
    for name in ["state", "scenario"] {
        snapshot.blob(name, Bytes::new(fs::read(stored(name)).unwrap()));
    }
    let mut writer = Writer::create(&run.path().join(FOLDER)).unwrap();
    writer.save(&snapshot, NonZeroUsize::MIN).unwrap();
    let refusal = Resumption::open(run.path(), None, &["ssse3".to_owned()]);
    let refusal = refusal.map(drop).unwrap_err().to_string();
    assert!(
        refusal.contains("this CPU lacks") && refusal.contains("ssse3"),
        "{refusal}"
    );
}
