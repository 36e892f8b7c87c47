"""What schedules of rivals share: title holders, and ratings by cross-play."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from evospike.evaluators.schedules.schedule import Schedule, copied
from evospike.evaluators.scorer import Scorer
from evospike.genomes.genome import Genome
from evospike.genomes.lineups import Lineup, extended
from evospike.support.checks import Array
from evospike.support.feasibility import standing
from evospike.support.settings import state
from evospike.tasks.games.game import HALL_SIZE

MAX_MATCHES = 10**7  # In one generation.

_RECENT = 8  # Recent holders expose short cycles, and old ones slow drift.
_FRONT_SIZE = 32  # All of it plays again at each check.

Pools = Sequence[Sequence[Genome]]


@dataclass
class Contest(Schedule):
    """Measures progress by cross-play, on the first objective.

    A champion's lead over a past title holder is how much more it scores against that holder than
    the holder does against itself. If no lead is negative it takes the title, and its rating is
    the newest holder's plus its smallest lead. Otherwise it is rated below every holder that it
    trails, by as much as it trails. So ratings fall when champions get worse, strategies that beat
    each other in a circle earn nothing, and where the opponent does not matter a rating is simply
    the genome's score.

    Attributes:
        holders: Past title holders, oldest first, each as a genome of every population.
        ratings: Each holder's rating.
        cross_play: Each holder's mean score (row) against each holder (column).
    """

    holders: list[list[Genome]] = state([])
    ratings: list[float] = state([])
    cross_play: Array = state(np.zeros((0, 0)))

    @abstractmethod
    def _meet(self, pools: Pools, rows: Array, scorer: Scorer) -> tuple[Array, Array]:
        """Plays matches, whose two sides are each one row of all pools: (matches, 2).

        Returns:
            Each side's scores (matches, 2, objectives) and its violation (matches, 2).
        """

    def validate(self, candidates: Sequence[Lineup], scorer: Scorer) -> float:
        count, copies = len(self.holders), copied(candidates)
        challengers = np.arange(count, count + len(candidates))
        rivals = np.array([[*range(count), challenger] for challenger in challengers])
        gained, conceded, violations = self._cross(
            self.holders + copies, challengers, rivals, scorer
        )
        rating = self._challenge(copies, gained[..., 0], conceded[..., 0], violations)
        self._renew_front(copies, scorer)
        return rating

    def rescore(self, scorer: Scorer) -> None:
        """Plays the holders' contest again with `scorer`, in their order."""
        holders, everyone = self.holders, np.arange(len(self.holders))
        rivals = np.tile(everyone, (len(holders), 1))
        gained, _, violations = self._cross(holders, everyone, rivals, scorer)
        scores = gained[..., 0]
        # A holder answers only for the rivals that it had when it took the title.
        is_off = np.tril(violations).any() or self.best_violation
        if is_off or not np.array_equal(scores, self.cross_play):
            self.holders, self.ratings, self.cross_play = [], [], np.zeros((0, 0))
            for number, holder in enumerate(holders):
                met = [n for n in range(number) if any(holders[n] is h for h in self.holders)]
                own = [number], [*met, number]
                self._challenge(
                    [holder], scores[own][None], scores.T[own][None], violations[own][None]
                )
        self._renew_front([], scorer)

    @property
    def record(self) -> float:
        return self.best_scores[0]

    @property
    def keeps_one_lineup(self) -> bool:
        return False

    def _with_veterans(self, populations: Pools, count: int, rng: np.random.Generator) -> Pools:
        """Each population, followed by its members of up to `count` holders."""
        veterans = [self.holders[i] for i in rng.permutation(len(self.holders))[:count]]
        return [extended(own, [v[seat] for v in veterans]) for seat, own in enumerate(populations)]

    def _challenge(
        self, candidates: list[list[Genome]], gained: Array, conceded: Array, violations: Array
    ) -> float:
        """Rates candidates by their scores against each holder, and then against themselves."""
        count = len(self.holders)
        ratings = gained[:, -1]
        if count and np.isfinite(self.ratings[-1]):
            leads = gained[:, :-1] - self.cross_play.diagonal()
            # Wins have a ceiling, so a deep fall shows only against the older holders.
            limits = np.where(leads < 0, self.ratings, self.ratings[-1])
            ratings = (limits + leads).min(axis=1)
        amounts = violations.mean(axis=1).tolist()
        standings = list(map(standing, ratings.tolist(), amounts))
        winner = standings.index(best := max(standings))
        if not count or best >= standing(self.ratings[-1], self.best_violation):
            self.best_team, self.best_scores = candidates[winner], best[:1]
            self.best_violation = amounts[winner]
            self._enrol(gained[winner], conceded[winner])
        return best[0]

    def _enrol(self, gained: Array, conceded: Array) -> None:
        """Adds the best team to the holders, given its scores against them and then itself."""
        holders, ratings = [*self.holders, self.best_team], [*self.ratings, self.best_scores[0]]
        cross_play = np.block([[self.cross_play, conceded[:-1, None]], [gained[None]]])
        kept = [i for i in range(len(holders)) if np.isfinite(ratings[i]) or i == len(holders) - 1]
        if len(kept) > HALL_SIZE:  # Drop the older one whose neighbours are closest in rating.
            gaps = np.subtract(ratings[2:], ratings[:-2])
            del kept[1 + int(gaps[: 1 - _RECENT].argmin())]
        self.holders, self.ratings = [holders[i] for i in kept], [ratings[i] for i in kept]
        self.cross_play = cross_play[np.ix_(kept, kept)]

    def _renew_front(self, candidates: list[list[Genome]], scorer: Scorer) -> None:
        """Scores compare only against one rival, so the whole front meets the newest holder."""
        if len(scorer.signs) == 1:
            return
        teams = [self.best_team, *candidates, *self.front_teams]
        rivals = np.zeros((len(teams), 1), int)
        scores, _, violations = self._cross(teams, np.arange(len(teams)), rivals, scorer)
        self.best_scores = (self.best_scores[0], *scores[0, 0, 1:].tolist())
        rows = np.flatnonzero(violations[:, 0] == 0)
        self._set_front([teams[row] for row in rows], scores[rows, 0], _FRONT_SIZE)

    def _cross(
        self, players: Sequence[Lineup], ours: Array, rivals: Array, scorer: Scorer
    ) -> tuple[Array, Array, Array]:
        """What each of `ours` gains from its row of `rivals`, what it concedes, and its violation.

        Each is a mean over playing on both sides.
        """
        pools = [extended(own, []) for own in zip(*players, strict=True)]
        pairs = np.stack(np.broadcast_arrays(ours[:, None], rivals), axis=2)
        rows = np.stack([pairs, pairs[..., ::-1]], axis=2).reshape(-1, 2)
        # After the rivals' axes come our side, and the side that scored.
        scores, violations = (
            each.reshape(*rivals.shape, 2, 2, -1) for each in self._meet(pools, rows, scorer)
        )
        return (
            (scores[:, :, 0, 0] + scores[:, :, 1, 1]) / 2,
            (scores[:, :, 0, 1] + scores[:, :, 1, 0]) / 2,
            (violations[:, :, 0, 0, 0] + violations[:, :, 1, 1, 0]) / 2,
        )
