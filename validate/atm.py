"""ATM against House's thesis, against max-min fairness, and against its overhead."""

import csv
import json
import math
from itertools import pairwise
from statistics import fmean, quantiles

from validate.runner import EXAMPLES, Json, Run, Runner
from validate.table import Checked, Table, compared

# Table 4.8: by the delays of links A and B in ms, the seconds that ProTEuS's two circuits queued.
THESIS = {(5, 20): (0.156, 0.163), (15, 15): (0.163, 0.160), (20, 5): (0.165, 0.157)}
LOW, HIGH, SECONDS = 200, 300, 50
BURSTS = [
    ("fixed", 8000, 15, 25),
    ("fixed", 8000, 60, 100),
    ("exponential", 3200, 75, 5),
    ("exponential", 4000, 30, 10),
    ("exponential", 8000, 15, 25),
]
# Of the 7,200 cells a second that ERICA aims for in examples/atm/erica.yaml.
FAIR = {"long": 2400, "short1": 2400, "short2": 2400, "late": 4800}
SETTLED_SECONDS = 5
# One cell in 32 is an RM cell.
DATA_SHARE = 31 / 32


def column(run: Run, file: str, name: str, after: float = 0, **key: str) -> list[float]:
    """One column of the rows that have `key`, from `after` seconds on."""
    with (run.out / file).open() as lines:
        rows = (it for it in csv.DictReader(lines) if key.items() <= it.items())
        return [float(it[name]) for it in rows if float(it["seconds"]) >= after]


def _delays(a: int, b: int) -> list[str]:
    return [f"--set=atm.links.3.delay={a}ms", f"--set=atm.links.4.delay={b}ms"]


def _abr(run: Run) -> tuple[list[Json], list[float]]:
    """The ABR circuits' totals, and their queue at the bottleneck after the first second."""
    circuits = [it for it in run.summary()["circuits"] if it["class"] == "abr"]
    return circuits, column(run, "ports.csv", "abr_cells", 1, link="bottleneck", to="sink")


def eprca_table(runner: Runner) -> Table:
    """No figure has a target: the VBR source was picked to fit them."""
    header = ["A, B, ms", "cells/s", "they differ by", "queue: 5%, mean, 95%", "swings"]
    result = Table([*header, "queued, s", "thesis, s", "ABR 1", "ABR 2"])
    for (a, b), theirs in THESIS.items():
        circuits, queue = _abr(runner.run(EXAMPLES / "atm/eprca.yaml", *_delays(a, b)))
        rates = [it["cells_delivered"] / SECONDS for it in circuits]
        waits = [it["mean_queue_seconds"] for it in circuits]
        low, *_, high = quantiles(queue, n=20)
        outside = [it >= HIGH for it in queue if not LOW < it < HIGH]
        swings = sum(after and not before for before, after in pairwise(outside))
        result.add(
            f"{a}, {b}",
            ", ".join(f"{it:.0f}" for it in rates),
            f"{rates[0] / rates[1] - 1:+.2%}",
            f"{low:.0f}, {fmean(queue):.0f}, {high:.0f}",
            str(swings),
            ", ".join(f"{it:.3f}" for it in waits),
            ", ".join(f"{it:.3f}" for it in theirs),
            *(f"{ours / it - 1:+.2%}" for ours, it in zip(waits, theirs, strict=True)),
        )
    return result


def bursts_table(runner: Runner) -> Table:
    """How much those figures owe to the source that stands for the video."""
    result = Table(["bursts", "peak, cells/s", "on, off, ms", "ABR cells/s", "queued, s"])
    for periods, peak, on, off in BURSTS:
        keys = {"periods": periods, "rate": f"{peak}cps", "on": f"{on}ms", "off": f"{off}ms"}
        flags = [f"--set=atm.circuits.vbr.source.{key}={it}" for key, it in keys.items()]
        circuits, _ = _abr(runner.run(EXAMPLES / "atm/eprca.yaml", *_delays(5, 20), *flags))
        rates = ", ".join(f"{it['cells_delivered'] / SECONDS:.0f}" for it in circuits)
        waits = ", ".join(f"{it['mean_queue_seconds']:.3f}" for it in circuits)
        result.add(periods, f"{peak:,}", f"{on}, {off}", rates, waits)
    return result


def _chain(runner: Runner, feedback: str) -> tuple[dict[str, float], dict[str, float]]:
    """Once settled: each circuit's cells a second, and each bottleneck's mean queue."""
    run = runner.run(EXAMPLES / "atm/erica.yaml", f"--set=atm.feedback={feedback}")
    seconds: float = run.summary()["virtual_seconds"] - SETTLED_SECONDS

    def rate(name: str) -> float:
        cells = column(run, "circuits.csv", "delivered_cells", SETTLED_SECONDS, circuit=name)
        return sum(cells) / seconds / DATA_SHARE

    def queue(link: str, to: str) -> float:
        return fmean(column(run, "ports.csv", "mean_cells", SETTLED_SECONDS, link=link, to=to))

    queues = {"first": queue("first", "middle"), "second": queue("second", "east")}
    return {name: rate(name) for name in FAIR}, queues


def erica_table(runner: Runner) -> Table:
    result = Table(["figure", "ERICA", "max-min fair", "error", "EPRCA"])
    (rates, queues), (their_rates, their_queues) = (_chain(runner, it) for it in ("erica", "eprca"))
    for name, fair in FAIR.items():
        cells = [f"`{name}`, cells/s", f"{rates[name]:.0f}", str(fair)]
        result.add(*cells, compared(rates[name], fair, 0.03), f"{their_rates[name]:.0f}")
    for link, length in queues.items():
        short = Checked(f"{length:.2f}", length * 10 < their_queues[link])
        result.add(f"mean queue at `{link}`, cells", short, "", "", f"{their_queues[link]:.0f}")
    return result


def predicted_mbits(kind: str, cells: int, mtu: int) -> float:
    """A packet has 52 bytes of IP and TCP headers, and gains 8 of LLC and 8 of AAL5."""
    packets = cells * (DATA_SHARE if kind == "abr" else 1) / math.ceil((mtu + 16) / 48)
    return packets * (mtu - 52) * 8 / 1e6


def measured_mbits(runner: Runner, kind: str, cells: int, mtu: int, seconds: int = 5) -> float:
    """What iperf3's server gets through one switch, after its first second."""
    # With large packets, Linux's own tuning takes seconds to open the window.
    client = f"iperf3 -c server -w 200K -J --get-server-output -t {seconds}"
    server = {"name": "iperf", "cmd": "iperf3 -s -J", "daemon": True, "ready": {"port": 5201}}
    circuit: Json = {"from": "client", "to": "server", "class": kind, "pcr": f"{cells}cps"}
    scenario = {
        "hosts": {
            "client": {"run": [{"cmd": client, "after": ["server.iperf"]}]},
            "server": {"run": [server]},
        },
        "atm": {
            "switches": ["hub"],
            "links": [{"between": [it, "hub"]} for it in ("client", "server")],
            "circuits": {"data": {**circuit, "mtu": mtu}},
        },
    }
    report = json.loads(runner.run(scenario).output("client"))
    whole = [it["sum"] for it in report["server_output_json"]["intervals"][1:seconds]]
    bits: int = sum(it["bytes"] for it in whole) * 8
    return bits / math.fsum(it["seconds"] for it in whole) / 1e6


def goodput_table(runner: Runner) -> Table:
    result = Table(["class", "peak, cells/s", "MTU", "Mbit/s", "predicted", "error"])
    cases = [("ubr", 365_000, 9180), ("ubr", 365_000, 1500), ("cbr", 8000, 1500)]
    for kind, cells, mtu in [*cases, ("abr", 36_000, 9180), ("abr", 36_000, 1500)]:
        ours, theory = measured_mbits(runner, kind, cells, mtu), predicted_mbits(kind, cells, mtu)
        row = [kind.upper(), f"{cells:,}", str(mtu), f"{ours:.3f}", f"{theory:.3f}"]
        result.add(*row, compared(ours, theory, 0.01))
    return result
