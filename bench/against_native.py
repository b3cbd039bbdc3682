"""What one step of work costs in a guest, and on this machine's own kernel."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from bench import catalogue
from bench.report import Benchmark, Row, Section, at_most, duration, times
from bench.runner import Runner
from bench.workload import Failure, Workload

COLUMNS = ("step", "native", "netlapse", "over native")
# A difference of two times is noisier than either, so each is the best of at least this many.
LEAST_RUNS = 3


def section(small: bool) -> Section:
    shrink = 8 if small else 1
    pages = 131_072 // shrink
    in_sequence, at_random = (partial(catalogue.touch, order) for order in ("sequence", "random"))
    benchmarks = [
        _compare("getppid", "a system call", catalogue.getppid, 5_000_000 // shrink, 3),
        _compare("touch-sequence", "a new page, in sequence", in_sequence, pages, 3),
        _compare("touch-random", "a new page, at random", at_random, pages, 7),
        _compare("cpython", "starting CPython", catalogue.cpython, 64 // shrink, 2.5),
        _compare("compute", "a modular product", catalogue.compute, 400_000_000 // shrink, 1.03),
        _compare("mutexes", "a lock and an unlock", catalogue.mutexes, 50_000_000 // shrink, 1.5),
    ]
    return Section("Against native Linux", COLUMNS, benchmarks)


def _compare(
    name: str, step: str, make: Callable[[str, int], Workload], steps: int, target: float
) -> Benchmark:
    """Times much work and little, so that start-up cancels in the difference."""
    few = max(1, steps // 32)
    much, little = make(name, steps), make(f"{name}-base", few)

    def measure(runner: Runner) -> Iterator[Row]:
        # Native and guest take turns, so that a slow spell of the machine hits both.
        rounds = [
            [(runner.time_native(it), runner.time_once(it).wall) for it in (much, little)]
            for _ in range(max(LEAST_RUNS, runner.repeat))
        ]
        native, guest = (_difference(rounds, side) / (steps - few) for side in (0, 1))
        if min(native, guest) <= 0:
            raise Failure(f"{name}: more work took no longer, so the machine is too busy")
        yield at_most([step, duration(native), duration(guest)], guest / native, target, times)

    return Benchmark(name, [much, little], measure)


def _difference(rounds: Sequence[Sequence[tuple[float, float]]], side: int) -> float:
    return min(much[side] for much, _ in rounds) - min(little[side] for _, little in rounds)
