"""Scenarios A and B of House, "Proportional Time Emulation and Simulation of ATM Networks", 4.4."""

import itertools
import json
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from bench import ranks
from bench.command import Command
from bench.report import Benchmark, Row, Section, at_least, at_most, digits, duration, size, times
from bench.runner import CPUS, Runner, read_summary
from bench.workload import Failure, Group, Json, Process, Workload

COLUMNS = ("run", "virtual time", "cell hops a second", "ProTEuS", "wall time")
# Only to have programs/bulk.c compiled.
FOLDER = Workload("atm", [Group("host", [Process(["./bulk"])])], {})
MIXES = [(tcp, two_way) for tcp in (False, True) for two_way in (False, True)]
# The thesis's seconds on six machines, by mix: Tables 4.14 and 4.15.
PROTEUS = {"A": (1056, 1222, 1071, 1200), "B": (1754, 2528, 1874, 2580)}
PROTEUS_BY_ROUND_TRIP = {
    10: (496, 586, 565, 657),
    50: (514, 604, 596, 685),
    100: (513, 602, 633, 754),
    200: (518, 617, 703, 802),
    400: (533, 643, 859, 1099),
}
SWEEP_CELLS, SWEEP_BYTES = 100_000, 5_000_000


@dataclass(frozen=True)
class Network:
    """Each trunk joins two cores, and carries the traffic of pairs of edges with ten hosts each."""

    name: str
    cores: int
    pairs_a_trunk: int
    pcr: int
    vbr_high: int
    window: int
    delay_us: int = 5000


A = Network("A", cores=2, pairs_a_trunk=2, pcr=21_000, vbr_high=15_000, window=512 << 10)
B = Network("B", cores=4, pairs_a_trunk=1, pcr=36_000, vbr_high=36_000, window=128 << 10)


def scenario(network: Network, tcp: bool, two_way: bool, seconds: float | None) -> Json:
    """Without `seconds`, each ABR source sends a fixed amount."""
    cores = [f"core{it}" for it in range(network.cores)]
    trunks = list(itertools.combinations(cores, 2))
    atm: Json = {"delay": f"{network.delay_us}us", "feedback": "eprca", "switches": cores}
    atm |= {"endpoints": {}, "circuits": {}, "links": [{"between": it} for it in trunks]}
    hosts: Json = {}
    greedy = {"pattern": "greedy"} if seconds else {"cells": SWEEP_CELLS}
    square = {"pattern": "square", "low": "10000cps", "period": "100ms"}
    kinds: dict[str, Json] = {
        "abr": {"pcr": f"{network.pcr}cps", "icr": f"{network.pcr // 4}cps"},
        "vbr": {"source": {**square, "high": f"{network.vbr_high}cps"}},
    }
    if not tcp:
        kinds["abr"]["source"] = greedy
    for number, trunk in enumerate(trunks * network.pairs_a_trunk):
        edges = [f"{side}{number}" for side in ("left", "right")]
        atm["switches"] += edges
        atm["links"] += [{"between": it} for it in zip(edges, trunk, strict=True)]
        for kind, keys in kinds.items():
            ends = [f"{edge}-{kind}" for edge in edges]
            atm["links"] += [{"between": it} for it in zip(ends, edges, strict=True)]
            circuit = {"from": ends[0], "to": ends[1], "class": kind, **keys}
            if "source" in keys:
                atm["endpoints"] |= {end: {"count": 5} for end in ends}
                circuit["reverse"] = {"source": keys["source"]} if two_way else {}
            else:
                hosts[ends[0]] = _host(network, ends[1], seconds, sends=True, receives=two_way)
                hosts[ends[1]] = _host(network, ends[0], seconds, sends=two_way, receives=True)
            atm["circuits"][f"{kind}{number}-"] = circuit
    # Programs end a run themselves. Bare sources get the time to speed up and to deliver.
    until = seconds or (600 if tcp else 5.1 + 15 * network.delay_us / 1e6)
    return {"until": f"{until:.3f}s", "hosts": hosts, "atm": atm}


def _host(network: Network, peer: str, seconds: float | None, sends: bool, receives: bool) -> Json:
    sender = ["./bulk", peer + "{{i}}", str(1 << 50 if seconds else SWEEP_BYTES)]
    run = [{"cmd": ["./bulk"]}] * receives + [{"cmd": sender, "at": "1ms"}] * sends
    # Linux offers about half of a buffer as its window.
    buffers = f"4096 {2 * network.window} {2 * network.window}"
    return {
        "count": 5,
        "sysctl": {"net.ipv4.tcp_rmem": buffers, "net.ipv4.tcp_wmem": buffers},
        "run": [{**it, "daemon": bool(seconds)} for it in run],
    }


def _command(runner: Runner, text: Json) -> tuple[Command, Path]:
    out = runner.root / FOLDER.name / "netlapse.out"
    shutil.rmtree(out, ignore_errors=True)
    out.with_name("scenario.yaml").write_text(json.dumps(text, indent=1))
    argv = [str(runner.netlapse), "run", "scenario.yaml", "--quiet", "--out", out.name]
    return Command(argv, out.with_suffix(".log")), out


def _name(tcp: bool, two_way: bool) -> str:
    return f"{'two' if two_way else 'one'}-way {'TCP over ' if tcp else ''}ABR"


def _time(
    runner: Runner, network: Network, mix: tuple[bool, bool], seconds: float | None
) -> tuple[list[str], float]:
    """A row's first cells and the wall time, of a run that did its work."""
    tcp, two_way = mix
    walls = []
    for _ in range(runner.repeat):
        command, out = _command(runner, scenario(network, tcp, two_way, seconds))
        walls.append(command.time(runner.limit))
    summary = read_summary(out)
    name = _name(tcp, two_way)
    enough = (seconds - 1) * network.pcr * 0.8 if seconds else SWEEP_CELLS
    abr = [it for it in summary["circuits"] if it["class"] == "abr"]
    sending = [it for it in abr if two_way or it["from"].startswith("left")]
    if any(it["cells_delivered"] < enough or it["cells_dropped"] for it in sending):
        raise Failure(f"in scenario {network.name} with {name}, a circuit fell behind")
    hops = sum(it["packets"] for it in summary["links"]) / min(walls)
    return [name, duration(summary["virtual_seconds"]), f"{digits(hops / 1e6)} million"], min(walls)


def section(small: bool) -> Section:
    seconds = 0.5 if small else 10

    def mixes(network: Network) -> Benchmark:
        def measure(runner: Runner) -> Iterator[Row]:
            for mix, theirs in zip(MIXES, PROTEUS[network.name], strict=True):
                cells, wall = _time(runner, network, mix, seconds)
                if (network, mix) == (B, (False, True)):
                    yield at_most([*cells, duration(theirs)], wall, seconds, duration)
                else:
                    yield Row([*cells, duration(theirs), duration(wall)])

        return Benchmark(f"atm-{network.name.lower()}", [FOLDER], measure)

    def round_trips(runner: Runner) -> Iterator[Row]:
        for number, mix in enumerate(MIXES):
            for millis, theirs in list(PROTEUS_BY_ROUND_TRIP.items())[: 1 if small else None]:
                (name, *rest), wall = _time(runner, replace(A, delay_us=millis * 100), mix, None)
                yield Row([f"{name}, {millis} ms", *rest, duration(theirs[number]), duration(wall)])

    def growth(runner: Runner) -> Iterator[Row]:
        walls, memories = [], []
        for length in (seconds / 2, seconds * 2):
            (_, *rest), wall = _time(runner, B, (False, True), length)
            samples = _command(runner, scenario(B, False, True, length))[0].sample(runner.limit)
            walls.append(wall / length)
            memories.append(max(it.total for _, it in samples))
            yield Row([f"B, two-way ABR, in {size(memories[-1])}", *rest, "", duration(wall)])
        for what, (short, long) in (("time a virtual second", walls), ("memory", memories)):
            yield at_most([f"growth of {what}", "", "", ""], long / short, 1.1, times)

    def divided(runner: Runner) -> Iterator[Row]:
        if len(CPUS) < 2:
            yield Row(["B on two ranks", "", "", "", ""], mark="needs two CPUs")
            return
        for tcp, two_way in MIXES:
            _command(runner, scenario(B, tcp, two_way, seconds))
            one, two = ranks.by_turns(runner, FOLDER, (1, 2))
            name = _name(tcp, two_way)
            if one.digest != two.digest:
                raise Failure(f"scenario B with {name} has another digest on two ranks")
            name = f"B, {name}: {duration(one.wall)} on one rank, {duration(two.wall)} on two"
            yield at_least([name, duration(seconds), "", ""], one.wall / two.wall, 1.5, times)

    others = [("atm-round-trip", round_trips), ("atm-growth", growth), ("atm-ranks", divided)]
    benchmarks = [mixes(A), mixes(B), *(Benchmark(name, [FOLDER], it) for name, it in others)]
    return Section("ATM", COLUMNS, benchmarks)
