"""One run over several MPI ranks."""

import json
import os
import shutil
import signal

import pytest

from tests.checkpoints import assert_same, checkpoints_at, resume
from tests.ranks import (
    MPIRUN,
    NAMESPACES,
    NETLAPSE_MPI,
    cluster,
    descendants,
    is_alive,
    launch,
    places,
    rank_of,
    spread,
    start,
)
from tests.scenarios import host, pair, script, server
from tests.support import EXAMPLES, require, wait_until

TOTALS = ("pages", "distinct_within_hosts", "distinct", "zero_pages")

# Every kind of node, link and event, with a queue that is full and a hub that is busy.
EVERYTHING = """
sample: 50ms
hosts:
  a:
    setup: [sleep 0.01]
    run: [{cmd: iperf3 -J -c b -t 1 -P 2 --connect-timeout 900, after: [b.server], expect: any}]
  b:
    run: [{name: server, cmd: iperf3 -s, daemon: true, ready: {port: 5201}}]
  c:
    disk: {size: 16MiB, mount: /data}
    run:
      - |
        date +%N | tee -a /data/log >> /out/log; sync; cat /data/log; ls /out
        cd /out; ln -f log hard; ln -sf log soft; mkdir -p deep/er; seq 30000 > deep/er/numbers
        touch gone; ping -c 40 -i 0.02 -W 0.1 -s 1200 d; rm gone
  d:
    run: [{cmd: ping -i 0.013 -s 900 a, daemon: true, stop_at: 1100ms}]
routers: [left, right]
switches: {lan: null, coax: {shared: 10Mbit}}
links:
  - {between: [a, left], name: access, delay: 2ms, rate: 20Mbit}
  - {between: [left, right], name: wan, delay: 5ms, rate: 8Mbit, queue: 30, loss: 0.5%,
     aqm: fq_codel, reverse: {jitter: 2ms, reorder: true, duplicate: 2%}}
  - {between: [right, lan], delay: 1ms}
  - {between: [lan, b], delay: 1500us}
  - {between: [c, coax], delay: 1ms}
  - {between: [d, coax], name: drop, delay: 1ms}
  - {between: [coax, right], delay: 1ms}
traffic:
  noise: {from: left, to: d, pattern: poisson, rate: 2Mbit}
  back: {from: right, to: left, rate: 500kbit}
events:
  - {at: 200ms, link: access, set: {rate: 10Mbit, delay: 4ms}}
  - {at: 200ms, down: access}
  - {at: 210ms, up: access}
  - {at: 300ms, link: wan, set: {forward: {delay: 700us}}}
  - {at: 400ms, partition: [[a], [d]]}
  - {at: 450ms, crash: c}
  - {at: 500ms, heal: all}
  - {at: 600ms, boot: c}
  - {at: 700ms, pause: b, for: 80ms}
  - {at: 750ms, clock: d, step: 2s}
"""
CUT_EVERYWHERE = {"a": 1, "left": 0, "right": 1, "lan": 0, "b": 1, "coax": 0, "c": 1, "d": 0}
TIMES = ["0s", "3ms", "200ms", "555555555ns", "733ms"]

FLOOD = pair(host("ping -q -i 0.002 b"), delay="1ms")


@pytest.fixture(scope="module")
def whole(shared_lab):
    require("iperf3", "ping")
    return shared_lab.run(EVERYTHING, "--pcap")


@pytest.fixture(scope="module")
def saved(shared_lab, whole):
    flags = ["--pcap", *places(**CUT_EVERYWHERE), *checkpoints_at(TIMES)]
    return spread(shared_lab, 2, "run", "scenario.yaml", *flags)


def test_the_scenario_exercises_what_it_is_meant_to(whole):
    assert whole.summary["repeatable"]
    assert whole.link("wan", "left")["dropped"] > 0 and whole.link("drop", "d")["collisions"] > 0
    assert len(whole.output("c").split("PING")) == 3
    assert (whole.files("c") / "hard").stat().st_nlink == 2


@pytest.mark.parametrize(("ranks", "flags"), [(1, []), (2, ["--split-windows=1"]), (4, [])])
def test_any_number_of_ranks_gives_the_single_process_output(shared_lab, whole, ranks, flags):
    result = spread(shared_lab, ranks, "run", "scenario.yaml", "--pcap", *flags)
    assert_same(whole, result)
    assert [it["hosts"] for it in result.summary["ranks"]["each"]] == [4 // ranks] * ranks


def test_threads_are_ranks_without_mpi(shared_lab, whole):
    result = shared_lab.run(EVERYTHING, "--pcap", "--ranks", 3, "--checkpoint-at", TIMES[3])
    assert_same(whole, result)
    assert len(result.summary["ranks"]["each"]) == 3
    assert_same(whole, resume(shared_lab, result.out, "--ranks", 2))
    refused = shared_lab.run(EVERYTHING, "--ranks", 2, "--set=links.wan.delay=5", status=2)
    assert refused.stderr.count("error: ") == 1


def test_every_link_may_be_cut_and_checkpoints_change_nothing(whole, saved):
    assert_same(whole, saved)
    assert saved.summary["ranks"]["placement"] == CUT_EVERYWHERE


def test_a_checkpoint_resumes_on_other_ranks_and_on_none(shared_lab, whole, saved):
    for time in TIMES[:2] + TIMES[3:]:
        assert_same(whole, resume(shared_lab, saved.out, "--at", time))
    flags = ["--at", TIMES[2], "--checkpoint-at", TIMES[4]]
    again = spread(shared_lab, 3, "resume", saved.out, *flags)
    assert_same(whole, again)
    assert_same(whole, spread(shared_lab, 2, "resume", again.out, *places(c=1, b=1, a=0)))


def test_a_plain_checkpoint_branches_on_ranks(shared_lab, whole):
    plain = shared_lab.run(EVERYTHING, "--checkpoint-at", TIMES[3])
    events = shared_lab.write("[{at: 900ms, crash: d}, {at: 1s, boot: d}]", "events.yaml")
    flags = ["--seed", 7, "--events", events]
    branch = resume(shared_lab, plain.out, *flags)
    assert branch.digest != whole.digest
    assert_same(branch, spread(shared_lab, 3, "resume", plain.out, *flags))


def test_the_partitioned_index_agrees_with_a_single_one(lab):
    work = host("seq {{i}}000 > /tmp/own; seq 50000 > /tmp/same; sleep 2", count=5)
    scenario = lab.write({"hosts": {"n": work}})
    flags = checkpoints_at(["1s", "1500ms"])
    # Where `cpuid` cannot be trapped, it leaves the real CPU's number in a few of a guest's pages.
    launcher = [require("taskset"), "-c", min(os.sched_getaffinity(0)), *MPIRUN, "-np"]
    answers = []
    for ranks in (1, 4):
        result = spread(lab, ranks, "run", scenario, *flags, launcher=launcher)
        single = json.loads(lab.netlapse("memory", result.out, "--json").stdout)
        sharing = [[it[name] for name in TOTALS] for it in result.summary["ranks"]["sharing"]]
        assert sharing == [[it[name] for name in TOTALS] for it in single["samples"]]
        assert [it["name"] for it in single["hosts"]] == ["n1", "n2", "n3", "n4", "n5"]
        first, second = result.summary["checkpoints"]
        assert second["new_pages"] < first["new_pages"] / 10
        answers.append((sharing, single["hosts"], single["groups"]))
    assert answers[0] == answers[1]


@pytest.mark.parametrize("mac", ["dcf", "ideal"])
def test_radios_reach_across_ranks(lab, mac):
    ping = "ping -c 20 -i 0.005 -s 1000 -W 0.1 {} || true".format
    air = {"members": ["n"], "range": "120m", "placement": {"grid": "80m"}, "mac": mac}
    scenario = {
        "sample": "20ms",
        "hosts": {"n": host(ping("n1"), ping("n4"), count=4), "far": host(ping("n3"))},
        "links": [{"between": ["far", "n2"], "delay": "300us"}],
        "radios": {"air": air},
        "events": [{"at": "30ms", "pause": "n3", "for": "20ms"}, {"at": "70ms", "crash": "n2"}],
    }
    whole = lab.run(scenario, "--pcap")
    assert all(it["received"] > 0 for it in whole.summary["radios"])
    saved = spread(lab, 2, "run", "scenario.yaml", "--pcap", "--checkpoint-at", "41ms")
    assert_same(whole, saved)
    assert saved.summary["ranks"]["limit"]["name"] == "air"
    assert_same(whole, spread(lab, 3, "resume", saved.out))


CELLS = """
sample: 20ms
hosts:
  a: {run: [{cmd: iperf3 -c b -t 1 --bidir, at: 10ms}, ping -c 40 -i 0.02 c || true]}
  b: {run: [{cmd: iperf3 -s, daemon: true}, ping -c 40 -i 0.02 d || true]}
  c: {run: [ping -c 40 -i 0.02 b || true]}
  d: {}
links: [{between: [b, c], delay: 700us}]
radios: {air: {members: [b, d], range: 120m, placement: {grid: 80m}}}
atm:
  rate: 10000cps
  endpoints: [camera]
  switches: [hub]
  links:
    - {between: [a, hub], name: near, delay: 300us, corrupt: 0.02%, pcap: true}
    - {between: [b, hub], delay: 3ms}
    - {between: [c, hub]}
    - {between: [camera, hub]}
  circuits:
    ab: {from: a, to: b, class: abr}
    ac: {from: a, to: c}
    video: {from: camera, to: b, class: cbr, pcr: 2000cps, source: greedy}
events:
  - {at: 200ms, down: near}
  - {at: 210ms, up: near}
  - {at: 300ms, link: near, set: {delay: 200us}}
  - {at: 600ms, crash: c}
"""


def test_circuits_reach_across_ranks(lab):
    require("iperf3", "ping")
    whole = lab.run(CELLS, "--pcap")
    assert all(it["cells_delivered"] > 50 for it in whole.summary["circuits"])
    flags = ["--pcap", "--checkpoint-at=444ms", *places(a=1, b=0, c=1, d=1, hub=0, camera=1)]
    saved = spread(lab, 2, "run", "scenario.yaml", *flags)
    assert_same(whole, saved)
    assert_same(whole, spread(lab, 3, "resume", saved.out))
    assert_same(whole, resume(lab, saved.out))


def test_cells_are_divided_among_ranks_without_any_host(lab):
    arguments = [EXAMPLES / "atm/erica.yaml", "--set=until=2s"]
    whole = lab.run(*arguments)
    for ranks in (1, 2, 4):
        result = spread(lab, ranks, "run", *arguments)
        assert_same(whole, result)
        assert len(set(result.summary["ranks"]["placement"].values())) >= min(ranks, 2)
    assert result.summary["ranks"]["limit"]["kind"] == "ATM link"
    assert_same(whole, lab.run(*arguments, "--ranks", 2))


def test_a_recording_replays_across_ranks(lab):
    work = host("seq 20000 | sha256sum; date +%N", cpu="measured", spin_limit="1h", count=2)
    scenario = lab.write({"hosts": {"n": work}})
    recorded = spread(lab, 2, "run", scenario)
    assert lab.run(scenario, "--replay", recorded.out).digest == recorded.digest
    saved = spread(lab, 2, "run", scenario, "--replay", recorded.out, "--checkpoint-at", "1us")
    assert saved.digest == spread(lab, 2, "resume", saved.out).digest == recorded.digest


def test_ranks_in_network_namespaces_share_no_output_folder(lab):
    launcher = cluster(lab)
    big = host(script("head -c 9M /dev/urandom > /out/big; ping -c 3 a"))
    scenario = pair(host("ping -c 3 b"), big)
    whole = lab.run(scenario, wrapper=NAMESPACES)
    flags = ["run", "scenario.yaml", "--checkpoint-at", "1s", *places(a=0, b=1)]
    saved = spread(lab, 2, *flags, out="private/saved.out", launcher=launcher)
    assert_same(whole, saved)
    assert [it["machine"] for it in saved.summary["ranks"]["each"]] == ["machine1", "machine2"]
    flags = ["resume", saved.out, *places(a=1, b=2)]
    assert_same(whole, spread(lab, 3, *flags, out="private/resumed.out", launcher=launcher))


def test_idle_time_takes_no_rounds_and_the_summary_gives_advice(lab):
    ping = {"cmd": "ping -c 2 -i 3000 b", "daemon": True}
    scenario = lab.write({**pair(host(ping), delay="1ms"), "until": "1h"})
    result = spread(lab, 2, "run", scenario, *places(a=0, b=1))
    ranks = result.summary["ranks"]
    assert result.summary["virtual_seconds"] == 3600 and ranks["rounds"] < 20_000
    assert (ranks["limit"]["kind"], ranks["limit"]["name"]) == ("link", "wire")
    assert ranks["limit"]["seconds"] == pytest.approx(0.001, rel=0.001)
    assert [it["messages_sent"] for it in ranks["each"]] == [ranks["rounds"]] * 2
    assert [it["ranks"] for it in ranks["estimates"]] == [1, 2, 4]
    assert "core-hours" in ranks["advice"] and ranks["advice"] in result.stdout
    assert set(ranks["load_seconds"]) == {"a", "b"}


def test_hosts_are_placed_by_measured_load(lab):
    scenario = lab.write({"hosts": {"n": host("true", count=4)}})
    (lab.folder / "earlier").mkdir()
    loads = {"ranks": {"load_seconds": {"n1": 1, "n2": 1, "n3": 3.5, "n4": 1}}}
    lab.write(loads, "earlier/summary.json")
    result = spread(lab, 2, "run", scenario, "--balance", "earlier")
    assert result.summary["ranks"]["placement"] == {"n1": 1, "n2": 1, "n3": 0, "n4": 1}
    assert_same(result, spread(lab, 2, "run", scenario, "--balance", result.out))


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--place=a=2", "--place a=2: expected a rank from 0 to 1"),
        ("--place=z=1", "no host, router, switch or group is called `z`"),
        ("--balance=.", "cannot balance by ./summary.json: expected value at line 1 column 1"),
        ("--set=links.wire.delay=5", "`5` needs a unit"),
    ],
)
def test_a_mistake_is_told_once(lab, flag, message):
    lab.write("junk", "summary.json")
    result = spread(lab, 2, "run", lab.write(FLOOD), flag, status=2)
    assert result.stderr.count("error: ") == 1 and message in result.stderr
    assert not result.out.exists()


def unlike(lab, *second, arguments=("run", "scenario.yaml")):
    """Runs a scenario on two ranks. `second` goes before the command of rank 1."""
    command = [NETLAPSE_MPI, *arguments, "--out", "unlike.out"]
    both = [*MPIRUN, "-np", 1, *command, ":", "-np", 1, *second, *command]
    result = launch(lab, both, "unlike.out").finish(2)
    assert result.summary["ending"] == "refused" and result.summary["error"] in result.stderr
    return result.summary["error"]


def adding(flags):
    return ["sh", "-c", f'exec "$@" {flags}', "sh"]


def test_ranks_with_another_scenario_or_kernel_are_refused(lab):
    lab.write(FLOOD)
    assert unlike(lab, *adding("--seed 2")).startswith("rank 1: its scenario")
    assert "it has `--pcap`, and rank 0 has ``" in unlike(lab, *adding("--pcap"))
    other = shutil.copy(lab.netlapse("kernel").stdout.strip(), lab.folder / "other")
    with open(other, "ab") as kernel:
        kernel.write(b"another build")
    assert unlike(lab, "env", f"NETLAPSE_KERNEL={other}").startswith("rank 1: its guest kernel")


def test_a_rank_with_another_cpu_is_refused(shared_lab, saved):
    second = adding("--without-cpu-feature sse4_2")
    error = unlike(shared_lab, *second, arguments=("resume", saved.out))
    assert error == "rank 1: its CPU differs from rank 0's: only one of them has sse4_2"


def test_a_rank_with_another_program_is_refused(lab):
    launcher = cluster(lab)
    lab.write("echo only on the first machine", "private/program")
    scenario = lab.write(pair(host("sh private/program")))
    result = spread(lab, 2, "run", scenario, *places(a=1, b=0), launcher=launcher, status=2)
    assert result.summary["error"].startswith("rank 1: its files differ from rank 0's")
    assert "private/program: missing, then a file" in result.summary["error"]


def test_a_failure_on_another_rank_ends_the_run_and_keeps_the_output(lab):
    b = host(script("echo kept | tee /out/file; sleep 1; seq 9000000"))
    scenario = {**pair(host(server("sleep 9", 1)), b), "output_limit": "1MiB"}
    result = spread(lab, 2, "run", lab.write(scenario), *places(a=0, b=1), status=3)
    assert result.summary["error"].startswith("rank 1: host b, at 1")
    assert result.output("b").startswith("kept\n1\n2\n")
    assert (result.files("b") / "file").read_text() == "kept\n"
    assert result.process("b")["started_seconds"] is not None


def test_a_missed_expectation_gives_the_exit_status(lab):
    scenario = lab.write(pair(host("true"), host("exit 7")))
    assert spread(lab, 2, "run", scenario, status=1).process("b")["exit"] == 7


def start_flood(lab, **options):
    """A run that lasts for hours and has a checkpoint, with its processes."""
    flags = ["--checkpoint-at", "50ms", *places(a=0, b=1)]
    running = start(lab, 2, "run", lab.write(FLOOD), *flags, **options)

    def has_checkpoint():
        assert running.child.poll() is None, running.finish(None).describe()
        return any(it.suffix != ".draft" for it in running.out.glob("checkpoints/*"))

    wait_until(has_checkpoint)
    return running, descendants(running.child.pid)


def assert_ends_cleanly(lab, running, processes):
    result = running.finish(None)
    wait_until(lambda: not any(map(is_alive, processes)))
    events = lab.write("[{at: 99ms, crash: a}]", "events.yaml")
    assert spread(lab, 2, "resume", result.out, "--events", events).summary["ok"]
    return result


def test_a_rank_that_dies_ends_the_run(lab):
    running, processes = start_flood(lab)
    ranks = {rank_of(pid): pid for pid, name in processes.items() if name == "netlapse-mpi"}
    os.kill(ranks[1], signal.SIGKILL)
    result = assert_ends_cleanly(lab, running, processes)
    assert result.status != 0 and "rank 1" in result.stderr


def test_ranks_that_are_cut_off_end_whatever_the_launcher_does(lab):
    running, processes = start_flood(lab, launcher=cluster(lab))
    (lab.folder / "cut").touch()
    ranks = [pid for pid, name in processes.items() if name == "netlapse-mpi"]
    ours = [pid for rank in ranks for pid in (rank, *descendants(rank))]
    assert len(ranks) == 2 and len(ours) > len(ranks)
    wait_until(lambda: not any(map(is_alive, ours)))
    running.child.kill()
    result = assert_ends_cleanly(lab, running, processes)
    assert result.summary["error"].startswith("rank 1 has died or been cut off")


def test_with_keepalives_the_launcher_ends_too(lab):
    probes = {"time": 1, "intvl": 1, "probes": 2}
    settings = [
        f"{prefix}_MCA_oob_tcp_keepalive_{name}={it}"
        for prefix in ("OMPI", "PRTE")
        for name, it in probes.items()
    ]
    running, processes = start_flood(lab, launcher=["env", *settings, *cluster(lab)])
    (lab.folder / "cut").touch()
    result = assert_ends_cleanly(lab, running, processes)
    # Open MPI 4 names the address, and 5 the machine. Only 4 has an exit status for it.
    assert "10.9.0.2" in result.stderr or "machine2" in result.stderr
    assert result.status != 0 or "PRTE has lost communication" in result.stderr
