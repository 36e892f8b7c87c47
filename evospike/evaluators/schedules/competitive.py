"""Genomes that are scored against each other."""

from dataclasses import KW_ONLY, dataclass
from itertools import permutations, product
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from evospike.evaluators.schedules.contest import MAX_MATCHES, Contest, Pools
from evospike.evaluators.schedules.schedule import mean_credit, shuffled_pairs
from evospike.evaluators.scorer import Scorer
from evospike.genomes.lineups import Lineups
from evospike.support.checks import Array, one_of, whole
from evospike.tasks.games.game import HALL_SIZE


@dataclass
class Competitive(Contest):
    """Scores matches through `evaluate_competitive`. Fitness is the mean of a genome's own scores.

    Progress is measured by cross-play. A champion that trails no earlier title holder takes the
    title, and the validation score is its rating, which `Contest` defines. `run.schedule` keeps the
    `holders`, their `ratings` and their `cross_play`.

    Args:
        opponents: How many rivals are drawn for all to meet, or `"all"` for a round robin. With
            `"pairs"`, each pair of neighbours meets another pair and every match counts for both
            players, which suits the mirrored samples of `ES`.
        hall_of_fame: How many past title holders all meet as well, against forgetting.
        populations: With 1, every match is played in both seats. With 2, each seat has its own.

    Raises:
        ValueError: If a setting is out of range. `evolve` raises it if the game has over two
            players, or the population is too small for `opponents`.
    """

    opponents: int | Literal["all", "pairs"] = 3
    _: KW_ONLY
    hall_of_fame: int = 1
    populations: int = 1

    def __post_init__(self) -> None:
        if self.opponents not in ("all", "pairs"):
            self.opponents = whole(self.opponents, 'opponents, unless it is "all" or "pairs",')
        self.hall_of_fame = whole(self.hall_of_fame, "hall_of_fame", minimum=0)
        one_of(self.populations, "populations", (1, 2))

    def prepare(self, players: int, population_size: int) -> int:
        if players > 2:
            raise ValueError(
                f"Competitive plays games of 2, not of {players}; use TeamVsTeam or Teams, or "
                "split a PettingZoo game into two sides with rivals=True"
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

    def fitness(self, populations: Pools, scorer: Scorer, rng: np.random.Generator) -> list[Array]:
        pools = self._with_veterans(populations, self.hall_of_fame, rng)
        sizes = len(populations[0]), len(populations[-1])
        size = max(sizes)  # Rows from here on are the veterans.
        rows, credited = self._draw(size, len(pools[0]) - sizes[0], rng)
        if sizes[0] != sizes[1]:  # The smaller population's genomes play more often.
            rows = np.where(rows < size, rows % sizes, rows - size + sizes)
        scores = scorer.matches(Lineups([pools[0], pools[-1]], rows))
        scorer.credit([populations[0], populations[-1]], rows, credited)
        seats = (
            [credited]
            if self.populations == 1
            else [credited & [True, False], credited & [False, True]]
        )
        return [mean_credit(rows[own], scores[own], sizes[n]) for n, own in enumerate(seats)]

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

    def _meet(self, pools: Pools, rows: Array, scorer: Scorer) -> tuple[Array, Array]:
        scores = scorer.matches(Lineups([pools[0], pools[-1]], rows))
        return scores, np.zeros(rows.shape) if scorer.violations is None else scorer.violations
