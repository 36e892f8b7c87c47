"""Covariance matrix adaptation, which takes the steps of DEAP's strategy.

DEAP's own update decomposes the covariance in every generation, which is nearly all of its time.
Here that waits until the covariance can have changed enough to matter.
"""

import math
from contextlib import AbstractContextManager
from dataclasses import KW_ONLY, dataclass
from functools import cache, lru_cache
from typing import Any

import numpy as np
from deap import cma

from evospike.model.parameters import ParameterSpace
from evospike.search.algorithm import Algorithm
from evospike.support.checks import Array, Floats, number, require_memory
from evospike.support.settings import state

MAX_GENES = 4000  # Decomposing the covariance then takes about ten seconds.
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
    # Under DEAP's names, and in units of the mutation scale.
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

    def _on_change(self, name: str, old: Any) -> None:
        super()._on_change(name, old)
        if name == "sigma":
            self.step_size *= self.sigma / old

    def check_space(self, space: ParameterSpace) -> None:
        super().check_space(space)
        genes, size = space.gene_count, 8 * _MATRICES * space.gene_count**2
        if genes > MAX_GENES:
            raise ValueError(
                f"CMAES on {genes:,} genes would need {size / 2**30:,.1f} GiB, and its time grows "
                f"with their cube; its limit is {MAX_GENES:,} genes, so use ES or a smaller network"
            )
        require_memory(size, f"CMAES on {genes:,} genes", "use ES or a smaller network")

    def _propose(self, rng: np.random.Generator) -> Floats:
        if not self.is_searching:
            return self._first_generation(rng)
        with _one_thread():
            return self._as_genes(self.centroid + self.step_size * self._shaped(self._noise()))

    def _learn(self, genes: Floats, scores: Array) -> None:
        space, self.leader = self.space, genes[scores.argmax()].copy()
        if not self.is_searching:
            self.centroid = self.leader / space.mutation_scale.astype(np.float64)
            self.pc = self.ps = np.zeros(space.gene_count)
            self.C = self.B = np.eye(space.gene_count)
            self.diagD, self.step_size = np.ones(space.gene_count), self.sigma
            self.update_count, self.is_searching = 0, True
            return
        rates = _rates(space.gene_count, self.population_size)
        with _one_thread():
            self._adapt(self._noise()[np.argsort(-scores, kind="stable")[: rates.mu]], rates)
            if self.update_count % rates.decomposition_gap == 0:
                variances, self.B = np.linalg.eigh(self.C)
                self.diagD = np.sqrt(variances.clip(0))
        self.centroid = np.clip(self.centroid, *np.divide(space.bounds, space.mutation_scale))
        (least, most), spread = _SPREAD_RANGE, self.step_size * self.diagD[-1] / self.sigma
        is_conditioned = self.diagD[-1] ** 2 < _WORST_CONDITION * self.diagD[0] ** 2
        self.is_searching = bool(is_conditioned and least < spread < most)

    def _adapt(self, chosen: Array, rates: Any) -> None:
        """Hansen's updates, from the noise behind the best samples."""

        def extended(path: Array, step: Array | float, rate: float) -> Array:
            return (1 - rate) * path + math.sqrt(rate * (2 - rate) * rates.mueff) * step

        steps, self.update_count = self._shaped(chosen), self.update_count + 1
        mean_step = rates.weights @ steps
        self.centroid = self.centroid + self.step_size * mean_step
        self.ps = extended(self.ps, self.B @ (rates.weights @ chosen), rates.cs)
        length = np.linalg.norm(self.ps) / rates.chiN  # 1 for a random walk.
        self.step_size *= math.exp((length - 1) * rates.cs / rates.damps)
        settled = math.sqrt(1 - (1 - rates.cs) ** (2 * self.update_count))
        is_racing = length / settled >= 1.4 + 2 / (rates.dim + 1)  # Then the step size catches up.
        self.pc = extended(self.pc, 0 if is_racing else mean_step, rates.cc)
        kept = 1 - rates.ccovmu - rates.ccov1 * (1 - is_racing * rates.cc * (2 - rates.cc))
        news = np.sqrt([rates.ccov1, *rates.ccovmu * rates.weights])[:, None] * [self.pc, *steps]
        self.C = kept * self.C + news.T @ news

    def _noise(self) -> Array:
        return self.stream("noise").standard_normal((self.population_size, len(self.centroid)))

    def _shaped(self, noise: Array) -> Array:
        return (self.diagD * noise) @ self.B.T

    def _as_genes(self, samples: Array) -> Floats:
        return self.space.clipped((samples * self.space.mutation_scale).astype(np.float32))

    def _champions(self) -> list[Floats]:
        return [self._as_genes(self.centroid), self.leader]


@lru_cache(maxsize=16)
def _rates(genes: int, samples: int) -> Any:
    """DEAP's weights and learning rates, from a strategy that is spared a covariance."""
    rates = cma.Strategy([0.0], 1, lambda_=samples)
    rates.dim, rates.chiN = genes, genes**0.5 * (1 - 1 / (4 * genes) + 1 / (21 * genes**2))
    rates.computeParams({})
    rates.decomposition_gap = math.ceil(0.5 / genes / (rates.ccov1 + rates.ccovmu))
    return rates


def _one_thread() -> AbstractContextManager[Any]:
    """BLAS rounds differently on more threads, and they would spin against the kernel's."""
    return _thread_pools().limit(limits=1, user_api="blas")


@cache
def _thread_pools() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()
