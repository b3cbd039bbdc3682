"""Checkpoints, resumption and branches."""

import json
import os
import re
import shutil
import signal
import subprocess

import pytest

from tests.checkpoints import (
    assert_resumes,
    assert_same,
    checkpoints_at,
    contents,
    instants,
    resume,
)
from tests.scenarios import host, iperf, pair, python, routed, script, server
from tests.support import EXAMPLES, PROGRAMS, installed, require, wait_until

MIB = 1 << 20
PAGE = 4096
COUNTER = {"hosts": {"a": host("for i in 1 2 3 4; do echo $i; sleep 1; done")}}


def memory(lab, *arguments):
    return json.loads(lab.netlapse("memory", *arguments, "--json").stdout)


def test_in_mid_tcp_transfer(lab):
    scenario = iperf("-t 1", routed, rate="50Mbit", delay="10ms", loss="0.5%", queue=50)
    saved = assert_resumes(lab, scenario, instants(1, 4, 0.2, 1.1), "--pcap")
    assert saved.link("wire", "r")["dropped"] > 0
    assert (saved.out / "pcap/wire.pcapng").stat().st_size > MIB // 4


def test_with_etcd(lab):
    require("etcd", "etcdctl")
    times = instants(2, 1, 0.5, 2) + instants(2, 1, 7, 20)
    saved = assert_resumes(lab, EXAMPLES / "etcd.yaml", times)
    assert saved.output("client", "get").split() == ["before", "after"]


def test_with_a_jvm(lab):
    javac = installed("javac")
    subprocess.run([javac, "-d", lab.folder, PROGRAMS / "Fetch.java"], check=True)
    java = {"cmd": [javac.removesuffix("c"), "Fetch", "http://b/page"], "at": "1s"}
    web = host(server("python3 -m http.server -d /srv 80", 80), files={"/srv/page": {"text": "hi"}})
    times = instants(3, 1, 1, 1.005) + instants(3, 1, 2, 60)
    assert assert_resumes(lab, pair(host(java), web), times).output("a") == "hi 60 3\n"


def test_with_many_cores_busy(lab):
    source = """
        import os, time
        for _ in range(3):
            os.fork()
        total, end = 0.0, time.monotonic() + 0.03
        while time.monotonic() < end:
            total += sum(os.urandom(8)) ** 0.5
        print(os.getpid(), total)
        time.sleep(0.1)
    """
    scenario = {"hosts": {"a": host(python(source), cores=8), "b": host("nproc", cores=64)}}
    saved = assert_resumes(lab, scenario, instants(4, 3, 0.005, 0.03))
    assert len(saved.output("a").splitlines()) == 8
    assert min(saved.host("a")["busy_seconds"]) > 0.01


def test_while_hosts_set_up_and_wait_for_each_other(lab):
    daemon = {"cmd": "printf rea; sleep 1; echo dy; sleep 9", "daemon": True, "stop_at": "3s"}
    a = host({**daemon, "ready": {"output": "^ready$"}}, setup=["sleep 0.5"])
    b = host({"cmd": "date +%N; sleep 2", "after": ["a.1"]}, {"cmd": "date +%N", "at": "2s"})
    assert_resumes(lab, pair(a, b), ["0s", "1ms", "1s", "2s", "3s"])


def test_at_the_very_end(lab):
    assert_resumes(lab, {"until": "1s", "hosts": ["a"]}, ["1s"])


def test_with_every_kind_of_file_in_out(lab):
    source = """
        import mmap, os, time
        os.chdir("/out")
        os.makedirs("deep/er", 0o700)
        log = open(b"deep/er/\\xff", "wb", buffering=0)
        os.link(log.name, "twin")
        os.symlink("/etc", "away")
        os.mkfifo("pipe")
        os.close(os.open("empty", os.O_CREAT, 0o755))
        nameless = open("gone", "w+b", buffering=0)
        os.unlink("gone")
        sparse = open("sparse", "w+b")
        sparse.truncate(1 << 22)
        mapped = mmap.mmap(sparse.fileno(), 0)
        for step in range(20):
            log.write(os.urandom(3000))
            nameless.write(os.urandom(10))
            mapped[step << 16] = step
            time.sleep(0.1)
        mapped.flush()
        nameless.seek(0)
        print(nameless.read().hex(), len(open("twin", "rb").read()), sorted(os.listdir()))
    """
    saved = assert_resumes(lab, {"hosts": {"a": host(python(source))}}, instants(5, 2, 0.1, 2))
    assert saved.output("a").split()[1] == "60000"


def test_a_growing_file_is_stored_once(lab):
    grow = "for i in 1 2 3; do head -c 4M /dev/urandom | tee -a /out/log; sleep 1; done"
    saved = lab.run({"hosts": {"a": host(grow)}}, *checkpoints_at(["0.9s", "1.9s", "2.9s"]))
    assert [4 * MIB < it["bytes"] < 6 * MIB for it in saved.summary["checkpoints"][1:]] == [1, 1]


def test_a_replay_goes_on_without_its_recording(lab):
    work = host("for i in 1 2 3; do date +%N; sleep 10; done", cpu="measured")
    recorded = lab.run({"hosts": {"a": work}})
    replayed = lab.run({"hosts": {"a": work}}, "--replay", recorded.out, "--checkpoint-at", "15s")
    shutil.rmtree(recorded.out)
    assert_same(replayed, resume(lab, replayed.out))


def test_a_moved_folder_needs_no_scenario_and_no_kernel_and_stays_untouched(lab):
    saved = lab.run(COUNTER, "--checkpoint-every", "1500ms")
    whole = lab.run(COUNTER)
    assert [it["virtual_seconds"] for it in saved.summary["checkpoints"]] == [1.5, 3]
    stored = sorted((saved.out / "checkpoints").iterdir())
    assert [it["bytes"] for it in saved.summary["checkpoints"]] == [
        path.stat().st_size for path in stored
    ]
    (lab.folder / "scenario.yaml").unlink()
    moved = saved.out.rename(lab.folder / "moved.out")
    before = contents(moved, left_out=())

    bare = {"NETLAPSE_KERNEL": "/nonexistent", "PATH": ""}
    resumed = lab.netlapse("resume", "moved.out", out="moved-resumed.out", env=bare)
    assert_same(whole, resumed)
    assert resumed.summary["kernel"] == whole.summary["kernel"]
    origin = {"folder": str(moved), "virtual_seconds": 3, "seed": 1, "reseeded": False}
    assert resumed.summary["resumed_from"] == {**origin, "events": None}
    for out in ("moved.out", "moved.out/inner"):
        assert "--out" in resume(lab, moved, out=out, status=2).stderr
    assert contents(moved, left_out=()) == before


def test_a_resumed_run_takes_checkpoints_that_stand_alone(lab):
    first = lab.run(COUNTER, "--checkpoint-at", "1s", "--pcap")
    second = resume(lab, first.out, "--checkpoint-at", "1s", "--checkpoint-every", "2s")
    assert [it["virtual_seconds"] for it in second.summary["checkpoints"]] == [1, 2, 4]
    shutil.rmtree(first.out / "checkpoints")
    assert_same(first, resume(lab, second.out, "--at", "2s"))


def test_guests_see_neither_output_folder(lab):
    saved = lab.run({"hosts": {"a": host("sleep 2; ls")}}, "--checkpoint-at", "1s", out="old")
    assert resume(lab, "old", out="new").output("a") == saved.output("a") == "scenario.yaml\n"


def test_a_seed_makes_a_branch_from_that_instant(lab):
    require("ping")
    draw = "od -An -N16 -tx8 /dev/urandom"
    a = host(f"{draw}; sleep 2; {draw}", "sleep 2; ping -c 60 -i 0.1 b | grep -o 'icmp_seq=[0-9]*'")
    scenario = pair(a, loss="20%")
    saved = lab.run(scenario, "--checkpoint-at", "1s", out="trunk.out")
    branch = lab.netlapse("resume", saved.out, "--seed", 7, out="trunk-seed7.out")
    assert_same(branch, resume(lab, saved.out, "--seed", 7, "--workers", 2))
    assert (branch.summary["seed"], branch.summary["resumed_from"]["reseeded"]) == (7, True)

    runs = [saved, branch, resume(lab, saved.out, "--seed", 8)]
    before, after = zip(*(run.output("a").splitlines() for run in runs), strict=True)
    losses = {run.output("a", "2") for run in runs}
    assert (len(set(before)), len(set(after)), len(losses)) == (1, 3, 3)


def test_sixteen_hosts_store_their_common_pages_once(lab, program):
    hold, common = program("hold.c"), ["100", str(64 * MIB // PAGE)]
    own = ["{{i}}", str(8 * MIB // PAGE), "1"]
    holder = [hold, "2", *common, "1", *own]
    # Twenty pages have 101 copies on each of five hosts, which no other page is likely to match.
    hosts = {
        "plain": host(holder, count=11),
        "marked": host([*holder[:-3], "2{{i}}", *own[1:], "200", "20", "101"], count=5),
    }
    saved = lab.run({"hosts": hosts}, "--checkpoint-at", "1s")
    assert 192 * MIB <= saved.summary["checkpoints"][0]["bytes"] <= 260 * MIB

    def hashes(copies, holders, *where):
        copied = memory(lab, *where, "--copies", copies)["copied"]
        return {it["hash"] for it in copied if (it["copies"], it["hosts"]) == (copies, holders)}

    # The same program, outside, tells which hashes are those of the planted pages.
    with subprocess.Popen([hold, "9999", *common, "2"], stdout=subprocess.PIPE) as native:
        try:
            native.stdout.readline()
            planted = hashes(2, 1, "--pid", native.pid, "--writable")
        finally:
            native.kill()
    assert len(planted & hashes(16, 16, saved.out)) == 64 * MIB // PAGE
    assert len(planted & hashes(11, 11, saved.out, "--group", "plain")) == 64 * MIB // PAGE
    marked = hashes(505, 5, saved.out)
    assert len(marked) == 20
    assert hashes(202, 2, saved.out, "--hosts", "plain1,marked2,marked5") == marked
    places = memory(lab, saved.out, "--page", min(marked))["places"]
    assert sorted(it["host"] for it in places) == sorted([f"marked{i + 1}" for i in range(5)] * 101)

    assert_same(saved, resume(lab, saved.out))
    assert saved.output("marked5") == "holding\nintact\n"


def test_with_nothing_shared_the_store_is_little_more_than_its_pages(lab, program):
    node = host([program("hold.c"), "2", "{{i}}", str(32 * MIB // PAGE), "1"], count=2)
    saved = lab.run({"hosts": {"node": node}}, *checkpoints_at(["0s", "1s"]))
    # The first has the kernel build, and pages that compress, which would hide any overhead.
    _, second = saved.summary["checkpoints"]
    assert 64 * MIB < second["bytes"] < 1.015 * 64 * MIB
    assert second["bytes"] < 1.015 * second["new_pages"] * PAGE


@pytest.fixture
def saving(lab):
    """A run that takes checkpoints without end. Calling it resumes the first and the last."""
    loop = "until date | grep -q 2027; do head -c1M /dev/urandom > /tmp/x; sleep 1; done; echo out"
    scenario = {"until": "36500d", "hosts": {"a": host(script(loop))}}
    running = lab.start(scenario, "--checkpoint-every", "1s")
    store = running.out / "checkpoints"
    wait_until(lambda: (store / "000002.checkpoint").exists() or running.child.poll() is not None)

    def assert_whole():
        count = len(list(store.glob("*.checkpoint")))
        assert len(memory(lab, running.out)["samples"]) == count >= 2
        for flags, seconds in ((["--at", "1s"], 1), ([], count)):
            # So that the resumed runs end.
            leap = [{"at": f"{seconds + 1}s", "clock": "a", "step": "400d"}]
            resumed = resume(lab, running.out, "--events", lab.write(leap, "leap.yaml"), *flags)
            assert resumed.summary["resumed_from"]["virtual_seconds"] == seconds
            assert resumed.output("a") == "out\n"

    return running, store, assert_whole


def freeze(running):
    running.child.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, running.child.pid, os.WSTOPPED)


def test_kill_9_during_a_save_leaves_the_earlier_checkpoints(saving):
    running, store, assert_whole = saving

    def frozen_in_a_save():
        running.child.send_signal(signal.SIGCONT)
        wait_until(lambda: any(store.glob("*.draft")))
        freeze(running)
        return any(store.glob("*.draft"))

    wait_until(frozen_in_a_save)
    running.child.kill()
    running.finish(-signal.SIGKILL)
    assert_whole()


def test_a_full_disk_during_a_save_leaves_the_earlier_checkpoints(saving):
    running, store, assert_whole = saving
    freeze(running)
    # Mounting a small disk would take privileges. Writes to /dev/full fail in the same way.
    number = len(list(store.iterdir())) + 2
    (store / f"{number:06}.draft").symlink_to("/dev/full")
    running.child.send_signal(signal.SIGCONT)
    result = running.finish(3)
    assert f"{number:06}.checkpoint" in result.stderr and "No space left" in result.stderr
    assert len(result.summary["checkpoints"]) == len(list(store.iterdir())) == number - 1
    assert_whole()


@pytest.fixture(scope="module")
def counted(shared_lab):
    return shared_lab.run(COUNTER, *checkpoints_at(["1s", "2s"]))


def flip(data, at):
    return data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]


DAMAGE = {
    "header": lambda data: flip(data, 20),
    "page": lambda data: flip(data, 1000),
    "manifest": lambda data: flip(data, len(data) - 1),
    "cut": lambda data: data[:-1],
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("number", [1, 2])
def test_a_damaged_store_is_refused_by_name(lab, counted, damage, number):
    copy = shutil.copytree(counted.out, lab.folder / "copy.out")
    file = copy / f"checkpoints/{number:06}.checkpoint"
    file.write_bytes(DAMAGE[damage](file.read_bytes()))
    refused = resume(lab, copy, status=3)
    assert f"{file} is damaged" in refused.stderr
    assert not refused.out.exists()
    if number == 2:
        assert resume(lab, copy, "--at", "1s").digest == counted.digest


def test_another_format_is_refused(lab, counted):
    copy = shutil.copytree(counted.out, lab.folder / "copy.out")
    with (copy / "checkpoints/000001.checkpoint").open("r+b") as file:
        assert file.read(12) == b"NLAPSECP\1\0\0\0"
        os.pwrite(file.fileno(), b"\x63", 8)
    assert "has format 99" in resume(lab, copy, status=2).stderr


def test_a_cpu_that_lacks_a_feature_is_refused(lab, counted):
    refused = resume(lab, counted.out, "--without-cpu-feature", "sse4_2", status=3)
    assert "this CPU lacks sse4_2," in refused.stderr


def test_a_host_file_that_changed_is_refused(lab):
    folder = lab.folder / "project"
    folder.mkdir()
    used, unused = folder / "used", folder / "unused"
    for file in (used, unused):
        file.write_text("one")
    scenario = lab.write({"hosts": {"a": host("cat used; sleep 2")}}, "project/scenario.yaml")
    saved = lab.run(scenario, "--checkpoint-at", "1s")
    unused.write_text("another")
    os.utime(used, (5, 5))
    assert_same(saved, resume(lab, saved.out))
    for change, words in [
        (lambda: used.write_text("two"), f"{used} has other contents"),
        (lambda: used.write_text("three"), f"{used} had 3 bytes, and now has 5"),
        (used.unlink, f"{used} cannot be found"),
        (lambda: shutil.rmtree(folder), f"{folder}, is gone"),
    ]:
        change()
        assert words in resume(lab, saved.out, status=3).stderr


def test_times_that_cannot_be_met_are_explained(lab, counted):
    assert "nearest are at 1s and 2s" in resume(lab, counted.out, "--at", "1.5s", status=2).stderr
    assert "before the run" in resume(lab, counted.out, "--checkpoint-at", "1s", status=2).stderr
    assert "no such folder" in resume(lab, "nowhere", status=2).stderr
    assert "`until`" in lab.run(COUNTER, "--checkpoint-at", "2d", status=2).stderr
    assert "above zero" in lab.run(COUNTER, "--checkpoint-every", "0s", status=2).stderr
    early = lab.run(COUNTER, "--checkpoint-at", "1h")
    assert "before the checkpoint at 1h" in early.stderr
    assert "holds no checkpoint" in resume(lab, early.out, status=2).stderr


def test_with_moving_radios_link_models_and_background_traffic(lab):
    require("iperf3")
    scenario = """
hosts:
  sink:
    run: [{cmd: iperf3 -s, daemon: true}]
  walker:
    run: [{cmd: iperf3 -c sink -t 1, at: 100ms}]
  wired:
    run: [{cmd: ping -i 0.002 -c 500 -W 1 far, expect: any}]
  far: {}
routers: [r, s]
links:
  - {between: [wired, r], jitter: 500us, duplicate: 1%}
  - {between: [r, s], rate: 10Mbit, aqm: fq_codel, corrupt: 1%}
  - {between: [s, far]}
traffic:
  load: {from: r, to: s, pattern: poisson, rate: 9Mbit}
radios:
  air: {members: [sink, walker], range: 100m, mobility: {file: walk.movements}}
"""
    (lab.folder / "walk.movements").write_text("0 0 0\n0 50 0 2 99 0\n")
    assert_resumes(lab, scenario, instants(6, 2, 0.2, 1), "--pcap")


@pytest.mark.parametrize("mac", ["dcf", "ideal"])
def test_with_radios_events_and_samples(lab, mac):
    require("ping")
    scenario = f"""
sample: 30ms
hosts:
  a:
    run:
      - {{name: air, cmd: ping -D -i 0.01 -w 1 10.0.2.2, expect: any}}
      - {{name: wire, cmd: ping -i 0.003 -w 1 10.0.1.2, expect: any}}
  b: {{}}
  c:
    run: [{{cmd: ping -i 0.004 -s 1400 10.0.2.1, at: 17ms, daemon: true}}]
links: [{{between: [a, b], name: wire, delay: 30us}}]
radios:
  air: {{members: [a, b, c], mac: {mac}, range: 200m, placement: {{grid: 50m}}}}
events:
  - {{at: 100ms, partition: [a, b]}}
  - {{at: 200ms, heal: all}}
  - {{at: 300ms, crash: [b, c]}}
  - {{at: 400ms, boot: [b, c]}}
  - {{at: 500ms, pause: b, for: 100ms}}
  - {{at: 700ms, down: wire}}
"""
    saved = assert_resumes(lab, scenario, ["150ms", "300ms", "350ms", "550ms"], "--pcap")
    stamps = re.findall(r"^\[(\S+)\] 64 bytes", saved.output("a", "air"), re.MULTILINE)
    tenths = {int(float(it) % 1 * 10) for it in stamps if 0.02 < float(it) % 0.1 < 0.08}
    assert tenths == {0, 2, 4, 6, 7, 8, 9}
    assert "icmp,c,,a" in (saved.out / "flows.csv").read_text()
    assert_same(saved, lab.run(scenario, "--pcap", "--split-windows", 1, "--workers", 2))
