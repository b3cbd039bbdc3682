"""netlapse and Shadow, on the same programs and the same network."""

import time
from collections.abc import Iterator

from bench import catalogue, tor
from bench.memory import Memory
from bench.report import Benchmark, Row, Section, at_least, duration, size, times
from bench.runner import Runner, Timing
from bench.workload import Workload

ROUNDS = 3
# Long enough for a hypervisor to take back the free memory.
IDLE_SECONDS = 60
COLUMNS = (
    "simulator",
    "workers",
    "wall time",
    "virtual time",
    "over real time",
    "memory",
    "netlapse's speed over Shadow's",
)


def gossip(small: bool) -> Workload:
    return catalogue.gossip("gossip", 90, 3) if small else catalogue.gossip("gossip", 1000, 30)


def section(small: bool) -> Section:
    shrink = 20 if small else 1
    benchmarks = [
        _compare(catalogue.bulk(10**9 // shrink), 7.9),
        _compare(catalogue.rpc(100_000 // shrink), 17),
        _compare(catalogue.clocks(20_000_000 // (4 if small else 1)), 1),
        _compare(gossip(small), 4, idle=IDLE_SECONDS // shrink),
        _compare(catalogue.spawn("spawn", 50 if small else 500), 2),
        _compare(catalogue.web(5, 3) if small else catalogue.web(50, 20), 5),
        _compare(tor.network(5, 3, 2) if small else tor.network(30, 100, 10), 3),
    ]
    return Section("Beside Shadow", COLUMNS, benchmarks, uses_shadow=True)


def _compare(workload: Workload, target: float, idle: int = 0) -> Benchmark:
    def measure(runner: Runner) -> Iterator[Row]:
        # The run for memory goes first, and brings the programs into the page cache.
        memory = runner.memory(workload)
        workers = runner.time_shadow(workload).workers if runner.shadow else None
        ours: list[Timing] = []
        theirs: list[Timing] = []
        # By turns, since a machine's speed drifts.
        for _ in range(max(ROUNDS, runner.repeat)):
            ours.append(runner.time_once(workload))
            if workers:
                theirs.append(runner.time_shadow_once(workload, workers, runner.limit))
        cells = _cells("netlapse", _median(ours), memory)
        if not workers:
            yield Row(cells, f"at least {times(target)}", "needs Shadow")
            return
        yield Row(cells)
        cells = _cells("Shadow", _median(theirs), runner.shadow_memory(workload, workers))
        yield at_least(cells, _median(theirs).wall / _median(ours).wall, target, times)
        if idle:
            time.sleep(idle)
            cold = runner.time_once(workload)
            cells = _cells(f"netlapse, after {idle} s of rest", cold, memory)
            yield at_least(cells, _median(theirs).wall / cold.wall, target, times)

    return Benchmark(workload.name, [workload], measure)


def _median(runs: list[Timing]) -> Timing:
    return sorted(runs, key=lambda run: run.wall)[len(runs) // 2]


def _cells(simulator: str, timing: Timing, memory: Memory) -> list[str]:
    wall, virtual = duration(timing.wall), duration(timing.virtual)
    speed = times(timing.virtual / timing.wall)
    return [simulator, str(timing.workers), wall, virtual, speed, size(memory.total)]
