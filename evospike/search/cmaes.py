"""Covariance matrix adaptation, with the rates of DEAP's strategy.

DEAP's own update finds the covariance's eigenvectors in every generation, which is nearly all of
its time. Here samples come from its Cholesky factor, which takes a twentieth of that. The factor
is renewed only when the covariance can have changed enough to matter.
"""

import math
from dataclasses import KW_ONLY, dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from deap import cma

from evospike.model.parameters import ParameterSpace
from evospike.search.algorithm import Algorithm
from evospike.support.checks import Array, Floats, number, require_memory
from evospike.support.compiled.threads import one_blas_thread
from evospike.support.settings import state

MAX_GENES = 4000  # A matrix of genes by genes then takes 128 MB.
_MATRICES = 7  # Of genes by genes, alive during an update.
_WORST_CONDITION = 1e6
_SPREAD_RANGE = (1e-4, 1e2)  # As multiples of sigma.


@dataclass
class CMAES(Algorithm):
    """Learns which genes to change together. It suits networks of a few hundred genes.

    A search begins at the best of a fresh population, and begins again when its distribution has
    collapsed or exploded. Networks of more than 4,000 free genes are refused.

    Args:
        population_size: The samples in a generation.
        sigma: The first spread of the samples, in units of `network.mutation_scale`.

    Raises:
        ValueError: If a setting is out of range. `evolve` raises it for several objectives, and for
            a network that is sparse or too large.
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
    update_count: int = state(0)
    factor: Array | None = state()  # Of C, as that was a few generations ago.
    samples: Array | None = state()  # From `ask` until `tell`: the noise, and the steps made of it.

    def __post_init__(self) -> None:
        super().__post_init__()
        self.sigma = number(self.sigma, "sigma", 1e-9, 1e9)

    def _on_change(self, name: str, old: Any) -> None:
        super()._on_change(name, old)
        if name == "sigma":
            self.step_size *= self.sigma / old

    def check_space(self, space: ParameterSpace) -> None:
        super().check_space(space)
        genes = int(space.is_free.sum()) if space.is_constrained else space.gene_count
        size = 8 * _MATRICES * genes**2
        if genes > MAX_GENES:
            raise ValueError(
                f"CMAES on {genes:,} genes would need {size / 2**30:,.1f} GiB, and its time grows "
                f"with their cube; its limit is {MAX_GENES:,} genes, so use ES or a smaller network"
            )
        require_memory(size, f"CMAES on {genes:,} genes", "use ES or a smaller network")

    def _propose(self, rng: np.random.Generator) -> Floats:
        if not self.is_searching:
            return self._first_generation(rng)
        samples = np.empty((2, self.population_size, len(self.centroid)))
        with one_blas_thread():
            if self.factor is None:
                self.factor = np.linalg.cholesky(self.C)
            np.matmul(rng.standard_normal(out=samples[0]), self.factor.T, out=samples[1])
        self.samples = samples
        return self._as_genes(self.centroid + self.step_size * samples[1])

    def _learn(self, genes: Floats, scores: Array) -> None:
        space, self.leader = self.space, genes[scores.argmax()].copy()
        samples, self.samples = self.samples, None
        free, scale = self._free, space.mutation_scale[self._free]
        if samples is None:
            self.centroid = self.leader[free] / scale.astype(np.float64)
            self.pc = self.ps = np.zeros(len(scale))
            self.C, self.factor, self.step_size = np.eye(len(scale)), None, self.sigma
            self.update_count, self.is_searching = 0, True
            return
        rates = _rates(len(scale), self.population_size)
        with one_blas_thread():
            noise, steps = samples[:, np.argsort(-scores, kind="stable")[: rates.mu]]
            self._adapt(noise, steps, rates)
            if self.update_count % rates.decomposition_gap == 0:
                self._renew_factor()
        self.centroid = np.clip(self.centroid, *np.array(space.bounds)[:, free] / np.asarray(scale))
        least, most = _SPREAD_RANGE
        spread = self.step_size * math.sqrt(self.C.diagonal().max()) / self.sigma
        self.is_searching = self.is_searching and least < spread < most

    def _renew_factor(self) -> None:
        """Ends the search if the spread of a gene, given those before it, has all but vanished."""
        try:
            self.factor = np.linalg.cholesky(self.C)
        except np.linalg.LinAlgError:
            self.is_searching = False
        else:
            narrowest = self.factor.diagonal().min() ** 2
            self.is_searching = bool(self.C.diagonal().max() < _WORST_CONDITION * narrowest)

    def _adapt(self, noise: Array, steps: Array, rates: Any) -> None:
        """Hansen's updates, from the best samples."""

        def extended(path: Array, step: Array | float, rate: float) -> Array:
            return (1 - rate) * path + math.sqrt(rate * (2 - rate) * rates.mueff) * step

        self.update_count += 1
        mean_step = rates.weights @ steps
        self.centroid = self.centroid + self.step_size * mean_step
        self.ps = extended(self.ps, rates.weights @ noise, rates.cs)
        length = np.linalg.norm(self.ps) / rates.chiN  # 1 for a random walk.
        self.step_size *= math.exp((length - 1) * rates.cs / rates.damps)
        settled = math.sqrt(1 - (1 - rates.cs) ** (2 * self.update_count))
        is_racing = length / settled >= 1.4 + 2 / (rates.dim + 1)  # Then the step size catches up.
        self.pc = extended(self.pc, 0 if is_racing else mean_step, rates.cc)
        kept = 1 - rates.ccovmu - rates.ccov1 * (1 - is_racing * rates.cc * (2 - rates.cc))
        news = np.sqrt([rates.ccov1, *rates.ccovmu * rates.weights])[:, None] * [self.pc, *steps]
        self.C = kept * self.C + news.T @ news

    @property
    def _free(self) -> Array | slice:
        """Picks the genes that the covariance is of."""
        return self.space.is_free if self.space.is_constrained else slice(None)

    def _as_genes(self, samples: Array) -> Floats:
        genes = np.tile(self.leader, (*samples.shape[:-1], 1))
        genes[..., self._free] = samples * self.space.mutation_scale[self._free]
        return self.space.clipped(genes)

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
