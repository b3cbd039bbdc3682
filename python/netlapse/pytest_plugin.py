"""The fixtures `simulate` and `explore`, which say how to repeat what fails."""

import argparse
import contextlib
import itertools
import os
import secrets
import shlex
from collections.abc import Callable, Generator, Iterator
from pathlib import Path
from typing import Any

import pytest

from netlapse import _explore
from netlapse._errors import Error
from netlapse._simulation import Checkpoint, Simulation, Source


class Simulate:
    """Called like `Simulation`, or with a `Checkpoint`. What it starts ends with the test."""

    def __init__(self, seed: int | None, out: Path, folder: Path) -> None:
        self.started: list[Simulation] = []
        self.seed = seed
        self._out = out
        self._folder = folder

    def __call__(self, source: Source | Checkpoint, **options: Any) -> Simulation:
        options.setdefault("out", self._out / f"run{len(self.started) + 1}.out")
        if isinstance(source, Checkpoint):
            simulation = source.branch(**options)
        else:
            options.setdefault("seed", self.seed)
            if not isinstance(source, str | os.PathLike):
                options.setdefault("folder", self._folder)
            simulation = Simulation(source, **options)
        self.started.append(simulation)
        return simulation

    def _problems(self) -> Iterator[str]:
        """Closes what the test left open, and names the processes that missed their expectation."""
        for summary in [it.close() for it in self.started if not it.closed]:
            for host in summary["hosts"]:
                if host["setup_problem"]:
                    yield f"{host['name']}: {host['setup_problem']}"
            for process in summary["processes"]:
                if process["problem"]:
                    yield f"{process['host']}.{process['name']} {process['problem']}"


_SIMULATE = pytest.StashKey[Simulate]()


def _seed(text: str) -> int | str:
    if text != "random" and not (text.isdecimal() and int(text) < 1 << 64):
        raise argparse.ArgumentTypeError("expected a whole number, or `random`")
    return text if text == "random" else int(text)


def _count(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError("expected a whole number from 1 up")
    return int(text)


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("netlapse").addoption
    add("--netlapse-seed", type=_seed, metavar="N", help="replace scenarios' seeds; or `random`")
    add("--netlapse-seeds", type=_count, metavar="N", help="run each test with seeds 1 to N")


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    count = metafunc.config.getoption("netlapse_seeds")
    if count and "netlapse_seed" in metafunc.fixturenames:
        seeds = range(1, count + 1)
        metafunc.parametrize("netlapse_seed", seeds, ids="seed{}".format, indirect=True)


@pytest.fixture
def netlapse_seed(request: pytest.FixtureRequest) -> int | None:
    """The seed that the command line asks for; `None` leaves each scenario its own."""
    wanted = getattr(request, "param", request.config.getoption("netlapse_seed"))
    return secrets.randbelow(1 << 32) if wanted == "random" else wanted


@pytest.fixture
def simulate(
    request: pytest.FixtureRequest, netlapse_seed: int | None, tmp_path: Path
) -> Iterator[Simulate]:
    """`simulate(scenario)` gives a `netlapse.Simulation`."""
    simulate = Simulate(netlapse_seed, tmp_path, request.path.parent)
    request.node.stash[_SIMULATE] = simulate
    yield simulate
    for simulation in simulate.started:
        with contextlib.suppress(Error):
            simulation.close()


@pytest.fixture
def explore(
    request: pytest.FixtureRequest, netlapse_seed: int | None, tmp_path: Path
) -> Callable[..., _explore.Exploration]:
    """`explore(scenario, runs=200)` searches up to a finding, which fails the test."""
    numbers = itertools.count(1)

    def search(source: Source, **options: Any) -> _explore.Exploration:
        out = tmp_path / f"explore{next(numbers)}.out"
        usual: dict[str, Any] = {
            "out": out,
            "seed": netlapse_seed,
            "folder": request.path.parent,
            "first": True,
        }
        exploration = _explore.explore(source, **usual | options)
        if exploration.findings:
            finding = exploration.findings[0]
            verb = (
                "it may not repeat, but try" if finding.status == "unrepeatable" else "repeat with"
            )
            command = shlex.join(["netlapse", "run", str(finding.scenario)])
            pytest.fail(f"{exploration}{verb}: {command}", pytrace=False)
        return exploration

    return search


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    yield
    simulate = item.stash.get(_SIMULATE, None)
    if simulate and (problems := list(simulate._problems())):
        pytest.fail("\n".join(problems), pytrace=False)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item,
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    simulate = item.stash.get(_SIMULATE, None)
    if report.failed and simulate and simulate.started:
        lines = [
            f"seed {it.seed}, at {it.now:.6f} virtual seconds, output in {it.out}"
            for it in simulate.started
        ]
        lines.append(f"repeat with: {_repeat(item, simulate.seed)}")
        for it in simulate.started:
            words = ["netlapse", "pack", str(it.out), "--out", f"{it.out.stem}.pack"]
            lines.append(f"pack it for another machine: {shlex.join(words)}")
        # A section of the report itself would be hidden by --show-capture.
        if add_section := getattr(report.longrepr, "addsection", None):
            add_section("netlapse", "\n".join(lines))
        else:
            report.sections.append(("netlapse", "\n".join(lines)))
    return report


def _repeat(item: pytest.Item, seed: int | None) -> str:
    path = os.path.relpath(item.path, item.config.invocation_params.dir)
    words = ["pytest", f"{path}::{item.nodeid.partition('::')[2]}"]
    if item.config.getoption("netlapse_seeds"):
        # The test's name holds the seed, and exists only if the count reaches it.
        words.append(f"--netlapse-seeds={seed}")
    elif seed is not None:
        words.append(f"--netlapse-seed={seed}")
    return shlex.join(words)
