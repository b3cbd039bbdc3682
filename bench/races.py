"""How many seeds expose a race under `schedule: random`. The programs are those of the tests."""

import json
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

from bench.command import Command
from bench.report import Benchmark, Row, Section, at_least
from bench.runner import Runner, read_summary
from bench.workload import SOURCES, Failure, installed

COLUMNS = ("race", "seeds", "failures of the correct version", "seeds that expose it")
PROGRAMS = SOURCES.parent.parent / "tests" / "programs"
IN_C = {
    "an unlocked `n++`": "unlocked_increment",
    "the same in one instruction": "increment_in_one_instruction",
    "a check and an act under two locks": "check_then_act",
    "a lock-order deadlock": "lock_order",
    "a use before initialisation": "use_before_initialisation",
}


def section(small: bool) -> Section:
    seeds = 12 if small else 100
    c = ["gcc", "-O2", "-D_GNU_SOURCE", "-pthread", "-o", "races", f"{PROGRAMS}/races.c"]
    go = ["go", "build", "-o", "race", f"{PROGRAMS}/race.go"]
    java = ["javac", "-d", ".", f"{PROGRAMS}/Race.java"]
    increment = next(iter(IN_C))
    benchmarks = [
        _count("races-c", c, {race: ["./races", case] for race, case in IN_C.items()}, seeds),
        _count("races-go", go, {increment: ["./race"]}, seeds),
        _count("races-java", java, {increment: [installed("java"), "-cp", ".", "Race"]}, seeds),
    ]
    return Section("Races", COLUMNS, benchmarks)


def _count(name: str, build: list[str], races: dict[str, list[str]], seeds: int) -> Benchmark:
    """Each program has a host, and so a schedule, of its own."""
    hosts = {
        f"{version}{number}": {"cores": 2, "env": env, "run": [{"cmd": argv, "expect": "any"}]}
        for number, argv in enumerate(races.values())
        for version, env in (("racy", {}), ("correct", {"FIXED": "1"}))
    }

    def measure(runner: Runner) -> Iterator[Row]:
        folder = runner.root / name
        folder.mkdir(exist_ok=True)
        if subprocess.run(build, cwd=folder, check=False).returncode:
            raise Failure(f"{name} did not compile")
        (folder / "scenario.yaml").write_text(json.dumps({"schedule": "random", "hosts": hosts}))
        failed = []
        for seed in range(1, seeds + 1):
            result = _run(runner, folder, seed)
            if result[1] and _run(runner, folder, seed) != result:
                raise Failure(f"{name}: seed {seed} did not repeat")
            failed += result[1]
        for number, race in enumerate(races):
            wrongly = failed.count(f"correct{number}")
            if wrongly:
                raise Failure(f"{name}: the correct version of {race} failed {wrongly} times")
            yield at_least([race, str(seeds), "0"], failed.count(f"racy{number}"), 1, str)

    return Benchmark(name, [], measure)


def _run(runner: Runner, folder: Path, seed: int) -> tuple[str, list[str]]:
    """Gives the digest, and the hosts whose program failed."""
    out = folder / "netlapse.out"
    shutil.rmtree(out, ignore_errors=True)
    argv = [str(runner.netlapse), "run", "scenario.yaml", "--out", out.name, f"--seed={seed}"]
    Command(argv, folder / "netlapse.log").time(runner.limit)
    summary = read_summary(out)
    if not summary["repeatable"]:
        raise Failure(f"{folder.name}, seed {seed}: {summary['unrepeatable_because'][0]}")
    return summary["digest"], [it["host"] for it in summary["processes"] if it["exit"] != 0]
