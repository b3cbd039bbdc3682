"""The conversation with one `netlapse control` process."""

import contextlib
import json
import os
import selectors
import subprocess
import sys
import time
import weakref
from collections.abc import Sequence
from typing import Any

from netlapse._errors import EngineError, Refused, RunOver, ScenarioError
from netlapse._program import find_program

PROTOCOL = 1
Reply = dict[str, Any]

# The real seconds that an engine gets to write its summary before it is killed.
PARTING_SECONDS = 10
# A child that inherited the pipes could hold them open, so the process itself is looked at too.
LOOK_SECONDS = 1.0
KEPT_ERROR_BYTES = 4096


def _stop(child: subprocess.Popen[bytes], owner: int, _needed: object) -> None:
    if os.getpid() != owner:
        return
    for pipe in (child.stdin, child.stdout, child.stderr):
        if pipe:
            pipe.close()
    child.terminate()
    try:
        child.wait(PARTING_SECONDS)
    except subprocess.TimeoutExpired:
        child.kill()
        child.wait()


class Engine:
    """Ends with its last reference, or with this process. It keeps `needed` alive until then."""

    def __init__(
        self, arguments: Sequence[str], wall_timeout: float | None, needed: object
    ) -> None:
        program, pipe = find_program(), subprocess.PIPE
        try:
            # In a session of its own, so that Ctrl-C reaches only the caller.
            self._child = subprocess.Popen(
                [str(program), "control", *arguments],
                bufsize=0,
                stdin=pipe,
                stdout=pipe,
                stderr=pipe,
                start_new_session=True,
            )
        except OSError as error:
            raise EngineError(f"cannot start {program}: {error}") from error
        self.stop = weakref.finalize(self, _stop, self._child, os.getpid(), needed)
        self.pid = self._child.pid
        self.time_ns = 0
        self.summary: Reply | None = None
        self._wall_timeout = wall_timeout
        self._unread = bytearray()
        self._errors = b""
        self._gone = "the simulation has been closed"
        self.greeting = self._ask(b"")
        if (found := self.greeting.get("protocol")) != PROTOCOL:
            self.stop()
            raise EngineError(f"{program} speaks protocol {found}, and this package {PROTOCOL}")

    def request(self, op: str, **fields: object) -> Reply:
        """Fields that are `None` are left out."""
        given = {key: value for key, value in fields.items() if value is not None}
        return self._ask(json.dumps({"op": op, **given}, default=os.fspath).encode() + b"\n")

    def _ask(self, line: bytes) -> Reply:
        if not self.stop.alive:
            raise EngineError(self._gone)
        try:
            reply = self._exchange(line)
        except BaseException as error:
            # After Ctrl-C too, since the next reply would answer the wrong request.
            self._gone = f"the simulation is gone: {error or type(error).__name__}"
            self.stop()
            raise
        self.time_ns = reply.get("time_ns", self.time_ns)
        if reply.get("closed"):
            self.summary = reply["summary"]
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._child.wait(PARTING_SECONDS)
            self.stop()
        if reply["ok"]:
            return reply
        if reply.get("closed"):
            self._gone = f"the simulation is gone: {reply['message']}"
        kinds = {"refused": Refused, "over": RunOver, "scenario": ScenarioError}
        raise kinds.get(reply["error"], EngineError)(reply["message"])

    def _exchange(self, line: bytes) -> Reply:
        stdin, stdout, stderr = self._child.stdin, self._child.stdout, self._child.stderr
        assert stdin and stdout and stderr
        os.set_blocking(stdin.fileno(), False)
        began, unsent, searched = time.monotonic(), memoryview(line), 0
        with selectors.PollSelector() as selector:
            selector.register(stdout, selectors.EVENT_READ)
            selector.register(stderr, selectors.EVENT_READ)
            if unsent:
                selector.register(stdin, selectors.EVENT_WRITE)
            while (end := self._unread.find(b"\n", searched)) < 0:
                searched = len(self._unread)
                ready = selector.select(self._patience(began)) if selector.get_map() else []
                if not ready and (self._child.poll() is not None or not selector.get_map()):
                    raise self._death()
                for key, _ in ready:
                    if key.fileobj is stdin:
                        unsent = goes_on = _send(key.fd, unsent)
                    else:
                        goes_on = memoryview(self._receive(key.fd, key.fileobj is stderr))
                    if not goes_on:
                        selector.unregister(key.fileobj)
        text = self._unread[:end]
        del self._unread[: end + 1]
        with contextlib.suppress(ValueError):
            if isinstance(reply := json.loads(text), dict) and "ok" in reply:
                return reply
        raise EngineError(f"the engine said something that is no reply: {bytes(text[:200])!r}")

    def _patience(self, began: float) -> float:
        if self._wall_timeout is None:
            return LOOK_SECONDS
        if (left := began + self._wall_timeout - time.monotonic()) <= 0:
            self._child.kill()
            raise EngineError(f"the engine did not answer in {self._wall_timeout:g} real seconds")
        return min(left, LOOK_SECONDS)

    def _receive(self, fd: int, is_error: bool) -> bytes:
        data = os.read(fd, 1 << 16)
        if not is_error:
            self._unread += data
            return data
        self._errors = (self._errors + data)[-KEPT_ERROR_BYTES:]
        # The first run builds the guest kernel, and ten silent minutes would pass for a hang.
        # A note may say where an earlier run has gone.
        for line in data.decode(errors="replace").splitlines():
            if line.startswith(("netlapse: ", "note: ")):
                print(line, file=sys.stderr)
        return data

    def _death(self) -> Exception:
        self.stop()
        status, said = self._child.returncode, self._errors.decode(errors="replace").strip()
        if status == 2 and said:
            return ScenarioError(said.removeprefix("error: ").split("\n\n")[0])
        how = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
        return EngineError(f"the engine {how}" + (f":\n{said}" if said else ""))


def _send(fd: int, data: memoryview) -> memoryview:
    """Returns what is left to send."""
    try:
        return data[os.write(fd, data) :]
    except BrokenPipeError:
        # Its last words, or their lack, will say why.
        return data[:0]
