"""Runs workloads on netlapse, on Shadow and natively, and checks each run's work."""

import json
import os
import shutil
import sys
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from bench import scenarios
from bench.command import Command, TooSlow
from bench.memory import Memory
from bench.workload import ENVIRONMENT, Failure, Json, Workload, compile_program

# Shadow's calendar starts on 2000-01-01.
SHADOW_EPOCH = 946_684_800
CPUS = sorted(os.sched_getaffinity(0))


@dataclass(frozen=True)
class Timing:
    """In seconds. `wall` runs from the simulator's start to its exit."""

    wall: float
    virtual: float
    workers: int


@dataclass(frozen=True)
class NetlapseTiming(Timing):
    # Real time before and after the scenario's time zero, by the summary.
    startup: float
    running: float
    versions: str


def read_summary(out: Path) -> Json:
    summary: Json = json.loads((out / "summary.json").read_text())
    return summary


def prepare(root: Path, workload: Workload, for_shadow: bool) -> None:
    """Fills the workload's folder, which holds all it needs: a guest may see no more of `root`."""
    folder = root / workload.name
    folder.mkdir(parents=True, exist_ok=True)
    for program in workload.programs:
        compile_program(program, folder)
    for name, text in workload.files.items():
        (folder / name).write_text(text)
    if workload.furnish:
        workload.furnish(folder)
    scenarios.write(folder / "scenario.yaml", scenarios.for_netlapse(workload))
    if for_shadow:
        scenarios.write(folder / "shadow.yaml", scenarios.for_shadow(workload, folder))


@dataclass
class Runner:
    """Remembers netlapse's results, since several benchmarks compare the same runs."""

    root: Path
    netlapse: Path
    shadow: Path | None
    repeat: int
    limit: float
    _timings: dict[tuple[str, int | None], NetlapseTiming] = field(default_factory=dict)
    _memories: dict[str, Memory] = field(default_factory=dict)

    def time(self, workload: Workload, workers: int | None = None) -> NetlapseTiming:
        """The best of `repeat` runs on netlapse."""
        key = (workload.name, workers)
        if key not in self._timings:
            _announce(workload, f"netlapse, workers: {workers or 'automatic'}")
            runs = (self.time_once(workload, workers) for _ in range(self.repeat))
            self._timings[key] = min(runs, key=lambda run: run.wall)
        return self._timings[key]

    def time_once(self, workload: Workload, workers: int | None = None) -> NetlapseTiming:
        wall = self._netlapse_command(workload, workers).time(self.limit)
        return self._netlapse_result(workload, wall)

    def run(self, workload: Workload, *flags: str) -> Path:
        """Returns the output folder of one run with these flags."""
        _announce(workload, " ".join(("netlapse", *flags)))
        self._netlapse_command(workload, None, *flags).time(self.limit)
        self._verify(workload, "netlapse.out")
        return self.root / workload.name / "netlapse.out"

    def memory(self, workload: Workload) -> Memory:
        """The peak on netlapse, from a run that is not timed."""
        if workload.name in self._memories:
            return self._memories[workload.name]
        # A run of a second or two may end between two samples.
        for _ in range(4):
            _announce(workload, "netlapse's memory")
            samples = self._netlapse_command(workload, None).sample(self.limit)
            startup = self._netlapse_result(workload, wall=0).startup
            if any(at > startup and it.guests >= workload.hosts for at, it in samples):
                return self._memories.setdefault(workload.name, _peak(samples))
        raise Failure(f"{workload.name} ended before its hosts' memory was sampled")

    def time_native(self, workload: Workload) -> float:
        """One run of a workload of one process, on one CPU, as a guest is."""
        (group,) = workload.groups
        (process,) = group.processes
        log = self.root / workload.name / "native.log"
        wall = Command(process.argv, log, ENVIRONMENT, CPUS[0]).time(self.limit)
        workload.verify([log])
        return wall

    def time_shadow(self, workload: Workload) -> Timing:
        """The best run at any worker count. A run is ended once it cannot be the best."""
        counts = {min(count, len(CPUS), workload.hosts) for count in (1, 2, len(CPUS))}
        best = None
        # Likely winners go first: more workers pay only with many hosts.
        for workers in sorted(counts, reverse=workload.hosts > 2):
            _announce(workload, f"Shadow, workers: {workers}")
            with suppress(TooSlow):
                best = self.time_shadow_once(workload, workers, best.wall if best else self.limit)
        if best is None:
            raise Failure(f"Shadow on {workload.name} did not end within {self.limit:g} s")
        return best

    def time_shadow_once(self, workload: Workload, workers: int, limit: float) -> Timing:
        wall = self._shadow_command(workload, workers).time(limit)
        return Timing(wall, self._verify(workload, "shadow.out") - SHADOW_EPOCH, workers)

    def shadow_memory(self, workload: Workload, workers: int) -> Memory:
        _announce(workload, "Shadow's memory")
        samples = self._shadow_command(workload, workers).sample(self.limit)
        self._verify(workload, "shadow.out")
        return _peak(samples)

    def _netlapse_command(self, workload: Workload, workers: int | None, *flags: str) -> Command:
        out = self._cleared(workload, "netlapse.out")
        argv = [str(self.netlapse), "run", "scenario.yaml", "--quiet", "--out", out.name, *flags]
        if workers:
            argv += ["--workers", str(workers)]
        return Command(argv, out.with_suffix(".log"))

    def _netlapse_result(self, workload: Workload, wall: float) -> NetlapseTiming:
        self._verify(workload, "netlapse.out")
        summary = read_summary(self.root / workload.name / "netlapse.out")
        return NetlapseTiming(
            wall=wall,
            virtual=summary["virtual_seconds"],
            workers=summary["workers"],
            startup=summary["startup_seconds"],
            running=summary["wall_seconds"] - summary["startup_seconds"],
            versions=f"{summary['netlapse']}, with guests on Linux {summary['kernel']['release']}",
        )

    def _shadow_command(self, workload: Workload, workers: int) -> Command:
        out = self._cleared(workload, "shadow.out")
        argv = [str(self.shadow), "--parallelism", str(workers), "--data-directory", out.name]
        # Shadow looks programs up in its own PATH.
        return Command([*argv, "shadow.yaml"], out.with_suffix(".log"), ENVIRONMENT)

    def _cleared(self, workload: Workload, name: str) -> Path:
        """An output folder, with an earlier run's removed before any clock starts."""
        out = self.root / workload.name / name
        if out.exists():
            shutil.rmtree(out)
        return out

    def _verify(self, workload: Workload, out: str) -> float:
        return workload.verify((self.root / workload.name / out).glob("hosts/*/*.stdout"))


def _peak(samples: Iterable[tuple[float, Memory]]) -> Memory:
    peak = max((memory for _, memory in samples), key=lambda it: it.total, default=None)
    if peak is None:
        raise Failure("the run ended before its memory was sampled")
    return peak


def _announce(workload: Workload, what: str) -> None:
    print(f"  {workload.name}: {what}", file=sys.stderr, flush=True)
