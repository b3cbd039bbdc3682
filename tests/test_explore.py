"""`netlapse explore`: what it finds, that this repeats, and what it does with its folder."""

import json
import shutil
import signal

import pytest

import netlapse
from bench.browser import chromium
from tests import ranks
from tests.scenarios import host, pair, script
from tests.support import EXAMPLES, NETLAPSE, wait_until
from tests.test_report import HOSTILE, Page

SHORT = {"for": "2s", "settle": "1s"}


def explore(lab, scenario, *flags, out="explore.out", status=1):
    result = lab.netlapse("explore", lab.write(scenario), "--out", out, *flags, status=status)
    return result, read(lab, out)


def read(lab, out="explore.out"):
    path = lab.folder / out / "exploration.json"
    return json.loads(path.read_text()) if path.exists() else None


def essence(found):
    """All that does not depend on the machine."""
    findings = [{**it, "wall_seconds": 0} for it in found["findings"]]
    return found["timelines"], found["signs"], found["properties"], findings


def daemon(cmd, **keys):
    return {"name": "s", "cmd": script(cmd), "daemon": True, **keys}


def fragile(words="the lock is stale"):
    """A server that does not start again after a kill, but does after a crash."""
    cmd = 'mkdir /tmp/lock || { echo "$WORDS"; exit 3; }; while sleep 0.3; do date >> /out/f; done'
    return {**pair(host(daemon(cmd, env={"WORDS": words}))), "explore": SHORT}


@pytest.fixture
def store(lab):
    return shutil.copytree(EXAMPLES / "explore", lab.folder / "store") / "store.yaml"


def test_a_lost_write_is_found_and_shrunk_to_a_plain_scenario(lab, store):
    result, found = explore(lab, store, "--first", "--runs", "2000")
    (finding,) = found["findings"]
    assert finding["property"] == "an acknowledged add is lost"
    # The crash may need a slow disk, to keep the write from it.
    assert finding["status"] == "confirmed" and finding["faults"] <= 2
    assert "crash: store, restart: 1ms" in result.stdout
    folder = lab.folder / "explore.out" / finding["folder"]
    again = lab.run(folder / "scenario.yaml", status=1)
    assert finding["detail"] in again.stderr
    assert again.digest == json.loads((folder / "run/summary.json").read_text())["digest"]


def test_a_correct_store_gives_no_finding(lab, store):
    text = store.read_text().replace("serve --early", "serve")
    store.write_text(text.replace("disk: 64MiB", "disk: {size: 64MiB, cache: volatile}"))
    _, found = explore(lab, store, "--runs", "60", status=0)
    assert {it["name"]: it["passes"] for it in found["properties"]} == {
        "python3 -S store.py read": 60,
        "every process meets its expectation": 60,
        "every acknowledged add is in the last read": 60,
    }


def test_workers_ranks_and_interrupts_change_no_finding(lab):
    runs = ("--runs", "40")
    _, first = explore(lab, fragile(), *runs, "--workers", "1", out="one.out")
    (finding,) = first["findings"]
    assert finding["property"] == "a.s exited with status 3: the lock is stale"
    assert (finding["status"], finding["faults"]) == ("confirmed", 1) and finding["timelines"] > 1
    assert essence(explore(lab, fragile(), *runs, "--workers", "3")[1]) == essence(first)

    ranks.start(lab, 2, "explore", "scenario.yaml", *runs, "--workers", "1", out="r.out").finish(1)
    assert essence(read(lab, "r.out")) == essence(first)

    running = lab.spawn("explore", "scenario.yaml", "--out", "cut.out", "--runs", "100000")
    wait_until((lab.folder / "cut.out/findings").exists)
    running.child.send_signal(signal.SIGINT)
    running.finish(130)
    runs = ("--runs", str(max(40, read(lab, "cut.out")["timelines"])))
    _, whole = explore(lab, fragile(), *runs, out="one.out")
    assert essence(explore(lab, fragile(), *runs, out="cut.out")[1]) == essence(whole)


def test_a_folder_is_kept_from_other_uses(lab):
    (lab.folder / "limit").write_text("1")
    scenario = fragile()
    scenario["hosts"]["b"] = host("cat limit")
    explore(lab, scenario, "--first")
    (lab.folder / "explore.out/findings/1/notes").write_text("mine")
    assert "an exploration's folder" in lab.run(scenario, out="explore.out", status=2).stderr
    (lab.folder / "limit").write_text("2")
    for flags, what in (([], "a file that the guests read"), (["--seed", "2"], "the seed")):
        assert f"{what} has changed" in explore(lab, scenario, *flags, status=2)[0].stderr
    assert not explore(lab, scenario, "--fresh", "--runs", "1", status=0)[1]["findings"]
    assert [it.name for it in (lab.folder / "explore.out/findings/1").iterdir()] == ["notes"]
    lab.run({**scenario, "until": "1s"}, out="run.out")
    assert "a run's folder" in explore(lab, scenario, out="run.out", status=2)[0].stderr


def test_a_lost_guest_is_reported_and_the_search_goes_on(lab):
    cmd = "mkdir /tmp/lock || exec python3 -Sc 'import ctypes; ctypes.CDLL(None).reboot(0x1234567)'"
    scenario = {"hosts": {"a": host(daemon(f"{cmd}; sleep 99"))}}
    _, found = explore(lab, {**scenario, "explore": {**SHORT, "faults": "kill"}}, "--runs", "6")
    (finding,) = found["findings"]
    assert (finding["status"], found["timelines"]) == ("guest_lost", 6)
    assert "its kernel stopped" in finding["detail"] and finding["timelines"] > 1


def test_a_hung_guest_is_reported_and_the_search_goes_on(lab):
    scenario = {"hosts": {"a": host(daemon("mkdir /tmp/lock || factor $N; sleep 99"))}}
    scenario["hosts"]["a"]["env"] = {"N": str((2**127 - 1) * (2**107 - 1))}
    scenario["explore"] = {**SHORT, "faults": "kill"}
    _, found = explore(lab, scenario, "--runs", "3", "--hang-after", "2s", "--workers", "1")
    assert found["timelines"] == 3
    assert found["findings"][0]["detail"].startswith("a guest hung: virtual time stood still")


def test_what_does_not_repeat_is_never_called_shrunk(lab):
    _, found = explore(lab, {**fragile(), "date": "now"}, "--first")
    (finding,) = found["findings"]
    assert finding["status"] == "unrepeatable"
    assert "`date: now`" in finding["unrepeatable_because"][0]


def test_a_task_that_hangs_after_a_fault_meets_a_deadline(lab):
    server = daemon("mkdir /tmp/lock || sleep 9999; sleep 2; touch /tmp/done; sleep 9999")
    waiter = "until test -e /tmp/done; do sleep 1; done"
    scenario = {"hosts": {"a": host(server, waiter)}, "explore": {**SHORT, "faults": "kill"}}
    (finding,) = explore(lab, scenario, "--first")[1]["findings"]
    assert finding["property"] == "a.2 was still running at the run's deadline"
    assert finding["status"] == "confirmed"


def test_a_client_that_never_ends_is_waited_for_once(lab):
    scenario = {"hosts": {"a": host(daemon("sleep 99999"), "while sleep 5; do :; done")}}
    result, found = explore(lab, {**scenario, "explore": SHORT}, "--runs", "5", status=0)
    assert "`2` on a still runs at" in result.stderr and found["virtual_seconds"] < 700


def test_a_written_until_is_waited_for_even_if_it_is_the_default(lab):
    scenario = {"until": "24h", "hosts": {"a": host(daemon("sleep 99999"), "sleep 900")}}
    result, found = explore(lab, {**scenario, "explore": SHORT}, "--runs", "1", status=0)
    assert "still runs" not in result.stderr and found["virtual_seconds"] > 900


def test_a_rewind_undoes_all_that_was_done_in_out(lab):
    before = """
        cd /out; mkdir -p folder/inner gone
        for it in same edited moved linked mode folder/inner/deep gone/too; do echo $it > $it; done
        ln same twin; ln -s same sign"""
    after = """
        cd /out; echo E | dd of=edited conv=notrunc 2> /dev/null; mv moved folder/inner/deep
        ln linked also; chmod +x mode; rm -r gone sign twin; echo > gone; mkdir sign
        echo > sign/new"""
    show = "cd /out; find . -printf '%p %y %m\\n' | sort; grep -r . | sort"
    forget = "sync; echo 3 > /proc/sys/vm/drop_caches"
    task = f"""{before}
        ({show}) > /tmp/first; sleep 1.5; {forget}; ({show}) | cmp - /tmp/first || exit 7
        {after}; sleep 1"""
    checks = [{"host": "a", "cmd": "! test -e /tmp/hit"}]
    trap = daemon("test -e /tmp/ran && touch /tmp/hit; touch /tmp/ran; sleep 9999")
    scenario = {"hosts": {"a": host(trap, script(task))}}
    scenario["explore"] = {**SHORT, "start": "1s", "faults": "kill", "check": checks}
    # Shrinking rewinds, and the run from time zero must then leave the same in /out.
    (finding,) = explore(lab, scenario, "--first")[1]["findings"]
    assert finding["status"] == "confirmed" and finding["timeline"] > 0
    assert "status 7" not in finding["detail"]


def test_a_rewind_undoes_what_was_written_to_a_disk(lab):
    cmd = """
        echo >> /data/boots; test -e /data/f || seq 90000 > /data/f; sync
        while sleep 0.1; do date +%N | dd of=/data/f seek=$(date +%N | cut -c5-7) conv=notrunc,fsync
        done 2> /dev/null"""
    scenario = {"hosts": {"a": host(daemon(cmd), disk={"size": "64MiB", "cache": "volatile"})}}
    read_back = "echo 3 > /proc/sys/vm/drop_caches; cksum /data/f"
    checks = [{"host": "a", "cmd": f"{read_back}; test $(wc -l < /data/boots) = 1"}]
    scenario["explore"] = {**SHORT, "start": "1s", "faults": ["crash", "pause"], "check": checks}
    # Shrinking rewinds many times, and the run from time zero must then have the same digest.
    findings = explore(lab, scenario, "--runs", "8")[1]["findings"]
    assert findings and all(it["status"] == "confirmed" and it["timeline"] for it in findings)


def test_a_host_boots_and_rewinds_the_same_whatever_it_ran_before(lab):
    # Its threads keep the timers of its processes going, and it holds files open.
    server = """import hashlib, os, threading, time
threading.Thread(target=time.sleep, args=[99]).start()
with open(f"/out/{len(os.listdir('/out'))}", "w", 1) as log:
    while True: print(hashlib.md5(os.urandom(9999)).hexdigest(), file=log); time.sleep(0.05)"""
    hosts = {it: host({"cmd": ["python3", "-Sc", server], "daemon": True}) for it in "ab"}
    checks = [{"host": "a", "cmd": "test $(ls /out | wc -l) -lt 4"}]
    scenario = {"hosts": hosts, "events": [{"at": "100ms", "crash": "b", "restart": "1s"}]}
    scenario["explore"] = {**SHORT, "start": "500ms", "faults": "crash", "check": checks}
    one, two = (
        explore(lab, scenario, "--runs=40", "--fresh", f"--workers={it}")[1] for it in (1, 2)
    )
    assert essence(one) == essence(two)
    assert one["unrepeatable_timelines"] == two["unrepeatable_timelines"] == 0
    assert [it["status"] for it in one["findings"]] == ["confirmed"]


def test_each_timeline_tells_of_an_instruction_that_may_not_repeat(lab, program):
    (lab.folder / "raw").write_bytes(b"\x48\x0f\xc7\xf0\x73\xfa\xc3")
    task = {"cmd": [program("leaks.c"), "rdrand_in_a_raw_file"], "at": "2500ms"}
    scenario = {"hosts": {"a": host(daemon("sleep 99"), task)}}
    scenario["explore"] = {**SHORT, "faults": "clock"}
    assert explore(lab, scenario, "--runs=5", status=0)[1]["unrepeatable_timelines"] == 5


def test_a_mark_leaves_a_program_with_threads_as_it_is(lab):
    locks = "import threading, time\nthreading.Thread(target=time.sleep, args=[99]).start()\n"
    cmd = ["python3", "-Sc", f"{locks}while True: time.sleep(0.01)"]
    scenario = {"hosts": {"a": host({"cmd": cmd, "daemon": True})}}
    scenario["explore"] = {**SHORT, "start": "1s", "faults": "pause"}
    explore(lab, scenario, "--runs", "3", status=0)


def test_a_panic_names_a_finding_however_long_its_stack(lab):
    scenario = fragile("panic: the lock is stale\n" + "a frame\n" * 400)
    (finding,) = explore(lab, scenario, "--first")[1]["findings"]
    assert finding["property"] == "a.s exited with status 3: panic: the lock is stale"


def test_threads_are_varied_where_there_is_no_daemon(lab, program):
    scenario = {"hosts": {"a": host([program("races.c"), "unlocked_increment"], cores=2)}}
    (finding,) = explore(lab, scenario, "--first", "--runs", "300")[1]["findings"]
    assert finding["status"] == "confirmed" and "schedule: random" in str(finding["events"])


SET_UP = (
    """echo '{"antithesis_setup": {"status": "complete"}}' > $ANTITHESIS_OUTPUT_DIR/sdk.jsonl"""
)


def template(commands):
    return {
        f"/opt/antithesis/test/v1/t/{name}": {"text": f"#!/bin/sh -e\n{text}\n", "mode": "0755"}
        for name, text in commands.items()
    }


@pytest.mark.parametrize(("hangs", "status"), [("test -e /tmp/again", 1), ("true", 0)])
def test_a_driver_that_keeps_finally_from_running_fails_unless_it_always_does(lab, hangs, status):
    driver = f"sleep 2.5; if {hangs}; then sleep 9999; fi"
    files = template({"singleton_driver_x": driver, "finally_look": "true"})
    server = daemon(f"{SET_UP}; mkdir /tmp/once || touch /tmp/again; sleep 9999")
    scenario = {"hosts": {"a": host(server, files=files)}, "explore": {**SHORT, "faults": "kill"}}
    findings = explore(lab, scenario, "--runs", "4", status=status)[1]["findings"]
    problem = "singleton_driver_x` on a was still running at the run's deadline"
    assert [(problem in it["detail"], it["status"]) for it in findings] == [
        (True, "confirmed")
    ] * status


def test_a_harness_runs_by_its_prefixes(lab, program):
    say = f'{program("sdk.c")} "$@" > /dev/null'
    commands = {
        "first_prepare": "sleep 0.3; mkdir /tmp/ready",
        "parallel_driver_work": "test -d /tmp/ready; test ! -e /tmp/alone; sleep 0.25",
        "serial_driver_alone": "mkdir /tmp/alone; sleep 0.15; rmdir /tmp/alone",
        "anytime_truce": "$ANTITHESIS_STOP_FAULTS 1; sleep 0.2; ping -c 1 -W 0.5 a",
        "eventually_look": f"say() {{ {say}; }}; say sometimes true true false 'never so'",
        "finally_look": "test ! -e /tmp/alone",
        "helper_broken": "false",
    }
    scenario = pair(host(daemon(f"sleep 1; {SET_UP}; sleep 99")), {"files": template(commands)})
    scenario["explore"] = {"for": "3s", "settle": "1s", "faults": ["partition"]}
    _, found = explore(lab, scenario, "--runs", "25", status=0)
    reached = {it["name"].split("/")[-1]: it["reached"] for it in found["properties"]}
    del commands["helper_broken"], reached["every process meets its expectation"]
    assert reached == {**dict.fromkeys(commands, True), "never so": False}


def test_guests_text_stays_text_in_the_report(lab):
    words = HOSTILE.replace("\u2028", "")
    explore(lab, fragile(words), "--first")
    with chromium() as browser:
        page = Page(browser).open(lab.folder / "explore.out")
        assert words in page.text("#findings .problem")
        assert any(words in row[-1] for row in page.rows("#findings"))
        assert "kill: a.s" in page.text("#findings svg title")
        assert page.rows("#properties")[0][0] == "broken"


def test_from_python(lab, monkeypatch):
    monkeypatch.setenv("NETLAPSE", str(NETLAPSE))
    found = netlapse.explore(fragile(), out=lab.folder / "x.out", first=True, folder=lab.folder)
    assert "the lock is stale" in lab.run(found.findings[0].scenario, status=1).output("a", "s")
    with pytest.raises(netlapse.ScenarioError, match="leave no time"):
        netlapse.explore({**fragile(), "until": "1s"}, out=lab.folder / "y.out")
