"""Covariance matrix adaptation, on DEAP's strategy."""

from contextlib import AbstractContextManager
from dataclasses import KW_ONLY, dataclass
from functools import cache
from typing import Any

import numpy as np
from deap import cma

from evospike.algorithms.algorithm import Algorithm
from evospike.checks import Array, Floats, number, require_memory
from evospike.network import Network
from evospike.state import state

MAX_GENES = 4000  # An update decomposes the covariance, which then takes about ten seconds.
_MATRICES = 7  # Of genes by genes, alive during an update.
_WORST_CONDITION = 1e6
_SPREAD_RANGE = (1e-4, 1e2)  # As multiples of sigma.


@dataclass
class CMAES(Algorithm):
    """Learns which genes to change together. It suits networks of a few hundred genes.

    A search begins at the best of a fresh population, and begins again when its distribution has
    collapsed or exploded. Networks of more than 4,000 genes are refused.

    Args:
        population_size: The samples in a generation.
        sigma: The first spread of the samples, in units of `network.mutation_scale`.
    """

    _: KW_ONLY
    sigma: float = 0.3

    leader: Floats = state()  # The last generation's best sample.
    is_searching: bool = state(False)
    # DEAP's own state, under its names. It works in units of the mutation scale.
    centroid: Array = state()
    step_size: float = state(0.0)
    pc: Array = state()
    ps: Array = state()
    C: Array = state()
    B: Array = state()
    diagD: Array = state()
    update_count: int = state(0)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.sigma = number(self.sigma, "sigma", 1e-9, 1e9)

    def check_network(self, network: Network) -> None:
        super().check_network(network)
        genes, size = network.gene_count, 8 * _MATRICES * network.gene_count**2
        if genes > MAX_GENES:
            raise ValueError(
                f"CMAES on {genes:,} genes would need {size / 2**30:,.1f} GiB, and its time grows "
                f"with their cube; its limit is {MAX_GENES:,} genes, so use ES or a smaller network"
            )
        require_memory(size, f"CMAES on {genes:,} genes", "use ES or a smaller network")

    def _propose(self, rng: np.random.Generator) -> Floats:
        if not self.is_searching:
            return self._first_generation(rng)
        return self._as_genes(self._samples())

    def _learn(self, genes: Floats, scores: Array) -> None:
        network, self.leader = self.network, genes[scores.argmax()].copy()
        if not self.is_searching:
            self.centroid = self.leader / network.mutation_scale.astype(np.float64)
            self.pc = self.ps = np.zeros(network.gene_count)
            self.C = self.B = np.eye(network.gene_count)
            self.diagD, self.step_size = np.ones(network.gene_count), self.sigma
            self.update_count, self.is_searching = 0, True
            return
        shared = ("centroid", "pc", "ps", "C", "B", "diagD", "update_count")
        # A one-gene strategy is cheap to make, and then takes on the real state.
        strategy = cma.Strategy([0.0], self.step_size, lambda_=self.population_size)
        vars(strategy).update({name: getattr(self, name) for name in shared})
        strategy.dim = size = network.gene_count
        strategy.chiN = size**0.5 * (1 - 1 / (4 * size) + 1 / (21 * size**2))
        strategy.computeParams({})
        samples = [row.view(_Sample) for row in self._samples()]
        for sample, score in zip(samples, scores, strict=True):
            sample.fitness = score
        with _one_thread(), np.errstate(invalid="ignore", divide="ignore"):
            strategy.update(samples)
        vars(self).update({name: getattr(strategy, name) for name in shared})
        self.centroid = np.clip(self.centroid, *(network.bounds / network.mutation_scale))
        self.step_size, (least, most) = float(strategy.sigma), _SPREAD_RANGE
        spread = self.step_size * self.diagD[-1] / self.sigma
        self.is_searching = bool(strategy.cond < _WORST_CONDITION and least < spread < most)

    def _samples(self) -> Array:
        noise = self.stream("noise").standard_normal((self.population_size, len(self.centroid)))
        with _one_thread():
            return self.centroid + (self.step_size * self.diagD * noise) @ self.B.T

    def _as_genes(self, samples: Array) -> Floats:
        genes = (samples * self.network.mutation_scale).astype(np.float32)
        return np.clip(genes, *self.network.bounds)

    def _champions(self) -> list[Floats]:
        return [self._as_genes(self.centroid), self.leader]


class _Sample(np.ndarray):
    fitness: float


def _one_thread() -> AbstractContextManager[Any]:
    """BLAS rounds differently on more threads, and they would spin against the kernel's."""
    return _thread_pools().limit(limits=1, user_api="blas")


@cache
def _thread_pools() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()
