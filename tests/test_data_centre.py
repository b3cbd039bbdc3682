"""Fast links and data-centre switches, with real guests."""

import csv
import re

import pytest

from tests.scenarios import host, pair, python, script
from tests.support import require
from validate import datacentre
from validate.runner import Runner

BURST = """
    import socket, sys, time
    def send(traffic_class, count):
        s = socket.socket(2, 2); s.setsockopt(0, 1, traffic_class); s.setsockopt(1, 32, 1 << 24)
        for _ in range(count): s.sendto(bytes(1472), ("10.0.1.2", 9))
    send(0, 1); time.sleep(0.1)
    for word in sys.argv[1:]: send(*map(int, word.split("x")))
    time.sleep(1)
"""
LISTEN = """
    import socket
    s = socket.socket(2, 2); s.setsockopt(0, 13, 1); s.setsockopt(1, 33, 1 << 24); s.bind(("", 9))
    s.recv(1)
    while True: print(s.recvmsg(1, 64)[1][0][2][0])
"""


def classes_heard(lab, *bursts, **link):
    """Each burst is `CLASSxCOUNT`, and the link is a host's own."""
    sender = host({"cmd": python(BURST, *bursts), "at": "10ms"})
    result = lab.run(pair(sender, host({"cmd": python(LISTEN), "daemon": True}), **link))
    return result, [int(it) for it in result.output("b").split()]


def test_a_host_marks_at_a_step(lab):
    aqm = {"kind": "step", "threshold": 20}
    result, heard = classes_heard(lab, "2x150", "0x50", rate="10Mbit", aqm=aqm)
    assert result.link("wire", "a")["marked"] == 126
    # Three go straight to the card.
    assert heard == [2] * 24 + [3] * 126 + [0] * 50


def test_a_host_lets_l4s_pass(lab):
    _, heard = classes_heard(lab, "0x10", "1x5", rate="10Mbit", aqm="dualpi2")
    assert [it & 1 for it in heard].index(1) <= 4
    assert len(heard) == 15


def test_a_host_has_classes(lab):
    classes = [{"dscp": "EF"}, {"dscp": "CS1", "weight": 3}]
    _, heard = classes_heard(lab, "0x100", "32x100", "184x5", rate="10Mbit", classes=classes)
    assert heard[:8] == [0] * 3 + [184] * 5
    assert heard[8:88].count(32) == 60


def test_a_hosts_queue_includes_its_card(lab):
    result, _ = classes_heard(lab, "0x3", rate="10Mbit")
    with (result.out / "queues.csv").open() as table:
        rows = [it for it in csv.DictReader(table) if it["from"] == "a"]
    # The card takes all three at once, and two wait for one and two frames of 1.2112 ms.
    assert max(int(it["max_packets"]) for it in rows) == 2
    waited = sum(float(it["mean_packets"]) for it in rows) * 100
    assert waited == pytest.approx(3 * 1.2112, abs=0.06)


def test_a_fast_card_hides_no_queue_from_the_qdisc(lab):
    _, heard = classes_heard(lab, "0x200", "184x1", rate="10Gbit", classes=[{"dscp": "EF"}])
    sent_meanwhile = 200 * 500 / 1211
    assert heard.index(184) < sent_meanwhile + 10


def test_a_pause_holds_a_sender_in_its_qdisc(lab):
    require("tc")
    show = {"name": "qdisc", "cmd": "tc -s qdisc show dev eth0", "at": "150ms"}
    sender = host({"cmd": python(BURST, "0x500"), "at": "10ms"}, show)
    scenario = {
        "hosts": {"a": sender, "b": host({"cmd": python(LISTEN), "daemon": True})},
        "switches": {"s": {"buffer": "30kB", "pfc": True}},
        "links": [
            {"between": ["a", "s"], "delay": "5us"},
            {"between": ["s", "b"], "rate": "10Mbit"},
        ],
    }
    result = lab.run(scenario)
    assert len(result.output("b").split()) == 500
    assert int(re.search(r"backlog \S+ (\d+)p", result.output("a", "qdisc"))[1]) > 400


def test_one_flow_fills_100_gbit(tmp_path):
    require("socat")
    assert datacentre.one_flow(Runner(tmp_path), 100, milliseconds=4) > 95


def test_an_address_that_moves_in_silence_is_found(lab):
    require("ip", "ping")
    hosts = {
        "a": host("ip address flush dev eth0"),
        "b": host("ip address add 10.0.1.1/24 dev eth0"),
        "c": host({"cmd": "ping -c 1 -W 0.1 10.0.1.1", "at": "1s"}),
    }
    links = [{"between": [it, "s"]} for it in hosts]
    assert "1 received" in lab.run({"hosts": hosts, "switches": ["s"], "links": links}).output("c")


def test_a_failed_setup_shows_its_errors(lab):
    failing = script("echo no such $((6 * 7)) >&2; exit 1")
    errors = lab.run({"hosts": {"a": host("true", setup=[failing])}}, status=1).stderr
    assert "  | no such 42\n" in errors
