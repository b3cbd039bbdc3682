"""A run knows what its guests learned from this machine, and depends on nothing else."""

import csv
import json
import os
import shutil
import subprocess

import pytest

from tests.checkpoints import assert_same, resume
from tests.scenarios import host, pair, python, script
from tests.support import HANG_SECONDS, HOME, NETLAPSE, wait_until

NUMBER = {"v": {"process": "a.1", "regex": r"(\d+)"}}
MAPPER = """
    import mmap, os, time
    mapped = mmap.mmap(os.open("in", os.O_RDONLY), 0, prot=mmap.PROT_READ)
    print(mapped[:2].decode())
    time.sleep(3000)
"""


def inputs(result):
    return json.loads((result.out / "inputs.json").read_text())


def lone(*processes, **keys):
    return {"hosts": {"a": host(*processes, **keys)}}


def put(lab, files):
    for name, text in files.items():
        (lab.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (lab.folder / name).write_text(text)


def test_the_manifest_holds_what_guests_read_missed_and_listed(lab):
    put(lab, {"read": "1", "seen": "22", "ignored": "3", "d/x": "", "d/sub/y": ""})
    (lab.folder / os.fsdecode(b"d/odd\xff")).symlink_to("x")
    result = lab.run(lone(script("cat read; test -f seen; test ! -e gone; ls d > /dev/null")))
    found = inputs(result)
    assert [it for it in found["files"] if it.startswith(HOME)] == [f"{HOME}/read"]
    assert os.path.realpath("/bin/sh") in found["files"]
    assert found["names"][f"{HOME}/seen"]["size"] == 2
    assert found["names"][f"{HOME}/gone"] is None
    assert found["folders"] == {f"{HOME}/d": {r"odd\xff": "link", "sub": "folder", "x": "file"}}
    assert "ignored" not in json.dumps(found) and found["names"]["/etc/hosts"] is None
    assert result.summary["kernel"]["hash"] in found["kernel"]
    assert "sse4_2" in found["cpu"]["features"] and "1.0" in found["cpu"]["cpuid"]


def test_neither_the_folders_path_nor_earlier_output_changes_a_run(lab):
    program = "import json, os\nprint(id([]), os.getcwd(), os.stat('.'), os.listdir())\n"
    program += "print(open('../up').read())"
    put(lab, {"one/lab/p.py": program, "one/up": "above", "one/lab/d/x": "copied"})
    files = {"/srv/d": {"from": "d"}, "made": {"text": "x"}}
    others = {
        "cmd": "cat /srv/d/x ../made /proc/meminfo /proc/self/mountinfo; ls -ia /tmp",
        "cwd": "d",
    }
    lab.write(lone("python3 p.py", others, files=files), "one/lab/s.yaml")
    far = lab.folder / "a much longer name" / "and one level deeper"
    shutil.copytree(lab.folder / "one", far)
    (far / "lab").rename(far / "other").chmod(0o700)

    first = lab.run(lab.folder / "one/lab/s.yaml", out="one/lab/results")
    lab.netlapse("pack", first.out, "--out", "one/lab/first.pack")
    with (lab.folder / "one/lab/log").open("w") as log:
        command = [NETLAPSE, "run", "s.yaml", "--out", "again"]
        subprocess.run(command, cwd=lab.folder / "one/lab", stdout=log, timeout=HANG_SECONDS)
    again = json.loads((lab.folder / "one/lab/again/summary.json").read_text())
    moved = lab.run(far / "other/s.yaml")
    assert moved.output("a") == first.output("a") and moved.output("a").endswith("above\n")
    for summary in (again, moved.summary):
        assert [summary[it] for it in ("digest", "inputs")] == [
            first.digest,
            first.summary["inputs"],
        ]


def test_the_real_path_and_paths_that_climb_lead_to_the_same_files(lab):
    put(lab, {"top/lab/in": "in\n", "top/data/x": "x\n"})
    real = lab.folder / "top/lab"
    commands = f"""
        cat {real}/in ../data/x ../../top/data/x
        echo one > new; cat {real}/new ../lab/new ../../top/lab/new
        echo two > {real}/new; cat new
        cd {real}; cat ../data/x {"../" * 12}etc/hostname
    """
    as_nobody = {"cmd": f"cat {real}/in", "user": "nobody", "cwd": str(real)}
    result = lab.run(lab.write(lone(script(commands), as_nobody), "top/lab/s.yaml"))
    assert result.output("a").split() == ["in", "x", "x", "one", "one", "one", "two", "x", "a"]
    assert result.output("a", 2) == "in\n"


def test_all_hosts_hear_one_answer_and_one_more_host_adds_no_input(lab):
    def run(count, *flags):
        return lab.run({"hosts": {"h": {"count": count, **host("ls -l /usr/bin/sh")}}}, *flags)

    assert run(1).summary["inputs"] == run(12, "--workers", 3).summary["inputs"]


def test_a_guests_memory_does_not_tell_who_asked_first(lab):
    def ram(start):
        other = host({"cmd": "ls -l /usr", "at": start})
        hosts = {"a": host({"cmd": "ls -l /usr", "at": "1s"}, "sleep 4"), "b": other}
        hosts["a"]["memory"] = hosts["b"]["memory"] = "32MiB"
        result = lab.run({"hosts": hosts}, "--checkpoint-at", "3s")
        lab.netlapse("memory", result.out, "--dump", result.out / "ram")
        return (result.out / "ram/a.ram").read_bytes()

    same = ram("0s") == ram("2s")
    assert same


@pytest.mark.parametrize(
    "reader",
    [
        "cat in; while sleep 0.1; do cat in; done",
        python(MAPPER),
    ],
    ids=["read", "mapped"],
)
def test_a_file_that_changes_under_a_run_stops_it(lab, reader):
    put(lab, {"in": "10\n"})
    running = lab.start({**lone(reader), "until": "3000s"}, "--pace", 1)
    wait_until((running.out / "hosts/a/1.stdout").exists)
    with (lab.folder / "in").open("r+") as file:
        file.write("123456\n")
    result = running.finish(3)
    assert result.summary["error"] == f"{lab.folder}/in has changed during the run"
    assert set(result.output("a").split()) == {"10"} and not result.summary["repeatable"]
    assert "changed while it ran" in lab.netlapse("pack", result.out, status=2).stderr


def test_a_resumed_run_keeps_its_answers_and_misreads_no_file(lab):
    put(lab, {"in": "10\n"})
    later = {"cmd": "ls; test ! -e new", "at": "2s"}
    scenario = lone("test -f in; sleep 2; cat in", "ls; test ! -e new", later)
    scenario["hosts"]["b"] = host(later)
    saved = lab.run(scenario, "--checkpoint-at", "1s")
    put(lab, {"new": ""})
    assert_same(saved, resume(lab, saved.out))
    put(lab, {"in": "123456\n"})
    stopped = resume(lab, saved.out, status=3)
    assert f"{lab.folder}/in has changed" in stopped.stderr
    assert stopped.output("a") == ""


def test_a_replay_is_refused_on_other_files(lab):
    put(lab, {"in": "1"})
    scenario = lone("cat in; ls", cpu="measured")
    recorded = lab.run(scenario)
    put(lab, {"notes": ""})
    assert lab.run(scenario, "--replay", recorded.out).digest == recorded.digest
    put(lab, {"in": "2"})
    refused = lab.run(scenario, "--replay", recorded.out, status=2)
    assert f"{lab.folder}/in has other contents" in refused.stderr


def sweep(lab, *flags, status=0):
    return lab.netlapse("sweep", "scenario.yaml", "-q", *flags, status=status)


def values(lab):
    with (lab.folder / "scenario-sweep.out/runs.csv").open() as table:
        return [row["v"] for row in csv.DictReader(table)]


@pytest.mark.parametrize(
    ("keys", "file"),
    [
        ({"run": ["cat in.txt"]}, "in.txt"),
        ({"run": ["cat in$((0+1)).txt"]}, "in1.txt"),
        ({"files": {"/srv/d": {"from": "d"}}, "run": ["cat /srv/d/x"]}, "d/x"),
        ({"run": [{"cmd": "cat x", "cwd": "d"}]}, "d/x"),
        ({"run": [["cat", "my file.txt"]]}, "my file.txt"),
        ({"run": ["cat *.txt"]}, "in.txt"),
    ],
)
def test_a_sweep_does_not_go_on_with_other_files(lab, keys, file):
    put(lab, {file: "1\n"})
    lab.write({"hosts": {"a": keys}, "metrics": NUMBER})
    sweep(lab, "--seeds", 1)
    put(lab, {file: "2\n"})
    assert f"{lab.folder / file} (other contents)" in sweep(lab, "--seeds", 2, status=2).stderr
    assert values(lab) == ["1"]


def test_a_sweep_notices_a_file_that_its_runs_would_now_find(lab):
    put(lab, {"a.txt": "1\n"})
    lab.write({**lone("cat *.txt; test ! -e d/flag"), "metrics": NUMBER})
    sweep(lab, "--seeds", 1)
    put(lab, {"b.txt": "2\n", "d/flag": ""})
    refusal = sweep(lab, "--seeds", 1, status=2).stderr
    assert "its listing gains b.txt, d" in refusal and "/d (missing, then a folder)" in refusal


def test_an_edit_stops_a_sweep_which_goes_on_once_it_is_undone(lab):
    put(lab, {"p.sh": "echo 1"})
    lab.write({**lone("sh p.sh"), "metrics": NUMBER})
    running = lab.spawn("sweep", "scenario.yaml", "--seeds", 1000, "-j1")
    wait_until((lab.folder / "scenario-sweep.out/runs/point1-seed2/summary.json").exists)
    put(lab, {"p.sh": "echo 9"})
    stopped = running.finish(2).stderr
    assert f"{lab.folder}/p.sh" in stopped and "has changed during the sweep" in stopped
    done = values(lab)
    assert set(done) == {"1"}
    put(lab, {"p.sh": "echo 1"})
    sweep(lab, "--seeds", len(done) + 2)
    assert values(lab) == ["1"] * (len(done) + 2)


def test_the_points_of_a_sweep_may_copy_other_files_and_have_other_dates(lab):
    put(lab, {"one/x": "1\n", "two/x": "22\n"})
    keys = {"files": {"x": {"from": "one/x"}}, "disk": {"size": "16MiB", "mount": "/data"}}
    lab.write({**lone("cat x", **keys), "metrics": NUMBER})
    flags = ["--set", "hosts.a.files.x.from=one/x,two/x", "--set", "date=2001-01-01,2002-01-01"]
    sweep(lab, *flags)
    sweep(lab, *flags)
    assert sorted(values(lab)) == ["1", "1", "22", "22"]
    put(lab, {"two/x": "33\n"})
    assert f"{lab.folder}/two/x (other contents)" in sweep(lab, *flags, status=2).stderr


def test_a_sweep_tells_its_checkpoint_from_another_of_the_same_scenario(lab):
    scenario = lone("cat in; sleep 2")
    for text, status in (("1", 0), ("2", 2)):
        put(lab, {"in": text})
        lab.run(scenario, "--checkpoint-at", "1s", "--replace", out="warm.out")
        swept = lab.netlapse("sweep", "--from", "warm.out", "--seeds", 1, status=status)
    assert "the checkpoint's state has changed" in swept.stderr


def diff(lab, first, second, status=1):
    return lab.netlapse("diff", first.out.name, second.out.name, status=status).stdout


def parting(text):
    words = text.split("the runs part between ")[1].splitlines()[0].split(maxsplit=5)
    return float(words[0]), float(words[2]), words[5]


def test_diff_names_a_changed_file_and_the_command_that_shows_the_lines(lab):
    scenario = pair(host("echo same; sleep 2; cat in"), host("seq 3; sleep 3; cat in"))
    put(lab, {"in": "one\n"})
    first = lab.run(scenario)
    same = "inputs: the same\nsettings: the same\nthe digests agree\n"
    assert diff(lab, first, lab.run(scenario), status=0) == same
    put(lab, {"in": "two\n"})
    text = diff(lab, first, lab.run(scenario))
    assert text.startswith("inputs:\n  in: other contents\nsettings: the same\n")
    start, end, where = parting(text)
    assert where == "host a" and 2 < start < end < 2.1
    shown = subprocess.run(text.splitlines()[-1], shell=True, cwd=lab.folder, capture_output=True)
    assert shown.stdout == b"2c2\n< one\n---\n> two\n"


def test_diff_shows_what_differs_only_in_out(lab):
    runs = []
    for text in ("one\n", "two\n"):
        put(lab, {"in": text})
        runs.append(lab.run(lone("cat in > /out/copy")))
    command = diff(lab, *runs).splitlines()[-1]
    shown = subprocess.run(command, shell=True, cwd=lab.folder, capture_output=True)
    assert shown.stdout.endswith(b"< one\n---\n> two\n")


def test_diff_names_a_new_file_and_another_library(lab, program):
    put(lab, {"lib.c": "int answer(void) { return ANSWER; }", "lib/keep": ""})
    scenario = lone("LD_PRELOAD=lib/it.so cat /proc/self/maps; ls lib")
    runs = []
    for answer in (1, 2):
        built = program(lab.folder / "lib.c", "-shared", "-fPIC", f"-DANSWER={answer}")
        shutil.copy(built, lab.folder / "lib/it.so")
        runs.append(lab.run(scenario))
        put(lab, {"lib/new": ""})
    assert diff(lab, *runs).startswith(
        "inputs:\n  lib: its listing gains new\n  lib/it.so: other contents\n"
    )


def test_diff_names_a_seed_and_a_delay_and_finds_the_frames(lab):
    scenario = pair(host({"cmd": "ping -c1 b", "at": "1s"}), delay="10ms")
    first = lab.run(scenario)
    assert "settings:\n  seed: 1, then 2\n" in diff(lab, first, lab.run(scenario, "--seed", 2))
    text = diff(lab, first, lab.run(scenario, "--set", "links.wire.delay=20ms", out="far"))
    assert "inputs: the same\nsettings:\n  links.wire.forward.delay: 10ms, then 20ms\n" in text
    start, end, where = parting(text)
    assert where == "link wire, from a" and 1 < start < end < 1.1
    repeat, show = (it.strip() for it in text.splitlines()[-2:])
    subprocess.run(
        repeat.replace("netlapse", str(NETLAPSE), 1), shell=True, cwd=lab.folder, check=True
    )
    assert show.startswith("tshark -r far-pcap/pcap/wire.pcapng -Y ")
    assert "the digests agree" in lab.netlapse("diff", "far", "far-pcap").stdout


def test_diff_does_not_offer_to_repeat_a_run_from_an_edited_file(lab):
    runs = [lab.run(pair(host("ping -c1 b"), delay=delay)) for delay in ("10ms", "20ms")]
    text = diff(lab, *runs)
    assert f"netlapse pack {runs[0].out.name} " in text
    assert f"netlapse pack {runs[1].out.name} " not in text


def test_diff_refuses_what_is_no_run(lab):
    assert "not the output folder" in lab.netlapse("diff", ".", ".", status=2).stderr
