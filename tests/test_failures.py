"""Runs that go wrong say why, keep their output so far, and leave nothing behind."""

import os
import signal
from pathlib import Path

import pytest

from tests.scenarios import host, pair, script
from tests.support import require, wait_until


def session(running):
    """The live processes in the session that the test gave to netlapse, oldest first."""
    members = []
    for path in Path("/proc").glob("[0-9]*/stat"):
        try:
            fields = path.read_text().rpartition(")")[2].split()
        except OSError:
            continue
        state, leader, born = fields[0], int(fields[3]), int(fields[19])
        if leader == running.child.pid and state not in "ZX":
            members.append((born, int(path.parent.name)))
    return [pid for _, pid in sorted(members)]


def guests(running):
    return [pid for pid in session(running) if pid != running.child.pid]


WORK = {"sleeping": "while sleep 1; do echo >&2; done", "spinning": "while :; do :; done"}
sleeping_or_spinning = pytest.mark.parametrize("endless", WORK, indirect=True)


@pytest.fixture
def endless(lab, request):
    """A run of host `web` that is under way and would last for days. It must leave nothing."""
    scratch = lab.folder / "scratch"
    scratch.mkdir()
    work = WORK[getattr(request, "param", "sleeping")]
    loop = f"echo so far; sleep 60; : > /out/begun; {work}"
    scenario = {"until": "36500d", "hosts": {"web": host(loop)}}
    running = lab.start(scenario, env={"TMPDIR": str(scratch)})
    begun = running.out / "hosts/web/files/begun"
    wait_until(lambda: begun.exists() or running.child.poll() is not None)
    assert guests(running), running.finish(None).describe()
    yield running
    wait_until(lambda: not session(running))
    assert os.listdir(scratch) == []


@sleeping_or_spinning
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=["SIGINT", "SIGTERM"])
def test_an_interrupt_writes_the_summary_and_exits_130(endless, number):
    # A terminal signals the whole foreground group.
    os.killpg(endless.child.pid, number)
    result = endless.finish(130)
    assert session(endless) == []
    assert result.summary["ending"] == "interrupted"
    assert result.summary["virtual_seconds"] > 0
    assert result.output("web") == "so far\n"


@sleeping_or_spinning
def test_kill_9_leaves_no_guest_and_a_folder_that_can_be_reused(lab, endless):
    endless.child.kill()
    endless.finish(-signal.SIGKILL)
    assert lab.run({"hosts": {"a": host("echo again")}}, out=endless.out).output("a") == "again\n"


@sleeping_or_spinning
def test_a_killed_guest_is_named(endless):
    os.kill(guests(endless)[0], signal.SIGKILL)
    result = endless.finish(3)
    assert result.stderr.count("error:") == 1
    assert "host web" in result.stderr and "killed" in result.stderr
    assert result.output("web") == "so far\n"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL], ids=["SIGINT", "SIGKILL"])
def test_a_signal_among_starting_hosts_leaves_none(lab, number):
    node = host(WORK["sleeping"], count=100)
    running = lab.start({"until": "36500d", "hosts": {"node": node}})
    wait_until(lambda: len(guests(running)) > 5 or running.child.poll() is not None)
    running.child.send_signal(number)
    running.finish(130 if number == signal.SIGINT else -number)
    wait_until(lambda: not session(running))


def test_a_folder_in_use_is_refused(lab, endless):
    assert "another run" in lab.run({"hosts": ["a"]}, out=endless.out, status=2).stderr
    endless.child.terminate()
    endless.finish(130)


def test_a_run_uses_neither_kvm_nor_dev_shm(endless):
    used = ""
    for pid in session(endless):
        folder = Path("/proc", str(pid))
        try:
            used += (folder / "maps").read_text()
            used += "\n".join(map(os.readlink, (folder / "fd").iterdir()))
        except (FileNotFoundError, ProcessLookupError):
            continue
    endless.child.terminate()
    endless.finish(130)
    assert "memfd:" in used
    assert "/dev/shm" not in used and "/dev/kvm" not in used


def test_a_finished_run_leaves_no_process(lab):
    running = lab.start(pair(host("sleep 100 & sleep 1"), host({"cmd": "cat", "daemon": True})))
    running.finish()
    assert session(running) == []


@pytest.mark.parametrize("cmd", ["no-such-tool -x", ["no-such-tool", "-x"]], ids=["shell", "argv"])
def test_a_missing_program_is_named_with_its_host(lab, cmd):
    result = lab.run({"hosts": {"web": host(cmd, "echo fine")}}, status=1)
    assert result.stderr.count("error:") == 1
    assert "web.1" in result.stderr and "no-such-tool" in result.stderr
    assert result.output("web", 2) == "fine\n"


def test_a_guest_out_of_memory_is_named(lab):
    web = host("echo so far", {"cmd": "tail /dev/zero", "at": "1s"}, memory="64MiB")
    result = lab.run({"hosts": {"web": web}}, status=1)
    assert result.stderr.count("error:") == 1
    assert "web.2" in result.stderr and "out of memory" in result.stderr
    assert result.process("web", "2")["signal"] == "SIGKILL"
    assert result.output("web") == "so far\n"


def test_a_kernel_panic_is_named(lab):
    web = host("echo so far; tail /dev/zero", memory="64MiB", sysctl={"vm.panic_on_oom": 1})
    result = lab.run({"hosts": {"web": web, "other": host("sleep 100")}}, status=3)
    assert result.stderr.count("error:") == 1
    assert "host web" in result.stderr and "panic_on_oom" in result.stderr
    assert "Kernel panic" in (result.out / "hosts/web/kernel.log").read_text()
    assert result.output("web") == "so far\n"


@pytest.mark.parametrize("target", ["", "> /out/flood"], ids=["stdout", "out"])
def test_the_output_limit_stops_a_flood(lab, target):
    web = host(f"echo so far >&2; head -c 50M /dev/zero {target}")
    result = lab.run({"output_limit": "1MiB", "hosts": {"web": web}}, status=3)
    assert "host web" in result.stderr and "output_limit" in result.stderr
    assert result.errors("web") == "so far\n"
    assert sum(path.stat().st_size for path in result.out.rglob("*")) < 4 << 20


def through_a_mapping(step):
    source = (
        "import mmap; f = open('f', 'w+b'); f.truncate(50 << 20); m = mmap.mmap(f.fileno(), 0); "
        f"m[::-{step}] = bytes(len(m) // {step}); m[::-{step}] = bytes(len(m) // {step})"
    )
    return f'python3 -Sc "{source}"'


def within_a_mebibyte(lab, commands, status, **more):
    hosts = {"web": host(script(f"cd /out; {commands}"))}
    result = lab.run({"output_limit": "1MiB", "hosts": hosts, **more}, status=status)
    assert ("`output_limit` under /out" in result.stderr) == (status == 3)
    inodes = {it.st_ino: it.st_blocks for it in map(os.lstat, result.files("web").rglob("*"))}
    # A file system adds blocks of its own to a scattered file.
    assert sum(inodes.values()) * 512 <= (1 << 20) + (64 << 10)


TOO_MUCH = {
    "mapping": through_a_mapping(4096),
    "scattered_mapping": through_a_mapping(65536),
    "into_a_hole": "truncate -s 50M f; dd if=/dev/zero of=f bs=1M count=2 seek=9 conv=notrunc",
    "fallocate": "fallocate -l 2M f",
    "folders": "mkdir $(seq 300)",
    "empty_files": "touch $(seq 300)",
    "symbolic_links": "ln -s $(seq -f /%g 300) .",
    "hard_links": "touch f; for i in $(seq 300); do ln f $i; done",
    "deleted_but_open": "exec 3> f; rm f; head -c 600K /dev/zero >&3; head -c 600K /dev/zero > g",
    "remounted": "mount -t hostout -o limit=99999999 none /mnt; head -c 2M /dev/zero > /mnt/f",
}

TEN_TIMES = "for i in $(seq 10); do head -c 400K /dev/zero > f; {}; done"
LITTLE_ENOUGH = {
    "exactly": "head -c 1M /dev/zero > f",
    "deleted": TEN_TIMES.format("ln f g; mkdir $(seq 99); rm -r *"),
    "truncated": TEN_TIMES.format("echo | dd of=f bs=1M seek=7; truncate -s 5 f"),
    "replaced": TEN_TIMES.format("mv f g"),
    "overwritten": TEN_TIMES.format("dd if=f of=g bs=1M seek=3 conv=notrunc"),
    "sparse": through_a_mapping(1 << 20),
}


@pytest.mark.parametrize("commands", TOO_MUCH.values(), ids=TOO_MUCH)
def test_the_output_limit_counts_blocks_however_they_are_made(lab, commands):
    within_a_mebibyte(lab, commands, 3)


@pytest.mark.parametrize("commands", LITTLE_ENOUGH.values(), ids=LITTLE_ENOUGH)
def test_the_output_limit_counts_only_what_is_held(lab, commands):
    within_a_mebibyte(lab, commands, 0)


@pytest.mark.parametrize(("redirect", "status"), [(">>", 3), (">", 0)])
def test_the_output_limit_outlasts_a_reboot(lab, redirect, status):
    commands = f"truncate -s 50M sparse; head -c 600K /dev/zero {redirect} f; sleep 2"
    events = [{"at": "1s", "crash": "web"}, {"at": "1500ms", "boot": "web"}]
    within_a_mebibyte(lab, commands, status, events=events)


def test_a_full_disk_stops_the_run(endless):
    # Mounting a small disk would take privileges. Writes to /dev/full fail in the same way.
    full = endless.out / "full"
    full.symlink_to("/dev/full")
    stderr = endless.out / "hosts/web/1.stderr"
    full.replace(stderr)
    try:
        result = endless.finish(3)
    finally:
        stderr.unlink()
    assert result.stderr.count("error:") == 1
    assert "web" in result.stderr and "No space left" in result.stderr
    assert result.output("web") == "so far\n"
    assert result.summary["ending"] == "failed"


def test_a_write_under_out_that_the_machine_refuses_stops_the_run(lab):
    require("prlimit")
    web = host("echo so far; dd if=/dev/zero of=/out/big bs=1M count=1 seek=3000")
    limit = ["prlimit", f"--fsize={2 << 30}"]
    result = lab.run({"hosts": {"web": web}}, wrapper=limit, status=3)
    assert result.stderr.count("error:") == 1
    assert "host web" in result.stderr and "/out/big" in result.stderr
    assert result.output("web") == "so far\n"
