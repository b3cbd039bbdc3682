"""A run that stands still until it is told to move."""

import contextlib
import os
import subprocess
import tempfile
import weakref
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from netlapse._engine import Engine
from netlapse._errors import Refused
from netlapse._process import Host, Line, Waiter
from netlapse._scenario import Scenario
from netlapse._units import Duration, written

StrPath = str | os.PathLike[str]
Source = StrPath | Scenario | Mapping[str, Any]
Hosts = str | Host | Iterable[str | Host]


class _Scratch:
    """A temporary folder, which lasts as long as a simulation or a checkpoint refers to it."""

    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="netlapse-"))
        weakref.finalize(self, _remove, self.path, os.getpid())


def _remove(path: Path, owner: int) -> None:
    if os.getpid() == owner:
        # Unlike `shutil.rmtree`, these cope with the deep and locked trees that a guest can make.
        script = 'rm -rf "$0" || { chmod -R u+rwX "$0"; rm -rf "$0"; }'
        with contextlib.suppress(OSError):
            subprocess.run(["/bin/sh", "-c", script, path], env={}, stderr=subprocess.DEVNULL)


def _names(hosts: Hosts) -> list[str]:
    listed = [hosts] if isinstance(hosts, str | Host) else hosts
    return [it if isinstance(it, str) else it.name for it in listed]


class Simulation:
    """Starts a scenario, or goes on from the checkpoints in a run's output folder.

    `source` is a file, such a folder, a `Scenario` or a dict. The other arguments are those of
    `netlapse control`. Without `out`, output goes to a temporary folder. `timeout` is the virtual
    time after which a wait or a command gives up unless it has its own; `None` is never.
    `wall_timeout` is the real seconds after which an engine that has not answered is killed.
    """

    def __init__(
        self,
        source: Source,
        *,
        seed: int | None = None,
        at: Duration | None = None,
        out: StrPath | None = None,
        replace: bool = False,
        set: Mapping[str, object] | None = None,
        folder: StrPath | None = None,
        pcap: bool = False,
        workers: int | None = None,
        timeout: Duration | None = "10min",
        wall_timeout: float | None = None,
    ) -> None:
        self._scratch = _Scratch()
        if not isinstance(source, str | os.PathLike):
            scenario = source if isinstance(source, Scenario) else Scenario(source)
            source, folder = scenario.save(self._scratch.path / "scenario.yaml"), folder or "."
        values = {
            "seed": seed,
            "at": None if at is None else written(at),
            "out": self._scratch.path / "run.out" if out is None else os.fspath(out),
            "folder": None if folder is None else os.fspath(folder),
            "workers": workers,
        }
        flags = [f"--{name}={value}" for name, value in values.items() if value is not None]
        flags += [f"--set={key}={value}" for key, value in (set or {}).items()]
        flags += ["--pcap"] if pcap else []
        flags += ["--replace"] if replace else []
        self._engine = Engine([*flags, "--", os.fspath(source)], wall_timeout, self._scratch)
        self._waiter = Waiter(self._engine, timeout)
        self._inherited = {"workers": workers, "timeout": timeout, "wall_timeout": wall_timeout}

        greeting = self._engine.greeting
        self.seed: int = greeting["seed"]
        self.out = Path(greeting["out"])
        self.pid: int = self._engine.pid
        self.hosts: dict[str, Host] = {
            it["name"]: Host(self._waiter, it["name"], it["addresses"]) for it in greeting["hosts"]
        }
        self.groups: dict[str, Sequence[Host]] = {
            name: [self.hosts[it] for it in members] for name, members in greeting["groups"].items()
        }

    def __enter__(self) -> "Simulation":
        return self

    def __exit__(self, *_: object) -> None:
        if not self.closed:
            self.close()

    def __getitem__(self, name: str) -> Host:
        if name in self.hosts:
            return self.hosts[name]
        # The engine knows the nearest name.
        self._engine.request("status", host=name)
        raise Refused(f"`{name}` is a group: its hosts are in `groups[{name!r}]`")

    @property
    def now(self) -> float:
        """Virtual seconds since time zero."""
        return self._engine.time_ns / 1e9

    @property
    def now_ns(self) -> int:
        return self._engine.time_ns

    @property
    def closed(self) -> bool:
        return not self._engine.stop.alive

    def run_until(self, time: Duration) -> None:
        self._engine.request("run", until=written(time))

    def run_for(self, span: Duration) -> None:
        self._engine.request("run", **{"for": written(span)})

    def run_to_end(self) -> None:
        """Runs to where `netlapse run` would end."""
        self._engine.request("wait", **{"for": "end"})

    def wait_ready(
        self, host: str | None = None, process: str | None = None, timeout: Duration | None = None
    ) -> None:
        """Runs until every daemon, or those of a host or group, or those of a name, are ready."""
        self._waiter.ready(host, process, timeout)

    def wait_output(
        self,
        pattern: str,
        host: str | None = None,
        process: str | None = None,
        timeout: Duration | None = None,
        *,
        earlier: bool = False,
    ) -> Line:
        """Runs until a line matches a regular expression. With `earlier`, a past line will do."""
        fields = {"host": host, "process": process, "pattern": pattern, "earlier": earlier}
        return self._waiter.output(timeout, **fields)

    def event(self, event: Mapping[str, Any]) -> None:
        """Any event that a scenario takes. Without `at`, it happens now."""
        self._engine.request("event", event=dict(event))

    def partition(self, *sides: Hosts) -> None:
        """Cuts the sides off from each other. One side alone is cut off from all other hosts."""
        named = [_names(side) for side in sides]
        if len(named) == 1:
            members = {it.name for name in named[0] for it in self.groups.get(name, ())}
            named.append([it for it in self.hosts if it not in members.union(named[0])])
        self.event({"partition": named})

    def heal(self) -> None:
        self.event({"heal": "all"})

    def crash(self, hosts: Hosts) -> None:
        self.event({"crash": _names(hosts)})

    def boot(self, hosts: Hosts) -> None:
        self.event({"boot": _names(hosts)})

    def kill(
        self, *processes: str, signal: str = "SIGKILL", restart: Duration | None = None
    ) -> None:
        """Signals processes such as `"db1.server"`, which start again `restart` after their end."""
        again = {} if restart is None else {"restart": written(restart)}
        self.event({"kill": processes, "signal": signal, **again})

    def block(self, sources: Hosts, targets: Hosts, *, hold: bool = False) -> None:
        """Stops packets one way until `heal`, which with `hold` delivers them."""
        self.event({"block": {"from": _names(sources), "to": _names(targets)}, "hold": hold})

    def disk(self, hosts: Hosts, **settings: Any) -> None:
        """Changes `latency`, `rate` or `fail`."""
        self.event({"disk": _names(hosts), "set": settings})

    def down(self, *links: str) -> None:
        self.event({"down": links})

    def up(self, *links: str) -> None:
        self.event({"up": links})

    def set_link(self, link: str, **settings: Any) -> None:
        """As in `set_link("wan", delay="50ms", loss="1%")`."""
        self.event({"link": link, "set": settings})

    def pause(self, hosts: Hosts, span: Duration) -> None:
        self.event({"pause": _names(hosts), "for": written(span)})

    def clock(
        self, hosts: Hosts, *, step: Duration | None = None, drift: str | None = None
    ) -> None:
        """Steps the calendar, or sets a drift such as `"50ppm"`."""
        changes = {"step": None if step is None else written(step), "drift": drift}
        self.event({"clock": _names(hosts), **{key: it for key, it in changes.items() if it}})

    def checkpoint(self) -> "Checkpoint":
        """Saves the whole simulation, as it is now, in its output folder."""
        self._engine.request("checkpoint")
        return Checkpoint(self.out, self.now_ns, self._inherited, self._scratch)

    def close(self) -> dict[str, Any]:
        """Ends the run, and returns what `summary.json` holds."""
        if self._engine.summary is None:
            self._engine.request("close")
        assert self._engine.summary is not None
        return self._engine.summary


@dataclass(frozen=True)
class Checkpoint:
    folder: Path
    time_ns: int
    _options: Mapping[str, Any] = field(default_factory=dict, repr=False, compare=False)
    _scratch: _Scratch | None = field(default=None, repr=False, compare=False)

    def branch(
        self, *, seed: int | None = None, out: StrPath | None = None, replace: bool = False
    ) -> Simulation:
        """Another simulation, from this instant. With `seed`, its chances differ from then on."""
        at = f"{self.time_ns}ns"
        return Simulation(self.folder, at=at, seed=seed, out=out, replace=replace, **self._options)
