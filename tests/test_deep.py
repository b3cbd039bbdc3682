"""Folders under /out that are nested past what one path can name."""

import subprocess

import pytest

from tests.checkpoints import resume
from tests.ranks import places, spread
from tests.scenarios import host, python

# The first boot builds the tree. Each boot then appends to the file at its bottom, by one name of
# two, and prints what it holds.
DIVE = """
    import os, time
    os.chdir("/out")
    for _ in range(90):
        os.makedirs("d" * 100, exist_ok=True)
        os.chdir("d" * 100)
    if not os.path.exists("file"):
        open("file", "w").close()
        os.link("file", "twin")
        os.symlink("twin", "link")
    for _ in range(2):
        with open("file", "a") as file:
            file.write("x")
        time.sleep(1)
    print(open("link").read())
"""
SCENARIO = {
    "hosts": {"a": {}, "b": host(python(DIVE))},
    "links": [{"between": ["a", "b"], "delay": "1ms"}],
    "events": [{"at": "3s", "crash": "b"}, {"at": "4s", "boot": "b"}],
}


@pytest.fixture
def deep_lab(lab):
    yield lab
    # pytest's own clean-up cannot go so deep.
    subprocess.run(["rm", "-rf", *lab.folder.glob("*.out")], check=True)


def assert_whole(result):
    assert result.output("b") == "xx\nxxxx\n"
    find = ["find", result.files("b"), "-type", "f", "-printf", "%d %n %s\n"]
    assert subprocess.check_output(find, text=True) == "91 2 4\n" * 2


def test_they_outlive_a_checkpoint_and_a_crash(deep_lab):
    saved = deep_lab.run(SCENARIO, "--checkpoint-at", "500ms")
    resumed = resume(deep_lab, saved.out)
    assert_whole(saved)
    assert_whole(resumed)
    assert resumed.digest == saved.digest


def test_they_pass_between_ranks(deep_lab):
    apart, file = places(a=0, b=1), deep_lab.write(SCENARIO)
    saved = spread(deep_lab, 2, "run", file, *apart, "--checkpoint-at", "500ms")
    assert_whole(saved)
    assert_whole(spread(deep_lab, 2, "resume", saved.out, *apart))
