"""The manual's scenarios and commands do what it shows.

A block that follows "Save this as `NAME`:" is saved. In a `console` block, each command must print
what is shown, where `...` stands for anything, and must succeed unless `echo $?` follows it.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import GUEST_PATH, HANG_SECONDS, NETLAPSE, ROOT, require

BLOCK = re.compile(r"(?:Save this as\s+`(\S+)`:\n\n)?^```(\w*)\n(.*?)^```$", re.M | re.S)


@pytest.fixture
def bash(tmp_path_factory, lab):
    """Runs a command as a reader would, and returns its status and all that it printed."""
    tools = tmp_path_factory.mktemp("tools")
    (tools / "netlapse").symlink_to(NETLAPSE)
    env = os.environ | {
        "PATH": f"{tools}:{Path(sys.executable).parent}:{GUEST_PATH}",
        "NETLAPSE": str(NETLAPSE),
        "EXAMPLES": str(ROOT / "examples"),
        "PYTHONPATH": str(ROOT / "python"),
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "PYTEST_PLUGINS": "netlapse.pytest_plugin",
        "PYTEST_ADDOPTS": f"--basetemp={tools}/base -p no:cacheprovider",
    }

    def run(command):
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE}
        options = {"stderr": subprocess.STDOUT, "text": True, "timeout": HANG_SECONDS, **streams}
        done = subprocess.run(["bash", "-ec", command], cwd=lab.folder, env=env, **options)
        return done.returncode, done.stdout

    return run


@pytest.mark.parametrize("page", ["tutorial.md", "explore-tutorial.md", "python.md", "control.md"])
def test_a_page_shows_what_happens(lab, bash, page):
    require("ping", "curl", "python3", "ss", "tcpdump")
    steps = 0
    for name, language, text in BLOCK.findall((ROOT / "docs" / page).read_text()):
        if name:
            lab.write(text, name)
        elif language == "console":
            for step in re.split(r"^\$ (?!echo \$\?)", text, flags=re.M)[1:]:
                command, _, rest = step.partition("\n")
                shown, _, status = rest.partition("$ echo $?\n")
                ended, printed = bash(command)
                pattern = ".*".join(map(re.escape, shown.strip().split("...")))
                assert re.fullmatch(pattern, printed.strip(), re.S), f"$ {command}\n{printed}"
                assert ended == int(status or 0), f"$ {command}\n{printed}"
                steps += 1
    assert steps


def test_the_first_scenario_of_the_readme(lab, bash):
    require("ping")
    blocks = BLOCK.findall((ROOT / "README.md").read_text())
    first = next(index for index, (name, _, _) in enumerate(blocks) if name)
    (name, _, scenario), (_, language, commands) = blocks[first : first + 2]
    lab.write(scenario, name)
    assert language == "sh"
    status, printed = bash(commands.replace("target/release/", ""))
    assert (status, "100 received" in printed) == (0, True), printed
