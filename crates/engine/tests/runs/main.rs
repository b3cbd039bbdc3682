//! Whole runs, with real processes and shared memory, on a toy kernel.

mod toy;
mod toy_channel;

use std::fs;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use netlapse_engine::{Control, Ending, Error, Options, Outcome};
use netlapse_net::Plan;
use netlapse_scenario::Overrides;
use netlapse_units::{Span, Time};
use tempfile::TempDir;

struct Run {
    folder: TempDir,
    options: Options,
    control: Control,
}

impl Run {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let options = Options {
            kernel: std::env::current_exe().unwrap(),
            kernel_identity: "toy".to_owned(),
            out: folder.path().to_owned(),
            ..Options::default()
        };
        Self {
            folder,
            options,
            control: Control::new(),
        }
    }

    fn attempt(&self, yaml: &str) -> Result<Outcome, Error> {
        let scenario =
            netlapse_scenario::parse(yaml, &self.path("test.yaml"), &Overrides::default());
        let scenario = scenario.unwrap_or_else(|error| panic!("{error}"));
        let plan = Plan::new(&scenario).unwrap();
        netlapse_engine::run(&scenario, &plan, &self.options, &self.control)
    }

    fn finish(&self, yaml: &str) -> Outcome {
        let outcome = self.attempt(yaml).unwrap();
        assert_eq!(outcome.ending, Ending::Finished);
        outcome
    }

    fn path(&self, file: &str) -> PathBuf {
        self.folder.path().join(file)
    }

    fn text(&self, file: &str) -> String {
        fs::read_to_string(self.path(file)).unwrap()
    }
}

const PING: &str = "
hosts:
  a: {run: [{name: ping, at: 1s, cmd: 'send 1000; receive; echo back; warn late; work 3ms'}]}
  b: {cores: 2, run: [{cmd: 'receive; send 1000; idle', daemon: true}]}
links: [{between: [a, b], delay: 5ms, rate: 8Mbit}]";

#[test]
fn a_round_trip_takes_its_exact_time_and_the_run_ends_a_grace_later() {
    let run = Run::new();
    let outcome = run.finish(PING);
    let ping = &outcome.processes[0];
    assert_eq!(ping.started, Some(Time::from_secs(1)));
    assert_eq!(ping.ended, Some(Time::from_millis(1015)));
    assert_eq!(outcome.virtual_time, Time::from_millis(1025));
    assert!(outcome.expectations_met() && outcome.unrepeatable_because.is_empty());
    assert_eq!(outcome.hosts[0].busy, [Span::from_millis(3)]);
    assert_eq!(outcome.hosts[1].busy, [Span::ZERO; 2]);
    assert!(
        outcome
            .links
            .iter()
            .map(|it| (it.packets, it.bytes))
            .eq([(1, 1000); 2])
    );
    assert_eq!(run.text("hosts/a/ping.stdout"), "back\n");
    assert_eq!(run.text("hosts/a/ping.stderr"), "late");
    assert_eq!(run.text("hosts/b/1.stdout"), "");
    assert_eq!(run.text("hosts/b/kernel.log"), "booted\nb\n");
    assert_eq!(run.control.progress().hosts_started, 2);
}

#[test]
fn a_capture_is_stamped_on_the_scenarios_calendar() {
    let mut run = Run::new();
    run.options.pcap = true;
    run.finish(&format!("date: 1970-01-02{PING}"));
    let capture = fs::read(run.path("pcap/a-b.pcapng")).unwrap();
    let (_, packets) = capture.as_rchunks::<1032>();
    let stamp = |packet: &[u8; 1032]| {
        u64::from_le_bytes(packet[12..20].try_into().unwrap()).rotate_left(32)
    };
    let expected = [86_401_000, 86_401_006].map(|ms| Time::from_millis(ms).as_nanos());
    assert!(packets.iter().map(stamp).eq(expected));
}

const CROWD: &str = "
hosts:
  server:
    setup: ['doze 3ms', 'doze 2ms; send 100']
    run: [{name: up, cmd: 'doze 4ms; echo listening; idle', daemon: true, ready: {output: listen}}]
  near:
    count: 5
    run:
      - {name: talk, cmd: '30 * doze 2ms; send 700; echo sent', after: [server.up]}
      - {cmd: '9999 * receive; echo heard', stop_at: 25ms}
  far:
    count: 3
    memory: 64MiB
    run:
      - {cmd: '9999 * doze 1ms; send 1400', daemon: true}
      - {cmd: '5 * receive; send 64', after: [near.talk]}
switches: [lan]
links:
  - {between: [server, lan], delay: 50us}
  - {between: [near, lan], delay: 200us, rate: 30Mbit, queue: 5, loss: 2%}
  - {between: [far, lan], delay: 7ms}";

/// All of an outcome that is to repeat.
fn crowd(seed: u64, workers: usize, split_windows: Option<u64>) -> (Outcome, Vec<u8>) {
    let mut run = Run::new();
    run.options.workers = NonZeroUsize::new(workers);
    run.options.split_windows = split_windows;
    run.options.pcap = true;
    let mut outcome = run.finish(&format!("seed: {seed}{CROWD}"));
    assert!(workers == 0 || outcome.effort.workers == workers);
    outcome.effort = Default::default();
    (outcome, fs::read(run.path("pcap/far1-lan.pcapng")).unwrap())
}

#[test]
fn neither_workers_nor_the_edges_of_windows_change_anything() {
    let expected = crowd(1, 1, None);
    assert!(expected.0.expectations_met() && expected.0.links.iter().any(|it| it.dropped > 0));
    for workers in [0, 1, 2, 4] {
        for split_windows in [None, Some(workers as u64)] {
            let found = crowd(1, workers, split_windows);
            assert_eq!(found.0, expected.0);
            assert!(found.1 == expected.1, "the captures differ");
        }
    }
    assert_ne!(crowd(2, 1, None).0.digest, expected.0.digest);
}

#[test]
fn idle_time_takes_no_windows() {
    let outcome = Run::new().finish("hosts: {a: {count: 3, run: ['sleep 80000s']}}");
    assert_eq!(outcome.virtual_time, Time::from_millis(80_000_010));
    // Each host has a turn to start, to wake, to reach the end and to flush /out.
    assert_eq!((outcome.effort.windows, outcome.effort.turns), (2, 12));
}

#[test]
fn more_frames_than_the_boxes_hold_all_arrive() {
    let outcome = Run::new().finish(
        "hosts: {a: {run: ['1200 * send 60000']}, b: {moderation: 0s, run: ['1200 * receive']}}
links: [{between: [a, b], delay: 9ms, rate: 1Tbit, mtu: 65000}]",
    );
    assert_eq!(outcome.processes[1].ended, Some(Time::from_micros(9576)));
}

#[test]
fn a_host_that_fails_is_named_and_its_output_kept() {
    let cases = [
        (
            "panic no init",
            "host bad, at 2ms: its kernel stopped: no init",
        ),
        ("crash", "host bad: its kernel was killed by signal 9"),
        ("vanish", "host bad: its kernel exited with status 0"),
        (
            "scribble",
            "host bad: its kernel is corrupt: a record is of no expected kind and size",
        ),
        (
            "fill 2000",
            "host bad, at 2ms: it wrote more than its `output_limit` of 1kB",
        ),
    ];
    for (workers, (step, message)) in [1, 2].into_iter().cycle().zip(cases) {
        let mut run = Run::new();
        run.options.workers = NonZeroUsize::new(workers);
        let hosts =
            format!("{{good: {{run: [idle]}}, bad: {{run: ['sleep 2ms; echo last; {step}']}}}}");
        let outcome = run
            .attempt(&format!("output_limit: 1kB\nhosts: {hosts}"))
            .unwrap();
        assert_eq!(outcome.ending, Ending::Failed(message.to_owned()));
        assert!(run.text("hosts/bad/1.stdout").starts_with("last\n"));
    }
}

#[test]
fn a_kernel_that_cannot_run_is_reported() {
    let mut run = Run::new();
    run.options.kernel = run.path("vmlinux");
    assert!(
        run.attempt(PING)
            .unwrap_err()
            .to_string()
            .contains("vmlinux")
    );
    fs::write(&run.options.kernel, "not a program").unwrap();
    let ending = run.attempt(PING).unwrap().ending;
    assert!(matches!(ending, Ending::Failed(text) if text.contains("cannot start its kernel")));
}

#[test]
fn a_host_that_cannot_be_set_up_refuses_the_scenario() {
    let outcome = Run::new().attempt("hosts: {a: {sysctl: {net.none: 1}, run: [idle]}}");
    let message = "host a: there is no sysctl net.none".to_owned();
    assert_eq!(outcome.unwrap().ending, Ending::Refused(message));
}

#[test]
fn an_interrupt_ends_a_turn_that_never_would_and_leaves_no_process() {
    let run = Run::new();
    let (outcome, pid) = std::thread::scope(|scope| {
        let running = scope.spawn(|| run.attempt("hosts: {a: {run: ['echo before; hang']}}"));
        let deadline = Instant::now() + Duration::from_secs(300);
        let pid = || fs::read_link(run.path("hosts/a/files/pid"));
        while pid().is_err() && !running.is_finished() && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(5));
        }
        run.control.interrupt();
        (running.join().unwrap().unwrap(), pid().unwrap())
    });
    assert_eq!(outcome.ending, Ending::Interrupted);
    assert_eq!(run.text("hosts/a/1.stdout"), "before\n");
    assert!(!Path::new("/proc").join(pid).exists());
}

#[test]
fn files_under_out_stay_unless_they_were_unlinked() {
    let run = Run::new();
    run.finish("hosts: {a: {run: ['touch kept; touch .netlapse-unlinked-7']}}");
    let files = fs::read_dir(run.path("hosts/a/files")).unwrap();
    assert!(files.map(|entry| entry.unwrap().file_name()).eq(["kept"]));
}

#[test]
fn a_cut_burst_names_its_process() {
    let outcome = Run::new().finish("hosts: {a: {run: ['exit 0', {name: loop, cmd: '2 * cut'}]}}");
    assert_eq!(
        outcome.unrepeatable_because,
        ["a burst of a.loop (`spin`) was cut at `spin_limit`, at 0s"]
    );
    assert_eq!(outcome.hosts[0].cut_bursts, 2);
}

#[test]
fn a_measured_run_is_repeatable_only_as_a_replay() {
    let scenario = |step| format!("hosts: {{a: {{cpu: measured, run: ['{step}']}}, b: {{}}}}");
    let (recording, mut replay) = (Run::new(), Run::new());
    let recorded = recording.finish(&scenario("2 * burst"));
    assert!(recorded.unrepeatable_because[0].contains("cpu: measured"));

    replay.options.replay = Some(recording.path(""));
    assert!(
        replay
            .finish(&scenario("replay"))
            .unrepeatable_because
            .is_empty()
    );
    assert_eq!(fs::read(replay.path("hosts/a/1.stdout")).unwrap(), [7; 32]);
    let message = "host a, at 0s: the replay parted from its recording: burst 3".to_owned();
    assert_eq!(
        replay.attempt(&scenario("part burst 3")).unwrap().ending,
        Ending::Refused(message)
    );

    let refusal = replay.attempt(&format!("seed: 5\n{}", scenario("replay")));
    assert!(matches!(refusal, Err(Error::Usage(text)) if text.contains("seed 1")));
}
