"""One run over MPI ranks: speed, balance, the delay of cut links, and what ranks send."""

import os
import shutil
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from bench import beside_shadow, catalogue
from bench.command import Command
from bench.report import Benchmark, Row, Section, at_least, at_most, digits, duration, times
from bench.runner import CPUS, Runner, read_summary
from bench.workload import NODE, Failure, Json, Star, Workload

MPIRUN = [
    # As a flag, this would reach Open MPI 5 too, which refuses loopback.
    *("env", "OMPI_MCA_oob_tcp_if_include=lo"),
    *("mpirun", "--oversubscribe", "--bind-to", "core:overload-allowed", "--use-hwthread-cpus"),
    *("--mca", "pml", "ob1", "--mca", "btl", "self,vader"),
    # Containers often forbid it. Open MPI 5 has the second name.
    *("--mca", "btl_vader_single_copy_mechanism", "none", "--mca", "smsc", "^cma"),
]


@dataclass(frozen=True)
class Spread:
    """One run. Times are in seconds, and `running` leaves start-up out."""

    wall: float
    running: float
    # Summed over the ranks.
    busy: float
    waiting: float
    messages: int
    bytes: int
    rounds: int
    digest: str
    summary: Json


def section(small: bool) -> Section:
    hosts, seconds = (24, 2) if small else (240, 20)
    stars = [catalogue.gossip(f"ranks-{it}ms", hosts, seconds, Star(it)) for it in (1, 2, 5, 10)]
    benchmarks = [
        _speed(beside_shadow.gossip(small)),
        _balance(stars[2]),
        _delay(stars),
        _traffic(stars[2]),
        _threads(beside_shadow.gossip(small)),
        _paced(stars, stars[2]),
    ]
    return Section("Ranks", ("figure", "measured"), benchmarks)


def best(runner: Runner, workload: Workload, ranks: int, *flags: str) -> Spread:
    print(f"  {workload.name}: ranks: {ranks}", file=sys.stderr, flush=True)
    runs = (run_once(runner, workload, ranks, *flags) for _ in range(runner.repeat))
    return min(runs, key=lambda run: run.wall)


def by_turns(runner: Runner, workload: Workload, counts: Sequence[int]) -> list[Spread]:
    """The median run on each count of ranks. They alternate, since a machine's speed drifts."""
    print(f"  {workload.name}: ranks: {counts}", file=sys.stderr, flush=True)
    turns = [[run_once(runner, workload, it) for it in counts] for _ in range(runner.repeat)]
    columns = zip(*turns, strict=True)
    return [sorted(runs, key=lambda it: it.wall)[len(runs) // 2] for runs in columns]


def run_once(
    runner: Runner, workload: Workload, ranks: int, *flags: str, launcher: Sequence[str] = ()
) -> Spread:
    """A `launcher` takes the number of ranks, and then the command."""
    program = runner.netlapse.with_name("netlapse-mpi")
    if not (program.is_file() and shutil.which("mpirun")):
        raise Failure("there is no netlapse-mpi or no mpirun: run `make setup-bench build`")
    out = runner.root / workload.name / "ranks.out"
    shutil.rmtree(out, ignore_errors=True)
    launcher = launcher or [*MPIRUN, *["--allow-run-as-root"] * (os.geteuid() == 0), "-np"]
    argv = [*launcher, str(ranks)]
    argv += [str(program), "run", "scenario.yaml", "--quiet", "--workers", "1", "--out", out.name]
    wall = Command([*argv, *flags], out.with_suffix(".log")).time(runner.limit)
    workload.verify(out.glob("hosts/*/*.stdout"))
    summary = read_summary(out)
    each = summary["ranks"]["each"]
    return Spread(
        wall=wall,
        running=each[0]["busy_seconds"] + each[0]["waiting_seconds"],
        busy=sum(it["busy_seconds"] for it in each),
        waiting=sum(it["waiting_seconds"] for it in each),
        messages=sum(it["messages_sent"] for it in each),
        bytes=sum(it["bytes_sent"] for it in each),
        rounds=summary["ranks"]["rounds"],
        digest=summary["digest"],
        summary=summary,
    )


def waited(run: Spread) -> str:
    return f"{run.waiting / (run.busy + run.waiting):.0%} waiting"


def _speed(gossip: Workload) -> Benchmark:
    def measure(runner: Runner) -> Iterator[Row]:
        figure = "two one-worker ranks' speed over one's"
        if len(CPUS) < 2:
            yield Row([figure], mark="needs two CPUs")
            return
        one, two = (best(runner, gossip, ranks) for ranks in (1, 2))
        if one.digest != two.digest:
            raise Failure("gossip has another digest on two ranks")
        yield Row(["gossip on one rank", duration(one.wall)])
        yield Row(["gossip on two ranks", f"{duration(two.wall)}, {waited(two)}"])
        yield at_least([figure], one.wall / two.wall, 1.5, times)
        yield Row(["the same, less start-up", times(one.running / two.running)])

    return Benchmark("ranks", [gossip], measure)


def _split(few: int) -> list[str]:
    """Puts the router and `few` hosts on rank 0, and the others on rank 1."""
    moved = (f"--place={NODE}{index}=0" for index in range(1, few + 1))
    return [f"--place={NODE}=1", "--place=hub=0", *moved]


def _balance(gossip: Workload) -> Benchmark:
    def measure(runner: Runner) -> Iterator[Row]:
        for parts in (2, 3, 6):
            few = gossip.hosts // parts
            run = best(runner, gossip, 2, *_split(few))
            figure = f"{few} and {gossip.hosts - few} hosts, less start-up"
            yield Row([figure, f"{duration(run.running)}, {waited(run)}"])

    return Benchmark("ranks-balance", [gossip], measure)


def _delay(stars: list[Workload]) -> Benchmark:
    def measure(runner: Runner) -> Iterator[Row]:
        for star in stars:
            assert isinstance(star.network, Star)
            one, two = (best(runner, star, ranks) for ranks in (1, 2))
            figure = f"two ranks over one with {star.network.delay_ms} ms links, less start-up"
            speed = times(one.running / two.running)
            yield Row([figure, f"{speed}, {two.rounds:,} rounds, {waited(two)}"])

    return Benchmark("ranks-delay", stars, measure)


def _traffic(gossip: Workload) -> Benchmark:
    def measure(runner: Runner) -> Iterator[Row]:
        for ranks in (2, 4, 8):
            run = run_once(runner, gossip, ranks)
            messages, count = (digits(it / run.rounds) for it in (run.messages, run.bytes))
            figure = f"a round of {gossip.hosts} hosts on {ranks} ranks"
            yield Row([figure, f"{messages} messages, {count} bytes"])

    return Benchmark("ranks-traffic", [gossip], measure)


def _threads(gossip: Workload) -> Benchmark:
    def measure(runner: Runner) -> Iterator[Row]:
        def run(*flags: str) -> Json:
            out = runner.run(gossip, "--workers=1", *flags)
            return read_summary(out)

        one, two = run(), run("--ranks=2")
        if one["digest"] != two["digest"]:
            raise Failure("gossip has another digest on two threads")
        serial = one["work"]["serial_nanos"] / 1e9 / one["running_seconds"]
        yield Row(["gossip: the work between turns, on one thread", f"{serial:.1%}"])
        speed = times(one["running_seconds"] / two["running_seconds"])
        yield Row(["its speed with `--ranks 2`, less start-up", speed])
        # Rank 0 then has the router and the output, and no host.
        apart = run_once(runner, gossip, 2, *_split(0))
        serial = apart.summary["ranks"]["each"][0]["busy_seconds"] / apart.busy
        yield at_most(["the work that ranks cannot divide"], serial, 0.03, "{:.1%}".format)

    return Benchmark("ranks-threads", [gossip], measure)


def _paced(stars: list[Workload], usual: Workload) -> Benchmark:
    """House, "Proportional Time Emulation and Simulation of ATM Networks", 4.2. A pace stands for
    the epoch's length, and a link's delay for delta."""

    def measure(runner: Runner) -> Iterator[Row]:
        if len(CPUS) < 2:
            yield Row(["missed deadlines"], mark="needs two CPUs")
            return
        half = usual.hosts // 2
        free = best(runner, usual, 2, *_split(half))
        fastest = free.summary["virtual_seconds"] / free.running
        yield Row(["the fastest pace of two even ranks", digits(fastest)])

        def missed(figure: str, workload: Workload, share: float, few: int) -> Row:
            run = run_once(runner, workload, 2, f"--pace={share * fastest:.6f}", *_split(few))
            if workload is usual and run.digest != free.digest:
                raise Failure("gossip has another digest with a pace")
            pace = run.summary["pace"]
            part = pace["missed_deadlines"] / pace["deadlines"]
            cell = f"{part:.1%} missed, {pace['budget_used']:.0%} of the budget used"
            return Row([f"{figure}, at {share:.0%} of that pace", cell])

        for share in (0.2, 0.4, 0.6, 0.8, 0.95):
            yield missed("even ranks", usual, share, half)
        for few in (usual.hosts // 3, usual.hosts // 6):
            yield missed(f"{few} and {usual.hosts - few} hosts", usual, 0.6, few)
        for star in stars:
            assert isinstance(star.network, Star)
            if star is not usual:
                yield missed(f"{star.network.delay_ms} ms links", star, 0.6, half)

    return Benchmark("ranks-paced", stars, measure)
