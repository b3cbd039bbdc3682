"""Real programs that reach a paced run through gateways, inside network namespaces."""

import json
import re
import shutil
import statistics
from collections.abc import Iterator, Mapping
from functools import partial

from bench import scenarios
from bench.command import Command
from bench.report import Benchmark, Row, Section, at_least, at_most, digits, duration
from bench.runner import Runner
from bench.workload import SOURCES, Failure

ECHO = "python3 echo.py"
PORT = {"from": "near"}
TARGETS = {"tap": 5e9, "vxlan": 2.5e9}

# Each kind's gateways, its subnet in programs/outside, and where a client finds the server.
KINDS: Mapping[str, tuple[Mapping[str, object], str, str]] = {
    "tcp": (
        {f"p{port}": {"tcp": port, **PORT, "to": f"server:{port}"} for port in (7, 5201)},
        "10.1.0",
        "127.0.0.1",
    ),
    "udp": ({"p7": {"udp": 7, **PORT, "to": "server:7"}}, "10.1.0", "127.0.0.1"),
    "tap": ({"tap": {"tap": "tap0", "as": "near"}}, "10.1.0", "10.1.0.1"),
    "vxlan": (
        {"vx": {"vxlan": 42, "as": "near", "listen": "192.0.2.1:4789", "remote": "192.0.2.2"}},
        "10.2.0",
        "10.2.0.1",
    ),
}


def section(small: bool) -> Section:
    seconds = 1 if small else 3
    benchmarks = [
        Benchmark("paced-link", [], partial(_link, seconds)),
        Benchmark("gateways", [], partial(_gateways, seconds)),
    ]
    return Section("Real time", ("figure", "native", "measured"), benchmarks)


def _beside(runner: Runner, kind: str, link: Mapping[str, str], *commands: str) -> list[str]:
    """What each command prints, beside a run with one kind of gateway. Without `link`, the
    servers run natively, and the run is idle."""
    gateways, subnet, _ = KINDS[kind]
    folder = runner.root / "gateways" / f"{kind}-{link.get('delay', 'native')}"
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copy(SOURCES / "echo.py", folder)
    servers = {"iperf": "iperf3 -s", "echo": f"{ECHO} serve"}
    run = [{"name": name, "cmd": cmd, "daemon": True} for name, cmd in servers.items()]
    addresses = {"server": f"{subnet}.1/24", "near": f"{subnet}.2/24"}
    mtu = 1450 if kind == "vxlan" else 1500
    scenario: dict[str, object] = {
        "hosts": {"server": {"run": run}, "near": {}},
        "links": [{"between": ["near", "server"], "addresses": addresses, "mtu": mtu, **link}],
        "gateways": gateways if link else {"idle": {"tcp": 0, **PORT, "to": "server:7"}},
    }
    scenarios.write(folder / "scenario.yaml", scenario)
    steps = [f"{command} > {index}.txt" for index, command in enumerate(commands)]
    if not link:
        starts = [f'{cmd} & servers="$servers $!"' for cmd in servers.values()]
        steps = [*starts, "trap 'kill $servers' EXIT", "sleep 0.5", *steps]
    paced = [str(runner.netlapse), "run", "scenario.yaml", "--pace", "1"]
    argv = [str(SOURCES / "outside"), "\n".join(steps), *paced]
    Command(argv, folder / "outside.log").time(runner.limit)
    return [(folder / f"{index}.txt").read_text() for index in range(len(commands))]


def _received(iperf: str) -> float:
    report = json.loads(iperf)
    if "error" in report:
        raise Failure(f"iperf3: {report['error']}")
    return float(report["end"]["sum_received"]["bits_per_second"])


def _rate(bits: float) -> str:
    return f"{digits(bits / 1e6)} Mbit/s"


def _link(seconds: int, runner: Runner) -> Iterator[Row]:
    iperf = f"iperf3 -J -c 10.1.0.1 -O 1 -t {seconds + 1}"
    link = {"delay": "10ms", "rate": "100Mbit"}
    ping = f"ping -c {30 * seconds} -i 0.03 10.1.0.1"
    pings, inward, outward = _beside(runner, "tap", link, ping, iperf, f"{iperf} -R")
    median = statistics.median(float(it) for it in re.findall(r"time=([\d.]+)", pings)) / 1e3
    yield at_most(["median ping across 10 ms, less 20 ms", ""], abs(median - 0.02), 1e-3, duration)
    for way, report in (("into", inward), ("out of", outward)):
        # Headers leave TCP 95.6 Mbit/s.
        yield at_least([f"iperf3 {way} a 100 Mbit/s link", ""], _received(report), 93e6, _rate)


def _gateways(seconds: int, runner: Runner) -> Iterator[Row]:
    def measure(kind: str, link: Mapping[str, str]) -> tuple[str, dict[str, float]]:
        host = KINDS[kind][2]
        trips = f"{ECHO} {'udp' if kind == 'udp' else 'tcp'} {host}"
        if kind == "udp":
            latency, rate = _beside(runner, kind, link, trips, f"{ECHO} flood {host} {seconds}")
            return duration(float(latency)), {"echoed datagrams": float(rate)}
        bulk = f"iperf3 -J -c {host} -t {seconds}"
        latency, inward, outward = _beside(runner, kind, link, trips, bulk, f"{bulk} -R")
        rates = {"iperf3 inward": _received(inward), "iperf3 outward": _received(outward)}
        return duration(float(latency)), rates

    native = {kind: measure(kind, {}) for kind in ("tcp", "udp")}
    for kind in KINDS:
        latency, rates = measure(kind, {"delay": "10us", "rate": "10Gbit"})
        native_latency, native_rates = native.get(kind, native["tcp"])
        yield Row([f"`{kind}`: median round trip", native_latency, latency])
        for name, rate in rates.items():
            cells = [f"`{kind}`: {name}", _rate(native_rates[name])]
            target = TARGETS.get(kind)
            yield at_least(cells, rate, target, _rate) if target else Row([*cells, _rate(rate)])
