"""Runs `netlapse explore` and says what it took."""

import json
import os
import signal
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench import memory
from bench.command import Command, ends_within
from bench.runner import Runner
from bench.workload import Failure

OUT = "explore.out"
INTERRUPTED = 130


def cpu_seconds(process: subprocess.Popen[bytes]) -> float:
    """With that of its guests, whether they have ended or not."""
    ticks = 0
    for pid in memory.members(process.pid):
        with suppress(ProcessLookupError, FileNotFoundError):
            fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
            ticks += sum(map(int, fields[11:15]))
    return ticks / os.sysconf("SC_CLK_TCK")


@dataclass(frozen=True)
class Hunt:
    """Up to a finding, without its shrinking, or else up to the limit."""

    is_found: bool
    cpu: float
    wall: float
    timelines: int


@dataclass
class Search:
    runner: Runner
    folder: Path
    scenario: dict[str, Any]
    workers: int = 1

    def run(self, *flags: str) -> dict[str, Any]:
        with self._running(flags):
            pass
        return self.found()

    def hunt(self, sign: str, limit: float, *flags: str) -> Hunt:
        """Stops at a finding that has this sign, or after `limit` seconds of CPU time."""
        start = time.monotonic()
        with self._running(["--runs=1000000000", *flags]) as process:
            while not ends_within(process, 0.05) and cpu_seconds(process) < limit:
                if sign in self._log.read_text():
                    break
            cpu, wall = cpu_seconds(process), time.monotonic() - start
            os.kill(process.pid, signal.SIGINT)
        found = self.found()
        numbers = [it["timeline"] for it in found["findings"] if sign in it["detail"]]
        if any(it["timeline"] == 0 for it in found["findings"]):
            raise Failure(f"{self.folder.name} fails with no fault: {self._log.read_text()}")
        return Hunt(bool(numbers), cpu, wall, min(numbers) + 1 if numbers else found["timelines"])

    def finish(self, *flags: str) -> dict[str, Any]:
        """Shrinks and confirms what the latest search has found."""
        with self._running([f"--runs={self.found()['timelines']}", *flags], is_fresh=False):
            pass
        return self.found()

    def sample(self, seconds: float, *flags: str) -> list[int]:
        """The memory of a search, this often."""
        samples = []
        with self._running(flags) as process:
            while not ends_within(process, seconds):
                samples.append(memory.measure(process.pid).total)
        return samples

    def found(self) -> dict[str, Any]:
        return dict(json.loads((self.folder / OUT / "exploration.json").read_text()))

    @property
    def _log(self) -> Path:
        return self.folder.with_suffix(".log")

    @contextmanager
    def _running(
        self, flags: Sequence[str], *, is_fresh: bool = True
    ) -> Iterator[subprocess.Popen[bytes]]:
        file = self.folder / "scenario.yaml"
        file.write_text(json.dumps(self.scenario))
        argv = [str(self.runner.netlapse), "explore", str(file), "--quiet"]
        argv += [f"--workers={self.workers}", f"--out={self.folder / OUT}"]
        argv += [*flags, *["--fresh"] * is_fresh]
        with Command(argv, self._log, statuses=(0, 1, INTERRUPTED)).running() as process:
            yield process
            ends_within(process, None)
