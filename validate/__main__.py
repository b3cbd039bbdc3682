"""Prints each section as a Markdown table. Exits 1 on a missed target, and 3 on a failed run."""

import argparse
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from validate import (
    atm,
    cpu,
    datacentre,
    epidemic,
    ftp,
    iperf,
    manet,
    models,
    mpi,
    page,
    ping,
    puzzle,
    rover,
    selftests,
    web,
)
from validate.runner import Failure, Runner
from validate.table import Table

SECTIONS: dict[str, Callable[[Runner], Table]] = {
    "ping": ping.table,
    "udp": iperf.udp_table,
    "tcp": iperf.tcp_table,
    "ftp": ftp.table,
    "http": web.table,
    "puzzle": puzzle.table,
    "cpu": cpu.table,
    "relay": mpi.relay_table,
    "stagger": mpi.stagger_table,
    "delay": mpi.delay_table,
    "epidemic": epidemic.table,
    "queue": models.queue_table,
    "bufferbloat": models.bufferbloat_table,
    "rate": datacentre.rate_table,
    "dctcp": datacentre.dctcp_table,
    "incast": datacentre.incast_table,
    "saturation": models.saturation_table,
    "transit": manet.transit_table,
    "calls": manet.calls_table,
    "rover": rover.table,
    "eprca": atm.eprca_table,
    "bursts": atm.bursts_table,
    "erica": atm.erica_table,
    "aal5": atm.goodput_table,
    "selftests": selftests.table,
}


def _section(name: str) -> str:
    if name not in SECTIONS:
        raise argparse.ArgumentTypeError(f"no section `{name}`; there are {', '.join(SECTIONS)}")
    return name


def _run(name: str, write: bool) -> Table:
    start, machine = time.monotonic(), page.machine()
    with tempfile.TemporaryDirectory(prefix="netlapse-validate-") as folder:
        table = SECTIONS[name](Runner(Path(folder)))
    took = time.monotonic() - start
    text = f"{table}\n\n`make validate ARGS={name}`, {took:.0f} s. {machine}."
    print(f"## {name}\n\n{text}\n", flush=True)
    if write:
        page.PAGE.write_text(page.replace_section(page.PAGE.read_text(), name, text))
    return table


def main() -> int:
    parser = argparse.ArgumentParser("python3 -m validate", description=__doc__)
    parser.add_argument(
        "sections", nargs="*", type=_section, help=f"any of {', '.join(SECTIONS)}; all by default"
    )
    parser.add_argument("--write", action="store_true", help="also update docs/validation.md")
    arguments = parser.parse_args()

    verdicts, failed = [], []
    for name in arguments.sections or SECTIONS:
        try:
            verdicts += [check.passed for check in _run(name, arguments.write).checks()]
        except Failure as failure:
            print(f"error: {name}: {failure}\n", file=sys.stderr)
            failed.append(name)
    print(f"{sum(verdicts)} of {len(verdicts)} targets met.")
    if failed:
        print(f"Not measured: {', '.join(failed)}.")
    return 3 if failed else 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
