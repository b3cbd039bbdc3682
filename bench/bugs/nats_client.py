"""Workloads for a JetStream stream on three NATS servers: `nats_client.py WORKLOAD`."""

import itertools
import json
import socket
import sys
import time
import urllib.request
from typing import Any

SERVERS = ["server1", "server2", "server3"]
IN_TURN = itertools.cycle(SERVERS)


def call(subject: str, payload: str) -> dict[str, Any] | None:
    """Asks the next server. `None` if there is no good answer."""
    try:
        with socket.create_connection((next(IN_TURN), 4222), timeout=0.5) as wire:
            lines = wire.makefile("rb")
            lines.readline()
            inbox = f"inbox.{time.monotonic_ns()}"
            request = f"SUB {inbox} 1\r\nPUB {subject} {inbox} {len(payload)}\r\n{payload}\r\n"
            wire.sendall(b'CONNECT {"verbose": false}\r\n' + request.encode())
            is_next = any(line.startswith(b"MSG") for line in lines)
            answer = json.loads(lines.readline()) if is_next else {"error": None}
    except (OSError, ValueError):
        return None
    return None if "error" in answer else dict(answer)


def create() -> None:
    stream = json.dumps({"name": "s", "subjects": ["numbers"], "num_replicas": 3})
    while not call("$JS.API.STREAM.CREATE.s", stream):
        time.sleep(0.2)
    print("created", flush=True)
    for number in itertools.count():
        call("numbers", str(number))
        time.sleep(0.1)


def state(server: str) -> object:
    with urllib.request.urlopen(f"http://{server}:8222/jsz?streams=1", timeout=2) as page:
        accounts = json.load(page).get("account_details", [])
    streams = [it["state"] for account in accounts for it in account.get("stream_detail", [])]
    return [(it["messages"], it["bytes"], it["last_seq"]) for it in streams]


def compare() -> None:
    """Fails if the replicas still differ after half a minute of quiet."""
    for _ in range(30):
        states = [state(it) for it in SERVERS]
        if all(it == states[0] for it in states):
            return
        time.sleep(1)
    sys.exit(f"replicas differ: {states}")


{"create": create, "compare": compare}[sys.argv[1]]()
