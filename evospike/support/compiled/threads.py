"""Shares a kernel's jobs among the cores.

Each thread calls the kernel once, and the kernel takes job numbers from a shared counter. So a
slow or late core holds nobody up, and no result depends on which thread made it.

Python handles a signal only between compiled calls. So the caller leaves long work to other
threads and waits; on Ctrl-C it cancels the counter, which kernels look at in their long loops.
"""

import math
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any

import numba
import numpy as np
from numba import types
from numba.extending import intrinsic

from evospike.support.checks import Array
from evospike.support.compiled.jit import inlined

WORK_PER_THREAD = 6_000_000  # In multiply-adds: about what waking a thread costs.
_LONG_WORK = 1e9  # For one thread: about a tenth of a second.
_MARGIN, _CACHE_LINE = 2**15, 64  # In bytes.
CANCELLED = 2**62  # A counter beyond every job.
_is_single: ContextVar[bool] = ContextVar("evospike is single-threaded", default=False)


def thread_count(work: float, per_thread: float = WORK_PER_THREAD) -> int:
    """How many threads that many multiply-adds deserve. `NUMBA_NUM_THREADS` is the most."""
    most = 1 if _is_single.get() else numba.config.NUMBA_NUM_THREADS
    return max(1, int(min(most, work / per_thread)))


@contextmanager
def single_threaded() -> Iterator[None]:
    """For a worker, whose neighbours use the other cores."""
    token = _is_single.set(True)
    try:
        yield
    finally:
        _is_single.reset(token)


def is_long(cost: float, threads: int) -> bool:
    """Whether that many multiply-adds take too long for Ctrl-C to wait."""
    return cost >= threads * _LONG_WORK


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """BLAS rounds differently on more threads, and they would spin against the kernel's."""
    # threadpoolctl's own `limit` describes every library first, which outlasts a small product.
    before = [(library, library.num_threads) for library in _blas_libraries()]
    try:
        for library, _ in before:
            library.set_num_threads(1)
        yield
    finally:
        for library, threads in before:
            library.set_num_threads(threads)


@cache
def _blas_libraries() -> list[Any]:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas").lib_controllers


def share(work: Callable[[Array], None], threads: int, cost: float = 0) -> None:
    """Calls `work(counter)` on up to `threads` threads, and returns when all jobs are done.

    `cost` is the most multiply-adds that all jobs may take. If that is long, signals get through.
    """
    counter, is_short = np.zeros(1, np.int64), not is_long(cost, threads)
    if threads == 1 and is_short:
        return work(counter)
    helpers = []
    try:
        for _ in range(threads - is_short):
            helpers.append(_pool().submit(work, counter))
        if is_short:
            work(counter)
            helpers = [helper for helper in helpers if not helper.cancel()]
        for helper in helpers:
            while not is_short and not wait([helper], timeout=0.1).done:
                pass  # A signal that reached another thread does not end a wait.
            helper.result()
    except BaseException:
        counter[0] = CANCELLED
        wait([helper for helper in helpers if not helper.cancel()])
        raise
    return None


def aligned_zeros(shape: tuple[int, ...], dtype: type, is_apart: bool = False) -> Array:
    """Zeros that begin on a cache line.

    Args:
        is_apart: Whether they lie far from what other threads write. A core fetches many kilobytes
            ahead of what it reads, and would keep taking a near neighbour's memory away.
    """
    size, margin = math.prod(shape) * np.dtype(dtype).itemsize, is_apart * _MARGIN + _CACHE_LINE
    room = np.zeros(size + 2 * margin, np.uint8)
    start = margin - room.__array_interface__["data"][0] % _CACHE_LINE
    return room[start : start + size].view(dtype).reshape(shape)


@inlined
def jobs(counter: Array, count: int) -> Iterator[int]:
    """The jobs that fall to the calling thread."""
    job = _next_job(counter)
    while job < count:
        yield job
        job = _next_job(counter)


@intrinsic
def _next_job(_: Any, counter: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = context.make_array(counter)(context, builder, args[0]).data
        return builder.atomic_rmw("add", address, context.get_constant(types.int64, 1), "monotonic")

    return types.int64(counter), emit


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(numba.config.NUMBA_NUM_THREADS, thread_name_prefix="evospike")


if hasattr(os, "register_at_fork"):  # A forked child inherits the pool but not its threads.
    os.register_at_fork(after_in_child=_pool.cache_clear)
