"""How soon `netlapse explore` finds bugs, beside blind faults, and how fast it rewinds."""

import shutil
import statistics
import subprocess
import sys
from collections.abc import Iterator, Sequence
from functools import partial

from bench import defects
from bench.defects import Bug, locate
from bench.report import Benchmark, Row, Section, at_least, at_most, digits, duration, size, times
from bench.runner import Runner, read_summary
from bench.search import OUT, Hunt, Search
from bench.workload import Failure, compile_program

SEEDS = 5
REPEATS = 10
# Blind faults get this many times the guided median, so no ratio comes out higher.
BLIND_PATIENCE = 30
# From the first half of a long search to the second.
MOST_GROWTH = 1.1
# The fixed part of the bound in docs/explore.md, for one worker.
MARKS = 512 << 20


def section(small: bool) -> Section:
    bugs, ratios = [*defects.planted(), *defects.real()], list[float]()
    seeds = 1 if small else SEEDS
    measures = {it.name: partial(_race, it, seeds, ratios) for it in bugs}
    measures["guidance"] = partial(_mean, ratios)
    measures |= {f"{it.name}-fixed": partial(_control, it) for it in bugs if it.fixed}
    measures["rewind"] = partial(_rewind, 3 if small else 80)
    measures["long-search"] = partial(_long_search, 200 if small else 10_000)
    benchmarks = [Benchmark(name, [], it) for name, it in measures.items()]
    return Section("Exploring", ("figure", "blind", "guided", "measured"), benchmarks)


def _search(runner: Runner, name: str, scenario: defects.Scenario) -> Search:
    folder = shutil.copytree(defects.PROGRAMS, runner.root / name, dirs_exist_ok=True)
    compile_program("planted", folder)
    return Search(runner, folder, scenario)


def _hunts(
    search: Search, bug: Bug, seeds: int, limit: float, *flags: str
) -> Iterator[tuple[int, Hunt]]:
    """Stops once the median is known to be over the limit."""
    misses = 0
    for seed in range(1, seeds + 1):
        hunt = search.hunt(bug.sign, limit, f"--seed={seed}", *flags)
        print(f"  {' '.join((bug.name, *flags))}, seed {seed}: {hunt}", file=sys.stderr, flush=True)
        yield seed, hunt
        misses += not hunt.is_found
        if misses > seeds // 2:
            return


def _median(hunts: Sequence[Hunt], seeds: int) -> Hunt:
    ordered = sorted(hunts, key=lambda it: (not it.is_found, it.cpu))
    return ordered[min(seeds // 2, len(ordered) - 1)]


def _race(bug: Bug, seeds: int, ratios: list[float], runner: Runner) -> Iterator[Row]:
    scenario = bug.scenario(locate(bug.program)) if bug.program else bug.scenario()
    search = _search(runner, bug.name, scenario)
    hunts, repeats = [], None
    for seed, hunt in _hunts(search, bug, seeds, runner.limit):
        hunts.append(hunt)
        if hunt.is_found and not repeats:
            repeats = _repeat(search, bug, seed)
    guided = _median(hunts, seeds)
    limit = min(runner.limit, BLIND_PATIENCE * guided.cpu)
    search = _search(runner, f"{bug.name}-blind", scenario)
    blinds = [hunt for _, hunt in _hunts(search, bug, seeds, limit, "--blind")]
    both = blind, _ = _median(blinds, seeds), guided
    over = ["" if it.is_found else "over " for it in both]
    cpu = [word + duration(it.cpu) for word, it in zip(over, both, strict=True)]
    cells = ["CPU time to the finding, median", *cpu]
    # Without a guided time there is no lower bound on the ratio.
    if guided.is_found:
        ratios.append(min(blind.cpu, limit) / guided.cpu)
        yield at_least(cells, ratios[-1], 5, times)
    else:
        yield Row(cells, mark="**missed**")
    walls = ["wall time", *(duration(it.wall) for it in both)]
    yield at_most(walls, guided.wall, bug.within, duration) if guided.is_found else Row(walls)
    yield Row(["timelines", *(str(it.timelines) for it in both)])
    counts = (f"{sum(it.is_found for it in each)} of {len(each)}" for each in (blinds, hunts))
    yield Row(["seeds that found it", *counts])
    if repeats:
        yield repeats


def _repeat(search: Search, bug: Bug, seed: int) -> Row:
    findings = search.finish(f"--seed={seed}")["findings"]
    finding = next(it for it in findings if bug.sign in it["detail"])
    print(f"  {finding['status']}:", *finding["events"], sep="\n    ", file=sys.stderr, flush=True)
    command = [str(search.runner.netlapse), "run", "scenario.yaml", "--out=again", "--quiet"]
    folder = search.folder / OUT / finding["folder"]
    digests = []
    for _ in range(REPEATS):
        done = subprocess.run(command, cwd=folder, capture_output=True, check=False)
        summary = read_summary(folder / "again")
        digests += [summary["digest"]] * (done.returncode == 1)
    first = read_summary(folder / "run")["digest"]
    shrunk = f"{finding['faults_at_first']} faults, shrunk to {finding['faults']}"
    cells = [f"of {REPEATS} runs, those that fail alike", "", shrunk]
    return at_least(cells, digests.count(first), REPEATS, str)


def _mean(ratios: Sequence[float], _runner: Runner) -> Iterator[Row]:
    if not ratios:
        raise Failure("`guidance` sums up the bugs above it, so name some")
    cells = [f"geometric mean of {len(ratios)} rows", "", ""]
    yield at_least(cells, statistics.geometric_mean(ratios), 5, times)


def _control(bug: Bug, runner: Runner) -> Iterator[Row]:
    assert bug.fixed
    search = _search(runner, f"{bug.name}-fixed", bug.scenario(locate(bug.fixed)))
    hunt = search.hunt(bug.sign, runner.limit, "--seed=1")
    effort = f"{hunt.timelines} timelines in {duration(hunt.cpu)}"
    yield at_most([f"such findings in {bug.fixed}", "", effort], hunt.is_found, 0, "{:d}".format)
    for other in search.found()["findings"]:
        print(f"  {bug.fixed}: {other['detail']}", file=sys.stderr, flush=True)


def _rewind(runs: int, runner: Runner) -> Iterator[Row]:
    search = _search(runner, "rewind", defects.etcd(3, "add", None, locate("etcd-3.4.23")))
    search.workers = 2
    found = search.run(f"--runs={runs}")
    mean = found["rewind_seconds"] / max(1, found["rewinds"])
    yield at_most(["a rewind of three etcd members and a client", "", ""], mean, 0.02, duration)
    speed = found["virtual_seconds"] / found["wall_seconds"]
    yield at_least(["virtual seconds a second, on two workers", "", ""], speed, 100, digits)


def _long_search(runs: int, runner: Runner) -> Iterator[Row]:
    scenario = defects.counter("sound", 1) | {"explore": {"for": "1s", "settle": "100ms"}}
    search = _search(runner, "long-search", scenario)
    samples = search.sample(0.5, f"--runs={runs}")
    yield at_most(["findings, with no bug", "", ""], len(search.found()["findings"]), 0, str)
    half = len(samples) // 2
    early, late = max(samples[:half], default=0), max(samples[half:], default=0)
    if not early:
        raise Failure("the search ended before its memory was sampled")
    cells = [f"peak memory in each half of {runs:,} timelines", "", f"{size(early)}, {size(late)}"]
    yield at_most(cells, late / early, MOST_GROWTH, times)
    yield at_most(
        ["the peak, against what marks alone may take", "", ""], max(samples), MARKS, size
    )
