"""`netlapse memory --pid` and `--match`, on child processes with planted sharing."""

import contextlib
import json
import os
import signal
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import pytest

from tests.ranks import MPIRUN, NETLAPSE_MPI, launch
from tests.support import PROGRAMS, require

PAGE = 4096


class Holder:
    """A process that holds a page for each label."""

    def __init__(self, child, labels):
        self.child = child
        self.labels = labels
        self.pid = str(child.pid)
        self.address = int(child.stdout.readline())

    def stop(self):
        """Freezes it, so that all of its memory stays as it is."""
        self.child.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, self.child.pid, os.WSTOPPED)

    def resident_pages(self):
        rollup = Path(f"/proc/{self.pid}/smaps_rollup").read_text()
        return int(rollup.split("Rss:")[1].split()[0]) * 1024 // PAGE


@pytest.fixture
def hold():
    with contextlib.ExitStack() as stack:

        def start(labels, **env):
            command = [sys.executable, PROGRAMS / "planted.py", *labels]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            child = stack.enter_context(subprocess.Popen(command, env=os.environ | env, **pipes))
            stack.callback(child.kill)
            return Holder(child, labels)

        yield start


def memory(lab, holders, *flags):
    pids = [holder.pid for holder in holders]
    return json.loads(lab.netlapse("memory", "--pid", *pids, "--json", *flags).stdout)


def counted(report, copies, hosts):
    """The hashes with exactly these counts."""
    return [it["hash"] for it in report["copied"] if (it["copies"], it["hosts"]) == (copies, hosts)]


def labels(name, count):
    return [f"{name}{index}" for index in range(count)]


@pytest.fixture
def trio(hold):
    """Five pages have 37 copies on three hosts, and seven have 23 on one.

    The interpreter's own pages, which are in the totals too, repeat in no such way.
    """
    common, own = labels("common", 5), labels("own", 7)
    holders = [hold(common * 30), hold(common * 4 + own * 23), hold(common * 3)]
    for holder in holders:
        holder.stop()
    return holders


def test_planted_pages_are_counted_and_located_exactly(lab, trio):
    report = memory(lab, trio, "--copies", 20)
    assert (len(counted(report, 37, 3)), len(counted(report, 23, 1))) == (5, 7)
    assert report["at_least"]["copies"] == len(report["copied"])
    assert report["at_least"]["hosts"] == 0

    planted = defaultdict(set)
    for holder in trio:
        for index, label in enumerate(holder.labels):
            planted[label].add((holder.pid, holder.address + index * PAGE))
    for wanted in counted(report, 37, 3)[0], counted(report, 23, 1)[0]:
        places = memory(lab, trio, "--page", wanted)["places"]
        assert {(it["host"], it["address"]) for it in places} in planted.values()


def test_the_totals_agree_with_the_list_and_count_only_resident_pages(lab, trio):
    before = [holder.resident_pages() for holder in trio]
    report = memory(lab, trio, "--copies", 1)
    assert report["pages"] == sum(it["copies"] for it in report["copied"])
    assert report["distinct_within_hosts"] == sum(it["hosts"] for it in report["copied"])
    assert report["distinct"] == len(report["copied"])
    assert report["ratio_overall"] == pytest.approx(report["distinct"] / report["pages"])
    assert 0 < report["pages"] <= sum(before)
    # Reading the untouched gibibyte would have made it resident.
    assert all(it.resident_pages() <= pages for it, pages in zip(trio, before, strict=True))


def test_smaller_blocks_split_each_page(lab, trio):
    report = memory(lab, trio, "--copies", 20, "--block-size", "1KiB")
    assert report["block_size"] == 1024
    assert (len(counted(report, 37, 3)), len(counted(report, 23, 1))) == (20, 28)


def test_writable_leaves_out_read_only_pages(lab, hold):
    holder = hold(["same"] * 41)
    assert len(counted(memory(lab, [holder], "--writable", "--copies", 41), 41, 1)) == 1
    print(file=holder.child.stdin, flush=True)
    assert holder.child.stdout.readline() == "read-only\n"
    assert counted(memory(lab, [holder], "--writable", "--copies", 41), 41, 1) == []
    assert len(counted(memory(lab, [holder], "--copies", 41), 41, 1)) == 1


def test_a_series_takes_as_many_samples_as_asked(lab, trio):
    samples = memory(lab, trio, "--writable", "--every", "1ms", "--count", 3)["samples"]
    assert [it["changed"] for it in samples] == [None, 0, 0]
    assert len({it["distinct"] for it in samples}) == 1


def test_a_series_follows_processes_until_all_have_ended(lab, hold):
    holders = [hold([]), hold([])]
    running = lab.spawn("memory", "--pid", *(it.pid for it in holders), "--every", "10ms")
    hosts = (line.split()[1] for line in running.child.stdout)
    assert [next(hosts), next(hosts)] == ["hosts", "2"]
    holders[0].child.kill()
    assert "1" in hosts
    holders[1].child.kill()
    stderr = running.finish().stderr
    assert all(f"process {it.pid} has ended" in stderr for it in holders)


def test_ctrl_c_ends_a_series_with_its_closing_lines(lab, hold):
    running = lab.spawn("memory", "--pid", hold([]).pid, "--every", "1h")
    assert "distinct" in running.child.stdout.readline()
    running.child.send_signal(signal.SIGINT)
    assert "is distinct" in running.finish(130).stdout


def test_a_process_that_has_ended_is_a_usage_error(lab, hold):
    holder = hold([])
    holder.child.kill()
    os.waitid(os.P_PID, holder.child.pid, os.WEXITED | os.WNOWAIT)
    stderr = lab.netlapse("memory", "--pid", holder.pid, status=2).stderr
    assert f"process {holder.pid} does not exist, has ended" in stderr


def test_a_lack_of_rights_is_explained(lab, hold):
    holder = hold([], PRIVATE="1")
    wrapper = [require("setpriv"), "--bounding-set=-sys_ptrace"] if os.geteuid() == 0 else []
    stderr = lab.netlapse("memory", "--pid", holder.pid, status=3, wrapper=wrapper).stderr
    assert f"not allowed to read the memory of process {holder.pid}" in stderr
    assert "ptrace_scope" in stderr


def on_ranks(lab, *flags, status=0):
    command = [*MPIRUN, "-np", 3, NETLAPSE_MPI, "memory", *flags]
    return launch(lab, command, "none").finish(status)


def test_ranks_find_matching_processes_and_agree_with_one_index(lab, hold):
    mark = f"mark-{os.getpid()}"
    holders = [hold([mark, *labels]) for labels in ("aab", "bc", "bcd", "e")]
    for holder in holders:
        holder.stop()
    # Among the other pages is the kernel's clock, which goes on.
    single = memory(lab, holders, "--writable", "--copies", "3")
    flags = ["--match", f"planted.py {mark}", "--json", "--writable", "--copies", "3"]
    for result in (on_ranks(lab, *flags), lab.netlapse("memory", *flags)):
        found = json.loads(result.stdout)
        for host in found["hosts"]:
            machine, host["name"] = host["name"].split(":")
            assert machine == os.uname().nodename
        assert found == single


def test_a_series_over_ranks_ends_with_its_processes(lab, hold):
    mark = f"series-{os.getpid()}"
    holder = hold([mark])
    command = [*MPIRUN, "-np", 2, NETLAPSE_MPI, "memory", "--match", mark, "--every", "50ms"]
    running = launch(lab, command, "none")
    assert "changed" in running.child.stdout.readline()
    holder.child.kill()
    assert "is distinct" in running.finish().stdout
    assert "no process matches" in on_ranks(lab, "--match", mark, status=2).stderr
    assert "unclosed group" in lab.netlapse("memory", "--match", "(", status=2).stderr
