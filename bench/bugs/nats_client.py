"""Workloads for a JetStream stream on three NATS servers: `nats_client.py WORKLOAD`."""

import binascii
import io
import itertools
import json
import socket
import sys
import time
from pathlib import Path
from typing import Any

from history import record

SERVERS = ["server1", "server2", "server3"]
IN_TURN = itertools.cycle(SERVERS)
INBOX = f"inbox.{time.monotonic_ns()}"
NO_STREAM, NO_MESSAGE = 10059, 10037
PATIENCE_SECONDS = 30
CREATED = Path("/tmp/created")
wires: dict[str, io.BufferedRWPair] = {}


def call(subject: str, payload: str = "") -> dict[str, Any]:
    """Asks the next server. With no answer, the error is empty."""
    server = next(IN_TURN)
    inbox = f"{INBOX}.{server}.{time.monotonic_ns()}"
    request = f"PUB {subject} {inbox} {len(payload)}\r\n{payload}\r\n"
    try:
        if server not in wires:
            wires[server] = socket.create_connection((server, 4222), timeout=0.5).makefile("rwb")
            request = f'CONNECT {{"verbose": false}}\r\nSUB {INBOX}.{server}.* 1\r\n{request}'
        wire = wires[server]
        wire.write(request.encode())
        wire.flush()
        for line in wire:
            if line.startswith(b"PING"):
                wire.write(b"PONG\r\n")
            elif line.startswith(f"MSG {inbox} ".encode()):
                return dict(json.loads(wire.readline()))
    except (OSError, ValueError):
        pass
    wires.pop(server, None)
    return {"error": {}}


def insist(subject: str, payload: str = "", allowed: int | None = None) -> dict[str, Any]:
    while "error" in (answer := call(subject, payload)):
        if answer["error"].get("err_code", 0) == allowed:
            break
        time.sleep(0.2)
    return answer


def add() -> None:
    stream = {"name": "s", "subjects": ["numbers"], "num_replicas": 3}
    # A small stream gets small files, so that this one fills several, as one in real use does.
    stream |= {"max_bytes": 200_000, "discard": "new"}
    insist("$JS.API.STREAM.CREATE.s", json.dumps(stream))
    CREATED.touch()
    for number in itertools.count():
        record("invoke", "add", number)
        answer = call("numbers", f"{number:1000}")
        record("info" if "error" in answer else "ok", "add", number)
        time.sleep(0.2)


def find() -> None:
    """Fails if the servers still know of no such stream after half a minute of quiet."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while CREATED.exists() and "error" in insist("$JS.API.STREAM.INFO.s", allowed=NO_STREAM):
        if time.monotonic() > deadline:
            sys.exit("the stream is gone")
        time.sleep(1)


def read() -> None:
    find()
    record("invoke", "read", None)
    last = insist("$JS.API.STREAM.INFO.s")["state"]["last_seq"]
    requests = (json.dumps({"seq": it + 1}) for it in range(last))
    answers = (insist("$JS.API.STREAM.MSG.GET.s", it, NO_MESSAGE) for it in requests)
    held = [int(binascii.a2b_base64(it["message"]["data"])) for it in answers if "message" in it]
    record("ok", "read", held)


def state(server: str) -> object:
    with socket.create_connection((server, 8222), timeout=2) as wire:
        wire.sendall(b"GET /jsz?streams=1 HTTP/1.0\r\n\r\n")
        page = json.loads(wire.makefile("rb").read().partition(b"\r\n\r\n")[2])
    accounts = page.get("account_details", [])
    streams = [it["state"] for account in accounts for it in account.get("stream_detail", [])]
    return [(it["messages"], it["bytes"], it["last_seq"]) for it in streams]


def compare() -> None:
    """Fails if the replicas still differ after half a minute of quiet."""
    for _ in range(PATIENCE_SECONDS):
        states = [state(it) for it in SERVERS]
        if all(it == states[0] for it in states):
            return
        time.sleep(1)
    sys.exit(f"replicas differ: {states}")


{it.__name__: it for it in (add, find, read, compare)}[sys.argv[1]]()
