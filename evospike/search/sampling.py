"""Samples around a centre, and the slope that their scores reveal."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from evospike.model.guidance import Guidance
from evospike.model.low_rank import GeneMatrix, LowRankGenes, input_segment, perturbed
from evospike.model.parameters import ParameterSpace
from evospike.search.variation import Noise, weighted_moments
from evospike.support.checks import Array, Floats, read_only
from evospike.support.compiled.threads import one_blas_thread

_VECTORS_PER_NEURON = 1 / 4  # That share a direction. More would leave other directions untried.
_SHARED_WEIGHTS = 1024  # With fewer from the inputs, stored genes are quicker to simulate.


class Draw(NamedTuple):
    """The chance behind a generation's samples, each of which adds a noise vector to the centre.

    Attributes:
        copies: The samples for each vector. With 2 they are mirrored: the second subtracts it.
        directions: Among the inputs, if the samples are low-rank. The vectors take them in turn.
    """

    size: int
    copies: int
    noise: Noise
    directions: Floats | None

    @classmethod
    def full_rank(
        cls, space: ParameterSpace, size: int, copies: int, rng: np.random.Generator
    ) -> "Draw":
        return cls(size, copies, Noise.draw(size // copies, space.gene_count, rng), None)

    @classmethod
    def low_rank(
        cls,
        space: ParameterSpace,
        size: int,
        copies: int,
        guidance: Guidance | None,
        rng: np.random.Generator,
    ) -> "Draw":
        (inputs, neurons), vectors = input_segment(space).shape, size // copies
        count = -(-vectors // max(1, int(_VECTORS_PER_NEURON * neurons)))
        # Signs, unlike Gaussian numbers, give every direction the same length.
        directions = np.sign(rng.random((count, inputs), np.float32) - np.float32(0.5 - 2**-25))
        if guidance:
            with one_blas_thread():
                directions = guidance.reshaped(directions)
        noise = Noise.draw(vectors, space.gene_count - (inputs - 1) * neurons, rng)
        return cls(size, copies, noise, directions)

    def genes(self, space: ParameterSpace, centre: Floats, scale: Floats) -> GeneMatrix:
        """The samples, where `scale` is each gene's deviation. One left over is the centre."""
        (vectors, signs), (pool, stride) = _pattern(self.size, self.copies), self.noise
        if self.directions is None:
            low, high = map(np.asarray, space.bounds)
            rows = perturbed(centre, np.asarray(scale), low, high, pool, vectors * stride, signs)
            return space.regridded(rows, centre)
        inputs, neurons = input_segment(space).shape
        picks = np.stack([vectors % len(self.directions), vectors * stride, signs], axis=1)
        tail = np.array(scale[(inputs - 1) * neurons :])
        genes = LowRankGenes(space, centre, self.directions, tail, pool, picks)
        return genes if inputs * neurons >= _SHARED_WEIGHTS or genes.is_large else genes[:]

    def slopes(
        self, space: ParameterSpace, leads: Array, sums: Array
    ) -> tuple[Floats, Floats | None]:
        """For each gene: how the scores rise with it, and with its spread if that shows.

        Args:
            leads, sums: Each vector's weight in the first, and in the second.
        """
        vectors = self.size // self.copies
        if self.directions is None:
            slope, curvature = weighted_moments(self.noise, space.gene_count, leads, sums)
            return slope, curvature
        segment, (pool, stride) = input_segment(space), self.noise
        count, neurons, numbers = len(self.directions), segment.shape[1], np.arange(vectors)
        slope, later = np.empty(space.gene_count, np.float32), space.gene_count - segment.span.stop
        slope[-later:] = weighted_moments(Noise(pool[neurons:], stride), later, leads, sums)[0]
        shares = np.zeros((count, vectors), np.float32)
        shares[numbers % count, numbers] = leads
        noises = np.ndarray((vectors, neurons), np.float32, pool, strides=(4 * stride, 4)).copy()
        with one_blas_thread():
            np.matmul(self.directions.T, shares @ noises, out=segment.of(slope))
        return slope, None


@lru_cache(maxsize=16)
def _pattern(size: int, copies: int) -> tuple[Array, Array]:
    """Each sample's vector, and its sign."""
    vectors, is_second = np.divmod(np.arange(size), copies)
    return read_only(vectors), read_only((1 - 2 * is_second) * (vectors < size // copies))
