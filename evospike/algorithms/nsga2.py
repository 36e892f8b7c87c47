"""Several objectives at once, by DEAP's NSGA-II."""

from dataclasses import dataclass

import numpy as np
from deap import tools

from evospike.algorithms.breeding import Breeding, tournaments, vary
from evospike.checks import Array, Floats
from evospike.genome import Fitness
from evospike.pareto import non_dominated, spread_out
from evospike.state import state

_CHAMPIONS = 16  # The most that one check validates.
_SHELTERED_SHARE = 0.15  # Of the survivors: new structure costs before it pays.


@dataclass
class NSGA2(Breeding):
    """Keeps the half of the population that is least dominated and least crowded, and breeds it.

    Args:
        population_size: The survivors, which are scored again, and as many children.
        sigma: The largest mutation, in units of `network.mutation_scale`.
        crossover_rate: The share of children that have two parents.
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
            self.network, self.parents, mothers, fathers, self.sigma, len(survivors), rng
        )
        self._pass_grace_on(mothers, grew)
        return genes

    def _learn_objectives(self, genes: Floats, scores: Array) -> None:
        count = len(genes) // 2
        young = np.flatnonzero(self.asked_grace)
        sheltered = young[
            np.argsort(-scores[young, 0], kind="stable")[: int(_SHELTERED_SHARE * count)]
        ]
        ranked = select(scores, count)
        rows = np.concatenate(
            [ranked[~np.isin(ranked, sheltered)][: count - len(sheltered)], sheltered]
        )
        self.parents, self.scores, self.grace = genes[rows], scores[rows], self.asked_grace[rows]

    def _learn(self, genes: Floats, scores: Array) -> None:
        self._learn_objectives(genes, scores[:, None])

    def _champions(self) -> list[Floats]:
        front = non_dominated(self.scores)
        return list(self.parents[front[spread_out(self.scores[front], _CHAMPIONS)]])


class _Entry:
    __slots__ = ("fitness", "row")

    def __init__(self, row: int, values: list[float]) -> None:
        self.row, self.fitness = row, Fitness(weights=(1.0,) * len(values))
        self.fitness.wvalues = tuple(values)


def select(scores: Array, count: int) -> Array:
    """The rows that survive, front by front. Among equals, later rows come first."""
    if scores.shape[1] == 1:  # DEAP's fast sort needs two objectives.
        return np.argsort(scores[:, 0], kind="stable")[::-1][:count]
    worst = np.min(scores, axis=0, where=np.isfinite(scores), initial=0)
    finite = np.maximum(scores, 2 * worst - 1)  # Crowding distances cannot take infinity.
    # Copies of one point would crowd every other front out, so they come last.
    rows = len(scores) - 1 - np.unique(finite[::-1], axis=0, return_index=True)[1]
    entries = [_Entry(row, values) for row, values in zip(rows, finite[rows].tolist(), strict=True)]
    chosen = [entry.row for entry in tools.selNSGA2(entries, min(count, len(entries)), nd="log")]
    copies = np.setdiff1d(np.arange(len(scores)), rows)
    return np.concatenate([chosen, copies[np.argsort(-scores[copies, 0], kind="stable")]])[:count]
