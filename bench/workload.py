"""A workload, described once for netlapse, Shadow and a native run."""

import re
import shutil
import subprocess
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from ipaddress import IPv4Address
from pathlib import Path
from typing import Any

Json = dict[str, Any]

ROOT = Path(__file__).resolve().parent.parent
SOURCES = Path(__file__).parent / "programs"

# A guest's environment. Runs elsewhere get it too, so that programs do the same work.
PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
ENVIRONMENT = {"PATH": PATH, "HOME": "/root", "LANG": "C.UTF-8", "TZ": "UTC"}

# Members of this group have the addresses that `node()` in programs/bench.h works out.
NODE = "node"
NODE_BASE = IPv4Address("10.128.0.2")
NODE_STEP = 4

# In an argument, this stands for a member's index.
INDEX = "{{i}}"
RATE = "1Gbit"
# Shadow's calendar starts then.
DATE = "2000-01-01"


class Failure(Exception):
    """A figure could not be measured, or the work behind it was not done."""


@dataclass(frozen=True)
class Process:
    """In `argv`, `./NAME` is in the workload's folder: a file, or programs/NAME compiled."""

    argv: Sequence[str]
    at_ms: int = 0
    daemon: bool = False


@dataclass(frozen=True)
class Group:
    """One host, or with `count` the hosts NAME1, NAME2, ..."""

    name: str
    processes: Sequence[Process] = ()
    count: int | None = None
    memory: str | None = None
    cores: int | None = None

    @property
    def members(self) -> list[str]:
        if self.count is None:
            return [self.name]
        return [f"{self.name}{index}" for index in range(1, self.count + 1)]


@dataclass(frozen=True)
class Wire:
    """One link between two hosts."""

    delay_ms: int


@dataclass(frozen=True)
class Star:
    """A link from every host to one router."""

    delay_ms: int


@dataclass(frozen=True)
class Mesh:
    """Routers joined at random by two links each, with the hosts spread among them."""

    routers: int


@dataclass(frozen=True)
class Field:
    """A square grid of 802.11 radios, each of which hears the eight around it."""


@dataclass(frozen=True)
class Workload:
    name: str
    groups: Sequence[Group]
    # What the counts printed by all its processes must add up to.
    totals: Mapping[str, int]
    network: Wire | Star | Mesh | Field | None = None
    files: Mapping[str, str] = field(default_factory=dict)
    # Adds to its folder what is not plain text.
    furnish: Callable[[Path], None] | None = None
    # Shadow goes on while daemons have work, so it is told when the rest has ended there.
    shadow_ends: str | None = None

    @property
    def hosts(self) -> int:
        return sum(len(group.members) for group in self.groups)

    @property
    def programs(self) -> set[str]:
        commands = (process.argv[0] for group in self.groups for process in group.processes)
        return {command.removeprefix("./") for command in commands if command.startswith("./")}

    def verify(self, outputs: Iterable[Path]) -> float:
        """Checks that the work was done, and returns when it ended, in seconds since 1970."""
        totals: Counter[str] = Counter()
        ended_ns = 0
        for output in outputs:
            for name, count in re.findall(r"^(\w+) (\d+)$", output.read_text(), re.MULTILINE):
                if name == "ended_ns":
                    ended_ns = max(ended_ns, int(count))
                else:
                    totals[name] += int(count)
        if totals != Counter(self.totals):
            raise Failure(f"{self.name} counted {dict(totals)}, not {dict(self.totals)}")
        return ended_ns / 1e9


def installed(program: str) -> str:
    """Where a guest finds a program. If nowhere, the run that needs it will say so."""
    return shutil.which(program, path=PATH) or program


def compile_program(name: str, folder: Path) -> None:
    source = SOURCES / f"{name}.go"
    command = ["go", "build"]
    if not source.exists():
        source = source.with_suffix(".c")
        # Linked dynamically, which Shadow requires.
        command = ["gcc", "-O2", "-g", "-Wall", "-Wextra", "-pthread"]
    if subprocess.run([*command, "-o", folder / name, source], check=False).returncode:
        raise Failure(f"{source.name} did not compile")
