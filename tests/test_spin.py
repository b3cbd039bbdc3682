"""No loop hangs a run. Waits end the same way every time, and only what is left is cut."""

import os
import re
import select
import signal

import pytest

from tests.checkpoints import assert_repeats, assert_resumes, instants
from tests.scenarios import host, python
from tests.support import HANG_SECONDS, PROGRAMS, require

ENDLESS = "while :; do :; done"
# It passes no counted instruction, and its state never repeats.
COUNTING = "i=0; while :; do i=$((i + 1)); done"
SHORT_LIMIT = "10ms"

WAITS = re.findall(r"^(?:CASE|WAIT)\((\w+)", (PROGRAMS / "spins.c").read_text(), re.M)
WAITS.remove("only_counting")
DELAY_LOOPBACK = "tc qdisc add dev lo root netem delay 20ms"

both_modes = pytest.mark.parametrize("cpu", ["ideal", "measured"])


def lone(run, **host):
    return {"hosts": {"a": {"run": run, "spin_limit": SHORT_LIMIT, **host}}}


def every_wait(binary, setup=(), **keys):
    """A host for each shape of wait."""
    require("tc")
    setups = {case: [*setup, *[DELAY_LOOPBACK] * (case == "on_sigio")] for case in WAITS}
    hosts = {case: host([binary, case], setup=setups[case], **keys) for case in WAITS}
    return {"hosts": {name.replace("_", "-"): it for name, it in hosts.items()}}


def assert_waited(result):
    for process in result.summary["processes"]:
        assert 0.02 <= process["ended_seconds"] < process["started_seconds"] + 0.06, process
    assert not any(host["cut_bursts"] for host in result.summary["hosts"])


@pytest.mark.parametrize(
    ("flags", "cores"),
    [((), 1), (("-static",), 2), (("-O0",), 4)],
    ids=["one_core", "static", "unoptimised"],
)
def test_every_wait_ends_and_repeats(lab, program, flags, cores):
    scenario = every_wait(program("spins.c", *flags), cores=cores)
    if cores == 1:
        # Each handover takes a time slice.
        del scenario["hosts"]["taking-turns"]
    assert_waited(assert_repeats(lab, scenario))


def test_a_minute_in_a_spin_lock_passes_at_once(lab, program):
    # Turn by turn, these would outlast the limit on a test's run.
    cases = ["for_a_lock_by_exchange", "for_a_lock_with_pauses"]
    runs = ([program("spins.c"), case] for case in cases)
    result = assert_repeats(lab, {"hosts": {"a": host(*runs, cores=4, env={"SECONDS": "60"})}})
    for process in result.summary["processes"]:
        assert 0 < process["ended_seconds"] - process["started_seconds"] - 60 < 0.01


def test_every_wait_ends_in_a_program_that_the_guest_wrote(lab, program):
    setup = [f"cp {program('spins.c')} /tmp/spins"]
    assert_waited(lab.run(every_wait("/tmp/spins", setup, cores=2)))


@pytest.mark.parametrize("schedule", ["steady", "random"])
def test_checkpoints_in_mid_wait(lab, program, schedule):
    scenario = every_wait(program("spins.c"), cores=2, schedule=schedule)
    assert_resumes(lab, scenario, instants(5, 2, 0.011, 0.029))


def test_measured_waits_replay(lab, program):
    scenario = every_wait(program("spins.c"), cores=2, cpu="measured")
    recorded = lab.run(scenario)
    replayed = lab.run(scenario, "--replay", recorded.out)
    assert replayed.summary["repeatable"]
    assert replayed.digest == recorded.digest


@pytest.mark.parametrize(
    "loop", [["sh", "-c", ENDLESS], ["python3", "-Sc", "while True: pass"]], ids=["dash", "python"]
)
def test_timeout_ends_an_interpreters_endless_loop(lab, loop):
    require(loop[0])
    assert_repeats(lab, {"hosts": {"a": host({"cmd": ["timeout", "1", *loop], "expect": 124})}})


@both_modes
@pytest.mark.parametrize("cores", [1, 2])
def test_a_loop_that_only_counts_is_cut(lab, program, cpu, cores):
    process = {"name": "waiter", "cmd": [program("spins.c"), "only_counting"]}
    result = lab.run(lone([process], cpu=cpu, cores=cores))

    assert result.output("a", "waiter") == "ok\n"
    assert result.process("a", "waiter")["ended_seconds"] >= 0.02
    assert result.host("a")["cut_bursts"] > 0
    assert not result.summary["repeatable"]
    place = r"at [\d.]+\w+, at address 0x\w+ \(only_counting_loop\+0x\w+, spins\+0x\w+\)"
    reason = rf"a burst of a.waiter \(`spins`\) was cut at `spin_limit`, {place}"
    assert re.fullmatch(reason, result.summary["unrepeatable_because"][-1])


def test_a_cut_passes_no_more_time_than_the_burst_used(lab, program):
    command = f"{program('busy.c')} 0 compute 300000000"
    result = lab.run(lone([{"cmd": command, "at": "5ms"}, {"cmd": "sleep 1d", "daemon": True}]))
    assert result.host("a")["cut_bursts"] > 0
    assert result.summary["virtual_seconds"] < result.summary["wall_seconds"]


def test_a_standstill_is_explained(lab):
    def timed(name, work, **keys):
        source = f"""
            import time, hashlib, os
            start, data = time.time(), bytes(1 << 22)
            while time.time() - start < 1:
                {work}
        """
        node = host({"name": "timed", "cmd": python(source)}, **keys)
        return lab.write({"hosts": {"a": node}}, name)

    told = r"stood still for \d+ s, on host a\d*: a\d*.timed .*`cpu: measured`"
    # All at once, since each takes nine real seconds. The last one's work is all the kernel's.
    hashing = "hashlib.sha256(data).digest()"
    piped = lab.start(timed("user.yaml", hashing))
    # None of these hosts computes for long.
    brief = timed("brief.yaml", f"[{hashing} for _ in range(200)]; break", count=40)
    sweep = lab.spawn("sweep", brief, "--workers", 1, "--out", "sweep.out", out="sweep.out")
    master, slave = os.openpty()
    to_terminal = ["sh", "-c", f'exec "$@" 2>{os.ttyname(slave)}', "-"]
    shown = lab.start(
        timed("kernel.yaml", "os.urandom(1 << 20)"), wrapper=to_terminal, env={"TERM": "xterm"}
    )

    assert re.search(told, piped.child.stderr.readline())
    assert re.search(told, sweep.child.stderr.readline())
    sweep.child.send_signal(signal.SIGINT)
    screen = ""
    while not re.search(r"still for \d+ s at [^:]*: a.timed \(`python3`\) computes", screen):
        assert select.select([master], [], [], HANG_SECONDS)[0] and len(screen) < 100_000, screen
        screen += os.read(master, 4096).decode()
    for running in (piped, shown):
        running.child.send_signal(signal.SIGINT)
        result = running.finish(130)
        assert re.search(told, result.stdout)
        assert result.summary["standstills"][0]["command"] == "python3"
    sweep.finish(130)
    os.close(master)
    os.close(slave)


def test_time_passes_in_a_broadcast_storm_inside_a_host(lab):
    require("ip", "ping")
    commands = """
        ip link add br0 up type bridge
        ip link add v0 master br0 type veth peer name v1
        ip link set v1 master br0 up
        ip address add 10.9.0.1/24 dev br0
        ip link set v0 up
        ping -c 1 -W 0.02 10.9.0.2 >/dev/null || sleep 0.02
        ip link delete v0
        grep br0: /proc/net/dev
    """
    assert int(lab.shell(commands).split()[2]) > 10_000


@both_modes
def test_timeout_ends_an_endless_loop(lab, cpu):
    process = {"cmd": ["timeout", "0.2", "sh", "-c", COUNTING], "expect": 124}
    result = lab.run(lone([process], cpu=cpu))
    assert result.process("a")["ended_seconds"] >= 0.2
    assert "a.1 (`sh`)" in result.summary["unrepeatable_because"][-1]


@both_modes
def test_stop_at_ends_an_endless_loop(lab, cpu):
    result = lab.run(lone([{"cmd": COUNTING, "stop_at": "200ms"}], cpu=cpu))
    assert result.process("a")["signal"] == "SIGTERM"
    assert result.process("a")["ended_seconds"] >= 0.2


@both_modes
def test_until_ends_an_endless_loop(lab, cpu):
    result = lab.run({"until": "200ms", **lone([COUNTING], cpu=cpu)}, status=1)
    assert result.summary["ending"] == "until"
    assert "a.1" in result.stderr


@both_modes
@pytest.mark.parametrize(("loop", "limit"), [(ENDLESS, "30s"), (COUNTING, SHORT_LIMIT)])
def test_a_spinning_host_answers_pings(lab, cpu, loop, limit):
    require("ping")
    scenario = lone([{"cmd": loop, "daemon": True}], cpu=cpu, spin_limit=limit)
    scenario["hosts"]["b"] = {"run": ["ping -c 10 -i 0.02 a"]}
    scenario["links"] = [{"between": ["a", "b"], "delay": "1ms"}]
    replies = [line for line in lab.run(scenario).output("b").splitlines() if "time=" in line]

    assert len(replies) == 10
    # The first waits for ARP.
    assert all(float(line.split("time=")[1].split()[0]) <= 2.02 for line in replies[1:]), replies


def test_a_short_computation_is_not_cut_though_others_could_run(lab, program):
    # Some 10 ms of real CPU time a thread.
    run = [f"{program('busy.c')} 3 compute 10000000", "sleep 1"]
    assert_repeats(lab, {"hosts": {"a": host(*run, cores=2)}})


def test_threads_that_take_turns_have_a_limit_each(lab, program):
    # Each takes a tenth of the limit or so, and all together several times the limit.
    command = [program("busy.c"), "32", "sparse", "20000000"]
    assert lab.run(lone([command], cores=32, spin_limit="400ms")).summary["repeatable"]


def test_a_long_computation_is_not_cut_if_nothing_could_interrupt_it(lab, program):
    # Some 500 ms of real CPU time.
    command = f"{program('busy.c')} 0 compute 500000000"
    assert_repeats(lab, lone([command], spin_limit="200ms"))


def test_polling_is_cheap_and_on_time(lab, program):
    names = re.findall(r"^CASE\((\w+)", (PROGRAMS / "polls.c").read_text(), re.M)
    hosts = {f"n{at}": host([program("polls.c"), it], cores=2) for at, it in enumerate(names)}
    saved = assert_resumes(lab, {"hosts": hosts}, instants(8, 2, 0.001, 0.03))
    assert assert_repeats(lab, {"hosts": hosts}).digest == saved.digest
