"""Workloads for etcd, through its JSON gateway: `etcd_client.py WORKLOAD MEMBER...`."""

import base64
import functools
import http.client
import itertools
import json
import sys
import threading
import time
from typing import Any

from history import record

MEMBERS = itertools.cycle(sys.argv[2:])
LEASE_SECONDS = 3
PATIENCE_SECONDS = 30


def coded(text: str) -> str:
    return base64.b64encode(text.encode()).decode()


@functools.cache
def connect(member: str, _thread: int) -> http.client.HTTPConnection:
    """It opens again by itself after it has been closed."""
    return http.client.HTTPConnection(member, 2379, timeout=0.5)


def call(path: str, member: str | None = None, **request: object) -> dict[str, Any] | None:
    """Asks a member, by default the next. `None` if there is no good answer."""
    connection = connect(member or next(MEMBERS), threading.get_ident())
    try:
        connection.request("POST", f"/v3/{path}", json.dumps(request).encode())
        answer = json.load(connection.getresponse())
    except (OSError, ValueError, http.client.HTTPException):
        connection.close()
        return None
    return None if "error" in answer else dict(answer.get("result", answer))


def insist(path: str, member: str | None = None, **request: object) -> dict[str, Any]:
    while (answer := call(path, member, **request)) is None:
        time.sleep(0.1)
    return answer


def add() -> None:
    for number in itertools.count():
        record("invoke", "add", number)
        is_done = call("kv/put", key=coded(f"k{number}"), value=coded("v"))
        record("ok" if is_done else "info", "add", number)
        time.sleep(0.2)


def read() -> None:
    record("invoke", "read", None)
    held = insist("kv/range", key=coded("k"), range_end=coded("l")).get("kvs", [])
    record("ok", "read", [int(base64.b64decode(it["key"])[1:]) for it in held])


def load() -> None:
    """Four writers, each of which writes five times a second."""

    def write(writer: int) -> None:
        for number in itertools.count():
            call("kv/put", key=coded(f"k{writer}.{number}"), value=coded("v"))
            time.sleep(0.2 - time.time() % 0.2)

    for writer in range(4):
        threading.Thread(target=write, args=[writer]).start()


def compare() -> None:
    """Fails if the members still differ after half a minute. One round may meet a late write."""
    everything = {"key": coded("k"), "range_end": coded("l"), "count_only": True}
    for _ in range(PATIENCE_SECONDS):
        answers = [insist("kv/range", it, **everything) for it in sys.argv[2:]]
        states = [(it["header"]["revision"], it.get("count")) for it in answers]
        if len(set(states)) == 1:
            return
        time.sleep(1)
    sys.exit(f"members differ: {states}")


def lease() -> None:
    """Holds a key under a lease through each member, and writes it now and then.

    Fails if a lease is gone sooner after a renewal than that promised.
    """
    leases: dict[str, str] = {}
    good_until: dict[str, float] = {}
    for turn, member in enumerate(itertools.cycle(sys.argv[2:])):
        if member not in leases:
            leases[member], good_until[member] = insist("lease/grant", TTL=LEASE_SECONDS)["ID"], 0
        if turn % 4 == 0:
            call("kv/put", member, key=coded(member), value=coded("v"), lease=leases[member])
        asked = time.monotonic()
        answer = call("lease/keepalive", member, ID=leases[member])
        if answer and int(answer.get("TTL", 0)) > 0:
            good_until[member] = asked + int(answer["TTL"])
        elif answer and time.monotonic() < good_until[member] - 1:
            sys.exit("a renewed lease was revoked")
        elif answer:
            del leases[member]
        time.sleep(0.25)


{it.__name__: it for it in (add, read, load, compare, lease)}[sys.argv[1]]()
