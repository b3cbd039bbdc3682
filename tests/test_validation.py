"""The quick rows of `make validate`, and the epidemic. None of them uses measured CPU time."""

import pytest
from pytest import approx

from tests.support import EXAMPLES, require
from validate import epidemic, ftp, iperf, page, ping, puzzle, web
from validate.__main__ import SECTIONS
from validate.runner import Failure, Runner
from validate.table import Table, compared
from validate.testbed import Condition


@pytest.fixture
def runner(tmp_path):
    require("ping", "ip")
    return Runner(tmp_path)


def test_ping_reads_the_delay_and_the_loss(runner):
    near, far, lossy = ping.measure(runner, [Condition(0, 1), Condition(0, 100), Condition(20, 10)])
    # Four times 98 bytes at 1 Gbit/s take 3 us.
    assert [near.min_ms, far.min_ms, lossy.min_ms] == approx([2.003, 200.003, 20.003], abs=0.02)
    assert near.max_ms == approx(near.min_ms, abs=0.02)
    assert near.loss_percent == far.loss_percent == 0
    assert lossy.loss_percent == approx(36, abs=6)


def test_udp_fills_the_link_and_loses_the_rest(runner):
    require("iperf3")
    full, lossy = iperf.measure_udp(runner, [Condition(0, 1, 10), Condition(10, 10, 10)])
    assert full.mbits == approx(10 * 1470 / 1512, rel=0.01)
    assert full.loss_percent == approx(1.6, abs=0.2)
    assert lossy.mbits == approx(9, rel=0.015)


def test_tcp_is_limited_by_rate_buffers_or_loss(runner):
    require("iperf3")
    conditions = [Condition(0, 1, 10), Condition(0, 100, 10), Condition(2, 10, 10)]
    by_rate, by_buffers, by_loss = iperf.measure_tcp(runner, conditions)
    assert by_rate == approx(10 * 1448 / 1514, rel=0.01)
    # The buffer holds 57 segments; Mathis's formula is an upper bound.
    assert by_buffers == approx(57 * 1448 * 8 / 0.2 / 1e6, rel=0.1)
    assert 4.7 / 2 < by_loss < 4.7


def test_the_old_settings_lock_the_window(runner):
    require("iperf3")
    (mbits,) = iperf.measure_tcp(runner, [Condition(0, 100, 10, old_tcp=True)])
    assert mbits == approx(34 * 1448 * 8 / 0.2 / 1e6, rel=0.05)


def test_ftp_takes_ten_round_trips_and_then_the_files_time(runner):
    require("vsftpd", "curl")
    near, far = ftp.measure(runner, [(Condition(0, 1, 10), 10), (Condition(0, 100, 10), 1)])
    assert near.transfer == approx(10 * 2**20 * 8 / 10e6 * 1514 / 1448, rel=0.01)
    assert far.initial == approx(10 * 0.2, rel=0.02)


def test_http_takes_what_slow_start_allows(runner):
    require("nginx", "curl")
    conditions = [Condition(0, 1, 10), Condition(0, 100, 10)]
    for condition, times in zip(conditions, web.measure(runner, conditions), strict=True):
        assert times == approx([web.theory(condition)] * 2, rel=0.02)


def test_the_puzzle_takes_three_round_trips_if_solving_is_free(runner):
    (times,) = puzzle.measure(runner, [Condition(0, 100, 10)], "ideal")
    assert times == approx([0.6015] * puzzle.SOLVES, abs=0.001)


def spread(lab, *flags):
    result = lab.run(EXAMPLES / "epidemic/epidemic.yaml", *flags)
    return result.digest, epidemic.curve(result.output("observer", "curve"))


def test_the_epidemic_is_an_s_curve(lab):
    _, times = spread(lab)
    assert len(times) == 64
    assert epidemic.is_s_shaped(times)


def test_the_epidemic_repeats_and_delay_shifts_it(lab):
    small = "--set=hosts.node.count=12"
    digest, quick = spread(lab, small)
    assert spread(lab, small, "--workers=1")[0] == digest
    _, slow = spread(lab, small, "--set=links.*.delay=50ms")
    assert slow[7] > 2 * quick[7]


def test_a_table_marks_hits_and_misses():
    table = Table(["case", "off by"])
    table.add("near", compared(101, 100, 0.02))
    table.add("far", compared(97, 100, 0.02))
    assert [check.passed for check in table.checks()] == [True, False]
    assert str(table).splitlines()[2:] == [
        "| near | +1.00% (pass) |",
        "| far | -3.00% (**miss**) |",
    ]


def test_the_page_has_a_place_for_each_section():
    text = page.PAGE.read_text()
    for name in SECTIONS:
        text = page.replace_section(text, name, f"table of {name}")
    assert all(f"<!-- {name} -->\ntable of {name}\n<!-- end -->" in text for name in SECTIONS)
    with pytest.raises(Failure, match="no place"):
        page.replace_section(text, "absent", "")
