"""Real programs whose threads spin and contend: their CPU time, and whether they repeat."""

import importlib.util
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bench.command import Command, cpu_time
from bench.report import Benchmark, Row, Section, at_most, duration, times
from bench.runner import CPUS, Runner, read_summary
from bench.workload import ENVIRONMENT, SOURCES, Failure, Group, Json, Process, Workload, installed

COLUMNS = ("runs", "digests", "native CPU time", "netlapse's", "over native")
MOST_OVER_NATIVE = 3
CORES = 2
# Debian's wrappers in /usr/sbin insist on their own user and folders.
RABBITMQ = "/usr/lib/rabbitmq/bin"


def section(small: bool) -> Section:
    shrink = 8 if small else 1
    requests, rounds = 2000 // shrink, 40 // shrink
    updates = {"updates": 4 * 500 * requests}
    mysqld, mongod = shutil.which("mysqld"), shutil.which("mongod")
    pymongo = importlib.util.find_spec("pymongo")
    mysql = mysqld and ["sh", "-e", "./mysql", str(Path(mysqld).parent)]
    library = pymongo and pymongo.origin and str(Path(pymongo.origin).parent.parent)
    failover = mongod and library and [installed("python3"), "./failover.py", mongod, library]
    rabbitmq = ["sh", "-e", "./rabbitmq", RABBITMQ] if Path(RABBITMQ).is_dir() else None
    java = [installed("java"), "./Contend.java", str(requests)]
    benchmarks = [
        _compare("mysql", mysql or "`mysqld`", {"sum": 500_500}),
        _compare("mongodb", failover or "`mongod` or pymongo", {"documents": 200}),
        _compare("rabbitmq", rabbitmq or "RabbitMQ", {"vhosts": 2}),
        _compare("go-locks", ["./contend", str(requests)], updates),
        _compare("jvm-locks", java, updates),
        _compare("openblas", ["./multiply", "1000", str(rounds)], {"right": 10**6, "threaded": 1}),
    ]
    return Section("Threads", COLUMNS, benchmarks)


def _compare(name: str, argv: list[str] | str, totals: dict[str, int]) -> Benchmark:
    """In place of `argv` there may be the name of what is missing."""
    if isinstance(argv, str):
        return Benchmark(name, [], lambda _: [Row([], mark=f"not run: no {argv}")])
    scripts = (word.removeprefix("./") for word in argv[1:] if word.startswith("./"))
    files = {script: (SOURCES / script).read_text() for script in scripts}
    host = Group("host", [Process(argv)], memory="4GiB", cores=CORES)
    # A run has no more workers than hosts.
    workload = Workload(name, [host, Group("idle")], totals, files=files)

    def measure(runner: Runner) -> Iterator[Row]:
        folder = runner.root / name
        pinned = ["taskset", "-c", ",".join(map(str, CPUS[:CORES])), *argv]
        natively = Command(pinned, folder / "native.log", ENVIRONMENT)
        summaries, native, guest = [], [], []

        def run(*flags: str) -> None:
            summaries.append(_summary(runner.run(workload, *flags)))

        for _ in range(runner.repeat):
            native.append(cpu_time(lambda: natively.time(runner.limit)))
            workload.verify([natively.log])
            guest.append(cpu_time(run))
        guest.append(cpu_time(lambda: run("--workers", "1")))
        with _load():
            run("--workers", "2", "--split-windows", "1")
        run("--checkpoint-at", f"{int(summaries[0]['virtual_seconds'] * 1e9) // 2}ns")
        resume = [
            str(runner.netlapse),
            "resume",
            "netlapse.out",
            "--out",
            "resumed.out",
            "--replace",
        ]
        Command(resume, folder / "resumed.log").time(runner.limit)
        summaries.append(_summary(folder / "resumed.out"))

        if len(digests := {it["digest"] for it in summaries}) > 1:
            raise Failure(f"{name}: {len(summaries)} runs gave {len(digests)} digests")
        cells = [str(len(summaries)), "1", duration(min(native)), duration(min(guest))]
        yield at_most(cells, min(guest) / min(native), MOST_OVER_NATIVE, times)

    return Benchmark(name, [workload], measure)


def _summary(out: Path) -> Json:
    summary = read_summary(out)
    if not summary["repeatable"]:
        raise Failure(f"{out.parent.name}: {summary['unrepeatable_because'][0]}")
    return summary


@contextmanager
def _load() -> Iterator[None]:
    """Keeps every CPU busy."""
    hogs = [subprocess.Popen(["sh", "-c", "while :; do :; done"]) for _ in CPUS]
    try:
        yield
    finally:
        for hog in hogs:
            hog.kill()
            hog.wait()
