"""`netlapse import`: what it prints must run, and behave as the other tool's file says."""

import gzip
import json
import lzma
import re

import pytest

from tests.support import GUEST_PATH, require

GML = """\
graph [
  label "Three towns and an island"
  node [ id 0 label "West End" Latitude 0 Longitude 179.5 ]
  node [ id 1 label "Middle" Country "A &amp; B" ]
  node [ id 2 label "West End" Latitude 0.0 Longitude -170.5 ]
  node [ id 3 label "7" ]
  edge [ source 0 target 1 LinkSpeedRaw 155000000.0 ]
  edge [ source 1 target 0 LinkLabel "&lt; 2x10 Gb/s" ]
  edge [ source 1 target 2 ]
  edge [ source 2 target 2 ]
]
"""

GRAPHML = """\
<?xml version="1.0" encoding="utf-8"?>
<graphml xmlns="http://graphml.graphdrawing.org/xmlns">
  <key attr.name="LinkLabel" for="edge" id="d0"/> <key attr.name="LinkSpeedRaw" for="edge" id="d9"/>
  <key attr.name="label" for="node" id="d3"/> <key attr.name="Longitude" for="node" id="d1"/>
  <key attr.name="Latitude" for="node" id="d2"><default>0</default></key>
  <graph edgedefault="undirected">
    <node id="0"><data key="d3">West End</data><data key="d1">179.5</data></node>
    <node id="1"><data key="d3">Middle</data></node>
    <node id="2"><data key="d3">West End</data><data key="d1">-170.5</data></node>
    <node id="7"/>
    <edge source="0" target="1"><data key="d9">155000000.0</data></edge>
    <edge source="1" target="0"><data key="d0">&lt; 2x10 Gb/s</data></edge>
    <edge source="1" target="2"/>
    <edge source="2" target="2"/>
  </graph>
</graphml>
"""

SHADOW = """\
general: {stop_time: 1m, log_level: debug}
network: {graph: {type: 1_gbit_switch}}
x-host: &host {network_node_id: 0}
hosts:
  server:
    <<: *host
    processes:
    - {path: python3, args: -m http.server 80 -d ../../../site, expected_final_state: running}
    - {path: sh, args: [-c, "sleep 50; date +%F > late; sleep 50"], expected_final_state: running}
  client2: &client
    <<: *host
    processes:
    - {path: curl, args: "-so page -w '%{local_ip} %{remote_ip}' server/a.txt", start_time: 2}
  client1: *client
"""

SHADOW_GRAPH = """\
graph [
  node [ id 0 host_bandwidth_up "18 Mbit" host_bandwidth_down "140 Mbit" ]
  node [ id 5 host_bandwidth_up "1 Gbit" host_bandwidth_down "1 Gbit" ]
  node [ id 6 ]
  edge [ source 0 target 0 latency "10 ms" packet_loss 0.0 ]
  edge [ source 0 target 5 latency "90 ms" packet_loss 0.0 ]
  edge [ source 0 target 6 latency "30 ms" packet_loss 0.0 ]
  edge [ source 6 target 5 latency "20 ms" packet_loss 0.0 ]
]
"""

LAB = """\
name: trio
topology:
  defaults: {kind: linux, env: {A: default, B: default, C: default}}
  kinds:
    linux: {image: "alpine:${TAG:=3}", env: {B: kind, C: kind}}
  groups:
    ends: {env: {C: "${WHO:-nobody}"}, binds: ["__clabNodeName__.txt:/etc/greeting:ro"]}
  nodes:
    pc_1:
      group: ends
      startup-delay: 1
      cmd: --flag-of-the-image
      ports: ["80:80"]
      exec:
        - ip addr add 192.168.1.1/24 dev eth3
        - "false"
        - sh -c 'echo $$A $$B $$C; cat /etc/greeting'
        - ping -c 1 -M do -s 9000 192.168.1.2
        - ping -c 1 10.9.0.2
        - ping -4 -c 1 pc2
    pc2: {mgmt-ipv4: 172.20.20.2, exec: [ip addr add 192.168.1.2/24 dev lan]}
    box: {kind: nokia_srlinux}
    br: {kind: bridge}
  links:
    - endpoints: ["pc_1:eth3", "br:p1"]
    - endpoints: ["pc2:lan", "br:p2"]
    - type: veth
      endpoints:
        - {node: pc_1, interface: eth2, ipv4: 10.9.0.1/24}
        - {node: box, interface: ethernet-1/1, ipv4: 10.9.0.2/24}
    - endpoints: ["pc2:eth1", "host:pc2"]
"""


def convert(lab, content, *flags, status=0, env=None):
    """Imports from a file whose name tells nothing, to `imported.yaml`."""
    (lab.folder / "input").write_bytes(content if isinstance(content, bytes) else content.encode())
    arguments = ["import", "input", "--out", "imported.yaml", *flags]
    return lab.netlapse(*arguments, status=status, env={"PATH": GUEST_PATH, **(env or {})})


def imported(lab):
    return lab.folder / "imported.yaml"


def body(lab):
    return imported(lab).read_text().split("\n", 1)[1]


def least_round_trip(output):
    return float(re.search(r"mdev = ([\d.]+)", output)[1])


def test_a_topology_runs_with_delays_from_its_coordinates(lab):
    notes = convert(lab, GML).stderr
    # Ten degrees of the equator are 1,112 km, and `Middle` lies between, across the date line.
    assert least_round_trip(lab.run(imported(lab)).output("West-End-2-host")) == pytest.approx(
        2 * 5.56, abs=0.1
    )
    assert re.findall(r"rate: (\w+)", body(lab))[:3] == ["155Mbit", "20Gbit", "1Gbit"]
    for note in ["neighbours: Middle", "itself: West-End-2", "part are: node-7", "`Country`"]:
        assert note in notes


@pytest.mark.parametrize(
    "content",
    [
        GRAPHML,
        "\ufeff\n" + GRAPHML.replace("\n", "\r\n"),
        gzip.compress(GML.encode()),
        ("\ufeff# a comment\n" + GML).replace("\n", "\r\n\r\n").replace("  ", "\t"),
        GML.encode("utf-16"),
    ],
    ids=["graphml", "windows-graphml", "gzip", "windows-gml", "utf-16"],
)
def test_other_forms_of_a_topology_give_the_same_scenario(lab, content):
    convert(lab, GML)
    expected = body(lab)
    convert(lab, content)
    assert body(lab) == expected


def test_hosts_go_where_the_flags_say(lab):
    convert(lab, GML, "--hosts", "2")
    assert "8 hosts, 4 routers" in lab.netlapse("check", imported(lab)).stdout
    convert(lab, GML, "--at", "middle,West End", "--rate", "3Mbit")
    assert re.findall(r"^  (\S+)-host:", body(lab), re.M) == ["West-End", "Middle"]
    assert "rate: 3Mbit" in body(lab)
    assert "did you mean `Middle`" in convert(lab, GML, "--at", "Midle", status=2).stderr


def test_hosts_reach_each_other_over_more_hops_than_the_usual_ttl(lab):
    nodes = "".join(f"node [ id {it} ]" for it in range(70))
    edges = "".join(f"edge [ source {it} target {it + 1} ]" for it in range(69))
    convert(lab, f"graph [ {nodes} {edges} ]")
    output = lab.run(imported(lab)).output("node-69-host")
    assert least_round_trip(output) == pytest.approx(2 * 69, abs=0.5)


def test_shadows_hosts_have_its_addresses_folders_and_time(lab):
    require("curl", "python3", "mount")
    (lab.folder / "site").mkdir()
    (lab.folder / "site/a.txt").write_text("hello")
    assert "`log_level`" in convert(lab, SHADOW).stderr
    result = lab.run(imported(lab))
    assert result.output("client1", "curl") == "11.0.0.1 11.0.0.3"
    assert (result.files("client2") / "page").read_text() == "hello"
    assert (result.files("server") / "late").read_text() == "2000-01-01\n"
    assert not (lab.folder / "shadow.data").exists()


def test_shadows_graph_gives_its_delays(lab):
    (lab.folder / "graph.xz").write_bytes(lzma.compress(SHADOW_GRAPH.encode()))
    convert(
        lab,
        """
        general: {stop_time: 20 sec}
        network: {graph: {type: gml, file: {path: graph.xz, compression: xz}}}
        hosts:
          a:
            network_node_id: 0
            processes:
            - {path: ping, args: -c 2 b}
            - {path: ping, args: -c 2 c}
            - {path: ip, args: route get 100.0.0.1}
          b: {network_node_id: 0, bandwidth_up: 2 Mibit, processes: []}
          c: {network_node_id: 5, ip_addr: 100.0.0.1, processes: []}
        """,
    )
    result = lab.run(imported(lab))
    assert least_round_trip(result.output("a", "ping")) == pytest.approx(20, abs=0.5)
    assert least_round_trip(result.output("a", "ping-2")) == pytest.approx(100, abs=0.5)
    assert "(100.0.0.1)" in result.output("a", "ping-2")
    assert "src 11.0.0.1 " in result.output("a", "ip")
    assert re.search(r"\[a, node0\].*rate: 18Mbit, reverse: \{rate: 140Mbit", body(lab))
    assert re.search(r"\[b, node0\].*rate: 2\.097152Mbit", body(lab))


@pytest.mark.parametrize(("back", "address"), [(100, "11.0.0.9"), (60, "100.0.0.1")])
def test_shadows_direct_paths_take_no_detour(lab, back, address):
    delays = {(0, 0): 4, (0, 1): 100, (1, 0): back, (0, 2): 10, (2, 0): 10, (1, 2): 10, (2, 1): 10}
    nodes = "".join(f"node [ id {it} ]" for it in range(3))
    edges = "".join(
        f'edge [ source {a} target {b} latency "{it} ms" packet_loss {int({a, b} == {1, 2})} ]'
        for (a, b), it in delays.items()
    )
    rates = {"bandwidth_up": "1 Gbit", "bandwidth_down": "1 Gbit"}
    pings = [{"path": "ping", "args": f"-c 2 {it}"} for it in ["www.far.test", "c", "twin"]]
    lost = {"path": "ping", "args": "-c 2 -W 1 c", "expected_final_state": {"exited": 1}}
    hosts = {
        "a": {"network_node_id": 0, "processes": pings},
        "twin": {"network_node_id": 0, "processes": [{"path": "true"}]},
        "www.far.test": {"network_node_id": 1, "processes": [lost, {"path": "hostname"}]},
        "c": {"network_node_id": 2, "ip_addr": address, "processes": [{"path": "true"}]},
    }
    graph = {"type": "gml", "inline": f"graph [ directed 1 {nodes} {edges} ]"}
    network = {"use_shortest_path": False, "graph": graph}
    hosts = {name: it | rates for name, it in hosts.items()}
    convert(lab, json.dumps({"general": {"stop_time": 9}, "network": network, "hosts": hosts}))
    result = lab.run(imported(lab), "--checkpoint-at", "20ms")
    trips = [least_round_trip(result.output("a", it)) for it in ["ping", "ping-2", "ping-3"]]
    assert trips == pytest.approx([100 + back, 20, 8], abs=0.3)
    assert result.output("www-far-test", "hostname") == "www.far.test\n"
    resumed = lab.netlapse("resume", result.out, "--out", "again.out", out="again.out")
    assert resumed.digest == result.digest


def test_shadow_loses_only_packets_with_a_payload(lab):
    serve = "import socket; s = socket.create_server(('', 80)); s.accept()[0].recv(1); exit(1)"
    call = (
        "import socket, time; s = socket.create_connection(('a', 80)); s.send(b'x'); time.sleep(5)"
    )
    convert(
        lab,
        f"""
        general: {{stop_time: 9}}
        network:
          graph:
            type: gml
            inline: >
              graph [ node [ id 0 host_bandwidth_up "1 Gbit" host_bandwidth_down "1 Gbit" ]
              edge [ source 0 target 0 latency "10 ms" packet_loss 1.0 ] ]
        hosts:
          a:
            network_node_id: 0
            processes: [{{path: python3, args: [-c, "{serve}"], expected_final_state: running}}]
          b:
            network_node_id: 0
            processes: [{{path: python3, args: [-c, "{call}"], start_time: 1}}]
        """,
    )
    ended = lab.run(imported(lab)).process("b", "python3")["ended_seconds"]
    assert ended == pytest.approx(6.04, abs=0.02)


def test_shadows_expectations_hold_and_fail_as_there(lab):
    (lab.folder / "template/hosts/a").mkdir(parents=True)
    (lab.folder / "template/hosts/a/own").write_text("own ")
    (lab.folder / "template/common").write_text("common ")
    (lab.folder / "show").write_text("#!/bin/sh\ncat own ../../common; echo $X; exit 3\n")
    (lab.folder / "show").chmod(0o755)
    convert(
        lab,
        """
        general: {stop_time: 10, template_directory: template, data_directory: deep/data}
        network: {graph: {type: 1_gbit_switch}}
        hosts:
          a:
            network_node_id: 0
            processes:
            - {path: ./show, environment: {X: "no"}, expected_final_state: {exited: 3}}
            - {path: sleep, args: "9", shutdown_time: 2, expected_final_state: {signaled: 15}}
            - path: sleep
              args: "9"
              start_time: 1
              shutdown_time: 3500 ms
              shutdown_signal: SIGINT
              expected_final_state: {signaled: SIGINT}
            - {path: "true", expected_final_state: running}
            - {path: sleep, args: "9", shutdown_time: 2}
        """,
    )
    result = lab.run(imported(lab), status=1)
    assert [it["name"] for it in result.summary["processes"] if not it["ok"]] == ["true", "sleep-3"]
    assert result.output("a", "show") == "own common no\n"
    assert result.process("a", "sleep-2")["ended_seconds"] == pytest.approx(3.5, abs=0.1)


def test_a_lab_runs_with_its_names_files_and_commands(lab):
    (lab.folder / "pc_1.txt").write_text("hello\n")
    notes = convert(lab, LAB, env={"WHO": "caller", "TAG": ""}).stderr
    output = lab.run(imported(lab)).output("pc-1", "exec")
    assert output.startswith("default kind caller\nhello\n")
    assert re.findall(r"bytes from \D*(?:2 \()?([\d.]+)", output) == [
        "192.168.1.2",
        "10.9.0.2",
        "172.20.20.2",
    ]
    for note in ["`nokia_srlinux` cannot run", "`ports`", "nowhere: pc2:eth1", "alpine_3.tar"]:
        assert note in notes


ADVERTISE = """\
import socket, struct
s = socket.socket(socket.AF_INET6, socket.SOCK_RAW, socket.IPPROTO_ICMPV6)
s.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_MULTICAST_HOPS, 255)
place = socket.if_nametoindex("br0")
group = socket.inet_pton(socket.AF_INET6, "ff02::2") + struct.pack("I", place)
s.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_JOIN_GROUP, group)
while s.recv(999)[0] != 133:
    pass
message = struct.pack("!BBHBBHIIBBBBIII", 134, 0, 0, 64, 0, 0, 0, 0, 3, 4, 64, 0xC0, 99, 99, 0)
s.sendto(message + socket.inet_pton(socket.AF_INET6, "2001:db8::"), ("ff02::1", 0, 0, place))
"""


def test_a_labs_nodes_start_as_its_containers_do(lab):
    (lab.folder / "advertise.py").write_text(ADVERTISE)
    (lab.folder / "pc.env").write_text('export A="two words" # a note\n')
    convert(
        lab,
        """
        name: t
        topology:
          defaults: {kind: Linux}
          nodes:
            sw: {exec: [ip addr add 10.0.0.1/24 dev br0, python3 advertise.py]}
            br0|sw: {kind: bridge, network-mode: "container:sw"}
            pc:
              labels: {my.role: end}
              env-files: [pc.env]
              exec:
                - exit 1
                - A=1
                - printenv A CLAB_INTFS CLAB_LABEL_MY_ROLE CLAB_LABEL_CLAB_NODE_LONGNAME
                - printenv A CLAB_INTFS CLAB_LABEL_MY_ROLE CLAB_LABEL_CLAB_NODE_LONGNAME
                - ip addr add 10.0.0.2/24 dev eth1
                - sleep 15
                - sh -c "ip route show default; ip -6 route show default; ip -br addr show eth1"
                - ping -c 1 10.0.0.1
                - ping -c 1 172.20.20.1
                - ping -6 -c 1 sw
          links:
            - endpoints: ["pc:eth1", "br0|sw:port"]
        """,
    )
    output = lab.run(imported(lab)).output("pc", "exec")
    assert output.startswith("two words\n1\nend\nclab-t-pc\ndefault via 172.20.20.1 ")
    assert "default via 3fff:172:20:20::1 " in output and " 2001:db8::" in output
    assert output.count(" 1 received") == 3 and "(3fff:172:20:20::2)" in output


def test_without_out_the_scenario_is_all_of_standard_output(lab):
    convert(lab, GML)
    assert lab.netlapse("import", "input").stdout == imported(lab).read_text()


def test_out_replaces_no_other_file(lab):
    imported(lab).write_text("hosts: [mine]\n")
    assert "no earlier import" in convert(lab, GML, status=2).stderr
    assert imported(lab).read_text() == "hosts: [mine]\n"


INLINE = "\n    type: gml\n    inline: |\n      graph [\n        node [ id 0 ] edge [ ]\n      ]"
MISTAKES = [
    ("hosts: [a]", "cannot tell what input is"),
    (GML.replace("target 1 ", "target 9 "), "input:7: this edge's target `9` is no node"),
    (GML.replace("179.5", "east"), "input:3: expected degrees for `Longitude`"),
    (GML.replace("id 3", "id 2"), "input:6: a second node"),
    (GML.replace("Middle", "Genève").encode("latin-1"), "line 4: this is not UTF-8 text"),
    (GML[:-3], "input:1: this `graph [` is never closed"),
    (GRAPHML.replace('<node id="7"/>', "<node id=7/>"), "input:10: bad XML"),
    (SHADOW.replace("1m", "1 day"), "input:1:22"),
    (SHADOW.replace("id: 0", "id: 4"), "the graph has no node 4"),
    (SHADOW.replace("{graph: {type: 1_gbit_switch}}", f"\n  graph:{INLINE}"), "input:7: this edge"),
    (LAB.replace("pc2:lan", "pc3:lan"), "did you mean `pc2`"),
    (LAB.replace("pc2:lan", "pc2:eth1"), "`pc2:eth1` is on two links"),
    (LAB.replace("-s 9000", "-s {{ add 1 1 }}"), "input:18: this is a Go template"),
    (LAB + "{{- if .more }}\n", "input:32: this is a Go template"),
]


@pytest.mark.parametrize(("content", "message"), MISTAKES, ids=[it for _, it in MISTAKES])
def test_a_mistake_is_named(lab, content, message):
    assert message in convert(lab, content, status=2).stderr
    assert not imported(lab).exists()


def test_a_flag_for_another_format_is_refused(lab):
    assert "--hosts does not apply" in convert(lab, SHADOW, "--hosts", "1", status=2).stderr
