"""Events that signal processes, block packets, harm disks, run commands or wait for a line."""

import re

import pytest

from tests import ranks
from tests.scenarios import host, pair, python, script
from tests.support import require

TICKER = {"name": "t", "cmd": "echo up; while sleep 0.1; do date +%S.%1N; done", "daemon": True}


def events(scenario, *all_events, **keys):
    return {**scenario, "events": list(all_events), **keys}


def test_a_killed_process_starts_again_and_the_page_cache_survives(lab):
    cmd = "echo x >> /data/f; echo $(date +%S.%1N) $(wc -l < /data/f); exec sleep 100"
    db = host({"name": "s", "cmd": cmd, "daemon": True}, disk="64MiB")
    result = lab.run(
        events(
            {"hosts": {"db": db}, "until": "10s"},
            {"at": "1s", "kill": "db.s", "restart": "2s"},
            {"at": "2s", "kill": "db.s", "restart": "5s"},
            {"at": "4s", "kill": "db.s", "signal": "SIGTERM"},
        )
    )
    assert result.output("db", "s") == "00.0 1\n03.0 2\n"
    assert result.process("db", "s")["signal"] == "SIGTERM"


def test_a_kill_excuses_only_the_life_that_it_ended(lab):
    cmd = "mkdir /tmp/once || exit 3; exec sleep 100"
    scenario = {"hosts": {"db": host({"name": "s", "cmd": cmd, "daemon": True})}, "until": "5s"}
    result = lab.run(events(scenario, {"at": "1s", "kill": "db.s", "restart": "1s"}), status=1)
    assert "db.s exited with status 3" in result.stderr


def test_a_stopped_process_goes_on(lab):
    stop = {"at": "250ms", "kill": "a.t", "signal": "SIGSTOP", "for": "1s"}
    result = lab.run(events({"hosts": {"a": host(TICKER)}, "until": "1400ms"}, stop))
    assert result.output("a", "t").split() == ["up", "00.1", "00.2", "01.2", "01.3"]


TALK = """
    import socket, sys, threading, time
    s = socket.socket(socket.AF_INET6 if sys.argv[2] == "v6" else socket.AF_INET, socket.SOCK_DGRAM)
    s.bind(("", 9))
    def hear():
        while True: print(s.recv(9).decode(), int(time.time() % 60))
    threading.Thread(target=hear, daemon=True).start()
    for n in range(5):
        time.sleep(1.5 + n - time.time() % 60)
        s.sendto(b"%d" % (n + 1), (sys.argv[1], 9))
    time.sleep(1)
"""
ALL_ON_TIME = "1 1\n2 2\n3 3\n4 4\n5 5\n"


def talk(hold, ip="v4"):
    scenario = pair(host(python(TALK, "b", ip)), host(python(TALK, "a", ip)))
    block = {"at": "1s", "block": {"from": "a", "to": "b"}, "hold": hold, "for": "3s"}
    return events(scenario, block, ip=ip)


@pytest.mark.parametrize("ip", ["v4", "v6"])
@pytest.mark.parametrize(("hold", "heard"), [(False, ""), (True, "1 4\n2 4\n3 4\n")])
def test_a_block_stops_one_way(lab, ip, hold, heard):
    result = lab.run(talk(hold, ip))
    assert (result.output("a"), result.output("b")) == (ALL_ON_TIME, heard + "4 4\n5 5\n")


def test_each_fault_with_a_length_ends_by_itself(lab):
    require("ping")
    result = lab.run(
        events(
            pair(host("ping -c 9 -W 0.5 b"), delay="1ms"),
            {"at": "500ms", "partition": ["a", "b"], "for": "2s"},
            {"at": "1500ms", "partition": ["a", "b"], "for": "2s"},
            {"at": "4500ms", "link": "wire", "set": {"delay": "10ms"}, "for": "1s"},
            {"at": "6500ms", "crash": "b", "restart": "1s"},
        )
    )
    times = re.findall(r"icmp_seq=(\d) ttl=64 time=(\d+)", result.output("a"))
    assert [it for it in times if it[0] in "234567"] == [("5", "2"), ("6", "20"), ("7", "2")]
    assert times[-1][0] == "9"


def test_a_disk_is_slow_and_fails_for_a_time(lab):
    probe = """
        import mmap, os, time
        f, block = os.open("/data/f", os.O_RDWR | os.O_CREAT | os.O_DIRECT), mmap.mmap(-1, 4096)
        os.write(f, block); os.sync()
        steps = [lambda: os.preadv(f, [block], 0), lambda: os.pwrite(f, block, 0)]
        steps.append(lambda: os.fdatasync(raw))
        raw = os.open("/dev/vda", os.O_WRONLY)
        for second in range(1, 6):
            time.sleep(second + 0.1 - time.time() % 60)
            for step in steps:
                began = time.time()
                try: step(); print(round(time.time() - began, 1), end=" ")
                except OSError as error: print(os.strerror(error.errno)[:5], end=" ")
            print()
    """
    changes = [{"latency": "200ms"}, {"fail": "reads"}, {"fail": "flushes"}, {"fail": "writes"}]
    faults = (
        {"at": f"{at}s", "disk": "a", "set": it, "for": "900ms"} for at, it in enumerate(changes, 1)
    )
    result = lab.run(events({"hosts": {"a": host(python(probe), disk="64MiB")}}, *faults))
    rows = [it.split() for it in result.output("a").splitlines()]
    assert rows[0][:2] == ["0.2", "0.2"]
    failed = [[it == "Input" for it in row].index(True) for row in rows[1:4]]
    assert (failed, rows[4][:2]) == ([0, 2, 1], ["0.0", "0.0"])


OVERWRITE = """
    import mmap, os, sys
    if os.path.exists("/out/n"):
        n, held = int(open("/out/n").read().split()[-1]), set(open("/data/f", "rb").read())
        print("torn" if len(held) > 1 else "kept" if held <= {n, n + 1} else "lost", flush=True)
    f, block = os.open("/data/f", os.O_RDWR | os.O_CREAT | os.O_DIRECT), mmap.mmap(-1, 65536)
    os.pwrite(f, block, 0); os.sync()
    out = open("/out/n", "w", buffering=1)
    for n in range(1, 200):
        block[:] = bytes([n]) * 65536
        os.pwrite(f, block, 0)
        if sys.argv[1] == "True": os.fdatasync(f)
        print(n, file=out)
"""


@pytest.mark.parametrize(
    ("cache", "flushes", "fates"),
    [("volatile", False, {"torn", "lost"}), ("volatile", True, set()), ("none", False, set())],
)
def test_a_volatile_cache_loses_and_tears_what_was_not_flushed(lab, cache, flushes, fates):
    disk = {"size": "64MiB", "cache": cache, "latency": "1ms"}
    crashes = ({"at": f"{n}100ms", "crash": "h", "restart": "900ms"} for n in range(10))
    scenario = {"hosts": {"h": host(python(OVERWRITE, flushes), disk=disk)}}
    seen = lab.run(events(scenario, *crashes)).output("h").split()
    # The write that was under way may be torn, but only "lost" loses one that was flushed.
    assert (len(seen), set(seen) - {"kept"} - ({"torn"} if flushes else set())) == (10, fates)


def test_bits_flip_in_files_also_while_the_host_is_off(lab):
    count = "sleep 1; cat /data/wal/* | tr -d '\\0' | wc -c"
    make = "mkdir /data/wal; head -c 1M /dev/zero > /data/wal/1; truncate -s 9M /data/wal/1; sync"
    db = host(count, disk="64MiB", setup=[{"cmd": script(make), "once": True}])
    flip = {"disk": "db", "corrupt": {"file": "/data/wal/*", "bits": 3}}
    crash = {"at": "40s", "crash": "db", "restart": "2s"}
    result = lab.run(
        events({"hosts": {"db": db}}, {"at": "500ms", **flip}, crash, {"at": "41s", **flip})
    )
    assert result.output("db") == "3\n6\n"
    log = (result.out / "hosts/db/kernel.log").read_text()
    places = re.findall(r"flipped bit \d of byte (\d+) of /data/wal/1", log)
    assert len(places) == 6 and max(map(int, places)) < 1 << 20


def election():
    cmd = "sleep {{i}}.5; echo became leader; date +%S; exec sleep 100"
    return events(
        {"hosts": {"db": host({"name": "s", "cmd": cmd, "daemon": True}, count=3)}},
        {
            "at": "2s",
            "when": {"process": "db.s", "output": "^became"},
            "delay": "3ms",
            "crash": "that",
            "restart": "2s",
        },
        {"at": "4s", "boot": "db"},
        {"at": "7s", "exec": "db", "cmd": "sleep 1; hostname"},
    )


def test_the_first_line_sets_an_event_off(lab):
    result = lab.run(election())
    logs = [(result.out / f"hosts/db{n}/kernel.log").read_text() for n in (1, 2, 3)]
    crashes = [re.findall(r"netlapse: (crash|boot) at (\S{5})", it) for it in logs]
    assert [len(it) for it in crashes] == [0, 1, 0] and crashes[1][0][1][:4] in ("2503", "2.50")
    assert result.output("db2", "s") == "became leader\n02\nbecame leader\n06\n"
    assert result.output("db3", "command.1") == "db3\n"
    assert 8 < result.summary["virtual_seconds"] < 8.1


@pytest.mark.parametrize(("scenario", "at"), [(election, "2501ms"), (lambda: talk(True), "3s")])
def test_windows_checkpoints_and_ranks_change_no_fault(lab, scenario, at):
    file = lab.write(scenario())
    first = lab.run(file, "--checkpoint-at", at, "--split-windows", "1")
    resumed = lab.netlapse("resume", first.out, "--out", "resumed.out", out="resumed.out")
    others = [lab.run(file, "--workers", "2"), resumed, ranks.spread(lab, 2, "run", file)]
    assert [it.digest for it in others] == [first.digest] * 3


def test_a_reseed_is_what_resuming_with_a_seed_does(lab):
    scenario = {"hosts": {"a": host("for n in 1 2; do head -c 8 /dev/urandom | od; sleep 1; done")}}
    plain = lab.run(scenario, "--checkpoint-at", "500ms")
    branch = lab.netlapse("resume", plain.out, "--seed", "41", "--out", "b.out", out="b.out")
    reseeded = lab.run(events(scenario, {"at": "500ms", "reseed": 41}))
    assert reseeded.digest == branch.digest != plain.digest


@pytest.mark.parametrize(
    ("more", "seconds", "problem"),
    [
        ([{"exec": "a", "cmd": "sleep 1; exit 4"}], 2, "a.command.1 exited with status 4"),
        ([{"exec": "a", "cmd": "sleep 9"}, {"at": "2s", "cancel": "a"}], 2, None),
        ([{"exec": "a", "cmd": "sleep 9"}, {"at": "3s", "end": "stop"}], 3, None),
        ([{"exec": "a", "cmd": "sleep 9"}, {"at": "3s", "end": "deadline"}], 3, "run's deadline"),
        ([{"at": "5s", "end": "deadline"}], 5, None),
    ],
)
def test_commands_and_ends(lab, more, seconds, problem):
    scenario = events({"hosts": {"a": host("true")}}, *({"at": "1s", **it} for it in more))
    result = lab.run(scenario, status=int(bool(problem)))
    assert round(result.summary["virtual_seconds"]) == seconds
    assert (problem or "") in result.stderr


@pytest.mark.parametrize(
    ("event", "message"),
    [
        ({"kill": "a"}, "expected `host.process` or `group.process`"),
        ({"kill": "a.x"}, "process `x`"),
        ({"kill": "a.t", "for": "1s"}, "`for` is for `SIGSTOP`"),
        ({"kill": "a.t", "signal": "SIGSTOP", "restart": "1s"}, "ends no process"),
        ({"disk": "b", "set": {"latency": "1s"}}, "`b` has no `disk`"),
        ({"disk": "a", "set": {"fail": "all"}}, "`reads` or `writes`"),
        ({"disk": "a", "corrupt": {"file": "wal"}}, "an absolute path"),
        ({"disk": "a", "corrupt": {"file": "/w"}, "for": "1s"}, "cannot be undone"),
        ({"block": {"from": "a", "to": "a"}}, "not in `from`"),
        ({"crash": "that"}, "host `that`"),
        ({"crash": "a", "delay": "1s"}, "`delay` goes with `when`"),
        ({"crash": "a", "when": {"process": "a.t", "output": "("}}, "bad regular expression"),
    ],
)
def test_a_bad_event_is_refused_with_its_cause(lab, event, message):
    scenario = events(pair(host(TICKER, disk="64MiB")), {"at": "1s", **event})
    assert message in lab.netlapse("check", lab.write(scenario), status=2).stderr
