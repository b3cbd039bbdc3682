"""Runs one command, and either times it or samples its memory."""

import os
import resource
import select
import signal
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from bench import memory
from bench.memory import Memory
from bench.workload import Failure

SHORTEST_GAP = 0.005


class TooSlow(Failure):
    """A command was ended at its time limit."""


@dataclass(frozen=True)
class Command:
    argv: Sequence[str]
    # Takes its output. It runs in this file's folder.
    log: Path
    environment: Mapping[str, str] | None = None
    cpu: int | None = None
    statuses: Sequence[int] = (0,)

    def time(self, limit: float) -> float:
        """Returns the seconds from its start to its exit."""
        start = time.perf_counter()
        with self.running() as process:
            if not ends_within(process, limit):
                raise self._too_slow(limit)
            return time.perf_counter() - start

    def sample(self, limit: float) -> list[tuple[float, Memory]]:
        """Returns samples of its memory, each with the seconds since its start.

        It is stopped for each, so that a sample of thousands of processes shows one moment. Gaps
        grow with the cost of a sample, which keeps sampling to a third of the time.
        """
        samples = []
        start, gap = time.perf_counter(), SHORTEST_GAP
        with self.running() as process:
            while not ends_within(process, gap):
                stopped = time.perf_counter()
                if stopped - start > limit:
                    raise self._too_slow(limit)
                process.send_signal(signal.SIGSTOP)
                samples.append((stopped - start, memory.measure(process.pid)))
                process.send_signal(signal.SIGCONT)
                gap = max(SHORTEST_GAP, 2 * (time.perf_counter() - stopped))
        return samples

    @contextmanager
    def running(self) -> Iterator[subprocess.Popen[bytes]]:
        """Fails if it ends with a status that is not among `statuses`."""
        with self.log.open("wb") as log:
            process = subprocess.Popen(
                self.argv,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self.log.parent,
                env=self.environment,
                start_new_session=True,
                preexec_fn=None if self.cpu is None else self._pin,
            )
        try:
            yield process
        except BaseException:
            if process.returncode is None:
                # netlapse's guests are in groups of their own, but die with it.
                os.killpg(process.pid, signal.SIGKILL)
            raise
        finally:
            status = process.wait()
        if status not in self.statuses:
            last_lines = self.log.read_text(errors="replace").splitlines()[-12:]
            raise Failure("\n".join([f"{self._name} ended with status {status}", *last_lines]))

    def _pin(self) -> None:
        assert self.cpu is not None
        os.sched_setaffinity(0, {self.cpu})

    def _too_slow(self, limit: float) -> TooSlow:
        return TooSlow(f"{self._name} did not end within {limit:g} s")

    @property
    def _name(self) -> str:
        return f"{Path(self.argv[0]).name} on {self.log.parent.name}"


def ends_within(process: subprocess.Popen[bytes], seconds: float | None) -> bool:
    if process.returncode is not None:
        return True
    # Popen.wait polls when it has a timeout, and would be up to 50 ms late.
    handle = os.pidfd_open(process.pid)
    try:
        return bool(select.select([handle], [], [], seconds)[0])
    finally:
        os.close(handle)


def cpu_time(work: Callable[[], object]) -> float:
    """Of the processes that `work` waits for, and of theirs."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    work()
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
