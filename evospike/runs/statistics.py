"""What the history says of each population in a generation."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from evospike.evaluators.further import MEASURES, VIOLATION, Further
from evospike.genomes.population import Population
from evospike.model.low_rank import LowRankGenes
from evospike.model.parameters import ParameterSpace
from evospike.support.checks import Array
from evospike.support.randomness import stream

_SAMPLES = 256


def summary(scores: Array) -> tuple[float, float, float]:
    """The highest, the mean and the lowest. One infeasible genome must not hide the mean."""
    mean = np.add.reduce(scores) / len(scores)
    if math.isinf(mean) and (finite := scores[np.isfinite(scores)]).size:
        mean = finite.mean()
    return scores.item(scores.argmax()), mean, scores.item(scores.argmin())


class _Sample(NamedTuple):
    """Pairs of genomes, each with one gene at which they are compared."""

    size: int
    rows: Array  # (2, pairs).
    genes: Array
    places: Array  # Of both, in the flat matrix.
    weights: Array

    @classmethod
    def of(cls, space: ParameterSpace, size: int) -> "_Sample":
        free = [each for each in space.segments.values() if each.scale and not each.frozen]
        free = free or [each._replace(scale=1) for each in space.segments.values()]
        stops, scales = np.array([(each.span.stop, each.scale) for each in free]).T
        ends = np.cumsum([math.prod(each.shape) for each in free])
        spread = ((np.arange(_SAMPLES) + 0.5) * ends[-1] / _SAMPLES).astype(int)
        segments = ends.searchsorted(spread, side="right")
        genes = spread + (stops.astype(int) - ends)[segments]
        rng = stream(0, "diversity")
        first = rng.integers(size, size=_SAMPLES)
        rows = np.array([first, (first + rng.integers(1, size, _SAMPLES)) % size])
        weights = (1 / (_SAMPLES * scales[segments])).astype(np.float32)
        return cls(size, rows, genes, rows * space.gene_count + genes, weights)


class Statistics:
    """Gives the history's cells that come after its fixed columns."""

    def __init__(self, sign: float) -> None:
        self._sign, self._samples = sign, dict[int, _Sample]()

    def cells(
        self, scored: Sequence[tuple[Population, Array]], further: Sequence[Further]
    ) -> dict[str, float]:
        cells = {}
        for number, (population, scores) in enumerate(scored):
            own = {"diversity": self._diversity(number, population)}
            if further:
                own |= _means(further[number])
            if number:
                high, mean, low = summary(scores[:, 0] * self._sign)
                own = {"max": high, "mean": mean, "min": low} | own
                own = {f"population{number + 1}_{name}": value for name, value in own.items()}
            cells.update(own)
        return cells

    def _diversity(self, number: int, population: Population) -> float:
        """How far two genomes differ in a free gene on average, in units of its mutation scale."""
        matrix, sample = population._matrix, self._samples.get(number)
        if sample is None or sample.size != len(matrix):
            sample = self._samples[number] = _Sample.of(population.network, len(matrix))
        if type(matrix) is LowRankGenes:
            values = _offsets(matrix, sample.rows, sample.genes)
        else:
            values = matrix.take(sample.places)
        return float(np.add.reduce(abs(values[0] - values[1]) * sample.weights))


def _offsets(matrix: LowRankGenes, rows: Array, genes: Array) -> Array:
    """How far these genes lie from the centre, before any clipping. No genome is made for it."""
    (inputs, neurons), (directions, starts, signs) = matrix.segment.shape, matrix.picks.T[:, rows]
    sources = np.minimum(genes // neurons, inputs - 1)
    in_tail = genes - sources * neurons
    factors = np.where(in_tail < neurons, matrix.directions[directions, sources], 1)
    return factors * signs * matrix.scale[in_tail] * matrix.pool[starts + in_tail]


def _means(further: Further) -> dict[str, float]:
    means = {}
    for name, values in further.items():
        if name != MEASURES:
            known = values[np.isfinite(values)]
            means[name] = known.mean() if len(known) else math.nan
    if VIOLATION in further:
        means["feasible"] = (further[VIOLATION] == 0).mean()
    return means
