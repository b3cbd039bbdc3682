"""Behaviour of Linux that the machine layer has to provide anew. Each case is written in C."""

import re

import pytest

from tests.support import PROGRAMS, require

SOURCES = ("signals.c", "memory.c", "threads.c", "timers.c", "uring.c")


def cases(source):
    return re.findall(r"^CASE\((\w+)\)", (PROGRAMS / source).read_text(), re.M)


@pytest.mark.parametrize(
    ("source", "case"),
    [(it, case) for it in SOURCES for case in cases(it)],
)
def test_case(lab, program, source, case):
    assert lab.shell([program(source), case]) == "ok\n"


# Code is patched if it lies among the libraries, as a static PIE does, or if it has threads.
FAR = ["-static", "-Wl,--eh-frame-hdr", "-DTHREADED"]
SITES = {
    "trapped": [],
    "before": ["-static-pie"],
    "after": ["-static-pie", "-DPATCH_AFTER"],
    "far": FAR,
    "far_after": [*FAR, "-DPATCH_AFTER"],
}


@pytest.mark.parametrize("flags", SITES.values(), ids=SITES)
@pytest.mark.parametrize("case", cases("calls.c"))
def test_system_calls(lab, program, case, flags):
    assert lab.shell([program("calls.c", *flags), case]) == "ok\n"


def test_a_static_program_at_a_fixed_address(lab, program):
    assert lab.shell([program("calls.c", "-static"), "an_interrupted_call_restarts"]) == "ok\n"


def test_a_program_written_inside_the_guest(lab, program):
    commands = f"cp {program('calls.c')} /tmp/copy; /tmp/copy an_interrupted_call_restarts"
    assert lab.shell(commands) == "ok\n"


def test_a_program_inherits_no_mapping_from_those_before_it(lab, program):
    # Libraries of one size load at one address, so a mapping left over would give a wrong answer.
    one, two = (program("answer.c", "-shared", "-fPIC", f"-DANSWER={n}") for n in (1, 2))
    loader, static = program("loader.c"), program("calls.c", "-static")
    commands = f"""
        for round in 1 2 3; do
            for library in {one} {one} {two}; do
                LD_PRELOAD=$library {loader} preloaded
                LIBRARIES=$library {loader} opened
                {loader} unmapped_pages_fault
            done
            {static} a_hot_site_works_in_a_child
            LIBRARIES="{two} {one} {one} {two}" {loader} opened
            LD_PRELOAD={one} env LD_PRELOAD={two} {loader} preloaded
        done
    """
    answers = [word for word in lab.shell(commands).split() if word != "ok"]
    assert "".join(answers) == ("11" + "11" + "22" + "2112" + "2") * 3


def test_strace_sees_every_call_of_a_child(lab):
    require("strace")
    traced = "sh -c 'dd if=/dev/zero of=/dev/null bs=7 count=300; true'"
    trace = lab.shell(f"strace -f -e trace=write -o /dev/stdout {traced}")
    assert len(re.findall(r'write\(1, "(?:\\0){7}", 7\) += 7', trace)) == 300


def test_a_terminal_turns_ctrl_c_into_sigint(lab):
    require("python3")
    source = (
        "import os, pty, time\n"
        "child, terminal = pty.fork()\n"
        "if not child: os.execlp('sleep', 'sleep', '100')\n"
        "time.sleep(1); os.write(terminal, b'\\3'); print(os.wait()[1])"
    )
    assert lab.shell(["python3", "-Sc", source]) == "2\n"
