"""Runs netlapse and native programs. NETLAPSE names a binary other than the release build."""

import json
import os
import shlex
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
EXAMPLES = ROOT / "examples"
PROGRAMS = ROOT / "validate/programs"
NETLAPSE = Path(os.environ.get("NETLAPSE", ROOT / "target/release/netlapse")).absolute()
HANG_SECONDS = 500

Json = dict[str, Any]


class Failure(Exception):
    """A measurement could not be taken."""


class TimedOut(Failure):
    """A command was ended at its time limit."""


def execute(*command: str | Path, seconds: float = HANG_SECONDS) -> str:
    """A command's standard output."""
    words = [str(word) for word in command]
    try:
        done = subprocess.run(
            words, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=seconds
        )
    except OSError as error:
        raise Failure(f"cannot run {words[0]}: {error.strerror}") from error
    except subprocess.TimeoutExpired as error:
        raise TimedOut(f"`{shlex.join(words)}` did not end in {seconds} s") from error
    if done.returncode != 0:
        raise Failure(f"`{shlex.join(words)}` exited with {done.returncode}:\n{done.stderr}")
    return done.stdout


@contextmanager
def on_one_cpu() -> Iterator[None]:
    """Keeps children on one real CPU, since those of a virtual machine differ in speed."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(allowed)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


@dataclass(frozen=True)
class Run:
    out: Path

    def output(self, host: str, process: str = "1") -> str:
        return (self.out / "hosts" / host / f"{process}.stdout").read_text()

    def summary(self) -> Json:
        summary: Json = json.loads((self.out / "summary.json").read_text())
        return summary


@dataclass(frozen=True)
class Runner:
    """Works in a scratch folder, which guests see and start in."""

    folder: Path
    name: str = "scenario"
    seconds: float = HANG_SECONDS

    def run(self, scenario: Json | Path, *flags: str) -> Run:
        """Runs a scenario to its successful end. The next run replaces its output."""
        if not isinstance(scenario, Path):
            text, scenario = json.dumps(scenario, indent=1), self.folder / f"{self.name}.yaml"
            scenario.write_text(text)
        out = self.folder / f"{self.name}.out"
        execute(NETLAPSE, "run", scenario, "--quiet", "--out", out, *flags, seconds=self.seconds)
        return Run(out)

    def build(self, source: Path, compiler: str = "gcc") -> Path:
        binary = self.folder / source.stem
        execute(compiler, "-O2", "-pthread", "-o", binary, source)
        return binary

    def copy(self, source: Path) -> Path:
        return Path(shutil.copy(source, self.folder))
