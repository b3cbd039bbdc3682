"""What a host costs in memory, in start-up and for each datagram."""

import re
from collections.abc import Iterator

from bench import beside_shadow, catalogue
from bench.command import Command, cpu_time
from bench.report import GIB, MIB, Benchmark, Row, Section, at_most, duration, size, times
from bench.runner import Runner
from bench.workload import ENVIRONMENT, SOURCES, Failure, Workload


def section(small: bool) -> Section:
    shrink = 20 if small else 1
    benchmarks = [
        _idle(catalogue.idle(1000 // shrink, 3600)),
        _many_hosts(
            catalogue.gossip("many-hosts-tenth", 1000 // shrink, 5),
            catalogue.gossip("many-hosts", 10_000 // shrink, 5),
        ),
        _in_turn(catalogue.in_turn(3, 600 // shrink)),
        _native(beside_shadow.gossip(small)),
    ]
    return Section("Density", ("figure", "measured"), benchmarks)


def _idle(workload: Workload) -> Benchmark:
    hosts = workload.hosts

    def measure(runner: Runner) -> Iterator[Row]:
        memory = runner.memory(workload)
        yield at_most([f"memory a host, of {hosts:,}"], memory.total / hosts, 1.5 * MIB, size)
        yield Row(["of that, shared memory", size(memory.shared / hosts)])
        yield Row(["of that, other PSS", size((memory.private + memory.files) / hosts)])
        yield Row(["of that, page tables", size(memory.page_tables / hosts)])
        timing = runner.time(workload)
        yield at_most(["start-up a host"], timing.startup / hosts, 0.002, duration)
        yield at_most([f"an hour of {hosts:,} hosts, less start-up"], timing.running, 15, duration)

    return Benchmark(workload.name, [workload], measure)


def _many_hosts(few: Workload, many: Workload) -> Benchmark:
    def measure(runner: Runner) -> Iterator[Row]:
        figure = f"memory of {many.hosts:,} hosts that gossip"
        yield at_most([figure], runner.memory(many).total, 20 * GIB, size)
        before, after = (runner.time(it).running / it.totals["sent"] for it in (few, many))
        figure = f"time a datagram, on {few.hosts:,} and {many.hosts:,} hosts"
        yield Row([figure, f"{duration(before)}, {duration(after)}"])
        yield at_most(["its growth"], after / before, 1.5, times)

    return Benchmark(many.name, [few, many], measure)


def _in_turn(workload: Workload) -> Benchmark:
    def measure(runner: Runner) -> Iterator[Row]:
        figure = f"memory of {workload.hosts} hosts that use and free it in turn"
        yield at_most([figure], runner.memory(workload).total, 800 * MIB, size)

    return Benchmark(workload.name, [workload], measure)


def _native(gossip: Workload) -> Benchmark:
    def measure(runner: Runner) -> Iterator[Row]:
        sent, log = gossip.totals["sent"], runner.root / gossip.name / "native.log"
        # One worker, since others would spin.
        ours = cpu_time(lambda: runner.time_once(gossip, 1))
        yield Row(["CPU time a datagram of gossip, with start-up", duration(ours / sent)])
        script = [str(SOURCES / "native-gossip"), *gossip.groups[0].processes[0].argv[2:]]
        Command(["unshare", "-rnm", *script], log, ENVIRONMENT).time(runner.limit)
        text = log.read_text()
        received = sum(map(int, re.findall(r"^received (\d+)$", text, re.MULTILINE)))
        # Native processes start one by one, so the first and last datagrams find some missing.
        if received < 0.8 * sent:
            raise Failure(f"natively, only {received} of {sent} datagrams arrived")
        native = sum(map(float, text.rsplit("cpu ", 1)[1].split()))
        yield Row(["the same on this machine's kernel, in namespaces", duration(native / sent)])

    return Benchmark("gossip-native", [gossip], measure)
