"""A generational genetic algorithm."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from deap import tools

from evospike.algorithms.algorithm import Algorithm, mid_ranks
from evospike.algorithms.variation import Noise, offspring
from evospike.checks import Array, Floats, number, whole
from evospike.genome import Genome
from evospike.network import Network
from evospike.population import Population, gather
from evospike.randomness import borrowed_globals, seed_globals
from evospike.state import state

_STEP_RANGE = 30  # The largest mutation over the smallest.


@dataclass
class GA(Algorithm):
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
    sigma: float = 0.5
    crossover_rate: float = 0.3
    tournament_size: int = 5
    elites: int = 1
    select: Callable[[list[Genome], int], Sequence[Genome]] | None = None
    mate: Callable[[Genome, Genome], Any] | None = None
    mutate: Callable[[Genome], Any] | None = None

    parents: Floats = state()
    scores: Array = state()

    def __post_init__(self) -> None:
        super().__post_init__()
        self.sigma = number(self.sigma, "sigma", 0, 1e9)
        self.crossover_rate = number(self.crossover_rate, "crossover_rate", 0, 1)
        self.tournament_size = whole(self.tournament_size, "tournament_size")
        self.elites = whole(self.elites, "elites", minimum=0)
        if self.elites >= self.population_size:
            raise ValueError(
                f"{self.elites} elites leave no room for children among {self.population_size}"
            )

    def _propose(self, rng: np.random.Generator) -> Floats:
        size = self.population_size
        if self.founders is not None:  # They go in unchanged, and their mutants fill up.
            rows = np.resize(np.arange(len(self.founders)), size)
            return vary(
                self.network, self.founders, rows, rows, self.sigma, len(self.founders), rng
            )
        if not self.generation:
            return self._first_generation(rng)
        with borrowed_globals():
            seed_globals(int(rng.integers(2**32)))
            mothers = self._select(self.parents, size)
            crossed = rng.random(size) < self.crossover_rate
            mothers[: self.elites] = np.argsort(-self.scores, kind="stable")[: self.elites]
            crossed[: self.elites] = False
            fathers = np.where(crossed, rng.permutation(mothers), mothers)
            return self._breed(self.parents, mothers, fathers, rng)

    def _select(self, parents: Floats, count: int) -> Array:
        ranked = list(
            Population.over(self.network, parents).with_fitness(mid_ranks(self.scores) + 1)
        )
        if self.select is None:
            chosen = tools.selTournament(ranked, count, self.tournament_size)
        else:
            chosen = self.select(ranked, count)
        if len(chosen) != count:
            raise ValueError(f"select was asked for {count} genomes, but gave {len(chosen)}")
        return np.array([genome._row for genome in chosen])

    def _breed(
        self, parents: Floats, mothers: Array, fathers: Array, rng: np.random.Generator
    ) -> Floats:
        network = self.network
        if self.mate:
            genomes = Population.over(network, parents)
            children = [
                genomes[a] if a == b else self.mate(genomes[a].copy(), genomes[b].copy())[0]
                for a, b in zip(mothers.tolist(), fathers.tolist(), strict=True)
            ]
            _, parents, mothers = gather(children)
            fathers = mothers
        genes = vary(
            network, parents, mothers, fathers, 0 if self.mutate else self.sigma, self.elites, rng
        )
        if self.mutate:
            for child in Population.over(network, genes)[self.elites :]:
                child[:] = self.mutate(child)[0]
        return genes

    def _learn(self, genes: Floats, scores: Array) -> None:
        self.parents, self.scores = genes, scores

    def _champions(self) -> list[Floats]:
        # Among equals, the first is the elite, which has proved itself more than once.
        return [self.parents[row] for row in np.argsort(-self.scores, kind="stable")[:2]]


def vary(
    network: Network,
    parents: Floats,
    mothers: Array,
    fathers: Array,
    sigma: float,
    unmutated: int,
    rng: np.random.Generator,
) -> Floats:
    """A child of each couple, with half of its neurons from each; all but the first few mutate."""
    count = len(mothers)
    steps = sigma * _STEP_RANGE ** -rng.random(count)
    steps[:unmutated] = 0
    from_father = rng.random((count, sum(network.hidden) + network.outputs)) < 0.5
    noise = Noise.draw(count, network.gene_count, rng)
    scale = network.mutation_scale
    return offspring(
        network, parents, mothers, noise, np.arange(count), steps, scale, fathers, from_father
    )
