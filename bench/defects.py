"""The scenarios that `explore` is measured on. Each has a workload and a property, and no event."""

import shutil
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from bench.workload import Failure

PROGRAMS = Path(__file__).parent / "bugs"
PLANTED = [
    "early-answer",
    "rewrite-in-place",
    "forgotten-request",
    "fragile-recovery",
    "empty-catch-up",
    "clock-in-outage",
]
# What Debian 12's packages are called on the PATH.
DEBIAN = {"etcd-3.4.23": "etcd", "nats-server-2.9.10": "nats-server"}
USUAL_FAULTS = ["partition", "crash", "kill", "pause", "link", "clock", "disk", "threads"]

Scenario = dict[str, Any]


@dataclass(frozen=True)
class Bug:
    name: str
    # Takes the program's path, if there is one.
    scenario: Callable[..., Scenario]
    # What the finding's `detail` holds.
    sign: str
    program: str | None = None
    # A release in which it is fixed.
    fixed: str | None = None
    # The real seconds in which it is to be found.
    within: float = 1800


def locate(program: str) -> str:
    usual = DEBIAN.get(program, program)
    found = shutil.which(program) or shutil.which(usual) or shutil.which(usual, path="/usr/sbin")
    if not found:
        raise Failure(f"there is no `{program}` on the PATH")
    version = subprocess.run([found, "--version"], capture_output=True, text=True, check=False)
    if program.rpartition("-")[2] not in version.stdout:
        raise Failure(f"{found} is not {program}: it says {version.stdout.strip()!r}")
    return found


def _cluster(count: int, server: dict[str, Any], client: dict[str, Any]) -> Scenario:
    run = [{"name": "main", "daemon": True, **server}]
    return {
        "hosts": {
            "server": {"count": count, "disk": "1GiB", "run": run},
            "client": {"run": [client]},
        },
        "switches": ["lan"],
        "links": [{"between": [it, "lan"], "delay": "200us"} for it in ("server", "client")],
    }


def counter(bug: str, seconds: int = 19) -> Scenario:
    server = {"cmd": ["./planted", bug], "ready": {"output": "serving"}}
    client = {"cmd": ["./planted", "client", str(seconds)], "after": "server.main"}
    return _cluster(2, server, client)


def etcd(count: int, workload: str, check: str | None, program: str) -> Scenario:
    members = [f"server{it}" for it in range(1, count + 1)]
    peers = ",".join(f"{it}=http://{it}:2380" for it in members)
    cmd = (
        f"{program} --name {{{{host}}}} --data-dir /data/etcd --initial-cluster {peers}"
        " --listen-peer-urls http://0.0.0.0:2380 --initial-advertise-peer-urls http://{{host}}:2380"
        " --listen-client-urls http://0.0.0.0:2379 --advertise-client-urls http://{{host}}:2379"
    )
    server = {"cmd": cmd, "ready": {"output": "ready to serve client requests"}}
    client = f"python3 -S etcd_client.py {{}} {' '.join(members)}".format
    work = {"cmd": client(workload), "after": "server.main", "stop_at": "25s"}
    scenario = _cluster(count, server, work)
    if check:
        scenario["explore"] = {"check": {"host": "client", "cmd": client(check)}}
    return scenario | ({"history": "set"} if check == "read" else {})


def _nats(check: str, explore: dict[str, Any], program: str, *, syncs: bool = True) -> Scenario:
    routes = ",".join(f"nats://server{it}:6222" for it in (1, 2, 3))
    cmd = (
        f"{program} {'-c nats.conf' if syncs else '-js -sd /data'} -m 8222 -n {{{{host}}}}"
        f" --cluster_name c --cluster nats://0.0.0.0:6222 --routes {routes}"
    )
    work = {"cmd": "python3 -S nats_client.py add", "stop_at": "33s"}
    checks = {"host": "client", "cmd": f"python3 -S nats_client.py {check}"}
    scenario = _cluster(3, {"cmd": cmd}, work)
    scenario["explore"] = {"start": "12s", "check": checks, **explore}
    return scenario | ({"history": "set"} if check == "read" else {})


def planted() -> list[Bug]:
    return [Bug(it, partial(counter, it), "exited with status 1") for it in PLANTED]


def real() -> list[Bug]:
    lost = "an acknowledged add is lost"
    return [
        Bug(
            "etcd-lost-write",
            partial(etcd, 1, "add", "read"),
            lost,
            "etcd-3.4.16",
            "etcd-3.4.23",
            within=60,
        ),
        Bug(
            "etcd-lease",
            partial(etcd, 3, "lease", None),
            "a renewed lease was revoked",
            "etcd-3.4.23",
            "etcd-3.5.36",
        ),
        Bug(
            "etcd-members",
            partial(etcd, 3, "load", "compare"),
            "members differ",
            "etcd-3.5.2",
            "etcd-3.5.36",
        ),
        Bug(
            "nats-replicas",
            partial(_nats, "compare", {"at_once": 1}, syncs=False),
            "replicas differ",
            "nats-server-2.9.10",
            "nats-server-2.12.1",
        ),
        Bug(
            "nats-lost-stream",
            partial(_nats, "find", {}),
            "the stream is gone",
            "nats-server-2.10.20",
            "nats-server-2.12.1",
        ),
        Bug(
            "nats-flipped-bit",
            partial(_nats, "read", {"faults": [*USUAL_FAULTS, "corrupt"], "at_once": 1}),
            lost,
            "nats-server-2.12.1",
        ),
    ]
