"""What hooks see while they run: a phase, its cases, and the line-ups that are due."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from itertools import chain, groupby, repeat

import numpy as np

from evospike.checks import Array
from evospike.evaluators.rollout import Batch, Lineup, Rollout
from evospike.genome import Genome, checked_genomes
from evospike.randomness import derive_seed, stream
from evospike.simulation import backend_named
from evospike.tasks import Phase, Task


@dataclass(frozen=True)
class Occasion:
    """Everything that decides the cases and the random numbers of a scoring."""

    phase: Phase = "test"
    seed: int = 0
    generation: int = 0

    def stream(self, purpose: str) -> np.random.Generator:
        return stream(self.seed, f"{self.phase} {purpose}", self.generation)

    def derive_seed(self, purpose: str) -> int:
        return derive_seed(self.seed, f"{self.phase} {purpose}", self.generation)


@dataclass
class Session:
    """The first request for a task's rollout simulates all of `lineups` at once."""

    occasion: Occasion = Occasion()
    backend: str = "kernel"
    lineups: Sequence[Lineup] = ()
    cases: dict[int, tuple[Task, object]] = field(default_factory=dict)  # By the task's id.

    def __post_init__(self) -> None:
        self.lineup: Lineup = ()  # The one whose hook is running.
        self.rng: np.random.Generator | None = None
        self.batches: list[Batch] = []
        self._places: dict[int, dict[object, tuple[Batch, int]]] = {}

    def rollout(self, task: Task, genome: Genome) -> Rollout:
        if task.players == 1:
            return Rollout(*self._place(task, id(genome), (genome,)), 0)
        for seat, member in enumerate(self.lineup):
            if member is genome:
                return self.rollouts(task, self.lineup)[seat]
        raise ValueError(
            f"{type(task).__name__} has {task.players} players, and this genome is not in the "
            "line-up being scored; call rollouts(lineup)"
        )

    def rollouts(self, task: Task, lineup: Lineup) -> list[Rollout]:
        if task.players == 1:
            return [self.rollout(task, genome) for genome in lineup]
        if len(lineup) != task.players:
            raise ValueError(
                f"{type(task).__name__} needs {task.players} players, not {len(lineup)}"
            )
        place = self._place(task, tuple(map(id, lineup)), lineup)
        return [Rollout(*place, seat) for seat in range(task.players)]

    def rewards(self, task: Task) -> Array:
        """Every member's mean reward: (line-ups, members)."""
        self.rollouts(task, self.lineups[0])
        places, (keys, _) = self._places[id(task)], self._plays(task)
        rewards = [batch.mean_rewards[row] for batch, row in map(places.__getitem__, keys)]
        return np.fromiter(chain.from_iterable(rewards), float).reshape(len(self.lineups), -1)

    @contextmanager
    def entered(self) -> Iterator[None]:
        token = current.set(self)
        try:
            yield
        finally:
            current.reset(token)

    def _place(self, task: Task, key: object, lineup: Lineup) -> tuple[Batch, int]:
        places = self._places.get(id(task))
        if places is None:
            places = self._places[id(task)] = self._schedule(task)
        if key in places:
            return places[key]
        # Results come on demand, and a genome from outside may change before they do.
        return self._batch(task, [[genome.copy() for genome in checked_genomes(lineup)]]), 0

    def _plays(self, task: Task) -> tuple[Sequence[object], Sequence[Lineup]]:
        """What the task must play, with keys. A task for one player plays each member."""
        if task.players == 1:
            genomes = list(chain.from_iterable(self.lineups))
            return list(map(id, genomes)), list(zip(genomes))
        fitting = [lineup for lineup in self.lineups if len(lineup) == task.players]
        return [tuple(map(id, lineup)) for lineup in fitting], fitting

    def _schedule(self, task: Task) -> dict[object, tuple[Batch, int]]:
        """One batch for each combination of networks, which plays repeats once."""
        due = dict(zip(*self._plays(task), strict=True))
        places: dict[object, tuple[Batch, int]] = {}
        seats = (
            [id(genome.network) for genome in seat] for seat in zip(*due.values(), strict=True)
        )
        networks = dict(zip(due, zip(*seats, strict=True), strict=True)).__getitem__
        for _, group in groupby(sorted(due, key=networks), networks):
            keys = list(group)
            self.batches.append(batch := self._batch(task, [due[key] for key in keys]))
            places.update(zip(keys, zip(repeat(batch), range(len(keys))), strict=True))
        return places

    def _batch(self, task: Task, lineups: Sequence[Lineup]) -> Batch:
        if id(task) not in self.cases:
            cases = task.cases(self.occasion.phase, self.occasion.stream("cases"))
            self.cases[id(task)] = task, cases  # Holding the task keeps its id from being reused.
        return Batch(task, self.cases[id(task)][1], backend_named(self.backend), lineups)


current: ContextVar[Session | None] = ContextVar("evospike session", default=None)


def seated(lineup: Lineup) -> Lineup:
    """The line-up with a separate object in every seat, so that a clone's seat can be told."""
    if len(set(map(id, lineup))) == len(lineup):
        return lineup
    return [genome._twin() for genome in lineup]
