"""What hooks see while they run: a phase, its cases, and the line-ups that are due."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

import numpy as np

from evospike.evaluators.rollout import Batch, Rollout
from evospike.genome import Genome, checked_genomes
from evospike.lineups import Lineup, Lineups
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
        return self.batch(task, Lineups([[genome.copy()] for genome in checked_genomes(lineup)])), 0

    def _schedule(self, task: Task) -> dict[object, tuple[Batch, int]]:
        """One batch for each combination of networks among the line-ups that fit the task."""
        due: dict[object, Lineup]
        if task.players == 1:
            due = {id(genome): (genome,) for lineup in self.lineups for genome in lineup}
        else:
            due = {tuple(map(id, x)): x for x in self.lineups if len(x) == task.players}
        groups: dict[object, list[object]] = {}
        for key, lineup in due.items():
            networks = (
                id(lineup[0].network) if len(lineup) == 1 else tuple(id(g.network) for g in lineup)
            )
            groups.setdefault(networks, []).append(key)
        places = {}
        for keys in groups.values():
            self.batches.append(batch := self.batch(task, Lineups.of([due[key] for key in keys])))
            places.update({key: (batch, row) for row, key in enumerate(keys)})
        return places

    def batch(self, task: Task, lineups: Lineups) -> Batch:
        if id(task) not in self.cases:
            phase = self.occasion.phase
            phase = "validation" if phase == "test" and not task.has_test_cases else phase
            cases = task.cases(phase, self.occasion.stream("cases"))
            self.cases[id(task)] = task, cases  # Holding the task keeps its id from being reused.
        return Batch(task, self.cases[id(task)][1], backend_named(self.backend), lineups)


current: ContextVar[Session | None] = ContextVar("evospike session", default=None)


def seated(lineup: Lineup) -> Lineup:
    """The line-up with a separate object in every seat, so that a clone's seat can be told."""
    if len(set(map(id, lineup))) == len(lineup):
        return lineup
    return [genome._twin() for genome in lineup]
