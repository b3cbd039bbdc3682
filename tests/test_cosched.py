"""`netlapse cosched`, its bindings, and the simulations that it is measured on."""

import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from bench.cosched import MPI_ENVIRONMENT, build
from tests.support import EXAMPLES, HANG_SECONDS, NETLAPSE, ROOT, require, wait_until

ENVIRONMENT = os.environ | MPI_ENVIRONMENT | {"PYTHONPATH": str(ROOT / "python")}
CPUS = len(os.sched_getaffinity(0))
COSCHED = (NETLAPSE, "cosched")
# Each turns off one way for a process to lose its core, so that a test can rely on another.
NO_COUNTER = ("--threshold", 10**18)
NO_WATCHDOG = ("--patience", "100h")
EXACT = ("--cores", 1, "--slice", "0s", *NO_COUNTER, *NO_WATCHDOG)
STEPS = [now for step in range(1, 6) for now in range(step, 61, step)]


def run(*argv, status=0, **variables):
    options = {"capture_output": True, "text": True, "timeout": HANG_SECONDS}
    done = subprocess.run(list(map(str, argv)), env=ENVIRONMENT | variables, **options)
    assert done.returncode == status, done.stdout + done.stderr
    return done


def start(*argv):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    return subprocess.Popen(list(map(str, argv)), text=True, **pipes)


def stat(done, name):
    return int(re.search(rf"(\d+) {name}", done.stderr)[1])


def numbers(done):
    return list(map(int, done.stdout.split()))


@pytest.fixture
def workers(program):
    return program("cosched.c", f"-I{ROOT}/crates/cosched/include")


@pytest.fixture(scope="module")
def pdes(tmp_path_factory):
    require("mpicc", "mpirun")
    return build(tmp_path_factory.mktemp("pdes"))


def test_the_least_time_runs_first(workers):
    done = run(*COSCHED, *EXACT, "--stats", "--", workers, "order")
    assert numbers(done) == sorted(STEPS)
    assert stat(done, "members") == 5


def test_without_the_scheduler_the_calls_do_nothing(workers):
    assert sorted(numbers(run(workers, "order"))) == sorted(STEPS)
    run(sys.executable, "-c", "from netlapse.cosched import *; publish(1); leave()")


def test_a_process_that_dies_releases_its_core(workers):
    done = run(*COSCHED, *EXACT, "--", workers, "die")
    assert numbers(done) == sorted(STEPS[:30] + STEPS[60:])


@pytest.mark.parametrize("threshold", [(), ("--threshold", 10)])
def test_the_counter_lets_a_process_ahead_answer(workers, threshold):
    done = run(*COSCHED, "--cores", 1, *threshold, *NO_WATCHDOG, "--stats", workers, "publish")
    assert stat(done, "by the counter") >= 1


def test_a_process_that_polls_hands_its_core_over(workers):
    done = run(*COSCHED, *EXACT, "--", workers, "yield")
    assert f"answered on {CPUS} CPUs" in done.stdout


@pytest.mark.parametrize("cores", sorted({1, min(2, CPUS)}))
@pytest.mark.parametrize("mode", ["ring", "ring-block", "ring-die"])
def test_processes_that_poll_side_by_side_get_through(workers, mode, cores):
    done = run(*COSCHED, "--cores", cores, "--", workers, mode)
    lost = range(30, 60, 5) if mode == "ring-die" else []
    assert numbers(done) == [now for now in range(60) if now not in lost]


@pytest.mark.parametrize("mode", ["spin", "block"])
def test_a_silent_process_loses_its_core(workers, mode):
    done = run(*COSCHED, "--cores", 1, *NO_COUNTER, "--stats", "--", workers, mode)
    assert stat(done, "revoked") >= 1


def test_nobody_waits_for_a_scheduler_that_was_killed(workers):
    with start(*COSCHED, *EXACT, "--", workers, "block") as scheduler:
        waiter = Path(f"/proc/{int(scheduler.stdout.readline())}/stat")
        wait_until(lambda: ") S " in waiter.read_text())
        scheduler.kill()
        assert scheduler.stdout.read() == f"answered on {CPUS} CPUs\n"


def test_processes_that_poll_outlive_the_scheduler(workers):
    with start(*COSCHED, "--cores", 1, "--", workers, "ring-input") as scheduler:
        assert [int(scheduler.stdout.readline()) for _ in range(30)] == list(range(30))
        scheduler.kill()
        scheduler.wait()
        scheduler.stdin.close()
        assert list(map(int, scheduler.stdout)) == list(range(30, 60))


def test_python_threads_run_in_order():
    script = """
import os, threading
from netlapse import cosched
joined = []
def count(step):
    cosched.publish(0)
    joined.append(step)
    while len(joined) < 5:
        cosched.publish(0)
    for now in range(step, 61, step):
        cosched.publish(now)
        os.write(1, b"%d " % now)
    cosched.leave()
threads = [threading.Thread(target=count, args=[step]) for step in range(1, 6)]
for thread in threads: thread.start()
for thread in threads: thread.join()
"""
    assert numbers(run(*COSCHED, *EXACT, "--", sys.executable, "-c", script)) == sorted(STEPS)


@pytest.mark.parametrize(("script", "status"), [("exit 0", 0), ("exit 7", 7), ("kill -9 $$", 137)])
def test_the_exit_status_passes_through(script, status):
    done = run(*COSCHED, "--", "sh", "-c", script, status=status)
    assert ("no process published" in done.stderr) == (status == 0)


def test_a_signal_reaches_the_command():
    with start(*COSCHED, "--", "sh", "-c", "echo up; exec sleep 1000") as scheduler:
        scheduler.stdout.readline()
        scheduler.terminate()
        assert scheduler.wait() == 128 + signal.SIGTERM


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--cores", 0, "true"], f"must be from 1 to {CPUS}"),
        (["--cores", CPUS + 1, "true"], f"must be from 1 to {CPUS}"),
        (["--slice", 5, "true"], "--slice"),
        (["--", "./absent"], "cannot run ./absent"),
        ([], "<CMD>"),
    ],
)
def test_bad_usage(arguments, message):
    assert message in run(*COSCHED, *arguments, status=2).stderr


def test_what_the_command_leaves_behind_still_starts_cleanly(workers):
    script = 'printf "%s\\n" "$LD_PRELOAD" "$NETLAPSE_COSCHED"'
    library, board = run(*COSCHED, "--", "sh", "-c", script).stdout.splitlines()
    done = run(workers, "order", LD_PRELOAD=library, NETLAPSE_COSCHED=board)
    assert (sorted(numbers(done)), done.stderr) == (sorted(STEPS), "")


def test_a_damaged_library_is_replaced(workers, tmp_path):
    run(*COSCHED, "true", NETLAPSE_CACHE=str(tmp_path / "cache"))
    (library,) = (tmp_path / "cache/cosched").iterdir()
    library.write_bytes(b"damaged")
    done = run(*COSCHED, *EXACT, workers, "order", NETLAPSE_CACHE=str(tmp_path / "cache"))
    assert numbers(done) == sorted(STEPS)


@pytest.mark.parametrize(("name", "message"), [("a b", "no space"), ("file", "Not a directory")])
def test_an_unusable_cache(tmp_path, name, message):
    (tmp_path / "file").touch()
    done = run(*COSCHED, "true", status=3, NETLAPSE_CACHE=str(tmp_path / name))
    assert message in done.stderr and "set NETLAPSE_CACHE" in done.stderr


def test_a_process_in_another_pid_namespace_runs_as_usual(workers):
    unshare = (require("unshare"), "--user", "--map-current-user", "--pid", "--fork")
    if subprocess.run([*unshare, "true"], capture_output=True).returncode:
        pytest.skip("this machine allows no PID namespace")
    done = run(*COSCHED, "--stats", "--", *unshare, workers, "order")
    assert (sorted(numbers(done)), stat(done, "members")) == (sorted(STEPS), 0)


def test_the_printed_header_is_strict_c_and_cpp(tmp_path):
    source = tmp_path / "header.c"
    source.write_text(
        run(*COSCHED, "--header").stdout + "void f(void) { netlapse_cosched_leave(); }"
    )
    strict = ("-fsyntax-only", "-Wall", "-Wextra", "-pedantic", "-Werror", source)
    run(require("gcc"), "-std=c99", *strict)
    run(require("g++"), *strict)


@pytest.mark.parametrize(
    ("method", "options"), [("conservative", []), ("optimistic", []), ("optimistic", ["--warm"])]
)
@pytest.mark.parametrize(
    ("model", "flags"),
    [
        ("phold", ["--end", 3, "--lookahead", 0.1]),
        ("disease", ["--end", 8, "--locality", 50]),
        ("road", ["--end", 60]),
    ],
)
def test_a_model_gives_its_sequential_result(pdes, model, flags, method, options):
    expected = json.loads(run(pdes, model, "sequential", "--regions", 5, *flags).stdout)
    done = run(*COSCHED, *options, "--", "mpirun", "-np", 5, pdes, model, method, *flags)
    got = json.loads(done.stdout)
    assert expected["events"] > 10_000
    assert (got["events"], got["checksum"]) == (expected["events"], expected["checksum"])


def test_mpirun_takes_more_ranks_than_cores():
    require("mpirun")
    ranks = os.cpu_count() + 6
    done = run(*COSCHED, "--", "mpirun", "-np", ranks, "printenv", "OMPI_COMM_WORLD_RANK")
    assert sorted(numbers(done)) == list(range(ranks))


def test_rollback_restores_the_sequential_result(pdes):
    # With one batch for the whole run, each rank has ended before it reads its first message.
    flags = ("--end", 2, "--lookahead", 0.1, "--locality", 50, "--regions", 2, "--batch", 10**6)
    expected = json.loads(run(pdes, "phold", "sequential", *flags).stdout)
    got = json.loads(run(*COSCHED, "mpirun", "-np", 2, pdes, "phold", "optimistic", *flags).stdout)
    assert got["undone"] > 1000
    assert (got["events"], got["checksum"]) == (expected["events"], expected["checksum"])


def test_ranks_that_spin_inside_mpi_get_through(pdes):
    # Without a slot each, ranks of Open MPI 5 yield whatever they are told.
    slots = ("--host", "localhost:3", "--bind-to", "none")
    mpirun = ("mpirun", *slots, "--mca", "mpi_yield_when_idle", 0, "-np", 3)
    flags = ("--end", 2, "--regions", 3)
    expected = json.loads(run(pdes, "phold", "sequential", *flags).stdout)
    done = run(*COSCHED, "--cores", 1, "--stats", *mpirun, pdes, "phold", "conservative", *flags)
    assert json.loads(done.stdout)["checksum"] == expected["checksum"]
    assert stat(done, "revoked") >= 1


def test_simulus_gives_its_sequential_result():
    example = (sys.executable, EXAMPLES / "cosched/phold.py")
    expected = run(*example).stdout
    done = run(*COSCHED, "--stats", "--", require("mpirun"), "-np", 4, *example, "--mpi")
    assert int(expected.split()[0]) > 10_000
    assert (done.stdout, stat(done, "members")) == (expected, 4)
