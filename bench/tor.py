"""A private Tor network, whose clients download a page through it."""

import os
import subprocess
from functools import partial
from ipaddress import IPv4Address
from pathlib import Path

from bench import catalogue
from bench.workload import (
    DATE,
    INDEX,
    NODE,
    NODE_BASE,
    NODE_STEP,
    Failure,
    Group,
    Process,
    Star,
    Workload,
    installed,
)

AUTHORITIES = 3
# By these times the authorities have a consensus with every relay, and then the clients have it.
CLIENTS_AT_MS = 300_000
DOWNLOADS_AT_MS = 360_000
# At most, on either simulator.
DOWNLOADS_TAKE_MS = 16_000

COMMON = """\
TestingTorNetwork 1
DataDirectory data
Log warn stderr
ContactInfo none
ServerDNSDetectHijacking 0
ServerDNSAllowBrokenConfig 1
"""
RELAY = """\
SocksPort 0
ORPort 9001 IPv4Only
AssumeReachable 1
"""
AUTHORITY = """\
DirPort 9030
AuthoritativeDirectory 1
V3AuthoritativeDirectory 1
TestingV3AuthInitialVotingInterval 60
TestingV3AuthInitialVoteDelay 10
TestingV3AuthInitialDistDelay 10
V3AuthVotingInterval 60
V3AuthVoteDelay 10
V3AuthDistDelay 10
TestingDirAuthVoteGuard *
ExitRelay 0
"""
EXIT = "ExitRelay 1\nExitPolicy accept *:*\n"


def network(relays: int, clients: int, fetches: int) -> Workload:
    def tor(name: str, *options: str, at_ms: int = 0) -> Process:
        argv = [installed("tor"), "--defaults-torrc", "./common.torrc", "-f", f"./{name}.torrc"]
        return Process([*argv, *options], at_ms, daemon=True)

    fetch = [*catalogue.curl("server"), "--socks5", "127.0.0.1:9050"]
    downloads = Process(["./spawn", str(fetches), *fetch], DOWNLOADS_AT_MS)
    nodes = range(1, AUTHORITIES + relays + 1)
    groups = [
        Group(NODE, [tor(NODE + INDEX, "--KeyDirectory", f"./{NODE}{INDEX}/keys")], len(nodes)),
        Group("client", [tor("client", at_ms=CLIENTS_AT_MS), downloads], clients),
        Group("server", [catalogue.NGINX]),
    ]
    files = {"client.torrc": "SocksPort 9050\n", **catalogue.SITE}
    for index in nodes:
        role = AUTHORITY if index <= AUTHORITIES else EXIT
        files[f"{NODE}{index}.torrc"] = f"Address {_address(index)}\n{RELAY}{role}"
    totals = {"successes": clients * fetches, **catalogue.fetched(clients * fetches)}
    ends = f"{DOWNLOADS_AT_MS + DOWNLOADS_TAKE_MS} ms"
    return Workload("tor", groups, totals, Star(25), files, partial(_make_keys, nodes), ends)


def _address(index: int) -> IPv4Address:
    return NODE_BASE + NODE_STEP * (index - 1)


def _make_keys(nodes: range, folder: Path) -> None:
    lines = [COMMON]
    for index in nodes:
        home = folder / f"{NODE}{index}"
        options = ["--list-fingerprint", "--DataDirectory", str(home), "--ORPort", "9001"]
        _run(folder, "tor", "--defaults-torrc", os.devnull, "-f", "-", *options)
        if index <= AUTHORITIES:
            lines.append(_authority(home, _address(index)))
    (folder / "common.torrc").write_text("".join(lines))


def _authority(home: Path, address: IPv4Address) -> str:
    """Certifies a relay as one, and returns the line by which all know it."""
    certificate = home / "keys/authority_certificate"
    if not certificate.exists():
        _run(certificate.parent, "tor-gencert", "--create-identity-key", "--passphrase-fd", "0")
    identity = certificate.read_text().split("fingerprint ")[1].split()[0]
    fingerprint = (home / "fingerprint").read_text().split()[1]
    return f"DirAuthority orport=9001 no-v2 v3ident={identity} {address}:9030 {fingerprint}\n"


def _run(folder: Path, program: str, *arguments: str) -> None:
    # Certificates must be valid by the simulated calendar.
    argv = ["faketime", DATE, installed(program), *arguments]
    done = subprocess.run(argv, cwd=folder, input="\n", capture_output=True, text=True, check=False)
    if done.returncode:
        raise Failure(f"{program} failed: {done.stdout}{done.stderr}")
