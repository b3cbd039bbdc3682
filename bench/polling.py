"""Runs of many short windows: routers that poll, a table of cities, and an MPI job."""

import json
import lzma
import math
import random
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from itertools import combinations_with_replacement, product
from pathlib import Path

from bench.command import Command
from bench.report import Benchmark, Row, Section, at_least, at_most, duration, times
from bench.runner import Runner, read_summary
from bench.workload import ROOT, Failure, Json

OUT = "netlapse.out"
INTERVALS = "receive-interval 50\ntransmit-interval 50\n"
# Two hosts' cards and kernels take this long for a ping.
SLACK = 100e-6


def section(small: bool) -> Section:
    benchmarks = [
        Benchmark("bfd", [], _bfd),
        Benchmark("fat-tree", [], partial(_fat_tree, 2 if small else 4)),
        Benchmark("cities", [], partial(_cities, 10 if small else 1000)),
        Benchmark("mpi-example", [], partial(_mpi, 4 if small else 64)),
    ]
    return Section("Short windows", ("figure", "measured"), benchmarks)


def _folder(runner: Runner, name: str) -> Path:
    (runner.root / name).mkdir(parents=True, exist_ok=True)
    return runner.root / name


def _netlapse(runner: Runner, folder: Path, *words: str) -> float:
    return Command([str(runner.netlapse), *words], folder / "netlapse.log").time(runner.limit)


def _run(runner: Runner, folder: Path, scenario: Json | Path, *flags: str) -> tuple[float, Json]:
    """The best time, and the summary."""
    file = scenario if isinstance(scenario, Path) else folder / "scenario.yaml"
    if isinstance(scenario, dict):
        file.write_text(json.dumps(scenario))
    words = ["run", str(file), "--quiet", f"--out={folder / OUT}", *flags]
    wall = min(_netlapse(runner, folder, *words) for _ in range(runner.repeat))
    return wall, read_summary(folder / OUT)


def _output(folder: Path, host: str, process: str) -> str:
    return (folder / OUT / "hosts" / host / f"{process}.stdout").read_text()


def _effort(wall: float, summary: Json) -> str:
    virtual = duration(summary["virtual_seconds"])
    return f"{virtual} in {duration(wall)} and {summary['windows']:,} windows"


def _router(config: str, *daemons: str) -> Json:
    starts = [("zebra", "0s"), *((it, "100ms") for it in daemons)]
    run: list[Json] = [
        {"name": name, "cmd": f"/usr/lib/frr/{name} -F datacenter", "daemon": True, "at": at}
        for name, at in starts
    ]
    return {
        "files": {"/etc/frr/frr.conf": {"text": config}},
        "setup": ["install -d -o frr -g frr /run/frr"],
        "run": [*run, {"name": "configure", "cmd": "vtysh -b", "at": "1s"}],
    }


def _bfd(runner: Runner) -> Iterator[Row]:
    hosts = {f"r{it}": _router(f"bfd\npeer 10.0.1.{3 - it}\n{INTERVALS}", "bfdd") for it in (1, 2)}
    hosts["r1"]["run"].append({"name": "show", "cmd": "vtysh -c 'show bfd peers'", "at": "9s"})
    folder, links = _folder(runner, "bfd"), [{"between": list(hosts), "delay": "5us"}]
    wall, summary = _run(runner, folder, {"hosts": hosts, "links": links})
    if "Status: up" not in _output(folder, "r1", "show"):
        raise Failure("the BFD session is not up")
    yield Row(["two idle FRR routers with BFD", _effort(wall, summary)])


def _tree(pods: int) -> Json:
    """Each pod has two edge routers with a host each, and two that lead to four cores."""
    systems = {f"core{it}": 65000 for it in range(4)}
    pairs, hosts = [], dict[str, Json]()
    for pod, own in product(range(pods), range(2)):
        systems |= {f"up{pod}{own}": 65100 + pod, f"edge{pod}{own}": 65200 + 2 * pod + own}
        pairs += [(f"up{pod}{own}", f"core{2 * own + it}") for it in range(2)]
        pairs += [(f"edge{pod}{own}", f"up{pod}{it}") for it in range(2)]
    links: list[Json] = [{"between": it, "addresses": "none"} for it in pairs]
    for number, (name, system) in enumerate(systems.items(), 1):
        ports = range(sum(name in it for it in pairs))
        config = (
            f"bfd\nprofile quick\n{INTERVALS}router bgp {system}\nbgp router-id 10.255.0.{number}\n"
            "bgp bestpath as-path multipath-relax\nneighbor all peer-group\n"
            "neighbor all remote-as external\nneighbor all bfd profile quick\n"
            + "".join(f"neighbor eth{it} interface peer-group all\n" for it in ports)
            + "address-family ipv4 unicast\nredistribute connected\n"
        )
        sysctl = {"net.ipv6.conf.all.disable_ipv6": 0, "net.ipv6.conf.all.forwarding": 1}
        sysctl |= {"net.ipv4.ip_forward": 1, "net.ipv4.fib_multipath_hash_policy": 1}
        hosts[name] = _router(config, "bfdd", "bgpd") | {"sysctl": sysctl}
    for pod, own in product(range(pods), range(2)):
        name, edge, subnet = f"host{pod}{own}", f"edge{pod}{own}", f"10.{pod + 1}.{own}"
        addresses = {name: f"{subnet}.2/24", edge: f"{subnet}.1/24"}
        links.append({"between": list(addresses), "addresses": addresses})
        hosts[name] = {"routes": [{"to": "default", "via": f"{subnet}.1"}]}
    far = f"host{pods - 1}1"
    hosts[far]["run"] = [{"cmd": "iperf3 -s", "daemon": True}]
    hosts["host00"]["run"] = [
        {"at": "5s", "cmd": f"iperf3 -c {far} -u -P 64 -b 80k -t 2 -l 100"},
        {"at": "5s", "cmd": f"ping -q -i 0.02 -c 100 {far}"},
    ]
    return {
        "routing": "manual",
        "hosts": hosts,
        "links": [{"delay": "5us", "rate": "10Gbit", **it} for it in links],
        "events": [{"at": "6s", "link": "edge00-up00", "set": {"loss": "100%"}}],
    }


def _fat_tree(pods: int, runner: Runner) -> Iterator[Row]:
    wall, summary = _run(runner, _folder(runner, "fat-tree"), _tree(pods))
    yield Row([f"a fat tree of {4 + 4 * pods} such routers", _effort(wall, summary)])
    yield at_least(["its speed over real time"], summary["virtual_seconds"] / wall, 1, times)


def _atlas(folder: Path, count: int) -> dict[int, dict[int, int]]:
    """Writes Shadow's files for a host in each city, and gives the edges' microseconds."""
    dice, edges = random.Random(1), defaultdict[int, dict[int, int]](dict)
    places = [(dice.uniform(0, 100), dice.uniform(0, 50)) for _ in range(count)]
    rates = " ".join(f'host_bandwidth_{it} "100 Mbit"' for it in ("up", "down"))
    with lzma.open(folder / "atlas.gml.xz", "wt", preset=0) as graph:
        graph.write("graph [ directed 0\n")
        graph.writelines(f"node [ id {it} {rates} ]\n" for it in range(count))
        for one, other in combinations_with_replacement(range(count), 2):
            micros = int((2 + math.dist(places[one], places[other])) * dice.uniform(1000, 1500))
            edges[one][other] = edges[other][one] = micros
            graph.write(f'edge [ source {one} target {other} latency "{micros} us" ]\n')
        graph.write("]\n")
    hosts = {}
    for city in range(count):
        ping = {"path": "/bin/ping", "args": f"-q -c 3 city{(city + 1) % count}", "start_time": 1}
        hosts[f"city{city}"] = {"network_node_id": city, "processes": [ping]}
    source = {"type": "gml", "file": {"path": "atlas.gml.xz", "compression": "xz"}}
    network = {"use_shortest_path": False, "graph": source}
    shadow = {"general": {"stop_time": 20}, "network": network, "hosts": hosts}
    (folder / "shadow.yaml").write_text(json.dumps(shadow))
    return edges


def _cities(count: int, runner: Runner) -> Iterator[Row]:
    folder = _folder(runner, "cities")
    edges, file = _atlas(folder, count), folder / "scenario.yaml"
    file.unlink(missing_ok=True)
    importing = _netlapse(runner, folder, "import", "shadow.yaml", f"--out={file}")
    wall, _ = _run(runner, folder, file)
    yield Row([f"{count:,} cities: importing, running", f"{duration(importing)}, {duration(wall)}"])
    errors = []
    for city in range(count):
        (least,) = re.findall(r"mdev = ([\d.]+)/", _output(folder, f"city{city}", "ping"))
        errors.append(abs(float(least) / 1e3 - 2e-6 * edges[city][(city + 1) % count]))
    yield at_most(["a round trip less twice its edge, at worst"], max(errors), SLACK, duration)


def _mpi(ranks: int, runner: Runner) -> Iterator[Row]:
    example, flag = ROOT / "examples/mpi/delay.yaml", f"--set=hosts.node.count={ranks}"
    wall, summary = _run(runner, _folder(runner, "mpi-example"), example, flag)
    yield Row([f"examples/mpi/delay.yaml on {ranks} ranks", _effort(wall, summary)])
