"""Tests that drive netlapse from Python."""

import os
import sys
from collections.abc import Iterator

from bench.command import Command
from bench.report import Benchmark, Row, Section, at_most, duration
from bench.runner import Runner
from bench.workload import ROOT


def section(small: bool) -> Section:
    return Section("From Python", ("figure", "measured"), [Benchmark("pytest-etcd", [], _etcd)])


def _etcd(runner: Runner) -> Iterator[Row]:
    folder = runner.root / "pytest-etcd"
    folder.mkdir(parents=True, exist_ok=True)
    tools = ROOT / ".venv/bin/python"
    argv = [str(tools) if tools.exists() else sys.executable, "-m", "pytest"]
    argv += ["-p", "netlapse.pytest_plugin", "-p", "no:cacheprovider", "-c", os.devnull]
    argv += [f"--basetemp={folder}/base", str(ROOT / "examples/pytest/test_etcd.py")]
    environment = os.environ | {
        "NETLAPSE": str(runner.netlapse),
        "PYTHONPATH": str(ROOT / "python"),
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    }
    command = Command(argv, folder / "pytest.log", environment)
    wall = min(command.time(runner.limit) for _ in range(runner.repeat))
    yield at_most(["pytest partitions the leader of three etcd members"], wall, 5, duration)
