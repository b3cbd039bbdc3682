"""Writes a workload as a netlapse scenario and as a Shadow configuration."""

import json
import random
from pathlib import Path

from bench.workload import (
    DATE,
    ENVIRONMENT,
    INDEX,
    NODE,
    NODE_BASE,
    NODE_STEP,
    RATE,
    Field,
    Group,
    Mesh,
    Process,
    Star,
    Wire,
    Workload,
)

Document = dict[str, object]

# Beyond the end of every workload, so that only a stuck one gets there.
UNTIL = "2h"


def write(path: Path, document: Document) -> None:
    # JSON is YAML.
    path.write_text(json.dumps(document, indent=2) + "\n")


def for_netlapse(workload: Workload) -> Document:
    hosts = {group.name: _netlapse_host(group) for group in workload.groups}
    return {"until": UNTIL, "date": DATE, "hosts": hosts, **_netlapse_network(workload)}


def _netlapse_host(group: Group) -> Document:
    run = [{"cmd": it.argv, "at": f"{it.at_ms}ms", "daemon": it.daemon} for it in group.processes]
    host: Document = {
        "count": group.count,
        "memory": group.memory,
        "cores": group.cores,
        "run": run,
    }
    return {key: value for key, value in host.items() if value}


def _netlapse_network(workload: Workload) -> Document:
    match workload.network:
        case Wire(delay_ms):
            first, second = workload.groups
            return {"links": [_link(first.name, second.name, delay_ms)]}
        case Star(delay_ms):
            links = [_access(group, "hub", delay_ms) for group in workload.groups]
            return {"routers": ["hub"], "links": links}
        case Mesh(routers):
            return _mesh(workload, routers)
        case Field():
            members = [group.name for group in workload.groups]
            air = {"members": members, "range": "120m", "placement": {"grid": "80m"}}
            return {"radios": {"air": air}}
        case None:
            return {}


def _link(first: str, second: object, delay_ms: int) -> Document:
    return {"between": [first, second], "delay": f"{delay_ms}ms", "rate": RATE}


def _access(group: Group, router: object, delay_ms: int) -> Document:
    link = {"name": group.name, **_link(group.name, router, delay_ms)}
    if group.name == NODE:
        link["addresses"] = {"{{host}}": {"from": f"{NODE_BASE}/30", "step": NODE_STEP}}
    return link


def _mesh(workload: Workload, routers: int) -> Document:
    # Each router joins earlier ones, so all are connected, by paths well within a packet's TTL.
    dice = random.Random(1)
    links = [
        _link(f"r{router}", f"r{earlier}", dice.randint(1, 5))
        for router in range(2, routers + 1)
        for earlier in dice.sample(range(1, router), min(2, router - 1))
    ]
    for group in workload.groups:
        places = [f"r{dice.randint(1, routers)}" for _ in group.members]
        links.append(_access(group, {"each": places}, 1))
    return {"routers": {"r": {"count": routers}}, "links": links}


def for_shadow(workload: Workload, folder: Path) -> Document:
    """Logs and counters are off. Buffer autotuning, pinning and spinning are on by default."""
    hosts = {
        name: _shadow_host(group, index, folder)
        for group in workload.groups
        for index, name in enumerate(group.members, 1)
    }
    until = workload.shadow_ends or UNTIL
    return {
        "general": {"stop_time": until, "log_level": "error", "heartbeat_interval": None},
        "experimental": {"use_object_counters": False, "use_syscall_counters": False},
        "network": {"graph": {"type": "gml", "inline": _shadow_graph(workload)}},
        "hosts": hosts,
    }


def _shadow_graph(workload: Workload) -> str:
    """Shadow has no routers: a path is its total delay, and rates belong to hosts."""
    match workload.network:
        case Wire(delay_ms):
            path_ms = delay_ms
        case Star(delay_ms):
            path_ms = 2 * delay_ms
        case None:
            # A lone host uses no path. A long one spares Shadow needless rounds.
            path_ms = 1000
        case Mesh() | Field():
            raise ValueError("this network is not translated for Shadow")
    node = f'id 0\nhost_bandwidth_up "{RATE}"\nhost_bandwidth_down "{RATE}"'
    edge = f'source 0\ntarget 0\nlatency "{path_ms} ms"\npacket_loss 0.0'
    return f"graph [\nnode [\n{node}\n]\nedge [\n{edge}\n]\n]\n"


def _shadow_host(group: Group, index: int, folder: Path) -> Document:
    processes = [_shadow_process(process, index, folder) for process in group.processes]
    host: Document = {"network_node_id": 0, "processes": processes}
    if group.name == NODE:
        host["ip_addr"] = str(NODE_BASE + NODE_STEP * (index - 1))
    return host


def _shadow_process(process: Process, index: int, folder: Path) -> Document:
    # Shadow starts each process in a folder of its own.
    path, *arguments = (
        str(folder / word) if word.startswith("./") else word
        for word in (it.replace(INDEX, str(index)) for it in process.argv)
    )
    return {
        "path": path,
        "args": arguments,
        "environment": ENVIRONMENT,
        "start_time": f"{process.at_ms} ms",
        "expected_final_state": "running" if process.daemon else {"exited": 0},
    }
