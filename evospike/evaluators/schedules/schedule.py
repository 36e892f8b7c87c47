"""What a schedule does: it says who meets whom, who gets the credit, and who is best."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from evospike.evaluators.scorer import Scorer
from evospike.genomes.genome import Genome
from evospike.genomes.lineups import Lineup
from evospike.support.checks import Array
from evospike.support.settings import Settings, state


@dataclass
class Schedule(Settings, ABC):
    """The base of schedules. `evolve` works on a copy, which holds the run's state.

    Attributes:
        best_team: The line-up that validation has chosen so far.
        best_scores: Its validation score on each objective.
        peak_team: On few validation samples, the line-up that scored highest, perhaps by luck.
        peak_score: Its score.
        estimate: The fields of `Run.estimate`, once a run on a data set has ended.
        against_random: The fields of `Run.against_random`, once a run between rivals has ended.
    """

    best_team: list[Genome] = state([])
    best_scores: tuple[float, ...] = state(())
    peak_team: list[Genome] = state([])
    peak_score: float = state(0.0)
    estimate: tuple[Any, ...] = state(())
    against_random: tuple[Any, ...] = state(())

    @abstractmethod
    def prepare(self, players: int, population_size: int) -> int:
        """Checks that the schedule fits, and gives the number of populations to evolve."""

    @abstractmethod
    def fitness(
        self, populations: Sequence[Sequence[Genome]], scorer: Scorer, rng: np.random.Generator
    ) -> list[Array]:
        """Each population's scores: (genomes, objectives)."""

    @abstractmethod
    def validate(self, candidates: Sequence[Lineup], scorer: Scorer) -> float:
        """Updates the best team, and gives this check's validation score.

        Args:
            candidates: The algorithms' champions. Each has one genome from every population.
        """

    def rescore(self, scorer: Scorer) -> None:
        """Scores what validation has kept again, because scoring has changed."""
        champion, self.best_team, self.best_scores = self.best_team, [], ()
        self.validate([champion], scorer)

    @property
    def record(self) -> float:
        """The validation score of what is kept."""
        return self.best_scores[0]

    @property
    def keeps_one_lineup(self) -> bool:
        """Whether `rescore` is cheap enough to follow every change at once."""
        return len(self.best_scores) == 1

    def _keep_best(self, lineups: Sequence[Lineup], scorer: Scorer) -> float:
        """Validates by team score. A tie goes to the newer team, which has been selected longer."""
        scores, _ = scorer.teams(lineups)
        winner = int(scores[:, 0].argmax())
        if not self.best_team or scores[winner, 0] >= self.best_scores[0]:
            self.best_team = [genome.copy() for genome in lineups[winner]]
            self.best_scores = tuple(scores[winner].tolist())
        return float(scores[winner, 0])


def mean_credit(members: Array, scores: Array, size: int) -> Array:
    """Each genome's mean over the scores (..., objectives) at which `members` (...) names it."""
    members, columns = members.ravel(), scores.reshape(members.size, -1).T
    totals = np.column_stack([np.bincount(members, column, size) for column in columns])
    return totals / np.bincount(members, minlength=size)[:, None]


def shuffled_pairs(size: int, rng: np.random.Generator) -> Array:
    """All rows in an order that keeps neighbours together, since they may be mirrored samples."""
    pairs = rng.permuted(2 * rng.permutation(size // 2)[:, None] + [0, 1], axis=1)
    return np.append(pairs, np.arange(pairs.size, size))
