"""Genomes that are scored against each other."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from itertools import permutations, product
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from evospike.evaluators.schedules.schedule import Schedule, mean_credit, shuffled_pairs
from evospike.evaluators.scorer import Scorer
from evospike.genomes.genome import Genome
from evospike.genomes.lineups import Lineup, Lineups, extended
from evospike.support.checks import Array, one_of, whole
from evospike.support.settings import state
from evospike.tasks.games.game import HALL_SIZE

_RECENT = 8  # Recent holders expose short cycles, and old ones slow drift.
MAX_MATCHES = 10**7  # In one generation.


@dataclass
class Competitive(Schedule):
    """Scores matches through `evaluate_competitive`. Fitness is the mean of a genome's own scores.

    Progress is measured by cross-play. A champion's lead over a past title holder is how much
    more it scores against that holder than the holder does against itself. If no lead is
    negative it takes the title, and its rating is the newest holder's plus its smallest lead.
    Otherwise it is rated below every holder that it trails, by as much as it trails. So ratings
    fall when champions get worse, strategies that beat each other in a circle earn nothing, and
    where the opponent does not matter a rating is simply the genome's score.

    Args:
        opponents: How many rivals are drawn for all to meet, or `"all"` for a round robin.
            With `"pairs"`, each pair of neighbours meets another pair and every match counts for
            both players, which suits the mirrored samples of `ES`.
        hall_of_fame: How many past title holders all meet as well, against forgetting.
        populations: With 1, every match is played in both seats. With 2, each seat has its own.

    Attributes:
        holders: Past title holders, oldest first, each as its genomes for the two seats.
        ratings: Each holder's rating.
        cross_play: Each holder's mean score (row) against each holder (column).
    """

    opponents: int | Literal["all", "pairs"] = 3
    _: KW_ONLY
    hall_of_fame: int = 1
    populations: int = 1

    holders: list[list[Genome]] = state([])
    ratings: list[float] = state([])
    cross_play: Array = state(np.zeros((0, 0)))

    def __post_init__(self) -> None:
        if self.opponents not in ("all", "pairs"):
            self.opponents = whole(self.opponents, 'opponents, unless it is "all" or "pairs",')
        self.hall_of_fame = whole(self.hall_of_fame, "hall_of_fame", minimum=0)
        one_of(self.populations, "populations", (1, 2))

    def prepare(self, players: int, population_size: int) -> int:
        if players > 2:
            raise ValueError(
                f"Competitive plays games of 2, not of {players}; use Teams, or split a PettingZoo "
                "game into two sides with rivals=True"
            )
        if self.opponents == "pairs":
            rivals, needed = 1.0, 4 // self.populations
        elif self.opponents == "all":
            rivals, needed = population_size / 2, 1 + (self.populations == 1)
        else:
            rivals, needed = self.opponents, self.opponents + (self.populations == 1)
        if population_size < needed:
            raise ValueError(
                f"opponents={self.opponents!r} needs {needed} genomes, not {population_size}"
            )
        whole(self.hall_of_fame, "hall_of_fame", 0, HALL_SIZE)
        matches = int(2 * population_size * (rivals + self.hall_of_fame))
        whole(matches, "a generation's matches, by population_size and opponents,", 1, MAX_MATCHES)
        return self.populations

    def fitness(
        self, populations: Sequence[Sequence[Genome]], scorer: Scorer, rng: np.random.Generator
    ) -> list[Array]:
        size = len(populations[0])
        veterans = [
            self.holders[i] for i in rng.permutation(len(self.holders))[: self.hall_of_fame]
        ]
        # Rows from `size` on are the veterans.
        pools = [extended(own, [v[seat] for v in veterans]) for seat, own in enumerate(populations)]
        rows, credited = self._draw(size, len(veterans), rng)
        scores = scorer.matches(Lineups([pools[0], pools[-1]], rows))
        seats = (
            [credited]
            if self.populations == 1
            else [credited & [True, False], credited & [False, True]]
        )
        return [mean_credit(rows[counts], scores[counts], size) for counts in seats]

    def _draw(self, size: int, veterans: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """The rows that meet (matches, 2), and which of the two each match is credited to."""
        everyone = np.arange(size)[:, None]
        rivals = np.broadcast_to(np.arange(size, size + veterans), (size, veterans))
        mutual: ArrayLike = []
        if self.opponents == "pairs":
            mutual = self._draw_pairs(size, rng)
        elif self.opponents == "all":
            both = (
                permutations(range(size), 2)
                if self.populations == 1
                else product(range(size), repeat=2)
            )
            mutual = list(both)
        else:
            order = rng.permutation(size)
            shared = np.tile(order[: self.opponents], (size, 1))
            if self.populations == 1:  # One of those drawn meets a reserve in its own place.
                shared[shared == everyone] = order[-1]
            rivals = np.hstack([shared, rivals])
        pairs = np.stack(np.broadcast_arrays(everyone, rivals), axis=2).reshape(-1, 2)
        mutual = np.array(mutual, int).reshape(-1, 2)
        rows = np.concatenate([pairs, pairs[:, ::-1], mutual])
        credits = [(True, False), (False, True), (True, True)]
        return rows, np.repeat(credits, [len(pairs), len(pairs), len(mutual)], axis=0)

    def _draw_pairs(self, size: int, rng: np.random.Generator) -> Array:
        """Each pair of neighbours meets another pair. The first drawn also fill up the last."""
        if self.populations == 2:
            sides = [np.resize(shuffled_pairs(size, rng), (-(-size // 2), 2)) for _ in range(2)]
        else:
            groups = np.resize(shuffled_pairs(size, rng), (-(-size // 4), 4))
            sides = [groups.reshape(-1, 2), np.roll(groups, 2, axis=1).reshape(-1, 2)]
        return np.stack(np.broadcast_arrays(sides[0][:, :, None], sides[1][:, None]), axis=3)

    def validate(self, candidates: Sequence[Lineup], scorer: Scorer) -> float:
        count = len(self.holders)
        challengers = np.arange(count, count + len(candidates))
        rivals = np.array([[*range(count), challenger] for challenger in challengers])
        copies = [[genome.copy() for genome in candidate] for candidate in candidates]
        scores = _cross_play(self.holders + copies, challengers, rivals, scorer)
        return self._challenge(copies, *scores)

    def rescore(self, scorer: Scorer) -> None:
        """Plays the holders' contest again, in their order."""
        holders, everyone = self.holders, np.arange(len(self.holders))
        scores, _ = _cross_play(holders, everyone, np.tile(everyone, (len(holders), 1)), scorer)
        if np.array_equal(scores, self.cross_play):
            return
        self.holders, self.ratings, self.cross_play = [], [], np.zeros((0, 0))
        for number, holder in enumerate(holders):
            met = [n for n in range(number) if any(holders[n] is kept for kept in self.holders)]
            rivals = np.array([*met, number])
            self._challenge([holder], scores[number, rivals][None], scores[rivals, number][None])

    @property
    def keeps_one_lineup(self) -> bool:
        return False

    def _challenge(self, candidates: list[list[Genome]], gained: Array, conceded: Array) -> float:
        """Rates candidates by their scores against each holder, and then against themselves."""
        count = len(self.holders)
        ratings = gained[:, -1]
        if count and np.isfinite(self.ratings[-1]):
            leads = gained[:, :-1] - self.cross_play.diagonal()
            # Wins have a ceiling, so a deep fall shows only against the older holders.
            limits = np.where(leads < 0, self.ratings, self.ratings[-1])
            ratings = (limits + leads).min(axis=1)
        winner = int(ratings.argmax())
        rating = float(ratings[winner])
        if not count or rating >= self.ratings[-1]:
            self.best_team, self.best_scores = candidates[winner], (rating,)
            self._enrol(gained[winner], conceded[winner])
        return rating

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


def _cross_play(
    players: Sequence[Lineup], ours: Array, rivals: Array, scorer: Scorer
) -> tuple[Array, Array]:
    """What each of `ours` gains from its row of `rivals`, and concedes, as means of both seats."""
    pools = [extended(own, []) for own in zip(*players, strict=True)]
    pairs = np.stack(np.broadcast_arrays(ours[:, None], rivals), axis=2)
    rows = np.stack([pairs, pairs[..., ::-1]], axis=2).reshape(-1, 2)
    # The last two axes: our seat, and the seat that scored.
    scores = scorer.matches(Lineups([pools[0], pools[-1]], rows)).reshape(*rivals.shape, 2, 2)
    return (scores[..., 0, 0] + scores[..., 1, 1]) / 2, (scores[..., 0, 1] + scores[..., 1, 0]) / 2
