"""When processes start and stop, and how they are judged."""

import pytest

from tests.scenarios import host, pair, python, script
from tests.support import HOME


def alone(*processes, **top):
    return {"hosts": {"a": host(*processes)}, **top}


def about(seconds):
    """Starting a program takes a little virtual time."""
    return pytest.approx(seconds + 0.025, abs=0.025001)


def test_a_string_goes_to_the_shell_and_a_list_does_not(lab):
    shell = {"name": "shell", "cmd": "echo $((6 * 7)); echo trouble >&2"}
    result = lab.run(alone(shell, ["echo", "$HOME", "a  b"], "cat"))
    assert (result.output("a", "shell"), result.errors("a", "shell")) == ("42\n", "trouble\n")
    assert result.output("a", 2) == "$HOME a  b\n"
    assert result.output("a", 3) == ""


def test_output_arrives_whole_and_in_order(lab):
    result = lab.run(alone("seq 1000000", r"printf '\000\377' > /dev/stdout"))
    assert result.output("a").split() == [str(n) for n in range(1, 1_000_001)]
    assert (result.out / "hosts/a/2.stdout").read_bytes() == b"\0\xff"


def test_at_and_the_calendar(lab):
    result = lab.run(alone({"cmd": "date +%FT%T", "at": "90min"}, date="2031-05-06T07:00:00Z"))
    assert result.output("a") == "2031-05-06T08:30:00\n"
    assert result.process("a")["started_seconds"] == about(5400)


def test_idle_time_is_skipped(lab):
    result = lab.run(alone("sleep 80000"))
    # The kernel may let a timer run 0.1 s late, to save on wake-ups.
    assert result.process("a")["ended_seconds"] == pytest.approx(80000, abs=0.2)
    assert result.summary["turns"] < 80000


@pytest.mark.parametrize(
    ("cmd", "expect", "exit", "signal", "ok"),
    [
        ("exit 3", 3, 3, None, True),
        ("exit 3", 0, 3, None, False),
        ("true", 3, 0, None, False),
        ("exit 3", "any", 3, None, True),
        ("kill -USR1 $$", "SIGUSR1", None, "SIGUSR1", True),
        ("kill -KILL $$", "SIGUSR1", None, "SIGKILL", False),
    ],
)
def test_expect(lab, cmd, expect, exit, signal, ok):
    result = lab.run(alone({"cmd": cmd, "expect": expect}), status=0 if ok else 1)
    process = result.process("a")
    assert (process["exit"], process["signal"], process["ok"]) == (exit, signal, ok)
    assert result.summary["ok"] == ok
    assert ("a.1" in result.stderr) != ok


def test_the_run_does_not_wait_for_a_daemon(lab):
    result = lab.run(alone("sleep 2", {"cmd": "sleep 1000", "daemon": True}))
    assert result.summary["virtual_seconds"] == about(2)
    assert result.summary["ending"] == "finished"
    assert result.process("a", "2")["ended_seconds"] is None


def test_a_daemon_fails_by_ending_badly(lab):
    daemons = [{"cmd": cmd, "daemon": True} for cmd in ("true", "false")]
    result = lab.run(alone(*daemons, "sleep 1"), status=1)
    assert [process["ok"] for process in result.summary["processes"]] == [True, False, True]


def test_daemons_alone_run_to_until(lab):
    summary = lab.run(alone({"cmd": "sleep 1000", "daemon": True}, until="1min")).summary
    assert (summary["virtual_seconds"], summary["ending"]) == (60, "until")


def test_until_fails_what_is_unfinished_and_names_it(lab):
    slow = {"name": "slow", "cmd": "echo begun; sleep 100"}
    result = lab.run(alone(slow, "true", until="5s"), status=1)
    assert "a.slow" in result.stderr and "until" in result.stderr
    assert "a.2" not in result.stderr
    assert result.output("a", "slow") == "begun\n"


LISTEN_LATE = """
    import socket, sys, time
    listener = socket.socket(socket.AF_INET6, int(sys.argv[1]))
    time.sleep(3)
    listener.bind(("::", 99))
    if listener.type == socket.SOCK_STREAM:
        listener.listen()
    print("open on port 99")
    open("/tmp/open", "w")
    time.sleep(100)
"""


@pytest.mark.parametrize(
    ("ready", "socket_type"),
    [
        ({"port": 99}, 1),
        ({"port": 99}, 2),
        ({"output": r"port \d+"}, 1),
        ({"cmd": "ls /tmp/open"}, 1),
    ],
    ids=["tcp", "udp", "output", "cmd"],
)
def test_after_waits_for_a_daemon_to_be_ready(lab, ready, socket_type):
    late = {"name": "late", "cmd": python(LISTEN_LATE, socket_type), "daemon": True, "ready": ready}
    result = lab.run(pair(host({"cmd": "true", "after": ["b.late"]}), host(late)))
    ready_at = result.process("b", "late")["ready_seconds"]
    assert 3 < ready_at < 4
    assert result.process("a")["started_seconds"] == about(ready_at)


@pytest.mark.parametrize(("pattern", "seconds"), [("^ready$", 2), ("not$", 1), ("ready", 0)])
def test_half_a_line_is_ready_only_if_its_rest_cannot_matter(lab, pattern, seconds):
    cmd = "printf ready; sleep 1; echo ' not'; sleep 1; echo ready; sleep 9"
    daemon = {"name": "d", "cmd": cmd, "daemon": True, "ready": {"output": pattern}}
    result = lab.run({"hosts": {"a": {"run": [daemon, {"after": ["a.d"], "cmd": "true"}]}}})
    assert seconds < result.process("a", "2")["started_seconds"] < seconds + 0.05


def test_after_waits_for_a_whole_group_and_for_at(lab):
    waiters = [{"cmd": "true", "after": ["worker.job"], "at": at} for at in ("1s", "9s")]
    worker = host({"name": "job", "cmd": "sleep {{i}}"}, count=3)
    result = lab.run({"hosts": {"a": host(*waiters), "worker": worker}})
    assert result.process("a", "1")["started_seconds"] == about(3)
    assert result.process("a", "2")["started_seconds"] == about(9)


def test_what_comes_after_a_failure_never_starts(lab):
    result = lab.run(pair(host({"cmd": "true", "after": ["b.1"]}), host("false")), status=1)
    assert result.process("a")["started_seconds"] is None
    assert "b.1" in result.process("a")["problem"]
    assert result.summary["virtual_seconds"] < 1


def test_stop_at_sends_sigterm(lab):
    polite = script("trap 'echo bye; exit 0' TERM; sleep 100 & wait")
    result = lab.run(alone({"cmd": "sleep 100", "stop_at": "4s"}, {"cmd": polite, "stop_at": "6s"}))
    assert result.process("a")["signal"] == "SIGTERM"
    assert result.process("a")["ended_seconds"] == about(4)
    assert result.output("a", 2) == "bye\n"
    assert result.summary["virtual_seconds"] == about(6)


def test_background_children_outlive_their_process(lab):
    parent = "(sleep 5; echo alive > /tmp/note) &"
    result = lab.run(alone(parent, {"cmd": "cat /tmp/note", "at": "6s"}))
    assert result.process("a")["ended_seconds"] == about(0)
    assert result.output("a", 2) == "alive\n"


def test_env_is_fixed_then_the_hosts_then_the_processes(lab):
    a = host({"cmd": ["env"], "env": {"B": "process"}}, env={"A": "host", "B": "host"})
    output = lab.run({"hosts": {"a": a}}, env={"OF_THE_CALLER": "1"}).output("a")
    env = dict(line.split("=", 1) for line in output.splitlines())
    assert (env["A"], env["B"], env["HOME"]) == ("host", "process", "/root")
    assert env["PATH"] == "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
    assert "OF_THE_CALLER" not in env


def test_cwd_and_user(lab):
    (lab.folder / "inner").mkdir()
    report = "echo $(id -un) $(pwd -P)"
    processes = [{"cmd": report, "cwd": "inner"}, {"cmd": report, "cwd": "/usr", "user": "nobody"}]
    forbidden = {"cmd": "touch /etc/mine", "user": "nobody", "expect": 1}
    result = lab.run(alone(report, *processes, forbidden))
    assert result.output("a", 1) == f"root {HOME}\n"
    assert result.output("a", 2) == f"root {HOME}/inner\n"
    assert result.output("a", 3) == "nobody /usr\n"
    assert "Permission denied" in result.errors("a", 4)
