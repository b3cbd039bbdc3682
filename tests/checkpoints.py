"""Resumes runs, and compares what they leave."""

import itertools
import os
import random

_NUMBERS = itertools.count(1)


def resume(lab, folder, *flags, out=None, **options):
    """Resumes the run in `folder` to its end, by default with an output folder of its own."""
    out = out or f"resumed{next(_NUMBERS)}.out"
    return lab.netlapse("resume", folder, "--out", out, *flags, out=out, **options)


def contents(folder, left_out=("checkpoints", "summary.json", "report.html", ".recipe", ".left")):
    """Each name in a folder, with its mode, its count of links, and its bytes or its target."""
    found = {}
    for path in folder.rglob("*"):
        name, facts = path.relative_to(folder), path.lstat()
        if name.parts[0] in left_out:
            continue
        if path.is_symlink():
            found[name] = (facts.st_nlink, os.readlink(path))
        else:
            found[name] = (facts.st_mode, facts.st_nlink, path.is_file() and path.read_bytes())
    return found


def assert_same(first, second):
    lists = ("processes", "links", "traffic", "radios", "circuits", "hosts")
    for field in ("digest", "virtual_seconds", "ending", *lists):
        assert first.summary[field] == second.summary[field], field
    ours, theirs = contents(first.out), contents(second.out)
    assert [name for name in ours | theirs if ours.get(name) != theirs.get(name)] == []


def instants(seed, count, start, end):
    """Random times between two that are in seconds, in order."""
    nanos = random.Random(seed).sample(range(int(start * 1e9), int(end * 1e9)), count)
    return [f"{it}ns" for it in sorted(nanos)]


def checkpoints_at(times):
    return [word for time in times for word in ("--checkpoint-at", time)]


def assert_repeats(lab, scenario):
    """Split windows and a second worker change nothing. Returns the plain run."""
    first, second = lab.run(scenario), lab.run(scenario, "--split-windows", 1, "--workers", 2)
    assert first.summary["repeatable"], first.summary["unrepeatable_because"]
    assert first.digest == second.digest
    return first


def assert_resumes(lab, scenario, times, *flags):
    """Checkpoints change nothing, and each leads to the same end. Returns the saving run."""
    whole = lab.run(scenario, *flags)
    assert whole.summary["repeatable"]
    saved = lab.run(scenario, *flags, *checkpoints_at(times))
    assert len(saved.summary["checkpoints"]) == len(times)
    assert_same(whole, saved)
    for time, workers in zip(times, itertools.cycle((2, 1, 3))):
        assert_same(whole, resume(lab, saved.out, "--at", time, "--workers", workers))
    return saved
