"""Several objectives at once, by NSGA-II (Deb and others, 2002)."""

from dataclasses import dataclass

import numpy as np

from evospike.search.breeding import Breeding, tournaments, vary
from evospike.support.checks import Array, Floats
from evospike.support.compiled.jit import kernel
from evospike.support.pareto import non_dominated, spread_out
from evospike.support.settings import state

_CHAMPIONS = 16  # The most that one check validates.
_SHELTERED_SHARE = 0.15  # Of the survivors: new structure costs before it pays.


@dataclass
class NSGA2(Breeding):
    """Keeps the half of the population that is least dominated and least crowded, and breeds it.

    It is the default for several objectives, and `run.front` then holds the Pareto front.

    Args:
        population_size: The genomes in a generation. Half are survivors, which are scored again,
            and half are their children.
        sigma: The largest mutation, in units of `network.mutation_scale`.
        crossover_rate: The share of children that have two parents.

    Raises:
        ValueError: If a setting is out of range.
    """

    scores: Array = state()  # The survivors': (genomes, objectives).

    def check_objectives(self, count: int) -> None:
        if self.generation and count != self.scores.shape[1]:
            raise ValueError(f"there were {self.scores.shape[1]} objectives, and now {count}")

    def _propose(self, rng: np.random.Generator) -> Floats:
        if not self.generation:
            return self._first_generation(rng)
        survivors = np.arange(min(len(self.parents), self.population_size // 2))  # Best first.
        winners = tournaments(-survivors, self.population_size - len(survivors), 2, rng)
        mothers = np.concatenate([survivors, winners])
        mothers, fathers = self._couples(mothers, self.scores[:, 0], len(survivors), rng)
        genes, grew = vary(
            self.space, self.parents, mothers, fathers, self.sigma, len(survivors), rng
        )
        self._pass_grace_on(mothers, grew)
        return genes

    def _learn_objectives(self, genes: Floats, scores: Array) -> None:
        count = len(genes) // 2
        young = np.flatnonzero(self.asked_grace)
        sheltered = young[
            np.argsort(-scores[young, 0], kind="stable")[: int(_SHELTERED_SHARE * count)]
        ]
        if self.violations is None:
            rows = select(scores, count)
        else:  # `select` alone would put the copies of a feasible point behind the infeasible.
            rows = select(scores, len(scores))
            rows = rows[np.argsort(self.violations[rows], kind="stable")][:count]
        if len(sheltered):
            rows = np.append(rows[~np.isin(rows, sheltered)][: count - len(sheltered)], sheltered)
        self.parents, self.scores, self.grace = genes[rows], scores[rows], self.asked_grace[rows]

    def _learn(self, genes: Floats, scores: Array) -> None:
        self._learn_objectives(genes, scores[:, None])

    def _champions(self) -> list[Floats]:
        front = non_dominated(self.scores)
        return list(self.parents[front[spread_out(self.scores[front], _CHAMPIONS)]])


def select(scores: Array, count: int) -> Array:
    """The rows that survive, by front and then by crowding distance, as DEAP's `selNSGA2` picks.

    Among equals, later rows come first.
    """
    import moocore

    if scores.shape[1] == 1:
        return np.argsort(scores[:, 0], kind="stable")[::-1][:count]
    worst = np.min(scores, axis=0, where=np.isfinite(scores), initial=0)
    finite = np.maximum(scores, 2 * worst - 1)  # Crowding distances cannot take infinity.
    order = np.lexsort(finite.T[::-1])[::-1]
    # Copies of one point would crowd every other front out, so they come last.
    is_copy = np.append(False, (finite[order[1:]] == finite[order[:-1]]).all(axis=1))
    rows, points = order[~is_copy], finite[order[~is_copy]]
    fronts = moocore.pareto_rank(points, maximise=True)
    ranked = rows[np.lexsort((-_crowding(points, fronts), fronts))]
    return np.concatenate([ranked, order[is_copy]])[:count]


def _crowding(points: Array, fronts: Array) -> Array:
    """The room between each point's neighbours on its front, which is infinite at an end."""
    distances = np.zeros(len(points))
    for objective in range(points.shape[1]):
        values = points[:, objective].copy()
        _add_gaps(values, fronts, np.lexsort((values, fronts)), distances)
    return distances


@kernel
def _add_gaps(values: Array, fronts: Array, order: Array, distances: Array) -> None:
    """One objective's part of the crowding distances. `order` sorts by front and then by value."""
    first = 0
    for last in range(len(order)):
        if last + 1 < len(order) and fronts[order[last + 1]] == fronts[order[last]]:
            continue
        span = values[order[last]] - values[order[first]]
        for place in range(first + 1, last):
            gap = values[order[place + 1]] - values[order[place - 1]]
            distances[order[place]] += gap / span if span > 0 else gap
        distances[order[first]] = distances[order[last]] = np.inf
        first = last + 1
