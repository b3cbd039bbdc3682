"""The Python package and its pytest plugin."""

import os
import re
import shlex
import signal
import subprocess
import sys
import threading

import pytest

import netlapse
from netlapse import Scenario, Simulation
from tests.support import EXAMPLES, HANG_SECONDS, NETLAPSE, ROOT, Lab, require
from tests.test_explore import fragile


@pytest.fixture(autouse=True)
def _setting(monkeypatch, tmp_path):
    monkeypatch.setenv("NETLAPSE", str(NETLAPSE))
    monkeypatch.chdir(tmp_path)


def trio():
    return Scenario().host("n", count=3).switch("lan").link("n", "lan", name="cable", delay="5ms")


def reaches(sim, one, other):
    return sim[one].run(["ping", "-c", "1", "-w", "3", other]).ok


def test_commands(tmp_path):
    (tmp_path / "here.txt").write_text("seen\n")
    with Simulation({"hosts": {"a": {"env": {"A": "host"}}}}) as sim:
        a = sim["a"]
        result = a.run("cat here.txt; echo $A $B >&2; sleep 100; exit 3", env={"B": "own"})
        assert (result.exit, result.stdout, result.stderr) == (3, "seen\n", "host own\n")
        assert sim.now == pytest.approx(result.ended + 0.001) == pytest.approx(100, abs=0.01)
        data = bytes(range(256)) * 4000
        assert a.run(["cat"], stdin=data).stdout_bytes == data
        assert a.run("true", stdin=data).ok
        assert a.run("id -un >/dev/stdout; pwd", user="nobody", cwd="/").stdout == "nobody\n/\n"
        assert a.run("sleep 1000 & echo left").stdout == "left\n"
        with pytest.raises(netlapse.ProcessFailed, match="cannot find nothing in PATH"):
            a.run(["nothing"])
        with pytest.raises(netlapse.ProcessFailed, match="exited with 1\n    why"):
            a.run("echo why >&2; false", check=True)
        with pytest.raises(netlapse.Timeout, match="so far"):
            a.run("echo so far; sleep 5", timeout=1)

        talk = a.start("while read word; do echo got $word; done; sleep 50")
        talk.write("one\n")
        assert talk.wait_output("got").text == "got one"
        with pytest.raises(netlapse.Timeout, match="no line matched 'got' in 2 virtual"):
            talk.wait_output("got", "2s")
        assert talk.wait_output("got", earlier=True).text == "got one"
        talk.close_stdin()
        with pytest.raises(netlapse.Timeout, match=f"a.{talk.name} did not end"):
            talk.wait(1)
        talk.signal(signal.SIGTERM)
        assert talk.wait().signal == "SIGTERM"
    with pytest.raises(netlapse.EngineError, match="closed"):
        a.run("true")


def test_every_kind_of_event():
    require("ping")
    with Simulation(trio().process("n", "echo booted; sleep 1d", name="d", daemon=True)) as sim:
        sim.partition("n1")
        assert [reaches(sim, "n2", it) for it in ("n1", "n3")] == [False, True]
        sim.heal()
        sim.down("cable3")
        # Until ARP has given up on its earlier tries.
        sim.run_for(5)
        assert [reaches(sim, "n2", it) for it in ("n1", "n3")] == [True, False]
        sim.up("cable3")
        sim.set_link("cable1", delay="45ms")
        assert "time=100 ms" in sim["n2"].run("ping -c 2 n1").stdout

        doomed = sim["n3"].start("touch /tmp/mark; sleep 1d")
        sim.run_for(1)
        sim.crash(sim["n3"])
        assert doomed.wait().state == "crashed"
        with pytest.raises(netlapse.Refused, match="is off"):
            sim["n3"].run("true")
        sim.boot("n3")
        assert sim.wait_output("booted").host == "n3"
        assert not sim["n3"].run("ls /tmp/mark").ok

        before = sim.now
        sim.pause("n1", "30s")
        assert sim["n1"].run("true").started == pytest.approx(before + 30, abs=0.01)
        sim.clock("n2", step=-3600)
        assert sim["n2"].run("date +%F").stdout == "2025-12-31\n"
        sim["n1"].process("d").signal("KILL")
        assert sim["n1"].process("d").wait().signal == "SIGKILL"
        assert sim.close()["ok"]


def test_branches_go_on_from_a_checkpoint():
    def rest(sim):
        sim.heal()
        sim.boot("n2")
        sim["n1"].process("command.1").write("word\n")
        return sim["n1"].process("command.1").wait().stdout, sim.close()["digest"]

    with Simulation(trio()) as sim:
        sim["n1"].start("read word; echo $word; od -N8 -An -x /dev/urandom; ping -c 1 n2")
        sim.run_until("2s")
        sim.partition("n1", "n3")
        sim.crash("n2")
        checkpoint = sim.checkpoint()
        same, other = checkpoint.branch(), checkpoint.branch(seed=9)
        sim.down("cable3")
        with pytest.raises(netlapse.Refused, match="a checkpoint at 2s already"):
            sim.checkpoint()
        for each in (same, other):
            assert each.now == 2
            each.down("cable3")
        original = rest(sim)
    assert "word" in original[0] and "1 received" in original[0]
    assert rest(same) == original
    assert rest(other)[0] != original[0]


def test_readiness():
    scenario = Scenario().host("a").host("b")
    scenario.process("a", "sleep 3; echo up; sleep 9", daemon=True, ready={"output": "up"})
    scenario.process("b", "sleep 5; echo no disk; exit 2", daemon=True, ready={"port": 80})
    with Simulation(scenario) as sim:
        sim.wait_ready("a")
        assert sim.now == pytest.approx(3, abs=0.01)
        with pytest.raises(netlapse.ProcessFailed, match="exited with 2\n    no disk"):
            sim.wait_ready()


def test_a_host_alone_keeps_its_simulation_and_leaves_nothing(monkeypatch, tmp_path):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    host = Simulation({"hosts": {"a": {}}})["a"]
    assert host.run("echo still here").stdout == "still here\n"
    del host
    assert not list(tmp_path.iterdir())


def test_a_folder_is_taken_only_at_time_zero_and_checkpoints_move_aside(capsys, tmp_path):
    def save(**options):
        with Simulation({"hosts": {"a": {}}}, out="res", **options) as sim:
            sim.checkpoint()

    save()
    with pytest.raises(netlapse.ScenarioError, match="nonsense"):
        Simulation({"hosts": {"a": {"sysctl": {"net.nonsense": 1}}}}, out="res", replace=True)
    save()
    assert "res-old1.out" in capsys.readouterr().err
    save(replace=True)
    assert sorted(os.listdir(tmp_path)) == ["res", "res-old1.out"]
    assert Simulation("res-old1.out")["a"].run("echo whole").stdout == "whole\n"


def test_bad_input_is_named():
    with pytest.raises(netlapse.ScenarioError, match="memroy"):
        Simulation(Scenario().host("a", memroy="1GiB"))
    with pytest.raises(netlapse.ScenarioError, match=r"cannot read missing\.yaml"):
        Simulation("missing.yaml")
    with pytest.raises(netlapse.ScenarioError, match="soon"):
        Simulation(trio(), at="soon")


def test_a_dead_engine_raises():
    with Simulation({"hosts": {"a": {}}}) as sim:
        threading.Timer(0.1, os.kill, (sim.pid, signal.SIGKILL)).start()
        for _ in range(2):
            with pytest.raises(netlapse.EngineError, match="killed by signal 9"):
                sim["a"].run("yes > /dev/null", timeout="20h")


def test_a_lost_guest_raises():
    with Simulation({"hosts": {"a": {}}}) as sim:
        sim["a"].run("true")
        groups = subprocess.check_output([require("ps"), "-o", "pgid=", "--ppid", str(sim.pid)])
        (guest,) = set(groups.split())
        os.killpg(int(guest), signal.SIGKILL)
        with pytest.raises(netlapse.EngineError, match=r"host a.*killed by signal 9"):
            sim["a"].run("true")


def test_an_engine_that_says_nothing_is_given_up(monkeypatch, tmp_path):
    mute = tmp_path / "mute"
    mute.write_text("#!/bin/sh\nexec sleep 1000\n")
    mute.chmod(0o755)
    monkeypatch.setenv("NETLAPSE", str(mute))
    with pytest.raises(netlapse.EngineError, match="did not answer"):
        Simulation(trio(), wall_timeout=0.05)


def run_pytest(folder, *arguments):
    env = {"PYTHONPATH": str(ROOT / "python"), "PYTHONDONTWRITEBYTECODE": "1"}
    env |= {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_PLUGINS": "netlapse.pytest_plugin"}
    # Where CI is set, pytest's short summary would print each failure's text a second time.
    own = ["-p", "no:cacheprovider", "-rN", "-c", os.devnull, f"--rootdir={folder}"]
    command = [sys.executable, "-m", "pytest", *own, f"--basetemp={folder}/base", *arguments]
    options = {"capture_output": True, "text": True, "timeout": HANG_SECONDS}
    return subprocess.run(command, cwd=folder, env=os.environ | env, **options).stdout


def test_the_etcd_example(tmp_path):
    require("etcd", "etcdctl")
    example = EXAMPLES / "pytest/test_etcd.py"
    assert len(example.read_text().splitlines()) < 25
    assert " 1 passed" in run_pytest(tmp_path, example)


FAILING = """
def test_luck(simulate):
    drawn = simulate({"hosts": {"a": {}}})["a"].run("od -N8 -An -tx8 /dev/urandom").stdout
    raise Exception("drew" + drawn)

def test_daemon(simulate):
    simulate({"hosts": {"a": {"run": [{"cmd": "exit 7", "daemon": True}]}}}).run_for(1)
"""


@pytest.mark.parametrize("flag", ["--netlapse-seed=random", "--netlapse-seeds=2"])
def test_a_failure_says_how_to_repeat_it(tmp_path, flag):
    (tmp_path / "test_it.py").write_text(FAILING)
    first = run_pytest(tmp_path, "test_it.py", flag)
    assert "a.1 exited with status 7" in first
    failure = r"Exception: drew (\w+).*?^seed (\d+),.*?^repeat with: pytest (.*?)$"
    *_, (drawn, seed, again) = re.findall(failure, first, re.M | re.S)
    *_, packing = re.findall(r"^pack it for another machine: netlapse (.*)$", first, re.M)
    Lab(tmp_path).netlapse(*shlex.split(packing))
    assert [*tmp_path.glob("*.pack")]
    repeated = run_pytest(tmp_path, *shlex.split(again))
    assert re.findall(failure, repeated, re.M | re.S) == [(drawn, seed, again)]


def test_the_explore_fixture_fails_with_a_scenario_that_repeats(tmp_path):
    (tmp_path / "test_it.py").write_text(
        f"def test_it(explore):\n    explore({fragile()}, runs=50)\n"
    )
    (again,) = re.findall(r"^repeat with: netlapse (.*)$", run_pytest(tmp_path, "test_it.py"), re.M)
    assert (
        "a.s exited with status 3" in Lab(tmp_path).netlapse(*shlex.split(again), status=1).stderr
    )
