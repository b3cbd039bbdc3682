"""The epidemic in a mobile network of Yoginath's thesis, 4.4.3: static beside moving."""

import math
import re
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from validate.manet import MANET, SIDE
from validate.runner import Failure, Runner
from validate.table import Checked, Table

HOSTS = SIDE * SIDE
ROVER = f"node{HOSTS}"
# When the rover's service starts, in seconds.
START = 10
SEEDS = range(1, 5)
# Student's t for 95% and three degrees of freedom.
T_95 = 3.182
MARKS = (2, 4, 8, 16, 24, 32, 40, 48, 56, 64)
# Those around the rover's corner.
NEIGHBOURS = 3


@dataclass(frozen=True)
class Spread:
    # When the first, second, ... host was reached, in seconds from the start.
    times: Sequence[float]
    by_rover: int

    @classmethod
    def read(cls, output: Callable[[str, str], str]) -> "Spread":
        outputs = "".join(output(f"node{it}", "service") for it in range(1, HOSTS))
        found = re.findall(r"^reached from (\S+) at ([\d.]+) s$", outputs, re.M)
        if len(found) != HOSTS - 1:
            raise Failure(f"only {len(found) + 1} of {HOSTS} hosts were reached")
        times = sorted(float(time) - START for _, time in found)
        return cls([0, *times], sum(source == ROVER for source, _ in found))


def _mean(values: Sequence[float]) -> tuple[float, float]:
    """With half the width of its 95% confidence interval."""
    return statistics.fmean(values), T_95 * statistics.stdev(values) / math.sqrt(len(values))


def _shown(values: Sequence[float]) -> str:
    return "{:.1f} ± {:.1f}".format(*_mean(values))


def _chart(*kinds: Sequence[Spread]) -> str:
    seconds = range(0, math.ceil(max(it.times[-1] for runs in kinds for it in runs)) + 10, 10)
    lines = [
        "```mermaid",
        "xychart-beta",
        f'  x-axis "seconds" {list(seconds)}',
        f'  y-axis "hosts reached" 0 --> {HOSTS}',
    ]
    for runs in kinds:
        counts = ([sum(time <= at for time in it.times) for it in runs] for at in seconds)
        lines.append(f"  line {[round(statistics.fmean(it), 1) for it in counts]}")
    return "\n".join([*lines, "```"])


def table(runner: Runner) -> Table:
    def measure(*flags: str) -> list[Spread]:
        scenario, flags = MANET / "rover.yaml", ("--workers=1", *flags)
        return [Spread.read(runner.run(scenario, f"--seed={it}", *flags).output) for it in SEEDS]

    static, moving = measure("--set=radios.air.mobility=null"), measure()
    result = Table(["hosts reached", "static, s", "moving, s"], note=_chart(static, moving))
    for count in MARKS:
        still, roving = ([it.times[count - 1] for it in runs] for runs in (static, moving))
        cell: str | Checked = _shown(roving)
        if count == HOSTS:
            cell = Checked(_shown(roving), statistics.fmean(roving) < statistics.fmean(still))
        result.add(str(count), _shown(still), cell)
    few, many = ([it.by_rover for it in runs] for runs in (static, moving))
    result.add(
        "by the rover itself, hosts",
        Checked(_shown(few), max(few) <= NEIGHBOURS),
        Checked(_shown(many), min(many) > NEIGHBOURS),
    )
    return result
