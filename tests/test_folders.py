"""What becomes of an output folder that is used again."""

import collections
import json
import os
import re
import shutil
import signal
import subprocess

import pytest

from tests import ranks
from tests.scenarios import host, pair, python
from tests.support import require, wait_until

OLD = pair(host({"name": "early", "cmd": "sleep 2; echo result > /out/r"})) | {"seed": 11}
NEW = {"seed": 22, "hosts": {"a": host("echo new")}}
BAD = {"hosts": {"a": host("true", sysctl={"net.ipv4.tcp_congestion_contrl": "bbr"})}}
# No host, so a run takes no time.
QUEUE = {
    "seed": 33,
    "until": "10ms",
    "routers": ["p", "q"],
    "links": [{"between": ["p", "q"], "name": "line", "pcap": True}],
    "traffic": {"load": {"from": "p", "to": "q", "rate": "10kbit"}},
}
NOTES = [
    "notes.txt",
    "plots/first.svg",
    "hosts/notes.txt",
    "hosts/a/early-copy.stdout",
    "hosts/b/notes.txt",
    "hosts/a.bak/files/r",
    "pcap/filtered.pcapng",
]


def files(folder):
    """The bytes of each file, also behind links."""
    paths = (
        os.path.join(top, it) for top, _, own in os.walk(folder, followlinks=True) for it in own
    )
    return {os.path.relpath(it, folder): read(it) for it in paths if os.path.exists(it)}


def read(path):
    with open(path, "rb") as file:
        return file.read()


def annotate(folder, names=NOTES):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(name)
    return {name: name.encode() for name in names}


def seed(folder):
    return json.loads((folder / "summary.json").read_text())["seed"]


def beside(lab):
    return sorted(it.name for it in lab.folder.iterdir() if it.is_dir())


@pytest.fixture(scope="module")
def originals(shared_lab):
    plain = shared_lab.run(OLD, "--pcap")
    return plain.out, shared_lab.run(OLD, "--pcap", "--checkpoint-at", "1s").out


@pytest.fixture
def plain(lab, originals):
    return shutil.copytree(originals[0], lab.folder / "res")


@pytest.fixture
def saved(lab, originals):
    return shutil.copytree(originals[1], lab.folder / "res")


def command(lab, name, scenario, *flags, **options):
    """Any command that runs a scenario, into `res`."""
    file = lab.write(scenario)
    if name == "ranks":
        return ranks.spread(lab, 2, "run", file, "--place=a=1", *flags, out="res", **options)
    rest = ["a", "--", "true"] if name == "shell" else []
    return lab.netlapse(name, file, "--out", "res", *flags, *rest, out="res", **options)


every_command = pytest.mark.parametrize("name", ["run", "shell", "control", "sweep", "ranks"])


@every_command
def test_a_refused_run_changes_nothing(lab, saved, name):
    annotate(saved)
    before = files(saved), sorted(os.listdir(saved))
    result = command(lab, name, BAD, "--replace", status=2)
    assert "tcp_congestion_contrl" in result.stderr and "time zero" in result.stderr
    assert (files(saved), sorted(os.listdir(saved))) == before
    assert beside(lab) == ["res"]


@every_command
def test_checkpoints_move_aside_and_notes_stay(lab, saved, name):
    before, notes, inode = files(saved), annotate(saved), saved.stat().st_ino
    result = command(lab, name, NEW)
    assert "res-old1.out" in result.stderr and "--replace" in result.stderr
    assert files(lab.folder / "res-old1.out") == before
    assert notes.items() < files(saved).items()
    assert not (saved / "checkpoints").exists()
    # A shell that is in it stays in it.
    assert saved.stat().st_ino == inode


def test_what_was_moved_aside_resumes_and_moves_aside_in_turn(lab, saved):
    digest = json.loads((saved / "summary.json").read_text())["digest"]
    lab.run(NEW, "--checkpoint-at", "0s", out="res")
    flags = ["resume", "res-old1.out", "--out", "res", "--checkpoint-at", "1.5s"]
    assert lab.netlapse(*flags, out="res").digest == digest
    assert seed(lab.folder / "res-old2.out") == 22
    assert lab.netlapse(*flags, "--replace", out="res").stderr == ""
    assert beside(lab) == ["res", "res-old1.out", "res-old2.out"]
    assert not (saved / ".unpacked").exists()


def test_a_checkpoint_holds_the_requests_so_far_and_no_notes(lab, plain):
    notes = annotate(plain)
    (lab.folder / "requests").write_text('{"op": "run", "for": "1ms"}\n{"op": "checkpoint"}\n')
    command(lab, "control", NEW, wrapper=["sh", "-c", 'exec "$@" < requests', "sh"])
    restored = files(lab.netlapse("resume", "res", out="res-resumed.out").out)
    assert not restored.keys() & notes.keys()
    assert restored["control.jsonl"] == b'{"op": "run", "for": "1ms"}\n'


def test_what_fails_early_changes_nothing_and_says_why(lab, saved):
    before = files(saved)
    assert "/nope" in lab.run(NEW, out="res", env={"NETLAPSE_KERNEL": "/nope"}, status=3).stderr
    assert "cannot replay" in lab.run(NEW, "--replay", "res", out="res", status=2).stderr
    starved = host(memory="64MiB", sysctl={"vm.panic_on_oom": 1, "vm.min_free_kbytes": 200_000})
    assert "Out of memory" in lab.run({"hosts": {"a": starved}}, out="res", status=3).stderr
    assert files(saved) == before


def test_with_no_earlier_run_each_refusal_leaves_its_summary(lab):
    assert lab.run(BAD, out="res", status=2).summary["ending"] == "refused"
    no_kernel = {"out": "res", "env": {"NETLAPSE_KERNEL": "/nope"}, "status": 3}
    assert lab.run(NEW, **no_kernel).summary["ending"] == "failed"
    lab.run(QUEUE, out="res")
    assert lab.run(NEW, **no_kernel).summary["ok"]


@pytest.mark.parametrize("left", ["list", "summary", "neither"])
def test_only_what_a_run_wrote_is_replaced(lab, plain, left):
    """The first release left no list, and a killed run leaves no summary."""
    notes = annotate(plain, [it for it in NOTES if left != "neither" or "notes" in it])
    lists = [".written", ".left"]
    gone = {"list": [], "summary": lists, "neither": [*lists, "summary.json", "hosts/a/files/r"]}
    for name in gone[left]:
        (plain / name).unlink()
    fresh = lab.run(NEW).out
    for _ in range(2):
        assert lab.run(NEW, out="res").stderr == ""
        assert files(plain).keys() == files(fresh).keys() | notes.keys()
        assert notes.items() < files(plain).items()


def test_nothing_is_left_of_a_run_that_wrote_every_kind_of_file(lab):
    scenario = pair(host("echo > /out/x", setup=["true"], cpu="measured"))
    lab.run(scenario, "--pcap", out="res")
    lab.run(scenario, "--pcap", "--replay", "res", "--checkpoint-at", "0s", out="res")
    command(lab, "shell", scenario, "--replace")
    command(lab, "control", scenario)
    assert files(lab.run(QUEUE, out="res").out).keys() == files(lab.run(QUEUE).out).keys()
    assert not (lab.folder / "res/hosts").exists()
    assert not (lab.folder / "res-old1.out").exists()


@pytest.mark.parametrize(
    "name", ["hosts/a/files/plot.png", "hosts/a/1.stdout", "checkpoints", "control.jsonl"]
)
def test_a_file_that_cannot_stay_moves_aside_with_the_run(lab, plain, name):
    annotate(plain, [name])
    before = files(plain)
    result = lab.run(NEW, "--replace", out="res")
    assert "res-old1.out" in result.stderr
    assert files(lab.folder / "res-old1.out") == before
    assert result.output("a") == "new\n"


@pytest.mark.parametrize("how", ["killed", "copied"])
def test_a_file_under_out_is_kept_where_times_do_not_tell(lab, plain, how):
    notes = annotate(plain, ["hosts/a/files/plot.png"])
    if how == "killed":
        (plain / ".left").unlink()
        (plain / "summary.json").unlink()
    else:
        later = (plain / "hosts/a/files/plot.png").stat().st_mtime + 9
        os.utime(plain / "summary.json", (later, later))
    assert "res-old1.out" in lab.run(NEW, out="res").stderr
    assert notes.items() < files(lab.folder / "res-old1.out").items()


def test_a_run_cannot_pass_for_one_of_a_sweeps(lab):
    command(lab, "sweep", QUEUE, "--seeds", 1)
    for name in ("point1-seed1", "point1-seed2"):
        assert "within a sweep's" in lab.run(QUEUE, out=f"res/runs/{name}", status=2).stderr
    assert seed(lab.folder / "res/runs/point1-seed1") == 1


def test_runs_and_sweeps_within_stay_and_one_in_progress_is_refused(lab, plain):
    lab.netlapse("sweep", lab.write(QUEUE), "--seeds", 2, "--out", "res/sweep")
    lab.run(QUEUE, "--checkpoint-at", "1ms", out="res/hosts/v2")
    live = lab.start(QUEUE | {"until": "1d"}, "--pace", 1, out="res/a/b/live")
    wait_until((live.out / "pcap").exists)
    for name in ("run", "sweep"):
        assert "res/a/b/live" in command(lab, name, NEW, status=2).stderr
    live.child.kill()
    live.finish(-signal.SIGKILL)
    inner = [plain / "sweep", plain / "hosts/v2", live.out]
    before = [files(it) for it in inner]
    assert lab.run(NEW, out="res").stderr == ""
    assert [files(it) for it in inner] == before

    assert "a sweep's" in lab.run(NEW, "--replace", out="res/sweep", status=2).stderr
    (live.out / "exploration.json").write_text("{}")
    assert "an exploration's" in lab.run(NEW, out=live.out, status=2).stderr


def test_a_fresh_sweep_replaces_only_its_own_and_only_if_it_can_run(lab):
    out = command(lab, "sweep", QUEUE, "--seeds", 2).out
    notes = annotate(out, ["notes.txt", "runs/notes.txt", "runs/point1-seed1/pcap/mine.pcapng"])
    before = files(out)
    assert "tcp_congestion_contrl" in command(lab, "sweep", BAD, "--fresh", status=2).stderr
    assert files(out) == before
    command(lab, "sweep", NEW, "--fresh", "--seeds", 1)
    assert notes.items() < files(out).items()
    assert sorted(os.listdir(out / "runs")) == ["notes.txt", "point1-seed1"]
    assert os.listdir(out / "runs/point1-seed1/pcap") == ["mine.pcapng"]


def test_an_input_that_would_be_lost_or_hidden_is_refused(lab):
    out = lab.run({"hosts": {"a": host("echo 1 > '/out/a trace'")}}, out="res").out
    trace = "res/hosts/a/files/a trace"
    annotate(out, ["mine"])
    (out / "copy.yaml").write_text(json.dumps(NEW))
    before = files(out)
    for scenario, flags, named in [
        (NEW, ["--set", f"hosts.a.files={{/in: {{from: {trace}}}}}"], "a trace"),
        (NEW, ["--set", "hosts.a.files={/in: {from: res/mine}}"], "mine"),
        (NEW, ["--set", "hosts.a.image=res/hosts/a/files"], "files"),
        (QUEUE, ["--set", f"links.line.trace={trace}"], "a trace"),
        (out / "copy.yaml", [], "do not see"),
    ]:
        assert named in lab.run(scenario, *flags, out="res", status=2).stderr
    assert files(out) == before


def test_replays_into_the_same_folder_keep_the_first_recording(lab):
    # After its boot, the host opens the recording again.
    scenario = {
        "hosts": {"a": host("sleep 2; echo x", cpu="measured"), "b": host("sleep 3")},
        "events": [{"at": "2.5s", "crash": "a"}, {"at": "2.6s", "boot": "a"}],
    }
    first = lab.run(scenario, out="res")
    digest, recorded, notes = first.digest, files(first.out), annotate(first.out)
    for source in ("res", "res", "res/recording"):
        flags = ["--replay", source, "--checkpoint-at", "1s", "--replace"]
        assert lab.run(scenario, *flags, out="res").digest == digest
        assert files(first.out / "recording") == recorded
    assert lab.run(scenario, "--replay", "res").digest == digest
    resumed = lab.netlapse("resume", "res", "--checkpoint-at", "2s", out="res-resumed.out")
    assert resumed.digest == digest
    lab.run(NEW, "--replace", out="res")
    assert not (first.out / "recording").exists()
    assert notes.items() < files(first.out).items()


def test_guests_see_no_difference(lab):
    lab.run(QUEUE, "--checkpoint-at", "1ms", out="res")
    look = {"hosts": {"a": host("ls -AR . /out; test ! -e res/summary.json"), "b": host("ls -A")}}
    over = lab.run(look, out="res")
    assert over.output("b") == "scenario.yaml\n"
    assert (
        ranks.spread(lab, 2, "run", "scenario.yaml", "--place=b=1", out="res").digest == over.digest
    )
    digest = over.digest
    shutil.rmtree(over.out)
    shutil.rmtree(lab.folder / "res-old1.out")
    assert lab.run(look, out="res").digest == digest


def test_a_deep_locked_tree_is_replaced(lab):
    require("prlimit", "setpriv")
    dig = """
        import os
        for _ in range(300):
            os.mkdir("d" * 200)
            os.chmod(".", 0o500)
            os.chdir("d" * 200)
    """
    lab.run({"hosts": {"a": host({"cmd": python(dig), "cwd": "/out"})}}, out="res")
    # Root too must then go by the modes.
    meek = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] if os.getuid() == 0 else []
    result = lab.run(NEW, out="res", wrapper=["prlimit", "--nofile=256", *meek])
    assert result.stderr == ""
    assert os.listdir(result.files("a")) == []
    assert not (result.out / ".handover").exists()


@pytest.mark.parametrize("exchanges", [True, False], ids=["exchange", "no-exchange"])
def test_a_kill_at_any_step_leaves_one_run_whole(lab, originals, exchanges):
    require("strace")
    out, aside, trace = lab.folder / "res", lab.folder / "res-old1.out", lab.folder / "trace"
    calls = "mkdir,rename,renameat2,symlink,unlink,unlinkat"
    strace = ["strace", "-fqq", "-o", trace, "-e", f"trace={calls}"]
    strace += [] if exchanges else ["-e", "inject=renameat2:error=EINVAL"]
    old = files(originals[1])
    # Its size is no part of a run.
    del old[".netlapse"]

    def replace(*wrapper, status):
        for folder in (out, aside):
            shutil.rmtree(folder, ignore_errors=True)
        shutil.copytree(originals[1], out, copy_function=os.link)
        (out / ".netlapse").unlink()
        (out / ".netlapse").touch()
        notes = annotate(out, ["notes.txt", "hosts/a/notes.txt", "pcap/mine/x"])
        lab.run(QUEUE, out="res", wrapper=[*strace, *wrapper], status=status)
        return notes

    def which(notes):
        found = {it: data for it, data in files(out).items() if not it.startswith(".")}
        assert notes.items() <= found.items()
        own = {it: data for it, data in found.items() if it not in notes}
        if own == {it: data for it, data in old.items() if not it.startswith(".")}:
            return "old"
        assert own.keys() - {"summary.json"} == {"flows.csv", "queues.csv", "pcap/line.pcapng"}
        assert "summary.json" not in own or seed(out) == 33
        # The old ones are links to the original's.
        assert all((out / it).stat().st_nlink == 1 for it in own)
        return "new"

    replace(status=0)
    # strace counts each thread's calls of each kind.
    counts = collections.Counter(re.findall(r"^(\d+) +(\w+)\(", trace.read_text(), re.M))
    steps = {(call, it + 1) for (_, call), count in counts.items() for it in range(count)}
    seen = collections.Counter()
    for call, number in sorted(it for it in steps if exchanges or it[0] == "rename"):
        kill = ["-e", f"inject={call}:signal=KILL:when={number}"]
        notes = replace(*kill, status=-signal.SIGKILL)
        at_once = exchanges and which(notes)
        # The next run tidies up, even if it gets no further.
        lab.run(QUEUE, out="res", env={"NETLAPSE_KERNEL": "/nope"}, status=3)
        assert which(notes) == at_once or not exchanges, (call, number)
        seen[which(notes)] += 1
        assert beside(lab) == {"old": ["res"], "new": ["res", aside.name]}[which(notes)]
        assert which(notes) == "old" or old.items() <= files(aside).items()
        assert subprocess.check_output(["find", out, "-type", "l", "-o", "-name", ".hand*"]) == b""
    assert seen["old"] > 0 and seen["new"] > 5
