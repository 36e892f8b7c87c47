"""An evolution strategy with mirrored samples."""

from dataclasses import KW_ONLY, dataclass

import numpy as np

from evospike.algorithms.algorithm import Algorithm, mid_ranks
from evospike.algorithms.variation import Noise, offspring, weighted_moments
from evospike.checks import Array, Floats
from evospike.state import state


@dataclass
class ES(Algorithm):
    """"""

    _: KW_ONLY
    sigma: float = 0.3
    learning_rate: float = 1.0
    adapt: float = 0.1
    momentum: float = 0.0
    decay: float = 0.0
    shaping: str = "linear"
    floor: float = 0.01
    ema: float = 0.9
    avg: Floats = state()

    centre: Floats = state()
    spread: Floats = state()
    velocity: Floats = state()
    leader: Floats = state()

    def _noise(self) -> Noise:
        return Noise.draw(self.population_size // 2, self.network.gene_count, self.stream("noise"))

    def _propose(self, rng: np.random.Generator) -> Floats:
        if not self.generation:
            if self.founders is not None:
                return np.resize(self.founders, (self.population_size, self.network.gene_count))
            return self._fresh(rng)
        rows = np.arange(self.population_size)
        steps = np.where(rows % 2, -1, 1) * (rows < self.population_size // 2 * 2)
        scale = self.spread * self.network.mutation_scale
        self._z = self._noise()
        return offspring(
            self.network, self.centre[None], 0 * rows, self._z, rows // 2, steps, scale
        )

    def _learn(self, genes: Floats, scores: Array) -> None:
        self.leader = genes[scores.argmax()].copy()
        n = self.network.gene_count
        if not self.generation:
            self.centre, self.spread = self.leader, np.full(n, self.sigma, np.float32)
            self.velocity = np.zeros(n, np.float32)
            self.avg = self.centre
            return
        pairs = self.population_size // 2
        ranks = mid_ranks(scores[: 2 * pairs])
        if self.shaping == "linear":
            u = (ranks - ranks.mean()) / pairs**2 * 2
        else:
            u = np.maximum(0, np.log(pairs + 1) - np.log(2 * pairs - ranks))
            u = u / u.sum() - 1 / (2 * pairs)
        g, h = weighted_moments(self._z, n, u[::2] - u[1::2], u[::2] + u[1::2])
        self.velocity = self.momentum * self.velocity + (1 - self.momentum) * g
        c = (
            self.centre
            + self.learning_rate * self.spread * self.network.mutation_scale * self.velocity
        )
        if self.decay:
            c = np.where(self.network.bounds[0] < 0, c * np.float32(1 - self.decay), c)
        self.centre = np.clip(c, *self.network.bounds)
        self.avg = self.ema * self.avg + (1 - self.ema) * self.centre
        self.spread = np.clip(self.spread * np.exp(self.adapt / 2 * h), self.floor, 4)

    def _champions(self) -> list[Floats]:
        return [self.avg, self.leader]
