"""Lets a search move as if each layer's inputs had zero mean and the same spread.

The network's own scaling never changes. Instead, the inputs' present statistics are worked into
the weights and biases of each genome, which so carries them wherever it goes.
"""

from typing import NamedTuple

import numpy as np

from evospike.model.guidance import Source
from evospike.model.parameters import ParameterSpace
from evospike.support.checks import Array, Floats
from evospike.support.compiled.threads import one_blas_thread

_PRIOR_STEPS = 100  # What the network's own scaling counts for.
# Inputs that a good policy holds still must not be so amplified that a rough start overdrives it.
_LEAST_DEVIATION = 0.5


class Statistics(NamedTuple):
    """Of the scaled inputs that a search has met. Moments are (3, inputs): sums of powers 0 to 2.

    Attributes:
        total: The moments of all generations so far.
        latest: Those of the last survey, which stand for each generation until the next.
    """

    total: Array
    latest: Array

    @classmethod
    def unseen(cls) -> "Statistics":
        return cls(np.zeros((3, 1)), np.zeros((3, 1)))

    def aged(self) -> "Statistics":
        """A generation later."""
        return self._replace(total=self.total + self.latest)

    def genes(self, space: ParameterSpace, sources: tuple[Source, ...], points: Floats) -> Floats:
        """Turns points of the search, (points, genes), into genes, in place."""
        mean, deviation = self._mean_and_deviation()
        for weights, biases, resting, mixing in sources:
            matrices = space.segments[weights].of(points)
            if resting is None:
                matrices /= deviation[:, None]
            if mixing is not None:
                with one_blas_thread():
                    matrices[:] = mixing @ matrices
            space.segments[biases].of(points)[:] -= _current(mean, resting, matrices)
        return space.clipped(points)

    def points(self, space: ParameterSpace, sources: tuple[Source, ...], genes: Floats) -> Floats:
        """The reverse of `genes`."""
        mean, deviation = self._mean_and_deviation()
        for weights, biases, resting, mixing in sources:
            matrices = space.segments[weights].of(genes)
            space.segments[biases].of(genes)[:] += _current(mean, resting, matrices)
            if mixing is not None:
                with one_blas_thread():
                    matrices[:] = np.linalg.solve(mixing, matrices)
            if resting is None:
                matrices *= deviation[:, None]
        return genes

    def _mean_and_deviation(self) -> tuple[Array, Array]:
        count, first, second = self.total
        has_varied = second * count > (1 + 1e-9) * first**2
        mean = first / (count + _PRIOR_STEPS)
        variance = (second + _PRIOR_STEPS) / (count + _PRIOR_STEPS) - mean**2
        return mean, np.where(has_varied, np.maximum(variance, _LEAST_DEVIATION**2) ** 0.5, 1)


def _current(mean: Array, resting: Floats | None, matrices: Floats) -> Array:
    """What the sources send on average."""
    return ((mean if resting is None else resting)[:, None] * matrices).sum(axis=1)
