"""`python3 -m bench [NAME...]`: prints the figures as Markdown, and progress to standard error."""

import argparse
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from bench import (
    advice,
    against_native,
    antithesis,
    atm,
    beside_shadow,
    catalogue,
    checkpoints,
    cosched,
    density,
    driven,
    explore,
    gateways,
    machine,
    pages,
    polling,
    races,
    ranks,
    scale,
    sharing,
    threads,
)
from bench.report import Benchmark, Row, Section, duration, table
from bench.runner import Runner, prepare
from bench.workload import Failure

DEFAULT_NETLAPSE = Path(__file__).parent.parent / "target/release/netlapse"
WARM_UP = catalogue.spawn("warm-up", 1)


def all_sections(small: bool) -> list[Section]:
    modules = (
        beside_shadow,
        against_native,
        threads,
        races,
        density,
        scale,
        polling,
        ranks,
        advice,
        atm,
        driven,
        explore,
        antithesis,
        gateways,
        checkpoints,
        pages,
        sharing,
        cosched,
    )
    return [module.section(small) for module in modules]


def positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"{text} is not a whole number above zero")
    return int(text)


def parse_arguments() -> argparse.Namespace:
    names = [it.name for section in all_sections(False) for it in section.benchmarks]
    parser = argparse.ArgumentParser(
        prog="python3 -m bench",
        description="Measures netlapse's speed and memory, beside Shadow's and native Linux's.",
        epilog="NETLAPSE names the binary (default: target/release/netlapse). "
        "Exits with 1 if a run failed; a missed target is no failure.",
    )
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help=f"any of {', '.join(names)} (default: all)")
    add("--no-shadow", action="store_true", help="leave Shadow out, even if it is on the PATH")
    add("--repeat", type=positive, default=1, metavar="N", help="take each time as the best of N")
    add("--keep", type=Path, metavar="DIR", help="leave scenarios, programs and output in DIR/NAME")
    add("--prepare-only", action="store_true", help="fill the --keep folder, and run nothing")
    add("--small", action="store_true", help="shrink the workloads, only to check that they work")
    add("--timeout", type=positive, default=300, metavar="S", help="limit on a run (default: 300)")
    arguments = parser.parse_intermixed_args()
    if unknown := [name for name in arguments.names if name not in names]:
        parser.error(f"no benchmark is called {unknown[0]}; there are {', '.join(names)}")
    if arguments.prepare_only and not arguments.keep:
        parser.error("--prepare-only needs --keep")
    return arguments


def choose(names: Sequence[str], small: bool) -> list[Section]:
    sections = (
        replace(section, benchmarks=[b for b in section.benchmarks if b.name in names or not names])
        for section in all_sections(small)
    )
    return [section for section in sections if section.benchmarks]


def prepare_all(root: Path, sections: Sequence[Section]) -> None:
    prepared = set()
    for section in sections:
        for workload in (it for benchmark in section.benchmarks for it in benchmark.workloads):
            if workload.name not in prepared:
                prepare(root, workload, section.uses_shadow)
                prepared.add(workload.name)


def make_runner(root: Path, arguments: argparse.Namespace) -> Runner:
    wanted = os.environ.get("NETLAPSE") or str(DEFAULT_NETLAPSE)
    if not (netlapse := shutil.which(wanted)):
        raise Failure(f"there is no program {wanted}: run `make`, or set NETLAPSE")
    # No timed run may include the kernel's build.
    if subprocess.run([netlapse, "kernel"], stdout=subprocess.DEVNULL, check=False).returncode:
        raise Failure("netlapse has no guest kernel")
    found = None if arguments.no_shadow else shutil.which("shadow")
    shadow = Path(found).absolute() if found else None
    return Runner(root, Path(netlapse).absolute(), shadow, arguments.repeat, arguments.timeout)


def print_setting(runner: Runner, arguments: argparse.Namespace) -> None:
    rows = machine.describe()
    prepare(runner.root, WARM_UP, for_shadow=False)
    rows.append(("netlapse", runner.time_once(WARM_UP).versions))
    absent = "left out by `--no-shadow`" if arguments.no_shadow else "not run: not on the PATH"
    rows.append(("Shadow", machine.shadow_version(runner.shadow) if runner.shadow else absent))
    rows.append(("runs", f"the best of {runner.repeat}"))
    if arguments.small:
        rows.append(("sizes", "shrunk by `--small`, so the marks mean nothing"))
    print(f"## Machine\n\n{table(('part', 'description'), rows)}\n", flush=True)


def measure(benchmark: Benchmark, runner: Runner) -> tuple[list[Row], bool]:
    """Returns its rows and whether it got through. One failure does not stop the others."""
    print(f"{benchmark.name} ...", file=sys.stderr, flush=True)
    rows = []
    try:
        for row in benchmark.measure(runner):
            rows.append(row)
    except Failure as failure:
        print(f"error: {failure}", file=sys.stderr, flush=True)
        return [*rows, Row([], mark="**failed**")], False
    return rows, True


def print_section(section: Section, runner: Runner) -> list[str]:
    """Returns the names of the benchmarks that failed."""
    lines, failed = [], []
    for benchmark in section.benchmarks:
        rows, succeeded = measure(benchmark, runner)
        if not succeeded:
            failed.append(benchmark.name)
        for position, row in enumerate(rows):
            blanks = [""] * (len(section.columns) - len(row.cells))
            name = "" if position else benchmark.name
            lines.append([name, *row.cells, *blanks, row.target, row.mark])
    header = ["benchmark", *section.columns, "target", "result"]
    print(f"## {section.title}\n\n{table(header, lines)}\n", flush=True)
    return failed


def run(root: Path, arguments: argparse.Namespace) -> None:
    start = time.monotonic()
    sections = choose(arguments.names, arguments.small)
    prepare_all(root, sections)
    if arguments.prepare_only:
        return
    runner = make_runner(root, arguments)
    print_setting(runner, arguments)
    failed = [name for section in sections for name in print_section(section, runner)]
    print(f"took {duration(time.monotonic() - start)}", file=sys.stderr)
    if failed:
        raise Failure(f"failed: {', '.join(failed)}")


def main() -> int:
    arguments = parse_arguments()
    # Simulators run in sessions of their own, and end with us only if we unwind.
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    try:
        with tempfile.TemporaryDirectory(prefix="netlapse-bench-") as scratch:
            run(Path(arguments.keep or scratch).resolve(), arguments)
    except (Failure, OSError) as failure:
        print(f"error: {failure}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
