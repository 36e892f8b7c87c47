"""A generational genetic algorithm."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from evospike.algorithms.algorithm import mid_ranks
from evospike.algorithms.breeding import Breeding, tournaments, vary
from evospike.checks import Array, Floats, whole
from evospike.genome import Genome
from evospike.population import Population, gather
from evospike.randomness import seeded_globals
from evospike.state import state


@dataclass
class GA(Breeding):
    """Tournament selection, crossover of whole neurons, Gaussian mutation, and an elite.

    Args:
        population_size: The genomes in a generation.
        sigma: The largest mutation, in units of `network.mutation_scale`. Each child draws its
            own, down to a thirtieth of this, so that coarse and fine steps are both tried.
        crossover_rate: The share of children that have two parents.
        tournament_size: How many genomes compete to be a parent.
        elites: How many of the best go on unchanged, to be scored again.
        select: A DEAP selection, `select(individuals, k)`, to use instead of the tournament.
            It sees ranks as fitness, so negative scores are safe.
        mate: A DEAP crossover, `mate(a, b)`, to use instead.
        mutate: A DEAP mutation, `mutate(individual)`, to use instead.
    """

    _: KW_ONLY
    tournament_size: int = 5
    elites: int = 1
    select: Callable[[list[Genome], int], Sequence[Genome]] | None = None
    mate: Callable[[Genome, Genome], Any] | None = None
    mutate: Callable[[Genome], Any] | None = None

    scores: Array = state()

    def __post_init__(self) -> None:
        super().__post_init__()
        self.tournament_size = whole(self.tournament_size, "tournament_size")
        self.elites = whole(self.elites, "elites", minimum=0)
        if self.elites >= self.population_size:
            raise ValueError(
                f"{self.elites} elites leave no room for children among {self.population_size}"
            )

    def takes_sparse_networks(self) -> bool:
        return not (self.mate or self.mutate)  # DEAP's operators know no structure.

    def _propose(self, rng: np.random.Generator) -> Floats:
        if not self.generation:
            return self._first_generation(rng)
        with seeded_globals(int(rng.integers(2**32))):
            mothers = self._select(self.parents, self.population_size, rng)
            mothers[: self.elites] = np.argsort(-self.scores, kind="stable")[: self.elites]
            mothers, fathers = self._couples(mothers, self.scores, self.elites, rng)
            genes, grew = self._breed(self.parents, mothers, fathers, rng)
        self._pass_grace_on(mothers, grew)
        return genes

    def _select(self, parents: Floats, count: int, rng: np.random.Generator) -> Array:
        if self.select is None:
            return tournaments(self.scores, count, self.tournament_size, rng)
        ranks = mid_ranks(self.scores) + 1
        ranked = list(Population.over(self.network, parents).with_fitness(ranks))
        chosen = self.select(ranked, count)
        if len(chosen) != count:
            raise ValueError(f"select was asked for {count} genomes, but gave {len(chosen)}")
        # A selection may give copies, which no longer know their rows.
        return np.array([g._row if g._matrix is parents else ranked.index(g) for g in chosen])

    def _breed(
        self, parents: Floats, mothers: Array, fathers: Array, rng: np.random.Generator
    ) -> tuple[Floats, Array]:
        network = self.network
        if self.mate:
            genomes = Population.over(network, parents)
            children = [
                genomes[a] if a == b else self.mate(genomes[a].copy(), genomes[b].copy())[0]
                for a, b in zip(mothers.tolist(), fathers.tolist(), strict=True)
            ]
            _, parents, mothers = gather(children)
            fathers = mothers
        genes, grew = vary(
            network, parents, mothers, fathers, 0 if self.mutate else self.sigma, self.elites, rng
        )
        if self.mutate:
            for child in Population.over(network, genes)[self.elites :]:
                child[:] = self.mutate(child)[0]
        return genes, grew

    def _learn(self, genes: Floats, scores: Array) -> None:
        self.parents, self.scores, self.grace = genes, scores, self.asked_grace

    def _champions(self) -> list[Floats]:
        # Among equals, the first is the elite, which has proved itself more than once.
        return [self.parents[row] for row in np.argsort(-self.scores, kind="stable")[:2]]
