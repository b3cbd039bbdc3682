"""The size of checkpoints, and the time to save and resume them."""

import os
import shutil
import subprocess
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from bench import applications, catalogue
from bench.command import Command
from bench.report import Benchmark, Row, Section, at_least, at_most, duration, size, times
from bench.runner import Runner, read_summary
from bench.workload import Workload


@dataclass(frozen=True)
class Saved:
    size: int
    seconds: float

    def __str__(self) -> str:
        return f"{size(self.size)} in {duration(self.seconds)}"


def section(small: bool) -> Section:
    shrink = 10 if small else 1
    web = catalogue.web_hosts(100 // shrink)
    benchmarks = [
        _beside_gzip("save-web", web, "2s"),
        _beside_gzip("save-lammps", applications.lammps_on_guests(20 if small else 50, 2), "2s"),
        _resume(web, "2s"),
        _growth(
            catalogue.hold("hold-tenth", 102 // shrink), catalogue.hold("hold", 1020 // shrink)
        ),
    ]
    return Section("Checkpoints", ("figure", "measured"), benchmarks)


def _beside_gzip(name: str, workload: Workload, at: str) -> Benchmark:
    def measure(runner: Runner) -> Iterator[Row]:
        out, (ours,) = _save(runner, workload, at)
        pages = _pages(runner, out)
        raw, packed = _write(pages, out / "raw"), _write(pages, out / "raw.gz", "gzip")
        yield Row([f"{workload.hosts} hosts' pages, raw", str(raw)])
        yield Row(["raw with gzip", str(packed)])
        yield Row(["the checkpoint, with its kernel and the output", str(ours)])
        yield at_least(["its speed over gzip's"], packed.seconds / ours.seconds, 10, times)
        yield at_most(["its size over gzip's"], ours.size / packed.size, 1, times)

    return Benchmark(name, [workload], measure)


def _resume(workload: Workload, at: str) -> Benchmark:
    def measure(runner: Runner) -> Iterator[Row]:
        out, (saved,) = _save(runner, workload, at)
        yield at_most([f"saving {workload.hosts} hosts"], saved.seconds, 2, duration)
        argv = [str(runner.netlapse), "resume", out.name, "--quiet", "--out", "resumed.out"]
        wall = Command(argv, out.with_name("resumed.log")).time(runner.limit)
        workload.verify(out.with_name("resumed.out").glob("hosts/*/*.stdout"))
        yield at_most(["resuming them, to the command's exit"], wall, 2, duration)

    return Benchmark("resume", [workload], measure)


def _growth(little: Workload, much: Workload) -> Benchmark:
    def measure(runner: Runner) -> Iterator[Row]:
        _, (small,) = _save(runner, little, "1500ms")
        _, (first, second) = _save(runner, much, "1500ms", "3500ms")
        yield Row(["a host that holds random bytes", str(small)])
        yield Row(["ten times as many", str(first)])
        yield at_most(["growth of the time"], first.seconds / small.seconds, 11, times)
        yield Row(["again, with 1% of them changed", str(second)])
        yield at_most(["its time over the first's"], second.seconds / first.seconds, 1 / 3, times)

    return Benchmark("save-growth", [little, much], measure)


def _save(runner: Runner, workload: Workload, *instants: str) -> tuple[Path, list[Saved]]:
    """The output folder, and each checkpoint's best time."""
    runs = []
    for _ in range(runner.repeat):
        out = runner.run(workload, *(f"--checkpoint-at={it}" for it in instants))
        taken = read_summary(out)["checkpoints"]
        runs.append([Saved(it["bytes"], it["wall_seconds"]) for it in taken])
    return out, [min(tries, key=lambda it: it.seconds) for tries in zip(*runs, strict=True)]


def _pages(runner: Runner, out: Path) -> bytes:
    """The pages that the checkpoint stands for: no free ones, and none of zeros."""
    argv = [str(runner.netlapse), "memory", out.name, "--dump", "rams"]
    Command(argv, out.with_name("dump.log")).time(runner.limit)
    extents: list[bytes] = []
    for path in sorted(out.with_name("rams").iterdir()):
        with path.open("rb", buffering=0) as ram:
            extents += _extents(ram.fileno())
    shutil.rmtree(out.with_name("rams"))
    return b"".join(extents)


def _extents(descriptor: int) -> Iterator[bytes]:
    end = 0
    while True:
        try:
            start = os.lseek(descriptor, end, os.SEEK_DATA)
        except OSError:
            return
        end = os.lseek(descriptor, start, os.SEEK_HOLE)
        yield os.pread(descriptor, end - start, start)


def _write(pages: bytes, path: Path, through: str | None = None) -> Saved:
    """From memory to the disk, as a checkpoint goes."""
    start = time.perf_counter()
    with path.open("wb") as file:
        if through:
            subprocess.run([through], input=pages, stdout=file, check=True)
        else:
            file.write(pages)
            file.flush()
        os.fsync(file.fileno())
    saved = Saved(path.stat().st_size, time.perf_counter() - start)
    path.unlink()
    return saved
