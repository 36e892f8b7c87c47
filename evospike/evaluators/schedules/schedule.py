"""What a schedule does: it says who meets whom, who gets the credit, and who is best."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from evospike.evaluators.scorer import Scorer
from evospike.genomes.genome import Genome
from evospike.genomes.lineups import Lineup, Lineups
from evospike.support import pareto
from evospike.support.checks import Array
from evospike.support.feasibility import standing
from evospike.support.settings import Settings, state

_FRONT_SIZE = 128


@dataclass
class Schedule(Settings, ABC):
    """The base of schedules. `evolve` works on a copy, which holds the run's state.

    Attributes:
        best_team: The line-up that validation has chosen so far.
        best_scores: Its validation score on each objective.
        best_violation: Its violation. Above 0, its scores count as minus infinity.
        front: With several objectives, the members of the validated line-ups that no other
            dominates, one line-up after another.
        front_scores: Theirs: (line-ups, objectives).
        reference: The point that the hypervolume is measured from. It lies beyond the whole front.
        peak_team: On few validation samples, the line-up that scored highest, perhaps by luck.
        peak_score: Its score.
        estimate: The fields of `Run.estimate`, once a run on a data set has ended.
        against_random: The fields of `Run.against_random`, once a run between rivals has ended.
    """

    best_team: list[Genome] = state([])
    best_scores: tuple[float, ...] = state(())
    best_violation: float = state(0.0)
    front: list[Genome] = state([])
    front_scores: Array = state()
    reference: Array | None = state()
    peak_team: list[Genome] = state([])
    peak_score: float = state(0.0)
    estimate: tuple[Any, ...] = state(())
    against_random: tuple[Any, ...] = state(())

    @abstractmethod
    def prepare(self, players: int, population_size: int) -> int:
        """Checks that the schedule fits a run, and gives the number of populations to evolve.

        Args:
            players: The number of players in the task.
            population_size: The size of each population. Where they differ, it is called with each.

        Raises:
            ValueError: If the schedule does not fit.
        """

    @abstractmethod
    def fitness(
        self, populations: Sequence[Sequence[Genome]], scorer: Scorer, rng: np.random.Generator
    ) -> list[Array]:
        """Scores a generation.

        Args:
            populations: The genomes of each population.
            scorer: Calls the evaluator's hooks on line-ups.
            rng: The source of all chance in who meets whom.

        Returns:
            An array of shape (genomes, objectives) for each population.
        """

    @abstractmethod
    def validate(self, candidates: Sequence[Lineup], scorer: Scorer) -> float:
        """Updates the best team, and gives this check's validation score.

        Args:
            candidates: The algorithms' champions. Each has one genome from every population.
            scorer: Calls the evaluator's hooks in the validation phase.
        """

    def rescore(self, scorer: Scorer) -> None:
        """Scores what validation has kept again with `scorer`, because scoring has changed."""
        if not self.front:
            champion, self.best_team, self.best_scores = self.best_team, [], ()
            self._validate_again(champion, scorer)
            return
        teams = self.front_teams
        scores, violations = scorer.feasible_teams(Lineups.of(teams))
        if not np.array_equal(scores, self.front_scores):
            self.best_team, self.front, self.reference = [], [], None
            self.keep(teams, scores, violations)

    def _validate_again(self, champion: Lineup, scorer: Scorer) -> None:
        self.validate([champion], scorer)

    @property
    def front_teams(self) -> list[list[Genome]]:
        """The members of `front`, as a list for each line-up."""
        size = len(self.best_team) or 1
        return [self.front[first : first + size] for first in range(0, len(self.front), size)]

    @property
    def record(self) -> float:
        """The validation score of what is kept. That of a front is its hypervolume."""
        if not self.front:
            return self.best_scores[0]
        reference = pareto.reference_point(self.front_scores, self.reference)
        return pareto.hypervolume(self.front_scores, reference)

    @property
    def keeps_one_lineup(self) -> bool:
        """Whether `rescore` is cheap enough to follow every change at once."""
        return len(self.best_scores) == 1

    def keep(self, lineups: Sequence[Lineup], scores: Array, violations: Array) -> float:
        """Updates the best team or the front, and gives the validation score.

        A tie goes to the newer team, which has been selected longer.

        Args:
            lineups: The teams that were validated.
            scores: Their scores, of shape (line-ups, objectives), as `Scorer.feasible_teams` gives
                them.
            violations: How far each is from feasible, of shape (line-ups,).
        """
        if scores.shape[1] > 1 and (self.front or not violations.all()):
            rows = np.flatnonzero(violations == 0).tolist()
            teams, scores = copied([lineups[row] for row in rows]) + self.front_teams, scores[rows]
            scores = np.concatenate([scores, self.front_scores]) if self.front else scores
            self._set_front(teams, scores, _FRONT_SIZE)
            self.best_team, self.best_violation = self.front[: len(teams[0])], 0.0
            self.best_scores = tuple(self.front_scores[0].tolist())
            self.reference = pareto.reference_point(self.front_scores, self.reference)
            return self.record
        standings = list(map(standing, scores[:, 0].tolist(), violations.tolist()))
        winner = standings.index(best := max(standings))
        if not self.best_team or best >= standing(self.best_scores[0], self.best_violation):
            self.best_team = [genome.copy() for genome in lineups[winner]]
            self.best_scores = tuple(scores[winner].tolist())
            self.best_violation = violations.item(winner)
        return best[0]

    def _keep_best(self, lineups: Sequence[Lineup], scorer: Scorer) -> float:
        """Validates by team score."""
        return self.keep(lineups, *scorer.feasible_teams(lineups))

    def _set_front(self, teams: Sequence[Lineup], scores: Array, most: int) -> None:
        rows = pareto.non_dominated(scores) if teams else np.zeros(0, int)
        if len(rows) > most:
            rows = rows[pareto.spread_out(scores[rows], most)]
        self.front = [genome for row in rows for genome in teams[row]]
        self.front_scores = scores[rows]


def copied(lineups: Sequence[Lineup]) -> list[list[Genome]]:
    return [[genome.copy() for genome in lineup] for lineup in lineups]


def mean_credit(members: Array, scores: Array, size: int) -> Array:
    """Each genome's mean over the scores (..., objectives) at which `members` (...) names it."""
    members, columns = members.ravel(), scores.reshape(members.size, -1).T
    totals = np.column_stack([np.bincount(members, column, size) for column in columns])
    return totals / np.bincount(members, minlength=size)[:, None]


def shuffled_seats(sizes: Array, rounds: int, rng: np.random.Generator) -> Array:
    """Line-ups with a row of each population. A smaller population's genomes join more of them."""
    drawn = [[shuffled_pairs(int(sizes.max()), rng) for _ in sizes] for _ in range(rounds)]
    return np.concatenate(drawn, axis=1).T % sizes


def shuffled_pairs(size: int, rng: np.random.Generator) -> Array:
    """All rows in an order that keeps neighbours together, since they may be mirrored samples."""
    pairs = rng.permuted(2 * rng.permutation(size // 2)[:, None] + [0, 1], axis=1)
    return np.append(pairs, np.arange(pairs.size, size))
