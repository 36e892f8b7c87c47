"""A network's view of its recent inputs, as means over stretches of the past."""

import numpy as np

from evospike.support.checks import Array, Floats, read_only, require_memory
from evospike.support.compiled.jit import kernel

MAX_WINDOW = 4096
_MOST_BINS = 16


def bin_edges(window: int) -> Array:
    """Bin k holds the inputs from `edges[k]` steps ago up to, but not at, `edges[k + 1]`.

    The edges grow with the square of k, so the recent past is seen step by step.
    """
    bins = np.arange(min(window, _MOST_BINS) + 1)
    return np.maximum(bins, window * bins**2 // _MOST_BINS**2)


def bin_weights(window: int) -> Floats:
    """What each bin takes of the input of each step ago: (window, bins)."""
    widths = np.diff(bin_edges(window))
    return np.repeat(np.diag(1 / widths), widths, axis=0).astype(np.float32)


def binned(x: Floats, edges: Array, first: int = 0) -> Floats:
    """The bins of scaled inputs (steps, cases, inputs), which were zero before they began.

    Returns:
        (steps from `first` on, cases, inputs * bins), with each input's bins side by side.
    """
    shape = (len(edges) - 1, len(x) - first, *x.shape[1:])
    require_memory(8 * np.prod(shape, dtype=float), "the window", "use fewer samples at a time")
    means = np.zeros(shape, np.float32)
    _fill_bins(read_only(x.ravel()), x[0].size, edges, means.reshape(len(means), -1))
    return np.ascontiguousarray(np.moveaxis(means, 0, -1)).reshape(*shape[1:3], -1)


@kernel
def _fill_bins(x: Floats, frame: int, edges: Array, means: Floats) -> None:
    """Each mean is summed in the same order, so stepping and whole sequences agree exactly."""
    for number in range(len(means)):
        for lag in range(edges[number], edges[number + 1]):
            count = min(means.shape[1], len(x) - lag * frame)
            if count > 0:
                totals, earlier = means[number, -count:], x[len(x) - lag * frame - count :]
                for place in range(count):
                    totals[place] += earlier[place]
        share = np.float32(1 / (edges[number + 1] - edges[number]))
        for place in range(means.shape[1]):
            means[number, place] *= share
