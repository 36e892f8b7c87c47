"""Every genome on its own."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from evospike import pareto
from evospike.checks import Array
from evospike.genome import Genome
from evospike.lineups import Lineup, Lineups
from evospike.schedules.schedule import Judge, Schedule
from evospike.state import state

_FRONT_SIZE = 128


@dataclass
class Solo(Schedule):
    """A genome's fitness is the `team_score` of `[genome]`.

    Attributes:
        front: With several objectives, the validated genomes that no other dominates.
        front_scores: Theirs: (genomes, objectives).
        reference: The point that the hypervolume is measured from, fixed at the first check.
    """

    front: list[Genome] = state([])
    front_scores: Array = state()
    reference: Array = state()

    def prepare(self, players: int, population_size: int) -> int:
        if players != 1:
            raise ValueError(f"Solo cannot play a game of {players}; use Competitive or Teams")
        return 1

    def fitness(
        self, populations: Sequence[Sequence[Genome]], judge: Judge, rng: np.random.Generator
    ) -> list[Array]:
        return [judge.teams(Lineups(populations))[0]]

    def validate(self, candidates: Sequence[Lineup], judge: Judge) -> float:
        """With several objectives, the validation score is the front's hypervolume."""
        if len(judge.signs) == 1:
            return self._keep_best(candidates, judge)
        scores, _ = judge.teams(candidates)
        genomes = [genome.copy() for (genome,) in candidates] + self.front
        if self.front:
            scores = np.concatenate([scores, self.front_scores])
        else:
            self.reference = pareto.reference_point(scores)
        rows = pareto.non_dominated(scores)
        rows = (
            rows[pareto.spread_out(scores[rows], _FRONT_SIZE)] if len(rows) > _FRONT_SIZE else rows
        )
        self.front, self.front_scores = [genomes[row] for row in rows], scores[rows]
        self.best_team, self.best_scores = self.front[:1], tuple(self.front_scores[0].tolist())
        return pareto.hypervolume(self.front_scores, self.reference)
