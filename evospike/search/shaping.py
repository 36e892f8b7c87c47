"""How much each noise vector of a generation counts toward the step, from the samples' scores."""

import numpy as np

from evospike.search.algorithm import mid_ranks
from evospike.support.checks import Array

_FEWEST_PAIRS = 4  # The best quarter counts, or so many if they are no more than half.


def by_rank(scores: Array, copies: int) -> tuple[Array, Array]:
    """Each vector's weight in the slope, and in the curvature, for so many `copies` of each."""
    used = len(scores) // copies * copies
    ranks = (mid_ranks(scores[:used]) - (used - 1) / 2) * 8 / used**2
    return (ranks, ranks) if copies == 1 else (ranks[::2] - ranks[1::2], ranks[::2] + ranks[1::2])


def by_best_pairs(scores: Array) -> tuple[Array, float]:
    """Each mirrored pair's weight in the slope, as in augmented random search (Mania et al., 2018).

    Only the pairs with the highest scores count, so episodes that fail early do not decide the
    step.

    Returns:
        The weights, in the scores' units; and the variance of those pairs' scores.
    """
    pairs = scores[: len(scores) // 2 * 2].reshape(-1, 2)
    finite = pairs[np.isfinite(pairs)]
    if len(finite) < pairs.size:  # An infeasible genome counts as clearly the worst.
        low, high = (finite.min(), finite.max()) if len(finite) else (0, 0)
        pairs = np.maximum(pairs, low - (high - low or 1))
    highest = pairs.max(axis=1)
    kept = max(len(pairs) // 4, min(_FEWEST_PAIRS, -(-len(pairs) // 2)))
    is_best = highest >= np.sort(highest)[-kept]
    return is_best * (pairs[:, 0] - pairs[:, 1]) / is_best.sum(), float(pairs[is_best].var())
