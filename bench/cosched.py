"""Parallel simulations under `netlapse cosched`, beside Linux's own scheduler."""

import json
import math
import os
import statistics
import subprocess
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from bench.report import Benchmark, Row, Section, at_least, digits, duration, times
from bench.runner import CPUS, Runner
from bench.workload import Failure

HERE = Path(__file__).resolve().parent
CORES = CPUS[:2]
CROWDS = (1, 2, 4, 8, 16)
TARGET_CROWD = 8
# Yielding ranks drift apart only in time, so crowded optimistic runs are this much longer.
LONG = 4
FEW_ROUNDS = 3
LONG_ROUNDS = 9
# Where the target is a tie, only many short runs resolve it on a noisy machine.
TIE_ROUNDS = 41
RARE_POLLS = 256
LIMIT_SECONDS = 40

# Shared memory alone, so that no launch looks for network hardware.
MPI_ENVIRONMENT = {
    "HWLOC_PLUGINS_PATH": "/dev/null",
    "HWLOC_COMPONENTS": "-pci,-linuxio",
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_odls_base_sigkill_timeout": "0",
}


@dataclass(frozen=True)
class Model:
    name: str
    argv: Sequence[str]
    end: float
    # Its population grows with the ranks, so its end shrinks to keep the work about the same.
    grows: bool = True


MODELS = (
    Model("phold-1", ["phold", "--lookahead", "1"], 128),
    Model("phold-0.1", ["phold", "--lookahead", "0.1"], 64),
    Model("disease-90", ["disease", "--locality", "90"], 168),
    Model("disease-50", ["disease", "--locality", "50"], 168),
    Model("road", ["road"], 600, grows=False),
)


@dataclass(frozen=True)
class Case:
    """One row."""

    model: Model
    method: str
    crowd: int
    label: str = ""
    flags: Sequence[str] = ()
    ours: Sequence[str] = ()

    @property
    def target(self) -> float | None:
        targets = {1: 1 / 1.03, TARGET_CROWD: 2 if self.method == "optimistic" else 1}
        return None if self.label else targets.get(self.crowd)

    @property
    def is_long(self) -> bool:
        return self.method == "optimistic" and self.crowd > 1

    @property
    def rounds(self) -> int:
        if self.is_long:
            return LONG_ROUNDS if self.target else FEW_ROUNDS
        return TIE_ROUNDS if self.target else LONG_ROUNDS

    @property
    def end(self) -> float:
        longer = LONG if self.is_long else 1
        # The roads fill up, so their events grow with the square of the time.
        return self.model.end * (longer / self.crowd if self.model.grows else math.sqrt(longer))


@dataclass
class Contender:
    """One way to run a case, and its runs so far."""

    launcher: Sequence[str]
    rounds: int
    seconds: list[float] = field(default_factory=list)
    undone: list[int] = field(default_factory=list)
    # Its last run was ended, and counts as the limit.
    cut_short: bool = False

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)

    def run(self, model: Sequence[str | Path], expected: dict[str, object], limit: float) -> None:
        if self.cut_short or len(self.seconds) == self.rounds:
            return
        argv = [*self.launcher, *model, "--limit", str(LIMIT_SECONDS)]
        lines = _output(argv, limit, unless='"over"').splitlines()
        run = json.loads(next(line for line in lines if line.startswith("{")))
        if "over" in run:
            self.cut_short = True
            self.seconds.append(LIMIT_SECONDS)
        elif any(run[key] != expected[key] for key in ("events", "checksum")):
            raise Failure(f"{_show(argv)} gave {run}, but the sequential run gave {expected}")
        else:
            self.seconds.append(run["seconds"])
            self.undone.append(run["undone"])

    def cells(self) -> list[str]:
        undone = f"{statistics.median(self.undone):,.0f}" if self.undone else ""
        if self.cut_short:
            return [f"cut at {LIMIT_SECONDS} s", undone]
        spread = statistics.stdev(self.seconds) / statistics.mean(self.seconds)
        return [f"{duration(self.median)} ±{spread:.0%}", undone]


def section(small: bool) -> Section:
    benchmarks = [
        _compare(model, method, small)
        for model in MODELS
        for method in ("conservative", "optimistic")
    ]
    columns = ("a core", "busy", "undone", "yield", "undone", "cosched", "undone", "speed")
    return Section("Co-scheduling", columns, [*benchmarks, Benchmark("publish", [], _publish)])


def build(folder: Path) -> Path:
    """Compiles the simulator and its models."""
    sources = sorted((HERE / "pdes").glob("*.c"))
    include = f"-I{HERE.parent}/crates/cosched/include"
    _output(["mpicc", "-O2", "-Wall", "-Wextra", include, *sources, "-lm", "-o", folder / "pdes"])
    return folder / "pdes"


def _compare(model: Model, method: str, small: bool) -> Benchmark:
    def measure(runner: Runner) -> Iterator[Row]:
        pdes = runner.root / "pdes"
        if not pdes.exists():
            runner.root.mkdir(parents=True, exist_ok=True)
            build(runner.root)
        cases = [Case(model, method, crowd) for crowd in (CROWDS[:2] if small else CROWDS)]
        if method == "optimistic":
            crowd = cases[-1].crowd if small else TARGET_CROWD
            cases.append(Case(model, method, crowd, ", warm", ours=["--warm"]))
            cases.append(Case(model, method, crowd, ", rare polls", ["--batch", str(RARE_POLLS)]))
        for case in cases:
            yield _measure(case, pdes, runner, small)

    return Benchmark(f"{model.name}-{method}", [], measure)


def _measure(case: Case, pdes: Path, runner: Runner, small: bool) -> Row:
    ranks = case.crowd * len(CORES)
    name, *flags = case.model.argv
    flags += ["--end", str(case.end / (16 if small else 1)), "--regions", str(ranks), *case.flags]
    expected = json.loads(_sequential(pdes, name, *flags))
    rounds = (FEW_ROUNDS if small else case.rounds) * runner.repeat
    # Open MPI would bind to cores of its own choice, which on a larger machine may not be ours.
    # Each rank gets a slot, as oversubscribed ranks of version 5 yield whatever they are told.
    mpirun = ["mpirun", "--host", f"localhost:{ranks}", "--bind-to", "none", "-np", str(ranks)]
    linux = [*mpirun, "--mca", "mpi_yield_when_idle"]
    # Crowded ranks that poll busily are slow by far, and many rounds of them would take hours.
    busy = Contender([*linux, "0"], rounds if case.crowd == 1 else FEW_ROUNDS)
    yielding = Contender([*linux, "1"], rounds)
    ours = Contender([str(runner.netlapse), "cosched", *case.ours, "--", *mpirun], rounds)
    # The scheduler's own flags change nothing for busy polling, which the plain row has.
    rivals = [yielding] if case.ours else [busy, yielding]
    # The machine's speed wanders, so they take turns, and none always follows the same one.
    order = [*rivals, ours]
    for _ in range(rounds):
        for contender in order:
            contender.run([pdes, name, case.method, *flags], expected, runner.limit)
        order = [*order[1:], order[0]]
    cells = [f"{case.crowd}{case.label}"]
    for contender in (busy, yielding, ours):
        cells += contender.cells() if contender.seconds else ["", ""]
    return _judge(cells, min(rivals, key=lambda it: it.median), ours, case.target)


@cache
def _sequential(pdes: Path, model: str, *flags: str) -> str:
    return _output([pdes, model, "sequential", *flags])


def _judge(cells: Sequence[str], linux: Contender, ours: Contender, target: float | None) -> Row:
    """The speed is the geometric mean over the rounds, with its standard error."""
    logs = [math.log(a / b) for a, b in zip(linux.seconds, ours.seconds, strict=False)]
    speed = math.exp(statistics.mean(logs))
    if ours.cut_short:
        speed, shown = 0, "unknown"
    elif linux.cut_short:
        shown = f"over {times(speed)}"
    else:
        shown = f"{times(speed)} ±{statistics.stdev(logs) / math.sqrt(len(logs)):.1%}"
    if target is None:
        return Row([*cells, shown])
    judged = at_least([], speed, target, times)
    return Row([*cells, shown], judged.target, judged.mark)


def _publish(runner: Runner) -> Iterator[Row]:
    runner.root.mkdir(parents=True, exist_ok=True)
    program = runner.root / "publish"
    _output(["gcc", "-O2", HERE / "programs/publish.c", "-o", program])
    alone = digits(float(_output([program])))
    for crowd in (1, 2):
        # Each reports its own processor time.
        copies = ["sh", "-c", '"$0" & ' * crowd + "wait", str(program)]
        ours = _output([runner.netlapse, "cosched", "--cores", "1", "--", *copies]).split()
        yield Row([str(crowd), f"{alone} ns", "", "", "", f"{digits(float(ours[0]))} ns"])


def _output(argv: Sequence[str | Path], limit: float = 300, unless: str | None = None) -> str:
    """Fails if the command does, unless it printed that word."""
    # mpirun ends its ranks on the SIGTERM that `timeout` sends.
    done = subprocess.run(
        ["timeout", "--kill-after=5", str(limit), *argv],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        env=os.environ | MPI_ENVIRONMENT,
        preexec_fn=lambda: os.sched_setaffinity(0, CORES),
        check=False,
    )
    if done.returncode and not (unless and unless in done.stdout):
        raise Failure(f"{_show(argv)} ended with status {done.returncode}\n{done.stderr}")
    return done.stdout


def _show(argv: Sequence[str | Path]) -> str:
    return " ".join(map(str, argv))
