"""Workloads for etcd, through its JSON gateway: `etcd_client.py WORKLOAD MEMBER...`."""

import base64
import http.client
import itertools
import json
import sys
import time
from pathlib import Path
from typing import Any

MEMBERS = itertools.cycle(sys.argv[2:])
LEASE_SECONDS = 3


def coded(text: str) -> str:
    return base64.b64encode(text.encode()).decode()


def call(path: str, **request: object) -> dict[str, Any] | None:
    """Asks the next member. `None` if there is no good answer."""
    connection = http.client.HTTPConnection(next(MEMBERS), 2379, timeout=0.5)
    try:
        connection.request("POST", f"/v3/{path}", json.dumps(request))
        answer = json.load(connection.getresponse())
    except (OSError, ValueError, http.client.HTTPException):
        return None
    finally:
        connection.close()
    return None if "error" in answer else dict(answer.get("result", answer))


def insist(path: str, **request: object) -> dict[str, Any]:
    while (answer := call(path, **request)) is None:
        time.sleep(0.1)
    return answer


def record(kind: str, f: str, value: object) -> None:
    line = json.dumps({"process": 1, "type": kind, "f": f, "value": value})
    Path("/run/netlapse/history").write_text(line + "\n")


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


def lease() -> None:
    """Fails if a lease is gone sooner after a renewal than that promised."""
    while True:
        number = insist("lease/grant", TTL=LEASE_SECONDS)["ID"]
        good_until = 0.0
        while True:
            asked = time.monotonic()
            answer = call("lease/keepalive", ID=number)
            if answer and int(answer.get("TTL", 0)) > 0:
                good_until = asked + int(answer["TTL"])
            elif answer and time.monotonic() < good_until - 1:
                sys.exit("a renewed lease was revoked")
            elif answer:
                break
            time.sleep(0.3)


{"add": add, "read": read, "lease": lease}[sys.argv[1]]()
