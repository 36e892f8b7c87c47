"""How much more memory this process may take."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

_MEMBERSHIPS, _CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# By the controller's name in a membership: the files of the limit and the usage, and the prefix
# of the statistics that include child groups. Version 2 of cgroups names no controller.
_CGROUP_FILES = {
    "": ("memory.max", "memory.current", ""),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
}


def free_memory() -> tuple[int, str]:
    """The bytes that are left under the tightest cap, and a phrase that names that cap."""
    caps = [(psutil.virtual_memory().available, "on this machine")]
    if psutil.LINUX:
        caps += [*_under_ulimits(), *_under_cgroups()]
    free, where = min(caps)
    return max(free, 0), where


def _under_ulimits() -> Iterator[tuple[int, str]]:
    process = psutil.Process()
    used = process.memory_info()
    for kind, size, flag in (
        (psutil.RLIMIT_AS, used.vms, "v"),
        (psutil.RLIMIT_DATA, used.data, "d"),
    ):
        if (limit := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
            yield limit - size, f"under ulimit -{flag}"


def _under_cgroups() -> Iterator[tuple[int, str]]:
    """A cap on any enclosing group counts: batch systems cap the job, and run a step within it."""
    for line in _MEMBERSHIPS.read_text().splitlines() if _MEMBERSHIPS.exists() else []:
        _, controller, group = line.split(":", 2)
        if controller not in _CGROUP_FILES:
            continue
        limit, usage, prefix = _CGROUP_FILES[controller]
        own = Path(group.lstrip("/"))
        for folder in (_CGROUPS / controller / part for part in (own, *own.parents)):
            # A container sees only some of the groups, and one without a cap says "max".
            with suppress(OSError, ValueError):
                free = int((folder / limit).read_text()) - int((folder / usage).read_text())
                yield free + _cached(folder, prefix), "under the cap of this container or job"


def _cached(folder: Path, prefix: str) -> int:
    """The bytes of a group's cached files, which count as used but give way when room is short."""
    with suppress(OSError):
        rows = map(str.split, (folder / "memory.stat").read_text().splitlines())
        names = (f"{prefix}active_file", f"{prefix}inactive_file")
        return sum(int(row[1]) for row in rows if row[0] in names)
    return 0
