"""Searches a scenario for faults that break it."""

import json
import os
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from netlapse._errors import EngineError, ScenarioError
from netlapse._program import find_program
from netlapse._scenario import Scenario
from netlapse._simulation import Source, StrPath
from netlapse._units import Duration, written


@dataclass(frozen=True)
class Finding:
    """`scenario` is a plain scenario that fails so, every time if `status` is `confirmed`."""

    property: str
    detail: str
    events: Sequence[str]
    scenario: Path
    status: str


@dataclass(frozen=True)
class Exploration:
    """`summary` is all of `exploration.json`. As text, it is the closing table."""

    findings: Sequence[Finding]
    unreached: Sequence[str]
    out: Path
    summary: Mapping[str, Any]
    table: str

    def __str__(self) -> str:
        return self.table


def explore(
    source: Source,
    *,
    out: StrPath,
    runs: int | None = None,
    time: Duration | None = None,
    first: bool = False,
    seed: int | None = None,
    workers: int | None = None,
    fresh: bool = False,
    folder: StrPath = ".",
) -> Exploration:
    """Does what `netlapse explore` does. `folder` is that of a scenario which is no file."""
    values = {
        "out": os.fspath(out),
        "runs": runs,
        "time": None if time is None else written(time),
        "seed": seed,
        "workers": workers,
    }
    flags = [f"--{name}={value}" for name, value in values.items() if value is not None]
    flags += [flag for flag, is_set in (("--first", first), ("--fresh", fresh)) if is_set]
    with tempfile.TemporaryDirectory(prefix="netlapse-") as scratch:
        if not isinstance(source, str | os.PathLike):
            keys = source.data if isinstance(source, Scenario) else source
            own = os.path.abspath(os.path.join(folder, keys.get("folder", "")))
            scenario = Scenario({**keys, "folder": own})
            source = scenario.save(Path(scratch) / "scenario.yaml")
        command = [os.fspath(find_program()), "explore", *flags, "--", os.fspath(source)]
        done = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace")
    if done.returncode not in (0, 1):
        kind = ScenarioError if done.returncode == 2 else EngineError
        raise kind(done.stderr.strip() or f"netlapse ended with status {done.returncode}")
    path = Path(out).absolute()
    summary = json.loads((path / "exploration.json").read_bytes())
    findings = [
        Finding(
            it["property"],
            it["detail"],
            it["events"],
            path / it["folder"] / "scenario.yaml",
            it["status"],
        )
        for it in summary["findings"]
    ]
    unreached = [it["name"] for it in summary["properties"] if not it["reached"]]
    return Exploration(findings, unreached, path, summary, done.stdout)
