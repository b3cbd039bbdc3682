"""ATM without guests: shapers, sources, queues and ABR, and what the loader refuses."""

import struct
from itertools import pairwise

import pytest
from pytest import approx

from tests.checkpoints import assert_resumes, resume
from tests.support import EXAMPLES
from validate import atm
from validate.atm import column
from validate.runner import Runner

GREEDY = {"source": "greedy"}
ABR = {"class": "abr", "source": "greedy"}


def star(until="1s", events=(), last=None, hub=None, **circuits):
    """Each circuit has a sender of its own. All cross one switch, and the link `last`."""
    senders = [f"from-{name}" for name in circuits]
    links = [{"between": [it, "hub"], "name": it} for it in senders]
    network = {
        "rate": "10000cps",
        "endpoints": [*senders, "sink"],
        "switches": {"hub": hub or {}},
        "links": [*links, {"between": ["hub", "sink"], "name": "last", **(last or {})}],
        "circuits": {k: {"from": f"from-{k}", "to": "sink", **v} for k, v in circuits.items()},
    }
    return {"until": until, "sample": "10ms", "atm": network, "events": events}


def circuits(result, field):
    return {it["name"]: it[field] for it in result.summary["circuits"]}


def series(result, name, field="sent_cells", after=0):
    return column(result, "circuits.csv", field, after, circuit=name, to="sink")


def cells(result, link="last"):
    """The captured cells: microseconds, the sending end, VPI, VCI, payload type, and payload."""
    data, found = memoryview((result.out / "pcap" / f"{link}.pcapng").read_bytes()), []
    while data:
        kind, size, _, high, low = struct.unpack_from("<5I", data)
        if kind == 6:
            (header,), micros = struct.unpack_from(">I", data, 44), (high << 32 | low) // 1000
            labels = header >> 20, header >> 4 & 0xFFFF, header >> 1 & 7
            found.append((micros % 10**8, data[37] & 1, *labels, bytes(data[48:96])))
        data = data[size:]
    return found


def test_shapers_hold_their_contracts(lab):
    bucket = {"pcr": "2000cps", "scr": "500cps", "mbs": 11}
    result = lab.run(
        star(
            c={"class": "cbr", "pcr": "1.272Mbit", **GREEDY},
            v={"class": "vbr", **bucket, **GREEDY},
            u={"pcr": "777cps", "source": {"start": "0.5s"}},
        )
    )
    assert circuits(result, "cells_sent") == {"c": 3000, "v": 508, "u": 389}
    assert circuits(result, "class") == {"c": "cbr", "v": "vbr", "u": "ubr"}
    assert series(result, "v")[:3] == [13, 5, 5]
    assert "from-c > sink" in result.stdout


def test_sources_follow_their_patterns(lab):
    lab.write("# seconds, cells\n0.001\n0.012, 3\n", "cells.txt")
    square = {"pattern": "square", "high": "2000cps", "low": "500cps", "period": "40ms"}
    result = lab.run(
        star(
            square={"source": {**square, "duty": "25%"}},
            burst={"source": {"pattern": "on-off", "rate": "1000cps", "on": "10ms", "off": "90ms"}},
            file={"source": {"file": "cells.txt", "period": "20ms", "repeat": 3}},
            two={"source": [{"cells": 5}, {"start": "0.5s", "cells": 1, "size": "100B"}]},
        )
    )
    assert circuits(result, "cells_sent") == {"square": 875, "burst": 100, "file": 12, "two": 8}
    assert series(result, "square")[:8] == [20, 5, 5, 5] * 2
    assert series(result, "file")[:6] == [1, 3] * 3
    assert circuits(result, "packets_delivered")["two"] == 1


@pytest.mark.parametrize(
    ("hub", "expected"),
    [
        ({"weights": {"vbr": 3, "ubr": 1}}, {"v": 7500, "u": 2500}),
        ({}, {"v": 8000, "u": 2000}),
        ({"queueing": "per-circuit"}, {"v": 5000, "u": 5000}),
        ({"queueing": "shared", "queue": 9000}, {"v": 5714, "u": 4286}),
    ],
)
def test_queueing_divides_a_full_link(lab, hub, expected):
    vbr, ubr = {"class": "vbr", "pcr": "8000cps", **GREEDY}, {"pcr": "6000cps", **GREEDY}
    result = lab.run(star(hub=hub, v=vbr, u=ubr))
    assert circuits(result, "cells_delivered") == approx(expected, rel=0.01)


def test_a_full_queue_drops_and_its_wait_is_reported(lab):
    result = lab.run(star(hub={"queueing": "shared"}, a={"source": {"cells": 4000}}, b=GREEDY))
    assert max(column(result, "ports.csv", "max_cells", link="last")) == 300
    assert sum(circuits(result, "cells_dropped").values()) == approx(3700, abs=2)
    assert result.link("last", "hub")["dropped"] == approx(3700, abs=2)
    assert circuits(result, "mean_queue_seconds")["a"] == approx(0.029, abs=0.001)


def test_rm_cells_lead_return_and_raise_the_rate_step_by_step(lab):
    circuit = {**ABR, "pcr": "8000cps", "icr": "1000cps", "vc": ["0.40", "3.77"]}
    result = lab.run(star(hub={"feedback": "eprca"}, last={"pcap": True}, a=circuit))
    forward, backward = ([it for it in cells(result) if it[1] == end] for end in (0, 1))
    assert {it[2:4] for it in forward + backward} == {(3, 77)}
    assert [it[4] for it in forward[:65]] == [6, *[0] * 31] * 2 + [6]
    assert {(it[4], it[5][:2]) for it in backward} == {(6, b"\x01\x80")}
    rates = sorted(set(series(result, "a", "allowed_rate")))
    assert rates[:3] == [1500, 2000, 2500] and rates[-1] == 8000
    assert min(after[0] - before[0] for before, after in pairwise(forward)) >= 124


def test_a_slow_source_still_sends_an_rm_cell_each_trm(lab):
    result = lab.run(star("10s", a={**ABR, "pcr": "50cps", "trm": "200ms"}))
    assert circuits(result, "rm_cells_sent")["a"] == approx(50, abs=1)


def test_an_idle_source_loses_its_rate(lab):
    bursts = [{"stop": "0.4s"}, {"start": "0.7s", "stop": "0.8s"}, {"start": "1.8s"}]
    circuit = {"class": "abr", "icr": "500cps", "source": bursts}
    result = lab.run(star("2s", hub={"feedback": "none"}, a=circuit))
    assert series(result, "a", after=0.7)[0] > 90
    assert series(result, "a", after=1.8)[0] < 12


def test_without_answers_the_rate_falls_to_the_minimum_and_then_recovers(lab):
    events = [{"at": "0.2s", "down": "last"}, {"at": "2s", "up": "last"}]
    circuit = {**ABR, "mcr": "400cps", "tbe": 100, "cdf": "1/4"}
    result = lab.run(star("3s", events, hub={"feedback": "none"}, a=circuit))
    assert series(result, "a", "allowed_rate", after=1.9)[0] == 400
    assert series(result, "a", "allowed_rate")[-1] == 10000
    assert circuits(result, "cells_dropped")["a"] > 700


def test_a_source_that_is_stopped_probes_until_there_is_room(lab):
    full = {"class": "cbr", "pcr": "10000cps", "source": {"stop": "1s"}}
    result = lab.run(star("2s", a={**ABR, "icr": "1000cps"}, c=full))
    assert series(result, "a", "allowed_rate", after=0.5)[0] == 0
    assert series(result, "a", "allowed_rate")[-1] == approx(9000, rel=0.01)


def test_a_destination_warns_of_more_than_it_accepts(lab):
    circuit = {**ABR, "accept": "2000cps", "nrm": 1000, "trm": "1s"}
    far = {"pcap": True, "delay": "20ms"}
    result = lab.run(star(hub={"feedback": "none"}, last=far, a=circuit))
    assert [it[5][1] for it in cells(result) if it[1] == 1][:2] == [0x80, 0xE0]
    assert max(series(result, "a", "allowed_rate", after=0.1)) <= 2000


def test_efci_marks_come_back_and_bound_the_queue(lab):
    hub, gentle = {"feedback": {"kind": "efci", "high": 50}}, {**ABR, "rif": "1/128"}
    result = lab.run(star("3s", hub=hub, last={"pcap": True}, a=gentle, b=gentle))
    assert {(it[1], it[4]) for it in cells(result)} == {(0, 0), (0, 2), (0, 6), (1, 6)}
    assert max(column(result, "ports.csv", "max_cells", 2, link="last")) < 300
    assert sum(circuits(result, "cells_delivered").values()) > 25000


def test_a_flipped_bit_costs_a_cell_or_its_packet(lab):
    result = lab.run(star("3s", last={"corrupt": "10%"}, a={"source": {"size": "40B"}}))
    (entry,) = result.summary["circuits"]
    assert entry["cells_dropped"] == approx(3000 * 5 / 53, rel=0.2)
    assert entry["packets_damaged"] == approx(3000 * 48 / 53, rel=0.1)


def test_events_change_a_line(lab):
    events = [{"at": "0.5s", "link": "last", "set": {"rate": "2000cps", "delay": "0s"}}]
    result = lab.run(star("1s", events, a=GREEDY))
    assert set(series(result, "a", "delivered_cells", after=0.51)) == {20}


def test_checkpoints_keep_cells_and_a_branch_draws_afresh(lab):
    random = "--set=atm.circuits.vbr.source.periods=exponential"
    times = ["0.51s", "1234567891ns"]
    saved = assert_resumes(lab, EXAMPLES / "atm/eprca.yaml", times, random, "--set=until=2s")
    assert resume(lab, saved.out, "--seed", 2).digest != saved.digest


def test_erica_meets_its_targets(tmp_path):
    result = atm.erica_table(Runner(tmp_path))
    assert {it.passed for it in result.checks()} == {True}, result


def test_eprca_shares_evenly_and_its_fitted_rows_claim_no_pass(tmp_path):
    result = atm.eprca_table(Runner(tmp_path))
    assert (len(result.rows), result.checks()) == (3, [])
    for _, _, difference, queue, swings, *_ in result.rows:
        assert abs(float(difference.rstrip("%"))) < 5
        assert int(swings) >= 10 and atm.LOW <= int(queue.split(", ")[1]) <= 1.25 * atm.HIGH


RING = """\
until: 1s
atm:
  rate: 8000cps
  endpoints: [a, b, lone]
  switches: [x, y, z]
  links:
    - {between: [a, x]}
    - {between: [x, y], delay: 5ms, rate: 4000cps}
    - {between: [x, z]}
    - {between: [z, y]}
    - {between: [y, b]}
  circuits:
    one: {from: a, to: b, class: cbr, pcr: 3000cps, via: [x, x-y], vc: 0.32, source: greedy}
    two: {from: a, to: b, KEYS}
"""


def test_check_shows_paths_and_numbers(lab):
    lines = lab.netlapse("check", lab.write(RING.replace("KEYS", "class: abr"))).stdout.splitlines()
    hops = [" ".join(it.split()[:4]) for it in lines if " > " in it]
    assert hops[:3] == ["a > x 0.32", "x > y 0.32", "y > b 0.32"]
    assert hops[3:] == ["a > x 0.33", "x > z 0.32", "z > y 0.32", "y > b 0.33"]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("vc: 0.32", "`one` already has 0.32 on `a-x`"),
        ("vc: [0.40, 0.41]", "one for each of 4 links"),
        ("pcr: 8001cps", "above the line rate, 8000cps"),
        ("pcr: 8000", "write `8000cps`"),
        (
            "class: cbr, pcr: 2000cps, via: [x, x-y], source: greedy",
            "5000cps are promised on `x-y`",
        ),
        ("source: {pattern: square, high: 9000cps, low: 1cps, period: 1s}", "above the line rate"),
        ("class: abr, pcr: 100cps, icr: 200cps", "above the peak rate"),
        ("icr: 200cps", "no effect on a circuit of class `ubr`"),
        ("via: [z, x]", "crosses `x-z` twice"),
        ("via: z-y", "does not touch `a`"),
        ("source: {file: scenario.yaml}", "scenario.yaml: the schedule has no cells"),
        ("mtu: 1500", "between two hosts"),
    ],
)
def test_a_mistake_is_refused_with_its_line(lab, keys, message):
    errors = lab.netlapse("check", lab.write(RING.replace("KEYS", keys)), status=2).stderr
    assert message in errors
    assert "scenario.yaml:14:" in errors
