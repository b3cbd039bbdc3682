"""A pack repeats a run with nothing of this machine's."""

import json
import os
import random
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.checkpoints import resume
from tests.images import as_archive, docker_new, entry, programs, tar
from tests.scenarios import host, pair, server
from tests.support import EXAMPLES, HANG_SECONDS, NETLAPSE, PROGRAMS, installed, require


def pack(lab, result, *flags, name="run.pack", status=0):
    return lab.netlapse("pack", result.out, "--out", name, *flags, status=status)


def make_usr(folder):
    """Fills a stand-in for /usr with only `unshare`, and the libraries of that and of netlapse."""
    unshare = require("mount", "unshare")
    listed = subprocess.check_output(["ldd", NETLAPSE, unshare], text=True)
    for path in map(Path, [unshare, *re.findall(r"(/\S+) \(0x", listed)]):
        place = path.parent.resolve() / path.name
        if place.is_relative_to("/usr"):
            copy = folder / place.relative_to("/usr")
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(place, copy)


def elsewhere(lab, *arguments, status=0, out="far.out"):
    """Runs netlapse as another user with another /usr, and no project, kernel or cache."""
    (lab.folder / "project").mkdir(exist_ok=True)
    make_usr(lab.folder / "usr")
    script = "mount -t tmpfs none project; mount --bind usr /usr; "
    script += 'exec unshare --map-user=4242 --map-group=4242 "$@"'
    options = {"wrapper": ["unshare", "-Urm", "sh", "-ec", script, "sh"], "status": status}
    env = {"NETLAPSE_CACHE": str(lab.folder / "cache"), "NETLAPSE_KERNEL": "/none"}
    first, *rest = arguments
    return lab.netlapse(first, "--out", out, *rest, out=out, env=env, **options)


def assert_repeats(lab, result, *arguments):
    again = elsewhere(lab, *(arguments or ["run", "run.pack"]))
    assert again.stderr == ""
    assert (again.digest, again.summary["inputs"]) == (result.digest, result.summary["inputs"])
    return again


def project(lab, scenario, **files):
    (lab.folder / "project").mkdir(exist_ok=True)
    for name, text in files.items():
        lab.write(text, f"project/{name}")
    return lab.write(scenario, "project/s.yaml")


@pytest.fixture(scope="module")
def packed(shared_lab):
    """A run with a checkpoint, and what `pack` said of it."""
    cmd = f"cat early {shared_lab.folder}/project/early; sleep 2; cat late /srv/x; ls; ls -a /data"
    disk = {"size": "16MiB", "mount": "/data"}
    scenario = pair(host(cmd, "ping -c2 b", files={"/srv/x": {"from": "x"}}, disk=disk))
    file = project(shared_lab, scenario, early="1\n", late="2\n", x="3\n", unread="secret")
    result = shared_lab.run(file, "--checkpoint-at", "1s")
    return result, pack(shared_lab, result, "--at", "1s", "--with", "seq 1").stdout


def test_a_pack_lists_what_it_took_and_repeats_the_run(shared_lab, packed):
    result, receipt = packed
    assert (
        f"           2  {shared_lab.folder}/project/late\n" in receipt and "unread" not in receipt
    )
    again = assert_repeats(shared_lab, result)
    assert again.output("a") == result.output("a")
    assert not any(
        it.read_bytes() == b"secret" for it in shared_lab.folder.glob("cache/packs/*/files/*")
    )
    assert elsewhere(shared_lab, "run", "run.pack", "--seed", 2).digest != result.digest


def test_its_checkpoint_goes_on_and_so_do_those_of_its_runs(shared_lab, packed):
    assert_repeats(shared_lab, packed[0], "resume", "run.pack")
    elsewhere(shared_lab, "run", "run.pack", "--checkpoint-at", "1500ms", out="saved.out")
    assert_repeats(shared_lab, packed[0], "resume", "saved.out")


def test_a_shell_has_the_packs_programs_and_no_others(shared_lab, packed):
    command = ["shell", "run.pack", "a", "--at", "1500ms", "--", "seq 2; cat late; uname"]
    result = elsewhere(shared_lab, *command, status=127, out="shell.out")
    assert result.stdout == "1\n2\n2\n" and result.summary["resumed_from"]["virtual_seconds"] == 1
    assert "the pack does not hold" in result.stderr and "/uname" in result.stderr


def test_a_damaged_pack_is_refused_and_writes_nothing(lab, shared_lab, packed):
    whole, dice = (shared_lab.folder / "run.pack").read_bytes(), random.Random(1)
    places = [8, 12, 20, 30, 60, 64, 100, len(whole) - 1, *dice.sample(range(len(whole)), 3)]
    damaged = [whole[:at] + bytes([whole[at] ^ 4]) + whole[at + 1 :] for at in places]
    cases = [(it, "cannot use bad.pack: ") for it in [*damaged, whole + b"\0"]]
    cases += [(whole[:size], "cut short") for size in (9, 64, len(whole) - 1)]
    cases += [(whole, "more than the limit of 1MiB")]
    for contents, words in cases:
        (lab.folder / "bad.pack").write_bytes(contents)
        env = {"NETLAPSE_CACHE": "cache"} | (
            {"NETLAPSE_PACK_LIMIT": "1MiB"} if contents == whole else {}
        )
        assert words in lab.netlapse("run", "bad.pack", env=env, status=2).stderr
        assert os.listdir(lab.folder) == ["bad.pack"]


def test_a_host_whose_name_climbs_out_is_refused(lab):
    result = lab.run({"hosts": {"q" * 12: host("true")}})
    recipe = result.out / ".recipe"
    recipe.write_bytes(recipe.read_bytes().replace(b"q" * 12, b"../../escape"))
    assert '"../../escape", which fits no file' in pack(lab, result, status=2).stderr


def test_a_private_or_changed_file_is_refused(lab):
    file = project(lab, {"hosts": {"a": host("cat key")}}, key="secret")
    key = lab.folder / "project/key"
    key.chmod(0o600)
    result = lab.run(file)
    assert f"--private takes them too:\n  {key}" in pack(lab, result, status=2).stderr
    assert not (lab.folder / "run.pack").exists()
    pack(lab, result, "--private")
    assert (lab.folder / "run.pack").stat().st_mode & 0o077 == 0
    assert "is not a pack" in pack(lab, result, "--private", name=file, status=2).stderr
    key.write_text("public")
    assert f"{key} has other contents" in pack(lab, result, "--private", status=3).stderr


def test_a_private_data_file_is_refused(lab):
    scenario = pair(host("true"), host("true"))
    scenario["links"][0]["trace"] = "link.trace"
    file = project(lab, scenario)
    trace = lab.write("1\n2\n", "project/link.trace")
    trace.chmod(0o600)
    result = lab.run(file, "--checkpoint-at", "1ms")
    trace.unlink()
    resumed = lab.netlapse("resume", result.out, "--out", "resumed", out="resumed")
    for run in (result, resumed):
        assert f"--private takes them too:\n  {trace}" in pack(lab, run, status=2).stderr


def test_a_file_in_a_closed_folder_is_private_too(lab):
    file = project(lab, {"hosts": {"a": host("cat open vault/token")}}, open="plain")
    (lab.folder / "project/vault").mkdir(0o700)
    lab.write("secret", "project/vault/token")
    refusal = pack(lab, lab.run(file), status=2).stderr
    assert refusal.endswith(f"takes them too:\n  {lab.folder}/project/vault/token\n")


def test_a_private_scenario_and_a_copy_from_a_closed_folder_are_refused(lab):
    files = {"/tmp/token": {"from": "vault/token"}}
    file = project(lab, {"hosts": {"a": host("true", files=files)}})
    (lab.folder / "project/vault").mkdir(0o700)
    token = lab.write("secret", "project/vault/token")
    file.chmod(0o600)
    refusal = pack(lab, lab.run(file), status=2).stderr
    assert refusal.endswith(f"takes them too:\n  {file}\n  {token}\n")


def test_a_key_in_an_image_is_private(lab, image_cache):
    layer = tar(*programs("sh", "cat"), entry("key", b"secret", mode=0o600))
    file = project(lab, {"hosts": {"a": host("cat /key", image="app.tar")}})
    as_archive(lab.folder / "project/app.tar", docker_new([layer]))
    refusal = pack(lab, lab.run(file), status=2).stderr
    assert refusal.endswith(f"takes them too:\n  /key in {lab.folder}/project/app.tar\n")


def test_a_pack_shows_the_cpu_that_it_was_recorded_on(lab):
    cmd = "grep -m1 flags /proc/cpuinfo; /lib64/ld-linux-x86-64.so.2 --list-diagnostics | grep x86"
    fewer = ["--without-cpu-feature", "avx2", "--without-cpu-feature", "sse4_2"]
    file = project(lab, {"hosts": {"a": host(cmd)}})
    result = lab.run(file, *fewer, status=None)
    if "cpuid_fault" in Path("/proc/cpuinfo").read_text().split():
        flags = result.output("a").splitlines()[0].split()
        assert "sse4_1" in flags and not {"sse4_2", "avx2", "avx512f"} & {*flags}
    else:
        assert result.status == 3 and "cannot trap cpuid" in result.stderr
        result = lab.run(file)
    pack(lab, result)
    assert_repeats(lab, result)
    refused = elsewhere(lab, "run", "run.pack", "--without-cpu-feature", "sse4_1", status=3)
    assert "this CPU lacks sse4_1," in refused.stderr


def test_of_an_image_it_takes_only_what_was_read(lab, image_cache):
    layer = tar(*programs("sh", "cat"), entry("read", b"one\n"), entry("unread", b"secret"))
    file = project(lab, {"hosts": {"a": host("cat /read note; echo /*read", image="app.tar")}})
    lab.write("two\n", "project/note")
    as_archive(lab.folder / "project/app.tar", docker_new([layer]))
    result = lab.run(file)
    pack(lab, result)
    shutil.rmtree(image_cache)
    assert assert_repeats(lab, result).output("a") == "one\ntwo\n/read /unread\n"
    assert b"secret" not in [it.read_bytes() for it in lab.folder.glob("cache/packs/*/files/*")]


def test_mounted_folders_and_volumes_travel_and_may_lie_anywhere(lab):
    mounts = {"/site": {"from": "."}, "/shared": "spool"}
    reader = host("cat /site/page /shared/job /proc/self/mountinfo", mounts=mounts)
    scenario = {"volumes": {"spool": {"from": "jobs"}}, "hosts": {"a": reader}}
    (lab.folder / "project/jobs").mkdir(0o755, parents=True)
    result = lab.run(project(lab, scenario, page="1\n", **{"jobs/job": "2\n"}))
    pack(lab, result)
    assert assert_repeats(lab, result).output("a").startswith("1\n2\n")
    moved = shutil.copytree(lab.folder / "project", lab.folder / "some/where/else")
    assert lab.run(moved / "s.yaml").digest == result.digest


def test_a_measured_run_brings_its_times(lab):
    result = lab.run(project(lab, {"hosts": {"a": host("seq 1000", cpu="measured")}}))
    pack(lab, result)
    assert_repeats(lab, result)


def test_a_branch_brings_its_checkpoint_and_a_run_of_a_pack_packs_again(lab):
    file = project(lab, pair(host("ping -c4 b; head -c8 /dev/urandom | od"), loss="10%"))
    saved = lab.run(file, "--checkpoint-at", "1s")
    events = lab.write("[{at: 2s, link: wire, set: {delay: 9ms}}]", "events.yaml")
    branch = resume(lab, saved.out, "--seed", 7, "--events", events)
    pack(lab, branch)
    shutil.rmtree(saved.out)
    pack(lab, assert_repeats(lab, branch), name="second.pack")
    assert_repeats(lab, branch, "run", "second.pack")


def test_a_driven_run_brings_its_requests(lab):
    file = project(lab, {"hosts": {"a": {}}}, note="driven")
    requests = [{"op": "run", "until": "1s"}, {"op": "exec", "host": "a", "cmd": "cat note"}]
    requests += [{"op": "run", "until": "2s"}]
    text = "".join(json.dumps(it) + "\n" for it in requests)
    options = {"capture_output": True, "text": True, "timeout": HANG_SECONDS}
    command = [NETLAPSE, "control", file, "--out", "driven.out"]
    replies = subprocess.run(command, input=text, cwd=lab.folder, **options).stdout.splitlines()
    assert all(json.loads(it)["ok"] for it in replies), replies
    driven = lab.netlapse("pack", "driven.out", "--out", "run.pack", out="driven.out")
    assert assert_repeats(lab, driven).output("a", "command.1") == "driven"


def test_a_failing_sweep_prints_the_command_that_packs_it(lab):
    project(lab, {"hosts": {"a": host("false")}})
    failed = lab.netlapse("sweep", "project/s.yaml", "--seeds", "3-4", status=1).stderr
    words = shlex.split(failed.splitlines()[-1].partition(": ")[2])
    lab.netlapse(*words[1:])
    assert elsewhere(lab, "run", "seed3.pack", status=1).summary["seed"] == 3


@pytest.mark.parametrize(
    ("example", "tool"), [("etcd", "etcd"), ("web", "nginx"), ("mpi/relay", "mpirun")]
)
def test_an_example_travels(lab, example, tool):
    require(tool)
    result = lab.run(EXAMPLES / f"{example}.yaml")
    pack(lab, result)
    assert_repeats(lab, result)
    assert example != "etcd" or (lab.folder / "run.pack").stat().st_size < 40e6


def test_a_jvm_travels(lab):
    javac = installed("javac")
    java = {"cmd": [javac.removesuffix("c"), "Fetch", "http://b/page"], "after": ["b.server"]}
    web = host(server("python3 -m http.server -d /srv 80", 80), files={"/srv/page": {"text": "hi"}})
    file = project(lab, pair(host(java), web))
    subprocess.run([javac, "-d", file.parent, PROGRAMS / "Fetch.java"], check=True)
    result = lab.run(file)
    pack(lab, result)
    assert assert_repeats(lab, result).output("a") == "hi 60 3\n"
