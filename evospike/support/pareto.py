"""Pareto fronts of scores (points, objectives), where higher is better in each."""

import numpy as np

from evospike.support.checks import Array

_MARGIN = 3  # How far beyond the first scores the reference point lies, in their own sizes.
_SLIVER = 1e-30  # The width of an infinitely bad score, so that progress on the others shows.


def non_dominated(scores: Array) -> Array:
    """The rows on the front, best first by the first objective. Of equal rows, the first."""
    import moocore

    rows = np.flatnonzero(moocore.is_nondominated(np.nan_to_num(scores), maximise=True))
    return rows[np.lexsort(-scores[rows].T[::-1])]


def spread_out(front: Array, count: int) -> Array:
    """Up to `count` rows of a sorted front: its ends, and then each the farthest from the rest."""
    points = np.nan_to_num(front, neginf=-1e100)
    spans = np.ptp(points, axis=0)
    points = points / np.where(spans > 0, spans, 1)
    chosen, distance = [0], np.full(len(front), np.inf)
    while len(chosen) < min(count, len(front)):
        distance = np.minimum(distance, np.abs(points - points[chosen[-1]]).sum(axis=1))
        distance[chosen] = -1
        chosen.append(int(distance.argmax()))
    return np.sort(chosen)


def reference_point(scores: Array, earlier: Array | None) -> Array:
    """A point well below these scores. It moves only outwards, and only for one that it misses.

    On an objective that has had no finite score, it is NaN.
    """
    finite = np.where(np.isfinite(scores), scores, np.nan)
    worst, size = np.fmin.reduce(finite), np.fmax.reduce(np.abs(finite))
    point = worst - _MARGIN * np.where(size > 0, size, 1)
    if earlier is None:
        return point
    return np.where(np.isnan(worst) | (earlier < worst), earlier, point)


def hypervolume(scores: Array, reference: Array) -> float:
    """The volume that the scores dominate, above the reference point."""
    import moocore

    gains = np.where(np.isfinite(scores), scores - reference, _SLIVER)
    return float(moocore.hypervolume(gains, ref=np.zeros(len(reference)), maximise=True))
