"""Many hosts, workers and routers, and big processes."""

import time
from collections.abc import Iterator

from bench import beside_shadow, catalogue
from bench.browser import chromium
from bench.report import (
    MIB,
    Benchmark,
    Row,
    Section,
    at_least,
    at_most,
    digits,
    duration,
    size,
    times,
)
from bench.runner import CPUS, Runner
from bench.workload import Failure, Mesh, Workload


def section(small: bool) -> Section:
    shrink = 20 if small else 1
    gossip = beside_shadow.gossip(small)
    tenth = catalogue.gossip("gossip-tenth", gossip.hosts // 10, 30)
    mebibytes = 256 if small else 4096
    benchmarks = [
        _servers(200 // shrink),
        _workers(gossip),
        _growth(tenth, gossip),
        _report(gossip),
        _routers(10_000 // shrink),
        _manet(catalogue.manet(16, 60) if small else catalogue.manet(64, 300)),
        _works(catalogue.big_memory(mebibytes), f"{size(mebibytes * MIB)} touched at random"),
        _works(catalogue.threads(500, 100 // shrink), "500 threads at a barrier"),
    ]
    return Section("Scale", ("figure", "measured"), benchmarks)


def _servers(count: int) -> Benchmark:
    workload = catalogue.servers(count)

    def measure(runner: Runner) -> Iterator[Row]:
        memory = runner.memory(workload)
        mapped = memory.files_mapped / count
        yield Row([f"memory a host, of {count} CPython servers", size(memory.total / count)])
        yield Row(["file pages that a host maps", size(mapped)])
        yield Row(["memory of all hosts' file pages", size(memory.files)])
        # Unshared, or copied into guests' RAM, this comes to the number of hosts. Shared, it is
        # one, and a little for the files of curl and of netlapse itself.
        yield at_most(["copies of a host's file pages"], memory.files / mapped, 4, digits)

    return Benchmark(workload.name, [workload], measure)


def _workers(gossip: Workload) -> Benchmark:
    def measure(runner: Runner) -> Iterator[Row]:
        if len(CPUS) < 2:
            yield Row(["two workers' speed over one's"], mark="needs two CPUs")
            return
        # By turns, since a machine's speed drifts by more than the target's margin.
        rounds = [
            [runner.time_once(gossip, workers) for workers in (1, 2, None)]
            for _ in range(runner.repeat)
        ]
        by_choice = zip(*rounds, strict=True)
        one, two, automatic = (min(runs, key=lambda run: run.wall) for runs in by_choice)
        yield Row(["gossip on one worker", duration(one.wall)])
        yield Row(["gossip on two workers", duration(two.wall)])
        yield Row(
            [f"gossip on the automatic choice, {automatic.workers}", duration(automatic.wall)]
        )
        yield at_least(["two workers' speed over one's"], one.wall / two.wall, 1.6, times)
        behind = automatic.wall / min(one.wall, two.wall)
        yield at_most(["the automatic choice's time over the better one's"], behind, 1.1, times)

    return Benchmark("workers", [gossip], measure)


def _growth(few: Workload, many: Workload) -> Benchmark:
    pair = (few, many)
    hosts = f"{few.hosts:,} and {many.hosts:,} hosts"

    def measure(runner: Runner) -> Iterator[Row]:
        before, after = (runner.memory(it).total / it.hosts for it in pair)
        yield Row([f"memory a host, gossip on {hosts}", f"{size(before)}, {size(after)}"])
        yield at_most(["growth of memory a host"], after / before, 1.1, times)
        # One worker for both, or a second would hide the growth.
        before, after = (runner.time(it, 1).running / it.totals["sent"] for it in pair)
        yield Row(["time a datagram, on one worker", f"{duration(before)}, {duration(after)}"])
        yield at_most(["growth of time a datagram"], after / before, 2.5, times)

    return Benchmark("growth", pair, measure)


def _report(gossip: Workload) -> Benchmark:
    def measure(runner: Runner) -> Iterator[Row]:
        runner.time(gossip)
        page = runner.root / gossip.name / "netlapse.out/report.html"
        # The report is begun as soon as the summary is written.
        writing = page.stat().st_mtime - page.with_name("summary.json").stat().st_mtime
        yield at_most([f"writing the report of {gossip.hosts:,} hosts"], writing, 0.2, duration)
        yield Row(["its size", size(page.stat().st_size)])
        with chromium() as browser:
            start = time.perf_counter()
            browser.open(page)
            loading = time.perf_counter() - start
            if not browser.evaluate("document.querySelector('#throughput .series') !== null"):
                raise Failure("the report drew no throughput")
        yield at_most(["loading and painting it in a new Chromium"], loading, 3, duration)

    return Benchmark("report", [gossip], measure)


def _routers(count: int) -> Benchmark:
    workload = catalogue.gossip("routers", 20, 30, Mesh(count))

    def measure(runner: Runner) -> Iterator[Row]:
        private = runner.memory(workload).private
        timing = runner.time(workload)
        figure = f"loading, planning and start-up, {count:,} routers"
        yield Row([figure, duration(timing.wall - timing.running)])
        yield Row([f"gossip of {workload.hosts} hosts across them", duration(timing.running)])
        # A table of all pairs would alone take that much, at two bytes an entry.
        yield at_most(["memory outside guests' RAM and files"], private, 2 * count**2, size)

    return Benchmark(workload.name, [workload], measure)


def _manet(workload: Workload) -> Benchmark:
    def measure(runner: Runner) -> Iterator[Row]:
        timing = runner.time(workload)
        figure = f"speed over real time, {workload.hosts} radios routed by babeld"
        yield at_least([figure], timing.virtual / timing.wall, 10, times)

    return Benchmark(workload.name, [workload], measure)


def _works(workload: Workload, figure: str) -> Benchmark:
    def measure(runner: Runner) -> Iterator[Row]:
        # A run whose work is not done raises a Failure.
        yield Row([figure, duration(runner.time(workload).wall)], "works", "met")

    return Benchmark(workload.name, [workload], measure)
