"""What hooks see while they run: a phase, its cases, and the results of the line-ups."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from operator import is_
from typing import Any, NamedTuple

import numpy as np

from evospike.backends import Backend, backend_named
from evospike.backends.logs import Request
from evospike.evaluators.batch import Batch
from evospike.evaluators.rollout import Rollout
from evospike.genomes.genome import Genome, checked_genomes
from evospike.genomes.lineups import Lineup, Lineups
from evospike.support.checks import Array
from evospike.support.randomness import derive_seed, generation_stream
from evospike.tasks import Phase, Task

Cases = list[tuple[Task, Any]]  # Each task with its cases. A user's task need not be hashable.

_MOST_LATE_TASKS = 16  # The hooks of one table that may each ask for a task that none before did.


class CaseSeed(NamedTuple):
    """Everything that decides the cases and the random numbers of a scoring.

    Attributes:
        generation: That of the cases, from 0. Validation always has the same ones.
        during: The generation that hooks are told, from 1, unless it is that of training cases.
    """

    phase: Phase = "test"
    seed: int = 0
    generation: int = 0
    during: int | None = None

    @property
    def present_generation(self) -> int:
        if self.during is not None:
            return self.during
        return self.generation + 1 if self.phase == "training" else 0

    def stream(self, purpose: str) -> np.random.Generator:
        return generation_stream(self.seed, f"{self.phase} {purpose}", self.generation)

    def derive_seed(self, purpose: str) -> int:
        return derive_seed(self.seed, f"{self.phase} {purpose}", self.generation)


class SeatResults(NamedTuple):
    """Where one seat's results lie: in a batch, in a row for each line-up, and in a column."""

    batch: Batch
    rows: Array
    column: int
    readers: set[int]  # The line-ups whose hooks have read them.


class HookContext:
    """The first request for a task's rollout simulates all of `lineups` at once.

    Attributes:
        number: The place among `lineups` of the one whose hook is running.
        lineup: Its genomes.
        results: Each task that was asked for, with where each seat's results lie.
        unlisted: By a hook's `number`, the steps of each batch that it got for other line-ups.
        generation_readers: The hooks that have asked which generation it is.
    """

    def __init__(
        self, case_seed: CaseSeed, backend: Backend, cases: Cases, lineups: Lineups | None = None
    ) -> None:
        self.case_seed, self.backend, self.cases, self.lineups = case_seed, backend, cases, lineups
        self.number = 0
        self._request: Request | None = None
        self.lineup: Lineup = ()
        self.rng: np.random.Generator | None = None
        self.results: list[tuple[Task, list[SeatResults]]] = []
        self.unlisted: dict[int, list[Array]] = {}
        self.generation_readers: set[int] = set()
        self._openers: set[int] = set()  # The hooks that were the first to ask for some task.
        self._steps: list[Array] = []  # Those of each batch, which it fills in as it plays.
        self._latest: tuple[Task | None, list[SeatResults]] = (None, [])

    @classmethod
    def outside_runs(cls, task: Task) -> "HookContext":
        """With fixed cases, which are called a test only if evolution cannot have seen them."""
        return cls(
            CaseSeed("test" if task.has_test_cases else "validation"), backend_named("kernel"), []
        )

    def rollout(self, task: Task, genome: Genome) -> Rollout:
        seat = 0
        for member in self.lineup:
            if member is genome:
                if task is not self._latest[0]:
                    self._latest = task, self.results_of(task)
                batch, rows, column, readers = self._latest[1][seat]
                return Rollout(batch, rows.item(self.number), column, readers, self.number)
            seat += 1  # noqa: SIM113 (`enumerate` costs more than the rest of this loop)
        if task.players == 1:
            return self.about([genome]).rollout(task, genome)
        raise ValueError(
            f"{type(task).__name__} has {task.players} players, and this genome is not in the "
            "line-up being scored; call rollouts(lineup)"
        )

    def rollouts(self, task: Task, lineup: Lineup) -> list[Rollout]:
        if task.players == 1:
            return [self.rollout(task, genome) for genome in lineup]
        if self.is_about(lineup, task):
            return [self.rollout(task, genome) for genome in lineup]
        context = self.about(lineup)
        return [context.rollout(task, genome) for genome in context.lineup]

    def is_about(self, lineup: Lineup, task: Task) -> bool:
        """Whether these are the very genomes whose hook is running, or some players of theirs."""
        if len(lineup) < len(self.lineup) == task.players:
            return set(map(id, lineup)) <= set(map(id, self.lineup))
        return len(lineup) == len(self.lineup) and all(map(is_, lineup, self.lineup))

    def about(self, lineup: Lineup) -> "HookContext":
        """A context with the same cases, for a line-up that no schedule has listed."""
        genomes = checked_genomes(lineup)
        # Results come on demand, and a genome from outside may change before they do.
        table = Lineups([[genome.copy()] for genome in genomes])
        context = HookContext(self.case_seed, self.backend, self.cases, table)
        context.lineup, context.rng = seated(genomes), self.rng
        context.generation_readers = self.generation_readers
        context._steps = self.unlisted.setdefault(self.number, [])
        return context

    def steps(self) -> int:
        """All that were simulated for `lineups`, whether or not a hook read their results."""
        total = 0
        for steps in self._steps:
            total += sum(steps.tolist())  # For a population, this is quicker than NumPy's sum.
        return total

    def is_all_read(self) -> bool:
        """Whether hooks have read every result of `lineups`, and have asked for no others."""
        readers = (own.readers for _, seats in self.results for own in seats)
        return not self.unlisted and all(len(own) == len(self.lineups or ()) for own in readers)

    def results_of(self, task: Task) -> list[SeatResults]:
        for known, results in self.results:
            if known is task:
                return results
        self._openers.add(self.number)
        if len(self._openers) > _MOST_LATE_TASKS:
            raise ValueError(
                f"hook after hook asks for another {type(task).__name__}, and each is played by "
                "the whole generation; make your tasks once, and keep them on the evaluator"
            )
        results = self._lay_out(task)
        self.results.append((task, results))
        return results

    def _cases_of(self, task: Task) -> Any:
        for known, cases in self.cases:
            if known is task:
                return cases
        cases = task.cases(self.case_seed.phase, self.case_seed.stream("cases"))
        self.cases.append((task, cases))
        return cases

    def _lay_out(self, task: Task) -> list[SeatResults]:
        """Makes the batches. Alone, a genome plays once however many line-ups it is in."""
        lineups: Any = self.lineups
        cases, drawn_for = self._cases_of(task), self.case_seed[:3]
        batch_of = partial(
            Batch, task, cases, self.backend, drawn_for=drawn_for, request=self._request
        )
        results = {}
        if task.players == 1:
            for pool, seats in lineups.pools():
                members, places = lineups.members(seats)
                batch = batch_of(Lineups([pool], members[:, None]))
                self._steps.append(batch.steps)
                for place, seat in enumerate(seats):  # Iterating an array ends in a costly error.
                    results[seat] = SeatResults(batch, places[:, place], 0, set())
        elif task.players == len(lineups.seats):
            batch, rows = batch_of(lineups), np.arange(len(lineups))
            results = {seat: SeatResults(batch, rows, seat, set()) for seat in range(task.players)}
            self._steps.append(batch.steps)
        else:
            raise ValueError(
                f"{type(task).__name__} needs {task.players} players, not {len(lineups.seats)}"
            )
        return [results[seat] for seat in range(len(results))]

    @contextmanager
    def entered(self) -> Iterator[None]:
        token = current.set(self)
        try:
            yield
        finally:
            current.reset(token)


class _Column(NamedTuple):
    """What stands for a rollout where a hook is given columns."""

    reward: Array


class ColumnContext(HookContext):
    """How a `columnwise` hook sees a context: each seat's number stands for all of its genomes."""

    def __init__(self, context: HookContext, seats: int) -> None:
        super().__init__(context.case_seed, context.backend, context.cases, context.lineups)
        self.lineup: Any = list(range(seats))
        self._request = Request()  # These hooks read only rewards.
        self.results, self._steps = context.results, context._steps

    def rollout(self, task: Task, genome: Any) -> Any:
        batch, rows, column, _ = self.results_of(task)[genome]
        return _Column(batch.mean_rewards[rows, column])


current: ContextVar[HookContext | None] = ContextVar("evospike hook context", default=None)


def seated(lineup: Lineup) -> Lineup:
    """The line-up with a separate object in every seat, so that a clone's seat can be told."""
    if len(set(map(id, lineup))) == len(lineup):
        return lineup
    return [genome._twin() for genome in lineup]
