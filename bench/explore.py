"""How soon `netlapse explore` finds bugs, beside blind faults, and how fast it rewinds."""

import json
import shutil
import statistics
import subprocess
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from bench.report import Benchmark, Row, Section, at_least, at_most, digits, duration, times
from bench.runner import Runner
from bench.workload import Failure

BUGS = Path(__file__).parent / "bugs"
SEEDS = 5
PLANTED = [
    "early-answer",
    "rewrite-in-place",
    "forgotten-request",
    "fragile-recovery",
    "empty-catch-up",
    "clock-in-outage",
]


@dataclass(frozen=True)
class Bug:
    name: str
    scenario: dict[str, Any]
    # What the finding's `property` holds.
    sign: str
    program: str = "python3"


def _cluster(count: int, server: dict[str, Any], client: list[dict[str, Any]]) -> dict[str, Any]:
    run = [{"name": "main", "daemon": True, **server}]
    return {
        "hosts": {
            "server": {"count": count, "disk": "1GiB", "run": run},
            "client": {"run": client},
        },
        "switches": ["lan"],
        "links": [{"between": [it, "lan"], "delay": "200us"} for it in ("server", "client")],
    }


def _planted(name: str) -> Bug:
    server = {"cmd": f"python3 -S planted.py {name}", "ready": {"output": "serving"}}
    client = {"cmd": "python3 -S planted.py client", "after": "server.main"}
    return Bug(name, _cluster(2, server, [client]), "exited with status 1")


def _etcd(program: str, count: int, workload: str, **more: object) -> dict[str, Any]:
    members = [f"server{it}" for it in range(1, count + 1)]
    peers = ",".join(f"{it}=http://{it}:2380" for it in members)
    cmd = (
        f"{program} --name {{{{host}}}} --data-dir /data/etcd --initial-cluster {peers}"
        " --listen-peer-urls http://0.0.0.0:2380 --initial-advertise-peer-urls http://{{host}}:2380"
        " --listen-client-urls http://0.0.0.0:2379 --advertise-client-urls http://{{host}}:2379"
    )
    client = {"cmd": f"python3 -S etcd_client.py {workload} {' '.join(members)}", "stop_at": "25s"}
    server = {"cmd": cmd, "ready": {"output": "ready to serve client requests"}}
    return _cluster(count, server, [{**client, "after": "server.main"}]) | more


def _nats() -> dict[str, Any]:
    routes = ",".join(f"nats://server{it}:6222" for it in (1, 2, 3))
    cmd = "nats-server -js -sd /data -m 8222 -n {{host}} --cluster_name c"
    server = {"cmd": f"{cmd} --cluster nats://0.0.0.0:6222 --routes {routes}"}
    client = {"cmd": "python3 -S nats_client.py create", "stop_at": "27s"}
    check = {"host": "client", "cmd": "python3 -S nats_client.py compare"}
    explore = {"start": "6s", "at_once": 1, "check": check}
    return _cluster(3, server, [client]) | {"explore": explore}


def _real() -> list[Bug]:
    old = "etcd-3.4.16"
    read = {"check": {"host": "client", "cmd": "python3 -S etcd_client.py read server1"}}
    lost = _etcd(shutil.which(old) or old, 1, "add", history="set", explore=read)
    return [
        Bug("etcd-lost-write", lost, "an acknowledged add is lost", old),
        Bug("etcd-lease", _etcd("etcd", 3, "lease"), "a renewed lease was revoked", "etcd"),
        Bug("nats-replicas", _nats(), "replicas differ", "nats-server"),
    ]


def section(small: bool) -> Section:
    bugs = [*map(_planted, PLANTED), *_real()]
    benchmarks = [Benchmark(it.name, [], partial(_race, it, 1 if small else SEEDS)) for it in bugs]
    benchmarks.append(Benchmark("rewind", [], partial(_rewind, 3 if small else 40)))
    return Section("Exploring", ("figure", "blind", "guided", "measured"), benchmarks)


def _explore(runner: Runner, bug: Bug, flags: Sequence[str]) -> dict[str, Any]:
    if not shutil.which(bug.program) and not Path("/usr/sbin", bug.program).exists():
        raise Failure(f"{bug.name} needs `{bug.program}` on the PATH")
    folder = shutil.copytree(BUGS, runner.root / bug.name, dirs_exist_ok=True)
    (folder / "scenario.yaml").write_text(json.dumps(bug.scenario))
    command = [str(runner.netlapse), "explore", "scenario.yaml", "--fresh", "--out=x.out", *flags]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode not in (0, 1):
        raise Failure(f"{bug.name}: {done.stderr}")
    return dict(json.loads((folder / "x.out/exploration.json").read_text()))


def _race(bug: Bug, seeds: int, runner: Runner) -> Iterator[Row]:
    """A search that finds nothing, or something else, counts as its limit."""

    def seconds(seed: int, *flags: str) -> float:
        flags = (f"--seed={seed}", f"--time={runner.limit}s", "--first", *flags)
        findings = _explore(runner, bug, flags)["findings"]
        found = (it["wall_seconds"] for it in findings if bug.sign in it["property"])
        return float(next(found, runner.limit))

    def shown(median: float) -> str:
        return f"over {duration(median)}" if median >= runner.limit else duration(median)

    blind, guided = (
        statistics.median(seconds(seed, *flags) for seed in range(1, seeds + 1))
        for flags in (["--blind"], [])
    )
    cells = ["median time to the finding", shown(blind), shown(guided)]
    yield at_least(cells, blind / guided, 5, times)


def _rewind(runs: int, runner: Runner) -> Iterator[Row]:
    bug = Bug("rewind", _etcd("etcd", 3, "add"), "", "etcd")
    found = _explore(runner, bug, [f"--runs={runs}"])
    mean = found["rewind_seconds"] / max(1, found["rewinds"])
    yield at_most(["a rewind of three etcd members and a client", "", ""], mean, 0.02, duration)
    speed = found["virtual_seconds"] / found["wall_seconds"]
    yield at_least(["virtual seconds a second", "", ""], speed, 100, digits)
