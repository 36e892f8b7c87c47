"""Finds the offsets and scales that bring a task's inputs to about unit size."""

from typing import Any, NoReturn

import numpy as np

from evospike.backends import Brains
from evospike.model.network import Network
from evospike.support.checks import Array, Floats

_PERSISTENCE = 0.8  # Actions that last a while reach more states than a new one at every step.
_MOST_DEVIATIONS = 3
_MOST_TYPICALS = 5  # The spread is at most this many typical distances from the median.
_QUANTILE_ROWS = 5000


def standardisation(values: Array) -> tuple[Array, Array]:
    """The offset and scale for each column of (rows, inputs).

    A column that is nearly always the same has a tiny deviation, which would blow its rare other
    values up; and one outlier gives a huge deviation, which would squeeze all the rest together.
    So no value is scaled far out, unless the column's typical values would then be lost.
    """
    mean = values.mean(axis=0, dtype=np.float64)
    reach = np.maximum(values.max(axis=0) - mean, mean - values.min(axis=0))
    spread = np.maximum(values.std(axis=0, dtype=np.float64), reach / _MOST_DEVIATIONS)
    varies = reach > 1e-7 * np.abs(mean) + 1e-30
    spread[~varies] = np.maximum(np.abs(mean[~varies]), 1)
    some = values[:: -(-len(values) // _QUANTILE_ROWS)]
    for column in np.flatnonzero(varies):
        median = np.median(some[:, column])
        distances = np.abs(some[:, column] - median)
        limit = _MOST_TYPICALS * np.median(distances[distances > 0]) if distances.any() else np.inf
        if limit < spread[column]:
            mean[column], spread[column] = median, limit
    return mean, 1 / spread


class Explorer(Brains):
    """Stands in for one brain in a closed loop: acts at random, and keeps what it sees."""

    def __init__(self, inputs: int, outputs: int, rng: np.random.Generator) -> None:
        network = Network(inputs, (), outputs)
        super().__init__(network, np.zeros((1, network.gene_count), np.float32), np.zeros(1, int))
        self._rng, self._seen = rng, [np.zeros((0, inputs), np.float32)]

    def scaling(self) -> tuple[Array, Array] | None:
        seen = np.concatenate(self._seen)
        return standardisation(seen) if len(seen) else None

    def _start(self) -> None:
        self._output = self._random_output()

    def _step(self, x: Floats, live: Array, ticks: int) -> Floats:
        self._seen.append(x[live])
        kept = self._rng.random((*live.shape, 1)) < _PERSISTENCE
        self._output = np.where(kept, self._output, self._random_output())
        return self._output

    def _random_output(self) -> Floats:
        return self._rng.uniform(-1, 1, (1, self._cases, self.network.outputs)).astype(np.float32)

    def _unavailable(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError("a Control task may only start and step its brains, or must define scaling")

    activity = neurons = _run = _unavailable
