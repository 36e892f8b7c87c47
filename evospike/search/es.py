"""An evolution strategy with mirrored samples."""

import math
from collections.abc import Callable, Iterable
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np

from evospike.genomes.genome import Genome
from evospike.genomes.population import Population
from evospike.model.guidance import Guidance, Source
from evospike.model.low_rank import LARGE_MATRIX, GeneMatrix, input_segment
from evospike.model.network import Network
from evospike.model.parameters import ParameterSpace
from evospike.search import shaping
from evospike.search.restarts import Restarting
from evospike.search.sampling import Draw
from evospike.search.standardising import Statistics
from evospike.support.checks import Array, Floats, number, one_of, read_only, require_memory
from evospike.support.compiled.jit import kernel
from evospike.support.settings import state

_GENES_PER_SAMPLE = 2.5  # With more genes than this for each sample, the default step shrinks.
_DECAY = 0.012  # The default weight decay of a step that is all noise.
_ADAPTATION = 0.05  # How fast a gene's spread follows the evidence.
_LEAST_SPREAD, _MOST_SPREAD = 0.03, 8.0  # As multiples of sigma.
_GROWTH_WHEN_FLAT = 1.1
_AVERAGED_SHARE = 0.15  # The champion is the centre's average over this last part of the search.
_AVERAGED_SHARE_OF_FEW = 0.05  # Of few costly generations, the earlier ones are far behind.
_MANY_INPUT_WEIGHTS = 2**14  # From here on, low-rank samples win on any task.
_GUIDED_SLOWNESS = 1000  # A guided search gains slowly for long, and seldom gets stuck.
_GAP_MEMORY, _VARIANCE_MEMORY, _MIRRORED_EVERY = 10, 10, 10  # In generations.
_LITTLE_IN_COMMON = 0.8
_SURVEY_GROWTH = 0.15  # The inputs are surveyed whenever the search has aged by this share.
_WORKING_ROWS = 24  # The genomes' worth of memory that a low-rank search needs.


@dataclass
class ES(Restarting):
    """Moves a centre along the gradient that mirrored samples around it reveal.

    Scores count by rank, and equal scores share theirs. Each gene's spread adapts to what pays,
    and all spreads grow while every sample scores the same. A search begins at the best of a
    fresh population, and begins again when it is stuck. A data set, a game or a robot instead
    tells the search where to begin and how far to step. On a robot, only the best pairs of samples
    count, by their scores, and the search follows the statistics of the inputs.

    Args:
        population_size: The samples in a generation. If it is odd, the last is the centre.
        sigma: The first spread of the samples, in units of `network.mutation_scale`, or of the
            scale that the task gives.
        learning_rate: The step, relative to the spread. By default the task's; or else 1, and less
            where the genes far outnumber the samples, since most of a step is then noise.
        weight_decay: How strongly weights and biases shrink, relative to the step. By default the
            task's; or else just where the step is noisy, to keep that from piling up.
        restart_after: The generations without a better validation score after which a search that
            has also stopped improving in training begins again; more, where the step is noisy or
            the task is a data set or a game, and twice as many after each restart. `None` never
            restarts. Only `Solo` restarts a search.
        keep_structure: Tunes just the synapses that the first centre has: a weight of zero stays
            zero. The search then never restarts.
        low_rank: Whether a sample changes the weights from the inputs along a single direction.
            Samples are then made on demand and share most of their work, and the spreads do not
            adapt. By default, on large networks and on data sets of many inputs.

    Raises:
        ValueError: If a setting is out of range or can have no effect. `evolve` raises it for
            several objectives, and for a sparse network without `keep_structure`.
    """

    _: KW_ONLY
    sigma: float = 0.4
    learning_rate: float | None = None
    weight_decay: float | None = None
    keep_structure: bool = False
    low_rank: bool | None = None

    guidance: Guidance | None = state()
    centre: Floats = state()
    average: Floats = state()
    spread: Floats = state()
    draw: Draw | None = state()  # Behind the samples, from `ask` until `tell`.
    gap: float = state(0.0)  # Between the scores of a mirrored pair, as a moving average.
    widest_gap: float = state(0.0)
    common: float = state(0.0)  # Likewise, how far the pairs' sums differ.
    variance: float = state(0.0)  # Likewise, of the best pairs' scores.
    statistics: Statistics = state(Statistics.unseen())
    next_survey: int = state(0)  # An age.
    leader: Floats = state()  # The last generation's best sample, if it may be the champion.
    leader_score: float = state(-math.inf)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.sigma = number(self.sigma, "sigma", 1e-9, 1e9)
        if self.weight_decay is not None:
            self.weight_decay = number(self.weight_decay, "weight_decay", 0, 1)
        if self.learning_rate is not None:
            self.learning_rate = number(self.learning_rate, "learning_rate", 0, 1e3)
        one_of(self.keep_structure, "keep_structure", (False, True))
        one_of(self.low_rank, "low_rank", (None, False, True))
        if self.keep_structure:
            self.check_without_review("a restart would lose what keep_structure keeps")
            if self.low_rank:
                raise ValueError("low-rank samples change every synapse, so keep_structure cannot")

    def _on_change(self, name: str, old: Any) -> None:
        super()._on_change(name, old)
        if name in ("keep_structure", "low_rank") and self.age:
            raise AttributeError(f"{name} cannot change during a search; make a new ES")
        if name == "sigma" and self.age:
            self.spread = self.spread * (self.sigma / old)

    def start(
        self, network: Network, seed: int | None = None, genomes: Iterable[Genome] | None = None
    ) -> Self:
        super().start(network, seed, genomes)
        if genomes is None and not (network.sparse or network.weight_bits):
            self._refuse_unused("keep_structure", "fresh dense genomes have every synapse")
        return self

    def follow(self, guide: Callable[[], Guidance | None]) -> None:
        guidance = guide()
        if not (guidance and guidance.sources and (self.low_rank or self.keep_structure)):
            self.guidance = guidance

    def watch(self, survey: Callable[[Population], Array]) -> None:
        """On a robot, passes a pair of samples to `survey` now and then."""
        if self._sources and (not self.age or self.age >= self.next_survey):
            self.statistics = self.statistics._replace(latest=survey(self._genomes(self.asked[:2])))
            self.next_survey = self.age + max(1, int(_SURVEY_GROWTH * self.age))

    def takes_sparse_networks(self) -> bool:
        return self.keep_structure

    def _require_room(self, space: ParameterSpace) -> None:
        if self._is_low_rank(space):
            size = (
                16 * self.population_size * space.owner_count + 4 * _WORKING_ROWS * space.gene_count
            )
            what = f"a low-rank search with {self.population_size:,} genomes"
            require_memory(size, what, "use a smaller population or network")
        else:
            super()._require_room(space)

    def _founders_among(self, rows: Array) -> Array:
        return rows[:1] if self._is_low_rank(self.space) else rows

    def _is_low_rank(self, space: ParameterSpace) -> bool:
        if self.low_rank is not None or self.keep_structure or self._sources:
            return bool(self.low_rank)
        return (
            (self.guidance is not None and self.guidance.axes is not None)
            or input_segment(space).span.stop >= _MANY_INPUT_WEIGHTS
            or self.population_size * space.gene_count >= LARGE_MATRIX
        )

    def _propose(self, rng: np.random.Generator) -> GeneMatrix:
        space, size, guidance = self.space, self.population_size, self.guidance
        is_low_rank = self._is_low_rank(space)
        if not self.age:
            self.statistics = Statistics.unseen()
            if self.founders is not None and is_low_rank:
                self._begin_at(self.founders[0])
            elif self.founders is None and (guidance or is_low_rank):
                self._begin_at(guidance.start if guidance else space.fresh_genes(1, rng)[0])
            else:
                return self._first_generation(rng)
        copies = 1 if self._skips_mirrors() else 2
        draw = self.draw = (
            Draw.low_rank(space, size, copies, guidance, rng)
            if is_low_rank
            else Draw.full_rank(space, size, copies, rng)
        )
        return self._genes(draw.genes(space, self.centre, self.spread * self._scale))

    def _genes(self, points: Any) -> Any:
        """In place, where the search moves among standardised inputs."""
        return self.statistics.genes(self.space, self._sources, points) if self._sources else points

    def _learn(self, genes: Any, scores: Array) -> None:
        draw, self.draw = self.draw, None
        # Where steps are mostly noise, no sample is better than the average but by luck.
        if draw is None or not (self.guidance or draw.directions is not None):
            self.leader, self.leader_score = genes[scores.argmax()].copy(), float(scores.max())
        else:
            self.leader_score = -math.inf
        if self._sources:
            self.statistics = self.statistics.aged()
        if draw is None:
            leader = np.array([self.leader])
            self._begin_at(self.statistics.points(self.space, self._sources, leader)[0])
        elif scores.argmin() == scores.argmax():  # All are equal.
            self._rescale(_GROWTH_WHEN_FLAT)
        elif self._sources:
            self._follow_best_pairs(draw, scores)
        else:
            if self.guidance and draw.copies == 2:
                self._compare_pairs(scores)
            self._climb(*draw.slopes(self.space, *shaping.by_rank(scores, draw.copies)))
        self._grow_older(scores)

    def _follow_best_pairs(self, draw: Draw, scores: Array) -> None:
        leads, variance = shaping.by_best_pairs(scores)
        # Against the recent variance, a generation with a hard start counts more than an easy one.
        self.variance += (variance - self.variance) / min(math.sqrt(self.age + 1), _VARIANCE_MEMORY)
        leads /= math.sqrt(self.variance) or 1
        self._climb(draw.slopes(self.space, leads, leads)[0], None)
        self._rescale(1 / _GROWTH_WHEN_FLAT, least=1)

    def _compare_pairs(self, scores: Array) -> None:
        pairs = scores[: len(scores) // 2 * 2].reshape(-1, 2)
        if np.count_nonzero(np.isinf(pairs)):
            pairs = pairs[np.isfinite(pairs).all(axis=1)]
        if len(pairs) > 1:
            first, second = pairs[:, 0], pairs[:, 1]
            sums, share = first + second, 1 / min(self.age + 1, _GAP_MEMORY)
            self.gap += share * (_mean(abs(first - second)) - self.gap)
            self.common += share * (_mean(abs(sums - _mean(sums))) - self.common)
            self.widest_gap = max(self.widest_gap, self.gap)

    def _skips_mirrors(self) -> bool:
        """A mirror cancels what a pair has in common. If that is little, new noise tells more."""
        return self.common < _LITTLE_IN_COMMON * self.gap and self.age % _MIRRORED_EVERY > 0

    def _begin_at(self, genes: Floats) -> None:
        self.centre = self.average = genes
        self.spread, self.widest_gap = np.full_like(genes, self.sigma), 0.0
        if self.keep_structure:
            self.spread[self.space.is_weight & (self.space.expressed(genes) == 0)] = 0

    def _climb(self, slope: Floats, curvature: Floats | None) -> None:
        space, guidance = self.space, self.guidance
        if guidance:
            rate, decay = guidance.learning_rate, guidance.weight_decay
            settled = 1 + (guidance.head_start + self.age) / guidance.settling
            rate *= math.sqrt(self.population_size / 128 / settled)
            averaged = _AVERAGED_SHARE_OF_FEW if self._sources else _AVERAGED_SHARE
            # Ranks alone would keep the steps long after all training samples are right.
            slope *= (self.gap / self.widest_gap if self.widest_gap else 1) ** guidance.easing
        else:
            rate = self._trust()
            decay, averaged = _DECAY * (1 - rate), _AVERAGED_SHARE / math.sqrt(rate)
        rate = rate if self.learning_rate is None else self.learning_rate
        decay = decay if self.weight_decay is None else self.weight_decay
        before = (self.centre, self.average, slope, self.spread, self._scale, *space.bounds)
        self.centre, self.average = np.empty((2, space.gene_count), np.float32)
        settings = map(np.float32, (rate, decay, 1 / (1 + averaged * self.age)))
        given = (read_only(np.asarray(array)) for array in before)
        _ascend(*given, space.decays, *settings, self.centre, self.average)
        space.regridded(self.centre, before[0])
        if curvature is not None:
            self._rescale(np.exp(_ADAPTATION * min(rate, 1) ** 2 * curvature))

    @property
    def _scale(self) -> Floats:
        return self.guidance.scale if self.guidance else self.space.mutation_scale

    @property
    def _sources(self) -> tuple[Source, ...]:
        return self.guidance.sources if self.guidance else ()

    def _trust(self) -> float:
        """Up to 1: how much of a step is signal, judging by the samples for each gene."""
        is_varied = self.spread if self.keep_structure else self.space.is_free
        genes = int(np.count_nonzero(is_varied)) or 1
        return min(1, math.sqrt(_GENES_PER_SAMPLE * self.population_size / genes))

    def _slowness(self) -> float:
        if self.keep_structure:
            return math.inf
        if self.guidance:
            return 1 if self._sources else _GUIDED_SLOWNESS
        return self._trust() ** -2

    def _rescale(self, factor: float | Floats, least: float = _LEAST_SPREAD) -> None:
        spread = np.maximum(self.spread * factor, least * self.sigma)
        spread = np.minimum(spread, _MOST_SPREAD * self.sigma)
        self.spread = spread * (self.spread > 0) if self.keep_structure else spread

    def _champions(self) -> list[Floats]:
        if self._sources:
            return [*self._genes(np.array([self.average]))]
        # A mere sample is validated only if it might be the best: else it could win only by luck.
        return [self.average, self.leader] if self.leader_score > self.record else [self.average]


def _mean(values: Array) -> float:
    """That of `np.mean`, which takes twice as long for so few."""
    return float(np.add.reduce(values)) / len(values)


@kernel
def _ascend(
    centre: Floats, average: Floats, slope: Floats, spread: Floats, scale: Floats,
    low: Floats, high: Floats, decays: Array, rate: float, decay: float, share: float,
    new_centre: Floats, new_average: Floats,
) -> None:  # fmt: skip
    """A step along the slope with weight decay, and the running average of the steps' ends."""
    for gene in range(len(centre)):
        pull = decay * centre[gene] * np.float32(decays[gene])
        value = centre[gene] + rate * spread[gene] * (scale[gene] * slope[gene] - pull)
        new_centre[gene] = value = min(max(value, low[gene]), high[gene])
        mean = average[gene] + share * (value - average[gene])
        new_average[gene] = min(max(mean, low[gene]), high[gene])
