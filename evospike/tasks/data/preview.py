"""Some training samples as brains get them, and what can be measured on those."""

from typing import Any, NamedTuple

import numpy as np

from evospike.backends import Brains, backend_named
from evospike.model.network import Network
from evospike.model.window import bin_edges, binned
from evospike.support.checks import Array, Floats
from evospike.support.compiled.threads import one_blas_thread
from evospike.tasks.data import ridge
from evospike.tasks.data.ranges import usual_range

_AMPLE_TARGETS, _AMPLE_SERIES = 5000, 2000
_LONGEST = 200  # In steps. Longer samples get no longer memories.
_HEARD_TOGETHER = 0.15  # The share of a sample over which neurons with a memory blend inputs.
_OUTLIER = 3  # A value counts as at most this many times the usual peak of nine inputs in ten.
_SURVEYED_ROWS, _CALIBRATED_SAMPLES = 256, 64
_MOST_PATCHES = 2**15
_TELLING = 0.2  # The share of the variance that ridge must explain, for all the rest to be noise.


class Preview(NamedTuple):
    """A random part of the training samples, encoded.

    Attributes:
        x: (steps, samples, inputs), where a single step is held.
        lengths: Each sample's steps.
        answer: What is read of the outputs.
        targets: Those of all training samples that are scored, with a sample's steps in order.
        rows: The places of the samples in `x` among all training samples.
    """

    x: Floats
    lengths: Array
    answer: Any
    targets: Array
    rows: Array

    @property
    def length(self) -> float:
        return min(float(self.lengths.mean()), _LONGEST)

    @property
    def scarcity(self) -> float:
        """From 0 for ample targets, to 1 for a tenth as many or fewer."""
        return float(np.clip(np.log10(_AMPLE_TARGETS / len(self.targets)), 0, 1))

    def needs_memory(self, network: Network) -> bool:
        return len(self.x) > 1 and network.window == 1

    def suits_ridge(self, network: Network) -> bool:
        """Whether the samples are few, and their `means` are what a linear brain answers from."""
        if len(self.x) == 1:
            return self.answer != "each" and self.scarcity > 0
        return self.answer == "mean" and network.window > 1 and len(self.targets) < _AMPLE_SERIES

    def heard(self, network: Network) -> Floats:
        """Rows of scaled inputs, blended over about as long as the first layer blends them.

        For a convolution they are some of the patches that its neurons hear.
        """
        x = self._scaled(network)
        size = max(int(_HEARD_TOGETHER * self.length) if self.needs_memory(network) else 1, 1)
        means = x[: len(x) // size * size].reshape(-1, size, *x.shape[1:]).mean(axis=1)
        rows = means[np.arange(len(means))[:, None] < np.maximum(self.lengths // size, 1)]
        rows, patches = _without_outliers(rows), network.links[0].patches
        return patches.of(rows, _MOST_PATCHES) if patches else rows

    def means(self, network: Network) -> Floats:
        """Each sample's scaled inputs, as means over its steps."""
        is_live = np.arange(len(self.x))[:, None] < self.lengths
        return _without_outliers(self._scaled(network).mean(axis=0, where=is_live[..., None]))

    def target_noise(self, network: Network) -> float:
        """For a small table, the share of its targets' variance that is noise, over their count."""
        if len(self.x) > 1 or not self.suits_ridge(network):
            return 0
        with one_blas_thread():
            share = ridge.unexplained(self.means(network), self.targets[self.rows])
        # Where ridge finds next to nothing, the cause may as well be a pattern that it cannot see.
        return share * min((1 - share) / _TELLING, 1) * self.scarcity / len(self.targets)

    def shown_to(self, network: Network, genes: Floats) -> tuple[Brains, Floats]:
        """Brains that have run on the first few samples, and their (genomes, answers, outputs)."""
        x, lengths = self.x[:, :_CALIBRATED_SAMPLES], self.lengths[:_CALIBRATED_SAMPLES]
        brains = backend_named("kernel")(network, genes, np.arange(len(genes)))
        x, steps = (x[0], int(lengths.max())) if len(x) == 1 else (x, None)
        if self.answer != "each":
            return brains, brains.respond(x, steps, lengths, self.answer)
        trace = brains.forward(x, steps, lengths)
        return brains, trace[:, np.arange(trace.shape[1])[:, None] < lengths]

    def _scaled(self, network: Network) -> Floats:
        offset, scale = network.scaling
        x = (self.x - offset) * scale
        return binned(x, bin_edges(network.window)) if network.window > 1 else x


def _without_outliers(rows: Floats) -> Floats:
    active = np.flatnonzero(rows.any(axis=1))
    if not len(active):
        return rows
    few = rows[active[:: -(-len(active) // _SURVEYED_ROWS)]]
    peaks = np.abs(usual_range(few, few)).max(axis=0)
    limit = _OUTLIER * np.quantile(peaks[peaks > 0], 0.9, method="lower")
    return rows.clip(-limit, limit)
