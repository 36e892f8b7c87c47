"""How jobs share a study's folder: by locks, which the system frees however a process ends."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from evospike.runs.storage.guards import claim

_LONGEST_TURN = 300  # Seconds. A turn is short, but a whole array may be queueing.


@contextmanager
def turn(folder: Path) -> Iterator[None]:
    """Waits until no other job has its turn at writing in this folder."""
    with claim(folder / ".lock", _LONGEST_TURN) as is_ours:
        if not is_ours:
            raise BlockingIOError(
                f"{folder} stays locked by another process. If that was killed, and this file "
                f"system has no locks, delete {folder / '.lock'}"
            )
        yield


@contextmanager
def presence(folder: Path) -> Iterator[None]:
    """Shows other jobs that this one is at work. Enter it during a `turn`."""
    path = folder / f".job-{secrets.token_hex(8)}.lock"
    try:
        with claim(path):
            yield
    finally:
        path.unlink(missing_ok=True)


def has_jobs(folder: Path) -> bool:
    """Whether any job is at work. Call it during a `turn`: it clears up after killed ones."""
    for path in list(folder.glob(".job-*.lock")):
        with claim(path) as is_ours:
            if not is_ours:
                return True
        path.unlink(missing_ok=True)
    return False
