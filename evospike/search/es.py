"""An evolution strategy with mirrored samples."""

import math
from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np

from evospike.genomes.genome import Genome
from evospike.model.network import Network
from evospike.search.algorithm import Algorithm, mid_ranks
from evospike.search.stopping import improves, rescored
from evospike.search.variation import Noise, offspring, weighted_moments
from evospike.support.checks import Array, Floats, number, one_of, whole
from evospike.support.settings import state

_GENES_PER_SAMPLE = 2.5  # With more genes than this for each sample, the default step shrinks.
_DECAY = 0.012  # The default weight decay of a step that is all noise.
_ADAPTATION = 0.05  # How fast a gene's spread follows the evidence.
_SPREAD_RANGE = (0.03, 8.0)  # As multiples of sigma.
_GROWTH_WHEN_FLAT = 1.1
_AVERAGED_SHARE = 0.15  # The champion is the centre's average over this last part of the search.
_PROGRESS = 0.01  # The share by which a score must rise to put a restart off.
_OLD_AGE, _PROGRESS_WHEN_OLD = 3, 0.1  # After so many patiences, creeping no longer does.


@dataclass
class ES(Algorithm):
    """Moves a centre along the gradient that mirrored Gaussian samples around it reveal.

    Scores count by rank, and equal scores share theirs. Each gene's spread adapts to what pays,
    and all spreads grow while every sample scores the same. A search begins at the best of a
    fresh population, and begins again when it is stuck.

    Args:
        population_size: The samples in a generation. If it is odd, the last is the centre.
        sigma: The first spread of the samples, in units of `network.mutation_scale`.
        learning_rate: The step, relative to the spread. By default 1, or less where the genes
            far outnumber the samples, since most of a step is then noise.
        weight_decay: How strongly weights and biases shrink, relative to the step. By default
            just where the step is noisy, to keep that noise from piling up.
        restart_after: The generations without a better validation score after which a search
            that has also stopped improving in training begins again; more, where the step is
            noisy, and twice as many after each restart. `None` never restarts. Only `Solo`
            restarts a search.
        keep_structure: Tunes just the synapses that the first centre has: a weight of zero stays
            zero. The search then never restarts.
    """

    _: KW_ONLY
    sigma: float = 0.4
    learning_rate: float | None = None
    weight_decay: float | None = None
    restart_after: int | None = 300
    keep_structure: bool = False

    age: int = state(0)  # The generations of this search.
    restarts: int = state(0)
    centre: Floats = state()
    average: Floats = state()
    spread: Floats = state()
    noise: Noise | None = state()  # Behind the samples, from `ask` until `tell`.
    leader: Floats = state()  # The last generation's best sample.
    leader_score: float = state(-math.inf)
    trend: Array = state()  # Moving averages of the median score: a quick one and a slow one.
    record: float = state(-math.inf)  # This search's best validation score.
    record_age: int = state(0)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.sigma = number(self.sigma, "sigma", 1e-9, 1e9)
        if self.weight_decay is not None:
            self.weight_decay = number(self.weight_decay, "weight_decay", 0, 1)
        if self.learning_rate is not None:
            self.learning_rate = number(self.learning_rate, "learning_rate", 0, 1e3)
        if self.restart_after is not None:
            self.restart_after = whole(self.restart_after, "restart_after")
        one_of(self.keep_structure, "keep_structure", (False, True))
        if self.keep_structure:
            self.check_without_review("a restart would lose what keep_structure keeps")

    def _on_change(self, name: str, old: Any) -> None:
        super()._on_change(name, old)
        if name == "keep_structure" and self.age:
            raise AttributeError("keep_structure cannot change during a search; make a new ES")
        if name == "sigma" and self.age:
            self.spread = self.spread * (self.sigma / old)

    def start(
        self, network: Network, seed: int | None = None, genomes: Iterable[Genome] | None = None
    ) -> Self:
        super().start(network, seed, genomes)
        if genomes is None and not (network.sparse or network.weight_bits):
            self._refuse_unused("keep_structure", "fresh dense genomes have every synapse")
        return self

    def check_without_review(self, reason: str) -> None:
        if self.restart_after is not None:
            self._refuse_unused("restart_after", reason)

    def takes_sparse_networks(self) -> bool:
        return self.keep_structure

    def review(self, score: float) -> None:
        # Short steps need longer to show what they can do; and so, perhaps, does the task.
        patience = (self.restart_after or math.inf) / self._trust() ** 2 * 2**self.restarts
        is_old = self.age > _OLD_AGE * patience
        if improves(score, self.record, _PROGRESS_WHEN_OLD if is_old else _PROGRESS):
            self.record, self.record_age = score, self.age
        is_stale = self.age - self.record_age >= patience and not self.keep_structure
        if is_stale and not improves(self.trend[0], self.trend[1], _PROGRESS):
            self.age, self.restarts = 0, self.restarts + 1

    def rescore(self, old: float, new: float) -> None:
        self.record = rescored(self.record, old, new)

    def _propose(self, rng: np.random.Generator) -> Floats:
        size = self.population_size
        if not self.age:
            return self._first_generation(rng)
        rows = np.arange(size)
        signs = np.where(rows % 2, -1, 1) * (rows < size // 2 * 2)
        scale = self.spread * self.network.mutation_scale
        noise = self.noise = Noise.draw(size // 2, self.network.gene_count, rng)
        return offspring(self.network, self.centre[None], 0 * rows, noise, rows // 2, signs, scale)

    def _learn(self, genes: Floats, scores: Array) -> None:
        self.leader, self.leader_score = genes[scores.argmax()].copy(), float(scores.max())
        median = np.sort(scores)[len(scores) // 2]
        noise, self.noise = self.noise, None
        if noise is None:
            self.centre = self.average = self.leader
            self.spread, self.trend = np.full_like(self.leader, self.sigma), np.zeros(2)
            self.record, self.record_age = -math.inf, 0
            if self.keep_structure:
                self.spread[self.network.is_weight & (self.network.expressed(self.leader) == 0)] = 0
        elif scores.min() == scores.max():
            self._rescale(_GROWTH_WHEN_FLAT)
        else:
            self._climb(scores[: len(scores) // 2 * 2], noise)
        self.age += 1
        if math.isfinite(median):
            horizons = np.array([0.25, 0.5]) * min(self.age, self.restart_after or 1)
            self.trend = self.trend + (median - self.trend) / np.maximum(horizons, 1)

    def _climb(self, scores: Array, noise: Noise) -> None:
        network, pairs = self.network, len(scores) // 2
        trust = self._trust()
        rate = trust if self.learning_rate is None else self.learning_rate
        decay = _DECAY * (1 - trust) if self.weight_decay is None else self.weight_decay
        utility = (mid_ranks(scores) - (pairs - 0.5)) * 2 / pairs**2
        plus, minus = utility[::2], utility[1::2]
        slope, curvature = weighted_moments(noise, network.gene_count, plus - minus, plus + minus)
        pull = decay * self.centre * network.decays
        step = rate * self.spread * (network.mutation_scale * slope - pull)
        self.centre = network.clipped(self.centre + step)
        share = 1 / (1 + _AVERAGED_SHARE / math.sqrt(trust) * self.age)
        self.average = network.clipped(self.average + share * (self.centre - self.average))
        self._rescale(np.exp(_ADAPTATION * min(rate, 1) ** 2 * curvature))

    def _trust(self) -> float:
        """Up to 1: how much of a step is signal, judging by the samples for each gene."""
        return min(
            1,
            math.sqrt(
                _GENES_PER_SAMPLE * self.population_size / int(np.count_nonzero(self.spread))
            ),
        )

    def _rescale(self, factor: float | Floats) -> None:
        least, most = _SPREAD_RANGE
        spread = np.minimum(np.maximum(self.spread * factor, least * self.sigma), most * self.sigma)
        self.spread = spread * (self.spread > 0)

    def _champions(self) -> list[Floats]:
        # A mere sample is validated only if it might be the best: else it could win only by luck.
        return [self.average, self.leader] if self.leader_score > self.record else [self.average]
