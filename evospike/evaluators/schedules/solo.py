"""Every genome on its own."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from evospike.evaluators.schedules.schedule import Schedule
from evospike.evaluators.scorer import Scorer
from evospike.genomes.genome import Genome
from evospike.genomes.lineups import Lineup, Lineups
from evospike.support import pareto
from evospike.support.checks import Array
from evospike.support.settings import state

_FRONT_SIZE = 128


@dataclass
class Solo(Schedule):
    """A genome's fitness is the `team_score` of `[genome]`.

    Attributes:
        front: With several objectives, the validated genomes that no other dominates.
        front_scores: Theirs: (genomes, objectives).
        reference: The point that the hypervolume is measured from. It lies beyond the whole front.
    """

    front: list[Genome] = state([])
    front_scores: Array = state()
    reference: Array | None = state()

    def prepare(self, players: int, population_size: int) -> int:
        if players != 1:
            raise ValueError(f"Solo cannot play a game of {players}; use Competitive or Teams")
        return 1

    def fitness(
        self, populations: Sequence[Sequence[Genome]], scorer: Scorer, rng: np.random.Generator
    ) -> list[Array]:
        return [scorer.teams(Lineups(populations))[0]]

    def validate(self, candidates: Sequence[Lineup], scorer: Scorer) -> float:
        """With several objectives, the validation score is the front's hypervolume."""
        if len(scorer.signs) == 1:
            return self._keep_best(candidates, scorer)
        scores, _ = scorer.teams(candidates)
        genomes = [genome.copy() for (genome,) in candidates] + self.front
        self._keep_front(
            genomes, np.concatenate([scores, self.front_scores]) if self.front else scores
        )
        return self.record

    def rescore(self, scorer: Scorer) -> None:
        if not self.front:
            super().rescore(scorer)
            return
        scores, _ = scorer.teams(Lineups([self.front]))
        if not np.array_equal(scores, self.front_scores):
            self.reference = None
            self._keep_front(self.front, scores)

    @property
    def record(self) -> float:
        if not self.front:
            return super().record
        reference = pareto.reference_point(self.front_scores, self.reference)
        return pareto.hypervolume(self.front_scores, reference)

    def _keep_front(self, genomes: list[Genome], scores: Array) -> None:
        rows = pareto.non_dominated(scores)
        if len(rows) > _FRONT_SIZE:
            rows = rows[pareto.spread_out(scores[rows], _FRONT_SIZE)]
        self.front, self.front_scores = [genomes[row] for row in rows], scores[rows]
        self.best_team, self.best_scores = self.front[:1], tuple(self.front_scores[0].tolist())
        self.reference = pareto.reference_point(self.front_scores, self.reference)
