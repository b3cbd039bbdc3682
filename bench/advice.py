"""How well `netlapse advise` predicts runs that it has not seen."""

import json
import shutil
from collections.abc import Iterator
from functools import partial

from bench import catalogue, ranks
from bench.command import Command
from bench.report import Benchmark, Row, Section, at_most, duration
from bench.runner import CPUS, Runner, read_summary
from bench.workload import Star, Workload

PRICES = "name,cores,memory,price\none,1,1024,1\ntwo,2,1024,2\n"


def section(small: bool) -> Section:
    hosts, seconds = (24, 2) if small else (240, 20)
    workloads = [
        catalogue.gossip("advise-gossip", hosts, seconds),
        catalogue.gossip("advise-gossip-1ms", hosts, seconds, Star(1)),
        catalogue.web(5, 3) if small else catalogue.web(50, 20),
        catalogue.rpc(5_000 if small else 100_000),
    ]
    benchmark = Benchmark("advise", workloads, partial(_measure, workloads))
    return Section("Advice", ("run", "predicted", "measured", "error"), [benchmark])


def _measure(workloads: list[Workload], runner: Runner) -> Iterator[Row]:
    if len(CPUS) < 2:
        yield Row(["", "", "", ""], mark="needs two CPUs")
        return
    for workload in workloads:
        predicted = _predict(runner, workload)
        measured = {
            ("one", 1): ("one worker", _wall(runner, workload, "--workers=1")),
            ("two", 1): ("up to two workers", _wall(runner, workload, cpus=2)),
            ("one", 2): ("two ranks", ranks.best(runner, workload, 2).summary["wall_seconds"]),
        }
        for choice, (name, wall) in measured.items():
            cells = [f"{workload.name} on {name}", duration(predicted[choice]), duration(wall)]
            yield at_most(cells, abs(predicted[choice] / wall - 1), 0.25, "{:.0%}".format)


def _wall(runner: Runner, workload: Workload, *flags: str, cpus: int = 1) -> float:
    """The best of the repeats, by the summary. That one's output stays, as `advised.out`."""
    folder, walls = runner.root / workload.name, []
    argv = ["taskset", "-c", ",".join(map(str, CPUS[:cpus])), str(runner.netlapse), "run"]
    for _ in range(runner.repeat):
        shutil.rmtree(folder / "timed.out", ignore_errors=True)
        run = [*argv, "scenario.yaml", "--quiet", "--out", "timed.out", *flags]
        Command(run, folder / "timed.log").time(runner.limit)
        workload.verify(folder.glob("timed.out/hosts/*/*.stdout"))
        walls.append(read_summary(folder / "timed.out")["wall_seconds"])
        if walls[-1] == min(walls):
            shutil.rmtree(folder / "advised.out", ignore_errors=True)
            (folder / "timed.out").rename(folder / "advised.out")
    return float(min(walls))


def _predict(runner: Runner, workload: Workload) -> dict[tuple[str, int], float]:
    """From a run on one worker, which is none of those that it is compared with."""
    _wall(runner, workload, "--workers=1")
    folder = runner.root / workload.name
    (folder / "prices.csv").write_text(PRICES)
    argv = [str(runner.netlapse), "advise", "advised.out", "--machines=prices.csv", "--json"]
    # The ranks of this machine share memory.
    argv += ["--latency=2us", "--rate=40Gbit"]
    Command([*argv, "--most=2"], folder / "advice.json").time(runner.limit)
    choices = json.loads((folder / "advice.json").read_text())["choices"]
    return {(it["name"], it["count"]): it["seconds"] for it in choices}
