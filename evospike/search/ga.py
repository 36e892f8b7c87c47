"""A generational genetic algorithm."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from evospike.genomes.genome import Genome
from evospike.genomes.population import gather
from evospike.search.algorithm import mid_ranks
from evospike.search.breeding import Breeding, tournaments, vary
from evospike.search.operators import explained, first_child
from evospike.support.checks import Array, Floats, whole
from evospike.support.randomness import seeded_globals
from evospike.support.settings import state

MAX_TOURNAMENT = 10_000


@dataclass
class GA(Breeding):
    """A genetic algorithm with tournaments, crossover of neurons, Gaussian mutation and elites.

    Args:
        population_size: The genomes in a generation.
        sigma: The largest mutation, in units of `network.mutation_scale`. Each child draws its own,
            down to a thirtieth of this, so that coarse and fine steps are both tried.
        crossover_rate: The share of children that have two parents.
        tournament_size: How many genomes compete to be a parent.
        elites: How many of the best go on unchanged, to be scored again.
        select: A DEAP selection, `select(individuals, k)`, to use instead of the tournament. It
            sees ranks as fitness, so negative scores are safe.
        mate: A DEAP crossover, `mate(a, b)`, to use instead of the crossover of neurons.
        mutate: A DEAP mutation, `mutate(individual)`, to use instead of the Gaussian one.

    Raises:
        TypeError: If an operator cannot be called.
        ValueError: If a setting is out of range or can have no effect. `evolve` raises it for
            several objectives, and for a sparse network with `mate` or `mutate`.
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
        self.tournament_size = whole(self.tournament_size, "tournament_size", 1, MAX_TOURNAMENT)
        self.elites = whole(self.elites, "elites", minimum=0)
        if self.elites >= self.population_size:
            raise ValueError(
                f"{self.elites} elites leave no room for children among {self.population_size}"
            )
        for name in ("select", "mate", "mutate"):
            if not (getattr(self, name) is None or callable(getattr(self, name))):
                raise TypeError(f"{name} must be a DEAP operator, not {getattr(self, name)!r}")
        if self.select:
            self._refuse_unused("tournament_size", "select= replaces the tournament")
        if self.mutate:
            self._refuse_unused("sigma", "mutate= replaces the mutation")
        if not self.crossover_rate:
            self._refuse_unused("mate", "crossover_rate is 0")

    def takes_sparse_networks(self) -> bool:
        return not (self.mate or self.mutate)  # DEAP's operators know no structure.

    def _propose(self, rng: np.random.Generator) -> Floats:
        if not self.generation and (self.founders is None or not self.mutate):
            return self._first_generation(rng)
        seed, uses_deap = int(rng.integers(2**32)), self.select or self.mate or self.mutate
        with seeded_globals(seed) if uses_deap else nullcontext():
            if self.founders is not None:
                self.asked_grace = np.zeros(self.population_size, int)
                copies = np.resize(self.founders, (self.population_size, self.space.gene_count))
                return self._mutated(copies, len(self.founders))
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
        ranked = list(self._genomes(parents).with_fitness(ranks))
        chosen = explained(self.select)(ranked, count)
        if len(chosen) != count:
            raise ValueError(f"select was asked for {count} genomes, but gave {len(chosen)}")
        # A selection may give copies, which no longer know their rows.
        return np.array([g._row if g._matrix is parents else ranked.index(g) for g in chosen])

    def _breed(
        self, parents: Floats, mothers: Array, fathers: Array, rng: np.random.Generator
    ) -> tuple[Floats, Array]:
        if self.mate:
            genomes = self._genomes(parents)
            children = [genomes[row].copy() for row in mothers.tolist()]
            for row in np.flatnonzero(mothers != fathers):
                child, father = children[row], genomes[fathers[row]].copy()
                child[:] = first_child(self.mate, "mate", child, father)
            _, parents, mothers = gather(children)
            fathers = mothers
        genes, grew = vary(
            self.space,
            parents,
            mothers,
            fathers,
            0 if self.mutate else self.sigma,
            self.elites,
            rng,
        )
        return self._mutated(genes, self.elites), grew

    def _mutated(self, genes: Floats, kept: int) -> Floats:
        """Applies `mutate`, if there is one, in place to all but the first `kept`."""
        if self.mutate:
            for child in self._genomes(genes)[kept:]:
                child[:] = first_child(self.mutate, "mutate", child)
        return genes

    def _learn(self, genes: Floats, scores: Array) -> None:
        self.parents, self.scores, self.grace = genes, scores, self.asked_grace

    def _champions(self) -> list[Floats]:
        # Among equals, the first is the elite, which has proved itself more than once.
        return [self.parents[row] for row in np.argsort(-self.scores, kind="stable")[:2]]
