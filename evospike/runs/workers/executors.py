"""The executor behind each kind of `workers=` value."""

import os
import signal
import sys
import threading
from collections.abc import Collection
from concurrent.futures import Executor, Future, wait
from contextlib import suppress
from numbers import Integral
from os import environ
from typing import Any

from evospike.support.checks import whole

_IDLE_SECONDS = 120  # How long local workers wait for another run.
_GRACE_SECONDS = 0.3  # For the other jobs to end after an error. New workers would take longer.
_THREAD_SETTINGS = ("OMP", "MKL", "OPENBLAS", "BLIS", "NUMBA", "NUMEXPR")


class Borrowed:
    """A user's executor, which is neither restarted nor shut down."""

    can_restart = False

    def __init__(self, executor: Executor) -> None:
        self._executor = executor

    def submit(self, *call: Any) -> Future[Any]:
        return self._executor.submit(*call)

    def size(self) -> int:
        """`Executor` has no public size, but the standard ones and their likes have this."""
        return getattr(self._executor, "_max_workers", None) or os.cpu_count() or 1

    def abandon(self, futures: Collection[Future[Any]]) -> None:
        for future in futures:
            future.cancel()


class Cluster(Borrowed):
    """A Dask client. Its scheduler retries the jobs of a worker that dies."""

    def __init__(self, client: Any) -> None:
        super().__init__(client.get_executor(pure=False))
        self._client = client

    def submit(self, *call: Any) -> Future[Any]:
        import dask.config

        # Dask warns of large arguments, lest they be sent again and again. Ours go once.
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 PB"}):
            return super().submit(*call)

    def size(self) -> int:
        """Asked anew each time, because workers come and go."""
        return max(1, sum(self._client.nthreads().values()))


class Local:
    """loky's processes, which later runs reuse unless something that they inherited changed."""

    can_restart = True

    def __init__(self, count: int) -> None:
        import loky

        self._count = loky.cpu_count() if count == -1 else whole(count, "workers, unless -1,")
        self._inheritance = (os.getcwd(), sys.path[:], _last_edit())
        one_thread = {f"{library}_NUM_THREADS": "1" for library in _THREAD_SETTINGS}
        self._environment = {
            # loky would take a data set, or torch, for a leak, and restart its workers endlessly.
            "LOKY_MAX_MEMORY_LEAK_SIZE": "1e15",
            **environ,
            **one_thread,
            "VECLIB_MAXIMUM_THREADS": "1",
        }

    def submit(self, *call: Any) -> Future[Any]:
        """Starts new processes if the last ones have died."""
        import loky

        self._last = loky.get_reusable_executor(
            self._count,
            timeout=_IDLE_SECONDS,
            initializer=_follow_driver,
            initargs=(os.getpid(), self._inheritance),
            env=self._environment,
        )
        return self._last.submit(*call)

    def size(self) -> int:
        return self._count

    def abandon(self, futures: Collection[Future[Any]]) -> None:
        if wait(futures, timeout=_GRACE_SECONDS).not_done:
            self._last.shutdown(kill_workers=True)


def source_of(workers: Any) -> Borrowed | Local:
    if isinstance(workers, Integral) and not isinstance(workers, bool):
        return Local(int(workers))
    if isinstance(workers, Executor):
        return Borrowed(workers)
    if hasattr(workers, "get_executor"):
        return Cluster(workers)
    raise TypeError(
        "workers must be a number of processes, a Dask Client or a concurrent.futures.Executor, "
        f"not {workers!r}"
    )


def _last_edit() -> float:
    """When a loaded module of the user's last changed: old workers would run its old code."""
    times = [0.0]
    for name, module in list(sys.modules.items()):
        file = getattr(module, "__dict__", {}).get("__file__")
        if file and name != "__main__" and not file.startswith((sys.prefix, sys.base_prefix)):
            with suppress(OSError):
                times.append(os.path.getmtime(file))
    return max(times)


def _follow_driver(driver: int, _inheritance: object) -> None:
    """Leaves Ctrl-C to the driver, and ends the worker when the driver ends, even by SIGKILL."""
    import psutil

    def watch() -> None:
        with suppress(psutil.NoSuchProcess):
            psutil.Process(driver).wait()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
