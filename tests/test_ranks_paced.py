"""Proportional time and gateways over ranks. Real time appears only in lower bounds."""

import json
import os
import random
import signal
import time

import pytest

from tests.checkpoints import assert_same
from tests.ranks import descendants, places, spread, start
from tests.support import require, wait_until
from tests.test_ranks import CELLS, CUT_EVERYWHERE, EVERYTHING
from tests.test_real_time import addresses, echoed, port, served
from tests.tunnel import Tunnel


def stop(running):
    """Interrupts the ranks themselves, since mpirun would not leave them time for the summary."""
    for pid, name in descendants(running.child.pid).items():
        if name == "netlapse-mpi":
            os.kill(pid, signal.SIGINT)
    wait_until((running.out / "summary.json").exists)
    running.finish(None)
    return json.loads((running.out / "summary.json").read_text())


@pytest.mark.parametrize(
    ("scenario", "placement", "ratio"),
    [(EVERYTHING, CUT_EVERYWHERE, 0.8), (CELLS, {"a": 1, "b": 0, "hub": 2}, 1000)],
    ids=["links", "cells"],
)
def test_a_pace_changes_no_digest_and_is_never_ahead(lab, scenario, placement, ratio):
    require("iperf3", "ping")
    free, ranks = lab.run(scenario), 1 + max(placement.values())
    flags = ["--pace", ratio, "--checkpoint-at", "400ms", *places(**placement)]
    paced = spread(lab, ranks, "run", "scenario.yaml", *flags)
    assert_same(free, paced)
    summary, pace = paced.summary, paced.summary["pace"]
    budget = summary["virtual_seconds"] / ratio
    assert summary["repeatable"] and pace["budget_seconds"] == pytest.approx(budget, abs=1e-8)
    assert summary["wall_seconds"] - summary["startup_seconds"] >= budget
    missed = [it["missed_deadlines"] for it in summary["ranks"]["each"]]
    assert len(missed) == ranks and max(missed) == pace["missed_deadlines"] <= pace["deadlines"]
    assert f"pace {ratio}: missed" in paced.stdout and summary["ranks"]["estimates"] == []
    assert_same(free, spread(lab, 2, "resume", paced.out, "--pace", 5))


def test_an_idle_run_waits_for_its_clock_and_stops_where_that_is(lab):
    running = start(lab, 2, "run", lab.write("{until: 1h, hosts: [a, b]}"), "--pace", 1)
    began = time.monotonic()
    wait_until((running.out / "hosts").exists)
    summary = stop(running)
    assert summary["ending"] == "interrupted"
    assert summary["virtual_seconds"] <= time.monotonic() - began


def test_a_port_opens_on_its_rank_and_reaches_a_server_on_another(lab):
    scenario = lab.write(served(lab, {"echo": {**port("tcp"), "rank": 1}}))
    running = start(lab, 2, "run", scenario, "--pace", 1, *places(server=0))
    at, began = addresses(running)["echo"], time.monotonic()
    assert echoed(at, b"") == b""
    # A round trip to connect, and one to close.
    assert time.monotonic() - began >= 0.04
    data = random.Random(1).randbytes(1 << 19)
    assert echoed(at, data) == data
    summary = stop(running)
    assert summary["ranks"]["placement"] == {"server": 0, "near": 1}
    assert [(it["flows"], it["bytes_out"]) for it in summary["gateways"]] == [(2, len(data))]


@pytest.mark.parametrize("delay", [0.00001, 0.02])
def test_tunnels_on_two_ranks_are_joined_through_the_simulated_network(lab, delay):
    with Tunnel(1, "10.1.0.1") as west, Tunnel(2, "10.1.0.2") as east:
        remotes = ["{}:{}".format(*it.getsockname()) for it in (west, east)]
        scenario = f"""
        hosts: [a, b]
        links: [{{between: [a, b], delay: {delay:f}s}}]
        gateways:
          west: {{vxlan: 1, as: a, listen: 0, remote: "{remotes[0]}", rank: 1}}
          east: {{vxlan: 2, as: b, listen: 0, remote: "{remotes[1]}"}}
        """
        running = start(lab, 2, "run", lab.write(scenario), "--pace", 1)
        west.peer, east.peer = addresses(running, None).values()
        frames = [b"\xff" * 6 + bytes([2, number]) * 30 for number in range(50)]
        for sender, receiver in ((west, east), (east, west)):
            began = time.monotonic()
            for frame in frames:
                sender.send_frame(frame)
            assert [receiver.recv(1 << 16)[8:] for _ in frames] == frames
            # The ranks' clocks agree only as well as a message can show.
            assert time.monotonic() - began >= delay - 0.001
        summary = stop(running)
    assert summary["ranks"]["placement"] == {"a": 1, "b": 0}
    tallies = [(it["name"], it["bytes_in"], it["bytes_out"]) for it in summary["gateways"]]
    assert tallies == [("west", 3300, 3300), ("east", 3300, 3300)]


@pytest.mark.parametrize(
    ("ranks", "flags", "message"),
    [
        ([2], ["--pace=1"], "`g0` opens on rank 2, and this run's last rank is 1"),
        ([1], ["--pace=1", "--place=near=0"], "--place cannot put its host `near` on rank 0"),
        ([0, 1], ["--pace=1"], "the gateway `g0` uses `near` on another rank"),
        ([1], [], "`g0` needs real time"),
    ],
)
def test_a_gateway_that_cannot_open_there_is_refused(lab, ranks, flags, message):
    gateways = {f"g{it}": {**port("tcp"), "rank": rank} for it, rank in enumerate(ranks)}
    result = spread(lab, 2, "run", lab.write(served(lab, gateways)), *flags, status=2)
    assert message in result.stderr
