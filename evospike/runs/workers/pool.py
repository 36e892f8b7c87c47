"""Jobs on any kind of workers, with data that travels once and retries when a worker dies."""

import pickle
import secrets
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, wait
from contextlib import contextmanager
from itertools import count
from typing import Any, Protocol, TypeVar

from evospike.runs.workers import parcels
from evospike.runs.workers.executors import source_of

Job = TypeVar("Job")
Result = TypeVar("Result")

_ATTEMPTS = 3


class DaskClient(Protocol):
    def get_executor(self, **options: Any) -> Any: ...


Workers = int | Executor | DaskClient


class WorkerError(RuntimeError):
    """Workers died, and retrying did not help or was not possible.

    Local processes try a share of the work three times. An `Executor` of your own cannot be
    restarted, so the first death that breaks it raises this. A Dask scheduler does its own
    retrying.
    """


class Pool:
    """Calls `function(shared, job)` on workers. It needs no closing.

    Args:
        workers: A number of local processes (-1 for one a core), a Dask client or an executor.
        shared: What all jobs need. It is copied now, and sent to a worker when that first asks.

    Attributes:
        traffic: The bytes so far of `"shared"` data, `"jobs"` and `"results"`.
    """

    def __init__(self, workers: Workers, shared: Any = None) -> None:
        self._source = source_of(workers)
        self._key, self._tickets = secrets.token_hex(16), count()
        self.traffic: Counter[str] = Counter()
        try:
            self._shared = parcels.pack_shared(shared)
        except (pickle.PicklingError, TypeError) as error:
            raise TypeError(
                f"the evaluator cannot be sent to workers: {error}. Open files, locks and "
                "connections on first use, or leave them out in __getstate__"
            ) from error

    @property
    def size(self) -> int:
        """How many jobs can run at once."""
        return self._source.size()

    @contextmanager
    def started(
        self, function: Callable[[Any, Job], object], job: Job
    ) -> Iterator[Callable[[], bool]]:
        """Gives the job to as many workers as there are, without waiting, until the block ends.

        Yields:
            A function that tells whether all have done it, and raises the job's error.
        """
        futures = [self._submit((function, job), with_shared=True) for _ in range(self.size)]

        def is_done() -> bool:
            while futures and futures[-1].done():
                self._opened(futures.pop().result())
            return not futures

        try:
            yield is_done
        finally:
            self._source.abandon(futures)

    def map(
        self,
        function: Callable[[Any, Job], Result],
        jobs: Sequence[Job],
        at_once: int | None = None,
    ) -> list[Result]:
        """Each job's result, in order."""
        results = dict(self.completed(function, jobs, at_once))
        return [results[index] for index in range(len(jobs))]

    def completed(
        self,
        function: Callable[[Any, Job], Result],
        jobs: Sequence[Job],
        at_once: int | None = None,
    ) -> Iterator[tuple[int, Result]]:
        """Each job's index and result as it ends. A job's error is raised, and stops the others.

        By default `size` jobs are out `at_once`. So a job that a worker sends back for want of the
        shared data returns to that worker, the only idle one.
        """
        waiting = deque((index, False) for index in range(len(jobs)))
        running: dict[Future[bytes | None], int] = {}
        deaths: Counter[int] = Counter()
        try:
            while waiting or running:
                room = (at_once or self.size) - len(running)
                for _ in range(min(room, len(waiting))):
                    index, with_shared = waiting.popleft()
                    running[self._submit((function, jobs[index]), with_shared)] = index
                # The timeout lets in workers that have joined, and Ctrl-C on Windows.
                for future in wait(running, timeout=1, return_when=FIRST_COMPLETED).done:
                    index = running.pop(future)
                    if isinstance(future.exception(), BrokenExecutor):
                        deaths[index] += 1
                        self._refuse_retry(deaths[index], future.exception())
                        waiting.appendleft((index, False))
                    elif (answer := future.result()) is None:
                        waiting.appendleft((index, True))
                    else:
                        yield index, self._opened(answer)
        finally:
            self._source.abandon(running)

    def _submit(self, job: object, with_shared: bool) -> Future[Any]:
        parcel, shared = parcels.dumps(job), self._shared if with_shared else None
        self.traffic.update(jobs=len(parcel), shared=len(shared or b""))
        try:
            return self._source.submit(
                parcels.serve, self._key, shared, parcel, next(self._tickets)
            )
        except BrokenExecutor as error:
            failed: Future[bytes | None] = Future()
            failed.set_exception(error)
            return failed

    def _opened(self, answer: bytes) -> Any:
        self.traffic.update(results=len(answer))
        result = pickle.loads(answer)
        if isinstance(result, parcels.PackedError):
            raise result.error()
        return result

    def _refuse_retry(self, deaths: int, cause: BaseException | None) -> None:
        if not self._source.can_restart:
            raise WorkerError(
                "a worker died and broke its executor, which only its owner can restart; with "
                "workers=N or a Dask Client, its share is retried"
            ) from cause
        if deaths == _ATTEMPTS:
            raise WorkerError(
                f"a worker died in each of {_ATTEMPTS} attempts at one share of the work; the "
                "evaluator may crash its process or run out of memory"
            ) from cause
