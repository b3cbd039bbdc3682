"""The workloads, each at any size."""

from bench.workload import (
    INDEX,
    NODE,
    Field,
    Group,
    Mesh,
    Process,
    Star,
    Wire,
    Workload,
    installed,
)

STAR = Star(delay_ms=5)
PRIME = 2**61 - 1
PAGE_BYTES = 100_000
PAGE = {"page.html": "x" * PAGE_BYTES}

# Shadow supports neither nginx's worker processes nor sendfile. Every path is inside the prefix.
NGINX_CONF = """\
daemon off;
master_process off;
error_log stderr;
pid nginx.pid;
events { worker_connections 1024; }
http {
    access_log off;
    sendfile off;
    client_body_temp_path temp;
    fastcgi_temp_path temp;
    proxy_temp_path temp;
    scgi_temp_path temp;
    uwsgi_temp_path temp;
    server { listen 80; root .; }
}
"""
NGINX = Process([installed("nginx"), "-p", "./", "-c", "nginx.conf"], daemon=True)
SITE = {"nginx.conf": NGINX_CONF, **PAGE}


def _alone(
    name: str, argv: list[str], totals: dict[str, int], memory: str | None = None
) -> Workload:
    return Workload(name, [Group("host", [Process(argv)], memory=memory)], totals)


def _pair(program: str, amount: int, totals: dict[str, int]) -> Workload:
    server = Group("server", [Process([f"./{program}"])])
    client = Group("client", [Process([f"./{program}", "server", str(amount)], at_ms=10)])
    return Workload(program, [server, client], totals, Wire(delay_ms=1))


def curl(host: str) -> list[str]:
    counts = r"status_%{http_code} 1\nbytes %{size_download}\n"
    return [installed("curl"), "-qsS", "-o", "/dev/null", "-w", counts, f"http://{host}/page.html"]


def fetched(pages: int) -> dict[str, int]:
    return {"status_200": pages, "bytes": pages * PAGE_BYTES}


def bulk(size: int) -> Workload:
    return _pair("bulk", size, {"sent": size, "received": size})


def rpc(count: int) -> Workload:
    return _pair("rpc", count, {"requests": count, "replies": count})


def clocks(count: int) -> Workload:
    return _alone("clocks", ["./clocks", str(count)], {"reads": count})


def gossip(name: str, hosts: int, seconds: int, network: Star | Mesh = STAR) -> Workload:
    nodes = Group(NODE, [Process(["./gossip", INDEX, str(hosts), str(seconds)])], hosts)
    datagrams = hosts * seconds * 10
    return Workload(name, [nodes], {"sent": datagrams, "received": datagrams}, network)


def spawn(name: str, count: int) -> Workload:
    return _alone(name, ["./spawn", str(count), installed("true")], {"successes": count})


def web(clients: int, fetches: int) -> Workload:
    loop = Process(["./spawn", str(fetches), *curl("server")], at_ms=100)
    groups = [Group("server", [NGINX]), Group("client", [loop], clients)]
    totals = {"successes": clients * fetches, **fetched(clients * fetches)}
    return Workload("web", groups, totals, STAR, SITE)


def getppid(name: str, count: int) -> Workload:
    return _alone(name, ["./getppid", str(count)], {"calls": count})


def touch(order: str, name: str, pages: int) -> Workload:
    """Reads back only a few pages, so that the time is that of the first touches."""
    stride = 256
    argv = ["./touch", order, str(pages), str(stride)]
    return _alone(name, argv, {"intact": len(range(0, pages, stride))})


def cpython(name: str, count: int) -> Workload:
    argv = ["./spawn", str(count), installed("python3"), "-c", "print('started', 1)"]
    return _alone(name, argv, {"successes": count, "started": count})


def compute(name: str, steps: int) -> Workload:
    return _alone(name, ["./compute", str(steps), str(PRIME)], {"power": pow(3, steps, PRIME)})


def mutexes(name: str, count: int) -> Workload:
    return _alone(name, ["./mutexes", str(count)], {"held": count})


def idle(hosts: int, seconds: int) -> Workload:
    """All but one host run nothing. At the end, that one checks that the others are alive."""
    others = hosts - 1
    visitor = Group("visitor", [Process(["./knock", str(others)], at_ms=seconds * 1000)])
    return Workload("idle", [Group(NODE, count=others), visitor], {"refusals": others}, STAR)


def servers(hosts: int) -> Workload:
    """Every server is asked twice. The pause between gives time to sample their memory."""
    argv = [installed("python3"), "-m", "http.server", "--bind", "0.0.0.0", "80"]
    fetches = [Process(curl(f"server[1-{hosts}]"), at_ms) for at_ms in (1000, 120_000)]
    groups = [Group("server", [Process(argv, daemon=True)], hosts), Group("client", fetches)]
    return Workload("servers", groups, fetched(2 * hosts), STAR, PAGE)


def web_hosts(hosts: int) -> Workload:
    """Each runs nginx, and is asked for a page at the start and again after 5 s."""
    fetches = [Process(curl(f"server[1-{hosts}]"), at_ms) for at_ms in (100, 5000)]
    groups = [Group("server", [NGINX], hosts), Group("client", fetches)]
    return Workload("web-hosts", groups, fetched(2 * hosts), Star(delay_ms=1), SITE)


def hold(name: str, mebibytes: int) -> Workload:
    argv = ["./hold", str(mebibytes)]
    return _alone(name, argv, {"pages": mebibytes * 256}, memory=f"{mebibytes + 256}MiB")


def in_turn(hosts: int, mebibytes: int) -> Workload:
    """Each touches so much memory and exits, a second after the one before."""
    pages = mebibytes * 256
    argv = ["./touch", "sequence", str(pages), "1"]
    groups = [Group(f"host{it}", [Process(argv, at_ms=1000 * it)]) for it in range(hosts)]
    return Workload("in-turn", groups, {"intact": hosts * pages})


def manet(hosts: int, seconds: int) -> Workload:
    """Only babeld talks. At the end, each host counts the others that it has a route to."""
    babeld = Process([installed("babeld"), "-w", "radio0"], daemon=True)
    # The third field is the gateway, and the eighth the mask.
    script = '$8 == "FFFFFFFF" && $1 == "radio0" && $3 !~ /^0+$/ {n++} END {print "routes", n}'
    count = Process([installed("awk"), script, "/proc/net/route"], at_ms=seconds * 1000)
    totals = {"routes": hosts * (hosts - 1)}
    return Workload("manet", [Group(NODE, [babeld, count], hosts)], totals, Field())


def big_memory(mebibytes: int) -> Workload:
    pages = mebibytes * 256
    argv = ["./touch", "random", str(pages), "1"]
    return _alone("big-memory", argv, {"intact": pages}, memory=f"{mebibytes + 1024}MiB")


def threads(count: int, rounds: int) -> Workload:
    totals = {"joined": count, "arrivals": count * rounds}
    return _alone("threads", ["./threads", str(count), str(rounds)], totals)
