"""`make upgrade`: what the released netlapse makes here and now goes on under the present one.

RELEASED names that program. STORED may name a folder or an archive of runs with checkpoints.
Each must resume to DIGEST, or without that to the digest in its own summary.
"""

import itertools
import json
import os
import re
import shutil
from pathlib import Path

import pytest

from tests import bursts, ranks
from tests.checkpoints import contents
from tests.support import NETLAPSE, Running, require
from tests.test_stored import LAB, REAL, assert_holds, converse, rows

RELEASED = Path(os.environ["RELEASED"]).absolute()
BUSY = "1317200us"
# A process of world.yaml fails on purpose.
MISSED = 1

_NUMBERS = itertools.count(1)


def call(lab, program, *arguments, out=None, status=0, kernel=None, launcher=()):
    """The release uses its own kernel, and the present build uses `kernel` if that is given."""
    out = out or f"upgrade{next(_NUMBERS)}.out"
    command = [*launcher, program, arguments[0], "--out", out, *arguments[1:]]
    if program.parent == RELEASED.parent:
        kernel = ""
    if kernel is not None:
        command = ["env", f"NETLAPSE_KERNEL={kernel}", *command]
    if launcher:
        return ranks.launch(lab, command, out).finish(status)
    return lab.adopt(Running(command, lab.folder, lab.folder / out, None)).finish(status)


def queues(result):
    """Without the lengths, in which the release does not count what a host's card holds."""
    lines = (result.out / "queues.csv").read_text().splitlines()
    return [cells[:4] + cells[7:] for cells in (line.split(",") for line in lines)]


def assert_ends_alike(ours, theirs):
    assert_holds(ours.summary, theirs.summary, REAL | {"ranks", "resumed_from"})
    left_out = ("checkpoints", "summary.json", "report.html", ".left", "queues.csv")
    files, expected = (contents(it.out, left_out) for it in (ours, theirs))
    assert [name for name, it in expected.items() if files.get(name) != it] == []
    assert queues(ours) == queues(theirs)


@pytest.fixture(scope="module")
def kernel(shared_lab):
    """The release's own, which it builds into the cache once."""
    command = ["env", "NETLAPSE_KERNEL=", RELEASED, "kernel"]
    child = shared_lab.adopt(Running(command, shared_lab.folder, shared_lab.folder, None)).child
    path, errors = child.communicate()
    assert child.returncode == 0, errors
    return path.strip()


@pytest.fixture(scope="module")
def old(shared_lab, kernel):
    """A lab with the scenarios of tests/stored, and the release's run of world.yaml."""
    require("iperf3", "ping", "stty", "mke2fs")
    shutil.copytree(LAB, shared_lab.folder, dirs_exist_ok=True)
    # At any other rate the release's 802.11 timing is wrong, so its runs go on differently.
    world = (LAB / "world.yaml").read_text().replace("[buoy],", "[buoy], rate: 1Mbit,")
    shared_lab.write(re.sub(r"rate: \{-94dBm.*", "rate: 1Mbit", world), "world.yaml")
    program = ["env", "NETLAPSE_KERNEL=", RELEASED]
    replies = converse(shared_lab, "world.yaml", LAB / "world.jsonl", program)
    assert len(replies[-1]["summary"]["checkpoints"]) == 2
    shared_lab.folder.joinpath("control.out").rename(shared_lab.folder / "world.out")
    shared_lab.write("[{at: 1400ms, crash: sink}, {at: 1450ms, boot: sink}]", "reboot.yaml")
    return shared_lab


def resume(lab, program, *flags, **options):
    return call(lab, program, "resume", "world.out", "--at", BUSY, *flags, status=MISSED, **options)


@pytest.fixture(scope="module")
def end(old):
    """A host boots after the checkpoint, and so from the kernel and agent that it holds."""
    end = resume(old, RELEASED)
    assert "boot at 1.35s" in (end.out / "hosts/fallen/kernel.log").read_text()
    return end


@pytest.mark.parametrize("workers", [1, 2])
def test_a_checkpoint_goes_on(old, end, workers):
    assert_ends_alike(resume(old, NETLAPSE, "--workers", workers), end)


@pytest.mark.parametrize("flags", [["--events", "reboot.yaml"], ["--seed", 5]], ids=str)
def test_a_branch_is_the_releases(old, end, flags):
    ours = resume(old, NETLAPSE, *flags)
    assert ours.digest != end.digest
    assert_ends_alike(ours, resume(old, RELEASED, *flags))


def test_a_radio_goes_on_with_the_standards_timing(old):
    old.write((LAB / "world.yaml").read_text(), "rates.yaml")
    saved = call(old, RELEASED, "run", "rates.yaml", "--checkpoint-at", BUSY, status=None)
    ours = call(old, NETLAPSE, "resume", saved.out, status=saved.status)
    packets = [
        sum(it["packets"] for it in run.summary["links"] if it["to"] == "park")
        for run in (ours, saved)
    ]
    assert packets[0] == pytest.approx(packets[1], rel=0.1) and packets[0] > 0


def test_its_guests_go_on_from_a_checkpoint_of_today(old, end):
    saved = resume(old, NETLAPSE, "--checkpoint-at", "1330ms")
    assert_ends_alike(call(old, NETLAPSE, "resume", saved.out, status=MISSED), end)


def test_a_checkpoint_goes_on_over_ranks(old, end):
    launcher = [*ranks.MPIRUN, "-np", 2]
    assert_ends_alike(resume(old, ranks.NETLAPSE_MPI, launcher=launcher), end)

    theirs = RELEASED.with_name("netlapse-mpi")
    saved = resume(old, theirs, "--checkpoint-at", "1330ms", launcher=launcher)
    assert_ends_alike(call(old, NETLAPSE, "resume", saved.out, status=MISSED), end)


def test_a_shell_opens_on_a_checkpoint(old):
    words = ["shell", "world.out", "sink", "--at", "1360ms", "--", "cat /data/journal /proc/uptime"]
    ours, theirs = (call(old, it, *words) for it in (NETLAPSE, RELEASED))
    assert ours.stdout.startswith("entry 1\nentry 2\n")
    assert (ours.stdout, ours.digest) == (theirs.stdout, theirs.digest)


@pytest.fixture(scope="module")
def recording(old):
    require("sha256sum")
    work = ["head -c 3000000 /dev/zero | sha256sum", "ping -c 3 -i 0.01 b"]
    hosts = {"a": {"cpu": "measured", "spin_limit": "1h", "cores": 2, "run": work}, "b": {}}
    old.write({"hosts": hosts, "links": [{"between": ["a", "b"]}]}, "timed.yaml")
    return call(old, RELEASED, "run", "timed.yaml")


def test_a_recording_replays_on_its_own_kernel(old, recording, kernel):
    replay = call(old, NETLAPSE, "run", "timed.yaml", "--replay", recording.out, kernel=kernel)
    assert bursts.read(replay, "a") == bursts.read(recording, "a")
    assert replay.output("a") == recording.output("a")
    # The agent is today's, so the digest may differ.
    ends = [it.process("a")["ended_seconds"] for it in (replay, recording)]
    assert ends[0] == pytest.approx(ends[1], abs=0.001)


def test_on_another_kernel_a_replay_says_what_to_do(old, recording, kernel):
    other = Path(shutil.copy(kernel, old.folder))
    other.write_bytes(other.read_bytes() + b"\0")
    words = ["run", "timed.yaml", "--replay", recording.out]
    errors = call(old, NETLAPSE, *words, kernel=other, status=2).stderr
    assert recording.summary["kernel"]["hash"] in errors and "NETLAPSE_KERNEL" in errors


def test_a_checkpoint_of_a_replay_goes_on_to_the_recorded_digest(old, recording):
    flags = ["--replay", recording.out, "--checkpoint-at", "1ns"]
    saved = call(old, RELEASED, "run", "timed.yaml", *flags)
    assert call(old, NETLAPSE, "resume", saved.out).digest == recording.digest


def digests(sweep):
    return [it["digest"] for it in rows(sweep.out / "runs.csv")]


def test_a_sweep_goes_on_with_its_own_kernel(old, kernel):
    words = ["sweep", "pair.yaml", "--set", "links.wan.delay=10ms,30ms", "--seeds"]
    before = digests(call(old, RELEASED, *words, 2, out="sweep.out"))
    more = call(old, NETLAPSE, *words, 3, out="sweep.out", kernel=kernel)
    assert "4 kept" in more.stdout
    assert len(set(digests(more))) == 6 and set(before) < set(digests(more))


def test_a_sweep_from_a_checkpoint_goes_on_to_the_releases_digests(old):
    saved = call(old, RELEASED, "run", "pair.yaml", "--checkpoint-at", "500ms")
    words = ["sweep", "--from", saved.out, "--set", "links.wan.delay=10ms,30ms", "--seeds"]
    call(old, RELEASED, *words, 1, out="branches.out")
    more = call(old, NETLAPSE, *words, 2, out="branches.out")
    assert "2 kept" in more.stdout
    assert digests(more) == digests(call(old, RELEASED, *words, 2))


@pytest.mark.skipif(not os.environ.get("STORED"), reason="STORED names no earlier runs")
def test_stored_runs_resume_to_their_digest(lab):
    folder = Path(os.environ["STORED"]).absolute()
    if not folder.is_dir():
        shutil.unpack_archive(folder, folder := lab.folder / "stored")
    runs = sorted({it.parent.parent for it in folder.rglob("checkpoints/*.checkpoint")})
    assert runs, f"{os.environ['STORED']} holds no checkpoint"
    for run in runs:
        digest = (
            os.environ.get("DIGEST") or json.loads((run / "summary.json").read_text())["digest"]
        )
        resumed = call(lab, NETLAPSE, "resume", run, status=None)
        assert resumed.status in (0, MISSED), resumed.describe()
        assert resumed.digest == digest, run
