"""Mirrored samples around a centre, and the slope that their scores reveal."""

from typing import NamedTuple

import numpy as np

from evospike.model.guidance import Guidance
from evospike.model.low_rank import GeneMatrix, LowRankGenes, input_segment, perturbed
from evospike.model.parameters import ParameterSpace
from evospike.search.algorithm import mid_ranks
from evospike.search.variation import Noise, weighted_moments
from evospike.support.checks import Array, Floats
from evospike.support.compiled.threads import one_blas_thread

_PAIRS_PER_NEURON = 1 / 8  # That share a direction. More would hardly explore other directions.
_SHARED_WEIGHTS = 1024  # With fewer from the inputs, stored genes are quicker to simulate.


class Draw(NamedTuple):
    """The chance behind a generation. Rows 2i and 2i + 1 are the centre plus and minus noise i.

    Attributes:
        directions: Among the inputs, if the samples are low-rank. The pairs take them in turn.
    """

    size: int
    noise: Noise
    directions: Floats | None

    @classmethod
    def full_rank(cls, space: ParameterSpace, size: int, rng: np.random.Generator) -> "Draw":
        return cls(size, Noise.draw(size // 2, space.gene_count, rng), None)

    @classmethod
    def low_rank(
        cls, space: ParameterSpace, size: int, guidance: Guidance | None, rng: np.random.Generator
    ) -> "Draw":
        (inputs, neurons), pairs = input_segment(space).shape, size // 2
        count = min(pairs, -(-pairs // max(1, int(_PAIRS_PER_NEURON * neurons))))
        # Signs, unlike Gaussian numbers, give every direction the same length.
        directions = np.sign(rng.random((count, inputs), np.float32) - np.float32(0.5 - 2**-25))
        if guidance:
            with one_blas_thread():
                directions = guidance.reshaped(directions)
        noise = Noise.draw(pairs, space.gene_count - (inputs - 1) * neurons, rng)
        return cls(size, noise, directions)

    def genes(self, space: ParameterSpace, centre: Floats, scale: Floats) -> GeneMatrix:
        """The samples, where `scale` is each gene's deviation. An odd last one is the centre."""
        rows, (pool, stride) = np.arange(self.size), self.noise
        pairs, signs = rows // 2, 1 - 2 * (rows % 2)
        signs[self.size // 2 * 2 :] = 0
        if self.directions is None:
            low, high = map(np.asarray, space.bounds)
            return perturbed(centre, np.asarray(scale), low, high, pool, pairs * stride, signs)
        inputs, neurons = input_segment(space).shape
        picks = np.stack([pairs % len(self.directions), pairs * stride, signs], axis=1)
        tail = np.array(scale[(inputs - 1) * neurons :])
        genes = LowRankGenes(space, centre, self.directions, tail, pool, picks)
        return genes if inputs * neurons >= _SHARED_WEIGHTS or genes.is_large else genes[:]

    def slopes(self, space: ParameterSpace, scores: Array) -> tuple[Floats, Floats | None]:
        """For each gene: how the scores' ranks rise with it, and with its spread if that shows."""
        pairs = self.size // 2
        utility = (mid_ranks(scores[: 2 * pairs]) - (pairs - 0.5)) * 2 / pairs**2
        leads, sums = utility[::2] - utility[1::2], utility[::2] + utility[1::2]
        if self.directions is None:
            slope, curvature = weighted_moments(self.noise, space.gene_count, leads, sums)
            return slope, curvature
        segment, (pool, stride) = input_segment(space), self.noise
        (count, _), neurons = self.directions.shape, segment.shape[1]
        slope, later = np.empty(space.gene_count, np.float32), space.gene_count - segment.span.stop
        slope[-later:] = weighted_moments(Noise(pool[neurons:], stride), later, leads, sums)[0]
        shares = np.zeros((count, pairs), np.float32)
        shares[np.arange(pairs) % count, np.arange(pairs)] = leads
        noises = pool[stride * np.arange(pairs)[:, None] + np.arange(neurons)]
        with one_blas_thread():
            np.matmul(self.directions.T, shares @ noises, out=segment.of(slope))
        return slope, None
