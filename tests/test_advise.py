"""`netlapse advise`. Its accuracy is a matter for `make bench`."""

import json
import shutil

import pytest

from tests.ranks import spread
from tests.support import EXAMPLES, require

PRICES = EXAMPLES / "machines.csv"
STAR = """
hosts: {n: {count: 8, run: [ping -q -c 20 -i 0.01 n1]}}
routers: [hub]
links: [{between: [n, hub], delay: 5ms}]
"""


@pytest.fixture(scope="module")
def run(shared_lab):
    require("ping")
    return shared_lab.run(STAR, "--workers", 1)


def advised(lab, folder, *flags, prices=PRICES):
    return json.loads(lab.netlapse("advise", folder, "--machines", prices, "--json", *flags).stdout)


def with_work(lab, run, **work):
    """A copy of the run, as if it had measured this."""
    folder = shutil.copytree(run.out, lab.folder / "other.out", dirs_exist_ok=True)
    summary = {**run.summary, "work": {**run.summary["work"], **work}}
    (folder / "summary.json").write_text(json.dumps(summary))
    return folder


def test_a_run_accounts_for_its_time(run):
    summary, work = run.summary, run.summary["work"]
    assert sum(it["turns"] for it in work["widths"]) == summary["turns"]
    nanos = work["serial_nanos"] + sum(it["nanos"] for it in work["widths"])
    assert nanos / 1e9 == pytest.approx(summary["running_seconds"], rel=0.01)
    assert work["memory_bytes"] > 8 << 20 and work["cpus"] >= 1


def test_it_gives_time_and_cost_and_those_that_nothing_beats(lab, run):
    folder = with_work(lab, run, memory_bytes=1 << 28, cpus=2)
    choices = advised(lab, folder, "--most", 6)["choices"]
    names, prices = ("small", "medium", "large", "huge"), (0.03, 0.085, 0.34, 2.9)
    expected = [(name, count) for name in names for count in (1, 2, 4, 6)]
    assert [(it["name"], it["count"]) for it in choices] == expected
    assert choices[0]["seconds"] == pytest.approx(run.summary["wall_seconds"], rel=0.01)
    for it in choices:
        price = prices[names.index(it["name"])]
        assert it["cost"] == pytest.approx(price * it["count"] * it["seconds"] / 3600)
        assert it["estimate"] == (it["count"] * it["cores"] > 2)
        rivals = [rival["seconds"] for rival in choices if rival["cost"] < it["cost"]]
        least = min(rivals, default=float("inf"))
        assert it["seconds"] < least if it["best"] else it["seconds"] > 0.97 * least
    text = lab.netlapse("advise", folder, "--machines", PRICES).stdout
    assert "nothing beats these" in text and "beyond the 2 CPUs" in text


def test_more_cores_help_only_turns_that_run_side_by_side(lab, run):
    def speed_of_huge(width):
        folder = with_work(lab, run, widths=[width], memory_bytes=1)
        small, *_, huge = advised(lab, folder, "--most", 1)["choices"]
        return small["seconds"] / huge["seconds"]

    assert speed_of_huge({"windows": 8000, "turns": 8000, "nanos": 10**14}) < 1.01
    assert 3 < speed_of_huge({"windows": 1000, "turns": 8000, "nanos": 10**14}) < 8


def test_only_machines_with_the_memory_count(lab, run):
    advice = advised(lab, with_work(lab, run, memory_bytes=20 << 30))
    assert advice["too_small"] == ["small"]
    assert [it["count"] for it in advice["choices"] if it["name"] == "medium"] == [4, 8, 9]
    folder = with_work(lab, run, memory_bytes=1 << 45)
    refused = lab.netlapse("advise", folder, "--machines", PRICES, status=2)
    assert "needs 35.18 TB of memory" in refused.stderr


def test_a_run_on_ranks_is_measured_as_a_whole(lab):
    result = spread(lab, 2, "run", lab.write(STAR))
    assert sum(it["turns"] for it in result.summary["work"]["widths"]) == result.summary["turns"]
    assert advised(lab, result.out)["measured"]["ranks"] == 2


def test_what_cannot_be_used_is_refused_with_its_cause(lab, run):
    def refusal(folder, prices=PRICES):
        return lab.netlapse("advise", folder, "--machines", prices, status=2).stderr

    lab.write("name,cores,price\nsmall,1,0.03\n", "short.csv")
    assert "short.csv:1: it has no column `memory`" in refusal(run.out, "short.csv")
    assert "cannot read none.csv" in refusal(run.out, "none.csv")
    assert "not the output folder of a finished run" in refusal(lab.folder)
    paced = lab.run("hosts: {a: {run: ['true']}}", "--pace", 100)
    assert "that of its --pace" in refusal(paced.out)
