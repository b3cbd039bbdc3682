"""Each link model shows its effect on real programs, and background traffic shares their queues."""

import itertools
import re

import pytest

from tests.scenarios import host, iperf, least_round_trip_ms, pair, received_mbits, routed, script
from tests.support import EXAMPLES, require


@pytest.fixture(autouse=True)
def _tools():
    require("ping", "tc", "iperf3", "nstat")


def replies(output):
    """The sequence number and the round trip of each reply that ping printed."""
    found = re.findall(r"icmp_seq=(\d+) ttl=\d+ time=([\d.]+)", output)
    return [(int(number), float(ms)) for number, ms in found]


def pings(lab, count, **forward):
    scenario = pair(host(f"ping -n -c {count} -i 0.002 b"), delay="10ms", forward=forward)
    return replies(lab.run(scenario).output("a"))


def mean_round_trip_ms(output):
    return float(re.search(r"mdev = [\d.]+/([\d.]+)/", output)[1])


def test_fq_codel_cuts_ping_under_a_bulk_transfer_tenfold(lab):
    def measure(*flags):
        result = lab.run(EXAMPLES / "bufferbloat.yaml", *flags)
        mbits = re.search(r"([\d.]+) Mbits/sec", result.output("laptop", "upload"))[1]
        assert float(mbits) > 9
        return mean_round_trip_ms(result.output("laptop", "ping"))

    fair = measure("--set", "links.uplink.aqm=fq_codel")
    assert fair < 25
    assert measure() > 10 * fair


def test_a_poisson_source_needs_no_host_and_waits_as_m_d_1_says(lab):
    result = lab.run(EXAMPLES / "queueing.yaml")
    (load,) = result.summary["traffic"]
    assert result.summary["virtual_seconds"] == 1800
    assert load["sent"] == pytest.approx(800 * 1800, rel=0.01)
    assert 0 <= load["sent"] - load["received"] < 50
    assert load["mean_delay_seconds"] - 0.002 == pytest.approx(0.002, rel=0.03)
    assert re.search(r"load +source > sink", result.stdout)


def test_background_traffic_delays_real_packets_and_never_reaches_a_kernel(lab):
    udp = {"name": "udp", "at": "11s", "cmd": "nstat -asz UdpNoPorts"}
    scenario = routed(host("ping -q -c 1000 -i 0.01 b"), host(udp), rate="10Mbit")
    load = {"from": "r", "to": "b", "pattern": "poisson", "rate": "8Mbit", "size": "1250B"}
    result = lab.run({**scenario, "traffic": {"load": load}})
    assert 5.5 < mean_round_trip_ms(result.output("a")) < 7.5
    assert re.search(r"UdpNoPorts +0 ", result.output("b", "udp"))
    assert result.summary["traffic"][0]["received"] > 8000


def test_jitter_spreads_delays_and_reorders_only_if_allowed(lab):
    for reorder in (False, True):
        got = pings(lab, 300, jitter="8ms", reorder=reorder)
        numbers, times = zip(*got, strict=True)
        assert sorted(numbers) == list(range(1, 301))
        assert (list(numbers) != sorted(numbers)) == reorder
        # The first few wait for ARP.
        assert 12 <= min(times) < 16 and 27 < max(times[20:]) <= 28.1


def test_burst_loss_takes_runs_of_packets(lab):
    numbers = [number for number, _ in pings(lab, 2000, burst_loss={"enter": "2%", "leave": "20%"})]
    gaps = [b - a - 1 for a, b in itertools.pairwise(numbers) if b > a + 1]
    assert len(gaps) > 20
    assert 3 < sum(gaps) / len(gaps) < 7


def test_listed_frames_are_dropped(lab):
    # Frame 1 is the ARP request.
    assert [number for number, _ in pings(lab, 6, drop=[3, 6])] == [1, 3, 4, 6]


def test_duplicates_reach_the_program(lab):
    assert 230 < len(pings(lab, 200, duplicate="25%")) < 270


ECHO = """
import socket, sys
s = socket.socket(type=socket.SOCK_DGRAM)
s.bind(("", 7))
if sys.argv[1:]:
    s.sendto(bytes(958), (sys.argv[1], 7))
while True:
    s.sendto(*s.recvfrom(999))
"""


def test_an_echo_that_doubles_at_each_hop_is_held_to_the_rate(lab):
    require("python3")
    hosts = {
        "a": {"run": [{"cmd": ["python3", "-c", ECHO, "b"], "at": "100ms", "daemon": True}]},
        "b": {"run": [{"cmd": ["python3", "-c", ECHO], "daemon": True}]},
    }
    link = {"between": ["a", "b"], "rate": "8Mbit", "duplicate": "100%"}
    result = lab.run({"until": "1100ms", "hosts": hosts, "links": [link]})
    # The wire takes a thousand such frames a second, and each arrives twice.
    assert 1900 < result.link("a-b", "a")["packets"] < 2020


def test_checksums_catch_corruption_and_tcp_repairs_it(lab):
    require("python3", "curl", "md5sum")
    (lab.folder / "blob").write_bytes(bytes(range(256)) * 4000)
    serve = {"name": "web", "cmd": "python3 -m http.server 80", "daemon": True}
    fetch = script(
        "curl -so /tmp/blob http://b/blob; cmp blob /tmp/blob; nstat -as TcpInCsumErrors"
    )
    client = host({"cmd": fetch, "after": ["b.web"]})
    result = lab.run(routed(client, host({**serve, "ready": {"port": 80}}), corrupt="5%"))
    assert int(re.search(r"TcpInCsumErrors +(\d+)", result.output("a"))[1]) > 10


@pytest.mark.parametrize("aqm", ["codel", "fq_codel", "red"])
def test_ecn_at_a_router_slows_tcp_with_marks_in_place_of_drops(lab, aqm):
    def upload(ecn):
        link = {"rate": "10Mbit", "delay": "5ms", "queue": 300, "aqm": aqm, "ecn": ecn}
        result = lab.run(iperf("-t 15", routed, {"net.ipv4.tcp_ecn": 1}, **link))
        assert received_mbits(result) > 8.5
        assert result.json("a")["end"]["streams"][0]["sender"]["mean_rtt"] < 120_000
        return result.link("wire", "r")

    dropping, marking = upload(False), upload(True)
    assert dropping["marked"] == 0 < dropping["dropped"]
    assert marking["marked"] > marking["dropped"]


@pytest.mark.parametrize("aqm", ["codel", "fq_codel", "red"])
def test_where_a_host_sends_the_discipline_is_its_qdisc(lab, aqm):
    output = lab.run(pair(host("tc qdisc show dev eth0"), aqm=aqm, ecn=True)).output("a")
    assert output.startswith(f"qdisc {aqm} ") and " ecn" in output


def test_tcp_follows_the_capacity_of_a_trace(lab):
    # 12 Mbit/s for two seconds, then a quarter of that.
    stamps = [*range(1, 2001), *range(2004, 4001, 4)]
    (lab.folder / "cell.trace").write_text("".join(f"{stamp}\n" for stamp in stamps))
    result = lab.run(
        iperf("-t 8 --get-server-output", forward={"trace": "cell.trace", "queue": 30})
    )
    seconds = re.findall(r"([\d.]+) Mbits/sec", result.json("a")["server_output_text"])
    fast, slow = 1448 * 8 / 1000, 1448 * 8 / 4000
    assert [float(it) for it in seconds[:8]] == pytest.approx([fast, fast, slow, slow] * 2, rel=0.1)


def test_multipath_adds_up_equal_paths(lab):
    scenario = iperf("-t 3 -P 12")
    scenario["routers"] = {"r": {}, "s": {}, "middle": {"count": 2}}
    scenario["links"] = [
        {"between": ["a", "r"]},
        {"between": ["s", "b"]},
        {"between": ["r", "middle"], "rate": "10Mbit", "queue": 50},
        {"between": ["middle", "s"]},
    ]
    assert received_mbits(lab.run(scenario)) < 10
    assert received_mbits(lab.run(scenario, "--set", "multipath=true")) > 18


def test_both_directions_share_a_hub(lab):
    def both_ways(switch):
        scenario = iperf("-t 5 --bidir")
        rate = "1Gbit" if switch else "10Mbit"
        link = {"delay": "100us", "rate": rate, "queue": 30}
        scenario["switches"] = {"lan": switch}
        scenario["links"] = [{"between": [name, "lan"], **link} for name in "ab"]
        result = lab.run(scenario)
        back = result.json("a")["end"]["sum_received_bidir_reverse"]["bits_per_second"] / 1e6
        return received_mbits(result) + back, result.link("a-lan", "a")["collisions"]

    mbits, collisions = both_ways({"shared": "10Mbit"})
    # How far it falls short of the rate depends on which station captures the medium.
    assert 4 < mbits < 9.5 and collisions > 100
    mbits, collisions = both_ways({})
    assert mbits > 16 and collisions == 0


def test_a_bad_trace_is_refused_with_its_file_and_line(lab):
    (lab.folder / "cell.trace").write_text("1\n9\n4\n")
    result = lab.run(pair({}, trace="cell.trace"), status=2)
    assert "cell.trace:3: the trace goes backwards" in result.stderr


def test_the_table_of_sites_counts_once_and_near_packets_overtake(lab):
    require("ping")
    pings = [f"ping -q -c 20 -i 0.003 {it}" for it in "bcd"]
    hosts = {
        "a": host(*pings, site="home"),
        "b": {"site": "far"},
        "c": {"site": "near"},
        "d": {"site": "far"},
    }
    links = [{"between": [it, "r"], "delay": "1ms"} for it in "abc"]
    links.append({"between": ["c", "d"], "delay": "1ms"})
    sites = {"home": "0s", "near": "5ms 0s", "far": "50ms 30ms 0s"}
    result = lab.run({"sites": sites, "hosts": hosts, "routers": ["r"], "links": links})
    trips = [least_round_trip_ms(result.output("a", str(it))) for it in (1, 2, 3)]
    assert trips == pytest.approx([104, 14, 106], abs=0.1)
    assert all("20 received" in result.output("a", str(it)) for it in (1, 2, 3))
