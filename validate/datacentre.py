"""Fast links, DCTCP, and incast into a shared buffer."""

import csv
from pathlib import Path
from statistics import fmean, harmonic_mean

from validate.runner import PROGRAMS, Json, Run, Runner
from validate.table import Checked, Table

SEND = {"cmd": "socat -u -b 131072 /dev/zero tcp:sink:5000", "at": "1ms", "daemon": True}
RECEIVE = {"cmd": "socat -u -b 131072 tcp-l:5000,fork /dev/null", "daemon": True}
# Each sender's share of a block is this many bytes over their number.
BLOCK = 1 << 20
BLOCKS = 10
# One timeout more or less changes a run's rate by a third.
SEEDS = range(1, 6)


def _port(run: Run, link: str, since: float) -> list[Json]:
    """The samples of the direction toward the sink."""
    with (run.out / "queues.csv").open() as table:
        rows = [it for it in csv.DictReader(table) if (it["link"], it["to"]) == (link, "sink")]
    return [it for it in rows if float(it["seconds"]) >= since - 1e-9]


def _gbits(rows: list[Json], seconds: float) -> float:
    return sum(int(it["sent_bytes"]) for it in rows) * 8 / seconds / 1e9


def one_flow(runner: Runner, gbits: int, milliseconds: int = 20) -> float:
    """Gbit/s of frames, from 4 ms on."""
    scenario = {
        "until": f"{4 + milliseconds}ms",
        "sample": "1ms",
        "hosts": {"source": {"run": [SEND]}, "sink": {"run": [RECEIVE]}},
        "links": [
            {"between": ["source", "sink"], "name": "port", "delay": "2us", "rate": f"{gbits}Gbit"}
        ],
    }
    return _gbits(_port(runner.run(scenario), "port", 0.004), milliseconds / 1e3)


def rate_table(runner: Runner) -> Table:
    result = Table(["link", "Gbit/s", "of the link"])
    for gbits in (10, 40, 100):
        got = one_flow(runner, gbits)
        result.add(
            f"{gbits} Gbit", f"{got:.2f}", Checked(f"{got / gbits:.1%}", got >= 0.95 * gbits)
        )
    return result


def _star(senders: int, sink: Json, source: Json, switch: Json, gbits: int, **port: object) -> Json:
    """The idle round trip is 100 us."""
    link = {"delay": "25us", "rate": f"{gbits}Gbit"}
    return {
        "hosts": {"sink": sink, "source": {"count": senders, **source}},
        "switches": {"switch": switch},
        "links": [
            {"between": ["switch", "sink"], "name": "port", **link, "forward": port},
            {"between": ["source", "switch"], **link},
        ],
    }


def dctcp_table(runner: Runner) -> Table:
    header = "link|TCP|flows|K|of the link|mean queue|greatest|K + flows|dropped"
    result = Table(header.split("|"))
    for gbits, kind, flows, threshold in [
        (1, "cubic", 2, 0),
        (1, "dctcp", 2, 20),
        (1, "dctcp", 10, 20),
        (10, "dctcp", 2, 65),
    ]:
        seconds, sysctl = 0.5 / gbits, {"sysctl": {"net.ipv4.tcp_congestion_control": kind}}
        aqm = {"kind": "step", "threshold": threshold} if threshold else "none"
        sink, source = ({"run": [it], **sysctl} for it in (RECEIVE, SEND))
        scenario = _star(flows, sink, source, {}, gbits, aqm=aqm, queue=470)
        run = runner.run(scenario | {"until": f"{2 * seconds}s", "sample": "10ms"})
        rows = _port(run, "port", seconds)
        used, mean = _gbits(rows, seconds) / gbits, fmean(float(it["mean_packets"]) for it in rows)
        is_near = threshold / 2 <= mean <= 1.5 * (threshold + flows)
        result.add(
            f"{gbits} Gbit",
            kind,
            str(flows),
            str(threshold or ""),
            Checked(f"{used:.1%}", used >= 0.95) if threshold else f"{used:.1%}",
            Checked(f"{mean:.1f}", is_near) if threshold else f"{mean:.1f}",
            str(max(int(it["max_packets"]) for it in rows)),
            str(threshold + flows) if threshold else "",
            str(sum(int(it["dropped"]) for it in rows)),
        )
    return result


def _incast(runner: Runner, program: Path, senders: int, pfc: bool) -> tuple[list[float], int]:
    """Each seed's Mbit/s, and the frames that were dropped in all."""
    ask = {"cmd": f"{program} {senders} {BLOCK // senders} {BLOCKS}", "at": "10ms"}
    source = {"run": [{"cmd": str(program), "daemon": True}]}
    scenario = _star(senders, {"run": [ask]}, source, {"buffer": "128kB", "pfc": pfc}, 1)
    rates, dropped = [], 0
    for seed in SEEDS:
        run = runner.run(scenario | {"seed": seed})
        rates.append(BLOCKS * BLOCK * 8e-6 / float(run.output("sink")))
        dropped += sum(it["dropped"] for it in run.summary()["links"])
    return rates, dropped


def incast_table(runner: Runner) -> Table:
    result = Table(
        ["senders", "Mbit/s", "range", "dropped", "with PFC, Mbit/s", "range", "dropped"]
    )
    program = runner.build(PROGRAMS / "incast.c")
    for senders in (1, 4, 16, 32, 64):
        cells: list[str | Checked] = []
        for pfc in (False, True):
            rates, dropped = _incast(runner, program, senders, pfc)
            # All the bytes over all the time.
            mbits = harmonic_mean(rates)
            text, has_target = f"{mbits:.0f}", pfc or senders >= 32
            is_met = mbits > 850 if pfc else mbits < 200
            cells.append(Checked(text, is_met) if has_target else text)
            cells += [f"{min(rates):.0f} to {max(rates):.0f}", str(dropped)]
        result.add(str(senders), *cells)
    return result
