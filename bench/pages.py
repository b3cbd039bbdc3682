"""The live page index, migration, and checkpoints in parts."""

import json
import shutil
import statistics
import subprocess
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from bench import catalogue
from bench.command import Command
from bench.ranks import run_once
from bench.report import Benchmark, Row, Section, at_least, at_most, digits, duration, size, times
from bench.runner import CPUS, Runner, read_summary
from bench.workload import INDEX, NODE, Failure, Group, Json, Process, Star, Workload

PAGE = 4096
LINK_BITS = 10**9
CLUSTER = Path(__file__).parent.parent / "tests/programs/cluster"
# Machines that are namespaces, each on a link of 1 Gbit/s.
LINKED = [
    *(
        "env",
        f"RATE={LINK_BITS}bit",
        "OMPI_ALLOW_RUN_AS_ROOT=1",
        "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1",
    ),
    *("OMPI_MCA_pml=ob1", "unshare", "--map-root-user", "--net", "--pid", "--mount-proc"),
    *("--kill-child", str(CLUSTER)),
]


def section(small: bool) -> Section:
    shrink = 10 if small else 1
    sharers = _sharers("sharers", 16, 64 // shrink)
    web = replace(catalogue.web(50 // shrink, 20 if small else 100), name="watched-web")
    benchmarks = [
        _cost("watch-gossip", catalogue.gossip("watched", 240 // shrink, 200 // shrink)),
        _cost("watch-longer", catalogue.gossip("watched-longer", 240 // shrink, 1500 // shrink)),
        _cost("watch-web", web),
        _growth([_sharers(f"sharers-{it}", 4, it // shrink) for it in (25, 250)]),
        _migration(sharers),
        _rebalance(_shifting(100 if small else 600)),
        _parts(sharers),
    ]
    return Section("Pages across ranks", ("figure", "measured"), benchmarks)


def _sharers(name: str, hosts: int, mebibytes: int) -> Workload:
    process = Process(["./share", str(mebibytes), INDEX])
    group = Group(NODE, [process], hosts, memory=f"{mebibytes + 128}MiB")
    return Workload(name, [group], {"intact": hosts * mebibytes * 256}, Star(5))


def _shifting(steps: int) -> Workload:
    """Eight hosts compute. After a sixth of the time, `early` stops and `late` takes its place."""
    phases = {"steady": "111111", "early": "100000", "late": "011111"}
    groups = [
        Group(name, [Process(["./phases", str(steps // 6), *busy])], 4)
        for name, busy in phases.items()
    ]
    return Workload("shifting", groups, {"steps": steps // 6 * 6 * 8}, Star(10))


def _on_ranks(
    runner: Runner, workload: Workload, ranks: int, *flags: str, launcher: Sequence[str] = ()
) -> Json:
    folder = runner.root / workload.name
    shutil.rmtree(folder / "store", ignore_errors=True)
    (folder / "private").mkdir(exist_ok=True)
    return run_once(runner, workload, ranks, *flags, launcher=launcher).summary


def _running(summary: Json) -> float:
    return float(summary["wall_seconds"] - summary["startup_seconds"])


def _percent(part: float) -> str:
    return f"{part:.1%}"


def _cost(name: str, workload: Workload) -> Benchmark:
    def measure(runner: Runner) -> Iterator[Row]:
        turns = []
        for turn in range(runner.repeat):
            order = -1 if turn % 2 else 1
            both: list[list[str]] = [[], ["--watch-memory=2s"]]
            turns.append([read_summary(runner.run(workload, *it)) for it in both[::order]][::order])
        added = [_running(watched) / _running(plain) - 1 for plain, watched in turns]
        middle = statistics.median_high(added)
        plain, watched = turns[added.index(middle)]
        if plain["digest"] != watched["digest"]:
            raise Failure(f"{workload.name} has another digest when it is watched")
        account = watched["watch_memory"]
        yield Row([f"{workload.hosts} hosts, less start-up", duration(_running(plain))])
        work = f"{account['scans']} scans hash {size(account['pages_hashed'] * PAGE)}"
        yield Row(["with --watch-memory 2s", f"{duration(_running(watched))}; {work}"])
        yield Row(
            ["the scans' part of that", _percent(account["wall_seconds"] / _running(watched))]
        )
        yield at_most(["the time added, in the median pair of runs"], middle, 0.03, _percent)
        yield Row(["in each pair", ", ".join(map(_percent, added))])

    return Benchmark(name, [workload], measure)


def _growth(workloads: list[Workload]) -> Benchmark:
    def measure(runner: Runner) -> Iterator[Row]:
        for workload in workloads:
            pages, seconds, summary = _ask(runner, workload)
            sent = summary["watch_memory"]["update_bytes"]
            figure = f"{workload.hosts} hosts with {size(pages * PAGE)}"
            yield Row([f"{figure}: updates", f"{size(sent)}, {digits(sent / pages)} bytes a page"])
            yield Row([f"{figure}: `netlapse memory DIR`", duration(seconds)])

    return Benchmark("watch-growth", workloads, measure)


def _ask(runner: Runner, workload: Workload) -> tuple[int, float, Json]:
    """The most pages that a query found, the median time of such a query, and the run's summary."""
    out = runner.root / workload.name / "asked.out"
    shutil.rmtree(out, ignore_errors=True)
    argv = [str(runner.netlapse), "run", "scenario.yaml", "--quiet", "--out", out.name]
    query = [str(runner.netlapse), "memory", str(out), "--json"]
    answers = []
    command = Command([*argv, "--pace=0.25", "--watch-memory=1s"], out.with_suffix(".log"))
    with command.running() as process:
        while process.poll() is None:
            began = time.perf_counter()
            done = subprocess.run(query, capture_output=True, check=False)
            if done.returncode == 0:
                answers.append((json.loads(done.stdout)["pages"], time.perf_counter() - began))
            time.sleep(0.1)
    workload.verify(out.glob("hosts/*/*.stdout"))
    if not answers:
        raise Failure(f"{workload.name} answered no query")
    most = max(pages for pages, _ in answers)
    return (
        most,
        statistics.median(took for pages, took in answers if pages == most),
        read_summary(out),
    )


def _migration(workload: Workload) -> Benchmark:
    def measure(runner: Runner) -> Iterator[Row]:
        flags = [f"--place={NODE}=0", f"--migrate=1s:{NODE}=1"]
        runs = (
            _on_ranks(runner, workload, 2, *flags, launcher=LINKED) for _ in range(runner.repeat)
        )
        moved = min((it["migrations"][0] for it in runs), key=lambda it: float(it["wall_seconds"]))
        plain = moved["pages"] * PAGE
        least = plain * 8 / LINK_BITS
        figure = f"a plain copy of {workload.hosts} hosts, at the full 1 Gbit/s"
        yield Row([figure, f"{size(plain)} in {duration(least)}"])
        yield Row(
            ["moving them", f"{size(moved['bytes_sent'])} in {duration(moved['wall_seconds'])}"]
        )
        yield at_most(["its bytes over the copy's"], moved["bytes_sent"] / plain, 1 / 5, times)
        yield at_most(["its time over the copy's"], moved["wall_seconds"] / least, 1 / 3, times)

    return Benchmark("migrate", [workload], measure)


def _rebalance(workload: Workload) -> Benchmark:
    def measure(runner: Runner) -> Iterator[Row]:
        figure = "its speed over the other's"
        if len(CPUS) < 2:
            yield Row([figure], mark="needs two CPUs")
            return
        flags = ["--place=steady=0", "--place=late=0", "--place=early=1"]
        turns = [
            [_on_ranks(runner, workload, 2, *flags, *more) for more in ([], ["--rebalance"])]
            for _ in range(runner.repeat)
        ]
        fixed, moved = (min(runs, key=_running) for runs in zip(*turns, strict=True))
        if fixed["digest"] != moved["digest"]:
            raise Failure("the digest is another with --rebalance")
        hosts = sum(len(it["hosts"]) for it in moved["migrations"])
        yield Row(["a load that moves to one rank's hosts", duration(fixed["wall_seconds"])])
        yield Row(["with --rebalance", f"{duration(moved['wall_seconds'])}, {hosts} hosts moved"])
        yield at_least([figure], fixed["wall_seconds"] / moved["wall_seconds"], 1.3, times)

    return Benchmark("rebalance", [workload], measure)


def _parts(workload: Workload) -> Benchmark:
    def measure(runner: Runner) -> Iterator[Row]:
        for flags in ([], ["--store=store"], ["--store=store", "--copies=2"]):
            summary = _on_ranks(runner, workload, 3, "--checkpoint-at=1s", *flags, launcher=LINKED)
            (saved,) = summary["checkpoints"]
            figure = " ".join(["a checkpoint on three ranks", *flags]).replace("=store", "")
            stored = f"{size(saved['bytes'])} in {duration(saved['wall_seconds'])}"
            yield Row([figure, f"{stored}, {size(saved['pages_sent'] * PAGE)} of pages sent"])

    return Benchmark("save-parts", [workload], measure)
