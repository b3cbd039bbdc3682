"""Linux's own network selftests, each in a guest, from the source that the build uses."""

import os
import re
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path

from validate.runner import ROOT, Failure, Json, Runner, TimedOut, execute
from validate.table import Checked, Table

SELFTESTS = "tools/testing/selftests"
PARTS = [
    f"{SELFTESTS}/{it}"
    for it in ("net", "pidfd", "clone3", "kselftest", "kselftest.h", "kselftest_harness.h")
]
PARTS += ["include/uapi", "tools/include"]
SKIPPED = 4
REAL_SECONDS = 600
NEED_CORES = {"rps_default_mask.sh", "so_incoming_cpu", "reuseport_bpf_cpu"}
# These do not wait until a server is ready, which it is in time only on a core of its own.
NEED_CORES |= {"fib_rule_tests.sh", "forwarding/tc_actions.sh"}
# These run with `cpu: measured`. They flood for a set time, which is far too many packets where
# work is free.
SPEEDS = {"fib_nexthops.sh": 0.03, "test_bridge_backup_port.sh": 0.1, "test_vxlan_mdb.sh": 0.1}
SPEEDS |= {
    f"forwarding/{it}.sh": 0.1
    for it in ("sch_red", "sch_tbf_ets", "sch_tbf_prio", "sch_tbf_root", "tc_police")
}
# These count on a timer's tick passing while a program starts.
SPEEDS |= {"forwarding/tc_flower_l2_miss.sh": 0.1, "forwarding/bridge_mdb.sh": 0.1}
# A check that no packet came spins for this many milliseconds, at some 50 real ones for each.
ENV: Json = {"TC_HIT_TIMEOUT": 10}
SETUP = "mount -t debugfs none /sys/kernel/debug"
# What the agent sets for a simulated network, back as the tests expect it.
SYSCTL = {
    "net.core.default_qdisc": "pfifo_fast",
    "net.ipv4.conf.all.send_redirects": 1,
    "net.ipv4.conf.default.send_redirects": 1,
    "net.ipv6.conf.default.accept_dad": 1,
    "net.ipv6.conf.default.mldv1_unsolicited_report_interval": 10_000,
    "net.ipv6.conf.default.mldv2_unsolicited_report_interval": 1000,
}


def _reasons(name: str) -> dict[str, str]:
    """In the file, each reason is followed by the tests that it is for, indented."""
    reasons: dict[str, str] = {}
    text = (ROOT / "validate/selftests" / name).read_text()
    for reason, tests in re.findall(r"^([^#\s].*)\n((?: .*\n)+)", text, re.M):
        reasons |= dict.fromkeys(tests.split(), reason)
    return reasons


def _unpack(folder: Path) -> Path:
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    cache = Path(os.environ.get("NETLAPSE_CACHE") or home / "netlapse")
    source = Path(os.environ.get("NETLAPSE_KERNEL_SOURCE") or cache / "linux-7.3.tar.xz")
    if source.is_dir():
        execute("sh", "-c", 'cd "$0" && cp -r --parents "$@"', source, *PARTS, folder)
    else:
        parts = [f"*/{it}" for it in PARTS]
        execute("tar", "-xf", source, "-C", folder, "--strip-components=1", "--wildcards", *parts)
    return folder / SELFTESTS / "net"


def _newer_iproute2(folder: Path) -> str:
    """Unpacks that of Debian's backports, if there is one, and gives what to put before PATH."""
    with suppress(Failure, StopIteration):
        form = "$(REPO_URI) $(RELEASE) $(COMPONENT)"
        targets = execute("apt-get", "indextargets", "--no-release-info", "--format", form)
        mirror, suite = next(re.finditer(r"(\S+/debian/) (\w+) main", targets)).groups()
        (folder / "apt/lists/partial").mkdir(parents=True)
        (folder / "apt/sources.list").write_text(f"deb {mirror} {suite}-backports main\n")
        places = {"Etc::SourceList": "sources.list", "Etc::SourceParts": "none", "Cache": ""}
        places["State::Lists"] = "lists"
        options = [f"-oDir::{key}={folder}/apt/{name}" for key, name in places.items()]
        steps = 'cd "$0"; apt-get "$@" update; apt-get "$@" download iproute2/$SUITE-backports'
        script = f"SUITE={suite}; {steps}; dpkg-deb -x iproute2*.deb iproute2"
        execute("sh", "-ec", script, folder, *options)
        return "".join(f"{folder}/iproute2/{it}:" for it in ("bin", "sbin", "usr/bin", "usr/sbin"))
    return ""


def _listed(makefile: Path, variable: str) -> list[str]:
    found = re.search(rf"^{variable} :?= *\\\n((?:\t.*\\\n)+)", makefile.read_text(), re.M)
    return found[1].replace("\\", " ").split() if found else []


def _tests(net: Path) -> list[str]:
    """The scripts, and then the programs."""
    tests = _listed(net / "Makefile", "TEST_PROGS")
    tests += [f"forwarding/{it}" for it in _listed(net / "forwarding/Makefile", "TEST_PROGS")]
    tests += _listed(net / "Makefile", "TEST_GEN_PROGS")
    tests += [f"af_unix/{it}" for it in _listed(net / "af_unix/Makefile", "TEST_GEN_PROGS")]
    both = " ".join(
        re.findall(r"^TEST_BOTH_AF .= (.*)", (net / "tcp_ao/Makefile").read_text(), re.M)
    )
    return tests + [f"tcp_ao/{it}_ipv{version}" for it in both.split() for version in (4, 6)]


def _compile(net: Path, program: str) -> None:
    """A test fails by itself for want of a program that does not compile."""
    # The machine's headers may be older than the tests. These need only the kernel's marks removed.
    headers = net.parents[3] / "include/uapi"
    for name in ("compiler.h", "compiler_types.h"):
        (headers / "linux" / name).touch()
    flags = ["-D_GNU_SOURCE", "-D__EXPORTED_HEADERS__", "-D__user=", "-D__force=", "-pthread"]
    flags += [f"-I{it}" for it in (headers, net.parent, net)]
    sources = [net / f"{program}.c"]
    with suppress(Failure):
        if program.startswith("tcp_ao/"):
            library = net / "tcp_ao/lib"
            flags = [f"-I{library}", f"-I{net.parents[2]}/include", *flags]
            if not any(library.glob("*.o")):
                execute("env", "-C", library, "gcc", *flags, "-c", *sorted(library.glob("*.c")))
            sources = [net / f"{program[:-5]}.c", *sorted(library.glob("*.o"))]
            flags += ["-DIPV6_TEST"] * program.endswith("6")
            flags += ["-DTEST_ICMPS_ACCEPT"] * ("icmps-accept" in program)
        libraries = ["-lcap"] * (program == "epoll_busy_poll")
        execute("gcc", *flags, "-o", net / program, *sources, *libraries)


def _build(net: Path, tests: list[str]) -> None:
    """The tests that are programs, and the helpers that the scripts name."""
    scripts = [net / it for it in tests if (net / it).exists()]
    words = {word for it in scripts for word in re.findall(r"\w+", it.read_text())}
    helpers = words & set(_listed(net / "Makefile", "TEST_GEN_FILES"))
    for program in [*sorted(helpers), *(it for it in tests if net / it not in scripts)]:
        _compile(net, program)


def _run(net: Path, path: str, folder: Path, test: str) -> tuple[str, str]:
    """How it ended, and the first line that says why, if it did not pass."""
    if not (net / test).exists():
        return "failed", "it does not compile"
    (net / test).chmod(0o755)
    process = {"cmd": f"./{Path(test).name} 2>&1", "cwd": str((net / test).parent), "expect": "any"}
    host: Json = {"setup": [SETUP], "sysctl": SYSCTL, "env": ENV | {"PATH": path}, "run": [process]}
    host["cores"] = 4 if test in NEED_CORES else 1
    if test in SPEEDS:
        host |= {"cpu": "measured", "speed": SPEEDS[test]}
    runner = Runner(folder, test.replace("/", "-"), REAL_SECONDS)
    try:
        run = runner.run({"until": "2h", "hosts": {"a": host}}, "--workers=1")
    except TimedOut:
        return "failed", f"it took over {REAL_SECONDS} s"
    except Failure as failure:
        return "failed", str(failure).splitlines()[-1]
    status = run.summary()["processes"][0]["exit"]
    lines = run.output("a").splitlines()
    why = next((it for it in lines if re.search(r"FAIL|SKIP", it)), "".join(lines[-1:]))
    ending = {0: "passed", SKIPPED: "skipped"}.get(status, "failed")
    shutil.rmtree(run.out)
    why = "" if ending == "passed" else " ".join(why.split())[:100].replace("|", "/")
    print(f"{test}: {ending} {why}", file=sys.stderr, flush=True)
    return ending, why


def table(runner: Runner) -> Table:
    net = _unpack(runner.folder)
    path = _newer_iproute2(runner.folder) + "/usr/sbin:/usr/bin:/sbin:/bin"
    left_out, wanted = _reasons("left-out.txt"), re.compile(os.environ.get("SELFTESTS", ""))
    tests = [it for it in _tests(net) if it not in left_out and wanted.search(it)]
    _build(net, tests)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        endings = pool.map(partial(_run, net, path, runner.folder), tests)
        return _tabulate(dict(zip(tests, endings, strict=True)), path)


def _tabulate(endings: dict[str, tuple[str, str]], path: str) -> Table:
    left_out, explained = _reasons("left-out.txt"), _reasons("explained.txt")
    result = Table(["tests", "result", "why"])
    passed, skipped = ([it[0] for it in endings.values()].count(it) for it in ("passed", "skipped"))
    ran = len(endings) - skipped
    result.add("run to their end or failed", Checked(str(ran), ran >= 150), "")
    result.add("passed", Checked(f"{passed}, {passed / max(ran, 1):.1%}", passed >= 0.95 * ran), "")
    for test, (ending, why) in endings.items():
        if ending != "passed":
            result.add(f"`{test}`", ending, explained.get(test) or Checked(f"`{why}`", False))
    version = execute("env", f"PATH={path}", "ip", "-V").split(", ")[1].strip()
    result.note = f"With {version}. {len(left_out)} others are left out."
    return result
