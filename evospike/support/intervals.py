"""Confidence intervals over seeds, for tables and figures alike."""

import numpy as np

from evospike.support.checks import Array
from evospike.support.randomness import stream


def mean_interval(values: Array, confidence: float) -> tuple[Array, Array]:
    """The bootstrap interval of the mean along the first axis; NaN for a single value."""
    from scipy.stats import bootstrap

    if len(values) < 2:
        return np.full(values.shape[1:], np.nan), np.full(values.shape[1:], np.nan)
    # BCa, SciPy's default, has no answer when all seeds agree, as they do on a solved task.
    options = {"confidence_level": confidence, "method": "percentile", "batch": 1000}
    return bootstrap((values,), np.mean, rng=stream(0, "bootstrap"), **options).confidence_interval
