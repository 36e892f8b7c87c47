"""Plays Python environments on all cores, once that pays. Hooks stay in the driver.

It is only ever a shortcut. Whatever goes wrong on a worker, the driver plays the episodes itself,
and any error that is the environment's own is then raised as usual.
"""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import numpy as np

from evospike.backends import backend_named
from evospike.backends.logs import Request
from evospike.evaluators import TaskEvaluator
from evospike.evaluators.batch import Batch, Outcome, Played, outcome_of
from evospike.evaluators.state.snapshots import EvaluatorState, changed
from evospike.genomes.lineups import Lineups
from evospike.runs.workers.carrying import Changes, Receiver, Sender
from evospike.runs.workers.pool import Pool
from evospike.support.compiled.threads import thread_count
from evospike.tasks import Task
from evospike.tasks.environments.task import EnvironmentTask

_START_SECONDS = 1.0  # Of play before workers start, which takes them about as long.
_PART_SECONDS = 0.01  # The least work that is worth a worker's round trip.


class Part(NamedTuple):
    """Some of a batch's episodes, and the seed of a trial episode if one is wanted."""

    changes: Changes
    lineups: Lineups
    cases: list[int]
    trial: int | None
    drawn_for: tuple[str, int, int]
    request: Request


class Answer(NamedTuple):
    played: Played
    seconds: float
    trial: object
    has_changed_state: bool


@contextmanager
def all_cores(task: Task, may_change: bool) -> Iterator[None]:
    """Within the block, the task's batches are shared among the cores where they can be.

    Args:
        may_change: Whether a user's code runs between batches, and so might alter the environment.
    """
    can_share = isinstance(task, EnvironmentTask) and task.can_be_shared
    with ExitStack() as stack:
        play = Cores(task, may_change, stack).outcome if can_share else Batch.play
        stack.callback(outcome_of.reset, outcome_of.set(play))
        yield


class Cores:
    """Plays one task's batches: here at first, and then on a worker for each core."""

    def __init__(self, task: Any, may_change: bool, stack: ExitStack) -> None:
        self._task, self._may_change, self._stack = task, may_change, stack
        self._cores = thread_count(math.inf)
        self._spent, self._episode_seconds = 0.0, 0.0
        self._is_ready: Callable[[], bool] | None = None
        self._is_tried = False

    def outcome(self, batch: Batch) -> Outcome:
        is_ours = batch.task is self._task and batch.backend is backend_named("kernel")
        if not is_ours or self._cores == 1:
            return batch.play()
        sizes = len(batch.lineups), len(batch.cases)
        worthwhile = int(math.prod(sizes) * self._episode_seconds / _PART_SECONDS)
        count = min(self._cores, max(sizes), worthwhile)
        if count > 1 and self._spent >= _START_SECONDS:
            try:
                if self._is_ready is None:
                    self._start(min(self._cores, max(sizes)))
                elif self._is_ready():
                    return batch.adopt(self._shared(batch, count))
            except Exception:
                self._cores = 1
        began = time.perf_counter()
        outcome = batch.play()
        self._spent += (seconds := time.perf_counter() - began)
        self._episode_seconds = seconds / math.prod(sizes)
        return outcome

    def _start(self, count: int) -> None:
        self._cores, self._sender = count, Sender(EvaluatorState(TaskEvaluator(self._task)))
        self._pool = Pool(count, Receiver(self._sender.state.evaluator, self._sender.imported))
        # An environment may wait for ever on a worker, so it must first be seen to play there.
        self._is_ready = self._stack.enter_context(self._pool.started(_try_out, None))

    def _shared(self, batch: Batch, count: int) -> Played:
        """Raises unless the workers' environments behave as the driver's, and leave no trace."""
        lineups, cases = batch.lineups, batch.cases
        trial = cases[0] if self._may_change or not self._is_tried else None
        changes = self._sender.changes(self._sender.state.snapshot())
        rest = trial, batch.drawn_for, batch.request
        # Imperfections go by a case's place in its batch.
        if by_cases := len(cases) > len(lineups) and not self._task.imperfections:
            everyone, shares = lineups.take(slice(None)), np.array_split(cases, count)
            parts = [Part(changes, everyone, type(cases)(own.tolist()), *rest) for own in shares]
        else:
            shares = np.array_split(np.arange(len(lineups)), min(count, len(lineups)))
            parts = [Part(changes, lineups.take(own), cases, *rest) for own in shares]
        answers = self._pool.map(_play, parts)
        if any(answer.has_changed_state for answer in answers):
            raise RuntimeError("playing changes variables, which the driver would not see")
        if trial is not None:
            self._is_tried, wanted = True, self._task.trial(trial)
            if any(answer.trial != wanted for answer in answers):
                raise RuntimeError("the environment is another on a worker")
        seconds = sum(answer.seconds for answer in answers)
        self._episode_seconds = seconds / (len(lineups) * len(cases))
        return Played.joined([answer.played for answer in answers], by_cases)


def _try_out(receiver: Receiver, _: None) -> None:
    task: Any = receiver.receive({}).evaluator.task
    task.trial(0)


def _play(receiver: Receiver, part: Part) -> Answer:
    state, task = receiver.receive(part.changes), receiver.evaluator.task
    assert isinstance(task, EnvironmentTask)
    before, began = state.snapshot(), time.perf_counter()
    kernel = backend_named("kernel")
    played = Batch(task, part.cases, kernel, part.lineups, part.drawn_for, part.request).played()
    seconds = time.perf_counter() - began
    trial = None if part.trial is None else task.trial(part.trial)
    return Answer(played, seconds, trial, bool(changed(before, state.snapshot())))
