"""The real memory that a session of processes takes."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

_SIZES = re.compile(rb"^(Pss_Anon|Pss_File|RssFile|VmPTE):\s+(\d+) kB", re.MULTILINE)
# The PSS of each mapping of shared memory that is no memfd. An anonymous one is named /dev/zero.
_OTHER_SHARED = re.compile(rb" /dev/(?:zero \(deleted\)|shm/).*?\nPss: +(\d+) kB", re.DOTALL)
_GUEST_RAM = "/memfd:netlapse-ram"


@dataclass(frozen=True)
class Memory:
    """In bytes. The first four parts do not overlap."""

    private: int
    files: int
    shared: int
    page_tables: int
    # File pages again, counted once for every process that maps them.
    files_mapped: int
    guests: int

    @property
    def total(self) -> int:
        return self.private + self.files + self.shared + self.page_tables


def members(session: int) -> Iterator[str]:
    """The numbers of its processes, any of which may have ended since."""
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with suppress(ProcessLookupError):
            if os.getsid(int(pid)) == session:
                yield pid


def measure(session: int) -> Memory:
    sizes: Counter[bytes] = Counter()
    memfds: dict[int, tuple[str, int]] = {}
    for pid in members(session):
        with suppress(ProcessLookupError, FileNotFoundError):
            sizes.update(_sizes(pid))
            memfds.update(_memfds(pid))
    # A memfd's pages take memory whether or not anyone maps them, so its blocks stand in for its
    # share of the PSS.
    allocated = sum(size for _, size in memfds.values())
    return Memory(
        private=sizes[b"Pss_Anon"],
        files=sizes[b"Pss_File"],
        shared=allocated + sizes[b"other shared"],
        page_tables=sizes[b"VmPTE"],
        files_mapped=sizes[b"RssFile"],
        guests=sum(name.startswith(_GUEST_RAM) for name, _ in memfds.values()),
    )


def _sizes(pid: str) -> dict[bytes, int]:
    rollup, status, mappings = (
        Path("/proc", pid, name).read_bytes() for name in ("smaps_rollup", "status", "smaps")
    )
    kibibytes = {name: int(count) for name, count in _SIZES.findall(rollup + status)}
    kibibytes[b"other shared"] = sum(map(int, _OTHER_SHARED.findall(mappings)))
    return {name: count << 10 for name, count in kibibytes.items()}


def _memfds(pid: str) -> dict[int, tuple[str, int]]:
    """The name and allocated bytes of each open memfd, by inode."""
    found = {}
    # The descriptors of a process that is ending become root's.
    with suppress(PermissionError):
        for descriptor in os.listdir(f"/proc/{pid}/fd"):
            path = f"/proc/{pid}/fd/{descriptor}"
            with suppress(FileNotFoundError):
                if (name := os.readlink(path)).startswith("/memfd:"):
                    status = os.stat(path)
                    found[status.st_ino] = (name, status.st_blocks * 512)
    return found
