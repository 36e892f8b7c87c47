"""Guards a folder against a second writer, and a run against an end without saving."""

import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path


@contextmanager
def claim(path: Path, timeout: float = 0) -> Iterator[bool]:
    """Holds the lock file `path` if nobody else does, and says whether it has it."""
    import filelock

    path.parent.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        try:
            stack.enter_context(filelock.FileLock(path).acquire(timeout))
        except filelock.Timeout:
            is_ours = False
        else:
            is_ours = True
        yield is_ours


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Makes the folder and holds its lock, which the system frees however the process ends."""
    with claim(lock := folder / ".lock") as is_ours:
        if not is_ours:
            raise BlockingIOError(
                f"{folder} is in use: another run is writing to it. Wait, or choose another "
                f"folder. If that run was killed, and this file system has no locks, delete {lock}"
            )
        yield


@contextmanager
def exit_on_sigterm() -> Iterator[None]:
    """Turns SIGTERM into `SystemExit`, so that clean-up runs. A user's own handler stays."""
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return

    def leave(number: int, _: object) -> None:
        signal.signal(number, signal.SIG_IGN)  # Batch systems may send it more than once.
        raise SystemExit(128 + number)

    signal.signal(signal.SIGTERM, leave)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
