"""A store of numbers over UDP, and its client. With `--early` it answers before it has synced."""

import json
import os
import socket
import sys
import time
from pathlib import Path

PORT = 7000
LOG = Path("/data/log")


def serve(is_early: bool) -> None:
    wire = socket.socket(type=socket.SOCK_DGRAM)
    wire.bind(("", PORT))
    log = os.open(LOG, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    os.sync()
    print("recovered", len(LOG.read_text().split()), "numbers", flush=True)
    while True:
        request, client = wire.recvfrom(100)
        if request == b"read":
            wire.sendto(b"[" + b",".join(LOG.read_bytes().split()) + b"]", client)
            continue
        os.write(log, request + b"\n")
        if is_early:
            wire.sendto(request, client)
        os.fsync(log)
        if not is_early:
            wire.sendto(request, client)


def call(f: str, value: int | None) -> bool:
    """Asks the store once, and records that in the history."""

    def record(kind: str, value: object) -> None:
        line = json.dumps({"process": os.getpid(), "type": kind, "f": f, "value": value})
        Path("/run/netlapse/history").write_text(line + "\n")

    with socket.socket(type=socket.SOCK_DGRAM) as wire:
        wire.settimeout(0.5)
        record("invoke", value)
        try:
            wire.sendto(str(f if value is None else value).encode(), ("store", PORT))
            record("ok", json.loads(wire.recv(1 << 16)))
        except OSError:
            record("info", value)
            return False
    return True


if sys.argv[1] == "serve":
    serve("--early" in sys.argv)
elif sys.argv[1] == "add":
    for number in range(1, 1000):
        call("add", number)
        time.sleep(0.5)
else:
    while not call("read", None):
        time.sleep(0.5)
