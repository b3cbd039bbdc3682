"""The same seed gives the same run, whatever the machine does meanwhile."""

import os
import re
import subprocess

import pytest

from tests.checkpoints import resume
from tests.scenarios import host, iperf, pair, python, routed, server
from tests.support import PROGRAMS, compile_program, installed, require

NODES = ["node1", "node2", "node3", "node4"]
RANDOM_SOURCES = ["random_device", "urandom", "getrandom", "auxv", "race", "openssl", "boot_id"]


@pytest.fixture(scope="module")
def scenario(shared_lab):
    """Hosts that ask every source of chance, and tell each other over lossy links."""
    require("openssl", "iperf3", "ping")
    compile_program(PROGRAMS / "chance.cc", shared_lab.folder / "chance")
    ask = (
        "./chance; echo openssl $(openssl rand -hex 8);"
        "echo boot_id $(cat /proc/sys/kernel/random/boot_id)"
    )
    snoop = "cat /proc/cpuinfo /proc/meminfo /proc/stat /proc/self/maps; stat /bin/sh; ls -fi /usr"
    upload = {"cmd": "iperf3 -c hub -p 520{{i}} -n 300K", "after": ["hub.{{i}}"]}
    node = host(ask, "netlapse-rsh hub ./chance", "ping -c 20 -i 0.01 hub", snoop, upload, count=4)
    servers = [server(f"iperf3 -s -p 520{i}", 5200 + i, name=str(i)) for i in range(1, 5)]
    access = {"between": ["node", "lan"], "delay": {"from": "200us", "step": "700us"}}
    return shared_lab.write(
        {
            "ip": "dual",
            "hosts": {"node": node, "hub": host(*servers)},
            "switches": ["lan"],
            "routers": ["r"],
            "links": [
                access,
                {"between": ["lan", "r"]},
                {"between": ["r", "hub"], "rate": "50Mbit", "queue": 30, "loss": "1%"},
            ],
        }
    )


@pytest.fixture(scope="module")
def reference(shared_lab, scenario):
    result = shared_lab.run(scenario, "--workers", 1)
    assert result.summary["repeatable"], result.summary["unrepeatable_because"]
    return result


def outputs(result):
    streams = sorted(result.out.glob("hosts/*/*.std*"))
    return {str(path.relative_to(result.out)): path.read_text() for path in streams}


def assert_same(result, reference):
    # The details first, as they show what differs.
    assert outputs(result) == outputs(reference)
    for field in ("processes", "links", "virtual_seconds", "digest"):
        assert result.summary[field] == reference.summary[field]


def draws(result, node):
    return dict(line.split() for line in result.output(node).splitlines())


def test_ten_runs_agree(shared_lab, scenario, reference):
    for _ in range(9):
        assert_same(shared_lab.run(scenario), reference)


@pytest.mark.parametrize("workers", [2, 4])
def test_workers_change_nothing(shared_lab, scenario, reference, workers):
    assert_same(shared_lab.run(scenario, "--workers", workers), reference)


@pytest.mark.parametrize(("split", "workers"), [(1, 1), (2, 2), (3, 4)])
def test_window_edges_change_nothing(shared_lab, scenario, reference, split, workers):
    result = shared_lab.run(scenario, "--split-windows", split, "--workers", workers)
    assert result.summary["windows"] > reference.summary["windows"]
    assert_same(result, reference)


def test_load_changes_nothing(shared_lab, scenario, reference):
    hogs = [subprocess.Popen(["sha256sum", "/dev/zero"]) for _ in range(2)]
    try:
        rivals = [shared_lab.start(scenario, "--workers", workers) for workers in (1, 2)]
        for rival in rivals:
            assert_same(rival.finish(), reference)
    finally:
        for hog in hogs:
            hog.kill()
            hog.wait()


def test_another_seed_changes_every_draw(shared_lab, scenario, reference):
    other = shared_lab.run(scenario, "--seed", 2)
    assert other.summary["seed"] == 2
    assert other.digest != reference.digest
    for source in RANDOM_SOURCES:
        assert draws(other, "node1")[source] != draws(reference, "node1")[source], source


def test_hosts_share_no_random_sequence(reference):
    values = [draws(reference, node)[source] for node in NODES for source in RANDOM_SOURCES]
    assert len(set(values)) == len(values)


def test_a_lossy_bulk_transfer_is_the_same_however_it_is_cut(lab):
    bbr = {"net.ipv4.tcp_congestion_control": "bbr"}
    scenario = iperf("-t 1 -P 2", shape=routed, sysctl=bbr, rate="200Mbit", loss="0.5%")
    assert_same(lab.run(scenario, "--split-windows", 7, "--workers", 2), lab.run(scenario))


def test_adding_a_host_changes_no_other_hosts_luck(lab):
    require("ping")
    scenario = pair(host("od -N 16 /dev/urandom; ping -c 50 b | cut -d' ' -f 5,6"), loss="20%")
    before = lab.run(scenario).output("a")
    scenario["hosts"] = {"newcomer": host("true"), **scenario["hosts"]}
    assert lab.run(scenario).output("a") == before


def test_the_digest_covers_output_times_and_frames(lab):
    require("ping")
    variants = [
        host("echo 1"),
        host("echo 2"),
        host({"cmd": "echo 1", "at": "1ms"}),
        host("ping -c 1 -p 01 b > /dev/null"),
        host("ping -c 1 -p 02 b > /dev/null"),
    ]
    assert len({lab.run(pair(variant)).digest for variant in variants}) == len(variants)


def test_the_digest_covers_what_is_left_in_out(lab):
    # Every script takes the same virtual time, and prints nothing.
    def digest(text="x", name="f", target="f", mode="644"):
        script = f"cd /out; mkdir d; echo {text} > d/{name}; chmod {mode} d/*; ln -s {target} d/l"
        return lab.run({"hosts": {"a": host(["sh", "-ec", script])}}).digest

    plain = digest()
    assert digest() == plain
    others = {digest(text="y"), digest(name="g"), digest(target="g"), digest(mode="744")}
    assert len(others | {plain}) == 5


def without_the_cpuid_trap(program):
    return ["sh", "-c", f'COMMAND="exec $*" exec {program("leaks.c")} without_the_cpuid_trap', "-"]


@pytest.mark.parametrize("traps_cpuid", [True, False])
def test_no_instruction_shows_the_machine(lab, program, traps_cpuid):
    leaks = program("leaks.c")
    cases = ["the_vsyscall_page_gives_virtual_time", "cpuid_hides_the_machine"]
    cases += ["rdrand_follows_the_seed", "cpuid_after_data_hides_the_machine"]
    runs = ([binary, case] for binary in (leaks, "/tmp/leaks") for case in cases)
    scenario = {"hosts": {"a": host(*runs, setup=[f"cp {leaks} /tmp"])}}
    wrapper = [] if traps_cpuid else without_the_cpuid_trap(program)
    first, second = (lab.run(scenario, wrapper=wrapper) for _ in range(2))
    assert first.summary["repeatable"]
    assert_same(first, second)


def test_runtimes_repeat_without_the_cpuid_trap(lab, program):
    require("curl")
    runs = ["curl --version", [installed("node"), "-p", "1"], [installed("java"), "-version"]]
    summary = lab.run(
        {"hosts": {"a": host(*runs)}}, wrapper=without_the_cpuid_trap(program)
    ).summary
    assert summary["unrepeatable_because"] == []


def test_cpuid_is_the_same_on_every_core(lab, program):
    scenario = {"hosts": {"a": host([program("leaks.c"), "print_cpuid"])}}
    cpus = sorted(os.sched_getaffinity(0))
    assert_same(*(lab.run(scenario, wrapper=["taskset", "-c", str(cpus[at])]) for at in (0, -1)))


def test_an_instruction_that_cannot_be_answered_is_declared(lab, program):
    leaks = program("leaks.c")
    (lab.folder / "raw").write_bytes(b"\x48\x0f\xc7\xf0\x73\xfa\xc3")
    restless = [leaks, "rdrand_in_a_restless_page"]
    hosts = {
        "seam": host([leaks, "rdrand_across_two_pages"]),
        "exits": host(restless),
        "stays": host({"cmd": restless, "daemon": True}, env={"STAY": "1"}),
        "file": host([leaks, "rdrand_in_a_raw_file"]),
        "plain": host("sleep 1"),
    }
    saved = lab.run({"hosts": hosts}, "--checkpoint-at", "500ms")
    places = ["the memory of `leaks` at 0x", *["keeps being rewritten"] * 2, "raw at offset 0x1,"]
    for result in (saved, resume(lab, saved.out)):
        reasons = result.summary["unrepeatable_because"]
        assert not result.summary["repeatable"] and len(reasons) == len(places)
        for name, place in zip(hosts, places, strict=False):
            assert any(re.search(f"host {name} .*`rdrand`.*{place}", it) for it in reasons), reasons


def test_the_real_date_is_declared_unrepeatable(lab):
    summary = lab.run({"date": "now", "hosts": {"a": host("true")}}).summary
    assert not summary["repeatable"]
    assert "date" in " ".join(summary["unrepeatable_because"])


def test_a_silent_host_takes_many_windows_in_a_turn_and_still_answers_in_time(lab):
    require("ping")
    ticker = host(python("import time\nfor _ in range(2000): time.sleep(0.001)"))
    result = lab.run(pair(ticker, host("ping -c 4 -i 0.3337 a"), delay="5us"))
    assert result.summary["windows"] < 1000
    times = [float(it) for it in re.findall(r"time=([\d.]+) ms", result.output("b", "1"))]
    assert len(times) == 4 and max(times) < 0.1
