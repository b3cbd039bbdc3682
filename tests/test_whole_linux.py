"""The kernel's networking, as Debian's programs use it."""

import gzip
import re

import pytest

from tests.scenarios import host, pair, python, script
from tests.support import EXAMPLES, ROOT, require


def test_the_configuration_is_there_and_shows_no_device(lab):
    require("ip", "unshare")
    commands = "ls /sys/class/net; unshare -n ip -br link; cp /proc/config.gz /out"
    result = lab.run({"hosts": {"a": host(script(commands))}})
    assert [line.split()[0] for line in result.output("a").splitlines()] == ["lo", "lo"]
    built = gzip.decompress((result.files("a") / "config.gz").read_bytes()).decode()
    wanted = re.findall(r"^CONFIG_.*", (ROOT / "kernel/config").read_text(), re.M)
    assert set(wanted) <= set(built.splitlines())


def test_an_idle_host_sleeps(lab):
    turns = [lab.run({"hosts": {"a": host(f"sleep {it}")}}).summary["turns"] for it in (100, 1100)]
    assert turns[1] - turns[0] < 100


def test_modprobe_knows_what_is_built_in(lab):
    require("modprobe")
    assert lab.shell("modprobe -a vrf br_netfilter ip-gre; modprobe -q tipc || echo no") == "no\n"


ENDS = "local 10.0.1.$ME remote 10.0.1.$YOU"
KEY = "0123456789abcdef" * 2
TUNNELS = {
    "gre": f"ip tunnel add vpn mode gre {ENDS}",
    "ipip": f"ip tunnel add vpn mode ipip {ENDS}",
    "sit": f"ip tunnel add six mode sit remote 10.0.1.9; ip link add vpn type sit mode any {ENDS}",
    "ip6gre": "ip -6 tunnel add vpn mode ip6gre local fd00:0:0:1::$ME remote fd00:0:0:1::$YOU",
    "gretap": f"ip link add vpn type gretap {ENDS}",
    "geneve": "ip link add vpn type geneve id 1 remote 10.0.1.$YOU",
    "l2tp": f"""
        ip l2tp add tunnel tunnel_id 1 peer_tunnel_id 1 encap ip {ENDS}
        ip l2tp add session name vpn tunnel_id 1 session_id 1 peer_session_id 1""",
    "macsec": f"""
        ip link add link eth0 vpn type macsec sci $ME encrypt on
        ip macsec add vpn tx sa 0 pn 1 on key 01 {KEY}
        ip macsec add vpn rx sci $YOU; ip macsec add vpn rx sci $YOU sa 0 pn 1 on key 01 {KEY}""",
    "batman": "ip link add vpn type batadv; ip link set eth0 master vpn",
}


@pytest.mark.parametrize("kind", TUNNELS)
def test_a_tunnel_carries_a_ping(lab, kind):
    require("ip", "ping")
    setup = script(f"{TUNNELS[kind]}; ip address add 192.0.2.$ME/24 dev vpn; ip link set vpn up")
    ping = {"cmd": "ping -c 1 -W 5 192.0.2.$YOU", "at": "60s"}
    a, b = (host(ping, setup=[setup], env={"ME": it, "YOU": 3 - it}) for it in (1, 2))
    assert "1 received" in lab.run(pair(a, b) | {"ip": "dual"}).output("a")


def test_a_vrf_holds_an_interface(lab):
    require("ip", "ping")
    setup = "ip link add mgmt up type vrf table 42 && ip link set eth0 master mgmt"
    pings = "ping -I mgmt -c 1 b; ! ping -c 1 b"
    assert "1 received" in lab.run(pair(host(script(pings), setup=[setup]))).output("a")


@pytest.mark.parametrize("iptables", ["iptables-nft", "iptables-legacy"])
def test_iptables_forwards_a_port_for_a_set_of_addresses(lab, iptables):
    require(iptables, "ipset")
    rules = f"""
        ipset create friends hash:ip; ipset add friends 10.0.1.1
        {iptables} -t nat -A PREROUTING -m set --match-set friends src -j DNAT --to 10.0.2.2
        {iptables} -t nat -A POSTROUTING -o eth1 -j MASQUERADE
    """
    ask = {"cmd": "netlapse-rsh gateway hostname", "at": "1s"}
    hosts = {"a": host(ask), "gateway": {"setup": [script(rules)]}, "b": {}}
    links = [{"between": ["a", "gateway"]}, {"between": ["gateway", "b"], "private": True}]
    assert lab.run({"hosts": hosts, "links": links}).output("a") == "b\n"


def test_a_bond_outlives_a_link(lab):
    require("ip", "ping")
    bond = """
        ip link add bond0 type bond mode 802.3ad miimon 100 lacp_rate fast
        for port in eth0 eth1; do ip link set $port down; ip link set $port master bond0; done
        ip address add 192.0.2.{{i}}/24 dev bond0; ip link set bond0 up
    """
    ping = {"cmd": "ping -c 3 192.0.2.$((3 - {{i}}))", "at": "20s"}
    scenario = {
        "hosts": {"h": host(ping, count=2, setup=[script(bond)])},
        "links": [{"between": ["h1", "h2"], "name": it, "addresses": "none"} for it in "xy"],
        "events": [{"at": "10s", "down": "x"}],
    }
    assert "3 received" in lab.run(scenario).output("h1")


def test_a_label_switched_path(lab):
    require("ip", "ping")
    mpls = {"net.mpls.platform_labels": 1000, "net.mpls.conf.eth0.input": 1}
    push = "ip route add 192.0.2.2 encap mpls 100 via 10.0.1.2"
    hosts = {
        "a": host({"cmd": "ping -c 1 192.0.2.2", "at": "1s"}, setup=[push]),
        "p": {"sysctl": mpls, "setup": ["ip -f mpls route add 100 via inet 10.0.2.2"]},
        "b": {"setup": ["ip address add 192.0.2.2 dev lo"]},
    }
    links = [{"between": ["a", "p"]}, {"between": ["p", "b"]}]
    assert "1 received" in lab.run({"hosts": hosts, "links": links}).output("a")


def test_open_vswitch_switches_in_the_kernel(lab):
    require("ovs-vswitchd", "ping")
    bridge = """
        mkdir /run/openvswitch; ovsdb-tool create /tmp/db
        ovsdb-server /tmp/db --remote=punix:/run/openvswitch/db.sock --detach
        ovs-vswitchd --detach
        ovs-vsctl add-br s -- add-port s eth0 -- add-port s eth1
    """
    ping = {"cmd": "ping -c 3 192.0.2.$((3 - {{i}}))", "after": ["sw.1"]}
    ends = host(ping, count=2, setup=["ip address add 192.0.2.{{i}}/24 dev eth0"])
    links = [{"between": ["h", "sw"], "addresses": "none"}]
    result = lab.run({"hosts": {"sw": host(script(bridge)), "h": ends}, "links": links})
    assert "3 received" in result.output("h1")


def test_a_bpf_ring_buffer_wakes_its_reader_before_the_next_tick(lab, program):
    assert 0 <= int(lab.shell([program("ring.c")])) < 200


def test_af_xdp_takes_frames_and_sends_them(lab, program):
    echo = """
        import socket
        s = socket.socket(2, 2); s.connect(("b", 9)); s.settimeout(1)
        messages = [bytes([it]) * (1 + 14 * it) for it in range(100)]
        print(sum(s.send(it) and s.recv(2000) == it for it in messages))
    """
    reflector = host({"cmd": [program("reflector.c")], "daemon": True})
    assert lab.run(pair(host({"cmd": python(echo), "at": "1s"}), reflector)).output("a") == "100\n"


def test_ipvs_takes_turns_among_servers(lab):
    require("ipvsadm")
    rules = """
        ipvsadm -A -t 10.0.1.2:1009 -s rr
        for server in 10.0.2.2 10.0.3.2; do ipvsadm -a -t 10.0.1.2:1009 -r $server -m; done
    """
    ask = {"cmd": "for i in 1 2 3 4; do netlapse-rsh -n 10.0.1.2 hostname; done", "at": "1s"}
    hosts = {"a": host(ask), "front": {"setup": [script(rules)]}, "b": {"count": 2}}
    links = [{"between": ["a", "front"]}, {"between": ["front", "b"]}]
    answers = lab.run({"hosts": hosts, "links": links}).output("a").split()
    assert answers in (["b1", "b2"] * 2, ["b2", "b1"] * 2)


def test_ebtables_filters_a_bridge(lab):
    require("ebtables-nft", "ip", "ping")
    bridge = """
        ip link add s up type bridge; ip link set eth0 master s; ip link set eth1 master s
        ebtables-nft -A FORWARD -p IPv4 --ip-source 192.0.2.11 -j DROP
    """
    pings = {"cmd": script("ping -c 1 192.0.2.2; ! ping -c 1 -I 192.0.2.11 192.0.2.2"), "at": "1s"}
    a = host(pings, setup=[f"ip address add 192.0.2.{it}/24 dev eth0" for it in (1, 11)])
    b = {"setup": ["ip address add 192.0.2.2/24 dev eth0"]}
    links = [{"between": [it, "s"], "addresses": "none"} for it in "ab"]
    result = lab.run({"hosts": {"a": a, "b": b, "s": {"setup": [script(bridge)]}}, "links": links})
    assert re.findall(r"(\d) received", result.output("a")) == ["1", "0"]


def test_the_device_mapper_delays_and_fails(lab):
    require("dmsetup", "losetup")
    commands = """
        truncate -s 1M /tmp/disk; disk=$(losetup --find --show /tmp/disk)
        make() { dmsetup create $1 --noudevsync --table "0 2048 $1 $disk 0 $2"; dmsetup mknodes; }
        try() { dd if=/dev/mapper/$1 of=/dev/null count=1 iflag=direct status=none || echo error; }
        make delay 3000; start=$(date +%s); try delay; echo $(($(date +%s) - start))
        dmsetup remove --noudevsync delay
        make flakey "2 2"; try flakey; echo good; sleep 3; try flakey
    """
    assert lab.shell(commands).split() == ["3", "good", "error"]


def test_a_program_serves_a_file_system(lab):
    require("fuse2fs", "mkfs.ext2", "debugfs")
    commands = """
        cd /tmp; mkfs.ext2 -q disk 1M >/dev/null; mkdir top; fuse2fs disk top >/dev/null
        echo kept > top/file; umount top; sleep 1; debugfs -R "cat file" disk
    """
    assert lab.shell(commands) == "kept\n"


def test_dnotify_and_fanotify(lab, program):
    assert lab.shell([program("notify.c")]) == "created\nOperation not permitted\n"


def test_runc_starts_a_container(lab):
    busybox = require("runc", "busybox")
    commands = f"""
        cd /tmp; mkdir -p rootfs/bin; cp {busybox} rootfs/bin/sh; runc spec
        sed -i '/"terminal"/s/true/false/' config.json; echo 'echo $$ $HOSTNAME' | runc run one
    """
    assert lab.shell(commands) == "1 runc\n"


# What the template draws, besides the bytes that clones draw again. See docs/kernel.md.
DRAWN_AGAIN = {"net_ns_init", "neigh_hash_alloc", "rt_genid_init", "ping_v4_proc_init_net"}
HARMLESS = {
    # The keys of tables in the kernel.
    *("bucket_table_alloc", "helper_hash", "nf_conncount_init", "key_set_index_key"),
    # The numbers of the first mounts, files and keyrings, and a socket that never listens.
    *("uuid_gen", "__shmem_get_inode", "key_alloc", "sctp_endpoint_new"),
    # The scheduler's samples and its root group's timer, and the agent's stack.
    *("prandom_seed_full_state", "init_cfs_bandwidth", "randomize_stack_top", "load_elf_binary"),
    # How long the neighbours of `lo` stay reachable. Each later interface draws its own.
    *("neigh_table_init", "neigh_parms_alloc"),
    # Its callers are listed too.
    "__get_random_u32_below",
}

SECRETS = """
    ip link add x up type dummy; ip address add 192.168.0.9/24 dev x
    ip route add 1.1.1.1 nexthop via 192.168.0.1 nexthop via 192.168.0.2
    for port in $(seq 1000 1063); do echo route get 1.1.1.1 ipproto udp sport $port dport 9; done |
        ip -batch - | grep -o 'via [0-9.]*' | md5sum
    python3 -Sc 'import socket; s = socket.socket(2, 2, 1); s.bind(("", 0)); print(s.getsockname())'
    ip -statistics ntable show | grep -o 'hash_rnd [0-9a-fx]*'
    cat /proc/sys/kernel/random/boot_id
    grep ' ' /proc/template_draws
"""


def test_clones_share_no_secret(lab):
    require("ip", "python3")
    hosts = {"h": host(script(SECRETS), count=2, sysctl={"net.ipv4.fib_multipath_hash_policy": 1})}
    runs = [lab.run({"hosts": hosts, "seed": seed}) for seed in (1, 2)]
    lines = [run.output(name).splitlines() for run in runs for name in ("h1", "h2")]
    assert len(lines[0]) == 12
    for secret in zip(*lines, strict=True):
        assert len(set(secret)) == 4, secret


def test_every_draw_of_the_template_is_accounted_for(lab):
    draws = lab.shell("grep -v ' ' /proc/template_draws")
    assert {it.split(".")[0] for it in draws.split()} <= DRAWN_AGAIN | HARMLESS


def test_a_fat_tree_spreads_flows_evenly_and_bfd_finds_a_dead_link(lab):
    require("vtysh")
    result = lab.run(EXAMPLES / "fat-tree.yaml")
    shares = [result.link(f"east{it}", f"core{it}")["bytes"] // 1042 for it in (1, 2, 3, 4)]
    assert all(70 < it < 140 for it in shares), shares
    assert result.output("left", "after") == "ok\n" * 10
    assert result.process("left", "after")["ended_seconds"] < 10


def test_evpn_keeps_two_tenants_apart(lab):
    require("vtysh")
    result = lab.run(EXAMPLES / "evpn.yaml")
    assert [result.output(it, "ask") for it in ("red1", "blue2")] == ["red2\n", "blue1\n"]


def test_strongswan_hides_the_pings(lab):
    require("swanctl", "ping")
    result = lab.run(EXAMPLES / "ipsec.yaml")
    assert "3 received" in result.output("desk1", "ping")
    capture = (result.out / "pcap/wan1.pcapng").read_bytes()
    assert len(capture) > 12 * 98
    assert bytes(range(0x10, 0x30)) not in capture


def test_an_xdp_filter_drops_one_sender(lab):
    require("xdp-filter", "ping")
    result = lab.run(EXAMPLES / "xdp.yaml")
    assert "5 received" in result.output("friend", "ping")
    assert re.search(r"XDP_DROP +[5-9] pkts", result.output("server", "status"))


def test_podman_publishes_a_port(lab):
    require("podman", "busybox", "curl")
    assert lab.run(EXAMPLES / "podman.yaml").output("client", "fetch") == "hello from a container\n"
