"""Whether programs that are built with the Antithesis SDKs report their assertions and coverage."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from bench.report import Benchmark, Row, Section
from bench.runner import Runner
from bench.search import Search
from bench.workload import Failure

SOURCES = Path(__file__).parent / "sdks"
COVERAGE = (
    "-Ccodegen-units=1 -Cpasses=sancov-module -Cllvm-args=-sanitizer-coverage-level=3"
    " -Cllvm-args=-sanitizer-coverage-trace-pc-guard -Clink-args=-Wl,--build-id"
)
# How each is built, as its makers say, and run.
SERVICES = {
    "go": (
        "go mod tidy && GOBIN=$PWD go install tool"
        " && ANTITHESIS_SYMBOLS_DIR=$PWD go build -toolexec=$PWD/antithesis-go-toolexec",
        "./service",
    ),
    "rust": (
        f"cargo rustc --target-dir . -- {COVERAGE}",
        "debug/service",
    ),
    "python": (
        f"{sys.executable} -m pip install --upgrade --target . antithesis==0.4.0"
        f" && {sys.executable} -m antithesis.catalog service.py -o catalog.json",
        "ANTITHESIS_ASSERTION_CATALOG=catalog.json python3 -S service.py",
    ),
}
# Each assertion, with whether it holds and whether it is reached.
EXPECTED = {
    ("Always", "the lock is free", False, True),
    ("Always", "a die has six sides", True, True),
    ("Sometimes", "a six is thrown", True, True),
    ("Reachable", "a seven is thrown", True, False),
    ("Unreachable", "the die breaks", True, True),
}


def section(_small: bool) -> Section:
    benchmarks = [Benchmark(f"sdk-{it}", [], partial(_try, it)) for it in SERVICES]
    return Section("The Antithesis SDKs", ("assertions", "edges", "finding"), benchmarks)


def _try(language: str, runner: Runner) -> Iterator[Row]:
    build, cmd = SERVICES[language]
    folder = runner.root / f"sdk-{language}"
    shutil.copytree(SOURCES / language, folder, dirs_exist_ok=True)
    environment = os.environ | {"CGO_ENABLED": "1"}
    built = subprocess.run(
        build, shell=True, cwd=folder, env=environment, capture_output=True, text=True, check=False
    )
    if built.returncode:
        raise Failure(f"cannot build the {language} service: {built.stderr}")
    scenario = {
        "hosts": {"a": {"run": [{"cmd": cmd, "daemon": True}]}},
        "explore": {"start": "1s", "for": "2s", "settle": "1s"},
    }
    found = Search(runner, folder, scenario).run("--runs=20")
    own = [it for it in found["properties"] if it["kind"] != "expectation"]
    reported = {(it["kind"], it["name"], it["ok"], it["reached"]) for it in own}
    findings = [(it["property"], it["status"]) for it in found["findings"]]
    if reported != EXPECTED or findings != [("assertion `the lock is free` fails", "confirmed")]:
        raise Failure(f"the {language} service reported {reported}, and {findings}")
    if language != "python" and not found["edges"]:
        raise Failure(f"the {language} service reported no coverage")
    yield Row([str(len(reported)), str(found["edges"]), "confirmed"], "as written", "met")
