"""Histories and assertions in plain runs."""

import json

import pytest

from tests import ranks
from tests.scenarios import host, script


def record(*operations):
    """A command that records operations one after another, each `(f, invoked, completed)`."""
    lines = (
        json.dumps({"process": 1, "type": kind, "f": f, "key": "x", "value": value})
        for f, *values in operations
        for kind, value in zip(("invoke", "ok"), values, strict=True)
    )
    return script("".join(f"echo '{line}' >> /run/netlapse/history\n" for line in lines))


def register(read):
    reader = {"cmd": record(("read", None, read)), "at": "2s", "user": "nobody"}
    writer = {"cmd": record(("write", 1, 1), ("cas", [1, 2], [1, 2])), "at": "1s"}
    return {
        "history": "register",
        "hosts": {"a": host(writer), "b": host(reader)},
        "events": [{"at": "500ms", "clock": "b", "step": "-1h"}],
    }


def test_a_history_has_true_times_also_over_ranks(lab):
    result = lab.run(register(2))
    text = (result.out / "history.jsonl").read_text()
    lines = [json.loads(it) for it in text.splitlines()]
    assert [(it["host"], it["time"] // 10**9) for it in lines] == [("a", 1)] * 4 + [("b", 2)] * 2
    assert ':type :ok, :f :read, :value ["x" 2]}' in (result.out / "history.edn").read_text()
    assert [it["ok"] for it in result.summary["properties"]] == [True]
    spread = ranks.spread(lab, 2, "run", "scenario.yaml")
    assert (spread.out / "history.jsonl").read_text() == text


def test_a_stale_read_fails_a_run_and_a_sweep(lab):
    blame = 'no order of the operations explains `read "x" = 1` by process 1 on b'
    assert blame in lab.run(register(1), status=1).stderr
    assert blame in lab.netlapse("sweep", "scenario.yaml", status=1).stderr


@pytest.mark.parametrize(
    ("cmd", "status", "message"),
    [
        (record(("add", 1, 1), ("read", None, [])), 1, "the last read lacks 1 of 1"),
        ("true", 1, "no process wrote to /run/netlapse/history"),
        ("printf '\\n{oops}\\n' > /run/netlapse/history", 2, "host a, line 2 of its history"),
        (
            """printf '{"process":1,"f":"add","type":"%s"}\\n' invoke ok > /run/netlapse/history""",
            2,
            "flush after each line",
        ),
    ],
)
def test_what_a_set_refuses(lab, cmd, status, message):
    result = lab.run({"history": "set", "hosts": {"a": host(cmd)}}, status=status)
    assert message in result.stderr


def test_assertions_are_heard_through_the_library(lab, program):
    sdk = program("sdk.c")
    said = [
        ["always", "true", "true", "true", "holds"],
        ["always", "true", "true", "false", "breaks"],
        ["always", "true", "false", "false", "only declared"],
        ["sometimes", "true", "true", "false", "not yet"],
        ["reachability", "false", "false", "false", "stays away"],
    ]
    scenario = {"assertions": True, "hosts": {"a": host(*([sdk, *it] for it in said))}}
    result = lab.run(scenario, status=1)
    assert {it["name"]: (it["ok"], it["reached"]) for it in result.summary["properties"]} == {
        "holds": (True, True),
        "breaks": (False, True),
        "only declared": (True, False),
        "not yet": (True, False),
        "stays away": (True, True),
    }
    assert "assertion `breaks` failed on a, at " in result.stderr
    assert 'sdk.c:7: {"n":1}' in result.stderr
    assert lab.run(scenario, status=1).output("a") == result.output("a") != result.output("a", "2")
    assert lab.run({**scenario, "assertions": False}, status=1).process("a")["exit"] == 9


def test_a_bad_assertion_names_its_host_and_line(lab):
    cmd = """echo '{"antithesis_assert": {"hit": 1}}' >> $ANTITHESIS_OUTPUT_DIR/sdk.jsonl"""
    result = lab.run({"assertions": True, "hosts": {"a": host(cmd)}}, status=2)
    assert "host a, line 1 of its assertions: invalid type" in result.stderr
