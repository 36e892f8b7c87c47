"""What GA and NSGA2 share: children from couples, and a grace period for new structure."""

from dataclasses import KW_ONLY, dataclass

import numpy as np

from evospike.model.parameters import ParameterSpace
from evospike.search.algorithm import Algorithm
from evospike.search.rewiring import UNCHANGED, draw_moves, rewire
from evospike.search.variation import Noise, offspring
from evospike.support.checks import Array, Floats, number
from evospike.support.settings import state

_STEP_RANGE = 30  # The largest mutation over the smallest.
_GRACE = 8  # The generations in which a lineage with new structure meets only its like.
_SHELTERED_SHARE = 0.2  # Of the children, whose mothers come from such lineages.


@dataclass
class Breeding(Algorithm):
    _: KW_ONLY
    sigma: float = 0.5
    crossover_rate: float = 0.3

    parents: Floats = state()
    grace: Array = state()  # For each parent, the sheltered generations that it has left.
    asked_grace: Array = state()

    def __post_init__(self) -> None:
        super().__post_init__()
        self.sigma = number(self.sigma, "sigma", 0, 1e9)
        self.crossover_rate = number(self.crossover_rate, "crossover_rate", 0, 1)

    def takes_sparse_networks(self) -> bool:
        return True

    def _first_generation(self, rng: np.random.Generator) -> Floats:
        """Founders go in unchanged, and their mutants fill up."""
        self.asked_grace = np.zeros(self.population_size, int)
        if self.founders is None:
            return super()._first_generation(rng)
        rows = np.resize(np.arange(len(self.founders)), self.population_size)
        return vary(self.space, self.founders, rows, rows, self.sigma, len(self.founders), rng)[0]

    def _couples(
        self, mothers: Array, merit: Array, kept: int, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        """Gives the last children sheltered mothers, and some but the first `kept` a father."""
        if len(young := np.flatnonzero(self.grace)):
            count = int(_SHELTERED_SHARE * (len(mothers) - kept))
            winners = young[tournaments(merit[young], count, 3, rng)]
            mothers = np.concatenate([mothers[: len(mothers) - count], winners])
        crossed = rng.random(len(mothers)) < self.crossover_rate
        crossed[:kept] = False
        return mothers, np.where(crossed, rng.permutation(mothers), mothers)

    def _pass_grace_on(self, mothers: Array, grew: Array) -> None:
        left = np.maximum(self.grace[mothers] - 1, 0)
        self.asked_grace = np.where(grew & (left == 0), _GRACE, left)


def tournaments(merit: Array, count: int, size: int, rng: np.random.Generator) -> Array:
    """The winning rows of `count` tournaments, each among `size` drawn at random."""
    rivals = rng.integers(len(merit), size=(count, size))
    return rivals[np.arange(count), merit[rivals].argmax(axis=1)]


def mutation_steps(sigma: float, count: int, rng: np.random.Generator) -> Array:
    """Each child's own, so that coarse and fine ones are both tried."""
    return sigma * _STEP_RANGE ** -rng.random(count)


def vary(
    space: ParameterSpace,
    parents: Floats,
    mothers: Array,
    fathers: Array,
    sigma: float,
    kept: int,
    rng: np.random.Generator,
) -> tuple[Floats, Array]:
    """A child of each couple, with half of its neurons from each; and which gained structure.

    All but the first `kept` mutate.
    """
    count, scale = len(mothers), space.mutation_scale
    steps = mutation_steps(sigma, count, rng)
    steps[:kept] = 0
    from_father = rng.random((count, space.owner_count)) < 0.5
    noise, windows = Noise.draw(count, space.gene_count, rng), np.arange(count)
    moves = np.full(count, UNCHANGED)
    if space.sparse:
        moves[kept:] = draw_moves(count - kept, rng)
        steps[moves != UNCHANGED] = 0  # One change at a time, so that selection can judge it.
    couples = (fathers, from_father)
    children = offspring(
        space, parents, mothers, noise, windows, steps, scale, *couples, space.sparse
    )
    grew = rewire(space, children, moves, rng) if space.sparse else np.zeros(count, bool)
    return children, grew
