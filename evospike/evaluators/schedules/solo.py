"""Every genome on its own."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from evospike.evaluators.schedules.schedule import Schedule
from evospike.evaluators.scorer import Scorer
from evospike.genomes.genome import Genome
from evospike.genomes.lineups import Lineup, Lineups
from evospike.support.checks import Array


@dataclass
class Solo(Schedule):
    """Scores every genome on its own: its fitness is the `team_score` of `[genome]`.

    It is the default for a single-player task. `evolve` raises `ValueError` if the task has several
    players.
    """

    def prepare(self, players: int, population_size: int) -> int:
        if players != 1:
            raise ValueError(f"Solo cannot play a game of {players}; use Competitive or Teams")
        return 1

    def fitness(
        self, populations: Sequence[Sequence[Genome]], scorer: Scorer, rng: np.random.Generator
    ) -> list[Array]:
        return [scorer.teams(Lineups(populations))[0]]

    def validate(self, candidates: Sequence[Lineup], scorer: Scorer) -> float:
        """Keeps the best candidate, and gives its score or the front's hypervolume."""
        return self._keep_best(candidates, scorer)
