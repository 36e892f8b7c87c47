"""Pareto fronts of scores (points, objectives), where higher is better in each."""

import numpy as np

from evospike.checks import Array

_MARGIN = 3  # How far beyond the first scores the reference point lies, in their own sizes.


def non_dominated(scores: Array) -> Array:
    """The rows on the front, best first by the first objective. Of equal rows, the first."""
    import moocore

    rows = np.flatnonzero(moocore.is_nondominated(np.nan_to_num(scores), maximise=True))
    return rows[np.lexsort(-scores[rows].T[::-1])]


def spread_out(front: Array, count: int) -> Array:
    """Up to `count` rows of a sorted front: its ends, and then each the farthest from the rest."""
    points = np.nan_to_num(front, neginf=-1e100)
    points = points / np.maximum(np.ptp(points, axis=0), 1e-300)
    chosen, distance = [0], np.full(len(front), np.inf)
    while len(chosen) < min(count, len(front)):
        distance = np.minimum(distance, np.abs(points - points[chosen[-1]]).sum(axis=1))
        distance[chosen] = -1
        chosen.append(int(distance.argmax()))
    return np.sort(chosen)


def reference_point(scores: Array) -> Array:
    """Well below these scores, so that networks that grow from them still count."""
    finite = np.where(np.isfinite(scores), scores, 0)
    size = np.abs(finite).max(axis=0)
    return finite.min(axis=0) - _MARGIN * np.where(size > 0, size, 1)


def hypervolume(scores: Array, reference: Array) -> float:
    """The volume that the scores dominate, above the reference point."""
    import moocore

    return float(moocore.hypervolume(np.maximum(scores, reference), ref=reference, maximise=True))
