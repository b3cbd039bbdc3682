"""The three nodes of Zheng, Jin and Nicol's testbed, and what theory expects of a path.

A client and a server are joined by a router, which stands for the paper's traffic controller.
Each row of a table gets three nodes of its own, and a table's rows share one run.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from validate.runner import Json, Runner

CARD_RATE = 1e9
BUFFER = 128 * 1024
SEGMENT = 1448
FRAME = 1514
INITIAL_WINDOW = 10
# What a received segment takes of its socket's buffer: a 2 KiB block and a `struct sk_buff`.
SEGMENT_FOOTPRINT = 2304
# The paper's UDP loss at 10 Mbit/s is what overflows a queue of this many packets in 10 s.
QUEUE = 100

SYSCTL = {
    "net.ipv4.tcp_rmem": [4096, BUFFER, BUFFER],
    "net.ipv4.tcp_wmem": [4096, BUFFER, BUFFER],
    # Each connection starts afresh.
    "net.ipv4.tcp_no_metrics_save": 1,
    # The paper's controller drops no ARP packet, so hosts resolve once, before the measurement.
    "net.ipv4.neigh.eth0.base_reachable_time_ms": 86_400_000,
}
RESOLVE = "until ping -c 1 -W 3 {peer}; do :; done"

# As near as settings come to Linux 2.6.18: no tail loss probe or CUBIC, a first window of
# three segments, and the largest window that the paper saw on native Linux.
OLD_SYSCTL = {
    "net.ipv4.tcp_congestion_control": "reno",
    "net.ipv4.tcp_early_retrans": 0,
    "net.ipv4.tcp_no_metrics_save": 0,
}
OLD_WINDOWS = "ip route change $(ip route | grep via) initcwnd 3 cwnd lock 34"
# The lock reaches a connection only through the metrics that an earlier one has saved.
SAVE_METRICS = "until netlapse-rsh -n {peer} true; do :; done"


@dataclass(frozen=True)
class Condition:
    """The path between client and server, the same in each direction."""

    loss_percent: float
    delay_ms: float
    mbits: float = CARD_RATE / 1e6
    old_tcp: bool = False

    @property
    def loss(self) -> float:
        return self.loss_percent / 100

    @property
    def rate(self) -> float:
        return self.mbits * 1e6

    def cells(self) -> tuple[str, str]:
        return f"{self.loss_percent:g}%", f"{self.delay_ms:g} ms"

    def one_way(self, frame: int = 66) -> float:
        """Seconds for a frame of so many bytes, by default a bare TCP segment."""
        return self.delay_ms / 1e3 + frame * 8 * (1 / CARD_RATE + 1 / self.rate)

    def round_trip(self, there: int = 66, back: int = 66) -> float:
        return self.one_way(there) + self.one_way(back)

    def window(self) -> float:
        """TCP's mean window in segments: what the buffer holds, or Mathis's bound under loss."""
        return min(
            BUFFER / SEGMENT_FOOTPRINT, math.sqrt(1.5 / self.loss) if self.loss else math.inf
        )

    def limit(self) -> str:
        """What bounds TCP's throughput."""
        if self.window() * FRAME * 8 > self.rate * self.round_trip(there=FRAME):
            return "rate"
        return "loss" if self.loss else "buffer"

    def transfer_time(self, size: int, window: float) -> float:
        """From the first segment's departure to the last one's arrival, with slow start."""
        arrivals: list[float] = []
        for index in range(math.ceil(size / SEGMENT)):
            # Each acknowledgement frees two segments, or one once the window is full.
            freed_by = max((index - INITIAL_WINDOW) // 2, index - round(window))
            sent = arrivals[freed_by] + self.one_way() if freed_by >= 0 else 0
            frame = FRAME - SEGMENT + min(SEGMENT, size - index * SEGMENT)
            link_free = arrivals[-1] + frame * 8 / self.rate if arrivals else 0
            arrivals.append(max(sent + self.one_way(frame), link_free))
        return arrivals[-1]


def with_old_tcp(conditions: Sequence[Condition]) -> list[Condition]:
    """The conditions, followed by the same ones under the paper's older TCP."""
    return [*conditions, *(replace(condition, old_tcp=True) for condition in conditions)]


def _host(condition: Condition, keys: Json, peer: str, process: Json) -> Json:
    setup = [*keys.get("setup", []), RESOLVE.format(peer=peer)]
    if condition.old_tcp:
        setup = [OLD_WINDOWS, *setup, SAVE_METRICS.format(peer=peer)]
    return {
        **keys,
        "sysctl": SYSCTL | OLD_SYSCTL if condition.old_tcp else SYSCTL,
        "setup": setup,
        "run": [process],
    }


def _link(condition: Condition, host: str, router: str) -> Json:
    """Packets are lost on their way into the router, and wait for the rate on their way out."""
    return {
        "between": [host, router],
        "delay": f"{condition.delay_ms / 2}ms",
        "forward": {"rate": f"{CARD_RATE:.0f}bit", "loss": f"{condition.loss_percent}%"},
        "reverse": {"rate": f"{condition.rate:.0f}bit", "queue": QUEUE},
    }


@dataclass(frozen=True)
class Service:
    """The server's daemon, the port it listens on, and further keys of its host."""

    cmd: str
    port: int
    keys: Json


def run_clients(
    runner: Runner,
    trials: Sequence[tuple[Condition, str]],
    service: Service | None = None,
    client_keys: Json | None = None,
) -> list[str]:
    """What each client command prints under its condition. It finds its server in $SERVER."""
    scenario: Json = {"hosts": {}, "routers": [], "links": []}
    for number, (condition, command) in enumerate(trials):
        client, router, server = (f"{role}{number}" for role in ("client", "router", "server"))
        daemon: Json = {"cmd": "sleep infinity", "daemon": True}
        if service:
            daemon |= {"cmd": service.cmd, "ready": {"port": service.port}}
        process = {"cmd": command, "after": [f"{server}.1"], "env": {"SERVER": server}}
        scenario["hosts"] |= {
            client: _host(condition, client_keys or {}, server, process),
            server: _host(condition, service.keys if service else {}, client, daemon),
        }
        scenario["routers"].append(router)
        scenario["links"] += [_link(condition, host, router) for host in (client, server)]
    run = runner.run(scenario)
    return [run.output(f"client{number}") for number in range(len(trials))]
