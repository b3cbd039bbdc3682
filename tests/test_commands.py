"""Flags, the output folder, `check`, `doctor`, and scenarios that must be refused."""

import os

import pytest

from tests.scenarios import host, least_round_trip_ms, pair
from tests.support import EXAMPLES, require

HELLO = {"hosts": {"a": host("echo hello")}}


def test_a_run_leaves_its_folder_and_a_closing_table(lab):
    require("ping")
    lab.write(pair(host({"name": "probe", "cmd": "ping -c 2 b"})) | {"seed": 5}, "trial.yaml")
    result = lab.netlapse("run", "trial.yaml", out="trial.out")
    assert sorted(os.listdir(lab.folder)) == ["trial.out", "trial.yaml"]
    expected = ["files", "kernel.log", "probe.stderr", "probe.stdout"]
    assert sorted(os.listdir(result.out / "hosts/a")) == expected

    summary = result.summary
    assert (summary["format"], summary["seed"], summary["repeatable"]) == (1, 5, True)
    assert summary["wall_seconds"] > 0
    assert 1 < result.process("a", "probe")["ended_seconds"] <= summary["virtual_seconds"] < 1.1
    # One ARP request and two pings.
    sent = {"name": "wire", "from": "a", "to": "b", "packets": 3, "bytes": 238, "dropped": 0}
    assert sent.items() <= result.link("wire", "a").items()
    for part in ("probe", "rtt min/avg/max", "wire", result.digest):
        assert part in result.stdout
    assert result.stderr == ""


def test_quiet_prints_only_failures(lab):
    result = lab.run(HELLO, "--quiet")
    assert (result.stdout, result.stderr) == ("", "")
    result = lab.run({"hosts": {"a": host("echo the reason >&2; false")}}, "--quiet", status=1)
    assert result.stdout == ""
    assert "the reason" in result.stderr


def test_set_changes_links_hosts_and_processes(lab):
    require("ping")
    changes = ["links.wire.delay=7ms", "hosts.a.run.1.cmd=ping -c $N b", "hosts.a.env.N=3"]
    flags = [word for change in changes for word in ("--set", change)]
    output = lab.run(pair(host("false")), *flags).output("a")
    assert "3 received" in output
    assert least_round_trip_ms(output) == pytest.approx(14, abs=0.1)


def test_any_other_folder_with_files_is_refused(lab):
    thesis = lab.folder / "mine/thesis.txt"
    thesis.parent.mkdir()
    thesis.write_text("years of work")
    assert "mine" in lab.run(HELLO, out="mine", status=2).stderr
    assert list(thesis.parent.iterdir()) == [thesis]


def test_crlf_and_a_byte_order_mark(lab):
    path = lab.folder / "windows.yaml"
    text = "hosts:\n  a:\n    run:\n      - |\n        echo one\n        echo two\n"
    path.write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert (lab.run(path).out / "hosts/a/1.stdout").read_bytes() == b"one\ntwo\n"


def test_a_scenario_in_a_folder_with_an_awkward_name(lab):
    folder = lab.folder / "it's a:b, é"
    folder.mkdir()
    (folder / "note").write_text("found\n")
    path = lab.write({"hosts": {"a": host("cat note")}}, f"{folder.name}/s.yaml")
    assert lab.run(path, out=f"{folder.name}/out put").output("a") == "found\n"


BAD_SCENARIOS = {
    "unknown key": ("hosts:\n  a: {rnu: [ls]}", "2:7", "did you mean `run`"),
    "unknown host": ("hosts: [a, b]\nlinks: [{between: [a, c]}]", "2:23", "`c`"),
    "missing unit": ("hosts: [a, b]\nlinks: [{between: [a, b], delay: 5}]", "2:34", "5ms"),
    "repeated name": ("hosts: [a]\nrouters: [a]", "2:11", "`a`"),
    "repeated address": (
        "hosts: [a, b]\nlinks:\n- {between: [a, b], addresses: {a: 10.0.0.1/24, b: 10.0.0.1/24}}",
        "3:",
        "10.0.0.1",
    ),
    "unfit host name": ("hosts: [a_b]", "1:9", "a_b"),
    "unfit file name": ("hosts:\n  a: {run: [{name: ../x, cmd: ls}]}", "2:20", "../x"),
    "cycle": ("hosts:\n  a: {run: [{cmd: ls, after: [a.1]}]}", "2:", "a.1"),
    "too many hosts": ("hosts:\n  a: {count: 99999999}", "2:14", "1000000"),
    "too deep": ("hosts: " + "[" * 5000 + "]" * 5000, "1:", "64"),
    "alias bomb": (
        "x-0: &a0 [x, x]\n"
        + "".join(f"x-{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))
        + "hosts: {a: {run: *a40}}",
        "",
        "256",
    ),
}


@pytest.mark.parametrize(("text", "place", "words"), BAD_SCENARIOS.values(), ids=BAD_SCENARIOS)
def test_a_bad_scenario_exits_2_and_points_at_the_place(lab, text, place, words):
    result = lab.run(text, status=2)
    assert f"scenario.yaml:{place}" in result.stderr
    assert words in result.stderr
    assert not result.out.exists()
    assert lab.netlapse("check", "scenario.yaml", status=2).stderr == result.stderr.replace(
        f"{lab.folder}/", ""
    )


def test_a_file_that_is_too_large_is_refused(lab):
    assert "32" in lab.run("hosts: [a]\n" + "#" * (33 << 20), status=2).stderr


def test_an_unknown_sysctl_is_refused_with_its_host(lab):
    result = lab.run({"hosts": {"web": host("true", sysctl={"net.ipv4.nonsense": 1})}}, status=2)
    assert "web" in result.stderr and "net.ipv4.nonsense" in result.stderr
    assert result.summary["ending"] == "refused"


def test_check_prints_addresses_and_routes_and_writes_nothing(lab):
    text = lab.netlapse("check", EXAMPLES / "nat.yaml").stdout
    for part in ("192.168.1.2/24", "route default via 192.168.1.1", "3 hosts, 1 router"):
        assert part in text
    assert os.listdir(lab.folder) == []


def test_doctor_passes_a_machine_that_runs_these_tests(lab):
    report = lab.netlapse("doctor").stdout
    assert "syscall user dispatch" in report
    assert "PROBLEM" not in report
