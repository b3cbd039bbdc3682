"""Paced runs and gateways. Real time appears only in lower bounds, which no load can break."""

import csv
import functools
import http.client
import os
import random
import re
import select
import shutil
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import EXAMPLES, GUEST_PATH, HANG_SECONDS, ROOT, require, wait_until
from tests.tunnel import Tunnel, header

PROGRAMS = ROOT / "bench" / "programs"
PING = """
hosts: {a: {run: [ping -c 5 -i 0.2 b]}, b: {}}
routers: [r]
links: [{between: [a, r], delay: 3ms, loss: 10%}, {between: [r, b]}]
events: [{at: 300ms, link: r-b, set: {delay: 5ms}}]
"""


def served(lab, gateways, subnet="10.1.0", **more):
    """An echo server, 10 ms from the host `near`."""
    require("python3")
    shutil.copy(PROGRAMS / "echo.py", lab.folder)
    echo = {"name": "echo", "cmd": "python3 echo.py serve", "daemon": True}
    addresses = {"server": f"{subnet}.1/24", "near": f"{subnet}.2/24"}
    link = {"between": ["near", "server"], "name": "wan", "delay": "10ms", "mtu": 1450}
    hosts = {"server": {"run": [echo]}, "near": {}}
    links = [{**link, "addresses": addresses}]
    return {"hosts": hosts, "links": links, "gateways": gateways, **more}


def port(kind, to="server:7", listen=0):
    return {kind: listen, "from": "near", "to": to}


def addresses(running, server="server/echo"):
    """Where each gateway listens, once the server has printed something."""
    listed, said = running.out / "gateways.txt", running.out / f"hosts/{server}.stdout"

    def is_up():
        assert running.child.poll() is None, running.finish(None).describe()
        return listed.exists() and (not server or (said.exists() and said.read_text()))

    wait_until(is_up)
    found = re.findall(r"^(\w+) \w+ (127\.0\.0\.1):(\d+)$", listed.read_text(), re.M)
    return {name: (host, int(number)) for name, host, number in found}


def stop(running):
    running.child.send_signal(signal.SIGINT)
    return running.finish(130)


def echoed(address, data):
    with socket.create_connection(address, HANG_SECONDS) as peer, ThreadPoolExecutor(1) as pool:
        pool.submit(lambda: (peer.sendall(data), peer.shutdown(socket.SHUT_WR)))
        return b"".join(iter(lambda: peer.recv(1 << 16), b""))


def is_reset(address):
    try:
        with socket.create_connection(address, HANG_SECONDS) as peer:
            peer.recv(1)
    except ConnectionResetError:
        return True
    return False


def test_a_pace_changes_no_digest_and_is_never_ahead(lab):
    require("ping")
    free = lab.run(PING)
    assert free.summary["pace"] is None
    for ratio in (0.8, 1000):
        paced = lab.run(PING, "--pace", ratio, "--checkpoint-at", "400ms")
        summary, pace = paced.summary, paced.summary["pace"]
        assert (paced.digest, summary["repeatable"]) == (free.digest, True)
        budget = summary["virtual_seconds"] / ratio
        assert summary["wall_seconds"] - summary["startup_seconds"] >= budget
        assert pace["budget_seconds"] == pytest.approx(budget, abs=1e-8)
        assert pace["missed_deadlines"] <= pace["deadlines"] == int(pace["budget_seconds"] * 1000)
        assert pace["busy_seconds"] > 0
        assert f"pace {ratio}: missed" in paced.stdout
    resumed = lab.netlapse("resume", paced.out, "--pace", 2, "--out", "on.out", out="on.out")
    assert resumed.digest == free.digest
    assert resumed.summary["wall_seconds"] >= (free.summary["virtual_seconds"] - 0.4) / 2


def test_a_pace_beyond_the_machine_is_reported(lab):
    # No machine starts a program in 10 ns, which is this run's whole budget.
    hopeless = lab.run("hosts: {a: {run: ['true']}}", "--pace", 1_000_000)
    assert hopeless.summary["pace"]["budget_used"] > 1
    assert "cannot hold a pace above" in hopeless.stdout


def test_a_tcp_port_carries_streams_across_the_network(lab):
    gateways = {"echo": port("tcp"), "shut": port("tcp", "10.1.0.1:9")}
    running = lab.start(served(lab, gateways), "--pace", 1)
    at = addresses(running)
    start = time.monotonic()
    assert echoed(at["echo"], b"") == b""
    # A round trip to connect, and one to close.
    assert time.monotonic() - start >= 0.04
    streams = [random.Random(seed).randbytes(1 << 20) for seed in range(3)]
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(lambda data: echoed(at["echo"], data), streams)) == streams
    assert is_reset(at["shut"])

    result = stop(running)
    tally = result.summary["gateways"][0]
    assert (tally["flows"], tally["bytes_in"], tally["bytes_out"]) == (4, 3 << 20, 3 << 20)
    assert result.link("wan", "near")["bytes"] > 3 << 20
    assert any("gateways" in why for why in result.summary["unrepeatable_because"])


def test_a_udp_port_answers_each_client(lab):
    running = lab.start(served(lab, {"echo": port("udp")}), "--pace", 1)
    at = addresses(running)["echo"]
    for data in (b"one", b"", bytes(range(256)) * 20):
        with socket.socket(type=socket.SOCK_DGRAM) as client:
            client.settimeout(HANG_SECONDS)
            start = time.monotonic()
            client.sendto(data, at)
            assert client.recvfrom(1 << 16) == (data, at)
            assert time.monotonic() - start >= 0.02
    assert stop(running).summary["gateways"][0]["bytes_out"] == 3 + 5120


def test_a_slow_reader_slows_the_writer(lab):
    running = lab.start(served(lab, {"echo": port("tcp")}), "--pace", 1)
    with socket.create_connection(addresses(running)["echo"], HANG_SECONDS) as peer:
        sent = 0
        while select.select([], [peer], [], 0.5)[1]:
            sent += peer.send(bytes(1 << 16))
            # More than all socket buffers on the way can hold.
            assert sent < 256 << 20
        peer.shutdown(socket.SHUT_WR)
        assert sum(map(len, iter(lambda: peer.recv(1 << 16), b""))) == sent
    stop(running)


def test_the_browser_example_serves_its_folder(lab):
    require("python3")
    example = EXAMPLES / "browser.yaml"
    running = lab.start(example, "--pace", 4, "--set", "gateways.site.tcp=0")
    client = http.client.HTTPConnection(*addresses(running, "web/server")["site"], HANG_SECONDS)
    client.request("GET", "/browser.yaml")
    assert client.getresponse().read() == example.read_bytes()
    assert re.search(r"^site +tcp 127\.0\.0\.1:\d+ +1 ", stop(running).stdout, re.M)


def test_a_port_follows_its_host_through_events_and_a_resumption(lab):
    events = [
        {"at": "10ms", "crash": "near"},
        {"at": "20ms", "boot": "near"},
        {"at": "30ms", "pause": "near", "for": "1500ms"},
        {"at": "1800ms", "crash": "doomed"},
    ]
    gateways = {"echo": port("tcp"), "lost": {**port("tcp"), "from": "doomed"}}
    scenario = served(lab, gateways, events=events)
    scenario["hosts"]["doomed"] = {}
    scenario["links"].append({"between": ["doomed", "server"]})
    # Clients wait for the server, so none comes before `near` has booted again and is paused.
    scenario["hosts"]["server"]["run"][0]["at"] = "40ms"
    start = time.monotonic()
    running = lab.start(scenario, "--pace", 1, "--checkpoint-at", "1700ms")
    at = addresses(running)
    with socket.create_connection(at["echo"], HANG_SECONDS) as held:
        held.sendall(b"x")
        assert held.recv(1) == b"x"
        assert time.monotonic() - start >= 1.53
        # The first is reset by the crash, or after it. So the checkpoint is then in the past.
        assert is_reset(at["lost"]) and is_reset(at["lost"])
        assert echoed(at["echo"], b"after") == b"after"
        stop(running)
        with pytest.raises(ConnectionResetError):
            held.recv(1)
    assert "--pace 1" in lab.netlapse("resume", running.out, status=2).stderr
    resumed = lab.spawn("resume", running.out, "--pace", 1, "--out", "on.out", out="on.out")
    assert echoed(addresses(resumed)["echo"], b"again") == b"again"
    stop(resumed)


def test_a_tunnel_carries_its_own_frames_and_has_the_links_queue(lab):
    with Tunnel(42, "10.1.0.2") as tunnel, socket.socket(type=socket.SOCK_DGRAM) as stranger:
        remote = "{}:{}".format(*tunnel.getsockname())
        scenario = f"""
        hosts: [near, server]
        routers: [r]
        links:
          - {{between: [near, r], name: thin, rate: 100kbit, queue: 5,
              addresses: {{r: 10.1.0.1/24, near: 10.1.0.2/24}}}}
          - {{between: [r, server], addresses: {{r: 10.2.0.2/24, server: 10.2.0.1/24}}}}
        gateways: {{wire: {{vxlan: 42, as: near, listen: 0, remote: "{remote}"}}}}
        """
        running = lab.start(scenario, "--pace", 1)
        tunnel.peer = addresses(running, None)["wire"]
        request = functools.partial(tunnel.echo_request, tunnel.resolve("10.1.0.1"), "10.2.0.1")
        stranger.bind(("127.0.0.2", 0))
        stranger.sendto(header(42) + request(b"other sender"), tunnel.peer)
        tunnel.sendto(header(43) + request(b"other tunnel"), tunnel.peer)
        tunnel.send_frame(b"runt")
        tunnel.send_frame(request(bytes(1474)))
        tunnel.send_frame(request(b"ours"))
        assert tunnel.echo_reply() == b"ours"

        # Stopped, it finds the whole burst at once: one frame is sent, and five wait.
        running.child.send_signal(signal.SIGSTOP)
        os.waitpid(running.child.pid, os.WUNTRACED)
        burst = [bytes([number]) * 500 for number in range(20)]
        for data in burst:
            tunnel.send_frame(request(data))
        running.child.send_signal(signal.SIGCONT)
        assert [tunnel.echo_reply() for _ in range(6)] == burst[:6]
        result = stop(running)
    assert result.summary["gateways"][0]["dropped"] == 3
    assert result.link("thin", "near")["dropped"] == 1 + 14
    with (result.out / "queues.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["from"] == "near"]
    assert max(int(row["max_packets"]) for row in rows) == 5


@pytest.mark.parametrize(
    ("gateway", "subnet"),
    [
        ({"tap": "tap0"}, "10.1.0"),
        ({"vxlan": 42, "listen": "192.0.2.1:4789", "remote": "192.0.2.2"}, "10.2.0"),
    ],
    ids=["tap", "vxlan"],
)
def test_a_real_kernel_takes_a_hosts_place(lab, gateway, subnet):
    require("ip", "ping", "unshare", "mount")
    client = f"""import socket
peer, data = socket.create_connection(('{subnet}.1', 7)), bytes(range(250)) * 40
for _ in range(10):
    peer.sendall(data)
    assert peer.recv(len(data), socket.MSG_WAITALL) == data
"""
    lab.write(client, "client.py")
    # The real kernel gives up on ARP after three seconds, which a loaded machine may take.
    ping = f"for _ in $(seq 30); do ping -c 3 -i 0.2 {subnet}.1 && break; done"
    wrapper = [PROGRAMS / "outside", f"{ping}; python3 client.py"]
    scenario = served(lab, {"wire": {**gateway, "as": "near"}}, subnet)
    result = lab.run(scenario, "--pace", 1, out="scenario.out", wrapper=wrapper, status=None)
    if result.status == 77:
        pytest.skip(result.stderr)
    assert result.status == 0, result.describe()
    assert min(float(it) for it in re.findall(r"time=([\d.]+)", result.stdout)) >= 20
    tally = result.summary["gateways"][0]
    assert min(tally["bytes_in"], tally["bytes_out"]) > 100_000


def test_a_broken_set_up_is_a_failure_and_no_skip(lab):
    broken = lab.write(f'#!/bin/sh\n[ "$2" != set ] && exec {require("ip")} "$@"\n', "ip")
    broken.chmod(0o755)
    path = {"PATH": f"{lab.folder}:{GUEST_PATH}"}
    wrapper = [PROGRAMS / "outside", "true"]
    result = lab.run(PING, wrapper=wrapper, env=path, status=None)
    if "no namespaces" in result.stderr:
        pytest.skip(result.stderr)
    assert (result.status, "the set-up failed" in result.stderr) == (2, True)


def test_a_gateway_needs_a_pace_and_a_free_port(lab):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        number = taken.getsockname()[1]
        scenario = served(lab, {"echo": port("tcp", listen=number)})
        unpaced = lab.run(scenario, status=2)
        assert "`echo` needs real time" in unpaced.stderr and not unpaced.out.exists()
        for command in (["shell", "scenario.yaml", "near"], ["sweep", "scenario.yaml"]):
            assert "`echo` needs real time" in lab.netlapse(*command, status=2).stderr
        busy = lab.run(scenario, "--pace", 1, status=3)
        assert f"gateway echo: cannot listen on 127.0.0.1:{number}" in busy.stderr
    for ratio in ("0", "nan", "fast"):
        assert "such as 1" in lab.run(PING, "--pace", ratio, status=2).stderr


@pytest.mark.parametrize(
    ("gateway", "message"),
    [
        ({"tcp": 1, "udp": 1}, "exactly one of"),
        (port("tcp", "server"), "such as `web:80`"),
        (port("tcp", "sever:7"), "did you mean `server`"),
        (port("udp", listen=70000), "expected a port"),
        ({**port("tcp"), "as": "near"}, "`as` has no effect with `tcp`"),
        ({"tap": "tap0", "as": "server"}, "no `run` or `setup`"),
        ({"tap": "x" * 16, "as": "near"}, "at most 15"),
        ({"vxlan": 1, "as": "near", "remote": "192.0.2.2"}, "cannot lead from 127.0.0.1:4789"),
    ],
)
def test_a_bad_gateway_is_refused(lab, gateway, message):
    errors = lab.netlapse("check", lab.write(served(lab, {"g": gateway})), status=2).stderr
    assert message in errors and "scenario.yaml:" in errors
