"""Each kind of event, as the programs in the guests see it."""

import json
import re

import pytest

from tests.checkpoints import assert_resumes, contents, resume
from tests.scenarios import host, pair, python, routed, script, server
from tests.support import EXAMPLES, require

TIME_ZERO = 1767225600


def at(time, cmd, name):
    return {"at": time, "cmd": cmd, "name": name}


def replies(ping_output):
    """Round trips in milliseconds, by sequence number."""
    found = re.findall(r"icmp_seq=(\d+) ttl=\d+ time=([\d.]+)", ping_output)
    return {int(number): float(time) for number, time in found}


def pinger(target, count):
    """Ping number N leaves N - 0.5 seconds into the run."""
    require("ping")
    return {"at": "500ms", "cmd": f"ping -nc {count} -W 1 {target}", "expect": "any"}


def test_set_changes_delay_rate_and_queue(lab):
    require("tc")
    show = script("cat /sys/class/net/eth0/speed; tc qdisc show dev eth0")
    scenario = pair(host(pinger("b", 3), at("2001ms", show, "show")), delay="5ms")
    change = {"delay": "50ms", "rate": "10Mbit", "queue": 7}
    result = lab.run({**scenario, "events": [{"at": "2s", "link": "wire", "set": change}]})
    times = replies(result.output("a"))
    assert [round(times[2]), round(times[3])] == [10, 100]
    assert re.match(r"10\nqdisc pfifo .* limit 7p", result.output("a", "show"))


@pytest.mark.parametrize("ip", ["v4", "v6"])
def test_a_downed_link_loses_carrier_and_routes_follow(lab, ip):
    carrier = "cat /sys/class/net/eth0/carrier"
    looks = [at("2001ms", carrier, "down"), at("4001ms", carrier, "up")]
    scenario = pair(host(pinger("b", 6), *looks), delay="5ms")
    detour = [{"between": [end, "r"], "delay": "10ms"} for end in "ab"]
    events = [{"at": "2s", "down": "wire"}, {"at": "4s", "up": "wire"}]
    scenario |= {"ip": ip, "routers": ["r"], "links": scenario["links"] + detour, "events": events}
    result = lab.run(scenario)
    times = replies(result.output("a"))
    assert [round(times[number]) for number in (2, 4, 6)] == [10, 40, 10]
    assert len(times) == 6
    assert (result.output("a", "down"), result.output("a", "up")) == ("0\n", "1\n")


def test_a_partition_drops_silently_until_it_heals(lab):
    events = [{"at": "2s", "partition": [["a"], ["b"]]}, {"at": "4s", "heal": "all"}]
    output = lab.run({**routed(host(pinger("b", 6))), "events": events}).output("a")
    assert list(replies(output)) == [1, 2, 5, 6]
    assert "nreachable" not in output


TICKER = """
    import time
    for _ in range(8):
        time.sleep(0.4)
        print(time.time(), time.monotonic())
"""


def ticks(result, name):
    rows = [line.split() for line in result.output(name).splitlines()]
    return [(float(calendar) - TIME_ZERO, float(uptime)) for calendar, uptime in rows]


@pytest.mark.parametrize("cores", [1, 2])
def test_a_paused_host_wakes_to_a_later_time_and_to_the_frames_that_waited(lab, cores):
    scenario = pair(host(pinger("b", 5)), host(python(TICKER), cores=cores))
    result = lab.run({**scenario, "events": [{"at": "1s", "pause": "b", "for": "2s"}]})
    times = replies(result.output("a"))
    # After a reply that does not come, ping's timeout is up to 64 ms late, as Linux rounds it.
    assert [times[it] for it in range(1, 6)] == pytest.approx([0, 1500, 470, 0, 0], abs=40)
    seen = ticks(result, "b")
    assert [round(now, 1) for now, _ in seen[:4]] == [0.4, 0.8, 3.0, 3.4]
    assert seen[2][0] == pytest.approx(3, abs=100e-6)
    assert seen[2][1] - seen[1][1] == pytest.approx(seen[2][0] - seen[1][0], abs=1e-5)


def test_a_paused_host_keeps_only_a_ring_of_frames(lab):
    flood = """
        import socket, time
        sender = socket.socket(type=socket.SOCK_DGRAM)
        sender.connect(("b", 9))
        sender.send(b"x")
        time.sleep(1)
        for _ in range(900):
            sender.send(b"x")
            time.sleep(0.001)
    """
    sink = python("import socket, time; s = socket.socket(type=2); s.bind(('', 9)); time.sleep(9)")
    count = "cat /sys/class/net/eth0/statistics/rx_packets"
    b = host(server(sink, 9), at("990ms", count, "before"), at("3100ms", count, "after"))
    scenario = pair(host({"cmd": python(flood), "after": ["b.server"]}), b)
    result = lab.run({**scenario, "events": [{"at": "1s", "pause": "b", "for": "2s"}]})
    assert int(result.output("b", "after")) - int(result.output("b", "before")) == 256


def test_a_step_moves_only_the_calendar(lab):
    events = [{"at": "1s", "clock": "a", "step": "-2500ms"}]
    seen = ticks(lab.run({"hosts": {"a": host(python(TICKER))}, "events": events}), "a")
    offsets = [calendar - uptime for calendar, uptime in seen]
    assert offsets[2] - offsets[1] == pytest.approx(-2.5, abs=1e-5)
    assert offsets[7] == pytest.approx(offsets[2], abs=1e-5)


@pytest.mark.parametrize("ppm", [50, -20_000])
def test_drift_makes_clocks_and_timers_run_fast_or_slow(lab, ppm):
    events = [{"at": "0s", "clock": "a", "drift": f"{ppm}ppm"}]
    sleeper = host(script("sleep 1000; date +%s.%N"))
    result = lab.run({"hosts": {"a": sleeper}, "events": events})
    assert float(result.output("a")) - TIME_ZERO == pytest.approx(1000, abs=0.003)
    assert result.process("a")["ended_seconds"] == pytest.approx(1000 / (1 + ppm / 1e6), abs=0.003)


POWER_CUT = [{"at": "100s", "crash": "a"}, {"at": "200s", "boot": "a"}]


def test_a_boot_is_a_fresh_machine_with_the_right_calendar(lab):
    facts = """
        echo $(date +%s) $(cut -d. -f1 /proc/uptime) $(cat /etc/machine-id) \
            $(cat /proc/sys/kernel/random/boot_id) $(wc -l < /tmp/marks)
    """
    a = host(at("5s", script(facts), "facts"), setup=["echo >> /tmp/marks"])
    result = lab.run({"hosts": {"a": a}, "events": POWER_CUT})
    first, second = (line.split() for line in result.output("a", "facts").splitlines())
    assert [int(it[0]) - TIME_ZERO for it in (first, second)] == [5, 205]
    assert int(second[1]) < 20
    assert first[2] == second[2]
    assert first[3] != second[3]
    assert first[4] == second[4] == "1"
    assert result.process("a", "facts")["started_seconds"] == pytest.approx(205, abs=0.001)


def test_a_crash_meets_expectations_and_takes_the_neighbours_carrier(lab):
    carrier = "cat /sys/class/net/eth0/carrier"
    a = host("sleep 1000", at("150s", "false", "late"))
    result = lab.run({**pair(a, host(at("101s", carrier, "look"))), "events": POWER_CUT[:1]})
    process = result.process("a")
    assert (process["ok"], process["ended_seconds"], process["exit"]) == (True, 100, None)
    assert result.process("a", "late")["started_seconds"] is None
    assert result.output("b", "look") == "0\n"
    assert "host crashed" in result.stdout


def test_a_rebooted_host_is_back_on_the_network(lab):
    events = [{"at": "2s", "crash": "b"}, {"at": "3200ms", "boot": "b"}]
    result = lab.run({**pair(host(pinger("b", 6))), "events": events})
    assert {1, 2, 4, 5, 6} <= set(replies(result.output("a")))


def test_a_failure_before_a_crash_still_fails_the_run(lab):
    once = host(script("test -e /out/seen || { touch /out/seen; exit 3; }"))
    result = lab.run({"hosts": {"a": once}, "events": POWER_CUT}, status=1)
    assert result.process("a")["exit"] == 3


def test_waits_go_on_over_a_crash_only_if_a_boot_follows(lab):
    slow = {"name": "job", "cmd": script("test -e /out/seen || { touch /out/seen; sleep 999; }")}
    hosts = {"a": host(slow), "b": host({"cmd": "true", "after": ["a.job"]})}
    result = lab.run({"hosts": hosts, "events": POWER_CUT})
    assert result.process("b")["started_seconds"] == pytest.approx(200, abs=0.01)
    result = lab.run({"hosts": hosts, "events": POWER_CUT[:1]}, status=1)
    assert result.process("b")["problem"] == "never started, because a crashed"


def test_a_rebooted_host_does_not_wait_again_for_what_is_done(lab):
    waiter = host({"cmd": "echo ran", "after": ["b.1"]})
    result = lab.run({"hosts": {"a": waiter, "b": host("sleep 1")}, "events": POWER_CUT})
    assert result.output("a") == "ran\nran\n"


def test_out_shows_the_earlier_files(lab):
    life = """
        cd /out
        if [ -e deep ]; then
            echo two >> deep/er/log; cat soft hard; ./tool; mv deep/er moved; rm tool; ls -A
        else
            mkdir -p deep/er; echo one > deep/er/log; ln deep/er/log hard; ln -s hard soft
            echo 'echo ran' > tool; chmod +x tool
            exec 3> gone; rm gone; sleep 999
        fi
    """
    result = lab.run({"hosts": {"a": host(script(life))}, "events": POWER_CUT})
    names = ["deep", "hard", "moved", "soft"]
    assert result.output("a").split() == ["one", "two", "one", "two", "ran", *names]
    assert sorted(path.name for path in result.files("a").iterdir()) == names
    assert (result.files("a") / "moved" / "log").read_text() == "one\ntwo\n"


def test_a_measured_run_with_a_boot_can_be_replayed(lab):
    scenario = {"hosts": {"a": host("date +%N", cpu="measured")}, "events": POWER_CUT}
    recorded = lab.run(scenario)
    assert lab.run(scenario, "--replay", recorded.out).digest == recorded.digest


@pytest.mark.parametrize("aqm", ["codel", "fq_codel", "red"])
def test_a_hosts_managed_queue_is_its_qdisc_and_follows_events(lab, aqm):
    require("tc")
    show = "tc -j qdisc show dev eth0"
    scenario = pair(host(show, at("2s", show, "later")), aqm=aqm, ecn=True, queue=500)
    events = [{"at": "1s", "link": "wire", "set": {"queue": 800}}]
    result = lab.run({**scenario, "events": events})
    for name, packets in ("1", 500), ("later", 800):
        (qdisc,) = json.loads(result.output("a", name))
        assert (qdisc["kind"], qdisc["options"]["ecn"]) == (aqm, True)
        assert qdisc["options"]["limit"] == packets * (1514 if aqm == "red" else 1)


def test_damaged_frames_are_caught_by_their_checksums(lab):
    send = "import socket; socket.create_connection(('b', 9)).sendall(bytes(500_000))"
    take = """
        import socket
        data = socket.create_server(("", 9)).accept()[0].makefile("rb").read()
        print(len(data), any(data))
    """
    errors = at("30s", "nstat -az TcpInCsumErrors", "errors")
    scenario = pair(host(at("1s", python(send), "send")), host(python(take), errors), corrupt="5%")
    result = lab.run(scenario)
    assert result.output("b") == "500000 False\n"
    assert int(result.output("b", "errors").split()[2]) > 0


def test_ospf_reroutes_round_a_failed_link(lab):
    require("bird")
    text = (EXAMPLES / "ospf.yaml").read_text()
    text, cuts = re.subn(r".*name: cut.*\n", "", text)
    assert cuts == 1
    result = lab.run(text + "events: [{at: 30s, down: ring1}]\n")
    before, after = (replies(result.output("r1", name)) for name in ("before", "after"))
    assert (round(before[3]), round(after[3])) == (10, 30)


def test_etcd_loses_no_acknowledged_write(lab):
    require("etcd", "python3")
    result = lab.run(EXAMPLES / "etcd-faults.yaml")
    output = result.output("client", "write")
    found = re.findall(r"([\d.]+) s: the leader is (\w+)", output)

    def leader_at(time):
        return [name for since, name in found if float(since) <= time][-1]

    assert leader_at(7) == "etcd1" != leader_at(11)
    assert leader_at(17) == "etcd2" != leader_at(21)
    losses = re.findall(r"has lost (\d+) of (\d+)", output)
    assert [lost for lost, _ in losses] == ["0"] * 3
    assert int(losses[0][1]) > 50
    again = lab.run(EXAMPLES / "etcd-faults.yaml", "--workers", 2, "--split-windows", 1)
    assert again.digest == result.digest


@pytest.fixture(scope="module")
def eventful():
    """Every kind of event, falling among traffic, disk writes and timers."""
    work = """
        cat /data/log /out/log 2>/dev/null | md5sum
        for i in $(seq 12); do
            date +%s.%N | tee -a /out/log >> /data/log; sync /data/log; sleep 0.1
        done
    """
    busy = python(TICKER)
    a = host({"cmd": "ping -ni 0.02 -c 150 b", "expect": "any"}, busy, cores=2)
    answer = {"cmd": "ping -ni 0.03 -c 30 a", "expect": "any"}
    b = host(script(work), answer, disk={"latency": "3ms"})
    events = [
        {"at": "100us", "pause": "a", "for": "10ms"},
        {"at": "200ms", "link": "wire", "set": {"delay": "100us", "rate": "1Mbit", "loss": "5%"}},
        {"at": "300ms", "clock": "b", "step": "1s", "drift": "900ppm"},
        {"at": "400ms", "down": "wire"},
        {"at": "450ms", "up": "wire"},
        {"at": "500ms", "pause": "b", "for": "200ms"},
        {"at": "800ms", "partition": [["a"], ["b"]]},
        {"at": "850ms", "heal": "all"},
        {"at": "1s", "crash": "b"},
        {"at": "1500ms", "boot": "b"},
        {"at": "1900ms", "pause": "b", "for": "1s"},
        {"at": "2s", "crash": "b"},
        {"at": "2s", "boot": "b"},
    ]
    return {**routed(a, b, delay="3ms"), "events": events}


@pytest.fixture(scope="module")
def reference(shared_lab, eventful):
    return shared_lab.run(eventful, "--workers", 1)


@pytest.mark.parametrize(("split", "workers"), [(1, 1), (2, 2)])
def test_window_edges_change_nothing(shared_lab, eventful, reference, split, workers):
    result = shared_lab.run(eventful, "--split-windows", split, "--workers", workers)
    assert result.digest == reference.digest
    assert result.summary["processes"] == reference.summary["processes"]


def test_checkpoints_hold_events_disks_and_hosts_that_are_paused_or_off(lab, eventful):
    times = ["5ms", "420ms", "600ms", "820ms", "1s", "1200ms", "1700ms", "1950ms", "2100ms"]
    assert_resumes(lab, eventful, times)


def test_added_events_make_the_run_that_had_them_from_the_start(lab, eventful):
    early, late = eventful["events"][:4], eventful["events"][4:]
    original = lab.run({**eventful, "events": early}, "--checkpoint-at", "410ms", status=None)
    before = contents(original.out, left_out=())
    events = lab.write(late, "outage.yaml")
    branch = lab.netlapse("resume", original.out, "--events", events, out="run1-outage.out")
    assert branch.summary["resumed_from"]["events"] == str(events)
    assert branch.digest == lab.run(eventful).digest != original.digest
    assert contents(original.out, left_out=()) == before

    too_early = lab.write("- {at: 1s, up: wire}\n- {at: 400ms, crash: a}", "early.yaml")
    refused = resume(lab, original.out, "--events", too_early, status=2)
    assert "early.yaml:2" in refused.stderr
    assert not refused.out.exists()
