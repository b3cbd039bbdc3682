"""Services with one planted bug each: `planted.py BUG ROLE`. A client that sees it exits with 1."""

import os
import socket
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

PORT = 7000
WORK_SECONDS = 19
DATA = Path("/data")


def say(*words: object) -> None:
    print(*words, flush=True)


def store(name: str, value: object) -> None:
    """Durable, and whole or not at all."""
    with (DATA / "draft").open("w") as file:
        print(value, file=file, flush=True)
        os.fsync(file)
    (DATA / "draft").rename(DATA / name)
    os.fsync(os.open(DATA, os.O_RDONLY))


def load(name: str, default: int = 0) -> int:
    return int((DATA / name).read_text()) if (DATA / name).exists() else default


def requests() -> Iterator[tuple[str, int, Callable[[object], object]]]:
    wire = socket.socket(type=socket.SOCK_DGRAM)
    wire.bind(("", PORT))
    say("serving")
    while True:
        request, client = wire.recvfrom(100)
        verb, number = request.decode().split()

        def answer(value: object, client: tuple[str, int] = client) -> int:
            return wire.sendto(str(value).encode(), client)

        yield verb, int(number), answer


def ask(host: str, verb: str, number: int = 0) -> int | None:
    with socket.socket(type=socket.SOCK_DGRAM) as wire:
        wire.settimeout(0.3)
        try:
            wire.sendto(f"{verb} {number}".encode(), (host, PORT))
            return int(wire.recv(100))
        except OSError:
            return None


def insist(verb: str, number: int = 0) -> int:
    while (answer := ask("server1", verb, number)) is None:
        time.sleep(0.1)
    return answer


def early_answer() -> None:
    """Needs a crash between an answer and its sync."""
    for verb, number, answer in requests():
        answer(load("last"))
        if verb == "put":
            store("last", number)


def rewrite_in_place() -> None:
    """Needs a kill within every tenth write, which empties its file first."""
    for verb, number, answer in requests():
        if verb == "put" and number % 10:
            store("last", number)
        elif verb == "put":
            with (DATA / "last").open("w") as file:
                os.fsync(file)
                print(number, file=file, flush=True)
                os.fsync(file)
        answer(load("last"))


def forgotten_request() -> None:
    """Needs a restart between a sync and its answer, since only memory knows what was done."""
    done = set()
    for verb, number, answer in requests():
        if verb == "put" and number not in done:
            store("last", load("last") + 1)
            done.add(number)
        answer(load("last"))


def fragile_recovery() -> None:
    """Needs a restart within a write, and another within the recovery from that."""
    if (intent := load("intent")) > load("last"):
        say("recovering")
        store("intent", 0)
        store("last", 0)
        store("last", intent)
    for verb, number, answer in requests():
        if verb == "put":
            store("intent", number)
            store("last", number)
        answer(load("last"))


def empty_catch_up() -> None:
    """Needs a backup that falls behind, and a restart of the primary while that catches up."""
    is_primary = socket.gethostname() == "server1"
    if is_primary and load("exporting"):
        say("taking the backup's state")
        store("last", ask("server2", "get") or 0)
        store("exporting", 0)
    missed = 0
    for verb, number, answer in requests():
        if verb == "put":
            store("last", number)
        answer(load("last"))
        if verb == "put" and is_primary and missed >= 3 and ask("server2", "get") is not None:
            say("the backup catches up")
            store("exporting", 1)
            ask("server2", "put", number)
            store("exporting", 0)
            missed = 0
        elif verb == "put" and is_primary and (missed or ask("server2", "put", number) is None):
            say("the backup is behind")
            missed += 1


def clock_in_outage() -> None:
    """Needs a peer that is away, a clock that goes back meanwhile, and then a restart."""
    is_alone, last_time = False, 0.0
    if load("doubtful"):
        say("dropping doubtful writes")
        store("last", 0)
        store("doubtful", 0)
    for verb, number, answer in requests():
        if verb == "put":
            store("last", number)
        answer(load("last"))
        if verb == "put" and socket.gethostname() == "server1":
            if is_alone and time.time() < last_time:
                say("time went back")
                store("doubtful", 1)
            is_alone, last_time = ask("server2", "get") is None, time.time()
            if is_alone:
                say("serving alone")
            elif load("doubtful"):
                store("doubtful", 0)


def client() -> None:
    number = 0
    while time.time() % 60 < WORK_SECONDS:
        number += 1
        insist("put", number)
        time.sleep(0.2)
        if (held := insist("get")) != number:
            sys.exit(f"expected {number}, but read {held}")


if __name__ == "__main__":
    globals()[sys.argv[1].replace("-", "_")]()
