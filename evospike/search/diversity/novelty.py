"""Selection for new behaviour, by novelty search (Lehman and Stanley, 2011)."""

from dataclasses import KW_ONLY, dataclass

import numpy as np

from evospike.model.parameters import ParameterSpace
from evospike.search.algorithm import mid_ranks
from evospike.search.diversity.archive import Archive, spread_of
from evospike.search.diversity.archiving import Archiving
from evospike.search.diversity.records import Records, beats
from evospike.support.checks import MAX_GENOMES, Array, Floats, number, whole
from evospike.support.feasibility import feasible_first
from evospike.support.settings import state

_ARCHIVED_SHARE, _SURVIVING_SHARE = 1 / 32, 1 / 4  # Of a generation.


@dataclass
class NoveltySearch(Archiving):
    """Breeds the genomes whose `"measures"` lie furthest from those seen so far.

    Novelty is the mean distance to the nearest behaviours in the archive and the generation, where
    each measure counts relative to its spread. The most novel few of each generation enter the
    archive, and so does one that scores higher than all in it. That one is the champion.

    Args:
        population_size: The evaluations in a generation.
        sigma: The largest mutation, as in `MAPElites`. New behaviour takes larger steps.
        neighbours: How many behaviours a genome's novelty is judged by.
        score_weight: From 0 to 1: how much the rank by score counts beside the rank by novelty.
        capacity: The most genomes in the archive. Beyond it, random ones leave, but not the best.

    Raises:
        ValueError: If a setting is out of range. `evolve` raises it if the evaluator gives no
            `"measures"`.
    """

    _: KW_ONLY
    sigma: float = 3.0
    neighbours: int = 15
    score_weight: float = 0.0
    capacity: int = 2000

    parents: Records = state()

    def __post_init__(self) -> None:
        super().__post_init__()
        self.neighbours = whole(self.neighbours, "neighbours", maximum=1000)
        self.score_weight = number(self.score_weight, "score_weight", 0, 1)
        self.capacity = whole(self.capacity, "capacity", 2, MAX_GENOMES)

    def check_space(self, space: ParameterSpace) -> None:
        super().check_space(space)
        remedy = "use a smaller capacity or network"
        self._require_archive_room(self.capacity, space.gene_count, remedy)

    def expire(self) -> None:
        super().expire()
        if self.generation:
            self.parents = self.parents.stale()

    def _parents(self, count: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        mothers = rng.integers(self.parents.size, size=count)
        return self._couples(self.parents, mothers, mothers[::-1])

    def _archive_with(self, elites: Records, children: Floats, table: Array) -> Archive:
        pool = Records.of(children, table)
        # Parents stay while they are novel, unless that may be luck or out of date.
        if self.generation and not self.is_noisy:
            pool = pool.joined(self.parents.take(self.parents.counts > 0))
        # Some of the archive may breed too, so that a search can return to a path that it left.
        rng, unarchived = self.stream("archive"), pool.size
        pool = pool.joined(elites.take(rng.permutation(elites.size)[: self.population_size]))
        known = np.concatenate([pool.measures[:unarchived], elites.measures])
        order = np.argsort(-self._merit(pool, known), kind="stable")
        self.parents = pool.take(order[: max(2, int(_SURVIVING_SHARE * self.population_size))])
        rows = order[order < len(table)][: max(1, int(_ARCHIVED_SHARE * self.population_size))]
        leader = pool.take(slice(len(table))).ranking()[:1]
        if not elites.size or beats(table[leader], elites.means[elites.ranking()[:1]])[0]:
            rows = np.union1d(rows, leader)
        entrants = pool.take(rows)
        # Under noise, what a genome was picked for is no fair estimate, so it is scored anew.
        elites = elites.joined(entrants.stale() if self.is_noisy else entrants)
        if elites.size > self.capacity:
            chance = rng.random(elites.size) + (elites.violations > 0)
            chance[elites.ranking()[0]] = -1
            elites = elites.take(np.sort(chance.argsort()[: self.capacity]))
        return Archive(self.network, elites)

    def _merit(self, pool: Records, known: Array) -> Array:
        """Of a pool whose measures are among those `known`."""
        from scipy.spatial import KDTree

        low, spread = known.min(axis=0), spread_of(known)
        tree = KDTree((known - low) / spread, balanced_tree=False)
        nearest = list(range(1, min(self.neighbours + 1, len(known)) + 1))  # The first is itself.
        distances = tree.query((pool.measures - low) / spread, nearest)[0]
        merit = (1 - self.score_weight) * mid_ranks(distances.sum(axis=1))
        merit += self.score_weight * mid_ranks(pool.scores)
        return feasible_first(merit[:, None], pool.violations)[:, 0]
