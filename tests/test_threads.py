"""Threads interleave as the seed has it, and the patches that count their sites never show."""

import re
import subprocess

import pytest

from bench.threads import RABBITMQ
from tests.checkpoints import assert_repeats, assert_resumes, instants, resume
from tests.scenarios import host, script
from tests.support import PROGRAMS, ROOT, installed, require

SERVICES = ROOT / "bench" / "programs"
FIXED = {"FIXED": "1"}


def cases(source):
    return re.findall(r"^CASE\((\w+)\)", (PROGRAMS / source).read_text(), re.M)


PLACES = {
    "dynamic": [],
    "fixed_address": ["-no-pie"],
    "static": ["-static", "-Wl,--eh-frame-hdr"],
    "among_libraries": ["-static-pie"],
}


@pytest.mark.parametrize("flags", PLACES.values(), ids=PLACES)
def test_patched_sites_do_not_show(lab, program, flags):
    binary = program("sites.c", *flags)
    assert_repeats(lab, {"hosts": {"a": host(*([binary, it] for it in cases("sites.c")), cores=2)}})


def test_single_steps_change_no_result(lab, program):
    binary = program("sites.c")
    runs = ([binary, case] for case in cases("sites.c"))
    node = host(*runs, count=2, cores=2, schedule="random", env={"STALLED": "1"})
    assert_repeats(lab, {"hosts": {"node": node}})


@pytest.mark.parametrize("sanitizer", ["address", "thread"])
def test_sanitizers_find_what_they_would(lab, program, sanitizer):
    binary = program("races.c", f"-fsanitize={sanitizer}", "-g")
    racy = {"cmd": [binary, "unlocked_increment"], "expect": "any"}
    fixed = [{"cmd": [binary, case], "env": FIXED} for case in cases("races.c")]
    result = lab.run({"hosts": {"a": host(racy, *fixed, cores=2)}})
    assert ("data race" in result.errors("a")) == (sanitizer == "thread")


def test_gdb_steps_through_a_lock(lab, program):
    require("gdb")
    steps = ["break take_last", "run", "delete", "set scheduler-locking on"]
    steps += ["break pthread_mutex_lock", "continue", "delete", *["stepi", "x/i $pc"] * 25]
    options = [word for step in steps for word in ("-ex", step)]
    gdb = ["gdb", "-nx", "-batch", *options, "--args", program("races.c"), "check_then_act"]
    shown = re.findall(r"^=> 0x\w+ (.*)", lab.shell(gdb, cores=2), re.M)
    assert len(shown) == 25
    assert all(line.startswith("<") for line in shown)
    assert any("lock cmpxchg" in line for line in shown)


def fails(lab, command, tries, cores=2, **keys):
    """Whether the program fails in any of so many runs. Each gets a schedule of its own."""
    loop = script(f"for try in $(seq {tries}); do {command} || exit 77; done")
    node = host({"cmd": loop, "expect": "any"}, cores=cores, **keys)
    status = assert_repeats(lab, {"schedule": "random", "hosts": {"a": node}}).process("a")["exit"]
    assert status in (0, 77)
    return status == 77


@pytest.mark.parametrize("cores", [1, 2])
@pytest.mark.parametrize("case", cases("races.c"))
def test_a_random_schedule_exposes_a_race(lab, program, case, cores):
    command = f"{program('races.c')} {case}"
    # One core cannot come between the halves of an instruction.
    is_racy = (case, cores) != ("increment_in_one_instruction", 1)
    assert fails(lab, command, 400 if is_racy else 10, cores) == is_racy
    assert not fails(lab, command, 10, cores, env=FIXED)


def test_a_random_schedule_exposes_a_race_in_go(lab, program):
    assert fails(lab, program("race.go"), 400)
    assert not fails(lab, program("race.go"), 5, env=FIXED)


def java(lab, source, *arguments):
    javac = installed("javac")
    subprocess.run([javac, "-d", lab.folder, source], check=True)
    return [javac.removesuffix("c"), "-cp", ".", source.stem, *arguments]


def test_a_random_schedule_exposes_a_race_in_java(lab):
    command = " ".join(java(lab, PROGRAMS / "Race.java"))
    assert fails(lab, command, 100)
    assert not fails(lab, command, 1, env=FIXED)


def test_threads_that_are_stalled_at_a_reseed_resume_alike(lab, program):
    node = host([program("interleave.c")], count=4, cores=2, schedule="random")
    scenario = {"hosts": {"node": node}, "events": [{"at": "20ms", "reseed": 7}]}
    assert_resumes(lab, scenario, ["20ms"])


def test_the_seed_draws_a_steady_schedule_and_a_reseed_redraws_it(lab, program):
    scenario = {"hosts": {"a": host([program("interleave.c")], cores=2)}}
    first = lab.run(scenario, "--checkpoint-at", "100us")
    others = [lab.run(scenario, "--seed", 2), resume(lab, first.out, "--seed", 2)]
    lost = [int(result.output("a")) for result in (first, *others)]
    assert len(set(lost)) == 3 and min(lost) > 0
    assert resume(lab, first.out).digest == first.digest


@pytest.mark.parametrize("schedule", ["steady", "random"])
def test_a_go_service_with_contended_locks_resumes(lab, program, schedule):
    service = host([program(SERVICES / "contend.go"), "10"], cores=4, schedule=schedule)
    saved = assert_resumes(lab, {"hosts": {"a": service}}, instants(6, 2, 0.0005, 0.002))
    assert saved.output("a").startswith("updates 20000\n")


def test_a_jvm_service_with_contended_locks_resumes(lab):
    service = host(java(lab, SERVICES / "Contend.java", "40"), cores=4)
    saved = assert_resumes(lab, {"hosts": {"a": service}}, instants(7, 1, 0.005, 0.01))
    assert saved.output("a").startswith("updates 80000\n")


def test_threaded_openblas_resumes(lab, program):
    command = [program(SERVICES / "multiply.c"), "400", "5"]
    result = assert_resumes(lab, {"hosts": {"a": host(command, cores=4)}}, ["500us"])
    assert result.output("a").startswith("right 160000\nthreaded 1\n")


def test_erlang_boots_on_two_cores_and_repeats(lab):
    require("erl")
    command = ["erl", "-noshell", "-eval", 'io:format("~p", [rand:uniform(1000)]), halt().']
    assert assert_repeats(lab, {"hosts": {"a": host(command, cores=2)}}).output("a").isdigit()


def test_rabbitmq_resumes(lab):
    require("rabbitmq-server", path=RABBITMQ)
    broker = host(["sh", "-e", str(SERVICES / "rabbitmq"), RABBITMQ], cores=2, memory="2GiB")
    whole = lab.run({"hosts": {"a": broker}}, "--checkpoint-at", "200ms")
    assert whole.summary["repeatable"] and "vhosts 2" in whole.output("a")
    assert resume(lab, whole.out).digest == whole.digest
