"""What the first release stored still opens, and means the same. See tests/stored/README.md."""

import csv
import hashlib
import json
import shutil
import subprocess

import pytest
from pytest import approx

from tests import bursts
from tests.support import HANG_SECONDS, NETLAPSE, ROOT, Result, require

STORED = ROOT / "tests/stored/format-1"
LAB = STORED / "lab"
# These describe the machine that ran it.
REAL = {"netlapse", "out", "folder", "workers", "windows", "turns"}
REAL |= {"wall_seconds", "startup_seconds", "checkpoints"}


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def converse(lab, origin, requests, program=(NETLAPSE,)):
    with requests.open() as lines:
        command = [*program, "control", origin, "--out", "control.out"]
        options = {"capture_output": True, "text": True, "timeout": HANG_SECONDS}
        return json_lines(subprocess.run(command, stdin=lines, cwd=lab.folder, **options).stdout)


def assert_holds(ours, theirs, left_out=REAL, nanoseconds=0, path=""):
    """`ours` has all of `theirs`, and may have more fields."""
    if isinstance(theirs, dict):
        for key in theirs.keys() - left_out:
            assert key in ours, f"{path} lacks {key}: {ours}"
            assert_holds(ours[key], theirs[key], left_out, nanoseconds, f"{path}/{key}")
    elif isinstance(theirs, list):
        assert len(ours) == len(theirs), f"{path}: {ours}"
        for index, pair in enumerate(zip(ours, theirs, strict=True)):
            assert_holds(*pair, left_out, nanoseconds, f"{path}/{index}")
    elif path.endswith("_ns") and theirs is not None:
        assert ours == approx(theirs, abs=nanoseconds), path
    else:
        assert ours == theirs, path


def test_a_store_gives_its_pages_and_groups(lab):
    flags = ["--at", "1317200us", "--json", "--dump", "ram"]
    report = json.loads(lab.netlapse("memory", STORED / "world", *flags).stdout)
    assert (report["host_count"], report["pages"], report["distinct"]) == (19, 19, 5)
    assert {it["name"]: it["pages"] for it in report["groups"]}["source"] == 13
    with (lab.folder / "ram/sink.ram").open("rb") as ram:
        pages = list(filter(bytes(4096).__ne__, iter(lambda: ram.read(4096), b"")))
        assert ram.tell() == 256 << 20
    assert pages.count(b"a planted page.\n" * 256) >= 4


def test_a_checkpoint_goes_on_to_the_same_end(lab):
    replies = converse(lab, STORED / "world", LAB / "ending.jsonl")
    assert_holds(
        replies, json_lines((STORED / "world/replies.jsonl").read_text()), REAL | {"digest"}
    )
    # A radio still has frames to send, and the release timed those wrongly. All else is the same.
    assert replies[-1]["summary"]["digest"].startswith("4153d7cc3373d5ee")
    out = lab.folder / "control.out"
    for line in (STORED / "world/output.sha256").read_text().splitlines():
        digest, name = line.split()
        assert hashlib.sha256((out / name).read_bytes()).hexdigest() == digest, name
    files = out / "hosts/sink/files"
    assert files.joinpath("b").samefile(files / "kept/a")
    assert str(files.joinpath("c").readlink()) == "kept/a"


def test_a_transcript_gets_the_same_replies(lab):
    require("ping", "stty")
    replies = converse(
        lab, shutil.copy(LAB / "pair.yaml", lab.folder), STORED / "pair/control.jsonl"
    )
    stored = json_lines((STORED / "pair/replies.jsonl").read_text())
    # Times depend a little on the programs and the kernel, and the summary on nothing else.
    assert_holds(replies, stored, REAL | {"summary"}, nanoseconds=10_000_000)
    assert replies[-1]["summary"]["metrics"]["rtt"] == approx(40, abs=4.1)


def test_a_burst_log_gives_its_lengths(lab, program):
    shutil.copy(program(LAB / "work.c", "-nostdlib", "-static", "-fno-stack-protector"), lab.folder)
    scenario = (LAB / "measured.yaml").read_text()
    fresh = lab.run(scenario)
    stored = Result(0, "", "", shutil.copytree(STORED / "measured", lab.folder / "stored.out"))
    # The program's own four bursts stay. What starts it belongs to the kernel and agent of the day.
    header = stored.out / "bursts.txt"
    kernels = [
        " ".join(map(it.summary["kernel"].get, ("release", "hash"))) for it in (stored, fresh)
    ]
    header.write_text(header.read_text().replace(*kernels))
    start = [it._replace(length=0) for it in bursts.read(fresh, "worker")[:-4]]
    own = [it._replace(pid=start[-1].pid) for it in bursts.read(stored, "worker")[-4:]]
    bursts.write(stored, "worker", start + own)

    work = lab.run(scenario, "--replay", stored.out).process("worker", "work")
    assert [it.length for it in own] == [11_508_446, 22_603_054, 34_288_922, 0]
    assert work["ended_seconds"] == approx(0.0684, abs=0.0001)


def rows(path):
    with path.open(newline="") as lines:
        return list(csv.DictReader(lines))


@pytest.fixture
def sweep(lab):
    """The stored sweep, as if it had been made in the lab and with today's kernel."""
    require("ping")
    kernel = lab.run((LAB / "pair.yaml").read_text()).summary["kernel"]["hash"]
    shutil.copy(LAB / "pair.yaml", lab.folder)
    folder = shutil.copytree(STORED / "sweep", lab.folder / "pair-sweep.out")
    memory = json.loads((folder / ".sweep").read_text())
    memory["inputs"] |= {"the guest kernel": kernel, "the scenario's folder": str(lab.folder)}
    (folder / ".sweep").write_text(json.dumps(memory))
    return folder


def test_a_sweep_keeps_its_runs_and_goes_on(lab, sweep):
    command = ["sweep", "pair.yaml", "--set", "links.wan.delay=10ms,30ms", "--seeds"]
    for name in ("runs.csv", "means.csv", "sweep.json"):
        (sweep / name).unlink()
    assert "4 kept" in lab.netlapse(*command, 2).stdout
    assert_holds(rows(sweep / "runs.csv"), rows(STORED / "sweep/runs.csv"), {"command"})
    means = [[float(it[key]) for key in ("mean", "low")] for it in rows(sweep / "means.csv")]
    assert means == [approx([21.3, 16.2175], abs=1e-3), approx([61.3, 56.2175], abs=1e-3)]

    assert "4 kept" in lab.netlapse(*command, 3).stdout
    added = [float(it["rtt"]) for it in rows(sweep / "runs.csv") if it["seed"] == "3"]
    assert added == approx([20, 60], abs=4.1)
