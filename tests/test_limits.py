"""Runs within an ordinary user's rights and limits, and refusals beyond them."""

import os
import shutil
import tempfile
from pathlib import Path

import pytest

from tests.scenarios import host, pair, python, script
from tests.support import NETLAPSE, Lab, Running, require, wait_until


def test_no_capability_is_needed(lab):
    require("setpriv", "ping", "nft")
    drop = ["setpriv", "--no-new-privs", "--inh-caps=-all"]
    if os.geteuid() == 0:
        drop += ["--reuid=65534", "--regid=65534", "--clear-groups"]
    no_capabilities = ["sh", "-c", r'grep -q "^CapEff:\s0*$" /proc/self/status && exec "$@"', "-"]
    commands = """
        nft add table inet mine; mount -t tmpfs none /mnt
        for folder in /root /etc /out; do id -u > $folder/made; cat $folder/made; done
        ping -c 2 b
    """
    # pytest's own folders are closed to other users.
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        binary = shutil.copy(NETLAPSE, folder)
        kernel = shutil.copy(lab.netlapse("kernel").stdout.strip(), folder)
        scenario = Lab(folder).write(pair(host(script(commands))))
        for path in (folder, binary, kernel, scenario):
            os.chmod(path, 0o777)
        command = [*drop, *no_capabilities, binary, "run", scenario]
        env = {"NETLAPSE_KERNEL": kernel}
        output = Running(command, folder, folder / "scenario.out", env).finish().output("a")
    assert output.startswith("0\n0\n0\n")
    assert "2 received" in output


def test_a_process_may_touch_more_places_than_the_host_allows_mappings(lab, program):
    assert lab.shell([program("scatter.c"), "scattered"], memory="6GiB") == "ok\n"


@pytest.mark.parametrize("count", [600, 4500])
def test_a_process_may_map_thousands_of_the_machines_files(lab, count):
    for number in range(count):
        (lab.folder / str(number)).write_text("x")
    source = f"""
        import mmap, resource
        resource.setrlimit(resource.RLIMIT_NOFILE, (9999, 9999))
        files = map(open, map(str, range({count})))
        maps = [mmap.mmap(it.fileno(), 1, prot=mmap.PROT_READ) for it in files]
        print(sum(it[:] == b"x" for it in maps + maps))
    """
    assert lab.shell(python(source)) == f"{2 * count}\n"


def test_a_host_may_hold_hundreds_of_processes(lab):
    commands = "for i in $(seq 300); do (sleep 5; echo $i) & done; wait"
    assert sorted(map(int, lab.shell(commands).split())) == list(range(1, 301))


def test_many_hosts_need_few_open_files(lab):
    require("prlimit")
    scenario = {"hosts": {"node": host("echo {{i}}", count=300)}}
    result = lab.run(scenario, wrapper=["prlimit", "--nofile=256"])
    assert result.output("node300") == "300\n"


@pytest.mark.parametrize(
    ("limit", "name"),
    [
        ("--nproc=2000", "ulimit -u"),
        ("--nofile=32", "ulimit -n"),
        (f"--as={8 << 30}", "ulimit -v"),
        (f"--fsize={1 << 30}", "ulimit -f"),
    ],
)
def test_a_scenario_beyond_a_limit_is_refused_with_its_name(lab, limit, name):
    require("prlimit")
    count = 2000 if "nproc" in limit else 1
    scenario = {"hosts": {"node": host("true", count=count, memory="16GiB")}}
    result = lab.run(scenario, wrapper=["prlimit", limit], status=3)
    assert name in result.stderr
    assert result.summary["virtual_seconds"] == 0


def test_a_scenario_beyond_the_machines_memory_is_refused(lab):
    # Each size of `memory` needs a template of its own, so this would take half a terabyte.
    node = {"count": 15_000, "memory": {"from": "64MiB", "step": "1MiB"}}
    result = lab.run({"hosts": {"node": node}}, status=3)
    assert "MiB of memory" in result.stderr
    assert result.summary["virtual_seconds"] == 0


def test_a_run_that_outgrows_the_machines_memory_stops_cleanly(lab):
    require("unshare")
    info = lab.folder / "meminfo"
    info.write_text("MemAvailable: 8000000 kB\n")
    shown = ["sh", "-c", f'mount --bind {info} /proc/meminfo && exec "$@"', "sh"]
    scenario = {"until": "1h", "hosts": {"a": host("echo kept; sleep 3000")}}
    running = lab.start(scenario, "--pace=1", wrapper=["unshare", "-Urm", *shown])
    output = running.out / "hosts/a/1.stdout"
    wait_until(lambda: running.child.poll() is not None or (output.exists() and output.read_text()))
    info.write_text("MemAvailable: 2048 kB\n")
    result = running.finish(3)
    assert "lack of memory: 2 MiB is left of this machine's available memory" in result.stderr
    assert result.output("a", "1") == "kept\n" and result.summary["virtual_seconds"] > 0


def test_the_limit_on_hosts_is_one_for_each_process(lab):
    result = lab.run("{until: 1s, hosts: {n: {count: 50001}}}", status=2)
    assert "50001 hosts, and the limit is 50000 for one process" in result.stderr
