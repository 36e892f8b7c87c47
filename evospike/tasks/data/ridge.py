"""What ridge regression tells of a few samples: where their trend points, and how noisy they are.

Its error on each sample, had that sample been left out, has a closed form. So neither measure needs
any held-out data.
"""

from typing import NamedTuple

import numpy as np

from evospike.support.checks import Array
from evospike.tasks.data.ranges import usual_range

_PENALTIES = np.logspace(-4, 2, 19)  # In mean squared lengths of a sample.
_MOST_COMPARED = 400  # The samples from which the noise is measured.
_CURVES = ((0, 0), (10, 1), (10, 8))  # The weight and the narrowness of a Gaussian kernel.
_SHARPNESSES = np.geomspace(1, 32, 11)  # Turn estimates of one-hot rows into logits.
_NO_VARIANCE = 1e-9  # As a share of the total.


class _Fit(NamedTuple):
    """The ridge model that predicts left-out samples best.

    Attributes:
        pulls: (samples, outputs). The model's weights are the samples' sum, weighted by these.
        error: Its squared error on left-out samples, over that of the mean.
    """

    pulls: Array
    error: float


def linear_model(x: Array, targets: Array) -> tuple[Array, float]:
    """The weights (outputs, inputs) of a linear model, and the share of the variance it explains.

    Args:
        x: (samples, inputs).
        targets: Class numbers, or rows of values.
    """
    x = x - x.mean(axis=0, dtype=np.float64)
    if len(x) <= x.shape[1]:
        variances, patterns = np.linalg.eigh(x @ x.T)
    else:
        variances, axes = np.linalg.eigh(x.T @ x)
        patterns = x @ axes / np.sqrt(variances.clip(np.finfo(float).tiny))
    fit = _best_fit(variances, patterns, targets)
    return fit.pulls.T @ x, 1 - fit.error


def unexplained(x: Array, targets: Array) -> float:
    """The share of the targets' variance that neither a linear nor a smooth model predicts."""
    return min(_errors(x, targets))


def curvature(x: Array, targets: Array) -> float:
    """The share of a linear model's error that a smooth model avoids."""
    errors = _errors(x, targets)
    return 1 - min(errors) / errors[0] if errors[0] else 0


def _errors(x: Array, targets: Array) -> list[float]:
    """Of each of the curves, of which the first is a plane."""
    x, targets = x[:_MOST_COMPARED], targets[:_MOST_COMPARED]
    x = x - x.mean(axis=0, dtype=np.float64)
    products = x @ x.T / (np.square(x).sum(axis=1).mean() or 1)
    distances = (products.diagonal() + products.diagonal()[:, None]) / 2 - products
    errors = []
    for weight, narrowness in _CURVES:
        kernel = products + weight * np.exp(-narrowness * distances)
        kernel -= kernel.mean(axis=0)
        kernel -= kernel.mean(axis=1, keepdims=True)
        errors.append(_best_fit(*np.linalg.eigh(kernel), targets).error)
    return errors


def _best_fit(variances: Array, patterns: Array, targets: Array) -> _Fit:
    """From the eigenvalues and eigenvectors of the centred samples' products with each other."""
    count, is_real = len(targets), variances > _NO_VARIANCE * variances.sum()
    variances, patterns, wanted = variances[is_real], patterns[:, is_real], _centred(targets)
    if not (is_real.any() and wanted.any()):
        return _Fit(np.zeros_like(wanted), 1.0)
    along, squares = patterns.T @ wanted, np.square(patterns)

    def fit(penalty: float) -> tuple[float, Array, Array]:
        kept = variances / (variances + penalty)
        misses = wanted - patterns @ (kept[:, None] * along)
        left_out = misses / (1 - 1 / count - squares @ kept)[:, None]
        return np.square(left_out).mean(), misses / penalty, left_out

    fits = map(fit, _PENALTIES * variances.sum() / count)
    error, pulls, left_out = min(fits, key=lambda found: found[0])
    if targets.ndim == 1:  # A class may be certain, although its estimate is far from 1.
        estimates = wanted - left_out - wanted.min(axis=0)
        error = min(_brier(sharpness * estimates, wanted > 0) for sharpness in _SHARPNESSES)
    return _Fit(pulls, min(float(error / np.square(wanted).mean()), 1))


def _centred(targets: Array) -> Array:
    """One-hot rows for classes, or else standardised columns without outliers."""
    if targets.ndim == 1:
        flags = targets[:, None] == np.unique(targets)
        return flags - flags.mean(axis=0)
    values = targets.astype(np.float64)
    values = values.clip(*usual_range(values, values))
    deviations = np.where(np.ptp(values, axis=0) > 0, values.std(axis=0), np.inf)
    return (values - values.mean(axis=0)) / deviations


def _brier(logits: Array, is_right: Array) -> float:
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    return float(np.square(odds / odds.sum(axis=1, keepdims=True) - is_right).mean())
