"""Many cores, and their accounts.

Exact times come from work made of clock reads or system calls, whose virtual cost is fixed. What is
asserted of `cpu: measured` holds whatever lengths the real CPU gives the bursts.
"""

import json

import pytest
from pytest import approx

from tests import bursts
from tests.support import require

CLOCK_READ = 100
SYSTEM_CALL = 500
MS = 1_000_000
# Linux's tick, and the unit of /proc/stat.
TICK = MS
USER_TICK = 10 * MS


def test_hosts_of_different_sizes_mix(lab):
    sizes = [1, 2, 5, 64]
    script = """
        nproc
        getconf _NPROCESSORS_ONLN
        grep -c ^processor /proc/cpuinfo
        grep -c '^cpu[0-9]' /proc/stat
        taskset -c $(($(nproc) - 1)) cut -d ' ' -f 39 /proc/self/stat
        ! taskset -c $(nproc) true
    """
    run = [{"cmd": ["sh", "-ec", script]}, "ping -c 1 node1"]
    result = lab.run(
        {
            "hosts": {"node": {"count": len(sizes), "cores": {"each": sizes}, "run": run}},
            "switches": ["lan"],
            "links": [{"between": ["node", "lan"]}],
        }
    )
    for index, cores in enumerate(sizes, 1):
        assert result.output(f"node{index}").split() == [str(cores)] * 4 + [str(cores - 1)]
        assert len(result.host(f"node{index}")["busy_seconds"]) == cores


@pytest.mark.parametrize(("threads", "cores"), [(4, 1), (4, 2), (4, 4), (8, 4), (4, 16), (16, 16)])
def test_threads_share_the_cores(lab, program, threads, cores):
    work = 50 * MS
    command = f"{program('busy.c')} {threads} clock {work // CLOCK_READ}"
    report = json.loads(lab.shell(command, cores=cores))

    least = work * max(threads / cores, 1)
    assert least <= report["elapsed"] <= 1.1 * least
    assert [thread["cpu"] for thread in report["threads"]] == approx([work] * threads, rel=1e-4)
    assert report["cpu"] == approx(threads * work, abs=TICK)
    assert report["user"] + report["system"] == approx(report["cpu"], abs=TICK)


@pytest.mark.parametrize(
    ("kind", "cost", "account", "column"),
    [("clock", CLOCK_READ, "user", 1), ("calls", SYSTEM_CALL, "system", 3)],
)
def test_each_core_accounts_for_its_own_time(lab, program, kind, cost, account, column):
    work = 200 * MS
    stat = "grep '^cpu[0-9]' /proc/stat"
    busy = f"{program('busy.c')} 2 {kind} {work // cost} pinned"
    script = f"{stat} > /out/before; {busy}; {stat} > /out/after"
    result = lab.run({"hosts": {"a": {"cores": 4, "run": [script]}}})

    report = result.json("a")
    assert [thread["core"] for thread in report["threads"]] == [0, 1]
    assert report[account] == approx(2 * work, abs=2 * TICK)
    assert result.host("a")["busy_seconds"] == approx([0.2, 0.2, 0, 0], abs=0.001)

    def spent(column):
        before, after = (
            [int(line.split()[column]) for line in path.read_text().splitlines()]
            for path in (result.files("a") / "before", result.files("a") / "after")
        )
        return [(end - start) * USER_TICK for start, end in zip(before, after, strict=True)]

    assert spent(column) == approx([work, work, 0, 0], abs=USER_TICK)
    assert spent(4) == approx([0, 0, work, work], abs=USER_TICK)


def test_top_sees_three_busy_cores_of_four(lab, program):
    require("top")
    busy = f"{program('busy.c')} 3 calls {600 * MS // SYSTEM_CALL}"
    screens = lab.shell(f"{busy} > /dev/null & sleep 0.02; top -b -n 2 -d 0.3 -p $!", cores=4)
    *_, process = screens.splitlines()
    assert process.split()[-1] == "busy"
    assert float(process.split()[8]) == approx(300, abs=10)


def test_idle_cores_cost_nothing(lab):
    one, many = (
        lab.run({"hosts": {"a": {"cores": cores, "run": ["sleep 3600"]}}}, "--workers", 1)
        for cores in (1, 64)
    )
    assert sum(many.host("a")["busy_seconds"]) < 0.01
    assert many.summary["turns"] <= 2 * one.summary["turns"]


def test_ideal_races_on_many_cores_repeat(lab, program):
    busy = program("busy.c")
    run = [f"{busy} 12 clock 20000", f"{busy} 5 calls 5000", f"{busy} 3 compute 100000"]
    scenario = {"hosts": {"node": {"count": 3, "cores": {"each": [2, 4, 7]}, "run": run}}}
    results = [lab.run(scenario, "--workers", workers) for workers in (1, 2, 3)]

    assert len({result.digest for result in results}) == 1
    assert results[0].summary["repeatable"]
    # The outcome does depend on how the threads interleave.
    assert len({results[0].json(f"node{index}")["race"] for index in (1, 2, 3)}) == 3


def measured(lab, command, **host):
    """The report of busy.c, and the host's bursts."""
    host = {"cpu": "measured", "spin_limit": "1h", "run": [command], **host}
    result = lab.run({"hosts": {"a": host}})
    return result, result.json("a"), bursts.read(result, "a")


def cost(log):
    """The most that these bursts, and the kernel entries that end them, can take."""
    return sum(burst.length + SYSTEM_CALL for burst in log)


def work_of(log):
    return {burst.pid: burst.length for burst in log if burst.ending == bursts.GETPGID}


def test_computing_takes_time_only_when_measured(lab, program):
    command = f"{program('busy.c')} 0 compute 5000000"
    ideal = json.loads(lab.shell(command))
    _, report, log = measured(lab, command)

    (work,) = work_of(log).values()
    assert ideal["elapsed"] < 10 * SYSTEM_CALL
    assert work > 0
    assert ideal["elapsed"] + work <= report["elapsed"] <= cost(log)


def test_the_kernels_work_for_a_process_is_measured_too(lab):
    def copying(size):
        _, _, log = measured(lab, f"dd if=/dev/zero of=/dev/null bs={size} count=200; echo 0")
        return sorted(burst.length for burst in log)[-100]

    # The same calls and the same user code. No machine clears 4 MiB in 10 us.
    assert copying("4M") > 10_000 + copying("1")


def test_measured_threads_take_turns_on_one_core(lab, program):
    result, report, log = measured(lab, f"{program('busy.c')} 4 compute 5000000")
    work = work_of(log)

    assert sum(work.values()) <= report["elapsed"] <= cost(log) + TICK
    for thread in report["threads"]:
        own = [burst for burst in log if burst.pid == thread["tid"]]
        assert work[thread["tid"]] <= thread["cpu"] <= cost(own) + TICK
    assert result.host("a")["busy_seconds"] == approx([cost(log) / 1e9], abs=0.001)


def test_measured_threads_overlap_on_their_own_cores(lab, program):
    result, report, log = measured(lab, f"{program('busy.c')} 4 compute 5000000 pinned", cores=5)
    work = work_of(log)
    *hidden, longest = sorted(work.values())

    assert longest <= report["elapsed"] <= cost(log) - sum(hidden) + TICK
    busy = result.host("a")["busy_seconds"]
    for thread in report["threads"]:
        assert busy[thread["core"]] >= work[thread["tid"]] / 1e9
    assert sum(busy) == approx(cost(log) / 1e9, abs=0.001)


@pytest.mark.parametrize(("speed", "factor"), [(0.1, 10), (0.001, 1000)])
def test_speed_multiplies_every_burst(lab, program, speed, factor):
    _, report, log = measured(lab, f"{program('busy.c')} 0 compute 100000", speed=speed)
    (work,) = work_of(log).values()
    assert 0 < work <= report["elapsed"]
    # Real lengths are whole nanoseconds.
    assert {burst.length % factor for burst in log} == {0}


def test_the_cores_are_one_socket(lab):
    listed = lab.shell("lscpu --parse=cpu,core,socket | grep -v '^#'", cores=3)
    assert listed.split() == ["0,0,0", "1,1,0", "2,2,0"]
