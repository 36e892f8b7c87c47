"""Every genome on its own."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from evospike.checks import Array
from evospike.genome import Genome
from evospike.schedules.schedule import Judge, Lineup, Schedule


@dataclass
class Solo(Schedule):
    """A genome's fitness is the `team_score` of `[genome]`."""

    def prepare(self, players: int, population_size: int) -> int:
        if players != 1:
            raise ValueError(f"Solo cannot play a game of {players}; use Competitive or Teams")
        return 1

    def fitness(
        self, populations: Sequence[Sequence[Genome]], judge: Judge, rng: np.random.Generator
    ) -> list[Array]:
        return [judge.teams([(genome,) for genome in populations[0]])[0]]

    def validate(self, candidates: Sequence[Lineup], judge: Judge) -> float:
        return self._keep_best(candidates, judge)
