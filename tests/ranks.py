"""Runs netlapse-mpi through mpirun."""

import itertools
import subprocess
from pathlib import Path

import pytest

from tests.support import NETLAPSE, PROGRAMS, Running, require

NETLAPSE_MPI = NETLAPSE.with_name("netlapse-mpi")
MPIRUN = ["mpirun", "--oversubscribe", "--bind-to", "none"]
ENVIRONMENT = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    # For Open MPI 4. Version 5 ignores this form, and would refuse loopback.
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    # Containers often forbid it. Open MPI 5 has the second name.
    "OMPI_MCA_btl_vader_single_copy_mechanism": "none",
    "OMPI_MCA_smsc": "^cma",
}
# Whatever is left in these ends with them.
NAMESPACES = ["unshare", "--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child"]

_NUMBERS = itertools.count(1)


def launch(lab, command, out):
    require("mpirun")
    if not NETLAPSE_MPI.is_file():
        pytest.fail(f"{NETLAPSE_MPI} does not exist; run `make setup-test build`", False)
    # Open MPI's own files go there too, so that two jobs never race to make one folder.
    scratch = lab.folder.with_name(f"{lab.folder.name}-scratch{next(_NUMBERS)}")
    scratch.mkdir()
    running = Running(
        command, lab.folder, lab.folder / out, {**ENVIRONMENT, "TMPDIR": str(scratch)}
    )
    running.scratch = scratch
    return lab.adopt(running)


def start(lab, ranks, *arguments, out=None, launcher=(*MPIRUN, "-np")):
    """Starts `netlapse-mpi ARGUMENTS`, by default with an output folder of its own."""
    out = out or f"ranks{next(_NUMBERS)}.out"
    return launch(lab, [*launcher, ranks, NETLAPSE_MPI, *arguments, "--out", out], out)


def spread(lab, ranks, *arguments, status=0, **options):
    running = start(lab, ranks, *arguments, **options)
    result = running.finish(status)
    if status == 0:
        assert list(running.scratch.glob("netlapse-*")) == []
    return result


def cluster(lab):
    """A `launcher` whose ranks are in network namespaces, and have no output folder in common."""
    require("unshare", "nsenter", "ip")
    tried = subprocess.run([*NAMESPACES, "true"], capture_output=True, text=True)
    if tried.returncode:
        pytest.skip(f"this machine allows no namespaces: {tried.stderr}")
    (lab.folder / "private").mkdir(exist_ok=True)
    return [*NAMESPACES, PROGRAMS / "cluster"]


def places(**ranks):
    return [f"--place={name}={rank}" for name, rank in ranks.items()]


def descendants(pid):
    """Each process below one, with its name."""
    found = {}
    for children in Path(f"/proc/{pid}/task").glob("*/children"):
        try:
            for child in map(int, children.read_text().split()):
                found[child] = Path(f"/proc/{child}/comm").read_text().strip()
                found |= descendants(child)
        except (FileNotFoundError, ProcessLookupError):
            continue
    return found


def rank_of(pid):
    variables = Path(f"/proc/{pid}/environ").read_bytes().split(b"\0")
    ranks = [it.split(b"=")[1] for it in variables if it.startswith(b"OMPI_COMM_WORLD_RANK=")]
    return int(ranks[0]) if ranks else None


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False
