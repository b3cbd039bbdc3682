"""`netlapse shell`, through a real terminal and through pipes."""

import fcntl
import json
import os
import re
import select
import struct
import subprocess
import termios
import time

import pytest

from tests.support import HANG_SECONDS, NETLAPSE, require

PROMPT = r"\[[\d:.]+\] a:\S*# "
PAIR = """
hosts:
  a: {run: [{cmd: "ping -q b", daemon: true}]}
  b: {run: [{cmd: "for i in $(seq 99); do echo $i > /tmp/count; sleep 1; done"}]}
links: [{between: [a, b], delay: 10ms}]
events: [{at: 20s, crash: b}]
"""


class Terminal:
    """`netlapse shell` on a pseudo-terminal, as its controlling one."""

    def __init__(self, lab, *arguments):
        self.master, self.slave = os.openpty()
        self.resize(30, 200)
        self.modes = termios.tcgetattr(self.slave)
        self.unread = ""
        self.child = subprocess.Popen(
            [require("setsid"), "--ctty", NETLAPSE, "shell", lab.write(PAIR), *arguments],
            cwd=lab.folder,
            env={**os.environ, "TERM": "dumb"},
            **dict.fromkeys(("stdin", "stdout", "stderr"), self.slave),
        )

    def resize(self, rows, columns):
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def type(self, keys):
        os.write(self.master, keys.encode())

    def expect(self, pattern):
        """Returns all that was shown up to the end of the match."""
        deadline = time.monotonic() + HANG_SECONDS
        while not (match := re.search(pattern, self.unread)):
            has_ended = self.child.poll() is not None
            if select.select([self.master], [], [], 0.1)[0]:
                self.unread += os.read(self.master, 1 << 16).decode(errors="replace")
            else:
                assert not has_ended and time.monotonic() < deadline, self.unread
        shown, self.unread = self.unread[: match.end()], self.unread[match.end() :]
        return shown

    def ask(self, line):
        self.type(line + "\r")
        self.expect("\n")
        return self.expect(PROMPT)

    def now(self):
        return float(re.search(r"\d+\.\d+", self.ask("date +%s.%N"))[0])

    def finish(self):
        status = self.child.wait(HANG_SECONDS)
        assert termios.tcgetattr(self.slave) == self.modes
        return status


@pytest.fixture
def terminal(lab):
    require("bash", "ping")
    opened = []
    yield lambda *arguments: opened.append(Terminal(lab, *arguments)) or opened[-1]
    for it in opened:
        it.child.kill()
        it.child.wait()
        os.close(it.master)
        os.close(it.slave)


def test_time_moves_only_while_a_command_runs(terminal):
    shell = terminal("a", "--at", "5s", "--speed", "max")
    assert "[00:00:05.0" in shell.expect(PROMPT)
    before = shell.now()
    time.sleep(0.3)
    assert shell.now() - before < 0.02
    # Typed ahead, and waiting in the shell itself.
    shell.type("sleep 2\rx=$(sleep 3)\rsleep 4 & wait; echo do''ne\r")
    shell.expect("done\r\n" + PROMPT)
    assert shell.now() - before == pytest.approx(9, abs=0.1)
    shell.type("exit 7\r")
    assert shell.finish() == 7


def test_time_stands_still_for_any_program_that_waits_for_a_key(terminal):
    require("gdb", "python3")
    shell = terminal("a", "--speed", "max")
    shell.expect(PROMPT)
    before = shell.now()
    for command, prompt, last in [
        ("gdb -q -nx", r"\(gdb\) ", "quit\r"),
        ("python3 -Sq", ">>> ", "\x04"),
        ("(echo wai''ting; cat) | cat", "waiting", "\x04"),
    ]:
        shell.type(f"{command}\r")
        shell.expect(prompt)
        time.sleep(0.3)
        shell.type(last)
        shell.expect(PROMPT)
    assert shell.now() - before < 0.5

    # These wait for time, or for the network, too.
    shell.ask("read -t 2")
    shell.ask("python3 -Sc 'import select, os; select.select([0, os.popen(\"sleep 2\")], [], [])'")
    assert "linux" in shell.ask("netlapse-rsh b 'sleep 2; uname'").lower()
    assert shell.now() - before == pytest.approx(6, abs=0.6)


def test_time_stands_still_for_a_command_that_waits_for_a_key(terminal):
    command = terminal("a", "--speed", "max", "--", "echo waiting; read key; date +%s.%N")
    command.expect("waiting")
    time.sleep(0.3)
    command.type("\r")
    assert float(command.expect(r"\d+\.\d+\r").split()[-1]) % 86400 < 0.1
    assert command.finish() == 0


def test_job_control_resizing_and_tools(terminal):
    require("ss", "strace", "tcpdump")
    shell = terminal("a", "--speed", "5")
    shell.expect(PROMPT)
    assert "30 200" in shell.ask("stty size")
    shell.resize(41, 150)
    # The shell may draw its prompt again first.
    shell.type("stty size\r")
    shell.expect("41 150\r\n" + PROMPT)
    assert ":1009" in shell.ask("ss -tln")
    assert "+++ exited with 0 +++" in shell.ask("strace -e none true")
    assert "ICMP echo" in shell.ask("tcpdump -nc 1 -i eth0 icmp")

    shell.type("ping -i 0.2 127.0.0.1\r")
    shell.expect("icmp_seq=2")
    shell.type("\x1a")
    assert "Stopped" in shell.expect(PROMPT)
    shell.type("fg\r")
    shell.expect("icmp_seq=")
    shell.type("\x03")
    assert "packets transmitted" in shell.expect(PROMPT)
    shell.type("sleep 1d\r\x1d")
    assert shell.finish() == 0


def test_one_command_on_a_terminal(terminal):
    shell = terminal("a", "--", "sh", "-c", "tty; exec sleep 1d")
    shell.expect("/dev/pts/0")
    shell.type("\x03")
    assert shell.finish() == 130


def test_output_input_and_status_pass_through(lab):
    data = os.urandom(1 << 20)
    command = [NETLAPSE, "shell", lab.write(PAIR), "a", "--", "cat; echo oh >&2; exit 42"]
    options = {"capture_output": True, "timeout": HANG_SECONDS}
    done = subprocess.run(command, cwd=lab.folder, input=data, **options)
    assert (done.returncode, done.stdout == data, done.stderr) == (42, True, b"oh\n")


def test_a_checkpoint_shows_what_the_scenario_does(lab):
    lab.run(PAIR, "--checkpoint-every", "4s", "--set", "until=10s", out="first.out", status=1)
    for source in (lab.write(PAIR), "first.out"):
        shown = lab.netlapse("shell", source, "b", "--at", "6.5s", "--", "cat", "/tmp/count")
        assert shown.stdout == "7\n"
    summary = json.loads((lab.folder / "scenario-shell.out/summary.json").read_text())
    assert summary["resumed_from"]["virtual_seconds"] == 4


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["c"], 2, "unknown host `c`"),
        (["a", "--at", "2d"], 2, "not before the scenario's `until`"),
        (["b", "--at", "21s"], 2, "`b` is off"),
        (["b", "--", "sleep", "30"], 1, "b has crashed"),
        (["a", "--set", "until=3s", "--", "sleep", "9"], 1, "`until`, 3s"),
        (["a", "--", "no", "such"], 127, "cannot find no in PATH"),
    ],
)
def test_what_goes_wrong_is_named(lab, arguments, status, words):
    assert words in lab.netlapse("shell", lab.write(PAIR), *arguments, status=status).stderr
