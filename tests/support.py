"""Runs the real netlapse for the tests, and reads what a run leaves behind."""

import functools
import json
import os
import shutil
import subprocess
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
EXAMPLES = ROOT / "examples"
PROGRAMS = ROOT / "tests" / "programs"
NETLAPSE = Path(os.environ.get("NETLAPSE", ROOT / "target/release/netlapse")).absolute()
GUEST_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
# Where guests see the scenario's folder.
HOME = "/_scenario/_7/_6/_5/_4/_3/_2/_1/_0"

# Only catches hangs: no test depends on real time.
HANG_SECONDS = float(os.environ.get("NETLAPSE_TEST_HANG_SECONDS", 400))


def wait_until(condition):
    deadline = time.monotonic() + HANG_SECONDS
    while not condition():
        assert time.monotonic() < deadline, "hung"
        time.sleep(0.01)


def require(*tools, path=GUEST_PATH):
    """Fails the test unless guests can find every tool. Returns the last one's path."""
    for tool in tools:
        found = shutil.which(tool, path=path)
        if found is None:
            pytest.fail(f"`{tool}` is not installed in {path}; run `make setup-test`", False)
    return found


def installed(tool):
    """The real path of a tool that may be on the caller's PATH alone, as toolchains often are."""
    path = f"{os.environ.get('PATH', '')}:{GUEST_PATH}:/usr/local/go/bin"
    return os.path.realpath(require(tool, path=path))


def compile_program(source, binary, flags=(), compiler=None):
    """Builds one C, C++ or Go source file. The binary appears whole or not at all."""
    partial = binary.with_name(f"{binary.name}.{os.getpid()}")
    if source.suffix == ".go":
        command = [installed("go"), "build", *flags, "-o", partial, source]
    else:
        compiler = require(compiler or {".c": "gcc", ".cc": "g++"}[source.suffix])
        options = ["-O2", "-Wall", "-D_GNU_SOURCE", "-pthread"]
        command = [compiler, *options, "-o", partial, source, *flags]
    environment = {**os.environ, "CGO_ENABLED": "0", "GOTOOLCHAIN": "local"}
    built = subprocess.run(command, capture_output=True, text=True, env=environment)
    if built.returncode != 0:
        pytest.fail(f"cannot compile {source}:\n{built.stderr}", False)
    partial.replace(binary)


class Result:
    """An ended netlapse command: `status`, `stdout`, `stderr`, and its output folder `out`."""

    def __init__(self, status, stdout, stderr, out):
        self.status = status
        self.stdout = stdout
        self.stderr = stderr
        self.out = out

    @functools.cached_property
    def summary(self):
        return json.loads((self.out / "summary.json").read_text())

    @property
    def digest(self):
        return self.summary["digest"]

    def output(self, host, process="1"):
        """A process's standard output."""
        return (self.out / "hosts" / host / f"{process}.stdout").read_text()

    def errors(self, host, process="1"):
        """A process's standard error."""
        return (self.out / "hosts" / host / f"{process}.stderr").read_text()

    def json(self, host, process="1"):
        """A process's standard output, parsed."""
        return json.loads(self.output(host, process))

    def files(self, host):
        """The folder that holds what a host wrote under /out."""
        return self.out / "hosts" / host / "files"

    def process(self, host, name="1"):
        """A process's entry in the summary."""
        return self._entry("processes", {"host": host, "name": name})

    def link(self, name, sender):
        """The summary's entry for one direction of a link."""
        return self._entry("links", {"name": name, "from": sender})

    def host(self, name):
        """A host's entry in the summary."""
        return self._entry("hosts", {"name": name})

    def _entry(self, section, wanted):
        entries = [it for it in self.summary[section] if wanted.items() <= it.items()]
        assert len(entries) == 1, f"{len(entries)} of the summary's {section} match {wanted}"
        return entries[0]

    def describe(self):
        """What someone needs to see when the command ended other than expected."""
        parts = [f"netlapse exited with {self.status}", self.stdout, self.stderr]
        for path in sorted(self.out.glob("hosts/*/*"))[:24]:
            if path.is_file() and (text := path.read_text(errors="replace")):
                parts += [f"--- {path}", text[-1500:]]
        return "\n".join(parts)


class Running:
    """A netlapse command in progress, in a session of its own."""

    def __init__(self, command, folder, out, env):
        self.out = out
        self.child = subprocess.Popen(
            [str(word) for word in command],
            cwd=folder,
            env={**os.environ, **(env or {})},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            errors="replace",
            start_new_session=True,
        )

    def finish(self, status=0):
        """Waits for the end, and fails the test on another exit status. `None` accepts any."""
        try:
            stdout, stderr = self.child.communicate(timeout=HANG_SECONDS)
        except subprocess.TimeoutExpired:
            self.child.kill()
            pytest.fail(f"netlapse hung: {self.child.args}", False)
        result = Result(self.child.returncode, stdout, stderr, self.out)
        if status is not None and result.status != status:
            pytest.fail(f"expected exit status {status}, but {result.describe()}", False)
        return result


class Lab:
    """A folder of scenarios. Guests see it, and start in it.

    A scenario is a dict, YAML text, or the path of a file.
    """

    def __init__(self, folder):
        self.folder = folder
        self._started = []

    def write(self, scenario, name="scenario.yaml"):
        if isinstance(scenario, Path):
            return scenario
        if not isinstance(scenario, str):
            scenario = json.dumps(scenario, indent=1, ensure_ascii=False, default=str)
        path = self.folder / name
        path.write_text(scenario)
        return path

    def spawn(self, *arguments, out="scenario.out", env=None, wrapper=()):
        """Starts `WRAPPER netlapse ARGUMENTS`. `out` only tells the result where to look."""
        command = [*wrapper, NETLAPSE, *arguments]
        return self.adopt(Running(command, self.folder, self.folder / out, env))

    def adopt(self, running):
        """Ends a command with the lab, if it has not ended by then."""
        self._started.append(running)
        return running

    def netlapse(self, *arguments, status=0, **options):
        """Runs any netlapse command to its end."""
        return self.spawn(*arguments, **options).finish(status)

    def start(self, scenario, *flags, out=None, **options):
        """Starts a scenario, by default with an output folder of its own."""
        out = out or f"run{len(self._started) + 1}.out"
        return self.spawn("run", self.write(scenario), "--out", out, *flags, out=out, **options)

    def run(self, scenario, *flags, status=0, **options):
        """Runs a scenario to its end, and fails the test on another exit status."""
        return self.start(scenario, *flags, **options).finish(status)

    def shell(self, cmd, **host):
        """What a command prints on a lone host `a`. A script stops at its first error."""
        if isinstance(cmd, str):
            cmd = ["sh", "-ec", cmd]
        return self.run({"hosts": {"a": {"run": [{"cmd": cmd}], **host}}}).output("a")

    def close(self):
        for running in self._started:
            if running.child.poll() is None:
                running.child.kill()
                running.child.wait()
