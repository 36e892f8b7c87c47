"""Constraints by Deb's rule: feasible genomes come first, and the rest by how far off they are."""

import math

import numpy as np

from evospike.support.checks import Array


def feasible_first(scores: Array, violations: Array) -> Array:
    """Scores (genomes, objectives) in that order. Those of feasible genomes stay as they are.

    The others are spaced evenly below, so that the units of a violation do not matter. Where no
    genome is feasible they score minus their violation, by which a search can tell its progress.
    """
    is_off, ranked = violations > 0, scores.copy()
    amounts, places = np.unique(violations[is_off], return_inverse=True)
    for column in ranked.T:
        if len(known := column[~is_off & np.isfinite(column)]):
            low = known.min()
            span = max(known.max() - low, 1e-6 * abs(low)) or 1
            column[is_off] = low - span * (places + 1) / max(len(amounts), 1)
        else:
            column[is_off] = -violations[is_off]
    return ranked


def feasible_only(scores: Array, violations: Array | None) -> Array:
    """Scores (genomes, objectives), with minus infinity for the infeasible."""
    return scores if violations is None else np.where(violations[:, None] > 0, -math.inf, scores)


def standing(score: float, violation: float) -> tuple[float, float]:
    """What champions are compared by. Minus infinity without a violation is the worst of all."""
    return (-math.inf, -violation) if violation > 0 else (score, -math.inf)
